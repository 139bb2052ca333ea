"""The command line: one file for each command. It holds no statistics."""

import atexit
import gc
import sys
from collections.abc import Sequence
from importlib import import_module
from typing import Annotated

import typer

from guardband._base.version import VERSION
from guardband._cli.flags import SectionedCommand
from guardband._cli.terminal import guarded

COMMANDS = ("certify", "apply", "sample", "audit", "monitor", "report", "plan", "table")


def application(commands: Sequence[str] = COMMANDS) -> typer.Typer:
    app = typer.Typer(
        name="guardband",
        add_completion=False,
        no_args_is_help=True,
        rich_markup_mode=None,
        pretty_exceptions_enable=False,
        context_settings={"help_option_names": ["-h", "--help"], "max_content_width": 100},
    )
    app.callback()(_root)
    for name in commands:
        app.command(cls=SectionedCommand)(
            guarded(getattr(import_module(f"guardband._cli.{name}"), name))
        )
    return app


def main() -> None:
    """Loads only the command that was asked for, which starts it sooner."""
    asked = [name for name in sys.argv[1:2] if name in COMMANDS]
    atexit.register(gc.freeze)  # or the exit waits for a last, needless collection
    application(asked or COMMANDS)(prog_name="guardband")


def _version(asked: bool) -> None:
    if asked:
        print(f"guardband {VERSION}")
        raise typer.Exit


def _root(
    version: Annotated[
        bool, typer.Option("--version", callback=_version, is_eager=True, help="Show the version.")
    ] = False,
) -> None:
    """Turn a model's scores into a decision rule with a statistical guarantee.

    \b
    Examples:
      guardband certify labelled.csv --require "precision>=0.9" -o cert.json
      guardband apply cert.json new.csv -o decided.csv

    Exit status: 0 done; 1 not certified, not shown to hold, infeasible or alarm; 2 bad input.
    """
