"""The interface that every kind of table file has once it is open."""

import re
from abc import ABC, abstractmethod
from collections.abc import Callable, Collection, Iterable, Iterator, Sequence
from dataclasses import dataclass, field
from functools import cached_property
from pathlib import Path
from typing import Any, Literal, TypeAlias

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from guardband._core.errors import InputError, show
from guardband._core.types import Array, Ints

MAX_COLUMNS = 20_000
MAX_EMPTY_ROWS = 2_000_000  # consecutive ones; a whole worksheet has half as many
_LIST = re.compile(r"\s*[\[({]([^][(){}:'\"]*)[\])}]\s*")


@dataclass(frozen=True)
class EncodedCells:
    """Dictionary-encoded cells: their distinct values, and each cell's position among those."""

    values: list[Any]
    codes: Ints


# An Arrow array of text, numbers or booleans; a list of any values; or `EncodedCells`.
Cells: TypeAlias = Any


class Chunk(ABC):
    """Consecutive rows of a sheet, without the empty ones."""

    @abstractmethod
    def __len__(self) -> int: ...

    @abstractmethod
    def column(self, index: int) -> Cells: ...

    def lenient_column(self, index: int) -> Cells:
        """Return a column that will reach no result, so that a damaged cell is no error."""
        return self.column(index)

    @abstractmethod
    def line(self, row: int) -> int:
        """Return the number of the line or record at which a row starts in its file."""

    def check_rows_differ(self, columns: Collection[int]) -> None:
        """Refuse a row whose cells in all these columns are merged with those above."""
        return

    def rows(self, width: int) -> Iterable[Sequence[Any]]:
        """Return every cell, row by row, to be written in another format."""
        return zip(*(as_list(self.column(index)) for index in range(width)), strict=True)


