"""A plain random sample: every row has the weight 1, so counts are binomial."""

from collections.abc import Sequence
from dataclasses import dataclass, replace

import numpy as np

from guardband._core.requirements import Goal
from guardband._core.types import Array, Floats, Ints
from guardband._evidence.bins import Bins
from guardband._evidence.designs.base import ScoreDesign
from guardband._evidence.score_sample import ScoreSample, WeightLimits
from guardband._evidence.tally import EXACT_BINS, Tally
from guardband._stats import binomial, bounds
from guardband._stats.seeding import Key, generator


@dataclass(frozen=True)
class RandomSample(ScoreSample):
    bins: Bins
    limits: WeightLimits
    bound: str = "binomial"  # a weaker one serves to compare with published results

    is_binomial = True
    pilot_share = 0.2

    def values(self, goal: Goal, threshold: float) -> tuple[Floats, Array]:
        return np.array(goal.harms), np.array(self.bins.table_at(threshold))

    def split(self, key: Key) -> tuple[ScoreSample, ScoreSample]:
        """Each row joins the pilot by its own coin. Every score must have its own bin."""
        # Of few rows, the key already holds all the counts.
        rng = generator(key, "pilot") if self.size <= EXACT_BINS else self.pilot_generator(key)
        pilot, rest = self.bins.split_at_random(self.pilot_share, rng)
        return replace(self, bins=pilot), replace(self, bins=rest)

    def flipped(self) -> "RandomSample":
        return replace(self, bins=self.bins.flipped())

    def p_values(self, goals: Sequence[Goal], thresholds: Floats, level: float) -> Floats:
        largest = np.zeros(len(thresholds))
        for goal in goals:
            hits, misses = self.hits_and_misses(goal, thresholds)
            p = bounds.p_value_of_sum(misses, hits + misses, goal.alpha, self.bound)
            largest = np.maximum(largest, p)
        return largest

    def margins(self, goal: Goal, thresholds: Floats, testing_size: float | None = None) -> Floats:
        hits, misses = self.hits_and_misses(goal, thresholds)
        return binomial.margin(misses, hits + misses, goal.alpha)

    def _suggested_cuts(self, bins: Bins, goals: Sequence[Goal]) -> Ints:
        """Add the cut that looks safest."""
        safest = np.min([self.margins(goal, bins.low) for goal in goals], axis=0).argmax()
        return np.union1d(super()._suggested_cuts(bins, goals), [safest])


@dataclass(frozen=True, kw_only=True)
class RandomRows(ScoreDesign):
    kind: str = "random_rows"

    sample_class = RandomSample
    mirrors_population = True

    def sample(self, tally: Tally, limits: WeightLimits) -> ScoreSample:
        return RandomSample(tally.bins, limits)
