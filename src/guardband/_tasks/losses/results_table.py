"""A table of results for several prompts or models, wide or long, as rows × candidates."""

from collections.abc import Iterator, Mapping
from dataclasses import dataclass, field
from typing import Any

import numpy as np

from guardband._certificate.contents import Contents
from guardband._core.errors import InputError, listing, show
from guardband._core.labels import code_labels, label_key, strip_shared_word
from guardband._core.options import OPTIONS
from guardband._core.types import Array, Bools, Floats
from guardband._evidence.design import Design
from guardband._evidence.loss_table import scaled_losses
from guardband._evidence.source import Inputs
from guardband._io import names
from guardband._io.cells import BLANK_WORDS, CategoryEncoder, NumberParser, is_absent, is_number
from guardband._io.files import FileSource
from guardband._io.opening import open_sheets
from guardband._io.request import ROLES
from guardband._io.sheet import Cells, Chunk, Sheet
from guardband._stats import dependence
from guardband._tasks.losses.design import BoundedLosses

_CANDIDATE_WORDS = {"model", "prompt", "candidate", "system", "variant"}
_KEY_WORDS = {"id", "question", "item", "example", "row", "key", "query"}
_MOST_CELLS = 1 << 27
_FEWEST_QUESTIONS = 20  # a column with fewer values names topics, or versions
_ROW_OPTIONS = ("weights", "units", "chances")


@dataclass(frozen=True)
class Results:
    losses: Floats  # NaN where a candidate has no result
    names: list[str]
    is_listed: Bools  # the table has a cell for it, even a blank one
    columns: dict[str, Array]  # a value for each row of the losses, by option
    are_paired: bool = True  # a row is the same question for every candidate
    are_averaged: bool = False  # a cell is the mean of several runs

    def check_fits(self, design: Design) -> None:
        if self.are_averaged and design.weights is None and getattr(design, "cap", 1) > 1:
            raise InputError(
                "In a long table the runs of one question are averaged, so they cannot count one "
                "by one up to a cap. Certify with no --cap, or use a wide table with a row a run."
            )


@dataclass(frozen=True)
class NamedInputs(Inputs):
    """Rows that know the names of their file's columns."""

    names: Mapping[str, list[str]] = field(default_factory=dict)  # by role

    def column_name(self, option: str) -> str | None:
        return self.names[ROLES[option]][0] if option in self.columns else None


def chosen_losses(files: FileSource, cert: Contents) -> Inputs:
    """Read the new losses of the candidate that a certificate chose."""
    design = cert.design if isinstance(cert.design, BoundedLosses) else None
    results = read_results(files, None, cert.requirements[0].metric, design)
    results.check_fits(cert.design)
    chosen = str(cert.candidate)
    if len(results.names) > 1 and chosen not in results.names:
        raise InputError(f"There are no results for the chosen candidate, {show(cert.candidate)}.")
    column = results.names.index(chosen) if len(results.names) > 1 else 0
    losses, kept = results.losses[:, column], results.is_listed[:, column]
    if design is None or not design.blank_is_failure:
        kept = kept & ~np.isnan(losses)
    inputs = NamedInputs(losses, None, results.columns, names=files.columns)
    return inputs.mapped(lambda values: values[kept])


