"""Why no threshold was certified from counts, and what would help."""

import math
from collections.abc import Callable, Sequence
from dataclasses import dataclass, replace
from functools import partial, reduce

import numpy as np

from guardband._base.errors import count
from guardband._base.types import Bools
from guardband._certificate.contents import Cause
from guardband._certificate.vocabulary import Vocabulary, name_of
from guardband._data.bins import Bins, Cells
from guardband._data.requirements import NEGATIVES, POSITIVES, Goal, Shape
from guardband._explain import cautions, forecast
from guardband._explain.counts import looks_fine
from guardband._explain.populations import Sample
from guardband._explain.tries import cost_of_another
from guardband._routes.question import Question
from guardband._stats import binomial
from guardband._stats.power import roughly

_A_STUDY = "If you have unlabelled scores, a study (guardband sample, or Study) may need far fewer."
_CHANCE, _RUNS = 0.8, 300
# Rows cannot show that precision is low at a threshold that flags hardly any of them. So a verdict
# on it covers the thresholds that keep at least this share of the class.
LEAST_KEPT = 0.05


@dataclass(frozen=True)
class Refusal:
    cause: Cause
    reason: Callable[[], str]  # its figures take a simulation, so it is worded when it is read


def diagnose(bins: Bins, question: Question, words: Vocabulary, *, with_figures: bool) -> Refusal:
    verdict = of_the_classes(bins, question.goals, words) or shown_impossible(bins, question)
    closing = cost_of_another(question.budget)
    if verdict is not None:
        cause, text = verdict
        return Refusal(cause, lambda: f"{text} {closing}")
    cause, opening = _undecided(bins, question, words)
    if len(question.goals) == 1 and question.goals[0].shape in (Shape.TOP, Shape.BOTTOM):
        closing = f"{_A_STUDY} {closing}"
    if not with_figures:
        advice = "A plan with these rows as its pilot estimates how many more would do."
        return Refusal(cause, lambda: f"{opening} {advice} {closing}")
    sample = Sample.of(bins)
    if question.grid is not None:
        tp, fp, _, _ = bins.cells_at(question.grid.candidates)
        on_the_curves = sample.scores_flagging((tp + fp) / sample.rows)
        question = replace(question, grid=replace(question.grid, candidates=on_the_curves))
    return Refusal(cause, partial(_with_figures, opening, sample, question, closing))


def of_the_classes(
    bins: Bins, goals: Sequence[Goal], words: Vocabulary
) -> tuple[Cause, str] | None:
    return _missing_class(bins, goals, words) or _reversed(bins)


def shown_impossible(bins: Bins, question: Question) -> tuple[Cause, str] | None:
    """A verdict that more rows will not help, if these rows show it at the stated confidence.

    Each test is the requirement's own, turned round. A good threshold is one fixed threshold, so
    refuting them all errs no more often than refuting that one.
    """
    goals, delta = question.goals, question.budget.delta
    cells = bins.cells
    if not bins.possible[-1]:  # the last cut would flag a score of −∞
        cells = cells[0][:-1], cells[1][:-1], cells[2][:-1], cells[3][:-1]
    if not len(cells[0]):
        return "weak_model", "Every score is -inf, so no threshold flags a row. Check the scores."
    each = delta / len(goals)
    for goal in goals:
        if text := _weak(cells, goal, each):
            return "weak_model", text
    if len(goals) > 1 and _all_refuted(cells, goals, each):
        return "conflict", _conflict(cells, goals)
    if question.grid is not None:
        given = bins.cells_at(question.grid.candidates)
        if _all_refuted(given, goals, each):
            asked = " and ".join(goal.in_words for goal in goals)
            return "weak_thresholds", (
                f"These rows show that no given threshold meets {asked}. That says nothing about "
                "other thresholds: leave these out to search them all."
            )
    return None


def _refuted(cells: Cells, goal: Goal, level: float) -> Bools:
    """Where the rows show the goal to be missed. A mean on the right side is never refuted."""
    hits, misses = goal.tested.counts(cells)
    refuted = misses > goal.alpha * (hits + misses)
    refuted[refuted] = (
        binomial.p_value(hits[refuted], (hits + misses)[refuted], 1 - goal.alpha) <= level
    )
    return np.asarray(refuted)


def _all_refuted(cells: Cells, goals: Sequence[Goal], level: float) -> bool:
    return bool(np.any([_refuted(cells, goal, level) for goal in goals], axis=0).all())


