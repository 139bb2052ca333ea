"""Rows of labels or masks, summarized in one pass and then reduced to counts for each row."""

import hashlib
from collections.abc import Iterable, Iterator
from dataclasses import dataclass, replace
from typing import NamedTuple

import numpy as np

from guardband._core.arrays import finite_range, same_length
from guardband._core.errors import InputError
from guardband._core.types import Bools, Floats, Ints
from guardband._evidence.loss_weights import renumbered
from guardband._stats.seeding import digest
from guardband._tasks.multilabel.background import ClassAxis
from guardband._tasks.multilabel.batches import Batch, OneLabel, Rows, SomeRows
from guardband.tables import Table

_HELD_CELLS = 1 << 23
_HELD_POSITIVES = 1 << 22
_HELD_COUNT_BYTES = 1 << 26
_WIDE = 1024


class SetCounts(NamedTuple):
    """For each row at one threshold: its true labels included, all included, and all true."""

    hits: Ints
    predicted: Ints
    positives: Ints
    units: Ints | None = None  # numbered from 0 with no gap. With None, each row is a unit

    def take(self, chosen: Ints) -> "SetCounts":
        """Keep the rows of these units, and number the units in this order."""
        if self.units is None:
            return SetCounts(self.hits[chosen], self.predicted[chosen], self.positives[chosen])
        numbers = np.full(self.units.max() + 1, -1)
        numbers[chosen] = np.arange(len(chosen))
        units = numbers[self.units]
        rows = units >= 0
        return SetCounts(self.hits[rows], self.predicted[rows], self.positives[rows], units[rows])

    def by_unit(self) -> "SetCounts":
        """Add up each unit's rows into one."""
        if self.units is None:
            return self
        return SetCounts(*(np.bincount(self.units, each).astype(np.int64) for each in self[:3]))

    @property
    def cells(self) -> tuple[Ints, Ints, Ints, int]:
        """Return TP, FP, FN and TN. No metric of a set counts TN."""
        return self.hits, self.predicted - self.hits, self.positives - self.hits, 0

    def table(self, cells: int) -> Table:
        """Return the confusion table of all the rows, which have ``cells`` cells in all."""
        tp, fp, fn = (int(np.sum(cell)) for cell in self.cells[:3])
        return Table(tp, fp, fn, cells - tp - fp - fn)


