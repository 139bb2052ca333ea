"""A pool of unlabelled scores, read a chunk at a time, and its random split."""

import hashlib
import zlib
from collections import Counter
from collections.abc import Callable, Iterable, Iterator, Sequence
from dataclasses import dataclass
from functools import cached_property
from typing import NamedTuple

import numpy as np

from guardband._core.errors import InputError
from guardband._core.labels import name_key, name_text
from guardband._core.scale import oriented
from guardband._core.types import Floats, Ints, Scalar
from guardband._evidence.rows import check_group_count
from guardband._stats.seeding import generator

_CHUNK = 1 << 20


class PoolChunk(NamedTuple):
    """A row whose score is NaN, or whose group is −1, is in the file but not in the pool."""

    scores: Floats
    groups: Ints  # positions among the names
    names: Sequence[Scalar | None]  # [None] where there are no groups
    units: Ints | None = None  # a number for each row's unit, or −1 for a blank


class DrawnRows(NamedTuple):
    """The top rows of a draw, by falling ``sign`` × score and with ties in random order."""

    positions: Ints
    scores: Floats  # times the sign
    total: int  # the number of rows drawn, of which these are the top


class Draw(NamedTuple):
    """The rows of a group whose lots fall in [low, high), and how many of the top ones to keep."""

    group: Scalar | None
    low: float
    high: float
    sign: int
    max_rows: int
    at_random: bool = False  # keep those with the lowest lots instead: a plain sample


@dataclass(frozen=True)
class PoolSummary:
    fingerprint: str
    sizes: dict[Scalar | None, int]
    rows: int  # in the file
    left_out: int  # of those, for a blank
    score_range: tuple[float, float]
    mean: float
    has_blanks: bool


class Pool:
    def __init__(self, chunks: Callable[[], Iterable[PoolChunk]]) -> None:
        self._chunks = chunks

    @classmethod
    def from_chunk(cls, whole: PoolChunk) -> "Pool":
        def part(start: int) -> PoolChunk:
            rows = slice(start, start + _CHUNK)
            units = None if whole.units is None else whole.units[rows]
            return PoolChunk(whole.scores[rows], whole.groups[rows], whole.names, units)

        return cls(lambda: map(part, range(0, len(whole.scores), _CHUNK)))

    def joined(self) -> PoolChunk:
        """Return all the rows in memory."""
        scores, groups, names, units = zip(*self._chunks(), strict=True)
        all_units = None if units[0] is None else np.concatenate(units)
        return PoolChunk(np.concatenate(scores), np.concatenate(groups), names[-1], all_units)

    @cached_property
    def summary(self) -> PoolSummary:
        """The pool's totals and fingerprint, which do not depend on how it is cut into chunks."""
        hashes = (hashlib.sha256(), hashlib.sha256())
        sizes = Counter[Scalar | None]()
        rows, low, high, total, has_blanks = 0, np.inf, -np.inf, 0.0, False
        for scores, groups, names, _ in self._chunks():
            check_group_count(len(names))
            scores = np.where(np.isnan(scores), np.nan, scores.astype("<f8") + 0.0)
            hashes[0].update(scores.astype("<f8").tobytes())
            if names != [None]:
                keys = [zlib.crc32(name_text(name).encode(errors="replace")) for name in names]
                hashes[1].update(np.array([*keys, 0], "<u4")[groups].tobytes())
            counts = np.bincount(groups[~np.isnan(scores) & (groups >= 0)], minlength=len(names))
            sizes.update(dict(zip(names, counts.tolist(), strict=True)))
            finite, rows = scores[np.isfinite(scores)], rows + len(scores)
            low, high = finite.min(initial=low), finite.max(initial=high)
            total += float(scores[np.isfinite(scores) & (groups >= 0)].sum())
            has_blanks |= bool(np.isnan(scores).any())
        if low > high or not sizes.total():
            raise InputError(
                "The pool has no scores. Give one for each row that could be labelled."
            )
        fingerprint = hashlib.sha256(hashes[0].digest() + hashes[1].digest()).hexdigest()
        ordered = {name: sizes[name] for name in sorted(+sizes, key=name_key)}
        size, ends = sizes.total(), (float(low), float(high))
        return PoolSummary(fingerprint, ordered, rows, rows - size, ends, total / size, has_blanks)

    def with_blanks_negative(self, lower_is_positive: bool) -> "Pool":
        """Return the pool with the most negative score in place of each blank."""
        blank = oriented(-np.inf, lower_is_positive)
        return Pool(
            lambda: (
                chunk._replace(scores=np.where(np.isnan(chunk.scores), blank, chunk.scores))
                for chunk in self._chunks()
            )
        )

    def check_unchanged(self, fingerprint: str, study_name: str) -> None:
        if self.summary.fingerprint != fingerprint:
            raise InputError(
                f"The pool has changed since {study_name} began: its scores, groups, units or "
                "order differ. The rows that were drawn are positions in it, so put the original "
                "back. No label was lost."
            )

    def draw(self, draws: Sequence[Draw], seed: int) -> list[DrawnRows]:
        """Make these draws in one pass over the pool.

        A row's lot is a uniform random number, the same in every pass and independent of its score.
        """
        found = [(np.zeros(0, np.intp), np.zeros(0), np.zeros(0), 0)] * len(draws)
        is_needed = any(draw.low < draw.high for draw in draws)
        for start, chunk, lots in self._with_lots(seed) if is_needed else ():
            codes = {name_key(name): code for code, name in enumerate(chunk.names)}
            for index, draw in enumerate(draws):
                inside = (lots >= draw.low) & (lots < draw.high)
                rows = np.flatnonzero(
                    inside & (chunk.groups == codes.get(name_key(draw.group), -2))
                )
                rows = rows[~np.isnan(chunk.scores[rows])]
                positions, scores, kept_lots, total = found[index]
                positions = np.append(positions, start + rows)
                kept_lots = np.append(kept_lots, lots[rows])
                scores = np.append(scores, draw.sign * chunk.scores[rows].astype(np.float64) + 0.0)
                top = _top(-kept_lots if draw.at_random else scores, kept_lots, draw.max_rows)
                top = top[_top(scores[top], kept_lots[top], draw.max_rows)]
                found[index] = positions[top], scores[top], kept_lots[top], total + len(rows)
        return [DrawnRows(positions, scores, total) for positions, scores, _, total in found]

    def _with_lots(self, seed: int) -> Iterator[tuple[int, PoolChunk, Floats]]:
        rng, start = generator(seed, self.summary.fingerprint, "lots"), 0
        for chunk in self._chunks():
            yield start, chunk, rng.random(len(chunk.scores))
            start += len(chunk.scores)


def _top(scores: Floats, lots: Floats, most: int) -> Ints:
    """Return the positions of the highest scores, in order. The lots break ties."""
    rows = np.arange(len(scores))
    if len(rows) > most > 0:
        rows = np.flatnonzero(scores >= np.partition(scores, -most)[-most])
    return np.asarray(rows[np.lexsort((lots[rows], -scores[rows]))][:most])
