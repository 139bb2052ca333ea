"""What Learn Then Test needs from the rows. Counts by score and unit losses both provide it."""

import math
from abc import ABC, abstractmethod
from collections.abc import Iterable, Iterator, Sequence
from dataclasses import dataclass, replace
from functools import cached_property
from typing import Any, Protocol

import numpy as np

from guardband._base.positions import thin
from guardband._base.types import Array, Bools, Floats, Ints
from guardband._data.bins import EXACT_BINS, Bins, Tally
from guardband._data.requirements import Goal, Objective
from guardband._stats import binomial, bounds
from guardband._stats.seeding import Key, generator

# How a pilot is drawn from counts, and how many thresholds it suggests at the most.
PILOT_SHARE = 0.2
SUGGESTED = 200


class Evidence(Protocol):
    """Independent rows, as they bear on all the goals at any candidates."""

    @property
    def rows(self) -> int: ...

    def p_values(self, candidates: Array, level: float) -> Iterable[float]:
        """For each candidate, its largest p-value over the goals, to be compared with ``level``.

        One that is below the level may be overstated, as long as it stays below.
        """

    def p_value(self, candidate: Any, level: float) -> float:
        """That of one candidate, not overstated."""

    def backstops(self, candidates: Array, level: float) -> Iterable[float]:
        """The same from a test that draws nothing."""

    def margins(self, candidates: Array) -> Floats:
        """By about how many standard errors each candidate meets its worst goal. It only ranks."""

    def usefulness(self, candidates: Array) -> Floats | None:
        """The objective at each candidate, or None if these rows alone do not measure it."""

    def best(self, candidates: Array, allowed: Bools) -> int | None:
        """The position of the allowed candidate to choose."""

    def suggested(self) -> Array:
        """Candidates worth testing, from these rows alone. Thresholds come sorted."""

    def split(self) -> tuple["Evidence", "Evidence"]:
        """A random pilot share of the rows, and the rest."""


@dataclass(frozen=True)
class Counts:
    """Evidence from a tally. Its candidates are thresholds, which must not fall inside a bin."""

    tally: Tally
    goals: Sequence[Goal]
    objective: Objective
    seed: int
    bound: str = "binomial"
    whole: Bins | None = None  # all the rows, if these are a share of them

    @property
    def rows(self) -> int:
        return self.tally.rows

    @property
    def key(self) -> Key:
        """What seeds every draw."""
        return self.tally.key(self.seed)

    def p_values(self, candidates: Array, level: float) -> Floats:
        return self.backstops(candidates, level)

    def p_value(self, candidate: Any, level: float) -> float:
        return float(self.backstops(np.array([candidate]), level)[0])

    def backstops(self, candidates: Array, level: float) -> Floats:
        cells = self.tally.bins.cells_at(candidates)
        largest = np.zeros(len(candidates))
        for goal in self.goals:
            hits, misses = goal.tested.counts(cells)
            p = bounds.p_value_of_sum(misses, hits + misses, goal.alpha, self.bound)
            largest = np.maximum(largest, p)
        return largest

    def margins(self, candidates: Array) -> Floats:
        cells = self.tally.bins.cells_at(candidates)
        least = np.full(len(candidates), np.inf)
        for goal in self.goals:
            hits, misses = goal.tested.counts(cells)
            least = np.minimum(least, binomial.margin(misses, hits + misses, goal.alpha))
        return least

    def usefulness(self, candidates: Array) -> Floats:
        return self.objective.values(self.tally.bins.cells_at(candidates))

    def best(self, candidates: Array, allowed: Bools) -> int | None:
        """All certified candidates hold at once, so a pilot's rows may help to choose."""
        bins = self.tally.bins if self.whole is None else self.whole
        return self.objective.best_of(bins.cells_at(candidates), allowed)

    def suggested(self) -> Floats:
        """Thresholds in the gaps between scores: evenly spread, and the one that looks safest."""
        bins = self.tally.bins
        if not len(bins.low):
            return np.empty(0)
        cuts = np.union1d(thin(bins.spread(), SUGGESTED), [self.margins(bins.low).argmax()])
        return np.array([bins.threshold(cut) for cut in cuts[bins.possible[cuts]].tolist()])

    def split(self) -> tuple["Counts", "Counts"]:
        """Each row joins the pilot by its own coin. Every score must have its own bin."""
        bins, rng = self.tally.bins, generator(self.key, "pilot")
        if self.rows > EXACT_BINS:  # there the key holds only the totals
            rng = generator(self.key, "pilot", bins.positives, bins.negatives)
        positives, negatives = rng.binomial([bins.positives, bins.negatives], PILOT_SHARE)
        pilot = Bins(bins.high, bins.low, positives, negatives).take(positives + negatives > 0)
        rest = Bins(bins.high, bins.low, bins.positives - positives, bins.negatives - negatives)
        return self._of(pilot), self._of(rest)

    def _of(self, bins: Bins) -> "Counts":
        return replace(self, tally=replace(self.tally, bins=bins), whole=self.tally.bins)


