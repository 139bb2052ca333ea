"""Delimited text, parsed by PyArrow a block at a time.

DuckDB's reader drops empty lines and does not say where a row began. Without that, an error could
not name its line, and `apply` could not copy a row's own text.
"""

import csv
import io
import re
import warnings
from collections import Counter
from collections.abc import Collection, Iterator
from contextlib import suppress
from dataclasses import dataclass
from functools import cached_property
from itertools import chain, islice
from typing import Any

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc
import pyarrow.csv

from guardband._base.errors import InputError
from guardband._base.types import Bools, Ints
from guardband._files import header
from guardband._files.sheet import MOST_EMPTY_ROWS, Chunk, Sheet, check_width, from_numpy, to_numpy
from guardband._files.source import MOST_LINE, Source

_SEPARATORS = "\t;|, "  # on equal evidence, the earlier wins
_QUOTED = '"[^"]*(?:""[^"]*)*"'
_LAST_ROW = "guardband_last_row"


@dataclass(kw_only=True, eq=False)
class TextSheet(Sheet):
    separator: str
    encoding: str
    above: str  # the text before the data, which ends with the header if there is one
    has_header: bool


def open_delimited(source: Source, encoding: str, wanted: Collection[str]) -> Sheet:
    lines = list(islice(io.StringIO(next(source.blocks(encoding), ""), newline=""), 5000))
    # The separator is the one under which a header is found. The sniffers of DuckDB and of Python
    # miss spaces, and split at decimal commas under a title or with no header.
    declared = re.match(r'"?sep=(.)"?[\r\n]', lines[0], re.ASCII) if lines else None
    heads = {each: _head(lines, each) for each in (declared[1] if declared else _SEPARATORS)}
    check_width(source.name, max(len(row) for s in heads if s != " " for row in [(), *heads[s][0]]))
    layouts = {each: header.find(rows, wanted) for each, (rows, _) in heads.items()}
    found = [(layout, separator) for separator, layout in layouts.items() if layout is not None]
    if not found:
        raise InputError(
            f"{source.name} is empty, or has no header. Check that it is the right file."
        )
    layout, separator = max(found, key=lambda each: each[0].merit(by_spaces=each[1] == " "))
    rows, ends = heads[separator]
    skipped, width = [0, *ends][layout.skip], len(layout.columns)
    above = "".join(lines[:skipped])
    if re.search("[\udc80-\udcff]", "".join(layout.columns)):
        raise _undecodable(f"The header of {source.name}")
    usual = max(Counter(map(len, rows[layout.skip :])).most_common(1) or [(0, 0)])[0]
    is_padded = separator == " " or f"{separator} " in lines[max(skipped - 1, 0)]
    form = _Form(source.name, separator, width, max(usual, width), is_padded)

    def read(*_: object) -> Iterator[Chunk]:
        blocks = source.blocks(encoding)
        return _chunks(chain([next(blocks)[len(above) :]], blocks), form, skipped + 1)

    return TextSheet(
        name=source.name,
        path=source.path,
        kind="text",
        columns=layout.columns,
        width=width,
        read=read,
        notes=layout.notes(source.name, f"line {skipped}"),
        separator=separator,
        encoding=encoding,
        above=above,
        has_header=layout.has_header,
    )


def _head(lines: list[str], separator: str) -> tuple[list[list[str]], list[int]]:
    """The first records, whatever their widths, and the line on which each ends."""
    reader = csv.reader(lines, delimiter=separator, skipinitialspace=True)
    rows = []
    ends = []
    with suppress(csv.Error):  # at a very long cell, the sample is long enough
        for row in islice(reader, header.SAMPLE_RECORDS):
            rows.append(row)
            ends.append(reader.line_num)
    return rows, ends


@dataclass(frozen=True)
class _Form:
    name: str
    separator: str
    width: int  # of the header
    usual_width: int  # of a row, which may end with empty cells
    is_padded: bool  # spaces after a separator are no part of a cell


def _chunks(blocks: Iterator[str], form: _Form, line: int) -> Iterator[Chunk]:
    text, empty = "", 0
    for block in filter(None, blocks):
        text = (text + block).removesuffix("\x1a")  # an old end-of-file mark
        chunk = TextChunk(text, form, line)
        if chunk.ends_in_quotes and len(text) <= MOST_LINE:
            continue
        chunk.check()
        empty = 0 if len(chunk) else empty + chunk.line_count
        if empty > MOST_EMPTY_ROWS:
            raise InputError(f"{form.name} has over {MOST_EMPTY_ROWS:,} empty rows. Remove them.")
        yield chunk
        text, line = "", line + chunk.line_count
    if text:
        chunk.check()


