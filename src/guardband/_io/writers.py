"""Writing sheets again with columns added, and every cell as it was."""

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
from itertools import accumulate
from pathlib import Path
from types import SimpleNamespace
from typing import IO, Any, TypeAlias

import pyarrow as pa
import pyarrow.compute as pc

from guardband._core.errors import InputError, count
from guardband._io.cells import is_number
from guardband._io.columnar import ArrowChunk, ArrowSheet
from guardband._io.delimited import TextChunk, TextSheet
from guardband._io.json_rows import JsonChunk, JsonSheet
from guardband._io.sheet import Chunk, Sheet, dictionary_encode
from guardband._io.workbook import Worksheet, WorksheetChunk

# A chunk with its sheet, and an Arrow array for each added column.
DecidedChunks: TypeAlias = Iterable[tuple[Sheet, Chunk, Sequence[Any]]]

_COMPRESSORS: dict[str, Callable[[Any], Any]] = {
    ".gz": lambda stream: gzip.GzipFile("", "wb", 6, stream, 0),
    ".bz2": lambda stream: bz2.BZ2File(stream, "wb"),
    ".xz": lambda stream: lzma.LZMAFile(stream, "wb"),  # noqa: SIM115
    ".zst": lambda stream: pa.CompressedOutputStream(_KeptOpen(stream), "zstd"),
}
_UNSUPPORTED_SUFFIXES = {".zip", ".7z", ".lz4", ".xls", ".xlsm", ".xlsb", ".ods", ".npy", ".npz"}
_UNSUPPORTED_SUFFIXES |= {".orc", ".avro", ".pkl", ".h5", ".db", ".sqlite", ".duckdb"}
_UNSUPPORTED_SUFFIXES |= {".html", ".xml", ".pdf"}
_XLSX_MAX_ROWS = 1_048_576
_XLSX_MAX_COLUMNS = 16_384
_XLSX_MAX_TEXT = 32_767
# What XML cannot hold is written as _x000D_ is, and so is the start of text that looks like that.
_XLSX_ESCAPED = re.compile(r"[\x00-\x08\x0b-\x1f\ud800-\udfff\ufffe\uffff]|_(?=x[\dA-Fa-f]{4}_)")


