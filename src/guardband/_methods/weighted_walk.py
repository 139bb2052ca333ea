"""Test precision on weighted rows. See "The weighted walk" in docs/mathematics.md.

It is the rank walk and its probe, with the Dirichlet test in place of the binomial one.
"""

import math
from collections.abc import Iterator
from dataclasses import dataclass, replace
from functools import cached_property, lru_cache, partial

import numpy as np

from guardband._core.positions import runs
from guardband._core.requirements import Goal
from guardband._core.types import Bools, Floats, Ints
from guardband._core.vocabulary import MethodInfo
from guardband._evidence.designs.weighted_rows import WeightedSample
from guardband._evidence.score_sample import ScoreSample
from guardband._methods import probe, rank_walk
from guardband._methods.rank_walk import Anchor, Stretch
from guardband._methods.zones import Zone
from guardband._stats import binomial, dirichlet
from guardband._stats.seeding import Key, generator

METHOD = MethodInfo(
    "weighted_walk", "the rank walk with Dirichlet tests", test="dirichlet", uses_seed=True
)
SEQUENCE_METHOD = MethodInfo(
    "weighted_sequence",
    "Dirichlet tests in a fixed sequence over the distinct scores",
    test="dirichlet",
    uses_seed=True,
)

_MIN_ROWS_TO_PROBE_AMOUNTS = 100


class WeightedWalk(rank_walk.Walk):
    def zone(self, sample: ScoreSample, key: Key) -> Zone:
        assert isinstance(sample, WeightedSample)
        goal = self.goal
        bins = sample.bins
        whole = Ranks(sample, goal, key)
        unsplit = bins.coarse & (bins.low >= whole.floor)
        if whole.rows in probe.PROBED_ROWS and unsplit.any():  # a probe would take bins for ties
            return Zone(np.zeros_like(unsplit), unsplit, unsplit)
        drawn: Ints = np.zeros(0, dtype=np.intp)
        rest, start = whole, None
        has_amounts = sample.rows_with_amounts is not None
        if whole.rows in probe.PROBED_ROWS or (
            has_amounts and whole.rows >= _MIN_ROWS_TO_PROBE_AMOUNTS
        ):
            drawn, start = _probe(whole)
            taken = np.bincount(drawn, minlength=len(sample.sizes))
            rest = Ranks(sample.with_sizes(sample.sizes - taken), goal, key)
        if start is None:
            typical = _typical_amount(sample, drawn) if has_amounts else 1.0
            passed, unknown = rest.walk(_anchors(rest, typical, self.delta))
        else:
            passed = rest.sequence(start, self.delta)
            unknown = np.zeros_like(bins.coarse)
        if len(drawn):  # the backstop
            passed &= whole.each_passes(passed, self.delta)
        method = (METHOD if start is None else SEQUENCE_METHOD).name
        return replace(
            Zone.from_runs(bins, passed, method).also_unknown(unknown), set_aside=len(drawn)
        )


