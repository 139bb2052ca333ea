"""The arguments and flags that several commands share."""

from collections import Counter
from pathlib import Path
from typing import Annotated, Any

import typer
from typer.core import TyperCommand

# The sections of a command's help. The common flags come first, in none.
DESIGN = "If the rows are no plain random sample"
TASKS = "For some tasks"
READING = "Reading the file"
METHOD = "The method, and what is recorded"

# Dropping a value of one of these would make the promise false.
_ONLY_ONCE = {
    "--positive": "If several labels mean positive, give them one word in the file.",
    "--sampled": "Join the clauses with commas.",
}


class SectionedCommand(TyperCommand):
    """Its help has the common flags on the first screen, and no value is dropped unnoticed."""

    def parse_args(self, ctx: Any, args: list[str]) -> list[str]:
        _, _, given = self.make_parser(ctx).parse_args(list(args))
        for parameter, times in Counter(given).items():
            if times > 1 and not (parameter.multiple or getattr(parameter, "is_flag", False)):
                flag = parameter.opts[0]
                if flag in _ONLY_ONCE:
                    ctx.fail(f"{flag} takes one value. {_ONLY_ONCE[flag]}")
                typer.echo(f"Warning: {flag} takes one value, so only the last counts.", err=True)
        return super().parse_args(ctx, args)

    def format_options(self, ctx: Any, formatter: Any) -> None:
        sections: dict[str, list[tuple[str, str]]] = {
            name: [] for name in ("Options", DESIGN, TASKS, READING, METHOD)
        }
        for parameter in self.get_params(ctx):
            if record := parameter.get_help_record(ctx):
                sections[getattr(parameter, "rich_help_panel", None) or "Options"].append(record)
        for name, records in sections.items():
            if records:
                with formatter.section(name):
                    formatter.write_dl(records)


def option(*names: str, metavar: str | None = None, section: str | None = None, help: str) -> Any:
    return typer.Option(
        *names, metavar=metavar, help=help, show_default=False, rich_help_panel=section
    )


Cert = Annotated[Path, typer.Argument(metavar="CERT", help="A saved certificate.")]
Files = Annotated[
    list[str],
    typer.Argument(
        metavar="FILE",
        help="CSV, TSV, Parquet, Feather, JSON or a workbook; a glob or folder; - for stdin; "
        "or NPZ, NPY or a folder of masks.",
    ),
]
Require = Annotated[
    list[str],
    option("--require", "-r", metavar="TEXT", help='Such as "precision>=0.9". Repeat for several.'),
]
Confidence = Annotated[str | None, option("--confidence", metavar="SHARE", help="0.9 by default.")]
Score = Annotated[
    list[str] | None,
    option("--score", metavar="COL", help="The score column. For several, repeat or use 'p_*'."),
]
Label = Annotated[
    list[str] | None,
    option("--label", metavar="COL", help="The label column, or a file or folder of labels."),
]
Positive = Annotated[
    str | None,
    option("--positive", metavar="VALUE", help="The positive label. All others are negative."),
]
Group = Annotated[
    str | None, option("--group", metavar="COL", help="The column that names each row's group.")
]
Missing = Annotated[
    list[str] | None,
    option(
        "--missing", metavar="VALUE", section=READING, help="Another value that means a blank cell."
    ),
]
Decimal = Annotated[
    str | None,
    option(
        "--decimal", metavar="MARK", section=READING, help="'.' or ',', where 1,234 is ambiguous."
    ),
]
Encoding = Annotated[
    str | None,
    option("--encoding", metavar="NAME", section=READING, help="Of a text file, such as cp1251."),
]
Key = Annotated[
    str | None,
    option(
        "--key", metavar="COL", section=READING, help="Pairs a file of scores with one of labels."
    ),
]
Sheet = Annotated[
    str | None, option("--sheet", metavar="NAME", section=READING, help="The sheet of a workbook.")
]
Model = Annotated[
    str | None, option("--model", metavar="NAME", section=METHOD, help="A name to record.")
]
Seed = Annotated[
    int,
    option("--seed", metavar="N", section=METHOD, help="Fixes every random draw; 0 by default."),
]
Report = Annotated[Path | None, option("--report", metavar="FILE", help="Write an HTML report.")]
Json = Annotated[bool, option("--json", help="Print JSON.")]
LowerIsPositive = Annotated[
    bool,
    option(
        "--lower-is-positive",
        section=READING,
        help="A low score means positive, as a distance does.",
    ),
]
Attempts = Annotated[
    int,
    option(
        "--attempts",
        metavar="N",
        section=METHOD,
        help="How many tries you may make; they share the risk.",
    ),
]
Sampled = Annotated[
    str | None,
    option(
        "--sampled",
        metavar="TEXT",
        section=DESIGN,
        help='Such as "100% of score >= 0.5, 5% of the rest".',
    ),
]
Prevalence = Annotated[
    str | None,
    option(
        "--prevalence",
        metavar="SHARE",
        section=DESIGN,
        help="The true share of positives, for cases and controls.",
    ),
]
Weight = Annotated[
    str | None,
    option("--weight", metavar="COL", section=DESIGN, help="Each row's amount. It needs --cap."),
]
Unit = Annotated[
    str | None,
    option(
        "--unit",
        metavar="COL",
        section=DESIGN,
        help="Each row's customer or patient. It needs --cap.",
    ),
]
Cap = Annotated[
    float | None,
    option(
        "--cap",
        metavar="N",
        section=DESIGN,
        help="The most that a row or unit counts for; pooled, the most labels.",
    ),
]
