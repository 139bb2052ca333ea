"""From what is known before labelling to a plan."""

import math
from collections.abc import Sequence
from dataclasses import replace
from fractions import Fraction
from typing import Any

import numpy as np

from guardband._base import options
from guardband._base.errors import InputError
from guardband._data.bins import Bins
from guardband._data.columns import count_columns
from guardband._data.requirements import NEGATIVES, POSITIVES, Goal, Require, goals_of
from guardband._tasks.binary import question_of
from guardband._tasks.planning import populations
from guardband._tasks.planning.result import Plan
from guardband._tasks.planning.trials import MOST_ROWS, Trials, range_of
from guardband._tasks.question import Question
from guardband.tables import _polytope
from guardband.tables._ratio import METRICS

_PILOT_DRAWS = 200


def plan(
    require: Require,
    *,
    confidence: float = 0.9,
    prevalence: float | None = None,
    auc: float | None = None,
    precision: float | None = None,
    recall: float | None = None,
    pilot: tuple[Any, Any] | None = None,
    pos_label: Any = None,
    keep: Require | None = None,
    chance: float = 0.8,
    n: int | None = None,
    seed: int = 0,
) -> Plan:
    """Estimate how many labelled rows give this chance that `certify` succeeds.

    Describe the model by its ``prevalence`` with either its ``auc`` or the ``precision`` and
    ``recall`` expected at some one threshold; scores are then taken to be normal with equal
    variance in both classes. Or pass ``pilot=(y_true, y_score)``, rows that will not be used to
    certify.

    ``keep`` is what the certified threshold must also achieve for the plan to count as a success,
    such as ``"precision >= 0.4"``. A few positives always certify a recall promise, so there the
    default is nine tenths of the precision that unlimited labels would keep. With ``n``, the plan
    also says what that many rows can support.

    Returns
    -------
    Plan
        With the ``rows`` to label, or the ``reason`` why none would do. Print it to read it.

    References
    ----------
    "Planning" in docs/tables.md.

    Examples
    --------
    >>> plan("recall >= 0.9", prevalence=0.1).fewest_rows
    220
    """
    question = question_of(require, confidence, None, seed)
    kept = None if keep is None else goals_of(keep)
    wanted = float(options.share(chance, "chance"))
    if not 0.05 <= wanted <= 0.99:
        raise InputError(f"chance must be from 0.05 to 0.99 to be simulated, not {wanted:g}.")
    size = None if n is None else options.whole(n, "n", least=1, most=MOST_ROWS)
    rng = np.random.default_rng(question.seed)
    if pilot is not None:
        given = {"prevalence": prevalence, "auc": auc, "precision": precision, "recall": recall}
        options.unused("with a pilot", **given)
        share, curves, fields = _from_pilot(pilot, pos_label, rng)
    elif prevalence is None:
        raise InputError("Give the prevalence (the share of rows that are positive), or a pilot.")
    else:
        share = options.share(prevalence, "prevalence")
        curves, fields = _from_figures(share, auc, precision, recall)
    fewest, fewest_rows = _fewest(question, float(share))
    result = Plan(
        requirements=tuple(goal.requirement for goal in question.goals),
        confidence=options.confidence_of(question.delta),
        chance=wanted,
        prevalence=float(share),
        fewest=fewest,
        fewest_rows=fewest_rows,
        n=size,
    )
    if reason := _no_table([*question.goals, *(kept or ())], share):
        return replace(result, possible=False, reason=reason)
    if not curves:
        options.unused("without the model's AUC, its precision and recall, or a pilot", n=n)
        return result
    return _simulated(replace(result, **fields), [Trials(c, question, kept, rng) for c in curves])


def _simulated(result: Plan, trials: list[Trials]) -> Plan:
    best, *others = trials
    rows, chances = best.rows_for(result.chance, rounds=6)
    keep = tuple(goal.requirement for goal in best.keep)
    result = replace(result, rows=rows, chances=tuple(chances.items()), keep=keep)
    if rows is None:
        asked = " and ".join(map(str, result.requirements + keep))
        how = (
            f"by enough to prove with {MOST_ROWS:,} rows" if best.reachable else "at any threshold"
        )
        reason = f"the assumed model does not meet {asked} {how}. Improve it, or ask for less."
        if any(each.metric == "accuracy" for each in result.requirements):
            reason += " For accuracy among accepted answers, plan for precision instead."
        result = replace(result, possible=False, reason=reason)
    if others:
        low, high = range_of(others, result.chance)
        if rows is not None:
            low, high = min(low or rows, rows), high and max(high, rows)
        result = replace(result, rows_range=(low, high) if low else None)
    if result.n is None:
        return result
    strictest = best.strictest(result.n, result.chance)
    return replace(result, chance_at_n=best.chance(result.n, 1000), strictest=strictest)


