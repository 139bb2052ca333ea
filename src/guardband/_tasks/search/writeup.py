"""A search result written up as a certificate, with its estimates, curve and naive threshold."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from typing import Any

import numpy as np

from guardband._base.options import confidence_of
from guardband._base.types import Bools, Floats
from guardband._certificate.model import Certificate, Task
from guardband._certificate.records import CURVE_POINTS, Curve, Series, stored, thin
from guardband._stats import binomial
from guardband._tally.bins import Bins, Tally
from guardband._tally.requirements import SELECTIVE_METRICS, Goal
from guardband._tasks.search import zones
from guardband._tasks.search.diagnosis import diagnose
from guardband._tasks.search.routes import Found, Grid, search, spread
from guardband.tables import Table
from guardband.tables._ratio import METRICS, Ratio

_USUAL = {name: METRICS[name] for name in ("precision", "recall", "fpr", "flagged")}


@dataclass(frozen=True)
class Question:
    """Everything that is fixed before the rows are seen."""

    goals: Sequence[Goal]
    delta: float
    maximize: str
    objective: Ratio
    seed: int
    grid: Grid | None = None
    task: Task = "binary"
    points: int = CURVE_POINTS

    def answer(self, tally: Tally, **fields: Any) -> Certificate:
        found = search(tally, self.goals, self.delta, self.objective, self.seed, self.grid)
        return self.write_up(tally, found, **fields)

    def write_up(self, tally: Tally, found: Found, **fields: Any) -> Certificate:
        def attempt(bins: Bins) -> tuple[int | None, Bools]:
            zone = zones.pointwise_zone(bins, self.goals, zones.looks_fine)
            return zones.best_cut(bins, zone, self.objective)

        bins, cut = tally.settle(attempt, found.bins)
        naive = None if cut is None else bins.threshold(cut)
        table, estimates = self._measure(bins, found.threshold)
        if found.threshold is None:
            selective = self.task == "selective"
            why = diagnose(found, self.goals, self.delta, self.grid, selective=selective)
            fields = {"cause": why[0], "reason": why[1], **fields}
        settings = {"maximize": self.maximize, **fields.pop("settings", {})}
        if self.grid is not None:
            settings |= {"bound": self.grid.bound, "fwer": self.grid.procedure.name}
            fields["candidates"] = tuple(found.tested[found.certified].tolist())
        counts = {"rows": tally.rows, "positives": bins.totals[0], "set_aside": found.set_aside}
        return Certificate(
            certified=found.threshold is not None,
            threshold=found.threshold,
            task=self.task,
            requirements=tuple(goal.requirement for goal in self.goals),
            confidence=confidence_of(self.delta),
            method=found.method,
            seed=self.seed,
            settings=settings,
            counts=counts,
            score_range=(float(bins.low[-1]), float(bins.high[0])),
            fingerprint=tally.fingerprint,
            p_value=found.p_value,
            table=table,
            estimates=estimates,
            naive_threshold=naive,
            naive_estimates=dict(list(self._measure(bins, naive)[1].items())[:2]),
            curve=self._curve(bins, found, naive),
            **fields,
        )

    def _measure(
        self, bins: Bins, threshold: float | None
    ) -> tuple[Table | None, Mapping[str, float | None]]:
        if threshold is None:
            return None, {}
        table = table_at(bins, threshold)
        metrics = {goal.requirement.metric: goal.metric for goal in self.goals}
        usual = _USUAL
        if self.task == "selective":
            usual = {name: SELECTIVE_METRICS[name] for name in ("accuracy", "accepted")}
        metrics |= usual | {self.maximize: self.objective}
        return table, {name: ratio.value(tuple(table)) for name, ratio in metrics.items()}

    def _curve(self, bins: Bins, found: Found, naive: float | None) -> Curve:
        fine = zones.pointwise_zone(bins, self.goals, zones.looks_fine).cuts
        order = np.argsort(-found.tested, kind="stable")
        tested, certified = found.tested[order], found.certified[order]
        on_grid = found.method in ("ltt", "pilot")
        shown = thin(np.arange(len(tested)), self.points // (1 if on_grid else 4), certified)
        cuts = bins.low[thin(spread(bins), self.points, fine)]
        flags: dict[float, bool | None] = dict.fromkeys(cuts.tolist())
        if naive is not None:
            flags[naive] = None
        flags |= zip(tested[shown].tolist(), certified[shown].tolist(), strict=True)
        if found.threshold is not None:
            flags[found.threshold] = True
        x: Floats = np.array(sorted(flags))
        cells, series, fine = bins.cells_at(x), [], np.ones(len(x), dtype=bool)
        for goal in self.goals:
            hits, misses = goal.tested.counts(cells)
            fine &= zones.looks_fine(hits, misses, goal.alpha)
            risks = 1 - goal.tested.of_counts(hits, misses)
            upper = binomial.upper_bound(misses, hits + misses, self.delta)
            columns = map(stored, (goal.metric.values(cells), risks, upper))
            series.append(Series(goal.alpha, *columns))
        points = tuple(x.tolist())
        return Curve(points, tuple(flags[t] for t in points), tuple(fine.tolist()), tuple(series))


def table_at(bins: Bins, threshold: float) -> Table:
    return Table(*(int(cell[0]) for cell in bins.cells_at(np.array([threshold]))))


def points_for(parts: int) -> int:
    """Curve points for each of this many parts, so that the whole stays small."""
    return min(max(2000 // parts, 4), CURVE_POINTS)
