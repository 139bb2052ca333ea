"""What an audit found, and how that is said."""

from collections.abc import Mapping
from dataclasses import dataclass, field
from typing import Any, Literal, TypeAlias

from guardband._base.errors import count, percent, printable, show
from guardband._base.types import Scalar
from guardband._certificate import summary
from guardband._certificate.records import Profile, Source
from guardband._certificate.vocabulary import VOCABULARIES, Task, name_of
from guardband._data.design import Design, RandomRows, RowMean, Weighted
from guardband._data.requirements import Requirement
from guardband.tables import Table

Verdict: TypeAlias = Literal["holds", "broken", "undecided"]
Intervals: TypeAlias = Mapping[str, tuple[float, float]]

# These follow from others, so they are shown only where a requirement names them.
_IMPLIED = ("fpr", "fnr", "iou", "error")
_SHOWN_PARTS = 30
_IN_JSON = (
    "name",
    "verdict",
    "confidence",
    "threshold",
    "counts",
    "table",
    "estimates",
    "intervals",
    "baseline_estimates",
    "differences",
    "warnings",
    "notes",
)


@dataclass(frozen=True)
class Check:
    """One requirement on the metric, or on how far it may differ from the baseline's."""

    requirement: Requirement
    of_difference: bool
    part: Scalar | None
    verdict: Verdict
    bound: float  # one-sided: the worst that the rows allow, or if it is broken the best


@dataclass(frozen=True, kw_only=True, repr=False)
class Findings:
    """The fields of an audit. docs/audit.md describes each."""

    verdict: Verdict | None = None
    checks: tuple[Check, ...] = ()
    confidence: float
    name: Scalar | None = None
    threshold: float | None = None
    rule: str = ""
    task: Task
    design: Design
    counts: Mapping[str, int]
    table: Table | None = None
    estimates: Mapping[str, float | None]
    intervals: Intervals
    baseline_estimates: Mapping[str, float | None] = field(default_factory=dict)
    differences: Intervals = field(default_factory=dict)
    unpaired: tuple[str, ...] = ()
    part_noun: str | None = None
    parts: tuple["Findings", ...] = ()
    profile: Profile | None = None
    warnings: tuple[str, ...] = ()
    notes: tuple[str, ...] = ()
    terms: Mapping[str, str] = field(default_factory=dict)
    model: str | None = None
    source: Source | None = None


def text(found: Findings) -> str:
    """The whole audit for a terminal."""
    lines = summary.opening(found.warnings, f"{status(found)}: {headline(found)}")
    lines += summary.under_headings(
        {"Model": [found.model or ""], "Rule": [found.rule], "Checks": checks(found)}
    )
    for part in (found, *found.parts[:_SHOWN_PARTS]):
        lines += ["", f"{title(found, part)}: {rows(part)}"]
        if part.table is not None:
            words = VOCABULARIES[found.task]
            cells = [f"{cell:,.0f}" for cell in part.table]
            above, below = words.table_rows
            grid = [["", *words.table_columns], [above, *cells[:2]], [below, *cells[2:]]]
            lines += _aligned(grid)
        if metrics := grid_of(found, part):
            lines += _aligned(metrics)
    if len(found.parts) > _SHOWN_PARTS:
        lines.append(f"And {len(found.parts) - _SHOWN_PARTS:,} more, in the JSON.")
    closing = {"Notes": [*found.notes, *reading(found)], "Assumes": assumptions(found)}
    return printable("\n".join([*lines, "", *summary.under_headings(closing)]))


def as_values(found: Findings) -> dict[str, Any]:
    """For JSON."""
    checks = [{**vars(check), "requirement": str(check.requirement)} for check in found.checks]
    values = {name: getattr(found, name) for name in _IN_JSON}
    return {**values, "checks": checks, "parts": [as_values(part) for part in found.parts]}


def status(found: Findings) -> str:
    return (found.verdict or "measured").capitalize()


def headline(found: Findings) -> str:
    level = f"with {percent(found.confidence)} confidence"
    if found.verdict is None:
        where = " for rows that have a score" if found.counts.get("blank_scores") else ""
        return f"each interval below holds{where} {level}, separately."
    claims = " and ".join(dict.fromkeys(_claim(found, check) for check in found.checks))
    if how := _how_rows_count(found):
        claims += f" ({how})"
    if any(check.part is not None for check in found.checks):
        has_own_rules = found.threshold is None and any(
            p.threshold is not None for p in found.parts
        )
        claims = (
            f"in every {found.part_noun} {'that has a rule' if has_own_rules else 'seen'}, {claims}"
        )
    if found.counts.get("blank_scores"):
        claims = f"among rows that have a score, {claims}"
    if found.verdict == "holds":
        return f"on new data, {claims}, {level}."
    if found.verdict == "broken":
        return f"these rows show, {level}, that it is not true that {claims}."
    return f"these rows do not show, {level}, whether {claims}."


