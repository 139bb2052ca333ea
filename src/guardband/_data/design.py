"""How the rows came to be and how they count: as losses for a test, and in words for a reader."""

from collections.abc import Mapping
from dataclasses import dataclass, replace

import numpy as np

from guardband._base.errors import InputError, percent, show
from guardband._base.frozen import Frozen
from guardband._base.labels import name_key
from guardband._base.options import exact
from guardband._base.types import Floats, Scalar
from guardband._data.requirements import Goal, Requirement
from guardband._data.sets import SetCounts
from guardband.tables._ratio import Ratio

AVERAGES = ("row", "pooled", "label")
EMPTIES = ("skip", "perfect", "zero")


class Design:
    """What a promise rests on. ``kind`` names it in a saved certificate."""

    kind: str
    measures_shares = True  # as opposed to mean losses on a scale of their own

    def claim(self, subject: str, requirement: Requirement, row: str, label: str) -> str:
        """The requirement as a clause of the headline.

        ``subject`` is its metric in words, and ``row`` and ``label`` are what those are called.
        """
        side = "at least" if requirement.direction == ">=" else "at most"
        target = requirement.target
        is_share = self.measures_shares and requirement.metric != "cost"
        amount = percent(target) if is_share else f"{target:.12g}"
        return f"{self.qualified(subject, requirement.metric, row, label)} is {side} {amount}"

    def for_group(self, name: Scalar | None) -> "Design":
        """The design of one group's rows, or with None of rows that have no groups."""
        return self

    def independent(self, row: str) -> str:
        """What must be independent draws, as the subject of a sentence."""
        return f"The {row}s"

    def assumptions(self, row: str, label: str) -> list[str]:
        """What it assumes beyond independent rows."""
        return []

    def qualified(self, subject: str, metric: str, row: str, label: str) -> str:
        """The subject, with how it is averaged or weighted."""
        return subject


@dataclass(frozen=True, kw_only=True)
class RandomRows(Design):
    """A plain random sample, with one score and one label a row."""

    kind: str = "random_rows"


@dataclass(frozen=True, kw_only=True)
class ChosenRows(Design):
    """The rows that a study chose from a pool, within a budget of labels."""

    kind: str = "chosen_rows"
    budget: int

    def independent(self, row: str) -> str:
        return f"The pool's {row}s"


@dataclass(frozen=True, kw_only=True)
class Weighted(Design):
    """One score a row, where the rows are no plain random sample or do not count alike.

    ``weights`` and ``units`` are what those columns were called. ``prevalence`` may be by group.
    """

    kind: str = "weighted"
    sampled: str | None = None
    prevalence: float | Mapping[str, float] | None = None
    weights: str | None = None
    units: str | None = None
    cap: float | None = None

    def __post_init__(self) -> None:
        if (self.cap is None) != (self.weights is None and self.units is None):
            raise ValueError("the cap and what it caps disagree")
        if isinstance(self.prevalence, Mapping):
            object.__setattr__(self, "prevalence", Frozen(self.prevalence))

    def for_group(self, name: Scalar | None) -> "Weighted":
        if not isinstance(self.prevalence, Mapping):
            return self
        if name is None or name_key(name) not in self.prevalence:
            lacking = "there are no groups" if name is None else f"has none for {show(name)}"
            raise InputError(f"prevalence is given by group, but {lacking}. Give one for each.")
        return replace(self, prevalence=self.prevalence[name_key(name)])

    def independent(self, row: str) -> str:
        if self.prevalence is not None:
            return f"Within each class, the {row}s"
        if self.units is not None:
            return "The units" if self.units == "unit" else f"The units, one for each {self.units},"
        return f"The {row}s" if self.sampled is None else f"Before they were sampled, the {row}s"

    def assumptions(self, row: str, label: str) -> list[str]:
        if self.sampled is not None:
            return [f"Each {row} was kept by chance, at these rates: {self.sampled}."]
        if self.prevalence is not None:
            return ["The prevalence that was declared is the true one."]
        return [f"All of a unit's {row}s are here."] if self.units is not None else []

    def qualified(self, subject: str, metric: str, row: str, label: str) -> str:
        if isinstance(self.prevalence, Mapping):
            return f"{subject} at the declared prevalence"
        if self.prevalence is not None:
            return f"{subject} at a prevalence of {percent(self.prevalence)}"
        twice = " and a true positive twice" if self.units and metric == "f1" else ""
        if self.weights is not None:
            each = f"each {self.units or row} counting for at most {self.cap:,.12g}{twice}"
            return f"{subject} by {self.weights}, {each},"
        if self.units is not None and self.cap is not None and self.cap <= 1:
            return f"{subject}, averaged with each {self.units} counting once,"
        if self.units is not None:
            each = f"each {self.units} counting for at most {self.cap:,.12g} {row}s{twice}"
            return f"{subject}, {each},"
        return f"{subject} over all {row}s, sampled or not,"