class TextChunk(Chunk):
    """A block of text. Its *records* are its rows together with the empty ones."""

    def __init__(self, text: str, form: _Form, first_line: int) -> None:
        self._form, self._first_line = form, first_line
        self._raw = (text if text.endswith(("\n", "\r")) else text + "\n").encode(
            errors="surrogateescape"
        )
        clean = self._raw if text.isascii() else self._raw.decode(errors="replace").encode()
        self._has_stray_bytes = clean != self._raw
        self._ragged: dict[int, str] = {}
        self._table = self._parsed(clean)

    def __len__(self) -> int:
        return len(self._filled)

    def column(self, index: int) -> Any:
        cells = self._table.column(index).chunk(0)
        if len(self._filled) < len(cells):
            cells = cells.take(from_numpy(self._filled))
        if self._has_stray_bytes and (stray := to_numpy(pc.match_substring(cells, "\ufffd"))).any():
            raise _undecodable(f"Line {self.line(int(stray.argmax()))} of {self._form.name}")
        return cells

    def line(self, row: int) -> int:
        return self._first_line + int(self._starts[self._filled[row]])

    def rows(self, width: int) -> Any:
        return zip(*(self.column(j).fill_null("").to_pylist() for j in range(width)), strict=True)

    @cached_property
    def line_count(self) -> int:
        if b'"' not in self._raw:  # a short cut
            return len(self._table)
        return len(self._line_ends)

    def check(self) -> None:
        """Refuse a stray quote, which swallows the rows after it, and cells beyond the header."""
        form = self._form
        spanning = np.flatnonzero(np.diff(self._starts) > 1)
        if self.ends_in_quotes:
            spanning = np.append(spanning, len(self._table) - 1)
        if len(spanning):
            mark = re.escape(form.separator)
            cell = f'(?: *{_QUOTED} *|[^"{mark}\r\n][^{mark}\r\n]*|)'
            records = self._records.take(from_numpy(spanning))
            sound = to_numpy(pc.match_substring_regex(records, f"^{cell}(?:{mark}{cell})*[\r\n]+$"))
            if self.ends_in_quotes or not sound.all():
                line = self._first_line + self._starts[spanning[sound.argmin()]]
                raise InputError(
                    f"{form.name} has a quote in line {line} that is not closed properly. Close "
                    'it, or write it as "" inside a quoted cell.'
                )
            self._warn_of_swallowed_rows(spanning, records.to_pylist())
        for index in range(form.width, self._table.num_columns):
            if (beyond := _has_text(self.column(index))).any():
                raise InputError(
                    f"{form.name}, line {self.line(int(beyond.argmax()))}, has {index + 1:,} cells "
                    f"or more, but the header has {form.width:,}. Put quotes around any cell that "
                    "holds the separator, such as a number with a decimal comma."
                )

    def extended(self, added: Any) -> bytes:
        """Its own text in UTF-8, with each row's ``added`` text put before the line ending."""
        form = self._form
        records = self._records
        separator = self._form.separator.encode()
        # Any stray bytes stay as they are, as these kernels do not decode.
        bodies = pc.ascii_rtrim(records.view(pa.string()), "\r\n").view(pa.binary())
        if self._ragged or form.usual_width > form.width:
            fitted = bodies.to_pylist()
            for record in self._filled.tolist():
                spare = self._widths.get(record, form.usual_width) - form.width
                fitted[record] = (
                    fitted[record].rsplit(separator, max(spare, 0))[0] + separator * -spare
                )
            bodies = pa.array(fitted, pa.binary())
        place = np.full(len(records), -1)
        place[self._filled] = np.arange(len(self))
        added = added.cast(pa.binary()).take(pa.array(place, mask=place < 0))
        data = np.frombuffer(self._raw, np.uint8)
        ends = self._line_ends[self._starts[1:] - 1]
        is_pair = (data[ends - 1] == 10) & (data[ends - 2] == 13) & (ends > 1)
        endings = pa.array([b"\n", b"\r", b"\r\n"]).take((data[ends - 1] == 13) + 2 * is_pair)
        lines = pc.binary_join_element_wise(bodies, added, endings, b"", null_handling="replace")
        return bytes(
            pc.binary_join(pa.ListArray.from_arrays([0, len(lines)], lines), b"")[0].as_py()
        )

    def _warn_of_swallowed_rows(self, records: Ints, texts: list[bytes]) -> None:
        """Two stray quotes make one sound cell of all the rows between them."""
        form = self._form
        for record, text in zip(records.tolist(), texts, strict=True):
            marks = [line.count(form.separator.encode()) for line in text.splitlines()]
            if len(marks) > 3 and form.width > 1 and set(marks) == {form.usual_width - 1}:
                warnings.warn(
                    f"In {form.name}, a quote in line {self._first_line + self._starts[record]} "
                    f"makes one cell of {len(marks):,} lines that look like rows. If they are, "
                    "write it as two quotes.",
                    stacklevel=2,
                )

    def _parsed(self, data: bytes) -> Any:
        form, mark = self._form, self._form.separator.encode()
        if form.is_padded or mark + b' "' in data:  # a space would hide the quote after it
            quoted, padding = _QUOTED.encode(), rb"(?m)(%b)|(^|%b) +"
            before = b"" if form.is_padded else b'(?=")'
            data = re.sub(padding % (quoted, re.escape(mark)) + before, rb"\1\2", data)

        def set_aside(row: Any) -> str:
            self._ragged[row.number - 1] = row.text
            return "skip"

        names = list(map(str, range(form.usual_width)))
        data += _LAST_ROW.encode() + mark * (len(names) - 1) + b"\n"
        table = pyarrow.csv.read_csv(
            pa.py_buffer(data),
            pyarrow.csv.ReadOptions(
                use_threads=False, block_size=len(data) + 1, column_names=names
            ),
            pyarrow.csv.ParseOptions(
                delimiter=form.separator,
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
        # An open quote swallows the row that was added.
        self.ends_in_quotes = not len(table) or table.column(0)[-1].as_py() != _LAST_ROW
        self._widths: dict[int, int] = {}
        if self._ragged:
            table = self._with_ragged(table)
        return table.slice(0, len(table) - (not self.ends_in_quotes)).combine_chunks()

    def _with_ragged(self, table: Any) -> Any:
        """PyArrow cannot pad a row of another width, so those are parsed apart and put back."""
        texts = ["" if self.ends_in_quotes else text for text in self._ragged.values()]
        try:
            rows = [next(csv.reader([text], delimiter=self._form.separator)) for text in texts]
        except csv.Error:
            raise InputError(
                f"{self._form.name} has a very long row with another number of cells than its "
                "header. Check its quotes and separators."
            ) from None
        self._widths = dict(zip(self._ragged, map(len, rows), strict=True))
        width = self._form.usual_width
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
        ragged = np.array(list(self._ragged))
        return both.take(np.argsort(np.append(np.delete(np.arange(len(both)), ragged), ragged)))

    @cached_property
    def _filled(self) -> Ints:
        """The records that are not empty."""
        filled = np.zeros(len(self._table), dtype=bool)
        for column in self._table.itercolumns():
            filled |= _has_text(column.chunk(0))
            if filled.all():
                break
        if (
            self._form.width == 1 and b'""' in self._raw
        ):  # how a blank is written when it stands alone
            filled |= to_numpy(pc.starts_with(self._records, '"'))
        return np.flatnonzero(filled)

    @cached_property
    def _line_ends(self) -> Ints:
        data = np.frombuffer(self._raw, np.uint8)
        ends = data == 10
        if b"\r" in self._raw:
            ends |= (data == 13) & ~np.append(ends[1:], False)
        return np.flatnonzero(ends) + 1

    @cached_property
    def _starts(self) -> Ints:
        """The lines before each record, and before the end."""
        spans = np.ones(len(self._table), dtype=np.int64)
        if self.line_count != len(spans):
            for column in self._table.itercolumns():
                spans += to_numpy(pc.count_substring_regex(column.chunk(0), "\r\n?|\n"))
        return np.asarray(np.minimum(np.append(0, spans.cumsum()), self.line_count))

    @cached_property
    def _records(self) -> Any:
        offsets = np.append(0, self._line_ends)[self._starts].astype(np.int32)
        buffers = [None, pa.py_buffer(offsets), pa.py_buffer(self._raw)]
        return pa.Array.from_buffers(pa.binary(), len(self._table), buffers)


def _has_text(cells: Any) -> Bools:
    return to_numpy(pc.binary_length(pc.utf8_ltrim_whitespace(cells))) > 0


def _undecodable(where: str) -> InputError:
    return InputError(
        f"{where} has bytes that are not text in the file's encoding. Correct them, or name the "
        "encoding, as in --encoding cp1250."
    )