def _weak(cells: Cells, goal: Goal, level: float) -> str | None:
    hits, misses = goal.tested.counts(cells)
    covered, which = np.ones(len(hits), dtype=bool), "threshold"
    if goal.shape in (Shape.TOP, Shape.BOTTOM):
        # A tenth of the level allows for a threshold keeping fewer of these rows than it should.
        size = int(hits.max())
        kept = max(LEAST_KEPT, math.ceil(100 * (1 - (level / 10) ** (1 / max(size, 1)))) / 100)
        if kept > 0.5:
            return None
        covered = hits > binomial.errors_allowed(size, kept, level / 10)
        rows = "positives" if goal.tested.hits <= POSITIVES else "negatives"
        which = f"threshold that keeps {kept:.0%} or more of the {rows}"
        level = 0.9 * level
    if (misses <= goal.alpha * (hits + misses))[covered].any():  # a short cut
        return None
    if not _refuted(cells, goal, level)[covered].all():
        return None
    # The most dependable cut has the lowest risk once a margin for its size is added.
    best = int(((misses + 2 * np.sqrt(misses + 1) + 2) / (hits + misses + 4)).argmin())
    seen = goal.value_at(misses[best] / max(hits[best] + misses[best], 1))
    text = (
        f"The model is too weak: these rows show that no {which} meets {goal.in_words}. At its "
        f"most dependable, {_name(goal)} is about {seen:.1%} (an estimate). Improve the model or "
        "ask for less."
    )
    if goal.requirement.metric == "accuracy" and goal.shape is Shape.OTHER:
        text += " To promise accuracy among confident answers alone, use the selective task."
    return text


def _conflict(cells: Cells, goals: Sequence[Goal]) -> str:
    """Say how near one goal can come while the others are met."""
    text = "The requirements conflict: these rows show that no threshold meets them all."
    met = [looks_fine(*goal.tested.counts(cells), goal.alpha) for goal in goals]
    for index, goal in reversed(list(enumerate(goals))):
        others = np.all(met[:index] + met[index + 1 :], axis=0)
        if others.any():
            best = goal.value_at(1 - float(np.nan_to_num(goal.tested.values(cells))[others].max()))
            text += f" With the rest met, {_name(goal)} is at best about {best:.1%} (an estimate)."
            break
    return text + " Relax one of them, or improve the model."


def _missing_class(
    bins: Bins, goals: Sequence[Goal], words: Vocabulary
) -> tuple[Cause, str] | None:
    for goal in goals:
        for size, cells_of_class in zip(bins.totals, (POSITIVES, NEGATIVES), strict=True):
            if size == 0 and goal.tested.hits <= cells_of_class:
                return "missing_class", (
                    f"There is no {words.one_of_class[cells_of_class]} among the labels, so "
                    f"{_name(goal)} cannot be shown. Label more rows, and check which label is "
                    "the positive one."
                )
    return None


def _reversed(bins: Bins) -> tuple[Cause, str] | None:
    text = cautions.reversed_scores(bins)
    return None if text is None else ("reversed_scores", text)


def _undecided(bins: Bins, question: Question, words: Vocabulary) -> tuple[Cause, str]:
    """How things stand, where more rows may or may not help."""
    route = question.route(bins.totals)
    cells = bins.cells if question.grid is None else bins.cells_at(question.grid.candidates)
    fine = []
    for goal in question.goals:
        hits, misses = goal.tested.counts(cells)
        fine.append(looks_fine(hits, misses, goal.alpha))
        if question.grid is not None or goal.monotone:
            have = int((hits + misses).max())
        else:  # as many as could count if the model made no error
            classes = zip(bins.totals, (POSITIVES, NEGATIVES), strict=True)
            have = sum(
                size for size, cells_of_class in classes if goal.tested.hits & cells_of_class
            )
        fewest = route.demand(goal, sum(bins.totals)).fewest
        if have < fewest:
            return "too_few_rows", (
                f"Too few rows: {goal.in_words} needs at least "
                f"{count(fewest, words.one_counted.get(goal.counted, 'row'))} even with no error, "
                f"and these rows can give {have:,}."
            )
    which = "threshold" if question.grid is None else "given threshold"
    if reduce(np.logical_and, fine).any():
        return "too_few_rows", (
            f"A {which} looks fine on these rows, but by too little to prove it with so few."
        )
    if all(each.any() for each in fine):
        return "conflict", (
            f"The requirements may conflict: each looks fine at some {which}, but not all at one."
        )
    return "too_few_rows", (
        f"No {which} looks fine on these rows, but they are too few to show that none is."
    )


def _with_figures(opening: str, sample: Sample, question: Question, closing: str) -> str:
    rng = np.random.default_rng(question.seed)
    curves = sample.fitted(forecast.CURVES, rng)
    outlook = forecast.Trials(curves, question, (), rng, held=sample).outlook(
        sample, _CHANCE, _RUNS
    )
    if outlook.low is None:
        return f"{opening} They cannot tell yet whether more would help. {closing}"
    span = f"from {roughly(outlook.low):,} "
    span += "up, with no upper end" if outlook.high is None else f"to {roughly(outlook.high):,}"
    if outlook.needed.rows is None:
        advice = (
            "They cannot tell yet whether the target is within reach. An 80% chance to certify "
            f"would take further labelled rows, {span} (an estimate)."
        )
    else:
        advice = (
            f"Roughly {roughly(outlook.needed.rows):,} more labelled rows would give an 80% "
            f"chance, if the target is within reach (an estimate, with a range {span})."
        )
    return f"{opening} {advice} {closing}"


def _name(goal: Goal) -> str:
    return goal.term or name_of(goal.requirement.metric)
