"""Reject, review or accept."""

from collections.abc import Sequence
from dataclasses import replace
from typing import Any

from guardband._base import options
from guardband._base.errors import InputError
from guardband._certificate.rules import Bands, Threshold
from guardband._data.bins import Counted
from guardband._data.design import Design, RandomRows
from guardband._data.requirements import (
    Require,
    Requirement,
    Shape,
    goals_of,
    listed,
    objective_of,
    parsed,
)
from guardband._explain.tries import cost_of_another
from guardband._result import Certificate, whole_of, withheld
from guardband._routes import bands, choice
from guardband._routes.question import Question
from guardband._tasks import arguments
from guardband._tasks.binary import writeup_of
from guardband._tasks.declared import Declared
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
    require = listed(require)
    declared = Declared(
        sampled=sampled, prevalence=prevalence, weights=weights, units=units, cap=cap
    )
    lower = options.flag(lower_is_positive, "lower_is_positive")
    name = options.model_name(model)
    sides = sides_of(require, confidence, seed, attempts, declared.design(), lower)
    most_reviewed = cap_in(require)
    counted = arguments.counted(
        y_true, y_score, pos_label, None, data, declared, lower_is_positive=lower
    )
    return announced(answer(sides, counted, name, most_reviewed))


def cap_in(require: Require) -> Requirement | None:
    """The cap on the share reviewed, if there is one."""
    caps = [each for each in map(parsed, listed(require)) if each.metric == "reviewed"]
    if len(caps) > 1 or (caps and caps[0].direction != "<="):
        raise InputError('Triage takes one cap on the share reviewed, such as "reviewed <= 0.3".')
    if caps:
        options.share(caps[0].target, "The cap on the share reviewed")
    return caps[0] if caps else None


def sides_of(
    require: Require,
    confidence: float,
    seed: int,
    attempts: int,
    design: Design,
    lower_is_positive: bool,
) -> list[Question]:
    """The questions for rejecting and for accepting, each with half of δ."""
    goals = goals_of([each for each in listed(require) if parsed(each).metric != "reviewed"])
    capped = cap_in(require) is not None
    if capped and design != RandomRows():
        raise InputError("A cap on the share reviewed is proved only for a plain random sample.")
    budget = choice.for_sides(choice.Budget.of(confidence, attempts), capped=capped)
    usable = [goal for goal in goals if goal.shape is not Shape.OTHER]
    low = [goal for goal in usable if goal.tested.misses == {"fn"}]
    high = [goal for goal in usable if goal.tested.misses == {"fp"}]
    if (len(goals), len(low), len(high)) != (2, 1, 1):
        raise InputError(
            "Triage takes one requirement for accepting (precision, fpr or specificity) and one "
            'for rejecting (npv or recall), such as "precision >= 0.9" and "npv >= 0.95".'
        )
    seed = options.whole(seed, "seed")
    return [
        Question(
            g,
            budget,
            objective_of(None, g[0], METRICS),
            seed,
            None,
            design.for_group(None),
            lower_is_positive,
        )
        for g in (low, high)
    ]


def answer(
    sides: Sequence[Question], counted: Counted, model: str | None, cap: Requirement | None
) -> Certificate:
    writeup = writeup_of(sides[0], counted)
    lower_is_positive = sides[0].lower_is_positive
    tally = writeup.oriented(counted.tallies[None]())
    budget = sides[0].budget
    if sides[0].weighing is None:
        routes = [
            choice.without_grid(side.goals, budget.level, tally.bins.totals) for side in sides
        ]
        results = bands.narrowest(tally, routes[0], routes[1], sides[0].seed)
    else:
        results = bands.narrowest_of(sides[0].test(tally), sides[1].test(tally))
    names = ("high", "low") if lower_is_positive else ("low", "high")
    parts = []
    for name, side, result in zip(names, sides, results, strict=True):
        why: dict[str, Any] = {}
        if result.chosen is None and result.certified.any():
            why = {"cause": "conflict", "reason": f"{_CROSSED} {cost_of_another(budget)}"}
        parts.append(writeup.of_counts(side, result, name=name, **why))
    cert = of_sides(parts, sides[0], notes=counted.notes, model=model)
    if cap is None:
        return cert
    cert = replace(cert, requirements=(*cert.requirements, cap))
    level = budget.level_of_the_cap
    share, rows = cert.estimates.get("reviewed") or 0.0, tally.rows
    if not cert.certified or bands.reviews_at_most(round(share * rows), rows, cap.target, level):
        return cert
    reason = (
        f"The narrowest certified band holds {share:.1%} of these rows (an estimate), which does "
        f"not show {cap}. Raise that cap, relax a side, or label more rows. "
        f"{cost_of_another(budget)}"
    )
    return withheld(cert, "conflict", reason)


def of_sides(parts: Sequence[Certificate], question: Question, **fields: Any) -> Certificate:
    """From the certificates for rejecting and for accepting."""
    rejecting, accepting = parts
    each = rejecting.rule
    assert isinstance(each, Threshold)
    low, high = (accepting, rejecting) if each.lower_is_positive else (rejecting, accepting)
    rule = Bands(
        low=low.threshold,
        high=high.threshold,
        score_column=each.score_column,
        lower_is_positive=each.lower_is_positive,
        blank_is_negative=each.blank_is_negative,
    )
    return whole_of(
        [low, high],
        rule,
        design=question.design,
        task="triage",
        requirements=rejecting.requirements + accepting.requirements,
        confidence=options.confidence_of(question.budget.delta),
        settings={key: value for key, value in low.settings.items() if key != "maximize"},
        counts={**low.counts, "set_aside": max(part.counts["set_aside"] for part in parts)},
        fingerprint=low.fingerprint,
        estimates=_estimates(parts) if rule.usable else {},
        **fields,
    )


def _estimates(sides: Sequence[Certificate]) -> dict[str, float | None]:
    """Each side's own metric, and the share of the rows that get each decision."""
    estimates: dict[str, float | None] = {}
    flagged = [1.0, 0.0]  # by a side that has no rule: it rejects nothing, or accepts nothing
    for index, side in enumerate(sides):
        estimates |= list(side.estimates.items())[:1]
        if side.certified:
            if (share := side.estimates.get("flagged")) is None:
                return estimates
            flagged[index] = share
    not_rejected, accepted = flagged
    return estimates | {
        "rejected": 1 - not_rejected,
        "reviewed": not_rejected - accepted,
        "accepted": accepted,
    }
