"""Fixed numbers of positives and negatives, from a population whose prevalence is known."""

import math
import warnings
from collections.abc import Mapping
from dataclasses import dataclass, replace
from functools import cached_property
from itertools import product
from typing import Any, ClassVar

import numpy as np
import scipy  # loads scipy.special on first use

from guardband._core.errors import InputError, percent, show
from guardband._core.frozen import Frozen
from guardband._core.labels import name_key
from guardband._core.metrics import Ratio
from guardband._core.requirements import NEGATIVES, POSITIVES, Goal
from guardband._core.types import Array, Floats, Scalar
from guardband._core.vocabulary import Nouns
from guardband._evidence.bins import Bins, WeightedBins
from guardband._evidence.designs.base import (
    Decided,
    DeclaredDesign,
    UnitTables,
    hits_and_misses_by_row,
)
from guardband._evidence.outcomes import NewLosses
from guardband._evidence.rows import ScoredRows
from guardband._evidence.score_sample import ScoreSample, WeightLimits
from guardband._evidence.tally import HELD_ROWS, Tally
from guardband._stats import binomial, two_classes
from guardband._stats.intervals import EDGE, Measure, Unpaired, metric_from_share
from guardband._stats.seeding import Key, generator
from guardband.tables import Table

_LEVEL_FOR_THE_START = 0.05  # of an interval's level


@dataclass(frozen=True)
class CaseControlSample(ScoreSample):
    bins: Bins
    limits: WeightLimits
    prevalence: float

    @cached_property
    def weighted(self) -> Bins:
        return self._scaled(*self._class_weights)

    @cached_property
    def squared(self) -> Bins:
        return self._scaled(*self._class_weights**2)

    def values(self, goal: Goal, threshold: float) -> tuple[Floats, Array]:
        return self._cell_values(goal), np.array(self.bins.table_at(threshold))

    def has_binomial_test(self, goal: Goal) -> bool:
        return goal.counted in (POSITIVES, NEGATIVES)  # the other class has no part in it

    def p_value(self, goal: Goal, threshold: float, level: float) -> float:
        table = self.bins.table_at(threshold)
        if self.has_binomial_test(goal):
            hits, misses = goal.tested.counts(table)
            return float(binomial.p_value(misses, hits + misses, goal.alpha))
        return _p_value(self.prevalence, goal.harms, table, level)

    def limit(self, goal: Goal, threshold: float) -> float:
        return float(self._cell_values(goal).max())

    def split(self, key: Key) -> tuple[ScoreSample, ScoreSample]:
        pilot, rest = self.bins.split_at_random(self.pilot_share, self.pilot_generator(key))
        return replace(self, bins=pilot), replace(self, bins=rest)

    def flipped(self) -> "CaseControlSample":
        return replace(self, bins=self.bins.flipped(), prevalence=1 - self.prevalence)

    @cached_property
    def _class_weights(self) -> Floats:
        """The weights of a positive and a negative, so that the table sums to the rows."""
        shares = np.array([self.prevalence, 1 - self.prevalence])
        return np.asarray(self.size * shares / np.maximum(self.bins.totals, 1))

    def _cell_values(self, goal: Goal) -> Floats:
        return np.asarray(np.array(goal.harms) * np.tile(self._class_weights, 2))

    def _scaled(self, positive: Any, negative: Any) -> Bins:
        bins = self.bins
        positives, negatives = bins.positives * positive, bins.negatives * negative
        return WeightedBins(bins.high, bins.low, positives, negatives)