def read_results(
    files: FileSource, candidate: str | None, metric: str, design: BoundedLosses | None
) -> Results:
    """Read the losses. For the metric "error" a cell says right or wrong; else it is a number."""
    request, stack, positive = files.request, files.stack, files.request.positive
    loss = None if metric == "error" else metric
    sheets = open_sheets(request, stack, skip_copies=True)
    first = sheets[0]
    blanks = {label_key(word) for word in request.missing}
    asked = request.named["label"] or request.remembered.get("label", ())
    candidate = candidate or next(iter(request.remembered.get("candidate", ())), None)
    declared = {
        ROLES[option]: [names.named(first, name, OPTIONS[option].flag)]
        for option in _ROW_OPTIONS
        for name in request.named[ROLES[option]]
    }
    taken = [index for (index,) in declared.values()]
    model_column = _named_or_guessed(first, candidate, "--candidate", _CANDIDATE_WORDS, *taken)
    chosen = names.expand(first, asked, "--label") if asked else _result_columns(first, loss, taken)
    if len(chosen) > 1 and not candidate:
        model_column = None
    if model_column is not None and len(chosen) > 1:
        raise InputError(f"{first.name} has several columns of results. Name one with --label.")
    result_columns = [index for index, _ in chosen]
    others = (model_column, *result_columns, *taken)
    key = _named_or_guessed(first, next(iter(request.key), None), "--key", _KEY_WORDS, *others)
    if key is None and "unit" in declared:
        key = declared["unit"][0]
    roles: dict[str, list[Any]] = {"label": result_columns, "candidate": [model_column]}
    roles |= {
        "key": [key, *(names.named(first, name, "--key") for name in request.key[1:])],
        **declared,
    }
    columns = {role: [first.columns[j] for j in at if j is not None] for role, at in roles.items()}
    results = CategoryEncoder(BLANK_WORDS | blanks)
    models, ids = CategoryEncoder(blanks), CategoryEncoder(blanks, are_ids=True)

    def read(role: str, reader: Any) -> Array:
        return np.concatenate(list(_chunks(sheets, columns[role], f"--{role}", reader)))

    values = read("label", NumberParser("loss", request.decimal, blanks) if loss else results)
    if not loss:
        names.check_say_right(columns["label"], positive)
        coding = code_labels(
            results.values, positive, results.places.__getitem__, option="--positive"
        )
        values = np.array([*(float(not right) for right in coding.positive), np.nan])[values]
    used = "; ".join(f"{role}: {listing(found, 4)}" for role, found in columns.items() if found)
    files.columns |= columns
    files.remarks += [*request.notes, *first.notes, f"Columns used are {used}."]
    rows = np.arange(len(values)) if key is None else read("key", ids)[:, 0]
    parsers: dict[str, Any] = {
        role: NumberParser(role, request.decimal, blanks) for role in declared
    }
    parsers["unit"] = CategoryEncoder(blanks, are_ids=True)
    given = (option for option in _ROW_OPTIONS if ROLES[option] in declared)
    by_line = {option: read(ROLES[option], parsers[ROLES[option]])[:, 0] for option in given}
    if "units" in by_line and (by_line["units"] < 0).any():
        raise InputError("Some rows have a blank unit. Give every row its unit.")
    if model_column is None:
        if "units" not in by_line:
            _check_repeats(values, rows, columns["key"], is_named=bool(request.key))
        is_listed = np.ones(values.shape, dtype=bool)
        return Results(values, [name for _, name in chosen], is_listed, by_line)
    codes = read("candidate", models)[:, 0]
    if (codes < 0).any() or (rows < 0).any():
        raise InputError("Some rows have no candidate or no key. Fill them in, or leave them out.")
    if key is None:  # each candidate's rows are simply listed from the top
        sizes = np.bincount(codes)
        rows[np.argsort(codes, kind="stable")] = rows - np.repeat(sizes.cumsum() - sizes, sizes)
    runs = _runs_of(rows, codes)
    if has_repeats := bool(runs.max() > 1):
        if "units" not in by_line or design is None:
            row, column = np.unravel_index(runs.argmax(), runs.shape)
            raise InputError(
                f"{show(models.values[column])} has {runs.max()} results for "
                f"{show(ids.values[row])}. {_name_the_unit(columns['key'][0])}"
            )
        _check_can_average(runs, has_amounts="weights" in by_line and key in taken)
        files.remarks.append(
            f"Each candidate's runs of one {columns['key'][0]} were averaged into one row. A blank "
            "run counts as the largest loss."
        )
    limit = design.limits[metric] if design and has_repeats else None
    losses = _pivot(values[:, 0], (rows, codes), runs, limit)
    by_row = {option: _one_for_each(rows, each, option) for option, each in by_line.items()}
    candidates = list(map(str, models.values))
    return Results(losses, candidates, runs > 0, by_row, key is not None, has_repeats)


def _runs_of(rows: Array, codes: Array) -> Array:
    """Count the lines of a long table, by question and candidate."""
    shape = int(rows.max()) + 1, int(codes.max()) + 1
    if shape[0] * shape[1] > _MOST_CELLS:
        raise InputError("There are too many candidates. Check the column, with --candidate.")
    cells = np.ravel_multi_index((rows, codes), shape)
    return np.bincount(cells, minlength=shape[0] * shape[1]).reshape(shape)


def _check_can_average(runs: Array, *, has_amounts: bool) -> None:
    """A candidate may have fewer runs throughout. If it lacks only some, those may have failed."""
    if has_amounts:
        raise InputError(
            "The lines of one unit would be averaged as runs of one question, with one amount. "
            "Name the column that tells its questions apart, with --key."
        )
    most = runs.max(axis=1, keepdims=True).clip(1)
    shares = np.where((runs > 0) & ((runs > 0).sum(axis=1, keepdims=True) > 1), runs / most, np.nan)
    if (np.fmax.reduce(shares) > np.fmin.reduce(shares) + 1e-9).any():
        raise InputError(
            "Some candidates have fewer lines than others for only some questions. Add the missing "
            "lines with blank results, which count as failures. If the lines are different "
            "questions, name that column with --key."
        )


