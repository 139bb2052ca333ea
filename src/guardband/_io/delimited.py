"""Delimited text, parsed by PyArrow a block at a time.

DuckDB's reader drops empty lines and does not say where a row began. Without that, an error could
not name its line, and `apply` could not copy a row's original text.
"""

import csv
import io
import re
from collections import Counter
from collections.abc import Collection, Iterator
from contextlib import suppress
from dataclasses import dataclass
from functools import cached_property, partial
from itertools import chain, islice
from typing import Any

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc
import pyarrow.csv

from guardband._core.errors import InputError
from guardband._core.types import Bools, Ints
from guardband._io import header
from guardband._io.cells import is_number
from guardband._io.sheet import MAX_EMPTY_ROWS, Chunk, Sheet, check_width, from_numpy, to_numpy
from guardband._io.source import MAX_LINE_LENGTH, UNDECODED, InputFile

_SEPARATORS = "\t;|, "  # on equal evidence, the earlier wins
_QUOTED = '"[^"]*(?:""[^"]*)*"'
_SENTINEL = "guardband_last_row"


@dataclass(kw_only=True, eq=False)
class TextSheet(Sheet):
    """A file of delimited text."""

    separator: str
    encoding: str
    preamble: str  # the text before the data, which ends with the header if there is one
    has_header: bool


def open_delimited(source: InputFile, encoding: str, wanted: Collection[str]) -> Sheet:
    """Open delimited text, finding its separator and its header from the first lines."""
    lines = list(islice(io.StringIO(next(source.text_blocks(encoding), ""), newline=""), 5000))
    # The separator is the one under which a header is found. The sniffers of DuckDB and of Python
    # miss spaces, and split at decimal commas under a title or with no header. CleverCSV's splits
    # a single column at its decimal commas.
    declared = re.match(r'"?sep=(.)"?[\r\n]', lines[0], re.ASCII) if lines else None
    separators = declared[1] if declared else _SEPARATORS
    samples = {sep: _sample_records(lines, sep) for sep in separators}
    widths = (len(row) for sep, (rows, _) in samples.items() if sep != " " for row in rows)
    check_width(source.name, max(widths, default=0))
    layouts = {sep: header.find_layout(rows, wanted) for sep, (rows, _) in samples.items()}
    found = [(layout, separator) for separator, layout in layouts.items() if layout is not None]
    if not found:
        raise InputError(
            f"{source.name} is empty, or has no header. Check that it is the right file."
        )
    layout, separator = max(found, key=lambda pair: pair[0].rank(by_spaces=pair[1] == " "))
    rows, end_lines = samples[separator]
    preamble_lines, width = [0, *end_lines][layout.data_start], len(layout.columns)
    preamble = "".join(lines[:preamble_lines])
    usual_width = max(Counter(map(len, rows[layout.data_start :])).most_common(1) or [(0, 0)])[0]
    is_padded = separator == " " or f"{separator} " in lines[max(preamble_lines - 1, 0)]
    dialect = _Dialect(source, separator, layout.columns, max(usual_width, width), is_padded)

    def read(*_: object) -> Iterator[Chunk]:
        blocks = source.text_blocks(encoding)
        first_block = next(blocks)[len(preamble) :]
        return _parse_blocks(chain([first_block], blocks), dialect, preamble_lines + 1)

    return TextSheet(
        name=source.name,
        path=source.path,
        kind="text",
        columns=layout.columns,
        width=width,
        read=read,
        notes=layout.notes(source.name, f"line {preamble_lines}"),
        separator=separator,
        encoding=encoding,
        preamble=preamble,
        has_header=layout.has_header,
        unreadable_header=partial(source.undecodable_error, f"The header of {source.name}")
        if UNDECODED.search("".join(layout.columns))
        else None,
    )


def _sample_records(lines: list[str], separator: str) -> tuple[list[list[str]], list[int]]:
    """Return the first records, whatever their widths, and the line on which each ends."""
    reader = csv.reader(lines, delimiter=separator, skipinitialspace=True)
    rows = []
    ends = []
    with suppress(csv.Error):  # at a very long cell, the sample is long enough
        for row in islice(reader, header.SAMPLE_RECORDS):
            rows.append(row)
            ends.append(reader.line_num)
    return rows, ends


