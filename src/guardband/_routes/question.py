"""What is asked of one score a row: everything that is fixed before the rows are seen."""

from collections.abc import Sequence
from dataclasses import dataclass

from guardband._data.bins import Tally
from guardband._data.evidence import Counts
from guardband._data.requirements import Goal, Objective
from guardband._routes import choice
from guardband._routes.learn_then_test import Grid
from guardband._routes.results import TallyResult, TallyRoute


@dataclass(frozen=True)
class Question:
    goals: Sequence[Goal]
    budget: choice.Budget
    objective: Objective
    seed: int
    grid: Grid | None = None

    def route(self, totals: tuple[int, int]) -> TallyRoute:
        return choice.for_counts(self.goals, self.budget.level, totals, self.grid)

    def test(self, tally: Tally) -> TallyResult:
        """Run the route and nothing else, as simulations do."""
        counts = Counts(tally, self.goals, self.objective, self.seed)
        return self.route(tally.bins.totals).on_counts(counts)
