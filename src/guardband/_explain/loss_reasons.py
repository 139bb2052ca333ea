"""Why no candidate was certified from bounded losses, and how many rows it would take."""

import math
from collections.abc import Sequence
from dataclasses import replace
from functools import partial

import numpy as np

from guardband._core.types import Bools, Floats
from guardband._evidence.loss_evidence import RowLosses, margin
from guardband._explain.attempts import cost_of_another
from guardband._explain.diagnosis import (
    RANGE_ERRORS,
    Diagnosis,
    GoalStatus,
    Refusal,
    RowsNeeded,
    describe_total,
)
from guardband._methods.crc import Crc
from guardband._methods.loss_spec import LossSpec
from guardband._methods.results import Result
from guardband._stats import bounds


def diagnose_losses(data: RowLosses, spec: LossSpec, result: Result, row: str = "row") -> Refusal:
    samples, test = _most_promising(data, result), spec.one_test
    if isinstance(test, bounds.Bound) and result.level is not None:
        test = bounds.Bound(test.name, result.level)
    level, goals = spec.budget.delta / len(spec.goals), []
    for goal, alpha, losses in zip(
        spec.goals, data.alphas, zip(*samples, strict=True), strict=True
    ):
        status = GoalStatus(
            replace(goal, requirement=spec.design.as_asked(goal.requirement)).in_words,
            refuted=partial(_each_is_refuted, losses, alpha, level),
            looks_fine=np.array([margin(each, alpha) >= 0 for each in losses]),
            counted=max(map(len, losses)),
            fewest=test.rows_needed(alpha),
            counted_noun=f"counted {row}",
        )
        goals.append(status)
    diagnosis = Diagnosis(goals, row)
    refusal = diagnosis.one_goal_refuted() or diagnosis.conflict()
    if refusal is None:
        cause, reason = diagnosis.undecided()
        needed = _rows_needed(data, samples[0], test, result.set_aside)
        if needed.high is not None and needed.high < data.rows:
            reason = (
                f"A candidate looks safe on these {row}s, but the tests stopped before they "
                "certified it. On new rows, test a few candidates of your own, safest first."
            )
        else:
            reason += f" {describe_total(needed, data.rows, row)}"
        refusal = Refusal(cause, reason)
    return Refusal(refusal.cause, f"{refusal.reason} {cost_of_another(spec.budget)}")


def _rows_needed(
    data: RowLosses, best: list[Floats], test: bounds.Bound | Crc, set_aside: int
) -> RowsNeeded:
    def rows_in_all(errors: float) -> int | None:
        """Estimate it with each mean this many standard errors above the one that was seen."""
        most = 0.0
        for losses, alpha in zip(best, data.alphas, strict=True):
            if not len(losses):
                return None
            # One more row at each extreme keeps a run of equal losses from looking certain.
            variance = float(np.append(losses, (0, 1)).var())
            mean = max(float(losses.mean()) + errors * math.sqrt(variance / len(losses)), 0)
            if mean >= alpha:
                return None
            needed = test.rows_needed(alpha, mean, min(variance, mean * (1 - mean)))
            most = max(most, needed * data.rows / len(losses))
        return math.ceil(most * data.rows / (data.rows - set_aside))

    return RowsNeeded(None, rows_in_all(-RANGE_ERRORS), rows_in_all(RANGE_ERRORS))


def _each_is_refuted(candidates: Sequence[Floats], alpha: float, level: float) -> Bools:
    return np.array([_is_refuted(losses, alpha, level) for losses in candidates])


def _is_refuted(losses: Floats, alpha: float, level: float) -> bool:
    """Whether the mean loss is shown to be above α, by the opposite Dirichlet test."""
    if not len(losses) or losses.mean() <= alpha:
        return False
    return bounds.p_value(1 - losses, 1 - alpha, "dirichlet", level) <= level


def _most_promising(data: RowLosses, result: Result) -> list[list[Floats]]:
    """Return each goal's losses at the candidates nearest to passing all goals, and each alone."""
    if result.stairs is not None:
        always_missed = int(result.stairs.scores[0] == -np.inf)
        return [[result.stairs.losses(always_missed)]]
    if not len(result.candidates):
        return [[np.empty(0)] * len(data.alphas)]
    every = data.losses(result.candidates)
    margins = np.array([list(map(margin, losses, data.alphas)) for losses in every])
    best = [margins.min(axis=1).argmax(), *margins.argmax(axis=0)]
    return list(data.losses(result.candidates[best]))
