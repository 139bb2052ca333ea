"""The routes for rows under a design. Their arguments are under "Designs" in docs/mathematics.md.

Each is a route for plain rows, with the Dirichlet test in place of the binomial one.
"""

from collections.abc import Sequence
from dataclasses import dataclass, replace
from functools import reduce
from typing import Protocol

import numpy as np
import scipy  # loads scipy.special on first use

from guardband._base.types import Bools
from guardband._data.bins import Bins, Tally
from guardband._data.clusters import Clusters
from guardband._data.evidence import Counts
from guardband._data.requirements import Goal, Shape
from guardband._data.weighed_evidence import WeighedEvidence, weighed
from guardband._data.weighing import Weighed, Weighing
from guardband._routes import zones
from guardband._routes.learn_then_test import LearnThenTest
from guardband._routes.pilot import Pilot
from guardband._routes.results import Demand, Result, TallyResult
from guardband._routes.weighted_walk import WeightedWalk
from guardband._routes.zones import Zone
from guardband._stats import binomial
from guardband._stats.seeding import Key, generator

_TRIED_AT_MOST = 50


class WeighedTest(Protocol):
    """A procedure that certifies cuts for some goals, with a share of δ of its own."""

    @property
    def goals(self) -> Sequence[Goal]: ...

    def zone(self, units: Weighed, key: Key) -> Zone: ...

    def demand(self, goal: Goal, rows: int) -> Demand: ...


@dataclass(frozen=True)
class FromTheSafeEnd:
    """One fixed sequence, for monotone goals that are all safe at the same end."""

    goals: Sequence[Goal]
    delta: float

    def zone(self, units: Weighed, key: Key) -> Zone:
        from_the_top = self.goals[0].shape is Shape.SAFE_HIGH
        cuts = np.flatnonzero(units.bins.possible)[:: 1 if from_the_top else -1]

        def fails(index: int) -> bool:
            threshold = units.threshold(int(cuts[index]))
            return any(units.p_value(g, threshold, self.delta) > self.delta for g in self.goals)

        passed = np.zeros(len(units.bins.low), dtype=bool)
        passed[cuts[: binomial.first_true(fails, -1, len(cuts))]] = True
        if not from_the_top and passed.any():
            passed[cuts[0] :] = True  # so that the zone does not seem to end at a score of −∞
        return Zone.of_runs(units.bins, passed, "weighted_order", from_the_top=from_the_top)

    def demand(self, goal: Goal, rows: int) -> Demand:
        return Demand(self.delta, binomial.rows_needed(0, goal.alpha, self.delta))


@dataclass(frozen=True)
class WeighedIntersection:
    """The cuts which all of several separate procedures certify."""

    tests: Sequence[WeighedTest]
    weighing: Weighing

    def on_counts(self, counts: Counts) -> TallyResult:
        start = _split_at_edges(counts.tally, self.weighing)

        def attempt(bins: Bins) -> tuple[tuple[Weighed, Zone, int | None], Bools]:
            units = weighed(replace(start, bins=bins), self.weighing)
            zone = reduce(Zone.__and__, (test.zone(units, counts.key) for test in self.tests))
            zone = _where_sampled(zone, units, counts.goals)
            cut, unknown = zones.best_cut(units.weighted, zone, counts.objective)
            return (units, zone, cut), unknown

        tally, (units, zone, cut) = start.settle(attempt)
        chosen = None if cut is None else units.threshold(cut)
        return replace(zone.result(tally, None), chosen=chosen, units=units)

    def demand(self, goal: Goal, rows: int) -> Demand:
        return next(test for test in self.tests if goal in test.goals).demand(goal, rows)


@dataclass(frozen=True)
class OnWeighed:
    """Learn Then Test, on given thresholds or after a pilot share of whole units."""

    route: LearnThenTest | Pilot
    weighing: Weighing

    def on_counts(self, counts: Counts) -> TallyResult:
        if isinstance(self.route, Pilot):
            tally = counts.tally.exact_everywhere()
        else:
            tally = _split_at_edges(
                counts.tally.exact_at(self.route.grid.candidates), self.weighing
            )
        units = weighed(tally, self.weighing)
        result = self.route.run(WeighedEvidence(units, counts.goals, counts.objective, counts.key))
        if isinstance(self.route, Pilot):
            result = replace(result, p_value=None)
        return TallyResult(**vars(result), tally=tally, units=units)

    def demand(self, goal: Goal, rows: int) -> Demand:
        demand = self.route.demand(goal, rows)
        if isinstance(self.route, Pilot):
            # A small pilot often starts the sequence in the wrong place, which acts as a lower
            # level.
            return Demand(demand.level / 8, demand.fewest, 1 - self.weighing.pilot_share)
        return demand


