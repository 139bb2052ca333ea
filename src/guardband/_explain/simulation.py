"""How many plain rows a certificate takes, by running the real method on assumed populations.

Plans and the hints in refusals share it.
"""

import math
from collections.abc import Sequence
from dataclasses import dataclass, replace
from functools import cached_property

import numpy as np
import scipy  # loads scipy.special on first use

from guardband._core.metrics import METRICS
from guardband._core.requirements import Goal, Requirement, parse_goals
from guardband._core.types import Bools, Floats, Ints
from guardband._evidence.bins import Bins
from guardband._evidence.evidence import looks_fine
from guardband._evidence.tally import Tally
from guardband._explain.diagnosis import RowsNeeded
from guardband._explain.populations import PilotSample, Populations
from guardband._methods.choice import method_for, test_tally
from guardband._methods.spec import ScoreSpec
from guardband._stats.power import rows_for_chance

MOST_ROWS = 10**9
_CURVES = 200
_RUNS, _RUNS_FOR_A_HINT = 500, 300  # 500 put a chance within about two points
# A curve is within reach if it needs no more than about this many times the rows in hand.
_REACH = 30
_BATCH = 20
# A study also pays for its first labels, and for not knowing just where the threshold lies.
_STUDY_OVERHEAD, _FEWEST_PILOT_LABELS = 2.0, 30
# By default, a promise that few rows can always certify must keep this share of what it trades.
_KEPT = 0.9
# Each end of a range comes from few runs, and is moved outward by about its error.
_SEARCH_ERROR = 1.2


