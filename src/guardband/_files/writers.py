"""A sheet written again with columns added, and every cell as it was."""

import csv
import gzip
import io
import json
import math
import re
from collections.abc import Iterable, Iterator, Sequence
from contextlib import ExitStack
from dataclasses import dataclass, field
from datetime import date, time, timedelta
from decimal import Decimal
from itertools import chain
from pathlib import Path
from typing import IO, Any, TypeAlias

import pyarrow as pa

from guardband._base.errors import InputError, count
from guardband._files.cells import is_number
from guardband._files.sheet import Chunk, Record, Sheet

# A chunk, and an Arrow array for each added column with a value for each row that is not empty.
Decided: TypeAlias = Iterable[tuple[Chunk, Sequence[Any]]]

_KINDS = {
    ".parquet": "parquet",
    ".pq": "parquet",
    ".xlsx": "xlsx",
    ".jsonl": "jsonl",
    ".ndjson": "jsonl",
}
_SHEET_ROWS, _SHEET_COLUMNS, _SHEET_TEXT = 1_048_576, 16_384, 32_767


@dataclass
class Output:
    """The sheet with ``added`` columns, in the format of ``path``. None is standard output."""

    sheet: Sheet
    added: dict[str, Any]  # name and Arrow type
    path: Path | None
    notes: list[str] = field(default_factory=list)

    def write(self, stream: IO[bytes], decided: Decided) -> None:
        suffixes = [suffix.lower() for suffix in self.path.suffixes] if self.path else []
        with ExitStack() as stack:
            if suffixes[-1:] == [".gz"]:
                suffixes.pop()
                zipped: Any = gzip.GzipFile("", "wb", 6, stream, 0)
                stream = stack.enter_context(zipped)
            suffix = suffixes[-1] if suffixes else ""
            same = suffix in ("", ".json") and self.sheet.kind == "jsonl"
            kind = "jsonl" if same else _KINDS.get(suffix, "text")
            if kind == "parquet":
                self._parquet(stream, decided)
            elif kind == "xlsx":
                self._workbook(stream, decided)
            else:
                self._lines(stream, decided, kind, suffix)

    def _lines(self, stream: IO[bytes], decided: Decided, kind: str, suffix: str) -> None:
        sheet = self.sheet
        delimiter = sheet.delimiter
        if suffix == ".tsv" or (suffix == ".csv" and ".tsv" in sheet.name.lower()):
            delimiter = "\t" if suffix == ".tsv" else ","
        copied = kind == sheet.kind and (kind == "jsonl" or delimiter == sheet.delimiter)
        encoding = sheet.encoding if copied and self.path else "utf-8"
        text = io.TextIOWrapper(stream, encoding, "surrogateescape", "")
        try:
            if kind == "jsonl":
                text.writelines(self._json_lines(decided, copied))
            else:
                text.writelines(self._copied(decided) if copied else self._text(decided, delimiter))
        except UnicodeEncodeError:
            raise InputError(f"Some text cannot be written as {encoding}. Write .jsonl.") from None
        finally:
            text.detach()

    def _copied(self, decided: Decided) -> Iterator[str]:
        """Each record's own text, with the new cells before its line ending."""
        sheet, mark = self.sheet, self.sheet.delimiter

        def extended(record: Record, cells: Iterable[Any], missing: int) -> str:
            text = record.original[0]
            body = text.rstrip("\r\n")
            ending = text[len(body) :] or "\n"
            for _ in range(-missing):  # blank cells beyond the header
                body = body[: body.rindex(mark)]
            new = (_quoted(_inert(cell), mark) for cell in cells)
            return f"{body}{mark * missing}{mark}{mark.join(new)}{ending}"

        for record in sheet.above:
            is_header = sheet.has_header and record is sheet.above[-1]
            yield extended(record, self.added, 0) if is_header else record.original[0]
        for record, cells in _rows(decided):
            missing = len(sheet.columns) - record.original[1]
            yield extended(record, cells, missing) if record.cells else record.original[0]

    def _text(self, decided: Decided, delimiter: str) -> Iterator[str]:
        risky = 0
        for cells, new in self._table(decided):
            risky += sum(_inert(cell) != _as_text(cell) for cell in cells)
            line = io.StringIO()
            csv.writer(line, delimiter=delimiter).writerow(
                [*map(_as_text, cells), *map(_inert, new)]
            )
            yield line.getvalue()[:-2] + "\n"
        if risky:
            self.notes.append(
                f"A spreadsheet would run {count(risky, 'cell')} of this text file as a formula. "
                "They are unchanged: write .xlsx to open them safely."
            )

    def _table(self, decided: Decided) -> Iterator[tuple[Sequence[Any], Sequence[Any]]]:
        yield self.sheet.columns, list(self.added)
        yield from ((record.cells, cells) for record, cells in _rows(decided))

    def _json_lines(self, decided: Decided, copied: bool) -> Iterator[str]:
        if len(set(self.sheet.columns)) < len(self.sheet.columns):
            raise InputError("JSON cannot hold two columns of one name. Rename one, or write CSV.")
        for record, cells in _rows(decided):
            new = dict(zip(self.added, cells, strict=False))
            if not copied:
                yield _json(dict(zip(self.sheet.columns, record.cells, strict=False)) | new) + "\n"
            elif record.cells:
                yield f"{record.original[0].rstrip()[:-1]}, {_json(new)[1:]}\n"
            else:
                yield record.original[0]

    def _parquet(self, stream: IO[bytes], decided: Decided) -> None:
        from pyarrow import parquet

        from guardband._files.parquet import ArrowChunk, schema_of

        if self.sheet.kind == "parquet":
            schema = schema_of(self.sheet)
        else:  # text keeps leading zeros and long ids
            schema = pa.schema([(_unicode(name), pa.string()) for name in self.sheet.columns])
        for name, kind in self.added.items():
            schema = schema.append(pa.field(name, kind))
        with parquet.ParquetWriter(stream, schema) as writer:
            for chunk, new in decided:
                if isinstance(chunk, ArrowChunk):
                    columns = chunk.batch.columns
                else:
                    cells = map(chunk.column, range(len(self.sheet.columns)))
                    texts = (
                        [c if c is None else _unicode(_as_text(c)) for c in own] for own in cells
                    )
                    columns = [pa.array(own, pa.string()) for own in texts]
                writer.write(pa.record_batch([*columns, *new], schema=schema))

    def _workbook(self, stream: IO[bytes], decided: Decided) -> None:
        import openpyxl

        book = openpyxl.Workbook(write_only=True)
        page, sheet = book.create_sheet("Decisions"), self.sheet
        above = sheet.above[:-1] if sheet.kind == "xlsx" else []
        top = [*((record, ()) for record in above), (Record(0, sheet.columns), list(self.added))]
        try:
            for number, (record, new) in enumerate(chain(top, _rows(decided)), 1):
                if number > _SHEET_ROWS or len(record.cells) + len(new) > _SHEET_COLUMNS:
                    raise InputError(
                        "The table is too large for a worksheet. Write CSV or Parquet."
                    )
                row = [_cell(page, value, sheet.kind == "text") for value in record.cells]
                if sheet.kind == "xlsx":
                    for cell, style in zip(row, record.original or (), strict=False):
                        cell.number_format = style or "General"
                page.append([*row, *(_cell(page, value, False) for value in new)])
        except BaseException:
            page.close()
            raise
        book.save(stream)


