"""The recall loss of every row at every threshold, as a staircase over the true labels' scores."""

from collections.abc import Iterable
from dataclasses import dataclass

import numpy as np

from guardband._base.types import Bools, Floats, Ints
from guardband._stats.monotone import Staircase
from guardband._tally.batches import Batch
from guardband._tally.sets import Survey

_BINS = 512
_SKETCH = 4096


@dataclass(frozen=True)
class Misses:
    """Each row's loss for a missed label, and its place among the rows that count."""

    batches: Iterable[Batch]
    survey: Survey
    base: Floats  # by place: the loss when nothing is missed
    costs: Floats  # by row
    places: Ints  # by row

    def score_at(self, mean_loss: float) -> float:
        """Roughly the threshold at which the mean loss gets this high."""
        step = max(len(self.survey.sample) // _SKETCH, 1)
        scores = self.survey.sample[::step]
        order = np.argsort(scores)
        rows = self._rows_of(order * step * self.survey.stride)
        total = self.base.sum() + np.cumsum(self.costs[rows]) * step * self.survey.stride
        index = np.searchsorted(total, mean_loss * len(self.base)) + 2
        return float(scores[order[index]]) if index < len(scores) else np.inf

    def staircase(self, top: float, window: tuple[float, float]) -> tuple[Floats, Staircase]:
        """The steps at scores up to ``top``, and their scores.

        With more true labels than can be held, only the steps within ``window`` are exact. The rest
        are merged into bins, each known by its lower edge.
        """
        if self.survey.stride == 1:
            index = np.flatnonzero(self.survey.sample <= np.float64(top))
            rows = self._rows_of(index)
            return self._steps(self.survey.sample[index], rows, self.costs[rows], (-np.inf, np.inf))
        edges = self.edges(top)
        keys, owners, counts = [], [], []
        for batch in self.batches:
            cells = np.flatnonzero(batch.labels & (batch.scores <= np.float64(top)))
            scores = batch.scores.ravel()[cells].astype(np.float64)
            rows = batch.start + cells // batch.scores.shape[1]
            inside = (scores >= window[0]) & (scores < window[1])
            single, repeats = np.unique(scores[inside] + 1j * rows[inside], return_counts=True)
            slots = (
                rows[~inside] * len(edges) + np.searchsorted(edges, scores[~inside], "right") - 1
            )
            merged, sizes = np.unique(slots, return_counts=True)
            keys += [single.real, edges[merged % len(edges)]]
            owners += [single.imag.astype(np.int64), merged // len(edges)]
            counts += [repeats, sizes]
        rows = np.concatenate(owners)
        rises = self.costs[rows] * np.concatenate(counts)
        return self._steps(np.concatenate(keys), rows, rises, window)

    def edges(self, top: float) -> Floats:
        """The lower edges of bins that hold about equally many of the scores up to ``top``."""
        scores = np.sort(self.survey.sample[self.survey.sample <= np.float64(top)])
        marks = scores[:: max(len(scores) // _BINS, 1)].astype(np.float64)
        return np.union1d(marks, [self.survey.score_range[0]])

    def _rows_of(self, index: Ints) -> Ints:
        return np.searchsorted(np.cumsum(self.survey.positives), index, side="right")

    def _steps(
        self, keys: Floats, rows: Ints, rises: Floats, window: tuple[float, float]
    ) -> tuple[Floats, Staircase]:
        order = np.argsort(keys)
        keys = keys[order]
        starts = np.flatnonzero(np.append(True, keys[1:] != keys[:-1]))
        scores = keys[starts].astype(np.float64)
        coarse: Bools = (scores < window[0]) | (scores >= window[1])
        edges = np.append(starts, len(keys))
        return scores, Staircase(self.base, self.places[rows[order]], rises[order], edges, coarse)
