"""The Dirichlet test (Gaffke, 2005). See "The Dirichlet test" in docs/mathematics.md.

Each independent unit has a value X ≤ b. With E₀, E₁, … independent Exp(1), the p-value against
E[X] ≥ 0 is P(b·E₀ + X₁·E₁ + … + Xₙ·Eₙ ≥ 0). Equal values are given once, with their count.
"""

import math
from collections.abc import Callable

import numpy as np
import scipy  # loads scipy.special on first use

from guardband._core.types import Array, Floats
from guardband._stats import binomial

_RELATIVE_TOLERANCE = 1e-7  # among three successive halvings of the step
_NEGLIGIBLE = 1e-13
_FIRST_STEP, _MIN_STEP = 2.0**-4, 2.0**-20
_SERIES_THRESHOLD = 200
_BLOCK_CELLS = 1 << 16


def p_value(values: Floats, counts: Array, limit: float) -> float:
    """Return the p-value of ``counts[j]`` units at ``values[j]``, each at most ``limit``.

    The limit is the largest value that a unit could have had.
    """
    used = (values != 0) & (counts > 0)
    values, counts = values[used], counts[used]
    negative = values < 0
    # By Markov's inequality, 1 − p is at most the negative values' sum divided by the limit.
    if -_dot(counts[negative], values[negative]) <= _NEGLIGIBLE * limit:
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
    total = _dot(counts, values) + limit
    squares = _dot(counts, values**2) + limit**2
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
    best_if_normal = -(float(values.sum()) + limit) / (_dot(values, values) + limit**2)
    s = min(best_if_normal, 0.9 / limit)
    if s <= 0:
        return 1.0
    return math.exp(min(-float(np.log1p(-s * values).sum()) - math.log1p(-s * limit), 0.0))


def by_integral(values: Floats, counts: Array, limit: float) -> float:
    """Compute `p_value` by numerical integration, for any values of which one is negative.

    The result is 1 if the integral does not converge.
    """
    values = np.append(values, limit)
    counts = np.append(counts, 1.0)
    if _dot(counts, values) < 0:
        tail = _upper_tail(values, counts)
        return 1.0 if tail is None else tail
    # Here p is at least 1/e, and only the integral for the other tail is well behaved.
    tail = _upper_tail(-values, counts)
    return 1.0 if tail is None else 1 - tail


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
    third = _dot(squares, deviations)
    fourth = _dot(squares, squares)
    spread = math.sqrt(second / units / (units + 1))
    skew = 2 * third / (units * (units + 1) * (units + 2)) / spread**3
    kurtosis = 6 * fourth / second**2
    estimate = mean + spread * (z + skew * (z**2 - 1) / 6)
    return estimate, spread, spread * kurtosis * (1 + abs(z) ** 3) / 20


def _upper_tail(values: Floats, counts: Floats) -> float | None:
    """Return P(Σ xⱼ·Gⱼ ≥ 0) for independent Gⱼ ~ Gamma(countⱼ). The sum's mean must be at most 0.

    With M(s) = Π (1 − s·xⱼ)^−countⱼ, it is (1/π) ∫₀^∞ Re[M(s)/s] dt along s = c + it.
    """
    values = values / values.max()
    c = _saddle_point(values, counts)
    log_m = -_dot(counts, np.log1p(-c * values))
    if math.exp(log_m) == 0:  # Chernoff's bound: the tail is at most M(c)
        return 0.0
    # M(s)/s = M(c)/c · Π (1 − i·t·rateⱼ)^−countⱼ, where the last factor stands for the 1/s.
    rates = np.append(values / (1 - c * values), -1 / c)
    counts = np.append(counts, 1.0)
    width = 1 / math.sqrt(_dot(counts, rates**2))
    area = _integrate(rates * width, counts)
    return None if area is None else math.exp(log_m) / c * width / math.pi * area


def _saddle_point(values: Floats, counts: Floats) -> float:
    """Find roughly where M(s)/s is smallest in (0, 1).

    Any other point gives the same integral, but makes it harder to compute.
    """
    mean, variance = _dot(counts, values), _dot(counts, values**2)
    low, high = 0.0, 1.0
    s = (math.sqrt(mean**2 + 4 * variance) - mean) / (2 * variance)  # if the sum were normal
    for _ in range(100):
        if not low < s < high:
            s = min((low + high) / 2, math.nextafter(1, 0))
        rates = values / (1 - s * values)
        slope = _dot(counts, rates) - 1 / s
        curvature = _dot(counts, rates**2) + 1 / s**2
        if slope**2 < 0.01 * curvature:
            return s
        if slope < 0:
            low = s
        else:
            high = s
        s -= slope / curvature
    return low


def _integrate(rates: Floats, counts: Floats) -> float | None:
    """Return ∫₀^∞ Re Π (1 − i·t·rateⱼ)^−countⱼ dt, or None if the estimates do not converge.

    It uses the trapezoid rule in v, with t = sinh v.
    """
    t_max = 8.5  # the modulus only falls, so the integral can end where it is negligible
    while t_max * math.exp(-0.5 * _dot(counts, np.log1p((t_max * rates) ** 2))) > _NEGLIGIBLE:
        t_max *= 1.5
    log_product = _log_product(rates, counts, t_max)

    def integrand(v: Floats) -> Floats:
        logs = log_product(np.sinh(v))
        return np.asarray(np.exp(logs.real) * np.cos(logs.imag) * np.cosh(v))

    step, end = _FIRST_STEP, math.asinh(t_max)
    first = integrand(np.arange(0, end, step))
    first[0] /= 2
    areas = [float(first[::every].sum()) * every * step for every in (4, 2, 1)]
    while not max(areas[-3:]) - min(areas[-3:]) <= _RELATIVE_TOLERANCE * areas[-1]:
        if step <= _MIN_STEP:
            return None
        midpoints = np.arange(step / 2, end, step)
        step /= 2
        areas.append(areas[-1] / 2 + float(integrand(midpoints).sum()) * step)
    return areas[-1]


def _log_product(rates: Floats, counts: Floats, t_max: float) -> Callable[[Floats], Array]:
    """Return the function t ↦ −Σ countⱼ·ln(1 − i·t·rateⱼ), for t up to ``t_max``.

    Where there are many rates, the small ones share one power series, Σ (it)ᵏ·Σⱼ countⱼ·rateⱼᵏ / k.
    Its cost does not grow with the number of points t.
    """
    coefficients = [0.0]
    small = np.abs(rates) * t_max <= 0.5
    if np.count_nonzero(small) > _SERIES_THRESHOLD:
        scaled, powers = rates[small] * t_max, counts[small]
        largest = max(float(np.abs(scaled).max()), _NEGLIGIBLE)
        for k in range(1, math.ceil(math.log(_NEGLIGIBLE) / math.log(largest)) + 3):
            powers *= scaled
            coefficients.append(float(powers.sum()) / k)
        rates, counts = rates[~small], counts[~small]
    points = _BLOCK_CELLS // max(len(rates), 1) + 1

    def evaluate(t: Floats) -> Array:
        logs = np.vander(1j * t / t_max, len(coefficients), increasing=True) @ coefficients
        for start in range(0, len(t), points):
            part = slice(start, start + points)
            turns = np.outer(t[part], rates)
            logs[part] += -0.5 * (np.log1p(turns**2) @ counts) + 1j * (np.arctan(turns) @ counts)
        return np.asarray(logs)

    return evaluate


def _dot(counts: Array, terms: Floats) -> float:
    """Return Σ countⱼ·termⱼ. A matrix product would start threads, at more cost than gain."""
    return float(np.einsum("j,j", counts, terms))