@dataclass(frozen=True, kw_only=True)
class Sets(Design):
    """Rows of labels or masks. ``ignore`` is the value that marked an unlabelled cell."""

    kind: str
    ignore: Scalar | None = None

    def assumptions(self, row: str, label: str) -> list[str]:
        if self.ignore is None:
            return []
        return ["The promise covers labelled cells only, not those marked as ignored."]


@dataclass(frozen=True, kw_only=True)
class EachLabel(Sets):
    """Each label is a binary problem of its own."""

    kind: str = "each_label"


@dataclass(frozen=True, kw_only=True)
class RowMean(Sets):
    """The mean of each row's metric. ``empty`` says how a row counts where that is undefined."""

    kind: str = "row_mean"
    empty: str = "skip"

    def __post_init__(self) -> None:
        if self.empty not in EMPTIES:
            raise ValueError("the treatment of empty rows is unknown")

    def alpha(self, goal: Goal) -> float:
        return float(1 - exact(goal.requirement.target, "target"))

    def losses(self, goal: Goal, counts: SetCounts) -> Floats:
        """1 minus the metric, for each row that counts."""
        return 1 - self.per_row(goal.metric, counts)

    def value(self, metric: Ratio, counts: SetCounts) -> float | None:
        values = self.per_row(metric, counts)
        return float(values.mean()) if len(values) else None

    def miss_costs(self, positives: np.ndarray) -> Floats:
        """What one missed label adds to each row's recall loss."""
        return np.asarray(1 / np.maximum(positives, 1))

    def per_row(self, metric: Ratio, counts: SetCounts) -> Floats:
        right, wrong = metric.counts(counts.cells)
        values = metric.of_counts(right, wrong)
        if self.empty == "skip":
            return np.compress(values == values, values)  # NaN alone differs from itself
        return np.nan_to_num(values, nan=float(self.empty == "perfect"))

    def qualified(self, subject: str, metric: str, row: str, label: str) -> str:
        if self.empty != "skip":
            return f"mean {subject} per {row}"
        having = {
            "recall": f"a true {label}" if label == "pixel" else "a label",
            "precision": "a prediction",
        }
        needed = having.get(metric, " or ".join(having.values()))
        return f"mean {subject} per {row} (over {row}s that have {needed})"


@dataclass(frozen=True, kw_only=True)
class Pooled(Sets):
    """All labels counted together. No row adds more than ``most`` to the metric's denominator."""

    kind: str = "pooled"
    most: int

    def __post_init__(self) -> None:
        if self.most < 1:
            raise ValueError("the cap is below 1")

    def alpha(self, goal: Goal) -> float:
        return goal.alpha

    def losses(self, goal: Goal, counts: SetCounts) -> Floats:
        """(W − αD + αM)/M for each row with W misses among D > 0 counted, where M is ``most``.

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

    def miss_costs(self, positives: np.ndarray) -> Floats:
        """What one missed label adds to each row's recall loss."""
        return np.full(len(positives), 1 / self.most)

    def exceeded(self, goal: Goal, counts: SetCounts) -> bool:
        right, wrong = goal.tested.counts(counts.cells)
        return bool(np.max(right + wrong) > self.most)

    def assumptions(self, row: str, label: str) -> list[str]:
        cap = (
            f"At this threshold, no {row} ever adds more than {self.most} {label}s, true or "
            "predicted, to the metric's denominator."
        )
        return [cap, *super().assumptions(row, label)]

    def qualified(self, subject: str, metric: str, row: str, label: str) -> str:
        return f"{subject} pooled over all {label}s"


class OwnLoss(Design):
    """A loss that the caller defines."""

    measures_shares = False

    def qualified(self, subject: str, metric: str, row: str, label: str) -> str:
        return f"the mean {metric}"


@dataclass(frozen=True, kw_only=True)
class BoundedLosses(OwnLoss):
    """The caller's losses. ``limits`` has the most that each could be on any row."""

    kind: str = "bounded_losses"
    limits: Mapping[str, float]

    def __post_init__(self) -> None:
        object.__setattr__(self, "limits", Frozen(self.limits))

    def assumptions(self, row: str, label: str) -> list[str]:
        limits = " and ".join(f"{limit:g} for {name}" for name, limit in self.limits.items())
        return [f"On any row, seen or not, the limit is {limits}."]


@dataclass(frozen=True, kw_only=True)
class GivenPValues(OwnLoss):
    """The caller's own p-values, from rows that were never shown."""

    kind: str = "given_p_values"


DESIGNS: dict[str, type[Design]] = {
    design.kind: design
    for design in (
        RandomRows,
        ChosenRows,
        Weighted,
        EachLabel,
        RowMean,
        Pooled,
        BoundedLosses,
        GivenPValues,
    )
}
