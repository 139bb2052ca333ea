"""Typed columns: Parquet and Feather files, and arrays in NPY files."""

from collections.abc import Collection, Iterator, Sequence
from dataclasses import dataclass
from fnmatch import fnmatchcase
from pathlib import Path
from typing import Any

import numpy as np
import pyarrow as pa

from guardband._core.errors import InputError
from guardband._io import array_files
from guardband._io.sheet import Cells, Chunk, Sheet
from guardband._io.source import InputFile

MAGIC = PARQUET, FEATHER, ARROW_STREAM = b"PAR1", b"ARROW1", b"\xff\xff\xff\xff"
_CHUNK_CELLS = 1 << 20
_OTHER_STRING_TYPES = (pa.large_string(), pa.string_view())


@dataclass(kw_only=True, eq=False)
class ArrowSheet(Sheet):
    """A Parquet or Feather file."""

    schema: Any
    is_parquet: bool = False


@dataclass
class ArrowChunk(Chunk):
    """An Arrow record batch."""

    batch: Any
    first_row: int
    field_paths: Sequence[Sequence[int]]  # the indices that lead to each column through structs

    def __len__(self) -> int:
        return len(self.batch)

    def line(self, row: int) -> int:
        return self.first_row + row

    def column(self, index: int) -> Cells:
        column = self.batch.column(self.field_paths[index][0])
        for field in self.field_paths[index][1:]:
            column = column.flatten()[field]
        if pa.types.is_dictionary(column.type):
            values = column.dictionary
            values = values.cast(pa.string()) if values.type == pa.string_view() else values
            column = values.take(column.indices)
        if column.type == pa.float16():
            return column.cast(pa.float32())
        if pa.types.is_temporal(column.type) or column.type in _OTHER_STRING_TYPES:
            return column.cast(pa.string())  # Python cannot hold every time exactly
        checks = pa.types.is_floating, pa.types.is_integer, pa.types.is_boolean, pa.types.is_string
        return column if any(check(column.type) for check in checks) else column.to_pylist()


def open_columnar(source: InputFile, magic: bytes, wanted: Collection[str]) -> Sheet:
    """Open a Parquet or Arrow file. The wanted nested fields become columns, as 'a.b'."""
    from pyarrow import parquet

    path = source.decompressed_path(magic)
    with source.reading(UnicodeError):
        if magic == PARQUET:
            schema = parquet.read_schema(path)
            rows = parquet.read_metadata(path).num_rows
        else:
            open_arrow = pa.ipc.open_file if magic == FEATHER else pa.ipc.open_stream
            schema, rows = open_arrow(path).schema, None
        fields = list(_walk_fields(schema, "", ()))
    nested = [
        (name, steps)
        for name, steps in fields
        if len(steps) > 1 and any(fnmatchcase(name, pattern) for pattern in wanted)
    ]
    columns = [(name, steps) for name, steps in fields if len(steps) == 1] + nested

    def batches() -> Iterator[Any]:
        if magic == FEATHER:
            file = pa.ipc.open_file(path)
            yield from map(file.get_batch, range(file.num_record_batches))
        elif magic == ARROW_STREAM:
            yield from pa.ipc.open_stream(path)
        else:
            with parquet.ParquetFile(path, pre_buffer=False) as file:
                yield from file.iter_batches(max(_CHUNK_CELLS // max(len(schema), 4), 64))

    def read(*_: object) -> Iterator[Chunk]:
        first_row = 1
        with source.reading(UnicodeError):
            for batch in batches():
                batch.validate(full=True)
                yield ArrowChunk(batch, first_row, [steps for _, steps in columns])
                first_row += len(batch)

    return ArrowSheet(
        name=source.name,
        path=path,
        kind="columnar",
        columns=[name for name, _ in columns],
        width=len(schema),
        read=read,
        unit="row",
        rows=rows,
        schema=schema,
        is_parquet=magic == PARQUET,
        nested_fields=lambda: (
            [name for name, steps in fields if len(steps) > 1] + _in_lists(schema)
        ),
    )


def open_npy(name: str) -> Sheet:
    """Open an array to pair with a table. Floats not all 0 or 1 are scores; all else is labels."""
    array = array_files.open_npy(Path(name))
    if array.ndim not in (1, 2) or array.dtype.kind not in "biufU":
        raise InputError(f"{name} must hold a value, or a row of them, for each row of the table.")
    role = "score" if array.dtype.kind == "f" and not np.isin(array, (0, 1)).all() else "label"
    columns = array.astype(array.dtype.newbyteorder("=")).reshape(len(array), -1).T
    names = [role] if len(columns) == 1 else [f"{role}_{j}" for j in range(len(columns))]
    chunk = ArrowChunk(pa.record_batch(list(columns), names), 1, [[j] for j in range(len(names))])
    return Sheet(
        name=name,
        path=Path(name),
        kind="columnar",
        columns=names,
        width=len(names),
        read=lambda *_: iter([chunk]),
        unit="row",
    )


def _in_lists(schema: Any) -> list[str]:
    """Name the fields of the objects in each list column, as 'passages.*.score'."""
    entries = ((field.name, getattr(field.type, "value_type", pa.null())) for field in schema)
    lists = ((name, entry) for name, entry in entries if pa.types.is_struct(entry))
    return [path for name, entry in lists for path, _ in _walk_fields(entry, f"{name}.*.", ())]


def _walk_fields(
    fields: Any, prefix: str, steps: tuple[int, ...]
) -> Iterator[tuple[str, tuple[int, ...]]]:
    """Yield the dotted name and the index path of each field, at any depth."""
    for index, field in enumerate(fields):
        yield prefix + field.name, (*steps, index)
        if pa.types.is_struct(field.type):
            yield from _walk_fields(field.type, f"{prefix}{field.name}.", (*steps, index))
