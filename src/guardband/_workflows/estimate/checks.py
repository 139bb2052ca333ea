"""Refusing rows that plainly were not labelled as the estimate assumes."""

from collections.abc import Sequence
from dataclasses import replace

import numpy as np

from guardband._core.errors import InputError, show
from guardband._core.types import Bools, Floats
from guardband._evidence import label_rates
from guardband._evidence.design import Design
from guardband._evidence.rates import Rates
from guardband._evidence.sample_record import SampleRecord, SomeRows, UnusedColumn, rows_to_look_at
from guardband._pipeline import checks
from guardband._pipeline.checks import independence
from guardband._pipeline.checks.sample import Sample
from guardband._pipeline.task import task_named
from guardband._stats import dependence
from guardband._workflows.estimate.routes import Ratings

_CRITICAL_Z = 4.5  # standard errors
_FEW_BLANKS = 0.002  # of the rows
_DECLARE = (
    "If they were picked at random, at rates set beforehand, give those with --sampled (sampled=): "
    '"RATE of judge >= CUT, RATE of the rest", or a column of chances with --lowest-rate '
    "(lowest_rate=). Rates read off these rows would void the guarantee. If none were set, label a "
    "random sample."
)


def check_labelling(rows: Ratings, where: str, parts: int) -> None:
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
        if label_rates.misfit(Rates(), sizes.astype(np.float64), have > 0, parts):
            raise InputError(
                f"Whether a unit{where} has labels depends on its size. Pick units at random, each "
                "with the same chance, and not by way of their rows."
            )
        is_biased = depends_on_judge(replace(rows.take(are_split[rows.units]), units=None), parts)
    if _is_confounded_by(rows, np.arange(len(rows.human), dtype=np.float64), parts):
        raise InputError(
            f"The labelled rows{where} are no random sample: they are bunched in one stretch of "
            "the rows, and the verdicts differ from one stretch to the next. Label a random "
            "sample. If one was drawn from each topic or system, name that with --group (groups=)."
        )
    if rows.has_two_sides and rows.has_verdicts:
        _check_blanks(rows, where)
        rows = rows.take(rows.judges[:, 0] < 1)  # the fails and the blanks are one side
    if is_biased or depends_on_judge(rows, parts):
        raise InputError(
            f"The labelled rows{where} are no random sample: whether a row has a label depends on "
            f"the judge's values. {_DECLARE}"
        )


def depends_on_judge(rows: Ratings, parts: int = 1) -> bool:
    """Whether labels plainly go by a judge's values, or by two systems' values being apart."""
    values = list(rows.judges.clip(-1e100, 1e100).T)
    if len(values) == 2:
        values += [values[0] - values[1], np.abs(values[0] - values[1])]
    labelled = rows.unit_means(rows.labelled.astype(np.float64)) > 0
    return _as_many_of_each_verdict(rows) or any(
        label_rates.misfit(Rates(), rows.unit_means(each), labelled, parts * len(values))
        for each in values
    )


def _as_many_of_each_verdict(rows: Ratings) -> bool:
    """Equal numbers, where the verdicts' shares are far from equal, are seldom by chance."""
    if not rows.has_verdicts or rows.units is not None:
        return False
    passed, labels = rows.judges[:, 0] == 1, int(rows.labelled.sum())
    are_equal = 2 * int(passed[rows.labelled].sum()) == labels
    return are_equal and labels >= 40 and 2 * abs(passed.mean() - 0.5) * labels**0.5 > 2


