"""The rows of a cascade: whether each tier is right, its confidence and its cost."""

from collections.abc import Sequence
from dataclasses import dataclass
from typing import Any, TypeAlias

import numpy as np

from guardband._core.arrays import (
    as_array,
    column_names,
    finite_numbers,
    known_numbers,
    same_length,
)
from guardband._core.errors import InputError
from guardband._core.labels import as_labels, is_missing, stems
from guardband._core.pairing import costs_in_order, order_by_name
from guardband._core.scale import oriented
from guardband._core.types import Array, Bools, Floats, Ints
from guardband._evidence.evidence import CheckedInput
from guardband._stats.seeding import digest

MOST_TIERS = 12

Thresholds: TypeAlias = tuple[float | None, ...]  # for each tier but the last; None skips it


@dataclass(frozen=True)
class TierRows:
    wrong: Bools  # rows × tiers
    sure: Floats  # rows × tiers but the last, where higher is more confident
    costs: Floats  # rows × tiers

    def take(self, rows: Ints | Bools) -> "TierRows":
        return TierRows(self.wrong[rows], self.sure[rows], self.costs[rows])

    def errors(self, thresholds: Thresholds) -> int:
        tiers = answering_tiers(thresholds, self.sure)
        return int(self.wrong[np.arange(len(tiers)), tiers].sum())

    def mean_cost(self, thresholds: Thresholds) -> float:
        """Return the mean cost. A row pays for each tier that it reaches, unless it is skipped."""
        tier = answering_tiers(thresholds, self.sure)
        used = [*(t is not None for t in thresholds), True]
        reached = np.arange(len(used)) <= tier[:, None]
        return float((self.costs * (reached & used)).sum() / len(tier))


@dataclass(frozen=True)
class CascadeInput(CheckedInput):
    rows: TierRows
    names: tuple[str, ...]
    fingerprint: str
    last_is_truth: bool
    has_costs: bool


def answering_tiers(thresholds: Thresholds, sure: Floats) -> Ints:
    """Return the first tier that is sure enough of each row, or else the last."""
    tier = np.full(len(sure), len(thresholds))
    for index, threshold in reversed(list(enumerate(thresholds))):
        if threshold is not None:
            tier[sure[:, index] >= np.float64(threshold)] = index
    return tier


def as_table(values: Any, name: str) -> Array:
    array = as_array(values, name)
    if array.ndim > 2 or array.shape[1:] > (MOST_TIERS,):
        raise InputError(
            f"{name} must be rows × tiers, with at most {MOST_TIERS}, not {array.shape}."
        )
    return array.reshape(len(array), -1) if len(array) else array.reshape(0, 1)


def _are_missing(array: Array) -> Bools:
    if array.dtype.kind in "biuf":
        return np.asarray(array != array)
    return np.asarray(np.vectorize(is_missing, otypes=[bool])(array))


def read_confidences(values: Any, names: Sequence[str] = (), *, blanks: bool) -> Floats:
    """Return rows × tiers of confidences. A frame's columns are matched with ``names``."""
    array, header = as_table(values, "sure"), column_names(values)
    if blanks and array.dtype == object:
        array = np.where(_are_missing(array), np.nan, array)
    order = order_by_name(header, names) if header and len(header) == len(names) > 1 else None
    return known_numbers(array if order is None else array[:, order], "sure", blanks=blanks)


def read_results(values: Any) -> Floats:
    """Return rows × tiers of 1 for a right answer, 0 for a wrong one, and NaN for none."""
    array = as_table(values, "right")
    known = ~_are_missing(array)
    right = np.full(array.shape, np.nan)
    if known.any():
        right[known] = as_labels(array[known], None, "right")[0]
    return right


def read_tiers(right: Any, sure: Any, costs: Any, lower_is_positive: bool) -> CascadeInput:
    results, header = read_results(right), column_names(right)
    width, first = results.shape[1], as_table(sure, "sure").shape[1]
    if width not in (first, first + 1):
        raise InputError(
            f"sure has {first} columns and right {width}. Give right one for each tier, and sure "
            "one for each but the last. If the last tier is taken as the truth, leave it out of "
            "both."
        )
    names = stems(header if header and len(header) > 1 else range(width))
    scores = read_confidences(sure, names[:first], blanks=False)
    same_length(right=results, sure=scores)
    if np.isnan(results).any():
        row = int(np.isnan(results).any(axis=1).argmax())
        raise InputError(
            f"right is missing in row {row}. To certify, every tier must have been run on every "
            "row."
        )
    if width == first:
        results = np.column_stack([results, np.ones(len(results))])
        names.append(str(first) if names == list(map(str, range(first))) else "last")
    wrong, tier_costs = results == 0, _costs(costs, names, len(results))
    return CascadeInput(
        TierRows(wrong, oriented(scores, lower_is_positive), tier_costs),
        tuple(names),
        fingerprint=digest(wrong, scores.astype(np.float64)),
        last_is_truth=width == first,
        has_costs=costs is not None,
    )


def _costs(costs: Any, names: list[str], rows: int) -> Floats:
    if costs is None:
        return np.broadcast_to(10.0 ** np.arange(len(names)), (rows, len(names)))
    given = costs_in_order(costs, names) if isinstance(costs, str | dict) else costs
    array = finite_numbers(as_array(given, "costs"), "costs")
    header = column_names(given)
    if array.shape not in ((len(names),), (rows, len(names))) or array.min() < 0:
        raise InputError(
            f"costs must have a number from 0 up for each of the {len(names)} tiers, or a row of "
            "them for each row."
        )
    order = order_by_name(header, names) if header else None
    array = array if order is None else array[:, order]
    return np.broadcast_to(array, (rows, len(names))).astype(np.float64)
