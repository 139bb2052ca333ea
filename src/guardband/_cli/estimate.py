"""guardband estimate"""

from collections.abc import Sequence
from contextlib import ExitStack
from dataclasses import replace

import click

from guardband._cli import terminal
from guardband._cli.command import command, provenance
from guardband._core import options as option_table
from guardband._core.errors import InputError, count, listing
from guardband._core.options import FILE_FORMAT, OPTIONS, Options
from guardband._workflows.estimate.api import run_estimate
from guardband._workflows.estimate.inputs import COLUMNS

_HELP = {
    "require": 'For a verdict, as "rate>=0.9".',
    "pos_label": "The label that passes. All others fail.",
    "baseline": "The human labels of another system, on the same questions.",
    "margin": "How much lower it may be, as 0.02. Below 0 asks for a gain.",
    "budget": "With no labels yet, how many rows to put on a sheet.",
    "output": "Where to write that sheet, as CSV or xlsx.",
    "labels": "That sheet, filled in.",
    "sampled": 'Such as "1% of judge >= 4, 10% of the rest", or a column of chances.',
    "units": "Each row's question, where each was run several times.",
}
_NAMES = (
    *("human", "judge", "require", "confidence", "scale", "pos_label", "groups", "baseline"),
    *("baseline_judge", "margin", "budget", "output", "labels", *option_table.SHOWING, "sampled"),
    *("lowest_rate", "units", "unused", *FILE_FORMAT, "seed", "model"),
)


@command(
    *(OPTIONS[name].with_help(_HELP[name]) if name in _HELP else name for name in _NAMES),
    arguments=[click.Argument(["files"], metavar="FILE...", nargs=-1, required=True)],
)
def estimate(files: Sequence[str], options: Options) -> int:
    """Find the true pass rate from a judge and a few human labels.

    FILE is CSV, TSV, Parquet, Feather, JSON Lines or a workbook. With requirements, the exit
    status is 0 only if these rows show that they hold.

    \b
    Examples:
      guardband estimate evals.jsonl --human review.passed --judge grade.score -r "rate>=0.9"
      guardband estimate evals.csv --judge gpt --budget 300 -o sheet.csv
      guardband estimate evals.csv --judge gpt --labels sheet.csv
    """
    from guardband._io import names
    from guardband._io.request import request_for
    from guardband._workflows.estimate.files import Table

    request = request_for(files, options)
    given = {name: options[name] for name in COLUMNS if options[name] is not None}
    named = {name: [each] if isinstance(each, str) else each for name, each in given.items()}
    request = replace(request, named=named)
    sheets = options["labels"] or []
    terminal.check_outputs([options["report"], options["output"]], [*request.files, *sheets])
    with ExitStack() as stack:
        table = Table.read(request, stack)
        is_for_a_sheet = options["budget"] is not None or options["output"] is not None
        if is_for_a_sheet or sheets:
            option_table.refuse(options, ("sampled", "chances"), "with a sheet", as_flags=True)
            if table.has_labels:
                raise InputError("These rows have human labels already, so they take no sheet.")
        if is_for_a_sheet:
            if options["budget"] is None or options["output"] is None:
                raise InputError("To write a sheet, give both --budget N and --output FILE.")
            option_table.refuse(
                options, ("labels", "report", "json"), "with --budget", as_flags=True
            )
            rows = table.write_sheet(options["output"], options["budget"], options["seed"])
            terminal.say(
                f"Wrote {count(rows, 'row')} to {options['output']}. Label them from the top, then "
                f"run this again with --labels {options['output']} in place of --budget and -o."
            )
            return terminal.NO if options["require"] or options["margin"] else 0
        if sheets:
            table.read_labels(sheets, options["seed"])
        elif "human" not in table.values:
            ask = names.ask_for_column(table.sheets[0], "--human")
            raise InputError(
                f"Say which column has the human labels. {ask} If there are none yet, write a "
                "sheet to label with --budget N --output FILE."
            )
        found = run_estimate({**options, **table.values}, table.unused_columns())
    columns = {OPTIONS[option].flag[2:]: named for option, named in table.names.items()}
    used = "; ".join(f"{role}: {listing(named)}" for role, named in columns.items())
    terminal.note(*request.notes, *table.sheets[0].notes, f"Columns used are {used}.")
    found = replace(found, source=provenance(files, columns))
    if options["report"] is not None:
        found.report(options["report"], **terminal.about(options))
    if options["json"]:
        terminal.say_json(found)
    else:
        terminal.say(terminal.text_of(found, options))
    return 0 if found.verdict in (None, "holds") else terminal.NO
