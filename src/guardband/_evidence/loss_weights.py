"""Rows that each have a loss, as independent units under a declared design.

See "Losses under a design" in docs/mathematics.md.
"""

from collections.abc import Sequence
from dataclasses import dataclass, replace
from functools import cached_property

import numpy as np

from guardband._core.arrays import same_length
from guardband._core.errors import InputError
from guardband._core.options import Options
from guardband._core.requirements import Goal
from guardband._core.types import Array, Bools, Floats, Ints
from guardband._evidence.chances import checked_chances
from guardband._evidence.design import Design
from guardband._evidence.designs.base import DeclaredDesign, ScoreDesign
from guardband._evidence.designs.declared import declared_design
from guardband._evidence.outcomes import MeanOutcomes, NewLosses, is_in_blocks, is_sorted
from guardband._evidence.rates import Rates
from guardband._evidence.rows import as_units, as_weights
from guardband._evidence.source import Inputs, Source
from guardband._stats import dirichlet
from guardband._stats.intervals import Measure, Share

DESIGN_OPTIONS = ("sampled", "lowest_rate", "weights", "units", "cap")


@dataclass(frozen=True)
class LossWeights:
    """What each row counts for. No unit, seen or not, can count for more than 1 in all."""

    of_rows: Floats
    by_chance: Floats  # the part of each weight that comes from the sampling alone
    units: Ints | None = None  # from 0 up, with no gap; with None, each row is a unit

    @cached_property
    def size(self) -> int:
        return len(self.of_rows) if self.units is None else int(self.units.max(initial=-1)) + 1

    @property
    def parts(self) -> tuple[Array, ...]:
        """The arrays that a fingerprint of the rows must cover."""
        return (self.of_rows,) if self.units is None else (self.of_rows, self.units)

    def take(self, rows: Bools) -> "LossWeights":
        """Keep these rows, which must be whole units."""
        units = None if self.units is None else np.unique(self.units[rows], return_inverse=True)[1]
        return LossWeights(self.of_rows[rows], self.by_chance[rows], units)

    def totals(self, values: Array) -> Floats:
        """Return each unit's weighted sum of its rows' values."""
        weighted = self.of_rows * values
        return np.asarray(weighted if self.units is None else np.bincount(self.units, weighted))

    def mean(self, values: Array) -> float:
        """Estimate the mean in the population, from the rows whose value is not NaN."""
        known = values == values
        total = self.of_rows[known].sum()
        return float((self.of_rows * values)[known].sum() / total) if total else np.nan

    def passes(self, losses: Array, alpha: float, level: float) -> bool:
        """Whether the Dirichlet test shows the mean loss to be at most α."""
        values = self.totals(losses - alpha)
        return dirichlet.screened(values, np.ones(self.size), 1 - alpha, level) <= level

    def padded(self, losses: Array, alpha: float) -> Floats:
        """Give each unit the loss α + X. Their mean is at most α exactly when the risk is."""
        return np.asarray(np.clip(alpha + self.totals(losses - alpha), 0, 1))

    def unpadded(self, means: Floats, alpha: float) -> Floats:
        """Put a mean of padded losses, or a bound on it, roughly on the scale of the risk."""
        return np.asarray(np.clip(alpha + (means - alpha) * self.size / self.of_rows.sum(), 0, 1))


def loss_design(options: Options, source: Source, like: Design | None = None) -> ScoreDesign:
    """Return the design that the options declare. With no cap, each unit weighs the same."""
    earlier = like if isinstance(like, DeclaredDesign) else None
    has_units = source.column_name("units") is not None
    sampled = options["sampled"] or "100%"
    if has_units and (
        source.column_name("chances") is not None
        or (earlier is not None and earlier.is_sampled)
        or Rates.parse(sampled) != Rates()
    ):
        raise InputError(
            "There is no proof for sampled together with units in this task. Label all the rows "
            "of units picked at random, and leave sampled out."
        )
    has_cap = options["cap"] is not None or (earlier is not None and earlier.cap is not None)
    if has_units and not has_cap and source.column_name("weights") is None:
        options = {**options, "cap": 1}
    design = declared_design(options, source, earlier)
    if design.sampled is not None:
        _check_rates(Rates.parse(design.sampled))
    return design


