"""Rows that come in units, as a patient's slices do. See "Sets in units" in docs/mathematics.md."""

from dataclasses import dataclass
from typing import Any

import numpy as np

from guardband._core import validate
from guardband._core.arrays import as_column
from guardband._core.errors import InputError
from guardband._core.metrics import METRICS, Ratio
from guardband._core.requirements import Goal
from guardband._core.types import Floats, Ints
from guardband._core.vocabulary import Nouns
from guardband._evidence.rows import as_units
from guardband._tasks.multilabel.counts import SetCounts
from guardband._tasks.multilabel.coverage import COVERAGE
from guardband._tasks.multilabel.design import RowMean, SetDesign


@dataclass(frozen=True, kw_only=True)
class UnitMean(RowMean):
    """The mean over units of one value each. A unit weighs as many rows as count, up to ``cap``.

    Its value is the mean of its rows' metric, or if ``is_pooled`` the metric of all its cells.
    """

    kind: str = "unit_mean"
    units: str
    cap: int = 1
    is_pooled: bool = False

    def __post_init__(self) -> None:
        super().__post_init__()
        if self.cap < 1 or (self.is_pooled and self.cap > 1):
            raise ValueError("the cap does not suit the average")

    @property
    def safest_has_loss(self) -> bool:
        return self.cap > 1 or super().safest_has_loss

    def per_unit(self, metric: Ratio, counts: SetCounts) -> tuple[Floats, Floats]:
        """Return the value of each unit that counts, and its weight, which is at most 1."""
        if self.is_pooled:
            values = self.per_row(metric, counts.by_unit())
            return values, np.ones(len(values))
        units = self._units_of_counted_rows(metric, counts)
        sums, sizes = np.bincount(units, self.per_row(metric, counts)), np.bincount(units)
        sums, sizes = sums[sizes > 0], sizes[sizes > 0]
        return sums / sizes, np.minimum(sizes, self.cap) / self.cap

    def losses(self, goal: Goal, counts: SetCounts) -> Floats:
        """A unit that weighs less than 1 has the rest of its loss made up with α."""
        values, weights = self.per_unit(goal.metric, counts)
        return weights * (1 - values) + (1 - weights) * self.alpha(goal)

    def value(self, metric: Ratio, counts: SetCounts) -> float | None:
        values, weights = self.per_unit(metric, counts)
        return float(np.average(values, weights=weights)) if len(values) else None

    def value_at(self, mean_loss: float, metric: Ratio, counts: SetCounts) -> float | None:
        return self.value(metric, counts)

    def miss_costs(self, perfect: SetCounts) -> Floats:
        assert perfect.units is not None
        if self.is_pooled:
            return super().miss_costs(perfect.by_unit())[perfect.units]
        counted = self._units_of_counted_rows(METRICS["recall"], perfect)
        sizes = np.bincount(counted, minlength=perfect.units.max() + 1)[perfect.units]
        return np.asarray(super().miss_costs(perfect) / np.maximum(sizes, self.cap))

    def recall_from(self, total_losses: Floats, least: float, perfect: SetCounts) -> Floats:
        values, weights = self.per_unit(METRICS["recall"], perfect)
        return np.asarray((values @ weights - (total_losses - least)) / weights.sum())

    def set_size(self, counts: SetCounts) -> float:
        assert counts.units is not None
        sizes = np.bincount(counts.units)
        means = counts.by_unit().predicted / sizes
        return float(np.average(means, weights=np.minimum(sizes, self.cap)))

    def _units_of_counted_rows(self, metric: Ratio, counts: SetCounts) -> Ints:
        assert counts.units is not None
        if not self.skips_empty_rows:
            return counts.units
        return np.asarray(counts.units[~np.isnan(metric.values(counts.cells))])

    def qualified(self, subject: str, metric: str, nouns: Nouns) -> str:
        mean = super().qualified(
            subject, metric, nouns if subject == COVERAGE else self._measured(nouns)
        )
        pooled = f"its {nouns.row}s pooled and " * self.is_pooled
        return f"{mean}, with {pooled}{self._weighing(nouns)},"

    def judged(self, metric: str, nouns: Nouns) -> str:
        judged = super().judged(metric, self._measured(nouns))
        if self.is_pooled:
            return f"{judged}, with each {self.units}'s {nouns.row}s pooled"
        return f"{judged}, with {self._weighing(nouns)}"

    def averaging(self, nouns: Nouns) -> str:
        return f"with {self._weighing(nouns)}"

    def assumptions(self, nouns: Nouns) -> list[str]:
        whole = f"All of a unit's {nouns.row}s are here."
        return [whole, *super().assumptions(self._measured(nouns))]

    def _measured(self, nouns: Nouns) -> Nouns:
        """Name what has a metric of its own."""
        return nouns._replace(row="unit") if self.is_pooled else nouns

    def _weighing(self, nouns: Nouns) -> str:
        weight = f"counting for at most {self.cap:,} {nouns.row}s"
        return f"each {self.units} {weight if self.cap > 1 else 'weighing the same'}"


def in_units(design: SetDesign, name: str, cap: Any, *, is_pooled: bool) -> UnitMean:
    """Return the design for the same rows in units, which the column ``name`` gives."""
    if cap is not None and is_pooled:
        raise InputError(
            "With units, only an average by row takes a cap: otherwise each unit is pooled and "
            "weighs the same. Leave the cap out."
        )
    fields: dict[str, Any] = {"units": name or "unit"}
    fields |= {key: value for key, value in vars(design).items() if key not in ("kind", "most")}
    fields |= {"is_pooled": True, "cap": 1} if is_pooled else {}
    return UnitMean(**fields if cap is None else fields | {"cap": whole_cap(cap)})


def whole_cap(cap: Any) -> int:
    cap = int(cap) if isinstance(cap, float) and cap.is_integer() else cap
    return validate.whole(cap, "cap", least=1, most=2**31 - 1)


def unit_numbers(units: Any) -> Ints | None:
    """Check a column of units. Its length is checked once the rows have been counted."""
    if units is None:
        return None
    column = as_column(units, "units")
    return as_units(column, np.ones(len(column), dtype=bool))
