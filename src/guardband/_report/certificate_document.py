"""A certificate as a document, for the terminal, the notebook and the report alike."""

from collections.abc import Mapping
from functools import partial

from guardband._certificate.contents import Contents
from guardband._certificate.task_info import task_info
from guardband._core.errors import count, percent
from guardband._core.vocabulary import Nouns, metric_name, rounded_percent
from guardband._report import certificate_plots, certificate_tables, certificate_text, model_plots
from guardband._report.document import (
    Content,
    Document,
    Figures,
    Picture,
    Section,
    in_a_sentence,
)
from guardband._report.sources import how_to_reproduce

_DETAILS = {"fpr", "specificity"}  # estimates that the short text leaves out


def certificate_document(cert: Contents) -> Document:
    row, size = Nouns.from_terms(cert.terms).row, sample_size(cert)
    assumptions = certificate_text.assumptions(cert)
    why_not = Section("Why not", "", [cert.reason], is_in_header=True)
    rule = Section("Rule" if cert.rule.usable else None, "", _rule(cert, row), is_in_header=True)
    notes = Section("Notes", "Notes", cert.notes)
    asked = " and ".join(str(cert.design.as_asked(each)) for each in cert.requirements)
    return Document(
        status=certificate_text.status(cert),
        headline=certificate_text.headline(cert),
        title=f"Certificate for {asked}",
        tone="good" if cert.certified else "open",
        warnings=cert.warnings,
        model=cert.model,
        size=f"{size}." if cert.counts["rows"] else "",
        summary=[why_not, rule, Section("Keeps", "", [_what_it_keeps(cert, size)]), notes],
        next_step=_next_step(cert),
        sections=lambda: [
            why_not,
            rule,
            Section(
                "Evidence", "Evidence", [certificate_text.describe_evidence(cert), _risk(cert)]
            ),
            Section("Estimates", f"On these {row}s", _estimates(cert)),
            Section("Spread", "From image to image", _spread(cert)),
            Section("Naive", "", [_naive(cert, row)]),
            notes,
            Section("Method", "Method", certificate_text.describe_method(cert)),
            Section("Assumes" if cert.rule.usable else None, "Assumptions", assumptions),
            how_to_reproduce(cert.source, cert.fingerprint, cert.call, _facts(cert)),
        ],
    )


def sample_size(cert: Contents) -> str:
    size = count(cert.counts["rows"], f"labelled {Nouns.from_terms(cert.terms).row}")
    unit = certificate_text.unit_of(cert)
    return f"{size} in {count(cert.counts['units'], unit)}" if "units" in cert.counts else size


def _what_it_keeps(cert: Contents, size: str) -> str | None:
    """Give the main estimates that the headline does not promise."""
    required = {each.metric for each in cert.requirements}
    others = {k: v for k, v in cert.estimates.items() if k not in required | _DETAILS}
    if not (shown := others or cert.estimates):
        return None
    averaging = cert.design.averaging(Nouns.from_terms(cert.terms))
    figures = in_a_sentence(_figures(cert, shown))
    return f"{figures} (estimates from {size}{f', {averaging}' if averaging else ''})."


def _next_step(cert: Contents) -> str:
    if not cert.rule.usable:
        return ""
    use = ".predict(scores) applies the rule, " * bool(cert.rule.cutoffs)
    return f"{use}.save(path) stores it, and .details() gives the method and the assumptions."


def _rule(cert: Contents, row: str) -> list[Content]:
    contents: list[Content] = [*certificate_text.describe_rule(cert)]
    if cert.rule.lists_parts:
        how = measured(cert.parts[0]).lower()
        caption = f"The thresholds are certified. The metrics are {how}."
        contents.append(certificate_tables.overview(cert, caption))
    if certificate_plots.curves_of(cert):
        picture = Picture(
            partial(certificate_plots.zones, cert),
            "The metric, the target and the certified zone at each threshold",
            f"Amber meets the target on these {row}s, which may be luck. Green, if any, is "
            "certified to meet it on new data. Both are drawn through a few stored points, so use "
            "only the chosen rule.",
        )
        contents.append(picture)
    return contents


