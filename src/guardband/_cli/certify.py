"""guardband certify"""

import shlex
from collections.abc import Callable, Sequence
from contextlib import ExitStack
from functools import partial
from pathlib import Path
from typing import TYPE_CHECKING, Any

from guardband._certificate.contents import amended
from guardband._cli import terminal
from guardband._cli.command import FILES, command, provenance
from guardband._core import options as option_table
from guardband._core import registry, validate
from guardband._core.atomic import write_all
from guardband._core.errors import InputError
from guardband._core.options import (
    EVERY_TASK,
    GRID,
    LABELLED_FILE,
    SAMPLING,
    SHOWING,
    Options,
)
from guardband._pipeline import run
from guardband._pipeline.certificate import Certificate
from guardband._pipeline.task import Task, task_named

if TYPE_CHECKING:
    from guardband._io.request import Request

# A task says which of these it takes.
_FOR_SOME_TASKS = (
    *("groups", "shared", "lower_is_positive", *SAMPLING, "counts", "costs"),
    *("method", "average", "empty", "ignore", "adaptive", "candidate", "maximize", *GRID),
    *("classes", "background", "skip_missing", "max_loss"),
    *("iou", "per_class", "overlap", "regions"),
)
CERTIFYING = (*LABELLED_FILE, "blank_is_negative", *_FOR_SOME_TASKS, *EVERY_TASK)


@command("require", "task", *CERTIFYING, "output", *SHOWING, arguments=[FILES])
def certify(names: Sequence[str], options: Options) -> int:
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
      guardband certify found.json --label truth.json --task boxes -r "recall>=0.8" --cap 20
      guardband certify maps --label masks --task regions -r "recall>=0.9" --overlap 0.1 --cap 9
    """
    if not options["require"]:
        raise InputError(
            'Say what to promise, as in --require "precision>=0.9". To see a menu of what these '
            f"rows can promise, run: guardband explore {shlex.join(names)}"
        )
    task = task_for(options)
    request = prepare(task, names, options)
    with ExitStack() as stack:
        files = task.open_files(request, options, stack)
        cert = amended(run.certify(task, files, options), source=provenance(names, files.columns))
    terminal.note(*files.remarks)
    return deliver(cert, options)


def task_for(options: Options) -> Task[Any, Any]:
    """Return the task that was named, if it takes all the options that were given."""
    name = validate.one_of(options["task"] or "binary", "--task", registry.command_line_tasks())
    task = task_named(name)
    not_taken = [option for option in (*_FOR_SOME_TASKS, "max_loss") if option not in task.options]
    option_table.refuse(options, not_taken, f"with --task {name}", as_flags=True)
    return task


def prepare(task: Task[Any, Any], names: Sequence[str], options: Options) -> "Request":
    """Find the files to read, and check that the outputs can be written."""
    from guardband._io.request import request_for

    request = request_for(names, options, task.layout)
    terminal.check_outputs([options["output"], options["report"]], request.inputs)
    return request


def deliver(cert: Certificate, options: Options) -> int:
    """Save, report and print a certificate. Return the exit status."""
    output = options["output"]
    if options["json"]:
        terminal.note(*(f"Warning: {text}" for text in cert.warnings), *cert.notes)
    makers: dict[Path | None, Callable[[], str]] = {
        output: cert.to_json,
        options["report"]: partial(cert.report, **terminal.about(options)),
    }
    texts = {path: make() for path, make in makers.items() if path is not None}
    if output is not None:
        terminal.keep_a_good_one(output, cert)
    write_all(texts)
    next_step = terminal.after_certifying(cert, output)
    terminal.say(cert.to_json() if options["json"] else terminal.text_of(cert, options, next_step))
    return 0 if cert.certified else terminal.NO
