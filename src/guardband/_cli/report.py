"""guardband report"""

import sys
from pathlib import Path

from guardband._cli import terminal
from guardband._cli.command import CERT, command
from guardband._core.options import ABOUT, OPTIONS, Options
from guardband._pipeline.certificate import load


@command(
    OPTIONS["output"].with_help("Default: standard output if redirected, else CERT.html."),
    *ABOUT,
    arguments=[CERT],
)
def report(cert: Path, options: Options) -> None:
    """Write a certificate as one self-contained HTML page.

    \b
    Example:
      guardband report cert.json -o report.html
    """
    output = options["output"]
    if output is None and sys.stdout.isatty():
        output = cert.with_suffix(".html")
    terminal.check_outputs([output], [cert])
    page = load(cert).report(output, **terminal.about(options))
    if output is None:
        terminal.say_exactly(page)
    else:
        terminal.note(f"Wrote {output}.")
