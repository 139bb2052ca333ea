"""Rows of labels or masks from any source, as checked batches that can be read again."""

import math
import mmap
import tempfile
from collections.abc import Callable, Iterable, Iterator, Sequence
from contextlib import ExitStack, suppress
from dataclasses import dataclass
from itertools import groupby, islice, pairwise
from typing import IO, Any, TypeAlias

import numpy as np

from guardband._base.arrays import (
    as_array,
    as_numbers,
    check_same_order,
    column_names,
    finite_numbers,
    positive_columns,
    same_length,
)
from guardband._base.errors import InputError, show
from guardband._base.labels import factorize, plain, truth
from guardband._base.progress import track
from guardband._base.types import Array, Bools, Floats, Scalar
from guardband._data import tags
from guardband._data.columns import class_columns

Pairs: TypeAlias = Callable[[], Iterable[tuple[Any, Any]]]

_BATCH_CELLS = 1 << 18


@dataclass(frozen=True)
class Batch:
    """Rows × cells, from row ``start`` on. An ignored cell has no label and the score −∞."""

    start: int
    labels: Bools
    scores: Floats
    is_image: bool = False  # its rows had several axes, and were flattened
    one_class_a_row: bool = False  # its labels were given as one class for each row

    @property
    def rows(self) -> slice:
        return slice(self.start, self.start + len(self.labels))


@dataclass(frozen=True)
class Rows:
    """Labels and scores that are converted and checked anew on every pass."""

    pairs: Pairs
    ignore: Any = None
    names: tuple[Scalar, ...] = ()
    total: int | None = None

    def __iter__(self) -> Iterator[Batch]:
        start = 0
        marks: set[float] = set()  # the numbers that have meant "labelled" in this pass
        for labels, scores in track(self.pairs(), "Reading", _size, self.total):
            pair = as_array(labels, "y_true"), as_array(scores, "y_score")
            batch = self._checked(start, *pair, marks)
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
        is_image, width = scores.ndim > 2, scores.shape[1]
        one_class_a_row = labels.ndim == 1 and not is_image and width > 1
        if one_class_a_row:
            columns, _ = class_columns(labels, width, range(width), None)
            labels = columns[:, None] == np.arange(width)
        if len(labels) != len(scores) or _squeezed(labels) != _squeezed(scores):
            raise InputError(
                f"From row {start}, y_true has shape {labels.shape} and y_score {scores.shape}. "
                "Give each label or pixel one score, or pass one class index a row."
            )
        labels, scores = labels.reshape(len(labels), -1), scores.reshape(len(scores), -1)
        if self.ignore is None:
            scores = finite_numbers(scores, "y_score", first_row=start)
        else:
            ignored = labels != labels if self.ignore != self.ignore else labels == self.ignore
            labels = np.where(ignored, False, labels)
            scores = np.where(ignored, 0, as_numbers(scores, "y_score", first_row=start))
            finite_numbers(scores, "y_score", first_row=start)
            scores[ignored] = -np.inf
        return Batch(start, _labelled(labels, start, marks), scores, is_image, one_class_a_row)


def _labelled(labels: Array, start: int, marks: set[float]) -> Bools:
    """Which cells are labelled, given booleans, 0/1, 0/255, or words like yes and no."""
    if labels.dtype == bool:
        return labels
    if labels.dtype.kind in "iuf":
        on, top = labels != 0, labels.max().item()
        wrong = on & (labels != top) if top in (1, 255) else on
        marks |= {top} - {0}
    else:
        values, codes = factorize(labels.ravel(), "y_true")
        meanings = np.array([truth(value) for value in values])[codes].reshape(labels.shape)
        on, wrong = meanings.astype(bool), np.equal(meanings, np.array(None))
    if marks == {1, 255} or (255 in marks and (labels[wrong] == 1).any()):
        raise InputError("y_true has both 1 and 255. If 255 means unlabelled, set ignore to 255.")
    if wrong.any():
        if labels.dtype.kind in "iuf":
            wrong &= (labels != 1) & (labels != 255)
        row, cell = np.unravel_index(wrong.argmax(), wrong.shape)
        raise InputError(
            f"y_true has {show(labels[row, cell])} in row {start + row}. Use 0 and 1, "
            "0 and 255, or booleans, and set ignore to the value that marks an unlabelled cell."
        )
    return np.asarray(on)


def rows_of(
    y_true: Any, y_score: Any, ignore: Any, stack: ExitStack, classes: Sequence[Scalar] = ()
) -> Rows:
    """Rows from two arrays, two collections of rows, or one iterable of batches."""
    if y_score is None:
        return Rows(_spilled(_unpacked(y_true), stack), ignore)
    check_same_order(y_true, y_score)
    y_score = positive_columns(y_score)
    labels, scores = _sliceable(y_true, "y_true"), _sliceable(y_score, "y_score")
    label_names, score_names = column_names(y_true), column_names(y_score)
    if not label_names and len(getattr(scores, "shape", ())) == 2 and tags.are_tags(labels):
        columns = score_names or classes or range(scores.shape[1])
        labels, score_names = tags.indicators(labels, columns, "in row {} of y_true".format)
    if not (hasattr(labels, "shape") and hasattr(scores, "shape")):
        if not all(
            isinstance(each, Sequence) or hasattr(each, "shape") for each in (labels, scores)
        ):
            return Rows(_spilled(_stacked(labels, scores), stack), ignore)
        return Rows(lambda: _stacked(labels, scores), ignore)
    total = same_length(y_true=range(labels.shape[0]), y_score=range(scores.shape[0]))
    names: Sequence[Any] = score_names or label_names or ()
    if len(labels.shape) == 1 and len(scores.shape) == 2 and scores.shape[1] > 1:
        labels, names = class_columns(labels, scores.shape[1], classes or None, score_names)
    elif label_names and score_names:
        labels, names = tags.aligned(labels, label_names, score_names)
    return Rows(lambda: _sliced(labels, scores), ignore, tuple(map(plain, names)), total)


