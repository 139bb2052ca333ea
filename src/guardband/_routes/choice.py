"""The one place that chooses a route and divides δ. See "Dividing δ" in docs/mathematics.md.

The choice depends on what was asked and on the number of rows. Only `_opposing_classes` also
looks at how many of them are positive, which its argument conditions on.
"""

import math
from collections.abc import Sequence
from dataclasses import dataclass, replace

from guardband._base import options
from guardband._base.errors import InputError
from guardband._data.bins import HELD_ROWS
from guardband._data.evidence import Losses, Units
from guardband._data.requirements import FLAGGED, NEGATIVES, POSITIVES, Goal, Shape
from guardband._data.set_losses import SetLosses
from guardband._data.weighing import Weighing
from guardband._routes import weighted
from guardband._routes.crc import Crc
from guardband._routes.every_score import EveryScore
from guardband._routes.floor_sequence import FloorSequence
from guardband._routes.learn_then_test import Grid, LearnThenTest
from guardband._routes.monotone import Monotone
from guardband._routes.order_statistics import OrderStatistics
from guardband._routes.pilot import Pilot
from guardband._routes.probe import ProbedWalk
from guardband._routes.rcps import Rcps
from guardband._routes.results import Result, TallyRoute
from guardband._routes.weighted_walk import WeightedWalk
from guardband._routes.zones import FromBelow, Intersection, ZoneTest
from guardband._stats import binomial
from guardband._stats.bounds import BOUNDS, Bound
from guardband._stats.fwer import FIXED_SEQUENCE, Procedure

METHODS = ("ltt", "rcps", "crc")
# The part of a floor sequence's share that finds its start. It matters little; tried on synthetic
# populations, like the least floor from which that sequence beats the rank walk.
_FOR_THE_START, _LEAST_FLOOR = 0.04, 0.5
_FOR_THE_CAP = 0.1  # on the share reviewed, whose test changes little with its level


def share(delta: float, parts: int) -> float:
    """The δ of each of several separate procedures that must hold together."""
    return delta / parts


@dataclass(frozen=True)
class Budget:
    """The δ that was asked for, which covers every declared attempt and every part of each."""

    delta: float
    attempts: int = 1
    parts: int = 1  # groups, labels or sides
    for_the_cap: float = 0.0  # the share of δ that is kept for triage's cap on review

    @classmethod
    def of(cls, confidence: float | None, attempts: int) -> "Budget":
        delta = options.delta_of(0.9 if confidence is None else confidence)
        return cls(delta, options.whole(attempts, "attempts", least=1, most=10**6))

    def for_one_of(self, parts: int) -> "Budget":
        return replace(self, parts=self.parts * parts)

    @property
    def level(self) -> float:
        """What one part may spend in one attempt."""
        return share(self._of_a_part, self.attempts)

    @property
    def confidence(self) -> float:
        """Of one part, over all the attempts."""
        return options.confidence_of(self._of_a_part)

    @property
    def level_of_the_cap(self) -> float:
        return share(self.delta, self.attempts) * self.for_the_cap

    @property
    def _of_a_part(self) -> float:
        return share(self.delta * (1 - self.for_the_cap), self.parts)


def for_sides(budget: Budget, *, capped: bool) -> Budget:
    """Of each side of triage, beside any cap on the share reviewed."""
    return replace(budget, parts=2, for_the_cap=_FOR_THE_CAP if capped else 0.0)


def for_counts(
    goals: Sequence[Goal], delta: float, totals: tuple[int, int], grid: Grid | None = None
) -> TallyRoute:
    """The route for one score a row. ``totals`` has the numbers of positives and negatives."""
    if grid is not None:
        return LearnThenTest(grid, delta)
    if all(goal.shape is not Shape.OTHER for goal in goals):
        return without_grid(goals, delta, totals)
    if sum(totals) <= HELD_ROWS:
        return Pilot(delta)
    return EveryScore(delta)


def under_design(
    goals: Sequence[Goal], delta: float, rows: int, grid: Grid | None, weighing: Weighing
) -> TallyRoute:
    """The route for rows that are weighted, sampled, in units, or cases and controls."""
    if grid is not None:
        return weighted.OnWeighed(LearnThenTest(grid, delta), weighing)
    has_ranks = not weighing.by_unit and weighing.prevalence is None
    if all(goal.monotone or (has_ranks and goal.shape is not Shape.OTHER) for goal in goals):
        procedures = families(goals)
        each = share(delta, len(procedures))
        tests: list[weighted.WeighedTest] = [
            weighted.FromTheSafeEnd(own, each) if own[0].monotone else WeightedWalk(own[0], each)
            for own in procedures
        ]
        return weighted.WeighedIntersection(tests, weighing)
    if weighing.by_unit and len(goals) == 1 and goals[0].shape is not Shape.OTHER:
        return weighted.ProbedUnits(goals[0], delta, weighing)
    if rows <= HELD_ROWS or weighing.by_unit or weighing.has_amounts:
        return weighted.OnWeighed(Pilot(delta), weighing)
    return weighted.EveryWeighedScore(delta, weighing)


