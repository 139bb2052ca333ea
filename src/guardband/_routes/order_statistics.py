"""Monotone goals. The argument is "Order statistics" in docs/mathematics.md."""

from collections.abc import Sequence
from dataclasses import dataclass

import numpy as np

from guardband._data.bins import Bins
from guardband._data.requirements import Goal, Shape
from guardband._routes.results import Demand
from guardband._routes.zones import Zone
from guardband._stats import binomial
from guardband._stats.seeding import Key


@dataclass(frozen=True)
class OrderStatistics:
    """One fixed sequence from the safe end, for goals that all get safer toward that end.

    Each goal is tested at the whole of ``delta``, and a cut must pass them all.
    """

    goals: Sequence[Goal]
    delta: float

    def zone(self, bins: Bins, key: Key) -> Zone:
        from_the_top = self.goals[0].shape is Shape.SAFE_HIGH
        safest_first = slice(None, None, 1 if from_the_top else -1)
        passed = len(bins.low)
        for goal in self.goals:
            hits, misses = (each[safest_first] for each in goal.tested.counts(bins.cells))
            passing = binomial.leading_passes(misses, hits + misses, goal.alpha, self.delta)
            passed = min(passed, passing)
        cuts = np.zeros(len(bins.low), dtype=bool)
        cuts[safest_first][:passed] = True
        return Zone.of_runs(bins, cuts, "order_statistics", from_the_top=from_the_top)

    def demand(self, goal: Goal, rows: int) -> Demand:
        return Demand(self.delta, binomial.rows_needed(0, goal.alpha, self.delta))
