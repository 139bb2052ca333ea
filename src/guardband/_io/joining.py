"""Joining scores in one file and labels in another into one sheet."""

import warnings
from collections.abc import Sequence
from dataclasses import dataclass, replace
from pathlib import Path
from typing import Any

from guardband._core.errors import InputError, count, listing, show
from guardband._core.labels import is_missing, name_key
from guardband._io import names
from guardband._io.finding import holds_arrays
from guardband._io.request import Request
from guardband._io.sheet import Chunk, Sheet, as_list


def with_label_file(request: Request) -> Request:
    """Return the request with any table of labels that --label names added to its files."""
    paths = [name for name in request.named["label"] if Path(name).suffix and Path(name).is_file()]
    if not paths or all(map(holds_arrays, [*request.files, *paths])):
        return request
    labels = [name for name in request.named["label"] if name not in paths]
    files = {**request.files, **{path: {} for path in paths}}
    return replace(request, files=files, named={**request.named, "label": labels})


def are_a_pair(sheets: Sequence[Sheet], request: Request) -> bool:
    """Return whether two sheets hold different columns of the same rows, and not different rows."""
    if len(sheets) != 2 or not request.labelled:
        return False
    first, second = ({names.key(column) for column in sheet.columns} for sheet in sheets)
    roles = names.USUAL_NAMES - {"id"} | {names.key(name) for name in request.wanted}
    return bool(first - second and second - first) and (
        request.key is not None or roles.isdisjoint(first & second)
    )


def joined(first: Sheet, second: Sheet, key: str | None) -> Sheet:
    """Join two sheets by the ``key`` column, or by position if it is None."""
    left, right = _read_all(first), _read_all(second)
    if key is None:
        for j, name in enumerate(second.columns):
            for i in names.matches(first, name):
                if list(map(name_key, left.cells[i])) != list(map(name_key, right.cells[j])):
                    raise InputError(
                        f"{first.name} and {second.name} both have {show(name)}, and it differs "
                        "from row to row. Name the column that identifies a row with --key."
                    )
        if len(left) != len(right):
            raise InputError(
                f"{first.name} has {count(len(left), 'row')} and {second.name} {len(right):,}. To "
                "pair them, give both the same rows, or name an id column with --key."
            )
        pairs: list[tuple[int, int]] = [(row, row) for row in range(len(left))]
        paired_by = "position"
    else:
        pairs, paired_by = _pair_by_key(first, left, second, right, key), show(key)
    # A row with no match gets blanks, so that it is counted, and a biased set of labels is noticed.
    new_columns = [j for j, name in enumerate(second.columns) if not names.matches(first, name)]
    for column in (*left.cells, *right.cells):
        column.append(None)  # the cell of row −1
    cells = [[column[row] for row, _ in pairs] for column in left.cells]
    cells += [[right.cells[j][row] for _, row in pairs] for j in new_columns]
    chunk = _MemoryChunk(cells)
    matched = sum(-1 not in pair for pair in pairs)
    return Sheet(
        name=f"{first.name} paired with {second.name}",
        path=first.path,
        kind="columnar",
        columns=[*first.columns, *(second.columns[j] for j in new_columns)],
        width=len(cells),
        read=lambda *_: iter([chunk]),
        unit="pair",
        notes=[*first.notes, *second.notes, f"Paired {count(matched, 'row')} by {paired_by}."],
    )


@dataclass
class _MemoryChunk(Chunk):
    """A whole table in memory, as a list of cells for each column."""

    cells: list[list[Any]]

    def __len__(self) -> int:
        return len(self.cells[0])

    def column(self, index: int) -> list[Any]:
        return self.cells[index]

    def line(self, row: int) -> int:
        return row + 1


def _read_all(sheet: Sheet) -> _MemoryChunk:
    cells: list[list[Any]] = [[] for _ in sheet.columns]
    for chunk in sheet.chunks(range(len(cells))):
        for index, column in enumerate(cells):
            column += as_list(sheet.cells(chunk, index))
    return _MemoryChunk(cells)


def _pair_by_key(
    first: Sheet, left: _MemoryChunk, second: Sheet, right: _MemoryChunk, key: str
) -> list[tuple[int, int]]:
    """Return the row numbers of a full outer join, with −1 for a row that has no match."""
    left_rows = _rows_by_key(first, left, key)
    right_rows = _rows_by_key(second, right, key)
    match = {row: right_rows[value] for value, row in left_rows.items() if value in right_rows}
    if not match:
        raise InputError(
            f"No {show(key)} is in both files: {first.name} has {listing(left_rows, 2)}, and "
            f"{second.name} {listing(right_rows, 2)}. Write them alike."
        )
    if len(match) < max(len(left), len(right)):
        warnings.warn(
            f"Left out for having no match: {count(len(left) - len(match), 'row')} of {first.name} "
            f"and {len(right) - len(match):,} of {second.name}. That is safe only if they are at "
            "random.",
            stacklevel=2,
        )
    unmatched = sorted(set(range(len(right))) - set(match.values()))
    pairs = [(row, match.get(row, -1)) for row in range(len(left))]
    return pairs + [(-1, row) for row in unmatched]


def _rows_by_key(sheet: Sheet, table: _MemoryChunk, key: str) -> dict[str, int]:
    """Map each key to its row. Refuse a key that occurs twice."""
    rows: dict[str, int] = {}
    for row, cell in enumerate(table.cells[names.named(sheet, key, "--key")]):
        if not is_missing(cell) and rows.setdefault(name_key(cell).removesuffix(".0"), row) != row:
            raise InputError(f"{sheet.name} has the key {show(cell)} twice. Keep one row for each.")
    return rows
