"""What a tally shows around a result: its table, the naive threshold and a curve."""

import math
from collections.abc import Mapping, Sequence

import numpy as np

from guardband._base.positions import thin
from guardband._base.types import Bools, Floats, Ints
from guardband._certificate.records import Curve, Profile, Series, stored
from guardband._data.bins import Bins, Tally
from guardband._data.requirements import Goal, Objective
from guardband._routes import zones
from guardband._routes.choice import Budget
from guardband._routes.results import Result
from guardband._stats import binomial
from guardband.tables import Table
from guardband.tables._ratio import Ratio

CURVE_POINTS, PROFILE_POINTS = 100, 60
# With more groups than this, each curve would have only four points. Then only those that a plot
# of them all shows get one.
MOST_CURVES, CURVES_OF_MANY = 500, 30


def looks_fine(hits: Ints, misses: Ints, alpha: float) -> Bools:
    """Whether the target is met on these rows, which proves nothing."""
    return np.asarray((hits > 0) & (misses <= alpha * (1 + 1e-14) * (hits + misses)))


def naive(tally: Tally, goals: Sequence[Goal], objective: Objective) -> tuple[Bins, float | None]:
    """The best threshold that looks fine, with the bins as far as they were split to find it."""

    def attempt(bins: Bins) -> tuple[int | None, Bools]:
        return zones.best_cut(bins, zones.pointwise_zone(bins, goals, looks_fine), objective)

    tally, cut = tally.settle(attempt)
    return tally.bins, None if cut is None else tally.bins.threshold(cut)


def table_at(bins: Bins, threshold: float | None) -> Table | None:
    if threshold is None:
        return None
    return Table(*bins.table_at(threshold))


def estimates(table: Table | None, metrics: Mapping[str, Ratio]) -> dict[str, float | None]:
    if table is None:
        return {}
    cells = tuple(table)
    return {name: ratio.value(cells) for name, ratio in metrics.items()}


def profile(bins: Bins, points: int = PROFILE_POINTS, marks: Sequence[float] = ()) -> Profile:
    """For the ROC curve, and for a monitor to compare new scores with. It includes the marks."""
    spread = bins.low[thin(bins.spread(), min(points, PROFILE_POINTS))]
    thresholds = np.unique(np.append(spread, marks))[::-1]
    thresholds = thresholds[np.isfinite(thresholds) & ~np.isin(thresholds, _inside(bins, marks))]
    positives, negatives = (np.round(c + 0.0, 6).tolist() for c in bins.cells_at(thresholds)[:2])
    totals = round(float(bins.totals[0]), 6), round(float(bins.totals[1]), 6)
    return Profile(tuple(thresholds.tolist()), tuple(positives), tuple(negatives), totals)


def _inside(bins: Bins, marks: Sequence[float]) -> list[float]:
    """Those that fall within a coarse bin, where the counts are not known."""
    return [mark for mark in marks if not bins.exact and bins.straddling(np.array([mark])).any()]


def points_for(budget: Budget) -> int:
    """Fewer for each of many parts, so that the whole stays small."""
    return min(max(2000 // budget.parts, 4), CURVE_POINTS)


def verdicts_at(
    spread: Floats, result: Result, naive_threshold: float | None, points: int
) -> dict[float, bool | None]:
    """A curve's thresholds, each with whether it is certified, or None if it was not tested."""
    verdicts: dict[float, bool | None] = dict.fromkeys(spread.tolist())
    if naive_threshold is not None:
        verdicts[naive_threshold] = None
    order = np.argsort(-result.candidates, kind="stable")
    tested = result.candidates[order]
    certified = result.certified[order]
    # Where every cut is a candidate, the ends of the certified zone say nearly all.
    wanted = points if result.method in ("ltt", "pilot") else points // 4
    shown = thin(np.arange(len(tested)), wanted, certified)
    verdicts |= zip(tested[shown].tolist(), certified[shown].tolist(), strict=True)
    if result.chosen is not None:
        verdicts[result.chosen] = True
    return verdicts


def curve(
    bins: Bins,
    result: Result,
    naive_threshold: float | None,
    goals: Sequence[Goal],
    budget: Budget,
) -> Curve:
    """Points spread over the scores, some of the tested thresholds, and the two marked ones."""
    points = points_for(budget)
    fine = zones.pointwise_zone(bins, goals, looks_fine).cuts
    verdicts = verdicts_at(
        bins.low[thin(bins.spread(), points, fine)], result, naive_threshold, points
    )
    x: Floats = np.array(sorted(filter(math.isfinite, verdicts)))
    cells = bins.cells_at(x)
    series = []
    fine = np.ones(len(x), dtype=bool)
    for goal in goals:
        hits, misses = goal.tested.counts(cells)
        fine &= looks_fine(hits, misses, goal.alpha)
        values = goal.metric.values(cells)
        risks = 1 - goal.tested.of_counts(hits, misses)
        upper = binomial.upper_bound(misses, hits + misses, budget.level)
        series.append(Series(goal.alpha, stored(values), stored(risks), stored(upper)))
    thresholds = tuple(x.tolist())
    return Curve(
        x=thresholds,
        certified=tuple(verdicts[threshold] for threshold in thresholds),
        looks_fine=tuple(fine.tolist()),
        series=tuple(series),
    )
