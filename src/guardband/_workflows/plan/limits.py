"""Limits that hold for any model: the fewest rows, and whether any table meets the goals."""

import math
from collections.abc import Sequence
from fractions import Fraction

from guardband._core import validate
from guardband._core.metrics import METRICS
from guardband._core.requirements import NEGATIVES, POSITIVES, Goal
from guardband._methods.choice import method_for
from guardband._methods.spec import ScoreSpec
from guardband.tables import _polytope


def fewest_rows(spec: ScoreSpec, prevalence: float) -> tuple[int, int]:
    """Return, for the hardest goal, the rows that must count toward it, and the rows in all."""
    rows, counted = 1, 0
    # The method, and what it needs, depend on the number of rows. This settles in a few rounds.
    for _ in range(5):
        positives = round(rows * prevalence)
        method, needs = method_for(spec, (positives, rows - positives)), []
        for goal in spec.goals:
            share = 0.0  # of the rows that could count toward it with no miss
            if goal.tested.hits & POSITIVES:
                share += prevalence
            if goal.tested.hits & NEGATIVES:
                share += 1 - prevalence
            share = 1.0 if goal.is_of_units else share
            need = method.need(goal)
            needs.append((math.ceil(need.fewest / share / need.tested_share - 1e-9), need.fewest))
        rows, counted = max(needs)
    return counted, rows


def why_no_table(goals: Sequence[Goal], prevalence: Fraction) -> str | None:
    """Say why no table meets the goals at this prevalence, whatever the model."""

    def system(chosen: Sequence[Goal]) -> list[_polytope.Inequality]:
        sides = (_polytope.at_least, _polytope.at_most)
        rows = [side(METRICS["prevalence"], prevalence) for side in sides]
        for goal in chosen:
            side = sides[goal.requirement.direction == "<="]
            target = validate.exact(goal.requirement.target, "target")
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
