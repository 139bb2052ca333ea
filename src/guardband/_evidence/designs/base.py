"""What the designs for one score a row share. The defaults treat each row as a unit."""

import math
from abc import ABC, abstractmethod
from collections.abc import Collection, Mapping, Sequence
from dataclasses import dataclass, replace
from typing import Any, ClassVar, NamedTuple

import numpy as np

from guardband._core.errors import InputError
from guardband._core.metrics import CELLS, Ratio
from guardband._core.requirements import NEGATIVES, POSITIVES, Goal, Requirement
from guardband._core.types import Array, Bools, Floats, Ints
from guardband._core.vocabulary import Nouns
from guardband._evidence.design import Design
from guardband._evidence.outcomes import NewLosses, is_in_blocks, is_sorted
from guardband._evidence.rates import Rates
from guardband._evidence.rows import ScoredRows, labelled_only
from guardband._evidence.score_sample import ScoreSample, WeightLimits
from guardband._evidence.source import Inputs
from guardband._evidence.tally import SortedRows, Tally
from guardband._stats.intervals import Measure, Share, Unpaired, metric_from_share
from guardband._stats.paired import PairedDifference
from guardband.tables import Table

ANY_THRESHOLD = (-math.inf, math.inf)  # for a rule that may flag, or leave, any score
WEIGHTED_CELLS = "Each cell is a weighted total, not a number of rows."


class Decided(NamedTuple):
    """A rule's decision for each row, and all the thresholds that it used."""

    flagged: Bools
    thresholds: Sequence[float] = ANY_THRESHOLD


@dataclass(frozen=True)
class UnitTables:
    """The confusion table of each distinct unit under a fixed rule."""

    cells: Sequence[Floats]  # the weight in TP, FP, FN and TN
    counts: Array  # of the units that have each table
    heaviest: Mapping[str, float]  # the most that any unit could count for in each cell

    @property
    def totals(self) -> tuple[float, ...]:
        return tuple(float((cell * self.counts).sum()) for cell in self.cells)

    def total_table(self) -> Table | None:
        """Return None if some cell could not be sampled."""
        if math.inf in self.heaviest.values():
            return None
        return Table(*(int(cell) if cell.is_integer() else cell for cell in self.totals))

    def heaviest_in(self, cells: Collection[str]) -> float:
        return max(self.heaviest[cell] for cell in cells)


