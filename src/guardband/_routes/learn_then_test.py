"""Candidates fixed beforehand. The argument is "Learn Then Test" in docs/mathematics.md."""

from collections.abc import Iterable
from dataclasses import dataclass, replace

import numpy as np

from guardband._base.types import Array, Floats
from guardband._data.evidence import Counts, Evidence
from guardband._data.requirements import Goal
from guardband._routes.results import Demand, Result, TallyResult
from guardband._stats import bounds
from guardband._stats.fwer import FIXED_SEQUENCE, Procedure


@dataclass(frozen=True)
class Grid:
    """Candidates that were fixed without the rows that test them, and how they are tested."""

    candidates: Array
    procedure: Procedure
    bound: str = "binomial"  # for counts; unit losses bring their own


@dataclass(frozen=True)
class LearnThenTest:
    grid: Grid
    delta: float

    @property
    def level(self) -> float:
        return self.grid.procedure.first_level(len(self.grid.candidates), self.delta)

    def run(self, evidence: Evidence, backstop: Evidence | None = None) -> Result:
        """Test on ``evidence``. A candidate must also pass on ``backstop``, if that is given."""
        candidates = self.grid.candidates
        p_values = evidence.p_values(candidates, self.level)
        if backstop is not None:
            p_values = map(max, p_values, backstop.backstops(candidates, self.level))
        p = self._collected(p_values)
        certified = self.grid.procedure.certify(p, self.delta)
        best = evidence.best(candidates, certified)
        chosen = None if best is None else candidates[best].item()
        return Result(
            method="ltt",
            candidates=candidates,
            certified=certified,
            chosen=chosen,
            level=self.level,
            p_value=float(p.min()) if best is None else evidence.p_value(chosen, self.level),
        )

    def on_counts(self, counts: Counts) -> TallyResult:
        tally = counts.tally.exact_at(self.grid.candidates)
        result = self.run(replace(counts, tally=tally, bound=self.grid.bound))
        return TallyResult(**vars(result), tally=tally)

    def demand(self, goal: Goal, rows: int) -> Demand:
        return Demand(self.level, bounds.rows_needed(goal.alpha, self.level, self.grid.bound))

    def _collected(self, p_values: Iterable[float]) -> Floats:
        """They are worked out one by one, so those after a single sequence stops are left at 1."""
        collected = np.ones(len(self.grid.candidates))
        for index, p in enumerate(p_values):
            collected[index] = p
            if p > self.delta and self.grid.procedure == FIXED_SEQUENCE:
                break
        return collected
