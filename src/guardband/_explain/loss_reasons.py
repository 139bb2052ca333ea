"""Why no candidate was certified from unit losses, and what would help."""

import math
from collections.abc import Sequence

import numpy as np

from guardband._base.errors import count
from guardband._base.types import Floats
from guardband._certificate.contents import Cause
from guardband._data.design import Pooled
from guardband._data.evidence import Units, margin
from guardband._data.set_losses import SetLosses
from guardband._explain.tries import cost_of_another
from guardband._routes.choice import LossMethod
from guardband._routes.results import Result, StepResult
from guardband._stats import bounds
from guardband._stats.power import roughly

_RANGE = 1.645  # standard errors on each side of a mean loss
_WITHOUT_DELTA = 0.1  # the level of a verdict under CRC


def for_sets(units: SetLosses, method: LossMethod, result: Result, noun: str) -> tuple[Cause, str]:
    positives = units.seen.positives
    if not positives.any():
        return "missing_class", f"No {noun} has a true label. Label more, and check the coding."
    cause, reason = diagnose(units, [goal.in_words for goal in units.goals], method, result, noun)
    typical = float(positives[positives > 0].mean())
    design = units.design
    if cause == "too_few_rows" and isinstance(design, Pooled) and design.most > 3 * typical:
        return "large_cap", (
            f"Pooling must allow for one {noun} with {design.most:,} true labels, while these have "
            f"{typical:.3g} on average, and that costs most of the power. Give a cap that no "
            f"{noun} can exceed, or average per {noun}. {reason}"
        )
    return cause, reason


def diagnose(
    units: Units, asked: Sequence[str], method: LossMethod, result: Result, noun: str = "row"
) -> tuple[Cause, str]:
    """``asked`` has each requirement in words, and ``noun`` says what a unit is."""
    samples = _most_promising(units, result)
    delta = _WITHOUT_DELTA if method.budget is None else method.budget.delta
    refuted = np.array(
        [
            [_refuted(*pair, delta / len(asked)) for pair in zip(at, units.alphas, strict=True)]
            for at in samples
        ]
    )
    closing = cost_of_another(method.budget)
    for requirement, everywhere in zip(asked, np.asarray(refuted.all(axis=0)), strict=True):
        if everywhere:
            return "weak_model", (
                f"The model is too weak: these {noun}s show that no candidate meets {requirement}. "
                f"Improve the model, add safer candidates or ask for less. {closing}"
            )
    if refuted.any(axis=1).all():
        return "conflict", (
            f"The requirements conflict: these {noun}s show that no candidate meets them all. "
            f"Relax one of them, or improve the model. {closing}"
        )
    too_few = _too_few(units, asked, method, result, samples, noun)
    fine = np.array([list(map(margin, at, units.alphas)) for at in samples]) >= 0
    if fine.any(axis=0).all() and not fine.all(axis=1).any():
        return "conflict", (
            "The requirements may conflict: each looks fine at some candidate, but not all at one. "
            f"{too_few} {closing}"
        )
    return "too_few_rows", f"{too_few} {closing}"


def _too_few(
    units: Units,
    asked: Sequence[str],
    method: LossMethod,
    result: Result,
    samples: list[list[Floats]],
    noun: str,
) -> str:
    test = method.test
    if isinstance(test, bounds.Bound) and result.level is not None:
        test = bounds.Bound(test.name, result.level)
    for index, requirement in enumerate(asked):
        have = max(len(at[index]) for at in samples)
        needed = test.rows_needed(units.alphas[index])
        if have < needed:
            return (
                f"Too few {noun}s: {requirement} needs at least {count(needed, noun)} that count "
                f"even with no loss, and there are {have:,}. Label more, or ask for less."
            )

    def rows_in_all(errors: float) -> float:
        """For the best candidate, with each mean this many standard errors above that seen."""
        most = 0.0
        for losses, alpha in zip(samples[0], units.alphas, strict=True):
            # One more unit at each extreme keeps a run of equal losses from looking certain.
            variance = float(np.append(losses, (0, 1)).var())
            mean = max(float(losses.mean()) + errors * math.sqrt(variance / len(losses)), 0)
            if mean >= alpha:
                return math.inf
            needed = test.rows_needed(alpha, mean, min(variance, mean * (1 - mean)))
            most = max(most, needed * units.rows / len(losses))
        return most * units.rows / (units.rows - result.set_aside)

    if not all(map(len, samples[0])) or math.isinf(low := rows_in_all(-_RANGE)):
        return f"These {noun}s cannot tell yet whether any candidate meets the target."
    high = rows_in_all(_RANGE)
    if high < units.rows:
        return (
            f"A candidate looks safe on these {noun}s, but the tests stopped before they reached "
            "it. List fewer candidates, with the safest first."
        )
    if math.isinf(high):
        return (
            f"These {noun}s cannot tell yet whether any candidate meets the target. An 80% chance "
            f"to certify takes {roughly(low):,} labelled {noun}s or more in all, with no upper end "
            "(an estimate)."
        )
    return (
        f"A candidate looks fine on these {noun}s, but by too little to prove it with so few. An "
        f"80% chance to certify takes from {roughly(low):,} to {roughly(high):,} labelled "
        f"{noun}s in all (an estimate)."
    )


def _refuted(losses: Floats, alpha: float, level: float) -> bool:
    """Whether the mean loss is shown to be above α: the Dirichlet test, turned round."""
    if not len(losses) or losses.mean() <= alpha:
        return False
    return bounds.p_value(1 - losses, 1 - alpha, "dirichlet", level) <= level


def _most_promising(units: Units, result: Result) -> list[list[Floats]]:
    """Each goal's losses at the candidates nearest to passing all goals, and each alone."""
    if isinstance(result, StepResult):
        always_missed = int(result.stairs.scores[0] == -np.inf)
        return [[result.stairs.losses(always_missed)]]
    if not len(result.candidates):
        return [[np.empty(0)] * len(units.alphas)]
    every = units.losses(result.candidates)
    margins = np.array([list(map(margin, losses, units.alphas)) for losses in every])
    best = [margins.min(axis=1).argmax(), *margins.argmax(axis=0)]
    return list(units.losses(result.candidates[best]))
