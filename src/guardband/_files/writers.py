"""Sheets written again with columns added, and every cell as it was."""

import bz2
import codecs
import csv
import gzip
import io
import json
import lzma
import math
import re
from collections.abc import Callable, Iterable, Iterator, Sequence
from contextlib import ExitStack
from dataclasses import dataclass, field
from datetime import date, time, timedelta
from decimal import Decimal
from functools import partial
from pathlib import Path
from types import SimpleNamespace
from typing import IO, Any, TypeAlias

import pyarrow as pa
import pyarrow.compute as pc

from guardband._base.errors import InputError, count
from guardband._files.cells import is_number
from guardband._files.columnar import ArrowChunk, ArrowSheet
from guardband._files.delimited import TextChunk, TextSheet
from guardband._files.json_rows import JsonChunk, JsonSheet
from guardband._files.sheet import Chunk, Sheet, coded
from guardband._files.workbook import RowChunk, Worksheet

# A chunk with its sheet, and an Arrow array for each added column.
Decided: TypeAlias = Iterable[tuple[Sheet, Chunk, Sequence[Any]]]

_PACKERS: dict[str, Callable[[Any], Any]] = {
    ".gz": lambda stream: gzip.GzipFile("", "wb", 6, stream, 0),
    ".bz2": lambda stream: bz2.BZ2File(stream, "wb"),
    ".xz": lambda stream: lzma.LZMAFile(stream, "wb"),  # noqa: SIM115
    ".zst": lambda stream: pa.CompressedOutputStream(_KeptOpen(stream), "zstd"),
}
_NOT_WRITTEN = {
    ".zip",
    ".7z",
    ".lz4",
    ".xls",
    ".xlsm",
    ".xlsb",
    ".ods",
    ".npy",
    ".npz",
    ".orc",
    ".avro",
}
_NOT_WRITTEN |= {".html", ".xml", ".pdf", ".pkl", ".h5", ".db", ".sqlite", ".duckdb"}
_SHEET_ROWS = 1_048_576
_SHEET_COLUMNS = 16_384
_SHEET_TEXT = 32_767


