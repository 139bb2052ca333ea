"""A menu as a document. Its page takes every figure from the copies that are safe to share."""

import shlex
from collections.abc import Iterable, Sequence

from guardband._certificate.contents import Contents
from guardband._core.errors import count, percent
from guardband._core.records import Provenance
from guardband._core.vocabulary import metric_name
from guardband._report import certificate_tables, certificate_text
from guardband._report.certificate_document import measured, sample_size, tables_and_curve
from guardband._report.document import Choices, Code, Content, Document, Grid, Section
from guardband._report.sources import how_to_reproduce

# The causes that concern one line. Any other is a fault in the sample, and its reason is given.
_WHY_NO_RULE = {
    "too_few_rows": "too few rows",
    "weak_model": "out of reach",
    "weak_thresholds": "out of reach",
    "heavy_unit": "too few rows",
    "large_cap": "too few rows",
    "conflict": "groups conflict",
}
_HIDDEN = (
    "Some figures are left out, as beside another line's they would reveal single rows. The "
    "certificate has them."
)
_HOW_LINES_HOLD = (
    "The targets were fixed before the rows were seen. Each is tested with an equal share of the "
    "chance of an error, so all the lines hold together."
)


def menu_document(
    lines: Sequence[Contents],
    shared: Sequence[Contents],
    source: Provenance | None,
    call: str | None,
) -> Document:
    # The strictest line with a whole rule, or else with part of one, speaks for the menu.
    whole = [cert for cert in lines if cert.certified]
    offered = whole or [cert for cert in lines if cert.rule.usable]
    main = offered[-1] if offered else lines[0]
    headline = certificate_text.headline(main)
    if offered:
        headline = (
            f"{len(offered)} of {count(len(lines), 'target')}, all together, so you may pick any. "
            f"The strictest: {headline}"
        )
    faults = [cert for cert in lines if cert.cause and cert.cause not in _WHY_NO_RULE]
    refused = faults if offered else faults or lines
    why_not = Section("Why not", "", [cert.reason for cert in refused[:1]], is_in_header=True)
    notes = Section("Notes", "Notes", _in_all(cert.notes for cert in lines))

    metric, table = _metric(main), _table(lines, main)
    choices = Choices(
        table.lines,
        table.caption,
        heading=table.lines[0][0],
        panels=list(map(_panel, lines, shared)),
        chosen=lines.index(main),
    )
    menu = Section(
        "Menu", "The menu", [_table(shared, main, is_in_text=False), choices], is_wide=True
    )
    method = certificate_text.describe_method(main)
    return Document(
        status=certificate_text.status(main),
        headline=headline,
        title=f"Menu of targets for {metric}",
        tone="good" if whole else "open",
        warnings=_in_all(cert.warnings for cert in offered),
        model=main.model,
        size=f"{sample_size(main)}.",
        summary=[why_not, menu, notes] if offered else [why_not],
        next_step=f".pick({main.requirements[0].target!r}) gives that line's certificate."
        * bool(offered),
        sections=lambda: [
            why_not,
            menu,
            notes,
            Section("Evidence", "Evidence", [certificate_text.describe_evidence(main)]),
            Section("Method", "Method", [_HOW_LINES_HOLD, *method]),
            Section("Assumes", "Assumptions", certificate_text.assumptions(main)),
            how_to_reproduce(source, main.fingerprint, call),
        ],
    )


def _table(lines: Sequence[Contents], main: Contents, *, is_in_text: bool = True) -> Grid:
    """List each target with its threshold, what that keeps, and the share that it flags."""
    asked = main.requirements[0]
    others = [name for name in main.estimates if name != asked.metric]
    wanted = dict.fromkeys([main.settings.get("maximize"), *others[:1], "flagged"])
    metrics = [str(name) for name in wanted if name in others]
    promised = f"share of {asked.among}" if asked.among else _metric(main)
    header = [
        f"{promised} {'at least' if asked.direction == '>=' else 'at most'}",
        "threshold",
        *(metric_name(name, main.terms) for name in metrics),
    ]
    rows = [[name[0].upper() + name[1:] for name in header]]
    for cert in lines:
        target, known = cert.requirements[0].target, cert.estimates
        figures = [cert.design.figure(m, known[m]) if m in known else "" for m in metrics]
        shown = percent(target) if cert.design.is_share(asked.metric) else f"{target:.12g}"
        rows.append([shown, _threshold(cert), *figures])
    caption = f"{measured(main)}: {', '.join(header[2:])}." if metrics else ""
    return Grid(rows, caption, is_in_text=is_in_text)


def _threshold(cert: Contents) -> str:
    if not cert.rule.usable:
        return _WHY_NO_RULE.get(str(cert.cause), "no rule")
    if cert.threshold is not None:
        return repr(cert.threshold)
    passed = sum(part.certified for part in cert.parts)
    return f"in {passed:,} of {count(len(cert.parts), str(cert.rule.part_noun))}"


def _panel(cert: Contents, shared: Contents) -> list[Content]:
    """Show one line: its promise, its rule, the way to pick it, its counts and its curve."""
    verdict = f"{certificate_text.status(cert)}: {certificate_text.headline(cert)}"
    if not cert.rule.usable:
        return [verdict]
    command = f"{cert.call}.save('cert.json')"
    if cert.source is not None:
        command = shlex.join([*cert.source.command, "-o", "cert.json"])
    is_hidden = any(part.certified and not part.estimates for part in shared.parts or [shared])
    return [
        verdict,
        *(f"Warning: {text}" for text in shared.warnings),
        *certificate_text.describe_rule(cert),
        Code(command),
        _HIDDEN * is_hidden,
        certificate_tables.overview(shared, f"{measured(cert)}.") if shared.parts else None,
        *tables_and_curve(shared),
    ]


def _metric(cert: Contents) -> str:
    return metric_name(cert.requirements[0].metric, cert.terms)


def _in_all(texts: Iterable[Sequence[str]]) -> list[str]:
    """Return the texts that every line has."""
    first, *others = list(texts) or [()]
    return [text for text in first if all(text in each for each in others)]
