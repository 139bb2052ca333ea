"""The recall loss of every row at every threshold, as a staircase over the true labels' scores."""

from collections.abc import Callable
from dataclasses import dataclass
from functools import cached_property
from typing import Any

import numpy as np

from guardband._base.types import Bools, Floats, Ints
from guardband._data.bins import just_below
from guardband._data.design import RowMean
from guardband._data.set_losses import SetLosses
from guardband._data.sets import SetCounts, Survey

_BINS = 512
_SKETCH = 4096
_EVERYWHERE, _NOWHERE = (-np.inf, np.inf), (np.inf, -np.inf)


@dataclass(frozen=True)
class Staircase:
    """Row losses that rise from ``base`` in steps. State j has taken the first j steps.

    Step j is at ``scores[j]``: the thresholds above it miss ``missed[k]`` more labels of the row
    ``rows[k]``, for k in ``edges[j]:edges[j + 1]``. A coarse step merges several whose order is
    unknown, and stands at the lower edge of their bin.
    """

    scores: Floats
    base: Floats
    costs: Floats  # what one missed label adds to each row's loss
    rows: Ints
    missed: Ints
    edges: Ints
    coarse: Bools

    @property
    def steps(self) -> int:
        return len(self.scores)

    def losses(self, state: int) -> Floats:
        """Labels are counted before they are weighed, so that equal losses are equal floats."""
        at, missed = self._last_asked
        between = slice(*sorted((self.edges[at], self.edges[state])))
        change = np.bincount(self.rows[between], self.missed[between], len(self.base))
        missed = missed + change if state >= at else missed - change
        self._last_asked[:] = state, missed
        return np.asarray(np.minimum(self.base + missed * self.costs, 1.0))

    def total(self, state: int) -> float:
        """The sum of the losses, added pairwise so that an exact tie survives."""
        return float(self.base.sum() + self._rises[: self.edges[state]].sum())

    @cached_property
    def totals(self) -> Floats:
        """`total` for every state, less exactly."""
        return np.asarray(self.base.sum() + np.append(0.0, np.cumsum(self._rises))[self.edges])

    def threshold(self, state: int) -> float | None:
        """The highest threshold of a state, or None if no threshold has it."""
        if state < 0 or self.scores[state] == -np.inf:
            return None
        below = float(self.scores[state - 1]) if state else -np.inf
        return just_below(below, float(self.scores[state]))

    @cached_property
    def _last_asked(self) -> list[Any]:
        """A state and each row's missed labels there. A search saves time by going on from it."""
        return [0, np.zeros(len(self.base))]

    @cached_property
    def _rises(self) -> Floats:
        return self.missed * self.costs[self.rows]


@dataclass(frozen=True)
class Misses:
    """The rows that count toward recall, in the order in which they are tested."""

    seen: Survey
    alpha: float
    base: Floats  # by place in that order: the loss when nothing is missed
    costs: Floats  # by place
    places: Ints  # by row

    @classmethod
    def of(cls, units: SetLosses) -> "Misses":
        seen, design = units.seen, units.design
        order = np.arange(seen.rows) if units.chosen is None else units.chosen
        if not isinstance(design, RowMean) or design.empty == "skip":
            order = order[seen.positives[order] > 0]
        places = np.zeros(seen.rows, dtype=np.intp)
        places[order] = np.arange(len(order))
        positives = seen.positives[order]
        base = design.losses(units.goals[0], SetCounts(positives, positives, positives))
        return cls(seen, units.alphas[0], base, design.miss_costs(positives), places)

    def settle(self, last_passing: Callable[[Staircase], int]) -> tuple[Staircase, int]:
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
        """Roughly the threshold at which the mean loss gets this high."""
        step = max(len(self.seen.sample) // _SKETCH, 1)
        scores = self.seen.sample[::step]
        weight = step * self.seen.stride
        order = np.argsort(scores)
        costs = self.costs[self.places[self._rows_of(order * weight)]]
        total = self.base.sum() + np.cumsum(costs) * weight
        index = np.searchsorted(total, mean_loss * len(self.base)) + 2
        return float(scores[order[index]]) if index < len(scores) else np.inf

    def _staircase(self, top: float, exact: tuple[float, float]) -> Staircase:
        """The steps at scores up to ``top``.

        With more true labels than can be held, only the steps within the range ``exact`` are
        kept apart. The rest are merged into bins.
        """
        if self.seen.stride == 1:
            index = np.flatnonzero(self.seen.sample <= np.float64(top))
            missed = np.ones(len(index), dtype=np.intp)
            return self._steps(self.seen.sample[index], self._rows_of(index), missed, _EVERYWHERE)
        edges = self._edges(top)
        keys, owners, counts = [], [], []
        for batch in self.seen.batches:
            cells = np.flatnonzero(batch.labels & (batch.scores <= np.float64(top)))
            scores = batch.scores.ravel()[cells].astype(np.float64)
            rows = batch.start + cells // batch.scores.shape[1]
            inside = (scores >= exact[0]) & (scores < exact[1])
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
        """The lower edges of bins that hold about equally many of the scores up to ``top``."""
        scores = np.sort(self.seen.sample[self.seen.sample <= np.float64(top)])
        marks = scores[:: max(len(scores) // _BINS, 1)].astype(np.float64)
        return np.union1d(marks, [-np.inf])

    def _rows_of(self, index: Ints) -> Ints:
        """The rows of these true labels, which are numbered through all the rows."""
        return np.searchsorted(np.cumsum(self.seen.positives), index, side="right")

    def _steps(
        self, keys: Floats, rows: Ints, missed: Ints, exact: tuple[float, float]
    ) -> Staircase:
        order = np.argsort(keys)
        keys = keys[order]
        starts = np.flatnonzero(np.append(True, keys[1:] != keys[:-1]))
        scores = keys[starts].astype(np.float64)
        return Staircase(
            scores=scores,
            base=self.base,
            costs=self.costs,
            rows=self.places[rows[order]],
            missed=missed[order],
            edges=np.append(starts, len(keys)),
            coarse=(scores < exact[0]) | (scores >= exact[1]),
        )
