"""Independent rows that each stand for a weight: their amount up to a cap, over their rate."""

from dataclasses import dataclass, replace
from functools import cached_property
from typing import Any, ClassVar

import numpy as np

from guardband._core.requirements import Goal
from guardband._core.types import Array, Bools, Floats, Ints
from guardband._core.vocabulary import Nouns
from guardband._evidence.bins import Bins, WeightedBins
from guardband._evidence.designs.base import WEIGHTED_CELLS, DeclaredDesign, check_sampled
from guardband._evidence.score_sample import (
    ScoreSample,
    WeightLimits,
    describe_cap,
)
from guardband._evidence.tally import SortedRows, Tally
from guardband._stats.seeding import Key
from guardband.tables import Table

# Among more rows than this, weights are rounded against the rule to 12 binary digits. That can only
# raise a p-value, by very little, and it leaves few enough values to test quickly.
_EXACT_ROWS, _DROPPED_BITS = 20_000, 41
_NEGLIGIBLE = 2.0**-24  # of the heaviest weight


@dataclass(frozen=True)
class Kinds:
    """Each kind of row has a class, and a weight that lies between two ends."""

    positive: Bools
    lightest: Floats
    heaviest: Floats

    def values(self, positive_harm: float, negative_harm: float) -> Floats:
        """X for each kind, where a weight of 1 in each class has these values."""
        harms = np.where(self.positive, positive_harm, negative_harm)
        return harms * np.where(harms > 0, self.heaviest, self.lightest)


@dataclass(frozen=True)
class WeightedSample(ScoreSample):
    """Entries in order of falling score. Each is some number of rows of one kind in one bin."""

    bins: Bins
    limits: WeightLimits
    kinds: Kinds
    starts: Ints  # the first entry of each bin, and then the number of entries
    kind: Ints  # of each entry
    sizes: Ints
    weights: Floats  # of one row
    rows_with_amounts: SortedRows | None

    @classmethod
    def from_tally(cls, tally: Tally, limits: WeightLimits) -> "WeightedSample":
        """No edge of the rates may fall inside a bin."""
        bins, rows = tally.bins, tally.sorted_rows
        amounts: Floats | float
        if rows is None or rows.weights is None:  # an entry for each class in each bin
            starts = 2 * np.arange(len(bins.low) + 1)
            scores = np.repeat(bins.low, 2)
            labels = np.tile([False, True], len(bins.low))
            sizes = np.column_stack([bins.negatives, bins.positives]).ravel()
            amounts = 1.0
        else:
            starts = np.append(0, bins.sizes.cumsum())
            scores = rows.scores
            labels = rows.labels
            sizes = np.ones(len(labels), np.int64)
            amounts = np.minimum(rows.weights, limits.cap)
        rates = limits.rates.of_rows(labels, scores)
        check_sampled(int(sizes[rates == 0].sum()))
        weights = amounts / np.where(rates == 0, np.inf, rates)
        is_large = rows is not None and len(labels) > _EXACT_ROWS
        kinds, kind = _kinds_of(labels, weights, rounded=is_large)
        return cls(bins, limits, kinds, starts, kind, sizes, weights, rows)

    @cached_property
    def weighted(self) -> Bins:
        return WeightedBins(self.bins.high, self.bins.low, *self._by_bin(self.sizes * self.weights))

    def by_kind(self, first_bin: int, after_bin: int) -> Floats:
        """The rows of each kind in these bins."""
        entries = slice(self.starts[first_bin], self.starts[after_bin])
        return np.bincount(self.kind[entries], self.sizes[entries], len(self.kinds.positive)) + 0.0

    def values(self, goal: Goal, threshold: float) -> tuple[Floats, Array]:
        tp, fp, fn, tn = goal.harms
        flagged = self.flagged(threshold)
        values = np.append(self.kinds.values(tp, fp), self.kinds.values(fn, tn))
        return values, np.append(flagged, self._all - flagged)

    def flagged(self, threshold: float) -> Floats:
        """The rows of each kind at or above a threshold. A search goes on from the last asked."""
        at, counts = self._last_asked
        to = len(self.bins.low) - int(self.bins.low[::-1].searchsorted(threshold))
        counts = counts + self.by_kind(at, to) if to >= at else counts - self.by_kind(to, at)
        self._last_asked[:] = to, counts
        return np.asarray(counts)

    def split(self, key: Key) -> tuple[ScoreSample, ScoreSample]:
        drawn = self.pilot_generator(key).binomial(self.sizes, self.pilot_share)
        return self.with_sizes(drawn), self.with_sizes(self.sizes - drawn)

    def cap_note(
        self, goal: Goal, threshold: float, weight_name: str | None, unit: str
    ) -> str | None:
        rows = self.rows_with_amounts
        if rows is None or rows.weights is None:
            return None
        rates = self.limits.rates.of_rows(rows.labels, rows.scores)
        return describe_cap(rows.weights, rates, self.limits.cap, "row", f"total {weight_name}")

    def with_sizes(self, sizes: Ints) -> "WeightedSample":
        """With fewer rows in some entries. A bin may then be empty."""
        return replace(
            self, sizes=sizes, bins=Bins(self.bins.high, self.bins.low, *self._by_bin(sizes))
        )

    def flipped(self) -> "WeightedSample":
        """The same rows with the classes swapped and the scores negated."""
        return WeightedSample(
            self.bins.flipped(),
            replace(self.limits, rates=self.limits.rates.flipped()),
            replace(self.kinds, positive=~self.kinds.positive),
            self.starts[-1] - self.starts[::-1],
            self.kind[::-1],
            self.sizes[::-1],
            self.weights[::-1],
            self.rows_with_amounts and self.rows_with_amounts.negated(),
        )

    def _by_bin(self, amounts: Array) -> tuple[Array, Array]:
        """Their sums over the positive entries of each bin, and over the negative ones."""
        of_positives = amounts * self.kinds.positive[self.kind]
        of_negatives = amounts - of_positives
        if len(amounts) == len(self.bins.low):  # a short cut
            return of_positives, of_negatives
        starts = self.starts[:-1]
        return np.add.reduceat(of_positives, starts), np.add.reduceat(of_negatives, starts)

    @cached_property
    def squared(self) -> Bins:
        sums = self._by_bin(self.sizes * self.weights**2)
        return WeightedBins(self.bins.high, self.bins.low, *sums)

    @cached_property
    def _all(self) -> Floats:
        return self.by_kind(0, len(self.bins.low))

    @cached_property
    def _last_asked(self) -> list[Any]:
        return [0, np.zeros(len(self.kinds.positive))]


