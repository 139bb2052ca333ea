"""Labels, scores and groups in memory, checked and tallied."""

import warnings
from dataclasses import replace
from functools import partial
from typing import Any

import numpy as np

from guardband._base.arrays import (
    as_array,
    as_column,
    as_scores,
    check_same_order,
    column_names,
    known_numbers,
    same_length,
)
from guardband._base.errors import InputError, listing, show
from guardband._base.labels import (
    Coding,
    as_groups,
    as_labels,
    factorize,
    is_missing,
    label_key,
    plain,
    stems,
)
from guardband._base.pairing import check_in_order
from guardband._base.types import Bools, Floats, Ints, Scalar
from guardband._data.bins import Counted, tallies_by_group, tally_of
from guardband._data.scale import half_type

MOST_GROUPS = 5_000


def checked_columns(y_true: Any, y_score: Any, pos_label: Any) -> tuple[Bools, Floats, Counted]:
    """Labels and scores, with a record of how they were read that has no tallies yet."""
    check_same_order(y_true, y_score)
    labels, coding = as_labels(y_true, pos_label)
    array = as_array(y_score, "y_score")
    settings, notes = describe_labels(coding, pos_label)
    column = 1
    if array.ndim == 2 and array.shape[1] == 2:
        column = settings["score_column"] = _positive_column(coding, pos_label)
    scores = as_scores(array, column=column)
    same_length(y_true=labels, y_score=scores)
    return labels, scores, Counted({}, settings, notes, column, half_type(y_score))


def count_columns(y_true: Any, y_score: Any, pos_label: Any, groups: Any = None) -> Counted:
    labels, scores, record = checked_columns(y_true, y_score, pos_label)
    if groups is None:
        return replace(record, tallies={None: partial(tally_of, labels, scores)})
    names, codes = as_groups(groups)
    same_length(y_true=labels, groups=codes)
    check_group_count(len(names))
    tallies = tallies_by_group(labels, scores, codes)
    return replace(record, tallies=dict(zip(names, tallies, strict=True)))


def check_group_count(groups: int) -> None:
    if groups > MOST_GROUPS:
        raise InputError(
            f"There are more than {MOST_GROUPS:,} groups. Check that the column names groups and "
            "is not an id, or merge the small ones."
        )


def describe_labels(
    coding: Coding, pos_label: Any
) -> tuple[dict[str, Scalar | None], tuple[str, ...]]:
    """The settings and notes that record how the labels were read."""
    if pos_label is None:
        return {}, ()
    others = listing(sorted(map(plain, coding.negatives), key=str)) or "none"
    note = f"The positive label is {show(plain(pos_label))}. Counted as negative: {others}."
    return {"pos_label": plain(pos_label)}, (note,)


def answers(
    y_true: Any, y_score: Any, classes: Any = None, *, lower_is_positive: bool = False
) -> tuple[Bools, Floats, tuple[Scalar, ...]]:
    """Whether each answer is right, its confidence, and the classes if scores are by class."""
    check_same_order(y_true, y_score)
    array = as_array(y_score, "y_score")
    if array.ndim != 2 or array.shape[1] == 1:
        if classes is not None:
            raise InputError("classes names the columns of y_score, which has only one.")
        right, confidence = as_labels(y_true)[0], as_scores(array)
        same_length(y_true=right, y_score=confidence)
        return right, confidence, ()
    scores = known_numbers(array, "y_score")
    true_column, names = class_columns(y_true, scores.shape[1], classes, column_names(y_score))
    same_length(y_true=true_column, y_score=scores)
    answer = scores.argmin(axis=1) if lower_is_positive else scores.argmax(axis=1)
    return answer == true_column, scores[np.arange(len(scores)), answer], names


def class_columns(
    y_true: Any, width: int, classes: Any, header: list[Any] | None, ignore: Any = None
) -> tuple[Ints, tuple[Scalar, ...]]:
    """Which score column holds each row's true class, or −1 if it is ignored; and their classes."""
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
    """Says how numbered classes were read, where they could as well count from 1."""
    if [label_key(name) for name in names] != list(map(str, range(len(names)))) or 0 in columns:
        return None
    return (
        f"No label is 0. The labels were read as counting from 0, so the label 1 is the second of "
        f"the {len(names)} score columns. If they count from 1, subtract 1 from them."
    )


def _class_names(
    values: list[Any], width: int, classes: Any, header: list[Any] | None
) -> tuple[Scalar, ...]:
    """The class of each score column: as given, or the header, positions, or sorted labels."""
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


def _positive_column(coding: Coding, pos_label: Any) -> int:
    """Which column of ``predict_proba``, whose classes are in sorted order, is the positive one."""
    if len(coding.values) == 2 and len({type(value) for value in coding.values}) == 1:
        if pos_label is None or coding.positive[0] == coding.positive[1]:
            return 1
        return int(coding.positive[coding.values.index(max(coding.values))])
    if pos_label is None or label_key(pos_label) in ("1", "true"):
        return 1
    raise InputError(
        "Cannot tell which of the two score columns is for the positive label. Pass that column."
    )
