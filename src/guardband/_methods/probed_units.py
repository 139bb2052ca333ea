"""Test precision or NPV on units. See "Probed units" in docs/mathematics.md."""

from dataclasses import replace

import numpy as np

from guardband._core.requirements import Goal
from guardband._evidence.designs.units import UnitSample
from guardband._evidence.designs.weighted_rows import WeightedRows
from guardband._evidence.tally import Tally
from guardband._methods.intersection import Intersection
from guardband._methods.pilot import PilotThresholds
from guardband._methods.results import SampleSizeNeed, ScoreMethod, ScoreResult
from guardband._stats.seeding import generator


class ProbedUnits(ScoreMethod):
    """A few units, set aside, choose how the others are tested.

    If each of those is a single row, the others take the weighted walk. Otherwise they and some
    more are a pilot.
    """

    def applies(self) -> bool:
        goal, *others = self.spec.goals
        return self.spec.design.units is not None and goal.is_ranked and not others

    def run(self, tally: Tally) -> ScoreResult:
        evidence = self.spec.evidence(tally)
        units, (goal,) = evidence.sample, self.spec.goals
        assert isinstance(units, UnitSample)
        ranks = generator(evidence.key, "pilot").permutation(units.size)
        probed = ranks < min(max(units.size // 50, 8), 200, units.pilot_size)
        if (
            self.spec.design.is_sampled
            or not probed.any()
            or (np.bincount(units.unit)[probed] > 1).any()
        ):
            # In this order, the probe is part of the pilot.
            ordered = replace(evidence, sample=replace(units, random_ranks=ranks))
            return self._pilot.run_on(ordered).with_sample(tally, units)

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

    def need(self, goal: Goal) -> SampleSizeNeed:
        return self._pilot.need(goal)

    @property
    def _pilot(self) -> PilotThresholds:
        return PilotThresholds(self.spec, self.totals)
