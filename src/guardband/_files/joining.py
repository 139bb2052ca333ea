"""Scores in one file and labels in another, as one sheet."""

import warnings
from collections.abc import Sequence
from dataclasses import dataclass, replace
from pathlib import Path
from typing import Any

from guardband._base.errors import InputError, count, listing, show
from guardband._base.labels import is_missing, name_key
from guardband._files import names
from guardband._files.finding import holds_arrays
from guardband._files.request import Request
from guardband._files.sheet import Chunk, Sheet, as_list


def with_label_file(request: Request) -> Request:
    """The request with a table of labels, named by --label, among its files."""
    paths = [name for name in request.named["label"] if Path(name).suffix and Path(name).is_file()]
    if not paths or all(map(holds_arrays, [*request.files, *paths])):
        return request
    labels = [name for name in request.named["label"] if name not in paths]
    files = {**request.files, **{path: {} for path in paths}}
    return replace(request, files=files, named={**request.named, "label": labels})


def are_a_pair(sheets: Sequence[Sheet], request: Request) -> bool:
    """Whether two sheets hold different columns of the same rows, as opposed to different rows."""
    if len(sheets) != 2 or not request.labelled:
        return False
    first, second = ({names.key(column) for column in sheet.columns} for sheet in sheets)
    roles = names.USUAL_NAMES - {"id"} | {names.key(name) for name in request.wanted}
    return bool(first - second and second - first) and (
        request.key is not None or roles.isdisjoint(first & second)
    )


def joined(first: Sheet, second: Sheet, key: str | None) -> Sheet:
    left, right = _whole(first), _whole(second)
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
        how = "position"
    else:
        pairs, how = _by_key(first, left, second, right, key), show(key)
    # A row with no match gets blanks, so that it is counted, and a biased set of labels is noticed.
    new = [j for j, name in enumerate(second.columns) if not names.matches(first, name)]
    ours, theirs = ([[*column, None] for column in held.cells] for held in (left, right))
    cells = [[column[row] for row, _ in pairs] for column in ours]
    cells += [[theirs[j][row] for _, row in pairs] for j in new]
    chunk = _Held(cells)
    matched = sum(-1 not in pair for pair in pairs)
    return Sheet(
        name=f"{first.name} paired with {second.name}",
        path=first.path,
        kind="columnar",
        columns=[*first.columns, *(second.columns[j] for j in new)],
        width=len(cells),
        read=lambda *_: iter([chunk]),
        unit="pair",
        notes=[*first.notes, *second.notes, f"Paired {count(matched, 'row')} by {how}."],
    )


@dataclass
class _Held(Chunk):
    cells: list[list[Any]]

    def __len__(self) -> int:
        return len(self.cells[0])

    def column(self, index: int) -> list[Any]:
        return self.cells[index]

    def line(self, row: int) -> int:
        return row + 1


def _whole(sheet: Sheet) -> _Held:
    cells: list[list[Any]] = [[] for _ in sheet.columns]
    for chunk in sheet.chunks(range(len(cells))):
        for index, column in enumerate(cells):
            column += as_list(sheet.cells(chunk, index))
    return _Held(cells)


def _by_key(
    first: Sheet, left: _Held, second: Sheet, right: _Held, key: str
) -> list[tuple[int, int]]:
    """Every row of each, with its match or with −1."""
    ours = _rows_by_key(first, left, key)
    theirs = _rows_by_key(second, right, key)
    match = {row: theirs[each] for each, row in ours.items() if each in theirs}
    if not match:
        raise InputError(
            f"No {show(key)} is in both files: {first.name} has {listing(ours, 2)}, and "
            f"{second.name} {listing(theirs, 2)}. Write them alike."
        )
    if len(match) < max(len(left), len(right)):
        warnings.warn(
            f"Left out for having no match: {count(len(left) - len(match), 'row')} of {first.name} "
            f"and {len(right) - len(match):,} of {second.name}. That is safe only if they are at "
            "random.",
            stacklevel=2,
        )
    unmatched = sorted(set(range(len(right))) - set(match.values()))
    return [(row, match.get(row, -1)) for row in range(len(left))] + [
        (-1, row) for row in unmatched
    ]


def _rows_by_key(sheet: Sheet, held: _Held, key: str) -> dict[str, int]:
    rows: dict[str, int] = {}
    for row, cell in enumerate(held.cells[names.named(sheet, key, "--key")]):
        if not is_missing(cell) and rows.setdefault(name_key(cell).removesuffix(".0"), row) != row:
            raise InputError(f"{sheet.name} has the key {show(cell)} twice. Keep one row for each.")
    return rows
