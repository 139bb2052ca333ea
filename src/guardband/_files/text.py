"""Delimited text and JSON Lines, in any common encoding, gzipped or not."""

import codecs
import csv
import gzip
import io
import json
import re
import zlib
from collections.abc import Collection, Iterator
from contextlib import contextmanager
from decimal import Decimal
from itertools import islice
from pathlib import Path
from typing import IO, Any

from guardband._base.errors import InputError
from guardband._files import header
from guardband._files.sheet import MOST_LINE, Chunk, Record, Sheet, check_width, chunked

_MARKS = (
    (codecs.BOM_UTF32_LE, "utf-32"),
    (codecs.BOM_UTF32_BE, "utf-32"),
    (codecs.BOM_UTF8, "utf-8-sig"),
    (codecs.BOM_UTF16_LE, "utf-16"),
    (codecs.BOM_UTF16_BE, "utf-16"),
)
_DELIMITERS = "\t;|, "  # on equal evidence, the earlier wins
_SCANNED = 32 << 20
_MOST_DEPTH = 100


def open_text(path: Path, name: str, wanted: Collection[str]) -> Sheet:
    encoding = _encoding(path, name)
    head = list(islice(_lines(path, name, encoding), 5000))
    first = next((line.strip() for line in head if line.strip()), "")
    # JSON Lines under a comment or a fence is refused as that, not as a table.
    fenced = re.match(r'(```|#|//).*\n\{".*\}\s', "".join(head[:3]))
    if re.match(r'\{\s*["}]', first) or (first == "{" and len(head) > 1) or fenced:
        return _json_lines(path, name, encoding, wanted)
    if re.match(r"\[\s*(\{|$)", first):
        raise InputError(f"{name} is a JSON array. Save it as JSON Lines, one object on each line.")
    declared = re.fullmatch(r'"?sep=(.)"?', head[0].rstrip("\r\n")) if head else None
    found, failure = [], None
    for delimiter in declared[1] if declared else _DELIMITERS:
        records: list[Record] = []
        try:
            records.extend(islice(_records(iter(head), name, delimiter), header.SAMPLE_RECORDS))
        except InputError as error:  # the sample may end inside quotes; reading will tell
            failure = error
        check_width(name, max((len(r.cells) for r in records if delimiter != " "), default=0))
        if layout := header.find(records, wanted):
            found.append((layout, delimiter, records[: layout.skip]))
    if not found:
        raise failure or InputError(f"{name} is empty. Check that this is the right file.")
    layout, delimiter, above = max(found, key=lambda each: _merit(*each[:2]))

    def chunks() -> Iterator[Chunk]:
        records = _records(_lines(path, name, encoding), name, delimiter)
        return chunked(islice(records, layout.skip, None), len(layout.columns), name)

    details: dict[str, Any] = {"above": above, "has_header": layout.has_header}
    return Sheet(
        name,
        path,
        "text",
        layout.columns,
        chunks,
        delimiter=delimiter,
        encoding=encoding,
        **details,
    )


def _merit(layout: header.Layout, delimiter: str) -> tuple[int, ...]:
    fits, numeric, hints, consistent = layout.merit
    several = len(layout.columns) > 1
    # Spaces are in all text, so they separate columns only when nothing else does.
    return (
        hints,
        numeric,
        layout.has_header and fits,
        several and delimiter != " ",
        fits,
        several,
        consistent,
    )


@contextmanager
def _bytes(path: Path, name: str) -> Iterator[IO[bytes]]:
    try:
        with path.open("rb") as stream:
            zipped = stream.peek(2)[:2] == b"\x1f\x8b"
            yield gzip.GzipFile(fileobj=stream) if zipped else stream  # type: ignore[misc]
    except (OSError, EOFError, zlib.error, UnicodeError) as error:
        detail = getattr(error, "strerror", None) or error
        raise InputError(f"Cannot read {name}: {detail}. Check that the file is whole.") from None


