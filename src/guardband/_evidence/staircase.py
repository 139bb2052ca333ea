"""A monotone loss of every row at every threshold, as a staircase over the scores."""

from collections.abc import Callable
from dataclasses import dataclass
from functools import cached_property
from typing import Any, TypeAlias

import numpy as np

from guardband._core.decimals import just_below
from guardband._core.types import Bools, Floats, Ints

StaircaseTest: TypeAlias = Callable[["Staircase"], int]  # gives the last state that passes, or −1


@dataclass(frozen=True)
class Staircase:
    """Row losses that rise from ``base`` in steps. State j has taken the first j steps.

    Step j is at ``scores[j]``: the thresholds above it miss ``missed[k]`` more labels of the row
    ``rows[k]``, for k in ``edges[j]:edges[j + 1]``. A coarse step merges several whose order is
    unknown, and stands at the lower edge of their bin. With ``units``, the losses and their
    ``base`` are those of units, and a row's misses add to the loss at its position there.
    """

    scores: Floats
    base: Floats
    costs: Floats  # what one missed label adds to each row's loss
    rows: Ints
    missed: Ints
    edges: Ints
    coarse: Bools
    units: Ints | None = None

    @classmethod
    def from_misses(
        cls, scores: Floats, rows: Ints, missed: Ints, base: Floats, costs: Floats
    ) -> "Staircase":
        """Build it from labels in any order, each missed by the thresholds above its score."""
        order = np.argsort(scores)
        scores = scores[order]
        starts = np.flatnonzero(np.append(True, scores[1:] != scores[:-1]))
        edges, coarse = np.append(starts, len(scores)), np.zeros(len(starts), dtype=bool)
        steps = scores[starts].astype(np.float64)
        return cls(steps, base, costs, rows[order], missed[order], edges, coarse)

    @property
    def steps(self) -> int:
        return len(self.scores)

    def losses(self, state: int) -> Floats:
        """Return each row's loss. Misses are counted first, so equal losses are equal floats."""
        at, missed = self._last_state
        between = slice(*sorted((self.edges[at], self.edges[state])))
        change = np.bincount(self.rows[between], self.missed[between], len(self.costs))
        missed = missed + change if state >= at else missed - change
        self._last_state[:] = state, missed
        added = missed * self.costs
        if self.units is not None:
            added = np.bincount(self.units, added, len(self.base))
        return np.asarray(np.minimum(self.base + added, 1.0))

    def total(self, state: int) -> float:
        """Return the sum of the losses, added pairwise so that an exact tie survives."""
        return float(self.base.sum() + self._increments[: self.edges[state]].sum())

    @cached_property
    def totals(self) -> Floats:
        """Return `total` for every state, with more rounding error."""
        return np.asarray(self.base.sum() + np.append(0.0, np.cumsum(self._increments))[self.edges])

    def threshold(self, state: int) -> float | None:
        """Return the highest threshold of a state, or None if no threshold has it."""
        if state < 0 or self.scores[state] == -np.inf:
            return None
        below = float(self.scores[state - 1]) if state else -np.inf
        return just_below(below, float(self.scores[state]))

    @cached_property
    def _last_state(self) -> list[Any]:
        """Remember the last state and each row's misses in it, as the next one is often near."""
        return [0, np.zeros(len(self.costs))]

    @cached_property
    def _increments(self) -> Floats:
        return self.missed * self.costs[self.rows]
