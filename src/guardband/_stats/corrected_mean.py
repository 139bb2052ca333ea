"""Bounds on the mean of labels in [0, 1], corrected by a judge's values in [0, 1].

See "A judge and a few labels" in docs/mathematics.md.
"""

from dataclasses import dataclass, replace

import numpy as np
import scipy  # loads its parts on first use

from guardband._core.types import Floats
from guardband._stats import dirichlet
from guardband._stats.intervals import Measure, Share

JUDGE_WEIGHT = 0.5  # fixed, as a weight fitted to the labels would void the test


def in_blocks(labels: Floats, judged: Floats, others: Floats) -> Measure:
    """Measure the mean of a plain random sample of labels, given other rows in a random order.

    Those rows are dealt out to the labelled ones. Each label is corrected by how far its judge's
    value is from the mean of its block, which is 0 on average.
    """
    blocks = np.arange(len(others)) % len(labels)
    sizes = 1 + np.bincount(blocks, minlength=len(labels))
    means = (judged + np.bincount(blocks, others, len(labels))) / sizes
    reach = JUDGE_WEIGHT * (1 - 1 / float(sizes.max()))
    values = (labels + JUDGE_WEIGHT * (means - judged) + reach) / (1 + 2 * reach)
    return Rescaled(Share.mean_of(values.clip(0, 1)), -reach, 1 + reach, within=(0, 1))


@dataclass(frozen=True)
class Rescaled(Measure):
    """A measure on [0, 1], stretched to run from ``start`` to ``end``."""

    measure: Measure
    start: float
    end: float
    within: tuple[float, float] = (-np.inf, np.inf)  # where the truth is known to lie

    @property
    def estimate(self) -> float | None:
        estimate = self.measure.estimate
        return None if estimate is None else self._stretched(estimate)

    def low(self, level: float) -> float:
        return self._stretched(self.measure.low(level))

    def high(self, level: float) -> float:
        return self._stretched(self.measure.high(level))

    def _stretched(self, share: float) -> float:
        return float(np.clip(self.start + share * (self.end - self.start), *self.within))


@dataclass(frozen=True)
class WeightedMean(Measure):
    """The θ at which E[totals − θ·weights] = 0, where rows were labelled with known chances.

    With g the judge's correction, a row's weight is 1/chance if it has a label y and otherwise 0,
    and its total is g + weight·(y − g). A unit has the means of its rows.
    """

    totals: Floats
    weights: Floats
    heaviest: float
    corrections: tuple[float, float]  # the least and the most that g can be, on either side of 0

    @property
    def estimate(self) -> float | None:
        weight = self.weights.sum()
        return float(np.clip(self.totals.sum() / weight, 0, 1)) if weight else None

    def low(self, level: float) -> float:
        least, most = self.corrections
        opposite = replace(self, totals=self.weights - self.totals, corrections=(-most, -least))
        return 1 - opposite.high(level)

    def high(self, level: float) -> float:
        pairs, counts = np.unique(self.totals + 1j * self.weights, return_counts=True)
        least, most = self.corrections

        def excess(mean: float) -> float:
            limit = max(least + self.heaviest * (1 - mean - least), most, 1e-12)
            return dirichlet.p_value(pairs.real - mean * pairs.imag, counts, limit) - level

        if excess(1) > 0:
            return 1.0
        return float(scipy.optimize.brentq(excess, 0, 1, xtol=1e-9)) if excess(0) > 0 else 0.0
