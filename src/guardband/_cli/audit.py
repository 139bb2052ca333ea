"""guardband audit"""

import re
from collections.abc import Sequence
from contextlib import ExitStack
from dataclasses import replace
from pathlib import Path

import click

from guardband._cli import terminal
from guardband._cli.command import command, provenance
from guardband._core import options as option_table
from guardband._core import validate
from guardband._core.errors import InputError
from guardband._core.options import LABELLED_FILE, OPTIONS, SAMPLING, SHOWING, Options
from guardband._core.scale import COMPARISONS
from guardband._evidence.source import Inputs
from guardband._pipeline.certificate import Certificate, load
from guardband._pipeline.task import task_named
from guardband._workflows.audit.api import run_audit
from guardband._workflows.audit.result import json_values

_OLD_RULE = re.compile(r"(?P<column>.+?) *(?P<sign>[<>]=?) *(?P<threshold>[-+.\d][^<>]*)")


@command(
    *("threshold", "decision", OPTIONS["require"].with_help('For a verdict, as "recall>=0.9".')),
    *("confidence", *LABELLED_FILE, "groups", "baseline", "margin", *SHOWING),
    *("lower_is_positive", *SAMPLING, "counts", "model"),
    arguments=[click.Argument(["files"], metavar="[CERT] FILE...", nargs=-1, required=True)],
)
def audit(given: Sequence[str], options: Options) -> int:
    """Measure a rule that is in use, with an interval for each metric.

    With requirements, or a certificate, the exit status is 0 only if these rows show that they
    hold.

    \b
    Examples:
      guardband audit labelled.csv --threshold 0.5 -r "recall>=0.9" --report audit.html
      guardband audit cert.json fresh.csv
      guardband audit labelled.csv --decision new --baseline old --margin 0.02
    """
    from guardband._io.request import request_for

    cert, reading, decisions = None, dict(options), []
    rule: Certificate | float | None = None
    if options["decision"] is not None:
        option_table.refuse(options, ("threshold", "score"), "with --decision", as_flags=True)
        reading["score"], decisions = options["decision"], ["score"]
    elif options["threshold"] is not None:
        rule = float(validate.exact(options["threshold"], "--threshold"))
    else:
        rule = cert = _certificate_in(given)
    if old_rule := _OLD_RULE.fullmatch(options["baseline"] or ""):
        reading["baseline"] = old_rule["column"]
    else:
        decisions.append("baseline")
    task, names = task_named(cert.task if cert else "binary"), given[1:] if cert else given
    request = request_for(names, reading, task.layout, like=cert, decisions=decisions)
    terminal.check_outputs([options["report"]], [*given, *request.inputs])
    with ExitStack() as stack:
        files = task.open_files(request, options, stack, cert)
        read = files.read
        files.read = lambda source: _with_baseline_decided(read(source), old_rule)
        found = replace(run_audit(files, rule, options), source=provenance(names, files.columns))
    terminal.note(*files.remarks)
    if options["report"] is not None:
        found.report(options["report"], **terminal.about(options))
    if options["json"]:
        terminal.note(*(f"Warning: {text}" for text in found.warnings))
        terminal.say_json(json_values(found))
    else:
        terminal.say(terminal.text_of(found, options))
    return 0 if found.verdict in (None, "holds") else terminal.NO


def _with_baseline_decided(inputs: Inputs, old_rule: re.Match[str] | None) -> Inputs:
    if (column := inputs.columns.get("baseline")) is None:
        return inputs
    flagged = column == 1
    if old_rule:
        threshold = float(validate.exact(old_rule["threshold"], "The threshold in --baseline"))
        flagged = COMPARISONS[old_rule["sign"]](column, threshold)
    return replace(inputs, columns={**inputs.columns, "baseline": flagged})


def _certificate_in(files: Sequence[str]) -> Certificate:
    if len(files) < 2 or Path(files[0]).suffix.lower() in (".csv", ".tsv", ".parquet", ".xlsx"):
        raise InputError(
            "Say which rule to audit: give --threshold, or --decision, or a certificate before the "
            "file."
        )
    return load(files[0])
