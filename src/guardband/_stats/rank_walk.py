"""The rank walk: Learn Then Test over ranks, with exact p-values and the fallback procedure.

Rows arrive as consecutive blocks, most trusted first. A block is a tie, whose inner order is
random and drawn only where it matters, or a coarse bin whose inner order is not yet known.
"""

from dataclasses import dataclass
from functools import lru_cache

import numpy as np

from guardband._base.types import Bools, Ints
from guardband._stats import binomial
from guardband._stats.seeding import generator

# The errors that each anchor allows, and its weight. Any values that ignore the data are valid.
# These kept the most recall on synthetic populations, among those that start at no errors.
_ANCHORS = ((0, 1.0), (1, 0.6), (10, 0.6), (100, 0.15), *((10**j, 0.04) for j in range(3, 11)))
_SHUFFLED_AT_ONCE = 512


@lru_cache(maxsize=4096)
def anchors(rows: int, alpha: float, delta: float) -> tuple[tuple[int, float], ...]:
    """Each anchor's rank and share of δ, for as many anchors as fit within the rows."""
    fitting: tuple[tuple[int, float], ...] = ()
    for count in range(1, len(_ANCHORS) + 1):
        scale = delta / sum(weight for _, weight in _ANCHORS[:count])
        placed = sorted(
            (binomial.rows_needed(errors, alpha, weight * scale), weight * scale)
            for errors, weight in _ANCHORS[:count]
        )
        if placed[-1][0] > rows:
            break
        fitting = tuple(placed)
    return fitting


def walk(
    sizes: Ints, errors: Ints, coarse: Bools, alpha: float, delta: float, key: str
) -> tuple[Bools, Bools]:
    """Which blocks end on a passed rank, and which coarse blocks must first be split.

    The first answer stands only when the second is all False.
    """
    blocks = _Blocks(sizes, errors, np.cumsum(sizes), np.cumsum(errors), coarse, alpha, key)
    passed, unknown = np.zeros_like(coarse), np.zeros_like(coarse)
    rows = int(blocks.ranks[-1])
    placed = anchors(rows, alpha, delta)
    level = 0.0
    for index, (first, weight) in enumerate(placed):
        last = placed[index + 1][0] - 1 if index + 1 < len(placed) else rows
        level += weight
        failure = blocks.first_failure(first, last, level, unknown) if first <= last else None
        if failure is not None:
            last, level = failure - 1, 0.0
        passed[slice(*np.searchsorted(blocks.ranks, [first, last + 1]))] = True
    return passed, unknown


@dataclass(frozen=True)
class _Blocks:
    sizes: Ints
    errors: Ints
    ranks: Ints  # at each block's end
    errors_so_far: Ints
    coarse: Bools
    alpha: float
    key: str

    def first_failure(self, first: int, last: int, level: float, unknown: Bools) -> int | None:
        """The first rank from ``first`` to ``last`` that fails. Marks the bins that hide it."""
        start, stop = (int(index) for index in np.searchsorted(self.ranks, [first, last]))
        span = 128
        while start <= stop:
            part = slice(start, min(start + span, stop + 1))
            sizes, errors = self.sizes[part], self.errors[part]
            rank, seen = self.ranks[part] - sizes, self.errors_so_far[part] - errors
            # A block is at its worst when its errors come first, just after the last of them.
            worst = np.clip(rank + np.maximum(errors, 1), first, last)
            p = binomial.p_value(seen + np.minimum(errors, worst - rank), worst, self.alpha)
            for i in np.flatnonzero((p > level) & (sizes > 0)).tolist():
                block = int(rank[i]), int(seen[i]), int(sizes[i]), int(errors[i])
                if self.coarse[start + i]:
                    unknown[start + i] = True
                    end = min(block[0] + block[2], last)
                    fewest = block[1] + max(block[3] - (block[0] + block[2] - end), 0)
                    if binomial.p_value(fewest, end, self.alpha) > level:
                        return end
                elif (failure := self._in_tie(*block, first, last, level, "")) is not None:
                    return failure
            start, span = part.stop, span * 2
        return None

    def _in_tie(
        self,
        rank: int,
        seen: int,
        size: int,
        errors: int,
        first: int,
        last: int,
        level: float,
        path: str,
    ) -> int | None:
        """The first failure among ``size`` tied rows that follow ``rank`` rows and ``seen`` errors.

        Each part of the tie has its own seed, so the order is the same whichever part is asked for.
        """
        low, high = max(first, rank + 1), min(last, rank + size)
        if low > high:
            return None
        worst = min(max(rank + errors, low), high)
        if binomial.p_value(seen + min(errors, worst - rank), worst, self.alpha) <= level:
            return None
        if size == 1:
            return low
        rng = generator(self.key, rank, seen, size, errors, path)
        if size <= _SHUFFLED_AT_ONCE:
            running = seen + np.cumsum(rng.permutation(size) < errors)
            ranks = np.arange(low, high + 1)
            failed = binomial.p_value(running[ranks - rank - 1], ranks, self.alpha) > level
            return low + int(failed.argmax()) if failed.any() else None
        # A fair coin sends each row to the front or the back, as a uniform tie-breaker would.
        wrong, right = (int(n) for n in rng.binomial([errors, size - errors], 0.5))
        front = wrong + right
        tested = first, last, level
        return self._in_tie(rank, seen, front, wrong, *tested, path + "0") or self._in_tie(
            rank + front, seen + wrong, size - front, errors - wrong, *tested, path + "1"
        )
