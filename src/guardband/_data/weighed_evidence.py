"""A tally under a weighing, as the evidence that Learn Then Test and its pilot need."""

from collections.abc import Iterator, Sequence
from dataclasses import dataclass, replace

import numpy as np

from guardband._base.positions import thin
from guardband._base.types import Array, Bools, Floats
from guardband._data.bins import Tally
from guardband._data.case_control import CaseControl
from guardband._data.clusters import Clusters
from guardband._data.evidence import SUGGESTED
from guardband._data.ledger import Ledger
from guardband._data.requirements import Goal, Objective
from guardband._data.weighing import Weighed, Weighing
from guardband._stats.seeding import Key, generator

# A pilot seldom holds the rare bad units, so it understates the variance.
_PILOT_DOUBT = 3.0


def weighed(tally: Tally, weighing: Weighing) -> Weighed:
    """No edge of the rates may fall inside a bin: see `Tally.exact_at`."""
    if weighing.by_unit:
        assert tally.detail is not None
        return Clusters(tally.bins, weighing, tally.detail)
    if weighing.prevalence is not None:
        return CaseControl(tally.bins, weighing)
    return Ledger.of(tally, weighing)


@dataclass(frozen=True)
class WeighedEvidence:
    """Its candidates are thresholds."""

    units: Weighed
    goals: Sequence[Goal]
    objective: Objective
    key: Key
    whole: Weighed | None = None  # all the units, if these are a share of them

    @property
    def rows(self) -> int:
        return self.units.units

    def p_values(self, candidates: Array, level: float) -> Iterator[float]:
        for threshold in candidates.tolist():
            yield max(self.units.p_value(goal, threshold, level) for goal in self.goals)

    def p_value(self, candidate: float, level: float) -> float:
        return max(self.units.p_value(goal, candidate, 0.0) for goal in self.goals)

    def backstops(self, candidates: Array, level: float) -> Iterator[float]:
        return self.p_values(candidates, level)

    def margins(self, candidates: Array) -> Floats:
        """As they would be among the units that test: there the limit weighs less than here."""
        times, doubt = 1.0, 1.0
        if self.whole is not None:
            times = self.whole.units / max(self.rows, 1) - 1
            doubt = _PILOT_DOUBT
        each = [self.units.sums(g, candidates).margins(g.alpha, times, doubt) for g in self.goals]
        return np.asarray(np.min(each, axis=0))

    def usefulness(self, candidates: Array) -> Floats:
        return self.objective.values(self.units.weighted.cells_at(candidates))

    def best(self, candidates: Array, allowed: Bools) -> int | None:
        """All certified candidates hold at once, so a pilot's units may help to choose."""
        return self.objective.best_of(
            (self.whole or self.units).weighted.cells_at(candidates), allowed
        )

    def suggested(self) -> Floats:
        """Thresholds in the gaps between these units' own scores, evenly spread."""
        bins = self.units.bins
        bins = bins.take(bins.sizes > 0)  # an empty one holds the score of a row that tests
        if not len(bins.low):
            return np.empty(0)
        cuts = thin(bins.spread(), SUGGESTED)
        thresholds = [bins.threshold(cut) for cut in cuts[bins.possible[cuts]].tolist()]
        return np.array(thresholds)

    def split(self) -> tuple["WeighedEvidence", "WeighedEvidence"]:
        bins = self.units.bins
        rng = generator(self.key, "pilot", bins.positives, bins.negatives)
        pilot, rest = self.units.split(rng)
        return replace(self, units=pilot, whole=self.units), replace(
            self, units=rest, whole=self.units
        )
