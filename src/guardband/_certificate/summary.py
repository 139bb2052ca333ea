"""A certificate in plain sentences, shared by the terminal, the notebook and the report."""

from __future__ import annotations

import textwrap
from collections.abc import Mapping, Sequence
from typing import TYPE_CHECKING

from guardband._base.errors import count, listing, percent, printable, show
from guardband._tally.requirements import Requirement

if TYPE_CHECKING:
    from guardband._certificate.model import Certificate

METHODS = {
    "rank_walk": "the rank walk with exact binomial tests",
    "probed_sequence": "exact binomial tests in a fixed sequence over the distinct scores",
    "order_statistics": "an exact binomial test on order statistics",
    "pilot": "Learn Then Test, in an order learned on a pilot share",
    "every_score": "Learn Then Test on every score, with Bonferroni's correction",
    "ltt": "Learn Then Test",
    "rcps": "Risk-Controlling Prediction Sets",
    "crc": "Conformal Risk Control",
}
_NAMES = {
    "fpr": "false-positive rate",
    "fnr": "false-negative rate",
    "npv": "negative predictive value",
    "f1": "F1",
    "iou": "IoU",
    "flagged": "share flagged",
    "accepted": "share accepted",
    "reviewed": "share reviewed",
    "rejected": "share rejected",
    "set_size": "labels a row",
    "wsr": "the Waudby-Smith-Ramdas bound",
    "hoeffding": "Hoeffding's bound",
    "bernstein": "the empirical Bernstein bound",
    "hoeffding_bentkus": "the Hoeffding-Bentkus bound",
    "binomial": "exact binomial tests",
    "holm": "Holm's procedure",
    "bonferroni": "Bonferroni's correction",
    "fixed_sequence": "a fixed sequence",
    "pilot": "an order learned on a pilot share",
}
_SUBSETS = {"recall": "that have a label", "precision": "that have a prediction"}
_TRIAGE_CLAIMS = {
    "precision": "precision among accepted rows",
    "npv": "negative predictive value among rejected rows",
    "recall": "recall (reviewed positives count as found)",
    "fnr": "the share of positives rejected",
    "fpr": "the share of negatives accepted",
    "specificity": "the share of negatives not accepted",
}
_SHOWN_PARTS = 30


def text(cert: Certificate) -> str:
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


def sections(cert: Certificate) -> dict[str, list[str]]:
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


def status(cert: Certificate) -> str:
    if cert.certified:
        return "Certified"
    return "Partly certified" if any(part.certified for part in cert.parts) else "Not certified"


def verdict(cert: Certificate) -> str:
    return f"{status(cert)}: {promise(cert)}"


def promise(cert: Certificate) -> str:
    """What was, or was not, shown to hold."""
    partly = status(cert) == "Partly certified"
    requirements = cert.requirements
    if partly and cert.task == "triage":
        requirements = next(part.requirements for part in cert.parts if part.certified)
    claims = " and ".join(_claim(cert, requirement) for requirement in requirements)
    if cert.parts and cert.task != "triage":
        claims += " in every group" if cert.task == "binary" else " for every label"
        if partly:
            claims += " that has a rule"
        elif cert.task == "binary":
            claims += " seen"
        if cert.confidence:
            claims += ", all at once" if partly else " at once"
    if not (cert.certified or partly):
        level = f"with {percent(cert.confidence)} confidence" if cert.confidence else "on average"
        return f"these rows do not show, {level}, that {claims}."
    if cert.confidence is None:
        return f"on new data, {claims}, on average over calibrations. CRC has no confidence level."
    return f"on new data, {claims}, with {percent(cert.confidence)} confidence."


def failed_parts(failed: Sequence[Certificate], noun: str) -> str:
    """The reason of a certificate some of whose groups, labels or sides have no rule."""
    small = [part.name for part in failed if part.cause in ("too_few_rows", "missing_class")]
    sentences = [f"No rule for {count(len(failed), noun)}: {listing(p.name for p in failed)}."]
    if small and len(failed) > 1:
        sentences.append(f"Too small: {listing(small)}.")
    return " ".join([*sentences, *(f"For {show(p.name)}: {p.reason}" for p in failed[:2])])


def name_of(key: object) -> str:
    return _NAMES.get(str(key), str(key))


def figure(cert: Certificate, name: str, value: float | None) -> str:
    """An estimate, with enough digits to tell it from 0% and 100%."""
    if value is None:
        return "undefined"
    if cert.task == "losses" or name == "set_size":
        return f"{value:,.1f}" if value >= 100 else f"{value:.4g}"
    nearest = min(value, 1 - value)
    digits = (
        1 if nearest <= 0 else next((d for d in (1, 2, 3, 4) if nearest >= 10.0 ** -(d + 1)), 5)
    )
    return f"{value:.{digits}%}"


def _claim(cert: Certificate, requirement: Requirement) -> str:
    side = "at least" if requirement.direction == ">=" else "at most"
    if cert.task == "losses":
        return f"the mean {requirement.metric} is {side} {requirement.target:.12g}"
    name = name_of(requirement.metric)
    if cert.task == "selective" and requirement.metric != "accepted":
        name += " among accepted answers"
    elif cert.task == "triage":
        name = _TRIAGE_CLAIMS.get(requirement.metric, name)
    elif cert.settings.get("average") == "pooled":
        name += " pooled over all labels"
    elif cert.settings.get("average") == "row":
        name = f"mean {name} per row"
        if cert.settings.get("empty") == "skip":
            subset = _SUBSETS.get(requirement.metric, "that have a label or a prediction")
            name += f" (over rows {subset})"
    return f"{name} is {side} {percent(requirement.target)}"