@dataclass(frozen=True, kw_only=True)
class WeightedRows(DeclaredDesign):
    declared_by: ClassVar[tuple[str, ...]] = ("sampled", "weights")
    sample_class = WeightedSample

    def sample(self, tally: Tally, limits: WeightLimits) -> ScoreSample:
        return WeightedSample.from_tally(tally, limits)

    def qualified(self, subject: str, metric: str, nouns: Nouns) -> str:
        if self.weights is None:
            return f"{subject} over all {nouns.row}s, sampled or not,"
        limit = f"each {nouns.row} counting for at most {self.cap:,.12g}"
        return f"{subject} by {self.weights}, {limit},"

    def independent_draws(self, nouns: Nouns) -> str:
        if not self.is_sampled:
            return super().independent_draws(nouns)
        return f"Before they were sampled, the {nouns.row}s"

    def table_note(self, table: Table, nouns: Nouns, *, is_adjusted: bool) -> str:
        return WEIGHTED_CELLS


def _kinds_of(labels: Bools, weights: Floats, *, rounded: bool) -> tuple[Kinds, Ints]:
    if rounded:
        # Positive floats are ordered like their bits, so dropping the last bits rounds one down.
        least = weights.max() * _NEGLIGIBLE
        steps = np.maximum(weights, least).view(np.int64) >> _DROPPED_BITS
        first = int(steps.min())
        size = int(steps.max() - steps.min()) + 1
        ends = ((first + np.arange(size + 1)) << _DROPPED_BITS).view(np.float64)
        lightest, heaviest = ends[:-1].copy(), ends[1:]
        lightest[0] = min(lightest[0], weights.min())
        places = steps - first
    else:
        lightest, places = np.unique(weights, return_inverse=True)
        heaviest = lightest
    pairs = 2 * places + labels
    present = np.bincount(pairs) > 0
    used = np.flatnonzero(present)
    kinds = Kinds(
        used % 2 == 1, lightest[used // 2], np.minimum(heaviest[used // 2], weights.max())
    )
    return kinds, (present.cumsum() - 1)[pairs]
