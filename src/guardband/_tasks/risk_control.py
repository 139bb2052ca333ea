"""What the tasks that test row losses have in common."""

import math
from collections.abc import Sequence

from guardband._base import options
from guardband._base.errors import InputError, count
from guardband._base.types import Floats
from guardband._certificate.model import Cause
from guardband._stats.bounds import BOUNDS
from guardband._stats.monotone import Test
from guardband._stats.power import roughly
from guardband._tally.requirements import Requirement

METHODS = ("ltt", "rcps", "crc")


def level_and_bound(
    method: str, confidence: float | None, bound: str | None, *, binary: bool = False
) -> tuple[float, str | None]:
    """δ and the bound. ``binary`` says the losses are 0 or 1 by their type, not just so far."""
    if method != "crc":
        chosen = options.one_of(bound or ("binomial" if binary else "wsr"), "bound", BOUNDS)
        return options.delta_of(0.9 if confidence is None else confidence), chosen
    if confidence is not None or bound is not None:
        raise InputError(
            "CRC promises an average and has no confidence level or bound. Leave them out, or use "
            "method='rcps'."
        )
    return 0.1, None  # this δ is never used


def pilot_rows(rows: int) -> int:
    """How many rows to set aside: a tenth, but up to a quarter of a small sample."""
    return min(max(rows // 10, min(rows // 4, 30)), 2000)


def margin(losses: Floats, alpha: float) -> float:
    """By about how many standard errors a pilot's mean loss is below α. It only ranks."""
    n = len(losses)
    if n == 0:
        return -math.inf
    mean = float(losses.mean())
    # The second term keeps a few lucky rows from looking certain.
    variance = max(float(losses @ losses) / n - mean**2, 0) + 4 * alpha * (1 - alpha) / n
    return (alpha - mean) * math.sqrt(n / variance)


def diagnose(
    goals: Sequence[tuple[Requirement, Test]], samples: Sequence[Sequence[Floats]], rows: int
) -> tuple[Cause, str]:
    """Why nothing passed. ``samples`` has each goal's losses at the most promising candidates."""
    growth = [
        [_growth(own, test) for own, (_, test) in zip(at, goals, strict=True)] for at in samples
    ]
    for index, (requirement, test) in enumerate(goals):
        have = max(len(at[index]) for at in samples)
        if have < test.rows_needed():
            return "too_few_rows", (
                f"Too few rows: {requirement} needs at least {count(test.rows_needed(), 'row')} "
                f"that count even with no loss, and there are {have:,}. Label more rows, or ask "
                "for less."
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
        f"few rows. Roughly {roughly(rows * max(joint - 1, 0.25)):,} more labelled rows might do "
        "(an estimate)."
    )


def _growth(losses: Floats, test: Test) -> float:
    """By about what factor the sample must grow to pass."""
    mean = float(losses.mean()) if len(losses) else 1.0
    if mean >= test.alpha:
        return math.inf
    noise = 0.0 if test.bound is None else 4 * math.log(1 / test.delta) * float(losses.var())
    return (test.rows_needed(mean) + noise / (test.alpha - mean) ** 2) / len(losses)
