"""Answer or abstain."""

from typing import Any

from guardband._base import options
from guardband._certificate.rules import Abstention
from guardband._data.bins import tally_of
from guardband._data.columns import answers
from guardband._data.requirements import SELECTIVE_METRICS, Require, goals_of, objective_of
from guardband._result import Certificate
from guardband._tasks.question import Question


def certify_selective(
    y_true: Any,
    y_score: Any,
    require: Require,
    *,
    confidence: float = 0.9,
    classes: Any = None,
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
    question, name = question_of(require, confidence, seed), options.model_name(model)
    right, sureness, names = answers(y_true, y_score, classes)
    result = question.test(tally_of(right, sureness))
    rule = Abstention(threshold=result.chosen, classes=names)
    return question.certificate(result, rule, {}, classes=names, model=name)


def question_of(require: Require, confidence: float, seed: int) -> Question:
    goals = goals_of(require, SELECTIVE_METRICS)
    objective = objective_of(None, goals[0], SELECTIVE_METRICS)
    delta, seed = options.delta_of(confidence), options.whole(seed, "seed")
    return Question(goals, delta, objective, seed, task="selective")
