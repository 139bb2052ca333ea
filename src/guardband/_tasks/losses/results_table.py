"""A table of results for several prompts or models, wide or long, as rows × candidates."""

from collections.abc import Iterator
from dataclasses import dataclass
from typing import Any

import numpy as np

from guardband._certificate.contents import Contents
from guardband._core.errors import InputError, listing, show
from guardband._core.labels import code_labels, label_key, strip_shared_word, yes_or_no
from guardband._core.types import Array, Bools, Floats
from guardband._io import names
from guardband._io.cells import BLANK_WORDS, CategoryEncoder, NumberParser, is_absent, is_number
from guardband._io.files import FileSource
from guardband._io.opening import open_sheets
from guardband._io.sheet import Chunk, Sheet
from guardband._stats import dependence
from guardband._tasks.losses.design import BoundedLosses

_CANDIDATE_WORDS = {"model", "prompt", "candidate", "system", "variant"}
_KEY_WORDS = {"id", "question", "item", "example", "row", "key", "query"}
_MOST_CELLS = 1 << 27
_FEWEST_QUESTIONS = 20  # a column with fewer values names topics, or versions
_AVERAGE_THEM = (
    "They are not independent. Give each question one mean loss for each candidate, and require "
    'such as "loss<=0.2". The promise is then about the average question.'
)


@dataclass(frozen=True)
class Results:
    losses: Floats  # NaN where a candidate has no result
    names: list[str]
    is_listed: Bools  # the table has a cell for it, even a blank one
    are_paired: bool = True  # a row is the same question for every candidate


def chosen_losses(files: FileSource, cert: Contents) -> Floats:
    """Read the new losses of the candidate that a certificate chose."""
    results, chosen = read_results(files, None, cert.requirements[0].metric), str(cert.candidate)
    if len(results.names) > 1 and chosen not in results.names:
        raise InputError(f"There are no results for the chosen candidate, {show(cert.candidate)}.")
    column = results.names.index(chosen) if len(results.names) > 1 else 0
    losses = results.losses[results.is_listed[:, column], column]
    counts_blanks = isinstance(cert.design, BoundedLosses) and cert.design.blank_is_failure
    return losses if counts_blanks else losses[~np.isnan(losses)]