def _rule(cert: Certificate) -> list[str]:
    if status(cert) == "Not certified":
        return []
    if cert.task == "losses":
        return [
            f"Use {show(cert.candidate)}, of {count(len(cert.candidates), 'candidate')} certified."
        ]
    if cert.task == "triage":
        low, high = cert.thresholds
        reject = "Reject nothing." if low is None else f"Reject a row scoring below {low!r}."
        accept = "Accept nothing." if high is None else f"Accept a row scoring {high!r} or higher."
        return [f"{reject} {accept} Review the rest."]
    action = {
        "binary": "Flag a row when its score",
        "selective": "Accept an answer when its confidence",
        "multilabel": f"Include a label{' or pixel' * (not cert.classes)} when its score",
    }[cert.task]
    if not cert.parts:
        return [f"{action} is {cert.threshold!r} or higher."]
    lines = [f"{action} is at least:"]
    for part in cert.parts[:_SHOWN_PARTS]:
        shown = dict(list(part.estimates.items())[:2])
        rule = f"{part.threshold!r} (estimates: {_figures(part, shown)})"
        lines.append(f"{show(part.name)}: {rule if part.certified else 'no rule'}")
    hidden = len(cert.parts) - _SHOWN_PARTS
    return lines + [f"and {hidden:,} more, in the saved certificate."] * (hidden > 0)


def _evidence(cert: Certificate) -> str:
    counts, settings = cert.counts, cert.settings
    rows = count(counts["rows"], "labelled row")
    if counts["rows"] == 0:
        rows = "Your own p-values"
    elif cert.task == "multilabel" and "empty_rows" in counts:
        rows += f" with {count(counts.get('positives', 0), 'true label')} in all"
        rows += f"; {counts['empty_rows']:,} of the rows have none"
    elif "positives" in counts:
        kind = "answered right" if cert.task == "selective" else "positive"
        rows += f", {counts['positives']:,} of them {kind}"
    sentences = [rows + "."]
    if "rows_without_prediction" in counts:
        sentences.append(f"With no prediction: {count(counts['rows_without_prediction'], 'row')}.")
    if settings.get("empty") in ("perfect", "zero"):
        sentences.append(f"A row whose metric is undefined counts as {settings['empty']}.")
    if counts.get("left_out"):
        sentences.append(f"Left out for a blank cell: {count(counts['left_out'], 'more row')}.")
    method = " and ".join(METHODS[each] for each in cert.method.split("+"))
    tools = [name_of(settings[key]) for key in ("bound", "fwer") if settings.get(key)]
    sentences.append(f"Method: {method}{', with ' * bool(tools)}{' and '.join(tools)}.")
    if counts.get("set_aside"):
        sentences.append(f"{counts['set_aside']:,} random rows only served to plan the tests.")
    if cert.p_value is not None:
        sentences.append(f"The p-value is {cert.p_value:.3g}.")
    return " ".join(sentences)


def _estimates(cert: Certificate) -> str:
    if not cert.estimates:
        return ""
    return f"Measured on these rows, not guaranteed: {_figures(cert, cert.estimates)}."


def _naive(cert: Certificate) -> str:
    if cert.naive_threshold is None:
        return ""
    return (
        f"Read straight off these rows, the threshold would be {cert.naive_threshold!r}, with no "
        f"guarantee (estimates: {_figures(cert, cert.naive_estimates)})."
    )


def _figures(cert: Certificate, values: Mapping[str, float | None]) -> str:
    return ", ".join(f"{name_of(k)} {figure(cert, k, value)}" for k, value in values.items())


def assumptions(cert: Certificate) -> list[str]:
    kind = "exchangeable with" if cert.confidence is None else "independent draws like"
    lines = [
        f"The rows are {kind} those the rule will meet, and the model never saw them. The promise "
        "is about the long-run rate, not each batch."
    ]
    if cert.confidence is not None:
        lines.append(
            f"The confidence is over the draw of these rows and of seed {cert.seed}. Trying other "
            "seeds or targets on the same rows until one passes voids it."
        )
    return lines + _own_assumptions(cert)


def _own_assumptions(cert: Certificate) -> list[str]:
    """What the task and its options add."""
    settings, lines = cert.settings, []
    if cert.candidates or any(part.candidates for part in cert.parts):
        lines.append("The candidates were fixed without looking at these rows.")
    limits = [f"{v:g} for {k.partition(':')[2]}" for k, v in settings.items() if "max_loss:" in k]
    if limits:
        lines.append(f"On any row, seen or not, the limit is {' and '.join(limits)}.")
    if cert.task == "losses" and cert.method != "ltt":
        lines.append("On any row, the loss never rises from one candidate to the next.")
    if cert.method == "crc" and (lines or _may_refuse(cert)):
        lines.append("In the average, a calibration that certifies nothing counts as no loss.")
    if settings.get("row_size"):
        lines.append(
            f"At this threshold, no row ever adds more than {settings['row_size']} labels, true or "
            "predicted, to the metric's denominator."
        )
    if settings.get("ignore") is not None:
        lines.append("The promise covers labelled cells only, not those marked as ignored.")
    return lines


def _may_refuse(cert: Certificate) -> bool:
    """Whether CRC's safest threshold can have a loss, and so fail for other reasons than size."""
    return cert.settings.get("average") == "pooled" or cert.settings.get("empty") == "zero"