def _rows(decided: Decided) -> Iterator[tuple[Record, Sequence[Any]]]:
    for chunk, columns in decided:
        new = zip(*(column.to_pylist() for column in columns), strict=True)
        yield from ((record, next(new) if record.cells else ()) for record in chunk.records)


def _cell(page: Any, value: Any, from_text: bool) -> Any:
    """A worksheet cell that is never a formula, and a number only if no digit is lost."""
    from openpyxl.cell import WriteOnlyCell
    from openpyxl.cell.cell import ILLEGAL_CHARACTERS_RE

    if value is None or isinstance(value, bool | date | time | timedelta):
        return WriteOnlyCell(page, value)
    text = _unicode(_as_text(value))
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


def _unicode(text: str) -> str:
    """Text whose undecoded bytes, if it has any, are spelt out."""
    return text if text.isascii() else text.encode("utf-8", "backslashreplace").decode()


def _inert(cell: Any) -> str:
    """Text that a spreadsheet will not take for a formula."""
    text = _as_text(cell)
    return f"'{text}" if text.lstrip()[:1] in tuple("=+-@") and not is_number(text) else text


def _quoted(text: str, delimiter: str) -> str:
    special = any(character in text for character in (delimiter, '"', "\n", "\r"))
    return '"' + text.replace('"', '""') + '"' if special else text


def _json(value: Any) -> str:
    """JSON that keeps every digit of a decimal."""
    if isinstance(value, dict):
        return "{" + ", ".join(f"{_json(str(k))}: {_json(v)}" for k, v in value.items()) + "}"
    if isinstance(value, list | tuple):
        return "[" + ", ".join(map(_json, value)) + "]"
    if isinstance(value, float) and not math.isfinite(value):
        return json.dumps(str(value))
    return str(value) if isinstance(value, Decimal) else json.dumps(value, default=str)