@dataclass(frozen=True)
class Ranks:
    """A sample's rows from the top down, as far as a miss had a chance of being sampled.

    A state of the walk is the number of rows of each kind so far.
    """

    sample: WeightedSample
    goal: Goal
    key: Key

    @cached_property
    def floor(self) -> float:
        """The lowest threshold with a finite limit."""
        edges = (-math.inf, *self.sample.limits.rates.edges)
        return next((e for e in edges if self.sample.limit(self.goal, e) < math.inf), math.inf)

    @cached_property
    def ends(self) -> Ints:
        """0, and the rank at the end of each bin from the floor up."""
        bins = self.sample.bins
        return np.append(0, bins.sizes[bins.low >= self.floor].cumsum())

    @property
    def rows(self) -> int:
        return int(self.ends[-1])

    def walk(self, anchors: tuple[Anchor, ...]) -> tuple[Bools, Bools]:
        """Return which bins end on a passed rank, and which coarse ones must first be split."""
        passed, unknown = np.zeros((2, len(self.sample.bins.low)), dtype=bool)

        def first_failure(stretch: Stretch) -> int | None:
            first, last = self.ends[1:].searchsorted((stretch.first, stretch.last)).tolist()
            return self._in_bins(first, last + 1, self.sample.by_kind(0, first), stretch, unknown)

        for first, last in rank_walk.passed_ranks(anchors, self.rows, first_failure):
            passed[slice(*self.ends[1:].searchsorted((first, last + 1)))] = True
        return passed, unknown

    def sequence(self, start: int, level: float) -> Bools:
        """Run a fixed sequence over the ends of the bins, from ``start`` down."""
        passed = np.zeros(len(self.sample.bins.low), dtype=bool)
        failures = self._failing_ends(
            start, len(self.ends) - 1, self.sample.by_kind(0, start), level
        )
        passed[start : next(failures, len(self.ends) - 1)] = True
        return passed

    def each_passes(self, chosen: Bools, level: float) -> Bools:
        passed = chosen.copy()
        for first, after in runs(chosen):
            failures = self._failing_ends(first, after, self.sample.by_kind(0, first), level)
            passed[list(failures)] = False
        return passed

    def _failing_ends(self, first: int, after: int, before: Floats, level: float) -> Iterator[int]:
        added = self.sample.by_kind(first, after)
        if after == first + 1:
            if not self._passes(before + added, self._next_bin(after), level):
                yield first
        elif after > first and not self._passes(
            self._worst(before, added), self._next_bin(after), level
        ):
            middle = (first + after) // 2
            yield from self._failing_ends(first, middle, before, level)
            yield from self._failing_ends(
                middle, after, before + self.sample.by_kind(first, middle), level
            )

    def _in_bins(
        self, first: int, after: int, before: Floats, stretch: Stretch, unknown: Bools
    ) -> int | None:
        """Return a failing rank in the first of these bins that has one."""
        if self.ends[first] == self.ends[after]:
            return None
        added = self.sample.by_kind(first, after)
        next_bin = self._next_bin(after)
        if self._passes(self._worst(before, added), next_bin, stretch.level):
            return None
        if after > first + 1:
            middle = (first + after) // 2
            failure = self._in_bins(first, middle, before, stretch, unknown)
            if failure is None:
                before = before + self.sample.by_kind(first, middle)
                failure = self._in_bins(middle, after, before, stretch, unknown)
            return failure
        end = int(self.ends[after])
        if self.sample.bins.coarse[first]:
            unknown[first] = True
            if end > stretch.last or self._passes(before + added, next_bin, stretch.level):
                return None
            return end
        tie = _Tie(first, int(self.ends[first]), before, added, next_bin, "")
        return self._in_tie(tie, stretch)

    def _in_tie(self, tie: "_Tie", stretch: Stretch) -> int | None:
        """Return the first failing rank in a tie, whose random order is drawn half by half."""
        end = tie.rank_before + int(tie.rows.sum())
        if end == tie.rank_before or end < stretch.first or tie.rank_before >= stretch.last:
            return None
        if end == tie.rank_before + 1:
            return None if self._passes(tie.before + tie.rows, tie.next_bin, stretch.level) else end
        if self._passes(self._worst(tie.before, tie.rows), tie.next_bin, stretch.level):
            return None
        rng = generator(self.key, tie.rank_before, end, int(tie.rows @ self._is_miss), tie.path)
        front = rng.binomial(tie.rows.astype(np.int64), 0.5).astype(np.float64)
        back = tie.rows - front
        next_bin = tie.bin if back.any() else tie.next_bin
        failure = self._in_tie(
            replace(tie, rows=front, next_bin=next_bin, path=tie.path + "0"), stretch
        )
        if failure is None:
            rank_before = tie.rank_before + int(front.sum())
            before = tie.before + front
            second = replace(
                tie, rank_before=rank_before, before=before, rows=back, path=tie.path + "1"
            )
            failure = self._in_tie(second, stretch)
        return failure

    def _worst(self, before: Floats, added: Floats) -> Floats:
        """Return the worst state on the way, with all the added misses and none of the hits."""
        return before + added * self._is_miss

    def _next_bin(self, after: int) -> int:
        """Return the first bin from ``after`` on that is not empty."""
        return int(self.ends.searchsorted(self.ends[after], side="right")) - 1

    def _passes(self, state: Floats, next_bin: int, level: float) -> bool:
        """Test a state. Its limit b covers each score from the next row's, or the floor, up."""
        score = self.sample.bins.high[next_bin] if next_bin < len(self.ends) - 1 else self.floor
        limit = self.sample.limit(self.goal, float(score))
        return dirichlet.screened(self._values, state, limit, level) <= level

    @cached_property
    def _values(self) -> Floats:
        return self.sample.kinds.values(*self.goal.harms[:2])

    @cached_property
    def _is_miss(self) -> Bools:
        return self._values > 0


