"""Coverage: the word for recall where each row has one true class."""

from dataclasses import replace

import numpy as np

from guardband._core.errors import InputError
from guardband._core.requirements import Goal
from guardband._tasks.multilabel.counts import SetSummary

COVERAGE = "coverage"


def as_recall(goal: Goal) -> Goal:
    """Turn a goal on coverage into one on recall that keeps the caller's word."""
    asked = goal.requirement
    if asked.each.metric != COVERAGE:
        return goal
    renamed = replace(asked, metric=asked.metric.replace(COVERAGE, "recall"))
    return replace(goal, requirement=renamed, term=COVERAGE)


def check_one_class_a_row(summary: SetSummary) -> None:
    """Raise unless recall is coverage. A row whose class is marked as ignored has no label."""
    if summary.has_images or (summary.class_axis and summary.class_axis.background is not None):
        raise InputError("Coverage is for one class a row, with no background. Ask for recall.")
    if not summary.one_class_a_row and len(rows := np.flatnonzero(summary.positives != 1)):
        raise InputError(
            f"Coverage is for one true class a row, but row {rows[0]} has "
            f"{summary.positives[rows[0]]}. Ask for recall, the share of a row's labels in its set."
        )
