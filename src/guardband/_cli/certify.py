"""guardband certify"""

import warnings
from contextlib import ExitStack
from dataclasses import replace
from functools import partial
from pathlib import Path
from typing import TYPE_CHECKING, Annotated, Any

import typer

from guardband._base import options
from guardband._base.atomic import write_all
from guardband._base.errors import CertificateWarning, InputError
from guardband._certificate.records import Source
from guardband._certificate.rules import ScoreRule
from guardband._cli import flags, terminal
from guardband._cli.flags import option
from guardband._data.columns import checked_columns
from guardband._data.design import Weighted
from guardband._result import Certificate, withheld
from guardband._tasks import binary, triage
from guardband._tasks.declared import Declared

if TYPE_CHECKING:
    from guardband._files.reader import Reader
    from guardband._files.request import Request

_GRID = ("maximize", "thresholds", "fwer", "starts", "bound")
# The flags that each task takes, beside those that all do.
_DESIGN = ("sampled", "prevalence", "weight", "unit", "cap")
_TAKES = {
    "binary": (*_GRID, *_DESIGN, "group", "shared", "costs"),
    "multilabel": (*_GRID, "method", "average", "empty", "cap", "ignore"),
    "selective": (*_DESIGN, "group"),
    "cascade": ("costs", "fwer"),
    "choose": ("costs", "cap", "candidate", "fwer", "bound"),
    "triage": _DESIGN,
}