@dataclass
class TableWriter:
    """A writer of sheets with ``added`` columns, in the format that ``path`` ends with.

    A ``path`` of None stands for standard output.
    """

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

    def write(self, stream: IO[bytes], decided: DecidedChunks) -> None:
        """Write the chunks and their added columns to a stream."""
        suffixes = ["", "", *map(str.lower, self.path.suffixes if self.path else ())]
        with ExitStack() as stack:
            if suffixes[-1] in _COMPRESSORS:
                if suffixes[-2] == ".xlsx":
                    raise InputError("A workbook is compressed already. End its name with .xlsx.")
                stream = stack.enter_context(_COMPRESSORS[suffixes.pop()](stream))
            suffix, first = suffixes[-1], self._first
            if suffix == ".sql":
                raise InputError("apply writes decisions. For the rule as SQL, run guardband sql.")
            if suffix in _UNSUPPORTED_SUFFIXES:
                raise InputError(
                    f"Cannot write {suffix}. Choose .csv, .xlsx, .parquet, .feather or .jsonl."
                )
            if suffix in (".parquet", ".pq", ".feather", ".arrow"):
                try:
                    self._write_columnar(stream, decided, is_parquet=suffix.startswith(".p"))
                except pa.ArrowNotImplementedError as error:
                    raise InputError(
                        f"Cannot write {suffix}: {error}. Write .csv or .jsonl."
                    ) from None
            elif suffix == ".xlsx":
                self._write_workbook(stream, decided)
            elif suffix in (".jsonl", ".ndjson", ".json") or (first.kind == "json" and not suffix):
                as_array = first.is_array if isinstance(first, JsonSheet) else True
                self._write_json(stream, decided, as_array=as_array and suffix in ("", ".json"))
            else:
                self._write_delimited(stream, decided, suffix)

    def _rows(self, sheet: Sheet, chunk: Chunk, added: Sequence[Any]) -> Iterator[tuple[Any, Any]]:
        """Yield each row's cells in the column order of the first sheet, and its added cells."""
        rows = chunk.rows(sheet.width)
        if sheet.columns[: sheet.width] != self._columns:
            order = [sheet.columns.index(name) for name in self._columns]
            rows = ([row[j] for j in order] for row in rows)
        return zip(rows, zip(*(column.to_pylist() for column in added), strict=True), strict=True)

    def _write_delimited(self, stream: IO[bytes], decided: DecidedChunks, suffix: str) -> None:
        """Write delimited text, copying each row's original bytes where its layout is the same."""
        first = self._first
        separator = first.separator if isinstance(first, TextSheet) else ","
        if suffix == ".tsv" or (suffix == ".csv" and ".tsv" in first.name.lower()):
            separator = "\t" if suffix == ".tsv" else ","

        def can_copy(sheet: Sheet) -> bool:
            same_separator = isinstance(sheet, TextSheet) and sheet.separator == separator
            return same_separator and sheet.columns == first.columns

        def format_rows(rows: Iterable[Sequence[str]]) -> str:
            # The writer quotes a carriage return only if that is part of its line ending.
            lines: list[str] = []
            csv.writer(SimpleNamespace(write=lines.append), delimiter=separator).writerows(rows)
            return "".join(line[:-2] + "\n" for line in lines)

        def format_added_cell(value: Any) -> str:
            return format_rows([["", _escape_formula(value)]]).removesuffix("\n")

        encoding = "utf-8"
        preamble = format_rows([[*self._columns, *map(_escape_formula, self.added)]])
        formulas = 0
        if isinstance(first, TextSheet) and can_copy(first):
            encoding = first.encoding if self.path else "utf-8"
            preamble = first.preamble
            if first.has_header:
                names = preamble.rstrip("\r\n")
                ending = preamble[len(names) :] or "\n"
                preamble = names + "".join(map(format_added_cell, self.added)) + ending
        encoder = codecs.getincrementalencoder(encoding)("surrogateescape")
        try:
            stream.write(encoder.encode(preamble))
            for sheet, chunk, added in decided:
                if isinstance(chunk, TextChunk) and can_copy(sheet):
                    new_texts = [_format_column(format_added_cell, column) for column in added]
                    data = chunk.append_cells(pc.binary_join_element_wise(*new_texts, ""))
                    if encoding != "utf-8":
                        data = encoder.encode(data.decode(errors="surrogateescape"))
                    stream.write(data)
                    continue
                rows = [
                    [*map(_as_text, cells), *map(_escape_formula, new_cells)]
                    for cells, new_cells in self._rows(sheet, chunk, added)
                ]
                formulas += sum(
                    cell[:1] in " =+-@" and _escape_formula(cell) != cell
                    for row in rows
                    for cell in row
                )
                stream.write(encoder.encode(format_rows(rows)))
        except UnicodeEncodeError:
            raise InputError(f"Some text cannot be written as {encoding}. Write .jsonl.") from None
        if formulas:
            self.notes.append(
                f"A spreadsheet would run {count(formulas, 'cell')} of this text file as a "
                "formula. They are unchanged: write .xlsx to open them safely."
            )

    def _write_json(self, stream: IO[bytes], decided: DecidedChunks, *, as_array: bool) -> None:
        """Write JSON Lines or a JSON array, copying each object's original text where possible."""
        names = [*self._columns, *self.added]
        if len(set(names)) < len(names):
            raise InputError("JSON cannot hold two columns of one name. Rename one, or write CSV.")
        separator, has_objects = ",\n" if as_array else "\n", False
        stream.write(b"[\n" if as_array else b"")
        for sheet, chunk, added in decided:
            if isinstance(chunk, JsonChunk) and (as_array or sheet.unit == "line"):
                fields = [
                    _format_column(partial(_json_field, name), column)
                    for name, column in zip(self.added, added, strict=True)
                ]
                objects = chunk.append_fields(
                    pc.binary_join_element_wise(*fields, ", ")
                ).to_pylist()
            else:
                rows = self._rows(sheet, chunk, added)
                objects = [
                    _to_json(dict(zip(names, [*cells, *new_cells], strict=True)))
                    for cells, new_cells in rows
                ]
            if objects:
                start = separator if has_objects else ""
                stream.write((start + separator.join(objects)).encode())
                has_objects = True
        if as_array or has_objects:
            stream.write(b"\n]\n" if as_array else b"\n")

    def _write_columnar(
        self, stream: IO[bytes], decided: DecidedChunks, *, is_parquet: bool
    ) -> None:
        """Write Parquet or Feather, keeping the columns' types if every input has them."""
        from pyarrow import parquet

        first = self._first
        schemas = [s.schema for s in self.sheets if isinstance(s, ArrowSheet)]
        # From anything else the cells are text, which keeps leading zeros and long ids.
        schema = pa.schema([(name, pa.string()) for name in self._columns])
        if len(schemas) == len(self.sheets):
            schema = schemas[0]
            if any(set(other) != set(schema) for other in schemas):
                raise InputError(
                    f"The files' columns differ in type from {first.name}. Run each alone."
                )
        schema = pa.schema([*schema, *self.added.items()], schema.metadata)
        with (parquet.ParquetWriter if is_parquet else pa.ipc.new_file)(stream, schema) as writer:
            for sheet, chunk, added in decided:
                if isinstance(chunk, ArrowChunk) and len(schemas) == len(self.sheets):
                    columns = chunk.batch.columns
                elif isinstance(chunk, TextChunk):
                    columns = [chunk.column(j).fill_null("") for j in range(sheet.width)]
                else:
                    rows = list(chunk.rows(sheet.width))
                    columns = [_as_strings(row[j] for row in rows) for j in range(sheet.width)]
                if sheet.columns != first.columns:
                    columns = [columns[sheet.columns.index(name)] for name in self._columns]
                writer.write(pa.record_batch([*columns, *added], schema=schema))

    def _write_workbook(self, stream: IO[bytes], decided: DecidedChunks) -> None:
        """Write an xlsx workbook, keeping the title rows and number formats of an input one."""
        import openpyxl

        too_large = InputError(
            f"The table is too large for a worksheet, which holds {_XLSX_MAX_ROWS:,} rows of "
            f"{_XLSX_MAX_COLUMNS:,} cells. Write CSV or Parquet."
        )
        # Counting the rows first takes far less time than writing them, except from a workbook.
        sizes = (len(c) for s in self.sheets if s.kind != "workbook" for c in s.chunks([]))
        is_too_long = any(rows >= _XLSX_MAX_ROWS for rows in accumulate(sizes))
        if is_too_long or len(self._columns) + len(self.added) > _XLSX_MAX_COLUMNS:
            raise too_large
        book, written = openpyxl.Workbook(write_only=True), 0
        tab = book.create_sheet("Decisions")

        def append(
            cells: Sequence[Any], formats: Sequence[str] = (), *, from_text: int = 0
        ) -> None:
            nonlocal written
            if (written := written + 1) > _XLSX_MAX_ROWS:
                raise too_large
            if any(len(_as_worksheet_text(cell)) > _XLSX_MAX_TEXT for cell in cells):
                raise InputError(
                    f"A cell in row {written:,} is too long for a worksheet. Write CSV."
                )
            row = [
                _worksheet_cell(tab, value, index < from_text) for index, value in enumerate(cells)
            ]
            for cell, style in zip(row, formats, strict=False):
                cell.number_format = style or "General"
            tab.append(row)

        try:
            for row in self._first.title_rows if isinstance(self._first, Worksheet) else ():
                append(row.cells, row.formats)
            append([*self._columns, *self.added])
            for sheet, chunk, added in decided:
                for index, (cells, new_cells) in enumerate(self._rows(sheet, chunk, added)):
                    if isinstance(chunk, WorksheetChunk) and sheet.columns == self._first.columns:
                        while sheet is self._first and written + 1 < chunk.line(index):
                            append([])
                        append([*cells, *new_cells], chunk.records[index].formats[: sheet.width])
                    else:
                        text_columns = sheet.width if sheet.kind == "text" else 0
                        append([*cells, *new_cells], from_text=text_columns)
        except BaseException:
            tab.close()
            raise
        book.save(stream)


