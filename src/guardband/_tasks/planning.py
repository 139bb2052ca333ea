"""From what is known before labelling to a plan."""

import math
import warnings
from collections.abc import Sequence
from dataclasses import replace
from fractions import Fraction
from typing import Any

import numpy as np

from guardband._base import options
from guardband._base.errors import InputError
from guardband._data.bins import Bins, Tally
from guardband._data.requirements import NEGATIVES, POSITIVES, Goal, Require, goals_of
from guardband._explain import cautions, populations
from guardband._explain.forecast import CURVES, MOST_ROWS, Trials, default_keep, meets
from guardband._explain.plan import Plan
from guardband._explain.reasons import shown_impossible
from guardband._routes.question import Question
from guardband._tasks import arguments, design_plan
from guardband._tasks.binary import question_of
from guardband._tasks.declared import Declared
from guardband.tables import _polytope
from guardband.tables._ratio import METRICS

# Runs for one figure. They put its chance within about two points.
_RUNS = 500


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
    sampled: str | None = None,
    weights: Any = None,
    units: Any = None,
    cap: float | None = None,
    lower_is_positive: bool = False,
    attempts: int = 1,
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
    also says what that many rows can support. ``lower_is_positive`` is for a pilot's scores, and
    ``attempts`` is as for `certify`.

    For rows that will not be a plain random sample, give ``sampled``, or a pilot's ``weights`` or
    ``units`` with a ``cap``. A ``prevalence`` beside a pilot means cases and controls in the
    pilot's proportions. The plan then counts the rows that are kept, or the units.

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
    lower = options.flag(lower_is_positive, "lower_is_positive")
    of_cases = None if pilot is None else prevalence
    declared = Declared(sampled=sampled, prevalence=of_cases, weights=weights, units=units, cap=cap)
    question = question_of(
        require, confidence, None, seed, attempts, None, declared.design(), None, lower
    )
    question = question.for_group(None)
    kept = None if keep is None else goals_of(keep)
    wanted = float(options.share(chance, "chance"))
    if not 0.05 <= wanted <= 0.99:
        raise InputError(f"chance must be from 0.05 to 0.99 to be simulated, not {wanted:g}.")
    size = None if n is None else options.whole(n, "n", least=1, most=MOST_ROWS)
    rng = np.random.default_rng(question.seed)
    tally, area = None, None
    if pilot is not None:
        given = {"auc": auc, "precision": precision, "recall": recall}
        options.unused("with a pilot", **given)
        tally = _pilot_tally(pilot, pos_label, declared, lower)
        share = Fraction(tally.bins.totals[0], tally.rows)
    elif prevalence is None:
        raise InputError("Give the prevalence (the share of rows that are positive), or a pilot.")
    else:
        options.unused("without a pilot", lower_is_positive=lower_is_positive or None)
        share = options.share(prevalence, "prevalence")
        area = _auc_of(share, auc, precision, recall)
    fewest, fewest_rows = _fewest(question, float(share))
    result = Plan(
        requirements=tuple(goal.requirement for goal in question.goals),
        confidence=question.budget.confidence,
        chance=wanted,
        prevalence=float(share),
        fewest=fewest,
        fewest_rows=fewest_rows,
        n=size,
    )
    if question.weighing is not None and (tally is not None or area is not None):
        sample = tally or design_plan.assumed_sample(question, float(share), area or 0)
        return design_plan.planned(
            replace(result, auc=area), sample, question, kept, is_pilot=area is None
        )
    if tally is not None:
        return _from_pilot(result, tally.bins, question, kept, rng)
    if reason := _no_table([*question.goals, *(kept or ())], share):
        return replace(result, possible=False, reason=reason)
    if area is None:
        options.unused(
            "without the model's AUC, its precision and recall, or a pilot",
            n=n,
            sampled=sampled,
            cap=cap,
        )
        return result
    return _from_auc(result, area, question, kept, rng)


def _from_auc(
    result: Plan,
    auc: float,
    question: Question,
    keep: Sequence[Goal] | None,
    rng: np.random.Generator,
) -> Plan:
    curve = populations.binormal(result.prevalence, min(auc, 1 - 1e-12))
    trials = Trials(curve, question, default_keep(curve, question) if keep is None else keep, rng)
    needed = trials.rows_for(result.chance, _RUNS)
    result = replace(
        result,
        auc=auc,
        assumption=(
            f"normal scores of equal variance in both classes, with an AUC of {auc:.4g} and a "
            f"prevalence of {result.prevalence:.3g}. Label noise among the top scores would need "
            "more rows."
        ),
        keep=tuple(goal.requirement for goal in trials.keep),
        rows=needed.rows,
        chances=needed.chances,
    )
    if needed.rows is None:
        asked = " and ".join(map(str, result.requirements + result.keep))
        how = "at any threshold"
        if meets(curve, [*question.goals, *trials.keep]).any():
            how = f"by enough to prove with {MOST_ROWS:,} rows"
        reason = f"the assumed model does not meet {asked} {how}. Improve it, or ask for less."
        if any(each.metric == "accuracy" for each in result.requirements):
            reason += " For accuracy among accepted answers, plan for precision instead."
        result = replace(result, possible=False, reason=reason)
    return _at_n(_with_a_study(result, trials), trials, keep or ())


