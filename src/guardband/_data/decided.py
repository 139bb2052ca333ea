"""Labelled rows with a rule's decision for each, as independent units that each have a table."""

import math
from collections.abc import Collection, Mapping, Sequence
from dataclasses import dataclass

import numpy as np

from guardband._base.errors import InputError
from guardband._base.types import Array, Bools, Floats
from guardband._data.columns import Columns
from guardband._data.weighing import Weighing
from guardband.tables import Table
from guardband.tables._ratio import CELLS, Ratio

ANYWHERE = (-math.inf, math.inf)  # the thresholds of a rule that may flag, or leave, any score


@dataclass(frozen=True)
class Decided:
    cells: Sequence[Floats]  # the weight in TP, FP, FN and TN, for each kind of unit
    counts: Array  # of the units of each kind
    heaviest: Mapping[str, float]  # the most that any unit could count for in each cell
    by_unit: bool
    prevalence: float | None

    @property
    def totals(self) -> tuple[float, ...]:
        return tuple(float((cell * self.counts).sum()) for cell in self.cells)

    def table(self) -> Table | None:
        """Weighted, except for cases and controls. None if some cell could not be sampled."""
        if math.inf in self.heaviest.values():
            return None
        return Table(*(int(cell) if cell.is_integer() else cell for cell in self.totals))

    def counted(self, ratio: Ratio) -> tuple[Floats, Floats]:
        """Each kind's hits and misses, scaled down to any cap on units."""
        hits, misses = ratio.counts(self.cells)
        if not self.by_unit:
            return hits, misses
        cap = self.heaviest_in(CELLS)
        scales = cap / np.maximum(hits + misses, cap)
        return np.minimum(hits * scales, cap), np.minimum(misses * scales, cap)

    def heaviest_in(self, cells: Collection[str]) -> float:
        return max(self.heaviest[cell] for cell in cells)


def decided(
    rows: Columns, weighing: Weighing, *rules: tuple[Bools, Sequence[float]]
) -> list[Decided]:
    """For each rule, given as its decisions and its thresholds. All get the same kinds of unit.

    Scores and thresholds are on the scale that routes see.
    """
    weights = np.ones(len(rows.labels)) if rows.weights is None else rows.weights
    if rows.units is not None:
        _, kind = np.unique(rows.units, return_inverse=True)
        counts = np.ones(kind.max(initial=-1) + 1)
    else:
        rates = weighing.rates.of_rows(rows.labels, rows.scores.astype(np.float64))
        if (rates == 0).any():
            raise InputError(
                f"sampled gives a rate of 0 to {np.count_nonzero(rates == 0):,} of the labelled "
                "rows. Correct the rates, or leave those rows out."
            )
        weights = np.minimum(weights, weighing.cap) / rates
        # A row's kind is its weight, its label and each rule's decision, packed into one number.
        _, kind = np.unique(weights, return_inverse=True)
        for bit in (rows.labels, *(flagged for flagged, _ in rules)):
            kind = 2 * kind + bit
        _, first, kind, counts = np.unique(kind, True, True, True)
        weights = np.where(np.arange(len(kind)) == first[kind], weights, 0)  # one stands for all
    found = []
    for flagged, thresholds in rules:
        cell = 2 * ~flagged + ~rows.labels  # its position in CELLS
        cells = [np.bincount(kind, weights * (cell == own), len(counts)) + 0.0 for own in range(4)]
        heaviest = {c: max(weighing.heaviest(c, t) for t in thresholds) for c in CELLS}
        found.append(Decided(cells, counts, heaviest, rows.units is not None, weighing.prevalence))
    return found
