"""One threshold that holds in every group. See "One threshold for all groups" in
docs/mathematics.md.
"""

from collections.abc import Iterator, Sequence
from dataclasses import dataclass, replace

import numpy as np

from guardband._core.errors import InputError
from guardband._core.positions import thin
from guardband._core.requirements import Objective, Shape
from guardband._core.types import Array, Bools, Floats
from guardband._evidence.evidence import MOST_SUGGESTED
from guardband._evidence.score_evidence import ScoreEvidence
from guardband._evidence.tally import Tally
from guardband._methods.choice import test_tally
from guardband._methods.intersection import families
from guardband._methods.learn_then_test import LearnThenTest
from guardband._methods.pilot import Pilot
from guardband._methods.results import Result, ScoreResult
from guardband._methods.spec import ScoreSpec


@dataclass(frozen=True)
class EveryGroup:
    """Evidence that a threshold suits all groups: its p-value is the largest of theirs."""

    groups: Sequence[ScoreEvidence]

    @classmethod
    def from_tallies(cls, specs: Sequence[ScoreSpec], tallies: Sequence[Tally]) -> "EveryGroup":
        # Each has a seed of its own, so that groups with equal counts still draw apart.
        seeded = (replace(spec, seed=spec.seed + index) for index, spec in enumerate(specs))
        return cls([spec.evidence(tally) for spec, tally in zip(seeded, tallies, strict=True)])

    @property
    def rows(self) -> int:
        return sum(group.rows for group in self.groups)

    def p_values(self, candidates: Array, level: float) -> Iterator[float]:
        return map(max, zip(*(g.p_values(candidates, level) for g in self.groups), strict=True))

    def p_value(self, candidate: float, level: float) -> float:
        return max(group.p_value(candidate, level) for group in self.groups)

    def backstops(self, candidates: Array, level: float) -> Iterator[float]:
        return self.p_values(candidates, level)

    def margins(self, candidates: Array) -> Floats:
        return np.asarray(np.min([group.margins(candidates) for group in self.groups], axis=0))

    def usefulness(self, candidates: Array) -> Floats:
        tables = [group.sample.weighted.cells_at(candidates) for group in self.groups]
        return self.groups[0].objective.values(list(np.sum(tables, axis=0)))

    def best(self, candidates: Array, allowed: Bools) -> int | None:
        tables = [(g.whole or g.sample).weighted.cells_at(candidates) for g in self.groups]
        return self.groups[0].objective.best_of(list(np.sum(tables, axis=0)), allowed)

    def suggested(self) -> Floats:
        every = np.unique(np.concatenate([group.suggested() for group in self.groups]))[::-1]
        return every[thin(np.arange(len(every)), MOST_SUGGESTED)]

    def split(self) -> tuple["EveryGroup", "EveryGroup"]:
        pilots, others = zip(*(group.split() for group in self.groups), strict=True)
        return EveryGroup(pilots), EveryGroup(others)


def test_groups(
    specs: Sequence[ScoreSpec], tallies: Sequence[Tally], *, units_span_groups: bool
) -> list[ScoreResult]:
    """Return the one result, with each group's rows. The specs differ only in their prevalence."""
    spec, set_aside = specs[0], [0] * len(specs)
    tallies = [spec.split_at_rates(tally) for tally in tallies]
    if spec.grid is not None:
        tallies = [tally.exact_at(spec.grid.candidates) for tally in tallies]
        evidence = EveryGroup.from_tallies(specs, tallies)
        result = LearnThenTest(spec.grid, spec.budget.level).run(evidence)
    elif all(goal.monotone for goal in spec.goals):
        ends, method = _safe_range(specs, tallies)
        spread = EveryGroup.from_tallies(specs, tallies).suggested()
        candidates = np.append([end for end in ends if np.isfinite(end)], spread)
        tallies = [tally.exact_at(candidates) for tally in tallies]
        evidence = EveryGroup.from_tallies(specs, tallies)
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
        evidence = EveryGroup.from_tallies(specs, tallies)
        result = replace(Pilot(spec.budget.level).run(evidence), p_value=None)
        set_aside = [pilot.rows for pilot in evidence.split()[0].groups]
    return [
        replace(result, set_aside=rows).with_sample(tally, group.sample)
        for rows, tally, group in zip(set_aside, tallies, evidence.groups, strict=True)
    ]


def _safe_range(
    specs: Sequence[ScoreSpec], tallies: Sequence[Tally]
) -> tuple[tuple[float, float], str]:
    """Find the lowest and highest threshold that every group allows. Only opposite ends share δ."""
    procedures = families(specs[0].goals)
    lowest, highest = -np.inf, np.inf
    for goals in procedures:
        is_safe_low = goals[0].shape is Shape.SAFE_LOW
        objective = Objective.least_safe(is_safe_low=is_safe_low)
        for spec, tally in zip(specs, tallies, strict=True):
            one_end = replace(spec.for_one_of(len(procedures)), goals=goals, objective=objective)
            result = test_tally(one_end, tally)
            if result.chosen is None:
                return (np.inf, -np.inf), result.method
            if is_safe_low:
                highest = min(highest, result.chosen)
            else:
                lowest = max(lowest, result.chosen)
    return (lowest, highest), result.method
