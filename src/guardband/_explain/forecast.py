"""How many rows a certificate takes, by running the real route on assumed populations.

This is the one calculation behind `plan` and behind a refusal's hint.
"""

import math
from collections.abc import Sequence
from dataclasses import dataclass, replace
from functools import cached_property

import numpy as np
import scipy  # loads scipy.special on first use

from guardband._base.types import Bools, Floats, Ints
from guardband._data.bins import Bins, Tally
from guardband._data.requirements import Goal, Requirement, Shape, goals_of
from guardband._explain.counts import looks_fine
from guardband._explain.populations import Populations, Sample
from guardband._routes.question import Question
from guardband._stats.power import rows_for_chance
from guardband.tables._ratio import METRICS

MOST_ROWS = 10**9
CURVES = 200
# A curve is within reach if it needs no more than about this many times the rows in hand.
_REACH = 30
_BATCH = 20
# A study also pays for scouts, and for not knowing just where the threshold lies.
_STUDY_OVERHEAD, _LEAST_SCOUTING = 2.0, 30
# By default, a promise that few rows can always certify must keep this share of what it trades.
_KEPT = 0.9
# Each end of a range comes from few runs, and is moved outward by about its error.
_SEARCH_ERROR = 1.2


@dataclass(frozen=True)
class Needed:
    """The rows to label, with the chance at each size that was tried. None if none would do."""

    rows: int | None
    chances: tuple[tuple[int, float], ...] = ()


@dataclass(frozen=True)
class Outlook:
    """What a sample says of the rows needed. An end of the range is None if it has none."""

    needed: Needed  # over the curves within reach; None if most are not
    low: int | None
    high: int | None


