"""Rows of labels or masks as units with a loss at each threshold."""

from collections.abc import Iterable, Iterator, Sequence
from dataclasses import dataclass, replace

import numpy as np

from guardband._core.decimals import short_decimal
from guardband._core.requirements import Goal, Objective
from guardband._core.types import Array, Bools, Floats, Ints
from guardband._evidence.loss_evidence import RowLosses, mean_or_nan
from guardband._evidence.staircase import Staircase, StaircaseTest
from guardband._tasks.multilabel.batches import Batch
from guardband._tasks.multilabel.counts import SetCounter, SetCounts, SetSurvey
from guardband._tasks.multilabel.design import OneThresholdDesign
from guardband._tasks.multilabel.misses import Misses

_AT_TRUE_LABELS, _AT_TOP_SCORES = 96, 32
_SAMPLED = 1 << 18


@dataclass
class SetLosses(RowLosses):
    """Without an objective, the highest certified threshold is the best."""

    seen: SetSurvey
    design: OneThresholdDesign
    goals: Sequence[Goal]
    objective: Objective | None
    batches: Iterable[Batch]
    counter: SetCounter
    chosen: Ints | None = None  # rows of the counter, or None for all of them

    is_computed_in_passes = True

    def __post_init__(self) -> None:
        self.alphas = [self.design.alpha(goal) for goal in self.goals]
        self.fingerprint = self.seen.fingerprint

    @classmethod
    def from_survey(
        cls,
        seen: SetSurvey,
        design: OneThresholdDesign,
        goals: Sequence[Goal],
        objective: Objective | None = None,
    ) -> "SetLosses":
        return cls(seen, design, goals, objective, seen.batches, SetCounter.from_survey(seen))

    @property
    def rows(self) -> int:
        return len(self.counter.positives if self.chosen is None else self.chosen)

    def counts(self, thresholds: Array) -> Iterator[SetCounts]:
        for counts in self.counter.at(thresholds):
            yield counts if self.chosen is None else counts.take(self.chosen)

    def losses(self, candidates: Array) -> Iterator[list[Floats]]:
        for counts in self.counts(candidates):
            yield [self.design.losses(goal, counts) for goal in self.goals]

    def values_and_risks(self, candidates: Array) -> tuple[Floats, Floats]:
        values, risks = np.full((2, len(self.goals), len(candidates)), np.nan)
        for column, counts in enumerate(self.counts(candidates)):
            for index, goal in enumerate(self.goals):
                risks[index, column] = risk = mean_or_nan(self.design.losses(goal, counts))
                values[index, column] = self.design.value_at(risk, goal.metric, counts)
        return values, risks

    def staircase(self, last_passing: StaircaseTest) -> tuple[Staircase, int] | None:
        """For recall, each score of a true label is a step."""
        if not self.seen.positives.any():
            return None
        misses = Misses.from_survey(self.seen, self.design, self.goals[0], self.chosen)
        return misses.test(last_passing)

    def take(self, rows: Ints) -> "SetLosses":
        return replace(self, chosen=rows if self.chosen is None else self.chosen[rows])

    def as_pilot(self, rows: Ints) -> "SetLosses":
        """The pilot gets a counter of its own, so that the other rows are not counted for it."""
        kept = np.zeros(self.seen.rows, dtype=bool)
        kept[rows] = True
        batches = _Subset(self.batches, kept)
        counter = SetCounter(batches, self.seen.positives[kept], max(self.seen.widths))
        return replace(self, batches=batches, counter=counter)

    def usefulness(self, candidates: Array) -> Floats | None:
        if self.objective is None:
            return None
        ratio = self.objective.ratio
        return np.array([self.design.value(ratio, each) or 0.0 for each in self.counts(candidates)])

    def best(self, candidates: Array, allowed: Bools) -> int | None:
        """The most useful allowed threshold, and the highest of equals."""
        index = np.flatnonzero(allowed)
        if not len(index):
            return None
        usefulness = self.usefulness(candidates[index])
        if usefulness is not None:
            index = index[usefulness == usefulness.max()]
        return int(index[candidates[index].argmax()])

    def suggested(self) -> Floats:
        """Thresholds just below these rows' scores: those of true labels, and the highest."""
        positives = int(self.counter.positives.sum())
        if len(self.seen.widths) == 1:
            cells = self.rows * min(self.seen.widths)
        else:  # the size of other rows must not shape the candidates
            cells = sum(batch.scores.size for batch in self.batches)
        # An odd step does not keep landing on the same few columns.
        label_step = positives // _SAMPLED + 1
        cell_step = (cells // _SAMPLED + 1) | 1
        at_labels, anywhere = [np.empty(0)], [np.empty(0)]
        for batch in self.batches:
            # Row by row, so that the sample is the same however the rows were batched.
            for labels, scores in zip(batch.labels, batch.scores, strict=True):
                at_labels.append(scores[labels][::label_step].copy())
                anywhere.append(scores[::cell_step].copy())
        true = np.sort(np.concatenate(at_labels))
        every = np.sort(np.concatenate(anywhere))
        true, every = true[np.isfinite(true)], every[np.isfinite(every)]
        top = every[-max(3 * len(every) * positives // max(cells, 1), _AT_TOP_SCORES) :]
        marks = np.union1d(_evenly(true, _AT_TRUE_LABELS), _evenly(top, _AT_TOP_SCORES))
        next_below = np.searchsorted(every, marks) - 1
        gaps = zip(marks.tolist(), next_below.tolist(), strict=True)
        return np.unique(
            [short_decimal(float(every[i]), top) if i >= 0 else top for top, i in gaps]
        )


@dataclass(frozen=True)
class _Subset:
    batches: Iterable[Batch]
    kept: Bools

    def __iter__(self) -> Iterator[Batch]:
        start = 0
        for batch in self.batches:
            if (keep := self.kept[batch.rows]).any():
                yield Batch(start, batch.labels[keep], batch.scores[keep])
                start += int(keep.sum())


def _evenly(values: Floats, size: int) -> Floats:
    return values[np.linspace(0, len(values) - 1, min(size, len(values))).astype(np.intp)]