@dataclass(frozen=True)
class ProbedUnits:
    """One goal such as precision, on units. A few of them, set aside, choose how it is tested.

    If each of those is a single row, the others take the weighted walk. Otherwise they and some
    more are a pilot.
    """

    goal: Goal
    delta: float
    weighing: Weighing

    def on_counts(self, counts: Counts) -> TallyResult:
        tally = counts.tally
        units = weighed(tally, self.weighing)
        assert isinstance(units, Clusters)
        place = generator(counts.key, "pilot").permutation(units.units)
        probed = place < min(max(units.units // 50, 8), 200, units.pilot_size)
        if not probed.any() or (np.bincount(units.unit)[probed] > 1).any():
            piloted = replace(units, places=place)  # so that the probe is part of the pilot
            evidence = WeighedEvidence(piloted, counts.goals, counts.objective, counts.key)
            result: Result = replace(Pilot(self.delta).run(evidence), p_value=None)
            return TallyResult(**vars(result), tally=tally, units=units)
        walk = WeighedIntersection(
            [WeightedWalk(self.goal, self.delta)],
            replace(self.weighing, by_unit=False, has_amounts=True),
        )
        found = walk.on_counts(replace(counts, tally=units.only(~probed).as_rows(self.goal)))
        chosen, certified = found.chosen, found.certified.copy()
        # The backstop: with every unit put back, it must still pass.
        while chosen is not None and units.p_value(self.goal, chosen, self.delta) > self.delta:
            assert found.units is not None
            certified[np.count_nonzero(found.candidates >= chosen) - 1] = False
            cut = counts.objective.best_of(found.units.weighted.cells, certified)
            chosen = None if cut is None else found.units.threshold(cut)
        set_aside = found.set_aside + int(probed.sum())
        return replace(
            found, chosen=chosen, certified=certified, tally=tally, units=units, set_aside=set_aside
        )

    def demand(self, goal: Goal, rows: int) -> Demand:
        return OnWeighed(Pilot(self.delta), self.weighing).demand(goal, rows)


@dataclass(frozen=True)
class EveryWeighedScore:
    """Each row's score is a candidate, tested at δ/n on the other rows. Only a few are tried."""

    delta: float
    weighing: Weighing

    def on_counts(self, counts: Counts) -> TallyResult:
        tally = _split_at_edges(counts.tally, self.weighing)
        level = self.delta / counts.rows
        units, bins = weighed(tally, self.weighing), tally.bins
        margins = WeighedEvidence(units, counts.goals, counts.objective, counts.key).margins(
            bins.low
        )
        hopeful = np.isfinite(bins.low) & (margins >= -scipy.special.ndtri(level))
        certified, chosen = np.zeros_like(hopeful), None
        for attempt in range(_TRIED_AT_MOST):
            if (cut := counts.objective.best_of(units.weighted.cells, hopeful)) is None:
                break
            if self._passes(tally, cut, counts.goals, level):
                certified[cut], chosen = True, float(bins.low[cut])
                break
            hopeful &= margins > margins[cut] + 0.01 * attempt
        return TallyResult(
            method="every_score",
            candidates=bins.low,
            certified=certified,
            chosen=chosen,
            tally=tally,
            units=units,
        )

    def demand(self, goal: Goal, rows: int) -> Demand:
        level = self.delta / rows
        return Demand(level, binomial.rows_needed(0, goal.alpha, level) + 1)

    def _passes(self, tally: Tally, cut: int, goals: Sequence[Goal], level: float) -> bool:
        """With the candidate's own row left out, whichever class that row is of."""
        bins = tally.bins
        own_row = np.arange(len(tally.bins.low)) == cut
        without = [replace(bins, positives=bins.positives - own_row)] if bins.positives[cut] else []
        without += (
            [replace(bins, negatives=bins.negatives - own_row)] if bins.negatives[cut] else []
        )
        others = [weighed(replace(tally, bins=each), self.weighing) for each in without]
        return all(
            u.p_value(g, float(bins.low[cut]), level) <= level for u in others for g in goals
        )


def _split_at_edges(tally: Tally, weighing: Weighing) -> Tally:
    return tally.exact_at(np.array(weighing.rates.edges, dtype=np.float64))


def _where_sampled(zone: Zone, units: Weighed, goals: Sequence[Goal]) -> Zone:
    """Without a cut at either end whose threshold would let in scores that were never sampled."""
    cuts = zone.cuts.copy()
    certified = np.flatnonzero(cuts & units.bins.possible)
    for cut in certified[[0, -1]].tolist() if len(certified) else ():
        cuts[cut] = all(units.weighing.limit(goal, units.threshold(cut)) < np.inf for goal in goals)
    return replace(zone, cuts=cuts)
