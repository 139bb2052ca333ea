"""Sets of cuts, and the best cut in a set, exact even while some bins are coarse.

The argument is "Bins" in docs/mathematics.md. Cut i flags the bins 0 to i.
"""

from collections.abc import Callable, Sequence
from dataclasses import dataclass, replace
from typing import Protocol

import numpy as np

from guardband._core.metrics import Ratio
from guardband._core.requirements import Goal, Objective
from guardband._core.types import Bools, Ints
from guardband._evidence.bins import Bins
from guardband._evidence.score_sample import ScoreSample
from guardband._evidence.tally import Tally
from guardband._methods.results import SampleSizeNeed, ScoreResult
from guardband._stats.seeding import Key


@dataclass(frozen=True)
class Zone:
    """A set of cuts, such as those that a test certified."""

    cuts: Bools
    maybe: Bools  # the coarse bins that may hold more cuts of the set
    unknown: Bools  # the coarse bins that must be split before the set is used
    methods: tuple[str, ...] = ()
    set_aside: int = 0

    @classmethod
    def from_runs(
        cls, bins: Bins, cuts: Bools, method: str, *, from_the_top: bool = False
    ) -> "Zone":
        """Make a zone that begins or ends inside a bin only if the cuts around that bin differ.

        Once those bins are split, each is wholly in or out. ``from_the_top`` says that the zone
        would begin above the first bin.
        """
        if bins.exact:
            return cls(cuts, cuts, bins.coarse, (method,))
        ends = cuts != np.append(from_the_top, cuts[:-1])
        return cls(cuts, cuts, bins.coarse & ends, (method,))

    def also_unknown(self, bins: Bools) -> "Zone":
        """Add to the bins that must be split."""
        return replace(self, unknown=self.unknown | bins)

    def from_below(self) -> "Zone":
        """Convert a zone of the flipped sample into one of the original sample."""
        # The rows from bin i down are those that cut i − 1 leaves. The last cut leaves none.
        cuts = np.append(self.cuts[::-1][1:], False)
        return replace(self, cuts=cuts, maybe=cuts, unknown=self.unknown[::-1])

    def __and__(self, other: "Zone") -> "Zone":
        return Zone(
            self.cuts & other.cuts,
            self.maybe & other.maybe,
            self.unknown | other.unknown,
            tuple(dict.fromkeys(self.methods + other.methods)),
            max(self.set_aside, other.set_aside),
        )

    def result(self, tally: Tally, sample: ScoreSample, cut: int | None) -> ScoreResult:
        return ScoreResult(
            method="+".join(self.methods),
            candidates=tally.bins.low,
            certified=self.cuts & tally.bins.possible,
            chosen=None if cut is None else sample.threshold(cut),
            set_aside=self.set_aside,
            tally=tally,
            sample=sample,
        )


class ZoneTest(Protocol):
    """A procedure that certifies cuts for some goals, with a share of δ of its own."""

    @property
    def goals(self) -> Sequence[Goal]: ...

    def zone(self, sample: ScoreSample, key: Key) -> Zone:
        """Return the certified cuts. ``key`` seeds any draw."""

    def need(self, goal: Goal, rows: int) -> SampleSizeNeed: ...


@dataclass(frozen=True)
class FromBelow:
    """A procedure for flagged rows, run on the flipped sample so that it serves unflagged ones.

    Its zone must come from `Zone.from_runs`, where each bin ends up wholly in or out.
    """

    flipped: ZoneTest

    @property
    def goals(self) -> Sequence[Goal]:
        return [goal.flipped() for goal in self.flipped.goals]

    def zone(self, sample: ScoreSample, key: Key) -> Zone:
        return self.flipped.zone(sample.flipped(), key).from_below()

    def need(self, goal: Goal, rows: int) -> SampleSizeNeed:
        return self.flipped.need(goal.flipped(), rows)


def pointwise_zone(
    bins: Bins, goals: Sequence[Goal], passes: Callable[[Ints, Ints, float], Bools]
) -> Zone:
    """Return the cuts that pass a test of (hits, misses, α).

    More hits or fewer misses must never make that test fail.
    """
    cuts = np.ones(len(bins.low), dtype=bool)
    maybe = bins.coarse.copy()
    for goal in goals:
        cuts &= passes(*goal.tested.counts(bins.cells), goal.alpha)
        if not bins.exact:
            maybe[bins.coarse] &= passes(*_best_case(bins, goal.tested), goal.alpha)
    return Zone(cuts, maybe, np.zeros(len(cuts), dtype=bool))


def best_cut(bins: Bins, zone: Zone, objective: Objective) -> tuple[int | None, Bools]:
    """Return the best cut so far, and the bins to split because they may hold a better one."""
    best = objective.best_of(bins.cells, zone.cuts & bins.possible)
    if bins.exact or zone.unknown.any():
        return best, zone.unknown
    rivals = zone.maybe & bins.coarse
    if best is not None and rivals.any():
        value = objective.values([cell[best] for cell in bins.cells])
        best_possible = objective.of_counts(*_best_case(bins, objective.ratio))
        later = np.flatnonzero(bins.coarse) > best
        wins_ties = later if objective.prefers_more_flagged(float(value)) else ~later
        rivals[bins.coarse] &= (best_possible > value) | ((best_possible == value) & wins_ties)
    return best, rivals


def _best_case(bins: Bins, ratio: Ratio) -> tuple[Ints, Ints]:
    """Return the most hits and the fewest misses of any cut inside each coarse bin."""
    hits, misses = zip(*(ratio.counts(cells) for cells in bins.corners()), strict=True)
    return np.max(hits, axis=0), np.min(misses, axis=0)
