"""The tables of an audit. With groups, each has a line for a group and a column for a metric."""

import textwrap
from collections.abc import Sequence
from functools import partial
from itertools import product

from guardband._certificate.task_info import task_info
from guardband._core.errors import count, percent
from guardband._core.vocabulary import Nouns, metric_name, unit_noun
from guardband._report.document import SHOWN_PARTS, Grid, confusion_grid, confusion_lines
from guardband._stats.intervals import gap_between
from guardband._workflows.audit.findings import (
    Findings,
    change_in,
    figure,
    in_points,
    shown_metrics,
)

_METRICS_ACROSS, _COLUMNS_IN_BRIEF = 4, 2
_NAME_WIDTH = 24  # in text


def brief(found: Findings) -> Grid:
    """Return one table: of all the metrics, or with groups of those that matter most."""
    if not found.parts:
        return _by_metric(found, with_change=bool(found.differences), with_size=False)
    checks = sorted(found.checks, key=lambda check: (check.verdict == "holds", check.of_difference))
    kinds = (False, True) if found.parts[0].differences else (False,)
    columns = [(c.metric, c.of_difference) for c in checks] + [
        *product(shown_metrics(found), kinds)
    ]
    first = list(dict.fromkeys(columns))[:_COLUMNS_IN_BRIEF]
    caption = f"Each has its {percent(found.confidence)} interval.{_about_gaps(found)}"
    return _by_part(found, first, caption, "{0} ({1})")


def levels(found: Findings) -> list[Grid]:
    if not found.parts:
        return [_by_metric(found, with_change=False, with_size=True)]
    caption = (
        f"Each cell has an estimate, the number n of {_counted(found)}s that it rests on, and its "
        f"{percent(found.confidence)} interval.{_about_gaps(found)}"
    )
    return _in_columns(found, caption, is_change=False)


def changes(found: Findings) -> list[Grid]:
    if not any(each.differences for each in (found, *found.parts)):
        return []
    level = f"{percent(found.confidence)} interval"
    if found.parts:
        caption = f"Each cell has the change {_in_what(found)}, the baseline's estimate, and the "
        caption += f"{level}."
        return _in_columns(found, caption, is_change=True)
    lines = [["Metric", "Baseline", "Change", level]]
    for metric in shown_metrics(found):
        old = figure(found, metric, found.baseline_estimates[metric])
        lines.append([metric_name(metric, found.terms), old, *_change(found, metric)[:2]])
    return [Grid(lines, _about_changes(found))]


def confusion(found: Findings) -> list[Grid]:
    words = task_info(found.task).words
    tables = [(name, part.table) for name, part in _named_parts(found) if part.table is not None]
    if not tables:
        return []
    note = found.design.table_note(tables[0][1], Nouns.from_terms(found.terms), is_adjusted=False)
    if not found.parts:
        return [confusion_grid(tables[0][1], words, words.table_rows, caption=note)]
    lines = confusion_lines(str(found.part_noun), tables, words, words.table_rows)
    return [Grid(lines, note, shown=None)]


def _by_metric(found: Findings, *, with_change: bool, with_size: bool) -> Grid:
    level = f"{percent(found.confidence)} interval"
    lines = [["Metric", "Estimate", level, *["Change", level] * with_change]]
    lines[0] += ["Rests on"] * (with_size and bool(found.sizes))
    for metric in shown_metrics(found):
        line = [metric_name(metric, found.terms), *_level(found, metric)[:2]]
        if with_change:
            line += _change(found, metric)[:2]
        if with_size and found.sizes:
            line.append(count(found.sizes[metric], _counted(found)))
        lines.append(line)
    return Grid(lines, _about_changes(found) * with_change)


def _in_columns(found: Findings, caption: str, *, is_change: bool) -> list[Grid]:
    """Put the first metrics in one table, and any that do not fit across a page in another."""
    columns = [(metric, is_change) for metric in shown_metrics(found)]
    return [
        _by_part(found, columns[at : at + _METRICS_ACROSS], caption * (at == 0), "{0}{2}\n{1}")
        for at in range(0, len(columns), _METRICS_ACROSS)
    ]


def _by_part(
    found: Findings, columns: Sequence[tuple[str, bool]], caption: str, layout: str
) -> Grid:
    """A column is a metric, or its change. ``layout`` places its figure, interval and remark."""
    names = ["change in " * is_change + metric_name(m, found.terms) for m, is_change in columns]
    lines = [[str(found.part_noun).capitalize(), *(_wrapped(name, 18) for name in names)]]
    for name, part in _named_parts(found):
        cells = ((_change if is_change else _level)(part, m) for m, is_change in columns)
        lines.append([name, *(layout.format(*cell) for cell in cells)])
    gaps = [
        "" if is_change else layout.format(*_gap(found, m))
        for m, is_change in columns
        if found.gaps
    ]
    if any(gaps):
        lines.append(["Largest gap", *gaps])
    return Grid(lines, caption, shown=None)


def _level(part: Findings, metric: str) -> tuple[str, str, str]:
    write = partial(figure, part, metric)
    size = f", n={part.sizes[metric]:,}" if part.sizes else ""
    return write(part.estimates[metric]), " to ".join(map(write, part.intervals[metric])), size


def _change(part: Findings, metric: str) -> tuple[str, str, str]:
    write = partial(figure, part, metric, signed=True)
    old = f" from {figure(part, metric, part.baseline_estimates[metric])}"
    return write(change_in(part, metric)), " to ".join(map(write, part.differences[metric])), old


def _gap(found: Findings, metric: str) -> tuple[str, str, str]:
    write = partial(in_points, found, metric)
    estimate = gap_between([part.estimates[metric] for part in found.parts])
    return write(estimate), " to ".join(map(write, found.gaps[metric])), ""


def _named_parts(found: Findings) -> list[tuple[str, Findings]]:
    named = []
    for part in found.parts[:SHOWN_PARTS]:
        at = "" if part.threshold in (None, found.threshold) else f", at {part.threshold!r}"
        named.append((_wrapped(f"{part.name}{at}", _NAME_WIDTH), part))
    whole = f"All {Nouns.from_terms(found.terms).row}s", found
    return [*named, whole] if found.intervals else named


def _wrapped(text: str, width: int) -> str:
    """Break only at spaces, so that a page, which ignores the breaks, shows the same text."""
    return textwrap.fill(text, width, break_long_words=False, break_on_hyphens=False)


def _counted(found: Findings) -> str:
    row = Nouns.from_terms(found.terms).row
    return unit_noun(found.design.units, row) if "units" in found.counts else row


def _in_what(found: Findings) -> str:
    are_shares = all(map(found.design.is_share, shown_metrics(found)))
    return "in points" if are_shares else "in points for a percentage"


def _about_changes(found: Findings) -> str:
    return f"Changes from the baseline are {_in_what(found)}."


def _about_gaps(found: Findings) -> str:
    about = f" A gap is the highest {found.part_noun}'s value less the lowest's, {_in_what(found)}."
    return about * bool(found.gaps)