def _encoding(path: Path, name: str) -> str:
    with _bytes(path, name) as stream:
        data = stream.read(_SCANNED)
    for mark, encoding in _MARKS:
        if data.startswith(mark):
            return encoding
    even, odd = data[:4096:2].count(0), data[1:4096:2].count(0)
    if max(even, odd) > 0.3 * len(data[:4096]) > 10 * min(even, odd):
        return "utf-16-le" if odd > even else "utf-16-be"
    if even + odd > max(len(data[:4096]) / 200, 2):  # a stray NUL in a text cell is no matter
        raise InputError(f"{name} is not a table. Save it as CSV, Parquet, JSON Lines or xlsx.")
    try:
        codecs.getincrementaldecoder("utf-8")().decode(data, final=len(data) < _SCANNED)
    except UnicodeDecodeError:
        return "cp1252"
    return "utf-8"


def _lines(path: Path, name: str, encoding: str) -> Iterator[str]:
    """Lines with their endings. Bytes that do not decode are carried along, not replaced."""
    errors = "strict" if encoding.startswith(("utf-16", "utf-32")) else "surrogateescape"
    with _bytes(path, name) as stream, io.TextIOWrapper(stream, encoding, errors, "") as text:
        while line := text.readline(MOST_LINE + 1):
            if len(line) > MOST_LINE:
                raise InputError(f"{name} has a line over {MOST_LINE >> 20} MB. Shorten its cells.")
            if line != "\x1a":  # an old end-of-file mark
                yield line


def _records(lines: Iterator[str], name: str, delimiter: str) -> Iterator[Record]:
    csv.field_size_limit(max(csv.field_size_limit(), MOST_LINE))
    taken: list[str] = []

    def source() -> Iterator[str]:
        for line in lines:
            taken.append(line)
            yield line

    reader = csv.reader(source(), delimiter=delimiter, skipinitialspace=True, strict=True)
    number = 1
    while True:
        try:
            cells = next(reader)
        except StopIteration:
            return
        except csv.Error as error:
            # Text after a closing quote is harmless. Across lines, a stray quote swallows rows.
            if len(taken) > 1 or "expected after" not in str(error):
                raise InputError(
                    f"{name} has a quote in line {number} that is not closed properly. Close it, "
                    'or write it as "" inside a quoted cell.'
                ) from None
            cells = next(csv.reader(taken, delimiter=delimiter, skipinitialspace=True))
        yield Record(number, cells, (taken[0] if len(taken) == 1 else "".join(taken), len(cells)))
        number += len(taken)
        taken.clear()


def _json_lines(path: Path, name: str, encoding: str, wanted: Collection[str]) -> Sheet:
    """The top-level keys are the columns, with any nested fields that are wanted, as 'a.b'."""
    paths = [re.escape(each).replace(r"\*", "[^.]*") for each in wanted if "." in each]
    nested = re.compile("|".join(paths))

    def objects() -> Iterator[tuple[int, dict[str, Any], str]]:
        for number, line in enumerate(_lines(path, name, encoding), 1):
            try:
                row = json.loads(line, parse_float=Decimal) if line.strip() else {}
            except (ValueError, RecursionError, ArithmeticError):
                row = None
            if not isinstance(row, dict) or (
                line.count("[") + line.count("{") > _MOST_DEPTH and _too_deep(row)
            ):
                raise InputError(
                    f"{name}, line {number}, is not a JSON object nested at most {_MOST_DEPTH} "
                    "deep. Write one whole object on each line."
                )
            if paths:
                row |= {k: v for k, v in _fields(row) if k not in row and nested.fullmatch(k)}
            yield number, row, line

    keys: dict[str, Any] = {}
    for _, row, _ in objects():  # any line may bring a new key
        keys |= row
        check_width(name, len(keys))
    if not keys:
        raise InputError(f"{name} is empty. Check that this is the right file.")

    def chunks() -> Iterator[Chunk]:
        records = (Record(n, [row.get(k) for k in keys], (line, 0)) for n, row, line in objects())
        return chunked(records, len(keys), name)

    return Sheet(name, path, "jsonl", list(keys), chunks, encoding=encoding)


def _fields(row: dict[str, Any], lead: str = "") -> Iterator[tuple[str, Any]]:
    for key, value in row.items():
        yield lead + key, value
        if isinstance(value, dict):
            yield from _fields(value, f"{lead}{key}.")


def _too_deep(value: Any) -> bool:
    level = [value]
    for _ in range(_MOST_DEPTH):
        inner = (each.values() if isinstance(each, dict) else each for each in level)
        level = [item for each in inner for item in each if isinstance(item, list | dict)]
    return bool(level)
