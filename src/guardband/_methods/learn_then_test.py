"""Test candidates that were fixed beforehand. See "Learn Then Test" in docs/mathematics.md."""

from collections.abc import Iterable
from dataclasses import dataclass

import numpy as np

from guardband._core.requirements import Goal
from guardband._core.types import Floats
from guardband._core.vocabulary import MethodInfo
from guardband._evidence.evidence import Evidence
from guardband._evidence.tally import Tally
from guardband._methods.grid import Grid
from guardband._methods.results import Result, SampleSizeNeed, ScoreMethod, ScoreResult
from guardband._stats import bounds
from guardband._stats.fwer import FIXED_SEQUENCE

METHOD = MethodInfo(
    "ltt",
    "Learn Then Test",
    tests_few_candidates=True,
    published_in="Angelopoulos, Bates, Candès, Jordan and Lei (2021)",
)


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
        p = self._collect(p_values)
        certified = self.grid.procedure.certify(p, self.delta)
        best = evidence.best(candidates, certified)
        chosen = None if best is None else candidates[best].item()
        return Result(
            method=METHOD.name,
            candidates=candidates,
            certified=certified,
            chosen=chosen,
            level=self.level,
            p_value=float(p.min()) if best is None else evidence.p_value(chosen, self.level),
        )

    def _collect(self, p_values: Iterable[float]) -> Floats:
        """Compute p-values one by one. Those after a single fixed sequence stops are left at 1."""
        collected = np.ones(len(self.grid.candidates))
        for index, p in enumerate(p_values):
            collected[index] = p
            if p > self.delta and self.grid.procedure == FIXED_SEQUENCE:
                break
        return collected


class GivenThresholds(ScoreMethod):
    """Learn Then Test on the caller's thresholds."""

    def run(self, tally: Tally) -> ScoreResult:
        tally = tally.exact_at(self._test.grid.candidates)
        evidence = self.spec.evidence(tally)
        return self._test.run(evidence).with_sample(tally, evidence.sample)

    def need(self, goal: Goal) -> SampleSizeNeed:
        level, bound = self._test.level, self.spec.bound or "binomial"
        return SampleSizeNeed(level, bounds.rows_needed(goal.alpha_with_no_miss, level, bound))

    @property
    def _test(self) -> LearnThenTest:
        assert self.spec.grid is not None
        return LearnThenTest(self.spec.grid, self.delta)
