"""Why no threshold was certified under a design, and how many units it would take."""

import math
from collections.abc import Sequence
from dataclasses import dataclass

import numpy as np
import scipy  # loads scipy.special on first use

from guardband._base.types import Bools, Floats
from guardband._certificate.contents import Cause
from guardband._certificate.vocabulary import Vocabulary
from guardband._data.design import Weighted
from guardband._data.requirements import Goal, Shape
from guardband._data.weighing import Sums, Weighed
from guardband._explain import reasons, weighed
from guardband._explain.tries import cost_of_another
from guardband._routes.question import Question
from guardband._stats.power import roughly

_RANGE = 1.645  # standard errors on each side


@dataclass(frozen=True)
class Needed:
    """The units to label for some chance, with a range. None means that no number would do."""

    low: int | None
    middle: int | None
    high: int | None


def units_needed(
    units: Weighed, question: Question, chance: float, keep: Sequence[Goal] = ()
) -> Needed:
    """By the normal approximation, with the limit b as one more unit. Hints and plans share it."""
    scores = _candidates(units, question)
    route = question.route(units.bins.totals)
    every = [units.sums(g, scores) for g in question.goals]
    kept = [(goal, units.sums(goal, scores)) for goal in keep]

    def needed(errors: float) -> int | None:
        """If each true mean is this many standard errors above that seen."""
        times = np.zeros(len(scores))
        for goal, sums in zip(question.goals, every, strict=True):
            demand = route.demand(goal, 2000)
            times = np.maximum(
                times, _times(sums, goal, errors, demand.level, chance) / demand.tested_share
            )
        for goal, sums in kept:
            times[~(sums.total(goal.alpha) + errors * np.sqrt(sums.squares) < 0)] = np.inf
        least = float(times.min(initial=np.inf)) * units.units
        return math.ceil(least) if least < 1e9 else None

    return Needed(needed(-_RANGE), needed(0), needed(_RANGE))


def diagnose(units: Weighed, question: Question, words: Vocabulary) -> tuple[Cause, str]:
    scores, goals = _candidates(units, question), question.goals
    every = [units.sums(goal, scores) for goal in goals]
    verdict = (
        _unsampled(every, goals, question)
        or reasons.of_the_classes(units.bins, goals, words)
        or _too_weak(every, question)
        or _undecided(units, every, question)
    )
    return verdict[0], f"{verdict[1]} {cost_of_another(question.budget)}"


def _candidates(units: Weighed, question: Question) -> Floats:
    return (
        weighed.thresholds(units, fine=True) if question.grid is None else question.grid.candidates
    )


def _times(sums: Sums, goal: Goal, errors: float, level: float, chance: float) -> Floats:
    """The k at which k·ΣX + b lies far enough below 0, at each threshold."""
    z = -float(scipy.special.ndtri(level))
    spare = float(scipy.special.ndtri(chance))
    spread = np.sqrt(sums.squares)
    gain = -(sums.total(goal.alpha) + errors * spread)
    gain = np.minimum(gain, goal.alpha * (sums.hits + sums.misses))  # with no miss at all
    with np.errstate(all="ignore"):
        # With no spread, the test is exp(−k·gain/b) ≤ level. The rest is the normal term.
        worst_unit = -math.log(level) * sums.limits
        normal = (z + spare) * spread
        root = (normal + np.sqrt(normal**2 + 4 * gain * worst_unit)) / (2 * gain)
    return np.where((gain > 0) & np.isfinite(root), root**2, np.inf)


def _unsampled(
    every: Sequence[Sums], goals: Sequence[Goal], question: Question
) -> tuple[Cause, str] | None:
    for sums, goal in zip(every, goals, strict=True):
        if len(sums.limits) and np.isinf(sums.limits).all():
            side = "flagged" if goal.tested.misses <= {"tp", "fp"} else "not flagged"
            rows = f"rows that would be {side}" if len(goal.tested.misses) == 1 else "rows"
            return "unsampled_rows", (
                f"A miss for {goal.in_words} could lie among {rows} but have a sampling rate of 0. "
                "Label a random share of those too, and give that rate in sampled."
            )
    return None


