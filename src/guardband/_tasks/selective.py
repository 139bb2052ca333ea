"""Answer or abstain."""

from dataclasses import replace
from typing import Any

import numpy as np

from guardband._base import options
from guardband._base.arrays import column_names, same_length
from guardband._base.errors import InputError
from guardband._base.labels import as_groups
from guardband._base.types import Ints
from guardband._certificate.rules import Abstention, ByClass
from guardband._data.columns import (
    Columns,
    answers,
    check_group_count,
    checked_columns,
    labelled_only,
)
from guardband._data.requirements import SELECTIVE_METRICS, Require, goals_of, objective_of
from guardband._data.scale import half_type
from guardband._result import Certificate, withheld
from guardband._routes.choice import Budget
from guardband._routes.question import Question
from guardband._tasks import binary
from guardband._tasks.declared import Declared
from guardband._tasks.writeup import Writeup, announced


def certify_selective(
    y_true: Any,
    y_score: Any,
    require: Require,
    *,
    confidence: float = 0.9,
    classes: Any = None,
    groups: Any = None,
    sampled: str | None = None,
    prevalence: Any = None,
    weights: Any = None,
    units: Any = None,
    cap: float | None = None,
    lower_is_positive: bool = False,
    attempts: int = 1,
    seed: int = 0,
    model: str | None = None,
) -> Certificate:
    """Accept as many answers as possible while accuracy among them meets the target.

    Pass class labels with rows × classes scores, where the answer is the top class and its score
    the confidence. Or pass whether each answer was right, with one confidence a row. ``require``
    may name ``accuracy`` or ``error`` among accepted answers, and the share ``accepted``.

    With class scores, a requirement on ``precision`` routes: each predicted class gets a threshold
    of its own, and the rows of one that cannot be certified all go to a person.

    ``classes`` lists the class of each score column. Without it, those are a frame's column names,
    the positions 0, 1, ..., or the sorted labels. The guarantee and the rest are as for `certify`.

    Returns
    -------
    Certificate
        Whose ``predict`` says which answers to accept.

    References
    ----------
    "The rank walk" in docs/mathematics.md.

    Examples
    --------
    >>> right, sure = [True] * 200 + [False] * 40, [0.9] * 200 + [0.4] * 40
    >>> certify_selective(right, sure, "accuracy >= 0.95").predict([0.95, 0.3]).tolist()
    [True, False]
    """
    declared = Declared(
        sampled=sampled, prevalence=prevalence, weights=weights, units=units, cap=cap
    )
    lower = options.flag(lower_is_positive, "lower_is_positive")
    goals = goals_of(require, SELECTIVE_METRICS)
    question = Question(
        goals,
        Budget.of(confidence, attempts),
        objective_of(None, goals[0], SELECTIVE_METRICS),
        options.whole(seed, "seed"),
        design=declared.design(),
        lower_is_positive=lower,
    )
    name, half = options.model_name(model), half_type(y_score)
    if sampled is not None and column_names(y_score) is None:
        y_true, y_score, weights, groups = labelled_only(y_true, y_score, weights, groups)
    right, sureness, names = answers(y_true, y_score, classes, lower_is_positive=lower)
    columns = checked_columns(right, sureness, None, groups, weights, units)
    rule = Abstention(classes=names, lower_is_positive=lower)
    writeup = Writeup(rule, {}, half, "selective")
    if all(goal.requirement.metric != "precision" for goal in goals):
        return announced(
            binary.answered(question, columns.counted(), writeup, classes=names, model=name)
        )
    if not names or prevalence is not None:
        raise InputError(
            "Precision in each predicted class needs a score for each class, and takes no "
            "prevalence. With one confidence a row, require accuracy, and give the predicted class "
            "as the group."
        )
    return announced(
        _routed(question, columns, rule.best(rule.class_scores(y_score))[0], writeup, name)
    )


def _routed(
    question: Question, columns: Columns, answer: Ints, writeup: Writeup, model: str | None
) -> Certificate:
    """Given each row's predicted class, each class is an independent sample, as a group is."""
    assert isinstance(writeup.rule, Abstention)
    classes = writeup.rule.classes
    names, part_of = list(classes), answer
    groups: list[Any] = []
    if columns.groups is not None:
        groups, codes = as_groups(columns.groups)
        same_length(y_true=answer, groups=codes)
        names = [f"{group}: {each}" for group in groups for each in classes]
        part_of = codes * len(classes) + answer
    check_group_count(len(names))
    each = replace(question, budget=question.budget.for_one_of(len(names)))
    parts = []
    for position, name in enumerate(names):
        rows = np.flatnonzero(part_of == position)
        if len(rows):
            parts.append(writeup.answer(each, columns.take(rows).tally(), name=name, warnings=()))
        else:  # any row will do for the form of a refusal
            some = writeup.answer(each, columns.take(np.arange(1)).tally(), name=name)
            none = withheld(some, "missing_class", "It is never the predicted class on these rows.")
            parts.append(replace(none, counts=dict.fromkeys(some.counts, 0), score_range=None))
    rule = ByClass(
        names=tuple(names),
        thresholds=tuple(part.threshold for part in parts),
        classes=classes,
        groups=tuple(groups),
        lower_is_positive=question.lower_is_positive,
    )
    cert = binary.of_groups(parts, question, rule, classes=classes, model=model)
    if not rule.usable or question.weighing is not None:
        return cert
    right, wrong = (sum(getattr(p.table, cell) for p in parts if p.table) for cell in ("tp", "fp"))
    return replace(
        cert,
        estimates={"accuracy": right / (right + wrong), "accepted": (right + wrong) / len(answer)},
    )
