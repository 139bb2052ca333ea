"""The probability that a Dirichlet table reaches minimum metrics, reduced to one variable.

The Jaccard index j, the split FP / (FP + FN) and the share TP + FP + FN are independent Beta
variables. Given j, each minimum is an interval for one of the other two. The work is done in
x = logit j, where the density is smooth and has no end points.
"""

import math
from dataclasses import dataclass
from typing import Any

import numpy as np
import scipy  # loads scipy.special on first use

from guardband._core.types import Floats

_TAIL_MASSES = np.array([1e-12, 1e-4, 0.5])


@dataclass(frozen=True)
class Beta:
    """The Beta distribution with the shape parameters a and b."""

    a: float
    b: float

    def mass(self, low: Any, high: Any) -> Any:
        """Return P(low < X < high), from whichever tail keeps more digits."""
        a, b, low, high, _ = self._nearer_tail(low, high)
        return np.maximum(scipy.special.betainc(a, b, high) - scipy.special.betainc(a, b, low), 0)

    def sample_between(self, low: Any, high: Any, rng: np.random.Generator) -> Floats:
        """Draw one value from each interval."""
        a, b, start, stop, flipped = self._nearer_tail(low, high)
        ends = scipy.special.betainc(a, b, start), scipy.special.betainc(a, b, stop)
        x = scipy.special.betaincinv(
            a, b, ends[0] + (ends[1] - ends[0]) * rng.random(np.shape(high))
        )
        return np.asarray(np.clip(np.where(flipped, 1 - x, x), low, high))

    def key_quantiles(self) -> Floats:
        """Return quantiles that bracket the probability mass."""
        lower = scipy.special.betaincinv(self.a, self.b, _TAIL_MASSES)
        return np.append(lower, 1 - scipy.special.betaincinv(self.b, self.a, _TAIL_MASSES[:-1]))

    def log_density_of_logit(self, x: Any) -> Any:
        """Return the log density of logit X at x.

        It is measured from the mode, so that huge parameters cancel before they are rounded.
        """
        a, b, n = self.a, self.b, self.a + self.b
        peak = (
            0.5 * math.log(a * b / n / math.tau)
            + _stirling_error(n)
            - _stirling_error(a)
            - _stirling_error(b)
        )
        d = x - math.log(a / b)
        lead = np.where(d < 0, a, b)
        return peak - lead * np.abs(d) - n * np.log1p(lead / n * np.expm1(-np.abs(d)))

    def _nearer_tail(self, low: Any, high: Any) -> tuple[Any, Any, Any, Any, Any]:
        """Reflect intervals above the mean into the lower tail of the reflected distribution."""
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
        self.jaccard, self.split = Beta(c[0], c[1] + c[2]), Beta(c[1], c[2])
        self.non_tn = Beta(c[0] + c[1] + c[2], c[3])
        self.logit_p, self.logit_r, self.logit_a = (
            float(scipy.special.logit(v)) for v in (p, r, a)
        )
        self.error = 1 - a
        self.start = -float(np.logaddexp(-self.logit_p, -self.logit_r))  # logit J

    def probability(self) -> float:
        """Integrate over x by the tanh-sinh rule, halving panels until their estimates agree."""
        edges = self._panel_edges()
        low, high, converged = edges[:-1], edges[1:], 0.0
        t = np.arange(-26, 27) / 8
        nodes = scipy.special.expit(np.pi * np.sinh(t))
        weights = np.pi / 8 * np.cosh(t) * nodes * nodes[::-1]
        for _ in range(12):
            x = low[:, None] + (high - low)[:, None] * nodes
            terms = np.exp(self._log_integrand(x)) * weights * (high - low)[:, None]
            fine, coarse = terms.sum(axis=1), 2 * terms[:, ::2].sum(axis=1)
            total = converged + float(fine.sum())
            unconverged = np.abs(fine - coarse) > 1e-9 * total
            if not unconverged.any():
                break
            converged += float(fine[~unconverged].sum())
            middle = (low + high)[unconverged] / 2
            low = np.append(low[unconverged], middle)
            high = np.append(middle, high[unconverged])
        return min(total, 1.0)

    def sample(self, size: int, rng: np.random.Generator) -> Floats:
        """Draw tables exactly, however small the region. Its probability must not underflow.

        The chance of the minimums rises with j, so on each cell of a grid its value at the right
        end is an envelope, under which j is drawn by rejection.
        """
        edges = np.concatenate([[self.start], self._panel_edges(), [np.inf]])
        inner = np.linspace(edges[1:-2], edges[2:-1], 64).ravel()
        x = np.unique(np.concatenate([edges, inner]))
        j = scipy.special.expit(x)
        envelope = self._chance_given(np.minimum(x[1:], 700))
        weights = self.jaccard.mass(j[:-1], j[1:]) * envelope
        tables, needed = [np.empty((0, 4))], size
        while needed > 0:
            cell = rng.choice(len(weights), needed + needed // 8 + 16, p=weights / weights.sum())
            drawn = self.jaccard.sample_between(j[cell], j[cell + 1], rng)
            logit = np.clip(scipy.special.logit(drawn), -700, 700)
            keep = rng.random(len(cell)) * envelope[cell] < self._chance_given(logit)
            drawn = drawn[keep]
            low, high, most = self._limits_given(logit[keep])
            split = self.split.sample_between(low, high, rng)
            non_tn = self.non_tn.sample_between(np.zeros_like(most), most, rng)
            wrong = non_tn * (1 - drawn)
            cells = [non_tn * drawn, wrong * split, wrong * (1 - split), 1 - non_tn]
            tables.append(np.column_stack(cells)[:needed])
            needed -= len(tables[-1])
        return np.concatenate(tables)

    def _limits_given(self, x: Floats) -> tuple[Floats, Floats, Floats]:
        """Return the smallest and largest split, and the largest TP + FP + FN, given x."""
        high = np.exp(np.minimum(x - self.logit_p, 0))
        low = np.abs(np.expm1(np.minimum(x - self.logit_r, 0)))
        most = self.error / np.maximum(scipy.special.expit(-x), self.error)
        return np.minimum(low, high), high, most

    def _chance_given(self, x: Floats) -> Floats:
        """Return the probability of reaching the minimums, given x."""
        low, high, most = self._limits_given(x)
        enough = scipy.special.betainc(self.non_tn.a, self.non_tn.b, most)
        return np.asarray(self.split.mass(low, high) * enough)

    def _log_integrand(self, x: Floats) -> Floats:
        with np.errstate(divide="ignore"):
            return np.asarray(self.jaccard.log_density_of_logit(x) + np.log(self._chance_given(x)))

    def _panel_edges(self) -> Floats:
        """Place panel edges at the kinks, where each factor turns, and outward from the peak."""
        a, b = self.jaccard.a, self.jaccard.b
        mode, spread = math.log(a / b), math.sqrt(1 / a + 1 / b)
        split, non_tn = self.split.key_quantiles(), self.non_tn.key_quantiles()
        with np.errstate(divide="ignore", invalid="ignore"):
            turns = np.concatenate(
                [
                    [mode, self.start, self.logit_p, self.logit_r, self.logit_a],
                    self.logit_p + np.log(split),
                    self.logit_r + np.log1p(-split),
                    np.log(non_tn / self.error - 1),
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


def _stirling_error(x: float) -> float:
    """Return ln Γ(x) minus Stirling's approximation of it."""
    if x > 50:
        return (1 / 12 - (1 / 360 - 1 / (1260 * x * x)) / (x * x)) / x
    return math.lgamma(x) - (x - 0.5) * math.log(x) + x - 0.5 * math.log(math.tau)
