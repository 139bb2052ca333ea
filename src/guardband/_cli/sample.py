"""guardband sample"""

import shlex
from contextlib import ExitStack
from dataclasses import replace
from functools import partial
from pathlib import Path
from typing import TYPE_CHECKING, Annotated, Any

import typer

from guardband._base import options
from guardband._base.errors import InputError, count, listing
from guardband._certificate.records import Source
from guardband._cli import flags, terminal
from guardband._cli.flags import option
from guardband._stats.seeding import digest
from guardband._study.state import State, Terms
from guardband._tasks import study as studies

if TYPE_CHECKING:
    from guardband._files.reader import Reader

_READING = ("score", "group", "missing", "decimal", "encoding", "sheet")
_SAVED_AS = (".csv", ".xlsx", ".ods", ".xls", ".tsv")


def sample(
    context: typer.Context,
    state: Annotated[Path, option("--state", help="Holds the plan and every label. Keep it.")],
    files: Annotated[
        list[str] | None,
        typer.Argument(metavar="POOL", help="Scores for the unlabelled rows.", show_default=False),
    ] = None,
    require: Annotated[
        list[str] | None,
        option("--require", "-r", metavar="TEXT", help='Such as "precision>=0.9".'),
    ] = None,
    budget: Annotated[
        int | None, option("--budget", metavar="N", help="The most labels to ask for.")
    ] = None,
    labels: Annotated[
        list[str] | None,
        option("--labels", metavar="FILE", help="A sheet that came back under another name."),
    ] = None,
    format: Annotated[
        str | None, option("--format", metavar="KIND", help="Of the sheets: csv (default) or xlsx.")
    ] = None,
    finish: Annotated[
        bool, option("--finish", help="Certify now. Missing labels count against the rule.")
    ] = False,
    output: Annotated[
        Path | None, option("--output", "-o", help="The certificate; by default beside the state.")
    ] = None,
    confidence: flags.Confidence = None,
    score: flags.Score = None,
    positive: flags.Positive = None,
    group: flags.Group = None,
    lower_is_positive: flags.LowerIsPositive = False,
    attempts: flags.Attempts = 1,
    missing: flags.Missing = None,
    decimal: flags.Decimal = None,
    sheet: flags.Sheet = None,
    encoding: flags.Encoding = None,
    model: flags.Model = None,
    seed: flags.Seed = 0,
) -> None:
    """Choose which rows to label, a round at a time, and certify from their labels.

    Each round writes a sheet. Fill in its label column, with ? for a row that nobody can label,
    save it, and run the command again. It takes at most five rounds.

    \b
    Examples:
      guardband sample pool.csv -r "precision>=0.9" --budget 500 --state study.json
      guardband sample --state study.json
    """
    from guardband._files import label_sheets
    from guardband._files.reader import open_reader
    from guardband._files.request import request_for

    terminal.check_outputs([state, output], files or ())
    with terminal.alone_with(state), ExitStack() as stack:
        saved = studies.read_state(state) if state.exists() else None
        terms = _terms(context, saved, state)
        command = _command(context.params, saved)
        flags_given = {
            name: command[name] if name in ("score", "missing") else command[name][0]
            for name in _READING
            if name in command
        }
        reader = open_reader(request_for(command["files"], flags_given, labelled=False), stack)
        pool = label_sheets.pool_of(reader)
        if saved is None:
            terminal.note(*reader.notes)
            saved = studies.started(terms, pool)
        study = studies.resumed(saved, pool, str(state))
        saved.command = command | {"score": reader.columns["score"]}
        saved.command.setdefault("label", [label_sheets.label_column(reader)])
        _take_in(saved, state, labels or [], reader)
        study.save(state)  # before anything else can go wrong
        if not finish and len(rows := study.ask()):
            study.save(state)
            terminal.say(study)
            _hand_out(studies.state_of(study), state, rows.tolist(), reader)
            return
        cert = study.certificate()
        path = output or state.with_name(f"{state.stem}_certificate.json")
        columns = {role: tuple(own) for role, own in reader.columns.items()}
        words = ("guardband", "sample", "--state", str(state), "--finish")
        cert = replace(cert, source=Source(tuple(map(_short, command["files"])), columns, words))
        terminal.check_outputs([path], [state, *reader.request.files])
        terminal.keep_a_good_one(path, cert)
        cert.save(path)
    terminal.say(cert)
    if cert.rule.usable:
        terminal.note(
            f"Saved as {path}. Next: guardband apply {shlex.quote(str(path))} new.csv -o "
            "decided.csv"
        )
    raise typer.Exit(0 if cert.certified else terminal.NO)


