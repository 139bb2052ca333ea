"""guardband sample"""

import shlex
from collections.abc import Sequence
from contextlib import ExitStack
from dataclasses import replace
from functools import partial
from pathlib import Path
from typing import TYPE_CHECKING

import click

from guardband._certificate.contents import amended
from guardband._cli import terminal
from guardband._cli.command import command
from guardband._core import options as option_table
from guardband._core import validate
from guardband._core.errors import InputError, count, listing
from guardband._core.options import FILE_FORMAT, OPTIONS, Options
from guardband._core.records import Provenance
from guardband._stats.seeding import digest
from guardband._workflows.study import result, rounds
from guardband._workflows.study.start import checked_terms, start_study
from guardband._workflows.study.state import StudyState, StudyTerms

if TYPE_CHECKING:
    from guardband._io.reader import Reader

_TERMS = ("require", "budget", "confidence", "pos_label", "lower_is_positive", "attempts", "seed")
# The options for reading the pool, by the name under which the state keeps each.
_READING = {"score": "score", "group": "groups"} | {name: name for name in FILE_FORMAT}
_SAVED_AS = (".csv", ".xlsx", ".ods", ".xls", ".tsv")


@command(
    OPTIONS["state"].with_help("Holds the plan and every label. Keep it."),
    *(*_TERMS, "model", "labels", "format", "finish", *_READING.values()),
    OPTIONS["output"].with_help("The certificate; by default beside the state."),
    arguments=[click.Argument(["files"], metavar="[POOL]...", nargs=-1)],
    required="state",
)
def sample(files: Sequence[str], options: Options) -> int:
    """Choose which rows to label, a round at a time, and certify from their labels.

    Each round writes a sheet. Fill in its label column, with ? for a row that nobody can label,
    save it, and run the command again. It takes at most five rounds.

    \b
    Examples:
      guardband sample pool.csv -r "precision>=0.9" --budget 500 --state study.json
      guardband sample --state study.json
    """
    from guardband._io.reader import open_reader
    from guardband._io.request import request_for
    from guardband._workflows.study import sheets

    path = options["state"]
    terminal.check_outputs([path, options["output"]], files)
    with terminal.locked(path), ExitStack() as stack:
        state = StudyState.load(path) if path.exists() else None
        if state is None and not (files and options["require"] and options["budget"] is not None):
            raise InputError(
                f"There is no study in {path} yet. To begin one, give a pool, --require and "
                "--budget."
            )
        terms, settings = _terms(options, state), _file_settings(files, options, state)
        reading = {
            option: settings[name] if OPTIONS[option].repeatable else settings[name][0]
            for name, option in _READING.items()
            if name in settings
        }
        request = request_for(settings["files"], option_table.checked(reading), labelled=False)
        reader = open_reader(request, stack)
        pool = sheets.read_pool(reader)
        if state is None:
            terminal.note(*reader.notes)
            state = start_study(terms, pool)
        pool.check_unchanged(state.pool, str(path))
        state.command = settings | {"score": reader.columns["score"]}
        state.command.setdefault("label", [sheets.label_column(reader)])

        _read_labels(state, path, options["labels"] or [], reader)
        state.save(path)  # before anything else can go wrong
        if not options["finish"] and (state := rounds.with_next_round(state, pool)).missing:
            state.save(path)
            terminal.say(result.progress(state))
            _ask_for_labels(state, path, reader)
            return 0
        output = options["output"] or path.with_name(f"{path.stem}_certificate.json")
        source = Provenance(
            files=tuple(Path(name).name for name in settings["files"]),
            columns={role: tuple(names) for role, names in reader.columns.items()},
            command=("guardband", "sample", "--state", str(path), "--finish"),
        )
        cert = amended(result.certificate(state), source=source)
        terminal.check_outputs([output], [path, *reader.request.files])
        terminal.keep_a_good_one(output, cert)
        cert.save(output)
    terminal.say(cert)
    if cert.rule.usable:
        saved = shlex.quote(str(output))
        terminal.note(f"Saved as {output}. Next: guardband apply {saved} new.csv -o decided.csv")
    return 0 if cert.certified else terminal.NO


