"""The pipeline: read, check, test, explain, certify. Every certificate comes through here."""

import warnings
from contextlib import ExitStack
from typing import Any

from guardband._certificate.contents import amended
from guardband._core import options as option_table
from guardband._core.errors import CertificateWarning
from guardband._core.options import Options
from guardband._evidence.source import Inputs, Source
from guardband._pipeline import assemble, checks
from guardband._pipeline.certificate import Certificate
from guardband._pipeline.task import Task


def certify(task: Task[Any, Any], source: Source, options: Options) -> Certificate:
    source = task.arranged(source, options)
    spec = task.specify(options, source)
    with ExitStack() as stack:
        data = task.read(source, spec, stack)
        record = source.record()
        parts = [
            assemble.certificate(task.name, tested, task.explain(tested, data), data)
            for tested in task.test(spec, data)
        ]
        cert = parts[0] if parts[0].name is None else task.combine(spec, data, parts)
    cert = amended(cert, model=options["model"], notes=(*data.notes, *cert.notes))
    return checks.checked(cert, record, task)


def certify_call(task: Task[Any, Any], given: dict[str, Any]) -> Certificate:
    """Certify from the arguments of a task's public function, and record that call."""
    given = dict(given)
    data = [given.pop(name) for name in task.arguments]
    options = option_table.checked(given)
    if options["data"] is None and "data" in task.options:
        option_table.refuse(options, ["unused"], "without data=, which has the columns")
    cert = certify(task, source_for(data[0], data[1] if data[1:] else None, options), options)
    # With a frame, the arguments are the names of its columns. A None is written as it is.
    words = [
        repr(value) if value is None or options["data"] is not None else name
        for name, value in zip(task.arguments, data, strict=True)
    ]
    for text in cert.warnings:  # for a program that never prints the certificate
        warnings.warn(text, CertificateWarning, stacklevel=3)
    return amended(cert, call=option_table.python_call(task.function, words, given))


def source_for(y_true: Any, y_score: Any, options: Options) -> Source:
    if options["data"] is None:
        return Inputs.from_arguments(y_true, y_score, options)
    from guardband._io.frames import FrameSource

    return FrameSource.from_arguments(y_true, y_score, options)