def check_other_columns(rows: Ratings, unused: Sequence[UnusedColumn]) -> None:
    """Run the checks that every workflow has, on copied rows and on the file's other columns."""
    design, labelled = Design(), rows.labelled
    design.units = None if rows.units is None else "unit"
    design.chances = None if rows.chances is None else "chance"

    def sample(some_rows: SomeRows) -> Sample:
        record = SampleRecord(some_rows=some_rows)
        return Sample(record, task_named("binary"), design, options=("units", "sampled"))

    others = [each for each in unused if each.kind == "other" and rows.chances is None]
    for column in others:
        if _is_confounded_by(rows, column.values, len(others)):
            raise InputError(
                f"The labelled rows are no random sample: they go by {show(column.name)}, and so "
                "do the verdicts. Label a random sample. If one was drawn for each of its values, "
                "name it with --group. If it had no part in the picking, name it with --unused."
            )
    if rows.judges.size:
        checks.require_plain(sample(SomeRows(rows.judges[: rows_to_look_at(len(labelled))])))
    for values, known in ((rows.human[:, None], labelled), (rows.judges, labelled | True)):
        # The judge's values on all rows show sources and trends that the few labels would not.
        columns = [each._replace(values=each.values[known]) for each in unused]
        columns = [each for each in columns if known is labelled or each.kind in ("id", "time")]
        if values.size:
            some_rows = SomeRows(values[known], unused=columns)
            checks.require_plain(sample(some_rows), without=[independence.repeated_rows])


def _is_confounded_by(rows: Ratings, values: Floats, parts: int) -> bool:
    """Whether the labels and the judge both go by these values, such as the rows' positions.

    Within each verdict, as labels at the top of a file sorted by topic might pass as picked by it.
    """
    if not rows.judges.size or rows.labelled.all():
        return False
    judge, values = rows.unit_means(rows.judges[:, 0].clip(-1e100, 1e100)), rows.unit_means(values)
    labelled = rows.unit_means(rows.labelled.astype(np.float64)) > 0
    passed = judge > np.median(judge) if np.median(judge) < judge.max() else judge == judge.max()

    def are_related(marks: Bools, among: Bools) -> bool:
        return label_rates.misfit(Rates(), values[among], marks[among], 100 * parts)

    in_order = passed[~labelled][np.argsort(values[~labelled], kind="stable")]
    if np.count_nonzero(np.diff(in_order)) <= 1 and rows.has_verdicts:  # they give the verdict
        return False
    are_bunched = are_related(labelled, passed) or are_related(labelled, ~passed)
    # Picking the first of each verdict, or moving the picked rows up, shows in only one of these.
    return are_bunched and all(are_related(passed, among) for among in (~labelled, labelled | True))


def _check_blanks(rows: Ratings, where: str) -> None:
    """Rows with no verdict count with the fails, so they must have been drawn with them."""
    blank = np.isneginf(rows.judges[:, 0])
    if blank.mean() > _FEW_BLANKS and not rows.labelled[blank].any() and depends_on_judge(rows):
        raise InputError(
            f"The rows{where} were picked by verdict, but none of those that the judge left blank "
            "has a label. Draw those together with the fails."
        )


def _check_chances(rows: Ratings, chances: Floats, where: str, parts: int) -> None:
    """A judge, or the size of a unit, needs every row. So the labels must stand for them all."""
    if rows.units is None and (not rows.judges.size or rows.labelled.all()):
        return
    judge = rows.judges[:, 0] if rows.judges.size else np.zeros(len(chances))
    ranks = dependence.centred_ranks(judge, np.zeros(len(judge), dtype=np.intp)) / len(judge)
    is_off = False
    for values in (np.ones(len(judge)), ranks):
        excess = rows.unit_means((rows.labelled / chances - 1) * values)
        # A row's weight has the variance 1/chance − 1, which declared rates give for every row.
        is_known = rows.rates is not None and rows.units is None
        variance = ((1 / chances - 1) * values**2).sum() if is_known else (excess**2).sum()
        is_off |= abs(excess.sum()) > _CRITICAL_Z * np.sqrt(variance) + 1 / rows.lowest_rate
    if rows.rates is not None and rows.units is None:
        is_off |= label_rates.misfit(rows.rates, judge, rows.labelled, parts)
    if is_off:
        raise InputError(
            f"The labelled rows{where} do not fit the chances in sampled. Give the chances that "
            "were set, keep every row that was not picked, and label every row that was."
        )
