"""Matching each row's true class with one of several score columns."""

import warnings
from collections.abc import Callable, Sequence
from typing import Any

import numpy as np
import scipy  # loads its submodules on first use

from guardband._core.arrays import as_column
from guardband._core.errors import InputError, listing, show
from guardband._core.labels import (
    factorize,
    is_missing,
    is_named,
    label_key,
    plain,
    strip_shared_word,
)
from guardband._core.pairing import check_in_order, only_numbered, order_by_words
from guardband._core.types import Floats, Ints, Scalar

_CELLS_COMPARED = 1 << 21  # to check an order of the columns that was assumed


def class_columns(
    y_true: Any,
    width: int,
    classes: Any,
    header: list[Any] | None,
    ignore: Any = None,
    scores_in: Callable[[Ints], Floats] | None = None,
) -> tuple[Ints, tuple[Scalar, ...]]:
    """Return the score column of each row's true class (−1 if ignored), and the class names.

    A label is the name of a class, or its position. ``scores_in`` gives the scores of some rows,
    with higher more positive. They must bear out any order that had to be assumed.
    """
    values, codes = factorize(as_column(y_true, "y_true"), "y_true")
    ignored = [is_named(np.nan if is_missing(value) else value, ignore) for value in values]
    counted = [v for v, skip in zip(values, ignored, strict=True) if not (skip or is_missing(v))]
    names, is_assumed = _class_names(counted, width, classes, header)
    if len({label_key(name) for name in names}) != width or len(names) != width:
        raise InputError(f"classes must give {width} different names, one for each score column.")
    column_of = {label_key(name): index for index, name in enumerate(names)}
    if _are_positions(counted, width) and not any(key.isdigit() for key in column_of):
        column_of = {str(index): index for index in range(width)}
    for index, value in enumerate(values):
        if not ignored[index] and (is_missing(value) or label_key(value) not in column_of):
            raise InputError(
                f"The label {show(value)} in row {int(np.argmax(codes == index))} is none of the "
                f"classes {listing(names)}. Correct it, or name each score column's class."
            )
    by_code = [-1 if ignored[i] else column_of[label_key(value)] for i, value in enumerate(values)]
    columns = np.array(by_code, dtype=np.intp)[codes]
    if is_assumed and scores_in is not None and _another_order_fits(columns, width, scores_in):
        raise InputError(
            f"The scores do not fit the labels if their columns are for {listing(names)}, in that "
            "order. List the class of each column, in order, with classes= (--classes)."
        )
    if is_assumed and scores_in is None and _are_positions(counted, width):
        warnings.warn(
            "No label is 0. The labels were read as counting from 0, so the label 1 is the second "
            f"of the {width} score columns. If they count from 1, subtract 1 from them.",
            stacklevel=2,
        )
    return columns, tuple(map(plain, names))


def named_score_column(
    header: Sequence[Any] | None, labels: Sequence[Any], column: int
) -> tuple[int, tuple[Scalar, ...]]:
    """Return the positive one of two score columns, and the names of both.

    ``column`` is its position if they are in the order of the sorted labels, as in scikit-learn.
    """
    has_two = len(labels) == 2 and type(labels[0]) is type(labels[1])
    classes = sorted(labels) if has_two else []
    if not header or (only_numbered(header) and not (classes and order_by_words(header, classes))):
        return column, tuple(map(plain, classes))
    if classes and (order := order_by_words(header, classes)):
        column = order[column]
    elif classes and label_key(classes[column]) in (
        keys := [label_key(n) for n in strip_shared_word(header)]
    ):
        column = keys.index(label_key(classes[column]))
    return column, tuple(map(plain, header))


def _class_names(
    labels: list[Any], width: int, classes: Any, header: list[Any] | None
) -> tuple[list[Any], bool]:
    """Return the class of each score column, and whether that rests on an assumption."""
    keys = {label_key(label) for label in labels}
    if classes is not None:
        names = list(as_column(classes, "classes"))
        named = {label_key(name) for name in [*(header or ()), *strip_shared_word(header or ())]}
        if header != list(range(width)) and named.issuperset(map(label_key, names)):
            check_in_order(header, names)
        return names, False
    for names in (header, strip_shared_word(header)) if header else ():
        if keys <= {label_key(name) for name in names}:
            return names, False
    if _are_positions(labels, width):  # with no 0, they might count from 1
        words = strip_shared_word(header) if header and not only_numbered(header) else []
        are_words = words and not any(label_key(name).isdigit() for name in words)
        return words if are_words else list(range(width)), "0" not in keys
    if header and (order := order_by_words(header, labels)):
        return [labels[index] for index in np.argsort(order)], False
    if len(labels) == width and len({type(label) for label in labels}) == 1:
        return sorted(labels), True  # as scikit-learn orders the columns of predict_proba
    raise InputError(
        f"Cannot tell which of the {width} score columns belongs to which of the labels "
        f"{listing(labels)}. List the class of each column, in order, with classes= (--classes)."
    )


def _are_positions(labels: list[Any], width: int) -> bool:
    return {label_key(label) for label in labels} <= {str(index) for index in range(width)}


def _another_order_fits(columns: Ints, width: int, scores_in: Callable[[Ints], Floats]) -> bool:
    """Return whether the classes' rows would rank higher in some other choice of columns."""
    present = np.unique(columns[columns >= 0])
    if not len(present):
        return False
    most = max(_CELLS_COMPARED // width**2, 5)
    rows = np.sort(np.concatenate([np.flatnonzero(columns == each)[:most] for each in present]))
    ranks = scipy.stats.rankdata(np.nan_to_num(scores_in(rows)), axis=0)
    mean_ranks = np.array([ranks[columns[rows] == each].mean(axis=0) for each in present])
    positions, best = scipy.optimize.linear_sum_assignment(mean_ranks, maximize=True)
    return bool((mean_ranks[positions, best] - mean_ranks[positions, present]).sum() > 1e-6)
