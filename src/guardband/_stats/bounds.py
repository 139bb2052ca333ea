"""Upper bounds on a mean loss, and the matching p-values, by name."""

import math
from dataclasses import dataclass
from typing import Any

import numpy as np
import scipy  # loads scipy.special on first use

from guardband._core.types import Floats
from guardband._stats import binomial, dirichlet, wsr
from guardband._stats.power import rows_for_80_percent_power

BOUNDS = ("dirichlet", "wsr", "hoeffding", "bernstein", "hoeffding_bentkus", "binomial")
# These depend on the sum of the losses alone.
SUM_BOUNDS = ("hoeffding", "hoeffding_bentkus", "binomial")
# These never fall when a loss rises.
MONOTONE_BOUNDS = ("dirichlet", *SUM_BOUNDS)
_FEW_VALUES = 8


@dataclass(frozen=True)
class Bound:
    """One of `BOUNDS`, as a test at the level δ of whether a mean loss is at most α."""

    name: str
    delta: float

    @property
    def needs_shuffle(self) -> bool:
        return self.name == "wsr"

    def p_value(self, losses: Floats, alpha: float, level: float) -> float:
        """Return the p-value to be compared with ``level``, which is δ or a share of it."""
        p = p_value(losses, alpha, self.name, level)
        if self.needs_shuffle:
            return max(p, backstop(losses, alpha))
        return p

    def screened(self, losses: Floats, alpha: float, level: float) -> float:
        """Return `p_value`, or a quicker upper bound on it if that is already below ``level``."""
        if self.name == "dirichlet" and (limit := dirichlet.chernoff_bound(losses, alpha)) < level:
            return limit
        return self.p_value(losses, alpha, level)

    def upper(self, losses: Floats, alpha: float) -> float:
        """Return the upper bound, precise to about a pixel of a plot around α."""
        return min(upper_bound(losses, self.delta, self.name, 0.01 * alpha), 1.0)

    def rows_needed(self, alpha: float, mean: float = 0.0, variance: float = 0.0) -> int:
        """Estimate the sample size for 80% power, given the loss's mean (< α) and variance."""
        rows_if_constant = rows_needed(alpha, self.delta, self.name, mean)
        noise = math.sqrt(variance) / (alpha - mean)
        if self.name in SUM_BOUNDS:  # which allow for the most variance already
            return rows_for_80_percent_power(rows_if_constant, noise)
        margin = math.sqrt(2 * math.log(1 / self.delta))  # in standard errors
        if self.name == "dirichlet":
            margin = max(-float(scipy.special.ndtri(self.delta)), 0)
        return rows_for_80_percent_power(rows_if_constant + (margin * noise) ** 2, noise)


def p_value(losses: Floats, alpha: float, bound: str, delta: float) -> float:
    """Return the p-value of one sample. ``delta`` only tunes WSR's bets."""
    n = len(losses)
    if n == 0:
        return 1.0
    if bound == "dirichlet":
        values, counts = np.unique(losses, return_counts=True)
        return dirichlet.p_value(values - alpha, counts, 1 - alpha)
    if bound == "wsr":
        return wsr.p_value(losses, alpha, delta)
    if bound == "bernstein":
        return _bernstein_p_value(float(losses.mean()), _sample_variance(losses), n, alpha)
    return float(p_value_of_sum(float(losses.sum()), n, alpha, bound))


def p_value_of_sum(total: Any, size: Any, alpha: float, bound: str) -> Floats:
    """Return the p-values of one of `SUM_BOUNDS`, for any number of samples at once."""
    if bound == "binomial":
        return binomial.p_value(_ceiling(total), size, alpha)
    mean = np.minimum(total / np.maximum(size, 1), alpha)
    if bound == "hoeffding":
        return np.asarray(np.exp(-2 * size * (alpha - mean) ** 2))
    entropy = scipy.special.rel_entr(mean, alpha) + scipy.special.rel_entr(1 - mean, 1 - alpha)
    bentkus = math.e * binomial.p_value(_ceiling(total), size, alpha)
    return np.asarray(np.minimum(np.exp(-size * np.maximum(entropy, 0)), bentkus))


