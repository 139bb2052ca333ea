"""Test precision beside a floor on recall. See "Starting from a floor" in docs/mathematics.md.

Thresholds at which the floor is plainly missed need no test of precision, as the floor's own test
keeps them out. So one fixed sequence can start below them, where many rows are already flagged.
"""

from collections.abc import Sequence
from dataclasses import dataclass

import numpy as np

from guardband._core.requirements import Goal
from guardband._core.vocabulary import MethodInfo
from guardband._evidence.bins import Bins
from guardband._evidence.score_sample import ScoreSample
from guardband._methods.results import SampleSizeNeed
from guardband._methods.zones import Zone
from guardband._stats import binomial
from guardband._stats.seeding import Key

METHOD = MethodInfo(
    "floor_sequence",
    "exact binomial tests in a fixed sequence that starts near the other limit",
    test="binomial",
)


@dataclass(frozen=True)
class FloorSequence:
    """A test of ``goal`` at the thresholds that truly meet ``floor``, which is tested apart."""

    goal: Goal
    floor: Goal
    delta: float  # for the sequence
    start_delta: float  # for starting below a threshold that meets the floor

    @property
    def goals(self) -> Sequence[Goal]:
        return [self.goal]

    def zone(self, sample: ScoreSample, key: Key) -> Zone:
        bins = sample.bins
        hits, misses = self.goal.tested.counts(bins.cells)
        flagged, cuts = hits + misses, np.zeros_like(bins.coarse)
        # Step 1.
        start, rows_at_start = self._highest_not_ruled_out(bins)
        deciding = [start]  # the bins whose inner order can change the steps' outcome
        # Step 3.
        m = binomial.rows_needed(0, self.goal.alpha, self.delta)
        may_begin = True
        if rows_at_start <= m:
            holding_row_m = int(np.searchsorted(flagged, m))
            start = int(np.searchsorted(flagged, m, side="right"))
            may_begin = start < len(flagged) and misses[holding_row_m] == 0
            deciding += [holding_row_m, start]
        # Step 2.
        if may_begin:
            p = binomial.p_value(misses[start:], flagged[start:], self.goal.alpha)
            cuts[start:] = np.logical_and.accumulate(p <= self.delta)

        # A coarse bin that was passed may hide a failure. It is at its worst with its misses first.
        index = np.arange(len(cuts))
        inside = np.flatnonzero(cuts & bins.coarse & (index > start))
        worst = binomial.p_value(misses[inside], hits[inside - 1] + misses[inside], self.goal.alpha)
        unknown = np.isin(index, [*deciding, *inside[worst > self.delta]]) & bins.coarse
        return Zone.from_runs(bins, cuts, METHOD.name).also_unknown(unknown)

    def need(self, goal: Goal, rows: int) -> SampleSizeNeed:
        return SampleSizeNeed(self.delta, binomial.rows_needed(0, goal.alpha, self.delta) + 1)

    def _highest_not_ruled_out(self, bins: Bins) -> tuple[int, int]:
        """Return the highest cut that may meet the floor, and how many rows it flags.

        That number is 0 if even flagging nothing is not ruled out. This is the floor's test in
        the opposite direction, with its hits taken as the errors.
        """
        positives, negatives = bins.totals
        nothing_flagged = (0, 0, positives, negatives)
        cells = [np.append(*pair) for pair in zip(nothing_flagged, bins.cells, strict=True)]
        hits, misses = self.floor.tested.counts(cells)
        share = 1 - self.floor.alpha
        ruled_out = binomial.leading_passes(hits, hits + misses, share, self.start_delta)
        if ruled_out == 0:
            return 0, 0
        table = min(ruled_out, len(bins.low))  # the last is kept, so that there is a start
        return table - 1, int(cells[0][table] + cells[1][table])
