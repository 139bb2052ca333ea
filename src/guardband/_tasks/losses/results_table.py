"""A table of results for several prompts or models, wide or long, as rows × candidates."""

from collections.abc import Iterator
from dataclasses import dataclass
from functools import partial
from typing import Any

import numpy as np

from guardband._certificate.contents import Contents
from guardband._core.errors import InputError, listing, show
from guardband._core.labels import code_labels, label_key, stems, truth
from guardband._core.types import Array, Floats
from guardband._io import names
from guardband._io.cells import BLANK_WORDS, Categories, Numbers, is_absent, is_number
from guardband._io.files import FileSource
from guardband._io.opening import open_sheets
from guardband._io.sheet import Sheet
from guardband._pipeline.checks import are_repeated_ids, describe_repeated_id

_CANDIDATE_WORDS = {"model", "prompt", "candidate", "system", "variant"}
_KEY_WORDS = {"id", "question", "item", "example", "row", "key", "query"}
_MOST_CELLS = 1 << 27


@dataclass(frozen=True)
class Results:
    losses: Floats  # NaN where a candidate was not run
    names: list[str]
    are_paired: bool = True  # a row is the same question for every candidate
    warnings: tuple[str, ...] = ()


def chosen_losses(files: FileSource, cert: Contents) -> Floats:
    """Read the new losses of the candidate that a certificate chose."""
    results, chosen = read_results(files, None, cert.requirements[0].metric), str(cert.candidate)
    if len(results.names) > 1 and chosen not in results.names:
        raise InputError(f"There are no results for the chosen candidate, {show(cert.candidate)}.")
    losses = results.losses[:, results.names.index(chosen) if len(results.names) > 1 else 0]
    return losses[~np.isnan(losses)]


def read_results(files: FileSource, candidate: str | None, metric: str) -> Results:
    """For the metric "error", cells say right or wrong. For any other they hold numbers."""
    request, stack, positive = files.request, files.stack, files.request.positive
    loss = None if metric == "error" else metric
    sheets = open_sheets(request, stack, skip_copies=True)
    first = sheets[0]
    blanks = {label_key(word) for word in request.missing}
    asked = request.named["label"] or request.remembered.get("label", ())
    candidate = candidate or next(iter(request.remembered.get("candidate", ())), None)
    by = (
        names.named(first, candidate, "--candidate")
        if candidate
        else _named_like(first, _CANDIDATE_WORDS)
    )
    chosen = names.expand(first, asked, "--label") if asked else _results_in(first, loss)
    if len(chosen) > 1 and not candidate:
        by = None
    if by is not None and len(chosen) > 1:
        raise InputError(f"{first.name} has several columns of results. Name one with --label.")
    if request.key:
        key: int | None = names.named(first, request.key, "--key")
    else:
        key = _named_like(first, _KEY_WORDS, by, *(index for index, _ in chosen))
    roles: dict[str, list[Any]] = {
        "label": [index for index, _ in chosen],
        "candidate": [by],
        "key": [key],
    }
    columns = {
        role: [first.columns[j] for j in own if j is not None] for role, own in roles.items()
    }
    results = Categories(BLANK_WORDS | blanks)
    who, ids = Categories(blanks), Categories(blanks, are_ids=True)
    readers: dict[str, Any] = {
        "label": Numbers("loss", request.decimal, blanks) if loss else results,
        "candidate": who,
        "key": ids,
    }

    def parts(role: str) -> Iterator[Array]:
        for sheet in sheets:
            at = [names.named(sheet, name, f"--{role}") for name in columns[role]]
            for chunk in sheet.chunks(at):

                def place(column: int, row: int, sheet: Sheet = sheet, chunk: Any = chunk) -> str:
                    return sheet.place(chunk.line(row), column)

                yield np.column_stack(
                    [readers[role].read(sheet.cells(chunk, j), partial(place, j)) for j in at]
                )

    values = np.concatenate(list(parts("label")))
    if not loss:
        names.check_say_right(columns["label"], positive)
        coding = code_labels(
            results.values, positive, results.places.__getitem__, option="--positive"
        )
        values = np.array([*(float(not right) for right in coding.positive), np.nan])[values]
    used = "; ".join(f"{role}: {listing(own, 4)}" for role, own in columns.items() if own)
    files.columns |= columns
    files.remarks += [*request.notes, *first.notes, f"Columns used are {used}."]
    rows = np.arange(len(values)) if key is None else np.concatenate(list(parts("key")))[:, 0]
    if by is None:
        repeats = _repeats(rows, columns["key"], is_named=bool(request.key))
        return Results(values, [name for _, name in chosen], warnings=repeats)
    codes = np.concatenate(list(parts("candidate")))[:, 0]
    return Results(
        _widened(values[:, 0], codes, rows, who, ids), list(map(str, who.values)), key is not None
    )


