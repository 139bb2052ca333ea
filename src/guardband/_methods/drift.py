"""Whether new scores are still spread as a reference sample's were. See "Drift" in
docs/mathematics.md.
"""

import math
from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field, replace

import numpy as np

from guardband._core.types import Bools, Floats
from guardband._methods.budget import split_evenly
from guardband._stats import binomial
from guardband._stats.betting import Wealth

# The marks are the scores that these shares of the reference reach.
SHARES_AT_MARKS = np.array([0.01, 0.03, 0.1, 0.2, 0.35, 0.5, 0.65, 0.8, 0.9, 0.97])


@dataclass(frozen=True)
class Unlabelled:
    """Independent rows: a score each, with higher more positive, and the rule's decisions."""

    scores: Floats
    decisions: Mapping[str, Bools]  # by a word such as "flagged"


@dataclass(frozen=True)
class Gauge:
    """One share that is watched: of the rows that get a decision, or that score a mark or more."""

    decision: str | None
    mark: float | None
    reference: float  # the share in the reference sample
    low: float  # the population's share lies between these, unless that sample was unlucky
    high: float
    rising: Wealth = field(default_factory=Wealth)
    falling: Wealth = field(default_factory=Wealth)

    def __post_init__(self) -> None:
        if (self.decision is None) == (self.mark is None) or not 0 <= self.low <= self.high <= 1:
            raise ValueError("a share that is watched is not well defined")

    def count_in(self, rows: Unlabelled) -> int:
        if self.decision is not None:
            return int(np.count_nonzero(rows.decisions[self.decision]))
        assert self.mark is not None
        return int(np.count_nonzero(rows.scores >= self.mark))

    def after(self, count: int, rows: int) -> tuple["Gauge", float]:
        """Also the logarithm of the mean wealth of its two bets."""
        counts = np.array([count, rows - count])
        rising, up = self.rising.after_one_step(np.array([1.0, 0.0]), counts, self.high)
        falling, down = self.falling.after_one_step(np.array([0.0, 1.0]), counts, 1 - self.low)
        mean = float(np.logaddexp(up, down)) - math.log(2)
        return replace(self, rising=rising, falling=falling), mean


@dataclass(frozen=True)
class Batch:
    """What one batch showed: each gauge's share in it, and the logarithm of the wealth after it."""

    rows_so_far: int
    shares: tuple[float, ...]
    log_wealth: float
    telling: int  # the first gauge whose bets suffice to warn, or else the one whose held most


@dataclass(frozen=True)
class Drift:
    gauges: tuple[Gauge, ...]
    reference_rows: int
    reference_is_certificate: bool  # otherwise it is the first batch
    history: tuple[Batch, ...] = ()
    warning: Batch | None = None

    def __post_init__(self) -> None:
        for batch in filter(None, (*self.history, self.warning)):
            if not 0 <= batch.telling < len(batch.shares) == len(self.gauges):
                raise ValueError("a batch of scores does not match the shares that are watched")

    @property
    def rows(self) -> int:
        """Since the reference."""
        return self.history[-1].rows_so_far if self.history else 0

    def after(self, new: Unlabelled, rate: float) -> "Drift":
        rows = len(new.scores)
        counts = [gauge.count_in(new) for gauge in self.gauges]
        gauges, logs = zip(
            *(gauge.after(count, rows) for gauge, count in zip(self.gauges, counts, strict=True)),
            strict=True,
        )
        held = np.array(logs) + np.log(self._stakes())
        enough = held >= log_limit(rate)
        batch = Batch(
            rows_so_far=self.rows + rows,
            shares=tuple(count / rows for count in counts),
            log_wealth=float(np.logaddexp.reduce(held)),
            telling=int(enough.argmax() if enough.any() else held.argmax()),
        )
        warning = self.warning
        if warning is None and batch.log_wealth >= log_limit(rate):
            warning = batch
        return replace(self, gauges=gauges, history=(*self.history, batch), warning=warning)

    def _stakes(self) -> Floats:
        """The decisions share half of the first wealth, and the marks the other half."""
        is_mark = np.array([gauge.mark is not None for gauge in self.gauges])
        stakes = 1 / np.where(is_mark, is_mark.sum(), (~is_mark).sum())
        return np.asarray(stakes / stakes.sum())


def log_limit(rate: float) -> float:
    """Half of the rate is for the bets, and half for an unlucky reference."""
    return -math.log(split_evenly(rate, 2))


def from_batch(first: Unlabelled, rate: float) -> Drift:
    scores = np.sort(first.scores)
    thresholds = np.unique(scores[np.isfinite(scores)])[::-1]
    reached = len(scores) - np.searchsorted(scores, thresholds)
    decided = {name: int(each.sum()) for name, each in first.decisions.items()}
    gauges = _gauges(thresholds.tolist(), reached.tolist(), decided, len(scores), rate)
    return Drift(gauges, len(scores), reference_is_certificate=False)


def from_counts(
    thresholds: Sequence[float],
    reached: Sequence[float],
    decided: Mapping[str, int],
    rows: int,
    rate: float,
) -> Drift:
    """From a certificate's rows: how many reach each threshold, and how many get each decision."""
    return Drift(
        _gauges(thresholds, reached, decided, rows, rate), rows, reference_is_certificate=True
    )


def _gauges(
    thresholds: Sequence[float],
    reached: Sequence[float],
    decided: Mapping[str, int],
    rows: int,
    rate: float,
) -> tuple[Gauge, ...]:
    """The thresholds fall, so the numbers that reach them rise."""
    level = split_evenly(rate, 2 * (1 + len(decided)))  # all the marks count as one
    gauges = [
        Gauge(name, None, count / rows, *band(count, rows, level))
        for name, count in decided.items()
    ]
    places = np.unique(np.searchsorted(reached, SHARES_AT_MARKS * rows))
    for place in places[places < len(thresholds)].tolist():
        count = round(reached[place])
        gauges.append(Gauge(None, thresholds[place], count / rows, *band(count, rows, level)))
    return tuple(gauges)


def band(count: int, rows: int, level: float) -> tuple[float, float]:
    """Bounds on the share that reaches a threshold, which hold for all thresholds at once.

    Half of the level goes to the Dvoretzky-Kiefer-Wolfowitz band, which is narrow in the middle.
    The other half goes to a Clopper-Pearson bound for each count and side, narrow at the ends.
    """
    reach = math.sqrt(math.log(4 / level) / (2 * rows))
    each = level / (4 * rows)
    low = max(count / rows - reach, 1 - float(binomial.upper_bound(rows - count, rows, each)))
    high = min(count / rows + reach, float(binomial.upper_bound(count, rows, each)))
    return low, high
