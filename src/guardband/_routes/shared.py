"""One threshold that holds in every group. See "One threshold for all groups" in
docs/mathematics.md.
"""

from collections.abc import Iterator, Sequence
from dataclasses import dataclass, replace
from typing import Any

import numpy as np

from guardband._base.errors import InputError
from guardband._base.positions import thin
from guardband._base.types import Array, Bools, Floats
from guardband._data.bins import Tally
from guardband._data.evidence import SUGGESTED, Counts
from guardband._data.requirements import Objective, Shape
from guardband._data.weighed_evidence import WeighedEvidence, weighed
from guardband._routes import choice
from guardband._routes.learn_then_test import LearnThenTest
from guardband._routes.pilot import Pilot
from guardband._routes.question import Question
from guardband._routes.results import Result, TallyResult


@dataclass(frozen=True)
class EveryGroup:
    """Evidence that a threshold suits all groups: its p-value is the largest of theirs."""

    groups: Sequence[Any]  # each is a `Counts`, or each a `WeighedEvidence`
    objective: Objective
    whole: "EveryGroup | None" = None  # all the rows, if these are a share of them

    @property
    def rows(self) -> int:
        return sum(group.rows for group in self.groups)

    def p_values(self, candidates: Array, level: float) -> Iterator[float]:
        return map(max, zip(*(g.p_values(candidates, level) for g in self.groups), strict=True))

    def p_value(self, candidate: Any, level: float) -> float:
        return float(max(group.p_value(candidate, level) for group in self.groups))

    def backstops(self, candidates: Array, level: float) -> Iterator[float]:
        return self.p_values(candidates, level)

    def margins(self, candidates: Array) -> Floats:
        return np.asarray(np.min([group.margins(candidates) for group in self.groups], axis=0))

    def usefulness(self, candidates: Array) -> Floats:
        return self.objective.values(self._pooled(candidates))

    def best(self, candidates: Array, allowed: Bools) -> int | None:
        return self.objective.best_of((self.whole or self)._pooled(candidates), allowed)

    def suggested(self) -> Floats:
        every = np.unique(np.concatenate([group.suggested() for group in self.groups]))[::-1]
        return every[thin(np.arange(len(every)), SUGGESTED)]

    def split(self) -> tuple["EveryGroup", "EveryGroup"]:
        pilots, others = zip(*(group.split() for group in self.groups), strict=True)
        return replace(self, groups=pilots, whole=self), replace(self, groups=others, whole=self)

    def _pooled(self, candidates: Array) -> list[Array]:
        bins = [g.tally.bins if isinstance(g, Counts) else g.units.weighted for g in self.groups]
        return list(np.sum([each.cells_at(candidates) for each in bins], axis=0))


def test(
    questions: Sequence[Question], tallies: Sequence[Tally], *, units_span_groups: bool
) -> list[TallyResult]:
    """The one result, beside each group's tally. The questions differ only in their prevalence."""
    asked = questions[0]
    if asked.grid is not None:
        tallies = [tally.exact_at(asked.grid.candidates) for tally in tallies]
        evidence = _evidence(questions, tallies)
        result = LearnThenTest(asked.grid, asked.budget.level).run(evidence)
    elif all(goal.monotone for goal in asked.goals):
        ends, method = _safe_range(questions, tallies)
        spread = _evidence(questions, tallies).suggested()
        candidates = np.append([end for end in ends if np.isfinite(end)], spread)
        tallies = [tally.exact_at(candidates) for tally in tallies]
        evidence = _evidence(questions, tallies)
        certified = (candidates >= ends[0]) & (candidates <= ends[1])
        best = evidence.best(candidates, certified)
        chosen = None if best is None else float(candidates[best])
        result = Result(method=method, candidates=candidates, certified=certified, chosen=chosen)
    elif units_span_groups:
        raise InputError(
            "Some units have rows in several groups, so the groups cannot each set a pilot share "
            "aside. Give the thresholds to test, or put each unit in one group."
        )
    else:
        tallies = [tally.exact_everywhere() for tally in tallies]
        evidence = _evidence(questions, tallies)
        result = replace(Pilot(asked.budget.level).run(evidence), p_value=None, set_aside=0)
        return [
            _beside(replace(result, set_aside=group.split()[0].rows), tally, group)
            for tally, group in zip(tallies, evidence.groups, strict=True)
        ]
    return [_beside(result, *pair) for pair in zip(tallies, evidence.groups, strict=True)]


def _safe_range(
    questions: Sequence[Question], tallies: Sequence[Tally]
) -> tuple[tuple[float, float], str]:
    """The lowest and highest threshold that every group allows. Only opposite ends share δ."""
    families = choice.families(questions[0].goals)
    lowest = -np.inf
    highest = np.inf
    for goals in families:
        is_safe_low = goals[0].shape is Shape.SAFE_LOW
        for question, tally in zip(questions, tallies, strict=True):
            budget = question.budget.for_one_of(len(families))
            objective = Objective.least_safe(is_safe_low=is_safe_low)
            own = replace(question, goals=goals, budget=budget, objective=objective).test(tally)
            if own.chosen is None:
                return (np.inf, -np.inf), own.method
            if is_safe_low:
                highest = min(highest, own.chosen)
            else:
                lowest = max(lowest, own.chosen)
    return (lowest, highest), own.method


def _evidence(questions: Sequence[Question], tallies: Sequence[Tally]) -> EveryGroup:
    groups: list[Any] = []
    for index, (asked, tally) in enumerate(zip(questions, tallies, strict=True)):
        seed = asked.seed + index  # so that groups with equal counts still draw apart
        if asked.weighing is None:
            bound = "binomial" if asked.grid is None else asked.grid.bound
            groups.append(Counts(tally, asked.goals, asked.objective, seed, bound))
        else:
            edges = np.array(asked.weighing.rates.edges, dtype=np.float64)
            units = weighed(tally.exact_at(edges), asked.weighing)
            groups.append(WeighedEvidence(units, asked.goals, asked.objective, tally.key(seed)))
    return EveryGroup(groups, questions[0].objective)


def _beside(result: Result, tally: Tally, group: Any) -> TallyResult:
    return TallyResult(**vars(result), tally=tally, units=getattr(group, "units", None))
