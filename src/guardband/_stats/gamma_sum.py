"""P(Σ xⱼ·Gⱼ ≥ 0) for independent Gⱼ ~ Gamma(countⱼ). See "Computing it" in docs/mathematics.md.

With M(s) = Π (1 − s·xⱼ)^−countⱼ, it is (1/π) ∫₀^∞ Re[M(s)/s] dt along s = c + it, for any c between
0 and 1/max xⱼ.
"""

import math
from collections.abc import Callable

import numpy as np

from guardband._core.types import Array, Floats

NEGLIGIBLE = 1e-13
_RELATIVE_TOLERANCE = 1e-7  # among three successive halvings of the step
_FIRST_STEP, _MIN_STEP = 2.0**-4, 2.0**-20
_SERIES_THRESHOLD = 200
_MOST_FACTORS = 600  # to multiply out
_BLOCK_POINTS, _BLOCK_CELLS = 1 << 10, 1 << 16
_LONGEST_WITHOUT_THREADS = 10_000  # of a dot product in OpenBLAS


class GammaSum:
    """The tail for fixed counts. Values that differ little, as in a search, share one path."""

    def __init__(self, counts: Floats) -> None:
        self._counts, self._each = counts, None
        self._path: _Path | None = None
        if (total := counts.sum()) <= min(2 * len(counts), _MOST_FACTORS):
            each = np.arange(len(counts)).repeat(counts.astype(np.intp))
            if len(each) == total:  # the counts are whole numbers
                self._counts, self._each = np.ones(len(each)), each

    def tail(self, values: Floats) -> float:
        """Return P(Σ xⱼ·Gⱼ ≥ 0), or 1 if the integral does not converge. An xⱼ must be positive."""
        values = values if self._each is None else values[self._each]
        if dot(self._counts, values) < 0:
            tail = self._upper_tail(values)
            return 1.0 if tail is None else tail
        # By Markov's inequality, 1 − p is at most the negative values' sum divided by the largest.
        if -dot(self._counts, np.minimum(values, 0)) <= NEGLIGIBLE * values.max():
            return 1.0
        # Here p is at least 1/e, and only the integral for the other tail is well behaved.
        tail = self._upper_tail(-values)
        return 1.0 if tail is None else 1 - tail

    def _upper_tail(self, values: Floats) -> float | None:
        values, counts, path = values / values[values.argmax()], self._counts, self._path
        if path is None or not path.suits(rates := path.rates(values), counts):
            self._path = path = _Path(values, counts)
            rates = path.rates(values)
        peak = math.exp(-dot(counts, np.log1p(-path.c * values)))
        if peak == 0:  # Chernoff's bound: the tail is at most M(c)
            return 0.0
        if self._each is None:
            area = path.integrate(_by_logarithms(rates, counts, path.end))
        else:
            area = path.integrate(_multiplied_out(rates))
        return None if area is None else peak / path.c * path.width / math.pi * area


class _Path:
    """The line s = c + i·width·t, for values whose largest is 1.

    On it, M(s)/s = M(c)/c / (1 + i·t·width/c) / Π (1 − i·t·rateⱼ)^countⱼ.
    """

    def __init__(self, values: Floats, counts: Floats) -> None:
        self.c, self.width = _saddle_point(values, counts)
        self.end, squares = 8.5, self.rates(values) ** 2
        while not self._can_end(squares, counts):
            self.end *= 2
        self._first_points = self._points(np.arange(0, math.asinh(self.end), _FIRST_STEP))

    def rates(self, values: Floats) -> Floats:
        return np.asarray(values * self.width / (1 - self.c * values))

    def suits(self, rates: Floats, counts: Floats) -> bool:
        """Whether it passes near the saddle point of other values too, and is long enough."""
        squares, pole = rates**2, self.width / self.c
        slope, curvature = dot(counts, rates) - pole, dot(counts, squares) + pole**2
        return abs(slope) < 1 and 0.5 < curvature < 2 and self._can_end(squares, counts)

    def integrate(self, factor: Callable[[Array], Array]) -> float | None:
        """Return ∫₀^∞ Re[factor(t)/(1 + i·t·width/c)] dt, or None if it does not converge.

        It uses the trapezoid rule in v, with t = sinh v.
        """
        step, (powers, weights) = _FIRST_STEP, self._first_points
        first = (factor(powers) * weights).real.tolist()
        first[0] /= 2
        areas: list[float] = [sum(first[::every]) * every * step for every in (4, 2, 1)]
        while not max(areas[-3:]) - min(areas[-3:]) <= _RELATIVE_TOLERANCE * areas[-1]:
            if step <= _MIN_STEP:
                return None
            v, added = np.arange(step / 2, math.asinh(self.end), step), 0.0
            for start in range(0, len(v), _BLOCK_POINTS):
                powers, weights = self._points(v[start : start + _BLOCK_POINTS])
                added += float(factor(powers).dot(weights).real)
            step /= 2
            areas.append(areas[-1] / 2 + added * step)
        return areas[-1]

    def _can_end(self, squared_rates: Floats, counts: Floats) -> bool:
        """The integrand's modulus only falls, so the integral can end where that is negligible."""
        modulus = math.exp(-0.5 * dot(counts, np.log1p(self.end**2 * squared_rates)))
        return self.end * modulus / math.hypot(1, self.end * self.width / self.c) <= NEGLIGIBLE

    def _points(self, v: Floats) -> tuple[Array, Array]:
        """Return the rows 1, u and u² for u = −it, and the rest of the integrand in v."""
        powers = np.ones((3, len(v)), np.complex128)
        powers[1] = u = -1j * np.sinh(v)
        powers[2] = u * u
        return powers, np.cosh(v) / (1 - self.width / self.c * u)


