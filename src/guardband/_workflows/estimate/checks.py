"""Refusing rows that plainly were not labelled as the estimate assumes."""

from collections.abc import Sequence
from dataclasses import replace

import numpy as np

from guardband._core.errors import InputError
from guardband._core.types import Bools, Floats
from guardband._evidence import label_rates
from guardband._evidence.design import Design
from guardband._evidence.rates import Rates
from guardband._evidence.sample_record import SampleRecord, SomeRows, UnusedColumn, rows_to_look_at
from guardband._pipeline import checks
from guardband._pipeline.checks import independence
from guardband._pipeline.checks.sample import Sample
from guardband._pipeline.task import task_named
from guardband._workflows.estimate.routes import Graded

_PLAIN_ERRORS = 4.5  # standard errors
_DECLARE = (
    "If they were picked at random, at rates set beforehand, give those with --sampled (sampled=): "
    '"RATE of judge >= CUT, RATE of the rest", or a column of chances with --lowest-rate '
    "(lowest_rate=). Rates read off these rows would void the guarantee. If none were set, label a "
    "random sample."
)


def check_labelling(rows: Graded, where: str, parts: int) -> None:
    """Raise if the labelled rows are not spread as declared. ``parts`` such checks are made."""
    if not rows.labelled.any():
        raise InputError(
            f"No row{where} has a human label, and a judge alone gives no interval. Label a random "
            "sample: guardband estimate writes a sheet of one with --budget N --output FILE."
        )
    if rows.chances is not None:
        _check_chances(rows, rows.chances, where, parts)
        return
    is_biased = False
    if rows.units is not None:
        sizes, have = (np.bincount(rows.units, marks) for marks in (None, rows.labelled))
        are_split = (have > 0) & (have < sizes)
        if are_split.any() and sizes.min() < sizes.max():
            raise InputError(
                f"Some units{where} have labels for only some of their rows, which favours the "
                "larger units. Label every row of units picked at random. If rows were picked at "
                'random, give the rate that was set: --sampled "RATE" (sampled=).'
            )
        is_biased = goes_by_judge(replace(rows.take(are_split[rows.units]), units=None), parts)
    if rows.has_two_sides and rows.has_verdicts:
        _check_places(rows, where, parts)
        rows = rows.take(rows.judges[:, 0] < 1)  # the fails and the blanks are one side
    if is_biased or goes_by_judge(rows, parts):
        raise InputError(
            f"The labelled rows{where} are no random sample: whether a row has a label depends on "
            f"the judge's values. {_DECLARE}"
        )


def goes_by_judge(rows: Graded, parts: int = 1) -> bool:
    """Whether labels plainly go by a judge's values, or by two systems' values being apart."""
    values = list(rows.judges.clip(-1e100, 1e100).T)
    if len(values) == 2:
        values += [values[0] - values[1], np.abs(values[0] - values[1])]
    labelled = rows.unit_means(rows.labelled.astype(np.float64)) > 0
    return any(
        label_rates.misfit(Rates(), rows.unit_means(each), labelled, parts * len(values))
        for each in values
    )


def check_other_columns(rows: Graded, unused: Sequence[UnusedColumn]) -> None:
    """Run the checks that every workflow has, on copied rows and on the file's other columns."""
    design, labelled = Design(), rows.labelled
    design.units = None if rows.units is None else "unit"
    design.chances = None if rows.chances is None else "chance"

    def sample(some_rows: SomeRows) -> Sample:
        record = SampleRecord(some_rows=some_rows)
        return Sample(record, task_named("binary"), design, options=("units", "sampled"))

    if rows.judges.size:
        checks.require_plain(sample(SomeRows(rows.judges[: rows_to_look_at(len(labelled))])))
    for values, known in ((rows.human[:, None], labelled), (rows.judges, labelled | True)):
        # The judge's values on all rows show sources and trends that the few labels would not.
        columns = [each._replace(values=each.values[known]) for each in unused]
        columns = [each for each in columns if known is labelled or each.kind in ("id", "time")]
        if values.size:
            some_rows = SomeRows(values[known], unused=columns)
            checks.require_plain(sample(some_rows), without=[independence.repeated_rows])


def _check_places(rows: Graded, where: str, parts: int) -> None:
    """Labels at the top of a file that is sorted by topic would pass as picked by verdict."""
    passed, labelled = rows.judges[:, 0] == 1, rows.labelled
    places = np.arange(len(passed), dtype=np.float64)

    def go_by_place(marks: Bools, among: Bools) -> bool:
        return label_rates.misfit(Rates(), places[among], marks[among], 100 * parts)

    is_sorted_by_verdict = np.count_nonzero(np.diff(passed[~labelled])) <= 1
    are_bunched = go_by_place(labelled, passed) or go_by_place(labelled, ~passed)
    # Picking the first of each verdict, or moving the picked rows up, shows in only one of these.
    has_trend = (go_by_place(passed, among) for among in (~labelled, labelled | True))
    if are_bunched and not is_sorted_by_verdict and all(has_trend):
        raise InputError(
            f"The labelled rows{where} are no random sample: they are bunched in one stretch of "
            "the rows, and the verdicts differ from one stretch to the next. Label a random "
            "sample. If one was drawn from each topic or system, name that with --group (groups=)."
        )


def _check_chances(rows: Graded, chances: Floats, where: str, parts: int) -> None:
    """The judge's values count only if every row is here, so the labels must stand for them all."""
    if not rows.judges.size or rows.labelled.all():
        return
    excess = rows.unit_means(rows.labelled / chances - 1)
    # A row's weight has the variance 1/chance − 1, which declared rates give for every row.
    variance = (1 / chances - 1).sum() if rows.rates and rows.units is None else (excess**2).sum()
    is_off = abs(excess.sum()) > _PLAIN_ERRORS * np.sqrt(variance) + 1 / rows.lowest_rate
    if rows.rates is not None and rows.units is None:
        is_off |= label_rates.misfit(rows.rates, rows.judges[:, 0], rows.labelled, parts)
    if is_off:
        raise InputError(
            f"The labelled rows{where} do not fit the chances in sampled. Give the chances that "
            "were set, keep every row that was not picked, and label every row that was."
        )
