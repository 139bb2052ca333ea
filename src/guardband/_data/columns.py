"""Labels, scores and groups in memory, checked and tallied."""

import warnings
from dataclasses import dataclass, replace
from itertools import compress
from typing import Any

import numpy as np

from guardband._base.arrays import (
    as_array,
    as_column,
    as_scores,
    check_same_order,
    column_names,
    finite_numbers,
    known_numbers,
    positive_columns,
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
    name_key,
    plain,
    stems,
)
from guardband._base.pairing import check_in_order
from guardband._base.types import Bools, Floats, Ints, Scalar
from guardband._data.bins import Counted, Detail, Tally, tallies_by_group, tally_of
from guardband._data.scale import half_type

MOST_GROUPS = 5_000


@dataclass(frozen=True)
class Columns:
    """Checked rows with one score each. ``record`` says how they were read, and has no tallies."""

    labels: Bools
    scores: Floats
    record: Counted
    weights: Floats | None = None
    units: Ints | None = None
    groups: Any = None

    def take(self, rows: Ints) -> "Columns":
        weights, units = (
            None if each is None else each[rows] for each in (self.weights, self.units)
        )
        return Columns(self.labels[rows], self.scores[rows], self.record, weights, units)  # type: ignore[arg-type]

    def tally(self) -> Tally:
        if self.weights is None and self.units is None:
            return tally_of(self.labels, self.scores)
        return Detail.of(self.labels, self.scores, self.weights, self.units).tally()

    def counted(self) -> Counted:
        if self.groups is None:
            return replace(self.record, tallies={None: self.tally})
        names, codes = as_groups(self.groups)
        same_length(y_true=self.labels, groups=codes)
        check_group_count(len(names))
        if self.weights is None and self.units is None:
            tallies = tallies_by_group(self.labels, self.scores, codes)
        else:
            members = np.split(np.argsort(codes, kind="stable"), np.bincount(codes).cumsum()[:-1])
            tallies = [self.take(rows).tally for rows in members]
        spans = False
        if self.units is not None:
            one_group = np.zeros(self.units.max() + 1, dtype=np.intp)
            one_group[self.units] = codes
            spans = bool((one_group[self.units] != codes).any())
        by_name = dict(zip(names, tallies, strict=True))
        return replace(self.record, tallies=by_name, units_span_groups=spans)  # type: ignore[arg-type]


def checked_columns(
    y_true: Any,
    y_score: Any,
    pos_label: Any,
    groups: Any = None,
    weights: Any = None,
    units: Any = None,
    *,
    sampled: bool = False,
    lower_is_positive: bool = False,
) -> Columns:
    """If the rows were ``sampled``, one with no label was not kept. With units, a row with no
    score is a candidate that was never scored, and is never flagged.
    """
    check_same_order(y_true, y_score)
    half = half_type(y_score)
    if sampled:
        y_true, y_score, groups, weights = labelled_only(y_true, y_score, groups, weights)
    labels, coding = as_labels(y_true, pos_label)
    array = as_array(y_score, "y_score")
    settings, notes = describe_labels(coding, pos_label)
    column = 1
    if array.ndim == 2 and array.shape[1] == 2:
        column = settings["score_column"] = _positive_column(coding, pos_label)
    scores = as_scores(array, column=column, blanks=units is not None)
    same_length(y_true=labels, y_score=scores)
    has_blanks = units is not None and bool(np.isnan(scores).any())
    if has_blanks:
        scores = np.where(np.isnan(scores), np.inf if lower_is_positive else -np.inf, scores)
    record = Counted({}, settings, notes, column, half, has_blanks)
    return Columns(
        labels, scores, record, as_weights(weights, labels), as_units(units, labels), groups
    )


def count_columns(y_true: Any, y_score: Any, pos_label: Any, groups: Any = None) -> Counted:
    return checked_columns(y_true, y_score, pos_label, groups).counted()


def labelled_only(y_true: Any, *others: Any) -> list[Any]:
    """The rows that have a label, of each column that is not None."""
    return rows_where(has_label(y_true), y_true, *others)


def has_label(y_true: Any) -> Bools:
    labels = as_column(y_true, "y_true")
    if labels.dtype.kind in "biuf":
        return np.asarray(labels == labels)
    return np.array([not is_missing(value) for value in labels], dtype=bool)


def rows_where(kept: Bools, *columns: Any) -> list[Any]:
    """Some rows of each column, table or list of images. A frame keeps its names."""
    if kept.all():
        return list(columns)
    return [None if each is None else _rows_of(positive_columns(each), kept) for each in columns]


def _rows_of(values: Any, kept: Bools) -> Any:
    if not isinstance(values, list | tuple) and column_names(values) is None:
        values = as_array(values, "Each column")
    same_length(**{"one column": kept, "another": values})
    if isinstance(values, list | tuple):
        return list(compress(values, kept))
    if isinstance(values, np.ndarray) or hasattr(values, "iloc"):
        return values[kept]
    return values.filter(kept)  # a frame from Arrow or Polars


def as_weights(weights: Any, labels: Bools) -> Floats | None:
    if weights is None:
        return None
    values = finite_numbers(as_column(weights, "weights"), "weights").astype(np.float64) + 0.0
    same_length(y_true=labels, weights=values)
    if values.min() < 0 or not 1e-100 < values.max() < 1e100:
        row = int(values.argmin() if values.min() < 0 else values.argmax())
        raise InputError(
            f"The weight is {values[row]:g} in row {row} (counting from 0). Weights must be from 0 "
            "up, of an ordinary size, and not all 0. For a refund, give its size."
        )
    return values


def as_units(units: Any, labels: Bools) -> Ints | None:
    """A number for each row's unit."""
    if units is None:
        return None
    column = as_column(units, "units")
    same_length(y_true=labels, units=column)
    names, codes = factorize(column, "units")
    if column.dtype.kind in "biu":
        return codes
    keys: dict[str, int] = {}
    for index, name in enumerate(names):
        if is_missing(name):
            raise InputError(
                f"The unit is missing in row {int(np.argmax(codes == index))}. Give every row its "
                "unit."
            )
    return np.array([keys.setdefault(name_key(name), len(keys)) for name in names])[codes]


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