class ScoreDesign(Design, ABC):
    """Turns rows with one score into independent units. Scores are on the internal scale."""

    cap: float | None = None
    sample_class: ClassVar[type[ScoreSample]]
    most_walked_rows: ClassVar[float] = math.inf  # that a walk in the order of the scores takes
    has_tables: ClassVar[bool] = True  # a confusion table means something
    sets_weights: ClassVar[bool] = False  # `picked` works the cap and the chances into the weights

    @abstractmethod
    def sample(self, tally: Tally, limits: WeightLimits) -> ScoreSample:
        """Prepare a tally for the tests. No edge of the rates may fall inside a bin."""

    def as_tested(self, goals: Sequence[Goal]) -> tuple[Goal, ...]:
        for goal in goals:
            if goal.is_of_units:
                raise InputError(why_no_whole_units(goal.requirement, has_units=bool(self.units)))
        return tuple(goals)

    def fitted_to(self, inputs: Inputs) -> "ScoreDesign":
        """Return the design with whatever it takes from the form of the input."""
        return self

    def picked(self, inputs: Inputs, lower_is_positive: bool) -> Inputs:
        """Return the rows to use. If they were sampled, one with no label was not picked."""
        return labelled_only(inputs) if self.is_sampled else inputs

    def limits(self, lower_is_positive: bool) -> WeightLimits:
        rates = Rates() if self.sampled is None else Rates.parse(self.sampled)
        if rates.are_equal:
            return WeightLimits(cap=self.cap or 1.0)
        return WeightLimits(rates.negated() if lower_is_positive else rates, self.cap or 1.0)

    def resample(self, rows: ScoredRows, size: int, rng: np.random.Generator) -> ScoredRows:
        """Draw with replacement, in the way that the rows were drawn."""
        return rows.take(rng.integers(len(rows.labels), size=size))

    # For an audit.

    def row_counts(self, rows: ScoredRows) -> dict[str, int]:
        return {"rows": len(rows.labels), "positives": int(rows.labels.sum())}

    def measurable(self, usual: Mapping[str, Ratio]) -> Mapping[str, Ratio]:
        """Return the metrics that an audit shows unasked."""
        return usual

    def unit_tables(
        self, rows: ScoredRows, limits: WeightLimits, rules: Sequence[Decided]
    ) -> list[UnitTables]:
        """Tabulate the units under each rule. All rules get the same units, in the same order."""
        unit, weights, counts = self._distinct_units(rows, limits, rules)
        tables = []
        for flagged, thresholds in rules:
            position = 2 * ~flagged + ~rows.labels  # in CELLS
            cells = [np.bincount(unit, weights * (position == i), len(counts)) for i in range(4)]
            heaviest = {cell: max(limits.heaviest(cell, t) for t in thresholds) for cell in CELLS}
            tables.append(UnitTables([cell + 0.0 for cell in cells], counts, heaviest))
        return tables

    def measure(self, tables: UnitTables, ratio: Ratio) -> Measure:
        hits, misses = self._hits_and_misses(tables, ratio)
        heaviest = tables.heaviest_in(ratio.hits), tables.heaviest_in(ratio.misses)
        if (
            type(ratio) is not Ratio and not ratio.beta
        ):  # a row may add to both its hits and its misses
            heaviest = max(heaviest), max(heaviest)
        return Share.merged(hits, misses, tables.counts, *heaviest, metric_from_share(ratio))

    def difference(self, new: UnitTables, old: UnitTables, ratio: Ratio) -> Measure:
        """Measure new minus old, for two rules on the same units."""
        if not self._counts_same_rows(ratio):
            return self._difference_in_ratios(new, old, ratio)
        # Call a unit a hit by how much better the new rule does on it.
        hits, misses = self._hits_and_misses(new, ratio)
        old_hits, _ = self._hits_and_misses(old, ratio)
        better = np.clip((hits + misses + hits - old_hits) / 2, 0, hits + misses)
        worse = hits + misses - better
        heaviest = old.heaviest_in(ratio.hits | ratio.misses)
        scale = float(ratio.of_counts(1, 0))
        return Share.merged(
            better, worse, new.counts, heaviest, heaviest, lambda share: scale * (2 * share - 1)
        )

    def _difference_in_ratios(self, new: UnitTables, old: UnitTables, ratio: Ratio) -> Measure:
        heaviest = max(tables.heaviest_in(ratio.hits | ratio.misses) for tables in (new, old))
        if heaviest == math.inf or getattr(ratio, "scale", 1) != 1:
            return Unpaired(self.measure(new, ratio), self.measure(old, ratio))
        ratio = ratio.linear()
        by_unit = [*self._hits_and_misses(new, ratio), *self._hits_and_misses(old, ratio)]
        distinct, position = np.unique(by_unit, axis=1, return_inverse=True)
        counts, extremes = np.bincount(position.ravel(), new.counts), self._extreme_units(ratio)
        pairs = (distinct[0], distinct[1]), (distinct[2], distinct[3])
        return PairedDifference(*pairs, counts, heaviest * extremes)

    def _extreme_units(self, ratio: Ratio) -> Floats:
        """List the hits and misses that a row of weight 1 could have under the two rules."""
        by_cell = np.column_stack(ratio.counts(list(np.eye(4))))
        same_class = [(new, old) for new in range(4) for old in range(new % 2, 4, 2)]
        return np.array([(*by_cell[new], *by_cell[old]) for new, old in same_class])

    def _counts_same_rows(self, ratio: Ratio) -> bool:
        """Whether the ratio's denominator is the same under any rule."""
        return ratio.hits | ratio.misses in (POSITIVES, NEGATIVES, POSITIVES | NEGATIVES)

    def _hits_and_misses(self, tables: UnitTables, ratio: Ratio) -> tuple[Floats, Floats]:
        return ratio.counts(tables.cells)

    def _distinct_units(
        self, rows: ScoredRows, limits: WeightLimits, rules: Sequence[Decided]
    ) -> tuple[Ints, Floats, Array]:
        """Return each row's unit and weight, and how many units each one stands for."""
        _, weights = _rates_and_weights(rows, limits)
        # Rows are alike if they agree in weight, label and decisions, all packed into one number.
        _, packed = np.unique(weights, return_inverse=True)
        for bit in (rows.labels, *(rule.flagged for rule in rules)):
            packed = 2 * packed + bit
        _, first, unit, counts = np.unique(packed, True, True, True)
        is_first = np.arange(len(unit)) == first[unit]
        return unit, np.where(is_first, weights, 0), counts

    # For a monitor.

    def new_losses(
        self, rows: ScoredRows, limits: WeightLimits, rule: Decided, goal: Goal
    ) -> NewLosses:
        """Give each unit the loss α + X/H, where H is the most that any unit could count for."""
        hits, misses = hits_and_misses_by_row(rows.labels, rule.flagged, goal)
        rates, weights = _rates_and_weights(rows, limits)
        scale = weights / heaviest_counted(limits, rule, goal)
        counted = hits + misses > 0
        look_sorted = is_sorted(rows.labels[counted]) or is_sorted(rows.scores[counted])
        if not limits.rates.are_equal and counted.any():
            look_sorted = look_sorted or is_in_blocks(rates[counted])  # as two joined files are
        losses = NewLosses.from_weights(hits * scale, misses * scale, goal.alpha)
        return replace(losses, rows_look_sorted=look_sorted)


