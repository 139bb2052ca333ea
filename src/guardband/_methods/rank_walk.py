"""Test precision with no grid. See "The rank walk" in docs/mathematics.md.

Rows arrive as consecutive blocks, most trusted first. A block is a tie, whose inner order is
random and drawn only where it matters, or a coarse bin whose inner order is not yet known.
"""

from collections.abc import Callable, Iterator, Sequence
from dataclasses import dataclass
from functools import lru_cache, partial
from typing import NamedTuple

import numpy as np

from guardband._core.requirements import Goal
from guardband._core.types import Bools, Ints
from guardband._core.vocabulary import MethodInfo
from guardband._methods.results import SampleSizeNeed
from guardband._stats import binomial
from guardband._stats.seeding import Key, generator

METHOD = MethodInfo(
    "rank_walk", "the rank walk with exact binomial tests", test="binomial", uses_seed=True
)

# The errors that each anchor allows, and its weight. Any values that ignore the data are valid.
# These kept the most recall on synthetic populations, among those that start at no errors.
_ANCHORS = ((0, 1.0), (1, 0.6), (10, 0.6), (100, 0.15), *((10**j, 0.04) for j in range(3, 11)))
_SHUFFLED_AT_ONCE = 512
_FEW_ROWS = 512


class Anchor(NamedTuple):
    """A rank at which the walk gains a share of δ."""

    rank: int
    share: float  # of δ


class Stretch(NamedTuple):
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
    return place_anchors(rows, delta, lambda errors, at: binomial.rows_needed(errors, alpha, at))


def place_anchors(
    rows: int, delta: float, needed: Callable[[int, float], int]
) -> tuple[Anchor, ...]:
    """Place as many anchors as fit within the rows, each at the rank that its errors need."""
    fitting: tuple[Anchor, ...] = ()
    for count in range(1, len(_ANCHORS) + 1):
        scale = delta / sum(weight for _, weight in _ANCHORS[:count])
        tried = sorted(
            Anchor(needed(errors, weight * scale), weight * scale)
            for errors, weight in _ANCHORS[:count]
        )
        if tried[-1].rank > rows:
            break
        fitting = tuple(tried)
    return fitting


def passed_ranks(
    anchors: Sequence[Anchor], rows: int, first_failure: Callable[[Stretch], int | None]
) -> Iterator[tuple[int, int]]:
    """Run the walk, and yield the first and last rank that pass in each stretch."""
    level = 0.0
    for index, anchor in enumerate(anchors):
        level += anchor.share
        last = min(anchors[index + 1].rank - 1, rows) if index + 1 < len(anchors) else rows
        if anchor.rank > last:  # two anchors on one rank, or one beyond the rows
            continue
        failure = first_failure(Stretch(anchor.rank, last, level))
        if failure is not None:
            last, level = failure - 1, 0.0
        yield anchor.rank, last


@dataclass(frozen=True)
class Walk:
    """What the walks on plain rows, weighted rows, and cases and controls have in common."""

    goal: Goal
    delta: float

    @property
    def goals(self) -> Sequence[Goal]:
        return [self.goal]

    def need(self, goal: Goal, rows: int) -> SampleSizeNeed:
        """Describe the walk to a planner: about δ/3 at any one rank, from its first anchor on."""
        fitting = anchors(rows, goal.alpha, self.delta)
        fewest = fitting[0].rank if fitting else binomial.rows_needed(0, goal.alpha, self.delta)
        return SampleSizeNeed(self.delta / 3, fewest)


