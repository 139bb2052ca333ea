"""The errors and the cost at each step of a path through a cascade's thresholds."""

import numpy as np

from guardband._core.labels import factorize
from guardband._core.types import Floats, Ints

_FEW_ROWS, _FEW_STEPS, _PIECES = 5000, 8, 4


def totals_along(cuts: Floats, sure: Floats, amounts: Floats) -> Floats:
    """Return steps × 2 of the total errors and the total cost.

    ``cuts`` is steps × tiers of thresholds, with NaN for a skipped tier, and ``sure`` is tiers ×
    rows. ``amounts`` is 2 × tiers × rows, of errors and of costs, and has the last tier too.
    """
    if sure.shape[1] <= _FEW_ROWS or len(cuts) <= _FEW_STEPS:
        return np.array([_totals_at(step, sure, amounts) for step in cuts])
    # A piece of the path has fewer thresholds, so it can merge the rows further.
    merged = _merged(cuts, sure, amounts)
    return np.vstack([totals_along(piece, *merged) for piece in np.array_split(cuts, _PIECES)])


def _totals_at(cuts: Floats, sure: Floats, amounts: Floats) -> tuple[float, float]:
    """A row pays for each tier that it reaches, unless that tier is skipped."""
    (errors, costs), reaches = amounts, np.ones(sure.shape[1], dtype=bool)
    error = cost = 0.0
    for tier in np.flatnonzero(cuts == cuts).tolist():
        answers = reaches & (sure[tier] >= cuts[tier])
        error += np.einsum("i,i", errors[tier], answers)
        cost += np.einsum("i,i", costs[tier], reaches)
        reaches ^= answers
    error += np.einsum("i,i", errors[-1], reaches)
    return error, cost + np.einsum("i,i", costs[-1], reaches)


def _merged(cuts: Floats, sure: Floats, amounts: Floats) -> tuple[Floats, Floats]:
    """Merge the rows that none of these thresholds tells apart, adding up their amounts."""
    cells: Ints = np.zeros(sure.shape[1], dtype=np.intp)
    for thresholds, scores in zip(cuts.T, sure, strict=True):
        edges = np.unique(thresholds[thresholds == thresholds])
        _, cells = factorize(cells * (len(edges) + 1) + edges.searchsorted(scores, "right"), "")
    member = np.empty(cells.max() + 1, dtype=np.intp)
    member[cells] = np.arange(len(cells))
    sums = [[np.bincount(cells, tier) for tier in each] for each in amounts]
    return sure[:, member], np.array(sums)
