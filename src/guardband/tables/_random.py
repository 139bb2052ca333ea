"""Random tables: the chance that they reach minimums, their mean accuracy, and draws."""

import math
from collections.abc import Iterable
from dataclasses import dataclass
from fractions import Fraction

import numpy as np

from guardband._core import validate
from guardband._core.errors import InputError, show
from guardband._core.types import Floats
from guardband.tables import _uniform
from guardband.tables._dirichlet import Region
from guardband.tables._solve import Share, shares

_UNIFORM = (1, 1, 1, 1)
# Below this a probability has lost its digits to underflow.
_MIN_PROBABILITY = 1e-280


def probability(
    precision: Share = 0,
    recall: Share = 0,
    accuracy: Share = 0,
    dirichlet: Iterable[float] = _UNIFORM,
) -> float:
    """Return the chance that a random table over (TP, FP, FN, TN) reaches all three minimums.

    With ``dirichlet=table.posterior()`` this is a Bayesian statement, not a certificate.

    >>> probability(precision=0.2, recall=0.25)
    0.675
    """
    minimums, c = _check_arguments(precision, recall, accuracy, dirichlet)
    if 1 in minimums:
        return 0.0
    return (
        float(_uniform.probability(*minimums))
        if c == _UNIFORM
        else _region(minimums, c).probability()
    )


def expected_accuracy(
    precision: Share = 0,
    recall: Share = 0,
    accuracy: Share = 0,
    dirichlet: Iterable[float] = _UNIFORM,
) -> float | None:
    """Return the mean accuracy of the random tables that reach the minimums.

    It is undefined, and None, where their probability is 0 or below 1e-280.

    >>> round(expected_accuracy(precision=0.2, recall=0.25), 6)
    0.588194
    """
    minimums, c = _check_arguments(precision, recall, accuracy, dirichlet)
    if 1 in minimums:
        return None
    if c == _UNIFORM:
        return float(_uniform.expected_accuracy(*minimums))
    chance = _region(minimums, c).probability()
    if chance < _MIN_PROBABILITY:
        return None
    more_tp = _region(minimums, (c[0] + 1, *c[1:])).probability()
    more_tn = _region(minimums, (*c[:3], c[3] + 1)).probability()
    return min((c[0] * more_tp + c[3] * more_tn) / (sum(c) * chance), 1.0)


def sample(
    size: int,
    precision: Share = 0,
    recall: Share = 0,
    accuracy: Share = 0,
    dirichlet: Iterable[float] = _UNIFORM,
    *,
    seed: int = 0,
) -> Floats:
    """Draw tables that reach the minimums: ``size`` rows of (TP, FP, FN, TN), each summing to 1.

    >>> sample(3, precision=0.999, recall=0.999, accuracy=0.999).shape
    (3, 4)
    """
    minimums, c = _check_arguments(precision, recall, accuracy, dirichlet)
    size = validate.whole(size, "size", most=10**8)
    rng = np.random.default_rng(validate.whole(seed, "seed"))
    if not any(minimums):
        return rng.dirichlet(c, size)
    if probability(minimums[0], minimums[1], minimums[2], c) < _MIN_PROBABILITY:
        raise InputError("A random table has no chance of reaching these minimums. Lower them.")
    return _region(minimums, c).sample(size, rng)


@dataclass(frozen=True)
class MonteCarlo:
    """Estimates with their standard errors. The accuracy is None with fewer than two hits."""

    __module__ = "guardband.tables"

    probability: float
    probability_error: float
    expected_accuracy: float | None
    expected_accuracy_error: float | None
    hits: int
    draws: int


def monte_carlo(
    precision: Share = 0,
    recall: Share = 0,
    accuracy: Share = 0,
    dirichlet: Iterable[float] = _UNIFORM,
    *,
    draws: int = 1_000_000,
    seed: int = 0,
) -> MonteCarlo:
    """Estimate `probability` and `expected_accuracy` by plain draws, without their formulas."""
    minimums, c = _check_arguments(precision, recall, accuracy, dirichlet)
    p, r, a = map(float, minimums)
    draws = validate.whole(draws, "draws", least=1, most=10**10)
    rng = np.random.default_rng(validate.whole(seed, "seed"))
    hits, total, squares = 0, 0.0, 0.0
    for start in range(0, draws, 1 << 18):
        tp, fp, fn, tn = rng.dirichlet(c, min(1 << 18, draws - start)).T
        wrong = (fp + fn)[(tp >= p * (tp + fp)) & (tp >= r * (tp + fn)) & (tp + tn >= a)]
        hits = hits + len(wrong)
        total = total + wrong.sum()
        squares = squares + (wrong**2).sum()
    chance = hits / draws
    error = math.sqrt(chance * (1 - chance) / draws)
    if hits < 2:
        return MonteCarlo(chance, error, None, None, hits, draws)
    variance = max(squares - total**2 / hits, 0) / (hits - 1)
    return MonteCarlo(
        chance, error, float(1 - total / hits), math.sqrt(variance / hits), hits, draws
    )


def _check_arguments(
    precision: Share, recall: Share, accuracy: Share, dirichlet: Iterable[float]
) -> tuple[list[Fraction], tuple[float, ...]]:
    """Return the three minimums as fractions, and the Dirichlet parameters c."""
    values = list(dirichlet) if isinstance(dirichlet, Iterable) else []
    c = tuple(validate.positive(value, "Each Dirichlet parameter") for value in values)
    if len(c) != 4 or min(c) < 1e-3 or max(c) > 1e12:
        raise InputError(
            "dirichlet must be four numbers from 0.001 to 1e12, for TP, FP, FN and TN, "
            f"not {show(dirichlet)}."
        )
    return shares(precision=precision, recall=recall, accuracy=accuracy), c


def _region(minimums: list[Fraction], c: tuple[float, ...]) -> Region:
    return Region(float(minimums[0]), float(minimums[1]), float(minimums[2]), c)
