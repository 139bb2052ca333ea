"""Reading a study's pool from files, and writing and reading the sheets for its labellers."""

import re
import zlib
from collections.abc import Iterator, Sequence
from contextlib import ExitStack
from dataclasses import replace
from functools import partial
from pathlib import Path
from typing import Any

import numpy as np

from guardband._core.atomic import atomic_write
from guardband._core.errors import InputError, listing, show
from guardband._core.irreplaceable import SHEET_ID_COLUMN
from guardband._core.labels import plain
from guardband._io import names, writers
from guardband._io.cells import is_absent
from guardband._io.opening import open_sheet
from guardband._io.reader import Reader
from guardband._io.request import Request
from guardband._io.sheet import Sheet, as_list, take_cells
from guardband._workflows.study.pool import Pool, PoolChunk

ID = SHEET_ID_COLUMN
_MAX_CACHED_ROWS = 20_000_000  # a larger pool is read again for each pass


def read_pool(reader: Reader) -> Pool:
    """Return the reader's scores, groups and units as a pool, cached if it is small enough."""
    cache: list[PoolChunk] = []

    def chunks() -> Iterator[PoolChunk]:
        if cache:
            yield from cache
            return
        seen: list[PoolChunk] = []
        rows = 0
        for block in reader.blocks():
            chunk = PoolChunk(block["score"][:, 0], np.zeros(block.rows, np.int8), [None])
            if "group" in block:
                groups = [plain(name) for name in reader.categories["group"].values]
                chunk = PoolChunk(chunk.scores, block["group"][:, 0], groups)
            if "unit" in block:
                chunk = chunk._replace(units=block["unit"][:, 0])
            rows += block.rows
            seen = [*seen, chunk] if rows <= _MAX_CACHED_ROWS else []
            yield chunk
        cache.extend(seen)

    return Pool(chunks)


def row_id(row: int, study: str) -> str:
    """Return a row's id, as text that a spreadsheet leaves alone.

    Its checksum ties it to one study, and catches a typing error.
    """
    return f"r{row}-{zlib.crc32(f'{study}:{row}'.encode()) % 36**3:04x}"


def label_column(reader: Reader) -> str:
    """Return a name for the label column that the pool does not use already."""
    return free_name(reader.sheets, "label")


def free_name(sheets: Sequence[Sheet], name: str) -> str:
    taken = {names.key(column) for sheet in sheets for column in sheet.columns}
    choices = (name, f"true_{name}", f"guardband_{name}")
    return next(choice for choice in choices if names.key(choice) not in taken)


def write(path: Path, reader: Reader, rows: Sequence[int], study: str) -> None:
    """Write these rows of the pool in this order, with no score and an empty label column."""
    write_rows(path, reader.sheets, rows, study, reader.columns["score"], [label_column(reader)])


def write_rows(
    path: Path,
    sheets: Sequence[Sheet],
    rows: Sequence[int],
    study: str,
    hidden: Sequence[str],
    empty: Sequence[str],
) -> None:
    """Write these rows without the ``hidden`` columns, and with the ``empty`` ones to fill in."""
    first, wanted, start = sheets[0], np.sort(rows), 0
    unread = set(first.nested_fields()).difference(first.columns)  # fields that are no columns
    hidden = [
        name if name in unread else first.columns[first.holder(names.named(first, name, "--score"))]
        for name in hidden
    ]
    shown = [j for j in range(first.width) if first.columns[j] not in hidden]
    header, cells_by_row = [first.columns[j] for j in shown], {}
    for sheet in sheets:
        is_alike = sheet.columns == first.columns
        positions = shown if is_alike else [names.named(sheet, name, "--score") for name in header]
        for chunk in sheet.chunks(positions):
            chunk_rows = wanted[slice(*wanted.searchsorted((start, start + len(chunk))))]
            if len(chunk_rows):
                columns = [take_cells(chunk.column(j), chunk_rows - start) for j in positions]
                for row, *cells in zip(chunk_rows.tolist(), *columns, strict=True):
                    blind = map(partial(_without_fields, hidden), header, cells)
                    cells_by_row[row] = [*blind, *sheet.partition.values()]
            start += len(chunk)
    table: list[list[Any]] = [[ID, *header, *first.partition, *empty]]
    table += [[row_id(row, study), *cells_by_row[row], *[None] * len(empty)] for row in rows]
    with atomic_write(path) as stream:
        writers.write_for_labellers(
            stream, table, as_workbook=path.suffix == ".xlsx", from_text=first.kind == "text"
        )


def _without_fields(fields: Sequence[str], name: str, cell: Any) -> Any:
    """Remove nested fields, such as 'model.score', from the cell that is called ``name``."""
    if not isinstance(cell, dict | list) or not any(f.startswith(f"{name}.") for f in fields):
        return cell
    if isinstance(cell, list):
        return [_without_fields(fields, f"{name}.{j}", entry) for j, entry in enumerate(cell)]
    inner = {key: f"{name}.{key}" for key in cell if f"{name}.{key}" not in fields}
    return {key: _without_fields(fields, path, cell[key]) for key, path in inner.items()} or None


def read(
    name: str, column: str, like: Request, study: str
) -> tuple[list[int], list[Any], list[str]]:
    """Return each filled label cell of a sheet: its row in the pool, its value and its place."""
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
        id_columns = [
            j for j, heading in enumerate(sheet.columns) if heading.strip().lower().endswith(ID)
        ]
        if not id_columns or not names.matches(sheet, column):
            raise InputError(
                f"{name} must keep its columns {show(ID)} and {show(column)}, but has "
                f"{listing(sheet.columns)}. Put them back."
            )
        id_index, label_index = id_columns[0], names.named(sheet, column, "--labels")
        for chunk in sheet.chunks([id_index, label_index]):
            ids, answers = as_list(chunk.column(id_index)), as_list(chunk.column(label_index))
            for index, (text, cell) in enumerate(zip(ids, answers, strict=True)):
                if is_absent(cell):
                    continue
                match = re.fullmatch(r"r(\d{1,15})-\w+", str(text).strip().lower())
                if match is None or match[0] != row_id(int(match[1]), study):
                    raise InputError(
                        f"The id {show(text)} {sheet.place(chunk.line(index), id_index)} is none "
                        "that this study asked for. Remove that row, or put its id back."
                    )
                rows.append(int(match[1]))
                cells.append(cell)
                places.append(sheet.place(chunk.line(index), label_index))
    return rows, cells, places
