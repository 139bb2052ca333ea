"""The estimates and the curve of a cascade, or the reason why it was not certified."""

import numpy as np
import scipy  # loads scipy.special on first use

from guardband._certificate.contents import Finding
from guardband._core.positions import thin
from guardband._core.records import Curve
from guardband._core.types import Bools
from guardband._evidence.evidence import summarize_counts
from guardband._evidence.loss_weights import counts_of
from guardband._explain.attempts import cost_of_another
from guardband._explain.curves import CURVE_POINTS, build_curve
from guardband._explain.diagnosis import Refusal
from guardband._methods.spec import Spec
from guardband._stats import binomial
from guardband._stats.bounds import Bound
from guardband._stats.power import roughly, rows_for_chance
from guardband._tasks.cascade.method import TWO_TIERS, CascadeResult
from guardband._tasks.cascade.rows import CascadeInput, TierRows
from guardband._tasks.cascade.rule import Tiers

_NO_COSTS = "No costs were given, so each tier was taken to cost ten times the one before."


def explain_cascade(spec: Spec, result: CascadeResult, data: CascadeInput) -> Finding:
    rows, (goal,), step = data.rows, spec.goals, result.chosen
    size = len(rows.wrong)
    thresholds = (
        (None,) * (len(data.names) - 1) if step is None else result.thresholds_at(int(step))
    )
    rule = Tiers(names=data.names, thresholds=thresholds, is_certified=step is not None)
    estimates: dict[str, float | None] = {}
    cause = reason = None
    if step is None:
        cause, reason = _refusal(spec, result, rows)
        reason = f"{reason} {cost_of_another(spec.budget)}"
    else:
        estimates[goal.requirement.metric] = goal.value_at(result.errors[step] / size)
        weights = rows.weighted(np.ones((size, 1)))[:, 0]
        answered = np.bincount(rule.answering_tiers(rows.sure), weights, len(data.names))
        for name, number in zip(data.names, answered.tolist(), strict=True):
            estimates[f"answered by tier {name}"] = number / size
        if data.has_costs and (last_alone := float(rows.costs[:, -1].mean())):
            cost = float(result.costs[step])
            estimates |= {"cost": cost, "saving": 1 - cost / last_alone}
    return Finding(
        rule=rule,
        method=result.method,
        cause=cause,
        reason=reason,
        settings={} if rows.weights is None else {"bound": "dirichlet"},
        counts=counts_of(size, rows.weights) | {"set_aside": result.set_aside},
        fingerprint=data.fingerprint,
        estimates=estimates,
        notes=() if data.has_costs else (_NO_COSTS,),
        curve=_curve(spec, result, rows),
    )


def _refusal(spec: Spec, result: CascadeResult, rows: TierRows) -> Refusal:
    """Explain why the first step failed, which ends a fixed sequence."""
    (goal,), budget, has_two_tiers = spec.goals, spec.budget, result.method == TWO_TIERS.name
    size, weights, safest = len(rows.wrong), rows.weights, int(result.errors.argmin())
    first, fewest = result.errors[0] / size, rows.could_be_wrong(result.cuts[[safest]])

    def passes(losses: Bools, alpha: float, level: float) -> bool:
        if weights is None:
            return binomial.passes(int(losses.sum()), size, alpha, level)
        return weights.passes(losses, alpha, level)

    start = "The last tier alone" if has_two_tiers else "The safest setting that the pilot found"
    text = (
        f"{start} must pass first, and here its {goal.requirement.metric} is "
        f"{goal.value_at(first):.1%} (an estimate)."
    )
    if has_two_tiers and passes(fewest, goal.alpha, budget.level / 10):
        return Refusal(
            "conflict",
            f"{text} The two together reach {goal.value_at(result.errors[safest] / size):.1%}: on "
            "new rows, pass fwer='pilot' to start from there.",
        )
    if passes(~fewest, 1 - goal.alpha, budget.delta):
        advice = "No setting that was tried comes near. Use a better last tier, or ask for less."
        return Refusal("weak_model", f"{text} {advice}")
    needed, have = float(rows_for_chance(first, goal.alpha, budget.level)), size
    if weights is not None and needed < np.inf:
        losses, have = (
            weights.padded(rows.could_be_wrong(result.cuts[:1]), goal.alpha),
            weights.size,
        )
        needed = np.inf
        if (mean := float(losses.mean())) < goal.alpha - 1e-9:
            needed = Bound("dirichlet", budget.level).rows_needed(goal.alpha, mean, losses.var())
    if needed < np.inf:
        amount = f"{roughly(max(needed, 2 * have)):,} {'units' if spec.design.units else 'rows'}"
        text += f" If that is its true rate, an 80% chance to certify takes about {amount}."
    return Refusal("too_few_rows", f"{text} These rows cannot tell yet whether the target is met.")


def _curve(spec: Spec, result: CascadeResult, rows: TierRows) -> Curve:
    """Plot the error against each step's mean cost."""
    shown = thin(result.candidates, CURVE_POINTS, result.certified)
    steps = np.union1d(shown, [result.chosen or 0])
    if result.method == TWO_TIERS.name and len(steps) > 1 and result.chosen != 0:
        steps = steps[1:]  # skipping the first tier is cheaper than running it for nothing
    steps = steps[np.argsort(result.costs[steps], kind="stable")]
    (goal,), errors, size, bounds = spec.goals, result.errors[steps], len(rows.wrong), None
    if (weights := rows.weights) is not None:  # the normal approximation to the Dirichlet test
        limit, z = 1 - goal.alpha, -scipy.special.ndtri(spec.budget.level)
        values = (weights.totals(rows.could_be_wrong(result.cuts[[s]]) - goal.alpha) for s in steps)
        spreads = np.sqrt([np.einsum("i,i", each, each) + limit**2 for each in values])
        bounds = np.minimum(errors / size + (limit + z * spreads) / weights.of_rows.sum(), 1)
    summary = summarize_counts(goal, size - errors, errors, spec.budget.level, bounds)
    return build_curve(result.costs[steps], result.certified[steps], [summary])
