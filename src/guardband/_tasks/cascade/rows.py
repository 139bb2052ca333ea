"""The rows of a cascade: whether each tier is right, its confidence and its cost."""

from collections.abc import Sequence
from dataclasses import dataclass
from typing import Any, TypeAlias

import numpy as np

from guardband._core.arrays import (
    as_array,
    as_numbers,
    blanks_as_nan,
    column_names,
    same_length,
)
from guardband._core.errors import InputError, count, listing
from guardband._core.labels import as_labels, strip_shared_word
from guardband._core.pairing import costs_in_order, names_mentioned, only_numbered
from guardband._core.scale import half_type, oriented
from guardband._core.types import Array, Bools, Floats
from guardband._evidence.design import Design
from guardband._evidence.evidence import CheckedInput
from guardband._evidence.loss_weights import LossWeights, loss_weights
from guardband._evidence.rates import Rates
from guardband._evidence.source import Inputs
from guardband._stats.seeding import digest
from guardband._tasks.cascade.totals import totals_along

MOST_TIERS = 12

Thresholds: TypeAlias = tuple[float | None, ...]  # for each tier but the last; None skips it


@dataclass(frozen=True)
class TierRows:
    wrong: Bools  # rows × tiers
    sure: Floats  # rows × tiers but the last, where higher is more confident
    costs: Floats  # rows × tiers, allowing for each row's chance of being sampled
    weights: LossWeights | None = None  # None for a plain sample

    def take(self, rows: Bools) -> "TierRows":
        sure = np.compress(rows, self.sure.T, axis=1).T
        wrong, costs = self.wrong.compress(rows, axis=0), self.costs.compress(rows, axis=0)
        return TierRows(wrong, sure, costs, self.weights and self.weights.take(rows))

    def weighted(self, values: Array) -> Array:
        """Scale rows × columns of values, so that the mean of a column estimates the true one."""
        if self.weights is None:
            return values
        weights = self.weights.of_rows
        return np.asarray(values * (weights * len(weights) / (weights.sum() or 1))[:, None])

    def totals_along(self, cuts: Floats) -> Floats:
        """Return steps × 2 of the errors and the cost, for steps × tiers of thresholds."""
        amounts = np.array([self.weighted(self.wrong).T, self.costs.T], dtype=np.float64)
        return totals_along(cuts, self.sure.T, amounts)

    def could_be_wrong(self, cuts: Floats) -> Bools:
        """Mark at least the rows that get a wrong answer at any of these steps, and for one step
        exactly those. NaN skips a tier.
        """
        marked, reaches = (
            np.zeros(len(self.wrong), dtype=bool),
            np.ones(len(self.wrong), dtype=bool),
        )
        for tier, (low, high) in enumerate(zip(np.fmin.reduce(cuts), cuts.max(0), strict=True)):
            marked |= reaches & (self.sure[:, tier] >= low) & self.wrong[:, tier]
            reaches &= ~(self.sure[:, tier] >= high)
        return marked | (reaches & self.wrong[:, -1])


@dataclass(frozen=True)
class CascadeInput(CheckedInput):
    rows: TierRows
    names: tuple[str, ...]
    fingerprint: str
    last_is_truth: bool
    has_costs: bool


def as_table(values: Any, name: str) -> Array:
    array = as_array(values, name)
    if array.ndim > 2:
        raise InputError(f"{name} must be rows × tiers, not {array.shape}.")
    if array.shape[1:] > (MOST_TIERS,):
        raise InputError(
            f"A cascade has at most {MOST_TIERS} tiers, and there are columns for "
            f"{array.shape[1]:,}. Leave some tiers out."
        )
    return array.reshape(len(array), -1) if len(array) else array.reshape(0, 1)


def read_numbers(values: Any, name: str) -> Floats:
    """Return rows × tiers of numbers, with NaN for a blank."""
    return as_numbers(blanks_as_nan(as_table(values, name)), name)


def read_results(values: Any) -> Floats:
    """Return rows × tiers of 1 for a right answer, 0 for a wrong one, and NaN for none."""
    array = blanks_as_nan(as_table(values, "right"))
    if array.dtype == bool:
        return array.astype(np.float64)
    known, right = array == array, np.full(array.shape, np.nan)
    if known.any():
        right[known] = as_labels(array[known], None, "right")[0]
    return right


def header_of(values: Any) -> list[Any]:
    """Return the names of a frame's columns, or the name of a series. An array has none."""
    name = getattr(values, "name", None)
    return column_names(values) or ([name] if isinstance(name, str) else [])


