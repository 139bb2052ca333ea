"""guardband report"""

import sys
from pathlib import Path
from typing import Annotated

from guardband._cli import flags, terminal
from guardband._result import load


def report(
    cert: flags.Cert,
    output: Annotated[
        Path | None,
        flags.option(
            "--output", "-o", help="Default: standard output if redirected, else CERT.html."
        ),
    ] = None,
) -> None:
    """Write a certificate as one self-contained HTML page.

    \b
    Example:
      guardband report cert.json -o report.html
    """
    if output is None and sys.stdout.isatty():
        output = cert.with_suffix(".html")
    terminal.check_outputs([output], [cert])
    page = load(cert).report(output)
    if output is None:
        sys.stdout.buffer.write(page.encode("utf-8", "backslashreplace"))
        sys.stdout.buffer.flush()
    else:
        terminal.note(f"Wrote {output}.")
