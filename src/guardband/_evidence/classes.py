"""Matching each row's true class with one of several score columns."""

import warnings
from typing import Any

import numpy as np

from guardband._core.arrays import as_column
from guardband._core.errors import InputError, listing, show
from guardband._core.labels import factorize, is_missing, label_key, plain, stems
from guardband._core.pairing import check_in_order
from guardband._core.types import Ints, Scalar


def class_columns(
    y_true: Any, width: int, classes: Any, header: list[Any] | None, ignore: Any = None
) -> tuple[Ints, tuple[Scalar, ...]]:
    """Return the score column of each row's true class (−1 if ignored), and the class names."""
    values, codes = factorize(as_column(y_true, "y_true"), "y_true")
    ignored = [ignore is not None and label_key(value) == label_key(ignore) for value in values]
    counted = [value for value, skip in zip(values, ignored, strict=True) if not skip]
    names = _class_names(counted, width, classes, header)
    place = {label_key(name): index for index, name in enumerate(names)}
    for index, value in enumerate(values):
        if not ignored[index] and (is_missing(value) or label_key(value) not in place):
            raise InputError(
                f"The label {show(value)} in row {int(np.argmax(codes == index))} is none of the "
                f"classes {listing(names)}. Correct it, or name each score column's class."
            )
    columns = [-1 if ignored[i] else place[label_key(value)] for i, value in enumerate(values)]
    if classes is None and (note := _numbering_note(names, columns)):
        warnings.warn(note, stacklevel=2)
    return np.array(columns, dtype=np.intp)[codes], names


def _numbering_note(names: tuple[Scalar, ...], columns: list[int]) -> str | None:
    """Say how numbered classes were read, where they could as well count from 1."""
    if [label_key(name) for name in names] != list(map(str, range(len(names)))) or 0 in columns:
        return None
    return (
        f"No label is 0. The labels were read as counting from 0, so the label 1 is the second of "
        f"the {len(names)} score columns. If they count from 1, subtract 1 from them."
    )


def _class_names(
    values: list[Any], width: int, classes: Any, header: list[Any] | None
) -> tuple[Scalar, ...]:
    """Name the score columns as given, or else by the header, position or sorted labels."""
    values = [value for value in values if not is_missing(value)]
    keys = {label_key(value) for value in values}
    if classes is not None:
        names = list(as_column(classes, "classes"))
        named = {label_key(name) for name in [*(header or ()), *stems(header or ())]}
        if header != list(range(width)) and named.issuperset(map(label_key, names)):
            check_in_order(header, names)
    elif header is not None and keys <= {label_key(name) for name in header}:
        names = header
    elif header is not None and keys <= {label_key(name) for name in stems(header)}:
        names = stems(header)
    elif keys <= {str(index) for index in range(width)}:
        names = list(range(width))
    elif len(values) == width and len({type(value) for value in values}) == 1:
        names = sorted(values)  # as scikit-learn orders the columns of predict_proba
    else:
        raise InputError(
            f"Cannot tell which of the {width} score columns belongs to which of the labels "
            f"{listing(values)}. List the columns' classes in order with classes=, or use indices."
        )
    if len({label_key(name) for name in names}) != width or len(names) != width:
        raise InputError(f"classes must give {width} different names, one for each score column.")
    return tuple(plain(name) for name in names)
