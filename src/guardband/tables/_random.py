"""Random tables: the chance that they reach minimums, their mean accuracy, and draws."""

import math
from collections.abc import Iterable
from dataclasses import dataclass
from fractions import Fraction

import numpy as np

from guardband._base import options
from guardband._base.errors import InputError, show
from guardband._base.types import Floats
from guardband.tables import _uniform
from guardband.tables._dirichlet import Region
from guardband.tables._solve import Share, shares

_UNIFORM = (1, 1, 1, 1)
# Below this a probability has lost its digits to underflow.
_SMALLEST = 1e-280


def probability(
    precision: Share = 0,
    recall: Share = 0,
    accuracy: Share = 0,
    dirichlet: Iterable[float] = _UNIFORM,
) -> float:
    """The chance that a random table over (TP, FP, FN, TN) reaches all three minimums.

    With ``dirichlet=table.posterior()`` this is a Bayesian statement, not a certificate.

    >>> probability(precision=0.2, recall=0.25)
    0.675
    """
    least, c = _checked(precision, recall, accuracy, dirichlet)
    if 1 in least:
        return 0.0
    return float(_uniform.probability(*least)) if c == _UNIFORM else _region(least, c).probability()


def expected_accuracy(
    precision: Share = 0,
    recall: Share = 0,
    accuracy: Share = 0,
    dirichlet: Iterable[float] = _UNIFORM,
) -> float | None:
    """The mean accuracy of the random tables that reach the minimums.

    It is undefined, and None, where their probability is 0 or below 1e-280.

    >>> round(expected_accuracy(precision=0.2, recall=0.25), 6)
    0.588194
    """
    least, c = _checked(precision, recall, accuracy, dirichlet)
    if 1 in least:
        return None
    if c == _UNIFORM:
        return float(_uniform.expected_accuracy(*least))
    chance = _region(least, c).probability()
    if chance < _SMALLEST:
        return None
    more_tp = _region(least, (c[0] + 1, *c[1:])).probability()
    more_tn = _region(least, (*c[:3], c[3] + 1)).probability()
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
    """Random tables that reach the minimums: ``size`` rows of (TP, FP, FN, TN), each summing to 1.

    >>> sample(3, precision=0.999, recall=0.999, accuracy=0.999).shape
    (3, 4)
    """
    least, c = _checked(precision, recall, accuracy, dirichlet)
    size = options.whole(size, "size", most=10**8)
    rng = np.random.default_rng(options.whole(seed, "seed"))
    if not any(least):
        return rng.dirichlet(c, size)
    if probability(least[0], least[1], least[2], c) < _SMALLEST:
        raise InputError("A random table has no chance of reaching these minimums. Lower them.")
    return _region(least, c).sample(size, rng)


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
    """Estimate `probability` and `expected_accuracy` by plain draws, with no formula shared."""
    least, c = _checked(precision, recall, accuracy, dirichlet)
    p, r, a = map(float, least)
    draws = options.whole(draws, "draws", least=1, most=10**10)
    rng = np.random.default_rng(options.whole(seed, "seed"))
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


def _checked(
    precision: Share, recall: Share, accuracy: Share, dirichlet: Iterable[float]
) -> tuple[list[Fraction], tuple[float, ...]]:
    values = list(dirichlet) if isinstance(dirichlet, Iterable) else []
    c = tuple(options.positive(value, "Each Dirichlet parameter") for value in values)
    if len(c) != 4 or min(c) < 1e-3 or max(c) > 1e12:
        raise InputError(
            "dirichlet must be four numbers from 0.001 to 1e12, for TP, FP, FN and TN, "
            f"not {show(dirichlet)}."
        )
    return shares(precision=precision, recall=recall, accuracy=accuracy), c


def _region(least: list[Fraction], c: tuple[float, ...]) -> Region:
    return Region(float(least[0]), float(least[1]), float(least[2]), c)