def certify(
    context: typer.Context,
    files: flags.Files,
    require: flags.Require,
    confidence: flags.Confidence = None,
    task: Annotated[
        str,
        option(
            "--task",
            metavar="TASK",
            help="binary (default), multilabel, selective, triage, cascade or choose.",
        ),
    ] = "binary",
    score: flags.Score = None,
    label: flags.Label = None,
    positive: flags.Positive = None,
    group: flags.Group = None,
    shared: Annotated[
        bool | None,
        option("--shared", section=flags.TASKS, help="One threshold that holds in every group."),
    ] = None,
    output: Annotated[Path | None, option("--output", "-o", help="Save the certificate.")] = None,
    report: flags.Report = None,
    json: flags.Json = False,
    maximize: Annotated[
        str | None,
        option(
            "--maximize",
            metavar="METRIC",
            section=flags.METHOD,
            help="What to choose the threshold by.",
        ),
    ] = None,
    thresholds: Annotated[
        str | None,
        option(
            "--thresholds",
            metavar="LIST",
            section=flags.METHOD,
            help="Test only these, as in 0.5,0.7.",
        ),
    ] = None,
    fwer: Annotated[
        str | None,
        option(
            "--fwer",
            metavar="NAME",
            section=flags.METHOD,
            help="holm, bonferroni or fixed_sequence.",
        ),
    ] = None,
    starts: Annotated[
        int | None,
        option(
            "--starts",
            metavar="N",
            section=flags.METHOD,
            help="How many starts a fixed sequence has.",
        ),
    ] = None,
    bound: Annotated[
        str | None,
        option(
            "--bound",
            metavar="NAME",
            section=flags.METHOD,
            help="dirichlet, wsr, hoeffding, bernstein, hoeffding_bentkus or binomial.",
        ),
    ] = None,
    method: Annotated[
        str | None,
        option(
            "--method", metavar="NAME", section=flags.TASKS, help="Multilabel: rcps, crc or ltt."
        ),
    ] = None,
    average: Annotated[
        str | None,
        option(
            "--average",
            metavar="HOW",
            section=flags.TASKS,
            help="Multilabel: row, pooled or label.",
        ),
    ] = None,
    empty: Annotated[
        str | None,
        option(
            "--empty", metavar="HOW", section=flags.TASKS, help="Multilabel: skip, perfect or zero."
        ),
    ] = None,
    ignore: Annotated[
        float | None,
        option(
            "--ignore",
            metavar="VALUE",
            section=flags.TASKS,
            help="Multilabel: marks unlabelled cells.",
        ),
    ] = None,
    sampled: flags.Sampled = None,
    prevalence: flags.Prevalence = None,
    weight: flags.Weight = None,
    unit: flags.Unit = None,
    cap: flags.Cap = None,
    costs: Annotated[
        str | None,
        option(
            "--costs",
            metavar="LIST",
            section=flags.TASKS,
            help="Such as miss=50,false_alarm=1. For tiers or candidates, 1,9,50 or 'cost_*'.",
        ),
    ] = None,
    candidate: Annotated[
        str | None,
        option(
            "--candidate",
            metavar="COL",
            section=flags.TASKS,
            help="Choose: names each row's model or prompt.",
        ),
    ] = None,
    lower_is_positive: flags.LowerIsPositive = False,
    attempts: flags.Attempts = 1,
    blank_is_negative: Annotated[
        bool,
        option(
            "--blank-is-negative",
            section=flags.READING,
            help="A row with no score counts, and is never flagged.",
        ),
    ] = False,
    missing: flags.Missing = None,
    decimal: flags.Decimal = None,
    sheet: flags.Sheet = None,
    encoding: flags.Encoding = None,
    key: flags.Key = None,
    model: flags.Model = None,
    seed: flags.Seed = 0,
) -> None:
    """Find a threshold that meets the requirements on new data.

    The rows must be labelled, independent, like those the rule will meet, and unseen by the model.

    \b
    Examples:
      guardband certify labelled.csv --require "precision>=0.9" -o cert.json --report report.html
      guardband certify export.xlsx -r "recall>=95%" --score Risk --label Outcome --positive fraud
      guardband certify "logs/*.parquet" -r "fpr<=1%" --group country
      guardband certify labelled.csv --task triage -r "precision>=0.9" -r "npv>=0.95"
      guardband certify answers.jsonl --task selective -r "accuracy>=0.97"
      guardband certify tiers.csv --task cascade -r "accuracy>=0.85" --costs 1,9,50
      guardband certify results.csv --task choose -r "accuracy>=0.85" --costs small=1,large=8
      guardband certify tags.npz --task multilabel -r "recall>=0.9"
    """
    from guardband._files.request import ROLES, request_for

    takes = _TAKES[options.one_of(task, "--task", _TAKES)]
    others = {name for own in _TAKES.values() for name in own} - set(takes)
    options.unused(f"with --task {task}", **{f"--{n}": context.params[n] for n in sorted(others)})
    given = {name: context.params[name] for name in (*takes, "confidence") if name not in ROLES}
    if cap is not None and cap.is_integer():
        given["cap"] = int(cap)
    if thresholds is not None:
        given["thresholds"] = [
            float(options.exact(t, "Each threshold")) for t in thresholds.split(",")
        ]
    asked = {key: value for key, value in given.items() if value is not None}
    asked |= {"seed": seed, "attempts": attempts, "lower_is_positive": lower_is_positive}
    several = task in ("multilabel", "selective", "cascade")
    reading = dict(context.params)
    if task == "cascade" and costs is not None and "*" in costs:
        reading["cost"] = asked.pop("costs")
    request = request_for(
        files, reading, several=several, sets=task == "multilabel", tiers=task == "cascade"
    )
    terminal.check_outputs([output, report], request.inputs)
    # The certificate prints its own warnings.
    with (
        ExitStack() as stack,
        warnings.catch_warnings(action="ignore", category=CertificateWarning),
    ):
        if task in ("cascade", "choose"):
            from guardband._cli import systems

            asked["model"] = model
            compare = systems.cascade if task == "cascade" else systems.choose
            cert, columns, reader = compare(request, require, positive, asked, stack)
        else:
            run = _by_rows if several else _by_counts
            cert, columns, reader = run(task, request, require, positive, model, asked, stack)
        if reader is not None:
            terminal.note(*reader.notes)
            cert = _with_what_the_file_shows(cert, reader, positive)
    if (blank_is_negative or unit is not None) and isinstance(cert.rule, ScoreRule):
        cert = _with_blanks_negative(cert)
    if json:
        terminal.note(*(f"Warning: {text}" for text in cert.warnings), *cert.notes)
    used = {role: tuple(own) for role, own in columns.items() if own}
    cert = replace(cert, source=Source(tuple(files), used, terminal.command_in(context)))
    makers = {output: cert.to_json, report: cert.report}
    texts = {path: make() for path, make in makers.items() if path is not None}
    if output is not None:
        terminal.keep_a_good_one(output, cert)
    write_all(texts)
    terminal.say(cert.to_json() if json else cert)
    raise typer.Exit(0 if cert.certified else terminal.NO)


