"""Counts of positives and negatives by score, exact or in bins that can be split on demand."""

from collections.abc import Callable, Iterator, Sequence
from dataclasses import dataclass, field
from functools import cached_property, partial
from itertools import pairwise
from typing import Any, TypeAlias, TypeVar

import numpy as np

from guardband._base.positions import runs
from guardband._base.types import Bools, Floats, Ints, Scalar
from guardband._data.scale import HalfType
from guardband._stats.seeding import Key, digest

Cells: TypeAlias = tuple[Ints, Ints, Ints, Ints]
T = TypeVar("T")

# Up to this many distinct scores, every score has its own bin from the start.
EXACT_BINS = 1 << 16
# Up to this many rows, any source can be held and split down to single scores.
HELD_ROWS = 1 << 21
_FIRST_BINS = 4096
_SMALL_GROUP = 2000
_LARGEST = float(np.finfo(np.float64).max)


@dataclass(frozen=True)
class Bins:
    """Disjoint, non-empty score ranges from the highest down. Cut i flags bins 0 to i."""

    high: Floats
    low: Floats
    positives: Ints
    negatives: Ints

    @classmethod
    def joined(cls, parts: Sequence["Bins"]) -> "Bins":
        columns = [np.concatenate(column) for column in zip(*parts, strict=True)]
        order = np.argsort(-columns[0], kind="stable")
        return cls(*(column[order] for column in columns))

    def __iter__(self) -> Iterator[Any]:
        return iter((self.high, self.low, self.positives, self.negatives))

    def take(self, index: Bools | Ints) -> "Bins":
        return Bins(*(column[index] for column in self))

    def negated(self) -> "Bins":
        """The same rows with their scores negated. Subtracting from 0 never gives −0.0."""
        high, low = 0.0 - self.low[::-1], 0.0 - self.high[::-1]
        return Bins(high, low, self.positives[::-1], self.negatives[::-1])

    def flipped(self) -> "Bins":
        """The same rows with the classes swapped and the scores negated."""
        bins = self.negated()
        return Bins(bins.high, bins.low, bins.negatives, bins.positives)

    @cached_property
    def coarse(self) -> Bools:
        return self.high > self.low

    @cached_property
    def exact(self) -> bool:
        """Whether every score has its own bin."""
        return not self.coarse.any()

    @cached_property
    def possible(self) -> Bools:
        """The cuts that a threshold can make. None flags a score of −∞."""
        return self.low > -np.inf

    @cached_property
    def sizes(self) -> Ints:
        return self.positives + self.negatives

    @cached_property
    def totals(self) -> tuple[int, int]:
        """All the positives and all the negatives."""
        return int(self.positives.sum()), int(self.negatives.sum())

    @cached_property
    def cells(self) -> Cells:
        """TP, FP, FN and TN at each cut."""
        return self._table(self.positives.cumsum(), self.negatives.cumsum())

    def cells_at(self, thresholds: Floats) -> Cells:
        """The table at any thresholds, none of which may fall inside a coarse bin."""
        flagged = np.searchsorted(-self.low, -thresholds, side="right")
        return self._table(*(np.append(0, cell)[flagged] for cell in self.cells[:2]))

    def table_at(self, threshold: float) -> tuple[int, int, int, int]:
        """`cells_at` for one threshold."""
        flagged = len(self.low) - int(self.low[::-1].searchsorted(threshold))
        tp, fp = (cell.item(flagged - 1) if flagged else 0 for cell in self.cells[:2])
        return tp, fp, self.totals[0] - tp, self.totals[1] - fp

    def straddling(self, thresholds: Floats) -> Bools:
        """The coarse bins that a threshold falls inside."""
        edges = np.sort(thresholds)
        above_low, above_high = (np.searchsorted(edges, e, "right") for e in (self.low, self.high))
        return np.asarray(above_low < above_high)

    def corners(self) -> list[Cells]:
        """For each coarse bin, four tables that bound those of all the cuts inside it."""
        tp, fp = (cell[self.coarse] for cell in self.cells[:2])
        tps = (tp - self.positives[self.coarse], tp)
        fps = (fp - self.negatives[self.coarse], fp)
        return [self._table(a, b) for a in tps for b in fps]

    def threshold(self, cut: int) -> float:
        """A short decimal well inside the gap below a cut, or just below the last cut."""
        below = float(self.high[cut + 1]) if cut + 1 < len(self.low) else -np.inf
        return short_decimal(below, float(self.low[cut]))

    def score_range(self) -> tuple[float, float] | None:
        """Of the finite scores, if there are any. An infinite one has its own bin."""
        first = int(self.high[0] == np.inf)
        last = len(self.low) - 1 - int(self.low[-1] == -np.inf)
        return (self.low.item(last), self.high.item(first)) if first <= last else None

    def spread(self) -> Floats:
        """A position for each cut that gives the positives as much room as all the rows."""
        tp, fp = self.cells[:2]
        return np.asarray(tp / max(self.totals[0], 1) + (tp + fp) / sum(self.totals))

    @cached_property
    def auc(self) -> float:
        """The area under the ROC curve. Both classes must be present."""
        positives, negatives = self.totals
        above = self.cells[0] - self.positives / 2
        return float((above * self.negatives).sum()) / positives / negatives

    def _table(self, tp: Ints, fp: Ints) -> Cells:
        return tp, fp, self.totals[0] - tp, self.totals[1] - fp


