"""The command line: one file for each command. It holds no statistics."""

from typing import Annotated

import typer

from guardband import __version__
from guardband._cli import apply, certify, monitor, plan, report, table
from guardband._cli.terminal import guarded

app = typer.Typer(
    name="guardband",
    add_completion=False,
    no_args_is_help=True,
    rich_markup_mode=None,
    pretty_exceptions_enable=False,
    context_settings={"help_option_names": ["-h", "--help"], "max_content_width": 100},
)
for command in (
    certify.certify,
    apply.apply,
    monitor.monitor,
    report.report,
    plan.plan,
    table.table,
):
    app.command()(guarded(command))


def _version(asked: bool) -> None:
    if asked:
        print(f"guardband {__version__}")
        raise typer.Exit


@app.callback()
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

    Exit status: 0 done; 1 not certified, infeasible or alarm; 2 bad input.
    """


def main() -> None:
    app(prog_name="guardband")
