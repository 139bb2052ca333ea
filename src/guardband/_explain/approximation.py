"""How many units a certificate takes under a design, by the normal approximation.

The limit b counts as one more unit. Plain rows are simulated instead, in `simulation`.
"""

import math
from collections.abc import Sequence
from dataclasses import dataclass, replace
from functools import cached_property

import numpy as np
import scipy  # loads scipy.special on first use

from guardband._core.requirements import Goal
from guardband._core.types import Floats
from guardband._evidence.score_sample import ScoreSample, Sums
from guardband._explain.diagnosis import RANGE_ERRORS, RowsNeeded
from guardband._methods.choice import method_for
from guardband._methods.spec import ScoreSpec
from guardband._stats.binomial import first_true

INSPECTED_THRESHOLDS = 5000
_MODERATE_ROWS = 2000  # what a method needs may depend on the size
_PLOTTED_CHANCES = (0.2, 0.35, 0.5, 0.65, 0.8, 0.9, 0.95)


@dataclass(frozen=True)
class Approximation:
    """A forecast for more units like these. A success must also meet the goals in ``keep``."""

    sample: ScoreSample
    spec: ScoreSpec
    keep: Sequence[Goal] = ()

    def rows_needed(self, chance: float) -> RowsNeeded:
        low, rows, high = (self._units(chance, k * RANGE_ERRORS) for k in (-1, 0, 1))
        chances = () if rows is None else _PLOTTED_CHANCES
        return RowsNeeded(rows, low, high, tuple((self._units(c) or 0, c) for c in chances))

    def chance_with(self, rows: int) -> float:
        return (first_true(lambda percent: not self.reaches(rows, percent / 100), 0, 100) - 1) / 100

    def reaches(self, rows: int, chance: float, runs: int = 0) -> bool:
        return (self._units(chance) or math.inf) <= rows

    def labels_in_a_study(self, rows: int) -> None:
        """Return nothing, since a study chooses its own design."""

    def is_stopped_by_the_limit(self) -> bool:
        """Whether some threshold would pass if no unit could be heavier than a typical one."""
        z = -float(scipy.special.ndtri(self.spec.budget.level / 3))
        passes, is_heavy = [], []
        for goal, sums in self._sums[: len(self.spec.goals)]:
            per_weight = sums.misses * (1 - goal.alpha) ** 2 + sums.hits * goal.alpha**2
            typical = (1 - goal.alpha) * sums.squares / np.maximum(per_weight, 1e-300)
            lighter = replace(sums, limits=np.minimum(typical, sums.limits))
            passes.append(lighter.margins(goal.alpha) >= z)
            is_heavy.append(lighter.limits < sums.limits / 1.5)
        return bool((np.all(passes, axis=0) & np.any(is_heavy, axis=0)).any())

    @cached_property
    def _sums(self) -> list[tuple[Goal, Sums]]:
        grid = self.spec.grid
        thresholds = (
            grid.candidates if grid else self.sample.spread_thresholds(INSPECTED_THRESHOLDS)
        )
        return [(g, self.sample.sums(g, thresholds)) for g in (*self.spec.goals, *self.keep)]

    def _units(self, chance: float, errors: float = 0) -> int | None:
        """Estimate the units needed if each mean is this many standard errors above that seen."""
        positives = _MODERATE_ROWS * self.sample.bins.totals[0] // sum(self.sample.bins.totals)
        method = method_for(self.spec, (positives, _MODERATE_ROWS - positives))
        required = len(self.spec.goals)
        times = np.zeros(len(self._sums[0][1].hits))
        for goal, sums in self._sums[:required]:
            need = method.need(goal)
            needed = _times_as_many(sums, goal, errors, need.level, chance) / need.tested_share
            times = np.maximum(times, needed)
        for goal, sums in self._sums[required:]:
            times[~(sums.total(goal.alpha) + errors * np.sqrt(sums.squares) < 0)] = np.inf
        least = float(times.min(initial=np.inf)) * self.sample.size
        return math.ceil(least) if least < 1e9 else None


def _times_as_many(sums: Sums, goal: Goal, errors: float, level: float, chance: float) -> Floats:
    """Find the k at which k·ΣX + b lies far enough below 0, at each threshold."""
    z = -float(scipy.special.ndtri(level))
    spare = float(scipy.special.ndtri(chance))
    spread = np.sqrt(sums.squares)
    gain = -(sums.total(goal.alpha) + errors * spread)
    gain = np.minimum(gain, goal.alpha * (sums.hits + sums.misses))  # with no miss at all
    with np.errstate(all="ignore"):
        # With no spread, the test is exp(−k·gain/b) ≤ level. The rest is the normal term.
        worst_unit = -math.log(level) * sums.limits
        normal = (z + spare) * spread
        root = (normal + np.sqrt(normal**2 + 4 * gain * worst_unit)) / (2 * gain)
    return np.where((gain > 0) & np.isfinite(root), root**2, np.inf)
