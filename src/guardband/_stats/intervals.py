"""Bounds on a metric under a rule fixed beforehand. See "Intervals" in docs/mathematics.md.

Each is one-sided: ``low(level)`` exceeds the truth with probability at most ``level``.
"""

import math
from abc import ABC, abstractmethod
from collections.abc import Callable
from dataclasses import dataclass, replace

import numpy as np
import scipy  # loads its parts on first use

from guardband._core.metrics import Ratio
from guardband._core.types import Array, Floats
from guardband._stats import binomial, dirichlet

EDGE = 1e-10  # a bound this near to 1 is given as 1


class Measure(ABC):
    """The estimate and the one-sided bounds of one quantity."""

    @property
    @abstractmethod
    def estimate(self) -> float | None:
        """It is None where no row counts, or where some that would could not be sampled."""

    @abstractmethod
    def low(self, level: float) -> float: ...

    @abstractmethod
    def high(self, level: float) -> float: ...


@dataclass(frozen=True)
class Share(Measure):
    """A rising function of E[hits]/E[hits + misses], over independent units."""

    hits: Floats
    misses: Floats
    counts: Array  # of the units that have each pair
    heaviest_hit: float = 1.0  # the most that any unit, seen or not, could have
    heaviest_miss: float = 1.0
    as_metric: Callable[[float], float] = float

    @classmethod
    def mean_of(cls, values: Floats, scale: float = 1.0) -> "Share":
        """Measure the mean of values in [0, 1], times a scale."""
        misses, counts = np.unique(1 - values, return_counts=True)
        return cls(1 - misses, misses, counts, as_metric=lambda share: scale * share)

    @classmethod
    def merged(
        cls,
        hits: Floats,
        misses: Floats,
        counts: Array,
        heaviest_hit: float,
        heaviest_miss: float,
        as_metric: Callable[[float], float],
    ) -> "Share":
        """Merge equal units first. A complex number holds both of a unit's values for the sort."""
        used = (hits + misses) * counts > 0
        pairs, codes = np.unique(hits[used] + 1j * misses[used], return_inverse=True)
        merged = np.bincount(codes, counts[used], len(pairs))
        return cls(pairs.real, pairs.imag, merged, heaviest_hit, heaviest_miss, as_metric)

    @property
    def estimate(self) -> float | None:
        hits, misses = self._totals
        if not hits + misses or math.inf in (self.heaviest_hit, self.heaviest_miss):
            return None
        return self.as_metric(hits / (hits + misses))

    def low(self, level: float) -> float:
        swapped = replace(
            self,
            hits=self.misses,
            misses=self.hits,
            heaviest_hit=self.heaviest_miss,
            heaviest_miss=self.heaviest_hit,
        )
        return self.as_metric(1 - swapped._highest_share(level))

    def high(self, level: float) -> float:
        return self.as_metric(self._highest_share(level))

    @property
    def _totals(self) -> tuple[float, float]:
        return float((self.hits * self.counts).sum()), float((self.misses * self.counts).sum())

    def _highest_share(self, level: float) -> float:
        """Find the share of hits at which the Dirichlet test's p-value falls to the level."""
        limit, (hits, misses) = self.heaviest_hit, self._totals
        if limit == math.inf or not misses:
            return 1.0
        sizes = np.maximum(self.hits, self.misses)
        if not (self.hits * self.misses).any() and ((sizes == 0) | (sizes == limit)).all():
            # Every unit is one whole hit or miss, so this is the Clopper-Pearson bound.
            return float(binomial.upper_bound(hits / limit, (hits + misses) / limit, level))

        def excess(share: float) -> float:
            """Return p less the level, on the normal scale, where it is nearly straight."""
            values = self.hits - share * (self.hits + self.misses)
            p = dirichlet.p_value(values, self.counts, (1 - share) * limit)
            return float(
                scipy.special.ndtri(np.clip(p, 1e-300, 1 - 1e-16)) - scipy.special.ndtri(level)
            )

        if excess(1 - EDGE) > 0:
            return 1.0
        if excess(EDGE) <= 0:
            return EDGE
        return float(scipy.optimize.brentq(excess, EDGE, 1 - EDGE, xtol=1e-12, rtol=1e-8))


@dataclass(frozen=True)
class Unpaired(Measure):
    """The difference of two measures, each with half of the level."""

    new: Measure
    old: Measure

    @property
    def estimate(self) -> float | None:
        new, old = self.new.estimate, self.old.estimate
        return None if new is None or old is None else new - old

    def low(self, level: float) -> float:
        return self.new.low(level / 2) - self.old.high(level / 2)

    def high(self, level: float) -> float:
        return self.new.high(level / 2) - self.old.low(level / 2)


def metric_from_share(ratio: Ratio) -> Callable[[float], float]:
    """Return the map from the share of hits to the metric, which differs for F1 and for costs."""
    return lambda share: float(ratio.of_counts(share, 1 - share))