def _terms(context: typer.Context, saved: State | None, path: Path) -> Terms:
    """Those given, which for a study that has begun must be its own."""
    given = context.params
    if saved is None and not (given["files"] and given["require"] and given["budget"] is not None):
        raise InputError(
            f"There is no study in {path} yet. To begin one, give a pool, --require and --budget."
        )
    own = (
        {}
        if saved is None
        else {
            **vars(saved.terms),
            "require": saved.terms.requirements,
            "positive": saved.terms.pos_label,
        }
    )
    defaults = {parameter.name: parameter.default for parameter in context.command.params}
    names = (
        "require",
        "budget",
        "confidence",
        "positive",
        "lower_is_positive",
        "attempts",
        "seed",
        "model",
    )
    chosen = {
        n: own.get(n, given[n]) if given[n] in (defaults[n], (), None) else given[n] for n in names
    }
    chosen["confidence"] = chosen["confidence"] or 0.9
    terms = studies.terms_of(*chosen.values())
    if saved is not None and saved.terms.pos_label is None and not saved.labels:
        saved.terms = replace(
            saved.terms, pos_label=terms.pos_label
        )  # labellers may choose the words
    if saved is not None and terms != saved.terms:
        raise InputError(
            f"{path} began with other settings, which cannot change once rows are drawn. Leave "
            "them out to go on, or name a new state file."
        )
    return terms


def _command(given: dict[str, Any], saved: State | None) -> dict[str, list[str]]:
    """How to read the pool and write the sheets: as given now, or else as before."""
    command = dict(saved.command) if saved else {}
    for name in (*_READING, "format"):
        if given[name]:
            command[name] = [given[name]] if isinstance(given[name], str) else list(given[name])
    if given["files"]:
        if "-" in given["files"]:
            raise InputError("A study reads its pool again in every round. Save it as a file.")
        command["files"] = [str(Path(name).absolute()) for name in given["files"]]
    if "files" not in command:
        raise InputError("This study began in Python. Give the file that holds its pool.")
    options.one_of(command.setdefault("format", ["csv"])[0], "--format", ("csv", "xlsx"))
    return command


def _short(name: str) -> str:
    return Path(name).name


def _sheets(state: State, path: Path) -> list[Path]:
    """Where this round's sheet may have been saved, starting with where it is written."""
    suffixes = dict.fromkeys([f".{state.command['format'][0]}", *_SAVED_AS])
    return [path.with_name(f"{path.stem}_round{len(state.rounds)}{suffix}") for suffix in suffixes]


def _key(state: State) -> str:
    return digest(state.pool, state.terms.seed)


def _take_in(state: State, path: Path, named: list[str], reader: "Reader") -> None:
    from guardband._files import label_sheets

    def called(name: str, row: int) -> str:
        return f"In {name}, {label_sheets.id_of(row, _key(state))}"

    own = [str(each) for each in _sheets(state, path) if each.exists()] if state.rounds else []
    for name in dict.fromkeys([*own, *named]):
        labels, words = label_sheets.read(
            name, state.command["label"][0], reader.request, _key(state), state.terms.pos_label
        )
        new = studies.record(state, labels, words, partial(called, name))
        if new:
            terminal.note(f"Read {count(new, 'new label')} from {name}.")


def _hand_out(state: State, path: Path, rows: list[int], reader: "Reader") -> None:
    """A sheet that exists is never written over, as it may hold labels that are being typed."""
    from guardband._files import label_sheets

    sheets, column = _sheets(state, path), state.command["label"][0]
    sheet = next((each for each in sheets if each.exists()), sheets[0])
    words = "correct or wrong" if state.terms.task == "selective" else "1 or 0"
    if state.terms.pos_label is not None:
        words = f"{state.terms.pos_label} or any other word"
    how = f"Fill in its column {column} with {words}, or with ? where nobody can tell."
    if not sheet.exists():
        label_sheets.write(sheet, reader, rows, _key(state))
        terminal.say(f"Wrote {count(len(rows), 'row')} to {sheet}. {how}")
    else:
        ids = listing((label_sheets.id_of(row, _key(state)) for row in rows), 5)
        terminal.say(f"{sheet} still lacks {count(len(rows), 'label')}: {ids}. {how}")
        terminal.say("For a sheet of just those, move this one away. To stop here, add --finish.")
    terminal.say(f"Then run: guardband sample --state {shlex.quote(str(path))}")
