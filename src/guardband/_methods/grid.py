"""Candidates that were fixed without the rows that test them, and how they are tested."""

import numbers
from dataclasses import dataclass
from typing import Any

import numpy as np

from guardband._core import validate
from guardband._core.arrays import as_column, finite_numbers
from guardband._core.errors import InputError
from guardband._core.options import Options
from guardband._core.scale import oriented
from guardband._core.types import Array
from guardband._stats import fwer


@dataclass(frozen=True)
class Grid:
    candidates: Array
    procedure: fwer.Procedure


def threshold_grid(options: Options) -> Grid | None:
    """Return the caller's thresholds, if any, in the order given and on the internal scale."""
    given = options["thresholds"]
    if given is None:
        validate.unused("without thresholds", fwer=options["fwer"], starts=options["starts"])
        return None
    column = as_column([given] if isinstance(given, numbers.Real) else given, "thresholds")
    values = finite_numbers(column, "thresholds").astype(np.float64)
    if not len(values):
        raise InputError("thresholds is empty. Give at least one, or leave it out.")
    procedure = testing_procedure(options["fwer"], options["starts"], len(values))
    return Grid(oriented(values, options["lower_is_positive"]), procedure)


def testing_procedure(name: str | None, starts: Any, size: int) -> fwer.Procedure:
    """Check a procedure for ``size`` candidates. ``starts`` is how many there are, or which."""
    name = name or ("holm" if starts is None else "fixed_sequence")
    validate.one_of(name, "fwer", fwer.PROCEDURES)
    if name != "fixed_sequence":
        validate.unused("unless fwer is 'fixed_sequence'", starts=starts)
    if starts is None:
        return fwer.Procedure(name)
    if isinstance(starts, numbers.Number):
        number = validate.whole(starts, "starts", least=1, most=size)
        return fwer.Procedure(name, [index * size // number for index in range(number)])
    places = {validate.whole(s, "Each start", most=size - 1) for s in as_column(starts, "starts")}
    if not places:
        raise InputError("starts is empty. Give at least one position, or leave it out.")
    return fwer.Procedure(name, sorted(places))
