"""guardband monitor"""

import warnings
from collections.abc import Mapping
from contextlib import ExitStack
from dataclasses import replace
from pathlib import Path
from typing import TYPE_CHECKING, Annotated, Any

import numpy as np
import typer

from guardband._base import options
from guardband._base.atomic import write_text
from guardband._base.errors import CertificateWarning, InputError, count, show
from guardband._certificate.rules import Candidate
from guardband._cli import flags, terminal
from guardband._cli.flags import option
from guardband._result import Certificate, load
from guardband._tasks.monitor import Monitor, score_batches

if TYPE_CHECKING:
    from guardband._files.labelled import Labelled
    from guardband._files.reader import Reader
    from guardband._files.request import Request

_LABELS_TO_COME = (
    "If the blank labels will be filled in later, begin a new state with --id. Otherwise a later "
    "export under another name counts these rows again."
)


def monitor(
    context: typer.Context,
    cert: flags.Cert,
    files: flags.Files,
    state: Annotated[
        Path | None, option("--state", help="Resume from this file if it exists, and save to it.")
    ] = None,
    false_alarm: Annotated[
        str | None,
        option("--false-alarm", metavar="SHARE", help="Over its whole life; 0.05 by default."),
    ] = None,
    unordered: Annotated[
        bool, option("--unordered", help="The rows are not in time order.")
    ] = False,
    id: Annotated[
        str | None,
        option("--id", metavar="COL", help="Names each row, so that it counts only once."),
    ] = None,
    scores_only: Annotated[
        bool, option("--scores-only", help="Ignore any labels, and see if the scores have moved.")
    ] = False,
    report: flags.Report = None,
    score: flags.Score = None,
    label: flags.Label = None,
    positive: flags.Positive = None,
    group: flags.Group = None,
    sampled: flags.Sampled = None,
    weight: flags.Weight = None,
    unit: flags.Unit = None,
    missing: flags.Missing = None,
    decimal: flags.Decimal = None,
    sheet: flags.Sheet = None,
    encoding: flags.Encoding = None,
    key: flags.Key = None,
    json: flags.Json = False,
) -> None:
    """Check newly labelled rows for evidence that a promise no longer holds.

    With --state, evidence adds up from run to run: a file fed before is skipped, and of a log that
    has grown only the new rows count. The exit status is 1 once there is an alarm.

    A file with no labels is checked for scores that have moved. That gives a warning, not an alarm.

    \b
    Examples:
      guardband monitor cert.json week1.csv --state watch.json
      guardband monitor cert.json audit_sample.xlsx --state watch.json --unordered
      guardband monitor cert.json log.csv --state watch.json --id transaction --report watch.html
    """
    from guardband._files.request import request_for

    saved = load(cert)
    request = request_for(files, context.params, like=saved)
    terminal.check_outputs([state, report], [cert, *request.inputs])
    if scores_only:
        options.unused("with --scores-only", **{"--label": label or None, "--sampled": sampled})
        request = _without_labels(request)
    quietly = warnings.catch_warnings(
        action="default" if json else "ignore", category=CertificateWarning
    )
    with terminal.alone_with(state), quietly:  # the monitor prints its own warnings
        watch = _resumed(saved, state, false_alarm)
        for batch in _batches(request):
            if scores_only:
                _feed_scores(watch, batch)
            elif isinstance(saved.rule, Candidate):
                options.unused("for a chosen candidate", **{"--id": id})
                _feed_losses(watch, batch, positive, ordered=not unordered)
            else:
                _feed_what_it_has(watch, batch, positive, sampled, ordered=not unordered)
        page = None if report is None else watch.report()
        if state is not None:
            watch.save(state)
    if report is not None and page is not None:
        write_text(report, page)
    if json:
        terminal.say_json({"alarm": watch.alarm, "alarms": watch.alarms, "drift": watch.drift})
    else:
        terminal.say(watch)
    raise typer.Exit(terminal.NO if watch.alarm else 0)


def _without_labels(request: "Request") -> "Request":
    return replace(request, labelled=False, named={**request.named, "weight": []})


def _batches(request: "Request") -> list["Request"]:
    """Each file is a batch, unless two hold the scores and the labels of the same rows."""
    from guardband._files import joining, labelled
    from guardband._files.opening import open_sheets

    names = list(request.files)
    if labelled.are_arrays(request):
        if not names[0].lower().endswith(".npz"):
            return [request]
    elif len(names) > 1 and all(Path(name).is_file() for name in names):
        with ExitStack() as stack:
            # Two days' batches may well be equal, so they get only a warning.
            sheets = open_sheets(request, stack, skip_copies=False)
        if joining.are_a_pair(sheets, request):
            return [request]
        names = [sheet.name for sheet in sheets if sheet.has_rows]
    terminal.note(*request.notes)
    return [replace(request, files={name: request.files[name]}, notes=()) for name in names]


