"""An audit as a document, for the terminal and the report alike."""

from functools import partial
from typing import Any

from guardband._certificate.task_info import task_info
from guardband._core.errors import count, percent, show
from guardband._core.vocabulary import Nouns, metric_name
from guardband._evidence.design import Design
from guardband._report import model_plots
from guardband._report.certificate_text import criterion, describe_sample
from guardband._report.document import (
    SHOWN_PARTS,
    Content,
    Document,
    Grid,
    Picture,
    Section,
    confusion_grid,
)
from guardband._report.sources import how_to_reproduce
from guardband._workflows.audit import plots
from guardband._workflows.audit.findings import Findings, change_in, figure, shown_metrics
from guardband._workflows.audit.verdicts import Check, Verdict

TONES: dict[Any, Any] = {"holds": "good", "broken": "broken", "undecided": "open", None: "plain"}


def audit_document(found: Findings) -> Document:
    nouns, source = Nouns.from_terms(found.terms), found.source
    more = len(found.parts) - SHOWN_PARTS
    assumptions = [
        f"{found.design.independent_draws(nouns)} are independent draws like those the rule will "
        "meet. Neither the model nor the rule was chosen on them.",
        *found.design.assumptions(nouns),
    ]
    return Document(
        status=status(found),
        headline=headline(found),
        title="Audit of a decision rule",
        tone=TONES[found.verdict],
        warnings=found.warnings,
        model=found.model,
        size=_size(found),
        sections=[
            Section("Rule", "", [found.rule], is_in_header=True),
            Section("Checks", "Checks", [_describe_check(found, c) for c in _worst_first(found)]),
            Section(None, "Intervals", _interval_pictures(found)),
            *(_sample_section(found, part) for part in (found, *found.parts[:SHOWN_PARTS])),
            Section("", "", [f"And {more:,} more, in the JSON."] if more > 0 else []),
            Section(None, "Other thresholds", [_operating_picture(found)]),
            Section("Notes", "Notes", [*found.notes, *_how_to_read(found, nouns)]),
            Section("Assumes", "Assumptions", assumptions),
            how_to_reproduce(source, ""),
        ],
    )


def status(found: Findings) -> str:
    return (found.verdict or "measured").capitalize()


def headline(found: Findings) -> str:
    level = f"with {percent(found.confidence)} confidence"
    if found.verdict is None:
        where = " for rows that have a score" if found.counts.get("blank_scores") else ""
        return f"each interval below holds{where}{criterion(found.terms)} {level}, separately."
    is_alike = all(found.design.qualifies_alike(c.requirement.metric) for c in found.checks)
    design = Design() if is_alike else found.design
    claims = " and ".join(dict.fromkeys(_claim(found, check, design) for check in found.checks))
    if is_alike:
        claims += f" ({found.design.qualified('', '', Nouns.from_terms(found.terms)).strip(' ,')})"
    if any(check.part is not None for check in found.checks):
        has_own_rules = found.threshold is None and any(
            p.threshold is not None for p in found.parts
        )
        claims = (
            f"in every {found.part_noun} {'that has a rule' if has_own_rules else 'seen'}, {claims}"
        )
    claims += criterion(found.terms)
    if found.counts.get("blank_scores"):
        claims = f"among rows that have a score, {claims}"
    return headline_for(found.verdict, claims, level)


def headline_for(verdict: Verdict, claims: str, level: str) -> str:
    if verdict == "holds":
        return f"on new data, {claims}, {level}."
    if verdict == "broken":
        return f"these rows show, {level}, that it is not true that {claims}."
    return f"these rows do not show, {level}, whether {claims}."


def _claim(found: Findings, check: Check, design: Design) -> str:
    metric, nouns = check.requirement.metric, Nouns.from_terms(found.terms)
    subject = task_info(found.task).words.subject(metric, found.terms)
    if not check.of_difference:
        return design.claim(subject, check.requirement, nouns)
    if found.design.units is not None:
        subject = design.qualified(subject, metric, nouns)
    margin = abs(check.requirement.target)
    by = f"{margin * 100:.12g} points" if found.design.is_share(metric) else f"{margin:.12g}"
    return f"{subject} is no more than {by} worse than the baseline's"


