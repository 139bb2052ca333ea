"""guardband apply"""

import shutil
import sys
import tempfile
from collections.abc import Iterator, Sequence
from contextlib import ExitStack, contextmanager
from pathlib import Path
from typing import IO

from guardband._certificate.contents import usable_rule
from guardband._cli import terminal
from guardband._cli.command import CERT, FILES, command
from guardband._core.atomic import atomic_write
from guardband._core.errors import InputError
from guardband._core.options import FILE_FORMAT, OPTIONS, Options
from guardband._pipeline.certificate import load
from guardband._pipeline.task import task_named


@command(
    OPTIONS["output"].with_help("Its ending sets the format. Default: standard output."),
    *("score", "groups", *FILE_FORMAT),
    arguments=[CERT, FILES],
)
def apply(cert_path: Path, names: Sequence[str], options: Options) -> None:
    """Add a certified decision to every row.

    The new column holds 1 or 0, for triage reject, review or accept, or for a cascade the tier. It
    is blank where the score is, and for a group with no certified rule. Every other cell stays as
    it was. For a list of scores, it holds a list of decisions.

    \b
    Examples:
      guardband apply cert.json new.csv -o decided.csv
      guardband apply cert.json "logs/*.parquet" --score p_fraud -o decided.parquet
      guardband apply cert.json scores.npy -o masks.npy
      guardband apply cert.json score_maps -o masks
    """
    from guardband._io.files import FileSource
    from guardband._io.request import request_for
    from guardband._io.writers import TableWriter
    from guardband._workflows.apply import TableDecider, write_array, write_folder

    cert, output = load(cert_path), options["output"]
    has_groups = options["groups"] is not None or cert.rule.takes_groups  # it knows their column
    usable_rule(cert).check_applies(has_groups=has_groups)
    request = request_for(names, options, task_named(cert.task).layout, like=cert, labelled=False)
    is_folder = Path(next(iter(request.files))).is_dir()
    if is_folder and request.layout.has_boxes:
        raise InputError("Give a COCO results file, or give the detector the threshold itself.")
    if is_folder and not request.layout.has_sets:
        raise InputError(f"{names[0]} holds images or arrays, and this rule is not for masks.")
    if is_folder and (output is None or output.exists() or output.suffix == ".npy"):
        raise InputError("Decisions for a folder are a folder of masks. Name a new one with -o.")
    terminal.check_outputs([output], [cert_path, *request.files])
    with ExitStack() as stack:
        files = FileSource(request, stack)
        if is_folder:
            inputs = files.load()
            terminal.note(*write_folder(cert, inputs.y_score, inputs.columns.get("groups"), output))
            return
        if files.are_arrays:
            if output is None or output.suffix != ".npy":
                raise InputError("Decisions for an array are an array. Name an .npy file with -o.")
            with atomic_write(output) as stream:
                inputs = files.load()
                write_array(cert, inputs.y_score, inputs.columns.get("groups"), stream)
            return
        decider = TableDecider(cert, files.reader)
        writer = TableWriter(decider.sheets, decider.added, output)
        with _buffered_standard_output() if output is None else atomic_write(output) as target:
            writer.write(target, decider)
    terminal.note(*files.remarks, *decider.notes(), *writer.notes)


@contextmanager
def _buffered_standard_output() -> Iterator[IO[bytes]]:
    """Hold the output back, so that a bad cell near the end leaves no half table in a pipe."""
    with tempfile.TemporaryFile() as draft:
        yield draft
        draft.seek(0)
        shutil.copyfileobj(draft, sys.stdout.buffer)
        sys.stdout.buffer.flush()
