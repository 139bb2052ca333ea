"""Bounds on a metric under a rule fixed beforehand. See "Intervals" in docs/mathematics.md.

Each is one-sided: ``low(level)`` exceeds the truth with probability at most ``level``.
"""

import math
from abc import ABC, abstractmethod
from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass
from itertools import compress, product
from typing import TypeAlias

import numpy as np
import scipy  # loads its parts on first use

from guardband._core.metrics import Ratio
from guardband._core.types import Array, Floats
from guardband._stats import binomial
from guardband._stats.gamma_sum import GammaSum, dot

EDGE = 1e-10  # a bound this near to 1 is given as 1
_EDGE_IN_LOG_ODDS = math.log((1 - EDGE) / EDGE)
_TOLERANCE = 1e-8  # of a bound's log odds

_Solved: TypeAlias = dict[tuple[bytes, float, float], float]  # bounds by units, limit and level


class Measure(ABC):
    """The estimate and the one-sided bounds of one quantity."""

    @property
    @abstractmethod
    def estimate(self) -> float | None:
        """It is None where no row counts, or where some that would could not be sampled."""

    @property
    def size(self) -> int:
        """The number of independent rows or units that it rests on. Only a metric has one."""
        raise NotImplementedError

    @abstractmethod
    def low(self, level: float) -> float: ...

    @abstractmethod
    def high(self, level: float) -> float: ...

    def both(self, level: float, solved: _Solved) -> tuple[float, float]:
        """Return `low` and `high`. What is in ``solved`` need not be worked out again."""
        return self.low(level), self.high(level)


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
        hits, misses = (float((each * self.counts).sum()) for each in (self.hits, self.misses))
        if not hits + misses or math.inf in (self.heaviest_hit, self.heaviest_miss):
            return None
        return self.as_metric(hits / (hits + misses))

    @property
    def size(self) -> int:
        return int(self.counts[self.hits + self.misses > 0].sum())

    def low(self, level: float, solved: _Solved | None = None) -> float:
        units = self.misses, self.hits, self.counts
        return self.as_metric(1 - _highest_share(*units, self.heaviest_miss, level, solved))

    def high(self, level: float, solved: _Solved | None = None) -> float:
        units = self.hits, self.misses, self.counts
        return self.as_metric(_highest_share(*units, self.heaviest_hit, level, solved))

    def both(self, level: float, solved: _Solved) -> tuple[float, float]:
        return self.low(level, solved), self.high(level, solved)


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


@dataclass(frozen=True)
class Gap(Measure):
    """The highest of two or more measures less the lowest. They need not be independent."""

    measures: Sequence[Measure]

    @property
    def estimate(self) -> float | None:
        return gap_between([each.estimate for each in self.measures])

    def low(self, level: float) -> float:
        return self.both(level, {})[0]

    def high(self, level: float) -> float:
        return self.both(level, {})[1]

    def both(self, level: float, solved: _Solved) -> tuple[float, float]:
        """The upper bound needs only two bounds to hold, and the lower one needs them all."""
        lows, highs = np.transpose([each.both(level / 2, solved) for each in self.measures])
        pairs = product(np.argsort(highs)[-2:], np.argsort(lows)[:2])
        high = max(highs[top] - lows[bottom] for top, bottom in pairs if top != bottom)
        # Bounds at the stricter level are wider, so only those that are already apart can stay so.
        strict = level / (2 * len(self.measures))
        tops = [each.low(strict) for each in compress(self.measures, lows > highs.min())]
        bottoms = [each.high(strict) for each in compress(self.measures, highs < lows.max())]
        return max(max(tops) - min(bottoms), 0.0) if tops else 0.0, float(high)


def gap_between(estimates: Sequence[float | None]) -> float | None:
    known = [each for each in estimates if each is not None]
    return max(known) - min(known) if len(known) == len(estimates) else None


