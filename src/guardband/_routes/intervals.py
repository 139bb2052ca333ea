"""Bounds on a metric under a rule fixed beforehand. See "Intervals" in docs/mathematics.md.

Each is one-sided: ``low(level)`` exceeds the truth with probability at most ``level``.
"""

import math
from abc import ABC, abstractmethod
from collections.abc import Callable
from dataclasses import dataclass, replace
from itertools import product

import numpy as np
import scipy  # loads its parts on first use

from guardband._base.types import Array, Floats
from guardband._data.decided import Decided
from guardband._data.requirements import NEGATIVES, POSITIVES
from guardband._stats import binomial, dirichlet, two_classes
from guardband.tables._ratio import Ratio

_EDGE = 1e-10  # a bound this near to 1 is given as 1
_FOR_THE_START = 0.05  # of a level, for cases and controls


class Measure(ABC):
    """One quantity, as some rows bear on it."""

    @property
    @abstractmethod
    def estimate(self) -> float | None:
        """None where no row counts, or where some that would count could not be sampled."""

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
    def of_losses(cls, losses: Floats) -> "Share":
        """1 minus the mean of losses in [0, 1]."""
        values, counts = np.unique(losses, return_counts=True)
        return cls(1 - values, values, counts)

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
        """The share of hits at which the Dirichlet test's p-value falls to the level."""
        limit, (hits, misses) = self.heaviest_hit, self._totals
        if limit == math.inf or not misses:
            return 1.0
        sizes = np.maximum(self.hits, self.misses)
        if not (self.hits * self.misses).any() and ((sizes == 0) | (sizes == limit)).all():
            # Every unit is one whole hit or miss, so this is the Clopper-Pearson bound.
            return float(binomial.upper_bound(hits / limit, (hits + misses) / limit, level))

        def excess(share: float) -> float:
            """On the normal scale, where it is nearly straight."""
            values = self.hits - share * (self.hits + self.misses)
            p = dirichlet.p_value(values, self.counts, (1 - share) * limit)
            return float(
                scipy.special.ndtri(np.clip(p, 1e-300, 1 - 1e-16)) - scipy.special.ndtri(level)
            )

        if excess(1 - _EDGE) > 0:
            return 1.0
        if excess(_EDGE) <= 0:
            return _EDGE
        return float(scipy.optimize.brentq(excess, _EDGE, 1 - _EDGE, xtol=1e-12, rtol=1e-8))


@dataclass(frozen=True)
class AtPrevalence(Measure):
    """A metric that counts both classes, from fixed numbers of each."""

    ratio: Ratio
    table: tuple[int, int, int, int]
    prevalence: float

    @property
    def estimate(self) -> float | None:
        tp, fp, fn, tn = self.table
        if not (tp + fn and fp + tn):
            return None
        return self.ratio.value(self._cells(tp / (tp + fn), fp / (fp + tn)))

    def low(self, level: float) -> float:
        return metric_of_share(self.ratio)(1 - self._highest_share(self.ratio.opposite(), level))

    def high(self, level: float) -> float:
        return metric_of_share(self.ratio)(self._highest_share(self.ratio, level))

    def _cells(self, recall: float, fpr: float) -> tuple[float, ...]:
        positive, negative = self.prevalence, 1 - self.prevalence
        return positive * recall, negative * fpr, positive * (1 - recall), negative * (1 - fpr)

    def _highest_share(self, ratio: Ratio, level: float) -> float:
        """A loose bound first. From there, a fixed sequence goes down a grid of log odds."""
        tp, fp, fn, tn = self.table
        if not (tp + fn and fp + tn):
            return 1.0
        each = level * _FOR_THE_START / 4
        ranges = [
            (
                1 - binomial.upper_bound(no, yes + no, each),
                binomial.upper_bound(yes, yes + no, each),
            )
            for yes, no in ((tp, fn), (fp, tn))
        ]
        corners = [ratio.counts(self._cells(*map(float, rates))) for rates in product(*ranges)]
        bound = max(hits / (hits + misses) if hits + misses else 1.0 for hits, misses in corners)
        step = min(0.02, min(tp + fn, fp + tn) ** -0.5)
        place = math.floor(scipy.special.logit(np.clip(bound, _EDGE, 1 - _EDGE)) / step)
        hits, misses = ratio.counts(list(np.eye(4)))
        rest = level * (1 - _FOR_THE_START)
        while (share := float(scipy.special.expit(place * step))) > _EDGE:
            values = (hits - share * (hits + misses)).tolist()
            positives = two_classes.Class(self.prevalence, tuple(values[0::2]), (tp, fn))
            negatives = two_classes.Class(1 - self.prevalence, tuple(values[1::2]), (fp, tn))
            if two_classes.p_value(positives, negatives, rest) > rest:
                break
            bound, place = share, place - 1
        return float(bound)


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


def measure(rows: Decided, ratio: Ratio) -> Measure:
    if rows.prevalence is not None and not _within_a_class(ratio):
        tp, fp, fn, tn = (round(cell) for cell in rows.totals)
        return AtPrevalence(ratio, (tp, fp, fn, tn), rows.prevalence)
    if rows.by_unit:  # under a cap, F1 is no function of the Jaccard index
        ratio = ratio.linear()
    hits, misses = rows.counted(ratio)
    heaviest = rows.heaviest_in(ratio.hits), rows.heaviest_in(ratio.misses)
    if type(ratio) is not Ratio:  # a row may add to both its hits and its misses
        heaviest = max(heaviest), max(heaviest)
    return _share(hits, misses, rows.counts, *heaviest, metric_of_share(ratio))


def difference(new: Decided, old: Decided, ratio: Ratio) -> Measure:
    """New minus old, for two rules on the same units. ``old`` may flag a row of any score."""
    cells = ratio.hits | ratio.misses
    if not (_within_a_class(ratio) or (len(cells) == 4 and new.prevalence is None)):
        return Unpaired(measure(new, ratio), measure(old, ratio))
    # Both count the same rows. Call a unit a hit by how much better the new rule does on it.
    hits, misses = new.counted(ratio)
    old_hits, _ = old.counted(ratio)
    better = np.clip((hits + misses + hits - old_hits) / 2, 0, hits + misses)
    heaviest = old.heaviest_in(cells)
    scale = float(ratio.of_counts(1, 0))
    worse = hits + misses - better
    return _share(better, worse, new.counts, heaviest, heaviest, lambda s: scale * (2 * s - 1))


def metric_of_share(ratio: Ratio) -> Callable[[float], float]:
    """From the share of hits to the metric itself, which differs for F1 and for costs."""
    return lambda share: float(ratio.of_counts(share, 1 - share))


def _within_a_class(ratio: Ratio) -> bool:
    return ratio.hits | ratio.misses in (POSITIVES, NEGATIVES)


def _share(
    hits: Floats,
    misses: Floats,
    counts: Array,
    heaviest_hit: float,
    heaviest_miss: float,
    as_metric: Callable[[float], float],
) -> Share:
    """With equal units merged. A complex number holds both of a unit's values for the sort."""
    used = (hits + misses) * counts > 0
    pairs, codes = np.unique(hits[used] + 1j * misses[used], return_inverse=True)
    merged = np.bincount(codes, counts[used], len(pairs))
    return Share(pairs.real, pairs.imag, merged, heaviest_hit, heaviest_miss, as_metric)
