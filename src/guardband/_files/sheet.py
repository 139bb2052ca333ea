"""What every kind of table file looks like once it is open."""

from abc import ABC, abstractmethod
from collections.abc import Callable, Iterable, Iterator, Sequence
from dataclasses import dataclass, field
from functools import cached_property
from pathlib import Path
from typing import Any, Literal, TypeAlias

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from guardband._base.errors import InputError
from guardband._base.types import Array, Ints

MOST_COLUMNS = 20_000
MOST_EMPTY_ROWS = 2_000_000  # in a run; a whole worksheet has half as many


@dataclass(frozen=True)
class Coded:
    """Cells as their distinct values, and each one's position among those."""

    values: list[Any]
    codes: Ints


# An Arrow array of text, numbers or booleans; a list of any values; or `Coded`.
Cells: TypeAlias = Any


class Chunk(ABC):
    """Consecutive rows, without the empty ones."""

    @abstractmethod
    def __len__(self) -> int: ...

    @abstractmethod
    def column(self, index: int) -> Cells: ...

    @abstractmethod
    def line(self, row: int) -> int:
        """Where a row starts in its file."""

    def rows(self, width: int) -> Iterable[Sequence[Any]]:
        """Every cell, to be written in another format."""
        return zip(*(as_list(self.column(index)) for index in range(width)), strict=True)


@dataclass(kw_only=True, eq=False)
class Sheet:
    """An open table. Its columns are the ``width`` of its own, then nested fields and partitions.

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
    notes: list[str] = field(default_factory=list)

    def __post_init__(self) -> None:
        check_width(self.name, len(self.columns))

    def chunks(self, needed: Sequence[int], *, to_copy: bool = False) -> Iterator[Chunk]:
        in_file = len(self.columns) - len(self.partition)
        return self.read([j for j in needed if j < in_file], to_copy)

    def cells(self, chunk: Chunk, column: int) -> Cells:
        if (index := column - len(self.columns) + len(self.partition)) < 0:
            return chunk.column(column)
        return pa.repeat(pa.scalar(list(self.partition.values())[index], pa.string()), len(chunk))

    @cached_property
    def head(self) -> Chunk | None:
        """The first rows, if there are any."""
        return next(filter(len, self.chunks(range(len(self.columns)))), None)

    def sample(self, column: int, size: int) -> list[Any]:
        """About so many cells, spread over the first rows."""
        if self.head is None:
            return []
        rows = np.arange(0, len(self.head), len(self.head) // size + 1)
        return at(self.cells(self.head, column), rows)

    def place(self, line: int, column: int) -> str:
        return f"in {self.name}, {self.unit} {line}, column {self.columns[column]!r}"


def check_width(name: str, columns: int) -> None:
    if columns > MOST_COLUMNS:
        raise InputError(f"{name} has more than {MOST_COLUMNS:,} columns. Keep only those needed.")


def is_blank(cell: Any) -> bool:
    return cell is None or (isinstance(cell, str) and not cell.strip())


def as_list(cells: Cells) -> list[Any]:
    if isinstance(cells, Coded):
        return [cells.values[code] for code in cells.codes.tolist()]
    return cells if isinstance(cells, list) else list(cells.to_pylist())


def at(cells: Cells, rows: Ints) -> list[Any]:
    if isinstance(cells, pa.Array):
        return as_list(cells.take(from_numpy(rows)))
    values = as_list(cells)
    return [values[row] for row in rows.tolist()]


def coded(cells: Cells) -> Coded:
    if isinstance(cells, pa.Array):
        encoded = cells.dictionary_encode(null_encoding="encode")
        return Coded(encoded.dictionary.to_pylist(), to_numpy(encoded.indices))
    if isinstance(cells, Coded):
        return cells
    # Lists and dicts cannot be keys, and True must not be taken for 1.
    keys = [(repr(cell),) if isinstance(cell, list | dict | bool) else cell for cell in cells]
    places = {key: place for place, key in enumerate(dict.fromkeys(keys))}
    values = list(dict(zip(keys, cells, strict=True)).values())
    return Coded(values, np.array([places[key] for key in keys], dtype=np.intp))


def numbers_where(texts: Any, chosen: Any) -> Any:
    """The chosen texts as numbers, and null for the others."""
    return pc.if_else(chosen, texts, pa.nulls(len(texts), texts.type)).cast(pa.float64())


# PyArrow's own conversions import pandas where it is installed, which doubles a command's start-up.


def to_numpy(array: Any, blank: float = 0) -> Array:
    if pa.types.is_boolean(array.type):
        return to_numpy(array.cast(pa.uint8()), blank).view(bool)
    known = np.from_dlpack(array.drop_null())
    if not array.null_count:
        return known
    values = np.full(len(array), blank, dtype=known.dtype)
    values[to_numpy(array.is_valid())] = known
    return values


def from_numpy(values: Array) -> Any:
    buffers = [None, pa.py_buffer(np.ascontiguousarray(values))]
    return pa.Array.from_buffers(pa.from_numpy_dtype(values.dtype), len(values), buffers)