def read_results(files: FileSource, candidate: str | None, metric: str) -> Results:
    """Read the losses. For the metric "error" a cell says right or wrong; else it is a number."""
    request, stack, positive = files.request, files.stack, files.request.positive
    loss = None if metric == "error" else metric
    sheets = open_sheets(request, stack, skip_copies=True)
    first = sheets[0]
    blanks = {label_key(word) for word in request.missing}
    asked = request.named["label"] or request.remembered.get("label", ())
    candidate = candidate or next(iter(request.remembered.get("candidate", ())), None)
    model_column = _named_or_guessed(first, candidate, "--candidate", _CANDIDATE_WORDS)
    chosen = names.expand(first, asked, "--label") if asked else _result_columns(first, loss)
    if len(chosen) > 1 and not candidate:
        model_column = None
    if model_column is not None and len(chosen) > 1:
        raise InputError(f"{first.name} has several columns of results. Name one with --label.")
    result_columns = [index for index, _ in chosen]
    key = _named_or_guessed(first, request.key, "--key", _KEY_WORDS, model_column, *result_columns)
    roles: dict[str, list[Any]] = {
        "label": result_columns,
        "candidate": [model_column],
        "key": [key],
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
    if model_column is None:
        _check_repeats(values, rows, columns["key"], is_named=bool(request.key))
        return Results(values, [name for _, name in chosen], np.ones(values.shape, dtype=bool))
    codes = read("candidate", models)[:, 0]
    if (codes < 0).any() or (rows < 0).any():
        raise InputError("Some rows have no candidate or no key. Fill them in, or leave them out.")
    if key is None:  # each candidate's rows are simply listed from the top
        sizes = np.bincount(codes)
        rows[np.argsort(codes, kind="stable")] = rows - np.repeat(sizes.cumsum() - sizes, sizes)
    losses = _pivot(values[:, 0], codes, rows, models, ids)
    is_listed = np.zeros(losses.shape, dtype=bool)
    is_listed[rows, codes] = True
    return Results(losses, list(map(str, models.values)), is_listed, key is not None)


def _chunks(sheets: list[Sheet], columns: list[str], flag: str, reader: Any) -> Iterator[Array]:
    """Yield rows × columns of numbers or codes, a chunk at a time."""

    def read(sheet: Sheet, chunk: Chunk, j: int) -> Any:
        return reader.read(sheet.cells(chunk, j), lambda row: sheet.place(chunk.line(row), j))

    for sheet in sheets:
        at = [names.named(sheet, name, flag) for name in columns]
        for chunk in sheet.chunks(at):
            yield np.column_stack([read(sheet, chunk, j) for j in at])


def _check_repeats(losses: Floats, rows: Array, key: list[str], *, is_named: bool) -> None:
    """Refuse a wide table with several rows for a question, if they are not independent."""
    most = np.bincount(rows[rows >= 0]).max(initial=0)
    if most > 1 and (is_named or any(_repeats_are_alike(column, rows) for column in losses.T)):
        raise InputError(f"Up to {most:,} rows share one {show(key[0])}. {_AVERAGE_THEM}")


def _repeats_are_alike(losses: Floats, questions: Array) -> bool:
    known = (questions >= 0) & ~np.isnan(losses)
    if len(np.unique(questions[known])) < _FEWEST_QUESTIONS:
        return False
    residuals = losses[known] - losses[known].mean()
    return dependence.are_alike_within(residuals, questions[known], dependence.EFFECT_OF_SOURCES)


def _pivot(
    values: Floats, codes: Array, rows: Array, models: CategoryEncoder, ids: CategoryEncoder
) -> Floats:
    """Turn one result a row into a table of questions × candidates."""
    cells, repeats = np.unique(
        rows.astype(np.int64) * len(models.values) + codes, return_counts=True
    )
    if repeats.max() > 1:
        row, column = divmod(int(cells[repeats.argmax()]), len(models.values))
        raise InputError(
            f"{show(models.values[column])} has {repeats.max()} results for "
            f"{show(ids.values[row])}. {_AVERAGE_THEM}"
        )
    if (int(rows.max()) + 1) * len(models.values) > _MOST_CELLS:
        raise InputError("There are too many candidates. Check the column, with --candidate.")
    table = np.full((rows.max() + 1, len(models.values)), np.nan)
    table[rows, codes] = values
    return table


def _named_or_guessed(
    sheet: Sheet, name: str | None, flag: str, words: set[str], *taken: int | None
) -> int | None:
    """Find the named column, or else the first that has one of these words and holds no results."""
    if name:
        return names.named(sheet, name, flag)
    fitting = (j for j, column in enumerate(sheet.columns) if names.words(column) & words)
    return next((j for j in fitting if j not in taken and not _holds_results(sheet, j, None)), None)


def _result_columns(sheet: Sheet, loss: str | None) -> list[tuple[int, str]]:
    possible = [j for j in range(len(sheet.columns)) if _holds_results(sheet, j, loss)]
    words = names.words(loss) if loss else names.LABEL_WORDS | {"right"}
    possible = [j for j in possible if names.words(sheet.columns[j]) & words] or [
        j for j in possible if not names.words(sheet.columns[j]) & (_KEY_WORDS | names.SCORE_WORDS)
    ]
    if not possible:
        raise InputError(
            f"Cannot tell which columns of {sheet.name} hold the results. Name them with --label."
        )
    return list(zip(possible, strip_shared_word([sheet.columns[j] for j in possible]), strict=True))


def _holds_results(sheet: Sheet, column: int, loss: str | None) -> bool:
    cells = [cell for cell in sheet.sample(column, 500) if not is_absent(cell)]
    return bool(cells) and all(is_number(c) if loss else yes_or_no(c) is not None for c in cells)
