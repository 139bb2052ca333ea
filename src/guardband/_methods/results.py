"""What a method returns, and how it tells a planner the sample size that it needs."""

from abc import ABC, abstractmethod
from dataclasses import dataclass
from typing import Any

from guardband._core.requirements import Goal
from guardband._core.types import Array, Bools
from guardband._evidence.score_sample import ScoreSample
from guardband._evidence.staircase import Staircase
from guardband._evidence.tally import Tally
from guardband._methods.spec import ScoreSpec


@dataclass(frozen=True, kw_only=True)
class Result:
    """The candidates, which of them are certified, and the one chosen, or None."""

    method: str
    candidates: Array
    certified: Bools
    chosen: Any
    set_aside: int = 0  # rows that only planned the tests
    p_value: float | None = None
    level: float | None = None  # that the first test had, under Learn Then Test
    stairs: Staircase | None = None  # if the candidates are the steps of a monotone loss
    other_side: tuple[float, ...] | None = None  # any threshold for the same rows, as in triage

    def with_sample(self, tally: Tally, sample: ScoreSample) -> "ScoreResult":
        return ScoreResult(**vars(self), tally=tally, sample=sample)


@dataclass(frozen=True, kw_only=True)
class ScoreResult(Result):
    """A result with its rows, whose bins are split as far as the method needed."""

    tally: Tally
    sample: ScoreSample


@dataclass(frozen=True)
class SampleSizeNeed:
    """The sample size that a method needs for one goal. Only forecasts use it."""

    level: float  # about the level that the deciding test has
    fewest: int  # rows that count toward the goal, with no miss, among those that test it
    tested_share: float = 1.0  # of the rows


@dataclass(frozen=True)
class ScoreMethod(ABC):
    """A method that certifies a threshold from counts by score."""

    spec: ScoreSpec
    totals: tuple[int, int]  # the numbers of positives and negatives

    @abstractmethod
    def run(self, tally: Tally) -> ScoreResult: ...

    @abstractmethod
    def need(self, goal: Goal) -> SampleSizeNeed: ...

    @property
    def delta(self) -> float:
        return self.spec.budget.level

    @property
    def rows(self) -> int:
        return sum(self.totals)