@dataclass(kw_only=True, eq=False)
class Sheet:
    """An open table.

    Its first ``width`` columns are the file's top-level ones. Nested fields, entries of lists and
    partitions follow.
    ``read`` takes the columns that will be asked for, and whether the rows will be written again.
    """

    name: str
    path: Path
    kind: Literal["text", "json", "columnar", "workbook"]
    columns: list[str]
    width: int
    read: Callable[[Sequence[int], bool], Iterator[Chunk]]
    unit: str = "line"
    rows: int | None = None
    has_rows: bool = True
    partition: dict[str, str | None] = field(default_factory=dict)
    entries: dict[int, tuple[int, int]] = field(default_factory=dict)  # a list's column, a position
    notes: list[str] = field(default_factory=list)
    nested_fields: Callable[[], list[str]] = list  # their paths, such as 'response.logprob'
    unreadable_header: Callable[[], InputError] | None = None  # set if it needs an --encoding
    origins: Sequence[str] = ()  # the file of each column, where two files were joined

    def __post_init__(self) -> None:
        check_width(self.name, len(self.columns))

    @property
    def as_written(self) -> "Sheet":
        """Return the sheet as its file has it, with any lists whole."""
        return self

    def chunks(self, needed: Sequence[int], *, to_copy: bool = False) -> Iterator[Chunk]:
        """Read the rows a chunk at a time. Only the ``needed`` columns are sure to be there."""
        in_file = len(self.columns) - len(self.partition)
        return self.read([self.holder(j) for j in needed if j < in_file], to_copy)

    def holder(self, column: int) -> int:
        """Return the column whose lists a column is an entry of, or else that column itself."""
        return self.entries[column][0] if column in self.entries else column

    def cells(self, chunk: Chunk, column: int) -> Cells:
        """Return one column of a chunk. A partition column repeats its folder's value."""
        if column in self.entries:
            return self._entry_cells(chunk, *self.entries[column])
        if (index := column - len(self.columns) + len(self.partition)) < 0:
            return chunk.column(column)
        return pa.repeat(pa.scalar(list(self.partition.values())[index], pa.string()), len(chunk))

    def _entry_cells(self, chunk: Chunk, column: int, position: int) -> Cells:
        """Return one entry of each list. An empty list or a word such as NA gives a blank."""
        found = []
        for row, cell in enumerate(as_list(chunk.column(column))):
            entries = entries_in(cell)
            if entries is None and (cell is None or not re.search(r"\d", str(cell))):
                found.append(cell)
            elif entries is None or 0 < len(entries) <= position:
                raise InputError(
                    f"The cell {show(cell)} {self.place(chunk.line(row), column)} has no entry "
                    f"{position}, counting from 0. Give a whole list in every row."
                )
            else:
                found.append(entries[position] if entries else None)
        kinds = set(map(type, found)) - {type(None)}
        return pa.array(found) if kinds in ({float}, {str}) else found

    @cached_property
    def head(self) -> Chunk | None:
        """Return the first chunk that has rows, or None if there is none."""
        return next(filter(len, self.chunks(range(len(self.columns)))), None)

    def sample(self, column: int, size: int) -> list[Any]:
        """Return about ``size`` cells of a column, spread over the first chunk."""
        if self.head is None:
            return []
        rows = np.arange(0, len(self.head), len(self.head) // size + 1)
        return take_cells(self.cells(self.head, column), rows)

    def place(self, line: int, column: int) -> str:
        """Describe a cell's position for an error message."""
        return f"in {self.name}, {self.unit} {line}, column {self.columns[column]!r}"


def check_width(name: str, columns: int) -> None:
    if columns > MAX_COLUMNS:
        raise InputError(f"{name} has more than {MAX_COLUMNS:,} columns. Keep only those needed.")


def is_blank(cell: Any) -> bool:
    return cell is None or (isinstance(cell, str) and not cell.strip())


def entries_in(cell: Any) -> list[Any] | None:
    """Return the entries of a list, or of text such as '[0.2, 0.8]'. Any other cell gives None."""
    if not isinstance(cell, str):
        return cell if isinstance(cell, list) else None
    if not (found := _LIST.fullmatch(cell)):
        return None
    return found[1].split(";") if ";" in cell else found[1].replace(",", " ").split()


def as_list(cells: Cells) -> list[Any]:
    if isinstance(cells, EncodedCells):
        return [cells.values[code] for code in cells.codes.tolist()]
    return cells if isinstance(cells, list) else list(cells.to_pylist())


def take_cells(cells: Cells, rows: Ints) -> list[Any]:
    """Return the cells in the given rows."""
    if isinstance(cells, pa.Array):
        return as_list(cells.take(from_numpy(rows)))
    values = as_list(cells)
    return [values[row] for row in rows.tolist()]


def dictionary_encode(cells: Cells) -> EncodedCells:
    """Encode cells as their distinct values, and each cell's position among those."""
    if isinstance(cells, pa.Array):
        encoded = cells.dictionary_encode(null_encoding="encode")
        return EncodedCells(encoded.dictionary.to_pylist(), to_numpy(encoded.indices))
    if isinstance(cells, EncodedCells):
        return cells
    # Lists and dicts cannot be keys, and True must not be taken for 1.
    keys = [(repr(cell),) if isinstance(cell, list | dict | bool) else cell for cell in cells]
    code_by_key = {key: code for code, key in enumerate(dict.fromkeys(keys))}
    values = list(dict(zip(keys, cells, strict=True)).values())
    return EncodedCells(values, np.array([code_by_key[key] for key in keys], dtype=np.intp))


def parse_floats(texts: Any, chosen: Any) -> Any:
    """Parse the chosen texts as floats, with null for the others."""
    return pc.if_else(chosen, texts, pa.nulls(len(texts), texts.type)).cast(pa.float64())


# PyArrow's conversions import pandas where it is installed, which doubles a command's start-up.


def to_numpy(array: Any, blank: float = 0) -> Array:
    """Convert an Arrow array of numbers or booleans to NumPy, with ``blank`` for a null."""
    if pa.types.is_boolean(array.type):
        return to_numpy(array.cast(pa.uint8()), blank).view(bool)
    known = np.from_dlpack(array.drop_null())
    if not array.null_count:
        return known
    values = np.full(len(array), blank, dtype=known.dtype)
    values[to_numpy(array.is_valid())] = known
    return values


def from_numpy(values: Array) -> Any:
    """Convert a NumPy array of numbers to Arrow."""
    buffers = [None, pa.py_buffer(np.ascontiguousarray(values))]
    return pa.Array.from_buffers(pa.from_numpy_dtype(values.dtype), len(values), buffers)
