"""From a tally of one score a row to a certificate. Every task with such scores builds on this."""

from collections.abc import Sequence
from dataclasses import dataclass
from typing import Any

from guardband._base.options import confidence_of
from guardband._base.types import Scalar
from guardband._certificate.rules import Rule
from guardband._certificate.vocabulary import VOCABULARIES, Task
from guardband._data.bins import Tally
from guardband._data.design import RandomRows
from guardband._data.evidence import Counts
from guardband._data.requirements import Goal, Objective
from guardband._explain import counts as explain
from guardband._explain.reasons import diagnose
from guardband._result import Certificate
from guardband._routes import choice
from guardband._routes.learn_then_test import Grid
from guardband._routes.results import TallyResult, TallyRoute


@dataclass(frozen=True)
class Question:
    """Everything that is fixed before the rows are seen."""

    goals: Sequence[Goal]
    delta: float
    objective: Objective
    seed: int
    grid: Grid | None = None
    task: Task = "binary"

    def route(self, totals: tuple[int, int]) -> TallyRoute:
        return choice.for_counts(self.goals, self.delta, totals, self.grid)

    def test(self, tally: Tally) -> TallyResult:
        """Run the route and nothing else, as simulations do."""
        counts = Counts(tally, self.goals, self.objective, self.seed)
        return self.route(tally.bins.totals).on_counts(counts)

    def certificate(
        self,
        result: TallyResult,
        rule: Rule,
        settings: dict[str, Scalar | None],
        points: int = explain.CURVE_POINTS,
        **fields: Any,
    ) -> Certificate:
        """The result with all that explains it. ``rule`` must hold the chosen threshold."""
        words = VOCABULARIES[self.task]
        bins, naive = explain.naive(result.tally, self.goals, self.objective)
        if result.chosen is None and "cause" not in fields:
            route = self.route(bins.totals)
            fields["cause"], fields["reason"] = diagnose(bins, self.goals, route, self.grid, words)
        settings = {"maximize": self.objective.name, **settings}
        if self.grid is not None:
            settings |= {"bound": self.grid.bound, "fwer": self.grid.procedure.name}
            fields["candidates"] = tuple(result.candidates[result.certified].tolist())
        metrics = {goal.requirement.metric: goal.metric for goal in self.goals}
        metrics |= {name: words.metrics[name] for name in words.usual_metrics}
        metrics |= {self.objective.name: self.objective.ratio}
        first_two = dict(list(metrics.items())[:2])
        table = explain.table_at(bins, result.chosen)
        positives, negatives = bins.totals
        return Certificate(
            certified=result.chosen is not None,
            threshold=result.chosen,
            rule=rule,
            task=self.task,
            requirements=tuple(goal.requirement for goal in self.goals),
            confidence=confidence_of(self.delta),
            design=RandomRows(),
            method=result.method,
            seed=self.seed,
            settings=settings,
            counts={
                "rows": positives + negatives,
                "positives": positives,
                "set_aside": result.set_aside,
            },
            score_range=(float(bins.low[-1]), float(bins.high[0])),
            fingerprint=result.tally.fingerprint,
            p_value=result.p_value,
            table=table,
            estimates=explain.estimates(table, metrics),
            naive_threshold=naive,
            naive_estimates=explain.estimates(explain.table_at(bins, naive), first_two),
            curve=explain.curve(bins, result, naive, self.goals, self.delta, points),
            **fields,
        )
