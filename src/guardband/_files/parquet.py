"""Parquet files."""

from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path
from typing import Any

import pyarrow as pa
from pyarrow import parquet

from guardband._base.errors import InputError
from guardband._files.sheet import Chunk, Record, Sheet

_CHUNK_CELLS = 1 << 20


class ArrowChunk(Chunk):
    """A chunk that keeps its columns typed, and makes rows only when they are asked for."""

    def __init__(self, batch: Any, first: int) -> None:
        self.batch, self._first = batch, first

    @property
    def records(self) -> list[Record]:  # type: ignore[override]
        rows = zip(*map(_values, self.batch.columns), strict=True)
        return [Record(self._first + index, cells) for index, cells in enumerate(rows)]

    def __len__(self) -> int:
        return len(self.batch)

    def column(self, index: int) -> Any:
        column = self.batch.column(index)
        if pa.types.is_dictionary(column.type):
            column = column.dictionary_decode()
        typed = (pa.types.is_floating, pa.types.is_integer, pa.types.is_boolean, pa.types.is_string)
        if column.type == pa.float16():
            return column.cast(pa.float32())
        return column if any(test(column.type) for test in typed) else _values(column)

    def line(self, row: int) -> int:
        return self._first + row


def open_parquet(path: Path, name: str) -> Sheet:
    with _opened(path, name) as file:
        columns, rows = list(file.schema_arrow.names), file.metadata.num_rows

    def chunks() -> Iterator[Chunk]:
        first = 1
        with _opened(path, name) as file:
            for batch in file.iter_batches(max(_CHUNK_CELLS // max(len(columns), 4), 64)):
                batch.validate(full=True)
                yield ArrowChunk(batch, first)
                first += len(batch)

    return Sheet(name, path, "parquet", columns, chunks, "row", rows=rows)


def schema_of(sheet: Sheet) -> Any:
    with _opened(sheet.path, sheet.name) as file:
        return file.schema_arrow


def _values(column: Any) -> list[Any]:
    """Python values, or text for times and dates, which Python cannot always hold exactly."""
    if pa.types.is_temporal(column.type):
        column = column.cast(pa.string())
    return list(column.to_pylist())


@contextmanager
def _opened(path: Path, name: str) -> Iterator[Any]:
    try:
        with parquet.ParquetFile(path, pre_buffer=False) as file:
            yield file
    except (OSError, pa.ArrowException, UnicodeError) as error:
        detail = str(error).partition("\n")[0].rstrip(".")
        raise InputError(f"Cannot read {name}: {detail}. Check that the file is whole.") from None
