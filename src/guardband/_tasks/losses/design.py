"""The assumptions behind a promise about the caller's own loss."""

from collections.abc import Mapping
from dataclasses import dataclass

import numpy as np

from guardband._core.frozen import Frozen
from guardband._core.requirements import Goal
from guardband._core.types import Floats
from guardband._core.vocabulary import Nouns
from guardband._evidence.design import Design


class UserLoss(Design):
    _measures_shares = False

    def qualified(self, subject: str, metric: str, nouns: Nouns) -> str:
        return f"the mean {metric}"


@dataclass(frozen=True, kw_only=True)
class BoundedLosses(UserLoss):
    """``limits`` has the most that each loss could be on any row.

    With ``blank_is_failure``, a missing result counts as that limit.
    """

    kind: str = "bounded_losses"
    limits: Mapping[str, float]
    blank_is_failure: bool = False

    def __post_init__(self) -> None:
        object.__setattr__(self, "limits", Frozen(self.limits))

    @property
    def safest_has_loss(self) -> bool:
        return True

    def with_blanks_filled(self, losses: Floats, name: str) -> Floats:
        if self.blank_is_failure and (blanks := np.isnan(losses)).any():
            return np.where(blanks, self.limits[name], losses.astype(np.float64))
        return losses

    def assumptions(self, nouns: Nouns) -> list[str]:
        limits = " and ".join(f"{limit:g} for {name}" for name, limit in self.limits.items())
        blanks = " A missing result counts as that limit." * self.blank_is_failure
        return [f"On any row, seen or not, the limit is {limits}.{blanks}"]

    def describe_mean_loss(self, goal: Goal, subject: str, mean_loss: float) -> str:
        return f"a mean of {mean_loss * self.limits[goal.requirement.metric]:.3g}"


@dataclass(frozen=True, kw_only=True)
class GivenPValues(UserLoss):
    """The caller's own p-values, from rows that were never shown."""

    kind: str = "given_p_values"
