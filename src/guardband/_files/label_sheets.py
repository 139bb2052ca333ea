"""A study's pool as a file, and the sheets that go to the labellers and come back."""

import re
import zlib
from collections.abc import Iterator, Sequence
from contextlib import ExitStack
from dataclasses import replace
from pathlib import Path
from typing import Any

import numpy as np

from guardband._base.atomic import atomic_write
from guardband._base.errors import InputError, listing, show
from guardband._base.labels import code_labels, is_undecided, label_key, plain
from guardband._files import names, writers
from guardband._files.cells import is_absent
from guardband._files.opening import open_sheet
from guardband._files.reader import Reader
from guardband._files.request import Request
from guardband._files.sheet import as_list, at
from guardband._study.pool import Chunk, Pool

ID = "guardband_id"
_HELD_ROWS = 20_000_000  # a larger pool is read again for each pass


def pool_of(reader: Reader) -> Pool:
    held: list[Chunk] = []

    def chunks() -> Iterator[Chunk]:
        if held:
            yield from held
            return
        seen: list[Chunk] = []
        rows = 0
        for block in reader.blocks():
            chunk = Chunk(block["score"][:, 0], np.zeros(block.rows, np.int8), [None])
            if "group" in block:
                groups = [plain(name) for name in reader.categories["group"].values]
                chunk = Chunk(chunk.scores, block["group"][:, 0], groups)
            rows += block.rows
            seen = [*seen, chunk] if rows <= _HELD_ROWS else []
            yield chunk
        held.extend(seen)

    return Pool(chunks)


def id_of(row: int, study: str) -> str:
    """Text that a spreadsheet leaves alone. Its check ties it to one study, and catches a slip."""
    return f"r{row}-{zlib.crc32(f'{study}:{row}'.encode()) % 36**3:04x}"


def label_column(reader: Reader) -> str:
    taken = {names.key(column) for sheet in reader.sheets for column in sheet.columns}
    return next(
        name for name in ("label", "true_label", "guardband_label") if names.key(name) not in taken
    )


def write(path: Path, reader: Reader, rows: Sequence[int], study: str) -> None:
    """These rows of the pool, in this order, with no score and an empty column for the label."""
    first, wanted, start = reader.sheets[0], np.sort(rows), 0
    shown = [j for j in range(first.width) if j not in reader.positions(first)["score"]]
    header, found = [first.columns[j] for j in shown], {}
    for sheet in reader.sheets:
        same = sheet.columns == first.columns
        places = shown if same else [names.named(sheet, name, "--score") for name in header]
        for chunk in sheet.chunks(places):
            inside = wanted[slice(*wanted.searchsorted((start, start + len(chunk))))]
            columns = [at(chunk.column(j), inside - start) for j in places] if len(inside) else []
            for index, row in enumerate(inside.tolist()):
                found[row] = [*(column[index] for column in columns), *sheet.partition.values()]
            start += len(chunk)
    table: list[list[Any]] = [[ID, *header, *first.partition, label_column(reader)]]
    table += [[id_of(row, study), *found[row], None] for row in rows]
    with atomic_write(path) as stream:
        writers.for_people(
            stream, table, as_workbook=path.suffix == ".xlsx", from_text=first.kind == "text"
        )


def read(
    name: str, column: str, like: Request, study: str, positive: Any
) -> tuple[list[tuple[int, bool | None]], Sequence[Any]]:
    """The labels that a sheet has, by position in the pool, and the words that they are in."""
    request = replace(
        like,
        files={name: {}},
        named={"id": [ID], "label": [column]},
        remembered={},
        sheet=None,
        encoding=None,
    )
    rows, cells, places = [], [], []
    with ExitStack() as stack:
        sheet = open_sheet(name, request, stack)
        # A spreadsheet that took the CSV for another encoding puts its first three bytes in front.
        ids = [j for j, each in enumerate(sheet.columns) if each.strip().lower().endswith(ID)]
        if not ids or not names.matches(sheet, column):
            raise InputError(
                f"{name} must keep its columns {show(ID)} and {show(column)}, but has "
                f"{listing(sheet.columns)}. Put them back."
            )
        at_id, at_label = ids[0], names.named(sheet, column, "--labels")
        for chunk in sheet.chunks([at_id, at_label]):
            pairs = zip(as_list(chunk.column(at_id)), as_list(chunk.column(at_label)), strict=True)
            for index, (text, cell) in enumerate(pairs):
                if is_absent(cell):
                    continue
                match = re.fullmatch(r"r(\d{1,15})-\w+", str(text).strip().lower())
                if match is None or match[0] != id_of(int(match[1]), study):
                    raise InputError(
                        f"The id {show(text)} {sheet.place(chunk.line(index), at_id)} is none that "
                        "this study asked for. Remove that row, or put its id back."
                    )
                rows.append(int(match[1]))
                cells.append(cell)
                places.append(sheet.place(chunk.line(index), at_label))
    given = {
        label_key(cell): index
        for index, cell in reversed(list(enumerate(cells)))
        if not is_undecided(cell, positive)
    }
    firsts = list(given.values())
    coding = code_labels(
        [cells[i] for i in firsts],
        positive,
        lambda i: places[firsts[i]],
        option="--positive",
        complete=False,
    )
    meanings = dict(zip(given, coding.positive, strict=True))
    labels = [(row, meanings.get(label_key(cell))) for row, cell in zip(rows, cells, strict=True)]
    return labels, coding.values
