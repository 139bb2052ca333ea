"""Independent units of several rows, such as a patient's images. None counts beyond the cap."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass, replace
from functools import cached_property
from typing import Any

import numpy as np

from guardband._core.errors import InputError
from guardband._core.metrics import CELLS, METRICS, Ratio, beta_in
from guardband._core.requirements import (
    FLAGGED,
    NEGATIVES,
    POSITIVES,
    UNFLAGGED,
    Goal,
    Shape,
    is_about_whole_units,
)
from guardband._core.types import Array, Bools, Floats, Ints
from guardband._core.unit_metrics import FP_PER_UNIT, UNIT_SHARES, UnitMetric
from guardband._core.vocabulary import Nouns
from guardband._evidence.bins import Bins, WeightedBins
from guardband._evidence.designs.base import (
    Decided,
    DeclaredDesign,
    UnitTables,
    cells_by_row,
    heaviest_counted,
    row_weights,
)
from guardband._evidence.outcomes import NewLosses
from guardband._evidence.rows import ScoredRows
from guardband._evidence.score_sample import ScoreSample, Sums, WeightLimits, describe_cap
from guardband._evidence.tally import SortedRows, Tally
from guardband._stats import binomial
from guardband._stats.intervals import Measure
from guardband._stats.seeding import Key
from guardband.tables import Table

_MOST_IN_A_PILOT = 2000
# Units are counted again at each threshold, so explanations look at fewer the more units there are.
_FEWEST_POINTS, _MOST_POINTS, _UNITS_TIMES_POINTS = 20, 120, 3_000_000
# What a unit must have, for it to count toward a metric of these cells, or to pass a check.
_HAVE = {
    POSITIVES: "a positive",
    NEGATIVES: "a negative",
    FLAGGED: "anything flagged",
    UNFLAGGED: "anything left unflagged",
    FLAGGED | POSITIVES: "a positive or anything flagged",
}
_PASS_WITH = {"hit_rate": "a positive", "clean_rate": "no negative"}


@dataclass(frozen=True)
class UnitSample(ScoreSample):
    bins: Bins
    limits: WeightLimits
    rows: SortedRows
    scales_down: bool = True  # a unit that has more counted than the cap
    random_ranks: Ints | None = None  # of the units, if their random order is already drawn

    is_additive = False
    pilot_share = 0.1

    @cached_property
    def size(self) -> int:
        return int(self.unit.max(initial=-1)) + 1

    @property
    def counts(self) -> Mapping[str, int]:
        rows = len(self.unit) - _stand_ins(self.rows)
        return {**super().counts, "rows": rows, "units": self.size}

    @property
    def unit(self) -> Ints:
        """Each row's unit."""
        assert self.rows.units is not None
        return self.rows.units

    @property
    def pilot_size(self) -> int:
        return min(round(self.pilot_share * self.size), _MOST_IN_A_PILOT)

    @cached_property
    def weighted(self) -> Bins:
        """All rows pooled, with no cap."""
        if self.rows.weights is None:
            return self.bins
        starts = self.bins.sizes.cumsum() - self.bins.sizes
        positives = np.add.reduceat(self._weights * self.rows.labels, starts)
        negatives = np.add.reduceat(self._weights * ~self.rows.labels, starts)
        return WeightedBins(self.bins.high, self.bins.low, positives, negatives)

    def limit(self, goal: Goal, threshold: float) -> float:
        heaviest = max(self.limits.heaviest(cell, threshold) for cell in goal.tested.misses)
        return (1 - goal.alpha) * (1 if goal.is_of_units else heaviest)

    def p_value(self, goal: Goal, threshold: float, level: float) -> float:
        if not goal.is_share_of_units:
            return super().p_value(goal, threshold, level)
        hits, misses = (int(each.sum()) for each in self._capped(goal.tested, threshold))
        return float(binomial.p_value(misses, hits + misses, goal.alpha))

    def estimate(self, ratio: Ratio, threshold: float) -> float | None:
        if not isinstance(ratio, UnitMetric):
            return super().estimate(ratio, threshold)
        hits, misses = (each.sum() for each in self._capped(ratio, threshold))
        return float(ratio.of_counts(hits, misses)) if hits + misses else None

    def values(self, goal: Goal, threshold: float) -> tuple[Floats, Array]:
        hits, misses = self._capped(goal.tested, threshold)
        return misses - goal.alpha * (hits + misses), self._ones

    def sums(self, goal: Goal, thresholds: Floats) -> Sums:
        sums = np.zeros((3, len(thresholds)))
        for index in np.argsort(-thresholds).tolist():
            hits, misses = self._capped(goal.tested, thresholds[index])
            values = misses - goal.alpha * (hits + misses)
            sums[:, index] = hits.sum(), misses.sum(), np.einsum("i,i", values, values)
        return Sums(sums[0], sums[1], sums[2], self.limit_at_each(goal, thresholds))

    def hits_and_misses(self, goal: Goal, thresholds: Floats) -> tuple[Array, Array]:
        sums = self.sums(goal, thresholds)
        return sums.hits, sums.misses

    def table(self, ratio: Ratio, threshold: float) -> tuple[float, ...]:
        cells = self._cells(threshold)
        scales = self._ones
        if self.scales_down and not isinstance(ratio, UnitMetric):
            scales = _scales(np.add(*ratio.linear().counts(cells)), self.limits.cap)
        return tuple(float(np.einsum("i,i", cell, scales)) for cell in cells)

    def spread_thresholds(self, points: int) -> Floats:
        affordable = min(max(_UNITS_TIMES_POINTS // self.size, _FEWEST_POINTS), _MOST_POINTS)
        return super().spread_thresholds(min(points, affordable))

    def cap_note(
        self, goal: Goal, threshold: float, weight_name: str | None, unit: str
    ) -> str | None:
        if goal.is_share_of_units:
            return None
        cells = self._cells(threshold)
        if goal.is_of_units:
            return describe_cap(cells[1], 1.0, self.limits.cap, unit, "false positives")
        sizes = np.add(*goal.tested.counts(cells))
        what = f"{weight_name or 'rows'} that the metric counts"
        return describe_cap(sizes, 1.0, self.limits.cap, unit, what)

    def split(self, key: Key) -> tuple[ScoreSample, ScoreSample]:
        ranks = self.random_ranks
        if ranks is None:
            ranks = self.pilot_generator(key).permutation(self.size)
        in_pilot = ranks < self.pilot_size
        return self.only(in_pilot), self.only(~in_pilot)

    def only(self, units: Bools) -> "UnitSample":
        kept, weights = units[self.unit], self.rows.weights
        rows = SortedRows(
            self.rows.scores[kept],
            self.rows.labels[kept],
            None if weights is None else weights[kept],
            (units.cumsum() - 1)[self.unit[kept]],
        )
        return UnitSample(rows.bins(), self.limits, rows, self.scales_down)

    @property
    def has_one_score_each(self) -> bool:
        return bool((self._first_scores(Shape.TOP) == self._first_scores(Shape.BOTTOM)).all())

    def as_rows(self, goal: Goal) -> Tally:
        """Make one row for each unit, whose X is at no threshold lower than the unit's own.

        The goal is a share of the flagged rows, or of the unflagged ones. The row has the score at
        which its unit begins to count, and the X of all its misses with only the hits at that
        score. For a unit that has one score, that is its own X.
        """
        scores = self._first_scores(goal.shape)
        misses_are_positive = bool(goal.tested.misses & {"tp", "fn"})
        is_hit = (self.rows.labels != misses_are_positive) & (self.rows.scores == scores[self.unit])
        hits = np.bincount(self.unit, self._weights * is_hit)
        misses = self._totals[int(misses_are_positive)]
        allowed = goal.alpha / (1 - goal.alpha)  # misses for each hit
        is_miss = misses > allowed * hits
        weights = np.where(is_miss, misses - allowed * hits, np.maximum(hits - misses / allowed, 0))
        weights *= _scales(hits + misses, self.limits.cap)
        return SortedRows.from_columns(
            is_miss == misses_are_positive, scores, weights, None
        ).tally()

    def _first_scores(self, shape: Shape) -> Floats:
        """Return the score at which each unit begins to count: its highest, or its lowest."""
        scores, order = np.zeros(self.size), slice(None, None, -1 if shape is Shape.TOP else 1)
        scores[self.unit[order]] = self.rows.scores[order]  # the last write stays
        return scores

    def _cells(self, threshold: float) -> tuple[Floats, Floats, Floats, Floats]:
        """Return each unit's TP, FP, FN and TN."""
        flagged = self._flagged(threshold)
        left = self._totals - flagged
        if self.rows.weights is not None:  # rounding may have taken it below 0
            np.maximum(left, 0, out=left)
        return flagged[1], flagged[0], left[1], left[0]

    def _flagged(self, threshold: float) -> Floats:
        """Return `_by_class` for the flagged rows, going on from the last threshold asked for."""
        before, flagged = self._last_asked
        now = len(self.unit) - int(self.rows.scores[::-1].searchsorted(threshold))
        if now >= before:
            flagged = flagged + self._by_class(before, now)
        elif self.rows.weights is None:
            flagged = flagged - self._by_class(now, before)
        else:  # subtracting weights would leave rounding errors in cells that are empty
            flagged = self._by_class(0, now)
        self._last_asked[:] = now, flagged
        return np.asarray(flagged)

    def _capped(self, ratio: Ratio, threshold: float) -> tuple[Floats, Floats]:
        hits, misses = ratio.counts(self._cells(threshold))
        if isinstance(ratio, UnitMetric):
            return hits, misses
        if not self.scales_down or (type(ratio) is Ratio and self._largest <= self.limits.cap):
            return hits, misses  # in a plain ratio, each row counts at most once
        scales = _scales(hits + misses, self.limits.cap)
        return hits * scales, misses * scales

    def _by_class(self, start: int, stop: int) -> Floats:
        """Sum the weights of each unit's negatives and of its positives, among these rows."""
        weights = None if self.rows.weights is None else self.rows.weights[start:stop]
        sums = np.bincount(self._codes[start:stop], weights, 2 * self.size)
        return sums.reshape(2, -1).astype(np.float64, copy=False)

    @cached_property
    def _ones(self) -> Floats:
        return np.ones(self.size)

    @cached_property
    def _codes(self) -> Ints:
        return self.unit + self.size * self.rows.labels

    @cached_property
    def _weights(self) -> Floats:
        return row_weights(self.rows)

    @cached_property
    def _totals(self) -> Floats:
        return self._by_class(0, len(self.unit))

    @cached_property
    def _largest(self) -> float:
        return float(self._totals.sum(axis=0).max(initial=0))

    @cached_property
    def _last_asked(self) -> list[Any]:
        return [0, np.zeros((2, self.size))]


@dataclass(frozen=True, kw_only=True)
class UnitDesign(DeclaredDesign):
    """What the designs with units share. Here a unit's value is the weighted sum of its rows'."""

    sample_class = UnitSample
    most_walked_rows = 0

    def sample(self, tally: Tally, limits: WeightLimits) -> ScoreSample:
        assert tally.sorted_rows is not None
        scales_down = self.cap is not None and not self.sets_weights
        return UnitSample(tally.bins, limits, tally.sorted_rows, scales_down)

    def resample(self, rows: ScoredRows, size: int, rng: np.random.Generator) -> ScoredRows:
        assert rows.units is not None
        sizes = np.bincount(rows.units)
        chosen = rng.choice(np.flatnonzero(sizes), size)
        unit = np.repeat(np.arange(size), sizes[chosen])
        within = np.arange(len(unit)) - (sizes[chosen].cumsum() - sizes[chosen])[unit]
        by_unit = np.argsort(rows.units, kind="stable")
        drawn = by_unit[(sizes.cumsum() - sizes)[chosen][unit] + within]
        return replace(rows.take(drawn), units=unit)

    def new_losses(
        self, rows: ScoredRows, limits: WeightLimits, rule: Decided, goal: Goal
    ) -> NewLosses:
        assert rows.units is not None
        unit, weights = np.unique(rows.units, return_inverse=True)[1], row_weights(rows)
        cells = [np.bincount(unit, weights * c) for c in cells_by_row(rows.labels, rule.flagged)]
        hits, misses = goal.tested.counts(cells)
        heaviest = 1 if goal.is_of_units else heaviest_counted(limits, rule, goal)
        scale = 1 / np.maximum(hits + misses, heaviest)
        losses = NewLosses.from_weights(hits * scale, misses * scale, goal.alpha)
        return replace(losses, has_order=False)  # large units tend to appear first

    def row_counts(self, rows: ScoredRows) -> dict[str, int]:
        assert rows.units is not None
        counts = {"rows": len(rows.labels) - _stand_ins(rows), "units": len(np.unique(rows.units))}
        return super().row_counts(rows) | counts

    def _distinct_units(
        self, rows: ScoredRows, limits: WeightLimits, rules: Sequence[Decided]
    ) -> tuple[Ints, Floats, Array]:
        assert rows.units is not None
        names, unit = np.unique(rows.units, return_inverse=True)
        return unit, row_weights(rows), np.ones(len(names))


@dataclass(frozen=True, kw_only=True)
class Units(UnitDesign):
    """Whole units. One that has more counted rows than the cap is scaled down to it.

    A share of units needs no cap. Without one, nothing else can be tested.
    """

    declared_by = ("units",)
    groups_add_up = False  # a unit may be in several, and is capped in each

    def as_tested(self, goals: Sequence[Goal]) -> tuple[Goal, ...]:
        if self.weights is not None:
            super().as_tested(goals)  # it refuses those on whole units
        for goal in goals:
            if self.cap is None and not goal.is_share_of_units:
                raise InputError(
                    f"{goal.requirement} needs a cap: the most that one unit may count for. Give "
                    "one with cap= (--cap)."
                )
        return tuple(goal.with_cap(self.cap or 1) for goal in goals)

    def measurable(self, usual: Mapping[str, Ratio]) -> Mapping[str, Ratio]:
        return UNIT_SHARES if self.cap is None else usual

    def measure(self, tables: UnitTables, ratio: Ratio) -> Measure:
        return super().measure(_as_counted(tables, ratio), ratio.linear())

    def difference(self, new: UnitTables, old: UnitTables, ratio: Ratio) -> Measure:
        return super().difference(_as_counted(new, ratio), _as_counted(old, ratio), ratio)

    def averaging(self, nouns: Nouns) -> str | None:
        if self.cap is None:
            return None
        if self.weights or self.is_sampled:
            return "weighted"
        return "averaged over units" if self.cap <= 1 else "with the cap"

    def qualifies_alike(self, metric: str) -> bool:
        return not is_about_whole_units(metric) and not beta_in(metric)

    def judged(self, metric: str, nouns: Nouns) -> str:
        ratio = METRICS.get("f1" if beta_in(metric) else metric, METRICS["accuracy"])
        if "/" in metric:
            return f"the {self._units} in which it is defined"
        have = _HAVE.get(ratio.hits | ratio.misses)
        return f"the {self._units} that have {have}" if have else self._units

    @property
    def _units(self) -> str:
        return "units" if self.units == "unit" else f"units (one for each {self.units})"

    def qualified(self, subject: str, metric: str, nouns: Nouns) -> str:
        if metric in _PASS_WITH:
            passing = f"{self._units} with {_PASS_WITH[metric]} {nouns.flagged}"
            return f"the {subject}, the share of {passing},"
        if metric == FP_PER_UNIT:
            limit = f"each {self.units} counting for at most {self.cap:,.12g}"
            return f"the mean number of {subject}, {limit},"
        if is_about_whole_units(metric):
            return f"the share of {self._units} that meet the target for {subject}"
        extra = _heavier_rows(beta_in(metric))
        limit = f"each {self.units} counting for at most {self.cap:,.12g}"
        if self.weights is not None:
            return f"{subject} by {self.weights}, {limit}{extra},"
        if (self.cap or 0) <= 1:
            return f"{subject}, averaged with each {self.units} counting once,"
        return f"{subject}, {limit} {nouns.row}s{extra},"

    def table_note(self, table: Table, nouns: Nouns, *, is_adjusted: bool) -> str:
        cells = "count rows" if self.weights is None else f"add up {self.weights}"
        if self.cap is None:
            return "The cells count rows, whatever their unit."
        if is_adjusted:
            return f"The cells {cells}, with the cap on each unit."
        return f"The cells {cells}, without the cap on each unit. The metrics allow for it."

    def _extreme_units(self, ratio: Ratio) -> Floats:
        """The cap may scale a unit differently under each rule, so any pair is possible."""
        alone = [(1, 0), (0, 1), (0, 0)]
        return np.array([(*new, *old) for new in alone for old in alone], dtype=np.float64)

    def _hits_and_misses(self, tables: UnitTables, ratio: Ratio) -> tuple[Floats, Floats]:
        hits, misses = ratio.counts(tables.cells)
        cap = tables.heaviest_in(CELLS)
        scales = _scales(hits + misses, cap)
        return np.minimum(hits * scales, cap), np.minimum(misses * scales, cap)


def _heavier_rows(beta: float) -> str:
    """Say which rows count more than once toward the cap in an F-score."""
    if beta in (0, 1):
        return " (a true positive counts as 2)" if beta else ""
    times, error = max(beta, 1 / beta) ** 2, "negative" if beta > 1 else "positive"
    return f" (a false {error} counts as {times:.4g}, and a true positive as {times + 1:.4g})"


def _stand_ins(rows: SortedRows | ScoredRows) -> int:
    """Count the rows that only stand in for a unit with none: they have no weight and no score."""
    if rows.weights is None:
        return 0
    return int(((rows.weights == 0) & np.isinf(rows.scores) & ~rows.labels).sum())


def _as_counted(tables: UnitTables, ratio: Ratio) -> UnitTables:
    """In a metric of whole units, each unit counts once whatever the cap."""
    is_of_units = isinstance(ratio, UnitMetric)
    return replace(tables, heaviest=dict.fromkeys(CELLS, 1.0)) if is_of_units else tables


def _scales(counted: Floats, cap: float) -> Floats:
    """Return min(1, cap/D), for units that have D counted."""
    return cap / np.maximum(counted, cap)
