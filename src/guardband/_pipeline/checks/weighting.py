"""Checks that every row had the same chance of being here, and stands for one row."""

from collections.abc import Iterator

import numpy as np

from guardband._core.errors import show
from guardband._core.types import Floats
from guardband._evidence.sample_record import UnusedColumn
from guardband._explain.diagnosis import Refusal
from guardband._pipeline.checks.sample import Sample, counted_by
from guardband._stats import dependence


def chosen_by_a_study(sample: Sample) -> Refusal | None:
    for column in sample.unused("study"):
        return Refusal(
            "biased_labels",
            f"The column {show(column.name)} shows that a study chose these rows, so they are no "
            "random sample. The study itself certifies them: run guardband sample with its state, "
            "or call Study.certificate.",
        )
    return None


def unused_weights(sample: Sample) -> Refusal | None:
    is_declared = sample.design.is_sampled or sample.design.prevalence is not None
    for column in sample.unused("count") + ([] if is_declared else sample.unused("weight")):
        for outcome in _outcomes_that_count(sample):
            known = np.isfinite(outcome) & np.isfinite(column.values)
            if dependence.are_related(column.values[known], outcome[known]):
                return Refusal("unused_column", _about(column, sample))
    return None


def dismissal(column: UnusedColumn, condition: str) -> str:
    return f"If {condition}, name {show(column.name)} with --unused (unused=)."


def _outcomes_that_count(sample: Sample) -> Iterator[Floats]:
    """Under one threshold, precision depends only on the labels of the rows that it flags."""
    rows, cert = sample.record.first_rows, sample.cert
    assert rows is not None
    is_simple = rows.scores.shape[1] == 1 and all(goal.is_ranked for goal in sample.goals or ())
    if cert is None or rows.labels is None or not (is_simple and cert.threshold is not None):
        yield from sample.outcomes()
        return
    for goal in sample.goals or ():
        yield np.where(counted_by(cert, goal, rows.scores[:, 0]), rows.labels[:, 0], np.nan)


def _about(column: UnusedColumn, sample: Sample) -> str:
    if column.kind == "count":
        meaning, remedy = "how many rows each stands for", "Repeat each row that many times."
        if sample.takes("counts"):
            remedy = "To use it, name it with --count (counts=)."
    else:
        meaning, remedy = "each row's chance of being sampled", "Use a plain random sample."
        if sample.takes("sampled"):
            remedy = (
                "With --sampled (sampled=), give the rates at which rows were kept. Or give it "
                "a column of chances, and the least possible with --lowest-rate (lowest_rate=)."
            )
    return (
        f"The column {show(column.name)} seems to give {meaning}, and the answer would differ if "
        f"it were used. {remedy} {dismissal(column, 'it says nothing about the sampling')}"
    )
