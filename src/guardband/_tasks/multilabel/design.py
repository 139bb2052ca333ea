"""How the labels or pixels of independent rows are averaged."""

from abc import ABC, abstractmethod
from collections.abc import Sequence
from dataclasses import dataclass, field

import numpy as np

from guardband._core import validate
from guardband._core.errors import listing, show
from guardband._core.metrics import METRICS, Ratio
from guardband._core.requirements import Goal, Requirement
from guardband._core.types import Floats, Scalar
from guardband._core.vocabulary import Nouns
from guardband._evidence.design import Design
from guardband._tasks.multilabel.counts import SetCounts
from guardband._tasks.multilabel.coverage import COVERAGE
from guardband.tables import Table

SET_METRICS = {name: METRICS[name] for name in ("recall", "precision", "f1", "iou")}
AVERAGES = ("row", "pooled", "label")
EMPTIES = ("skip", "perfect", "zero")


def metrics_with(goals: Sequence[Goal]) -> dict[str, Ratio]:
    """Return the usual metrics and those of the goals, by name."""
    return SET_METRICS | {goal.requirement.metric: goal.metric for goal in goals}


@dataclass(frozen=True, kw_only=True)
class SetDesign(Design):
    """A design for sets of labels. ``ignore`` is the value that marked an unlabelled cell.

    For masks by class, ``classes`` names those along ``class_axis`` of the scores, and the one at
    the position ``background`` is left out. ``is_stack`` says that the masks were one 3-D array.
    """

    kind: str
    ignore: Scalar | None = None
    classes: tuple[Scalar, ...] = ()
    class_axis: int = 1
    background: int | None = None
    is_stack: bool = field(default=False, compare=False)

    def __post_init__(self) -> None:
        if self.class_axis not in (1, -1):
            raise ValueError("the axis of the classes is neither the second nor the last")
        if self.background is not None and not 0 <= self.background < len(self.classes):
            raise ValueError("the background is none of the classes")

    def claim(self, subject: str, requirement: Requirement, nouns: Nouns) -> str:
        counted = [name for index, name in enumerate(self.classes) if index != self.background]
        if counted:
            several = f"classes {listing(counted)} together"
            subject += f" of {several if len(counted) > 1 else f'class {show(counted[0])}'}"
        if self.background is not None:
            subject += f" (not the background, {show(self.classes[self.background])})"
        slices = ", taking each slice of the array as an independent image" * self.is_stack
        ignored = "" if self.ignore is None else f", leaving out cells marked {show(self.ignore)}"
        return super().claim(subject, requirement, nouns) + ignored + slices

    def assumptions(self, nouns: Nouns) -> list[str]:
        if self.ignore is None:
            return []
        return ["The promise covers labelled cells only, not those marked as ignored."]


@dataclass(frozen=True, kw_only=True)
class EachLabel(SetDesign):
    """Each label is a binary problem of its own."""

    kind: str = "each_label"


class OneThresholdDesign(SetDesign, ABC):
    """Gives each row a loss in [0, 1] at one threshold for all its cells."""

    @property
    def skips_empty_rows(self) -> bool:
        return True

    @abstractmethod
    def alpha(self, goal: Goal) -> float: ...

    @abstractmethod
    def losses(self, goal: Goal, counts: SetCounts) -> Floats:
        """Return the loss of each row that counts."""

    @abstractmethod
    def value(self, metric: Ratio, counts: SetCounts) -> float | None: ...

    @abstractmethod
    def miss_costs(self, perfect: SetCounts) -> Floats:
        """Return what one missed label of each row adds to the recall loss."""

    @abstractmethod
    def recall_from(self, total_losses: Floats, least: float, perfect: SetCounts) -> Floats:
        """Convert sums of the recall loss, which is ``least`` when nothing is missed."""

    def value_at(self, mean_loss: float, metric: Ratio, counts: SetCounts) -> float | None:
        """Return `value`, from the mean loss where that is quicker."""
        return self.value(metric, counts)

    def exceeds_cap(self, goal: Goal, counts: SetCounts) -> bool:
        return False

    def set_size(self, counts: SetCounts) -> float:
        return float(counts.predicted.mean())

    def table_note(self, table: Table, nouns: Nouns, *, is_adjusted: bool) -> str:
        return f"The cells count the {nouns.label}s of all {nouns.row}s together."