def _from_figures(
    share: Fraction, auc: float | None, precision: float | None, recall: float | None
) -> tuple[list[Bins], dict[str, Any]]:
    if auc is not None:
        options.unused("with auc", precision=precision, recall=recall)
        area = float(options.share(auc, "auc"))
    elif precision is None and recall is None:
        return [], {}
    elif precision is None or recall is None:
        raise InputError("Give the precision and the recall expected at the same threshold.")
    else:
        p, r = options.share(precision, "precision"), options.share(recall, "recall")
        if p <= share:
            raise InputError(
                f"A precision of {float(p):g} is no better than guessing at a prevalence of "
                f"{float(share):g}. Check both figures."
            )
        area = populations.auc_through(float(r), float(share * r * (1 - p) / p / (1 - share)))
    assumption = (
        f"normal scores of equal variance in both classes, with an AUC of {area:.4g} and a "
        f"prevalence of {float(share):.3g}. Label noise among the top scores would need more rows."
    )
    curve = populations.binormal(float(share), min(area, 1 - 1e-12))
    return [curve], {"auc": area, "assumption": assumption}


def _from_pilot(
    pilot: Any, pos_label: Any, rng: np.random.Generator
) -> tuple[Fraction, list[Bins], dict[str, Any]]:
    if not isinstance(pilot, tuple | list) or len(pilot) != 2:
        raise InputError("pilot must be a pair: (y_true, y_score).")
    bins = count_columns(pilot[0], pilot[1], pos_label).tallies[None]().bins
    positives, negatives = bins.totals
    if min(positives, negatives) < 5:
        raise InputError(
            f"A pilot needs at least 5 rows of each class, and has {positives:,} positive and "
            f"{negatives:,} negative. Label more, or plan from the prevalence and the AUC."
        )
    assumption = (
        f"a smooth curve fitted to the pilot's {positives + negatives:,} rows (AUC "
        f"{bins.auc():.3f}). The range spans the middle 90% of the curves that fit them; a "
        "real model falls outside it more often than one time in ten."
    )
    curves = populations.fitted(bins, _PILOT_DRAWS, rng)
    fields = {"auc": bins.auc(), "assumption": assumption}
    return Fraction(positives, positives + negatives), curves, fields


def _fewest(question: Question, prevalence: float) -> tuple[int, int]:
    """For the hardest goal: the rows that must count toward it, and the rows in all."""
    rows, counted = 1, 0
    # The route, and what it demands, depend on the number of rows. This settles in a few rounds.
    for _ in range(5):
        positives = round(rows * prevalence)
        route, needs = question.route((positives, rows - positives)), []
        for goal in question.goals:
            share = 0.0  # of the rows that could count toward it with no miss
            if goal.tested.hits & POSITIVES:
                share += prevalence
            if goal.tested.hits & NEGATIVES:
                share += 1 - prevalence
            demand = route.demand(goal, rows)
            needs.append(
                (math.ceil(demand.fewest / share / demand.tested_share - 1e-9), demand.fewest)
            )
        rows, counted = max(needs)
    return counted, rows


def _no_table(goals: Sequence[Goal], prevalence: Fraction) -> str | None:
    """Why no table meets the goals at this prevalence, whatever the model."""

    def system(chosen: Sequence[Goal]) -> list[_polytope.Inequality]:
        sides = (_polytope.at_least, _polytope.at_most)
        rows = [side(METRICS["prevalence"], prevalence) for side in sides]
        for goal in chosen:
            side = sides[goal.requirement.direction == "<="]
            target = options.exact(goal.requirement.target, "target")
            rows += [side(goal.metric, target), _polytope.defined(goal.metric)]
        return rows

    if _polytope.feasible(system(goals)):
        return None
    for goal in list(goals):  # keep only those that clash
        if not _polytope.feasible(system(rest := [other for other in goals if other is not goal])):
            goals = rest
    return (
        f"no confusion table has {' and '.join(str(goal.requirement) for goal in goals)} when "
        f"{float(prevalence):.3g} of the rows are positive, whatever the model. Ask for less."
    )
