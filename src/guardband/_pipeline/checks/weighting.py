"""Checks that every row had the same chance of being here, and stands for one row."""

from collections.abc import Iterator

import numpy as np

from guardband._core.errors import show
from guardband._core.types import Floats
from guardband._evidence.rates import Rates, about_scores
from guardband._evidence.sample_record import UnusedColumn
from guardband._explain.diagnosis import Refusal
from guardband._pipeline.checks.sample import Sample, counted_by
from guardband._stats import dependence

_ROUNDING = 0.2  # of a logarithm: weights within a tenth of the declared ones agree with them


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
    design = sample.design
    is_settled = design.chances is not None or design.prevalence is not None
    for column in sample.unused("count") + ([] if is_settled else sample.unused("weight")):
        if not (column.is_plain or _behaves_as_named(column, sample)):
            continue
        values = column.values if column.kind == "count" else _residual_weights(column, sample)
        for outcome in _outcomes_that_count(sample):
            known = np.isfinite(outcome) & np.isfinite(values)
            if dependence.are_related(values[known], outcome[known]):
                return Refusal("unused_column", _reason(column, sample))
    return None


def _behaves_as_named(column: UnusedColumn, sample: Sample) -> bool:
    """Sampling weights follow from the label and the score. Counts are one for each such pair."""
    rows = sample.record.some_rows
    assert rows is not None
    scores = sample.best(rows.scores)
    labels = np.zeros(len(scores), dtype=bool) if rows.labels is None else rows.labels[:, 0]
    order = np.lexsort((np.random.default_rng(0).random(len(scores)), scores, labels))
    if column.kind == "weight":
        return dependence.follows_the_order(column.values[order])
    groups = np.zeros(len(scores)) if rows.groups is None else rows.groups
    are_distinct = np.unique([scores, labels, groups], axis=1).shape[1] == len(scores)
    in_both = len(np.intersect1d(scores[labels], scores[~labels]))
    return bool(are_distinct and in_both > max(min(labels.sum(), (~labels).sum()) / 4, 2))


def _residual_weights(column: UnusedColumn, sample: Sample) -> Floats:
    """Return what is left of a column of weights or chances once declared rates explain it."""
    rows, text = sample.record.some_rows, sample.design.sampled
    assert rows is not None
    if text is None:
        return column.values
    if rows.labels is None or rows.scores.shape[1] > 1:
        return np.zeros(len(column.values))
    rates = Rates.parse(about_scores(text) if sample.are_decisions else text)
    with np.errstate(divide="ignore", invalid="ignore"):
        given, declared = np.log(
            [column.values, rates.of_rows(rows.labels[:, 0], rows.scores[:, 0])]
        )
        left = min(given - declared, given + declared, key=lambda each: float(np.nanstd(each)))
        return np.asarray(np.round((left - np.nanmedian(left)) / _ROUNDING))


def dismissal(column: UnusedColumn, condition: str) -> str:
    return f"If {condition}, name {show(column.name)} with --unused (unused=)."


def _outcomes_that_count(sample: Sample) -> Iterator[Floats]:
    """Under one threshold, precision depends only on the labels of the rows that it flags."""
    rows, cert = sample.record.some_rows, sample.cert
    assert rows is not None
    is_simple = rows.scores.shape[1] == 1 and all(goal.is_ranked for goal in sample.goals or ())
    if cert is None or rows.labels is None or not (is_simple and cert.threshold is not None):
        yield from sample.outcomes()
        return
    for goal in sample.goals or ():
        yield np.where(counted_by(cert, goal, rows.scores[:, 0]), rows.labels[:, 0], np.nan)


def _reason(column: UnusedColumn, sample: Sample) -> str:
    if column.kind == "count":
        meaning, remedy = "how many rows each stands for", "Repeat each row that many times."
        if sample.takes("counts"):
            remedy = "To use it, name it with --count (counts=)."
    else:
        meaning, remedy = "each row's chance of being sampled", "Use a plain random sample."
        if sample.can_declare_rates:
            remedy = (
                "With --sampled (sampled=), give the rates at which rows were kept. Or give it "
                "a column of chances, and the least possible with --lowest-rate (lowest_rate=)."
            )
        if sample.design.sampled is not None:
            remedy = f"It disagrees with the declared rates. {remedy}"
    return (
        f"The column {show(column.name)} seems to give {meaning}, and the answer would differ if "
        f"it were used. {remedy} {dismissal(column, 'it says nothing about the sampling')}"
    )
