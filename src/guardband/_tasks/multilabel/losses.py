"""Rows of labels or masks as units with a loss at each threshold."""

from collections.abc import Iterator, Sequence
from dataclasses import dataclass, replace

import numpy as np

from guardband._core.decimals import short_decimal
from guardband._core.requirements import Goal, Objective
from guardband._core.types import Array, Bools, Floats, Ints
from guardband._core.unit_metrics import MeetsTarget
from guardband._evidence.loss_evidence import RowLosses, mean_or_nan
from guardband._evidence.loss_weights import renumbered
from guardband._evidence.staircase import Staircase, StaircaseTest
from guardband._tasks.multilabel.batches import SomeRows
from guardband._tasks.multilabel.counts import SetCounter, SetCounts, SetSummary
from guardband._tasks.multilabel.design import OneThresholdDesign
from guardband._tasks.multilabel.misses import RecallLosses
from guardband._tasks.multilabel.most_rows import are_of_units, deciding_labels

_AT_TRUE_LABELS, _AT_TOP_SCORES = 96, 32
_SAMPLED = 1 << 18


@dataclass
class SetLosses(RowLosses):
    """The losses of rows of labels. With no objective, the highest threshold is the best.

    Where the rows come in units, the methods see each unit as one row, and so take it whole.
    """

    summary: SetSummary
    design: OneThresholdDesign
    goals: Sequence[Goal]
    objective: Objective | None
    counter: SetCounter
    subset: Ints | None = None  # rows or units of the counter, or None for all of them

    is_computed_in_passes = True

    def __post_init__(self) -> None:
        self.alphas = [self.design.alpha(goal) for goal in self.goals]
        self.fingerprint = self.summary.fingerprint

    @property
    def rows(self) -> int:
        if self.subset is not None:
            return len(self.subset)
        units = self.counter.units
        return len(self.counter.positives) if units is None else int(units.max(initial=-1)) + 1

    def counts(self, thresholds: Array) -> Iterator[SetCounts]:
        for counts in self.counter.at(thresholds):
            yield counts if self.subset is None else counts.take(self.subset)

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
        """Test recall at every threshold. Each score of a true label is a step."""
        if not self.summary.positives.any():
            return None
        summary, (goal,) = self.summary, self.goals
        if isinstance(goal.metric, MeetsTarget):
            by_unit = summary.units is not None and are_of_units(self.goals)
            summary = deciding_labels(summary, goal.metric.allowed, by_unit=by_unit)
        misses = RecallLosses.from_summary(summary, self.design, goal, self.subset)
        return misses.test(last_passing)

    def take(self, rows: Ints) -> "SetLosses":
        return replace(self, subset=rows if self.subset is None else self.subset[rows])

    def as_pilot(self, rows: Ints) -> "SetLosses":
        """Return the pilot's rows with a separate counter, which skips the other rows."""
        summary, units = self.summary, self.summary.units
        kept = np.isin(np.arange(summary.rows) if units is None else units, rows)
        batches, width = SomeRows(self.counter.batches, kept), max(summary.widths)
        units = None if units is None else renumbered(units[kept])
        counter = SetCounter(batches, summary.positives[kept], width, units)
        return replace(self, counter=counter)

    def usefulness(self, candidates: Array) -> Floats | None:
        if self.objective is None:
            return None
        ratio = self.objective.ratio
        return np.array([self.design.value(ratio, each) or 0.0 for each in self.counts(candidates)])

    def best(self, candidates: Array, allowed: Bools) -> int | None:
        """Return the position of the most useful allowed threshold. A tie goes to the highest."""
        index = np.flatnonzero(allowed)
        if not len(index):
            return None
        usefulness = self.usefulness(candidates[index])
        if usefulness is not None:
            index = index[usefulness == usefulness.max()]
        return int(index[candidates[index].argmax()])

    def suggested(self) -> Floats:
        """Propose thresholds just below the scores of true labels, and below the top scores."""
        positives = int(self.counter.positives.sum())
        if len(self.summary.widths) == 1:
            cells = len(self.counter.positives) * min(self.summary.widths)
        else:  # the size of other rows must not shape the candidates
            cells = sum(batch.scores.size for batch in self.counter.batches)
        # An odd step does not keep landing on the same few columns.
        label_step = positives // _SAMPLED + 1
        cell_step = (cells // _SAMPLED + 1) | 1
        at_labels, anywhere = [np.empty(0)], [np.empty(0)]
        for batch in self.counter.batches:
            # Row by row, so that the sample is the same however the rows were batched.
            for labels, scores in zip(batch.labels, batch.scores, strict=True):
                at_labels.append(scores[labels][::label_step].copy())
                anywhere.append(scores[::cell_step].copy())
        true = np.sort(np.concatenate(at_labels))
        every = np.sort(np.concatenate(anywhere))
        true, every = true[np.isfinite(true)], every[np.isfinite(every)]
        top = every[-max(3 * len(every) * positives // max(cells, 1), _AT_TOP_SCORES) :]
        marks = np.union1d(
            _evenly_spaced(true, _AT_TRUE_LABELS), _evenly_spaced(top, _AT_TOP_SCORES)
        )
        next_below = np.searchsorted(every, marks) - 1
        gaps = zip(marks.tolist(), next_below.tolist(), strict=True)
        return np.unique(
            [short_decimal(float(every[i]), top) if i >= 0 else top for top, i in gaps]
        )


def _evenly_spaced(values: Floats, size: int) -> Floats:
    return values[np.linspace(0, len(values) - 1, min(size, len(values))).astype(np.intp)]
