"""The assumptions behind a promise about the caller's own loss."""

from collections.abc import Mapping
from dataclasses import dataclass
from typing import Any

import numpy as np

from guardband._core.errors import InputError, count
from guardband._core.frozen import Frozen
from guardband._core.requirements import Goal, Requirement
from guardband._core.types import Floats
from guardband._core.vocabulary import Nouns, rounded_percent
from guardband._evidence.design import Design
from guardband._evidence.designs.base import DeclaredDesign
from guardband._evidence.designs.units import Units
from guardband._evidence.designs.weighted_rows import WeightedRows


class UserLoss(Design):
    _measures_shares = False

    def qualifies_alike(self, metric: str) -> bool:
        return False  # or an audit would write the limit on a mean loss as a share

    def qualified(self, subject: str, metric: str, nouns: Nouns) -> str:
        return super().qualified(f"the mean {metric}", "loss", nouns)  # whatever the user calls it


@dataclass(frozen=True, kw_only=True)
class BoundedLosses(UserLoss):
    """``limits`` has the most that each loss could be on any row.

    With ``blank_is_failure``, a missing result counts as that limit.
    """

    kind: str = "bounded_losses"
    limits: Mapping[str, float]
    blank_is_failure: bool = False
    asked_as_accuracy: bool = False  # of a loss that is 1 for a wrong answer, and otherwise 0

    def __post_init__(self) -> None:
        object.__setattr__(self, "limits", Frozen(self.limits))
        if isinstance(self, DeclaredDesign):
            DeclaredDesign.__post_init__(self)

    def under(self, sampling: Design) -> "BoundedLosses":
        """Return the same limits, for rows that came to be as ``sampling`` says."""
        names = ("limits", "blank_is_failure", "asked_as_accuracy")
        own: dict[str, Any] = {name: getattr(self, name) for name in names}
        if not isinstance(sampling, DeclaredDesign):
            return BoundedLosses(**own)
        if sampling.units is not None and not self.blank_is_failure:
            raise InputError(
                "There is no proof for skip_missing together with units: skipping rows at random "
                "leaves out small units more often than large ones. Keep only the units that "
                "every candidate was run on, or count the missing results as failures."
            )
        kind = WeightedLosses if sampling.units is None else UnitLosses
        fields: dict[str, Any] = vars(sampling) | own | {"kind": kind.kind}
        return kind(**fields)

    def as_asked(self, requirement: Requirement) -> Requirement:
        limits_the_loss = requirement.metric in self.limits and requirement.direction == "<="
        if not (self.asked_as_accuracy and limits_the_loss):
            return requirement
        return Requirement("accuracy", ">=", round(1 - requirement.target, 12))

    def is_share(self, metric: str) -> bool:
        return self.asked_as_accuracy

    def claim(self, subject: str, requirement: Requirement, nouns: Nouns) -> str:
        return super().claim(subject, self.as_asked(requirement), nouns)

    def qualified(self, subject: str, metric: str, nouns: Nouns) -> str:
        if self.asked_as_accuracy and metric == "accuracy":
            return super(UserLoss, self).qualified(metric, "loss", nouns)
        return super().qualified(subject, metric, nouns)

    @property
    def safest_has_loss(self) -> bool:
        return True

    def with_blanks_filled(self, losses: Floats, name: str) -> Floats:
        if self.blank_is_failure and (blanks := np.isnan(losses)).any():
            if self.is_sampled and (rows := blanks.reshape(len(blanks), -1).all(axis=1).sum()):
                raise InputError(
                    f"There is no result at all in {count(int(rows), 'row')}. Leave out those "
                    "that were not sampled, and give those that failed the largest loss."
                )
            return np.where(blanks, self.limits[name], losses.astype(np.float64))
        return losses

    def assumptions(self, nouns: Nouns) -> list[str]:
        limits = " and ".join(f"{limit:g} for {name}" for name, limit in self.limits.items())
        blanks = " A missing result counts as that limit." * self.blank_is_failure
        own = f"On any row, seen or not, the limit is {limits}.{blanks}"
        return [*super().assumptions(nouns), own]

    def describe_mean_loss(self, goal: Goal, subject: str, mean_loss: float) -> str:
        if self.asked_as_accuracy:
            return f"accuracy at {rounded_percent(1 - mean_loss)}"
        return f"a mean of {mean_loss * self.limits[goal.requirement.metric]:.3g}"


@dataclass(frozen=True, kw_only=True)
class WeightedLosses(BoundedLosses, WeightedRows):
    kind: str = "weighted_losses"

    declared_by = ("sampled", "chances", "weights")


@dataclass(frozen=True, kw_only=True)
class UnitLosses(BoundedLosses, Units):
    kind: str = "weighted_losses"


@dataclass(frozen=True, kw_only=True)
class GivenPValues(UserLoss):
    """The caller's own p-values, from rows that were never shown."""

    kind: str = "given_p_values"
