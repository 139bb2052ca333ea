"""JSON Lines and JSON arrays of objects, parsed by DuckDB."""

import io
import json
import re
from array import array
from collections.abc import Callable, Collection, Iterator, Sequence
from contextlib import ExitStack, suppress
from dataclasses import dataclass
from decimal import Decimal
from functools import lru_cache
from itertools import islice
from pathlib import Path
from typing import Any

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from guardband._core.errors import InputError
from guardband._io import database, names
from guardband._io.sheet import (
    Cells,
    Chunk,
    EncodedCells,
    Sheet,
    dictionary_encode,
    from_numpy,
    parse_floats,
    to_numpy,
)
from guardband._io.source import MAX_LINE_LENGTH, UNDECODED, InputFile, scratch_folder

_MAX_DEPTH = 100
# SQL that is true where over _MAX_DEPTH brackets open with none closed, outside any strings.
_TOO_DEEP = rf"""CASE WHEN strlen(json) <= {2 * _MAX_DEPTH} THEN false ELSE regexp_matches(
    regexp_replace(json, '"(\\.|[^"\\])*"|[^][{{}}"]+', '', 'g'),
    '[[{{]{{{_MAX_DEPTH + 1}}}') END"""
_CHUNK_ROWS, _ROWS_FOR_KEYS = 1 << 14, 1000


@dataclass(kw_only=True, eq=False)
class JsonSheet(Sheet):
    """A file of JSON Lines, or a JSON array of objects."""

    is_array: bool