@dataclass(frozen=True, kw_only=True)
class DeclaredDesign(ScoreDesign):
    """The stored fields of every design that the user declares. They say which subclass it is."""

    kind: str = "weighted"
    sampled: str | None = None
    chances: str | None = None
    lowest_rate: float | None = None
    prevalence: float | Mapping[str, float] | None = None
    weights: str | None = None
    units: str | None = None
    cap: float | None = None

    has_approximate_curve = True
    # The options, any of which declares this design.
    declared_by: ClassVar[tuple[str, ...]]
    # The options that it has no proof for, each with the reason and the remedy.
    refuses: ClassVar[Mapping[str, str]] = {}

    def __post_init__(self) -> None:
        if self.cap is None and (self.weights is not None or (self.units and self.sets_weights)):
            raise ValueError("the weights have no cap")
        if self.cap is not None and self.weights is None and self.units is None:
            raise ValueError("the cap and what it caps disagree")
        if (self.chances is None) != (self.lowest_rate is None):
            raise ValueError("the chances and their lowest rate disagree")

    @classmethod
    def matches(cls, fields: Mapping[str, Any]) -> bool:
        is_declared = any(fields.get(name) is not None for name in cls.declared_by)
        return is_declared and super().matches(fields)

    def qualifies_alike(self, metric: str) -> bool:
        return True

    def averaging(self, nouns: Nouns) -> str | None:
        return "weighted"

    def describe_mean_loss(self, goal: Goal, subject: str, mean_loss: float) -> str:
        by_weight = f"{subject} by {self.weights}" if self.weights else subject
        return super().describe_mean_loss(goal, by_weight, mean_loss)


def why_no_whole_units(requirement: Requirement, *, has_units: bool) -> str:
    if not has_units:
        return (
            f"{requirement} is about whole units, such as questions, documents or patients. Name "
            "each row's unit with units= (--unit), or give a list for each unit."
        )
    return (
        f"{requirement} judges each unit by all of its rows, counted alike. Label every row of a "
        "random sample of units, and leave out sampled and weights."
    )


def row_weights(rows: ScoredRows | SortedRows) -> Floats:
    return np.ones(len(rows.labels)) if rows.weights is None else rows.weights


def _rates_and_weights(rows: ScoredRows, limits: WeightLimits) -> tuple[Floats, Floats]:
    """Return each row's sampling rate, and its amount up to the cap over that rate."""
    rates = limits.rates.of_rows(rows.labels, rows.scores.astype(np.float64, copy=False))
    check_sampled(int(np.count_nonzero(rates == 0)))
    return rates, np.minimum(row_weights(rows), limits.cap) / rates


def cells_by_row(labels: Bools, flagged: Bools) -> list[Bools]:
    return [labels & flagged, ~labels & flagged, labels & ~flagged, ~labels & ~flagged]


def hits_and_misses_by_row(labels: Bools, flagged: Bools, goal: Goal) -> tuple[Floats, Floats]:
    return goal.tested.counts(cells_by_row(labels, flagged))


def heaviest_counted(limits: WeightLimits, rule: Decided, goal: Goal) -> float:
    """Return the most that a unit could count for toward a goal that is monitored."""
    heaviest = max(limits.heaviest(cell, t) for cell in goal.counted for t in rule.thresholds)
    if heaviest == math.inf:
        raise InputError(
            f"Some rows that {goal.requirement.metric} counts have a sampling rate of 0, so this "
            "cannot be monitored. Give the rates of these rows with sampled."
        )
    return heaviest


def check_sampled(impossible_rows: int) -> None:
    """Raise if some labelled rows were declared to have had no chance of a label."""
    if impossible_rows:
        raise InputError(
            f"sampled gives a rate of 0 to {impossible_rows:,} of the labelled rows. Correct the "
            "rates."
        )
