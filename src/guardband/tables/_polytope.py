"""The tables of n rows that satisfy linear inequalities, by Fourier-Motzkin elimination."""

import math
from collections.abc import Iterable, Iterator, Sequence
from fractions import Fraction
from typing import TypeAlias

import numpy as np

from guardband._core.metrics import CELLS, Ratio
from guardband._core.types import Floats, Ints

# (c, a₁, a₂, ...) stands for c + a₁x₁ + a₂x₂ + ... ≥ 0.
Inequality: TypeAlias = tuple[int, ...]

_BLOCK_SIZE = 1 << 16
# Stands in for "any number of rows": so large that one row is no constraint.
_UNLIMITED = 10**60


def at_least(ratio: Ratio, value: Fraction) -> Inequality:
    """Return the inequality in the four cells that says the ratio is at least this value."""
    hit, miss = value.denominator - value.numerator, -value.numerator
    by_cell = zip(*ratio.linear(is_whole=True).counts(list(np.eye(4))), strict=True)
    return (0, *(hit * int(hits) + miss * int(misses) for hits, misses in by_cell))


def at_most(ratio: Ratio, value: Fraction) -> Inequality:
    """Return the inequality in the four cells that says the ratio is at most this value."""
    return tuple(-term for term in at_least(ratio, value))


def defined(ratio: Ratio) -> Inequality:
    """Return the inequality that says the ratio's denominator has at least one row."""
    return (-1, *(int(cell in ratio.hits | ratio.misses) for cell in CELLS))


def feasible(system: Sequence[Inequality]) -> bool:
    """Return whether a table of any size satisfies the inequalities."""
    return _solvable(_project(system, _UNLIMITED, (0, 1, 2, 3), integral=False)[0])


def integer_tables(
    system: Sequence[Inequality], rows: int, order: Sequence[int]
) -> Iterator[tuple[int, ...]]:
    """Yield every table of this many rows that fits, choosing its cells in the given order."""
    stages = _project(system, rows, order, integral=True)
    if not _solvable(stages[0]):
        return
    for block in _enumerate_points(np.empty((1, 0), dtype=np.int64), stages, rows):
        for chosen in block.tolist():
            by_cell = dict(zip(order, [*chosen, rows - sum(chosen)], strict=True))
            cells = tuple(by_cell[index] for index in range(4))
            # The search above rounds outward; this check is exact.
            if min(cells) >= 0 and all(
                row[0] + sum(a * x for a, x in zip(row[1:], cells, strict=True)) >= 0
                for row in system
            ):
                yield cells


def _project(
    system: Sequence[Inequality], rows: int, order: Sequence[int], *, integral: bool
) -> list[list[Inequality]]:
    """Project the system onto the first one, two and three cells of ``order``.

    The fourth cell holds the rows that are left.
    """
    non_negative = [(0, *(int(i == j) for j in range(4))) for i in range(4)]
    last = 1 + order[3]
    current: Iterable[Inequality] = [
        (row[0] + row[last] * rows, *(row[1 + cell] - row[last] for cell in order[:3]))
        for row in [*system, *non_negative]
    ]
    stages: list[list[Inequality]] = []
    for _ in range(3):
        stages.insert(0, sorted({_divide_by_gcd(row, integral) for row in current}))
        current = _eliminate_last(stages[0])
    return stages


def _divide_by_gcd(row: Inequality, integral: bool) -> Inequality:
    divisor = math.gcd(*(row[1:] if integral else row)) or 1
    return tuple(term // divisor for term in row)


def _eliminate_last(system: list[Inequality]) -> Iterator[Inequality]:
    yield from (row[:-1] for row in system if row[-1] == 0)
    for lower in (row for row in system if row[-1] > 0):
        for upper in (row for row in system if row[-1] < 0):
            yield tuple(
                u * lower[-1] - v * upper[-1] for u, v in zip(upper[:-1], lower[:-1], strict=True)
            )


def _solvable(system: list[Inequality]) -> bool:
    """Return whether inequalities in one variable have a solution."""
    if any(a == 0 and c < 0 for c, a in system):
        return False
    low = max((Fraction(-c, a) for c, a in system if a > 0), default=0)
    return low <= min((Fraction(-c, a) for c, a in system if a < 0), default=low)


def _enumerate_points(points: Ints, stages: list[list[Inequality]], rows: int) -> Iterator[Ints]:
    """Add to each point every value of the next cell that its stage allows, a block at a time."""
    if not stages:
        yield points
        return
    low: Floats = np.zeros(len(points))
    high: Floats = np.full(len(points), float(rows))
    for row in stages[0]:
        if row[-1]:
            weights = np.array([-term / row[-1] for term in row[:-1]])
            limit = weights[0] + (points * weights[1:]).sum(axis=1)
            slack = 1e-14 * (abs(weights[0]) + rows * np.abs(weights[1:]).sum())
            if row[-1] > 0:
                low = np.maximum(low, np.ceil(limit - slack))
            else:
                high = np.minimum(high, np.floor(limit + slack))
    counts = np.maximum(high - low + 1, 0).astype(np.int64)
    ends = np.cumsum(counts)
    for start in range(0, int(ends[-1]), _BLOCK_SIZE):
        index = np.arange(start, min(start + _BLOCK_SIZE, int(ends[-1])))
        parent = np.searchsorted(ends, index, side="right")
        value = high[parent].astype(np.int64) - (ends[parent] - 1 - index)
        yield from _enumerate_points(np.column_stack([points[parent], value]), stages[1:], rows)
