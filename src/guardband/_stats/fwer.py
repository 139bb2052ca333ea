"""Procedures that hold the family-wise error rate at δ, whatever the dependence."""

from collections.abc import Sequence
from dataclasses import dataclass

import numpy as np

from guardband._base.types import Bools, Floats, Ints

PROCEDURES = ("holm", "bonferroni", "fixed_sequence")


@dataclass(frozen=True)
class Procedure:
    """One of `PROCEDURES`. A fixed sequence walks upward from each of ``starts``."""

    name: str
    starts: Sequence[int] = (0,)

    def first_level(self, size: int, delta: float) -> float:
        """The level that the first of ``size`` hypotheses must meet."""
        return delta / (len(self.starts) if self.name == "fixed_sequence" else size)

    def certify(self, p_values: Floats, delta: float) -> Bools:
        """Which hypotheses are rejected, and their candidates thereby certified."""
        size = len(p_values)
        if self.name == "bonferroni":
            return p_values <= delta / size
        certified = np.zeros(size, dtype=bool)
        if self.name == "holm":
            order = np.argsort(p_values, kind="stable")
            levels = delta / np.arange(size, 0, -1)
            certified[order] = np.logical_and.accumulate(p_values[order] <= levels)
            return certified
        passes = p_values <= self.first_level(size, delta)
        for start in self.starts:
            certified[start:] |= np.logical_and.accumulate(passes[start:])
        return certified


def threshold_order(margins: Floats, objective: Floats) -> Ints:
    """An order in which to test sorted thresholds, from what a pilot showed of each.

    It starts at the safest, moves one by one to the most useful, and ends with the rest.
    """
    start = int(margins.argmax())
    useful = np.flatnonzero(objective >= objective.max())
    end = int(useful[np.abs(useful - start).argmin()])
    path = np.arange(start, end + 1) if end >= start else np.arange(start, end - 1, -1)
    rest = np.argsort(-margins, kind="stable")
    return np.concatenate([path, rest[(rest < path.min()) | (rest > path.max())]])
