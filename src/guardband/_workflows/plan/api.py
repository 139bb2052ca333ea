"""Make a plan from what is known before labelling."""

import math
from collections.abc import Sequence
from contextlib import ExitStack
from dataclasses import replace
from fractions import Fraction
from typing import Any

from guardband._core import options as option_table
from guardband._core import validate
from guardband._core.errors import InputError
from guardband._core.options import SAMPLING, Options
from guardband._core.requirements import Goal, Require, Requirement
from guardband._core.unit_metrics import FP_PER_UNIT
from guardband._evidence.source import Inputs, Source
from guardband._evidence.tally import Tally
from guardband._explain import cautions, populations
from guardband._explain.populations import FEWEST_OF_A_CLASS
from guardband._explain.score_reasons import ScoreDiagnoser, suits_a_study
from guardband._explain.simulation import MOST_ROWS, default_keep, meets
from guardband._methods.spec import ScoreSpec
from guardband._pipeline import checks
from guardband._pipeline.checks.sample import Sample
from guardband._pipeline.score_task import ScoreTask, oriented_tally
from guardband._pipeline.task import task_named
from guardband._workflows.plan import forecasts, limits
from guardband._workflows.plan.forecasts import Forecast
from guardband._workflows.plan.result import Plan
from guardband._workflows.plan.width import plan_for_width


