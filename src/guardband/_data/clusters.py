"""Independent units of several rows, such as a patient's images. None counts beyond the cap."""

from dataclasses import dataclass
from functools import cached_property
from typing import Any

import numpy as np

from guardband._base.types import Array, Bools, Floats, Ints
from guardband._data.bins import Bins, Detail, Tally
from guardband._data.requirements import Goal, Shape
from guardband._data.weighing import Sums, Weighed, Weighing, WeightedBins
from guardband.tables._ratio import Ratio

_MOST_IN_A_PILOT = 2000


@dataclass(frozen=True)
class Clusters(Weighed):
    bins: Bins
    weighing: Weighing
    rows: Detail
    places: Ints | None = None  # of the units in a random order, if that is already drawn

    @cached_property
    def units(self) -> int:
        return int(self.unit.max(initial=-1)) + 1

    @property
    def unit(self) -> Ints:
        """Of each row."""
        assert self.rows.units is not None
        return self.rows.units

    @cached_property
    def weighted(self) -> Bins:
        """Pooled, with no cap."""
        if self.rows.weights is None:
            return self.bins
        starts = self.bins.sizes.cumsum() - self.bins.sizes
        sums = (
            np.add.reduceat(self._weights * own, starts)
            for own in (self.rows.labels, ~self.rows.labels)
        )
        return WeightedBins(self.bins.high, self.bins.low, *sums)

    def cells(self, threshold: float) -> tuple[Floats, Floats, Floats, Floats]:
        """Each unit's TP, FP, FN and TN."""
        flagged = self._flagged(threshold)
        left = self._all - flagged
        if self.rows.weights is not None:  # rounding may have taken it below 0
            np.maximum(left, 0, out=left)
        return flagged[1], flagged[0], left[1], left[0]

    def _flagged(self, threshold: float) -> Floats:
        """As `_by_class`. A search goes on from the last threshold asked for."""
        at, flagged = self._last_asked
        to = len(self.unit) - int(self.rows.scores[::-1].searchsorted(threshold))
        if to > at or self.rows.weights is None:
            flagged = (
                flagged + self._by_class(at, to) if to >= at else flagged - self._by_class(to, at)
            )
        elif to < at:  # subtracting weights would leave rounding errors in cells that are empty
            flagged = self._by_class(0, to)
        self._last_asked[:] = to, flagged
        return np.asarray(flagged)

    def scales(self, counted: Floats) -> Floats:
        """min(1, cap/D), for units that have D counted."""
        return self.weighing.cap / np.maximum(counted, self.weighing.cap)

    def values(self, goal: Goal, threshold: float) -> tuple[Floats, Array]:
        hits, misses = self._capped(goal.tested, threshold)
        values = misses - goal.alpha * (hits + misses)
        return values, self._ones

    def sums(self, goal: Goal, thresholds: Floats) -> Sums:
        found = np.zeros((3, len(thresholds)))
        for index in np.argsort(-thresholds).tolist():
            hits, misses = self._capped(goal.tested, thresholds[index])
            values = misses - goal.alpha * (hits + misses)
            found[:, index] = hits.sum(), misses.sum(), np.einsum("i,i", values, values)
        return Sums(found[0], found[1], found[2], self.limits(goal, thresholds))

    def table(self, ratio: Ratio, threshold: float) -> tuple[float, ...]:
        cells = self.cells(threshold)
        scales = self.scales(np.add(*ratio.linear().counts(cells)))
        return tuple(float(np.einsum("i,i", cell, scales)) for cell in cells)

    def split(self, rng: np.random.Generator) -> tuple[Weighed, Weighed]:
        places = rng.permutation(self.units) if self.places is None else self.places
        drawn = places < self.pilot_size
        return self.only(drawn), self.only(~drawn)

    @property
    def pilot_size(self) -> int:
        return min(round(self.weighing.pilot_share * self.units), _MOST_IN_A_PILOT)

    def only(self, units: Bools) -> "Clusters":
        kept, weights = units[self.unit], self.rows.weights
        rows = Detail(
            self.rows.scores[kept],
            self.rows.labels[kept],
            None if weights is None else weights[kept],
            (units.cumsum() - 1)[self.unit[kept]],
        )
        return Clusters(rows.bins(), self.weighing, rows)

    def as_rows(self, goal: Goal) -> Tally:
        """One row for each unit, whose X is at no threshold lower than the unit's own.

        The goal is a share of the flagged rows, or of the unflagged ones. The row has the score at
        which its unit begins to count. It is a miss, with all their weight, if the unit has any row
        that could be one. For a unit of one row, it is that row.
        """
        rows, order = self.rows, np.arange(len(self.unit))
        first = np.zeros(self.units, dtype=np.intp)
        if goal.shape is Shape.TOP:
            order = order[::-1]
        first[self.unit[order]] = order  # the last write stays
        misses_are_positive = bool(goal.tested.misses & {"tp", "fn"})
        could_miss = np.bincount(self.unit, rows.labels == misses_are_positive) > 0
        weights = np.where(could_miss, self._all[int(misses_are_positive)], self._weights[first])
        return Detail.of(
            could_miss == misses_are_positive, rows.scores[first], weights, None
        ).tally()

    def _capped(self, ratio: Ratio, threshold: float) -> tuple[Floats, Floats]:
        hits, misses = ratio.counts(self.cells(threshold))
        if type(ratio) is Ratio and self._largest <= self.weighing.cap:
            return hits, misses  # each row counts at most once, so no unit is scaled down
        scales = self.scales(hits + misses)
        return hits * scales, misses * scales

    def _by_class(self, start: int, stop: int) -> Floats:
        """Of these rows, the weight of each unit's negatives and of its positives."""
        weights = None if self.rows.weights is None else self.rows.weights[start:stop]
        sums = np.bincount(self._codes[start:stop], weights, 2 * self.units)
        return sums.reshape(2, -1).astype(np.float64, copy=False)

    @cached_property
    def _ones(self) -> Floats:
        return np.ones(self.units)

    @cached_property
    def _codes(self) -> Ints:
        return self.unit + self.units * self.rows.labels

    @cached_property
    def _weights(self) -> Floats:
        return np.ones(len(self.unit)) if self.rows.weights is None else self.rows.weights

    @cached_property
    def _all(self) -> Floats:
        return self._by_class(0, len(self.unit))

    @cached_property
    def _largest(self) -> float:
        return float(self._all.sum(axis=0).max(initial=0))

    @cached_property
    def _last_asked(self) -> list[Any]:
        return [0, np.zeros((2, self.units))]
