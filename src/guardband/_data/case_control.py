"""Fixed numbers of positives and negatives, from a population whose prevalence is known."""

from dataclasses import dataclass
from functools import cached_property
from typing import Any

import numpy as np

from guardband._base.types import Array, Floats
from guardband._data.bins import Bins
from guardband._data.requirements import NEGATIVES, POSITIVES, Goal
from guardband._data.weighing import Sums, Weighed, Weighing, WeightedBins, squares_of
from guardband._stats import binomial, two_classes


@dataclass(frozen=True)
class CaseControl(Weighed):
    bins: Bins
    weighing: Weighing

    @property
    def units(self) -> int:
        return sum(self.bins.totals)

    @cached_property
    def shares(self) -> tuple[float, float]:
        """Of the positives and the negatives, in the population."""
        assert self.weighing.prevalence is not None
        return self.weighing.prevalence, 1 - self.weighing.prevalence

    @cached_property
    def weighted(self) -> Bins:
        return self._times(*self._weights)

    def values(self, goal: Goal, threshold: float) -> tuple[Floats, Array]:
        return np.array(goal.harms) * np.tile(self._weights, 2), np.array(
            self.bins.table_at(threshold)
        )

    def p_value(self, goal: Goal, threshold: float, level: float) -> float:
        tp, fp, fn, tn = table = self.bins.table_at(threshold)
        if goal.counted in (POSITIVES, NEGATIVES):  # the other class has no part in it
            hits, misses = goal.tested.counts(table)
            return float(binomial.p_value(misses, hits + misses, goal.alpha))
        positives = two_classes.Class(self.shares[0], goal.harms[0::2], (tp, fn))
        negatives = two_classes.Class(self.shares[1], goal.harms[1::2], (fp, tn))
        return two_classes.p_value(positives, negatives, level)

    def sums(self, goal: Goal, thresholds: Floats) -> Sums:
        hits, misses = goal.tested.counts(self.weighted.cells_at(thresholds))
        squares = squares_of(goal, self._times(*self._weights**2).cells_at(thresholds))
        limit = float((np.array(goal.harms) * np.tile(self._weights, 2)).max())
        return Sums(hits, misses, squares, np.full(len(thresholds), limit))

    def split(self, rng: np.random.Generator) -> tuple[Weighed, Weighed]:
        bins = self.bins
        positives, negatives = rng.binomial(
            [bins.positives, bins.negatives], self.weighing.pilot_share
        )
        pilot = Bins(bins.high, bins.low, positives, negatives)
        rest = Bins(bins.high, bins.low, bins.positives - positives, bins.negatives - negatives)
        return CaseControl(pilot, self.weighing), CaseControl(rest, self.weighing)

    @cached_property
    def _weights(self) -> Floats:
        """Of a positive and of a negative, so that the table sums to the number of rows."""
        return np.asarray(self.units * np.array(self.shares) / np.maximum(self.bins.totals, 1))

    def _times(self, positive: Any, negative: Any) -> Bins:
        bins = self.bins
        return WeightedBins(
            bins.high, bins.low, bins.positives * positive, bins.negatives * negative
        )
