"""The Dirichlet test on two samples of fixed sizes. See "Cases and controls" in
docs/mathematics.md.
"""

import heapq
from dataclasses import dataclass

import numpy as np

from guardband._stats import dirichlet

_MOST_SPLITS = 12
_CLOSE_ENOUGH = 1.02


@dataclass(frozen=True)
class Class:
    """Its share of the population, the values that a row of it could have, and their counts."""

    share: float
    values: tuple[float, ...]
    counts: tuple[int, ...]


def p_value(first: Class, second: Class, level: float) -> float:
    """An upper bound on the largest p-value over the class means whose weighted sum is at least 0.

    The search along that boundary stops once the bound is within ``level``, or is nearly reached.
    """
    if not sum(first.counts) or not sum(second.counts):
        return 1.0

    def partner(mean: float) -> float:
        """The second class's mean on the boundary."""
        return -first.share * mean / second.share

    def at(first_mean: float, second_mean: float) -> float:
        values = []
        for each, mean in ((first, first_mean), (second, second_mean)):
            values.append(each.share / sum(each.counts) * (np.array(each.values) - mean))
        centred = np.concatenate(values)
        if centred.max() <= 0:  # both means are at their tops, which one lower row refutes
            return 0.0 if (centred * counts).any() else 1.0
        return dirichlet.p_value(centred, counts, float(centred.max()))

    counts = np.array([*first.counts, *second.counts], dtype=np.float64)
    ratio = second.share / first.share
    low = max(min(first.values), -ratio * max(second.values))
    high = min(max(first.values), -ratio * min(second.values))
    if low > max(first.values):  # no population with this prevalence could miss the target
        return 0.0
    if low > high:  # every one does
        return 1.0
    points = {mean: at(mean, partner(mean)) for mean in (low, high)}

    def cell(left: float, right: float) -> tuple[float, float, float]:
        """Its bound, negated for the heap, and its ends."""
        bound = points[left] + points[right]
        if bound > level >= max(points.values()) or not level:
            bound = min(bound, at(left, partner(right)))
        return -bound, left, right

    cells = [cell(low, high)]
    for _ in range(_MOST_SPLITS):
        bound, reached = -cells[0][0], max(points.values())
        if bound <= level or bound <= _CLOSE_ENOUGH * reached or reached > level > 0:
            break
        _, left, right = heapq.heappop(cells)
        middle = (left + right) / 2
        points[middle] = at(middle, partner(middle))
        heapq.heappush(cells, cell(left, middle))
        heapq.heappush(cells, cell(middle, right))
    return min(-cells[0][0], 1.0)
