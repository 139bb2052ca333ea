"""Why nothing was certified, and what would help. Everything said here is an estimate."""

import math
from collections.abc import Sequence

import numpy as np

from guardband._base.errors import count
from guardband._base.types import Floats
from guardband._certificate.model import Cause
from guardband._certificate.summary import name_of
from guardband._stats import binomial, probe
from guardband._stats.power import roughly, rows_for_chance
from guardband._tally.bins import Bins, Cells
from guardband._tally.requirements import Goal
from guardband._tasks.search.routes import Found, Grid

_NOUNS = {
    frozenset({"tp", "fp"}): "flagged row",
    frozenset({"fn", "tn"}): "unflagged row",
    frozenset({"tp", "fn"}): "positive",
    frozenset({"fp", "tn"}): "negative",
    frozenset({"tp", "fp", "fn"}): "positive or flagged row",
}
# Standard deviations from an AUC of 0.5 at which scores are held to point one way.
_CLEAR = 2.5


def diagnose(
    found: Found, goals: Sequence[Goal], delta: float, grid: Grid | None, *, selective: bool
) -> tuple[Cause, str]:
    bins = found.bins
    positives, negatives = bins.totals
    for goal in goals:
        for size, side, name in (
            (positives, "tp fn", "positive"),
            (negatives, "fp tn", "negative"),
        ):
            if size == 0 and goal.tested.hits <= set(side.split()):
                which = "right answer" if selective else f"{name} row"
                return "missing_class", (
                    f"There is no {which} among the labels, so {_name(goal)} cannot be shown. "
                    "Label more rows, and check which label is the positive one."
                )
    signal = _signal(bins)
    if signal < -_CLEAR:
        return "reversed_scores", (
            f"The scores look reversed: positives tend to score lower (AUC {bins.auc():.2f}). "
            "Negate the scores, or check which label is the positive one."
        )
    cells = bins.cells if grid is None else bins.cells_at(grid.thresholds)
    if grid is not None:
        level = grid.procedure.first_level(len(grid.thresholds), delta)
    else:
        level = delta if found.method == "pilot" else delta / len(goals)
    growth = [growth_needed(cells, goal, level, walked=grid is None) for goal in goals]
    joint = float(np.max(growth, axis=0).min())
    for goal in goals:
        if reason := _too_few(found, cells, goal, level, grid, selective):
            return "too_few_rows", reason + _more_rows(joint, sum(bins.totals))
    for goal, own in zip(goals, growth, strict=True):
        blind = signal < _CLEAR and min(bins.totals) >= 30 and goal.route != "monotone"
        if np.isinf(own.min()) or (blind and own.min() > 2):
            return "weak_model", _weak(cells, goal, level, "given " * (grid is not None))
    if math.isinf(joint):
        return "conflict", _conflict(cells, goals, growth)
    return "too_few_rows", (
        "Some thresholds meet the requirement on these rows, but by too little to prove it with "
        f"so few rows.{_more_rows(joint, sum(bins.totals))}"
    )


def growth_needed(cells: Cells, goal: Goal, level: float, *, walked: bool = True) -> Floats:
    """For each table, by what factor the rows must grow for an 80% chance of passing there."""
    hits, misses = goal.tested.counts(cells)
    size = hits + misses
    # The walk holds only part of its level at any one rank, and a pilot uses up rows.
    level /= 3 if walked and goal.route in ("top", "bottom") else 1
    kept = 0.8 if walked and goal.route == "pilot" else 1
    # A short run without a miss is weak evidence of a low risk, unless it is all there is.
    risk = np.where((misses == 0) & (hits == hits.max()), 0, (misses + 1) / (size + 2))
    needed = np.maximum(
        rows_for_chance(risk, goal.alpha, level), binomial.rows_needed(0, goal.alpha, level)
    )
    return np.where(hits > 0, needed / kept / np.maximum(size, 1), np.inf)


def _signal(bins: Bins) -> float:
    """The Mann-Whitney statistic, in standard deviations."""
    positives, negatives = bins.totals
    if not positives or not negatives:
        return 0.0
    return (bins.auc() - 0.5) / math.sqrt((positives + negatives + 1) / 12 / positives / negatives)


def _too_few(
    found: Found, cells: Cells, goal: Goal, level: float, grid: Grid | None, selective: bool
) -> str | None:
    """The reason, if there are too few rows even for a faultless model."""
    hits, misses = goal.tested.counts(cells)
    noun = _NOUNS.get(goal.tested.hits | goal.tested.misses, "row")
    needed = binomial.rows_needed(0, goal.alpha, level)
    positives, negatives = found.bins.totals
    if grid is not None or goal.route == "monotone":
        have = int((hits + misses).max())
    else:
        have = sum(
            size
            for size, own in ((positives, {"tp", "fn"}), (negatives, {"fp", "tn"}))
            if goal.tested.hits & own
        )
        if found.method != "pilot":
            needed = probe.rows_needed(positives + negatives, goal.alpha, level)
    if have >= needed:
        return None
    noun = noun.replace("flagged row", "accepted answer") if selective else noun
    return (
        f"Too few rows: {goal.requirement} needs at least {count(needed, noun)} even with no "
        f"error, and these rows can give {have:,}."
    )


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
    provable = goal.value_at(float(binomial.upper_bound(misses[best], size, level / 3)))
    return (
        f"The model is too weak: no {which}threshold clearly meets {goal.requirement} even on "
        f"these rows. At its most dependable, {_name(goal)} is about {seen:.1%}, and a target near "
        f"{provable:.1%} might pass on fresh rows (estimates). Improve the model or ask for less. "
        + _other_hope(goal)
    )


def _other_hope(goal: Goal) -> str:
    if goal.route in ("top", "bottom"):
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
