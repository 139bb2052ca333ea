"""Precision beside a floor on recall. The argument is "Starting from a floor" in
docs/mathematics.md.

Thresholds at which the floor is plainly missed need no test of precision, as the floor's own test
keeps them out. So one fixed sequence can start below them, where many rows are already flagged.
"""

from collections.abc import Sequence
from dataclasses import dataclass

import numpy as np

from guardband._data.bins import Bins
from guardband._data.requirements import Goal
from guardband._routes.results import Demand
from guardband._routes.zones import Zone
from guardband._stats import binomial

METHOD = "floor_sequence"


@dataclass(frozen=True)
class FloorSequence:
    """Certifies ``goal`` among the thresholds that truly meet ``floor``, which is tested apart."""

    goal: Goal
    floor: Goal
    delta: float  # for the sequence
    start_delta: float  # for starting below a threshold that meets the floor

    @property
    def goals(self) -> Sequence[Goal]:
        return [self.goal]

    def zone(self, bins: Bins, key: str) -> Zone:
        hits, misses = self.goal.tested.counts(bins.cells)
        flagged, index = hits + misses, np.arange(len(hits))
        start = self._cuts_ruled_out(bins)
        unknown = index == start
        # So few rows could never pass. If the start is among them, they must just be faultless.
        head = binomial.rows_needed(0, self.goal.alpha, self.delta)
        if start < 0 or flagged[start] <= head:
            last_of_head = int(np.searchsorted(flagged, head))
            start = int(np.searchsorted(flagged, head, side="right"))
            unknown |= (index == last_of_head) | (index == start)
            if start == len(flagged) or misses[last_of_head] > 0:
                nothing = np.zeros_like(unknown)
                return Zone.of_runs(bins, nothing, METHOD).also_unknown(unknown & bins.coarse)

        cuts = np.zeros_like(unknown)
        p = binomial.p_value(misses[start:], flagged[start:], self.goal.alpha)
        cuts[start:] = np.logical_and.accumulate(p <= self.delta)
        # A coarse bin that was passed may hide a failure. It is at its worst with its misses first.
        inside = np.flatnonzero(cuts & bins.coarse & (index > start))
        worst = binomial.p_value(misses[inside], hits[inside - 1] + misses[inside], self.goal.alpha)
        unknown[inside[worst > self.delta]] = True
        return Zone.of_runs(bins, cuts, METHOD).also_unknown(unknown & bins.coarse)

    def demand(self, goal: Goal, rows: int) -> Demand:
        return Demand(self.delta, binomial.rows_needed(0, goal.alpha, self.delta) + 1)

    def _cuts_ruled_out(self, bins: Bins) -> int:
        """How many cuts from the top plainly miss the floor; −1 if even flagging nothing may not.

        This is the floor's test turned round: its hits are taken for the errors.
        """
        positives, negatives = bins.totals
        nothing_flagged = (0, 0, positives, negatives)
        cells = [np.append(*pair) for pair in zip(nothing_flagged, bins.cells, strict=True)]
        hits, misses = self.floor.tested.counts(cells)
        share = 1 - self.floor.alpha
        ruled_out = binomial.leading_passes(hits, hits + misses, share, self.start_delta)
        return min(ruled_out, len(bins.low)) - 1
