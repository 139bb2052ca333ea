"""Tallies: counts by score, with the means to split a bin when a test needs more detail."""

from collections.abc import Callable, Sequence
from dataclasses import dataclass, replace
from functools import partial
from itertools import pairwise
from typing import TypeVar

import numpy as np

from guardband._core.positions import runs
from guardband._core.types import Bools, Floats, Ints, Scalar
from guardband._evidence.bins import Bins
from guardband._evidence.evidence import CheckedInput
from guardband._stats.seeding import Key, digest

T = TypeVar("T")

# Up to this many distinct scores, every score has its own bin from the start.
EXACT_BINS = 1 << 16
# Up to this many rows, any source can be held and split down to single scores.
HELD_ROWS = 1 << 21
_FIRST_BINS = 4096
_SMALL_GROUP = 2000


@dataclass(frozen=True)
class SortedRows:
    """Rows in order of falling score, where each has a weight or a unit of its own."""

    scores: Floats
    labels: Bools
    weights: Floats | None
    units: Ints | None  # numbered from 0

    @classmethod
    def from_columns(
        cls, labels: Bools, scores: Floats, weights: Floats | None, units: Ints | None
    ) -> "SortedRows":
        if len(scores) <= EXACT_BINS:  # ties too get an order that does not depend on the file's
            order = np.lexsort((labels, labels if weights is None else weights, -scores))
        else:
            order = np.argsort(scores)[::-1]
        if units is not None:  # numbered by their top scores, not by their names
            units, first = units[order], np.full(int(units.max()) + 1, len(order) - 1)
            first[units[::-1]] = np.arange(len(order))[::-1]  # the last write stays
            is_first = np.zeros(len(order), dtype=bool)
            is_first[first[units]] = True
            units = (is_first.cumsum() - 1)[first[units]]
        falling = scores[order].astype(np.float64) + 0.0
        return cls(falling, labels[order], None if weights is None else weights[order], units)

    def negated(self) -> "SortedRows":
        weights, units = (
            None if each is None else each[::-1] for each in (self.weights, self.units)
        )
        return SortedRows(0.0 - self.scores[::-1], self.labels[::-1], weights, units)  # type: ignore[arg-type]

    def bins(self) -> Bins:
        is_new = np.append(True, self.scores[1:] != self.scores[:-1])[: len(self.scores)]
        if is_new.all():  # a short cut
            positives = self.labels.astype(np.int64)
            return Bins(self.scores, self.scores, positives, 1 - positives)
        starts = np.flatnonzero(is_new)
        positives = np.add.reduceat(self.labels, starts, dtype=np.int64)
        values = self.scores[starts]
        return Bins(values, values, positives, np.diff(starts, append=len(is_new)) - positives)

    def tally(self) -> "Tally":
        own = (each for each in (self.weights, self.units) if each is not None)
        return Tally(
            self.bins(), lambda same, _: same, digest(self.scores, self.labels, *own), self
        )


@dataclass(frozen=True)
class Tally:
    """A first set of bins, with the means to split the chosen ones further."""

    bins: Bins
    split: Callable[[Bins, Bools], Bins]
    fingerprint: str
    sorted_rows: SortedRows | None = None

    @classmethod
    def exact(cls, bins: Bins) -> "Tally":
        return cls(bins, lambda same, _: same, digest(bins.low, bins.positives, bins.negatives))

    @property
    def rows(self) -> int:
        return sum(self.bins.totals)

    def negated(self) -> "Tally":
        """For scores in which lower is positive. The fingerprint stays that of the data."""

        def split(bins: Bins, chosen: Bools) -> Bins:
            return self.split(bins.negated(), chosen[::-1]).negated()

        return Tally(
            self.bins.negated(),
            split,
            self.fingerprint,
            self.sorted_rows and self.sorted_rows.negated(),
        )

    def key(self, seed: int) -> Key:
        """Seeds every draw. For plain rows it depends on counts alone, not on scale or binning."""
        if self.sorted_rows is not None:
            return Key(seed, self.fingerprint)
        counts = (self.bins.positives, self.bins.negatives) if self.rows <= EXACT_BINS else ()
        return Key(seed, *self.bins.totals, *counts)

    def refine(self, attempt: Callable[["Tally"], tuple[T, Bools]]) -> tuple["Tally", T]:
        """Repeat an attempt, splitting the bins that it asks for, until it asks for none."""
        tally = self
        while True:
            answer, to_split = attempt(tally)
            if tally.bins.exact or not to_split.any():
                return tally, answer
            tally = replace(tally, bins=self.split(tally.bins, to_split))

    def exact_at(self, thresholds: Floats | Sequence[float]) -> "Tally":
        """Split bins until none of these thresholds falls inside one."""
        if not len(thresholds):
            return self
        edges = np.asarray(thresholds, dtype=np.float64)
        return self.refine(lambda tally: (None, tally.bins.straddling(edges)))[0]

    def exact_everywhere(self) -> "Tally":
        """Split bins until every score has its own."""
        return self.refine(lambda tally: (None, tally.bins.coarse))[0]


