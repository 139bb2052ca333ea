"""Arguments that several tasks take alike."""

import numbers
from typing import Any

import numpy as np

from guardband._base import options
from guardband._base.arrays import as_column, finite_numbers
from guardband._base.errors import InputError
from guardband._base.types import Floats
from guardband._data.bins import Counted
from guardband._data.columns import checked_columns
from guardband._stats import fwer
from guardband._tasks.declared import Declared


def counted(
    y_true: Any,
    y_score: Any,
    pos_label: Any,
    groups: Any,
    data: Any,
    declared: Declared,
    *,
    lower_is_positive: bool,
) -> Counted:
    """Tally arrays, or the columns of ``data`` that the arguments name."""
    weights = declared.weights
    units = declared.units
    sampled = declared.sampled is not None
    if data is None:
        if any(isinstance(each, str) for each in (y_true, weights, units)):
            raise InputError("To use column names, pass the frame that holds them as data=.")
    else:
        from guardband._engines import frames

        if weights is None and units is None and frames.is_lazy(data):
            return frames.count_frame(data, y_true, y_score, pos_label, groups, sampled=sampled)
        names = {
            "label": y_true,
            "score": y_score,
            "group": groups,
            "weight": weights,
            "unit": units,
        }
        y_true, y_score, groups, weights, units = frames.held_columns(data, names)
    return checked_columns(
        y_true,
        y_score,
        pos_label,
        groups,
        weights,
        units,
        sampled=sampled,
        lower_is_positive=lower_is_positive,
    ).counted()


def thresholds_of(thresholds: Any, *, lower_is_positive: bool) -> Floats:
    """The caller's thresholds, in the order given, on the scale that the routes see."""
    values = [thresholds] if isinstance(thresholds, numbers.Real) else thresholds
    array = finite_numbers(as_column(values, "thresholds"), "thresholds").astype(np.float64)
    if not len(array):
        raise InputError("thresholds is empty. Give at least one, or leave it out.")
    return 0.0 - array if lower_is_positive else array


def procedure_of(name: str | None, starts: Any, size: int) -> fwer.Procedure:
    """A procedure for ``size`` candidates. ``starts`` is how many, evenly spread, or which."""
    name = name or ("holm" if starts is None else "fixed_sequence")
    options.one_of(name, "fwer", fwer.PROCEDURES)
    if name != "fixed_sequence":
        options.unused("unless fwer is 'fixed_sequence'", starts=starts)
    if starts is None:
        return fwer.Procedure(name)
    if isinstance(starts, numbers.Number):
        number = options.whole(starts, "starts", least=1, most=size)
        return fwer.Procedure(name, [index * size // number for index in range(number)])
    places = {options.whole(s, "Each start", most=size - 1) for s in as_column(starts, "starts")}
    if not places:
        raise InputError("starts is empty. Give at least one position, or leave it out.")
    return fwer.Procedure(name, sorted(places))