def _pivot(lines: Floats, cells: tuple[Array, Array], runs: Array, limit: float | None) -> Floats:
    """Turn one result a line into questions × candidates. Given the largest loss, average runs."""
    table = np.where(runs > 0, 0.0, np.nan)
    if limit is None:
        table[cells] = lines
        return table
    # Each run is checked, as a mean could hide one that is too large.
    np.add.at(table, cells, scaled_losses(np.where(np.isnan(lines), limit, lines), limit, None))
    return np.asarray(limit * (table / np.maximum(runs, 1)))


def _one_for_each(rows: Array, values: Array, option: str) -> Array:
    """Return the value that all the lines of each row of a long table share."""
    shared = np.empty(rows.max() + 1, dtype=values.dtype)
    shared[rows] = values
    if not np.array_equal(shared[rows], values, equal_nan=True):
        raise InputError(
            f"The column given with {OPTIONS[option].flag} must have one value for each question. "
            "Correct it, or name the column of questions with --key."
        )
    return shared


def _name_the_unit(key: str) -> str:
    return (
        f"They are not independent. Name {show(key)} with --unit, so that each counts once. The "
        "promise is then about the average question."
    )


def _chunks(sheets: list[Sheet], columns: list[str], flag: str, reader: Any) -> Iterator[Array]:
    """Yield rows × columns of numbers or codes, a chunk at a time."""

    def read(sheet: Sheet, chunk: Chunk, j: int, cells: Cells) -> Any:
        return reader.read(cells, lambda row: sheet.place(chunk.line(row), j))

    for sheet in sheets:
        at = [names.named(sheet, name, flag) for name in columns]
        for chunk in sheet.chunks(at):
            cells = [sheet.cells(chunk, j) for j in at]
            cells = [reader.joined(columns, cells)] if flag == "--key" else cells
            yield np.column_stack(
                [read(sheet, chunk, *each) for each in zip(at, cells, strict=False)]
            )


def _check_repeats(losses: Floats, rows: Array, key: list[str], *, is_named: bool) -> None:
    """Refuse a wide table with several rows for a question, if they are not independent."""
    most = np.bincount(rows[rows >= 0]).max(initial=0)
    if most > 1 and (is_named or any(_repeats_are_alike(column, rows) for column in losses.T)):
        raise InputError(f"Up to {most:,} rows share one {show(key[0])}. {_name_the_unit(key[0])}")


def _repeats_are_alike(losses: Floats, questions: Array) -> bool:
    known = (questions >= 0) & ~np.isnan(losses)
    if len(np.unique(questions[known])) < _FEWEST_QUESTIONS:
        return False
    residuals = losses[known] - losses[known].mean()
    return dependence.are_alike_within(residuals, questions[known], dependence.EFFECT_OF_SOURCES)


def _named_or_guessed(
    sheet: Sheet, name: str | None, flag: str, words: set[str], *taken: int | None
) -> int | None:
    """Find the named column, or else the first that has one of these words and holds no results."""
    if name:
        return names.named(sheet, name, flag)
    fitting = (j for j, column in enumerate(sheet.columns) if names.words(column) & words)
    return next((j for j in fitting if j not in taken and not _holds_results(sheet, j, None)), None)


def _result_columns(sheet: Sheet, loss: str | None, taken: list[int]) -> list[tuple[int, str]]:
    free = (j for j in range(len(sheet.columns)) if j not in taken)
    possible = [j for j in free if _holds_results(sheet, j, loss)]
    words = names.words(loss) if loss else names.LABEL_WORDS | {"right"}
    possible = [j for j in possible if names.words(sheet.columns[j]) & words] or [
        j for j in possible if not names.words(sheet.columns[j]) & (_KEY_WORDS | names.SCORE_WORDS)
    ]
    if not possible:
        raise InputError(
            f"Cannot tell which columns of {sheet.name} hold the results. "
            f"{names.ask_for_column(sheet, '--label')}"
        )
    return list(zip(possible, strip_shared_word([sheet.columns[j] for j in possible]), strict=True))


def _holds_results(sheet: Sheet, column: int, loss: str | None) -> bool:
    if not loss:
        return names.says_yes_or_no(sheet, column)
    cells = [cell for cell in sheet.sample(column, 500) if not is_absent(cell)]
    return bool(cells) and all(map(is_number, cells))
