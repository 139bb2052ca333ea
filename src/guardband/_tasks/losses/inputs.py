"""The caller's losses, limits and candidates, checked."""

import numbers
from collections.abc import Mapping, Sequence
from dataclasses import dataclass, replace
from functools import cached_property
from typing import Any

import numpy as np

from guardband._core.arrays import (
    as_array,
    as_column,
    as_numbers,
    blanks_as_nan,
    column_names,
    finite_numbers,
    same_length,
)
from guardband._core.errors import InputError, count, show
from guardband._core.options import Options
from guardband._core.types import Floats
from guardband._evidence.evidence import CheckedInput
from guardband._evidence.loss_table import LossTable, scaled_losses
from guardband._evidence.loss_weights import LossWeights, loss_weights
from guardband._evidence.source import Inputs
from guardband._methods.loss_spec import LossSpec
from guardband._stats.seeding import digest
from guardband._tasks.losses.design import BoundedLosses


@dataclass(frozen=True)
class LossInput(CheckedInput):
    """Either a table of losses or a p-value for each candidate."""

    candidates: list[Any]
    preference: Floats  # the certified candidate with the highest is chosen
    fingerprint: str
    table: LossTable | None = None
    p_values: Floats | None = None
    is_zero_one: bool = False  # by the losses' type, so whatever rows were drawn
    rows_are_paired: bool = True  # a row is the same question for every candidate
    weights: LossWeights | None = None  # of the table's rows, unless they are a plain sample

    @cached_property
    def by_unit(self) -> LossTable:
        """The table that is tested: a row for each independent unit, with its padded losses."""
        table, weights = self.table, self.weights
        assert table is not None
        if weights is None:
            return table
        padded = [
            np.column_stack([weights.padded(column, alpha) for column in losses.T])
            for losses, alpha in zip(table.tables, table.alphas, strict=True)
        ]
        return replace(table, tables=padded)


def mean_losses(table: Floats, weights: LossWeights | None) -> Floats:
    """Estimate each candidate's mean loss, from the rows that it was run on."""
    if weights is not None:
        return np.array([weights.mean(column) for column in table.T])
    return np.asarray((np.nanmean if np.isnan(table).any() else np.mean)(table, axis=0))


def tables_by_name(losses: Any, alpha: Any) -> dict[str, Any]:
    if isinstance(losses, Mapping) and losses:
        return {str(name): table for name, table in losses.items()}
    if isinstance(alpha, Sequence | np.ndarray) and not isinstance(alpha, str):
        if not isinstance(losses, Sequence | np.ndarray) or not 0 < len(losses) == len(alpha):
            raise InputError("With a list for alpha, pass a list of as many tables of losses.")
        return {f"loss {index + 1}": table for index, table in enumerate(losses)}
    return {"loss": losses}


def for_each_loss(value: Any, names: list[str]) -> list[Any]:
    """Give each loss its setting, from one for all, a dict or a list."""
    if isinstance(value, numbers.Number | str):
        return [value] * len(names)
    if isinstance(value, Mapping) and sorted(map(str, value)) == sorted(names):
        return [{str(key): each for key, each in value.items()}[name] for name in names]
    if isinstance(value, Sequence | np.ndarray) and len(value) == len(names):
        return list(value)
    raise InputError(f"Give alpha and max_loss once, or once for each of {names}: {show(value)}.")


def read_losses(
    given: Mapping[str, Any], inputs: Inputs, spec: LossSpec, options: Options
) -> LossInput:
    design = spec.design
    assert isinstance(design, BoundedLosses)
    limits, blanks = design.limits, 0
    tables, is_zero_one = [], set(limits.values()) == {1}
    for name, values in given.items():
        array = as_array(values, "losses")
        is_zero_one &= array.dtype == bool
        array = as_numbers(blanks_as_nan(array), "losses")
        blanks += int(np.isnan(array).sum())
        array = design.with_blanks_filled(array, name)
        gaps = np.isnan(array)
        array = np.where(gaps, 0.0, array) if gaps.any() else array
        table = scaled_losses(array, limits[name], spec.bound, "losses" if name == "loss" else name)
        table = np.where(gaps, np.nan, table) if gaps.any() else table
        tables.append(table.reshape(len(table), -1))
    if len({table.shape for table in tables}) > 1:
        raise InputError("Every risk needs losses for the same rows and the same candidates.")
    has_gaps = blanks > 0 and not design.blank_is_failure
    if has_gaps and any(np.isnan(table).all(axis=0).any() for table in tables):
        raise InputError("A candidate has no result on any row. Leave it out.")
    rows, size = tables[0].shape
    named, header = options["candidates"], column_names(next(iter(given.values())))
    candidates = _candidates(header if named is None else named, size)
    weights = loss_weights(design, inputs, rows)
    if weights is not None and spec.bound == "binomial":
        raise InputError("The binomial bound is for a plain sample. Use bound='dirichlet'.")
    risks = mean_losses(tables[0], weights)
    if np.isnan(risks).any():
        raise InputError("A candidate has results only for rows of weight 0. Leave it out.")
    preference = _preference(options, candidates, risks)
    fingerprint = digest(rows, *tables, *(weights.parts if weights else ()))
    alphas = [goal.alpha for goal in spec.goals]
    loss_table = LossTable(tables, alphas, fingerprint, preference, has_gaps=has_gaps)
    note = f"Counted as the largest loss: {count(blanks, 'missing result')}."
    if design.units is None:
        note += (
            " Only where a candidate was run on a random subset of the rows, leave the others out "
            "with skip_missing (--skip-missing)."
        )
    notes = (note,) if blanks and not has_gaps else ()
    return LossInput(
        candidates,
        preference,
        fingerprint,
        loss_table,
        is_zero_one=is_zero_one and weights is None,
        weights=weights,
        notes=notes,
    )


def read_p_values(options: Options) -> LossInput:
    p = finite_numbers(as_column(options["p_values"], "p_values"), "p_values").astype(np.float64)
    if not len(p) or p.min() < 0 or p.max() > 1:
        raise InputError(
            "p_values must hold one number from 0 to 1 for each candidate. For several risks, "
            "pass each candidate's largest."
        )
    candidates = _candidates(options["candidates"], len(p))
    notes = ("The guarantee is only as valid as the p-values that were given.",)
    preference = _preference(options, candidates, p)
    return LossInput(candidates, preference, digest(p), p_values=p, notes=notes)


def procedure_name(options: Options) -> str:
    return str(options["fwer"] or ("holm" if options["starts"] is None else "fixed_sequence"))


def _candidates(given: Any, size: int) -> list[Any]:
    if given is None:
        return list(range(size))
    candidates = list(given.tolist() if hasattr(given, "tolist") else given)
    if len(candidates) != size:
        raise InputError(
            f"There are {size:,} columns but {len(candidates):,} candidates. Match them."
        )
    return candidates


def _preference(options: Options, candidates: list[Any], risks: Floats) -> Floats:
    """Prefer by the caller's objective, or else the later in a sequence, or the lower risk."""
    maximize = options["maximize"]
    if maximize is None and procedure_name(options) == "fixed_sequence":
        return np.arange(len(candidates), dtype=np.float64)
    if maximize is None:
        return -risks
    values = list(map(maximize, candidates)) if callable(maximize) else maximize
    objective = finite_numbers(as_column(values, "maximize"), "maximize")
    same_length(maximize=objective, candidates=candidates)
    return objective
