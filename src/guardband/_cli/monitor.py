"""guardband monitor"""

import warnings
from contextlib import ExitStack
from dataclasses import replace
from pathlib import Path
from typing import TYPE_CHECKING, Annotated

import numpy as np
import typer

from guardband._base import options
from guardband._base.errors import CertificateWarning, InputError, count, show
from guardband._base.labels import truth
from guardband._certificate.deciding import usable_rule
from guardband._certificate.rules import ScoreRule, Tiers
from guardband._cli import flags, terminal
from guardband._cli.flags import option
from guardband._result import Certificate, load
from guardband._tasks.monitor import Monitor

if TYPE_CHECKING:
    from guardband._files.request import Request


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

    \b
    Examples:
      guardband monitor cert.json week1.csv --state watch.json
      guardband monitor cert.json audit_sample.xlsx --state watch.json --unordered
    """
    from guardband._files.request import request_for

    saved = load(cert)
    request = request_for(files, context.params, like=saved)
    terminal.check_outputs([state], [cert, *request.inputs])
    quietly = warnings.catch_warnings(
        action="default" if json else "ignore", category=CertificateWarning
    )
    with terminal.alone_with(state), quietly:  # the monitor prints its own warnings
        watch = _resumed(saved, state, false_alarm)
        for batch in _batches(request):
            if not isinstance(saved.rule, ScoreRule):
                _feed_system(watch, batch, positive, ordered=not unordered)
                continue
            _feed(watch, batch, positive, sampled, ordered=not unordered)
        if state is not None:
            watch.save(state)
    if json:
        terminal.say_json({"alarm": watch.alarm, "alarms": watch.alarms})
    else:
        terminal.say(watch)
    raise typer.Exit(terminal.NO if watch.alarm else 0)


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


def _feed_system(
    watch: Monitor, request: "Request", positive: str | None, *, ordered: bool
) -> None:
    """For a cascade, or for the candidate that was chosen."""
    from guardband._cli.systems import results_of
    from guardband._files import candidates
    from guardband._files.identity import Identity
    from guardband._files.reader import Block, open_reader

    cert, name = watch.certificate, next(iter(request.files))
    batch, fed = Identity(name, request.sheet, watch.batches).by_bytes()
    if batch in watch.batches:
        terminal.note(f"{name} was already fed; skipped.")
        return
    positive = positive or cert.settings.get("pos_label")  # type: ignore[assignment]
    with ExitStack() as stack:
        if isinstance(cert.rule, Tiers):
            reader = open_reader(request, stack)
            block = Block.joined(reader.blocks())
            if cert.requirements[0].metric != "agreement":  # there the last tier needs no label
                block = block.take(np.asarray((block["label"] >= 0).any(axis=1)))
            terminal.note(*reader.notes)
            watch.update(
                results_of(reader, block, positive)[fed:],
                block["score"][fed:],
                batch_id=batch,
                ordered=ordered,
            )
            return
        metric = cert.requirements[0].metric
        table = candidates.read(
            request, stack, None, positive, None if metric == "error" else metric
        )
    if str(cert.candidate) not in table.names and len(table.names) > 1:
        raise InputError(f"{name} has no results for the chosen candidate, {show(cert.candidate)}.")
    losses = table.losses[:, table.names.index(str(cert.candidate)) if len(table.names) > 1 else 0]
    terminal.note(*table.notes)
    if len(losses := losses[~np.isnan(losses)][fed:]):
        watch.update_losses(losses, batch_id=batch, ordered=ordered)


def _feed(
    watch: Monitor, request: "Request", positive: str | None, sampled: str | None, *, ordered: bool
) -> None:
    from guardband._files import labelled, traps
    from guardband._files.deciding import check_classes
    from guardband._files.identity import Identity

    cert, name = watch.certificate, next(iter(request.files))
    recorded = cert.settings.get("pos_label")
    with ExitStack() as stack:
        data, reader = labelled.read(
            request, stack, positive or recorded, cert.settings.get("ignore"), complete=False
        )
        labels, scores, others = data.y_true, data.y_score, data.others
        identity = Identity(name, request.sheet, watch.batches)
        rewritten = reader is not None and reader.sheets[0].unit != "line"
        batch, fed = identity.by_rows(labels, scores) if rewritten else identity.by_bytes()
        if batch in watch.batches:
            terminal.note(f"{name} was already fed; skipped.")
            return
        if reader is not None:
            check_classes(cert, reader)
            terminal.note(*reader.notes, *data.notes)
            lower = usable_rule(cert, cert.rule.takes_groups).lower_is_positive
            labelling = traps.Labelling.of(reader, len(labels), lower_is_positive=lower)
            if labelling and sampled is None and (bias := labelling.bias(cert)):
                terminal.note(f"Warning: {bias}")
        if not cert.rule.decides_cells and truth(recorded) is False:
            labels = ~labels  # the monitor reads labels as the certificate did
        if fed:
            terminal.note(f"Skipped the first {count(fed, 'row')} of {name}, fed before.")
            labels, scores = labels[fed:], scores[fed:]
            others = {option: values[fed:] for option, values in others.items()}
        if len(labels):
            watch.update(labels, scores, **others, sampled=sampled, batch_id=batch, ordered=ordered)
