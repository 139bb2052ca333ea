"""A sample as the checks see it: its record, what was declared, and what is promised of it."""

from collections.abc import Collection, Iterator
from dataclasses import dataclass
from functools import cached_property
from typing import Any

import numpy as np

from guardband._certificate.contents import Contents
from guardband._core.requirements import NEGATIVES, POSITIVES, Goal, Shape
from guardband._core.types import Bools, Floats
from guardband._evidence.design import Design
from guardband._evidence.sample_record import ColumnKind, SampleRecord, UnusedColumn
from guardband._pipeline.task import Task


@dataclass(frozen=True)
class Sample:
    record: SampleRecord
    task: Task[Any, Any]
    design: Design
    lower_is_positive: bool = False
    cert: Contents | None = None  # with None, every metric matters
    options: Collection[str] | None = None  # that advice may name, if not the task's
    are_decisions: bool = False  # the scores only say whether a row was flagged

    def takes(self, option: str) -> bool:
        return option in (self.task.options if self.options is None else self.options)

    @property
    def can_declare_rates(self) -> bool:
        can_combine = self.task.has_score_designs or not self.design.units
        return self.takes("sampled") and self.design.can_be_sampled and can_combine

    def unused(self, *kinds: ColumnKind) -> list[UnusedColumn]:
        rows = self.record.some_rows
        return [] if rows is None else [each for each in rows.unused if each.kind in kinds]

    @cached_property
    def goals(self) -> tuple[Goal, ...] | None:
        return None if self.cert is None else self.task.goals_in(self.cert)

    def best(self, scores: Floats) -> Floats:
        """Return each row's most positive score."""
        best = np.min if self.lower_is_positive else np.max
        return np.asarray(best(scores, axis=1), dtype=np.float64)

    def outcomes(self) -> Iterator[Floats]:
        """Yield numbers that decide how each row counts, with NaN where none does.

        Recall follows the scores of the positives alone. Precision follows those of both classes,
        and the labels.
        """
        rows = self.record.some_rows
        assert rows is not None
        scores = np.clip(rows.scores, -1e100, 1e100)
        if rows.labels is None:
            yield scores.mean(axis=1)
            return
        counted = {goal.counted for goal in self.goals} if self.goals else {POSITIVES | NEGATIVES}
        labels = rows.labels[:, : scores.shape[1]]  # the last tier of a cascade has no score
        for cells, marks in ((NEGATIVES, labels), (POSITIVES, ~labels)):
            if counted != {cells}:
                with np.errstate(invalid="ignore"):
                    yield (scores * marks).sum(axis=1) / marks.sum(axis=1)
        if not counted <= {POSITIVES, NEGATIVES}:
            yield rows.labels.mean(axis=1)


def counted_by(part: Contents, goal: Goal, scores: Floats) -> Bools:
    """Mark the rows that a goal may count, whatever their labels are."""
    if not goal.is_ranked:
        return np.ones(len(scores), dtype=bool)
    if not part.certified:
        return np.zeros(len(scores), dtype=bool)
    flagged = part.rule.decide(scores).values
    return np.asarray(flagged if goal.shape is Shape.TOP else ~flagged)
