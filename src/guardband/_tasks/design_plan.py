"""A plan for rows under a design, by the calculation behind a refusal's hint."""

import math
from collections.abc import Sequence
from dataclasses import replace

import numpy as np

from guardband._base.errors import InputError
from guardband._data.bins import Bins, Tally
from guardband._data.requirements import Goal, goals_of
from guardband._data.weighed_evidence import weighed
from guardband._data.weighing import Weighed
from guardband._explain import populations
from guardband._explain.forecast import default_keep
from guardband._explain.plan import Plan
from guardband._explain.weighed_reasons import units_needed
from guardband._routes.question import Question
from guardband._stats.binomial import first_true

_MANY = 10**8  # rows, so that expected counts lose nothing by being whole


def assumed_sample(question: Question, prevalence: float, auc: float) -> Tally:
    """What sampling keeps of normal scores, once those are read as calibrated probabilities."""
    assert question.weighing is not None
    if question.weighing.has_amounts or question.weighing.by_unit:
        raise InputError("A plan for weights or units needs a pilot that has them.")
    curve = populations.binormal(prevalence, min(auc, 1 - 1e-12))
    positives, negatives = curve.positives[0], curve.negatives[0]
    with np.errstate(invalid="ignore"):
        scores = positives / (positives + negatives)
    falling = scores < np.fmin.accumulate(np.append(np.inf, scores[:-1]))
    scores, rates = scores[falling], question.weighing.rates
    kept = [
        np.round(_MANY * shares[falling] * np.array(by_band)[rates.bands(scores)]).astype(np.int64)
        for shares, by_band in ((positives, rates.positives), (negatives, rates.negatives))
    ]
    return Tally.exact(Bins(scores, scores, *kept).take(kept[0] + kept[1] > 0))


def planned(
    result: Plan, tally: Tally, question: Question, keep: Sequence[Goal] | None, *, is_pilot: bool
) -> Plan:
    weighing = question.weighing
    assert weighing is not None
    units = weighed(tally.exact_at(np.array(weighing.rates.edges)), weighing)
    bins = units.weighted
    total = sum(bins.totals)
    curve = populations.Populations(bins.positives[None] / total, bins.negatives[None] / total)
    kept = default_keep(curve, question) if keep is None else keep
    needed = units_needed(units, question, result.chance, kept)
    model = f"the pilot's {units.units:,}, drawn in the same way"
    if not is_pilot:
        model = f"normal scores with an AUC of {result.auc:.4g}, given as calibrated probabilities"
    result = replace(
        result,
        noun="units" if weighing.by_unit else "sampled rows",
        prevalence=bins.totals[0] / total if is_pilot else result.prevalence,
        assumption=f"{model}, and they rest on the normal approximation.",
        keep=tuple(goal.requirement for goal in kept),
        rows=needed.middle,
        rows_range=(needed.low, needed.high) if is_pilot and needed.low else None,
    )
    if needed.middle is None:
        reason = "the pilot does not show whether the target is within reach."
        if not is_pilot:
            reason = (
                "no threshold on the assumed curve can be shown to meet this from rows sampled so."
            )
        result = replace(result, possible=is_pilot, reason=reason)
    else:
        chances = [0.2, 0.35, 0.5, 0.65, 0.8, 0.9, 0.95]
        sizes = [units_needed(units, question, chance, kept).middle or 0 for chance in chances]
        result = replace(result, chances=tuple(zip(sizes, chances, strict=True)))
    return (
        result if result.n is None else _at_n(result, result.n, units, question, kept, keep or ())
    )


def _at_n(
    result: Plan,
    n: int,
    units: Weighed,
    question: Question,
    kept: Sequence[Goal],
    given: Sequence[Goal],
) -> Plan:
    def falls_short(asked: Question, chance: float, keep: Sequence[Goal]) -> bool:
        return (units_needed(units, asked, chance, keep).middle or math.inf) > n

    first, *others = question.goals

    def harder(step: int) -> Question:
        """The first target, whose slack falls evenly in its log-odds from step 0 to 1,000."""
        slack = float(f"{1 / (1 + math.exp(-7 + 0.019 * step)):.3g}")
        target = round(1 - slack, 12) if first.requirement.direction == ">=" else slack
        return replace(
            question, goals=[*goals_of(replace(first.requirement, target=target)), *others]
        )

    percent = first_true(lambda p: falls_short(question, p / 100, kept), 0, 100) - 1
    step = first_true(lambda s: falls_short(harder(s), result.chance, given), -1, 1001) - 1
    strictest = harder(step).goals[0].requirement if step >= 0 else None
    return replace(result, chance_at_n=percent / 100, strictest=strictest)