def _from_pilot(
    result: Plan,
    bins: Bins,
    question: Question,
    keep: Sequence[Goal] | None,
    rng: np.random.Generator,
) -> Plan:
    sample = populations.Sample.of(bins)
    curves = sample.fitted(CURVES, rng)
    trials = Trials(curves, question, default_keep(curves, question) if keep is None else keep, rng)
    result = replace(
        result,
        auc=bins.auc,
        assumption=(
            f"the rising curves that fit the pilot's {sample.rows:,} rows (AUC {bins.auc:.3f}). "
            "The range spans nearly all of them."
        ),
        keep=tuple(goal.requirement for goal in trials.keep),
    )
    if verdict := shown_impossible(bins, replace(question, goals=[*question.goals, *(keep or ())])):
        result = replace(result, possible=False, reason=verdict[1][0].lower() + verdict[1][1:])
    else:
        outlook = trials.outlook(sample, result.chance, _RUNS)
        span = None if outlook.low is None else (outlook.low, outlook.high)
        result = replace(
            result, rows=outlook.needed.rows, chances=outlook.needed.chances, rows_range=span
        )
        if result.rows is None:
            reason = "the pilot is too small to show whether the target is within reach."
            result = replace(result, reason=reason)
    return _at_n(_with_a_study(result, trials), trials, keep or ())


def _with_a_study(result: Plan, trials: Trials) -> Plan:
    return replace(result, study_labels=result.rows and trials.labels_in_a_study(result.rows))


def _at_n(result: Plan, trials: Trials, given_keep: Sequence[Goal]) -> Plan:
    """The chance with ``n`` rows, and the hardest first target that they certify often enough."""
    if result.n is None:
        return result
    first, *others = trials.question.goals
    strictest, easy, hard = None, -7.0, 12.0  # the log-odds of the target's strictness
    for runs in (20, 20, 20, 20, 40, 60, 80, 100, 120, 140):  # the first steps are rarely close
        middle = (easy + hard) / 2
        slack = float(f"{1 / (1 + math.exp(middle)):.3g}")
        target = round(1 - slack, 12) if first.requirement.direction == ">=" else slack
        requirement = replace(first.requirement, target=target)
        question = replace(trials.question, goals=[*goals_of(requirement), *others])
        harder = replace(trials, question=question, keep=given_keep)
        if _reaches(harder, result.n, result.chance, runs):
            strictest, easy = requirement, middle
        else:
            hard = middle
    chance = trials.successes(result.n, _RUNS) / _RUNS
    return replace(result, chance_at_n=chance, strictest=strictest)


def _reaches(trials: Trials, rows: int, chance: float, runs: int) -> bool:
    """Whether the chance is reached. A few runs decide only if they are far from it."""
    successes = trials.successes(rows, runs)
    if runs < 100 and abs(successes / runs - chance) < 2 * math.sqrt(chance * (1 - chance) / runs):
        return successes + trials.successes(rows, 100) >= chance * (runs + 100)
    return successes >= chance * runs


def _auc_of(
    share: Fraction, auc: float | None, precision: float | None, recall: float | None
) -> float | None:
    if auc is not None:
        options.unused("with auc", precision=precision, recall=recall)
        return float(options.share(auc, "auc"))
    if precision is None and recall is None:
        return None
    if precision is None or recall is None:
        raise InputError("Give the precision and the recall expected at the same threshold.")
    p = options.share(precision, "precision")
    r = options.share(recall, "recall")
    if p <= share:
        raise InputError(
            f"A precision of {float(p):g} is no better than guessing at a prevalence of "
            f"{float(share):g}. Check both figures."
        )
    return populations.auc_through(float(r), float(share * r * (1 - p) / p / (1 - share)))


def _pilot_tally(pilot: Any, pos_label: Any, declared: Declared, lower_is_positive: bool) -> Tally:
    if not isinstance(pilot, tuple | list) or len(pilot) != 2:
        raise InputError("pilot must be a pair: (y_true, y_score).")
    counted = arguments.counted(
        pilot[0], pilot[1], pos_label, None, None, declared, lower_is_positive=lower_is_positive
    )
    tally = counted.tallies[None]()
    positives, negatives = tally.bins.totals
    if min(positives, negatives) < 5:
        raise InputError(
            f"A pilot needs at least 5 rows of each class, and has {positives:,} positive and "
            f"{negatives:,} negative. Label more, or plan from the prevalence and the AUC."
        )
    if lower_is_positive:
        tally = tally.negated()
    if caution := cautions.reversed_scores(tally.bins):
        warnings.warn(caution, stacklevel=3)
    return tally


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
