"""Rows with one score each, as independent units that have a value X and a limit b.

See "Designs" in docs/mathematics.md. Each design has a subclass in `designs`.
"""

import math
from abc import ABC, abstractmethod
from collections.abc import Iterable, Mapping, Sequence
from dataclasses import dataclass, field
from typing import ClassVar, Self

import numpy as np
import scipy  # loads scipy.special on first use

from guardband._core.decimals import short_decimal
from guardband._core.errors import count
from guardband._core.metrics import CELLS, Ratio
from guardband._core.positions import thin
from guardband._core.requirements import Goal
from guardband._core.types import Array, Bools, Floats, Ints
from guardband._evidence.bins import Bins
from guardband._evidence.evidence import (
    MOST_SUGGESTED,
    GoalSummary,
    looks_fine,
    refuted_by_counts,
    summarize_counts,
)
from guardband._evidence.rates import Rates
from guardband._stats import dirichlet
from guardband._stats.seeding import Key, generator

# A pilot seldom holds the rare bad units, so it understates the variance.
_PILOT_VARIANCE_FACTOR = 3.0


@dataclass(frozen=True)
class WeightLimits:
    """The declared limits on a row's weight, on the internal scale. None comes from the rows."""

    rates: Rates = field(default_factory=Rates)
    cap: float = 1.0  # the most that a row or a unit counts for, before its rate
    most: float = math.inf  # that a unit could stand for, where that is less than cap over rate

    def heaviest(self, cell: str, threshold: float) -> float:
        """Return the most that a row in this cell could stand for: ∞ where none was sampled."""
        rate = self.rates.lowest(cell, threshold)
        return min(self.cap / rate, self.most) if rate else math.inf

    def covers(self, ratio: Ratio, threshold: float) -> bool:
        """Whether every row that the ratio counts had a chance of being labelled."""
        if not self.rates.edges and self.rates.cover_all:  # a short cut
            return True
        return all(self.rates.lowest(cell, threshold) for cell in ratio.hits | ratio.misses)


@dataclass(frozen=True)
class Sums:
    """At each of some thresholds: the weight of the hits and misses, ΣX², and b. For estimates."""

    hits: Floats
    misses: Floats
    squares: Floats
    limits: Floats

    def total(self, alpha: float) -> Floats:
        """Return ΣX."""
        return self.misses - alpha * (self.hits + self.misses)

    def looks_fine(self, alpha: float) -> Bools:
        return looks_fine(self.hits, self.misses, alpha) & np.isfinite(self.limits)

    def margins(self, alpha: float, times: float = 1.0, variance_factor: float = 1.0) -> Floats:
        """Approximate the test's normal score, with so many times the units and the variance."""
        with np.errstate(invalid="ignore"):
            spread = np.sqrt(times * variance_factor * self.squares + self.limits**2)
            margins = -(times * self.total(alpha) + self.limits) / spread
        return np.nan_to_num(margins, nan=-np.inf)