@dataclass(frozen=True)
class _Tie:
    """Consecutive rows of one bin. ``path`` names the halves that led to them."""

    bin: int
    rank_before: int
    before: Floats
    rows: Floats
    next_bin: int  # of the row after the last of them
    path: str


def _probe(ranks: Ranks) -> tuple[Ints, int | None]:
    """Set rows aside. Return their entries, and the bin to start from if scores are few."""
    sample = ranks.sample
    rows = generator(ranks.key, "probe").choice(ranks.rows, probe.FULL_SIZE, replace=False)
    entries = sample.sizes.cumsum().searchsorted(rows, side="right")
    places = sample.starts.searchsorted(entries, side="right") - 1
    wrong = sample.kinds.values(*ranks.goal.harms[:2])[sample.kind[entries]] > 0
    size = probe.probe_size(places, wrong)
    if ranks.rows in probe.PROBED_ROWS and probe.has_few_scores(places[:size], wrong[:size]):
        return entries, int(places.min())
    return entries[:size], None


def _typical_amount(sample: WeightedSample, drawn: Ints) -> float:
    """Return the probe's mean amount as a share of the cap, rounded down to a power of √2."""
    if not len(drawn):
        return 1.0
    scores = sample.bins.low[sample.starts.searchsorted(drawn, side="right") - 1]
    rates = sample.limits.rates.of_rows(sample.kinds.positive[sample.kind[drawn]], scores)
    share = float(np.mean(sample.weights[drawn] * rates)) / sample.limits.cap
    return float(2 ** (math.floor(2 * math.log2(max(share, 1e-6)) + 1e-9) / 2))


def _anchors(ranks: Ranks, typical: float, delta: float) -> tuple[Anchor, ...]:
    """Place the anchors as if every row had the typical amount and the rates of the top scores."""
    rates, alpha = ranks.sample.limits.rates, ranks.goal.alpha
    miss_rate, hit_rate = rates.negatives[-1], rates.positives[-1]
    if ranks.goal.harms[0] > 0:
        miss_rate, hit_rate = hit_rate, miss_rate
    if not miss_rate or not hit_rate:
        return ()
    if miss_rate != hit_rate:
        alpha = alpha / hit_rate / (alpha / hit_rate + (1 - alpha) / miss_rate)
    return rank_walk.place_anchors(ranks.rows, delta, partial(_rows_needed, alpha, typical))


@lru_cache(maxsize=4096)
def _rows_needed(alpha: float, typical: float, errors: int, level: float) -> int:
    if typical >= 1:
        return binomial.rows_needed(errors, alpha, level)
    values = typical * np.array([1 - alpha, -alpha])

    def passes(rows: int) -> bool:
        counts = np.array([errors, rows - errors], dtype=np.float64)
        return dirichlet.p_value(values, counts, 1 - alpha) <= level

    enough = math.ceil(binomial.rows_needed(errors, alpha, level) / typical) + 1
    return binomial.first_true(passes, errors, enough)
