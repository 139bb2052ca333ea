"""Reject, review or accept."""

from typing import Any

from guardband._core.requirements import Require
from guardband._pipeline.certificate import Certificate
from guardband._pipeline.run import certify_call
from guardband._tasks.triage.task import TriageTask

TASK = TriageTask()


def certify_triage(
    y_true: Any,
    y_score: Any,
    require: Require,
    *,
    confidence: float = 0.9,
    pos_label: Any = None,
    data: Any = None,
    sampled: Any = None,
    lowest_rate: float | None = None,
    prevalence: Any = None,
    weights: Any = None,
    units: Any = None,
    cap: float | None = None,
    counts: Any = None,
    unused: Any = None,
    lower_is_positive: bool = False,
    attempts: int = 1,
    seed: int = 0,
    model: str | None = None,
) -> Certificate:
    """Find ``low <= high``: reject below ``low``, accept from ``high``, review as little as can be.

    ``require`` has one requirement for accepting (precision, false-positive rate or specificity)
    and one for rejecting (NPV or recall, where a reviewed positive counts as found). Both hold
    together at the stated confidence. A side that cannot be certified has the threshold None, and
    its rows go to review. The other arguments are as for `certify`. With ``lower_is_positive``,
    rows up to ``low`` are accepted, and those above ``high`` rejected.

    A third requirement such as ``"reviewed <= 0.3"`` caps the share that goes to review.

    Returns
    -------
    Certificate
        With ``thresholds`` as ``(low, high)``, and a certificate for each side in ``parts``.

    References
    ----------
    "Groups, labels and triage" in docs/mathematics.md.

    Examples
    --------
    >>> labels = [0] * 100 + [0, 1] * 20 + [1] * 100
    >>> scores = [0.1] * 100 + [0.5] * 40 + [0.9] * 100
    >>> certify_triage(labels, scores, ["precision >= 0.9", "npv >= 0.9"]).thresholds
    (0.3, 0.7)
    """
    return certify_call(TASK, locals())
