"""What weighted rows or units show around a result. Every figure here is weighted."""

import math
from collections.abc import Callable, Mapping, Sequence

import numpy as np
import scipy  # loads scipy.special on first use

from guardband._base.errors import count
from guardband._base.positions import thin
from guardband._base.types import Bools, Floats
from guardband._certificate.records import Curve, Series, stored
from guardband._data.bins import Tally
from guardband._data.clusters import Clusters
from guardband._data.design import Weighted
from guardband._data.requirements import Goal, Objective
from guardband._data.weighing import Sums, Weighed
from guardband._explain import counts
from guardband._routes import zones
from guardband._routes.choice import Budget
from guardband._routes.results import TallyResult
from guardband.tables import Table
from guardband.tables._ratio import METRICS, Ratio

# Units are counted again at each threshold, so very many get fewer.
_POINTS = 120
_FINE_POINTS = 5000
_UNITS_TIMES_POINTS = 3_000_000


def thresholds(units: Weighed, *, fine: bool = False) -> Floats:
    """Some of the scores, falling, and the edges of the rates."""
    points = _FINE_POINTS if fine else _POINTS
    if isinstance(units, Clusters):
        points = min(max(_UNITS_TIMES_POINTS // units.units, 20), _POINTS)
    spread = units.bins.low[thin(units.bins.spread(), points)]
    return np.unique([*spread[np.isfinite(spread)], *units.weighing.rates.edges])[::-1]


def naive(units: Weighed, goals: Sequence[Goal], objective: Objective) -> float | None:
    """The best threshold that looks fine, among those whose rows could have been labelled."""
    bins = units.weighted
    if not isinstance(units, Clusters):
        fine = zones.pointwise_zone(bins, goals, counts.looks_fine).cuts & bins.possible
        for goal in goals:
            fine &= np.isfinite(units.limits(goal, bins.low))
        cut = objective.best_of(bins.cells, fine)
        return None if cut is None else units.threshold(cut)

    def looks_fine(scores: Floats) -> Bools:
        return _fine([units.sums(goal, scores) for goal in goals], goals)

    return _closing_in(units, objective, looks_fine)


def _closing_in(
    units: Clusters, objective: Objective, looks_fine: Callable[[Floats], Bools]
) -> float | None:
    """Look at a few cuts, and then again between the neighbours of the best."""
    bins = units.weighted
    cuts = np.flatnonzero(np.isin(bins.low, thresholds(units)))
    best = None
    for _ in range(3):
        index = objective.best_of([cell[cuts] for cell in bins.cells], looks_fine(bins.low[cuts]))
        if index is None:
            break
        best = int(cuts[index])
        between = np.linspace(cuts[max(index - 1, 0)], cuts[min(index + 1, len(cuts) - 1)], 9)
        cuts = np.union1d(between.astype(np.intp), [best])
    return None if best is None else units.threshold(best)


def table_at(units: Weighed, ratio: Ratio, threshold: float | None) -> Table | None:
    """As the rows count toward this ratio. None if some cell could not be sampled."""
    if threshold is None or not units.weighing.sees(METRICS["accuracy"], threshold):
        return None
    return Table(*(round(cell, 9) for cell in units.table(ratio, threshold)))


def estimates(
    units: Weighed, threshold: float | None, metrics: Mapping[str, Ratio]
) -> dict[str, float | None]:
    if threshold is None:
        return {}
    seen = {name: ratio for name, ratio in metrics.items() if units.weighing.sees(ratio, threshold)}
    return {name: ratio.value(units.table(ratio, threshold)) for name, ratio in seen.items()}


def cap_note(
    units: Weighed, design: Weighted, goal: Goal, tally: Tally, threshold: float | None
) -> tuple[str, ...]:
    """How much the cap cut off, on these rows."""
    rows, cap = tally.detail, units.weighing.cap
    if rows is None or threshold is None:
        return ()
    if isinstance(units, Clusters):
        sizes = np.add(*goal.tested.counts(units.cells(threshold)))
        noun = "unit"
        what = f"{design.weights or 'rows'} that the metric counts"
    else:
        assert rows.weights is not None
        sizes = rows.weights
        noun = "row"
        what = f"total {design.weights}"
    if not (sizes > cap).any():
        return (
            f"No {noun} here exceeds the cap, so on these rows the metric is the same as with "
            "none.",
        )
    rates = (
        1.0
        if isinstance(units, Clusters)
        else units.weighing.rates.of_rows(rows.labels, rows.scores)
    )
    share = float((np.maximum(sizes - cap, 0) / rates).sum() / (sizes / rates).sum())
    return (
        f"The cap cut off {share:.1%} of the {what}, in {count(int((sizes > cap).sum()), noun)}.",
    )


def curve(
    units: Weighed,
    result: TallyResult,
    naive_threshold: float | None,
    goals: Sequence[Goal],
    budget: Budget,
) -> Curve:
    """Its upper bounds are by the normal approximation."""
    spread = thresholds(units)
    points = min(counts.points_for(budget), len(spread))
    verdicts = counts.verdicts_at(
        spread[thin(np.arange(len(spread)), points)], result, naive_threshold, points
    )
    x: Floats = np.array(sorted(filter(math.isfinite, verdicts)))
    every, series = [units.sums(goal, x) for goal in goals], []
    z = -float(scipy.special.ndtri(budget.level))
    for goal, sums in zip(goals, every, strict=True):
        with np.errstate(invalid="ignore", divide="ignore"):
            counted = np.where(np.isfinite(sums.limits), sums.hits + sums.misses, np.nan)
            risks = sums.misses / counted
            upper = risks + (sums.limits + z * np.sqrt(sums.squares + sums.limits**2)) / counted
        values = [goal.value_at(risk) for risk in risks.tolist()]
        series.append(
            Series(goal.alpha, stored(values), stored(risks), stored(np.minimum(upper, 1)))
        )
    shown = tuple(x.tolist())
    return Curve(
        shown,
        tuple(verdicts[each] for each in shown),
        tuple(_fine(every, goals).tolist()),
        tuple(series),
    )


def _fine(every: Sequence[Sums], goals: Sequence[Goal]) -> Bools:
    each = [
        counts.looks_fine(sums.hits, sums.misses, goal.alpha) & np.isfinite(sums.limits)  # type: ignore[arg-type]
        for sums, goal in zip(every, goals, strict=True)
    ]
    return np.asarray(np.all(each, axis=0))
