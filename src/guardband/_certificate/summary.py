"""A certificate in plain sentences, shared by the terminal, the notebook and the report."""

import textwrap
from collections.abc import Mapping, Sequence

from guardband._base.errors import count, listing, percent, printable, show
from guardband._certificate.contents import Contents
from guardband._certificate.rules import ByColumn, ByGroup
from guardband._certificate.vocabulary import (
    BOUND_NAMES,
    METHODS,
    PROCEDURE_NAMES,
    VOCABULARIES,
    name_of,
)
from guardband._data.design import BoundedLosses, Pooled, RowMean

_SHOWN_PARTS = 30


def text(cert: Contents) -> str:
    """The whole certificate for a terminal."""
    lines = [textwrap.fill(verdict(cert), 88), ""]
    for heading, paragraphs in sections(cert).items():
        for index, paragraph in enumerate(paragraphs):
            lead = f"{heading if index == 0 else '':<11}"
            wrapper = textwrap.TextWrapper(
                88, lead, " " * 11, break_long_words=False, break_on_hyphens=False
            )
            lines.append(wrapper.fill(printable(paragraph)))
    return printable("\n".join(lines))


def sections(cert: Contents) -> dict[str, list[str]]:
    """The paragraphs under each heading. Empty headings are left out."""
    found = {
        "Why not": [cert.reason or ""],
        "Model": [cert.model or ""],
        "Rule": _rule(cert),
        "Evidence": [_evidence(cert)],
        "Estimates": [_estimates(cert)],
        "Naive": [_naive(cert)],
        "Notes": list(cert.notes),
        "Assumes": assumptions(cert) if status(cert) != "Not certified" else [],
    }
    return {heading: paragraphs for heading, paragraphs in found.items() if any(paragraphs)}


def status(cert: Contents) -> str:
    if cert.certified:
        return "Certified"
    return "Partly certified" if any(part.certified for part in cert.parts) else "Not certified"


def verdict(cert: Contents) -> str:
    return f"{status(cert)}: {promise(cert)}"


def promise(cert: Contents) -> str:
    """What was, or was not, shown to hold."""
    partly = status(cert) == "Partly certified"
    claims = _claims(cert, partly)
    if not (cert.certified or partly):
        level = f"with {percent(cert.confidence)} confidence" if cert.confidence else "on average"
        return f"these rows do not show, {level}, that {claims}."
    if cert.confidence is None:
        return f"on new data, {claims}, on average over calibrations. CRC has no confidence level."
    return f"on new data, {claims}, with {percent(cert.confidence)} confidence."


def failed_parts(failed: Sequence[Contents], noun: str) -> str:
    """The reason of a certificate some of whose groups, labels or sides have no rule."""
    small = [part.name for part in failed if part.cause in ("too_few_rows", "missing_class")]
    sentences = [f"No rule for {count(len(failed), noun)}: {listing(p.name for p in failed)}."]
    if small and len(failed) > 1:
        sentences.append(f"Too small: {listing(small)}.")
    return " ".join([*sentences, *(f"For {show(p.name)}: {p.reason}" for p in failed[:2])])


def figure(cert: Contents, name: str, value: float | None) -> str:
    """An estimate, with enough digits to tell it from 0% and 100%."""
    if value is None:
        return "undefined"
    if not cert.design.measures_shares or name == "set_size":
        return f"{value:,.1f}" if value >= 100 else f"{value:.4g}"
    nearest = min(value, 1 - value)
    digits = (
        1 if nearest <= 0 else next((d for d in (1, 2, 3, 4) if nearest >= 10.0 ** -(d + 1)), 5)
    )
    return f"{value:.{digits}%}"


def lists_its_parts(cert: Contents) -> bool:
    """Whether it has a threshold for each of any number of groups or labels."""
    return isinstance(cert.rule, ByGroup | ByColumn)


def _claims(cert: Contents, partly: bool) -> str:
    requirements = cert.requirements
    if partly and not lists_its_parts(cert):  # each side of triage has a requirement of its own
        requirements = next(part.requirements for part in cert.parts if part.certified)
    subjects = VOCABULARIES[cert.task].subjects
    claims = " and ".join(
        cert.design.claim(subjects.get(each.metric, name_of(each.metric)), each)
        for each in requirements
    )
    if not lists_its_parts(cert):
        return claims
    claims += " in every group" if cert.rule.takes_groups else " for every label"
    if partly:
        claims += " that has a rule"
    elif cert.rule.takes_groups:
        claims += " seen"
    if cert.confidence is not None:
        claims += ", all at once" if partly else " at once"
    return claims


