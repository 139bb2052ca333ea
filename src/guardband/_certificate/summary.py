"""A certificate in plain sentences, shared by the terminal, the notebook and the report."""

import textwrap
from collections.abc import Mapping, Sequence

from guardband._base.errors import count, listing, percent, printable, show
from guardband._certificate.contents import Contents
from guardband._certificate.rules import ScoreRule
from guardband._certificate.vocabulary import (
    BOUND_NAMES,
    METHODS,
    PROCEDURE_NAMES,
    VOCABULARIES,
    name_of,
)
from guardband._data.design import BoundedLosses, Pooled, RowMean, Weighted

_SHOWN_PARTS = 30


def text(cert: Contents) -> str:
    """The whole certificate for a terminal."""
    lines = [*opening(cert.warnings, verdict(cert)), *under_headings(sections(cert))]
    return printable("\n".join(lines))


def opening(warnings: Sequence[str], headline: str) -> list[str]:
    """Any warnings and then the headline, each followed by a blank line."""
    lines = []
    for paragraph in (*(f"Warning: {each}" for each in warnings), headline):
        lines += [filled(paragraph), ""]
    return lines


def filled(paragraph: str) -> str:
    return textwrap.fill(paragraph, 88, break_on_hyphens=False)


def under_headings(found: Mapping[str, Sequence[str]]) -> list[str]:
    lines = []
    for heading, paragraphs in found.items():
        for index, paragraph in enumerate(filter(None, paragraphs)):
            lead = f"{heading if index == 0 else '':<11}"
            wrapper = textwrap.TextWrapper(
                88, lead, " " * 11, break_long_words=False, break_on_hyphens=False
            )
            lines.append(wrapper.fill(printable(paragraph)))
    return lines


