"""The routes from a tally to a certified threshold. docs/mathematics.md argues each."""

from collections.abc import Sequence
from dataclasses import dataclass, replace
from itertools import product

import numpy as np

from guardband._base.types import Bools, Floats, Ints
from guardband._certificate.records import thin
from guardband._stats import binomial, bounds, fwer
from guardband._stats.seeding import generator
from guardband._tally.bins import HELD_ROWS, Bins, Cells, Tally
from guardband._tally.requirements import Goal
from guardband._tasks.search import zones
from guardband.tables._ratio import Ratio

_PILOT_SHARE = 0.2
_PILOT_CANDIDATES = 200


@dataclass(frozen=True)
class Grid:
    """Thresholds fixed without the rows that test them, and how they are tested."""

    thresholds: Floats
    procedure: fwer.Procedure
    bound: str = "binomial"


@dataclass(frozen=True)
class Found:
    """The thresholds that were tested, which of them are certified, and the one chosen."""

    bins: Bins
    method: str
    tested: Floats
    certified: Bools
    threshold: float | None
    set_aside: int = 0
    p_value: float | None = None


def search(
    tally: Tally,
    goals: Sequence[Goal],
    delta: float,
    objective: Ratio,
    seed: int,
    grid: Grid | None = None,
) -> Found:
    """Take the one route that the goals, the grid and the number of rows call for."""
    if grid is not None:
        bins = tally.exact_at(grid.thresholds)
        return _on_grid(bins, bins, grid, goals, delta, objective)
    if all(goal.route != "pilot" for goal in goals):
        return _without_grid(tally, goals, delta, objective, tally.key(seed))
    if tally.rows <= HELD_ROWS:
        return _with_pilot(tally, goals, delta, objective, tally.key(seed))
    return _on_every_score(tally, goals, delta, objective)


def found_in(bins: Bins, zone: zones.Zone, cut: int | None) -> Found:
    threshold = None if cut is None else bins.threshold(cut)
    return Found(bins, "+".join(zone.methods), bins.low, zone.cuts, threshold, zone.set_aside)


def _without_grid(
    tally: Tally, goals: Sequence[Goal], delta: float, objective: Ratio, key: str
) -> Found:
    def attempt(bins: Bins) -> tuple[Found, Bools]:
        zone = zones.certified_zone(bins, goals, delta, key)
        cut, unknown = zones.best_cut(bins, zone, objective)
        return found_in(bins, zone, cut), unknown

    return tally.settle(attempt)[1]


def _on_grid(
    bins: Bins, testing: Bins, grid: Grid, goals: Sequence[Goal], delta: float, objective: Ratio
) -> Found:
    """Learn Then Test on the ``testing`` rows. As a backstop, all the rows must pass too."""
    p = np.zeros(len(grid.thresholds))
    samples = [bins] if testing is bins else [testing, bins]
    for goal, rows in product(goals, samples):
        hits, misses = goal.tested.counts(rows.cells_at(grid.thresholds))
        p = np.maximum(p, bounds.p_value_of_sum(misses, hits + misses, goal.alpha, grid.bound))
    certified = grid.procedure.certify(p, delta)
    best = zones.best_of(bins.cells_at(grid.thresholds), certified, objective)
    threshold = None if best is None else float(grid.thresholds[best])
    p_value = float(p.min() if best is None else p[best])
    return Found(bins, "ltt", grid.thresholds, certified, threshold, p_value=p_value)


def _with_pilot(
    tally: Tally, goals: Sequence[Goal], delta: float, objective: Ratio, key: str
) -> Found:
    """A random share of the rows picks the candidates and their order; the rest test them."""
    bins, _ = tally.settle(lambda bins: (None, bins.coarse))
    rng = generator(key, "pilot")
    positives, negatives = rng.binomial([bins.positives, bins.negatives], _PILOT_SHARE)
    rest = Bins(bins.high, bins.low, bins.positives - positives, bins.negatives - negatives)
    pilot = Bins(bins.high, bins.low, positives, negatives).take(positives + negatives > 0)
    if not len(pilot.low):
        return Found(bins, "pilot", pilot.low, pilot.coarse, None)
    margins = _margins(pilot.cells, goals)
    cuts = np.union1d(thin(spread(pilot), _PILOT_CANDIDATES), [margins.argmax()])
    usefulness = np.nan_to_num(objective.values(pilot.cells)[cuts], nan=-1)
    order = cuts[fwer.threshold_order(margins[cuts], usefulness)]
    thresholds = np.array([pilot.threshold(cut) for cut in order.tolist()])
    grid = Grid(thresholds, fwer.Procedure("fixed_sequence"))
    found = _on_grid(bins, rest, grid, goals, delta, objective)
    return replace(found, method="pilot", set_aside=sum(pilot.totals), p_value=None)


def _on_every_score(tally: Tally, goals: Sequence[Goal], delta: float, objective: Ratio) -> Found:
    """Each row's score is a candidate, tested at δ/n on the other rows.

    Taking away one hit is the worst that leaving a row out can do. This needs no sample of the
    rows, so it runs in any engine, and at this size it costs little.
    """
    level = delta / tally.rows

    def passes(hits: Ints, misses: Ints, alpha: float) -> Bools:
        return binomial.p_value(misses, hits + misses - 1, alpha) <= level

    def attempt(bins: Bins) -> tuple[Found, Bools]:
        zone = zones.pointwise_zone(bins, goals, passes)
        cut, unknown = zones.best_cut(bins, zone, objective)
        threshold = None if cut is None else float(bins.low[cut])
        return Found(bins, "every_score", bins.low, zone.cuts, threshold), unknown

    return tally.settle(attempt)[1]


def spread(bins: Bins) -> Floats:
    """A position for each cut that gives the positives as much room as all the rows."""
    tp, fp = bins.cells[:2]
    return np.asarray(tp / max(bins.totals[0], 1) + (tp + fp) / sum(bins.totals))


def _margins(cells: Cells, goals: Sequence[Goal]) -> Floats:
    counts = [(*goal.tested.counts(cells), goal.alpha) for goal in goals]
    each = [binomial.margin(misses, hits + misses, alpha) for hits, misses, alpha in counts]
    return np.asarray(np.min(each, axis=0))
