"""Checking a new study's options, and sharing its budget among groups and requirements."""

import secrets
import warnings
from dataclasses import replace

from guardband._core import options as option_table
from guardband._core import validate
from guardband._core.errors import InputError, count, show
from guardband._core.labels import plain
from guardband._core.options import Options
from guardband._core.requirements import POSITIVES, Shape, listed, on_whole_units, parsed
from guardband._evidence.sample_record import SampleRecord
from guardband._pipeline import checks
from guardband._pipeline.checks.sample import Sample
from guardband._stats import binomial
from guardband._workflows.study.pool import Pool
from guardband._workflows.study.specs import arm_specs, task_and_spec
from guardband._workflows.study.state import Arm, StudyState, StudyTerms
from guardband._workflows.study.units import one_row_of_each_unit

_RARE = 0.02  # the prevalence to warn of, where the scores do not tell it


def checked_terms(given: Options, units: str | None) -> StudyTerms:
    """Check the options, and draw a seed if none is given. ``units`` names their column.

    No label is known yet, so the data cannot supply one. With a constant seed, pools with the same
    scores would all give up the same positions, which in a sorted file are no random sample.
    """
    options = option_table.checked(given)
    asked = list(map(parsed, listed(options["require"])))
    if on_whole := on_whole_units(asked):
        raise InputError(
            f"A study labels single rows, so it cannot show {on_whole}. Label every row of units "
            "picked at random, and certify on those."
        )
    is_about_answers = len(asked) == 1 and asked[0].metric in ("accuracy", "error")
    task = "selective" if is_about_answers else "binary" if len(asked) < 2 else "triage"
    terms = StudyTerms(
        task=task,  # type: ignore[arg-type]
        requirements=tuple(asked),
        budget=validate.whole(options["budget"], "budget", least=1, most=10**6),
        confidence=float(validate.share(options["confidence"] or 0.9, "confidence")),
        attempts=options["attempts"],
        pos_label=None if options["pos_label"] is None else plain(options["pos_label"]),
        lower_is_positive=options["lower_is_positive"],
        seed=secrets.randbits(32) if given.get("seed") is None else options["seed"],
        model=options["model"],
        units=units,
    )
    for goal in task_and_spec(terms)[1].goals:
        if goal.shape is Shape.OTHER or goal.requirement.metric == "reviewed":
            raise InputError(
                f"A study cannot choose rows for {goal.in_words}, which counts rows on both sides "
                "of a threshold. Label a plain random sample, and certify on that."
            )
    return terms


def _pool_for(terms: StudyTerms, pool: Pool) -> Pool:
    """Return the pool as a study with these terms draws from it."""
    if terms.blank_is_negative:
        pool = pool.with_blanks_negative(terms.lower_is_positive)
    return pool if terms.units is None else one_row_of_each_unit(pool, terms.seed)


def resumed_pool(state: StudyState, pool: Pool, name: str, *, has_units: bool) -> Pool:
    """Return the pool as a saved study draws from it, if it is the one that it began with."""
    if has_units and state.terms.units is None:
        raise InputError(
            f"{name} began without units, and has drawn its rows. Leave them out to go on, or "
            "begin a new study."
        )
    if state.terms.units is not None and not has_units:
        raise InputError(f"{name} began with units. Give the same ones, with --unit (units=).")
    pool = _pool_for(state.terms, pool)
    pool.check_unchanged(state.pool, name)
    return pool


def start_study(terms: StudyTerms, pool: Pool, record: SampleRecord) -> tuple[StudyState, Pool]:
    """Return a new study, and the pool as it draws from it."""
    task, spec = task_and_spec(terms)
    checks.require_plain(
        Sample(record, task, spec.design, terms.lower_is_positive, options=["units"])
    )
    terms = replace(terms, blank_is_negative=pool.summary.has_blanks)
    pool = _pool_for(terms, pool)
    summary, sides = pool.summary, range(len(terms.requirements))
    arms, left = [], terms.budget
    smallest_first = sorted(
        ((size, side, name) for name, size in summary.sizes.items() for side in sides),
        key=lambda arm: arm[0],
    )
    for index, (size, side, name) in enumerate(smallest_first):
        budget = min(size, left // (len(smallest_first) - index))
        arms.append(Arm(group=name, requirement=side, budget=budget))
        left -= budget
    state = StudyState(
        terms=terms,
        pool=summary.fingerprint,
        pool_rows=sum(summary.sizes.values()),
        blank_scores=summary.left_out,
        score_range=summary.score_range,
        arms=arms,
    )
    _warn_of_small_budget(state, summary.mean)
    return state, pool


def _warn_of_small_budget(state: StudyState, mean_score: float) -> None:
    """Warn before any label is paid for, if they are unlikely to be enough."""
    specs = arm_specs(state)
    low, high = state.score_range
    are_probabilities = low >= 0 and high <= 1 and not state.terms.lower_is_positive
    for arm in state.arms:
        (goal,) = specs[arm.requirement].goals
        level = specs[arm.requirement].budget.level
        needed, share = binomial.rows_needed(0, goal.alpha, level), 1.0
        what, why = "labels", ""
        if goal.counted == POSITIVES:
            share, what = mean_score if are_probabilities else _RARE, "positives"
            why = " A missed positive may have any score, so the rows are a plain random sample. "
            if are_probabilities:
                why += f"The scores suggest that about {share:.2%} of them are positive."
            else:
                least = min(needed / max(arm.budget, 1), 1)
                why += f"It will do only if over {least:.1%} of them are positive."
        if arm.budget * share < 1.3 * needed:
            where = "" if arm.group is None else f" for the group {show(arm.group)}"
            warnings.warn(
                f"{count(arm.budget, 'label')}{where} are unlikely to be enough: {goal.in_words} "
                f"needs {needed:,} {what} even with no error.{why}",
                stacklevel=4,
            )
            return