def _saddle_point(values: Floats, counts: Floats) -> tuple[float, float]:
    """Find roughly where M(s)/s is smallest in (0, 1), and the width of the peak across it.

    Any other point gives the same integral, but makes it harder to compute.
    """
    mean, variance = dot(counts, values), dot(counts, values**2)
    low, high = 0.0, 1.0
    s = (math.sqrt(mean**2 + 4 * variance) - mean) / (2 * variance)  # if the sum were normal
    for _ in range(100):
        c = s if low < s < high else min((low + high) / 2, math.nextafter(1, 0))
        rates = values / (1 - c * values)
        slope = dot(counts, rates) - 1 / c
        curvature = dot(counts, rates**2) + 1 / c**2
        if slope**2 < 0.01 * curvature:
            break
        low, high = (c, high) if slope < 0 else (low, c)
        s = c - slope / curvature
    return c, 1 / math.sqrt(curvature)


def _multiplied_out(rates: Floats) -> Callable[[Array], Array]:
    """Return the function from the rows 1, u and u² to 1/Π (1 + u·rateⱼ), where u = −it.

    The factors are taken in pairs, 1 + (a + b)·u + a·b·u², which one matrix product evaluates.
    """
    half = len(rates) // 2
    pairs = np.zeros((3, len(rates) - half))
    pairs[0], pairs[1] = 1, rates[half:]
    pairs[2, :half] = pairs[1, :half] * rates[:half]
    pairs[1, :half] += rates[:half]

    def product(powers: Array) -> Array:
        factors = pairs.T.dot(powers.view(np.float64)).view(np.complex128)
        return np.asarray(1 / np.multiply.reduce(factors))

    return product


def _by_logarithms(rates: Floats, counts: Floats, t_max: float) -> Callable[[Array], Array]:
    """Return the like function for any counts, Π (1 − i·t·rateⱼ)^−countⱼ, for t up to ``t_max``.

    Where there are many rates, the small ones share one power series for their logarithm,
    Σ (it)ᵏ·Σⱼ countⱼ·rateⱼᵏ / k. Its cost does not grow with the number of points t.
    """
    coefficients = []
    small = np.abs(rates) * t_max <= 0.5
    if np.count_nonzero(small) > _SERIES_THRESHOLD:
        scaled, terms, coefficients = rates[small] * t_max, counts[small], [0.0]
        largest = max(float(np.abs(scaled).max()), NEGLIGIBLE)
        for k in range(1, math.ceil(math.log(NEGLIGIBLE) / math.log(largest)) + 3):
            terms *= scaled
            coefficients.append(float(terms.sum()) / k)
        rates, counts = rates[~small], counts[~small]

    def product(powers: Array) -> Array:
        t = -powers[1].imag
        if len(t) > 1 and len(t) * len(rates) > _BLOCK_CELLS:
            return np.concatenate([product(half) for half in np.array_split(powers, 2, axis=1)])
        turns = np.einsum("i,j->ij", t, rates)
        logs = 1j * (np.arctan(turns) @ counts) - 0.5 * (np.log1p(turns**2) @ counts)
        if coefficients:
            logs += np.vander(1j * t / t_max, len(coefficients), increasing=True) @ coefficients
        return np.asarray(np.exp(logs))

    return product


def dot(counts: Array, terms: Floats) -> float:
    """Return Σ countⱼ·termⱼ. A long matrix product would start threads, at more cost than gain."""
    is_short = len(terms) <= _LONGEST_WITHOUT_THREADS
    return float(terms.dot(counts) if is_short else np.einsum("j,j", counts, terms))