def _terms(options: Options, state: StudyState | None) -> StudyTerms:
    """Check the terms given, which for a study that has begun must be its own."""
    given = {n: options[n] for n in (*_TERMS, "model") if OPTIONS[n].is_given(options[n])}
    if state is None:
        return checked_terms(given)
    terms = checked_terms({**state.terms.as_options(), "budget": state.terms.budget, **given})
    if state.terms.pos_label is None and not state.labels:  # labellers may choose the words
        state.terms = replace(state.terms, pos_label=terms.pos_label)
    if terms != state.terms:
        raise InputError(
            f"{options['state']} began with other settings, which cannot change once rows are "
            "drawn. Leave them out to go on, or name a new state file."
        )
    return terms


def _file_settings(
    files: Sequence[str], options: Options, state: StudyState | None
) -> dict[str, list[str]]:
    """Say how to read the pool and write the sheets: as given now, or else as before."""
    settings = dict(state.command) if state else {}
    for name, option in {**_READING, "format": "format"}.items():
        if value := options[option]:
            settings[name] = [value] if isinstance(value, str) else list(value)
    if "-" in files:
        raise InputError("A study reads its pool again in every round. Save it as a file.")
    if files:
        settings["files"] = [str(Path(name).absolute()) for name in files]
    if "files" not in settings:
        raise InputError("This study began in Python. Give the file that holds its pool.")
    validate.one_of(settings.setdefault("format", ["csv"])[0], "--format", ("csv", "xlsx"))
    return settings


def _sheet_paths(state: StudyState, path: Path) -> list[Path]:
    """List where this round's sheet may have been saved, starting with where it is written."""
    suffixes = dict.fromkeys([f".{state.command['format'][0]}", *_SAVED_AS])
    return [path.with_name(f"{path.stem}_round{len(state.rounds)}{suffix}") for suffix in suffixes]


def _study_id(state: StudyState) -> str:
    return digest(state.pool, state.terms.seed)


def _read_labels(state: StudyState, path: Path, named: list[str], reader: "Reader") -> None:
    from guardband._workflows.study import sheets as label_sheets

    def called(name: str, row: int) -> str:
        return f"In {name}, {label_sheets.row_id(row, _study_id(state))}"

    returned = (
        [str(each) for each in _sheet_paths(state, path) if each.exists()] if state.rounds else []
    )
    for name in dict.fromkeys([*returned, *named]):
        labels, words = label_sheets.read(
            name, state.command["label"][0], reader.request, _study_id(state), state.terms.pos_label
        )
        new = state.record(labels, words, partial(called, name))
        if new:
            terminal.note(f"Read {count(new, 'new label')} from {name}.")


def _ask_for_labels(state: StudyState, path: Path, reader: "Reader") -> None:
    """Write this round's sheet. One that exists may hold labels, so it is left alone."""
    from guardband._workflows.study import sheets as label_sheets

    sheets, column, rows = _sheet_paths(state, path), state.command["label"][0], state.missing
    sheet = next((each for each in sheets if each.exists()), sheets[0])
    words = "correct or wrong" if state.terms.task == "selective" else "1 or 0"
    if state.terms.pos_label is not None:
        words = f"{state.terms.pos_label} or any other word"
    how = f"Fill in its column {column} with {words}, or with ? where nobody can tell."
    if not sheet.exists():
        label_sheets.write(sheet, reader, rows, _study_id(state))
        terminal.say(f"Wrote {count(len(rows), 'row')} to {sheet}. {how}")
    else:
        ids = listing((label_sheets.row_id(row, _study_id(state)) for row in rows), 5)
        terminal.say(f"{sheet} still lacks {count(len(rows), 'label')}: {ids}. {how}")
        terminal.say("For a sheet of just those, move this one away. To stop here, add --finish.")
    terminal.say(f"Then run: guardband sample --state {shlex.quote(str(path))}")