@dataclass
class Output:
    """The sheets with ``added`` columns, in the format of ``path``. None is standard output."""

    sheets: Sequence[Sheet]
    added: dict[str, Any]  # name and Arrow type
    path: Path | None
    notes: list[str] = field(default_factory=list)

    def __post_init__(self) -> None:
        self._first, self._columns = self.sheets[0], self.sheets[0].columns[: self.sheets[0].width]
        for sheet in self.sheets:
            same_names = sorted(sheet.columns[: sheet.width]) == sorted(self._columns)
            if not same_names or list(sheet.partition) != list(self._first.partition):
                raise InputError(
                    f"{sheet.name} has other columns than {self._first.name}. Run each alone."
                )

    def write(self, stream: IO[bytes], decided: Decided) -> None:
        suffixes = [
            "",
            "",
            *(suffix.lower() for suffix in (self.path.suffixes if self.path else ())),
        ]
        with ExitStack() as stack:
            if suffixes[-1] in _PACKERS:
                if suffixes[-2] == ".xlsx":
                    raise InputError("A workbook is compressed already. End its name with .xlsx.")
                stream = stack.enter_context(_PACKERS[suffixes.pop()](stream))
            suffix, first = suffixes[-1], self._first
            if suffix in _NOT_WRITTEN:
                raise InputError(
                    f"Cannot write {suffix}. Choose .csv, .xlsx, .parquet, .feather or .jsonl."
                )
            if suffix in (".parquet", ".pq", ".feather", ".arrow"):
                try:
                    self._columnar(stream, decided, is_parquet=suffix.startswith(".p"))
                except pa.ArrowNotImplementedError as error:
                    raise InputError(
                        f"Cannot write {suffix}: {error}. Write .csv or .jsonl."
                    ) from None
            elif suffix == ".xlsx":
                self._workbook(stream, decided)
            elif suffix in (".jsonl", ".ndjson", ".json") or (first.kind == "json" and not suffix):
                as_array = first.is_array if isinstance(first, JsonSheet) else True
                self._json(stream, decided, as_array=as_array and suffix in ("", ".json"))
            else:
                self._delimited(stream, decided, suffix)

    def _rows(self, sheet: Sheet, chunk: Chunk, new: Sequence[Any]) -> Iterator[tuple[Any, Any]]:
        """Each row's cells in the order of the first sheet, and its new ones."""
        rows = chunk.rows(sheet.width)
        if sheet.columns[: sheet.width] != self._columns:
            order = [sheet.columns.index(name) for name in self._columns]
            rows = ([row[j] for j in order] for row in rows)
        return zip(rows, zip(*(column.to_pylist() for column in new), strict=True), strict=True)

    def _delimited(self, stream: IO[bytes], decided: Decided, suffix: str) -> None:
        first = self._first
        mark = first.separator if isinstance(first, TextSheet) else ","
        if suffix == ".tsv" or (suffix == ".csv" and ".tsv" in first.name.lower()):
            mark = "\t" if suffix == ".tsv" else ","

        def can_copy(sheet: Sheet) -> bool:
            return isinstance(sheet, TextSheet) and (sheet.separator, sheet.columns) == (
                mark,
                first.columns,
            )

        def as_lines(rows: Iterable[Sequence[str]]) -> str:
            # The writer quotes a carriage return only if that is part of its line ending.
            lines: list[str] = []
            csv.writer(SimpleNamespace(write=lines.append), delimiter=mark).writerows(rows)
            return "".join(line[:-2] + "\n" for line in lines)

        def new_cell(value: Any) -> str:
            return as_lines([["", _inert(value)]]).removesuffix("\n")

        encoding = "utf-8"
        top = as_lines([[*self._columns, *map(_inert, self.added)]])
        risky = 0
        if isinstance(first, TextSheet) and can_copy(first):
            encoding = first.encoding if self.path else "utf-8"
            top = first.above
            if first.has_header:
                names = top.rstrip("\r\n")
                top = names + "".join(map(new_cell, self.added)) + (top[len(names) :] or "\n")
        encoder = codecs.getincrementalencoder(encoding)("surrogateescape")
        try:
            stream.write(encoder.encode(top))
            for sheet, chunk, new in decided:
                if isinstance(chunk, TextChunk) and can_copy(sheet):
                    text = chunk.extended(_joined([_each(new_cell, column) for column in new], ""))
                    stream.write(
                        text
                        if encoding == "utf-8"
                        else encoder.encode(text.decode(errors="surrogateescape"))
                    )
                    continue
                rows = [
                    [*map(_as_text, own), *map(_inert, more)]
                    for own, more in self._rows(sheet, chunk, new)
                ]
                risky += sum(
                    cell[:1] in " =+-@" and _inert(cell) != cell for row in rows for cell in row
                )
                stream.write(encoder.encode(as_lines(rows)))
        except UnicodeEncodeError:
            raise InputError(f"Some text cannot be written as {encoding}. Write .jsonl.") from None
        if risky:
            self.notes.append(
                f"A spreadsheet would run {count(risky, 'cell')} of this text file as a formula. "
                "They are unchanged: write .xlsx to open them safely."
            )

    def _json(self, stream: IO[bytes], decided: Decided, *, as_array: bool) -> None:
        names = [*self._columns, *self.added]
        if len(set(names)) < len(names):
            raise InputError("JSON cannot hold two columns of one name. Rename one, or write CSV.")
        between, wrote = ",\n" if as_array else "\n", False
        stream.write(b"[\n" if as_array else b"")
        for sheet, chunk, new in decided:
            if isinstance(chunk, JsonChunk) and (as_array or sheet.unit == "line"):
                fields = [
                    _each(partial(_field, k), c) for k, c in zip(self.added, new, strict=True)
                ]
                objects = chunk.extended(_joined(fields, ", ")).to_pylist()
            else:
                rows = self._rows(sheet, chunk, new)
                objects = [
                    _json(dict(zip(names, [*own, *more], strict=True))) for own, more in rows
                ]
            if objects:
                stream.write(((between if wrote else "") + between.join(objects)).encode())
                wrote = True
        if as_array or wrote:
            stream.write(b"\n]\n" if as_array else b"\n")

    def _columnar(self, stream: IO[bytes], decided: Decided, *, is_parquet: bool) -> None:
        from pyarrow import parquet

        first = self._first
        typed = [s.schema for s in self.sheets if isinstance(s, ArrowSheet)]
        # From anything else the cells are text, which keeps leading zeros and long ids.
        schema = pa.schema([(name, pa.string()) for name in self._columns])
        if len(typed) == len(self.sheets):
            schema = typed[0]
            if any(set(other) != set(schema) for other in typed):
                raise InputError(
                    f"The files' columns differ in type from {first.name}. Run each alone."
                )
        schema = pa.schema([*schema, *self.added.items()], schema.metadata)
        with (parquet.ParquetWriter if is_parquet else pa.ipc.new_file)(stream, schema) as writer:
            for sheet, chunk, new in decided:
                if isinstance(chunk, ArrowChunk) and len(typed) == len(self.sheets):
                    columns = chunk.batch.columns
                elif isinstance(chunk, TextChunk):
                    columns = [chunk.column(j).fill_null("") for j in range(sheet.width)]
                else:
                    rows = [
                        [c if c is None else _as_text(c) for c in row]
                        for row in chunk.rows(sheet.width)
                    ]
                    columns = [
                        pa.array([row[j] for row in rows], pa.string()) for j in range(sheet.width)
                    ]
                if sheet.columns != first.columns:
                    columns = [columns[sheet.columns.index(name)] for name in self._columns]
                writer.write(pa.record_batch([*columns, *new], schema=schema))

    def _workbook(self, stream: IO[bytes], decided: Decided) -> None:
        import openpyxl

        too_large = InputError("The table is too large for a worksheet. Write CSV or Parquet.")
        known_rows = sum(sheet.rows or 0 for sheet in self.sheets)
        if known_rows >= _SHEET_ROWS or len(self._columns) + len(self.added) > _SHEET_COLUMNS:
            raise too_large
        book, written = openpyxl.Workbook(write_only=True), 0
        page = book.create_sheet("Decisions")

        def append(
            cells: Sequence[Any], formats: Sequence[str] = (), *, from_text: int = 0
        ) -> None:
            nonlocal written
            if (written := written + 1) > _SHEET_ROWS:
                raise too_large
            row = [_cell(page, value, index < from_text) for index, value in enumerate(cells)]
            for cell, style in zip(row, formats, strict=False):
                cell.number_format = style or "General"
            page.append(row)

        try:
            for row in self._first.above if isinstance(self._first, Worksheet) else ():
                append(row.cells, row.formats)
            append([*self._columns, *self.added])
            for sheet, chunk, new in decided:
                for index, (own, more) in enumerate(self._rows(sheet, chunk, new)):
                    if isinstance(chunk, RowChunk) and sheet.columns == self._first.columns:
                        while sheet is self._first and written + 1 < chunk.line(index):
                            append([])
                        append([*own, *more], chunk.records[index].formats[: sheet.width])
                    else:
                        append([*own, *more], from_text=sheet.width if sheet.kind == "text" else 0)
        except BaseException:
            page.close()
            raise
        book.save(stream)


