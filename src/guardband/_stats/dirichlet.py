"""The Dirichlet test (Gaffke, 2005). See "The Dirichlet test" in docs/mathematics.md.

Each independent unit has a value X ≤ b. With E₀, E₁, … independent Exp(1), the p-value against
E[X] ≥ 0 is P(b·E₀ + X₁·E₁ + … + Xₙ·Eₙ ≥ 0). Equal values are given once, with their count.
"""

import math
from collections.abc import Callable

import numpy as np
import scipy  # loads scipy.special on first use

from guardband._base.types import Array, Floats
from guardband._stats import binomial

_AGREEMENT = 1e-7  # relative, among three successive halvings of the step
_NEGLIGIBLE = 1e-13
_FIRST_STEP, _LEAST_STEP = 2.0**-4, 2.0**-20
_FEW_VALUES = 200
_CELLS_AT_ONCE = 1 << 16


def p_value(values: Floats, counts: Array, limit: float) -> float:
    """The p-value of ``counts[j]`` units with ``values[j]``, where none could exceed ``limit``."""
    used = (values != 0) & (counts > 0)
    values, counts = values[used], counts[used]
    negative = values < 0
    # By Markov's inequality, 1 − p is at most the negative values' sum divided by the limit.
    if -_sum(counts[negative], values[negative]) <= _NEGLIGIBLE * limit:
        return 1.0
    if np.count_nonzero(negative) == 1 and (values[~negative] == limit).all():
        # Scaled to a range of 1, these are the values −α and 1 − α of a loss that is 0 or 1.
        depth = -float(values[negative][0])
        misses = counts[~negative].sum()
        return float(binomial.p_value(misses, counts.sum(), depth / (depth + limit)))
    return by_integral(values, counts, limit)


def screened(values: Floats, counts: Array, limit: float, level: float) -> float:
    """`p_value`, or an upper bound on it where that is quicker and settles the test."""
    if limit == math.inf:
        return 1.0
    used = np.flatnonzero(counts * values)
    values, counts = values[used], counts[used].astype(np.float64)
    limit = max(limit, float(values.max(initial=0)))  # a value may have been rounded up
    total = _sum(counts, values) + limit
    squares = _sum(counts, values**2) + limit**2
    if total >= 0 and 0 < level < 1 / math.e:
        return 1.0
    # Bernstein's inequality, from −ln(1 − s·x) ≤ s·x + s²·x²/(2(1 − s·b)).
    if total < 0 and (bound := math.exp(-(total**2) / (2 * (squares - limit * total)))) <= level:
        return bound
    if len(values) > 1 and counts.max() == 1:
        values, counts = np.unique(values, return_counts=True)
    return p_value(values, counts, limit)


def chernoff(losses: Floats, alpha: float) -> float:
    """A quick upper limit on the p-value of losses in [0, 1]: M(s), for any s in (0, 1/b)."""
    values, limit = losses - alpha, 1 - alpha
    best_if_normal = -(float(values.sum()) + limit) / (_sum(values, values) + limit**2)
    s = min(best_if_normal, 0.9 / limit)
    if s <= 0:
        return 1.0
    return math.exp(min(-float(np.log1p(-s * values).sum()) - math.log1p(-s * limit), 0.0))


def by_integral(values: Floats, counts: Array, limit: float) -> float:
    """`p_value` for any values, one of which is negative. It is 1 if the integral never settles."""
    values = np.append(values, limit)
    counts = np.append(counts, 1.0)
    if _sum(counts, values) < 0:
        tail = _upper_tail(values, counts)
        return 1.0 if tail is None else tail
    # Here p is at least 1/e, and only the integral for the other tail is well behaved.
    tail = _upper_tail(-values, counts)
    return 1.0 if tail is None else 1 - tail


def upper_bound(losses: Floats, delta: float, tolerance: float) -> float:
    """The α at which losses in [0, 1] have the p-value δ, by the secant method inside a bracket."""
    low, high = float(losses.min()), 1.0
    if low == high:
        return high
    goal = float(scipy.special.ndtri(delta))
    alpha, spread, error = _quantile_by_moments(losses, -goal)
    if error <= tolerance:  # as it often is for a plot
        return min(max(alpha, low), high)
    losses, counts = np.unique(losses, return_counts=True)
    # As a normal score, the p-value is nearly a straight line in α with the slope −1/spread.
    slope, before = -1 / spread, None
    while high - low > tolerance:
        if not low < alpha < high:
            alpha = (low + high) / 2
        score = float(scipy.special.ndtri(p_value(losses - alpha, counts, 1 - alpha)))
        if score > goal:
            low = alpha
        else:
            high = alpha
        if not math.isfinite(score):
            continue
        if before is not None and score != before[1]:
            slope = (score - before[1]) / (alpha - before[0])
        before, step = (alpha, score), (goal - score) / slope
        if abs(step) <= tolerance:
            return min(max(alpha + step, low), high)
        alpha += step
    return high


