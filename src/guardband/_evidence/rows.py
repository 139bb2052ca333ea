"""Rows with one score each: checked, and tallied as a whole or by group."""

from dataclasses import dataclass, field, replace
from typing import Any

import numpy as np

from guardband._core.arrays import (
    as_array,
    as_column,
    as_scores,
    check_same_order,
    column_names,
    finite_numbers,
    positive_columns,
    same_length,
)
from guardband._core.errors import InputError, listing, show
from guardband._core.labels import (
    LabelCoding,
    as_groups,
    as_labels,
    each_label,
    factorize,
    is_missing,
    label_key,
    name_key,
    plain,
    yes_or_no,
)
from guardband._core.scale import half_type
from guardband._core.types import Array, Bools, Floats, Ints, Scalar
from guardband._evidence.classes import named_score_column
from guardband._evidence.source import IS_ENTRY, Inputs
from guardband._evidence.tally import SortedRows, Tallies, Tally, tallies_by_group, tally_rows

MOST_GROUPS = 5_000
_FIRST_COLUMN = (
    "The score is the first of the two columns, as predict_proba puts {0} before {1}. If yours has "
    "{0} second, pass that column alone."
)
_MOST_COUNTED_SCORES = 50_000_000


@dataclass(frozen=True)
class ScoredRows:
    """Checked labels and scores. ``reading`` says how they were read, and has no tallies yet."""

    labels: Bools
    scores: Floats
    weights: Floats | None = None
    units: Ints | None = None
    reading: Tallies = field(default_factory=lambda: Tallies({}))

    def take(self, rows: Ints) -> "ScoredRows":
        weights = None if self.weights is None else self.weights[rows]
        units = None if self.units is None else self.units[rows]
        return ScoredRows(self.labels[rows], self.scores[rows], weights, units, self.reading)

    def tally(self) -> Tally:
        if self.weights is None and self.units is None:
            return tally_rows(self.labels, self.scores)
        return SortedRows.from_columns(self.labels, self.scores, self.weights, self.units).tally()

    def tallies(self, groups: Any = None) -> Tallies:
        if groups is None:
            return replace(self.reading, by_group={None: self.tally})
        names, codes = as_groups(groups)
        same_length(y_true=self.labels, groups=codes)
        check_group_count(len(names))
        if self.weights is None and self.units is None:
            tallies = tallies_by_group(self.labels, self.scores, codes)
        else:
            tallies = [self.take(rows).tally for rows in members_of(codes, len(names))]
        units_span_groups = False
        if self.units is not None:
            group_of_unit = np.zeros(self.units.max() + 1, dtype=np.intp)
            group_of_unit[self.units] = codes
            units_span_groups = bool((group_of_unit[self.units] != codes).any())
        by_group: dict[Any, Any] = dict(zip(names, tallies, strict=True))
        return replace(self.reading, by_group=by_group, units_span_groups=units_span_groups)


def scored_rows(inputs: Inputs, *, lower_is_positive: bool = False) -> ScoredRows:
    """Check labels and scores, and leave the scores on the caller's scale.

    With units, a row with no score is a candidate that was never scored, and is never flagged.
    """
    if isinstance(inputs.y_true, str):
        raise InputError("To use column names, pass the frame that holds them as data=.")
    check_same_order(inputs.y_true, inputs.y_score)
    labels, coding = as_labels(inputs.y_true, inputs.pos_label)
    array = as_array(inputs.y_score, "y_score")
    settings, notes = describe_labels(coding, inputs.pos_label)
    column = 1
    names: tuple[Scalar, ...] = ()
    if array.ndim == 2 and array.shape[1] == 2:
        usual = _positive_column(coding, inputs.pos_label)
        column, names = named_score_column(column_names(inputs.y_score), coding.values, usual)
        settings["score_column"] = column
        if column == usual == 0 and inputs.pos_label is None:
            notes += (_FIRST_COLUMN.format(*map(show, sorted(coding.values))),)
    has_units = "units" in inputs.columns
    scores = as_scores(array, column=column, blanks=has_units)
    has_blanks = has_units and bool(np.isnan(scores).any())
    if has_blanks:
        scores = np.where(np.isnan(scores), np.inf if lower_is_positive else -np.inf, scores)
    reading = Tallies(
        {},
        settings={**inputs.settings, **settings},
        notes=inputs.notes + notes,
        score_column=column,
        score_names=names,
        half_type=half_type(inputs.y_score),
        blank_is_negative=has_blanks or inputs.blank_is_negative,
    )
    return replace(with_weights_and_units(labels, scores, inputs), reading=reading)


