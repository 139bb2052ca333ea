"""Checks that the rows are independent draws: not from shared sources, copies, or bursts."""

from collections.abc import Iterator

import numpy as np

from guardband._core.errors import show
from guardband._core.types import Floats, Ints
from guardband._evidence.outcomes import is_sorted
from guardband._evidence.sample_record import COMPARED_COLUMNS, UnusedColumn
from guardband._explain.diagnosis import Refusal
from guardband._pipeline.checks.sample import Sample
from guardband._pipeline.checks.weighting import dismissal
from guardband._stats import dependence

_FEWEST_SOURCES, _MOST_CATEGORIES = 3, 20  # an id with few values may name categories
_LONGEST_RUN, _FEWEST_RUNS = 50, 20


def shared_sources(sample: Sample) -> Refusal | None:
    for column in sample.unused("id") if sample.design.units is None else ():
        assert sample.record.some_rows is not None
        sizes = np.unique(column.values[np.isfinite(column.values)], return_counts=True)[1]
        if (
            len(sizes) < (_FEWEST_SOURCES if column.is_plain else _MOST_CATEGORIES)
            or sizes.max() == 1
        ):
            continue
        # A share of the rows shows only that share of the excess, if its sources are spread out.
        least = 1 + (dependence.EFFECT_OF_SOURCES - 1) * sample.record.some_rows.share
        for residuals, ids in _residuals(sample, column):
            if dependence.are_alike_within(residuals, ids.astype(np.intp), least):
                return Refusal(
                    "dependent_rows",
                    f"The rows are not independent: up to {sizes.max():,} share a value of "
                    f"{show(column.name)}, and those are more alike than others. "
                    f"{_remedy(sample, column.name, int(sizes.max()))} "
                    f"{dismissal(column, 'the rows were drawn one by one, at random')}",
                )
    return None


def repeated_rows(sample: Sample) -> Refusal | None:
    rows = sample.record.some_rows
    if rows is None or sample.design.units is not None or sample.record.has_counts:
        return None
    some = rows.scores[:, :COMPARED_COLUMNS]
    with np.errstate(invalid="ignore", over="ignore"):  # equal rows get equal sums
        keys = (some * np.sqrt(np.arange(1, some.shape[1] + 1))).sum(axis=1)
    copies = dependence.copies_of_a_row(keys)
    if copies is None and not dependence.repeat_in_place(keys):
        return None
    how = f"occur exactly {copies} times" if copies else "are repeated in the very next row"
    reason = (
        f"The rows are not independent: many scores {how}, as after a bad join, which independent "
        "rows could not do by chance. Remove the copies."
    )
    if _can_count_units(sample):
        reason += f" If they are rows of one source, {_name_units(sample, 'its column', None)}"
    return Refusal("dependent_rows", reason)


def runs_in_time(sample: Sample) -> Refusal | None:
    for column in sample.unused("time") if sample.design.units is None else ():
        if _is_time_of_export(sample, column):
            continue
        for residuals, times in _residuals(sample, column):
            in_time = residuals[_in_order(times)]
            length = min(max(len(times) // _FEWEST_RUNS, 1), _LONGEST_RUN)
            runs = np.arange(len(times)) // length
            if dependence.are_alike_within(in_time, runs, dependence.EFFECT_OF_TIME):
                return Refusal(
                    "dependent_rows",
                    f"The rows are not independent: those close in {show(column.name)} are more "
                    f"alike than others, as in a few incidents or after a change. If the "
                    f"model or the data changed, use the rows since. {_remedy(sample, None, None)} "
                    f"{dismissal(column, 'the rows were drawn one by one, at random')}",
                )
    return None


def _residuals(sample: Sample, column: UnusedColumn) -> Iterator[tuple[Floats, Floats]]:
    """Yield how far each row's outcome is from its group's mean, with its value in the column."""
    assert sample.record.some_rows is not None
    groups = sample.record.some_rows.groups
    groups = np.zeros(len(column.values), dtype=np.intp) if groups is None else groups
    for outcome in sample.outcomes():
        known = np.isfinite(outcome) & np.isfinite(column.values)
        if known.any():
            yield dependence.centred_ranks(outcome[known], groups[known]), column.values[known]


def _in_order(times: Floats) -> Ints:
    """Equal times are put in a random order, since the file may be sorted by something else."""
    return np.lexsort((np.random.default_rng(0).random(len(times)), times))


def _is_time_of_export(sample: Sample, column: UnusedColumn) -> bool:
    """Times that follow the label or the score exactly were written after the rows were sorted."""
    rows = sample.record.some_rows
    assert rows is not None
    order = np.argsort(column.values, kind="stable")
    keys = [rows.scores] if rows.labels is None else [rows.scores, rows.labels]
    return any(is_sorted(key[order, 0]) for key in keys)


def _can_count_units(sample: Sample) -> bool:
    can_combine = sample.task.has_score_designs or not sample.design.is_sampled
    return sample.takes("units") and can_combine and sample.design.prevalence is None


def _remedy(sample: Sample, column: str | None, largest: int | None) -> str:
    if not _can_count_units(sample):
        return (
            "Here rows cannot count by their source. Use rows drawn one by one, at random, from so "
            "many that few share a source."
        )
    if column is None:
        return f"To count by incident or by day, {_name_units(sample, 'a column of those', None)}"
    return f"To count by source, {_name_units(sample, show(column), largest)}"


def _name_units(sample: Sample, column: str, largest: int | None) -> str:
    if not (sample.task.has_score_designs and sample.takes("cap")):
        return f"name {column} with --unit (units=). Each then weighs the same."
    seen = f" (here at least {largest:,})" if largest else ""
    return (
        f"name {column} with --unit (units=), and give --cap (cap=) the most rows that one can "
        f"have{seen}."
    )