def _worst_first(found: Findings) -> list[Check]:
    return sorted(found.checks, key=lambda check: check.verdict == "holds")[:SHOWN_PARTS]


def _describe_check(found: Findings, check: Check) -> str:
    metric, is_change = check.requirement.metric, check.of_difference
    subject = "the change in " * is_change + metric_name(metric, found.terms)
    target = figure(found, metric, check.requirement.target, signed=is_change)
    if is_change and found.design.is_share(metric):
        target += " points"
    return describe_verdict(
        check, subject, target, figure(found, metric, check.bound, signed=is_change)
    )


def describe_verdict(check: Check, subject: str, target: str, bound: str) -> str:
    where = "" if check.part is None else f" in {show(check.part)}"
    side, other = "at least", "at most"
    if check.requirement.direction == "<=":
        side, other = other, side
    return (
        f"{check.verdict.capitalize()}{where}: {subject} should be {side} {target}. The rows show "
        f"{other if check.verdict == 'broken' else side} {bound} (one-sided)."
    )


def _size(part: Findings) -> str:
    text = describe_sample(part.counts, Nouns.from_terms(part.terms), task_info(part.task).words)
    if blank := part.counts.get("blank_scores"):
        text += f". Left out for a blank score: {count(blank, 'more row')}"
    return f"{text}."


def _sample_section(whole: Findings, part: Findings) -> Section:
    title = f"All {Nouns.from_terms(whole.terms).row}s"
    if part is not whole:
        at = "" if part.threshold in (None, whole.threshold) else f", at {part.threshold!r}"
        title = f"{str(whole.part_noun).capitalize()} {show(part.name)}{at}"
    words, contents = task_info(whole.task).words, list[Content]([_size(part)])
    if part.table is not None:
        contents.append(confusion_grid(part.table, words, words.table_rows))
    interval = f"{percent(whole.confidence)} interval"
    levels, changes = [["", "Estimate", interval]], [["", "Baseline", "Change", interval]]
    for metric in shown_metrics(whole, part):
        name, write = metric_name(metric, whole.terms), partial(figure, whole, metric)
        span = " to ".join(map(write, part.intervals[metric]))
        levels.append([name, write(part.estimates[metric]), span])
        if part.differences:
            span = " to ".join(write(end, signed=True) for end in part.differences[metric])
            change = write(change_in(part, metric), signed=True)
            changes.append([name, write(part.baseline_estimates[metric]), change, span])
    contents += [Grid(lines) for lines in (levels, changes) if len(lines) > 1]
    return Section(title, title, contents, is_wide=True)


def _interval_pictures(found: Findings) -> list[Content]:
    caption = "A dot is an estimate, and a bar its two-sided interval. Each holds separately."
    if found.checks:
        caption += " A check is one-sided, so it can hold though a bar crosses its target."
    height = plots.height(found)
    pictures: list[Content] = [
        Picture(
            partial(plots.forest, found), "Each metric's estimate and interval", caption, height
        )
    ]
    if any(each.differences for each in (found, *found.parts)):
        alt = "Each metric's change from the baseline"
        caption = "The new rule minus the baseline, on the same rows."
        pictures.append(Picture(partial(plots.changes, found), alt, caption, height))
    return pictures


def _operating_picture(found: Findings) -> Picture | None:
    curves = [
        model_plots.Operating(
            str(part.name) if found.parts else None,
            part.profile,
            [part.table] if part.table else [],
            part.counts.get("units", 1),
        )
        for part in found.parts or [found]
    ]
    caption = (
        "What every threshold gives on these rows. A threshold read off this curve has no "
        "guarantee: certify one."
    )
    required = [check.requirement.metric for check in found.checks]
    return model_plots.operating_picture(curves, task_info(found.task).words, required, caption)


def _how_to_read(found: Findings, nouns: Nouns) -> list[str]:
    lines = ["Each interval holds separately, not all at once."]
    if table := next((each.table for each in (found, *found.parts) if each.table), None):
        lines.append(found.design.table_note(table, nouns, is_adjusted=False))
    if unpaired := [name for name in shown_metrics(found, found) if name in found.unpaired]:
        names = ", ".join(metric_name(name, found.terms) for name in unpaired)
        lines.append(
            f"Changes are in points. Those in {names} cannot be paired row by row, so their "
            "intervals are wide."
        )
    return lines
