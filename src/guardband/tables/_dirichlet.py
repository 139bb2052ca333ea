"""A Dirichlet table under minimums, reduced to one variable.

The Jaccard index j, the split FP / (FP + FN) and the share TP + FP + FN are independent Beta
variables. Given j, each minimum is an interval for one of the other two. The work is done in
x = logit j, where the density is smooth and has no end points.
"""

import math
from dataclasses import dataclass
from typing import Any

import numpy as np
import scipy  # loads scipy.special on first use

from guardband._base.types import Floats

_TAILS = np.array([1e-12, 1e-4, 0.5])


@dataclass(frozen=True)
class Beta:
    a: float
    b: float

    def mass(self, low: Any, high: Any) -> Any:
        """P(low < X < high), from whichever tail keeps its digits."""
        a, b, low, high, _ = self._nearer_tail(low, high)
        return np.maximum(scipy.special.betainc(a, b, high) - scipy.special.betainc(a, b, low), 0)

    def between(self, low: Any, high: Any, rng: np.random.Generator) -> Floats:
        """One draw from each interval."""
        a, b, start, stop, flipped = self._nearer_tail(low, high)
        ends = scipy.special.betainc(a, b, start), scipy.special.betainc(a, b, stop)
        x = scipy.special.betaincinv(
            a, b, ends[0] + (ends[1] - ends[0]) * rng.random(np.shape(high))
        )
        return np.asarray(np.clip(np.where(flipped, 1 - x, x), low, high))

    def landmarks(self) -> Floats:
        """Quantiles that bracket the mass."""
        lower = scipy.special.betaincinv(self.a, self.b, _TAILS)
        return np.append(lower, 1 - scipy.special.betaincinv(self.b, self.a, _TAILS[:-1]))

    def log_density_of_logit(self, x: Any) -> Any:
        """Measured from the mode, so that huge parameters cancel before they are rounded."""
        a, b, n = self.a, self.b, self.a + self.b
        peak = 0.5 * math.log(a * b / n / math.tau) + _stirling(n) - _stirling(a) - _stirling(b)
        d = x - math.log(a / b)
        lead = np.where(d < 0, a, b)
        return peak - lead * np.abs(d) - n * np.log1p(lead / n * np.expm1(-np.abs(d)))

    def _nearer_tail(self, low: Any, high: Any) -> tuple[Any, Any, Any, Any, Any]:
        flip = low > self.a / (self.a + self.b)
        return (
            np.where(flip, self.b, self.a),
            np.where(flip, self.a, self.b),
            np.where(flip, 1 - high, low),
            np.where(flip, 1 - low, high),
            flip,
        )