class Blocks:
    """The rows and errors in each block, and the test that they face."""

    def __init__(self, sizes: Ints, errors: Ints, coarse: Bools, alpha: float, key: Key) -> None:
        self.errors, self.coarse, self.alpha, self.key = errors, coarse, alpha, key
        self.ranks, self.errors_so_far = sizes.cumsum(), errors.cumsum()  # at each block's end
        self._has_few_rows_and_no_tie = self.ranks[-1] == len(sizes) < _FEW_ROWS and sizes.all()

    def walk(self, delta: float) -> tuple[Bools, Bools]:
        """Return which blocks end on a passed rank, and which coarse ones must first be split.

        The first answer stands only when the second is all False.
        """
        passed = np.zeros(len(self.coarse), bool)
        unknown = np.zeros(len(self.coarse), bool)
        rows = int(self.ranks[-1])
        first_failure = partial(self._first_failure, unknown=unknown)
        for first, last in passed_ranks(anchors(rows, self.alpha, delta), rows, first_failure):
            first_block, after_block = self.ranks.searchsorted((first, last + 1))
            passed[first_block:after_block] = True
        return passed, unknown

    def _first_failure(self, stretch: Stretch, unknown: Bools) -> int | None:
        """Return a failing rank in the first block that has one.

        Coarse bins that may hide an earlier one are marked in ``unknown``. Where in a block the
        walk fails makes no difference, as only its end can be certified.
        """
        if self._has_few_rows_and_no_tie:  # a short cut, for thousands of small groups
            ranks = slice(stretch.first - 1, stretch.last)
            allowed = binomial.errors_allowed_by_size(_FEW_ROWS, self.alpha, stretch.level)
            failed = self.errors_so_far[ranks] > allowed[ranks]
            first = int(failed.argmax())
            return stretch.first + first if failed[first] else None
        index, stop = self.ranks.searchsorted((stretch.first, stretch.last)).tolist()
        stride = 1
        while index <= stop:
            # Several blocks pass at once if they would with all their errors first.
            end = min(index + stride, stop + 1)
            blocks = self._merged(index, end)
            if not self._may_fail(blocks, stretch):
                index, stride = end, 2 * stride
            elif end > index + 1:
                stride = (end - index) // 2
            else:
                failure = self._certain_failure(blocks, stretch)
                if self.coarse[index]:
                    unknown[index] = True
                elif failure is None:
                    failure = self._failure_in_tie(blocks, stretch, "")
                if failure is not None:
                    return failure
                index, stride = end, 1
        return None

    def _merged(self, start: int, end: int) -> _Block:
        rows_before = self.ranks.item(start - 1) if start else 0
        errors_before = self.errors_so_far.item(start - 1) if start else 0
        rows = self.ranks.item(end - 1) - rows_before
        errors = self.errors_so_far.item(end - 1) - errors_before
        return _Block(rows_before, errors_before, rows, errors)

    def _may_fail(self, block: _Block, stretch: Stretch) -> bool:
        """Test a block at its worst: with its errors first, just after the last of them."""
        low = max(stretch.first, block.rows_before + 1)
        high = min(stretch.last, block.rows_before + block.rows)
        if low > high:
            return False
        rank = min(max(block.rows_before + block.errors, low), high)
        errors = block.errors_before + min(block.errors, rank - block.rows_before)
        return not binomial.passes(errors, rank, self.alpha, stretch.level)

    def _certain_failure(self, block: _Block, stretch: Stretch) -> int | None:
        """Return the block's first or last tested rank, if it fails even with the errors last."""
        end = block.rows_before + block.rows
        for rank in (max(stretch.first, block.rows_before + 1), min(end, stretch.last)):
            fewest_errors = block.errors_before + max(block.errors - (end - rank), 0)
            if not binomial.passes(fewest_errors, rank, self.alpha, stretch.level):
                return rank
        return None

    def _failure_in_tie(self, tie: _Block, stretch: Stretch, path: str) -> int | None:
        """Return the first failing rank among tied rows in a random order.

        A large tie is halved again and again, and ``path`` names the half. Each half has its own
        seed, so the order is the same whichever part of it is asked for.
        """
        if not self._may_fail(tie, stretch):
            return None
        low = max(stretch.first, tie.rows_before + 1)
        high = min(stretch.last, tie.rows_before + tie.rows)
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
        failure = self._failure_in_tie(front, stretch, path + "0")
        if failure is None:
            failure = self._failure_in_tie(back, stretch, path + "1")
        return failure
