"""Reject, review or accept."""

from collections.abc import Sequence
from typing import Any

from guardband._base import options
from guardband._base.errors import InputError
from guardband._certificate.rules import Bands
from guardband._data.bins import Counted
from guardband._data.design import RandomRows
from guardband._data.requirements import Require, Shape, goals_of, objective_of
from guardband._explain.tries import cost_of_another
from guardband._result import Certificate, whole_of
from guardband._routes import bands, choice
from guardband._routes.question import Question
from guardband._tasks import arguments
from guardband._tasks.binary import writeup_of
from guardband._tasks.writeup import announced
from guardband.tables._ratio import METRICS

_CROSSED = (
    "Every threshold certified for rejecting lies beyond those certified for accepting, so the "
    "two cannot be combined. The model may not need a review band: certify with both requirements."
)


def certify_triage(
    y_true: Any,
    y_score: Any,
    require: Require,
    *,
    confidence: float = 0.9,
    pos_label: Any = None,
    data: Any = None,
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
    sides, name = sides_of(require, confidence, seed, attempts), options.model_name(model)
    lower = options.flag(lower_is_positive, "lower_is_positive")
    counted = arguments.counted(y_true, y_score, pos_label, None, data)
    return announced(answer(sides, counted, name, lower_is_positive=lower))


def sides_of(require: Require, confidence: float, seed: int, attempts: int) -> list[Question]:
    """The questions for rejecting and for accepting, each with half of δ."""
    goals, budget = goals_of(require), choice.Budget.of(confidence, attempts).for_one_of(2)
    usable = [goal for goal in goals if goal.shape is not Shape.OTHER]
    low = [goal for goal in usable if goal.tested.misses == {"fn"}]
    high = [goal for goal in usable if goal.tested.misses == {"fp"}]
    if (len(goals), len(low), len(high)) != (2, 1, 1):
        raise InputError(
            "Triage takes one requirement for accepting (precision, fpr or specificity) and one "
            'for rejecting (npv or recall), such as "precision >= 0.9" and "npv >= 0.95".'
        )
    seed = options.whole(seed, "seed")
    return [Question(g, budget, objective_of(None, g[0], METRICS), seed) for g in (low, high)]


def answer(
    sides: Sequence[Question], counted: Counted, model: str | None, *, lower_is_positive: bool
) -> Certificate:
    writeup = writeup_of(counted, lower_is_positive=lower_is_positive)
    tally, budget = writeup.oriented(counted.tallies[None]()), sides[0].budget
    routes = [choice.without_grid(side.goals, budget.level, tally.bins.totals) for side in sides]
    results = bands.narrowest(tally, routes[0], routes[1], sides[0].seed)
    names, parts = ("high", "low") if lower_is_positive else ("low", "high"), []
    for name, side, result in zip(names, sides, results, strict=True):
        why: dict[str, Any] = {}
        if result.chosen is None and result.certified.any():
            why = {"cause": "conflict", "reason": f"{_CROSSED} {cost_of_another(budget)}"}
        parts.append(writeup.of_counts(side, result, name=name, **why))
    rejecting, accepting = parts
    low, high = (accepting, rejecting) if lower_is_positive else (rejecting, accepting)
    rule = Bands(
        low=low.threshold,
        high=high.threshold,
        score_column=counted.score_column,
        lower_is_positive=lower_is_positive,
    )
    return whole_of(
        [low, high],
        rule,
        design=RandomRows(),
        task="triage",
        requirements=rejecting.requirements + accepting.requirements,
        confidence=options.confidence_of(budget.delta),
        settings=counted.settings,
        counts={**low.counts, "set_aside": max(part.counts["set_aside"] for part in parts)},
        fingerprint=tally.fingerprint,
        estimates=_estimates(rejecting, accepting) if rule.usable else {},
        notes=counted.notes,
        model=model,
    )


def _estimates(rejecting: Certificate, accepting: Certificate) -> dict[str, float | None]:
    """Each side's own metric, and the share of the rows that get each decision."""
    estimates: dict[str, float | None] = {}
    rows, rejected, accepted = rejecting.counts["rows"], 0.0, 0.0
    if rejecting.table is not None:
        rejected = rejecting.table.fn + rejecting.table.tn
    if accepting.table is not None:
        accepted = accepting.table.tp + accepting.table.fp
    for side in (rejecting, accepting):
        estimates |= list(side.estimates.items())[:1]
    shares = {"rejected": rejected, "reviewed": rows - rejected - accepted, "accepted": accepted}
    return estimates | {name: size / rows for name, size in shares.items()}