@dataclass(frozen=True)
class _Dialect:
    """How the rows of one file are laid out, and the file itself for error messages."""

    source: InputFile
    separator: str
    columns: list[str]
    usual_width: int  # of a row, which may end with empty cells
    is_padded: bool  # spaces after a separator are no part of a cell

    @property
    def name(self) -> str:
        return self.source.name

    @property
    def width(self) -> int:
        return len(self.columns)


def _parse_blocks(blocks: Iterator[str], dialect: _Dialect, line: int) -> Iterator[Chunk]:
    """Parse and check each block, joining one that ends inside quotes to the next."""
    text, empty_lines = "", 0
    for block in filter(None, blocks):
        text = (text + block).removesuffix("\x1a")  # an old end-of-file mark
        chunk = TextChunk(text, dialect, line)
        if chunk.ends_in_quotes and len(text) <= MAX_LINE_LENGTH:
            continue
        if chunk.ends_in_quotes:
            raise InputError(
                f"{dialect.name} has a quoted cell of over {MAX_LINE_LENGTH >> 20} MB, from line "
                f"{chunk.last_line}. Shorten it; or if its quote was never closed, close it."
            )
        chunk.check()
        empty_lines = 0 if len(chunk) else empty_lines + chunk.line_count
        if empty_lines > MAX_EMPTY_ROWS:
            raise InputError(f"{dialect.name} has over {MAX_EMPTY_ROWS:,} empty rows. Remove them.")
        yield chunk
        text, line = "", line + chunk.line_count
    if text:
        chunk.check()