def tiers_named(header: Sequence[Any], names: Sequence[str]) -> list[int] | None:
    """Return the tier that each column is named after, or None if the names do not tell."""
    if list(names) == list(map(str, range(len(names)))):
        return None
    mentioned = list(names_mentioned(header, names))
    tiers = [tier for tier in mentioned if tier is not None]
    if tiers and len(set(tiers)) == len(header):
        return tiers
    if not tiers or only_numbered(header):
        return None
    raise InputError(
        f"The columns {listing(header)} do not match the tiers {listing(names)}. Name each after "
        f"its tier, as in confidence_{names[0]}."
    )


def in_tier_order(table: Floats, header: Sequence[Any], names: Sequence[str]) -> Floats:
    """Move named columns to the positions of their tiers, with NaN for a tier that has none."""
    tiers = tiers_named(header, names)
    if tiers is None:
        return table
    ordered = np.full((len(table), max(tiers) + 1), np.nan, dtype=table.dtype)
    ordered[:, tiers] = table
    return ordered


def read_tiers(inputs: Inputs, costs: Any, design: Design, lower_is_positive: bool) -> CascadeInput:
    """Check the rows to certify on. A row with no confidence goes on to the next tier."""
    right, sure = inputs.y_true, inputs.y_score
    results, scores, header = read_results(right), read_numbers(sure, "sure"), header_of(right)
    same_length(right=results, sure=scores)
    width, first = results.shape[1], scores.shape[1]
    if width not in (first, first + 1):
        raise InputError(
            f"sure has {first} columns and right {width}. Give right one for each tier, and sure "
            "one for each but the last. If the last tier is taken as the truth, leave it out of "
            "both."
        )
    names = strip_shared_word(header if len(header) > 1 else range(width))
    with_confidence = tiers_named(header_of(sure), names)
    if with_confidence is not None and max(with_confidence) >= first:
        # The results are not in the tiers' order, as the last is the one with no confidence.
        order = [*with_confidence, *set(range(width)).difference(with_confidence)]
        results, names = results[:, order], [names[tier] for tier in order]
    scores = in_tier_order(scores, header_of(sure), names)
    is_needed = np.column_stack([~np.isnan(scores), np.ones(len(scores), dtype=bool)])[:, :width]
    if (cells := np.isnan(results) & is_needed).any():
        lacking = cells.any(axis=1)
        raise InputError(
            f"A tier has no result in {count(int(lacking.sum()), 'row')}, first in row "
            f"{lacking.argmax()} (counting from 0). Leaving those out could flatter the cascade. "
            "Run every tier on every row, or mark a tier that gave no answer as wrong."
        )
    if width == first:
        results = np.column_stack([results, np.ones(len(results))])
        names.append(str(first) if names == list(map(str, range(first))) else "last")
    wrong, tier_costs = results != 1, _costs(costs, names, len(results))
    are_named = isinstance(costs, dict) or (isinstance(costs, str) and "=" in costs)
    if are_named and with_confidence is None and tier_costs[0, -1] < tier_costs[0].max():
        raise InputError(
            f"The last of the tiers {listing(names)} is not the dearest, so it is unclear which "
            "one each confidence is for. Name those columns after their tiers, as in "
            f"confidence_{names[tier_costs[0].argmin()]}."
        )
    scores = np.where(np.isnan(scores), oriented(-np.inf, lower_is_positive), scores)
    scores = scores.astype(np.float64, copy=False)
    rates = Rates.parse(design.sampled or "100%")
    rates.check_edges(half_type(sure))
    weights = loss_weights(design, inputs, len(wrong), scores[:, 0])
    if weights is not None:  # a row costs the same, whatever its amount or its unit
        tier_costs = tier_costs * (weights.by_chance / weights.by_chance.mean())[:, None]
    by_tier = np.asfortranarray(oriented(scores, lower_is_positive))
    return CascadeInput(
        TierRows(wrong, by_tier, tier_costs, weights),
        tuple(names),
        fingerprint=digest(wrong, scores, *(weights.parts if weights else ())),
        last_is_truth=width == first,
        has_costs=costs is not None,
        blank_is_negative=True,
        notes=("The sampling rates go by the first tier's confidence.",) if rates.edges else (),
    )


def _costs(costs: Any, names: list[str], rows: int) -> Floats:
    if costs is None:
        return np.broadcast_to(10.0 ** np.arange(len(names)), (rows, len(names)))
    given = costs_in_order(costs, names) if isinstance(costs, str | dict) else costs
    array = as_numbers(as_array(given, "costs"), "costs")
    if array.ndim == 2:
        array = in_tier_order(array, header_of(given), names)
    is_valid = (np.isfinite(array) & (array >= 0)).all()
    if array.shape not in ((len(names),), (rows, len(names))) or not is_valid:
        raise InputError(
            f"costs must have a number from 0 up for each of the {len(names)} tiers, or a row of "
            "them for each row, with no blanks."
        )
    return np.broadcast_to(array.astype(np.float64), (rows, len(names)))