def plan(
    require: Require | None = None,
    *,
    task: str = "binary",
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
    sampled: Any = None,
    lowest_rate: float | None = None,
    weights: Any = None,
    units: Any = None,
    cap: float | None = None,
    lower_is_positive: bool = False,
    attempts: int = 1,
    seed: int = 0,
    width: float | None = None,
    agreement: float | None = None,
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
    ``attempts`` is as for `certify`. With ``task="selective"``, a positive is a right answer.

    For rows that will not be a plain random sample, give ``sampled``, or a pilot's ``weights`` or
    ``units`` with a ``cap``. A ``prevalence`` beside a pilot means cases and controls in the
    pilot's proportions. The plan then counts the rows that are kept, or the units.

    With ``width`` in place of ``require``, plan the labels for an interval from `estimate`. The
    ``prevalence`` is then the pass rate, and ``agreement`` how often a judge's verdict is right.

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
    options = option_table.checked(dict(locals()))
    if pilot is None:
        if any(options[name] is not None for name in ("weights", "units", "chances")):
            raise InputError("A plan for weights, units or chances needs a pilot that has them.")
        return make_plan(None, options)
    if not isinstance(pilot, tuple | list) or len(pilot) != 2:
        raise InputError("pilot must be a pair: (y_true, y_score).")
    return make_plan(Inputs.from_arguments(pilot[0], pilot[1], options), options)


def make_plan(pilot: Source | None, options: Options) -> Plan:
    if options["width"] is not None:
        return plan_for_width({**options, "pilot": pilot})
    option_table.refuse(options, ["agreement"], "without a width")
    if options["require"] is None:
        raise InputError("Say what to plan for: --require (require=), or for an estimate --width.")
    task = task_named(options["task"] or "binary")
    if not isinstance(task, ScoreTask) or not task.has_one_threshold:
        raise InputError(f"A plan is for one threshold on one score a row, unlike {task.name}.")
    pilot = pilot and task.arranged(pilot, options)
    # Beside a pilot, a prevalence means cases and controls. Otherwise it describes the model.
    design_options = {**options, "prevalence": None} if pilot is None else options
    spec = task.specify(design_options, pilot or Inputs(None, None)).for_group(None)
    if not spec.design.has_tables:
        raise InputError("A plan is for answers that are right or wrong, not for sizes of errors.")
    given_keep = None if options["keep"] is None else _goals_to_keep(task, spec, options["keep"])
    chance = float(validate.share(options["chance"], "chance"))
    if not 0.05 <= chance <= 0.99:
        raise InputError(f"chance must be from 0.05 to 0.99 to be simulated, not {chance:g}.")
    n = None if options["n"] is None else validate.whole(options["n"], "n", least=1, most=MOST_ROWS)

    tally, auc = None, None
    if pilot is not None:
        option_table.refuse(options, ("auc", "precision", "recall"), "with a pilot")
        tally = _read_pilot(task, pilot, spec)
        prevalence = Fraction(tally.bins.totals[0], tally.rows)
    elif options["prevalence"] is None:
        raise InputError("Give the prevalence (the share of rows that are positive), or a pilot.")
    else:
        option_table.refuse(options, ["lower_is_positive"], "without a pilot")
        prevalence = validate.share(options["prevalence"], "prevalence")
        auc = _assumed_auc(prevalence, options["auc"], options["precision"], options["recall"])
    fewest, fewest_rows = limits.fewest_rows(spec, float(prevalence))
    result = Plan(
        requirements=spec.requirements,
        confidence=validate.confidence_of(spec.budget.delta),
        chance=chance,
        prevalence=float(prevalence),
        fewest=fewest,
        fewest_rows=fewest_rows,
        n=n,
    )
    every_goal = [*spec.goals, *(given_keep or ())]
    if tally is not None:
        model = forecasts.from_pilot(spec, tally)
        diagnoser = ScoreDiagnoser(spec.sample(tally), replace(spec, goals=every_goal), task.words)
        refusal = diagnoser.shown_impossible()
        impossible = refusal and refusal.reason[0].lower() + refusal.reason[1:]
    elif reason := limits.why_no_table(every_goal, prevalence):
        return replace(result, possible=False, reason=reason)
    elif auc is None:
        needs_a_model = "without the model's AUC, its precision and recall, or a pilot"
        option_table.refuse(options, ("n", "sampled", "cap"), needs_a_model)
        return result
    else:
        model, impossible = forecasts.from_auc(spec, float(prevalence), auc), None

    keep = (
        default_keep(model.curves, spec, model.meets(spec.goals))
        if given_keep is None
        else given_keep
    )
    forecast = replace(model.forecast, keep=keep)
    result = replace(
        result,
        assumption=model.assumption,
        auc=model.auc,
        prevalence=model.prevalence,
        noun=model.noun,
        keep=tuple(goal.requirement for goal in keep),
    )
    if impossible:
        result = replace(result, possible=False, reason=impossible)
    else:
        result = _with_rows(result, forecast, model.curves, is_pilot=pilot is not None)
    if result.rows is not None and suits_a_study(spec, task.words):
        result = replace(result, study_labels=forecast.labels_in_a_study(result.rows))
    if n is None:
        return result
    strictest = _strictest(task, replace(forecast, keep=given_keep or ()), n, chance)
    return replace(result, strictest=strictest, chance_at_n=forecast.chance_with(n))


def _goals_to_keep(task: ScoreTask, spec: ScoreSpec, keep: Require) -> list[Goal]:
    """These are only estimated, so only those on whole units need anything of the design."""
    goals = task.parse(keep, None)
    return [spec.design.as_tested([goal])[0] if goal.is_of_units else goal for goal in goals]


def _with_rows(
    result: Plan, forecast: Forecast, curves: populations.Populations, *, is_pilot: bool
) -> Plan:
    needed = forecast.rows_needed(result.chance)
    result = replace(
        result,
        rows=needed.rows,
        rows_range=(needed.low, needed.high) if is_pilot and needed.low else None,
        chances=needed.chances,
    )
    if needed.rows is not None:
        return result
    if is_pilot:
        reason = "the pilot is too small to show whether the target is within reach."
        return replace(result, reason=reason)
    asked = " and ".join(map(str, result.requirements + result.keep))
    how = "at any threshold"
    if meets(curves, [*forecast.spec.goals, *forecast.keep]).any():
        how = f"by enough to prove with {MOST_ROWS:,} {result.noun}"
    reason = f"the assumed model does not meet {asked} {how}. Improve it, or ask for less."
    if any(
        not goal.is_ranked for goal in forecast.spec.goals if goal.requirement.metric == "accuracy"
    ):
        reason += " For accuracy among accepted answers, plan for the selective task."
    return replace(result, possible=False, reason=reason)


def _strictest(task: ScoreTask, forecast: Forecast, n: int, chance: float) -> Requirement | None:
    """Find the hardest first target that so many rows certify with this chance."""
    first, *others = forecast.spec.goals
    strictest, easy, hard = None, -7.0, 12.0  # the log-odds of the target's strictness
    for runs in (20, 20, 20, 20, 40, 60, 80, 100, 120, 140):  # the first steps are rarely close
        middle = (easy + hard) / 2
        slack = float(f"{1 / (1 + math.exp(middle)):.3g}")
        target = round(1 - slack, 12) if first.requirement.direction == ">=" else slack
        if first.requirement.metric == FP_PER_UNIT:  # the slack is a share of the cap
            target = float(f"{min(slack, 0.99) * (forecast.spec.design.cap or 1):.3g}")
        requirement = replace(first.requirement, target=target)
        goals: Sequence[Goal] = forecast.spec.design.as_tested(task.parse(requirement, None))
        harder = replace(forecast, spec=replace(forecast.spec, goals=[*goals, *others]))
        if harder.reaches(n, chance, runs):
            strictest, easy = requirement, middle
        else:
            hard = middle
    return strictest


def _read_pilot(task: ScoreTask, pilot: Source, spec: ScoreSpec) -> Tally:
    with ExitStack() as stack:
        tally = spec.split_at_rates(oriented_tally(task.read(pilot, spec, stack), None, spec))
    sample = Sample(pilot.record(), task, spec.design, spec.lower_is_positive, options=SAMPLING)
    checks.require_plain(sample)
    positives, negatives = tally.bins.totals
    if min(positives, negatives) < FEWEST_OF_A_CLASS:
        raise InputError(
            f"A pilot needs at least {FEWEST_OF_A_CLASS} rows of each class, and has {positives:,} "
            f"positive and {negatives:,} negative. Label more, or plan from the prevalence and the "
            "AUC."
        )
    if reversal := cautions.reversed_scores(tally.bins):
        raise InputError(reversal)
    return tally


def _assumed_auc(
    share: Fraction, auc: float | None, precision: float | None, recall: float | None
) -> float | None:
    if auc is not None:
        validate.unused("with auc", precision=precision, recall=recall)
        if (area := validate.share(auc, "auc")) < 0.5:
            raise InputError(
                f"An AUC of {float(area):g} is worse than guessing. If a low score means positive, "
                f"give an auc of {float(1 - area):g}."
            )
        return float(area)
    if precision is None and recall is None:
        return None
    if precision is None or recall is None:
        raise InputError("Give the precision and the recall expected at the same threshold.")
    p = validate.share(precision, "precision")
    r = validate.share(recall, "recall")
    if p <= share:
        raise InputError(
            f"A precision of {float(p):g} is no better than guessing at a prevalence of "
            f"{float(share):g}. Check both figures."
        )
    return populations.auc_through(float(r), float(share * r * (1 - p) / p / (1 - share)))