class Region:
    """The tables with precision ≥ p, recall ≥ r and accuracy ≥ a, each minimum below 1."""

    def __init__(self, p: float, r: float, a: float, c: tuple[float, ...]) -> None:
        self.index, self.split = Beta(c[0], c[1] + c[2]), Beta(c[1], c[2])
        self.rest = Beta(c[0] + c[1] + c[2], c[3])
        self.logit_p, self.logit_r, self.logit_a = (
            float(scipy.special.logit(v)) for v in (p, r, a)
        )
        self.error = 1 - a
        self.start = -float(np.logaddexp(-self.logit_p, -self.logit_r))  # logit J

    def probability(self) -> float:
        """The integral over x, by the tanh-sinh rule on panels that are halved until they agree."""
        edges = self._edges()
        low, high, settled = edges[:-1], edges[1:], 0.0
        t = np.arange(-26, 27) / 8
        nodes = scipy.special.expit(np.pi * np.sinh(t))
        weights = np.pi / 8 * np.cosh(t) * nodes * nodes[::-1]
        for _ in range(12):
            x = low[:, None] + (high - low)[:, None] * nodes
            terms = np.exp(self._log_integrand(x)) * weights * (high - low)[:, None]
            fine, rough = terms.sum(axis=1), 2 * terms[:, ::2].sum(axis=1)
            total = settled + float(fine.sum())
            unsure = np.abs(fine - rough) > 1e-9 * total
            if not unsure.any():
                break
            settled += float(fine[~unsure].sum())
            middle = (low + high)[unsure] / 2
            low = np.append(low[unsure], middle)
            high = np.append(middle, high[unsure])
        return min(total, 1.0)

    def sample(self, size: int, rng: np.random.Generator) -> Floats:
        """Exact draws, however small the region. Its probability must not underflow.

        The chance of the minimums rises with j, so on each cell of a grid its value at the right
        end is an envelope, under which j is drawn by rejection.
        """
        edges = np.concatenate([[self.start], self._edges(), [np.inf]])
        inner = np.linspace(edges[1:-2], edges[2:-1], 64).ravel()
        x = np.unique(np.concatenate([edges, inner]))
        j = scipy.special.expit(x)
        ceiling = self._chance(np.minimum(x[1:], 700))
        weights = self.index.mass(j[:-1], j[1:]) * ceiling
        tables, needed = [np.empty((0, 4))], size
        while needed > 0:
            cell = rng.choice(len(weights), needed + needed // 8 + 16, p=weights / weights.sum())
            drawn = self.index.between(j[cell], j[cell + 1], rng)
            logit = np.clip(scipy.special.logit(drawn), -700, 700)
            keep = rng.random(len(cell)) * ceiling[cell] < self._chance(logit)
            drawn = drawn[keep]
            low, high, most = self._limits(logit[keep])
            split = self.split.between(low, high, rng)
            rest = self.rest.between(np.zeros_like(most), most, rng)
            wrong = rest * (1 - drawn)
            cells = [rest * drawn, wrong * split, wrong * (1 - split), 1 - rest]
            tables.append(np.column_stack(cells)[:needed])
            needed -= len(tables[-1])
        return np.concatenate(tables)

    def _limits(self, x: Floats) -> tuple[Floats, Floats, Floats]:
        """Given x: the least and most split, and the most TP + FP + FN."""
        high = np.exp(np.minimum(x - self.logit_p, 0))
        low = np.abs(np.expm1(np.minimum(x - self.logit_r, 0)))
        most = self.error / np.maximum(scipy.special.expit(-x), self.error)
        return np.minimum(low, high), high, most

    def _chance(self, x: Floats) -> Floats:
        low, high, most = self._limits(x)
        enough = scipy.special.betainc(self.rest.a, self.rest.b, most)
        return np.asarray(self.split.mass(low, high) * enough)

    def _log_integrand(self, x: Floats) -> Floats:
        with np.errstate(divide="ignore"):
            return np.asarray(self.index.log_density_of_logit(x) + np.log(self._chance(x)))

    def _edges(self) -> Floats:
        """Panel ends: at the kinks, where each factor turns, and outward from the peak."""
        a, b = self.index.a, self.index.b
        mode, spread = math.log(a / b), math.sqrt(1 / a + 1 / b)
        split, rest = self.split.landmarks(), self.rest.landmarks()
        with np.errstate(divide="ignore", invalid="ignore"):
            turns = np.concatenate(
                [
                    [mode, self.start, self.logit_p, self.logit_r, self.logit_a],
                    self.logit_p + np.log(split),
                    self.logit_r + np.log1p(-split),
                    np.log(rest / self.error - 1),
                ]
            )
        turns = turns[np.isfinite(turns)]
        low = max(self.start, mode - 10 * spread - 40 / a)
        high = float(turns.max()) + 10 * spread + 40 / b
        turns = np.clip(turns, low, high)
        grid = np.unique(np.append(np.linspace(low, high, 33), turns))
        for _ in range(5):
            best = int(self._log_integrand(grid).argmax())
            peak = float(grid[best])
            grid = np.linspace(grid[max(best - 1, 0)], grid[min(best + 1, len(grid) - 1)], 17)
        steps = spread * 4.0 ** np.arange(-2, 4)
        return np.unique(np.clip([low, high, *turns, *(peak - steps), *(peak + steps)], low, high))


def _stirling(x: float) -> float:
    """ln Γ(x) less Stirling's approximation of it."""
    if x > 50:
        return (1 / 12 - (1 / 360 - 1 / (1260 * x * x)) / (x * x)) / x
    return math.lgamma(x) - (x - 0.5) * math.log(x) + x - 0.5 * math.log(math.tau)