def loss_weights(
    design: Design, inputs: Inputs, rows: int, scores: Floats | None = None
) -> LossWeights | None:
    """Weigh the rows, or return None if they are a plain sample. Rates may go by ``scores``."""
    if not isinstance(design, DeclaredDesign):
        return None
    every = np.ones(rows, dtype=bool)
    by_chance = _by_chance(design, inputs, every, scores)
    if design.cap is None:
        return None if by_chance is None else LossWeights(by_chance, by_chance)
    by_chance = np.ones(rows) if by_chance is None else by_chance
    amounts = as_weights(inputs.columns.get("weights"), every)
    amounts = np.ones(rows) if amounts is None else amounts
    units, sizes = as_units(inputs.columns.get("units"), every), amounts
    if units is not None:
        units = renumbered(units)
        sizes = np.asarray(np.bincount(units, amounts)[units], dtype=np.float64)
    return LossWeights(by_chance * amounts / np.maximum(sizes, design.cap), by_chance, units)


def renumbered(units: Ints) -> Ints:
    """Number units as they first appear, so that no result depends on how they were named."""
    _, firsts, codes = np.unique(units, return_index=True, return_inverse=True)
    return np.asarray(firsts.argsort().argsort()[codes], dtype=np.int64)


def counts_of(rows: int, weights: LossWeights | None) -> dict[str, int]:
    has_units = weights is not None and weights.units is not None
    return {"rows": rows} | ({"units": weights.size} if weights and has_units else {})


@dataclass(frozen=True, kw_only=True)
class WeightedOutcomes(MeanOutcomes):
    """For metrics that are a mean over rows, under any design."""

    weights: LossWeights | None

    def measures(self, goals: Sequence[Goal]) -> dict[str, Measure]:
        if self.weights is None:
            return super().measures(goals)
        return {name: self._measure(self.weights, name) for name in self.values}

    def losses(self, goal: Goal, flagged_before: float | None = None) -> NewLosses:
        plain, weights = super().losses(goal), self.weights
        if weights is None:
            return plain
        losses = NewLosses.from_weights(*_split(weights, plain.losses), plain.alpha)
        chances = weights.by_chance  # a few of them in blocks are a sign of joined files
        are_few = len(np.unique(chances)) < len(chances) / 10
        look_sorted = plain.look_sorted or (is_in_blocks if are_few else is_sorted)(chances)
        # Large units tend to appear first, so units have no order to go by.
        return replace(losses, rows_look_sorted=look_sorted, has_order=weights.units is None)

    def _measure(self, weights: LossWeights, name: str) -> Measure:
        (rest, own), scale = _split(weights, self.values[name]), self.scales.get(name, 1.0)
        return Share.merged(own, rest, np.ones(weights.size), 1, 1, lambda share: scale * share)


def _split(weights: LossWeights, values: Floats) -> tuple[Floats, Floats]:
    """Return each unit's totals of 1 − value and of the value, kept from rounding past 1."""
    return np.minimum(weights.totals(1 - values), 1), np.minimum(weights.totals(values), 1)


def _by_chance(
    design: Design, inputs: Inputs, every: Bools, scores: Floats | None
) -> Floats | None:
    """Return the lowest declared rate over each row's own, or None if all rates are equal."""
    if design.lowest_rate is not None:
        chances = checked_chances(inputs.columns["chances"], design.lowest_rate)
        same_length(y_true=every, sampled=chances)
        return design.lowest_rate / chances
    if design.sampled is None or (rates := Rates.parse(design.sampled)).are_equal:
        return None
    if scores is None or np.isnan(scores).any() or np.isinf(scores).all():
        raise InputError(
            "These rows have no score for sampled to go by. In a cascade, that is the first "
            "tier's confidence. Or give it each row's chance of being "
            "kept, as a column, and the lowest that any row could have with --lowest-rate "
            "(lowest_rate=)."
        )
    return min(rates.positives) / rates.of_rows(every, scores)


def _check_rates(rates: Rates) -> None:
    if rates.positives != rates.negatives:
        raise InputError(
            "sampled names right or wrong answers, but here that depends on which model answers. "
            "Give it each row's chance of being kept, as a column, and the lowest that any row "
            "could have with --lowest-rate (lowest_rate=)."
        )
    if not rates.cover_all:
        raise InputError(
            "sampled gives some rows a rate of 0, but this promise is about every row. Label a "
            "random share of those too."
        )
