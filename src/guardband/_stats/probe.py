"""Precision on coarse scores: a few rows, set aside, choose where a fixed sequence starts.

With a handful of distinct scores, the rank walk spends its level inside the top tie, where no
threshold can cut. A fixed sequence over whole ties does better, but needs a starting score that
is independent of the rows it tests.
"""

from dataclasses import dataclass

import numpy as np

from guardband._base.types import Bools, Ints
from guardband._stats import binomial, rank_walk
from guardband._stats.seeding import generator

# With fewer rows the probe costs too much; with more, the walk has nothing to gain from it.
_PROBED_ROWS = range(250, 20_001)
_FIRST_LOOK, _SECOND_LOOK = 8, 16


@dataclass(frozen=True)
class Walked:
    """The blocks whose ends are certified, and how that was found."""

    passed: Bools
    unknown: Bools
    method: str
    set_aside: int


def walk(sizes: Ints, errors: Ints, coarse: Bools, alpha: float, delta: float, key: str) -> Walked:
    """The rank walk, or a fixed sequence where a probe finds the scores coarse."""
    rows = int(sizes.sum())
    if rows not in _PROBED_ROWS:
        return Walked(*rank_walk.walk(sizes, errors, coarse, alpha, delta, key), "rank_walk", 0)
    drawn = generator(key, "probe").choice(rows, _SECOND_LOOK, replace=False)
    ends = np.cumsum(sizes)
    block = np.searchsorted(ends, drawn, side="right")
    wrong = ends[block] - drawn <= errors[block]
    tied = len(set(block[:_FIRST_LOOK].tolist())) < _FIRST_LOOK
    looked = _SECOND_LOOK if tied and not wrong[:_FIRST_LOOK].all() else _FIRST_LOOK
    block, wrong = block[:looked], wrong[:looked]
    taken = np.bincount(block, minlength=len(sizes))
    rest = sizes - taken, errors - np.bincount(block[wrong], minlength=len(sizes))
    # Few scores seen only once means few unseen. Right rows must be common too, or the best
    # score of so small a probe would lie far below the good thresholds.
    if looked == _SECOND_LOOK and (taken == 1).sum() <= 6 and (~wrong).sum() >= 3:
        start, (passed, unknown) = int(block.min()), np.zeros((2, len(sizes)), dtype=bool)
        p = binomial.p_value(np.cumsum(rest[1])[start:], np.cumsum(rest[0])[start:], alpha)
        passed[start:], method = np.logical_and.accumulate(p <= delta), "probed_sequence"
    else:
        (passed, unknown), method = rank_walk.walk(*rest, coarse, alpha, delta, key), "rank_walk"
    # The backstop: with the probe's rows put back, each must still pass.
    passed[passed] = binomial.p_value(np.cumsum(errors)[passed], ends[passed], alpha) <= delta
    return Walked(passed, unknown, method, looked)


def rows_needed(rows: int, alpha: float, delta: float) -> int:
    """How many rows without an error the rank walk needs at the top, among this many in all."""
    placed = rank_walk.anchors(rows, alpha, delta)
    return placed[0][0] if placed else binomial.rows_needed(0, alpha, delta)
