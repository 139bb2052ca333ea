"""The Dirichlet test on two samples of fixed sizes.

See "Cases and controls" in docs/mathematics.md.
"""

import heapq
from dataclasses import dataclass

import numpy as np

from guardband._stats import dirichlet

_MAX_SPLITS = 12
_TOLERANCE_FACTOR = 1.02


@dataclass(frozen=True)
class Class:
    """One class: its share of the population, the values its rows could have, and their counts."""

    share: float
    values: tuple[float, ...]
    counts: tuple[int, ...]


def p_value(first: Class, second: Class, level: float) -> float:
    """Bound from above the largest p-value over class means whose weighted sum is at least 0.

    The search along that boundary stops once the bound is at most ``level``, or is close to a
    p-value that was found.
    """
    if not sum(first.counts) or not sum(second.counts):
        return 1.0

    def boundary_mean(mean: float) -> float:
        """Return the second class's mean on the boundary, given the first's."""
        return -first.share * mean / second.share

    def p_value_at(first_mean: float, second_mean: float) -> float:
        values = []
        for sample, mean in ((first, first_mean), (second, second_mean)):
            values.append(sample.share / sum(sample.counts) * (np.array(sample.values) - mean))
        centred = np.concatenate(values)
        if centred.max() <= 0:  # both means are at their maximum, which any lower row refutes
            return 0.0 if (centred * counts).any() else 1.0
        return dirichlet.p_value(centred, counts, float(centred.max()))

    counts = np.array([*first.counts, *second.counts], dtype=np.float64)
    ratio = second.share / first.share
    low = max(min(first.values), -ratio * max(second.values))
    high = min(max(first.values), -ratio * min(second.values))
    if low > max(first.values):  # no population with this prevalence could miss the target
        return 0.0
    if low > high:  # every such population misses it
        return 1.0
    p_values = {mean: p_value_at(mean, boundary_mean(mean)) for mean in (low, high)}

    def segment(left: float, right: float) -> tuple[float, float, float]:
        """Return the bound on a segment of the boundary, negated for the heap, and its ends."""
        bound = p_values[left] + p_values[right]
        if bound > level >= max(p_values.values()) or not level:
            bound = min(bound, p_value_at(left, boundary_mean(right)))
        return -bound, left, right

    segments = [segment(low, high)]
    for _ in range(_MAX_SPLITS):
        bound, largest_found = -segments[0][0], max(p_values.values())
        if (
            bound <= level
            or bound <= _TOLERANCE_FACTOR * largest_found
            or largest_found > level > 0
        ):
            break
        _, left, right = heapq.heappop(segments)
        middle = (left + right) / 2
        p_values[middle] = p_value_at(middle, boundary_mean(middle))
        heapq.heappush(segments, segment(left, middle))
        heapq.heappush(segments, segment(middle, right))
    return min(-segments[0][0], 1.0)