def open_json(
    source: InputFile, encoding: str, wanted: Collection[str], *, is_array: bool, every_key: bool
) -> Sheet:
    """Open JSON rows. The columns are the top-level keys, and wanted nested fields as 'a.b'."""
    if not is_array:
        _check_is_no_document(source)
    if UNDECODED.search(next(source.text_blocks(encoding), "")):
        raise source.undecodable_error(source.name)
    path = _as_plain_utf8(source, encoding)
    connection = _connection(source.stack)
    layout = (
        "format = 'array'" if is_array else "format = 'newline_delimited', ignore_errors = true"
    )
    layout += ", compression = 'uncompressed', hive_partitioning = false"
    objects = f"read_json_objects({database.file(path)}, {layout})"

    def keys_under(parent: Sequence[str], *, every_row: bool) -> list[str]:
        query = f"SELECT json_keys(json, {_json_pointer(parent)}) AS keys FROM {objects}"
        with source.reading(database.error()):
            lists = connection.sql(f"{query} LIMIT {_ROWS_FOR_KEYS}").fetchall()
            if every_row and len(lists) == _ROWS_FOR_KEYS:
                lists += connection.sql(f"SELECT DISTINCT * FROM ({query}) ORDER BY ALL").fetchall()
        return list(dict.fromkeys(key for (keys,) in lists for key in keys or ()))

    keys = keys_under((), every_row=every_key)
    if not every_key and not names.has_all(keys, wanted):  # any line may bring a new key
        keys = keys_under((), every_row=True)
    paths = {key: [key] for key in keys}
    for *parent, last in (name.split(".") for name in wanted if "." in name and name not in keys):
        pattern = re.escape(last).replace(r"\*", ".*")
        for every_row in (False, True):  # a label may first appear far down
            matching = [
                k for k in keys_under(parent, every_row=every_row) if re.fullmatch(pattern, k)
            ]
            if matching:
                break
        paths |= {".".join([*parent, key]): [*parent, key] for key in matching}

    nonempty_lines = _nonempty_lines(path)
    lines, offsets = array("q"), array("q")  # of each row, found only as far as they are needed

    def line_number(row: int) -> int:
        unread = 0 if is_array else max(row + 1 - len(lines), 0)
        for number, offset in islice(nonempty_lines, unread):
            lines.append(number)
            offsets.append(offset)
        return lines[row] if row < len(lines) else row + 1

    def parse_in_python(row: int, wanted_paths: list[list[str]]) -> dict[str, Any]:
        """Parse a row that DuckDB refused, or raise an error that names it.

        DuckDB refuses half an emoji, which text that was cut short often ends with.
        """
        line = line_number(row)
        text = ""
        with suppress(ValueError, IndexError, RecursionError), path.open("rb") as stream:
            stream.seek(offsets[row])
            text = stream.readline(MAX_LINE_LENGTH).decode(errors="surrogateescape").strip()
            fields = json.loads(text.encode())
            if isinstance(fields, dict) and re.search(r"\\u[dD][89a-fA-F]", text):
                cells = [get_nested(fields, steps) for steps in wanted_paths]
                return {"cells": list(map(json.dumps, cells)), "text": text, "bad": False}
        if UNDECODED.search(text):
            raise source.undecodable_error(f"Line {line} of {source.name}")
        raise InputError(
            f"{source.name}, {unit} {line}, is not a JSON object nested at most {_MAX_DEPTH} "
            "deep. Write one whole object for each row."
        )

    def nested_fields() -> list[str]:
        query = f"SELECT json FROM {objects} WHERE json IS NOT NULL LIMIT 20"
        found: list[str] = []
        with source.reading(database.error()), suppress(ValueError, RecursionError):
            for (text,) in connection.sql(query).fetchall():
                found += [".".join(steps) for steps in leaves(json.loads(text)) if len(steps) > 1]
        return list(dict.fromkeys(found))

    def read(chosen: Sequence[int], to_copy: bool) -> Iterator[Chunk]:
        chosen_paths = [paths[columns[j]] for j in chosen]
        pointers = ", ".join(map(_json_pointer, chosen_paths)) or "'/'"
        query = f"""
            SELECT json_extract(json, [{pointers}]) AS cells, {"json" if to_copy else "''"} AS text,
            json IS NULL OR NOT starts_with(json, '{{') OR ({_TOO_DEEP}) AS bad FROM {objects}"""
        first = 0
        with source.reading(database.error()), connection.cursor() as cursor:
            cursor.execute("SET streaming_buffer_size = '32MB'")  # or it parses on one core
            for batch in cursor.sql(query).arrow(_CHUNK_ROWS):
                if len(bad := np.flatnonzero(to_numpy(batch["bad"]))):
                    rows = batch.to_pylist()
                    for row in bad.tolist():
                        rows[row] = parse_in_python(first + row, chosen_paths)
                    batch = pa.RecordBatch.from_pylist(rows, batch.schema)
                yield JsonChunk(batch, chosen, keys, first, line_number)
                first += len(batch)

    unit, columns = "object" if is_array else "line", list(paths)
    sheet = JsonSheet(
        name=source.name,
        path=source.path,
        kind="json",
        columns=columns,
        width=len(keys),
        read=read,
        unit=unit,
        is_array=is_array,
        nested_fields=nested_fields,
    )
    if not keys and sheet.head is None:
        raise InputError(f"{source.name} is empty. Check that this is the right file.")
    return sheet


@lru_cache(maxsize=1)
def _connection(stack: ExitStack) -> Any:
    """Return the connection that a command's files share. Each of its threads needs 125 MB."""
    return database.connect(stack, threads=2)


def _check_is_no_document(source: InputFile) -> None:
    """Refuse a file that is one JSON object, and not one for each row."""
    with source.decompressed() as stream:
        first = stream.readline(MAX_LINE_LENGTH)
        is_alone = len(first) == MAX_LINE_LENGTH or not stream.read(100).strip()
    is_coco = b'"images"' in first and re.search(rb'"(annotations|licenses)": ?\[', first)
    if first.strip() == b"{" or (is_alone and is_coco):
        raise InputError(
            f"{source.name} is a JSON document, not a table. A COCO truth file goes with --label "
            "and --task boxes. For a table, write one object a line, or an array of objects."
        )


