"""Picking out positions in an array."""

import numpy as np

from guardband._core.types import Bools, Floats, Ints


def runs(mask: Bools) -> list[tuple[int, int]]:
    """Return the start and the end, exclusive, of each run of True."""
    edges = np.flatnonzero(np.diff(mask, prepend=False, append=False)).tolist()
    return list(zip(edges[::2], edges[1::2], strict=True))


def thin(weights: Floats | Ints, points: int, *zones: Bools) -> Ints:
    """Pick about ``points`` positions, evenly spread over rising weights, and the zones' ends."""
    if len(weights) <= points:
        return np.arange(len(weights))
    chosen = [np.searchsorted(weights, np.linspace(weights[0], weights[-1], points))]
    for zone in zones:
        changes = np.flatnonzero(zone[1:] != zone[:-1])
        if len(changes) > points // 4:
            changes = changes[np.linspace(0, len(changes) - 1, points // 4 + 2).astype(int)]
        chosen += [changes, changes + 1]
    return np.unique(np.minimum(np.concatenate(chosen), len(weights) - 1))