def _risk(cert: Contents) -> Picture | None:
    if cert.rule.lists_parts or not certificate_plots.curves_of(cert):
        return None
    bounds = (
        "Each bound is for one threshold fixed in advance; the method also pays for the search."
    )
    caption = [
        "The risk is the mean loss that the requirement limits to α.",
        cert.design.risk_note,
        *(task_info(cert.task).methods_by_name[name].risk_note for name in cert.method.split("+")),
        "CRC adds one row at the worst loss." if cert.confidence is None else bounds,
    ]
    alt = "The risk and its upper bound at each threshold"
    return Picture(partial(certificate_plots.risk, cert), alt, " ".join(filter(None, caption)))


def _estimates(cert: Contents) -> list[Content]:
    bases = [certificate_tables.basis(cert, metric) for metric in cert.estimates]
    figures = Figures(measured(cert), _figures(cert, cert.estimates), bases) if bases else None
    return [figures, *tables_and_curve(cert)]


def tables_and_curve(cert: Contents) -> list[Content]:
    curves = [
        model_plots.Operating(
            str(part.name) if cert.rule.lists_parts else None,
            part.profile,
            list(filter(None, [certificate_tables.marked_table(part)])),
            part.counts.get("units", 1),
        )
        for part in cert.parts[: model_plots.SHOWN_CURVES] or [cert]
    ]
    required = [each.metric for each in cert.requirements]
    row = Nouns.from_terms(cert.terms).row
    uncapped = ", without the cap on each unit" * certificate_tables.caps_units(cert)
    caption = f"What other thresholds give on these {row}s{uncapped}. It is an estimate."
    return [
        *certificate_tables.confusion_tables(cert),
        model_plots.operating_picture(curves, task_info(cert.task).words, required, caption),
    ]


def _spread(cert: Contents) -> list[Content]:
    if (spread := cert.spread) is None:
        return []
    name = metric_name(spread.metric, cert.terms)
    asked = next(one for one in cert.requirements if one.each.metric == spread.metric)
    scope = f"{percent(asked.target)} of {asked.among}" if asked.among else "all images together"
    tenth, half = (rounded_percent(spread.quantiles[at]) for at in (10, 50))
    worst = ", ".join(f"{image} ({rounded_percent(value)})" for image, value in spread.worst)
    return [
        Picture(
            partial(model_plots.over_images, spread, asked.each.target, name, scope),
            "The metric in each image, from worst to best",
            "The promise is not about any one image. Some fall far short of it.",
        ),
        f"In half of these images {name} is {half} or less, and in a tenth {tenth} or less. The "
        f"worst are {worst}.",
    ]


def _naive(cert: Contents, row: str) -> str | None:
    if cert.naive_threshold is None:
        return None
    figures = in_a_sentence(_figures(cert, cert.naive_estimates))
    return (
        f"Read straight off these {row}s, the threshold would be {cert.naive_threshold!r}, with "
        f"no guarantee{f' (estimates: {figures})' if figures else ''}."
    )


def _facts(cert: Contents) -> list[tuple[str, str]]:
    scores = (
        [("Scores", "within {:g} to {:g}".format(*cert.score_range))] if cert.score_range else []
    )
    return [*scores, ("Seed", str(cert.seed)), ("Certified by", f"guardband {cert.version}")]


def measured(cert: Contents) -> str:
    nouns = Nouns.from_terms(cert.terms)
    row, averaging = nouns.row, cert.design.averaging(nouns)
    return f"Measured on these {row}s{f', {averaging}' if averaging else ''}, not guaranteed"


def _figures(cert: Contents, values: Mapping[str, float | None]) -> list[tuple[str, str]]:
    return [(metric_name(k, cert.terms), cert.design.figure(k, v)) for k, v in values.items()]
