"""The Dirichlet test (Gaffke, 2005). See "The Dirichlet test" in docs/mathematics.md.

Each independent unit has a value X ≤ b. With E₀, E₁, … independent Exp(1), the p-value against
E[X] ≥ 0 is P(b·E₀ + X₁·E₁ + … + Xₙ·Eₙ ≥ 0). Equal values are given once, with their count.
"""

import math

import numpy as np
import scipy  # loads scipy.special on first use

from guardband._core.types import Array, Floats
from guardband._stats import binomial
from guardband._stats.gamma_sum import NEGLIGIBLE, GammaSum, dot


def p_value(values: Floats, counts: Array, limit: float) -> float:
    """Return the p-value of ``counts[j]`` units at ``values[j]``, each at most ``limit``.

    The limit is the largest value that a unit could have had.
    """
    used = (values != 0) & (counts > 0)
    values, counts = values[used], counts[used]
    negative = values < 0
    # By Markov's inequality, 1 − p is at most the negative values' sum divided by the limit.
    if -dot(counts[negative], values[negative]) <= NEGLIGIBLE * limit:
        return 1.0
    if np.count_nonzero(negative) == 1 and (values[~negative] == limit).all():
        # Scaled to a range of 1, these are the values −α and 1 − α of a loss that is 0 or 1.
        shortfall = -float(values[negative][0])
        misses = counts[~negative].sum()
        return float(binomial.p_value(misses, counts.sum(), shortfall / (shortfall + limit)))
    return by_integral(values, counts, limit)


def screened(values: Floats, counts: Array, limit: float, level: float) -> float:
    """Return `p_value`, or an upper bound on it where that is quicker and settles the test."""
    if limit == math.inf:
        return 1.0
    used = np.flatnonzero(counts * values)
    values, counts = values[used], counts[used].astype(np.float64)
    limit = max(limit, float(values.max(initial=0)))  # a value may have been rounded up
    total = dot(counts, values) + limit
    squares = dot(counts, values**2) + limit**2
    if total >= 0 and 0 < level < 1 / math.e:
        return 1.0
    # Bernstein's inequality, from −ln(1 − s·x) ≤ s·x + s²·x²/(2(1 − s·b)).
    if total < 0 and (bound := math.exp(-(total**2) / (2 * (squares - limit * total)))) <= level:
        return bound
    if len(values) > 1 and counts.max() == 1:
        values, counts = np.unique(values, return_counts=True)
    return p_value(values, counts, limit)


def chernoff_bound(losses: Floats, alpha: float) -> float:
    """Return a quick bound on the p-value of losses in [0, 1]: M(s), for any s in (0, 1/b)."""
    values, limit = losses - alpha, 1 - alpha
    best_if_normal = -(float(values.sum()) + limit) / (dot(values, values) + limit**2)
    s = min(best_if_normal, 0.9 / limit)
    if s <= 0:
        return 1.0
    return math.exp(min(-float(np.log1p(-s * values).sum()) - math.log1p(-s * limit), 0.0))


def by_integral(values: Floats, counts: Array, limit: float) -> float:
    """Compute `p_value` by numerical integration, for any values of which one is negative.

    The result is 1 if the integral does not converge.
    """
    return GammaSum(np.concatenate((counts, [1.0]))).tail(np.concatenate((values, [limit])))


def upper_bound(losses: Floats, delta: float, tolerance: float) -> float:
    """Find the α at which losses in [0, 1] have the p-value δ, by a bracketed secant method."""
    low, high = float(losses.min()), 1.0
    if low == high:
        return high
    target = float(scipy.special.ndtri(delta))
    alpha, spread, error = _quantile_by_moments(losses, -target)
    if error <= tolerance:  # as it often is for a plot
        return min(max(alpha, low), high)
    losses, counts = np.unique(losses, return_counts=True)
    # As a normal score, the p-value is nearly a straight line in α with the slope −1/spread.
    slope, previous = -1 / spread, None
    while high - low > tolerance:
        if not low < alpha < high:
            alpha = (low + high) / 2
        score = float(scipy.special.ndtri(p_value(losses - alpha, counts, 1 - alpha)))
        if score > target:
            low = alpha
        else:
            high = alpha
        if not math.isfinite(score):
            continue
        if previous is not None and score != previous[1]:
            slope = (score - previous[1]) / (alpha - previous[0])
        previous, step = (alpha, score), (target - score) / slope
        if abs(step) <= tolerance:
            return min(max(alpha + step, low), high)
        alpha += step
    return high


def _quantile_by_moments(losses: Floats, z: float) -> tuple[float, float, float]:
    """Estimate a quantile of the randomly weighted mean loss by the Cornish-Fisher expansion.

    Return the estimate, that mean's standard deviation, and a generous guess at the estimate's
    error.
    """
    deviations = np.append(losses, 1.0)  # with one more unit, at the worst loss
    units, mean = len(deviations), float(deviations.mean())
    deviations -= mean
    squares = deviations**2
    second = float(squares.sum())
    third = dot(squares, deviations)
    fourth = dot(squares, squares)
    spread = math.sqrt(second / units / (units + 1))
    skew = 2 * third / (units * (units + 1) * (units + 2)) / spread**3
    kurtosis = 6 * fourth / second**2
    estimate = mean + spread * (z + skew * (z**2 - 1) / 6)
    return estimate, spread, spread * kurtosis * (1 + abs(z) ** 3) / 20