def families(goals: Sequence[Goal]) -> list[list[Goal]]:
    """Monotone goals that are safe at the same end form one procedure. Any other is its own."""
    found: dict[Shape | int, list[Goal]] = {}
    for index, goal in enumerate(goals):
        found.setdefault(goal.shape if goal.monotone else index, []).append(goal)
    return list(found.values())


def without_grid(goals: Sequence[Goal], delta: float, totals: tuple[int, int]) -> Intersection:
    procedures = families(goals)
    if len(goals) == len(procedures) == 2 and {g.counted for g in goals} == {POSITIVES, NEGATIVES}:
        return Intersection(_opposing_classes(goals, delta, totals))
    each = share(delta, len(procedures))
    tests: list[ZoneTest] = []
    for family in procedures:
        if family[0].monotone:
            tests.append(OrderStatistics(family, each))
        elif family[0].shape is Shape.TOP:
            tests.append(_among_flagged(family[0], goals, each))
        else:
            flipped = [goal.flipped() for goal in goals]
            tests.append(FromBelow(_among_flagged(family[0].flipped(), flipped, each)))
    return Intersection(tests)


def _among_flagged(goal: Goal, goals: Sequence[Goal], delta: float) -> ZoneTest:
    """Start from a floor, if another goal needs most of its rows flagged. Otherwise walk.

    That sequence is valid only beside the floor's own test, which every monotone goal gets.
    """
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
    return FloorSequence(goal, floor, delta * (1 - _FOR_THE_START), delta * _FOR_THE_START)


def _opposing_classes(
    goals: Sequence[Goal], delta: float, totals: tuple[int, int]
) -> list[ZoneTest]:
    """One goal on the positives against one on the negatives: independent, given their numbers."""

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


@dataclass(frozen=True)
class LossMethod:
    """How unit losses are tested. CRC has neither a bound nor a budget."""

    name: str
    seed: int
    bound: str | None = None
    budget: Budget | None = None

    @property
    def test(self) -> Bound | Crc:
        """What is applied to one sample of losses."""
        if self.bound is None or self.budget is None:
            return Crc()
        return Bound(self.bound, self.budget.level)

    @property
    def confidence(self) -> float | None:
        return None if self.budget is None else self.budget.confidence

    @property
    def attempts(self) -> int:
        return 1 if self.budget is None else self.budget.attempts

    def for_zero_one_losses(self) -> "LossMethod":
        """With the exact binomial test, for losses that are 0 or 1 by their type."""
        return self if self.bound is None else replace(self, bound="binomial")

    def for_one_of(self, parts: int) -> "LossMethod":
        """With its share of δ. CRC's average holds for each part as it is."""
        return self if self.budget is None else replace(self, budget=self.budget.for_one_of(parts))

    def in_test_order(self, units: Units) -> Units:
        if isinstance(self.test, Crc):
            return units
        return Losses(units, self.test, self.seed).in_test_order

    def run(
        self, units: Units, grid: Grid | None, after_pilot: Procedure = FIXED_SEQUENCE
    ) -> Result:
        """Under RCPS and CRC, a grid lists the safest candidate first."""
        if isinstance(self.test, Bound) and self.name == "ltt":
            evidence = Losses(units, self.test, self.seed)
            if grid is not None:
                return LearnThenTest(grid, self.test.delta).run(evidence)
            return Pilot(self.test.delta, after_pilot, isinstance(units, SetLosses)).run(evidence)
        route = Monotone(self.name, self.test if isinstance(self.test, Crc) else Rcps(self.test))
        ordered = self.in_test_order(units)
        if grid is not None:
            return route.along(ordered, grid.candidates)
        assert isinstance(ordered, SetLosses)  # only sets have thresholds between candidates
        return route.on_every_step(ordered)


def for_losses(
    method: str, confidence: float | None, bound: str | None, seed: int, attempts: int = 1
) -> LossMethod:
    if method != "crc":
        name = options.one_of(bound or "dirichlet", "bound", BOUNDS)
        return LossMethod(method, seed, name, Budget.of(confidence, attempts))
    if confidence is not None or bound is not None or attempts != 1:
        raise InputError(
            "CRC promises an average and has no confidence level, bound or attempts to share it. "
            "Leave them out, or use method='rcps'."
        )
    return LossMethod(method, seed)
