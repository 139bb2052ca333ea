"""Arrays, frames, collections and loaders of labels or masks, as rows that can be read again."""

import math
import mmap
import tempfile
import warnings
from collections.abc import Iterable, Iterator, Sequence
from contextlib import ExitStack, suppress
from dataclasses import replace
from itertools import groupby, islice, pairwise, zip_longest
from typing import IO, Any

import numpy as np

from guardband._core.arrays import (
    as_array,
    as_numbers,
    check_same_order,
    column_names,
    positive_columns,
    same_length,
)
from guardband._core.errors import InputError, show
from guardband._core.labels import plain
from guardband._core.pairing import check_in_order, order_by_name
from guardband._core.progress import track
from guardband._core.scale import half_type, oriented
from guardband._core.types import Array, Floats, Ints, Scalar
from guardband._evidence import tags
from guardband._evidence.classes import class_columns
from guardband._tasks.multilabel.batches import Rows, row_shape, rows_in

_BATCH_CELLS = 1 << 18


def read_rows(
    y_true: Any,
    y_score: Any,
    ignore: Any,
    stack: ExitStack,
    classes: Sequence[Scalar] = (),
    *,
    lower_is_positive: bool = False,
) -> Rows:
    """Read rows from two arrays, two collections of rows, or one iterable of batches.

    Given ``classes``, the columns of a frame of scores are put in that order.
    """
    rows = _read_rows(y_true, y_score, ignore, stack, classes, lower_is_positive)
    return replace(rows, names=tuple(classes) or rows.names, lower_is_positive=lower_is_positive)


def _read_rows(
    y_true: Any, y_score: Any, ignore: Any, stack: ExitStack, classes: Sequence[Scalar], lower: bool
) -> Rows:
    if y_score is None:
        return _cached_on_disk(_check_batches(y_true), ignore, stack)
    if _is_loader(y_true) or _is_loader(y_score):
        return _cached_on_disk(_check_batches(_zip_loaders(y_true, y_score)), ignore, stack)
    check_same_order(y_true, y_score)
    y_score = positive_columns(y_score)
    half = half_type(y_score)
    labels = _sliceable(y_true, "y_true")
    scores = _sliceable(y_score, "y_score")
    label_names = column_names(y_true)
    score_names = column_names(y_score)
    has_tags = not label_names and len(getattr(scores, "shape", ())) == 2 and tags.are_tags(labels)
    if classes and score_names and (order := order_by_name(score_names, classes)):
        if not (has_tags or label_names or np.ndim(labels) == 1):
            check_in_order(score_names, classes)  # unnamed label columns could follow either
        scores, score_names = scores[:, order], list(classes)
    if has_tags:
        columns = score_names or classes or range(scores.shape[1])
        labels, score_names = tags.indicators(labels, columns, "in row {} of y_true".format)
    if not (hasattr(labels, "shape") and hasattr(scores, "shape")):
        if all(isinstance(each, Sequence) or hasattr(each, "shape") for each in (labels, scores)):
            return Rows(lambda: _stacked(labels, scores), ignore, half_type=half)
        return _cached_on_disk(_batch_streams(labels, scores), ignore, stack)
    total = same_length(y_true=range(labels.shape[0]), y_score=range(scores.shape[0]))
    names: Sequence[Any] = score_names or label_names or ()
    if len(labels.shape) == 1 and len(scores.shape) == 2 and scores.shape[1] > 1:

        def scores_in(rows: Ints) -> Floats:
            return oriented(as_numbers(as_array(scores[rows], "y_score"), "y_score"), lower)

        width = scores.shape[1]
        labels, names = class_columns(
            labels, width, classes or None, score_names, ignore, scores_in
        )
        ignore = None if ignore is None else -1
    elif label_names and (score_names or classes):
        labels, names = tags.align_columns(labels, label_names, score_names or list(classes))
    rows = Rows(lambda: _sliced(labels, scores), ignore, tuple(map(plain, names)), total, half)
    return replace(rows, is_stack=len(row_shape(labels)) == 2)


