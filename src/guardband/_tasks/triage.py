"""Reject, review or accept."""

from collections.abc import Sequence
from typing import Any

from guardband._base import options
from guardband._base.errors import InputError
from guardband._certificate.rules import Bands, Threshold
from guardband._data.bins import Counted
from guardband._data.design import RandomRows
from guardband._data.requirements import Require, Shape, goals_of, objective_of
from guardband._result import Certificate, whole_of
from guardband._routes import bands, choice
from guardband._tasks import arguments
from guardband._tasks.question import Question
from guardband.tables._ratio import METRICS

_CROSSED = (
    "Every threshold certified for rejecting lies above those certified for accepting, so the two "
    "cannot be combined. The model may not need a review band: try certify with both requirements."
)


def certify_triage(
    y_true: Any,
    y_score: Any,
    require: Require,
    *,
    confidence: float = 0.9,
    pos_label: Any = None,
    data: Any = None,
    seed: int = 0,
    model: str | None = None,
) -> Certificate:
    """Find ``low <= high``: reject below ``low``, accept from ``high``, review as little as can be.

    ``require`` has one requirement for accepting (precision, false-positive rate or specificity)
    and one for rejecting (NPV or recall, where a reviewed positive counts as found). Both hold
    together at the stated confidence. A side that cannot be certified has the threshold None, and
    its rows go to review. The other arguments are as for `certify`.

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
    sides, name = sides_of(require, confidence, seed), options.model_name(model)
    return answer(sides, arguments.counted(y_true, y_score, pos_label, None, data), name)


def sides_of(require: Require, confidence: float, seed: int) -> list[Question]:
    """The questions for the low and the high side, each with half of δ."""
    goals, delta = goals_of(require), choice.share(options.delta_of(confidence), 2)
    usable = [goal for goal in goals if goal.shape is not Shape.OTHER]
    low = [goal for goal in usable if goal.tested.misses == {"fn"}]
    high = [goal for goal in usable if goal.tested.misses == {"fp"}]
    if (len(goals), len(low), len(high)) != (2, 1, 1):
        raise InputError(
            "Triage takes one requirement for accepting (precision, fpr or specificity) and one "
            'for rejecting (npv or recall), such as "precision >= 0.9" and "npv >= 0.95".'
        )
    seed = options.whole(seed, "seed")
    return [Question(g, delta, objective_of(None, g[0], METRICS), seed) for g in (low, high)]


def answer(sides: Sequence[Question], counted: Counted, model: str | None) -> Certificate:
    tally = counted.tallies[None]()
    rejecting, accepting = (
        choice.without_grid(side.goals, side.delta, tally.bins.totals) for side in sides
    )
    results = bands.narrowest(tally, rejecting, accepting, sides[0].seed)
    parts = []
    for name, side, result in zip(("low", "high"), sides, results, strict=True):
        why: dict[str, Any] = {}
        if result.chosen is None and result.certified.any():
            why = {"cause": "conflict", "reason": _CROSSED}
        rule = Threshold(threshold=result.chosen, score_column=counted.score_column)
        parts.append(side.certificate(result, rule, counted.settings, name=name, **why))
    low, high = (part.table for part in parts)
    rejected, accepted = low.fn + low.tn if low else 0, high.tp + high.fp if high else 0
    shares = {"rejected": rejected, "reviewed": tally.rows - rejected - accepted}
    estimates = {name: rows / tally.rows for name, rows in {**shares, "accepted": accepted}.items()}
    promised = {k: v for part in parts for k, v in list(part.estimates.items())[:1]}
    return whole_of(
        parts,
        Bands(low=parts[0].threshold, high=parts[1].threshold, score_column=counted.score_column),
        design=RandomRows(),
        task="triage",
        requirements=parts[0].requirements + parts[1].requirements,
        confidence=options.confidence_of(2 * sides[0].delta),
        settings=counted.settings,
        counts={**parts[0].counts, "set_aside": max(part.counts["set_aside"] for part in parts)},
        fingerprint=tally.fingerprint,
        estimates=promised | estimates if low or high else {},
        notes=counted.notes,
        model=model,
    )
