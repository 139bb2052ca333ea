"""Rows of labels or masks, checked and flattened a batch at a time."""

from collections.abc import Callable, Iterable, Iterator
from dataclasses import dataclass, replace
from operator import itemgetter
from typing import Any, TypeAlias

import numpy as np

from guardband._core.arrays import as_array, as_numbers, known_numbers, same_length
from guardband._core.errors import InputError, show
from guardband._core.labels import cells_named, factorize, usual_meanings
from guardband._core.progress import track
from guardband._core.scale import HalfType
from guardband._core.types import Array, Bools, Floats, Ints, Scalar
from guardband._evidence.classes import class_columns
from guardband._tasks.multilabel.adaptive import AdaptiveCut, axes_of_a_row
from guardband._tasks.multilabel.background import ClassAxis, find_class_axis

Pairs: TypeAlias = Callable[[], Iterable[tuple[Any, Any]]]

_MARKS = (1, 255, 65535)  # what marks a labelled cell, in a matrix or an 8-bit or 16-bit mask


@dataclass(frozen=True)
class Batch:
    """Rows × cells, from row ``start`` on. An ignored cell has no label and the score −∞."""

    start: int
    labels: Bools
    scores: Floats
    ignored: Bools | None = None
    shape: tuple[int, ...] = ()  # of the scores, before each row was flattened
    one_class_a_row: bool = False  # its labels were given as one class for each row
    class_axis: ClassAxis | None = None
    count_by_class: Ints | None = None  # of true labels, with those of the background

    @property
    def is_image(self) -> bool:
        return len(self.shape) > 2

    @property
    def rows(self) -> slice:
        return slice(self.start, self.start + len(self.labels))

    def with_cells(self, change: Callable[[Array], Array]) -> "Batch":
        """Pick the same rows or cells from the labels, the scores and the ignored marks."""
        ignored = None if self.ignored is None else change(self.ignored)
        labels, scores = change(self.labels), change(self.scores)
        return replace(self, labels=labels, scores=scores, ignored=ignored)


@dataclass(frozen=True)
class Rows:
    """Labels and scores that are converted and checked anew on every pass."""

    pairs: Pairs
    ignore: Any = None
    names: tuple[Scalar, ...] = ()
    total: int | None = None
    half_type: HalfType | None = None
    lower_is_positive: bool = False  # then the batches hold the scores negated
    background: Any = "none"  # the option, which is resolved on the first batch
    class_axis: ClassAxis | None = None  # if that is known already
    is_stack: bool = False  # the labels were one array of images, which may be a single volume
    adaptive: AdaptiveCut | None = None  # then the batches hold its shares as their scores

    def with_adaptive_cut(self, *, by_class: bool) -> "Rows":
        """Take from the first batch what one row is. The shares will not be 16-bit numbers."""
        first = next(iter(self))
        if by_class and not (first.is_image and first.class_axis):
            raise InputError(
                "With average='label', adaptive needs masks with a score for each class. Use "
                "average='row', or leave adaptive out."
            )
        cut = AdaptiveCut(
            axes=axes_of_a_row(first.shape),
            labels=first.shape[1] if self.total and not first.is_image else None,
            class_axis=first.class_axis if first.is_image else None,
            by_class=by_class,
        )
        found = first.class_axis  # the shares no longer show which axis has the classes
        return replace(self, adaptive=cut, half_type=None, class_axis=found)

    def __iter__(self) -> Iterator[Batch]:
        start, reader = 0, self
        marks: set[float] = set()  # the numbers that have meant "labelled" in this pass
        for labels, scores in track(self.pairs(), "Reading", rows_in, self.total):
            pair = as_array(labels, "y_true"), as_array(scores, "y_score")
            batch = reader._checked(start, *pair, marks)
            if start == 0:
                reader = replace(self, background="none", class_axis=batch.class_axis)
            start = batch.rows.stop
            yield batch
        if start == 0:
            same_length(y_score=())
        if self.total not in (None, start):
            raise InputError("The rows changed between two passes. Pass data that stays fixed.")

    def _checked(self, start: int, labels: Array, scores: Array, marks: set[float]) -> Batch:
        if scores.ndim < 2 or scores.size == 0:
            raise InputError(
                f"y_score must be rows × labels, or images × pixels, but has shape {scores.shape}. "
                "For one score a row use certify."
            )
        ignored, shape = None, scores.shape
        by_class = scores.shape[1] > 1 and row_shape(labels) == row_shape(scores[:, 0])
        if by_class and len(labels) == len(scores):
            labels, ignored = self._by_class(labels, scores.shape, start)
        elif len(labels) != len(scores) or row_shape(labels) != row_shape(scores):
            raise InputError(
                f"From row {start}, y_true has shape {labels.shape} and y_score {scores.shape}. "
                "Give each label or pixel one score, or one for each class along the second axis."
            )
        elif self.ignore is not None:
            ignored = cells_named(labels, self.ignore).reshape(len(labels), -1)
        labels = labels.reshape(len(labels), -1)
        scores = scores.reshape(len(scores), -1)
        if self.adaptive is not None:  # ignored cells count, as the rule will not know them
            scores = known_numbers(scores, "y_score", first_row=start)
            scores = self.adaptive.shares(scores.reshape(shape)).reshape(scores.shape)
        if ignored is not None:  # whatever score such a cell has does not matter
            labels = np.where(ignored, False, labels)
            scores = np.where(ignored, 0, as_numbers(scores, "y_score", first_row=start))
        scores = known_numbers(scores, "y_score", first_row=start)
        if self.lower_is_positive:
            scores = 0 - scores
        if ignored is not None:
            scores[ignored] = -np.inf
        on = _labelled(labels, start, marks)
        batch = Batch(start, on, scores, ignored, shape, by_class and len(shape) == 2)
        return self._without_background(batch, are_indices=by_class)

    def _without_background(self, batch: Batch, *, are_indices: bool) -> Batch:
        """Drop the background's own scores. Its pixels stay, as negatives for the other classes."""
        shape = batch.shape
        labels, scores = batch.labels.reshape(shape), batch.scores.reshape(shape)
        ignored = None if batch.ignored is None else batch.ignored.reshape(shape)
        found = self.class_axis
        if found is None and batch.start == 0 and self.adaptive is None:
            found = find_class_axis(
                labels, scores, ignored, self.background, self.names, are_indices=are_indices
            )
        if found is None:
            return batch
        if shape[found.axis] != found.size:
            raise InputError(
                f"From row {batch.start}, y_score has shape {shape}. Give a score for each of the "
                f"{found.size} classes along axis {found.axis}."
            )

        def flattened(cells: Array) -> Array:
            return found.without_background(cells.reshape(shape)).reshape(len(cells), -1)

        by_class = found.count_by_class(labels)
        return replace(batch.with_cells(flattened), class_axis=found, count_by_class=by_class)

    def _by_class(
        self, indices: Array, shape: tuple[int, ...], start: int
    ) -> tuple[Bools, Bools | None]:
        """Return the true and the ignored cells, from one class index for each row or pixel."""
        rows, classes = shape[:2]
        indices = indices.reshape(rows, 1, -1)
        if indices.dtype.kind not in "biuf":
            found, _ = class_columns(indices.ravel(), classes, range(classes), None)
            indices = found.reshape(indices.shape)
        labels = indices == np.arange(classes)[:, None]
        ignored = cells_named(indices, self.ignore)
        if (stray := ~labels.any(axis=1, keepdims=True) & ~ignored).any():
            row, _, cell = np.unravel_index(stray.argmax(), stray.shape)
            raise InputError(
                f"y_true has {show(indices[row, 0, cell])} in row {start + row}, which is none of "
                f"the classes 0 to {classes - 1}. Correct it, or set ignore to it."
            )
        if self.ignore is None:
            return labels, None
        return labels, np.broadcast_to(ignored, labels.shape).reshape(rows, -1)