def _by_counts(
    task: str,
    request: "Request",
    require: list[str],
    positive: str | None,
    model: str | None,
    asked: dict[str, Any],
    stack: ExitStack,
) -> tuple[Certificate, dict[str, list[str]], "Reader | None"]:
    """The tasks that need only counts by score, and so run on files of any size."""
    from guardband._files import labelled
    from guardband._files.counting import count_files
    from guardband._files.reader import open_reader

    lower, reader, others = asked["lower_is_positive"], None, {}
    if labelled.are_arrays(request):
        data = labelled.from_arrays(request, stack)
        if getattr(data.y_score, "ndim", 3) > 2 or data.y_score.shape[1:] > (2,):
            raise InputError("Each row has many scores. Use --task multilabel or --task selective.")
        rows = checked_columns(data.y_true, data.y_score, positive, sampled="sampled" in asked)
        count, columns = rows.counted, data.columns
    elif request.named["weight"] or request.named["unit"]:
        data, reader = labelled.read(request, stack, positive)
        rows = checked_columns(data.y_true, data.y_score, None, **data.others)
        record = replace(rows.record, settings=data.settings, notes=data.notes)
        count = replace(rows, record=record).counted
        columns = data.columns
        others = data.others
    else:
        reader = open_reader(request, stack)
        count = partial(count_files, reader, positive, stack)
        columns = reader.columns
    design = Declared.among(asked | others).design(columns)
    usual = asked.get("confidence", 0.9), asked["seed"], asked["attempts"]
    if task == "triage":
        sides = triage.sides_of(require, *usual, design, lower)
        return (
            triage.answer(sides, count(), options.model_name(model), triage.cap_in(require)),
            columns,
            reader,
        )
    testing = (asked.get(name) for name in ("thresholds", "fwer", "starts", "bound"))
    grid = binary.grid_of(*testing, lower_is_positive=lower)
    question = binary.question_of(
        require,
        usual[0],
        asked.get("maximize"),
        *usual[1:],
        grid,
        design,
        asked.get("costs"),
        lower,
    )
    cert = binary.answer(question, count(), options.model_name(model), shared="shared" in asked)
    return cert, columns, reader


def _by_rows(
    task: str,
    request: "Request",
    require: list[str],
    positive: str | None,
    model: str | None,
    asked: dict[str, Any],
    stack: ExitStack,
) -> tuple[Certificate, dict[str, list[str]], "Reader | None"]:
    from guardband._files import labelled
    from guardband._tasks.multilabel import certify_multilabel
    from guardband._tasks.selective import certify_selective

    data, reader = labelled.read(request, stack, positive, asked.get("ignore"))
    if task == "multilabel" and reader is not None and len(data.columns["score"]) == 1:
        raise InputError("Name a score column for each label, as in --score 'score_*'.")
    function: Any = certify_multilabel if task == "multilabel" else certify_selective
    cert = function(data.y_true, data.y_score, require, model=model, **asked, **data.others)
    cert = replace(cert, settings={**cert.settings, **data.settings}, notes=cert.notes + data.notes)
    if isinstance(cert.design, Weighted):
        cert = replace(cert, design=Declared.among(asked | data.others).design(data.columns))
    return cert, data.columns, reader


def _with_what_the_file_shows(
    cert: Certificate, reader: "Reader", positive: str | None
) -> Certificate:
    """The rows that were left out, and any sign that the others are no random sample."""
    from guardband._files import traps

    counts = {**cert.counts, "left_out": reader.left_out}
    if blank := reader.without_score.total():
        counts["blank_scores"] = blank
    found = traps.blank_scores(cert.counts, reader, positive)
    if not cert.rule.decides_cells:
        found += traps.unused_columns(reader, cert.design)
    lower = isinstance(cert.rule, ScoreRule) and cert.rule.lower_is_positive
    labelling = traps.Labelling.of(reader, cert.counts["rows"], lower_is_positive=lower)
    if labelling and (bias := labelling.bias(cert)):
        cert = withheld(cert, "biased_labels", bias)
    elif labelling and cert.rule.usable:
        effect = "though the promise stands, the table and the other metrics' estimates are wrong"
        found += filter(None, [labelling.bias_in_all(cert.design, effect)])
    return replace(cert, counts=counts, warnings=(*found, *cert.warnings))


def _with_blanks_negative(cert: Certificate) -> Certificate:
    """The rule must treat a blank as the rows that certified it did."""
    assert isinstance(cert.rule, ScoreRule)
    parts = tuple(map(_with_blanks_negative, cert.parts))
    return replace(cert, rule=replace(cert.rule, blank_is_negative=True), parts=parts)
