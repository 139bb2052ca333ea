"""The estimates and the curve of a cascade, or the reason why it was not certified."""

import numpy as np

from guardband._certificate.contents import Finding
from guardband._core.positions import thin
from guardband._core.records import Curve
from guardband._evidence.evidence import summarize_counts
from guardband._explain.attempts import cost_of_another
from guardband._explain.curves import CURVE_POINTS, build_curve
from guardband._explain.diagnosis import Refusal
from guardband._methods.spec import Spec
from guardband._stats import binomial
from guardband._stats.power import roughly, rows_for_chance
from guardband._tasks.cascade.method import TWO_TIERS, CascadeResult
from guardband._tasks.cascade.rows import CascadeInput, answering_tiers
from guardband._tasks.cascade.rule import Tiers

_NO_COSTS = "No costs were given, so each tier was taken to cost ten times the one before."


def explain_cascade(spec: Spec, result: CascadeResult, data: CascadeInput) -> Finding:
    rows, (goal,), step = data.rows, spec.goals, result.chosen
    size = len(rows.wrong)
    thresholds = (
        (None,) * (len(data.names) - 1) if step is None else result.thresholds_at(int(step))
    )
    estimates: dict[str, float | None] = {}
    cause = reason = None
    if step is None:
        cause, reason = _refusal(spec, result, size)
        reason = f"{reason} {cost_of_another(spec.budget)}"
    else:
        estimates[goal.requirement.metric] = goal.value_at(result.errors[step] / size)
        answered = np.bincount(answering_tiers(thresholds, rows.sure), minlength=len(data.names))
        for name, number in zip(data.names, answered.tolist(), strict=True):
            estimates[f"answered by tier {name}"] = number / size
        if data.has_costs and (last_alone := float(rows.costs[:, -1].mean())):
            cost = float(result.costs[step])
            estimates |= {"cost": cost, "saving": 1 - cost / last_alone}
    return Finding(
        rule=Tiers(names=data.names, thresholds=thresholds, is_certified=step is not None),
        method=result.method,
        cause=cause,
        reason=reason,
        counts={"rows": size, "set_aside": result.set_aside},
        fingerprint=data.fingerprint,
        estimates=estimates,
        notes=() if data.has_costs else (_NO_COSTS,),
        curve=_curve(spec, result, size),
    )


def _refusal(spec: Spec, result: CascadeResult, size: int) -> Refusal:
    """Explain why the first step failed, which ends a fixed sequence."""
    (goal,), budget, has_two_tiers = spec.goals, spec.budget, result.method == TWO_TIERS.name
    first, fewest = int(result.errors[0]), int(result.errors.min())
    start = "The last tier alone" if has_two_tiers else "The safest setting that the pilot found"
    text = (
        f"{start} must pass first, and here its {goal.requirement.metric} is "
        f"{goal.value_at(first / size):.1%} (an estimate)."
    )
    if has_two_tiers and binomial.passes(fewest, size, goal.alpha, budget.level / 10):
        return Refusal(
            "conflict",
            f"{text} The two together reach {goal.value_at(fewest / size):.1%}: on new rows, pass "
            "fwer='pilot' to start from there.",
        )
    if binomial.passes(size - fewest, size, 1 - goal.alpha, budget.delta):
        advice = "No setting that was tried comes near. Use a better last tier, or ask for less."
        return Refusal("weak_model", f"{text} {advice}")
    needed = float(rows_for_chance(first / size, goal.alpha, budget.level))
    if needed < np.inf:
        rows = roughly(max(needed, 2 * size))
        text += f" If that is its true rate, an 80% chance to certify takes about {rows:,} rows."
    return Refusal("too_few_rows", f"{text} These rows cannot tell yet whether the target is met.")


def _curve(spec: Spec, result: CascadeResult, size: int) -> Curve:
    """Plot the error against each step's mean cost."""
    shown = thin(result.candidates, CURVE_POINTS, result.certified)
    steps = np.union1d(shown, [result.chosen or 0])
    if result.method == TWO_TIERS.name and len(steps) > 1 and result.chosen != 0:
        steps = steps[1:]  # skipping the first tier is cheaper than running it for nothing
    steps = steps[np.argsort(result.costs[steps], kind="stable")]
    errors = result.errors[steps]
    summary = summarize_counts(spec.goals[0], size - errors, errors, spec.budget.level)
    return build_curve(result.costs[steps], result.certified[steps], [summary])
