"""A column that gives each row's chance of being sampled."""

from typing import Any

import numpy as np

from guardband._core.arrays import as_column, as_numbers, blanks_as_nan
from guardband._core.errors import InputError
from guardband._core.types import Floats

_ROUNDING = 1e-6  # a chance may have been saved with few digits, or in 32 bits


def as_chances(column: Any) -> Floats:
    """Return the column as numbers, with NaN for a blank."""
    return as_numbers(blanks_as_nan(as_column(column, "sampled")), "sampled").astype(np.float64)


def checked_lowest_rate(lowest_rate: float | None) -> float:
    if lowest_rate is None:
        raise InputError(
            "A column of chances needs lowest_rate: the least chance that the sampling could give "
            "any row. The least among these rows will not do, as rare rows may not have been drawn."
        )
    return lowest_rate


def are_below(chances: Floats, lowest_rate: float) -> bool:
    return bool((chances < lowest_rate * (1 - _ROUNDING)).any())


def checked_chances(column: Any, lowest_rate: float) -> Floats:
    """Check the chances of the labelled rows against the lowest rate that was declared."""
    chances = as_chances(column)
    if len(wrong := chances[~((chances > 0) & (chances <= 1 + _ROUNDING))]):
        found = "a blank chance" if np.isnan(wrong[0]) else f"the chance {wrong[0]:g}"
        raise InputError(
            f"A row has {found} in sampled. Give each a chance above 0 and at most 1. For "
            "a sampling weight, that is 1 over the weight."
        )
    if are_below(chances, lowest_rate):
        raise InputError(
            f"A row was sampled with the chance {chances.min():g}, which is below the lowest rate "
            f"of {lowest_rate:g}. Give --lowest-rate (lowest_rate=) the least chance that the "
            "sampling could give any row, seen or not."
        )
    return np.clip(chances, lowest_rate, 1)
