"""Building a command from the table of options."""

from collections import Counter
from collections.abc import Callable, Mapping, Sequence
from functools import partial
from pathlib import Path
from typing import Any

import click

from guardband._cli import terminal
from guardband._core import options as option_table
from guardband._core.options import OPTIONS, SECTIONS, Option
from guardband._core.records import Provenance

CERT = click.Argument(["cert"], metavar="CERT", type=Path)
FILES = click.Argument(["files"], metavar="FILE...", nargs=-1, required=True)
FILE_KINDS = (
    "FILE is CSV, TSV, Parquet, Feather, JSON or a workbook; a glob or folder; - for standard "
    "input; or NPZ, NPY or a folder of masks."
)
_NOT_REPRODUCED = ("output", *option_table.SHOWING)


class _Command(click.Command):
    """Its help has the common flags on the first screen, and no value is dropped unnoticed."""

    options: dict[str, Option]

    def parse_args(self, ctx: click.Context, args: list[str]) -> list[str]:
        _, _, given = self.make_parser(ctx).parse_args(list(args))
        for name, times in Counter(parameter.name for parameter in given).items():
            option = self.options.get(name or "")
            if option and times > 1 and option.metavar and not option.repeatable:
                if option.if_repeated:
                    ctx.fail(f"{option.flag} takes one value. {option.if_repeated}")
                terminal.note(f"Warning: {option.flag} takes one value, so only the last counts.")
        return super().parse_args(ctx, args)

    def format_options(self, ctx: click.Context, formatter: click.HelpFormatter) -> None:
        sections: dict[str, list[tuple[str, str]]] = {name: [] for name in SECTIONS}
        for parameter in self.get_params(ctx):
            option = self.options.get(parameter.name or "")
            if isinstance(parameter, click.Option) and (record := parameter.get_help_record(ctx)):
                sections[option.section if option else SECTIONS[0]].append(record)
        for name, records in sections.items():
            if records:
                with formatter.section(name):
                    formatter.write_dl(records)


def command(
    *options: str | Option, arguments: Sequence[click.Argument] = (), required: str = ""
) -> Callable[[Callable[..., int | None]], click.Command]:
    """Make a command of a function, which takes the arguments and then the checked options.

    An option is given by its name in the table. The function returns the exit status.
    """
    taken = [OPTIONS[each] if isinstance(each, str) else each for each in options]

    def decorate(function: Callable[..., int | None]) -> click.Command:
        def run(**given: Any) -> int | None:
            values = [given.pop(str(argument.name)) for argument in arguments]
            given = {name: list(v) or None if type(v) is tuple else v for name, v in given.items()}
            own = {name: given.pop(name) for name in list(given) if name not in OPTIONS}
            return function(*values, option_table.checked(given) | own)

        built = _Command(
            function.__name__,
            callback=partial(terminal.run_guarded, run),
            params=[*arguments, *(_flag(each, each.name == required) for each in taken)],
            help=function.__doc__,
            epilog=FILE_KINDS if FILES in arguments else None,
        )
        built.options = {option.name: option for option in taken}
        return built

    return decorate


def provenance(names: Sequence[str], used_by_role: Mapping[str, Sequence[str]]) -> Provenance:
    """Record the files, their columns, and a command that repeats this one but writes nothing."""
    context = click.get_current_context()
    ordered = [parameter.name or "" for parameter in context.command.params]
    given = {n: context.params[n] for n in ordered if n in OPTIONS and n not in _NOT_REPRODUCED}
    words = [
        str(context.command.name),
        *map(_shareable, [*context.params["files"], *option_table.command_words(given)]),
    ]
    columns = {role: tuple(used) for role, used in used_by_role.items() if used}
    columns = {role: tuple(map(_shareable, used)) for role, used in columns.items()}
    return Provenance(tuple(map(_shareable, names)), columns, ("guardband", *words))


def _shareable(word: str) -> str:
    """Cut a path that leads outside the working folder down to its last name."""
    path = Path(word)
    leads_outside = path.is_absolute() or path.parts[:1] in (("..",), ("~",))
    return path.name if leads_outside else word


def _flag(option: Option, is_required: bool) -> click.Option:
    spellings = [*(option.flags or [option.flag]), option.name]
    if option.metavar is None:
        return click.Option(spellings, is_flag=True, help=option.help)
    return click.Option(
        spellings,
        type=option.type,
        metavar=option.metavar,
        multiple=option.repeatable,
        required=is_required,
        help=option.help,
    )
