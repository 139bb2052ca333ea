"""The rule that names one of the caller's own candidates. It decides nothing row by row."""

import numbers
from collections.abc import Callable
from dataclasses import dataclass, replace
from typing import Any, NoReturn, Self

import numpy as np

from guardband._core.errors import InputError, count, show
from guardband._core.records import Curve
from guardband._rules.base import Rule, ThresholdMap
from guardband._rules.language import Language


@dataclass(frozen=True, kw_only=True)
class Candidate(Rule):
    """The ``chosen`` candidate, ``among`` so many that were certified."""

    kind: str = "candidate"
    chosen: Any
    among: int

    curve_axis = "Candidate, or its position"

    @property
    def cutoffs(self) -> tuple[float | None, ...]:
        return ()

    @property
    def usable(self) -> bool:
        return self.among > 0

    def mapped(self, change: ThresholdMap) -> Self:
        return self

    def revoked(self) -> Self:
        return replace(self, chosen=None, among=0)

    def with_candidate(self, change: Callable[[Any], Any]) -> Self:
        return replace(self, chosen=change(self.chosen))

    def describe(self) -> str:
        return f"Use {show(self.chosen)}, of {count(self.among, 'candidate')} certified."

    def mark_on(self, curve: Curve, estimate: float | None) -> tuple[float, str] | None:
        if not self.usable:
            return None
        if isinstance(self.chosen, numbers.Real) and self.chosen in curve.x:
            return float(self.chosen), str(self.chosen)
        distances = np.abs(np.array(curve.series[0].values, dtype=np.float64) - (estimate or 0))
        nearest = np.where(np.array(curve.certified, dtype=bool), distances, np.inf).argmin()
        return curve.x[nearest], str(self.chosen)

    def has_ordered_curve(self, curve: Curve) -> bool:
        """Return False for whole numbers, which may be the positions of unordered candidates."""
        return any(x % 1 for x in curve.x)

    def check_applies(self, *, has_groups: bool) -> NoReturn:
        raise InputError(
            f"This certificate chose the candidate {show(self.chosen)}, and has no threshold to "
            "apply to scores. Put that candidate to use in your own system."
        )

    def read_scores(self, y_score: Any) -> NoReturn:
        self.check_applies(has_groups=False)

    def write(self, language: Language) -> NoReturn:
        self.check_applies(has_groups=False)
