"""What a route returns, and what it tells a planner that it needs."""

from dataclasses import dataclass
from typing import Any, Protocol

from guardband._base.types import Array, Bools
from guardband._data.bins import Tally
from guardband._data.evidence import Counts
from guardband._data.misses import Staircase
from guardband._data.requirements import Goal
from guardband._data.weighing import Weighed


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


@dataclass(frozen=True, kw_only=True)
class TallyResult(Result):
    """With the tally, split as far as the route needed."""

    tally: Tally
    units: Weighed | None = None  # the same under a design


@dataclass(frozen=True, kw_only=True)
class StepResult(Result):
    """With the staircase of losses, whose steps are the candidates."""

    stairs: Staircase


@dataclass(frozen=True)
class Demand:
    """What a route asks of one goal. It serves estimates, never a test."""

    level: float  # about the level that the deciding test has
    fewest: int  # rows that count toward the goal, with no miss, among those that test it
    tested_share: float = 1.0  # of the rows


class TallyRoute(Protocol):
    """A way from counts by score to a certified threshold."""

    def on_counts(self, counts: Counts) -> TallyResult: ...

    def demand(self, goal: Goal, rows: int) -> Demand: ...
