"""What Learn Then Test, curves and diagnoses need from the rows, whatever the task."""

from collections.abc import Iterable, Mapping
from dataclasses import dataclass, field
from typing import Any, Protocol

import numpy as np

from guardband._core.requirements import Goal
from guardband._core.scale import HalfType
from guardband._core.types import Array, Bools, Floats, Scalar
from guardband._stats import binomial

MOST_SUGGESTED = 200  # thresholds that a pilot proposes


@dataclass(frozen=True, kw_only=True)
class CheckedInput:
    """What a task has read. A subclass holds the data; these fields say how it was read."""

    settings: Mapping[str, Scalar | None] = field(default_factory=dict)
    notes: tuple[str, ...] = ()
    classes: tuple[Scalar, ...] = ()  # the names of the score columns, where they matter
    half_type: HalfType | None = None
    blank_is_negative: bool = False  # rows with no score were counted, as never flagged


class Evidence(Protocol):
    """Independent rows, as they bear on all the goals at any candidates."""

    @property
    def rows(self) -> int: ...

    def p_values(self, candidates: Array, level: float) -> Iterable[float]:
        """Return each candidate's largest p-value over the goals, to be compared with ``level``.

        One that is below the level may be overstated, as long as it stays below.
        """

    def p_value(self, candidate: Any, level: float) -> float:
        """Return the p-value of one candidate, not overstated."""

    def backstops(self, candidates: Array, level: float) -> Iterable[float]:
        """Return p-values as `p_values` does, from a test that makes no random draw."""

    def margins(self, candidates: Array) -> Floats:
        """Estimate by how many standard errors each candidate meets its worst goal, for ranking."""

    def usefulness(self, candidates: Array) -> Floats | None:
        """Return the objective at each candidate, or None if these rows do not measure it."""

    def best(self, candidates: Array, allowed: Bools) -> int | None:
        """Return the position of the allowed candidate to choose."""

    def suggested(self) -> Array:
        """Propose candidates worth testing, from these rows alone. Thresholds come sorted."""

    def split(self) -> tuple["Evidence", "Evidence"]:
        """Draw a random pilot share of the rows, and return it with the rest."""


@dataclass(frozen=True)
class GoalSummary:
    """One goal at some candidates. Curves are drawn from it; no test uses it."""

    alpha: float
    values: Floats  # of the metric
    risks: Floats  # the mean loss, which the goal limits to α
    bounds: Floats  # upper bounds on the risk, each for one candidate fixed beforehand
    looks_fine: Bools


def looks_fine(hits: Array, misses: Array, alpha: float) -> Bools:
    """Whether the target is met on these rows, which proves nothing."""
    return np.asarray((hits > 0) & (misses <= alpha * (1 + 1e-14) * (hits + misses)))


def summarize_counts(
    goal: Goal, hits: Array, misses: Array, level: float, bounds: Floats | None = None
) -> GoalSummary:
    """Summarize a goal from its hits and misses. By default the bounds are Clopper-Pearson's."""
    is_floor = goal.requirement.direction == ">="
    return GoalSummary(
        goal.alpha,
        values=goal.metric.of_counts(*((hits, misses) if is_floor else (misses, hits))),
        risks=1 - goal.tested.of_counts(hits, misses),
        bounds=binomial.upper_bound(misses, hits + misses, level) if bounds is None else bounds,
        looks_fine=looks_fine(hits, misses, goal.alpha),
    )


def refuted_by_counts(goal: Goal, hits: Array, misses: Array, level: float) -> Bools:
    """Where the exact binomial test, turned round, shows that the goal is missed."""
    refuted = misses > goal.alpha * (hits + misses)
    p = binomial.p_value(hits[refuted], (hits + misses)[refuted], 1 - goal.alpha)
    refuted[refuted] = p <= level
    return np.asarray(refuted)
