"""Test monotone goals. See "Order statistics" in docs/mathematics.md."""

from collections.abc import Sequence
from dataclasses import dataclass

import numpy as np

from guardband._core.requirements import Goal, Shape
from guardband._core.vocabulary import MethodInfo
from guardband._evidence.bins import Bins
from guardband._evidence.score_sample import ScoreSample
from guardband._methods.results import SampleSizeNeed
from guardband._methods.zones import Zone
from guardband._stats import binomial
from guardband._stats.seeding import Key

METHOD = MethodInfo(
    "order_statistics", "an exact binomial test on order statistics", test="binomial"
)
WEIGHTED_METHOD = MethodInfo(
    "weighted_order", "Dirichlet tests in a fixed sequence from the safe end", test="dirichlet"
)


@dataclass(frozen=True)
class OrderStatistics:
    """One fixed sequence from the safe end, for goals that all get safer toward that end.

    Each goal is tested at the whole of ``delta``, and a cut must pass them all.
    """

    goals: Sequence[Goal]
    delta: float

    def zone(self, sample: ScoreSample, key: Key) -> Zone:
        from_the_top = self.goals[0].shape is Shape.SAFE_HIGH
        safest_first = slice(None, None, 1 if from_the_top else -1)
        if sample.is_binomial:
            method, passing = METHOD, self._binomial_passes(sample.bins, safest_first)
        else:
            is_exact = all(map(sample.has_binomial_test, self.goals))
            method = METHOD if is_exact else WEIGHTED_METHOD
            passing = self._passes_by_bisection(sample, safest_first)
        cuts = np.zeros(len(sample.bins.low), dtype=bool)
        cuts[safest_first][:passing] = True
        return Zone.from_runs(sample.bins, cuts, method.name, from_the_top=from_the_top)

    def need(self, goal: Goal, rows: int) -> SampleSizeNeed:
        return SampleSizeNeed(self.delta, binomial.rows_needed(0, goal.alpha, self.delta))

    def _binomial_passes(self, bins: Bins, safest_first: slice) -> int:
        """Count the cuts that pass before the first failure."""
        passing = len(bins.low)
        for goal in self.goals:
            hits, misses = (counts[safest_first] for counts in goal.tested.counts(bins.cells))
            leading = binomial.leading_passes(misses, hits + misses, goal.alpha, self.delta)
            passing = min(passing, leading)
        return passing

    def _passes_by_bisection(self, sample: ScoreSample, safest_first: slice) -> int:
        """Count the passing cuts by bisection. A first cut at a score of −∞ goes with the next."""
        cuts = np.flatnonzero(sample.bins.possible)[safest_first]

        def fails(index: int) -> bool:
            threshold = sample.threshold(int(cuts[index]))
            return any(sample.p_value(g, threshold, self.delta) > self.delta for g in self.goals)

        passing = binomial.first_true(fails, -1, len(cuts))
        return passing + (not sample.bins.possible[safest_first][0]) if passing else 0
