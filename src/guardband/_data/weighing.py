"""How rows that are no plain random sample become units with a value X and a limit b.

See "Designs" in docs/mathematics.md.
"""

import math
from abc import ABC, abstractmethod
from collections.abc import Mapping
from dataclasses import dataclass, field, replace
from functools import cached_property

import numpy as np

from guardband._base.types import Array, Floats
from guardband._data.bins import Bins, Cells, short_decimal
from guardband._data.design import Design, Weighted
from guardband._data.rates import Rates
from guardband._data.requirements import Goal
from guardband._stats import dirichlet
from guardband.tables._ratio import CELLS, Ratio


@dataclass(frozen=True)
class Weighing:
    """What was declared, on the scale that routes see. Nothing in it comes from the rows."""

    rates: Rates = field(default_factory=Rates)
    cap: float = 1.0  # the most that a row or a unit counts for, before its rate
    has_amounts: bool = False
    by_unit: bool = False
    prevalence: float | None = None

    @classmethod
    def of(cls, design: Design, *, lower_is_positive: bool) -> "Weighing":
        """A prevalence by group must first be narrowed to one, with `Design.for_group`."""
        if not isinstance(design, Weighted):
            return cls()
        assert not isinstance(design.prevalence, Mapping)
        rates = Rates.parse(design.sampled or "100%")
        if rates.are_equal:
            rates = Rates()
        return cls(
            rates.negated() if lower_is_positive else rates,
            cap=design.cap or 1.0,
            has_amounts=design.weights is not None,
            by_unit=design.units is not None,
            prevalence=design.prevalence,
        )

    def heaviest(self, cell: str, threshold: float) -> float:
        """The most that a unit in this cell could stand for. It is ∞ where none was sampled."""
        rate = self.rates.lowest(cell, threshold)
        return self.cap / rate if rate else math.inf

    @property
    def pilot_share(self) -> float:
        """Smaller than for plain rows: the limit b is paid for by the units that test."""
        return 0.1 if self.by_unit else 0.15

    def limit(self, goal: Goal, threshold: float) -> float:
        """b: the largest X that any unit could have, seen or not."""
        if self.by_unit:
            return (1 - goal.alpha) * self.cap
        harms = zip(CELLS, goal.harms, strict=True)
        return max(harm * self.heaviest(cell, threshold) for cell, harm in harms if harm > 0)

    def sees(self, ratio: Ratio, threshold: float) -> bool:
        """Whether every row that the ratio counts had a chance of being labelled."""
        return all(self.rates.lowest(cell, threshold) for cell in ratio.hits | ratio.misses)


class WeightedBins(Bins):
    """Bins that hold weights in place of counts."""

    @cached_property
    def totals(self) -> tuple[float, float]:  # type: ignore[override]
        # The last running sum, so that no cell comes out a rounding error below 0.
        return float(self.positives.cumsum()[-1]), float(self.negatives.cumsum()[-1])


@dataclass(frozen=True)
class Sums:
    """At each of some thresholds: the weight of the hits and misses, ΣX², and b. For estimates."""

    hits: Floats
    misses: Floats
    squares: Floats
    limits: Floats

    def total(self, alpha: float) -> Floats:
        """ΣX."""
        return self.misses - alpha * (self.hits + self.misses)

    def margins(self, alpha: float, times: float = 1.0, doubt: float = 1.0) -> Floats:
        """About the test's normal score, with more units, and more variance than was seen."""
        with np.errstate(invalid="ignore"):
            spread = np.sqrt(times * doubt * self.squares + self.limits**2)
            margins = -(times * self.total(alpha) + self.limits) / spread
        return np.nan_to_num(margins, nan=-np.inf)


class Weighed(ABC):
    """Independent units under a weighing. No threshold that is asked for may fall inside a bin."""

    bins: Bins  # of the rows, each counted once
    weighing: Weighing

    @property
    @abstractmethod
    def units(self) -> int: ...

    @property
    @abstractmethod
    def weighted(self) -> Bins:
        """The same bins by weight. It serves to choose among thresholds, never to test."""

    @abstractmethod
    def values(self, goal: Goal, threshold: float) -> tuple[Floats, Array]:
        """Values of X, and how many units have each. None is below the unit's true one."""

    @abstractmethod
    def sums(self, goal: Goal, thresholds: Floats) -> Sums: ...

    @abstractmethod
    def split(self, rng: np.random.Generator) -> tuple["Weighed", "Weighed"]:
        """A pilot share of the units, drawn at random, and the rest."""

    def table(self, ratio: Ratio, threshold: float) -> tuple[float, ...]:
        """The weighted cells, as they count toward this ratio."""
        return self.weighted.table_at(threshold)

    def p_value(self, goal: Goal, threshold: float, level: float) -> float:
        """One that is below ``level`` may be overstated, as long as it stays below."""
        values, counts = self.values(goal, threshold)
        return dirichlet.screened(values, counts, self.weighing.limit(goal, threshold), level)

    def threshold(self, cut: int) -> float:
        """In the gap below a cut. If the rate changes there, on the side that is sampled more."""
        rates, top = self.weighing.rates, float(self.bins.low[cut])
        below = float(self.bins.high[cut + 1]) if cut + 1 < len(self.bins.low) else -math.inf
        edges = [edge for edge in rates.edges if below < edge <= top]
        if not edges:
            return self.bins.threshold(cut)
        under, over = (
            min(rates.positives[i], rates.negatives[i]) for i in rates.bands(np.array([below, top]))
        )
        if over < under:
            return short_decimal(below, edges[0])
        return top if edges[-1] == top else short_decimal(edges[-1], top)

    def limits(self, goal: Goal, thresholds: Floats) -> Floats:
        """`Weighing.limit` at many thresholds. It changes only at an edge, and just after one."""
        edges = np.array(self.weighing.rates.edges, dtype=np.float64)
        steps = np.unique([-np.inf, *edges, *np.nextafter(edges, np.inf)])
        each = np.array([self.weighing.limit(goal, step) for step in steps.tolist()])
        return each[np.searchsorted(steps, thresholds, side="right") - 1]


def flipped(weighing: Weighing) -> Weighing:
    return replace(weighing, rates=weighing.rates.flipped())


def squares_of(goal: Goal, squared_weights: Cells) -> Floats:
    return np.asarray(sum(h**2 * cell for h, cell in zip(goal.harms, squared_weights, strict=True)))
