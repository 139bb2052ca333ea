"""The rows that a study chose from a pool, and the whole units that later check its promise."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass, replace
from typing import Any, TypeVar

import numpy as np

from guardband._core.errors import InputError
from guardband._core.requirements import Goal
from guardband._core.vocabulary import Nouns
from guardband._evidence.designs.base import Decided, UnitTables
from guardband._evidence.designs.random_rows import RandomRows
from guardband._evidence.designs.units import UnitDesign
from guardband._evidence.outcomes import NewLosses
from guardband._evidence.rows import ScoredRows
from guardband._evidence.score_sample import ScoreSample, WeightLimits
from guardband._evidence.tally import SortedRows, Tally
from guardband.tables import Table

_Rows = TypeVar("_Rows", ScoredRows, SortedRows)


@dataclass(frozen=True, kw_only=True)
class ChosenRows(RandomRows):
    """The rows that test are a random sample of the pool, labelled from one end of its ranking."""

    kind: str = "chosen_rows"
    budget: int

    mirrors_population = False

    def independent_draws(self, nouns: Nouns) -> str:
        return super().independent_draws(nouns) if self.units else f"The pool's {nouns.row}s"


@dataclass(frozen=True, kw_only=True)
class ChosenUnits(ChosenRows):
    """The study chose among one random row of each unit. See "A study" in docs/mathematics.md."""

    kind: str = "chosen_units"
    units: str = "unit"

    def for_new_rows(self, declared: Mapping[str, Any]) -> "EqualUnits":
        """Return the design that measures the same quantity, given what is declared of new rows."""
        for option, value in declared.items():
            if option != "units" and value is not None:
                raise InputError(
                    f"In this certificate each {self.units} weighs the same, so {option} cannot "
                    "be used. Leave it out, and give whole units with every row labelled."
                )
        return EqualUnits(units=self.units)

    def qualified(self, subject: str, metric: str, nouns: Nouns) -> str:
        return EqualUnits(units=self.units).qualified(subject, metric, nouns)

    def averaging(self, nouns: Nouns) -> str:
        return f"one {nouns.row} of each {self.units}"

    def assumptions(self, nouns: Nouns) -> list[str]:
        return [f"All of a unit's {nouns.row}s are in the pool. One was drawn to stand for it."]


@dataclass(frozen=True, kw_only=True)
class EqualUnits(UnitDesign):
    """Whole units, whose rows each weigh 1/size. So no unit exceeds a cap of 1.

    In a group, a unit's size is the number of its rows in that group.
    """

    kind: str = "equal_units"
    cap: float = 1.0

    declared_by = ("units",)
    sets_weights = True
    groups_add_up = False
    can_be_sampled = False

    def sample(self, tally: Tally, limits: WeightLimits) -> ScoreSample:
        assert tally.sorted_rows is not None
        return super().sample(replace(tally, sorted_rows=_weighted(tally.sorted_rows)), limits)

    def unit_tables(
        self, rows: ScoredRows, limits: WeightLimits, rules: Sequence[Decided]
    ) -> list[UnitTables]:
        return super().unit_tables(_weighted(rows), limits, rules)

    def new_losses(
        self, rows: ScoredRows, limits: WeightLimits, rule: Decided, goal: Goal
    ) -> NewLosses:
        return super().new_losses(_weighted(rows), limits, rule, goal)

    def qualified(self, subject: str, metric: str, nouns: Nouns) -> str:
        return (
            f"{subject}, with each {self.units} weighing the same, shared among its {nouns.row}s,"
        )

    def table_note(self, table: Table, nouns: Nouns, *, is_adjusted: bool) -> str:
        return f"The cells count units, each divided equally among its {nouns.row}s."


def _weighted(rows: _Rows) -> _Rows:
    assert rows.units is not None
    _, unit, sizes = np.unique(rows.units, return_inverse=True, return_counts=True)
    return replace(rows, weights=1 / sizes[unit])
