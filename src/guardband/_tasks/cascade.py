"""Several models in turn, with a promise about the answers of the whole system."""

from dataclasses import replace
from typing import Any

import numpy as np

from guardband._base import options
from guardband._base.errors import InputError
from guardband._base.positions import thin
from guardband._certificate.contents import Cause
from guardband._certificate.records import Curve, Series, stored
from guardband._certificate.rules import Tiers
from guardband._data import tiers
from guardband._data.design import RandomRows
from guardband._data.requirements import CASCADE_METRICS, Goal, Require, goals_of
from guardband._explain.tries import cost_of_another
from guardband._result import Certificate
from guardband._routes import cascade
from guardband._routes.choice import Budget
from guardband._stats import binomial
from guardband._stats.power import roughly, rows_for_chance
from guardband._stats.seeding import Key, digest

_NO_COSTS = "No costs were given, so each tier was taken to cost ten times the one before."


def certify_cascade(
    right: Any,
    sure: Any,
    require: Require,
    *,
    costs: Any = None,
    confidence: float = 0.9,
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
        and require ``agreement`` with it.
    require
        Such as ``"accuracy >= 0.85"``, ``"error <= 0.1"`` or ``"agreement >= 0.95"``.
    costs
        For each tier, or rows × tiers. A row pays for each tier that it reaches. By default each
        tier costs ten times the one before.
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
    budget = Budget.of(confidence, attempts)
    seed = options.whole(seed, "seed")
    lower = options.flag(lower_is_positive, "lower_is_positive")
    rows, names, last_is_truth = tiers.checked(right, sure, costs)
    goal = _goal(require, rows, last_is_truth)
    fingerprint = digest(rows.wrong, rows.sure.astype(np.float64))
    if lower:
        rows = replace(rows, sure=0.0 - rows.sure)
    if fwer is None and len(names) == 2:
        tested = cascade.two_tiers(rows, goal.alpha, budget.level)
    else:
        options.one_of(fwer or "pilot", "fwer", ("pilot",))
        tested = cascade.after_a_pilot(rows, goal.alpha, budget.level, Key(seed, fingerprint))
    size, best = len(rows.wrong), tested.cheapest(tested.certified)
    thresholds = (None,) * (len(names) - 1) if best is None else tested.thresholds[best]
    fields: dict[str, Any] = {}
    if best is None:
        fields["cause"], reason = _why_not(tested, goal, size, budget)
        fields["reason"] = f"{reason} {cost_of_another(budget)}"
    else:
        estimates = {goal.requirement.metric: goal.value_at(tested.errors[best] / size)}
        shares = np.bincount(tiers.answering(thresholds, rows.sure), minlength=len(names)) / size
        estimates |= {
            f"answered by tier {n}": s for n, s in zip(names, shares.tolist(), strict=True)
        }
        if costs is not None and (alone := float(rows.costs[:, -1].mean())):
            estimates |= {
                "cost": float(tested.costs[best]),
                "saving": 1 - float(tested.costs[best]) / alone,
            }
        fields["estimates"] = estimates
    if lower:
        thresholds = tuple(None if each is None else 0.0 - each for each in thresholds)
    return Certificate(
        certified=best is not None,
        rule=Tiers(
            names=names,
            thresholds=thresholds,
            is_certified=best is not None,
            lower_is_positive=lower,
        ),
        task="cascade",
        requirements=(goal.requirement,),
        confidence=budget.confidence,
        attempts=budget.attempts,
        design=RandomRows(),
        method=tested.method,
        model=options.model_name(model),
        seed=seed,
        counts={"rows": size, "set_aside": tested.set_aside},
        fingerprint=fingerprint,
        notes=(_NO_COSTS,) if costs is None else (),
        curve=_curve(tested, goal, size, budget, best),
        **fields,
    )


def _goal(require: Require, rows: tiers.TierRows, last_is_truth: bool) -> Goal:
    goal, *others = goals_of(require, CASCADE_METRICS)
    if others or (goal.requirement.direction == ">=") == (goal.requirement.metric == "error"):
        raise InputError('A cascade takes one requirement, such as "accuracy >= 0.85".')
    if goal.requirement.metric == "agreement" and rows.wrong[:, -1].any():
        raise InputError(
            "For agreement, right must say whether each earlier tier agrees with the last."
        )
    if last_is_truth and goal.requirement.metric != "agreement":
        raise InputError(
            "Every tier that has a result has a confidence too. The last tier answers whatever is "
            "left, so leave its confidence out. Or, if the results say whether each tier agrees "
            'with a further one that is taken as the truth, require "agreement >= ...".'
        )
    return goal


def _why_not(tested: cascade.Tested, goal: Goal, size: int, budget: Budget) -> tuple[Cause, str]:
    name = goal.requirement.metric
    first = int(tested.errors[0])
    fewest = int(tested.errors.min())
    start = (
        "The last tier alone"
        if tested.method == "two_tiers"
        else "The safest setting that the pilot found"
    )
    at_first = goal.value_at(first / size)
    text = f"{start} must pass first, and here its {name} is {at_first:.1%} (an estimate)."
    if tested.method == "two_tiers" and binomial.passes(
        fewest, size, goal.alpha, budget.level / 10
    ):
        return "conflict", (
            f"{text} The two together reach {goal.value_at(fewest / size):.1%}: on new rows, pass "
            "fwer='pilot' to start from there."
        )
    if binomial.passes(size - fewest, size, 1 - goal.alpha, budget.delta):
        return (
            "weak_model",
            f"{text} No setting that was tried comes near. Use a better last tier, or ask for "
            "less.",
        )
    needed = float(rows_for_chance(first / size, goal.alpha, budget.level))
    if needed < np.inf:
        rows = roughly(max(needed, 2 * size))
        text += f" If that is its true rate, an 80% chance to certify takes about {rows:,} rows."
    return "too_few_rows", f"{text} These rows cannot tell yet whether the target is met."


def _curve(
    tested: cascade.Tested, goal: Goal, size: int, budget: Budget, best: int | None
) -> Curve:
    """Against the mean cost, which each step has its own of."""
    steps = np.union1d(thin(np.arange(len(tested.errors)), 100, tested.certified), [best or 0])
    if tested.method == "two_tiers" and len(steps) > 1 and best != 0:
        steps = steps[1:]  # skipping the first tier is cheaper than running it for nothing
    steps = steps[np.argsort(tested.costs[steps], kind="stable")]
    risks = tested.errors[steps] / size
    upper = binomial.upper_bound(tested.errors[steps], size, budget.level)
    series = Series(
        goal.alpha,
        stored([goal.value_at(risk) for risk in risks.tolist()]),
        stored(risks),
        stored(upper),
    )
    certified = tested.certified[steps].tolist()
    fine = (risks <= goal.alpha).tolist()
    return Curve(tuple(tested.costs[steps].tolist()), tuple(certified), tuple(fine), (series,))
