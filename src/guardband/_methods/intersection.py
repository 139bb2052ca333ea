"""The thresholds that all of several separate procedures certify, with no grid.

See "Dividing δ" in docs/mathematics.md. Each procedure has a file of its own.
"""

import math
from collections.abc import Sequence
from dataclasses import replace
from functools import cached_property, reduce

import numpy as np

from guardband._core.requirements import FLAGGED, NEGATIVES, POSITIVES, Goal, Shape
from guardband._core.types import Bools
from guardband._evidence.score_sample import ScoreSample
from guardband._evidence.tally import Tally
from guardband._methods.budget import split_evenly
from guardband._methods.floor_sequence import FloorSequence
from guardband._methods.mixed_walk import MixedWalk
from guardband._methods.order_statistics import OrderStatistics
from guardband._methods.probe import ProbedWalk
from guardband._methods.results import SampleSizeNeed, ScoreMethod, ScoreResult
from guardband._methods.weighted_walk import WeightedWalk
from guardband._methods.zones import FromBelow, Zone, ZoneTest, best_cut
from guardband._stats import binomial
from guardband._stats.seeding import Key

# The part of a floor sequence's share that finds its start. It matters little; tried on synthetic
# populations, like the least floor from which that sequence beats the rank walk.
_START_SHARE, _LEAST_FLOOR = 0.04, 0.5


class Intersection(ScoreMethod):
    """Each family of goals is tested at its share of δ, and a threshold must pass them all."""

    def run(self, tally: Tally) -> ScoreResult:
        key = tally.key(self.spec.seed)

        def attempt(tally: Tally) -> tuple[ScoreResult, Bools]:
            sample = self.spec.sample(tally)
            zone = self.zone(sample, key)
            cut, to_split = best_cut(sample.weighted, zone, self.spec.objective)
            return zone.result(tally, sample, cut), to_split

        return tally.refine(attempt)[1]

    def zone(self, sample: ScoreSample, key: Key) -> Zone:
        zone = reduce(Zone.__and__, (test.zone(sample, key) for test in self._procedures))
        if sample.limits.rates.cover_all:
            return zone
        # A cut at either end may have a threshold that lets in scores that were never sampled.
        cuts = zone.cuts.copy()
        certified = np.flatnonzero(cuts & sample.bins.possible)
        for cut in certified[[0, -1]].tolist() if len(certified) else ():
            limits = (sample.limit(goal, sample.threshold(cut)) for goal in self.spec.goals)
            cuts[cut] = max(limits) < np.inf
        return replace(zone, cuts=cuts)

    def need(self, goal: Goal) -> SampleSizeNeed:
        return next(test for test in self._procedures if goal in test.goals).need(goal, self.rows)

    @cached_property
    def _procedures(self) -> list[ZoneTest]:
        goals = self.spec.goals
        grouped = families(goals)
        one_for_each_class = {goal.counted for goal in goals} == {POSITIVES, NEGATIVES}
        if self.spec.is_binomial and len(goals) == len(grouped) == 2 and one_for_each_class:
            return _opposing_classes(goals, self.delta, self.totals)
        delta = split_evenly(self.delta, len(grouped))
        tests: list[ZoneTest] = []
        for family in grouped:
            if family[0].monotone:
                tests.append(OrderStatistics(family, delta))
            elif family[0].shape is Shape.TOP:
                tests.append(self._among_flagged(family[0], goals, delta))
            else:
                flipped = [goal.flipped() for goal in goals]
                tests.append(FromBelow(self._among_flagged(family[0].flipped(), flipped, delta)))
        return tests

    def _among_flagged(self, goal: Goal, goals: Sequence[Goal], delta: float) -> ZoneTest:
        """Start from a floor, if another goal needs most of its rows flagged. Otherwise walk.

        That sequence is valid only beside the floor's own test, which every monotone goal gets.
        """
        if self.spec.design.prevalence is not None:
            return MixedWalk(goal, delta)
        if not self.spec.is_binomial:
            return WeightedWalk(goal, delta)
        floors = [
            other
            for other in goals
            if other.shape is Shape.SAFE_LOW
            and other.tested.hits <= FLAGGED
            and 1 - other.alpha >= _LEAST_FLOOR
        ]
        if not floors:
            return ProbedWalk(goal, delta)
        floor = min(floors, key=lambda other: other.alpha)
        return FloorSequence(goal, floor, delta * (1 - _START_SHARE), delta * _START_SHARE)


def families(goals: Sequence[Goal]) -> list[list[Goal]]:
    """Group the goals into procedures: monotone ones that are safe at the same end share one."""
    found: dict[Shape | int, list[Goal]] = {}
    for index, goal in enumerate(goals):
        found.setdefault(goal.shape if goal.monotone else index, []).append(goal)
    return list(found.values())


def _opposing_classes(
    goals: Sequence[Goal], delta: float, totals: tuple[int, int]
) -> list[ZoneTest]:
    """Divide δ between a goal on each class. Given the totals, their tests are independent."""

    def rows(goal: Goal) -> int:
        return totals[0] if goal.counted == POSITIVES else totals[1]

    def misses_allowed(goal: Goal) -> float:
        return goal.alpha * rows(goal)

    # The goal that allows fewer misses is the noisier, and gains more from a higher level.
    noisy, steady = sorted(goals, key=misses_allowed)
    level = delta / (1 + math.sqrt(misses_allowed(noisy) / misses_allowed(steady)))
    # Counts are whole, so its test errs less often than its level allows. The other gets the rest.
    allowed = binomial.errors_allowed(rows(noisy), noisy.alpha, level)
    spent = float(binomial.p_value(allowed, rows(noisy), noisy.alpha)) if allowed >= 0 else 0.0
    rest = (delta - spent) / (1 - spent)
    return [OrderStatistics([noisy], level), OrderStatistics([steady], rest)]