@dataclass(frozen=True)
class Simulation:
    """A run draws rows from a curve. It succeeds if its certified threshold meets ``keep``."""

    curves: Populations
    spec: ScoreSpec
    rng: np.random.Generator
    keep: Sequence[Goal] = ()
    pilot: PilotSample | None = None  # that the curves were fitted to
    adds_to_pilot: bool = False  # every run then has the pilot's rows too

    @classmethod
    def from_pilot(
        cls, pilot: PilotSample, spec: ScoreSpec, *, adds_to_pilot: bool = False
    ) -> "Simulation":
        rng = np.random.default_rng(spec.seed)
        return cls(pilot.fitted(_CURVES, rng), spec, rng, (), pilot, adds_to_pilot)

    def rows_needed(self, chance: float) -> RowsNeeded:
        """Estimate the rows for this chance. A pilot adds a range over the curves that fit it."""
        runs = _RUNS_FOR_A_HINT if self.adds_to_pilot else _RUNS
        if self.pilot is None:
            return self._search(chance, runs)
        ranked, size = np.argsort(self.approximate_rows, kind="stable"), len(self.curves)
        most = min(1000 * max(self.pilot.rows, 100), MOST_ROWS)
        easiest, hardest = ranked[: size // 40], ranked[-size // 25 : -size // 100]
        low = self._among(easiest)._search(chance, runs // 3, most).rows
        high = self._among(hardest)._search(chance, runs // 3, most).rows
        low = None if low is None else math.ceil(low / _SEARCH_ERROR)
        high = None if high is None else math.ceil(high * _SEARCH_ERROR)
        needed = RowsNeeded(None)
        in_reach = np.flatnonzero(self.approximate_rows <= _REACH * max(self.pilot.rows, 100))
        if len(in_reach) >= size / 2:
            needed = self._among(in_reach)._search(chance, runs, most)
        if needed.rows is not None:
            low = min(low or needed.rows, needed.rows)
            high = None if high is None else max(high, needed.rows)
        return replace(needed, low=low, high=high)

    def chance_with(self, rows: int) -> float:
        return self.successes(rows, _RUNS) / _RUNS

    def reaches(self, rows: int, chance: float, runs: int) -> bool:
        """Whether so many rows give the chance. A few runs decide only if they are far from it."""
        successes = self.successes(rows, runs)
        is_close = abs(successes / runs - chance) < 2 * math.sqrt(chance * (1 - chance) / runs)
        if runs < 100 and is_close:
            return successes + self.successes(rows, 100) >= chance * (runs + 100)
        return successes >= chance * runs

    @cached_property
    def approximate_rows(self) -> Floats:
        """The rows that each curve needs by the normal approximation, to start the search from."""
        needed = self._needed_by_cut()
        if self.spec.grid is not None:
            needed = needed[:, np.clip(self._cuts(self.spec.grid.candidates), 0, None)]
        return np.asarray(needed.min(axis=1))

    def labels_in_a_study(self, rows: int) -> int | None:
        """Estimate how many chosen labels match so many random rows, if that is clearly fewer.

        Of a random sample, only the rows beyond the threshold bear on precision or NPV.
        """
        (goal,) = self.spec.goals
        needed = self._needed_by_cut()
        counted = np.add(*goal.tested.counts(self.curves.cells))
        in_reach = needed <= np.maximum(rows, needed.min(axis=1, keepdims=True))
        share = float(np.median(np.where(in_reach & np.isfinite(needed), counted, 0).max(axis=1)))
        labels = math.ceil(_STUDY_OVERHEAD * rows * share) + _FEWEST_PILOT_LABELS
        return labels if share > 0 and labels < 0.8 * rows else None

    def _needed_by_cut(self) -> Floats:
        moderate = 2000  # the method may depend on the size
        positives = round(moderate * float(self.curves.positives.sum(axis=1).mean()))
        method = method_for(self.spec, (positives, moderate - positives))
        needed = np.where(self._kept, 0, np.inf)
        for goal in self.spec.goals:
            hits, misses = goal.tested.counts(self.curves.cells)
            need = method.need(goal)
            counted = np.maximum(hits + misses, 1e-300)
            rows = np.maximum(
                rows_for_chance(misses / counted, goal.alpha, need.level), need.fewest
            )
            needed = np.maximum(needed, rows / np.maximum(counted, 1e-30) / need.tested_share)
        return np.asarray(needed)

    def successes(self, rows: int, runs: int) -> int:
        """Count the successes in so many runs of so many new rows. The curves take turns."""
        curves = np.resize(self.rng.permutation(len(self.curves)), runs)
        samples = self.curves.draw(curves, rows, self.rng)
        if self.pilot is not None and self.adds_to_pilot:
            samples += self.pilot.counts
        successes = 0
        for curve, (positives, negatives) in zip(curves.tolist(), samples, strict=True):
            used = np.flatnonzero(positives + negatives)
            scores = self.curves.scores[used]
            bins = Bins(scores, scores, positives[used], negatives[used])
            chosen = test_tally(self.spec, Tally.exact(bins)).chosen
            if chosen is not None:
                successes += not self.keep or bool(self._kept[curve, self._cuts(np.array(chosen))])
        return successes

    def _search(self, chance: float, runs: int, most: int = MOST_ROWS) -> RowsNeeded:
        """Find sizes on both sides of the chance, then spend the runs where it seems to lie."""
        start = float(np.median(self.approximate_rows))
        if not start < 3 * most:
            return RowsNeeded(None)
        tried: list[tuple[int, int, int]] = []

        def run(rows: float, batch: int) -> float:
            size = min(max(round(rows), 1), most)
            tried.append((size, self.successes(size, batch), batch))
            return tried[-1][1] / batch

        low = high = min(start, most)
        while run(high, _BATCH) < chance and high < most:
            high *= 2
        while low > 1 and run(low := low / 2, _BATCH) > chance / 2:
            pass
        rounds = 5
        for _ in range(rounds):
            run(min(_fit_chances(tried, chance)[0], 2 * high), max(runs // rounds, _BATCH))
        rows, chances = _fit_chances(tried, chance)
        if rows > most:
            return RowsNeeded(None)
        return RowsNeeded(max(math.ceil(rows), 1), chances=chances)

    @cached_property
    def _kept(self) -> Bools:
        """For each curve and cut, whether it truly meets ``keep``."""
        return meets(self.curves, self.keep)

    def _among(self, curves: Ints) -> "Simulation":
        return replace(self, curves=self.curves.take(curves))

    def _cuts(self, thresholds: Floats) -> Ints:
        """Return the last cell that each threshold flags. The cells score 0, −1, −2 and so on."""
        return np.minimum(np.floor(-thresholds).astype(np.intp), len(self.curves.scores) - 1)


def default_keep(curves: Populations, spec: ScoreSpec, met: Bools) -> Sequence[Goal]:
    """Return what a useful threshold must keep, since few rows certify any one monotone goal.

    ``met`` marks where each curve meets the goal.
    """
    if len(spec.goals) > 1 or not spec.goals[0].monotone:
        return ()
    name = "recall" if spec.objective.name == "recall" else "precision"
    values = np.nan_to_num(METRICS[name].values(curves.cells))
    most = np.where(met, values, 0).max(axis=1)
    limit = float(f"{_KEPT * np.median(most):.3g}")
    return parse_goals(Requirement(name, ">=", limit)) if limit > 1e-9 else ()


def meets(curves: Populations, goals: Sequence[Goal]) -> Bools:
    met = np.ones(curves.positives.shape, dtype=bool)
    for goal in goals:
        met &= looks_fine(*goal.tested.counts(curves.cells), goal.alpha)
    return met


def _fit_chances(
    tried: list[tuple[int, int, int]], chance: float
) -> tuple[float, tuple[tuple[int, float], ...]]:
    """Fit a logistic curve in log(rows). Return where it has this chance, and its values.

    Each item of ``tried`` has the rows, the successes and the runs.
    """
    sizes, successes, runs = np.array(tried, dtype=np.float64).T
    centre = float(np.average(np.log(sizes), weights=runs))
    design = np.column_stack([np.ones(len(sizes)), np.log(sizes) - centre])
    # A weak prior keeps the slope finite and positive where the runs all succeed or all fail.
    prior, stiffness = np.array([0.0, 2.0]), np.array([0.01, 0.1])
    line = prior / 2
    for _ in range(25):
        fitted = scipy.special.expit(design @ line)
        slope = design.T @ (successes - runs * fitted) - stiffness * (line - prior)
        curvature = (design.T * (runs * fitted * (1 - fitted))) @ design + np.diag(stiffness)
        step = np.linalg.solve(curvature, slope)
        line = line + np.clip(step, -1, 1)
        if np.abs(step).max() < 1e-3:
            break
    crossing = centre + (float(scipy.special.logit(chance)) - line[0]) / max(line[1], 0.1)
    fitted = scipy.special.expit(design @ line)
    chances = sorted(dict(zip(sizes.astype(int).tolist(), fitted.tolist(), strict=True)).items())
    return math.exp(min(crossing, 50)), tuple(chances)