def _repeats(rows: Array, key: list[str], *, is_named: bool) -> tuple[str, ...]:
    """A warning if a wide table has several rows for a question, or an error if that is certain."""
    sizes = np.bincount(rows[rows >= 0])
    if not (are_repeated_ids(sizes) or (is_named and sizes.max(initial=0) > 1)):
        return ()
    text = f"{describe_repeated_id(key[0], sizes)} Keep one, or average them as a loss."
    if is_named:
        raise InputError(text)
    return (text,)


def _widened(values: Floats, codes: Array, rows: Array, who: Categories, ids: Categories) -> Floats:
    if (codes < 0).any() or (rows < 0).any():
        raise InputError("Some rows have no candidate or no key. Fill them in, or leave them out.")
    if not ids.values:  # with no key, each candidate's rows are simply listed from the top
        order = np.argsort(codes, kind="stable")
        sizes = np.bincount(codes)
        rows[order] = np.arange(len(codes)) - np.repeat(sizes.cumsum() - sizes, sizes)
    cells, repeats = np.unique(rows.astype(np.int64) * len(who.values) + codes, return_counts=True)
    if repeats.max() > 1:
        row, column = divmod(int(cells[repeats.argmax()]), len(who.values))
        raise InputError(
            f"{show(who.values[column])} has {repeats.max()} results for {show(ids.values[row])}. "
            "They are not independent: keep one, or average them as a loss."
        )
    if (int(rows.max()) + 1) * len(who.values) > _MOST_CELLS:
        raise InputError("There are too many candidates. Check the column, with --candidate.")
    table = np.full((rows.max() + 1, len(who.values)), np.nan)
    table[rows, codes] = values
    return table


def _named_like(sheet: Sheet, words: set[str], *taken: int | None) -> int | None:
    fitting = [
        j for j, name in enumerate(sheet.columns) if j not in taken and names.words(name) & words
    ]
    fitting = [j for j in fitting if not _could_be_result(sheet, j, None)]
    return fitting[0] if fitting else None


def _results_in(sheet: Sheet, loss: str | None) -> list[tuple[int, str]]:
    able = [j for j in range(len(sheet.columns)) if _could_be_result(sheet, j, loss)]
    words = names.words(loss) if loss else names.LABEL_WORDS | {"right"}
    able = [j for j in able if names.words(sheet.columns[j]) & words] or [
        j for j in able if not names.words(sheet.columns[j]) & (_KEY_WORDS | names.SCORE_WORDS)
    ]
    if not able:
        raise InputError(
            f"Cannot tell which columns of {sheet.name} hold the results. Name them with --label."
        )
    return list(zip(able, stems([sheet.columns[j] for j in able]), strict=True))


def _could_be_result(sheet: Sheet, column: int, loss: str | None) -> bool:
    cells = [cell for cell in sheet.sample(column, 500) if not is_absent(cell)]
    return bool(cells) and all(is_number(c) if loss else truth(c) is not None for c in cells)