@dataclass(frozen=True)
class SetSummary:
    """A summary of all the rows. ``sample`` has the score of every ``stride``-th true label."""

    batches: Iterable[Batch]  # held if they are small, and otherwise read again
    positives: Ints
    sample: Floats
    stride: int
    widths: frozenset[int]
    cells: int  # that are not ignored
    score_range: tuple[float, float] | None  # of the finite scores
    fingerprint: str
    has_images: bool
    one_class_a_row: bool
    class_axis: ClassAxis | None
    count_by_class: Ints | None
    units: Ints | None  # as in `SetCounts`

    @property
    def rows(self) -> int:
        return len(self.positives)

    @property
    def counts(self) -> dict[str, int]:
        empty = int(np.count_nonzero(self.positives == 0))
        counts = {"rows": self.rows, "positives": int(self.positives.sum()), "empty_rows": empty}
        return counts if self.units is None else counts | {"units": int(self.units.max()) + 1}

    @property
    def perfect_counts(self) -> SetCounts:
        """The counts of a rule that includes just the true labels."""
        return SetCounts(self.positives, self.positives, self.positives, self.units)

    def of_rows(self, kept: Bools) -> "SetSummary":
        units = None if self.units is None else self.units[kept]
        return summarize(SomeRows(self.batches, kept), units)

    def of_each_label(self, size: int) -> Iterator["SetSummary"]:
        """Summarize each of so many columns, or classes other than the background."""
        axis = self.class_axis.axis if self.class_axis else 1
        for position in range(size):
            yield summarize(OneLabel(self.batches, position, size, axis), self.units)

    def columns(self) -> Iterator[tuple[Bools, Floats]]:
        """Yield each label's column without its ignored cells. One pass reads several columns."""
        step = max(_HELD_CELLS // self.rows, 1)
        for start in range(0, max(self.widths), step):
            block = slice(start, start + step)
            parts = [_copy_columns(batch, block) for batch in self.batches]
            labels, scores, ignored = (np.concatenate(each).T for each in zip(*parts, strict=True))
            for on, values, skipped in zip(labels, scores, ignored, strict=True):
                yield on[~skipped], values[~skipped]


def _copy_columns(batch: Batch, block: slice) -> tuple[Bools, Floats, Bools]:
    """Copy some columns, so that the rest of the batch can be freed."""
    labels = batch.labels[:, block].copy()
    scores = batch.scores[:, block].copy()
    ignored = np.zeros_like(labels) if batch.ignored is None else batch.ignored[:, block].copy()
    return labels, scores, ignored


def summarize(batches: Iterable[Batch], units: Ints | None = None) -> SetSummary:
    """Read the rows once, and keep them in memory if they are few."""
    label_hash, score_hash = hashlib.sha256(), hashlib.sha256()
    counts, widths, low, high = [], set(), np.inf, -np.inf
    held: list[Batch] = []
    sample: list[Floats] = []
    stride, true_labels, cells, ignored = 1, 0, 0, 0
    has_images, one_class_a_row = False, True
    class_axis, by_class = None, []
    for batch in batches:
        labels, class_axis = batch.labels, batch.class_axis
        if batch.count_by_class is not None:
            by_class.append(batch.count_by_class)
        scores = np.ascontiguousarray(batch.scores)
        label_hash.update(np.ascontiguousarray(np.packbits(labels, axis=1)).data)
        score_hash.update(scores.data)
        counts.append(_count_per_row(labels))
        widths.add(scores.shape[1])
        has_images |= batch.is_image
        one_class_a_row &= batch.one_class_a_row
        cells += scores.size
        held.append(batch)
        if cells > _HELD_CELLS:
            held.clear()
        if batch.ignored is not None:
            ignored += int(np.count_nonzero(batch.ignored))
        least, most = finite_range(scores)
        low, high = min(low, least), max(high, most)
        true_scores = np.compress(labels.ravel(), scores)
        sample.append(true_scores[-true_labels % stride :: stride].copy())
        true_labels += len(true_scores)
        while true_labels > stride * _HELD_POSITIVES:
            sample = [np.concatenate(sample)[::2].copy()]
            stride = stride * 2
    if ignored == cells and not isinstance(batches, SomeRows | OneLabel):
        raise InputError("Every label is ignored. Check the value given for ignore.")
    positives = np.concatenate(counts).astype(np.int64)
    if isinstance(batches, Rows):  # later passes must find as many rows
        batches = replace(batches, total=len(positives))
    fingerprint = hashlib.sha256(label_hash.digest() + score_hash.digest()).hexdigest()
    if units is not None:
        same_length(y_true=positives, units=units)
        units = renumbered(units)
        fingerprint = digest(fingerprint, units)
    return SetSummary(
        batches=held or batches,
        positives=positives,
        sample=np.concatenate(sample),
        stride=stride,
        widths=frozenset(widths),
        cells=cells - ignored,
        score_range=(low, high) if low <= high else None,
        fingerprint=fingerprint,
        has_images=has_images,
        one_class_a_row=one_class_a_row,
        class_axis=class_axis,
        count_by_class=np.sum(by_class, axis=0) if by_class else None,
        units=units,
    )


class SetCounter:
    """Counts every row's set at any thresholds, a block of them in each pass over the rows.

    The last block is remembered, so that a test and then its curve need only one pass.
    """

    def __init__(
        self, batches: Iterable[Batch], positives: Ints, width: int, units: Ints | None
    ) -> None:
        self.batches, self.positives, self.units = batches, positives, units
        self._count_type = np.min_scalar_type(width)
        self._block: dict[float, tuple[Ints, Ints]] = {}

    @classmethod
    def from_summary(cls, summary: SetSummary) -> "SetCounter":
        return cls(summary.batches, summary.positives, max(summary.widths), summary.units)

    def at(self, thresholds: Floats) -> Iterator[SetCounts]:
        size = max(_HELD_COUNT_BYTES // (2 * self._count_type.itemsize * len(self.positives)), 1)
        for index, threshold in enumerate(thresholds.tolist()):
            if threshold not in self._block:
                self._count_block(np.unique(thresholds[index : index + size]))
            hits, predicted = (each.astype(np.int32) for each in self._block[threshold])
            yield SetCounts(hits, predicted, self.positives, self.units)

    def _count_block(self, rising: Floats) -> None:
        self._block = {}
        hits, predicted = np.empty((2, len(rising), len(self.positives)), dtype=self._count_type)
        for batch in self.batches:
            hits[:, batch.rows], predicted[:, batch.rows] = _batch_counts(batch, rising)
        self._block = dict(zip(rising.tolist(), zip(hits, predicted, strict=True), strict=True))


def _batch_counts(batch: Batch, rising: Floats) -> tuple[Ints, Ints]:
    """Return thresholds × rows of the true labels included, and of all labels included."""
    scores, labels = batch.scores, batch.labels
    rows, width = batch.scores.shape
    # The least number of the scores' own type that reaches each threshold decides just as it does.
    with np.errstate(over="ignore"):
        edges = rising.astype(scores.dtype)
        edges = np.where(edges < rising, np.nextafter(edges, np.inf), edges)
    if len(edges) <= 3:
        sets = [scores >= edge for edge in edges]
        return np.array([_count_per_row(s & labels) for s in sets]), np.array(
            [_count_per_row(s) for s in sets]
        )
    if width >= _WIDE:

        def count_reaching(values: Floats) -> Ints:
            return len(values) - np.searchsorted(np.sort(values), edges)

        hits = [count_reaching(row[on]) for row, on in zip(scores, labels, strict=True)]
        return np.transpose(hits), np.transpose([count_reaching(row) for row in scores])
    # Each cell is counted at the highest threshold that it reaches, and then at all lower ones.
    cells = np.flatnonzero(scores >= edges[0])
    slots = (np.searchsorted(edges, scores.ravel()[cells], "right") - 1) * rows + cells // width

    def total(chosen: Ints) -> Ints:
        table = np.bincount(chosen, minlength=len(edges) * rows).reshape(len(edges), rows)
        for index in range(len(edges) - 1, 0, -1):
            table[index - 1] += table[index]
        return table

    return total(slots[labels.ravel()[cells]]), total(slots)


def _count_per_row(cells: np.ndarray) -> Ints:
    if cells.shape[1] >= _WIDE:
        return np.array([np.count_nonzero(row) for row in cells])
    return np.asarray(np.einsum("ij->i", cells.view(np.uint8), dtype=np.uint16))