def _is_loader(values: Any) -> bool:
    """Return whether it yields batches of rows, as a PyTorch DataLoader does."""
    if hasattr(values, "shape") or not isinstance(values, Iterable):
        return False
    return any(getattr(values, name, None) is not None for name in ("batch_size", "batch_sampler"))


def shuffles(loader: Any) -> bool:
    """Return whether it is a loader that is known to yield its rows in a random order."""
    samplers = (loader, getattr(loader, "batch_sampler", None)) if _is_loader(loader) else ()
    return any("Random" in type(getattr(each, "sampler", None)).__name__ for each in samplers)


def _zip_loaders(labels: Any, scores: Any) -> Iterator[tuple[Any, Any]]:
    """Yield the batches of two loaders in pairs."""
    for each in (labels, scores):
        if not _is_loader(each) or shuffles(each):
            raise InputError(
                "Two loaders can be paired only if both yield batches and neither shuffles. Pass "
                "one iterable of (y_true, y_score) batches instead."
            )
    for pair in zip_longest(labels, scores):
        if any(batch is None for batch in pair):
            raise InputError("One loader has more batches than the other. Give both the same rows.")
        # A dataset of one tensor yields it in a list.
        first, second = (b[0] if isinstance(b, list | tuple) and len(b) == 1 else b for b in pair)
        yield first, second


def _batch_streams(labels: Any, scores: Any) -> Iterator[tuple[Array, Array]]:
    """Batch two streams of rows. Warn of volumes, which look just like batches of images."""
    for index, pair in enumerate(_stacked(labels, scores)):
        if index == 0 and len(row_shape(pair[0])) > 2:
            warnings.warn(
                f"Each item of shape {pair[0].shape[1:]} counts as one image. If these are "
                "batches, pass zip(y_true, y_score) as the first argument, and no y_score.",
                stacklevel=2,
            )
        yield pair


def _sliceable(values: Any, name: str) -> Any:
    """Convert frames and lists to arrays. Leave large arrays and lists of arrays as they are."""
    if hasattr(values, "tocsr"):
        return values.tocsr()
    if hasattr(values, "compute_chunk_sizes") and np.isnan(values.shape).any():
        return values.copy().compute_chunk_sizes()  # the values of a Dask frame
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
            _free_pages(each)


def _free_pages(array: Any) -> None:
    """Free the pages of a memory map, which would otherwise count as memory in use."""
    if isinstance(array, np.memmap) and array.mode != "c" and hasattr(mmap, "MADV_DONTNEED"):
        base: Any = array
        while isinstance(base, np.ndarray):
            base = base.base
        if isinstance(base, mmap.mmap):
            base.madvise(mmap.MADV_DONTNEED)


def _stacked(labels: Iterable[Any], scores: Iterable[Any]) -> Iterator[tuple[Array, Array]]:
    """Gather consecutive rows of the same shape into batches."""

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


def _check_batches(batches: Any) -> Iterator[tuple[Any, Any]]:
    for batch in batches if isinstance(batches, Iterable) else [None]:
        if not isinstance(batch, list | tuple) or len(batch) != 2:
            raise InputError(
                "Without y_score, the first argument must yield (y_true, y_score) pairs, each a "
                "batch with its rows on the first axis."
            )
        labels = _sliceable(batch[0], "y_true")
        scores = _sliceable(batch[1], "y_score")
        if hasattr(labels, "shape") and hasattr(scores, "shape"):
            if labels.shape[0] or scores.shape[0]:
                same_length(y_true=range(labels.shape[0]), y_score=range(scores.shape[0]))
                yield from _sliced(labels, scores)
        else:
            yield from _stacked(labels, scores)


def _cached_on_disk(pairs: Iterable[tuple[Any, Any]], ignore: Any, stack: ExitStack) -> Rows:
    """Read once into a temporary file. A loader may shuffle or augment, so it is never re-read."""
    file: IO[bytes] = stack.enter_context(tempfile.TemporaryFile(buffering=0))  # noqa: SIM115
    batches, half = 0, None
    for labels, scores in track(pairs, "Collecting", rows_in):
        first = as_array(labels, "y_true")
        second = as_array(scores, "y_score")
        half = half_type(scores)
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

    return Rows(read, ignore, half_type=half)
