"""Several models in turn, with a promise about the answers of the whole system."""

from typing import Any

from guardband._core.requirements import Require
from guardband._pipeline.certificate import Certificate
from guardband._pipeline.run import certify_call
from guardband._tasks.cascade.task import CascadeTask

TASK = CascadeTask()


def certify_cascade(
    right: Any,
    sure: Any,
    require: Require,
    *,
    costs: Any = None,
    confidence: float = 0.9,
    sampled: Any = None,
    lowest_rate: float | None = None,
    weights: Any = None,
    units: Any = None,
    cap: float | None = None,
    fwer: str | None = None,
    lower_is_positive: bool = False,
    attempts: int = 1,
    seed: int = 0,
    model: str | None = None,
) -> Certificate:
    """Find when each tier should answer, so that overall accuracy meets the target at least cost.

    A row goes from tier to tier until one is sure enough, and the last answers whatever is left.
    The promise covers every row, the last tier's errors included. It is otherwise as for `certify`.

    Parameters
    ----------
    right, sure
        Rows × tiers of whether each answer was right, and of the confidence of each tier but the
        last. Where the last tier's answers are taken as the truth, leave it out of ``right`` too,
        and require ``agreement`` with it. A row whose confidence is NaN goes on to the next tier.
        The columns of two frames are paired by the tier in their names.
    require
        Such as ``"accuracy >= 0.85"``, ``"error <= 0.1"`` or ``"agreement >= 0.95"``.
    costs
        For each tier, or rows × tiers. A row pays for each tier that it reaches. By default each
        tier costs ten times the one before.
    sampled, lowest_rate, weights, cap
        As for `certify`. A clause on scores is about the first tier's confidence, and none may
        name right or wrong answers. A row with no result at all is one that was not sampled.
    units
        What each row belongs to, such as the question that it is one run of. With no ``cap``, each
        unit weighs the same.
    fwer
        Two tiers are tested from sending everything on, so the last must pass alone. Where it is
        not safely above the target, pass ``"pilot"``, as three or more tiers always do.
    confidence, lower_is_positive, attempts, seed, model
        As for `certify`.

    Returns
    -------
    Certificate
        With ``thresholds`` for each tier but the last, None for one that is skipped. Its
        ``predict`` gives the answering tier, from 0.

    References
    ----------
    "Cascades" in docs/mathematics.md.

    Examples
    --------
    >>> right = [[True, True]] * 300 + [[False, True]] * 100
    >>> cert = certify_cascade(right, [0.9] * 300 + [0.3] * 100, "accuracy >= 0.95", costs=[1, 20])
    >>> cert.thresholds, cert.predict([0.8, 0.2]).tolist()
    ((0.6,), [0, 1])
    """
    return certify_call(TASK, locals())