@dataclass(frozen=True)
class SomeRows:
    """The rows that are ``kept``, numbered anew."""

    batches: Iterable[Batch]
    kept: Bools

    def __iter__(self) -> Iterator[Batch]:
        start = 0
        for batch in self.batches:
            if (keep := self.kept[batch.rows]).any():
                yield replace(batch.with_cells(itemgetter(keep)), start=start, count_by_class=None)
                start += int(keep.sum())


@dataclass(frozen=True)
class OneLabel:
    """The cells of one label or class, at this ``position`` among the ``size`` that count."""

    batches: Iterable[Batch]
    position: int
    size: int
    axis: int

    def __iter__(self) -> Iterator[Batch]:
        for batch in self.batches:
            yield replace(batch.with_cells(self._pick), class_axis=None, count_by_class=None)

    def _pick(self, cells: Array) -> Array:
        shape = (self.size, -1) if self.axis == 1 else (-1, self.size)
        return np.asarray(cells.reshape(len(cells), *shape).take(self.position, self.axis))


def _labelled(labels: Array, start: int, marks: set[float]) -> Bools:
    """Return which cells are true, given booleans, 0/1, 0/255, or words like yes and no."""
    if labels.dtype == bool:
        return labels
    if labels.dtype.kind in "iuf":
        on, top = labels != 0, labels.max().item()
        wrong = on & (labels != top) if top in _MARKS else on
        if top in _MARKS:
            marks.add(top)
        if wrong.any():
            marks.update(mark for mark in _MARKS if np.any(labels == np.float64(mark)))
        if len(marks) > 1:
            raise InputError(
                f"y_true has both {min(marks):g} and {max(marks):g}. If {max(marks):g} means "
                f"unlabelled, set ignore to {max(marks):g}."
            )
    else:
        values, codes = factorize(labels.ravel(), "y_true")
        meanings = np.array(usual_meanings(values))[codes].reshape(labels.shape)
        on = meanings.astype(bool)
        wrong = np.equal(meanings, np.array(None))
    if wrong.any():
        if labels.dtype.kind in "iuf":
            wrong &= ~np.isin(labels, _MARKS)
        row, cell = np.unravel_index(wrong.argmax(), wrong.shape)
        raise InputError(
            f"y_true has {show(labels[row, cell])} in row {start + row}. Use 0 and 1, "
            "0 and 255, or booleans, and set ignore to the value that marks an unlabelled cell."
        )
    return np.asarray(on)


def row_shape(array: Array) -> list[int]:
    """Return the shape of one row, without its axes of length 1."""
    return [size for size in array.shape[1:] if size != 1]


def rows_in(pair: tuple[Any, Any]) -> int:
    return int(pair[1].shape[0])
