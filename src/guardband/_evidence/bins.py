"""Counts of positives and negatives by score, exact or in bins that can be split on demand."""

from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from functools import cached_property
from typing import Any, TypeAlias

import numpy as np

from guardband._core.decimals import short_decimal
from guardband._core.types import Bools, Floats, Ints

Cells: TypeAlias = tuple[Ints, Ints, Ints, Ints]


@dataclass(frozen=True)
class Bins:
    """Disjoint, non-empty score ranges from the highest down. Cut i flags bins 0 to i."""

    high: Floats
    low: Floats
    positives: Ints
    negatives: Ints

    @classmethod
    def joined(cls, parts: Sequence["Bins"]) -> "Bins":
        columns = [np.concatenate(column) for column in zip(*parts, strict=True)]
        order = np.argsort(-columns[0], kind="stable")
        return cls(*(column[order] for column in columns))

    def __iter__(self) -> Iterator[Any]:
        return iter((self.high, self.low, self.positives, self.negatives))

    def take(self, index: Bools | Ints) -> "Bins":
        return Bins(*(column[index] for column in self))

    def negated(self) -> "Bins":
        """Return the same rows with their scores negated. Subtracting from 0 never gives −0.0."""
        high, low = 0.0 - self.low[::-1], 0.0 - self.high[::-1]
        return Bins(high, low, self.positives[::-1], self.negatives[::-1])

    def flipped(self) -> "Bins":
        """Return the same rows with the classes swapped and the scores negated."""
        bins = self.negated()
        return Bins(bins.high, bins.low, bins.negatives, bins.positives)

    def split_at_random(self, share: float, rng: np.random.Generator) -> tuple["Bins", "Bins"]:
        """Send each row to the first part with this chance. Either part may have empty bins."""
        positives, negatives = rng.binomial([self.positives, self.negatives], share)
        rest = Bins(self.high, self.low, self.positives - positives, self.negatives - negatives)
        return Bins(self.high, self.low, positives, negatives), rest

    @cached_property
    def coarse(self) -> Bools:
        return self.high > self.low

    @cached_property
    def exact(self) -> bool:
        """Whether every score has its own bin."""
        return not self.coarse.any()

    @cached_property
    def possible(self) -> Bools:
        """The cuts that a threshold can make. None flags a score of −∞."""
        return self.low > -np.inf

    @cached_property
    def sizes(self) -> Ints:
        return self.positives + self.negatives

    @cached_property
    def totals(self) -> tuple[int, int]:
        """The numbers of positives and of negatives."""
        return int(self.positives.sum()), int(self.negatives.sum())

    @cached_property
    def cells(self) -> Cells:
        """The counts of TP, FP, FN and TN at each cut."""
        return self._table(self.positives.cumsum(), self.negatives.cumsum())

    def cells_at(self, thresholds: Floats) -> Cells:
        """Return the table at each threshold. None may fall inside a coarse bin."""
        last = len(self.low) - 1 - self.low[::-1].searchsorted(thresholds)  # the last bin flagged
        tp, fp = self._running_totals
        return self._table(tp[last], fp[last])

    def table_at(self, threshold: float) -> tuple[int, int, int, int]:
        """Return the table at one threshold, more quickly than `cells_at`."""
        flagged = len(self.low) - int(self.low[::-1].searchsorted(threshold))
        tp, fp = (cell.item(flagged - 1) if flagged else 0 for cell in self.cells[:2])
        return tp, fp, self.totals[0] - tp, self.totals[1] - fp

    def straddling(self, thresholds: Floats) -> Bools:
        """Mark the coarse bins that a threshold falls inside."""
        edges = np.sort(thresholds)
        above_low, above_high = (np.searchsorted(edges, e, "right") for e in (self.low, self.high))
        return np.asarray(above_low < above_high)

    def corners(self) -> list[Cells]:
        """Return, for each coarse bin, four tables that bound those of all the cuts inside it."""
        tp, fp = (cell[self.coarse] for cell in self.cells[:2])
        tps = (tp - self.positives[self.coarse], tp)
        fps = (fp - self.negatives[self.coarse], fp)
        return [self._table(a, b) for a in tps for b in fps]

    def threshold(self, cut: int) -> float:
        """Return a short decimal well inside the gap below a cut, or just below the last cut."""
        below = float(self.high[cut + 1]) if cut + 1 < len(self.low) else -np.inf
        return short_decimal(below, float(self.low[cut]))

    def score_range(self) -> tuple[float, float] | None:
        """Return the range of the finite scores, if any. An infinite one has its own bin."""
        first = int(self.high[0] == np.inf)
        last = len(self.low) - 1 - int(self.low[-1] == -np.inf)
        return (self.low.item(last), self.high.item(first)) if first <= last else None

    def spread(self) -> Floats:
        """Return a position for each cut that gives the positives as much room as all the rows."""
        tp, fp = self.cells[:2]
        return np.asarray(tp / max(self.totals[0], 1) + (tp + fp) / sum(self.totals))

    @cached_property
    def auc(self) -> float:
        """The area under the ROC curve. Both classes must be present."""
        positives, negatives = self.totals
        above = self.cells[0] - self.positives / 2
        return float((above * self.negatives).sum()) / positives / negatives

    @cached_property
    def _running_totals(self) -> tuple[Ints, Ints]:
        """The TP and FP at each cut, and then 0, which the index −1 gives for no cut at all."""
        return np.append(self.cells[0], 0), np.append(self.cells[1], 0)

    def _table(self, tp: Ints, fp: Ints) -> Cells:
        return tp, fp, self.totals[0] - tp, self.totals[1] - fp


class WeightedBins(Bins):
    """Bins that hold weights in place of counts."""

    @cached_property
    def totals(self) -> tuple[float, float]:  # type: ignore[override]
        # The last running sum, so that no cell comes out a rounding error below 0.
        return float(self.positives.cumsum()[-1]), float(self.negatives.cumsum()[-1])
