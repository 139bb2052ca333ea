"""Test precision or NPV on units. See "Probed units" in docs/mathematics.md."""

from dataclasses import replace

import numpy as np

from guardband._core.requirements import Goal
from guardband._core.types import Bools
from guardband._evidence.designs.units import UnitSample
from guardband._evidence.designs.weighted_rows import WeightedRows
from guardband._evidence.score_evidence import ScoreEvidence
from guardband._evidence.tally import Tally
from guardband._methods import unit_sequence
from guardband._methods.intersection import Intersection
from guardband._methods.pilot import PilotThresholds
from guardband._methods.results import Result, SampleSizeNeed, ScoreMethod, ScoreResult
from guardband._stats.seeding import generator

_SEQUENCE_SHARE, _MOST_UNITS_FOR_A_SEQUENCE = 0.05, 2000


class ProbedUnits(ScoreMethod):
    """A few units, set aside, choose how the others are tested.

    If each of those has one score, the others take the weighted walk. Otherwise they and some more
    plan a fixed sequence, or among many units are a pilot.
    """

    def run(self, tally: Tally) -> ScoreResult:
        evidence = self.spec.evidence(tally)
        units = evidence.sample
        assert isinstance(units, UnitSample)
        ranks = generator(evidence.key, "pilot").permutation(units.size)
        size = min(max(units.size // 50, 8), 200, units.pilot_size)
        if size and not self.spec.design.is_sampled and units.only(ranks < size).has_one_score_each:
            return self._walk(tally, units, ranks < size)
        if units.size <= _MOST_UNITS_FOR_A_SEQUENCE:
            probed = ranks < max(size, round(_SEQUENCE_SHARE * units.size), 1)
            return self._sequence(evidence, probed).with_sample(tally, units)
        # In this order, the probe is part of the pilot.
        ordered = replace(evidence, sample=replace(units, random_ranks=ranks))
        return self._pilot.run_on(ordered).with_sample(tally, units)

    def need(self, goal: Goal) -> SampleSizeNeed:
        return self._pilot.need(goal)

    def _walk(self, tally: Tally, units: UnitSample, probed: Bools) -> ScoreResult:
        (goal,) = self.spec.goals
        as_rows = replace(self.spec, design=WeightedRows(weights="size", cap=units.limits.cap))
        rows = units.only(~probed).as_rows(goal)
        walk = Intersection(as_rows, rows.bins.totals).run(rows)
        chosen, certified = walk.chosen, walk.certified.copy()
        # The backstop: with every unit put back, it must still pass.
        while chosen is not None and units.p_value(goal, chosen, self.delta) > self.delta:
            certified[np.count_nonzero(walk.candidates >= chosen) - 1] = False
            cut = self.spec.objective.best_of(walk.sample.weighted.cells, certified)
            chosen = None if cut is None else walk.sample.threshold(cut)
        set_aside = walk.set_aside + int(probed.sum())
        return replace(
            walk, chosen=chosen, certified=certified, tally=tally, sample=units, set_aside=set_aside
        )

    def _sequence(self, evidence: ScoreEvidence, probed: Bools) -> Result:
        units, (goal,) = evidence.sample, self.spec.goals
        assert isinstance(units, UnitSample)
        rest = units.only(~probed)
        plan = unit_sequence.plan(units.only(probed), goal, rest.size, self.delta)
        passing = unit_sequence.passing(plan, rest, units, goal, self.delta, evidence.key)
        certified = np.arange(len(plan.thresholds)) < passing
        best = evidence.best(plan.thresholds, certified)
        return Result(
            method=(unit_sequence.BETTING_METHOD if plan.bets else unit_sequence.METHOD).name,
            candidates=plan.thresholds,
            certified=certified,
            chosen=None if best is None else float(plan.thresholds[best]),
            set_aside=int(probed.sum()),
        )

    @property
    def _pilot(self) -> PilotThresholds:
        return PilotThresholds(self.spec, self.totals)