def with_weights_and_units(labels: Bools, scores: Floats, inputs: Inputs) -> ScoredRows:
    same_length(y_true=labels, y_score=scores)
    weights = as_weights(inputs.columns.get("weights"), labels)
    if (is_entry := inputs.columns.get(IS_ENTRY)) is not None:
        weights = np.where(is_entry, 1.0 if weights is None else weights, 0.0)
    return ScoredRows(labels, scores, weights, as_units(inputs.columns.get("units"), labels))


def members_of(codes: Ints, size: int) -> list[Ints]:
    """Return the rows that have each code from 0 to ``size`` − 1, in their order."""
    order: Ints = np.argsort(codes, kind="stable")
    return np.split(order, np.searchsorted(codes[order], np.arange(size + 1)))[1:-1]


def labelled_only(inputs: Inputs) -> Inputs:
    """Leave out the rows with no label. Under ``sampled``, those are the rows not picked."""
    return rows_where(has_label(inputs.y_true), inputs)


def repeated_by_count(inputs: Inputs) -> Inputs:
    """Repeat each row as often as its count says, if there are counts."""
    if (given := inputs.columns.get("counts")) is None:
        return inputs
    counts = finite_numbers(as_column(given, "counts"), "counts").astype(np.float64)
    if len(wrong := np.flatnonzero((counts < 0) | (counts % 1 != 0))):
        raise InputError(
            f"The count is {counts[wrong[0]]:g} in row {wrong[0]} (counting from 0). Counts are "
            "whole numbers from 0 up. For amounts use weights, and for chances use sampled."
        )
    width = as_array(inputs.y_score, "y_score").size / max(len(counts), 1)
    if counts.sum() * width > _MOST_COUNTED_SCORES:
        raise InputError(
            f"The counts stand for more than {_MOST_COUNTED_SCORES:,} scores. Give the rows "
            "themselves as Parquet, which streams, or count a random sample of them."
        )
    rows = np.repeat(np.arange(len(counts)), counts.astype(np.intp))
    others = {name: column for name, column in inputs.columns.items() if name != "counts"}
    return take_rows(rows, len(counts), replace(inputs, columns=others))


def has_label(y_true: Any) -> Bools:
    labels = as_column(y_true, "y_true")
    if labels.dtype.kind in "biuf":
        return np.asarray(labels == labels)
    return np.array([not is_missing(value) for value in labels], dtype=bool)


def rows_where(kept: Bools, inputs: Inputs) -> Inputs:
    """Keep some rows of each column, table or list of images. A frame keeps its names."""
    return inputs if kept.all() else take_rows(np.flatnonzero(kept), len(kept), inputs)


def take_rows(rows: Ints, size: int, inputs: Inputs) -> Inputs:
    """Take these rows, out of so many, from every column."""
    check_same_order(inputs.y_true, inputs.y_score)
    return inputs.mapped(lambda values: _take(values, rows, size))


def _take(values: Any, rows: Ints, size: int) -> Any:
    values = positive_columns(values)
    if not isinstance(values, list | tuple) and column_names(values) is None:
        values = as_array(values, "Each column")
    same_length(**{"one column": range(size), "another": values})
    if isinstance(values, list | tuple):
        return [values[row] for row in rows.tolist()]
    if hasattr(values, "take") and not isinstance(values, np.ndarray):  # pandas or Arrow
        return values.take(rows)
    return values[rows]


def as_weights(weights: Any, labels: Array) -> Floats | None:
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
    coding: LabelCoding, pos_label: Any
) -> tuple[dict[str, Scalar | None], tuple[str, ...]]:
    """The settings and notes that record how the labels were read."""
    named = each_label(pos_label) or [
        value
        for value, yes in zip(coding.values, coding.positive, strict=True)
        if yes and not yes_or_no(value)
    ]
    if not named:
        return {}, ()
    positives = " or ".join(show(plain(label)) for label in named)
    others = listing(sorted(map(plain, coding.negatives), key=str)) or "none"
    note = f"The positive label is {positives}. Counted as negative: {others}."
    return {} if pos_label is None else {"pos_label": plain(pos_label)}, (note,)


def _positive_column(coding: LabelCoding, pos_label: Any) -> int:
    """Which column of ``predict_proba``, whose classes are in sorted order, is the positive one."""
    if len(coding.values) == 2 and len({type(value) for value in coding.values}) == 1:
        if coding.positive[0] == coding.positive[1]:
            return 1
        return int(coding.positive[coding.values.index(max(coding.values))])
    if pos_label is None or label_key(pos_label) in ("1", "true"):
        return 1
    raise InputError(
        "Cannot tell which of the two score columns is for the positive label. Pass that column."
    )