class TextChunk(Chunk):
    """A parsed block of text. Its *records* are its rows together with the empty ones."""

    def __init__(self, text: str, dialect: _Dialect, first_line: int) -> None:
        self._dialect, self._first_line = dialect, first_line
        ending = "" if text.endswith(("\n", "\r")) else "\n"
        self._raw = (text + ending).encode(errors="surrogateescape")
        clean = self._raw if text.isascii() else self._raw.decode(errors="replace").encode()
        self._has_invalid_bytes = clean != self._raw
        self._ragged_texts: dict[int, str] = {}
        self._table = self._parse(clean)

    def __len__(self) -> int:
        return len(self._nonempty_records)

    def lenient_column(self, index: int) -> Any:
        cells = self._table.column(index).chunk(0)
        if len(self._nonempty_records) < len(cells):
            return cells.take(from_numpy(self._nonempty_records))
        return cells

    def column(self, index: int) -> Any:
        dialect, cells = self._dialect, self.lenient_column(index)
        if index < dialect.width and UNDECODED.search(dialect.columns[index]):
            raise dialect.source.undecodable_error(f"The header of {dialect.name}")
        if self._has_invalid_bytes:
            invalid = to_numpy(pc.match_substring(cells, "\ufffd"))
            if invalid.any():
                line = self.line(int(invalid.argmax()))
                raise dialect.source.undecodable_error(f"Line {line} of {dialect.name}")
        return cells

    def line(self, row: int) -> int:
        return self._first_line + int(self._start_lines[self._nonempty_records[row]])

    @property
    def last_line(self) -> int:
        """Return the line on which the last record starts."""
        return self._first_line + int(self._start_lines[-2])

    def rows(self, width: int) -> Any:
        return zip(*(self.column(j).fill_null("").to_pylist() for j in range(width)), strict=True)

    @cached_property
    def line_count(self) -> int:
        if b'"' not in self._raw:  # without quotes, each record is one line
            return len(self._table)
        return len(self._line_ends)

    def check(self) -> None:
        """Refuse a stray quote, which swallows the rows after it, and cells beyond the header."""
        dialect = self._dialect
        multiline = np.zeros(0, dtype=np.intp)
        if self.line_count != len(self._table):
            multiline = np.flatnonzero(np.diff(self._start_lines) > 1)
        if self.ends_in_quotes:
            multiline = np.append(multiline, len(self._table) - 1)
        if len(multiline):
            separator = re.escape(dialect.separator)
            cell = f'(?: *{_QUOTED} *|[^"{separator}\r\n][^{separator}\r\n]*|)'
            record = f"^{cell}(?:{separator}{cell})*[\r\n]+$"
            records = self._record_bytes.take(from_numpy(multiline))
            well_formed = to_numpy(pc.match_substring_regex(records, record))
            if self.ends_in_quotes or not well_formed.all():
                line = self._first_line + self._start_lines[multiline[well_formed.argmin()]]
                raise InputError(
                    f"{dialect.name} has a quote in line {line} that is not closed properly. Close "
                    'it, or write it as "" inside a quoted cell.'
                )
            self._check_swallowed_rows(multiline, records.to_pylist())
        for index in range(dialect.width, self._table.num_columns):
            if (has_extra := _has_text(self.column(index))).any():
                raise InputError(
                    f"{dialect.name}, line {self.line(int(has_extra.argmax()))}, has {index + 1:,} "
                    f"cells or more, but the header has {dialect.width:,}. Put quotes around any "
                    "cell that holds the separator, such as a number with a decimal comma."
                )

    def append_cells(self, added: Any) -> bytes:
        """Return the original text in UTF-8, with each row's ``added`` text before its line end."""
        dialect = self._dialect
        records = self._record_bytes
        separator = self._dialect.separator.encode()
        # Any invalid bytes stay as they are, as these Arrow functions do not decode.
        bodies = pc.ascii_rtrim(records.view(pa.string()), "\r\n").view(pa.binary())
        if self._ragged_texts or dialect.usual_width > dialect.width:
            fitted = bodies.to_pylist()
            for record in self._nonempty_records.tolist():
                extra_cells = self._ragged_widths.get(record, dialect.usual_width) - dialect.width
                trimmed = fitted[record].rsplit(separator, max(extra_cells, 0))[0]
                fitted[record] = trimmed + separator * -extra_cells
            bodies = pa.array(fitted, pa.binary())
        row_by_record = np.full(len(records), -1)
        row_by_record[self._nonempty_records] = np.arange(len(self))
        added = added.cast(pa.binary()).take(pa.array(row_by_record, mask=row_by_record < 0))
        data = np.frombuffer(self._raw, np.uint8)
        ends = self._line_ends[self._start_lines[1:] - 1]
        is_crlf = (data[ends - 1] == 10) & (data[ends - 2] == 13) & (ends > 1)
        endings = pa.array([b"\n", b"\r", b"\r\n"]).take((data[ends - 1] == 13) + 2 * is_crlf)
        lines = pc.binary_join_element_wise(bodies, added, endings, b"", null_handling="replace")
        as_one_list = pa.ListArray.from_arrays([0, len(lines)], lines)
        return bytes(pc.binary_join(as_one_list, b"")[0].as_py())

    def _check_swallowed_rows(self, records: Ints, texts: list[bytes]) -> None:
        """Refuse two stray quotes that make one well-formed cell of all the rows between them."""
        dialect = self._dialect
        for record, text in zip(records.tolist(), texts, strict=True):
            lines = [
                line.split(dialect.separator) for line in text.decode(errors="replace").splitlines()
            ]
            are_alike = len(lines) > 3 and {len(cells) for cells in lines} == {dialect.usual_width}
            if are_alike and dialect.width > 1 and all(any(map(is_number, c)) for c in lines[1:-1]):
                first_line = self._first_line + self._start_lines[record]
                raise InputError(
                    f"In {dialect.name}, a quote in line {first_line} makes one cell of "
                    f"{len(lines):,} lines that look like rows. If they are, remove that quote. "
                    "If they are one cell, save the table as Parquet, JSON Lines or xlsx."
                )

    def _parse(self, data: bytes) -> Any:
        """Parse the text as a table of strings, and record whether it ends inside quotes."""
        dialect, separator = self._dialect, self._dialect.separator.encode()
        # A space would hide the quote after it. One byte is found far sooner than three.
        if dialect.is_padded or (b'"' in data and separator + b' "' in data):
            quoted, padding = _QUOTED.encode(), rb"(?m)(%b)|(^|%b) +"
            lookahead = b"" if dialect.is_padded else b'(?=")'
            data = re.sub(padding % (quoted, re.escape(separator)) + lookahead, rb"\1\2", data)

        def set_aside(row: Any) -> str:
            self._ragged_texts[row.number - 1] = row.text
            return "skip"

        names = list(map(str, range(dialect.usual_width)))
        data += _SENTINEL.encode() + separator * (len(names) - 1) + b"\n"
        table = pyarrow.csv.read_csv(
            pa.py_buffer(data),
            pyarrow.csv.ReadOptions(
                use_threads=False, block_size=len(data) + 1, column_names=names
            ),
            pyarrow.csv.ParseOptions(
                delimiter=dialect.separator,
                newlines_in_values=True,
                ignore_empty_lines=False,
                invalid_row_handler=set_aside,
            ),
            pyarrow.csv.ConvertOptions(
                column_types=dict.fromkeys(names, pa.string()),
                null_values=[""],
                strings_can_be_null=True,
                check_utf8=False,
            ),
        )
        # An open quote swallows the sentinel row.
        self.ends_in_quotes = not len(table) or table.column(0)[-1].as_py() != _SENTINEL
        self._ragged_widths: dict[int, int] = {}
        if self._ragged_texts:
            table = self._insert_ragged_rows(table)
        return table.slice(0, len(table) - (not self.ends_in_quotes)).combine_chunks()

    def _insert_ragged_rows(self, table: Any) -> Any:
        """Parse the rows of an unusual width, which PyArrow cannot pad, and put them back."""
        texts = ["" if self.ends_in_quotes else text for text in self._ragged_texts.values()]
        try:
            rows = [next(csv.reader([text], delimiter=self._dialect.separator)) for text in texts]
        except csv.Error:
            raise InputError(
                f"{self._dialect.name} has a very long row with another number of cells than its "
                "header. Check its quotes and separators."
            ) from None
        self._ragged_widths = dict(zip(self._ragged_texts, map(len, rows), strict=True))
        width = self._dialect.usual_width
        # One more column stands for all those beyond the usual ones.
        rows = [[*row[:width], *[""] * (width - len(row)), "".join(row[width:])] for row in rows]
        columns = {
            str(j): [cell or None for cell in cells]
            for j, cells in enumerate(zip(*rows, strict=True))
        }
        both = pa.concat_tables(
            [table, pa.table(columns, pa.schema(dict.fromkeys(columns, pa.string())))],
            promote_options="default",
        )
        ragged = np.array(list(self._ragged_texts))
        return both.take(np.argsort(np.append(np.delete(np.arange(len(both)), ragged), ragged)))

    @cached_property
    def _nonempty_records(self) -> Ints:
        """Return the positions of the records that are not empty."""
        filled = np.zeros(len(self._table), dtype=bool)
        for column in self._table.itercolumns():
            filled |= _has_text(column.chunk(0))
            if filled.all():
                break
        # In a file of one column, a blank cell is written as "".
        if self._dialect.width == 1 and b'""' in self._raw:
            filled |= to_numpy(pc.starts_with(self._record_bytes, '"'))
        return np.flatnonzero(filled)

    @cached_property
    def _line_ends(self) -> Ints:
        """Return the byte offset after each line ending."""
        data = np.frombuffer(self._raw, np.uint8)
        ends = data == 10
        if b"\r" in self._raw:
            ends |= (data == 13) & ~np.append(ends[1:], False)
        return np.flatnonzero(ends) + 1

    @cached_property
    def _start_lines(self) -> Ints:
        """Return the number of lines before each record, and before the end of the block."""
        spans = np.ones(len(self._table), dtype=np.int64)
        if self.line_count != len(spans):
            for column in self._table.itercolumns():
                spans += to_numpy(pc.count_substring_regex(column.chunk(0), "\r\n?|\n"))
        return np.asarray(np.minimum(np.append(0, spans.cumsum()), self.line_count))

    @cached_property
    def _record_bytes(self) -> Any:
        """Return each record's original bytes, as an Arrow array that copies nothing."""
        offsets = np.append(0, self._line_ends)[self._start_lines].astype(np.int32)
        buffers = [None, pa.py_buffer(offsets), pa.py_buffer(self._raw)]
        return pa.Array.from_buffers(pa.binary(), len(self._table), buffers)


def _has_text(cells: Any) -> Bools:
    return to_numpy(pc.binary_length(pc.utf8_ltrim_whitespace(cells))) > 0