def _quantile_by_moments(losses: Floats, z: float) -> tuple[float, float, float]:
    """Cornish and Fisher's estimate of a quantile of the randomly weighted mean loss.

    Also returns that mean's standard deviation, and a generous guess at the estimate's error.
    """
    deviations = np.append(losses, 1.0)  # with one more unit, at the worst loss
    units, mean = len(deviations), float(deviations.mean())
    deviations -= mean
    squares = deviations**2
    second = float(squares.sum())
    third = _sum(squares, deviations)
    fourth = _sum(squares, squares)
    spread = math.sqrt(second / units / (units + 1))
    skew = 2 * third / (units * (units + 1) * (units + 2)) / spread**3
    kurtosis = 6 * fourth / second**2
    estimate = mean + spread * (z + skew * (z**2 - 1) / 6)
    return estimate, spread, spread * kurtosis * (1 + abs(z) ** 3) / 20


def _upper_tail(values: Floats, counts: Floats) -> float | None:
    """P(Σ xⱼ·Gⱼ ≥ 0) for independent Gⱼ ~ Gamma(countⱼ), whose mean must not be positive.

    With M(s) = Π (1 − s·xⱼ)^−countⱼ, it is (1/π) ∫₀^∞ Re[M(s)/s] dt along s = c + it.
    """
    values = values / values.max()
    c = _saddle(values, counts)
    log_m = -_sum(counts, np.log1p(-c * values))
    if math.exp(log_m) == 0:  # Chernoff's bound: the tail is at most M(c)
        return 0.0
    # M(s)/s = M(c)/c · Π (1 − i·t·rateⱼ)^−countⱼ, where the last factor stands for the 1/s.
    rates = np.append(values / (1 - c * values), -1 / c)
    counts = np.append(counts, 1.0)
    width = 1 / math.sqrt(_sum(counts, rates**2))
    area = _area(rates * width, counts)
    return None if area is None else math.exp(log_m) / c * width / math.pi * area


def _saddle(values: Floats, counts: Floats) -> float:
    """Roughly where M(s)/s is least in (0, 1). Any point gives the same integral, less easily."""
    mean, variance = _sum(counts, values), _sum(counts, values**2)
    low, high = 0.0, 1.0
    s = (math.sqrt(mean**2 + 4 * variance) - mean) / (2 * variance)  # if the sum were normal
    for _ in range(100):
        if not low < s < high:
            s = min((low + high) / 2, math.nextafter(1, 0))
        rates = values / (1 - s * values)
        slope = _sum(counts, rates) - 1 / s
        curvature = _sum(counts, rates**2) + 1 / s**2
        if slope**2 < 0.01 * curvature:
            return s
        if slope < 0:
            low = s
        else:
            high = s
        s -= slope / curvature
    return low


def _area(rates: Floats, counts: Floats) -> float | None:
    """∫₀^∞ Re Π (1 − i·t·rateⱼ)^−countⱼ dt, by the trapezoid rule in v with t = sinh v."""
    reach = 8.5  # the modulus only falls, so the integral can end where it is negligible
    while reach * math.exp(-0.5 * _sum(counts, np.log1p((reach * rates) ** 2))) > _NEGLIGIBLE:
        reach *= 1.5
    log_product = _log_product(rates, counts, reach)

    def heights(v: Floats) -> Floats:
        logs = log_product(np.sinh(v))
        return np.asarray(np.exp(logs.real) * np.cos(logs.imag) * np.cosh(v))

    step, end = _FIRST_STEP, math.asinh(reach)
    first = heights(np.arange(0, end, step))
    first[0] /= 2
    areas = [float(first[::every].sum()) * every * step for every in (4, 2, 1)]
    while not max(areas[-3:]) - min(areas[-3:]) <= _AGREEMENT * areas[-1]:
        if step <= _LEAST_STEP:
            return None
        midpoints = np.arange(step / 2, end, step)
        step /= 2
        areas.append(areas[-1] / 2 + float(heights(midpoints).sum()) * step)
    return areas[-1]


def _log_product(rates: Floats, counts: Floats, reach: float) -> Callable[[Floats], Array]:
    """The function t ↦ −Σ countⱼ·ln(1 − i·t·rateⱼ), for t up to ``reach``.

    Where there are many rates, the small ones share one power series, Σ (it)ᵏ·Σⱼ countⱼ·rateⱼᵏ / k.
    Its cost does not grow with the number of points t.
    """
    coefficients = [0.0]
    small = np.abs(rates) * reach <= 0.5
    if np.count_nonzero(small) > _FEW_VALUES:
        scaled, powers = rates[small] * reach, counts[small]
        largest = max(float(np.abs(scaled).max()), _NEGLIGIBLE)
        for k in range(1, math.ceil(math.log(_NEGLIGIBLE) / math.log(largest)) + 3):
            powers *= scaled
            coefficients.append(float(powers.sum()) / k)
        rates, counts = rates[~small], counts[~small]
    points = _CELLS_AT_ONCE // max(len(rates), 1) + 1

    def at(t: Floats) -> Array:
        logs = np.vander(1j * t / reach, len(coefficients), increasing=True) @ coefficients
        for start in range(0, len(t), points):
            part = slice(start, start + points)
            turns = np.outer(t[part], rates)
            logs[part] += -0.5 * (np.log1p(turns**2) @ counts) + 1j * (np.arctan(turns) @ counts)
        return np.asarray(logs)

    return at


def _sum(counts: Array, terms: Floats) -> float:
    """Σ countⱼ·termⱼ. A matrix product would start threads, which costs more than it saves."""
    return float(np.einsum("j,j", counts, terms))