def _rule(cert: Contents) -> list[str]:
    if not cert.rule.usable:
        return []
    lines = [cert.rule.describe()]
    if not lists_its_parts(cert):
        return lines
    for part in cert.parts[:_SHOWN_PARTS]:
        shown = dict(list(part.estimates.items())[:2])
        rule = f"{part.threshold!r} (estimates: {_figures(part, shown)})"
        lines.append(f"{show(part.name)}: {rule if part.certified else 'no rule'}")
    if len(cert.parts) > _SHOWN_PARTS:
        lines.append(f"and {len(cert.parts) - _SHOWN_PARTS:,} more, in the saved certificate.")
    return lines


def _evidence(cert: Contents) -> str:
    counts, design = cert.counts, cert.design
    rows = count(counts["rows"], "labelled row")
    if counts["rows"] == 0:
        rows = "Your own p-values"
    elif "empty_rows" in counts:
        rows += f" with {count(counts.get('positives', 0), 'true label')} in all"
        rows += f"; {counts['empty_rows']:,} of the rows have none"
    elif "positives" in counts:
        rows += f", {counts['positives']:,} of them {VOCABULARIES[cert.task].positives}"
    sentences = [rows + "."]
    if "rows_without_prediction" in counts:
        sentences.append(f"With no prediction: {count(counts['rows_without_prediction'], 'row')}.")
    if isinstance(design, RowMean) and design.empty != "skip":
        sentences.append(f"A row whose metric is undefined counts as {design.empty}.")
    if counts.get("left_out"):
        sentences.append(f"Left out for a blank cell: {count(counts['left_out'], 'more row')}.")
    sentences.append(f"Method: {_method(cert)}.")
    if counts.get("set_aside"):
        sentences.append(f"{counts['set_aside']:,} random rows only served to plan the tests.")
    if cert.p_value is not None:
        sentences.append(f"The p-value is {cert.p_value:.3g}.")
    return " ".join(sentences)


def _method(cert: Contents) -> str:
    method = " and ".join(METHODS[each] for each in cert.method.split("+"))
    bound = BOUND_NAMES.get(str(cert.settings.get("bound")))
    procedure = PROCEDURE_NAMES.get(str(cert.settings.get("fwer")))
    tools = " and ".join(filter(None, (bound, procedure)))
    return f"{method}, with {tools}" if tools else method


def _estimates(cert: Contents) -> str:
    if not cert.estimates:
        return ""
    return f"Measured on these rows, not guaranteed: {_figures(cert, cert.estimates)}."


def _naive(cert: Contents) -> str:
    if cert.naive_threshold is None:
        return ""
    return (
        f"Read straight off these rows, the threshold would be {cert.naive_threshold!r}, with no "
        f"guarantee (estimates: {_figures(cert, cert.naive_estimates)})."
    )


def _figures(cert: Contents, values: Mapping[str, float | None]) -> str:
    return ", ".join(f"{name_of(k)} {figure(cert, k, value)}" for k, value in values.items())


def assumptions(cert: Contents) -> list[str]:
    kind = "exchangeable with" if cert.confidence is None else "independent draws like"
    lines = [
        f"The rows are {kind} those the rule will meet, and the model never saw them. The promise "
        "is about the long-run rate, not each batch."
    ]
    if cert.confidence is not None and _may_draw(cert):
        lines.append(
            f"The confidence is over the draw of these rows and of seed {cert.seed}. Trying other "
            "seeds or targets on the same rows until one passes voids it."
        )
    elif cert.confidence is not None:
        lines.append(
            "The confidence is over the draw of these rows. Trying other targets on the same rows "
            "until one passes voids it."
        )
    has_grid = any(part.candidates for part in (cert, *cert.parts))
    if has_grid:
        lines.append("The candidates were fixed without looking at these rows.")
    lines += cert.design.assumptions()
    if isinstance(cert.design, BoundedLosses) and cert.method != "ltt":
        lines.append("On any row, the loss never rises from one candidate to the next.")
    if cert.method == "crc" and (has_grid or _may_refuse(cert)):
        lines.append("In the average, a calibration that certifies nothing counts as no loss.")
    return lines


def _may_draw(cert: Contents) -> bool:
    """Whether the seed can matter: for the order within a tie, a shuffle or rows set aside."""
    drawing = {"rank_walk", "probed_sequence", "pilot"}.intersection(cert.method.split("+"))
    piloted = any(part.settings.get("fwer") == "pilot" for part in (cert, *cert.parts))
    return bool(drawing) or piloted or cert.settings.get("bound") == "wsr"


def _may_refuse(cert: Contents) -> bool:
    """Whether CRC's safest candidate can have a loss, and so fail for other reasons than size."""
    if isinstance(cert.design, RowMean):
        return cert.design.empty == "zero"
    return isinstance(cert.design, Pooled | BoundedLosses)