class ScoreSample(ABC):
    """Independent units under a design. No threshold that is asked for may fall inside a bin.

    Tests here are Dirichlet tests, and figures that only explain use the normal approximation.
    Where a goal's hits and misses are binomial counts, both are exact instead.
    """

    bins: Bins  # of the rows, each counted once
    limits: WeightLimits
    is_binomial: ClassVar[bool] = False
    # Whether a metric is a ratio of the cells in `weighted`. A cap on units prevents that.
    is_additive: ClassVar[bool] = True
    pilot_share: ClassVar[float] = 0.15  # small, as the limit b is paid for by the units that test

    @property
    def size(self) -> int:
        """The number of independent rows or units."""
        return sum(self.bins.totals)

    @property
    def counts(self) -> Mapping[str, int]:
        return {"rows": sum(self.bins.totals), "positives": self.bins.totals[0]}

    @property
    def weighted(self) -> Bins:
        """The same bins by weight. They serve to choose among thresholds, never to test."""
        return self.bins

    @property
    def squared(self) -> Bins:
        """The same bins by squared weight."""
        return self.bins

    def has_binomial_counts(self, goal: Goal) -> bool:
        return self.is_binomial or goal.is_share_of_units

    def has_binomial_test(self, goal: Goal) -> bool:
        """Whether `p_value` is binomial. It may be even where the cells are weighted."""
        return self.has_binomial_counts(goal)

    @abstractmethod
    def values(self, goal: Goal, threshold: float) -> tuple[Floats, Array]:
        """Return values of X, and how many units have each. None is below the unit's true one."""

    def sums(self, goal: Goal, thresholds: Floats) -> Sums:
        by_cell = zip(goal.harms, self.squared.cells_at(thresholds), strict=True)
        squares = np.asarray(sum(harm**2 * cell for harm, cell in by_cell))
        limits = self.limit_at_each(goal, thresholds)
        return Sums(*self.hits_and_misses(goal, thresholds), squares, limits)

    @abstractmethod
    def split(self, key: Key) -> tuple["ScoreSample", "ScoreSample"]:
        """Draw a pilot share of the units at random, and return it with the rest."""

    def flipped(self) -> Self:
        """Swap the classes and negate the scores. Only designs that have ranks need this."""
        raise NotImplementedError

    # What the tests use.

    def limit(self, goal: Goal, threshold: float) -> float:
        """Return b: the largest X that any unit could have, seen or not."""
        harms = zip(CELLS, goal.harms, strict=True)
        return max(harm * self.limits.heaviest(cell, threshold) for cell, harm in harms if harm > 0)

    def p_value(self, goal: Goal, threshold: float, level: float) -> float:
        """Test one goal. A p-value below ``level`` may be overstated, as long as it stays below."""
        values, counts = self.values(goal, threshold)
        return dirichlet.screened(values, counts, self.limit(goal, threshold), level)

    def p_values(self, goals: Sequence[Goal], thresholds: Floats, level: float) -> Iterable[float]:
        """Return each threshold's largest p-value over the goals."""
        return (max(self.p_value(g, t, level) for g in goals) for t in thresholds.tolist())

    def threshold(self, cut: int) -> float:
        """Pick a threshold in the gap below a cut, on the side with the higher sampling rate."""
        rates = self.limits.rates
        if not rates.edges:
            return self.bins.threshold(cut)
        top = float(self.bins.low[cut])
        below = float(self.bins.high[cut + 1]) if cut + 1 < len(self.bins.low) else -math.inf
        edges = [edge for edge in rates.edges if below < edge <= top]
        if not edges:
            return self.bins.threshold(cut)
        bands = rates.bands(np.array([below, top]))
        under, over = (min(rates.positives[band], rates.negatives[band]) for band in bands)
        if over < under:
            return short_decimal(below, edges[0])
        return top if edges[-1] == top else short_decimal(edges[-1], top)

    # What a pilot uses.

    def pilot_generator(self, key: Key) -> np.random.Generator:
        return generator(key, "pilot", self.bins.positives, self.bins.negatives)

    def margins(self, goal: Goal, thresholds: Floats, testing_size: float | None = None) -> Floats:
        """Approximate the test's normal score here, or among so many other units."""
        sums = self.sums(goal, thresholds)
        if testing_size is None:
            return sums.margins(goal.alpha)
        return sums.margins(goal.alpha, testing_size / max(self.size, 1), _PILOT_VARIANCE_FACTOR)

    def suggested(self, goals: Sequence[Goal]) -> Floats:
        """Propose thresholds in the gaps between these units' own scores, evenly spread."""
        bins = self.bins.take(self.bins.sizes > 0)  # an empty bin has the score of a row that tests
        if not len(bins.low):
            return np.empty(0)
        cuts = self._suggested_cuts(bins, goals)
        return np.array([bins.threshold(cut) for cut in cuts[bins.possible[cuts]].tolist()])

    def _suggested_cuts(self, bins: Bins, goals: Sequence[Goal]) -> Ints:
        return thin(bins.spread(), MOST_SUGGESTED)

    # What explanations use.

    def table(self, ratio: Ratio, threshold: float) -> tuple[float, ...]:
        """Return the weighted cells, as they count toward this ratio."""
        return self.weighted.table_at(threshold)

    def estimate(self, ratio: Ratio, threshold: float) -> float | None:
        return ratio.value(self.table(ratio, threshold))

    def spread_thresholds(self, points: int) -> Floats:
        """Return about so many of the scores, falling, and the edges of the rates."""
        scores = self.bins.low[thin(self.bins.spread(), points)]
        return np.unique([*scores[np.isfinite(scores)], *self.limits.rates.edges])[::-1]

    def limit_at_each(self, goal: Goal, thresholds: Floats) -> Floats:
        """Return `limit` at many thresholds. It changes only at an edge, and just after one."""
        edges = np.array(self.limits.rates.edges, dtype=np.float64)
        steps = np.unique([-np.inf, *edges, *np.nextafter(edges, np.inf)])
        limits = np.array([self.limit(goal, step) for step in steps.tolist()])
        return limits[np.searchsorted(steps, thresholds, side="right") - 1]

    def summary(self, goal: Goal, thresholds: Floats, level: float) -> GoalSummary:
        if self.has_binomial_counts(goal):
            return summarize_counts(goal, *self.hits_and_misses(goal, thresholds), level)
        sums, z = self.sums(goal, thresholds), -float(scipy.special.ndtri(level))
        hits = np.where(np.isfinite(sums.limits), sums.hits, np.nan)
        excess = sums.limits + z * np.sqrt(sums.squares + sums.limits**2)
        with np.errstate(invalid="ignore", divide="ignore"):
            bounds = np.minimum((sums.misses + excess) / (hits + sums.misses), 1)
        return summarize_counts(goal, hits, sums.misses, level, bounds)

    def hits_and_misses(self, goal: Goal, thresholds: Floats) -> tuple[Array, Array]:
        return goal.tested.counts(self.weighted.cells_at(thresholds))

    def refuted(self, goal: Goal, thresholds: Floats, level: float) -> Bools:
        """Mark where the opposite test shows that the goal is missed, or it cannot be tested."""
        if self.has_binomial_counts(goal):
            return refuted_by_counts(goal, *self.hits_and_misses(goal, thresholds), level)
        sums, z = self.sums(goal, thresholds), -float(scipy.special.ndtri(level))
        heaviest_hit = sums.limits * goal.alpha / (1 - goal.alpha)
        with np.errstate(invalid="ignore"):
            excess = sums.total(goal.alpha) - heaviest_hit
            return np.asarray(~(excess <= z * np.sqrt(sums.squares + heaviest_hit**2)))

    def cap_note(
        self, goal: Goal, threshold: float, weight_name: str | None, unit: str
    ) -> str | None:
        """Say how much a cap cut off on these rows, if there is a cap."""
        return None


def describe_cap(sizes: Floats, rates: Floats | float, cap: float, noun: str, what: str) -> str:
    over = int((sizes > cap).sum())
    if not over:
        return f"No {noun} here exceeds the cap, so on these rows it does not change the metric."
    share = float((np.maximum(sizes - cap, 0) / rates).sum() / (sizes / rates).sum())
    return f"The cap cut off {share:.1%} of the {what}, in {count(over, noun)}."