def _resumed(cert: Certificate, state: Path | None, false_alarm: str | None) -> Monitor:
    rate = float(options.share(false_alarm or 0.05, "--false-alarm"))
    if state is None or not state.exists():
        return Monitor(cert, false_alarm=rate)
    watch = Monitor.load(state)
    if _promise_of(watch.certificate) != _promise_of(cert):
        raise InputError(f"{state} watches another certificate. Name a new state file.")
    if false_alarm is not None and rate != watch.false_alarm:
        raise InputError(f"{state} began with --false-alarm {watch.false_alarm:g}. Keep that rate.")
    return watch


def _promise_of(cert: Certificate) -> tuple[object, ...]:
    """What stays the same when a certificate is made again, perhaps by another release."""
    positive = cert.settings.get("pos_label")
    return cert.rule, cert.requirements, cert.confidence, cert.design, cert.fingerprint, positive


def _feed_losses(
    watch: Monitor, request: "Request", positive: str | None, *, ordered: bool
) -> None:
    """For the candidate that was chosen."""
    from guardband._files import candidates
    from guardband._files.identity import Identity

    cert, name = watch.certificate, next(iter(request.files))
    batch, fed = Identity(name, request.sheet, watch.batches).by_bytes()
    if batch in watch.batches:
        terminal.note(f"{name} was already fed; skipped.")
        return
    positive = positive or cert.settings.get("pos_label")  # type: ignore[assignment]
    metric = cert.requirements[0].metric
    with ExitStack() as stack:
        loss = None if metric == "error" else metric
        table = candidates.read(request, stack, None, positive, loss)
    if str(cert.candidate) not in table.names and len(table.names) > 1:
        raise InputError(f"{name} has no results for the chosen candidate, {show(cert.candidate)}.")
    losses = table.losses[:, table.names.index(str(cert.candidate)) if len(table.names) > 1 else 0]
    terminal.note(*table.notes)
    if len(losses := losses[~np.isnan(losses)][fed:]):
        watch.update_losses(losses, batch_id=batch, ordered=ordered)


def _feed_what_it_has(
    watch: Monitor, request: "Request", positive: str | None, sampled: str | None, *, ordered: bool
) -> None:
    from guardband._files.names import NoLabelError

    try:
        _feed_labels(watch, request, positive, sampled, ordered=ordered)
    except NoLabelError as error:
        name = next(iter(request.files))
        if name == "-" or positive is not None or sampled is not None:
            raise InputError(f"{error} If it has no labels, add --scores-only.") from None
        terminal.note(f"{name} has no labels, so only its scores were checked.")
        _feed_scores(watch, _without_labels(request))


def _feed_labels(
    watch: Monitor, request: "Request", positive: str | None, sampled: str | None, *, ordered: bool
) -> None:
    from guardband._cli.fresh import labelled_rows
    from guardband._files import traps

    cert = watch.certificate
    with ExitStack() as stack:
        data, reader = labelled_rows(cert, request, stack, positive)
        if (new := _not_yet_fed(data, reader, request, watch.batches)) is None:
            return
        if reader is not None and sampled is None:
            lower = getattr(cert.rule, "lower_is_positive", False)
            labelling = traps.Labelling.of(reader, len(data.y_true), lower_is_positive=lower)
            if labelling and (bias := labelling.bias(cert)):
                terminal.note(f"Warning: {bias}")
        if (
            reader is not None
            and "ids" not in new
            and reader.left_out > reader.without_score.total()
        ):
            terminal.note(_LABELS_TO_COME)
        watch.update(**new, sampled=sampled, ordered=ordered)


def _feed_scores(watch: Monitor, request: "Request") -> None:
    from guardband._files import labelled
    from guardband._files.deciding import check_classes

    with ExitStack() as stack:
        data, reader = labelled.scores_alone(request, stack)
        if reader is not None and not request.tiers:
            check_classes(watch.certificate, reader)
        if (new := _not_yet_fed(data, reader, request, score_batches(watch))) is not None:
            watch.update_scores(**new)


def _not_yet_fed(
    data: "Labelled", reader: "Reader | None", request: "Request", batches: Mapping[str, int]
) -> dict[str, Any] | None:
    """The arguments that feed a file's new rows, if it has any. Ids settle that by themselves."""
    from guardband._files.identity import Identity

    name = next(iter(request.files))
    columns = {"y_score": data.y_score, **data.others}
    if data.y_true is not None:
        columns["y_true"] = data.y_true
    batch, fed = None, 0
    identity = Identity(name, request.sheet, batches)
    if "ids" in columns:
        identity.check_never_fed()
    elif reader is not None and reader.sheets[0].unit != "line":  # it is rewritten as it grows
        batch, fed = identity.by_rows(data.y_true, data.y_score)
    else:
        batch, fed = identity.by_bytes()
    if batch in batches:
        terminal.note(f"{name} was already fed; skipped.")
        return None
    terminal.note(*(reader.notes if reader else ()), *data.notes)
    if fed:
        terminal.note(f"Skipped the first {count(fed, 'row')} of {name}, fed before.")
        columns = {option: values[fed:] for option, values in columns.items()}
    return {**columns, "batch_id": batch} if len(columns["y_score"]) else None