def sections(cert: Contents) -> dict[str, list[str]]:
    """The paragraphs under each heading. Empty headings are left out."""
    found = {
        "Why not": [cert.reason or ""],
        "Model": [cert.model or ""],
        "Rule": _rule(cert),
        "Evidence": [_evidence(cert)],
        "Estimates": [_estimates(cert)],
        "Spread": [_spread(cert)],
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
        return f"these {_row(cert)}s do not show, {level}, that {claims}."
    data = "new data"
    if cert.counts.get("blank_scores"):
        data = "new rows that have a score"
    if cert.counts.get("not_run"):
        data = "new rows like those that it was run on"
    if cert.confidence is not None:
        tries = f" over {cert.attempts} declared attempts" if cert.attempts > 1 else ""
        return f"on {data}, {claims}, with {percent(cert.confidence)} confidence{tries}."
    average = "on average over calibrations"
    if _may_refuse(cert):
        average += ", where one that certifies nothing counts as having no loss"
    return f"on {data}, {claims}, {average}. CRC has no confidence level."


def failed_parts(failed: Sequence[Contents], noun: str, lead: str = "No rule for") -> str:
    """The reason of a certificate some of whose groups, labels or sides have no rule."""
    small = [part.name for part in failed if part.cause in ("too_few_rows", "missing_class")]
    names = [part.name for part in failed]
    text = f"{lead} {count(len(failed), noun)}: {listing(names)}."
    if small and len(failed) > 1:
        text += " All are too small." if small == names else f" Too small: {listing(small)}."
    reasons = [f"For {show(part.name)}: {part.reason}" for part in failed[:2]]
    if len(reasons) == 2:  # the sentences that both end with are said once
        first, second = (reason.split(". ") for reason in reasons)
        while len(first) > 1 and first[-1] == second[-1]:
            first, second = first[:-1], second[:-1]
        reasons[0] = ". ".join(first).removesuffix(".") + "."
        lead, *rest = reasons[1].split(". ")
        if lead.partition(": ")[2] == first[0].partition(": ")[2] and rest:
            rest = [sentence for sentence in rest if sentence not in first]
            reasons[1] = ". ".join([f"For {show(failed[1].name)}: The same", *rest])
    return " ".join([text, *reasons])


def warned_parts(parts: Sequence[Contents], noun: str) -> tuple[str, ...]:
    """The warnings of a certificate with parts: the first, and which parts have one."""
    warned = [part for part in parts if part.warnings]
    if not warned:
        return ()
    text = f"For the {noun} {show(warned[0].name)}: {warned[0].warnings[0]}"
    if len(warned) > 1:
        text += f" There are warnings for {listing(part.name for part in warned[1:])} too."
    return (text,)


def figure(cert: Contents, name: str, value: float | None) -> str:
    if value is None:
        return "undefined"
    if not cert.design.measures_shares or name in ("set_size", "cost"):
        return f"{value:,.1f}" if value >= 100 else f"{value:.4g}"
    return share_in_digits(value)


def share_in_digits(value: float) -> str:
    """A percentage, with enough digits to tell it from 0% and 100%."""
    nearest, digits = min(abs(value), 1 - value), 1
    while 0 < nearest < 10.0 ** -(digits + 1) and digits < 5:
        digits += 1
    return f"{value:.{digits}%}"


def lists_its_parts(cert: Contents) -> bool:
    """Whether it has a threshold for each of any number of groups or labels."""
    return cert.rule.part_noun in ("group", "label", "class")


def tested_thresholds(cert: Contents) -> list[float]:
    """The caller's own thresholds, as far as the curve has them."""
    if cert.curve is None or cert.settings.get("fwer") in (None, "pilot"):
        return []
    if not isinstance(cert.rule, ScoreRule):
        return []
    verdicts = zip(cert.curve.x, cert.curve.certified, strict=True)
    return [threshold for threshold, verdict in verdicts if verdict is not None]


def _claims(cert: Contents, partly: bool) -> str:
    requirements = cert.requirements
    if partly and not lists_its_parts(cert):  # each side of triage has a requirement of its own
        requirements = next(part.requirements for part in cert.parts if part.certified)
    claims = " and ".join(
        cert.design.claim(_subject(cert, each.metric), each, _row(cert), _label(cert))
        for each in requirements
    )
    if not lists_its_parts(cert):
        return claims
    noun = cert.rule.part_noun
    claims += {"group": " in every group", "label": " for every label"}.get(
        str(noun), " in every predicted class"
    )
    if noun == "class" and cert.rule.takes_groups:
        claims += " of every group"
    if partly:
        claims += " that has a rule"
    elif noun == "group" or cert.rule.takes_groups:
        claims += " seen"
    if cert.confidence is not None:
        claims += ", all at once"
    return claims


def _subject(cert: Contents, metric: str) -> str:
    if metric == "cost" and "cost_of_miss" in cert.settings:
        miss = cert.settings["cost_of_miss"]
        false_alarm = cert.settings["cost_of_false_alarm"]
        return f"the mean cost of a row ({miss:g} for a miss, {false_alarm:g} for a false alarm)"
    return VOCABULARIES[cert.task].subjects.get(metric, "{}").format(name_of(metric, cert.terms))


def _row(cert: Contents) -> str:
    return cert.terms.get("row", "row")


def _label(cert: Contents) -> str:
    return cert.terms.get("label", "label")


def _rule(cert: Contents) -> list[str]:
    if not cert.rule.usable:
        return []
    lines = [cert.rule.describe(), *(_parts(cert) if lists_its_parts(cert) else [])]
    if isinstance(cert.rule, ScoreRule) and cert.rule.blank_is_negative:
        lines.append("A blank score counts as the most negative of all.")
    return lines


def _parts(cert: Contents) -> list[str]:
    lines = []
    for part in cert.parts[:_SHOWN_PARTS]:
        shown = dict(list(part.estimates.items())[:2])
        rule = f"estimates: {_figures(part, shown)}"
        if cert.threshold is None:
            rule = f"{part.threshold!r} ({rule})"
        lines.append(f"{show(part.name)}: {rule if part.certified else 'no rule'}")
    if len(cert.parts) > _SHOWN_PARTS:
        lines.append(f"and {len(cert.parts) - _SHOWN_PARTS:,} more, in the saved certificate.")
    return lines


def _evidence(cert: Contents) -> str:
    counts, design = cert.counts, cert.design
    rows = count(counts["rows"], f"labelled {_row(cert)}")
    if counts["rows"] == 0:
        rows = "Your own p-values"
    elif "empty_rows" in counts:
        rows += f" with {count(counts.get('positives', 0), f'true {_label(cert)}')} in all"
        rows += f"; {counts['empty_rows']:,} of the {_row(cert)}s have none"
    elif "positives" in counts:
        rows += f", {counts['positives']:,} of them {VOCABULARIES[cert.task].positives}"
    if "units" in counts:
        rows += f", in {count(counts['units'], 'unit')}"
        rows += (
            " (one that is in two groups counts twice)" if cert.rule.part_noun == "group" else ""
        )
    if "pool" in counts:
        rows += f", chosen from a pool of {counts['pool']:,}"
    sentences = [rows + "."]
    if counts.get("unlabelled"):
        sentences.append(
            "Counted against the rule, for want of a label: "
            f"{count(counts['unlabelled'], 'more row')}."
        )
    if "rows_without_prediction" in counts:
        sentences.append(
            f"With no prediction: {count(counts['rows_without_prediction'], _row(cert))}."
        )
    if isinstance(design, RowMean) and design.empty != "skip":
        sentences.append(f"Any {_row(cert)} whose metric is undefined counts as {design.empty}.")
    if counts.get("not_run"):
        sentences.append(f"The chosen candidate has no result for {counts['not_run']:,} of them.")
    if counts.get("left_out"):
        sentences.append(f"Left out for a blank cell: {count(counts['left_out'], 'more row')}.")
    sentences.append(f"Method: {_method(cert)}.")
    if counts.get("set_aside") and "pool" in counts:
        sentences.append(
            f"{counts['set_aside']:,} of the labels showed where to look, and tested nothing."
        )
    elif counts.get("set_aside"):
        sentences.append(
            f"{counts['set_aside']:,} of the {'unit' if 'units' in counts else _row(cert)}s, "
            "picked at random, were set aside to choose the order of the tests."
        )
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
    return f"{measured(cert)}: {_figures(cert, cert.estimates)}."


def measured(cert: Contents) -> str:
    """What the estimates are."""
    how = {
        Weighted: ", weighted",
        RowMean: f", as means per {_row(cert)}",
        Pooled: f", pooled over all {_label(cert)}s",
    }.get(type(cert.design), "")
    return f"Measured on these {_row(cert)}s{how}, not guaranteed"


def _spread(cert: Contents) -> str:
    if cert.spread is None:
        return ""
    tenth, half = (share_in_digits(cert.spread.quantiles[at]) for at in (10, 50))
    worst = ", ".join(f"{name} ({share_in_digits(value)})" for name, value in cert.spread.worst)
    return (
        f"In half of these images {name_of(cert.spread.metric, cert.terms)} is {half} or less, and "
        f"in a tenth {tenth} or less. The worst are {worst}."
    )


def _naive(cert: Contents) -> str:
    if cert.naive_threshold is None:
        return ""
    return (
        f"Read straight off these {_row(cert)}s, the threshold would be {cert.naive_threshold!r}, "
        f"with no guarantee (estimates: {_figures(cert, cert.naive_estimates)})."
    )


def _figures(cert: Contents, values: Mapping[str, float | None]) -> str:
    return ", ".join(
        f"{name_of(k, cert.terms)} {figure(cert, k, value)}" for k, value in values.items()
    )


def assumptions(cert: Contents) -> list[str]:
    rows = f"{_row(cert)}s"
    kind = "exchangeable with" if cert.confidence is None else "independent draws like"
    lines = [
        f"{cert.design.independent(_row(cert))} are {kind} those the rule will meet, and the model "
        "never saw them. The promise is about the long-run rate, not each batch."
    ]
    if cert.confidence is not None:
        draws = f"these {rows} and of seed {cert.seed}" if _may_draw(cert) else f"these {rows}"
        tries = "the only try" if cert.attempts == 1 else f"one of at most {cert.attempts} tries"
        lines.append(
            f"The confidence is over the draw of {draws}, with this as {tries}. Any further one, "
            f"with more {rows} or other settings, lowers it."
        )
    if _has_grid(cert):
        lines.append(f"The candidates were fixed without looking at these {rows}.")
    lines += cert.design.assumptions(_row(cert), _label(cert))
    if isinstance(cert.design, BoundedLosses) and cert.method != "ltt":
        lines.append("On any row, the loss never rises from one candidate to the next.")
    return lines


def _has_grid(cert: Contents) -> bool:
    return any(part.candidates for part in (cert, *cert.parts))


def _may_draw(cert: Contents) -> bool:
    """Whether the seed can matter: for the order within a tie, a shuffle or rows set aside."""
    drawing = {
        "rank_walk",
        "probed_sequence",
        "weighted_walk",
        "weighted_sequence",
        "pilot",
    }.intersection(cert.method.split("+"))
    piloted = any(part.settings.get("fwer") == "pilot" for part in (cert, *cert.parts))
    return bool(drawing) or "pool" in cert.counts or piloted or cert.settings.get("bound") == "wsr"


def _may_refuse(cert: Contents) -> bool:
    """Whether CRC's safest candidate can have a loss, and so fail for other reasons than size."""
    if isinstance(cert.design, RowMean) and cert.design.empty == "zero":
        return True
    return _has_grid(cert) or isinstance(cert.design, Pooled | BoundedLosses)
