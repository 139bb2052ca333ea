"""Checking the caller's columns, and turning them into graded rows."""

from collections.abc import Sequence
from dataclasses import dataclass, replace
from typing import Any

import numpy as np

from guardband._core import arrays, labels, validate
from guardband._core.errors import InputError, listing, show
from guardband._core.options import Options
from guardband._core.types import Array, Bools, Floats
from guardband._evidence.chances import as_chances, checked_chances, checked_lowest_rate
from guardband._evidence.rates import Rates
from guardband._evidence.rows import as_units
from guardband._workflows.estimate.routes import Ratings

COLUMNS = ("human", "judge", "baseline", "baseline_judge", "groups", "units", "chances")


@dataclass(frozen=True)
class Systems:
    """One system's rows, and any baseline's for the same questions."""

    new: Ratings
    old: Ratings | None

    @property
    def paired(self) -> Ratings | None:
        """The differences, put on [0, 1]. A row counts as labelled if it is so for both."""
        if self.old is None:
            return None
        return replace(
            self.new,
            human=(1 + self.new.human - self.old.human) / 2,
            judges=np.hstack([self.new.judges, self.old.judges]),
            is_pass_or_fail=False,
            rates=None,
        )

    def take(self, members: Bools) -> "Systems":
        return Systems(self.new.take(members), self.old and self.old.take(members))


def checked_columns(options: Options) -> dict[str, Array]:
    given = {name: options[name] for name in COLUMNS if options[name] is not None}
    if "baseline" not in given:
        validate.unused("without a baseline", baseline_judge=given.get("baseline_judge"))
    elif ("judge" in given) != ("baseline_judge" in given):
        raise InputError("Give the judge's values for both systems, or for neither.")
    for column in given.values():
        arrays.check_same_order(given.get("human"), column)
    columns = {name: arrays.as_column(column, name) for name, column in given.items()}
    arrays.same_length(**columns)
    return columns


def label_range(given: Any) -> tuple[float, float] | None:
    if given is None:
        return None
    parts = given.split(",") if isinstance(given, str) else np.ravel(given).tolist()
    ends = [float(validate.exact(end, "Each end of scale")) for end in parts]
    if len(ends) != 2 or ends[0] >= ends[1]:
        raise InputError(f"scale must be the lowest and highest grade, as 1,5: not {show(given)}.")
    return ends[0], ends[1]


def read_systems(columns: dict[str, Array], options: Options) -> Systems:
    scale, pos_label = label_range(options["scale"]), options["pos_label"]
    if scale is not None:
        validate.unused("with a scale", pos_label=pos_label)

    def system(human: str, judge: str) -> Ratings:
        values = _human(columns[human], human, scale, pos_label, columns.get(judge))
        judges: Floats = np.empty((len(values), 0))
        if judge in columns:
            judges = _judge(columns[judge], judge, pos_label, columns[human])[:, None]
        return Ratings(values, judges, scale is None, units=units, seed=options["seed"])

    units = as_units(columns.get("units"), columns["human"])
    new = _with_chances(system("human", "judge"), columns.get("chances"), options)
    if "baseline" not in columns:
        return Systems(new, None)
    old = system("baseline", "baseline_judge")
    if new.chances is not None and (new.labelled != old.labelled).any():
        raise InputError("With sampled, both systems need labels on the same rows. Add the rest.")
    return Systems(new, replace(old, chances=new.chances, lowest_rate=new.lowest_rate))


def _judge(column: Array, name: str, pos_label: Any, human: Array) -> Floats:
    """Return a judge's numbers, or its words as 1 and 0. A blank counts as the lowest value."""
    column = arrays.blanks_as_nan(column)
    if column.dtype.kind in "OU" and any(isinstance(cell, str) for cell in column):
        values = _passes(column, name, pos_label, human)
    else:
        values = arrays.as_numbers(column, name).astype(np.float64)
        if labels.is_positive(0, pos_label) and np.isin(values[values == values], (0, 1)).all():
            values = 1 - values  # a verdict is written as the labels are
    return np.where(np.isnan(values), -np.inf, values)


