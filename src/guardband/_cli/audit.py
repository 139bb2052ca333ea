"""guardband audit"""

import re
import warnings
from contextlib import ExitStack
from dataclasses import replace
from pathlib import Path
from typing import TYPE_CHECKING, Annotated, Any

import typer

from guardband._base import options
from guardband._base.errors import CertificateWarning, InputError
from guardband._certificate import findings
from guardband._certificate.records import Source
from guardband._certificate.rules import COMPARISONS
from guardband._cli import flags, terminal
from guardband._cli.flags import option
from guardband._data.design import Weighted
from guardband._result import Certificate, load
from guardband._tasks import audit as audits

if TYPE_CHECKING:
    from guardband._files.reader import Reader

_OLD_RULE = re.compile(r"(?P<column>.+?) *(?P<sign>[<>]=?) *(?P<threshold>[-+.\d][^<>]*)")


def audit(
    context: typer.Context,
    files: Annotated[
        list[str],
        typer.Argument(metavar="[CERT] FILE", help="Labelled rows, after a certificate if any."),
    ],
    threshold: Annotated[
        str | None, option("--threshold", metavar="SCORE", help="The threshold that is in use.")
    ] = None,
    decision: Annotated[
        str | None,
        option("--decision", metavar="COL", help="Or a column of decisions, with no scores."),
    ] = None,
    require: Annotated[
        list[str] | None,
        option("--require", "-r", metavar="TEXT", help='For a verdict, such as "recall>=0.9".'),
    ] = None,
    confidence: flags.Confidence = None,
    score: flags.Score = None,
    label: flags.Label = None,
    positive: flags.Positive = None,
    group: flags.Group = None,
    baseline: Annotated[
        str | None,
        option("--baseline", metavar="COL", help='The old decisions, or such as "old_score>=0.4".'),
    ] = None,
    margin: Annotated[
        str | None,
        option("--margin", metavar="SHARE", help="How much worse it may be: 0.02, or recall=0.02."),
    ] = None,
    report: flags.Report = None,
    json: flags.Json = False,
    lower_is_positive: flags.LowerIsPositive = False,
    sampled: flags.Sampled = None,
    prevalence: flags.Prevalence = None,
    weight: flags.Weight = None,
    unit: flags.Unit = None,
    cap: flags.Cap = None,
    missing: flags.Missing = None,
    decimal: flags.Decimal = None,
    sheet: flags.Sheet = None,
    encoding: flags.Encoding = None,
    key: flags.Key = None,
    model: flags.Model = None,
) -> None:
    """Measure a rule that is in use, with an interval for each metric.

    With requirements, or a certificate, the exit status is 0 only if these rows show that they
    hold.

    \b
    Examples:
      guardband audit labelled.csv --threshold 0.5 -r "recall>=0.9" --report audit.html
      guardband audit cert.json fresh.csv
      guardband audit labelled.csv --decision new --baseline old --margin 0.02
    """
    from guardband._cli.fresh import labelled_rows
    from guardband._files import labelled
    from guardband._files.request import request_for

    cert = None
    if threshold is None and decision is None:
        cert = _certificate_in(files)
    elif decision is not None:
        options.unused("with --decision", **{"--threshold": threshold, "--score": score or None})
    old_rule = _OLD_RULE.fullmatch(baseline or "")
    reading = dict(context.params, score=decision or score)
    if cert is not None and positive is None:
        reading["positive"] = cert.settings.get("pos_label")
    decisions = ["score"] if decision else []
    if old_rule:
        reading["baseline"] = old_rule["column"]
    else:
        decisions.append("baseline")
    names = files if cert is None else files[1:]
    request = request_for(names, reading, like=cert, decisions=decisions)
    terminal.check_outputs([report], [*files, *request.inputs])
    # The audit prints its own warnings.
    quietly = warnings.catch_warnings(action="ignore", category=CertificateWarning)
    with ExitStack() as stack, quietly:
        rule: Certificate | float | None = cert
        if cert is None:
            data, reader = labelled.read(request, stack, positive)
            rule = None if threshold is None else float(options.exact(threshold, "--threshold"))
        else:
            data, reader = labelled_rows(cert, request, stack, positive)
        columns = dict(data.others)
        if old_rule:
            limit = float(options.exact(old_rule["threshold"], "The threshold in --baseline"))
            columns["baseline"] = COMPARISONS[old_rule["sign"]](columns["baseline"], limit)
        elif baseline is not None:
            columns["baseline"] = columns["baseline"] == 1
        given: dict[str, Any] = {"sampled": sampled, "prevalence": prevalence, "cap": cap}
        found = audits.audit(
            data.y_true,
            data.y_score,
            rule,
            require=require or None,
            confidence=confidence or 0.9,  # type: ignore[arg-type]
            margin=margin,
            lower_is_positive=lower_is_positive,
            model=model,
            **given,
            **columns,
        )
        if reader is not None:
            terminal.note(*reader.notes)
            lower = lower_is_positive or (cert is not None and _is_reversed(cert))
            found = _with_what_the_file_shows(
                found, reader, lower=lower, of_decisions=bool(decision)
            )
    used = {role: tuple(own) for role, own in data.columns.items() if own}
    source = Source(tuple(names), used, terminal.command_in(context))
    found = replace(found, notes=(*data.notes, *found.notes), source=source)
    if report is not None:
        found.report(report)
    if json:
        terminal.note(*(f"Warning: {text}" for text in found.warnings))
        terminal.say_json(findings.as_values(found))
    else:
        terminal.say(found)
    raise typer.Exit(0 if found.verdict in (None, "holds") else terminal.NO)


def _is_reversed(cert: Certificate) -> bool:
    return getattr(cert.rule, "lower_is_positive", False)


def _certificate_in(files: list[str]) -> Certificate:
    if len(files) < 2 or Path(files[0]).suffix.lower() in (".csv", ".tsv", ".parquet", ".xlsx"):
        raise InputError(
            "Say which rule to audit: give --threshold, or --decision, or a certificate before the "
            "file."
        )
    return load(files[0])


def _with_what_the_file_shows(
    found: audits.Audit, reader: "Reader", *, lower: bool, of_decisions: bool
) -> audits.Audit:
    """Any sign that the labelled rows are no random sample, and the columns' own names."""
    from guardband._files import traps

    design = found.design if isinstance(found.design, Weighted) else Weighted()
    labelling = traps.Labelling.of(reader, found.counts["rows"], lower_is_positive=lower)
    effect = "the intervals would be wrong"
    if labelling and (bias := labelling.bias_in_all(design, effect, of_decisions=of_decisions)):
        raise InputError(bias)
    if design.weights or design.units:
        weights, units = (reader.columns.get(role, [None])[0] for role in ("weight", "unit"))
        found = replace(found, design=replace(design, weights=weights, units=units))
    cautions = traps.blank_scores(found.counts, reader, reader.request.positive)
    if not reader.request.sets:
        cautions += traps.unused_columns(reader, design)
    if blank := reader.without_score.total():
        found = replace(found, counts={**found.counts, "blank_scores": blank})
    return replace(found, warnings=(*cautions, *found.warnings))
