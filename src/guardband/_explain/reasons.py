"""Why nothing was certified, and what would help. Everything said here is an estimate."""

import math
from collections.abc import Sequence

import numpy as np

from guardband._base.errors import count
from guardband._base.types import Floats
from guardband._certificate.contents import Cause
from guardband._certificate.vocabulary import Vocabulary, name_of
from guardband._data.bins import Bins, Cells
from guardband._data.requirements import NEGATIVES, POSITIVES, Goal, Shape
from guardband._routes.learn_then_test import Grid
from guardband._routes.results import Demand, TallyRoute
from guardband._stats import binomial
from guardband._stats.power import roughly, rows_for_chance

# Standard deviations from an AUC of 0.5 at which scores are held to point one way.
_CLEAR = 2.5


def diagnose(
    bins: Bins, goals: Sequence[Goal], route: TallyRoute, grid: Grid | None, words: Vocabulary
) -> tuple[Cause, str]:
    for goal in goals:
        for size, cells_of_class in zip(bins.totals, (POSITIVES, NEGATIVES), strict=True):
            if size == 0 and goal.tested.hits <= cells_of_class:
                return "missing_class", (
                    f"There is no {words.one_of_class[cells_of_class]} among the labels, so "
                    f"{_name(goal)} cannot be shown. Label more rows, and check which label is "
                    "the positive one."
                )
    signal = _signal(bins)
    if signal < -_CLEAR:
        return "reversed_scores", (
            f"The scores look reversed: positives tend to score lower (AUC {bins.auc():.2f}). "
            "Negate the scores, or check which label is the positive one."
        )
    cells = bins.cells if grid is None else bins.cells_at(grid.candidates)
    demands = [route.demand(goal, sum(bins.totals)) for goal in goals]
    growth = [growth_needed(cells, *pair) for pair in zip(goals, demands, strict=True)]
    joint = float(np.max(growth, axis=0).min())
    for goal, demand in zip(goals, demands, strict=True):
        have = _most_counted(bins, cells, goal, on_grid=grid is not None)
        if have < demand.fewest:
            needed = count(demand.fewest, words.one_counted.get(goal.counted, "row"))
            return "too_few_rows", (
                f"Too few rows: {goal.requirement} needs at least {needed} even with no error, "
                f"and these rows can give {have:,}.{_more_rows(joint, sum(bins.totals))}"
            )
    for goal, demand, own in zip(goals, demands, growth, strict=True):
        blind = signal < _CLEAR and min(bins.totals) >= 30 and not goal.monotone
        if np.isinf(own.min()) or (blind and own.min() > 2):
            return "weak_model", _weak(cells, goal, demand.level, "" if grid is None else "given ")
    if math.isinf(joint):
        return "conflict", _conflict(cells, goals, growth)
    return "too_few_rows", (
        "Some thresholds meet the requirement on these rows, but by too little to prove it with "
        f"so few rows.{_more_rows(joint, sum(bins.totals))}"
    )


def growth_needed(cells: Cells, goal: Goal, demand: Demand) -> Floats:
    """For each table, by what factor the rows must grow for an 80% chance of passing there."""
    hits, misses = goal.tested.counts(cells)
    size = hits + misses
    # A short run without a miss is weak evidence of a low risk, unless it is all there is.
    risk = np.where((misses == 0) & (hits == hits.max()), 0, (misses + 1) / (size + 2))
    needed = np.maximum(rows_for_chance(risk, goal.alpha, demand.level), demand.fewest)
    return np.where(hits > 0, needed / demand.tested_share / np.maximum(size, 1), np.inf)


def _signal(bins: Bins) -> float:
    """The Mann-Whitney statistic, in standard deviations."""
    positives, negatives = bins.totals
    if not positives or not negatives:
        return 0.0
    return (bins.auc() - 0.5) / math.sqrt((positives + negatives + 1) / 12 / positives / negatives)


def _most_counted(bins: Bins, cells: Cells, goal: Goal, *, on_grid: bool) -> int:
    """The most rows that could count toward a goal if the model made no error."""
    if on_grid or goal.monotone:
        hits, misses = goal.tested.counts(cells)
        return int((hits + misses).max())
    classes = zip(bins.totals, (POSITIVES, NEGATIVES), strict=True)
    return sum(size for size, cells_of_class in classes if goal.tested.hits & cells_of_class)


def _more_rows(growth: float, rows: int) -> str:
    if math.isinf(growth):
        return (
            " Label more rows, or ask for less: no threshold clearly meets it on these rows, so "
            "more may not be enough."
        )
    more = roughly(rows * max(growth - 1, 0.25))
    return (
        f" Roughly {more:,} more labelled rows would give an 80% chance if this pattern holds "
        "(an estimate; a plan with these rows as its pilot gives a range)."
    )


def _weak(cells: Cells, goal: Goal, level: float, which: str) -> str:
    hits, misses = goal.tested.counts(cells)
    best = int(((misses + 2 * np.sqrt(misses + 1) + 2) / (hits + misses + 4)).argmin())
    size = int(hits[best] + misses[best])
    seen = goal.value_at(misses[best] / max(size, 1))
    provable = goal.value_at(float(binomial.upper_bound(misses[best], size, level)))
    return (
        f"The model is too weak: no {which}threshold clearly meets {goal.requirement} even on "
        f"these rows. At its most dependable, {_name(goal)} is about {seen:.1%}, and a target near "
        f"{provable:.1%} might pass on fresh rows (estimates). Improve the model or ask for less. "
        + _other_hope(goal)
    )


def _other_hope(goal: Goal) -> str:
    if goal.shape in (Shape.TOP, Shape.BOTTOM):
        return "More labels could help only at a threshold so strict that few rows pass it."
    if goal.requirement.metric == "accuracy":
        return "To promise accuracy among confident answers alone, use the selective task."
    return "More labels are unlikely to help."


def _conflict(cells: Cells, goals: Sequence[Goal], growth: Sequence[Floats]) -> str:
    """Each goal can be met, but not all: say how near the one left out can come."""
    text = "The requirements conflict: each can be met alone, but no threshold meets them all."
    for index, goal in reversed(list(enumerate(goals))):
        others = np.isfinite([own for i, own in enumerate(growth) if i != index]).all(axis=0)
        share = np.nan_to_num(goal.tested.values(cells))[others]
        if share.size:
            best = goal.value_at(1 - float(share.max()))
            text += f" With the rest met, {_name(goal)} is at best about {best:.1%} (an estimate)."
            break
    return text + " Relax one of them, or improve the model."


def _name(goal: Goal) -> str:
    return name_of(goal.requirement.metric)
