"""Why nothing was certified, for any task: from how each goal fares at each candidate."""

from collections.abc import Callable, Sequence
from dataclasses import dataclass
from typing import NamedTuple

import numpy as np

from guardband._certificate.contents import Cause
from guardband._core.errors import count
from guardband._core.types import Bools
from guardband._stats.power import roughly

HINT_CHANCE = 0.8  # of a certificate, which a refusal's hint aims for
RANGE_ERRORS = 1.645  # standard errors on each side, for the range of a hint


class Refusal(NamedTuple):
    cause: Cause
    reason: str


@dataclass(frozen=True)
class RowsNeeded:
    """The rows to label for some chance, with a range. None means that no number would do."""

    rows: int | None
    low: int | None = None
    high: int | None = None
    chances: tuple[tuple[int, float], ...] = ()  # at some other numbers of rows


@dataclass(frozen=True)
class GoalStatus:
    """One goal at each of some candidates."""

    requirement: str
    # Where the goal's opposite test shows it to be missed. A good candidate is one fixed
    # candidate, so refuting them all errs no more often than refuting that one.
    refuted: Callable[[], Bools]
    looks_fine: Bools
    counted: int  # the most rows that could count toward it
    fewest: int  # that its test needs, even with no error
    counted_noun: str


@dataclass(frozen=True)
class Diagnosis:
    goals: Sequence[GoalStatus]
    row: str = "row"
    candidate: str = "candidate"

    def too_weak(self, requirement: str, among: str = "", detail: str = "") -> Refusal:
        return Refusal(
            "weak_model",
            f"The model is too weak: these {self.row}s show that no {self.candidate}{among} meets "
            f"{requirement}. {detail}Improve the model or ask for less.",
        )

    def one_goal_refuted(self) -> Refusal | None:
        refuted = (goal.requirement for goal in self.goals if goal.refuted().all())
        return next(map(self.too_weak, refuted), None)

    def conflict(self, detail: Callable[[], str] = str) -> Refusal | None:
        if len(self.goals) == 1 or not self.all_refuted:
            return None
        return Refusal(
            "conflict",
            f"The requirements conflict: these {self.row}s show that no {self.candidate} meets "
            f"them all. {detail()}Relax one of them, or improve the model.",
        )

    @property
    def all_refuted(self) -> bool:
        return bool(np.any([goal.refuted() for goal in self.goals], axis=0).all())

    def undecided(self) -> Refusal:
        """Say how things stand, where more rows may or may not help."""
        rows, candidate = f"{self.row}s", self.candidate
        for goal in self.goals:
            if goal.counted < goal.fewest:
                return Refusal(
                    "too_few_rows",
                    f"Too few {rows}: {goal.requirement} needs at least "
                    f"{count(goal.fewest, goal.counted_noun)} even with no error, and these "
                    f"{rows} can give {goal.counted:,}.",
                )
        if np.all([goal.looks_fine for goal in self.goals], axis=0).any():
            return Refusal(
                "too_few_rows",
                f"A {candidate} looks fine on these {rows}, but by too little to prove it with so "
                "few.",
            )
        if all(goal.looks_fine.any() for goal in self.goals):
            return Refusal(
                "conflict",
                f"The requirements may conflict: each looks fine at some {candidate}, but not all "
                "at one.",
            )
        return Refusal(
            "too_few_rows",
            f"No {candidate} looks fine on these {rows}, but they are too few to show that none "
            "is.",
        )


def describe_total(needed: RowsNeeded, have: int, noun: str) -> str:
    """Say how many rows or units in all would give a fair chance."""
    if needed.low is None:
        return f"They cannot tell yet whether more {noun}s would help."
    low = roughly(max(needed.low, have))
    span = f"{low:,} labelled {noun}s or more in all, with no upper end"
    if needed.high is not None:
        span = f"from {low:,} to {roughly(max(needed.high, 2 * low)):,} labelled {noun}s in all"
    return f"Drawn in the same way, an 80% chance to certify takes {span} (an estimate)."


def describe_further(needed: RowsNeeded) -> str:
    """Say how many further rows would give a fair chance."""
    if needed.low is None:
        return "They cannot tell yet whether more would help."
    span = f"from {roughly(needed.low):,} "
    span += "up, with no upper end" if needed.high is None else f"to {roughly(needed.high):,}"
    if needed.rows is None:
        return (
            "They cannot tell yet whether the target is within reach. An 80% chance to certify "
            f"would take further labelled rows, {span} (an estimate)."
        )
    return (
        f"Roughly {roughly(needed.rows):,} more labelled rows would give an 80% chance, if the "
        f"target is within reach (an estimate, with a range {span})."
    )
