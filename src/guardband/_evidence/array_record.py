"""The record of a sample that is held in memory."""

from dataclasses import replace
from typing import Any

import numpy as np

from guardband._core.arrays import as_array, as_column, column_names
from guardband._core.errors import InputError
from guardband._core.labels import as_labels, factorize
from guardband._core.types import Floats, Ints
from guardband._evidence.chances import as_chances
from guardband._evidence.rows import has_label
from guardband._evidence.sample_record import (
    COMPARED_COLUMNS,
    Labelling,
    SampleRecord,
    SomeRows,
    rows_to_look_at,
)
from guardband._evidence.source import Inputs


def record_of(inputs: Inputs) -> SampleRecord:
    """Describe rows that a task has accepted. Masks and the caller's own losses show nothing."""
    if (scores := _score_table(inputs)) is None:
        return SampleRecord()
    first = SomeRows(scores[: rows_to_look_at(len(scores)), :COMPARED_COLUMNS].astype(np.float64))
    record = SampleRecord(some_rows=first, has_counts="counts" in inputs.columns)
    if len(shape := _shape_of(inputs.y_true)) == 2 and shape[1] == scores.shape[1] + 1:
        return replace(record, labelling=_labelling_of_tiers(inputs, scores))
    if scores.shape[1] > 2 or len(shape) != 1:
        return record
    return replace(record, labelling=_labelling(inputs, scores))


def _shape_of(labels: Any) -> tuple[int, ...]:
    try:
        return tuple(np.shape(labels))
    except ValueError:  # lists of tags, which differ in length
        return ()


def _score_table(inputs: Inputs) -> Floats | None:
    given = inputs.y_score
    is_list = isinstance(given, list | tuple) and len(given) > 0 and np.ndim(given[0]) < 2
    if not (is_list or column_names(given) or 1 <= len(getattr(given, "shape", ())) <= 2):
        return None
    try:
        scores = as_array(given, "y_score")
    except InputError:  # sets whose rows differ in length
        return None
    return scores.reshape(len(scores), -1) if scores.size and scores.dtype.kind in "biuf" else None


def _labelling(inputs: Inputs, scores: Floats) -> Labelling | None:
    labelled = has_label(inputs.y_true)
    if labelled.all():
        return None
    positive = None
    if scores.shape[1] == 1:
        positive, labels = labelled.copy(), as_column(inputs.y_true, "y_true")[labelled]
        positive[labelled] = as_labels(labels, inputs.pos_label, complete=False)[0]
    names, groups = _factorized(inputs, "groups") or ([], np.zeros(len(scores), dtype=np.intp))
    units = _factorized(inputs, "units")
    # Of the two columns of predict_proba, sampled is about the second.
    last = scores[:, -1:].astype(np.float64)
    known = ~np.isnan(last[:, 0])
    own = units and units[1], _chances(inputs)
    return Labelling(last, labelled, positive, names, groups, *own).of_rows(known)


def _labelling_of_tiers(inputs: Inputs, scores: Floats) -> Labelling | None:
    """The last tier has a result and no confidence. Labels go by the first tier's confidence."""
    labelled = np.any([has_label(tier) for tier in as_array(inputs.y_true, "y_true").T], axis=0)
    if labelled.all() or np.isnan(scores[:, 0]).any():
        return None
    one_group = np.zeros(len(scores), dtype=np.intp)
    return Labelling(scores[:, :1], labelled, None, [], one_group, chances=_chances(inputs))


def _chances(inputs: Inputs) -> Floats | None:
    column = inputs.columns.get("chances")
    return None if column is None else as_chances(column)


def _factorized(inputs: Inputs, option: str) -> tuple[list[object], Ints] | None:
    column = inputs.columns.get(option)
    return None if column is None else factorize(as_column(column, option), option)
