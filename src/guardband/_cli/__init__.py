"""The command line: one file for each command. It holds no statistics."""

import atexit
import gc
from importlib import import_module
from typing import Any

import click

from guardband._core.version import VERSION

COMMANDS = (
    *("explore", "certify", "apply", "sql", "report"),
    *("sample", "audit", "estimate", "monitor", "plan", "table"),
)


class _LazyGroup(click.Group):
    """Loads only the command that was asked for, which starts it sooner."""

    def list_commands(self, ctx: click.Context) -> list[str]:
        return list(COMMANDS)

    def get_command(self, ctx: click.Context, cmd_name: str) -> Any:
        if cmd_name not in COMMANDS:
            return None
        return getattr(import_module(f"guardband._cli.{cmd_name}"), cmd_name)


@click.group(
    "guardband",
    cls=_LazyGroup,
    context_settings={"help_option_names": ["-h", "--help"], "max_content_width": 100},
)
@click.version_option(VERSION, message="guardband %(version)s", help="Show the version.")
def application() -> None:
    """Turn a model's scores into a decision rule with a statistical guarantee.

    \b
    Examples:
      guardband certify labelled.csv --require "precision>=0.9" -o cert.json
      guardband apply cert.json new.csv -o decided.csv

    Exit status: 0 done; 1 not certified, not shown to hold, infeasible or alarm; 2 bad input.
    """


def main() -> None:
    atexit.register(gc.freeze)  # or the exit waits for a last, needless collection
    application(prog_name="guardband", windows_expand_args=False)  # as --score takes patterns
