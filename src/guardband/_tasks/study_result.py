"""From a study's labels so far to a certificate."""

import textwrap
from dataclasses import replace
from typing import Any

import numpy as np

from guardband._base.errors import count, listing, printable, show
from guardband._base.types import Bools, Floats
from guardband._certificate import summary
from guardband._certificate.contents import Cause
from guardband._certificate.rules import Abstention, Threshold
from guardband._data.bins import Bins, short_decimal, tally_of
from guardband._data.design import ChosenRows
from guardband._data.requirements import SELECTIVE_METRICS, Goal, Shape, goals_of, objective_of
from guardband._explain import counts as explain
from guardband._explain.tries import cost_of_another
from guardband._result import Certificate, withheld
from guardband._routes import chosen_rows
from guardband._routes.choice import Budget
from guardband._routes.question import Question
from guardband._routes.results import Result
from guardband._stats import binomial
from guardband._study import rounds
from guardband._study.state import Arm, State
from guardband._tasks import binary, triage
from guardband._tasks.writeup import Writeup, terms_of
from guardband.tables._ratio import METRICS


def questions_of(state: State) -> list[Question]:
    """One for each requirement, with the share of δ that each of its arms has."""
    terms = state.terms
    design = ChosenRows(budget=state.terms.budget)
    lower = terms.lower_is_positive
    if terms.task == "triage":
        return triage.sides_of(
            terms.requirements, terms.confidence, terms.seed, terms.attempts, design, lower
        )
    known = SELECTIVE_METRICS if terms.task == "selective" else METRICS
    goals = goals_of(terms.requirements, known)
    budget = Budget.of(terms.confidence, terms.attempts)
    objective = objective_of(None, goals[0], known)
    return [
        Question(
            goals, budget.for_one_of(len(state.arms)), objective, terms.seed, None, design, lower
        )
    ]


def certificate(state: State) -> Certificate:
    terms, questions = state.terms, questions_of(state)
    arms = sorted(state.arms, key=lambda arm: arm.requirement)
    allowed = [_certified(state, arm, questions[arm.requirement]) for arm in arms]
    chosen = [
        _best(own, questions[arm.requirement].goals[0])
        for arm, own in zip(arms, allowed, strict=True)
    ]
    if (
        terms.task == "triage"
        and chosen[0] is not None
        and chosen[1] is not None
        and chosen[0] > chosen[1]
    ):
        chosen = _uncrossed(*allowed)
    names: list[Any] = [arm.group for arm in arms]
    if terms.task == "triage":
        names = ["high", "low"] if terms.lower_is_positive else ["low", "high"]
    parts = [
        _part(state, arm, questions[arm.requirement], own, threshold, name)
        for arm, own, threshold, name in zip(arms, allowed, chosen, names, strict=True)
    ]
    cert = parts[0]
    if terms.task == "triage":
        cert = triage.of_sides(parts, questions[0])
    elif names != [None]:
        cert = binary.of_groups(
            parts, replace(questions[0], budget=Budget.of(terms.confidence, terms.attempts))
        )
    counts = _counts(state, list(state.labels), [row for arm in arms for row in arm.scouts])
    if state.blank_scores:
        counts["blank_scores"] = state.blank_scores
    cert = replace(cert, counts=counts, model=terms.model, fingerprint=state.pool)
    if len(state.words) > 1 and not counts["positives"]:
        reason = (
            f"No label is {show(terms.pos_label)}, so all counted as negative. The labels are "
            f"{listing(state.words)}. If one of those means positive, begin again with that as the "
            "positive label: the same pool and seed ask for the same first rows."
        )
        return withheld(cert, "missing_class", reason)
    return cert


def progress(state: State) -> str:
    used = sum(label is not None for label in state.labels.values())
    lines = [
        f"Labels used: {used:,} of {state.terms.budget:,}, in round {len(state.rounds)} of at most "
        f"{rounds.MOST_ROUNDS}."
    ]
    cert = certificate(state)
    if cert.rule.usable:
        rule = " ".join(summary.sections(cert)["Rule"])
        lines.append(
            f"{summary.status(cert)} so far, and more labels can only improve on it. {rule}"
        )
    elif any(row in state.labels for arm in state.arms for row in arm.rows):
        lines.append("Nothing is certified so far.")
    else:
        lines.append("Nothing can be certified yet: the first labels only show where to look.")
    return printable("\n".join(textwrap.fill(line, 88) for line in lines))


def _certified(state: State, arm: Arm, question: Question) -> Floats:
    """The certified thresholds, on the scale where higher is positive."""
    (goal,), scores = question.goals, rounds.scores_of(arm)
    if not len(scores):
        return np.zeros(0)
    if goal.monotone:
        positive, negative = (
            np.array([state.labels.get(r) is own for r in arm.rows]) for own in (True, False)
        )
        passed = chosen_rows.monotone(positive, negative, goal, question.budget.level)
        passed &= chosen_rows.ends_of_ties(scores, is_whole=True)
    else:
        passed = rounds.certified_ranks(arm, rounds.known_hits(state, arm.rows, goal), goal)
    ranks = np.flatnonzero(passed).tolist()
    beyond = [*scores[1:].tolist(), -np.inf]
    if goal.shape is not Shape.BOTTOM:
        return np.array(
            [short_decimal(beyond[k], scores[k].item()) for k in ranks if scores[k] > -np.inf]
        )
    # These scores are negated: the rows up to a rank are those that the threshold leaves unflagged.
    return np.array(
        [short_decimal(-scores[k].item(), -beyond[k]) for k in ranks if scores[k] > -np.inf]
    )


