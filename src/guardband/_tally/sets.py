"""Predicted sets reduced to counts for each row, and those counts to a loss for each row."""

import hashlib
from collections.abc import Iterable, Iterator
from dataclasses import dataclass

import numpy as np

from guardband._base.errors import InputError
from guardband._base.options import exact
from guardband._base.types import Floats, Ints
from guardband._tally.batches import Batch
from guardband._tally.requirements import Goal
from guardband.tables._ratio import Ratio

AVERAGES = ("row", "pooled", "label")
EMPTIES = ("skip", "perfect", "zero")

_HELD_POSITIVES = 1 << 22
_HELD_COUNTS = 1 << 23
_WIDE = 1024


@dataclass(frozen=True)
class Survey:
    """What one pass over the rows shows. ``sample`` has every ``stride``-th true label's score."""

    positives: Ints
    sample: Floats
    stride: int
    widths: frozenset[int]
    cells: int  # that are not ignored
    score_range: tuple[float, float]
    fingerprint: str

    @property
    def rows(self) -> int:
        return len(self.positives)

    @property
    def counts(self) -> dict[str, int]:
        empty = int(np.count_nonzero(self.positives == 0))
        return {"rows": self.rows, "positives": int(self.positives.sum()), "empty_rows": empty}


def survey(batches: Iterable[Batch]) -> Survey:
    hashes = hashlib.sha256(), hashlib.sha256()
    counts, widths, low, high = [], set(), np.inf, -np.inf
    sample: list[Floats] = []
    stride, seen, cells = 1, 0, 0
    for batch in batches:
        labels, scores = batch.labels, np.ascontiguousarray(batch.scores)
        hashes[0].update(np.ascontiguousarray(np.packbits(labels, axis=1)).data)
        hashes[1].update(scores.data)
        counts.append(_count(labels))
        widths.add(scores.shape[1])
        least, cells = scores.min(), cells + scores.size
        if least == -np.inf:
            cells -= int(np.count_nonzero(scores == least))
            least = scores.min(where=scores > least, initial=np.inf)
        low, high = min(low, float(least)), max(high, float(scores.max()))
        own = np.compress(labels.ravel(), scores)
        sample.append(own[-seen % stride :: stride].copy())
        seen += len(own)
        while seen > stride * _HELD_POSITIVES:
            sample, stride = [np.concatenate(sample)[::2].copy()], stride * 2
    if low > high:
        raise InputError("Every label is ignored. Check the value given for ignore.")
    fingerprint = hashlib.sha256(hashes[0].digest() + hashes[1].digest()).hexdigest()
    positives = np.concatenate(counts).astype(np.int64)
    return Survey(
        positives,
        np.concatenate(sample),
        stride,
        frozenset(widths),
        cells,
        (low, high),
        fingerprint,
    )


def counts_at(
    batches: Iterable[Batch], rows: int, thresholds: Floats
) -> Iterator[tuple[Ints, Ints]]:
    """For each threshold in turn, every row's true positives and predictions.

    Thresholds are taken in blocks, one pass a block, so that memory stays bounded.
    """
    step = max(_HELD_COUNTS // rows, 1)
    for start in range(0, len(thresholds), step):
        rising, places = np.unique(thresholds[start : start + step], return_inverse=True)
        hits, predicted = np.empty((2, len(rising), rows), dtype=np.int32)
        for batch in batches:
            hits[:, batch.rows], predicted[:, batch.rows] = _batch_counts(batch, rising)
        yield from ((hits[place], predicted[place]) for place in places)


def _batch_counts(batch: Batch, rising: Floats) -> tuple[Ints, Ints]:
    scores, labels, (rows, width) = batch.scores, batch.labels, batch.scores.shape
    # The least number of the scores' own type that reaches each threshold decides just as it does.
    with np.errstate(over="ignore"):
        edges = rising.astype(scores.dtype)
        edges = np.where(edges < rising, np.nextafter(edges, np.inf), edges)
    if len(edges) <= 3:
        sets = [scores >= edge for edge in edges]
        return np.array([_count(s & labels) for s in sets]), np.array([_count(s) for s in sets])
    if width >= _WIDE:

        def reaching(values: Floats) -> Ints:
            return len(values) - np.searchsorted(np.sort(values), edges)

        hits = [reaching(row[on]) for row, on in zip(scores, labels, strict=True)]
        return np.transpose(hits), np.transpose([reaching(row) for row in scores])
    cells = np.flatnonzero(scores >= edges[0])
    slots = (np.searchsorted(edges, scores.ravel()[cells], "right") - 1) * rows + cells // width

    def total(chosen: Ints) -> Ints:
        table = np.bincount(chosen, minlength=len(edges) * rows).reshape(len(edges), rows)
        for index in range(len(edges) - 1, 0, -1):
            table[index - 1] += table[index]
        return table

    return total(slots[labels.ravel()[cells]]), total(slots)


def _count(cells: np.ndarray) -> Ints:
    if cells.shape[1] >= _WIDE:
        return np.array([np.count_nonzero(row) for row in cells])
    return np.asarray(np.einsum("ij->i", cells.view(np.uint8), dtype=np.uint16))


@dataclass(frozen=True)
class Averaging:
    """How a metric of each row's set becomes one number. ``most`` is M, or None if not pooled."""

    empty: str
    most: int | None

    def alpha(self, goal: Goal) -> float:
        return goal.alpha if self.most else float(1 - exact(goal.requirement.target, "target"))

    def losses(self, goal: Goal, hits: Ints, predicted: Ints, positives: Ints) -> Floats:
        """A loss in [0, 1] for each row that counts. Its mean is ≤ α just when the goal is met."""
        if self.most is None:
            return 1 - self._per_row(goal.metric, hits, predicted, positives)
        right, wrong = goal.tested.counts(_cells(hits, predicted, positives))
        size = right + wrong
        size, wrong = size[size > 0], wrong[size > 0]
        if self.exceeds_cap(goal, hits, predicted, positives):  # nothing can be promised here
            return np.ones(len(size))
        return np.asarray((wrong + goal.alpha * (self.most - size)) / self.most)

    def exceeds_cap(self, goal: Goal, hits: Ints, predicted: Ints, positives: Ints) -> bool:
        if self.most is None:
            return False
        return bool(np.max(sum(goal.tested.counts(_cells(hits, predicted, positives)))) > self.most)

    def value(self, metric: Ratio, hits: Ints, predicted: Ints, positives: Ints) -> float | None:
        if self.most is not None:
            return metric.value([int(np.sum(cell)) for cell in _cells(hits, predicted, positives)])
        values = self._per_row(metric, hits, predicted, positives)
        return float(values.mean()) if len(values) else None

    def _per_row(self, metric: Ratio, hits: Ints, predicted: Ints, positives: Ints) -> Floats:
        right, wrong = metric.counts(_cells(hits, predicted, positives))
        if self.empty != "skip":
            return np.nan_to_num(metric.of_counts(right, wrong), nan=float(self.empty == "perfect"))
        defined = np.flatnonzero(right + wrong)
        return metric.of_counts(right[defined], wrong[defined])


def _cells(hits: Ints, predicted: Ints, positives: Ints) -> tuple[Ints, Ints, Ints, int]:
    return hits, predicted - hits, positives - hits, 0
