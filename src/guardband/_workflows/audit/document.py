"""An audit as a document, for the terminal and the report alike."""

from functools import partial
from typing import Any

from guardband._certificate.task_info import task_info
from guardband._core.errors import count
from guardband._core.metrics import weighs_rows
from guardband._core.vocabulary import Nouns, metric_name, unit_noun
from guardband._evidence.designs.random_rows import RandomRows
from guardband._report import model_plots
from guardband._report.certificate_text import describe_sample
from guardband._report.document import SHOWN_PARTS, Content, Document, InText, Picture, Section
from guardband._report.sources import how_to_reproduce, rests_on
from guardband._workflows.audit import grids, plots, sentences
from guardband._workflows.audit.findings import Findings, required_metrics, shown_metrics

TONES: dict[Any, Any] = {"holds": "good", "broken": "broken", "undecided": "open", None: "plain"}


def audit_document(found: Findings) -> Document:
    nouns, more = Nouns.from_terms(found.terms), len(found.parts) - SHOWN_PARTS
    assumptions = [
        f"{found.design.independent_draws(nouns)} are independent draws like those the rule will "
        "meet. Neither the model nor the rule was chosen on them.",
        *found.design.assumptions(nouns),
    ]
    rest = [f"And {more:,} more, in the JSON."] * (more > 0)
    rule = Section("Rule", "", [found.rule], is_in_header=True)
    checks = Section("Checks", "Checks", sentences.describe_checks(found))
    return Document(
        status=sentences.status(found),
        headline=sentences.headline(found),
        title="Audit of a decision rule",
        tone=TONES[found.verdict],
        warnings=found.warnings,
        model=found.model,
        size=_size(found),
        summary=[
            rule,
            Section("Data", "", [_size(found)]),
            checks,
            Section("Intervals", "", [grids.brief(found), *rest], is_wide=True),
            Section("Notes", "", found.notes),
        ],
        sections=lambda: [
            rule,
            Section("Data", "", [InText(_size(found))]),
            checks,
            Section("Intervals", "Intervals", [*grids.levels(found), *rest], is_wide=True),
            Section(None, "", [_forest(found, of_difference=False)]),
            Section("Changes", "Changes from the baseline", _changes(found), is_wide=True),
            Section("Counts", "Counts", grids.confusion(found), is_wide=True),
            Section(None, "Other thresholds", [_operating_picture(found)]),
            Section("Notes", "Notes", found.notes),
            Section("Method", "Method", _method(found)),
            Section("Assumes", "Assumptions", assumptions),
            how_to_reproduce(found.source, found.fingerprint),
        ],
    )


def _size(part: Findings) -> str:
    nouns = Nouns.from_terms(part.terms)
    unit = unit_noun(part.design.units, nouns.row)
    text = describe_sample(part.counts, nouns, task_info(part.task).words, unit)
    if blank := part.counts.get("blank_scores"):
        text += f". Left out for a blank score: {count(blank, 'more row')}"
    return f"{text}."


def _changes(found: Findings) -> list[Content]:
    return [*grids.changes(found), _about_unpaired(found), _forest(found, of_difference=True)]


def _method(found: Findings) -> list[str]:
    sample = found.parts[0] if found.parts else found
    is_weighed = any(map(weighs_rows, sample.intervals))
    is_binomial = isinstance(found.design, RandomRows) and not (is_weighed or sample.differences)
    test = "the exact binomial test" if is_binomial else "the Dirichlet test"
    text = (
        f"Each interval has the values that {test} does not reject, so it is valid at any sample "
        "size."
    )
    if not is_binomial:
        text += " Where every row counts 1 or 0, that test is the exact binomial one."
    text += " The intervals hold separately, not all at once."
    if found.gaps:
        text += (
            f" The interval for a gap joins bounds on each {found.part_noun}, and allows for the "
            "search for the highest and the lowest."
        )
    if found.checks:
        text += (
            " Checks are one-sided. The verdict holds only if all pass. As any one can break it, "
            "they share the chance of doing so wrongly, and one whose interval just misses its "
            "target may be undecided."
        )
    published = ["Clopper and Pearson (1934), for the binomial test"]
    if sample.differences and found.design.prevalence is None:
        published.append("Berger and Boos (1994), for a change in a ratio such as precision")
    return [text, rests_on(published, preprint=not is_binomial)]


def _forest(found: Findings, *, of_difference: bool) -> Picture | None:
    alt = "Each metric's estimate and interval"
    caption = "A dot is an estimate, and a bar its two-sided interval."
    if found.checks:
        caption += " A check is one-sided, so it can hold though a bar crosses its target."
    if of_difference:
        alt = "Each metric's change from the baseline"
        caption = "The new rule minus the baseline, on the same rows."
    if len(found.parts) > plots.SHOWN_PARTS:
        caption += f" Only the first {count(plots.SHOWN_PARTS, str(found.part_noun))} are drawn."
    draw = partial(plots.forest, found, of_difference=of_difference)
    has_lines = not of_difference or any(each.differences for each in (found, *found.parts))
    return Picture(draw, alt, caption, plots.height(found)) if has_lines else None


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
    words = task_info(found.task).words
    return model_plots.operating_picture(curves, words, required_metrics(found), caption)


def _about_unpaired(found: Findings) -> str | None:
    unpaired = {name for each in (found, *found.parts) for name in each.unpaired}
    if not (shown := [name for name in shown_metrics(found) if name in unpaired]):
        return None
    names = ", ".join(metric_name(name, found.terms) for name in shown)
    return f"The changes in {names} cannot be paired row by row, so their intervals are wide."