def _too_weak(every: Sequence[Sums], question: Question) -> tuple[Cause, str] | None:
    """Where the test, turned round, refutes each threshold that was looked at."""
    z = -float(scipy.special.ndtri(question.budget.delta / len(every)))
    refuted: Bools = np.zeros(len(every[0].hits), dtype=bool)
    for sums, goal in zip(every, question.goals, strict=True):
        hit = sums.limits * goal.alpha / (1 - goal.alpha)
        with np.errstate(invalid="ignore"):
            refuted |= ~(sums.total(goal.alpha) - hit <= z * np.sqrt(sums.squares + hit**2))
        if question.grid is None and goal.shape in (Shape.TOP, Shape.BOTTOM):
            refuted |= sums.hits < reasons.LEAST_KEPT * sums.hits.max(initial=0)
    if not refuted.all() or not len(refuted):
        return None
    asked = " and ".join(goal.in_words for goal in question.goals)
    if question.grid is not None:
        return (
            "weak_thresholds",
            f"Once weighted, these rows are clearly short of {asked} at each given threshold.",
        )
    return "weak_model" if len(every) == 1 else "conflict", (
        f"Once weighted, these rows are clearly short of {asked} at every threshold of any use. "
        "Improve the model, or ask for less."
    )


def _undecided(units: Weighed, every: Sequence[Sums], question: Question) -> tuple[Cause, str]:
    design = question.design
    noun = "units" if units.weighing.by_unit else "rows"
    needed = units_needed(units, question, 0.8)
    figure = f"They cannot tell yet whether more {noun} would help."
    if needed.low is not None:
        low = roughly(max(needed.low, units.units))
        span = f"{low:,} labelled {noun} or more, with no upper end"
        if needed.high is not None:
            span = f"from {low:,} to {roughly(max(needed.high, 2 * low)):,} labelled {noun}"
        figure = f"Drawn in the same way, an 80% chance to certify takes {span} (an estimate)."
    if isinstance(design, Weighted) and _limit_is_what_stops_it(every, question):
        helps = ["a higher rate for the rows that are sampled least"] if design.sampled else []
        helps += ["a lower cap"] if design.cap else []
        helps += ["more controls"] if design.prevalence else []
        return "heavy_unit", (
            f"The heaviest possible {noun[:-1]} is what prevents a certificate: the test must "
            "allow for one that was not drawn, and it would outweigh many of these. What would "
            f"help is {', '.join(helps)} or more {noun}. {figure}"
        )
    if needed.middle is None:
        return (
            "too_few_rows",
            f"No threshold looks fine on these {noun}, but they are too few to show that none is. "
            f"{figure}",
        )
    return (
        "too_few_rows",
        f"A threshold looks fine on these {noun}, but by too little to prove it with so few. "
        f"{figure}",
    )


def _limit_is_what_stops_it(every: Sequence[Sums], question: Question) -> bool:
    """Whether some threshold would pass if no unit could be heavier than a typical one."""
    z = -float(scipy.special.ndtri(question.budget.level / 3))
    stops_it = []
    for sums, goal in zip(every, question.goals, strict=True):
        per_weight = sums.misses * (1 - goal.alpha) ** 2 + sums.hits * goal.alpha**2
        typical = (1 - goal.alpha) * sums.squares / np.maximum(per_weight, 1e-300)
        lighter = Sums(sums.hits, sums.misses, sums.squares, np.minimum(typical, sums.limits))
        stops_it.append((lighter.margins(goal.alpha) >= z, lighter.limits < sums.limits / 1.5))
    passes, is_heavy = np.array(stops_it).transpose(1, 0, 2)
    return bool((passes.all(axis=0) & is_heavy.any(axis=0)).any())