def backstop(losses: Floats, alpha: float) -> float:
    """Return a floor for a p-value that depends on a shuffle or a pilot.

    Those draws are seeded by the data. Losses with a few values have so few likely samples that the
    draws do not average out, so these must pass the Dirichlet test too. The floor can only withhold
    a certificate, never grant one.
    """
    if not len(losses) or losses.mean() >= alpha:
        return 1.0
    if len(set(losses[:100].tolist())) > _FEW_VALUES:  # a quick check before sorting
        return 0.0
    values, counts = np.unique(losses, return_counts=True)
    if len(values) > _FEW_VALUES:
        return 0.0
    return dirichlet.p_value(values - alpha, counts, 1 - alpha)


def worst_p_value(least: Floats, most: Floats, alpha: float, bound: str, delta: float) -> float:
    """Return a p-value no lower than that of any losses between two vectors, row by row.

    This is for the two bounds that are not monotone: WSR and Bernstein.
    """
    if bound == "wsr":
        return wsr.worst_p_value(least, most, alpha, delta)
    n, centre = len(most), float(most.mean())
    # The sum of squares about any point is at least that about the sample's own mean.
    squares = float(np.maximum((least - centre) ** 2, (most - centre) ** 2).sum())
    return _bernstein_p_value(centre, squares / max(n - 1, 1), n, alpha)


def upper_bound(losses: Floats, delta: float, bound: str, tolerance: float = 1e-13) -> float:
    """Return a bound, not clipped at 1, that the true mean exceeds with probability at most δ."""
    n = len(losses)
    if n < (2 if bound == "bernstein" else 1):
        return 1.0
    total = float(losses.sum())
    if bound == "dirichlet":
        return dirichlet.upper_bound(losses, delta, tolerance)
    if bound == "wsr":
        return wsr.upper_bound(losses, delta, tolerance)
    if bound == "binomial":
        return float(binomial.upper_bound(_ceiling(total), n, delta))
    if bound == "hoeffding":
        return total / n + math.sqrt(math.log(1 / delta) / (2 * n))
    if bound == "bernstein":
        log = math.log(2 / delta)
        return (
            total / n + math.sqrt(2 * _sample_variance(losses) * log / n) + 7 * log / (3 * (n - 1))
        )
    low, high = total / n, 1.0
    while high - low > tolerance:
        middle = (low + high) / 2
        passes = p_value_of_sum(total, n, middle, bound) <= delta
        low, high = (low, middle) if passes else (middle, high)
    return high


def rows_needed(alpha: float, delta: float, bound: str, loss: float = 0.0) -> int:
    """Estimate the fewest rows with which this bound passes when every loss is ``loss`` < α."""

    def passes(size: int) -> bool:
        if bound == "bernstein":
            return _bernstein_p_value(loss, 0.0, size, alpha) <= delta
        if bound == "dirichlet":  # equal losses have the p-value ((1 − α)/(1 − loss))^size
            return size * (math.log1p(-alpha) - math.log1p(-loss)) <= math.log(delta)
        if bound == "wsr":
            return size * math.log1p(alpha - loss) >= math.log(1 / delta)
        return bool(p_value_of_sum(loss * size, size, alpha, bound) <= delta)

    return binomial.first_true(passes, 0, 2**50)


def _ceiling(total: Any) -> Any:
    """Round a sum up, except that one within rounding error of an integer is that integer."""
    nearest = np.round(total)
    return np.where(np.abs(total - nearest) <= 1e-14 * nearest, nearest, np.ceil(total))


def _sample_variance(losses: Floats) -> float:
    return float(losses.var(ddof=1)) if len(losses) > 1 else 0.0


def _bernstein_p_value(mean: float, variance: float, n: int, alpha: float) -> float:
    """Return the p-value of the empirical Bernstein bound.

    The bound equals α at a root of a quadratic in x = √ln(2/δ).
    """
    if n < 2 or mean >= alpha:
        return 1.0
    linear = math.sqrt(2 * variance / n)
    square = 7 / (3 * (n - 1))
    gap = alpha - mean
    x = 2 * gap / (linear + math.sqrt(linear**2 + 4 * square * gap))
    return min(1.0, 2 * math.exp(-x * x))
