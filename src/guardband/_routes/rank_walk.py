"""Precision with no grid. The argument is "The rank walk" in docs/mathematics.md.

Rows arrive as consecutive blocks, most trusted first. A block is a tie, whose inner order is
random and drawn only where it matters, or a coarse bin whose inner order is not yet known.
"""

from dataclasses import dataclass
from functools import cached_property, lru_cache
from typing import NamedTuple

import numpy as np

from guardband._base.types import Bools, Ints
from guardband._routes.results import Demand
from guardband._stats import binomial
from guardband._stats.seeding import generator

# The errors that each anchor allows, and its weight. Any values that ignore the data are valid.
# These kept the most recall on synthetic populations, among those that start at no errors.
_ANCHORS = ((0, 1.0), (1, 0.6), (10, 0.6), (100, 0.15), *((10**j, 0.04) for j in range(3, 11)))
_SHUFFLED_AT_ONCE = 512


class Anchor(NamedTuple):
    rank: int
    share: float  # of δ


class _Stretch(NamedTuple):
    """The ranks from one anchor to just before the next, and the level at which they are tested."""

    first: int
    last: int
    level: float


class _Block(NamedTuple):
    rows_before: int
    errors_before: int
    rows: int
    errors: int


@lru_cache(maxsize=4096)
def anchors(rows: int, alpha: float, delta: float) -> tuple[Anchor, ...]:
    """As many anchors as fit within the rows, each at the first rank where its errors pass."""
    fitting: tuple[Anchor, ...] = ()
    for count in range(1, len(_ANCHORS) + 1):
        scale = delta / sum(weight for _, weight in _ANCHORS[:count])
        placed = sorted(
            Anchor(binomial.rows_needed(errors, alpha, weight * scale), weight * scale)
            for errors, weight in _ANCHORS[:count]
        )
        if placed[-1].rank > rows:
            break
        fitting = tuple(placed)
    return fitting


def demand(rows: int, alpha: float, delta: float) -> Demand:
    """The walk holds about a third of δ at any one rank, and none before its first anchor."""
    placed = anchors(rows, alpha, delta)
    return Demand(delta / 3, placed[0].rank if placed else binomial.rows_needed(0, alpha, delta))


@dataclass(frozen=True)
class Blocks:
    """The rows and errors in each block, and the test that they face."""

    sizes: Ints
    errors: Ints
    coarse: Bools
    alpha: float
    key: str

    @cached_property
    def ranks(self) -> Ints:
        """The rank at each block's end."""
        return np.cumsum(self.sizes)

    @cached_property
    def errors_so_far(self) -> Ints:
        return np.cumsum(self.errors)

    def walk(self, delta: float) -> tuple[Bools, Bools]:
        """Which blocks end on a passed rank, and which coarse blocks must first be split.

        The first answer stands only when the second is all False.
        """
        passed, unknown = np.zeros_like(self.coarse), np.zeros_like(self.coarse)
        rows = int(self.ranks[-1])
        placed = anchors(rows, self.alpha, delta)
        level = 0.0
        for index, anchor in enumerate(placed):
            level += anchor.share
            last = placed[index + 1].rank - 1 if index + 1 < len(placed) else rows
            if anchor.rank > last:  # two anchors on one rank
                continue
            failure = self._first_failure(_Stretch(anchor.rank, last, level), unknown)
            if failure is not None:
                last, level = failure - 1, 0.0
            first_block, after_block = np.searchsorted(self.ranks, [anchor.rank, last + 1])
            passed[first_block:after_block] = True
        return passed, unknown

    def _first_failure(self, stretch: _Stretch, unknown: Bools) -> int | None:
        """The first rank of a stretch that fails. Bins that may hide it become ``unknown``."""
        start, stop = np.searchsorted(self.ranks, [stretch.first, stretch.last]).tolist()
        span = 128  # blocks screened at once; it doubles, as most walks stop early
        while start <= stop:
            part = slice(start, min(start + span, stop + 1))
            sizes, errors = self.sizes[part], self.errors[part]
            rows_before, errors_before = self.ranks[part] - sizes, self.errors_so_far[part] - errors
            # A block is at its worst when its errors come first, just after the last of them.
            worst_rank = np.clip(rows_before + np.maximum(errors, 1), stretch.first, stretch.last)
            worst_errors = errors_before + np.minimum(errors, worst_rank - rows_before)
            may_fail = binomial.p_value(worst_errors, worst_rank, self.alpha) > stretch.level
            for i in np.flatnonzero(may_fail & (sizes > 0)).tolist():
                block = _Block(*(int(x[i]) for x in (rows_before, errors_before, sizes, errors)))
                if self.coarse[start + i]:
                    unknown[start + i] = True
                    failure = self._sure_failure(block, stretch)
                else:
                    failure = self._in_tie(block, stretch, "")
                if failure is not None:
                    return failure
            start, span = part.stop, span * 2
        return None

    def _sure_failure(self, block: _Block, stretch: _Stretch) -> int | None:
        """A coarse block's last rank within the stretch, if it fails even with its errors last."""
        end = min(block.rows_before + block.rows, stretch.last)
        rows_after = block.rows_before + block.rows - end
        fewest_errors = block.errors_before + max(block.errors - rows_after, 0)
        return end if binomial.p_value(fewest_errors, end, self.alpha) > stretch.level else None

    def _in_tie(self, tie: _Block, stretch: _Stretch, path: str) -> int | None:
        """The first failure among tied rows in a random order.

        A large tie is halved again and again, and ``path`` names the half. Each half has its own
        seed, so the order is the same whichever part of it is asked for.
        """
        low = max(stretch.first, tie.rows_before + 1)
        high = min(stretch.last, tie.rows_before + tie.rows)
        if low > high:
            return None
        worst_rank = min(max(tie.rows_before + tie.errors, low), high)
        worst_errors = tie.errors_before + min(tie.errors, worst_rank - tie.rows_before)
        if binomial.p_value(worst_errors, worst_rank, self.alpha) <= stretch.level:
            return None
        if tie.rows == 1:
            return low
        rng = generator(self.key, *tie, path)
        if tie.rows <= _SHUFFLED_AT_ONCE:
            running = tie.errors_before + np.cumsum(rng.permutation(tie.rows) < tie.errors)
            ranks = np.arange(low, high + 1)
            p = binomial.p_value(running[ranks - tie.rows_before - 1], ranks, self.alpha)
            failed = p > stretch.level
            return low + int(failed.argmax()) if failed.any() else None
        # A fair coin sends each row to the front or the back, as a uniform tie-breaker would.
        wrong, right = rng.binomial([tie.errors, tie.rows - tie.errors], 0.5).tolist()
        front = _Block(tie.rows_before, tie.errors_before, wrong + right, wrong)
        back = _Block(
            tie.rows_before + front.rows,
            tie.errors_before + front.errors,
            tie.rows - front.rows,
            tie.errors - front.errors,
        )
        failure = self._in_tie(front, stretch, path + "0")
        if failure is None:
            failure = self._in_tie(back, stretch, path + "1")
        return failure