def _human(
    column: Array, name: str, scale: tuple[float, float] | None, pos_label: Any, judge: Array | None
) -> Floats:
    column = arrays.blanks_as_nan(column)
    if scale is None:
        return _passes(column, name, pos_label, judge)
    grades, (low, high) = arrays.as_numbers(column, name).astype(np.float64), scale
    if len(outside := grades[(grades < low) | (grades > high)]):
        raise InputError(
            f"{name} has the grade {outside[0]:g}, outside the scale from {low:g} to {high:g}. "
            "Give the lowest and highest grade that any row could get, or correct the label."
        )
    return (grades - low) / (high - low)


def _passes(column: Array, name: str, pos_label: Any, other: Array | None) -> Floats:
    """Return 1 for a pass, 0 for a fail and NaN for a blank.

    ``other`` is the column beside this one, the judge's or the people's, which may have its own
    word for a pass.
    """
    known, values = column == column, np.full(len(column), np.nan)
    distinct, codes = labels.factorize(column[known], name)
    if pos_label is None and None in labels.usual_meanings(distinct):
        remedy = "For grades, give their range, as --scale 1,5 (scale=(1, 5))."
        if "judge" in name:
            remedy = "Or give numbers only, with a blank where the judge gave none."
        raise InputError(
            f"{name} holds {listing(distinct, 6)}, which are not all pass or fail. Name the one "
            f"that passes with --positive (pos_label=). {remedy}"
        )
    passes = [labels.is_positive(value, pos_label) for value in distinct]
    if pos_label is not None and len(set(map(labels.label_key, distinct))) > 1 and not any(passes):
        raise InputError(
            f"No label is {listing(labels.each_label(pos_label))} in {name}, which holds "
            f"{listing(distinct, 6)}. Name the one that passes with --positive (pos_label=). If "
            "people and the judge have different words for it, repeat --positive (or give a list)."
        )
    is_shared = any(passes) and not all(passes) and _all_occur(pos_label, distinct, other)
    coding = labels.code_labels(distinct, pos_label, lambda _: f"in {name}", complete=not is_shared)
    values[known] = np.array(coding.positive, dtype=np.float64)[codes]
    return values


def _all_occur(pos_label: Any, distinct: Sequence[Any], other: Array | None) -> bool:
    """Return whether several labels are named, and each is in one column or the other."""
    if other is None or len(named := labels.each_label(pos_label)) < 2:
        return False
    seen = {*map(labels.label_key, distinct), *map(labels.label_key, set(map(str, other.tolist())))}
    return all(any(labels.is_named(key, each) for key in seen) for each in named)


def _with_chances(rows: Ratings, column: Array | None, options: Options) -> Ratings:
    if column is not None:
        lowest = checked_lowest_rate(options["lowest_rate"])
        chances, given = np.ones(len(column)), rows.labelled | ~np.isnan(as_chances(column))
        chances[given] = checked_chances(column[given], lowest)
        return replace(rows, chances=chances, lowest_rate=lowest)
    validate.unused("without a column of chances", lowest_rate=options["lowest_rate"])
    if (text := options["sampled"]) is None:
        return rows
    on_scores = text.replace("judge", "score") if isinstance(text, str) else text
    rates = Rates.parse(on_scores, needs_the_rest=True)
    if rates.positives != rates.negatives or not rates.cover_all:
        raise InputError(
            "In sampled, give every row a rate above 0 that goes only by the judge, such as "
            '"1% of judge >= 4, 10% of the rest".'
        )
    if rates.are_equal and rows.units is None:
        return rows
    if rates.edges and not rows.judges.size:
        raise InputError("sampled goes by the judge's values. Give them too.")
    is_flipped = rows.has_verdicts and labels.is_positive(0, options["pos_label"])
    if rates.edges and (is_flipped or ("<" in text and np.isneginf(rows.judges).any())):
        raise InputError(
            "With blank verdicts, or with 0 as a pass, it is unclear which of those rates a row "
            "had. Give sampled as a column of chances, with --lowest-rate (lowest_rate=)."
        )
    bands = rates.bands(rows.judges[:, 0] if rows.judges.size else rows.human)
    chances = np.array(rates.positives)[bands]
    return replace(rows, chances=chances, lowest_rate=min(rates.positives), rates=rates)
