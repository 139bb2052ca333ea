"""guardband monitor"""

import warnings
from collections.abc import Sequence
from pathlib import Path

from guardband._cli import terminal
from guardband._cli.command import CERT, FILES, command
from guardband._core import options as option_table
from guardband._core import validate
from guardband._core.atomic import write_all
from guardband._core.errors import CertificateWarning, InputError
from guardband._core.options import ABOUT, LABELLED_FILE, OPTIONS, Options
from guardband._pipeline.certificate import Certificate, load
from guardband._report.document import About
from guardband._workflows.monitor.document import monitor_document
from guardband._workflows.monitor.status import MonitorStatus


@command(
    *("state", "false_alarm", "ordered", OPTIONS["unordered"].with_help("The default.")),
    *("ids", "scores_only", "report", "verbose", *ABOUT, *LABELLED_FILE),
    *("groups", "sampled", "lowest_rate", "weights", "units", "counts", "json"),
    arguments=[CERT, FILES],
)
def monitor(cert_path: Path, names: Sequence[str], options: Options) -> int:
    """Check newly labelled rows for evidence that a promise no longer holds.

    With --state, evidence adds up from run to run: a file fed before is skipped, and of a log that
    has grown only the new rows count. The exit status is 1 once there is an alarm, and while
    there is no verdict.

    A file with no labels is checked for scores that have moved. That gives a warning, not an alarm.

    \b
    Examples:
      guardband monitor cert.json week1.csv --state watch.json
      guardband monitor cert.json by_time.csv --state watch.json --ordered
      guardband monitor cert.json log.csv --state watch.json --id transaction --report watch.html
    """
    from guardband._io.request import request_for
    from guardband._pipeline.task import task_named
    from guardband._workflows.monitor.files import after_files

    cert, state, report = load(cert_path), options["state"], options["report"]
    request = request_for(names, options, task_named(cert.task).layout, like=cert)
    terminal.check_outputs([report], [cert_path, *request.inputs], state=state)
    if options["ordered"]:
        option_table.refuse(options, ("unordered",), "with --ordered", as_flags=True)
    if options["scores_only"]:
        option_table.refuse(
            options, ("label", "sampled", "counts"), "with --scores-only", as_flags=True
        )
    with terminal.locked(state), warnings.catch_warnings():
        if not options["json"]:  # the text has the monitor's own warnings
            warnings.simplefilter("ignore", CertificateWarning)
        status = _load_or_start(cert, state, options["false_alarm"])
        status = after_files(status, request, options, terminal.note)
        texts = {} if state is None else {state: status.to_json()}
        if report is not None:
            from guardband._report import html

            texts[report] = html.write_page(
                monitor_document(status), None, About(**terminal.about(options))
            )
        write_all(texts)
    if options["json"]:
        alarms = status.alarms
        answer = {"alarm": bool(alarms), "alarms": alarms, "drift": status.has_drifted}
        terminal.say_json(answer | {"no_verdict": status.is_blind and not alarms})
    else:
        terminal.say(monitor_document(status).as_text(verbose=options["verbose"]))
    return terminal.NO if status.alarms or status.is_blind else 0


def _load_or_start(cert: Certificate, state: Path | None, false_alarm: str | None) -> MonitorStatus:
    rate = float(validate.share(false_alarm or 0.05, "--false-alarm"))
    if state is None or not state.exists():
        return MonitorStatus.start(cert, rate)
    status = MonitorStatus.load(state)
    if _promise_in(status.cert) != _promise_in(cert):
        raise InputError(f"{state} watches another certificate. Name a new state file.")
    if false_alarm is not None and rate != status.state.false_alarm:
        began = status.state.false_alarm
        raise InputError(f"{state} began with --false-alarm {began:g}. Keep that rate.")
    return status


def _promise_in(cert: Certificate) -> tuple[object, ...]:
    """Return what stays the same when a certificate is made again, perhaps by another release."""
    positive = cert.settings.get("pos_label")
    return cert.rule, cert.requirements, cert.confidence, cert.design, cert.fingerprint, positive
