"""The recall loss of every row at every threshold, as a staircase over the true labels' scores."""

from dataclasses import dataclass, replace

import numpy as np

from guardband._core.requirements import Goal
from guardband._core.types import Bools, Floats, Ints
from guardband._evidence.staircase import Staircase, StaircaseTest
from guardband._tasks.multilabel.counts import SetSummary
from guardband._tasks.multilabel.design import OneThresholdDesign

_BINS = 512
_SCORES_FOR_ESTIMATE = 4096
_EVERYWHERE, _NOWHERE = (-np.inf, np.inf), (np.inf, -np.inf)


@dataclass(frozen=True)
class RecallLosses:
    """The rows or units that count toward recall, in the order in which they are tested."""

    summary: SetSummary
    alpha: float
    base: Floats  # by position in that order: the loss when nothing is missed
    costs: Floats  # by position, or with units by row
    positions: Ints  # by row: its place in the costs
    units: Ints | None = None  # by row: the position of its unit

    @classmethod
    def from_summary(
        cls, summary: SetSummary, design: OneThresholdDesign, goal: Goal, order: Ints | None
    ) -> "RecallLosses":
        perfect = summary.perfect_counts
        positives = perfect.by_unit().positives
        order = np.arange(len(positives)) if order is None else order
        if design.skips_empty_rows:
            order = order[positives[order] > 0]
        positions = np.zeros(len(positives), dtype=np.intp)
        positions[order] = np.arange(len(order))
        tested = perfect.take(order)
        alpha, base = design.alpha(goal), design.losses(goal, tested)
        if summary.units is None:
            return cls(summary, alpha, base, design.miss_costs(tested), positions)
        rows, units = np.arange(summary.rows), positions[summary.units]
        return cls(summary, alpha, base, design.miss_costs(perfect), rows, units)

    def test(self, last_passing: StaircaseTest) -> tuple[Staircase, int]:
        """Build as much of the staircase as a test needs, and return it with the test's answer.

        At first it ends a little past the loss α, and may be coarse. It is extended if every state
        passes, and made exact around the stop if that is a coarse step.
        """
        top = self._score_at(self.alpha + 0.6 * abs(self.alpha - float(self.base.mean())))
        exact, width = _NOWHERE, 4
        while True:
            stairs = self._staircase(top, exact)
            state = last_passing(stairs)
            if state == stairs.steps and top < np.inf:
                top, exact = np.inf, _NOWHERE
            elif 0 <= state < stairs.steps and stairs.coarse[state]:
                edges = np.append(self._edges(top), np.inf)
                first = int(np.searchsorted(edges, stairs.scores[state]))
                low = edges[max(first - 1, 0)]
                high = edges[min(first + width, len(edges) - 1)]
                exact = (min(exact[0], low), max(exact[1], high))
                width = 2 * width
            else:  # the state past the last step has no highest threshold
                return stairs, min(state, stairs.steps - 1)

    def _score_at(self, mean_loss: float) -> float:
        """Estimate the threshold at which the mean loss gets this high."""
        step = max(len(self.summary.sample) // _SCORES_FOR_ESTIMATE, 1)
        scores = self.summary.sample[::step]
        weight = step * self.summary.stride
        order = np.argsort(scores)
        costs = self.costs[self.positions[self._rows_of(order * weight)]]
        total = self.base.sum() + np.cumsum(costs) * weight
        index = np.searchsorted(total, mean_loss * len(self.base)) + 2
        return float(scores[order[index]]) if index < len(scores) else np.inf

    def _staircase(self, top: float, exact: tuple[float, float]) -> Staircase:
        """Build the steps at scores up to ``top``.

        With more true labels than can be held, only the steps within the range ``exact`` are
        kept apart. The rest are merged into bins.
        """
        if self.summary.stride == 1:
            index = np.flatnonzero(self.summary.sample <= np.float64(top))
            missed = np.ones(len(index), dtype=np.intp)
            return self._steps(
                self.summary.sample[index], self._rows_of(index), missed, _EVERYWHERE
            )
        edges = self._edges(top)
        keys, owners, counts = [], [], []
        for batch in self.summary.batches:
            cells = np.flatnonzero(batch.labels & (batch.scores <= np.float64(top)))
            scores = batch.scores.ravel()[cells].astype(np.float64)
            rows = batch.start + cells // batch.scores.shape[1]
            inside = _is_exact(scores, exact)
            # A complex number holds a score with its row, so that one sort counts each such pair.
            single, repeats = np.unique(scores[inside] + 1j * rows[inside], return_counts=True)
            # Likewise, one integer holds a row with its bin.
            bins = np.searchsorted(edges, scores[~inside], "right") - 1
            merged, sizes = np.unique(rows[~inside] * len(edges) + bins, return_counts=True)
            keys += [single.real, edges[merged % len(edges)]]
            owners += [single.imag.astype(np.int64), merged // len(edges)]
            counts += [repeats, sizes]
        return self._steps(
            np.concatenate(keys), np.concatenate(owners), np.concatenate(counts), exact
        )

    def _edges(self, top: float) -> Floats:
        """Return the lower edges of bins that share the scores up to ``top`` about equally."""
        scores = np.sort(self.summary.sample[self.summary.sample <= np.float64(top)])
        marks = scores[:: max(len(scores) // _BINS, 1)].astype(np.float64)
        return np.union1d(marks, [-np.inf])

    def _rows_of(self, index: Ints) -> Ints:
        """Return the rows of these true labels, which are numbered through all the rows."""
        return np.searchsorted(np.cumsum(self.summary.positives), index, side="right")

    def _steps(
        self, keys: Floats, rows: Ints, missed: Ints, exact: tuple[float, float]
    ) -> Staircase:
        stairs = Staircase.from_misses(keys, self.positions[rows], missed, self.base, self.costs)
        coarse = ~_is_exact(stairs.scores, exact)
        return replace(stairs, coarse=coarse, units=self.units)


def _is_exact(scores: Floats, exact: tuple[float, float]) -> Bools:
    """Mark the scores from the first end up to the second, which is included only if it is +∞."""
    return np.asarray((scores >= exact[0]) & ((scores < exact[1]) | (exact[1] == np.inf)))