def _best(thresholds: Floats, goal: Goal) -> float | None:
    if not len(thresholds):
        return None
    return float(
        thresholds.min() if goal.shape in (Shape.TOP, Shape.SAFE_HIGH) else thresholds.max()
    )


def _uncrossed(lows: Floats, highs: Floats) -> list[float | None]:
    """The certified pair that are nearest to each other and in order, or else accepting alone."""
    lows, in_order = np.sort(lows), highs[highs >= lows.min()]
    if not len(in_order):
        return [None, float(highs.min())]
    below = lows[lows.searchsorted(in_order, side="right") - 1]
    best = (in_order - below).argmin()
    return [float(below[best]), float(in_order[best])]


def _counts(state: State, rows: list[int], scouts: list[int]) -> dict[str, int]:
    labels = [state.labels[row] for row in rows if row in state.labels]
    return {
        "rows": sum(label is not None for label in labels),
        "positives": labels.count(True),
        "set_aside": len({row for row in scouts if state.labels.get(row) is not None}),
        "unlabelled": labels.count(None),
        "pool": state.pool_rows,
    }


def _part(
    state: State, arm: Arm, question: Question, allowed: Floats, chosen: float | None, name: Any
) -> Certificate:
    terms, (goal,) = state.terms, question.goals
    known = np.array([state.labels.get(row) is not None for row in arm.rows], dtype=bool)
    labels = np.array([state.labels.get(row) is True for row in arm.rows], dtype=bool)
    scores = 0.0 + rounds.scores_of(arm) * (-1 if goal.shape is Shape.BOTTOM else 1)
    fields: dict[str, Any] = {"naive_threshold": None, "curve": None}
    if known.any():
        bins = tally_of(labels[known], scores[known]).exact_everywhere().bins
        tested = Result(
            method="study",
            candidates=bins.low,
            certified=_flags_alike(bins, allowed),
            chosen=chosen,
        )
        fields["curve"] = explain.curve(bins, tested, None, question.goals, question.budget)
    if chosen is None:
        cause, reason = _why_not(state, arm, question, has_some=bool(len(allowed)))
        fields |= {"cause": cause, "reason": f"{reason} {cost_of_another(question.budget)}"}
    else:
        # The testing rows are a random sample, of which only those at one end are listed.
        share = float(np.count_nonzero(scores >= chosen)) / (
            len(scores) if goal.monotone else arm.drawn or 1
        )
        if goal.shape is Shape.BOTTOM:
            share = 1 - float(np.count_nonzero(scores < chosen)) / (arm.drawn or 1)
        estimates = {goal.requirement.metric: goal.metric.value(bins.table_at(chosen))}
        fields["estimates"] = estimates | {
            "accepted" if terms.task == "selective" else "flagged": share
        }
    kind = Abstention if terms.task == "selective" else Threshold
    settings: dict[str, Any] = {} if terms.pos_label is None else {"pos_label": terms.pos_label}
    writeup = Writeup(
        kind(lower_is_positive=terms.lower_is_positive),
        settings,
        None,
        "selective" if terms.task == "selective" else "binary",
    )
    low, high = state.score_range
    return writeup.certificate(
        threshold=chosen,
        requirements=(goal.requirement,),
        confidence=question.budget.confidence,
        attempts=terms.attempts,
        design=question.design,
        method="order_statistics" if goal.monotone else "rank_walk",
        name=name,
        seed=terms.seed,
        settings=settings,
        counts=_counts(state, [*arm.scouts, *arm.rows], arm.scouts),
        score_range=(0.0 - high, 0.0 - low) if terms.lower_is_positive else (low, high),
        fingerprint=state.pool,
        terms=terms_of(question.goals),
        **fields,
    )


def _flags_alike(bins: Bins, thresholds: Floats) -> Bools:
    """The cuts that flag the same labelled rows as one of these thresholds."""
    return np.isin(
        np.arange(len(bins.low)), np.searchsorted(-bins.low, -thresholds, side="right") - 1
    )


def _why_not(state: State, arm: Arm, question: Question, *, has_some: bool) -> tuple[Cause, str]:
    (goal,) = question.goals
    told = [row for row in arm.rows if state.labels.get(row) is not None]
    if has_some:
        return (
            "conflict",
            "Every threshold certified for rejecting lies beyond those for accepting.",
        )
    if arm.drawn is None or state.missing or not told:
        return "too_few_rows", "The study has not ended, or has too few labels to test anything."
    lost = sum(state.labels.get(row, True) is None for row in arm.rows)
    against = (
        f" Also, {count(lost, 'row')} that nobody could label counted against the rule."
        if lost
        else ""
    )
    if goal.monotone:
        return (
            "too_few_rows",
            f"This random sample is too small to show it. Raise the budget.{against}",
        )
    hits = int(rounds.known_hits(state, told, goal).sum())
    seen = (
        f"Among the {count(len(told), 'testing row')} with the most promising scores, "
        f"{goal.requirement.metric} is {goal.value_at(1 - hits / len(told)):.1%} (an estimate)."
    )
    if binomial.passes(hits, len(told), 1 - goal.alpha, question.budget.level):
        return (
            "weak_thresholds",
            f"{seen} Check which way the scores point, improve the model or ask for less.{against}",
        )
    return "too_few_rows", f"{seen} That is too near the target for this budget.{against}"
