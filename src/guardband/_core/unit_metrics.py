"""Metrics of whole units. Their `counts` take each unit's own table, never a pooled one.

Each gives a unit a hit and a miss that add up to 1, or to 0 if it does not count. The named cells
say only which rows help a unit and which harm it. See "Whole units" in docs/mathematics.md.
"""

from collections.abc import Sequence
from dataclasses import dataclass, field, replace
from fractions import Fraction
from typing import Any

import numpy as np

from guardband._core.metrics import Ratio
from guardband._core.types import Floats

_TP, _FP, _FN, _TN = (frozenset({cell}) for cell in ("tp", "fp", "fn", "tn"))


@dataclass(frozen=True)
class UnitMetric(Ratio):
    """The mean over units of a value that each one's own table decides."""


@dataclass(frozen=True)
class UnitShare(UnitMetric):
    """The share of units that pass a check. Its counts are binomial, so it needs no cap."""


@dataclass(frozen=True)
class HitRate(UnitShare):
    """A unit passes if it has a positive flagged. One with no positive never does."""

    hits: frozenset[str] = _TP
    misses: frozenset[str] = _FN

    def counts(self, cells: Sequence[Any]) -> tuple[Any, Any]:
        return 1.0 * (cells[0] > 0), 1.0 * (cells[0] == 0)


@dataclass(frozen=True)
class FewFalsePositives(UnitShare):
    """A unit passes if it has at most so many negatives flagged."""

    hits: frozenset[str] = _TN
    misses: frozenset[str] = _FP
    most: float = 0.0

    def counts(self, cells: Sequence[Any]) -> tuple[Any, Any]:
        return 1.0 * (cells[1] <= self.most), 1.0 * (cells[1] > self.most)


@dataclass(frozen=True)
class MeetsTarget(UnitShare):
    """A unit passes if its misses are at most this share of its rows that count, if any do."""

    allowed: Fraction = Fraction(0)
    within: Ratio = field(kw_only=True)  # counts a unit's own hits and misses

    def counts(self, cells: Sequence[Any]) -> tuple[Any, Any]:
        hits, misses = self.within.counts(cells)
        top, bottom = map(float, self.allowed.as_integer_ratio())  # 4 of 5 must meet 0.8 exactly
        fails = misses * bottom > top * (hits + misses)
        return 1.0 * (hits + misses > 0) - fails, 1.0 * fails


@dataclass(frozen=True)
class FalsePositivesPerUnit(UnitMetric):
    """The mean number of negatives flagged in a unit, counting at most ``cap`` in any."""

    hits: frozenset[str] = _FP
    misses: frozenset[str] = _TN
    cap: float = 1.0

    def counts(self, cells: Sequence[Any]) -> tuple[Any, Any]:
        share = np.minimum(cells[1] / self.cap, 1)
        return (share, 1 - share) if self.hits == _FP else (1 - share, share)

    def of_counts(self, hits: Any, misses: Any) -> Floats:
        return (self.cap if self.hits == _FP else 1.0) * super().of_counts(hits, misses)

    def opposite(self) -> Ratio:
        return replace(self, hits=self.misses, misses=self.hits)


UNIT_SHARES = {"hit_rate": HitRate(), "clean_rate": FewFalsePositives()}
FP_PER_UNIT = "fp_per_unit"