def write_for_labellers(
    stream: IO[bytes], rows: Sequence[Sequence[Any]], *, as_workbook: bool, from_text: bool
) -> None:
    """Write a small table to be opened in a spreadsheet, where no cell may run as a formula."""
    if not as_workbook:
        text = io.StringIO()
        csv.writer(text).writerows([map(_escape_formula, row) for row in rows])
        stream.write(text.getvalue().encode("utf-8-sig", "replace"))  # Excel needs the BOM
        return
    import openpyxl

    book = openpyxl.Workbook(write_only=True)
    tab = book.create_sheet("To label")
    tab.freeze_panes = "A2"
    for index in range(len(rows[0])):
        widest = max(len(_as_text(row[index])) for row in rows[:50])
        letter = openpyxl.utils.get_column_letter(index + 1)
        tab.column_dimensions[letter].width = min(widest + 3, 80)
    for row in rows:
        tab.append([_worksheet_cell(tab, value, from_text) for value in row])
    book.save(stream)


class _KeptOpen(io.RawIOBase):
    """A wrapper that keeps a stream open, as PyArrow closes the one that it compresses into."""

    def __init__(self, stream: IO[bytes]) -> None:
        self.write, self.writable = stream.write, stream.writable  # type: ignore[method-assign]


def _json_field(name: str, value: Any) -> str:
    return f"{_to_json(name)}: {_to_json(value)}"