@dataclass(frozen=True, kw_only=True)
class CaseControl(DeclaredDesign):
    """``prevalence`` may be given by group. `for_group` then narrows it to one."""

    declared_by = ("prevalence",)
    refuses: ClassVar[Mapping[str, str]] = {
        "sampled": "they are two accounts of one sample. Give the one that is true",
        "chances": "they are two accounts of one sample. Give the one that is true",
        "weights": "none is worked out. If each class was kept at a known rate, give sampled",
        "units": "a unit may hold both classes, so their numbers are not fixed",
    }
    sample_class = CaseControlSample
    most_walked_rows = HELD_ROWS  # as each score needs a bin of its own
    groups_add_up = False  # each was sampled to a size of its own

    def __post_init__(self) -> None:
        super().__post_init__()
        if isinstance(self.prevalence, Mapping):
            object.__setattr__(self, "prevalence", Frozen(self.prevalence))

    def for_group(self, name: Scalar | None) -> "CaseControl":
        if not isinstance(self.prevalence, Mapping):
            return self
        if name is None or name_key(name) not in self.prevalence:
            lacking = "there are no groups" if name is None else f"has none for {show(name)}"
            raise InputError(f"prevalence is given by group, but {lacking}. Give one for each.")
        return replace(self, prevalence=self.prevalence[name_key(name)])

    def sample(self, tally: Tally, limits: WeightLimits) -> ScoreSample:
        return CaseControlSample(tally.bins, limits, self._share)

    def resample(self, rows: ScoredRows, size: int, rng: np.random.Generator) -> ScoredRows:
        cases = round(size * float(rows.labels.mean()))
        positives = rng.choice(np.flatnonzero(rows.labels), cases)
        negatives = rng.choice(np.flatnonzero(~rows.labels), size - cases)
        return rows.take(np.concatenate([positives, negatives]))

    def measure(self, tables: UnitTables, ratio: Ratio) -> Measure:
        if self._counts_same_rows(ratio):
            return super().measure(tables, ratio)
        return AtPrevalence(ratio, tuple(round(cell) for cell in tables.totals), self._share)

    def new_losses(
        self, rows: ScoredRows, limits: WeightLimits, rule: Decided, goal: Goal
    ) -> NewLosses:
        """Deal both classes at random into as many units as the smaller has rows."""
        if goal.counted in (POSITIVES, NEGATIVES):
            return super().new_losses(rows, limits, rule, goal)
        labels = rows.labels
        hits, misses = hits_and_misses_by_row(labels, rule.flagged, goal)
        units = int(min(labels.sum(), (~labels).sum()))
        if not units:
            warnings.warn("A batch needs both classes to count at a prevalence.", stacklevel=2)
            return NewLosses(np.zeros(0), goal.alpha)
        rng = generator(labels, hits, misses)
        sums = np.zeros((2, units))
        for members, share in ((labels, self._share), (~labels, 1 - self._share)):
            unit = rng.permutation(int(members.sum())) % units
            for total, by_row in zip(sums, (hits, misses), strict=True):
                total += share * np.bincount(unit, by_row[members]) / np.bincount(unit)
        return replace(NewLosses.from_weights(sums[0], sums[1], goal.alpha), has_order=False)

    def qualified(self, subject: str, metric: str, nouns: Nouns) -> str:
        if isinstance(self.prevalence, Mapping):
            return f"{subject} at the declared prevalence"
        return f"{subject} at a prevalence of {percent(self._share)}"

    def independent_draws(self, nouns: Nouns) -> str:
        return f"Within each class, the {nouns.row}s"

    def assumptions(self, nouns: Nouns) -> list[str]:
        return ["The prevalence that was declared is the true one."]

    def table_note(self, table: Table, nouns: Nouns, *, is_adjusted: bool) -> str:
        if is_adjusted:
            return "The cells are weighted to the declared prevalence."
        return "The metrics allow for the declared prevalence, but the cells count rows."

    @property
    def _share(self) -> float:
        assert isinstance(self.prevalence, float)
        return self.prevalence

    def _difference_in_ratios(self, new: UnitTables, old: UnitTables, ratio: Ratio) -> Measure:
        return Unpaired(self.measure(new, ratio), self.measure(old, ratio))

    def _counts_same_rows(self, ratio: Ratio) -> bool:
        return ratio.hits | ratio.misses in (POSITIVES, NEGATIVES)


@dataclass(frozen=True)
class AtPrevalence(Measure):
    """A metric that counts both classes, from fixed numbers of each."""

    ratio: Ratio
    table: tuple[int, ...]
    prevalence: float

    @property
    def estimate(self) -> float | None:
        tp, fp, fn, tn = self.table
        if not (tp + fn and fp + tn):
            return None
        return self.ratio.value(self._cells(tp / (tp + fn), fp / (fp + tn)))

    @property
    def size(self) -> int:
        return sum(self.table)

    def low(self, level: float) -> float:
        return metric_from_share(self.ratio)(1 - self._highest_share(self.ratio.opposite(), level))

    def high(self, level: float) -> float:
        return metric_from_share(self.ratio)(self._highest_share(self.ratio, level))

    def _cells(self, recall: float, fpr: float) -> tuple[float, ...]:
        positive, negative = self.prevalence, 1 - self.prevalence
        return positive * recall, negative * fpr, positive * (1 - recall), negative * (1 - fpr)

    def _highest_share(self, ratio: Ratio, level: float) -> float:
        """Find a loose bound first. From there, a fixed sequence goes down a grid of log odds."""
        tp, fp, fn, tn = self.table
        if not (tp + fn and fp + tn):
            return 1.0
        one_side = level * _LEVEL_FOR_THE_START / 4
        ranges = [
            (
                1 - binomial.upper_bound(no, yes + no, one_side),
                binomial.upper_bound(yes, yes + no, one_side),
            )
            for yes, no in ((tp, fn), (fp, tn))
        ]
        corners = [ratio.counts(self._cells(*map(float, rates))) for rates in product(*ranges)]
        bound = max(hits / (hits + misses) if hits + misses else 1.0 for hits, misses in corners)
        step = min(0.02, min(tp + fn, fp + tn) ** -0.5)
        place = math.floor(scipy.special.logit(np.clip(bound, EDGE, 1 - EDGE)) / step)
        hits, misses = ratio.counts(list(np.eye(4)))
        rest = level * (1 - _LEVEL_FOR_THE_START)
        while (share := float(scipy.special.expit(place * step))) > EDGE:
            values = tuple((hits - share * (hits + misses)).tolist())
            if _p_value(self.prevalence, values, self.table, rest) > rest:
                break
            bound, place = share, place - 1
        return float(bound)


def _p_value(
    prevalence: float, values: tuple[float, ...], table: tuple[int, ...], level: float
) -> float:
    """Test the null that X has a mean of 0 or more, given its value in each cell."""
    tp, fp, fn, tn = table
    positives = two_classes.Class(prevalence, values[0::2], (tp, fn))
    negatives = two_classes.Class(1 - prevalence, values[1::2], (fp, tn))
    return two_classes.p_value(positives, negatives, level)
