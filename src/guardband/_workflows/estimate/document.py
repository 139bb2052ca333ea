"""An estimate as a document, for the terminal and the report alike."""

from collections.abc import Iterator
from functools import partial
from itertools import product
from typing import NamedTuple

from guardband._core.errors import count, percent, show
from guardband._core.requirements import Requirement
from guardband._core.vocabulary import rounded_percent
from guardband._report import style
from guardband._report.document import (
    SHOWN_PARTS,
    Document,
    Grid,
    Picture,
    Section,
)
from guardband._report.sources import how_to_reproduce, rests_on
from guardband._workflows.audit.document import TONES
from guardband._workflows.audit.sentences import claims_behind, describe_verdict, headline_for, side
from guardband._workflows.audit.verdicts import Check
from guardband._workflows.estimate.findings import Findings, Interval


class _Line(NamedTuple):
    """One interval, in the table or the picture."""

    name: str
    estimate: float | None
    ends: Interval
    size: int | None  # the labels or units that it rests on; a change has none of its own
    is_humans_alone: bool = False


def estimate_document(found: Findings) -> Document:
    shown, more = found.parts[:SHOWN_PARTS] or [found], len(found.parts) - SHOWN_PARTS
    worst_first = sorted(found.checks, key=lambda check: check.verdict == "holds")[:SHOWN_PARTS]
    checks = {check: _describe_check(found, check) for check in worst_first}
    notable = [
        text for check, text in checks.items() if check.verdict != "holds" or not found.parts
    ]
    rest = [f"And {more:,} more, in the JSON."] * (more > 0)
    judge = Section("Judge", "The judge", [text for part in shown for text in _judges(part)])
    separately = ["Each interval holds separately, not all at once."] * bool(
        found.parts or found.baseline
    )
    return Document(
        status=(found.verdict or "estimated").capitalize(),
        headline=_headline(found),
        title=f"Estimate of {_subject(found, is_change=False)}",
        tone=TONES[found.verdict],
        model=found.model,
        size=_size(found),
        summary=[
            Section("Checks", "", notable),
            Section("Figures", "", [_table(found, with_humans_alone=not found.parts), *rest]),
            *([] if found.parts else [judge]),
            Section("Notes", "", found.notes),
        ],
        sections=lambda: [
            Section("Checks", "Checks", list(checks.values())),
            Section("Figures", "Intervals", [_table(found, with_humans_alone=True), *rest]),
            Section(None, "", [_picture(found, False), _picture(found, True)]),
            judge,
            Section("Notes", "Notes", [*found.notes, *separately]),
            Section("Method", "Method", _method(found)),
            Section("Assumes", "Assumptions", found.assumptions),
            how_to_reproduce(found.source, found.fingerprint),
        ],
    )


def _method(found: Findings) -> list[str]:
    return [
        "Each interval has the values that an exact test does not reject. A judge's verdicts only "
        "narrow it: the judge need not be right.",
        rests_on(preprint=found.uses_dirichlet_test),
    ]


def _figure(found: Findings, value: float | None, is_change: bool = False) -> str:
    if value is None:
        return "unknown"
    sign = ("−" if value < 0 else "+") * is_change
    if found.scale is not None:
        return f"{sign}{abs(value) if is_change else value:.4g}"
    return sign + rounded_percent(abs(value)).removesuffix("%" * is_change)


def _span(found: Findings, ends: Interval, is_change: bool = False) -> str:
    return " to ".join(_figure(found, end, is_change) for end in ends)


def _subject(found: Findings, is_change: bool) -> str:
    subject = "the pass rate" if found.scale is None else "the mean grade"
    return f"the change in {subject}" if is_change else subject


def _points(found: Findings, is_change: bool) -> str:
    return " points" * (is_change and found.scale is None)


def _target(found: Findings, requirement: Requirement) -> str:
    """Write a target in full, as a rounded one would be another claim."""
    if requirement.metric != "difference":
        return percent(requirement.target) if found.scale is None else f"{requirement.target:.12g}"
    size = requirement.target * (100 if found.scale is None else 1)
    points = _points(found, True).removesuffix("s" * (abs(size) == 1))
    return f"{size:+.12g}{points}".replace("-", "−")


def _headline(found: Findings) -> str:
    level = f"with {percent(found.confidence)} confidence"
    each_unit = ", averaged over units," * (found.units is not None)

    def claim(check: Check) -> str:
        limit = f"{side(check)} {_target(found, check.requirement)}"
        return f"{_subject(found, check.of_difference)}{each_unit} is {limit}"

    if found.verdict is not None:
        claims = claims_behind(found.checks, claim, "group", "group")
        return headline_for(found.verdict, claims, level)
    if (ends := found.difference or found.interval) is None:
        return f"each interval below holds {level}, separately."
    is_change = found.difference is not None
    span = _span(found, ends, is_change) + _points(found, is_change)
    return f"by human labels, {_subject(found, is_change)}{each_unit} is {span}, {level}."


