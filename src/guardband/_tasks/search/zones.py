"""Sets of cuts, and the best cut in a set, exact even while some bins are coarse."""

from collections.abc import Callable, Sequence
from dataclasses import dataclass

import numpy as np

from guardband._base.types import Bools, Ints
from guardband._stats import binomial, probe
from guardband._tally.bins import Bins, Cells
from guardband._tally.requirements import Goal
from guardband.tables._ratio import Ratio


@dataclass(frozen=True)
class Zone:
    """The cuts in a set, the coarse bins that may hold more, and those to split before using it."""

    cuts: Bools
    maybe: Bools
    unknown: Bools
    methods: tuple[str, ...] = ()
    set_aside: int = 0

    def __and__(self, other: "Zone") -> "Zone":
        return Zone(
            self.cuts & other.cuts,
            self.maybe & other.maybe,
            self.unknown | other.unknown,
            tuple(dict.fromkeys(self.methods + other.methods)),
            max(self.set_aside, other.set_aside),
        )


def certified_zone(bins: Bins, goals: Sequence[Goal], delta: float, key: str) -> Zone:
    """The cuts certified for every goal. Each goal is its own procedure, so they share δ."""
    zone = _goal_zone(bins, goals[0], delta / len(goals), key)
    for goal in goals[1:]:
        zone &= _goal_zone(bins, goal, delta / len(goals), key)
    return zone


def pointwise_zone(
    bins: Bins, goals: Sequence[Goal], passes: Callable[[Ints, Ints, float], Bools]
) -> Zone:
    """The cuts that pass a test of (hits, misses, α) which more hits or fewer misses never hurt."""
    cuts, maybe = np.ones_like(bins.coarse), bins.coarse.copy()
    for goal in goals:
        cuts &= passes(*goal.tested.counts(bins.cells), goal.alpha)
        if maybe.any():
            maybe[bins.coarse] &= passes(*_best_case(bins, goal.tested), goal.alpha)
    return Zone(cuts, maybe, np.zeros_like(cuts))


def looks_fine(hits: Ints, misses: Ints, alpha: float) -> Bools:
    """Whether the target is met on these rows, which proves nothing."""
    return np.asarray((hits > 0) & (misses <= alpha * (1 + 1e-14) * (hits + misses)))


def best_of(cells: Cells, allowed: Bools, objective: Ratio) -> int | None:
    """The position of the allowed table with the highest objective."""
    if not allowed.any():
        return None
    index = np.flatnonzero(allowed)
    value = np.nan_to_num(objective.values([cell[index] for cell in cells]), nan=-1)
    index = index[value == value.max()]
    flagged = cells[0][index] + cells[1][index]
    return int(index[flagged.argmax() if _flags_more(objective, value.max()) else flagged.argmin()])


def best_cut(bins: Bins, zone: Zone, objective: Ratio) -> tuple[int | None, Bools]:
    """The best cut so far, and the bins to split because they may hold a better one."""
    best = best_of(bins.cells, zone.cuts, objective)
    if zone.unknown.any():
        return best, zone.unknown
    rivals = zone.maybe & bins.coarse
    if best is not None and rivals.any():
        value = np.nan_to_num(objective.values([cell[best] for cell in bins.cells]), nan=-1)
        hope = np.nan_to_num(objective.of_counts(*_best_case(bins, objective)), nan=-1)
        later = np.flatnonzero(bins.coarse) > best
        wins_ties = later if _flags_more(objective, float(value)) else ~later
        rivals[bins.coarse] &= (hope > value) | ((hope == value) & wins_ties)
    return best, rivals


def _flags_more(objective: Ratio, value: float) -> bool:
    """How ties are broken. On new data, recall keeps rising where it is flat on these rows."""
    return objective.hits <= {"tp", "fp"} and objective.misses <= {"fn", "tn"} and value < 1


def _best_case(bins: Bins, ratio: Ratio) -> tuple[Ints, Ints]:
    hits, misses = zip(*(ratio.counts(cells) for cells in bins.corners()), strict=True)
    return np.max(hits, axis=0), np.min(misses, axis=0)


def _goal_zone(bins: Bins, goal: Goal, delta: float, key: str) -> Zone:
    if goal.route == "monotone":
        hits, misses = goal.tested.counts(bins.cells)
        cuts = misses <= binomial.errors_allowed(int(hits[0] + misses[0]), goal.alpha, delta)
        unknown, method, set_aside = np.zeros_like(cuts), "order_statistics", 0
        starts_inside = goal.tested.hits <= {"fn", "tn"}  # flagging nothing has no misses
    else:
        errors = bins.negatives if goal.tested.misses <= {"fp", "tn"} else bins.positives
        way = slice(None, None, 1 if goal.route == "top" else -1)
        walked = probe.walk(bins.sizes[way], errors[way], bins.coarse[way], goal.alpha, delta, key)
        cuts, unknown = walked.passed[way], walked.unknown[way]
        method, set_aside, starts_inside = walked.method, walked.set_aside, False
        if goal.route == "bottom":  # the rows from bin i down are those that cut i − 1 leaves
            cuts, starts_inside = np.append(cuts[1:], False), bool(cuts[0])
    # Once every bin in which the zone begins or ends is split, each is wholly in or out.
    unknown = unknown | (bins.coarse & np.diff(cuts, prepend=starts_inside))
    return Zone(cuts, cuts, unknown, (method,), set_aside)