def _sliceable(values: Any, name: str) -> Any:
    """Leave large array types as they are, and collections of arrays too."""
    if hasattr(values, "tocsr"):
        return values.tocsr()
    if column_names(values) is not None or hasattr(values, "to_numpy"):
        values = as_array(values, name)
    if isinstance(values, np.ndarray) and values.dtype == object and values.ndim == 1:
        values = values.tolist()
    if isinstance(values, list | tuple | range) and not any(
        getattr(first, "ndim", 0) for first in values[:1]
    ):
        with suppress(InputError):  # rows of different sizes stay a list
            return as_array(values, name)
    if not isinstance(values, Iterable) or getattr(values, "shape", None) == ():
        raise InputError(f"{name} must be an array or a collection of rows, not {show(values)}.")
    return values


def _sliced(labels: Any, scores: Any) -> Iterator[tuple[Any, Any]]:
    if hasattr(scores, "dask"):  # compute each chunk once
        for start, stop in pairwise([0, *np.cumsum(scores.chunks[0]).tolist()]):
            pair = (as_array(each[start:stop], "A chunk") for each in (labels, scores))
            yield from _sliced(*pair)
        return
    step = max(_BATCH_CELLS // max(math.prod(scores.shape[1:]), 1), 1)
    for start in range(0, scores.shape[0], step):
        yield labels[start : start + step], scores[start : start + step]
        for each in (labels, scores):
            _release(each)


def _release(array: Any) -> None:
    """Let go of the pages of a memory map, which would otherwise count as memory in use."""
    if isinstance(array, np.memmap) and array.mode != "c" and hasattr(mmap, "MADV_DONTNEED"):
        base: Any = array
        while isinstance(base, np.ndarray):
            base = base.base
        if isinstance(base, mmap.mmap):
            base.madvise(mmap.MADV_DONTNEED)


def _stacked(labels: Iterable[Any], scores: Iterable[Any]) -> Iterator[tuple[Array, Array]]:
    """Single rows, gathered into batches while their shapes agree."""

    def each_row() -> Iterator[tuple[Array, Array]]:
        end, remaining = object(), iter(scores)
        for label in labels:
            if (score := next(remaining, end)) is end:
                raise InputError("y_true has more rows than y_score. Pass one of each a row.")
            pair = np.array(label) if np.isscalar(label) else as_array(label, "y_true")
            yield pair.copy(), as_array(score, "Each row of y_score").copy()
        if next(remaining, end) is not end:
            raise InputError("y_score has more rows than y_true. Pass one of each a row.")

    for (_, shape), run in groupby(each_row(), lambda pair: (pair[0].shape, pair[1].shape)):
        while part := list(islice(run, max(_BATCH_CELLS // max(math.prod(shape), 1), 1))):
            yield np.stack([pair[0] for pair in part]), np.stack([pair[1] for pair in part])


def _unpacked(batches: Any) -> Iterator[tuple[Any, Any]]:
    for batch in batches if isinstance(batches, Iterable) else [None]:
        if not isinstance(batch, list | tuple) or len(batch) != 2:
            raise InputError(
                "Without y_score, the first argument must yield (y_true, y_score) pairs, each a "
                "batch with its rows on the first axis."
            )
        labels, scores = _sliceable(batch[0], "y_true"), _sliceable(batch[1], "y_score")
        if hasattr(labels, "shape") and hasattr(scores, "shape"):
            if labels.shape[0] or scores.shape[0]:
                same_length(y_true=range(labels.shape[0]), y_score=range(scores.shape[0]))
                yield from _sliced(labels, scores)
        else:
            yield from _stacked(labels, scores)


def _spilled(pairs: Iterable[tuple[Any, Any]], stack: ExitStack) -> Pairs:
    """Read once into a temporary file. A loader may shuffle or augment, so it is never re-read."""
    file: IO[bytes] = stack.enter_context(tempfile.TemporaryFile(buffering=0))  # noqa: SIM115
    batches = 0
    for labels, scores in track(pairs, "Collecting", _size):
        first, second = as_array(labels, "y_true"), as_array(scores, "y_score")
        if first.dtype.kind in "iuf" and ((first == 0) | (first == 1)).all():
            first = first.astype(np.uint8)
        try:
            np.save(file, first.astype(str) if first.dtype == object else first)
            np.save(file, as_numbers(second, "y_score") if second.dtype == object else second)
        except OSError as error:
            raise InputError(
                f"Cannot hold the batches in {tempfile.gettempdir()}: {error.strerror or error}. "
                "Set TMPDIR to a folder with more room, or pass memory maps."
            ) from None
        batches += 1

    def read() -> Iterator[tuple[Array, Array]]:
        file.seek(0)
        for _ in range(batches):
            yield np.load(file, allow_pickle=False), np.load(file, allow_pickle=False)

    return read


def _squeezed(array: Array) -> list[int]:
    return [size for size in array.shape[1:] if size != 1]


def _size(pair: tuple[Any, Any]) -> int:
    return int(pair[1].shape[0])