@dataclass(frozen=True)
class Trials:
    """A run draws rows from a curve, and succeeds if it certifies a threshold that meets ``keep``.

    ``held`` has rows already labelled, which every run adds to.
    """

    curves: Populations
    question: Question
    keep: Sequence[Goal]
    rng: np.random.Generator
    held: Sample | None = None

    @cached_property
    def guesses(self) -> Floats:
        """The rows that each curve needs by the normal approximation. It only ranks and starts."""
        needed = self._needed_by_cut()
        if self.question.grid is not None:
            needed = needed[:, np.clip(self._cuts(self.question.grid.candidates), 0, None)]
        return np.asarray(needed.min(axis=1))

    def labels_in_a_study(self, rows: int) -> int | None:
        """About how many chosen labels do what so many random rows do, if that is clearly fewer.

        Of a random sample, only the rows beyond the threshold bear on precision or NPV.
        """
        goal, *others = self.question.goals
        if others or goal.shape not in (Shape.TOP, Shape.BOTTOM):
            return None
        needed = self._needed_by_cut()
        counted = np.add(*goal.tested.counts(self.curves.cells))
        in_reach = needed <= np.maximum(rows, needed.min(axis=1, keepdims=True))
        share = float(np.median(np.where(in_reach & np.isfinite(needed), counted, 0).max(axis=1)))
        labels = math.ceil(_STUDY_OVERHEAD * rows * share) + _LEAST_SCOUTING
        return labels if share > 0 and labels < 0.8 * rows else None

    def _needed_by_cut(self) -> Floats:
        moderate = 2000  # the route may depend on the size
        positives = round(moderate * float(self.curves.positives.sum(axis=1).mean()))
        route = self.question.route((positives, moderate - positives))
        needed = np.where(self._kept, 0, np.inf)
        for goal in self.question.goals:
            hits, misses = goal.tested.counts(self.curves.cells)
            demand = route.demand(goal, moderate)
            counted = np.maximum(hits + misses, 1e-300)
            rows = np.maximum(
                rows_for_chance(misses / counted, goal.alpha, demand.level), demand.fewest
            )
            needed = np.maximum(needed, rows / np.maximum(counted, 1e-30) / demand.tested_share)
        return np.asarray(needed)

    def successes(self, rows: int, runs: int) -> int:
        """Of so many runs, each with so many new rows. The curves take turns."""
        curves = np.resize(self.rng.permutation(len(self.curves)), runs)
        samples = self.curves.draw(curves, rows, self.rng)
        if self.held is not None:
            samples += self.held.counts
        successes, question = 0, self.question
        for curve, (positives, negatives) in zip(curves.tolist(), samples, strict=True):
            used = np.flatnonzero(positives + negatives)
            scores = self.curves.scores[used]
            bins = Bins(scores, scores, positives[used], negatives[used])
            chosen = question.test(Tally.exact(bins)).chosen
            if chosen is not None:
                successes += not self.keep or bool(self._kept[curve, self._cuts(np.array(chosen))])
        return successes

    def rows_for(self, chance: float, runs: int, most: int = MOST_ROWS) -> Needed:
        """Find sizes on both sides of the chance, then spend the runs where it seems to lie."""
        start = float(np.median(self.guesses))
        if not start < 3 * most:
            return Needed(None)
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
            run(min(_smoothed(tried, chance)[0], 2 * high), max(runs // rounds, _BATCH))
        rows, chances = _smoothed(tried, chance)
        return Needed(max(math.ceil(rows), 1), chances) if rows <= most else Needed(None)

    def outlook(self, sample: Sample, chance: float, runs: int) -> Outlook:
        """For curves that were fitted to a sample. The range spans nearly all of them."""
        ranked = np.argsort(self.guesses, kind="stable")
        size = len(self.curves)
        most = min(1000 * max(sample.rows, 100), MOST_ROWS)
        easiest = ranked[: size // 40]
        hardest = ranked[-size // 25 : -size // 100]
        low = self._among(easiest).rows_for(chance, runs // 3, most).rows
        high = self._among(hardest).rows_for(chance, runs // 3, most).rows
        low = None if low is None else math.ceil(low / _SEARCH_ERROR)
        high = None if high is None else math.ceil(high * _SEARCH_ERROR)
        needed = Needed(None)
        in_reach = np.flatnonzero(self.guesses <= _REACH * max(sample.rows, 100))
        if len(in_reach) >= size / 2:
            needed = self._among(in_reach).rows_for(chance, runs, most)
        if needed.rows is not None:
            low = min(low or needed.rows, needed.rows)
            high = None if high is None else max(high, needed.rows)
        return Outlook(needed, low, high)

    @cached_property
    def _kept(self) -> Bools:
        """For each curve and cut, whether it truly meets ``keep``."""
        return meets(self.curves, self.keep)

    def _among(self, curves: Ints) -> "Trials":
        return replace(self, curves=self.curves.take(curves))

    def _cuts(self, thresholds: Floats) -> Ints:
        """The last cell that each threshold flags, as the cells score 0, −1, −2 and so on."""
        return np.minimum(np.floor(-thresholds).astype(np.intp), len(self.curves.scores) - 1)


def default_keep(curves: Populations, question: Question) -> Sequence[Goal]:
    """A few rows always certify one monotone goal, at a threshold that is of no use."""
    if len(question.goals) > 1 or not question.goals[0].monotone:
        return ()
    name = "recall" if question.objective.name == "recall" else "precision"
    values = np.nan_to_num(METRICS[name].values(curves.cells))
    most = np.where(meets(curves, question.goals), values, 0).max(axis=1)
    limit = float(f"{_KEPT * np.median(most):.3g}")
    return goals_of(Requirement(name, ">=", limit)) if limit > 1e-9 else ()


def meets(curves: Populations, goals: Sequence[Goal]) -> Bools:
    met = np.ones(curves.positives.shape, dtype=bool)
    for goal in goals:
        met &= looks_fine(*goal.tested.counts(curves.cells), goal.alpha)
    return met


def _smoothed(
    tried: list[tuple[int, int, int]], chance: float
) -> tuple[float, tuple[tuple[int, float], ...]]:
    """Where a logistic curve in log(rows) through the runs has this chance, and its values.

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
