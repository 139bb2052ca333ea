"""A list of scores for each unit, such as a question's passages, turned into one row an entry."""

from collections.abc import Callable
from dataclasses import replace
from itertools import chain
from typing import Any

import numpy as np

from guardband._core.arrays import as_array, as_column, blanks_as_nan, check_same_order, same_length
from guardband._core.errors import InputError, show
from guardband._core.labels import as_labels, positives_in_batch
from guardband._core.scale import oriented
from guardband._core.types import Array, Ints
from guardband._evidence.rows import describe_labels
from guardband._evidence.source import IS_ENTRY, Inputs

_BY_ROW = {"units", "weights"}  # with either, a cap or a unit needs no lists to explain it


def list_sizes(values: Any, *, expected: bool) -> Ints | None:
    """Return the length of each list, or None if these are not lists.

    Lists of one length could be the columns of a table, so they count only if ``expected``.
    """
    is_table = len(getattr(values, "shape", ())) > 1
    if not _is_list(values) or (is_table and not expected) or not _starts_with_a_list(values):
        return None
    rows = _rows(values)
    for index, row in enumerate(rows):
        if not _is_list(row):
            raise InputError(
                f"Row {index} (counting from 0) is {show(row)}, but the first is a list. Give a "
                "list for every row, and [] for one with nothing in it."
            )
    sizes = np.array([len(row) for row in rows], dtype=np.intp)
    return sizes if expected or sizes.min() < sizes.max() else None


def entries(values: Any, sizes: Ints, name: str) -> Array:
    """Join lists of these sizes. A single value for a list is repeated for each of its entries."""
    own = list_sizes(values, expected=True)
    if own is None:
        column = as_column(values, name)
        same_length(**{"y_score": sizes, name: column})
        return np.repeat(column, sizes)
    same_length(**{"y_score": sizes, name: own})
    if len(wrong := np.flatnonzero(own != sizes)):
        raise InputError(
            f"In row {wrong[0]} (counting from 0), y_score has {sizes[wrong[0]]:,} entries and "
            f"{name} has {own[wrong[0]]:,}. Give one of each for every entry."
        )
    lists = [row for row in _rows(values) if len(row)]
    if lists and all(hasattr(row, "dtype") for row in lists):  # their type may be 16 bits wide
        return np.concatenate([as_column(row, name) for row in lists])
    return as_column(list(chain(*lists)), name)


def one_row_an_entry(
    inputs: Inputs, *, expected: bool, is_fresh: bool, lower_is_positive: bool
) -> Inputs:
    """Flatten lists, each of which is a unit unless others are given. Other inputs are unchanged.

    An empty list is a unit too. One row stands in for it, which no cell of a table counts.
    """
    if (sizes := list_sizes(inputs.y_score, expected=expected)) is None:
        return inputs
    if inputs.y_true is not None and sizes.min() == sizes.max():
        labels_a_row = list_sizes(inputs.y_true, expected=True)
        has_one_label = labels_a_row is None or (labels_a_row == 1).all()
        if has_one_label and (sizes[0] == 2 or (sizes[0] == 1 and inputs.columns.keys() & _BY_ROW)):
            return inputs  # one column, or the two of predict_proba
    if inputs.y_true is not None and not _starts_with_a_list(inputs.y_true):
        raise InputError("y_score has a list for each row, so y_true needs a list of labels too.")
    check_same_order(inputs.y_true, inputs.y_score)
    given = {"units": np.arange(len(sizes)), **inputs.columns}
    scores = blanks_as_nan(entries(inputs.y_score, sizes, "y_score"))
    columns = {name: entries(column, sizes, name) for name, column in given.items()}
    if inputs.y_true is None:
        return replace(inputs, y_score=scores, columns=columns)
    labels, name = entries(inputs.y_true, sizes, "y_true"), "y_true's lists, joined"
    settings, notes = dict(inputs.settings), inputs.notes
    if is_fresh:
        labels = positives_in_batch(labels, inputs.pos_label, name)
    else:
        labels, coding = as_labels(labels, inputs.pos_label, name)
        settings, notes = describe_labels(coding, inputs.pos_label)
    if len(empty := np.flatnonzero(sizes == 0)):
        columns = {name: _with_empty(name, columns[name], given[name], empty) for name in given}
        columns[IS_ENTRY] = np.arange(len(labels) + len(empty)) < len(labels)
        never = np.full(len(empty), oriented(-np.inf, lower_is_positive), dtype=np.float16)
        labels, scores = np.append(labels, np.zeros(len(empty), bool)), np.append(scores, never)
    return Inputs(labels, scores, columns, None, {**settings, "lists": True}, notes)


def decide_each(predict: Callable[[Any, Any], Any], y_score: Any, groups: Any, sizes: Ints) -> Any:
    """Decide every entry, and return the decisions in the shape of the scores."""
    scores = blanks_as_nan(entries(y_score, sizes, "y_score"))
    decisions = predict(scores, None if groups is None else entries(groups, sizes, "groups"))
    if len(getattr(y_score, "shape", ())) == 2:
        return decisions.reshape(y_score.shape)
    return np.split(decisions, sizes.cumsum()[:-1])


def _with_empty(name: str, by_entry: Array, given: Any, empty: Ints) -> Array:
    """Append a column's values for the rows that stand in for empty lists."""
    if not _starts_with_a_list(given):
        return np.append(by_entry, as_column(given, name)[empty])
    if name in ("groups", "units"):
        raise InputError(f"An empty list has no entry to give its {name}. Give one for each list.")
    return np.append(by_entry, np.repeat(by_entry[:1], len(empty)))  # any value will do


def _is_list(value: Any) -> bool:
    is_sized = isinstance(value, list | tuple) or hasattr(value, "to_pylist")
    return is_sized or len(getattr(value, "shape", ())) > 0


def _starts_with_a_list(values: Any) -> bool:
    if len(getattr(values, "shape", ())) > 1:
        return len(values.shape) == 2 and not hasattr(values, "toarray") and len(values) > 0
    first: Any = next(iter(values), None) if _is_list(values) else None
    return _is_list(first.as_py() if hasattr(first, "as_py") else first)


def _rows(values: Any) -> list[Any]:
    if len(getattr(values, "shape", ())) == 2:
        return list(as_array(values, "Each list"))
    return list(values.to_pylist() if hasattr(values, "to_pylist") else values)
