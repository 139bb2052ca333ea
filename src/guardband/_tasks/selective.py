"""Answer or abstain."""

from typing import Any

from guardband._base import options
from guardband._base.arrays import column_names
from guardband._certificate.rules import Abstention
from guardband._data.columns import answers, checked_columns, labelled_only
from guardband._data.requirements import SELECTIVE_METRICS, Require, goals_of, objective_of
from guardband._data.scale import half_type
from guardband._result import Certificate
from guardband._routes.choice import Budget
from guardband._routes.question import Question
from guardband._tasks.declared import Declared
from guardband._tasks.writeup import Writeup, announced


def certify_selective(
    y_true: Any,
    y_score: Any,
    require: Require,
    *,
    confidence: float = 0.9,
    classes: Any = None,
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
    lower, goals = (
        options.flag(lower_is_positive, "lower_is_positive"),
        goals_of(require, SELECTIVE_METRICS),
    )
    question = Question(
        goals,
        Budget.of(confidence, attempts),
        objective_of(None, goals[0], SELECTIVE_METRICS),
        options.whole(seed, "seed"),
        design=declared.design().for_group(None),
        lower_is_positive=lower,
    )
    name, half = options.model_name(model), half_type(y_score)
    if sampled is not None and column_names(y_score) is None:
        y_true, y_score, weights = labelled_only(y_true, y_score, weights)
    right, sureness, names = answers(y_true, y_score, classes, lower_is_positive=lower)
    tally = checked_columns(right, sureness, None, None, weights, units).tally()
    writeup = Writeup(Abstention(classes=names, lower_is_positive=lower), {}, half, "selective")
    return announced(writeup.answer(question, tally, classes=names, model=name))
