"""What a rule did on fresh labelled rows. Audits and monitors need nothing else from a task."""

from abc import ABC, abstractmethod
from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field
from typing import Any

import numpy as np

from guardband._core import validate
from guardband._core.arrays import as_column
from guardband._core.labels import factorize
from guardband._core.records import Profile
from guardband._core.requirements import Goal
from guardband._core.types import Array, Floats, Scalar
from guardband._evidence.design import Design
from guardband._stats.intervals import Measure, Share
from guardband.tables import Table


@dataclass(frozen=True)
class NewLosses:
    """One promise's losses in [0, 1], in the order of their rows, for a monitor to bet on."""

    losses: Floats
    alpha: float
    rows_look_sorted: bool = False
    has_order: bool = True  # False where no order of the losses is independent of their values
    weight: float | None = None  # that they count for in all, if not 1 each
    rows: int = 0  # that were fed, whether they count or not
    unflagged: int = 0  # of those

    @classmethod
    def from_weights(cls, hits: Floats, misses: Floats, alpha: float) -> "NewLosses":
        """A unit that counts for less than 1 has the rest of its loss made up with α."""
        counted = hits + misses
        losses = misses + alpha * (1 - counted)
        return cls(losses[counted > 0], alpha, weight=float(counted.sum()))

    @property
    def look_sorted(self) -> bool:
        return self.rows_look_sorted or is_sorted(self.losses)


@dataclass(frozen=True, kw_only=True)
class Outcomes(ABC):
    """All the rows under a rule, or those of one group, class or label."""

    design: Design
    counts: Mapping[str, int]
    name: Scalar | None = None
    threshold: float | None = None
    parts: Sequence["Outcomes"] = ()
    notes: tuple[str, ...] = ()
    unseen_rows: int = 0  # in groups that the certificate never saw
    fingerprint: str | None = None  # where it can be compared with a certificate's

    @abstractmethod
    def measures(self, goals: Sequence[Goal]) -> dict[str, Measure]:
        """Measure the usual metrics and those of the goals, by name."""

    @abstractmethod
    def losses(self, goal: Goal, flagged_before: float | None = None) -> NewLosses:
        """Return the losses for one goal. The certificate's share flagged checks its rates."""

    def against_baseline(self, goals: Sequence[Goal]) -> dict[str, tuple[Measure, Measure]]:
        """Measure each metric under a baseline rule, and the change from it, if there is one."""
        return {}

    def table(self) -> Table | None:
        return None

    def profile(self) -> Profile | None:
        return None


@dataclass(frozen=True, kw_only=True)
class MeanOutcomes(Outcomes):
    """For metrics that are the mean of a value in [0, 1] over independent rows."""

    values: Mapping[str, Floats]  # by metric, for each row that counts
    scales: Mapping[str, float] = field(default_factory=dict)  # what a value of 1 stands for
    rows_look_sorted: bool = False
    pooled_table: Table | None = None

    def measures(self, goals: Sequence[Goal]) -> dict[str, Measure]:
        scales = self.scales
        return {name: Share.mean_of(v, scales.get(name, 1.0)) for name, v in self.values.items()}

    def losses(self, goal: Goal, flagged_before: float | None = None) -> NewLosses:
        metric = goal.requirement.metric
        target = validate.exact(goal.requirement.target, "target")
        target /= validate.exact(self.scales.get(metric, 1), "scale")
        if goal.requirement.direction == ">=":
            return NewLosses(1 - self.values[metric], float(1 - target), self.rows_look_sorted)
        return NewLosses(self.values[metric], float(target), self.rows_look_sorted)

    def table(self) -> Table | None:
        return self.pooled_table


def is_sorted(values: Array) -> bool:
    """Whether the values only rise or only fall, and are not all alike."""
    return bool((values[1:] > values[:-1]).any() != (values[1:] < values[:-1]).any())


def is_in_blocks(classes: Any) -> bool:
    """Whether there are several classes, and the rows of each stand together."""
    values, codes = factorize(as_column(classes, "y_true"), "y_true")
    return 0 < int(np.count_nonzero(np.diff(codes))) < len(values)