def short_decimal(below: float, top: float) -> float:
    """The shortest decimal in the middle half of (below, top], or ``top`` where none fits.

    Such a threshold decides alike after scores have passed through text or float32. Beside an
    infinite end, it stays near the other.
    """
    if top == np.inf:
        return 0.0 if below == -np.inf else _just_above(below)
    if below == -np.inf:
        return just_below(below, top)
    middle, quarter = below / 2 + top / 2, top / 4 - below / 4
    for digits in range(-1, 17):
        rounded = float(f"{middle:.{digits}e}") if digits >= 0 else 0.0
        if abs(rounded - middle) <= quarter and below < rounded <= top:
            # A float32 array rounds what it is compared with, which must not land on `below`.
            if abs(rounded) < 1e38 and float(np.float32(rounded)) == below:
                continue
            return rounded
    return top


def just_below(below: float, top: float) -> float:
    """``top``, lowered within (below, top] just enough to survive float32 and text."""
    if top == np.inf:
        return short_decimal(below, top)
    if top.is_integer() and abs(top) <= 2**24:
        return top
    return short_decimal(max(below, top - 5e-7 * abs(top), -_LARGEST), top)


def _just_above(below: float) -> float:
    return short_decimal(below, min(below + (abs(below) / 100 or 0.01), _LARGEST))


@dataclass(frozen=True)
class Detail:
    """Rows in order of falling score, where each has a weight or a unit of its own."""

    scores: Floats
    labels: Bools
    weights: Floats | None
    units: Ints | None  # numbered from 0

    @classmethod
    def of(
        cls, labels: Bools, scores: Floats, weights: Floats | None, units: Ints | None
    ) -> "Detail":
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

    def negated(self) -> "Detail":
        weights, units = (
            None if each is None else each[::-1] for each in (self.weights, self.units)
        )
        return Detail(0.0 - self.scores[::-1], self.labels[::-1], weights, units)  # type: ignore[arg-type]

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
    detail: Detail | None = None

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
            self.bins.negated(), split, self.fingerprint, self.detail and self.detail.negated()
        )

    def key(self, seed: int) -> Key:
        """Seeds every draw. For plain rows it depends on counts alone, not on scale or binning."""
        if self.detail is not None:
            return Key(seed, self.fingerprint)
        counts = (self.bins.positives, self.bins.negatives) if self.rows <= EXACT_BINS else ()
        return Key(seed, *self.bins.totals, *counts)

    def settle(self, attempt: Callable[[Bins], tuple[T, Bools]]) -> tuple["Tally", T]:
        """Repeat an attempt, splitting the bins it asks for, until it asks for none."""
        bins = self.bins
        while True:
            answer, unknown = attempt(bins)
            if bins.exact or not unknown.any():
                return Tally(bins, self.split, self.fingerprint, self.detail), answer
            bins = self.split(bins, unknown)

    def exact_at(self, thresholds: Floats) -> "Tally":
        """Split until none of these thresholds falls inside a bin."""
        return self.settle(lambda bins: (None, bins.straddling(thresholds)))[0]

    def exact_everywhere(self) -> "Tally":
        """Split until every score has its own bin."""
        return self.settle(lambda bins: (None, bins.coarse))[0]


@dataclass(frozen=True)
class Counted:
    """One tally, under the name None, or one for each group; and how the input was read.

    A tally is made when it is asked for, so that large groups need not all be held at once.
    """

    tallies: dict[Scalar | None, Callable[[], Tally]]
    settings: dict[str, Scalar | None] = field(default_factory=dict)
    notes: tuple[str, ...] = ()
    score_column: int = 1  # which of the two columns of predict_proba is the score
    half_type: HalfType | None = None
    blank_is_negative: bool = False  # rows with no score were counted, as never flagged
    units_span_groups: bool = False


def tallies_by_group(labels: Bools, scores: Floats, codes: Ints) -> list[Callable[[], Tally]]:
    """For the groups 0, 1 and so on. Many small ones are quicker to tally all at once."""
    sizes = np.bincount(codes)
    by_group = np.argsort(codes.astype(np.min_scalar_type(len(sizes))), kind="stable")
    members = [by_group[a:b] for a, b in pairwise([0, *np.cumsum(sizes).tolist()])]
    if sizes.max() > _SMALL_GROUP:
        return [partial(tally_of, labels[rows], scores[rows]) for rows in members]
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


def tally_of(labels: Bools, scores: Floats) -> Tally:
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