def _format_column(format_value: Callable[[Any], str], column: Any) -> Any:
    """Format each value of a column as text, only once for equal values."""
    distinct = dictionary_encode(column.to_pylist() if pa.types.is_list(column.type) else column)
    return pa.array(map(format_value, distinct.values), pa.string()).take(distinct.codes)


def _worksheet_cell(tab: Any, value: Any, from_text: bool) -> Any:
    """Build a worksheet cell that is never a formula, and a number only if no digit is lost."""
    from openpyxl.cell import WriteOnlyCell

    if value is None or value == "" or isinstance(value, bool | date | time | timedelta):
        return WriteOnlyCell(tab, None if value == "" else value)
    text = _as_worksheet_text(value)[:_XLSX_MAX_TEXT]
    cell = WriteOnlyCell(tab, text)
    is_short = re.fullmatch(r"-?(0|[1-9]\d{0,14})(\.\d*[1-9])?", text, re.A) and len(text) <= 16
    is_float = isinstance(value, float) and math.isfinite(value)
    is_numeric = is_float or (is_short and (from_text or not isinstance(value, str)))
    cell.data_type = "n" if is_numeric else "s"
    return cell


def _as_worksheet_text(cell: Any) -> str:
    return _XLSX_ESCAPED.sub(lambda found: f"_x{ord(found[0]):04X}_", _as_text(cell))


def _as_text(cell: Any) -> str:
    if isinstance(cell, list | dict):
        return _to_json(cell)
    return "" if cell is None else str(cell)


def _as_strings(cells: Iterable[Any]) -> Any:
    return pa.array([None if cell is None else _as_text(cell) for cell in cells], pa.string())


def _escape_formula(cell: Any) -> str:
    """Return a cell as text that a spreadsheet will not take for a formula."""
    text = _as_text(cell)
    return f"'{text}" if text.lstrip()[:1] in tuple("=+-@") and not is_number(text) else text


def _to_json(value: Any) -> str:
    """Encode a value as JSON, keeping every digit of a decimal."""
    if isinstance(value, dict):
        return "{" + ", ".join(f"{_to_json(str(k))}: {_to_json(v)}" for k, v in value.items()) + "}"
    if isinstance(value, list | tuple):
        return "[" + ", ".join(map(_to_json, value)) + "]"
    if isinstance(value, float) and not math.isfinite(value):
        return json.dumps(str(value))
    return str(value) if isinstance(value, Decimal) else json.dumps(value, default=str)
