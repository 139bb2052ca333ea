"""Procedures that hold the family-wise error rate at δ, whatever the dependence."""

from collections.abc import Sequence
from dataclasses import dataclass

import numpy as np

from guardband._core.types import Bools, Floats

PROCEDURES = ("holm", "bonferroni", "fixed_sequence")


@dataclass(frozen=True)
class Procedure:
    """One of `PROCEDURES`. A fixed sequence tests upward from each of ``starts``."""

    name: str
    starts: Sequence[int] = (0,)

    def first_level(self, size: int, delta: float) -> float:
        """Return the level that the first of ``size`` hypotheses must meet."""
        return delta / (len(self.starts) if self.name == "fixed_sequence" else size)

    def certify(self, p_values: Floats, delta: float) -> Bools:
        """Return which hypotheses are rejected, and so which candidates are certified."""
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


FIXED_SEQUENCE = Procedure("fixed_sequence")
