"""A sequential test for a change in the distribution of scores.

The argument is "Drift" in docs/mathematics.md.
"""

import math
from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field, replace

import numpy as np

from guardband._core.types import Bools, Floats
from guardband._methods.budget import split_evenly
from guardband._stats import binomial
from guardband._stats.betting import Wealth

# The test tracks the scores that these shares of the reference sample reach.
_UPPER_QUANTILES = np.array([0.01, 0.03, 0.1, 0.2, 0.35, 0.5, 0.65, 0.8, 0.9, 0.97])


@dataclass(frozen=True)
class UnlabelledRows:
    """Independent rows: a score each, with higher more positive, and the rule's decisions."""

    scores: Floats
    decisions: Mapping[str, Bools]  # by a word such as "flagged"


@dataclass(frozen=True)
class TrackedShare:
    """The share of rows that get a ``decision``, or that score at least ``mark``."""

    decision: str | None
    mark: float | None
    reference: float  # the share in the reference sample
    low: float  # with `high`, a confidence interval for the population's share
    high: float
    rising: Wealth = field(default_factory=Wealth)
    falling: Wealth = field(default_factory=Wealth)

    def __post_init__(self) -> None:
        if (self.decision is None) == (self.mark is None) or not 0 <= self.low <= self.high <= 1:
            raise ValueError("a tracked share is not well defined")

    def count_in(self, rows: UnlabelledRows) -> int:
        if self.decision is not None:
            return int(np.count_nonzero(rows.decisions[self.decision]))
        assert self.mark is not None
        return int(np.count_nonzero(rows.scores >= self.mark))

    def after(self, count: int, rows: int) -> tuple["TrackedShare", float]:
        """Bet on a rise and on a fall. Return the new state and the log of their mean wealth."""
        counts = np.array([count, rows - count])
        rising, up = self.rising.after_one_step(np.array([1.0, 0.0]), counts, self.high)
        falling, down = self.falling.after_one_step(np.array([0.0, 1.0]), counts, 1 - self.low)
        mean = float(np.logaddexp(up, down)) - math.log(2)
        return replace(self, rising=rising, falling=falling), mean


@dataclass(frozen=True)
class BatchSummary:
    """Each tracked share in one batch, and the log of the total wealth after it."""

    rows_so_far: int
    shares: tuple[float, ...]
    log_wealth: float
    telling: int  # the first share whose own bets suffice to warn, or else the one with most wealth


@dataclass(frozen=True)
class Drift:
    """The state of the test. Its fields are stored, under these names."""

    gauges: tuple[TrackedShare, ...]
    reference_rows: int
    reference_is_certificate: bool  # otherwise it is the first batch
    history: tuple[BatchSummary, ...] = ()
    warning: BatchSummary | None = None

    def __post_init__(self) -> None:
        for batch in filter(None, (*self.history, self.warning)):
            if not 0 <= batch.telling < len(batch.shares) == len(self.gauges):
                raise ValueError("a batch of scores does not match the tracked shares")

    @property
    def rows(self) -> int:
        """The number of rows that have been compared with the reference."""
        return self.history[-1].rows_so_far if self.history else 0

    def after(self, new: UnlabelledRows, rate: float) -> "Drift":
        rows = len(new.scores)
        counts = [gauge.count_in(new) for gauge in self.gauges]
        gauges, logs = zip(
            *(gauge.after(count, rows) for gauge, count in zip(self.gauges, counts, strict=True)),
            strict=True,
        )
        held = np.array(logs) + np.log(self._stakes())
        enough = held >= _log_limit(rate)
        batch = BatchSummary(
            rows_so_far=self.rows + rows,
            shares=tuple(count / rows for count in counts),
            log_wealth=float(np.logaddexp.reduce(held)),
            telling=int(enough.argmax() if enough.any() else held.argmax()),
        )
        warning = self.warning
        if warning is None and batch.log_wealth >= _log_limit(rate):
            warning = batch
        return replace(self, gauges=gauges, history=(*self.history, batch), warning=warning)

    def _stakes(self) -> Floats:
        """Give half of the initial wealth to the decisions, and half to the quantiles."""
        is_mark = np.array([gauge.mark is not None for gauge in self.gauges])
        stakes = 1 / np.where(is_mark, is_mark.sum(), (~is_mark).sum())
        return np.asarray(stakes / stakes.sum())


def _log_limit(rate: float) -> float:
    """Return the log wealth that warns. Half of the rate is kept for the reference's error."""
    return -math.log(split_evenly(rate, 2))


def from_batch(first: UnlabelledRows, rate: float) -> Drift:
    """Start a test whose reference is the first batch."""
    scores = np.sort(first.scores)
    thresholds = np.unique(scores[np.isfinite(scores)])[::-1]
    reached = len(scores) - np.searchsorted(scores, thresholds)
    decided = {name: int(each.sum()) for name, each in first.decisions.items()}
    drift = from_counts(thresholds.tolist(), reached.tolist(), decided, len(scores), rate)
    return replace(drift, reference_is_certificate=False)


def from_counts(
    thresholds: Sequence[float],
    reached: Sequence[float],
    decided: Mapping[str, int],
    rows: int,
    rate: float,
) -> Drift:
    """Start a test from the rows that reach each falling threshold, and that get each decision."""
    level = split_evenly(rate, 2 * (1 + len(decided)))  # one band covers all the quantiles
    gauges = [
        TrackedShare(name, None, count / rows, *band(count, rows, level))
        for name, count in decided.items()
    ]
    places = np.unique(np.searchsorted(reached, _UPPER_QUANTILES * rows))
    for place in places[places < len(thresholds)].tolist():
        count = round(reached[place])
        gauges.append(
            TrackedShare(None, thresholds[place], count / rows, *band(count, rows, level))
        )
    return Drift(tuple(gauges), rows, reference_is_certificate=True)


def band(count: int, rows: int, level: float) -> tuple[float, float]:
    """Bound the share that reaches a threshold, for all thresholds at once.

    Half of the level goes to the Dvoretzky-Kiefer-Wolfowitz band, which is narrow in the middle.
    The other half goes to a Clopper-Pearson bound for each count and side, narrow at the ends.
    """
    radius = math.sqrt(math.log(4 / level) / (2 * rows))
    each = level / (4 * rows)
    low = max(count / rows - radius, 1 - float(binomial.upper_bound(rows - count, rows, each)))
    high = min(count / rows + radius, float(binomial.upper_bound(count, rows, each)))
    return low, high
