"""Tables with a list in each row, such as a question's passages, read as one row an entry."""

from collections.abc import Iterator, Mapping, Sequence
from dataclasses import dataclass, replace
from functools import cached_property
from typing import Any

import numpy as np
import pyarrow as pa

from guardband._core.errors import InputError, show
from guardband._core.types import Bools, Ints
from guardband._io import names
from guardband._io.json_rows import get_nested, leaves
from guardband._io.request import EACH, Request
from guardband._io.sheet import Cells, Chunk, Sheet, as_list, from_numpy

_LISTS_A_FILE = 1 << 40  # so that the lists of several files have different numbers


@dataclass(kw_only=True, eq=False)
class ListSheet(Sheet):
    """The columns of ``whole``, the fields of the objects in its lists, and each list's number."""

    whole: Sheet
    fields: Sequence[tuple[int, Sequence[str]]]  # each one's column, and its keys in an object
    scored: int  # the column whose lists are the entries
    is_labelled: bool

    @property
    def as_written(self) -> Sheet:
        return self.whole


@dataclass
class ListChunk(Chunk):
    """A row for each entry. Among labelled rows, one more stands in for each empty list."""

    sheet: ListSheet
    whole: Chunk
    first_number: int

    def __len__(self) -> int:
        return len(self._rows)

    def line(self, row: int) -> int:
        return self.whole.line(int(self._rows[row]))

    def column(self, index: int) -> Cells:
        if index == len(self.sheet.columns) - 1:
            return from_numpy(self.first_number + self._rows)
        column, keys = self._source(index)
        found: list[Any] = []
        for cell, size in zip(self._cells(column), self._sizes.tolist(), strict=True):
            if not isinstance(cell, list):
                found += [None if keys else cell] * max(size, self.sheet.is_labelled)
            elif len(cell) == size > 0:
                found += [get_nested(entry, keys) for entry in cell]
            else:
                found += [None] * max(size, self.sheet.is_labelled)
        return found

    @property
    def is_entry(self) -> Bools:
        return np.asarray(self._sizes[self._rows] > 0)

    def check(self, positions: Mapping[str, Sequence[int]]) -> None:
        """Refuse lists that do not pair up. Only scores and labels must be lists."""
        for role, (index, *_) in positions.items():
            if index == len(self.sheet.columns) - 1:
                continue
            column = self._source(index)[0]
            for row, cell in enumerate(self._cells(column)):
                is_blank = cell is None and (role == "label" or not self.sheet.is_labelled)
                if not isinstance(cell, list) and role in ("score", "label") and not is_blank:
                    problem = f"is {show(cell)}. Give a list, and [] for one with nothing in it"
                    if role == "label":
                        entry = f"{self.sheet.columns[self.sheet.scored]}.1"
                        problem += (
                            f". For one score a row, name its position, as in --score {entry}"
                        )
                elif isinstance(cell, list) and len(cell) != self._sizes[row]:
                    problem = (
                        f"has {len(cell):,} entries for {self._sizes[row]:,} scores. Give one for "
                        "each score"
                    )
                elif cell == [] and role in ("group", "unit") and self.sheet.is_labelled:
                    problem = f"is empty, so this row has none. Give one {role} for the whole row"
                else:
                    continue
                where = self.sheet.place(self.whole.line(row), column)
                raise InputError(f"The {role} {where} {problem}.")

    def as_lists(self, by_entry: Any) -> Any:
        """Gather an Arrow array into a list for each row, or a null where it had none."""
        ends = pa.array(np.append(0, self._sizes.cumsum()), pa.int32())
        is_null = pa.array([cell is None for cell in self._cells(self.sheet.scored)], pa.bool_())
        return pa.ListArray.from_arrays(ends, by_entry, mask=is_null)

    def _source(self, index: int) -> tuple[int, Sequence[str]]:
        field = index - len(self.sheet.whole.columns)
        return (index, ()) if field < 0 else self.sheet.fields[field]

    def _cells(self, column: int) -> list[Any]:
        if column not in self._read:
            self._read[column] = as_list(self.sheet.whole.cells(self.whole, column))
        return self._read[column]

    @cached_property
    def _read(self) -> dict[int, list[Any]]:
        return {}

    @cached_property
    def _sizes(self) -> Ints:
        lists = self._cells(self.sheet.scored)
        return np.array([len(c) if isinstance(c, list) else 0 for c in lists], dtype=np.intp)

    @cached_property
    def _rows(self) -> Ints:
        return np.repeat(
            np.arange(len(self.whole)), np.maximum(self._sizes, self.sheet.is_labelled)
        )


def by_entry(sheets: list[Sheet], request: Request) -> tuple[list[Sheet], Request]:
    """If the scores are in lists, return sheets of their entries, with each list as a unit."""
    if not request.takes_lists or (name := _list_of_scores(sheets[0], request)) is None:
        return sheets, request
    unit = "list" if names.matches(sheets[0], "unit") else "unit"
    opened: list[Sheet] = [
        _entries(sheet, name, unit, request, number * _LISTS_A_FILE)
        for number, sheet in enumerate(sheets)
    ]
    return opened, replace(
        request, named={**request.named, "unit": request.named["unit"] or [unit]}
    )


def _list_of_scores(sheet: Sheet, request: Request) -> str | None:
    """Return the name of the column that holds the scores, if it holds lists."""
    if sheet.kind not in ("json", "columnar") or sheet.origins:
        return None
    usual = [name for name in sheet.columns if names.key(name) in names.SCORE_WORDS]
    given = request.named["score"] or request.remembered.get("score") or usual
    if len(given) != 1 or len(found := names.matches(sheet, given[0].split(EACH)[0])) != 1:
        return None
    cells = sheet.sample(found[0], 100)
    return sheet.columns[found[0]] if any(isinstance(cell, list) for cell in cells) else None


def _entries(whole: Sheet, name: str, unit: str, request: Request, first_number: int) -> ListSheet:
    scored = names.named(whole, name, "--score")
    paths = [path.split(EACH, 1) for path in request.wanted if EACH in path]
    lists = {scored, *(j for parent, _ in paths for j in names.matches(whole, parent))}
    fields: dict[str, tuple[int, Sequence[str]]] = {}
    for column in sorted(lists):
        parent = whole.columns[column]
        cells = as_list(whole.cells(whole.head, column)) if whole.head else []
        objects = [entry for cell in cells if isinstance(cell, list) for entry in cell]
        wanted = [tuple(keys.split(".")) for each, keys in paths if each == parent]
        present = [k for k in wanted if any(get_nested(o, k) is not None for o in objects)]
        # The fields of the first few objects are offered where the user named none, or a wrong one.
        found = [*present, *(keys for entry in objects[:20] for keys in leaves(entry) if keys)]
        for keys in found if objects else wanted:
            fields[f"{parent}{EACH}{'.'.join(keys)}"] = column, keys

    def read(needed: Sequence[int], to_copy: bool) -> Iterator[Chunk]:
        number, own = first_number, (j for j in needed if j < len(whole.columns))
        for chunk in whole.chunks(sorted({*lists, *own}), to_copy=to_copy):
            yield ListChunk(sheet, chunk, number)
            number += len(chunk)

    sheet = ListSheet(
        name=whole.name,
        path=whole.path,
        kind=whole.kind,
        columns=[*whole.columns, *fields, unit],
        width=whole.width,
        read=read,
        unit=whole.unit,
        notes=whole.notes,
        whole=whole,
        fields=list(fields.values()),
        scored=scored,
        is_labelled=request.labelled,
    )
    return sheet