def checks(found: Findings) -> list[str]:
    """A line for each, those that did not hold first."""
    lines = []
    for check in sorted(found.checks, key=lambda each: each.verdict == "holds")[:_SHOWN_PARTS]:
        metric = check.requirement.metric
        is_floor = check.requirement.direction == ">="
        where = "" if check.part is None else f" in {show(check.part)}"
        subject = name_of(metric, found.terms)
        bound = figure(metric, check.bound, signed=check.of_difference)
        subject = f"the change in {subject}" if check.of_difference else subject
        target = figure(metric, check.requirement.target, signed=check.of_difference)
        if check.of_difference and metric != "cost":
            target += " points"
        side, other = ("at least", "at most") if is_floor else ("at most", "at least")
        shows = other if check.verdict == "broken" else side
        lines.append(
            f"{check.verdict.capitalize()}{where}: {subject} should be {side} {target}. The rows "
            f"show {shows} {bound} (one-sided)."
        )
    return lines


def title(whole: Findings, part: Findings) -> str:
    if part is whole:
        return f"All {whole.terms.get('row', 'row')}s"
    at = "" if part.threshold in (None, whole.threshold) else f", at {part.threshold!r}"
    return f"{str(whole.part_noun).capitalize()} {show(part.name)}{at}"


def rows(part: Findings) -> str:
    counts = part.counts
    said = count(counts["rows"], f"labelled {part.terms.get('row', 'row')}")
    if "positives" in counts:
        said += f", {counts['positives']:,} of them {VOCABULARIES[part.task].positives}"
    if "units" in counts:
        said += f", in {count(counts['units'], 'unit')}"
    if "blank_scores" in counts:
        said += f". Left out for a blank score: {count(counts['blank_scores'], 'more row')}"
    return said + "."


def shown(whole: Findings, part: Findings) -> list[str]:
    required = {check.requirement.metric for check in whole.checks}
    hidden = () if whole.task == "multilabel" else _IMPLIED
    return [name for name in part.intervals if name in required or name not in hidden]


def grid_of(whole: Findings, part: Findings) -> list[list[str]]:
    """A header, and a line for each metric."""
    interval = f"{percent(whole.confidence)} interval"
    header = ["", "Estimate", interval]
    if part.differences:
        header += ["Baseline", "Change", interval]
    grid = [header]
    for name in shown(whole, part):
        new = part.estimates[name]
        old = part.baseline_estimates.get(name)
        low, high = (figure(name, each) for each in part.intervals[name])
        line = [name_of(name, whole.terms), figure(name, new), f"{low} to {high}"]
        if part.differences:
            change = None if new is None or old is None else new - old
            low, high = (figure(name, each, signed=True) for each in part.differences[name])
            line += [figure(name, old), figure(name, change, signed=True), f"{low} to {high}"]
        grid.append(line)
    return grid if len(grid) > 1 else []


def reading(found: Findings) -> list[str]:
    """How to read the figures."""
    lines = ["Each interval holds separately, not all at once."]
    design = found.design
    if isinstance(design, Weighted) and (design.weights or design.sampled):
        lines.append("Each cell of a confusion table is a weighted total, not a number of rows.")
    if isinstance(design, RowMean):
        row = found.terms.get("row", "row")
        lines.append(f"Each figure is a mean per {row}, but the table pools all {row}s.")
    elif isinstance(design, Weighted) and (design.units or design.prevalence):
        what = "cap on each unit" if design.units else "declared prevalence"
        lines.append(f"The metrics allow for the {what}, but the confusion table does not.")
        if design.units and "f1" in found.intervals:
            lines.append("For F1, a true positive counts twice toward that cap.")
    if unpaired := [name for name in shown(found, found) if name in found.unpaired]:
        names = ", ".join(name_of(name, found.terms) for name in unpaired)
        lines.append(
            f"Changes are in points. Those in {names} cannot be paired row by row, so their "
            "intervals are wide."
        )
    return lines


def assumptions(found: Findings) -> list[str]:
    row = found.terms.get("row", "row")
    label = found.terms.get("label", "label")
    return [
        f"{found.design.independent(row)} are independent draws like those the rule will meet. "
        "Neither the model nor the rule was chosen on them.",
        *found.design.assumptions(row, label),
    ]


def figure(metric: str, value: float | None, *, signed: bool = False) -> str:
    """A share as a percentage, or if ``signed`` a change in points."""
    if value is None:
        return "unknown"
    if metric == "cost":
        return f"{value:{'+' if signed else ''}.4g}"
    if not signed:
        return summary.share_in_digits(value)
    return ("−" if value < 0 else "+") + summary.share_in_digits(abs(value)).removesuffix("%")


def _how_rows_count(found: Findings) -> str:
    """What qualifies every metric alike, such as "by amount". It is said once."""
    if not isinstance(found.design, Weighted):
        return ""
    return found.design.qualified("", "", "row", "label").strip(" ,")


def _claim(found: Findings, check: Check) -> str:
    metric, terms = check.requirement.metric, found.terms
    subject = VOCABULARIES[found.task].subjects.get(metric, "{}").format(name_of(metric, terms))
    row = terms.get("row", "row")
    label = terms.get("label", "label")
    design = RandomRows() if isinstance(found.design, Weighted) else found.design
    if not check.of_difference:
        return design.claim(subject, check.requirement, row, label)
    margin = abs(check.requirement.target)
    by = f"{margin:.12g}" if metric == "cost" else f"{margin * 100:.12g} points"
    return f"{subject} is no more than {by} worse than the baseline's"


def _aligned(grid: list[list[str]]) -> list[str]:
    widths = [max(map(len, column)) for column in zip(*grid, strict=True)]
    return [
        "  " + "  ".join([line[0].ljust(widths[0]), *map(str.rjust, line[1:], widths[1:])])
        for line in grid
    ]
