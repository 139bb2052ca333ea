"""Joining scores in one file and labels in another into one sheet."""

from collections.abc import Sequence
from dataclasses import dataclass, replace
from functools import cached_property
from pathlib import Path
from typing import Any

from guardband._core.errors import InputError, count, listing, show
from guardband._core.labels import is_missing, name_key
from guardband._io import names
from guardband._io.cells import CategoryEncoder, is_absent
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
    differ = bool(first - second and second - first) and roles.isdisjoint(first & second)
    return differ or bool(request.key)


def joined(first: Sheet, second: Sheet, key: Sequence[str]) -> Sheet:
    """Join two sheets by the ``key`` columns, or by position if there are none.

    A row with no match gets blanks, so that it is counted, and a biased set of labels is noticed.
    A column that both have becomes one, unless they disagree: then whoever uses it is asked.
    """
    left, right = _pair_by_key(first, second, key) if key else _pair_by_position(first, second)
    columns = [_JoinedColumn(first, index, left) for index in range(len(first.columns))]
    for index, name in enumerate(second.columns):
        column, twins = _JoinedColumn(second, index, right), names.matches(first, name)
        if twins and columns[twins[0]].merge(column):
            continue
        if twins and not key:
            raise InputError(
                f"{first.name} and {second.name} both have {show(name)}, and it differs from row "
                "to row. Name the column that identifies a row with --key."
            )
        if twins:
            column.name = columns[twins[0]].name
        columns.append(column)
    matched = len(left) - left.count(-1) - right.count(-1)
    note = f"Paired {count(matched, 'row')} by {listing(key) or 'position'}."
    if matched < len(left):
        note += (
            f" With no match, and so with blanks: {count(right.count(-1), 'row')} of {first.name} "
            f"and {left.count(-1):,} of {second.name}."
        )
    return Sheet(
        name=f"{first.name} paired with {second.name}",
        path=first.path,
        kind="columnar",
        columns=[column.name for column in columns],
        origins=[column.sheet.name for column in columns],
        width=len(columns),
        read=lambda *_: iter([_JoinedChunk(columns)]),
        unit="pair",
        notes=[*first.notes, *second.notes, note],
        nested_fields=lambda: [*first.nested_fields(), *second.nested_fields()],
    )


def with_twins_named(sheet: Sheet, request: Request) -> Request:
    """Where the two files give one name to the scores and the labels, tell those columns apart."""
    twins = [j for j, name in enumerate(sheet.columns) if sheet.columns.count(name) > 1]
    if len(twins) != 2 or request.labels_are_numbers:
        return request
    name = sheet.columns[twins[0]]
    given = [request.named[role] for role in ("score", "label")]
    has_rival = any(names.has_usual_name(each) for each in sheet.columns if each != name)
    is_meant = all(list(each) == [name] or not (each or has_rival) for each in given)
    if not is_meant or not (found := names.score_and_label(sheet, twins)):
        return request
    label = sheet.columns[found[1]] = f"{name} (label)"
    sheet.notes.append(f"The scores are those in {sheet.origins[found[0]]}.")
    return replace(request, named={**request.named, "score": [name], "label": [label]})


class _JoinedColumn:
    """A column of one sheet, in the order of the joined rows. It is read when it is first used."""

    def __init__(self, sheet: Sheet, index: int, rows: list[int]) -> None:
        self.sheet, self.name, self.rows, self._index = sheet, sheet.columns[index], rows, index

    @cached_property
    def cells(self) -> list[Any]:
        cells = [*_read_column(self.sheet, self._index), None]  # the last is for row −1
        return [cells[row] for row in self.rows]

    def merge(self, other: "_JoinedColumn") -> bool:
        """Fill this column's blanks from another, unless they disagree. Return whether it did."""
        pairs = list(zip(self.cells, other.cells, strict=True))
        for a, b in pairs:
            if a != b and not (is_absent(a) or is_absent(b) or _key_text(a) == _key_text(b)):
                return False
        self.cells = [b if is_absent(a) and b is not None else a for a, b in pairs]
        return True


@dataclass
class _JoinedChunk(Chunk):
    """All the joined rows."""

    columns: list[_JoinedColumn]

    def __len__(self) -> int:
        return len(self.columns[0].rows)

    def column(self, index: int) -> list[Any]:
        return self.columns[index].cells

    def line(self, row: int) -> int:
        return row + 1


def _read_column(sheet: Sheet, index: int) -> list[Any]:
    return [cell for chunk in sheet.chunks([index]) for cell in as_list(sheet.cells(chunk, index))]


def _key_text(cell: Any) -> str:
    return name_key(cell).removesuffix(".0")


def _pair_by_position(first: Sheet, second: Sheet) -> tuple[list[int], list[int]]:
    """Return the row numbers in each sheet, which must have as many rows as each other."""
    left, right = (sum(map(len, sheet.chunks([0]))) for sheet in (first, second))
    if left != right:
        raise InputError(
            f"{first.name} has {count(left, 'row')} and {second.name} {right:,}. To pair them, "
            "give both the same rows, or name an id column with --key."
        )
    return list(range(left)), list(range(right))


def _pair_by_key(first: Sheet, second: Sheet, key: Sequence[str]) -> tuple[list[int], list[int]]:
    """Return each sheet's row numbers in a full outer join, with −1 where there is no match."""
    left, right = _keys_in(first, key), _keys_in(second, key)
    left_rows, right_rows = _rows_by_key(first, left), _rows_by_key(second, right)
    match = {row: right_rows[value] for value, row in left_rows.items() if value in right_rows}
    if not match:
        raise InputError(
            f"No {listing(key)} is in both files: {first.name} has {listing(left_rows, 2)}, and "
            f"{second.name} {listing(right_rows, 2)}. Write them alike."
        )
    partners = [match.get(row, -1) for row in range(len(left))]
    unmatched = sorted(set(range(len(right))) - set(partners))
    return [*range(len(left)), *[-1] * len(unmatched)], partners + unmatched


def _keys_in(sheet: Sheet, key: Sequence[str]) -> list[str | None]:
    """Return each row's key as text, or None if any part of it is blank."""
    columns = (_read_column(sheet, names.named(sheet, name, "--key")) for name in key)
    texts = [[None if is_missing(cell) else _key_text(cell) for cell in each] for each in columns]
    return as_list(CategoryEncoder(()).joined(key, texts))


def _rows_by_key(sheet: Sheet, keys: list[str | None]) -> dict[str, int]:
    """Map each key to its row. Refuse a key that occurs twice."""
    rows: dict[str, int] = {}
    for row, cell in enumerate(keys):
        if cell is not None and rows.setdefault(cell, row) != row:
            raise InputError(
                f"{sheet.name} has the key {show(cell)} twice. Keep one row for each, or repeat "
                "--key for each column that tells them apart."
            )
    return rows
