"""What is asked of one score a row: everything that is fixed before the rows are seen."""

from collections.abc import Sequence
from dataclasses import dataclass, field, replace
from functools import cached_property

from guardband._base.types import Scalar
from guardband._data.bins import Tally
from guardband._data.design import Design, RandomRows
from guardband._data.evidence import Counts
from guardband._data.requirements import Goal, Objective
from guardband._data.weighing import Weighing
from guardband._routes import choice
from guardband._routes.learn_then_test import Grid
from guardband._routes.results import TallyResult, TallyRoute
from guardband.tables._ratio import Linear


@dataclass(frozen=True)
class Question:
    goals: Sequence[Goal]
    budget: choice.Budget
    objective: Objective
    seed: int
    grid: Grid | None = None
    design: Design = field(default_factory=RandomRows)
    lower_is_positive: bool = False

    @cached_property
    def weighing(self) -> Weighing | None:
        """None where every row is a hit or a miss of one weight, so that counts are binomial."""
        weighing = Weighing.of(self.design, lower_is_positive=self.lower_is_positive)
        has_cost = any(isinstance(goal.tested, Linear) for goal in self.goals)
        return weighing if has_cost or weighing != Weighing() else None

    def for_group(self, name: Scalar | None) -> "Question":
        design = self.design.for_group(name)
        return self if design is self.design else replace(self, design=design)

    def route(self, totals: tuple[int, int]) -> TallyRoute:
        if self.weighing is not None:
            level, rows = self.budget.level, sum(totals)
            return choice.under_design(self.goals, level, rows, self.grid, self.weighing)
        return choice.for_counts(self.goals, self.budget.level, totals, self.grid)

    def test(self, tally: Tally) -> TallyResult:
        """Run the route and nothing else, as simulations do."""
        counts = Counts(tally, self.goals, self.objective, self.seed)
        return self.route(tally.bins.totals).on_counts(counts)
