"""Why no candidate was certified from unit losses. Everything said here is an estimate."""

import math
from collections.abc import Sequence

import numpy as np

from guardband._base.errors import count
from guardband._base.types import Floats
from guardband._certificate.contents import Cause
from guardband._data.design import Pooled
from guardband._data.evidence import Units, margin
from guardband._data.requirements import Requirement
from guardband._data.set_losses import SetLosses
from guardband._routes.choice import LossMethod
from guardband._routes.results import Result, StepResult
from guardband._stats.power import roughly


def for_sets(units: SetLosses, method: LossMethod, result: Result) -> tuple[Cause, str]:
    positives = units.seen.positives
    if not positives.any():
        return "missing_class", "No row has a true label. Label more rows, and check the coding."
    cause, reason = diagnose(units, [goal.requirement for goal in units.goals], method, result)
    typical, design = float(positives[positives > 0].mean()), units.design
    if cause == "too_few_rows" and isinstance(design, Pooled) and design.most > 3 * typical:
        return "large_cap", (
            f"Pooling must allow for a row with M = {design.most:,} labels, while these rows have "
            f"{typical:.3g} on average, and so large an M costs most of the power. Give a cap "
            f"that no row can exceed, or average per row. {reason}"
        )
    return cause, reason


def diagnose(
    units: Units, requirements: Sequence[Requirement], method: LossMethod, result: Result
) -> tuple[Cause, str]:
    samples = _most_promising(units, result)
    growth = [
        [_growth(losses, alpha, method) for losses, alpha in zip(at, units.alphas, strict=True)]
        for at in samples
    ]
    for index, requirement in enumerate(requirements):
        have = max(len(at[index]) for at in samples)
        needed = method.test.rows_needed(units.alphas[index])
        if have < needed:
            return "too_few_rows", (
                f"Too few rows: {requirement} needs at least {count(needed, 'row')} that count "
                f"even with no loss, and there are {have:,}. Label more rows, or ask for less."
            )
        if all(math.isinf(at[index]) for at in growth):
            return "weak_model", (
                f"The model is too weak: no candidate meets {requirement} even on these rows. "
                "Improve the model, add safer candidates or ask for less; more labels are unlikely "
                "to help."
            )
    joint = min(max(at) for at in growth)
    if math.isinf(joint):
        return "conflict", (
            "The requirements conflict: each can be met alone, but no candidate meets them all. "
            "Relax one of them, or improve the model."
        )
    if joint < 0.5:
        return "too_few_rows", (
            "A candidate looks safe on these rows, but the tests stopped before they reached it or "
            "were spread over too many. Use more rows, or fewer candidates with the safest first."
        )
    return "too_few_rows", (
        "Some candidates meet the requirement on these rows, but by too little to prove it with so "
        f"few rows. Roughly {roughly(units.rows * max(joint - 1, 0.25)):,} more labelled rows "
        "might do (an estimate)."
    )


def _most_promising(units: Units, result: Result) -> list[list[Floats]]:
    """Each goal's losses at the candidates nearest to passing all goals, and each alone."""
    if isinstance(result, StepResult):
        return [[result.stairs.base]]
    if not len(result.candidates):
        return [[np.empty(0)] * len(units.alphas)]
    every = units.losses(result.candidates)
    margins = np.array([list(map(margin, losses, units.alphas)) for losses in every])
    best = [margins.min(axis=1).argmax(), *margins.argmax(axis=0)]
    return list(units.losses(result.candidates[best]))


def _growth(losses: Floats, alpha: float, method: LossMethod) -> float:
    """By about what factor the sample must grow to pass."""
    if not len(losses) or losses.mean() >= alpha:
        return math.inf
    return method.test.rows_needed(alpha, float(losses.mean()), float(losses.var())) / len(losses)