def _describe_check(found: Findings, check: Check) -> str:
    bound = _figure(found, check.bound, check.of_difference)
    subject = _subject(found, check.of_difference)
    return describe_verdict(check, subject, _target(found, check.requirement), bound)


def _size(part: Findings) -> str:
    units = "" if part.units is None else f" of {count(part.units, 'unit')}"
    return f"{count(part.rows, 'row')}{units}, {part.labels:,} with a human label."


def _lines(part: Findings, is_change: bool) -> Iterator[_Line]:
    """Yield each interval, and after it that of the humans alone if a judge made it differ."""
    entries: list[tuple[str, float | None, Interval | None, Interval | None, int | None]]
    if is_change:
        entries = [("Change", part.change, part.difference, part.difference_humans_only, None)]
    else:
        first = "New" if part.baseline else _subject(part, False).removeprefix("the ").capitalize()
        entries = [
            (name, each.estimate, each.interval, each.humans_only, each.units or each.labels)
            for name, each in ((first, part), ("Baseline", part.baseline))
            if each
        ]
    for name, estimate, ends, alone, size in entries:
        if ends is not None:
            yield _Line(name, estimate, ends, size)
            if alone is not None and alone != ends:
                yield _Line(f"{name}, humans alone", None, alone, size, is_humans_alone=True)


def _table(found: Findings, *, with_humans_alone: bool) -> Grid:
    """Put the intervals of every group in one table."""
    counted = "Labels" if found.units is None else "Units"
    lines = [["", "Estimate", f"{percent(found.confidence)} interval", counted]]
    for part, is_change in product(found.parts[:SHOWN_PARTS] or [found], (False, True)):
        for line in _lines(part, is_change):
            if line.is_humans_alone and not with_humans_alone:
                continue
            name = line.name if part.name is None else f"{part.name}: {line.name.lower()}"
            value = "" if line.estimate is None else _figure(part, line.estimate, is_change)
            size = "" if line.size is None else f"{line.size:,}"
            lines.append([name, value, _span(part, line.ends, is_change), size])
    has_changes = any(part.baseline for part in (found, *found.parts))
    return Grid(lines, "Changes are in points." * bool(_points(found, has_changes)), shown=None)


def _judges(part: Findings) -> list[str | None]:
    where = "" if part.name is None else f" in {show(part.name)}"
    texts = [_about_the_judge(part, f"In {show(part.name)}, the" if where else "The")]
    if part.baseline:
        texts.append(_about_the_judge(part.baseline, f"On the baseline{where}, the"))
    return texts


def _about_the_judge(part: Findings, opening: str) -> str | None:
    if part.judge_only is None:
        return None
    text = f"{opening} judge's own mean is {part.judge_only:.3g}."
    if part.agreement is not None:
        text = (
            f"{opening} judge alone says {rounded_percent(part.judge_only)}. It agrees with "
            f"{rounded_percent(part.agreement)} of the labels."
        )
    elif part.correlation is not None:
        text += f" Its correlation with the labels is {part.correlation:.2f}."
    if part.worth is not None:
        text += f" With it, {count(part.labels, 'label')} did the work of about {part.worth:,}."
    return text


def _picture(found: Findings, is_change: bool) -> Picture | None:
    lines = [
        line._replace(name=f"{style.wrapped(part.name)}: {line.name}") if found.parts else line
        for part in found.parts[:12] or [found]
        for line in _lines(part, is_change)
    ]
    caption = "A dot is an estimate, and a bar its two-sided interval."
    if found.checks:
        caption += " A check is one-sided, so it can hold though a bar crosses its target."
    alt = f"The intervals for {_subject(found, is_change)}"
    draw = partial(_draw, found, lines, is_change)
    return Picture(draw, alt, caption, 1.3 + 0.27 * len(lines)) if lines else None


def _draw(found: Findings, lines: list[_Line], is_change: bool, ax: style.Axes) -> None:
    ax = style.axes_for(ax)
    for place, line in enumerate(lines):
        colour = style.GREY if line.is_humans_alone else style.INK
        style.interval_bar(ax, place, line.estimate, line.ends, colour)
    for target in dict.fromkeys(
        c.requirement for c in found.checks if c.of_difference == is_change
    ):
        label = f"Target, {_target(found, target)}"
        ax.axvline(target.target, color=style.LINES[1], ls="--", lw=1.2, label=label)
    style.name_lines(ax, [line.name for line in lines])
    ax.xaxis.set_major_formatter(lambda value, _: _figure(found, value, is_change))
    in_points = ", in points" * bool(_points(found, is_change))
    ax.set_xlabel(_subject(found, is_change).removeprefix("the ").capitalize() + in_points)
    style.legend_below(ax)