def metric_from_share(ratio: Ratio) -> Callable[[float], float]:
    """Return the map from the share of hits to the metric, which differs for F1 and for costs."""
    return lambda share: float(ratio.of_counts(share, 1 - share))


def two_sided(measures: Mapping[str, Measure], delta: float) -> dict[str, tuple[float, float]]:
    """Return an interval for each. Those of one share, as recall and FNR are, are solved once."""
    solved: _Solved = {}
    return {name: measure.both(delta / 2, solved) for name, measure in measures.items()}


def _highest_share(
    hits: Floats, misses: Floats, counts: Array, limit: float, level: float, solved: _Solved | None
) -> float:
    """Find the share of hits at which the Dirichlet test's p-value falls to the level."""
    if limit == math.inf or not (all_misses := dot(counts, misses)):
        return 1.0
    sizes = np.maximum(hits, misses)
    if ((sizes == 0) | (sizes == limit)).all() and not (hits * misses).any():
        # Every unit is one whole hit or miss, so this is the Clopper-Pearson bound.
        all_hits = dot(counts, hits)
        return float(binomial.upper_bound(all_hits / limit, (all_hits + all_misses) / limit, level))
    units = np.array([hits, misses, counts]).take(np.lexsort((hits, misses)), axis=1)
    solved, key = {} if solved is None else solved, (units.tobytes(), limit, level)
    if key not in solved:
        solved[key] = _solve(units, limit, level)
    return solved[key]


def _solve(units: Floats, limit: float, level: float) -> float:
    """Solve for the share's log odds, by a bracketed secant method on the exact p-value."""
    # The Dirichlet test adds one unit, which is the heaviest hit.
    hits, misses, counts = np.concatenate((units, np.array([[limit], [0], [1]])), axis=1)
    test, (guess, spread) = GammaSum(counts), _log_odds_by_moments(hits, misses, counts)
    x = target = guess(level)
    low, high = -_EDGE_IN_LOG_ODDS, _EDGE_IN_LOG_ODDS
    slope, previous = 1.0, None
    while high - low > _TOLERANCE:
        if not low < x < high:
            x = (low + high) / 2
        p = test.tail(hits - math.exp(x) * misses)  # H − s·(H + M), divided by 1 − s
        low, high = (x, high) if p > level else (low, x)
        # On this scale the p-value is nearly a straight line in x, with the slope 1.
        if not math.isfinite(score := guess(p)):
            continue
        if previous is not None and score != previous[1]:
            slope = (score - previous[1]) / (x - previous[0])
        step = (target - score) / slope
        # A secant's error is about the product of its distances to the two points that made it.
        reach = spread if previous is None else abs(x + step - previous[0])
        if abs(step) * reach <= _TOLERANCE * spread and low <= x + step <= high:
            return _share(x + step)
        previous, x = (x, score), x + step
    return 1.0 if high == _EDGE_IN_LOG_ODDS else _share(high)


def _log_odds_by_moments(
    hits: Floats, misses: Floats, counts: Floats
) -> tuple[Callable[[float], float], float]:
    """Return a guess at the bound's log odds for any p-value, and their standard deviation.

    It takes the randomly weighted hits and misses for two Gamma variables. It only speeds a search.
    """
    all_hits, all_misses = dot(counts, hits), dot(counts, misses)
    hits, misses = hits / all_hits, misses / all_misses
    a, b = 1 / dot(counts, hits**2), 1 / dot(counts, misses**2)  # their shapes
    spread = math.sqrt(dot(counts, (hits - misses) ** 2))
    shrink = spread / math.sqrt(1 / a + 1 / b)  # below 1 where a unit has both hits and misses

    def guess(p: float) -> float:
        if not 0 < (rest := float(scipy.special.betaincinv(b, a, p))) < 1:
            return math.nan
        return math.log(all_hits / all_misses) + shrink * math.log((1 - rest) / rest * b / a)

    return guess, spread


def _share(log_odds: float) -> float:
    return 1 / (1 + math.exp(-log_odds))