def for_people(
    stream: IO[bytes], rows: Sequence[Sequence[Any]], *, as_workbook: bool, from_text: bool
) -> None:
    """A small table to be opened in a spreadsheet, where no cell may run as a formula."""
    if not as_workbook:
        text = io.StringIO()
        csv.writer(text).writerows([map(_inert, row) for row in rows])
        stream.write(text.getvalue().encode("utf-8-sig", "replace"))  # Excel needs the mark
        return
    import openpyxl
    from openpyxl.cell.cell import ILLEGAL_CHARACTERS_RE

    book = openpyxl.Workbook(write_only=True)
    page = book.create_sheet("To label")
    page.freeze_panes = "A2"
    for index in range(len(rows[0])):
        widest = max(len(_as_text(row[index])) for row in rows[:50])
        page.column_dimensions[openpyxl.utils.get_column_letter(index + 1)].width = min(
            widest + 3, 80
        )
    for row in rows:
        legal = (
            ILLEGAL_CHARACTERS_RE.sub(" ", c)[:_SHEET_TEXT] if isinstance(c, str) else c
            for c in row
        )
        page.append([_cell(page, value, from_text) for value in legal])
    book.save(stream)


class _KeptOpen(io.RawIOBase):
    """PyArrow closes the stream that it compresses into."""

    def __init__(self, stream: IO[bytes]) -> None:
        self.write, self.writable = stream.write, stream.writable  # type: ignore[method-assign]


def _field(name: str, value: Any) -> str:
    return f"{_json(name)}: {_json(value)}"


def _each(text_of: Callable[[Any], str], column: Any) -> Any:
    """The text of each value, worked out once for equal ones."""
    distinct = coded(column)
    return pa.array(map(text_of, distinct.values), pa.string()).take(distinct.codes)


def _joined(columns: list[Any], between: str) -> Any:
    return pc.binary_join_element_wise(*columns, between)


def _cell(page: Any, value: Any, from_text: bool) -> Any:
    """A worksheet cell that is never a formula, and a number only if no digit is lost."""
    from openpyxl.cell import WriteOnlyCell
    from openpyxl.cell.cell import ILLEGAL_CHARACTERS_RE

    if value is None or value == "" or isinstance(value, bool | date | time | timedelta):
        return WriteOnlyCell(page, None if value == "" else value)
    text = _as_text(value)
    if len(text) > _SHEET_TEXT or ILLEGAL_CHARACTERS_RE.search(text):
        raise InputError("A cell is too long for a worksheet or has control characters. Write CSV.")
    cell = WriteOnlyCell(page, text)
    short = re.fullmatch(r"-?(0|[1-9]\d{0,14})(\.\d*[1-9])?", text, re.A) and len(text) <= 16
    typed = isinstance(value, float) and math.isfinite(value)
    cell.data_type = "n" if typed or (short and (from_text or not isinstance(value, str))) else "s"
    return cell


def _as_text(cell: Any) -> str:
    if isinstance(cell, list | dict):
        return _json(cell)
    return "" if cell is None else str(cell)


def _inert(cell: Any) -> str:
    """Text that a spreadsheet will not take for a formula."""
    text = _as_text(cell)
    return f"'{text}" if text.lstrip()[:1] in tuple("=+-@") and not is_number(text) else text


def _json(value: Any) -> str:
    """JSON that keeps every digit of a decimal."""
    if isinstance(value, dict):
        return "{" + ", ".join(f"{_json(str(k))}: {_json(v)}" for k, v in value.items()) + "}"
    if isinstance(value, list | tuple):
        return "[" + ", ".join(map(_json, value)) + "]"
    if isinstance(value, float) and not math.isfinite(value):
        return json.dumps(str(value))
    return str(value) if isinstance(value, Decimal) else json.dumps(value, default=str)