@dataclass
class JsonChunk(Chunk):
    """A batch from DuckDB, with the chosen cells of each object as JSON text."""

    batch: Any
    chosen: Sequence[int]
    keys: list[str]
    first_row: int
    line_number: Callable[[int], int]

    def __len__(self) -> int:
        return len(self.batch)

    def line(self, row: int) -> int:
        return self.line_number(self.first_row + row)

    def column(self, index: int) -> Cells:
        position = to_numpy(self.batch["cells"].offsets)[:-1] + self.chosen.index(index)
        texts = self.batch["cells"].values.take(from_numpy(position))
        is_null = pc.starts_with(texts, "n")
        if pc.all(pc.or_(is_null, pc.match_substring(texts, "."))).as_py():
            with suppress(pa.ArrowInvalid):  # a fast path for fractions, which are seldom equal
                return parse_floats(texts, pc.invert(is_null))
        distinct = dictionary_encode(texts)
        values = [json.loads(text or "null") for text in distinct.values]
        return EncodedCells(values, distinct.codes)

    def rows(self, width: int) -> Iterator[Sequence[Any]]:
        for row, text in enumerate(self.batch["text"].to_pylist()):
            try:  # parse it again, as DuckDB would round long decimals
                fields = json.loads(text, parse_float=Decimal)
            except ValueError as error:
                raise InputError(
                    f"The JSON at line {self.line(row)} is not strict: {error}."
                ) from None
            yield [fields.get(key) for key in self.keys]

    def append_fields(self, added: Any) -> Any:
        """Return each object's original text, with the ``added`` fields before its last brace."""
        opened = pc.binary_slice(self.batch["text"].cast(pa.binary()), 0, -1).view(pa.string())
        comma = pc.if_else(pc.ends_with(pc.ascii_rtrim(opened, " \t\r\n"), "{"), "", ", ")
        return pc.binary_join_element_wise(opened, comma, added, "}", "")


def get_nested(value: Any, steps: Sequence[str]) -> Any:
    for key in steps:
        value = value.get(key) if isinstance(value, dict) else None
    return value


def leaves(value: Any, *steps: str) -> Iterator[tuple[str, ...]]:
    """Yield the keys that lead to each value that is not itself an object.

    In a list of objects, the key * stands for each, and the first is taken as an example.
    """
    if isinstance(value, list) and value and isinstance(value[0], dict):
        value = {"*": value[0]}
    if not isinstance(value, dict):
        yield steps
        return
    for key, inner in value.items():
        yield from leaves(inner, *steps, key)


def _nonempty_lines(path: Path) -> Iterator[tuple[int, int]]:
    """Yield the line number and the byte offset of each line that is not blank."""
    with path.open("rb") as lines:
        for number, line in enumerate(lines, 1):
            if line.strip():
                yield number, lines.tell() - len(line)


def _json_pointer(path: Sequence[str]) -> str:
    """Return the JSON Pointer to a nested field, as an SQL literal."""
    steps = "".join("/" + key.replace("~", "~0").replace("/", "~1") for key in path)
    return database.text(steps or "$")


def _as_plain_utf8(source: InputFile, encoding: str) -> Path:
    """Return the path of the file, or of an uncompressed UTF-8 copy if DuckDB needs one.

    DuckDB reads only UTF-8, and not every compression or line ending.
    """
    with source.path.open("rb") as stream:
        start = stream.read(1 << 16)
        if encoding == "utf-8" and start[:1] in b"{[ \r\n" and not re.search(rb"\r[^\n]", start):
            return source.path
    path = scratch_folder(source.stack) / "rows.json"
    since_brace = 0
    with source.decompressed() as stream, source.reading(UnicodeError), path.open("wb") as copy:
        text = io.TextIOWrapper(stream, encoding)
        while since_brace <= MAX_LINE_LENGTH and (block := text.read(1 << 20)):
            since_brace = 0 if "}" in block else since_brace + len(block)
            copy.write(block.encode())
    if since_brace > MAX_LINE_LENGTH:
        raise InputError(
            f"{source.name} has an object over {MAX_LINE_LENGTH >> 20} MB. Shorten it."
        )
    return path
