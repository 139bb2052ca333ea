"""Rows with one score that stand for the population in a backtest."""

from collections.abc import Sequence
from dataclasses import dataclass, replace

import numpy as np

from guardband._core.requirements import Goal
from guardband._core.types import Floats
from guardband._evidence.designs.random_rows import RandomRows
from guardband._evidence.rows import ScoredRows
from guardband._evidence.staircase import Staircase
from guardband._evidence.tally import tally_rows
from guardband._explain.scores import estimates_at, naive_threshold
from guardband._methods.choice import test_tally
from guardband._methods.crc import Crc
from guardband._methods.spec import ScoreSpec
from guardband._pipeline.task import Population


@dataclass
class ScorePopulation(Population):
    rows: ScoredRows  # on the internal scale
    spec: ScoreSpec
    plain_goals: Sequence[Goal]  # as they would be tested with no design, if they can be

    def __post_init__(self) -> None:
        self._tally = self.spec.split_at_rates(self.rows.tally())
        self.size = self.spec.sample(self._tally).size

    def calibrate(self, size: int, rng: np.random.Generator) -> dict[str, float | None]:
        spec, (goal,) = self.spec, self.spec.goals
        drawn = spec.design.resample(self.rows, size, rng)
        result = test_tally(spec, drawn.tally())
        thresholds = {"naive": naive_threshold(spec, result.tally, result.sample)[1]}
        if spec.design != RandomRows() and self.plain_goals and not goal.is_of_units:
            ignoring = replace(spec, design=RandomRows(), goals=self.plain_goals)
            thresholds["ignored"] = test_tally(
                ignoring, tally_rows(drawn.labels, drawn.scores)
            ).chosen
        elif (goal.requirement.metric, goal.requirement.direction) == ("recall", ">="):
            thresholds["CRC"] = _by_crc(drawn.scores[drawn.labels], goal.alpha)
        return thresholds | {"RCPS" if goal.monotone else "LTT": result.chosen}

    def metric_at(self, thresholds: Floats) -> list[float | None]:
        sample = self.spec.sample(self._tally.exact_at(thresholds))
        metrics = {"metric": self.spec.goals[0].metric}
        return [estimates_at(sample, t, metrics).get("metric") for t in thresholds.tolist()]


def _by_crc(positive_scores: Floats, alpha: float) -> float | None:
    """Each positive is a row whose loss goes from 0 to 1 as the threshold passes its score."""
    size = len(positive_scores)
    if not size:
        return None
    missed = np.ones(size, dtype=np.intp)
    stairs = Staircase.from_misses(
        positive_scores, np.arange(size), missed, np.zeros(size), np.ones(size)
    )
    return stairs.threshold(min(Crc().last_passing(stairs, alpha), stairs.steps - 1))
