"""Repeated runs of the certification on one population."""

import math
from collections.abc import Sequence
from dataclasses import dataclass, replace
from functools import cached_property

import numpy as np

from guardband._base.types import Bools
from guardband._data.bins import Bins, Cells, Tally
from guardband._data.requirements import Goal, Requirement, goals_of
from guardband._explain.counts import looks_fine
from guardband._explain.reasons import growth_needed
from guardband._tasks.planning import populations
from guardband._tasks.question import Question
from guardband.tables._ratio import METRICS

MOST_ROWS = 10**9
_MODERATE = 2000
# By default, a promise that few rows can always certify must keep this share of what it trades.
_KEPT = 0.9


@dataclass(frozen=True)
class Trials:
    """A run succeeds if it certifies a threshold that truly meets ``keep``."""

    population: Bins
    question: Question
    given_keep: Sequence[Goal] | None
    rng: np.random.Generator

    @cached_property
    def reachable(self) -> bool:
        return bool(_meets(self.population.cells, [*self.question.goals, *self.keep]).any())

    @cached_property
    def keep(self) -> Sequence[Goal]:
        goals = self.question.goals
        if self.given_keep is not None or len(goals) > 1 or not goals[0].monotone:
            return self.given_keep or ()
        name = "recall" if self.question.objective.name == "recall" else "precision"
        values = METRICS[name].values(self.population.cells)[_meets(self.population.cells, goals)]
        limit = float(f"{_KEPT * np.nan_to_num(values).max(initial=0):.3g}")
        return goals_of(Requirement(name, ">=", limit)) if limit > 1e-9 else ()

    def guess(self) -> float:
        """The rows needed by the normal approximation: a place to start."""
        goals, cells = self.question.goals, self.population.cells
        # The route may depend on the size. Any moderate one will do for a start.
        positives = round(_MODERATE * self.population.totals[0] / populations.SCALE)
        route = self.question.route((positives, _MODERATE - positives))
        growth = [growth_needed(cells, goal, route.demand(goal, _MODERATE)) for goal in goals]
        rows = np.max(growth, axis=0)[_meets(cells, self.keep)] * populations.SCALE
        return float(rows.min(initial=np.inf))

    def chance(self, rows: int, runs: int) -> float:
        asked, chosen = replace(self.question, seed=0), []
        for _ in range(runs):
            tally = Tally.exact(populations.draw(self.population, rows, self.rng))
            chosen.append(asked.test(tally).chosen)
        thresholds = np.array([threshold for threshold in chosen if threshold is not None])
        return float(_meets(self.population.cells_at(thresholds), self.keep).sum() / runs)

    def rows_for(self, chance: float, rounds: int) -> tuple[int | None, dict[int, float]]:
        """The rows that give this chance, and the chance at each size that was tried."""
        from scipy.optimize import isotonic_regression

        if not self.reachable:
            return None, {}
        tried: dict[int, tuple[float, int]] = {}

        def run(rows: float, runs: int) -> float:
            size = int(min(max(round(rows), 1), MOST_ROWS))
            wins, before = tried.get(size, (0.0, 0))
            tried[size] = wins + runs * self.chance(size, runs), before + runs
            return tried[size][0] / tried[size][1]

        def fit() -> tuple[float, dict[int, float]]:
            sizes = sorted(tried)
            wins, runs = np.array([tried[size] for size in sizes]).T
            rising = isotonic_regression(wins / runs, weights=runs).x
            crossing = np.interp(chance, rising + 1e-9 * np.arange(len(sizes)), np.log(sizes))
            return math.exp(crossing), dict(zip(sizes, rising.tolist(), strict=True))

        step = 1.3 if rounds > 1 else 1.7
        low = high = min(self.guess(), MOST_ROWS)
        while run(high, 80) < (1 + chance) / 2 and high < MOST_ROWS:
            high *= step
        if high >= MOST_ROWS and fit()[1][MOST_ROWS] < chance:
            return None, {}
        while low > 1 and run(low := low / step, 80) > chance / 4:
            pass
        for _ in range(rounds):
            run(fit()[0], 400)
        rows, chances = fit()
        return math.ceil(rows), chances

    def strictest(self, rows: int, chance: float) -> Requirement | None:
        """The hardest target for the first requirement that these rows certify with this chance."""
        first, *others = self.question.goals
        floor = first.requirement.direction == ">="
        best, easy, hard = None, -7.0, 12.0  # the log-odds of the target's strictness
        for _ in range(10):
            middle = (easy + hard) / 2
            slack = float(f"{1 / (1 + math.exp(middle)):.3g}")
            requirement = replace(
                first.requirement, target=round(1 - slack, 12) if floor else slack
            )
            question = replace(self.question, goals=[*goals_of(requirement), *others])
            trials = replace(self, question=question, given_keep=self.given_keep or ())
            if trials.chance(rows, 250) >= chance:
                best, easy = requirement, middle
            else:
                hard = middle
        return best


def range_of(curves: Sequence[Trials], chance: float) -> tuple[int | None, int | None]:
    """The rows that the middle 90% of these curves need. An end is None if no number would do.

    The approximation ranks them only roughly, so the ends widen to take in a sample of the rest.
    """
    ranked, step = sorted(curves, key=Trials.guess), len(curves) // 20
    low, high = (end.rows_for(chance, rounds=1)[0] for end in (ranked[step], ranked[-1 - step]))
    for curve in ranked[2 * step : -step : step]:
        while low and low > 1 and curve.chance(low, 40) > (1 + 2 * chance) / 3:
            low = int(low / 1.3)
        while high and curve.chance(high, 40) < 0.85 * chance:
            high = math.ceil(1.4 * high) if high < MOST_ROWS else None
    return low, high


def _meets(cells: Cells, goals: Sequence[Goal]) -> Bools:
    met = np.ones(len(cells[0]), dtype=bool)
    for goal in goals:
        met &= looks_fine(*goal.tested.counts(cells), goal.alpha)
    return met
