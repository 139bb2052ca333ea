"""The pipeline: read, check, test, explain, certify. Every certificate comes through here."""

import warnings
from collections.abc import Iterable, Mapping
from contextlib import ExitStack
from typing import Any

from guardband._certificate.contents import amended
from guardband._core import options as option_table
from guardband._core.errors import CertificateWarning
from guardband._core.options import Options
from guardband._evidence.evidence import CheckedInput
from guardband._evidence.sample_record import SampleRecord
from guardband._evidence.source import Inputs, Source
from guardband._methods.spec import Spec
from guardband._pipeline import assemble, checks
from guardband._pipeline.certificate import Certificate
from guardband._pipeline.task import Task, Tested


def certify(task: Task[Any, Any], source: Source, options: Options) -> Certificate:
    source = task.arranged(source, options)
    spec = task.specify(options, source)
    with ExitStack() as stack:
        data = task.read(source, spec, stack)
        return conclude(task, spec, data, source.record(), task.test(spec, data))


def conclude(
    task: Task[Any, Any],
    spec: Spec,
    data: CheckedInput,
    record: SampleRecord,
    results: Iterable[Tested],
) -> Certificate:
    """Explain the results, join them into one certificate, and check its sample."""
    parts = [
        assemble.certificate(task.name, tested, task.explain(tested, data), data)
        for tested in results
    ]
    cert = parts[0] if parts[0].name is None else task.combine(spec, data, parts)
    cert = amended(cert, model=spec.options["model"], notes=(*data.notes, *cert.notes))
    return checks.checked(cert, record, task)


def certify_call(task: Task[Any, Any], given: dict[str, Any]) -> Certificate:
    """Certify from the arguments of a task's public function, and record that call."""
    given = dict(given)
    data = {name: given.pop(name) for name in task.arguments}
    source, options, words = read_call(task, data, given)
    cert = certify(task, source, options)
    for text in cert.warnings:  # for a program that never prints the certificate
        warnings.warn(text, CertificateWarning, stacklevel=3)
    return amended(cert, call=option_table.python_call(task.function, words, given))


def read_call(
    task: Task[Any, Any], data: Mapping[str, Any], given: Options
) -> tuple[Source, Options, list[str]]:
    """Return a call's rows, its checked options, and the words that stand for its data."""
    options = option_table.checked(given)
    if options["data"] is None and "data" in task.options:
        option_table.refuse(options, ["unused"], "without data=, which has the columns")
    # With a frame, the arguments are the names of its columns. A None is written as it is.
    words = [
        repr(value) if value is None or options["data"] is not None else name
        for name, value in data.items()
    ]
    y_true, *y_score = data.values()
    return source_for(y_true, y_score[0] if y_score else None, options), options, words


def source_for(y_true: Any, y_score: Any, options: Options) -> Source:
    if options["data"] is None:
        return Inputs.from_arguments(y_true, y_score, options)
    from guardband._io.frames import FrameSource

    return FrameSource.from_arguments(y_true, y_score, options)