class Units(ABC):
    """Independent units, such as rows or images, with a loss in [0, 1] for each goal and candidate.

    A goal is met when its mean loss is at most its α.
    """

    alphas: Sequence[float]
    fingerprint: str

    @property
    @abstractmethod
    def rows(self) -> int: ...

    @abstractmethod
    def losses(self, candidates: Array) -> Iterator[list[Floats]]:
        """For each candidate in turn, each goal's losses."""

    @abstractmethod
    def take(self, rows: Ints) -> "Units":
        """These rows, in this order."""

    @abstractmethod
    def best(self, candidates: Array, allowed: Bools) -> int | None: ...

    @abstractmethod
    def suggested(self) -> Array: ...

    @abstractmethod
    def usefulness(self, candidates: Array) -> Floats | None: ...

    def as_pilot(self, rows: Ints) -> "Units":
        """As `take`, for a few rows that will be measured at many candidates."""
        return self.take(rows)

    def random_order(self, seed: int) -> Ints:
        """An order for WSR and for drawing a pilot, seeded by all the data."""
        return generator(seed, self.fingerprint).permutation(self.rows)


@dataclass(frozen=True)
class Losses:
    """Evidence from unit losses, under one bound."""

    units: Units
    bound: bounds.Bound
    seed: int
    shuffled: bool = False

    @property
    def rows(self) -> int:
        return self.units.rows

    @cached_property
    def in_test_order(self) -> Units:
        if self.bound.needs_shuffle and not self.shuffled:
            return self.units.take(self.units.random_order(self.seed))
        return self.units

    def p_values(self, candidates: Array, level: float) -> Iterator[float]:
        for losses in self.in_test_order.losses(candidates):
            goals = zip(losses, self.units.alphas, strict=True)
            yield max(self.bound.screened(loss, alpha, level) for loss, alpha in goals)

    def p_value(self, candidate: Any, level: float) -> float:
        (losses,) = self.in_test_order.losses(np.array([candidate]))
        goals = zip(losses, self.units.alphas, strict=True)
        return max(self.bound.p_value(loss, alpha, level) for loss, alpha in goals)

    def backstops(self, candidates: Array, level: float) -> Iterator[float]:
        for losses in self.units.losses(candidates):
            yield max(map(bounds.backstop, losses, self.units.alphas))

    def margins(self, candidates: Array) -> Floats:
        alphas = self.units.alphas
        return np.array([min(map(margin, each, alphas)) for each in self.units.losses(candidates)])

    def usefulness(self, candidates: Array) -> Floats | None:
        return self.units.usefulness(candidates)

    def best(self, candidates: Array, allowed: Bools) -> int | None:
        return self.units.best(candidates, allowed)

    def suggested(self) -> Array:
        return self.units.suggested()

    def split(self) -> tuple["Losses", "Losses"]:
        """The pilot is a tenth of the rows: at least 30 or a quarter, and at most 2,000."""
        size = min(max(self.rows // 10, min(self.rows // 4, 30)), 2000)
        order = self.units.random_order(self.seed)
        pilot = self.units.as_pilot(order[:size])
        rest = self.units.take(order[size:])
        return replace(self, units=pilot), replace(self, units=rest, shuffled=True)


def margin(losses: Floats, alpha: float) -> float:
    """By about how many standard errors the mean loss is below α. It only ranks."""
    n = len(losses)
    if n == 0:
        return -math.inf
    mean = float(losses.mean())
    squares = float(np.einsum("i,i", losses, losses))
    # The second term keeps a few lucky rows from looking certain.
    variance = max(squares / n - mean**2, 0) + 4 * alpha * (1 - alpha) / n
    return (alpha - mean) * math.sqrt(n / variance)
