"""Answer or abstain, and routing by the predicted class."""

from typing import Any

from guardband._core.requirements import Require
from guardband._pipeline.certificate import Certificate
from guardband._pipeline.run import certify_call
from guardband._tasks.selective.task import SelectiveTask

TASK = SelectiveTask()


def certify_selective(
    y_true: Any,
    y_score: Any,
    require: Require,
    *,
    confidence: float = 0.9,
    classes: Any = None,
    groups: Any = None,
    sampled: Any = None,
    lowest_rate: float | None = None,
    prevalence: Any = None,
    weights: Any = None,
    units: Any = None,
    cap: float | None = None,
    counts: Any = None,
    lower_is_positive: bool = False,
    attempts: int = 1,
    seed: int = 0,
    model: str | None = None,
) -> Certificate:
    """Accept as many answers as possible while accuracy among them meets the target.

    Pass class labels with rows × classes scores, where the answer is the top class and its score
    the confidence. Or pass whether each answer was right, with one confidence a row. ``require``
    may name ``accuracy`` or ``error`` among accepted answers, and the share ``accepted``.

    For regression, pass the size of each error with a ``cap``, the most that one counts for.
    ``"error <= 30"`` is then about the mean error among accepted answers.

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
    return certify_call(TASK, locals())
