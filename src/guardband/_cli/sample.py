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
from guardband._core.labels import each_label, is_positive, ranges_in
from guardband._core.options import FILE_FORMAT, OPTIONS, Options
from guardband._core.records import Provenance
from guardband._pipeline.checks import with_dismissed
from guardband._stats.seeding import digest
from guardband._workflows.study import pool_location, result, rounds, words
from guardband._workflows.study.start import checked_terms, resumed_pool, start_study
from guardband._workflows.study.state import StudyState, StudyTerms

if TYPE_CHECKING:
    from guardband._io.reader import Reader

_TERMS = ("require", "budget", "confidence", "pos_label", "lower_is_positive", "attempts", "model")
# The options for reading the pool, by the name under which the state keeps each.
_READING = {"score": "score", "group": "groups", "unit": "units"}
_READING |= {name: name for name in (*FILE_FORMAT, "unused")}
_SAVED_AS = (".csv", ".xlsx", ".ods", ".xls", ".tsv")


@command(
    OPTIONS["state"].with_help("Holds the plan and every label. Keep it."),
    *_TERMS,
    OPTIONS["seed"].with_help("Fixes which rows are drawn; a fresh one by default."),
    *("negative", "labels", "format", "finish", "score", "groups"),
    OPTIONS["units"].with_help("Each row's customer or patient. Each weighs the same."),
    *FILE_FORMAT,
    *("unused", "verbose"),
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
    from guardband._io.file_record import file_record
    from guardband._io.reader import open_reader
    from guardband._io.request import request_for
    from guardband._workflows.study import sheets

    path = options["state"]
    terminal.check_outputs([options["output"]], files, state=path)
    with terminal.locked(path), ExitStack() as stack:
        state = StudyState.load(path) if path.exists() else None
        if state is None and not (files and options["require"] and options["budget"] is not None):
            raise InputError(
                f"There is no study in {path} yet. To begin one, give a pool, --require and "
                "--budget."
            )
        terms, settings = _terms(options, state), _file_settings(files, options, state)
        patterns = files or pool_location.recall(path, settings["files"])
        reading = {
            option: settings[name] if OPTIONS[option].repeatable else settings[name][0]
            for name, option in _READING.items()
            if name in settings
        }
        try:
            request = request_for(patterns, option_table.checked(reading), labelled=False)
        except InputError as error:
            if files:
                raise
            raise InputError(
                f"The pool of {path} is not where it was, so the study or the pool has moved. Give "
                f"the pool's path before --state. {error}"
            ) from None
        reader = open_reader(request, stack)
        pool = sheets.read_pool(reader)
        if state is None:
            terminal.note(*reader.notes)
            reader.rows_used = pool.summary.rows
            state, pool = start_study(terms, pool, file_record(reader))
        else:
            pool = resumed_pool(state, pool, str(path), has_units="unit" in settings)
        names = pool_location.file_names(patterns)
        state.command = settings | {"files": names, "score": reader.columns["score"]}
        state.command.setdefault("label", [sheets.label_column(reader)])

        words.declare_negative(state, options["negative"] or [])
        _read_labels(state, path, options["labels"] or [], reader)
        pool_location.remember(path, patterns)
        state.save(path)  # before anything else can go wrong
        if not options["finish"] and (state := rounds.with_next_round(state, pool)).missing:
            state.save(path)
            terminal.say(result.progress(state))
            _ask_for_labels(state, path, reader)
            return 0
        output = options["output"] or path.with_name(f"{path.stem}_certificate.json")
        source = Provenance(
            files=tuple(names),
            columns={role: tuple(used) for role, used in reader.columns.items()},
            command=("guardband", "sample", "--state", path.name, "--finish"),
        )
        cert = with_dismissed(amended(result.certificate(state), source=source), request.unused)
        terminal.check_outputs([output], [path, *reader.request.files])
        terminal.keep_a_good_one(output, cert)
        cert.save(output)
    terminal.say(terminal.text_of(cert, options, terminal.after_certifying(cert, output)))
    return 0 if cert.certified else terminal.NO


def _terms(options: Options, state: StudyState | None) -> StudyTerms:
    """Check the terms given, which for a study that has begun must be its own."""
    given = {n: options[n] for n in _TERMS if OPTIONS[n].is_given(options[n])}
    if (seed := click.get_current_context().params["seed"]) is not None:  # 0 is no default here
        given["seed"] = seed
    if state is None:
        sheets = filter(Path.exists, _sheet_paths(options["state"], 1))
        if seed is None and (sheet := next(sheets, None)):
            raise InputError(
                f"{sheet} belongs to an earlier study. Move its sheets away, or name another state "
                "file."
            )
        return checked_terms(given, options["units"])
    given = {**state.terms.as_options(), "budget": state.terms.budget, **given}
    terms = checked_terms(given, state.terms.units)
    terms = replace(terms, blank_is_negative=state.terms.blank_is_negative)
    if not state.labels:  # labellers may choose the words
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
    if not files and "files" not in settings:
        raise InputError("This study began in Python. Give the file that holds its pool.")
    validate.one_of(settings.setdefault("format", ["csv"])[0], "--format", ("csv", "xlsx"))
    return settings


def _sheet_paths(state_path: Path, round_number: int) -> list[Path]:
    """List where a round's sheet may have been saved."""
    return [state_path.with_name(f"{state_path.stem}_round{round_number}{s}") for s in _SAVED_AS]


def _study_id(state: StudyState) -> str:
    return digest(state.pool, state.terms.seed)


def _read_labels(state: StudyState, path: Path, named: list[str], reader: "Reader") -> None:
    from guardband._workflows.study import sheets as label_sheets

    def called(name: str, row: int) -> str:
        return f"In {name}, {label_sheets.row_id(row, _study_id(state))}"

    returned = [str(each) for each in _sheet_paths(path, len(state.rounds)) if each.exists()]
    for name in dict.fromkeys([*returned, *named]):
        rows, cells, places = label_sheets.read(
            name, state.command["label"][0], reader.request, _study_id(state)
        )
        labels, used = words.meanings(state, cells, places.__getitem__, as_flags=True)
        new = state.record(zip(rows, labels, strict=True), used, partial(called, name))
        if new:
            terminal.note(f"Read {count(new, 'new label')} from {name}.")


def _ask_for_labels(state: StudyState, path: Path, reader: "Reader") -> None:
    """Write this round's sheet. One that exists may hold labels, so it is left alone."""
    from guardband._workflows.study import sheets as label_sheets

    sheets, rows = _sheet_paths(path, len(state.rounds)), state.missing
    unwritten = sheets[0].with_suffix(f".{state.command['format'][0]}")
    sheet = next(filter(Path.exists, [unwritten, *sheets]), unwritten)
    answers = "correct or wrong" if state.terms.task == "selective" else "1 or 0"
    if (positive := state.terms.pos_label) is not None:
        others = [w for w in state.words + state.negative_words if not is_positive(w, positive)]
        rest = others[0] if others else "one other word for all the rest"
        answers = " or ".join(map(str, [*each_label(positive), rest]))
        if ranges_in(positive):
            answers = "each row's grade, as a number"
    how = (
        f"Fill in its column {state.command['label'][0]} with {answers}. Put ? only where nobody "
        "can tell: such a row counts against the rule."
    )
    if not sheet.exists():
        label_sheets.write(sheet, reader, rows, _study_id(state))
        terminal.say(f"Wrote {count(len(rows), 'row')} to {sheet}. {how}")
    else:
        ids = listing((label_sheets.row_id(row, _study_id(state)) for row in rows), 5)
        terminal.say(f"{sheet} still lacks {count(len(rows), 'label')}: {ids}. {how}")
        terminal.say(
            "For a sheet of just those, move this one away. To stop here, add --finish: each blank "
            "then counts against the rule."
        )
    terminal.say(f"Then run: guardband sample --state {shlex.quote(str(path))}")