@dataclass(frozen=True, kw_only=True)
class RowMean(OneThresholdDesign):
    """The mean of each row's metric. ``empty`` says how a row counts where that is undefined."""

    kind: str = "row_mean"
    empty: str = "skip"

    def __post_init__(self) -> None:
        super().__post_init__()
        if self.empty not in EMPTIES:
            raise ValueError("the treatment of empty rows is unknown")

    @property
    def skips_empty_rows(self) -> bool:
        return self.empty == "skip"

    @property
    def safest_has_loss(self) -> bool:
        return self.empty == "zero"

    def alpha(self, goal: Goal) -> float:
        return float(1 - validate.exact(goal.requirement.target, "target"))

    def losses(self, goal: Goal, counts: SetCounts) -> Floats:
        return 1 - self.per_row(goal.metric, counts)

    def value(self, metric: Ratio, counts: SetCounts) -> float | None:
        values = self.per_row(metric, counts)
        return float(values.mean()) if len(values) else None

    def miss_costs(self, perfect: SetCounts) -> Floats:
        return np.asarray(1 / np.maximum(perfect.positives, 1))

    def recall_from(self, total_losses: Floats, least: float, perfect: SetCounts) -> Floats:
        positives = perfect.positives
        rows = int(np.count_nonzero(positives)) if self.skips_empty_rows else len(positives)
        return 1 - total_losses / rows

    def value_at(self, mean_loss: float, metric: Ratio, counts: SetCounts) -> float | None:
        return 1 - mean_loss

    def per_row(self, metric: Ratio, counts: SetCounts) -> Floats:
        values = metric.values(counts.cells)
        if self.empty == "skip":
            return np.compress(values == values, values)  # NaN alone differs from itself
        return np.nan_to_num(values, nan=float(self.empty == "perfect"))

    def qualified(self, subject: str, metric: str, nouns: Nouns) -> str:
        if subject == COVERAGE:
            return f"coverage (the share of {nouns.row}s whose set holds the true class)"
        over = f"over {self._counted(metric, nouns)}"
        if not self.skips_empty_rows:
            over = f"counting it as {self.empty} where it is undefined"
        return f"mean {subject} per {nouns.row} ({over})"

    def judged(self, metric: str, nouns: Nouns) -> str:
        if self.skips_empty_rows:
            return f"the {self._counted(metric, nouns)}"
        return f"{nouns.row}s (any where it is undefined counting as {self.empty})"

    def _counted(self, metric: str, nouns: Nouns) -> str:
        """Name the rows where a metric is defined."""
        having = {
            "recall": "a true pixel" if nouns.label == "pixel" else "a label",
            "precision": "a prediction",
        }
        return f"{nouns.row}s that have {having.get(metric, ' or '.join(having.values()))}"

    def averaging(self, nouns: Nouns) -> str:
        return f"as means per {nouns.row}"

    def assumptions(self, nouns: Nouns) -> list[str]:
        undefined = f"Any {nouns.row} whose metric is undefined counts as {self.empty}."
        return [undefined] * (self.empty != "skip") + super().assumptions(nouns)

    def table_note(self, table: Table, nouns: Nouns, *, is_adjusted: bool) -> str:
        recall = self.figure("recall", METRICS["recall"].value(tuple(table)))
        precision = self.figure("precision", METRICS["precision"].value(tuple(table)))
        return (
            f"{super().table_note(table, nouns, is_adjusted=is_adjusted)} Pooled so, they give "
            f"recall {recall} and precision {precision}. Every other figure is a mean per "
            f"{self.units or nouns.row}."
        )

    def describe_mean_loss(self, goal: Goal, subject: str, mean_loss: float) -> str:
        return f"{subject} at {self.figure(goal.requirement.metric, 1 - mean_loss)}"


@dataclass(frozen=True, kw_only=True)
class Pooled(OneThresholdDesign):
    """All labels counted together. No row adds more than ``most`` to the metric's denominator."""

    kind: str = "pooled"
    most: int

    risk_note = (
        "Pooled, it has a scale of its own, but crosses α where the metric meets its target."
    )

    def __post_init__(self) -> None:
        super().__post_init__()
        if self.most < 1:
            raise ValueError("the cap is below 1")

    @property
    def safest_has_loss(self) -> bool:
        return True

    def alpha(self, goal: Goal) -> float:
        return goal.alpha

    def losses(self, goal: Goal, counts: SetCounts) -> Floats:
        """Return (W − αD + αM)/M for each row with W misses among D > 0, where M is ``most``.

        It lies in [0, 1], and its mean is at most α just when the pooled goal is met.
        """
        right, wrong = goal.tested.counts(counts.cells)
        size = right + wrong
        size, wrong = size[size > 0], wrong[size > 0]
        if size.max(initial=0) > self.most:  # nothing can be promised at this threshold
            return np.ones(len(size))
        return np.asarray((wrong + goal.alpha * (self.most - size)) / self.most)

    def value(self, metric: Ratio, counts: SetCounts) -> float | None:
        return metric.value([int(np.sum(cell)) for cell in counts.cells])

    def miss_costs(self, perfect: SetCounts) -> Floats:
        return np.full(len(perfect.positives), 1 / self.most)

    def recall_from(self, total_losses: Floats, least: float, perfect: SetCounts) -> Floats:
        return 1 - (total_losses - least) * self.most / int(perfect.positives.sum())

    def exceeds_cap(self, goal: Goal, counts: SetCounts) -> bool:
        right, wrong = goal.tested.counts(counts.cells)
        return bool(np.max(right + wrong, initial=0) > self.most)

    def qualified(self, subject: str, metric: str, nouns: Nouns) -> str:
        return f"{subject} {self.averaging(nouns)}"

    def averaging(self, nouns: Nouns) -> str:
        return f"pooled over all {nouns.label}s"

    def assumptions(self, nouns: Nouns) -> list[str]:
        cap = (
            f"At this threshold, no {nouns.row} ever adds more than {self.most} {nouns.label}s, "
            "true or predicted, to the metric's denominator."
        )
        return [cap, *super().assumptions(nouns)]

    def describe_mean_loss(self, goal: Goal, subject: str, mean_loss: float) -> str:
        return f"a mean loss of {mean_loss:.3g}"