@dataclass(frozen=True)
class Tallies(CheckedInput):
    """One tally, under the name None, or one for each group.

    A tally is made when it is asked for, so that large groups need not all be held at once.
    """

    by_group: dict[Scalar | None, Callable[[], Tally]]
    score_column: int = 1  # which of the two columns of predict_proba is the score
    score_names: tuple[Scalar, ...] = ()  # of those two
    units_span_groups: bool = False


def tallies_by_group(labels: Bools, scores: Floats, codes: Ints) -> list[Callable[[], Tally]]:
    """For the groups 0, 1 and so on. Many small ones are quicker to tally all at once."""
    sizes = np.bincount(codes)
    by_group = np.argsort(codes.astype(np.min_scalar_type(len(sizes))), kind="stable")
    members = [by_group[a:b] for a, b in pairwise([0, *np.cumsum(sizes).tolist()])]
    if sizes.max() > _SMALL_GROUP:
        return [partial(tally_rows, labels[rows], scores[rows]) for rows in members]
    order = np.concatenate([rows[scores[rows].argsort()[::-1]] for rows in members])
    falling = scores[order].astype(np.float64) + 0.0
    group_starts = np.cumsum(sizes) - sizes
    begins_a_bin = np.append(True, falling[1:] != falling[:-1])
    begins_a_bin[group_starts] = True
    starts = np.flatnonzero(begins_a_bin)
    positives = np.add.reduceat(labels[order], starts, dtype=np.int64)
    values = falling[starts]
    negatives = np.diff(starts, append=len(order)) - positives

    def tally(group: slice) -> Tally:
        return Tally.exact(Bins(values[group], values[group], positives[group], negatives[group]))

    ends = [*np.searchsorted(starts, group_starts).tolist(), len(starts)]
    return [partial(tally, slice(*pair)) for pair in pairwise(ends)]


def tally_rows(labels: Bools, scores: Floats) -> Tally:
    """Tally rows in memory. Only two sorts and two scans touch every row."""
    everything = np.sort(scores)
    rare_is_positive = 2 * np.count_nonzero(labels) <= len(labels)
    rare = np.compress(labels if rare_is_positive else ~labels, scores)
    rare.sort()

    def bins_from(starts: Ints, stops: Ints) -> Bins:
        low, high = everything[starts], everything[stops - 1]
        some = np.searchsorted(rare, high, side="right") - np.searchsorted(rare, low)
        others = stops - starts - some
        positives, negatives = (some, others) if rare_is_positive else (others, some)
        # Adding 0 turns −0.0 into 0.0, which sorting does not tell apart.
        high = high.astype(np.float64) + 0.0
        low = low.astype(np.float64) + 0.0
        return Bins(high[::-1], low[::-1], positives[::-1], negatives[::-1])

    def single_scores(start: int, changes: Bools) -> Bins:
        edges = start + np.concatenate([[0], np.flatnonzero(changes) + 1, [len(changes) + 1]])
        return bins_from(edges[:-1], edges[1:])

    def split(bins: Bins, chosen: Bools) -> Bins:
        stops = len(everything) - np.append(0, np.cumsum(bins.sizes))
        parts = [bins.take(~chosen)]
        for first, after in runs(chosen):
            part = everything[stops[after] : stops[first]]
            parts.append(single_scores(int(stops[after]), part[1:] != part[:-1]))
        return Bins.joined(parts)

    changes = everything[1:] != everything[:-1]
    if np.count_nonzero(changes) < EXACT_BINS:
        return Tally.exact(single_scores(0, changes))
    marks = everything[:: max(len(everything) // _FIRST_BINS, 1)]
    marks = np.append(marks, np.array([-np.inf, np.inf], dtype=marks.dtype))
    # A heavy tie or an infinity gets a bin to itself, as both its ends are edges.
    edges = np.unique([np.searchsorted(everything, marks, side) for side in ("left", "right")])
    edges = np.union1d(edges, [len(everything)])
    bins = bins_from(edges[:-1], edges[1:])
    # Sums of the bit patterns make the fingerprint sensitive to every score, at the cost of a scan.
    bits = f"u{scores.itemsize}"
    sums = np.add.reduceat(everything.view(bits), edges[:-1], dtype=bits), rare.view(bits).sum()
    return Tally(bins, split, digest(*bins, sums[0], int(sums[1])))
