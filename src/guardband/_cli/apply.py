"""guardband apply"""

import shutil
import sys
import tempfile
from collections.abc import Iterator
from contextlib import ExitStack, contextmanager
from pathlib import Path
from typing import IO, Annotated

import typer

from guardband._base.atomic import atomic_write
from guardband._base.errors import InputError
from guardband._certificate import tiered
from guardband._certificate.deciding import usable_rule
from guardband._certificate.rules import Tiers
from guardband._cli import flags, terminal
from guardband._result import load


def apply(
    context: typer.Context,
    cert: flags.Cert,
    files: flags.Files,
    output: Annotated[
        Path | None,
        flags.option(
            "--output", "-o", help="Its ending sets the format. Default: standard output."
        ),
    ] = None,
    score: flags.Score = None,
    group: flags.Group = None,
    missing: flags.Missing = None,
    decimal: flags.Decimal = None,
    sheet: flags.Sheet = None,
    encoding: flags.Encoding = None,
) -> None:
    """Add a certified decision to every row.

    The new column holds 1 or 0, for triage reject, review or accept, or for a cascade the tier. It
    is blank where the score is, and for a group with no certified rule. Every other cell stays as
    it was.

    \b
    Examples:
      guardband apply cert.json new.csv -o decided.csv
      guardband apply cert.json "logs/*.parquet" --score p_fraud -o decided.parquet
      guardband apply cert.json scores.npy -o masks.npy
    """
    from guardband._files import deciding, labelled
    from guardband._files.reader import open_reader
    from guardband._files.request import request_for
    from guardband._files.writers import Output

    saved = load(cert)
    rule = (
        tiered.usable(saved, group)
        if isinstance(saved.rule, Tiers)
        else usable_rule(saved, group is not None or saved.rule.takes_groups)
    )
    request = request_for(files, context.params, like=saved, labelled=False)
    terminal.check_outputs([output], [cert, *request.files])
    with ExitStack() as stack:
        if labelled.are_arrays(request):
            if output is None or output.suffix != ".npy":
                raise InputError("Decisions for an array are an array. Name an .npy file with -o.")
            with atomic_write(output) as stream:
                deciding.write_array(saved, labelled.from_arrays(request, stack).y_score, stream)
            return
        reader = open_reader(request, stack)
        decider = deciding.Decider(saved, rule, reader)
        table = Output(reader.sheets, decider.added, output)
        with _whole_to_standard_output() if output is None else atomic_write(output) as target:
            table.write(target, decider)
    terminal.note(*reader.notes, *decider.notes(), *table.notes)


@contextmanager
def _whole_to_standard_output() -> Iterator[IO[bytes]]:
    """A bad cell near the end must not leave half a table in a pipe."""
    with tempfile.TemporaryFile() as draft:
        yield draft
        draft.seek(0)
        shutil.copyfileobj(draft, sys.stdout.buffer)
        sys.stdout.buffer.flush()
