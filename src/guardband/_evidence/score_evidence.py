"""The `Evidence` that rows with one score give under any design. Its candidates are thresholds."""

from collections.abc import Iterable, Sequence
from dataclasses import dataclass, replace

import numpy as np

from guardband._core.requirements import Goal, Objective
from guardband._core.types import Array, Bools, Floats
from guardband._evidence.score_sample import ScoreSample
from guardband._stats.seeding import Key


@dataclass(frozen=True)
class ScoreEvidence:
    sample: ScoreSample
    goals: Sequence[Goal]
    objective: Objective
    key: Key  # seeds every draw
    whole: ScoreSample | None = None  # all the rows, if these are a share of them

    @property
    def rows(self) -> int:
        return self.sample.size

    def p_values(self, candidates: Array, level: float) -> Iterable[float]:
        return self.sample.p_values(self.goals, candidates, level)

    def p_value(self, candidate: float, level: float) -> float:
        return float(max(self.p_values(np.array([candidate]), 0.0)))

    def backstops(self, candidates: Array, level: float) -> Iterable[float]:
        return self.p_values(candidates, level)

    def margins(self, candidates: Array) -> Floats:
        """Return each candidate's least margin. A pilot predicts those of the rows that test."""
        testing_size = None if self.whole is None else self.whole.size - self.rows
        by_goal = [self.sample.margins(goal, candidates, testing_size) for goal in self.goals]
        return np.asarray(np.min(by_goal, axis=0))

    def usefulness(self, candidates: Array) -> Floats:
        return self.objective.values(self.sample.weighted.cells_at(candidates))

    def best(self, candidates: Array, allowed: Bools) -> int | None:
        """Choose on all the rows, the pilot's too, as all certified candidates hold at once."""
        cells = (self.whole or self.sample).weighted.cells_at(candidates)
        return self.objective.best_of(cells, allowed)

    def suggested(self) -> Floats:
        return self.sample.suggested(self.goals)

    def split(self) -> tuple["ScoreEvidence", "ScoreEvidence"]:
        pilot, rest = self.sample.split(self.key)
        part = replace(self, whole=self.sample)
        return replace(part, sample=pilot), replace(part, sample=rest)
