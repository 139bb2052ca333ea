"""Workbooks. Calamine reads xls and ods.

For xlsx it would give a blank for an error such as #DIV/0! and for a formula with no saved value,
and no number formats for `apply` to keep. So openpyxl reads those.
"""

import re
import warnings
import zipfile
from collections.abc import Callable, Collection, Iterable, Iterator, Sequence
from dataclasses import dataclass
from functools import cache, partial
from itertools import islice
from typing import Any, NamedTuple, TypeAlias
from xml.etree import ElementTree

from guardband._core.errors import InputError, listing, show
from guardband._io import header, names
from guardband._io.sheet import MAX_EMPTY_ROWS, Chunk, Sheet, is_blank
from guardband._io.source import InputFile

_MAX_UNPACKED_BYTES, _MAX_COMPRESSION_RATIO = 2 << 30, 200
_CHUNK_ROWS = 4096
_ODS = "{urn:oasis:names:tc:opendocument:xmlns:table:1.0}"


class WorksheetRow(NamedTuple):
    """A row's number, its cells and their number formats."""

    number: int
    cells: Sequence[Any]
    formats: Sequence[str] = ()
    unsaved: Collection[int] = ()  # the columns whose formulas have no saved value
    repeated: Collection[int] = ()  # the columns whose cells are merged with those above


class Tab(NamedTuple):
    is_visible: bool
    rows: Callable[[], Iterator[WorksheetRow]]
    # The first row, last row and first column of each merged range. Only rows count from 1.
    merged: Callable[[], Iterable[tuple[int, int, int]]]


Tabs: TypeAlias = dict[str, Tab]  # by title


@dataclass(kw_only=True, eq=False)
class Worksheet(Sheet):
    """The tab of a workbook that holds the data."""

    title_rows: list[WorksheetRow]  # the rows before the header


@dataclass
class WorksheetChunk(Chunk):
    """Consecutive rows of a worksheet, with the file's name for error messages."""

    name: str
    records: list[WorksheetRow]

    def __len__(self) -> int:
        return len(self.records)

    def line(self, row: int) -> int:
        return self.records[row].number

    def column(self, index: int) -> list[Any]:
        if unsaved := next((row for row in self.records if index in row.unsaved), None):
            raise InputError(
                f"{self.name}, row {unsaved.number}, column {index + 1}, has a formula with no "
                "saved value. Open the workbook in a spreadsheet program, recalculate it (in "
                "LibreOffice, with Ctrl+Shift+F9) and save it again."
            )
        return self.lenient_column(index)

    def lenient_column(self, index: int) -> list[Any]:
        return [row.cells[index] if index < len(row.cells) else None for row in self.records]

    def check_rows_differ(self, columns: Collection[int]) -> None:
        for row in self.records:
            if all(j in row.repeated for j in columns):
                raise InputError(
                    f"{self.name}, row {row.number}, has its score and its label merged with the "
                    "row above, so they would count twice. Unmerge those cells."
                )


class _MergedCells:
    """Gives the value of a merged cell to each row that it spans, as the rows come in order."""

    def __init__(self, ranges: Iterable[tuple[int, int, int]]) -> None:
        self._starting: dict[int, dict[int, int]] = {}  # by first row and column: the last row
        self._open: dict[int, tuple[int, Any]] = {}  # by column: the last row, and the value
        for first, last, column in ranges:
            self._starting.setdefault(first, {})[column] = last

    def filled(self, row: WorksheetRow) -> WorksheetRow:
        cells = dict(enumerate(row.cells))
        repeated = [
            j
            for j, (last, value) in self._open.items()
            if row.number <= last and not is_blank(value)
        ]
        for column, last in self._starting.get(row.number, {}).items():
            self._open[column] = last, cells.get(column)
        cells |= {j: value for j, (last, value) in self._open.items() if row.number <= last}
        return row._replace(cells=[cells.get(j) for j in range(max(cells) + 1)], repeated=repeated)


def open_workbook(source: InputFile, wanted: Collection[str], title: str | None) -> Sheet:
    """Open the tab with this title or, with no title, the one visible tab that holds data."""
    # These libraries may raise any exception for a damaged file.
    with source.reading(Exception), warnings.catch_warnings(action="ignore"):
        tabs = _open_xlsx(source) if _is_xlsx(source) else _open_with_calamine(source)
        candidates = []
        for name, (visible, rows, _) in tabs.items():
            if visible if title is None else names.key(name) == names.key(title):
                head = list(islice(rows(), header.SAMPLE_RECORDS))
                width = max((len(row.cells) for row in head), default=0)
                padded = [[*row.cells, *[None] * (width - len(row.cells))] for row in head]
                if layout := header.find_layout(padded, wanted):
                    candidates.append((name, layout, head))
    # A cover or a tab of notes has no column of numbers.
    candidates = [tab for tab in candidates if tab[1].has_numbers] or candidates
    candidates = [tab for tab in candidates if tab[1].name_score >= 2] or candidates
    if len(candidates) != 1:
        problem = f"no data in {show(title)}" if title else "no data"
        raise InputError(
            f"{source.name} has {'several sheets with data' if candidates else problem}. Its "
            f"sheets are {listing(tabs)}: name one with --sheet."
        )
    name, layout, head = candidates[0]
    width = len(layout.columns)
    merged_ranges = cache(lambda: list(tabs[name].merged()))  # finding them reads the whole tab

    def read(*_: object) -> Iterator[Chunk]:
        rows = islice(tabs[name].rows(), layout.data_start, None)
        with source.reading(Exception):
            merged = _MergedCells(merged_ranges())
        while True:
            with source.reading(Exception), warnings.catch_warnings(action="ignore"):
                batch = list(islice(rows, _CHUNK_ROWS))
            if not batch:
                return
            for row in batch:
                if row.number > MAX_EMPTY_ROWS or not all(map(is_blank, row.cells[width:])):
                    raise InputError(
                        f"{source.name}, row {row.number}, is outside the table. Clear it."
                    )
            filled = [row for row in batch if row.unsaved or not all(map(is_blank, row.cells))]
            yield WorksheetChunk(source.name, list(map(merged.filled, filled)))

    notes = [f"Read the sheet {show(name)}."] if len(tabs) > 1 else []
    return Worksheet(
        name=source.name,
        path=source.path,
        kind="workbook",
        columns=layout.columns,
        width=width,
        read=read,
        unit="row",
        notes=notes + layout.notes(source.name, f"row {layout.data_start}"),
        title_rows=head[: max(layout.data_start - 1, 0)],
    )


def _is_xlsx(source: InputFile) -> bool:
    """Return whether the file is an xlsx workbook. Refuse an archive that unpacks too large."""
    if not zipfile.is_zipfile(source.path):
        return False
    with zipfile.ZipFile(source.path) as archive:
        unpacked = sum(member.file_size for member in archive.infolist())
        allowed_by_ratio = max(_MAX_COMPRESSION_RATIO * source.path.stat().st_size, 1 << 26)
        if unpacked > min(_MAX_UNPACKED_BYTES, allowed_by_ratio):
            raise InputError(f"{source.name} unpacks to {unpacked >> 20:,} MB. Save it as CSV.")
        return any(name.endswith("workbook.xml") for name in archive.namelist())


def _has_uncalculated_formulas(source: InputFile) -> bool:
    """Return whether an xlsx workbook has formulas, and asks to be recalculated when it is opened.

    XlsxWriter does so, and stores 0 for each. openpyxl reports that request for every workbook.
    """
    asks = any(_find_in_parts(source, r"workbook\.xml$", rb'fullCalcOnLoad="(?:1|true)"'))
    return asks and any(_find_in_parts(source, r"worksheets/[^/]*\.xml$", rb"<f[ >]|</f>"))


def _find_in_parts(source: InputFile, part: str, pattern: bytes) -> Iterator[bytes]:
    """Search the XML of an xlsx workbook, for what openpyxl does not report when it streams."""
    with zipfile.ZipFile(source.path) as archive:
        for name in filter(re.compile(part).search, archive.namelist()):
            with archive.open(name) as stream:
                block = b""
                while more := stream.read(1 << 22):
                    block = block[-100:] + more  # a match may span two reads
                    yield from re.findall(pattern, block)


def _open_with_calamine(source: InputFile) -> Tabs:
    """Open the tabs of an xls or ods workbook."""
    from python_calamine import CalamineWorkbook, SheetVisibleEnum

    with source.path.open("rb") as stream:
        book = CalamineWorkbook.from_filelike(stream)

    def rows(name: str) -> Iterator[WorksheetRow]:
        for number, cells in enumerate(book.get_sheet_by_name(name).to_python(False), 1):
            # These formats have only one kind of number.
            values = [int(c) if isinstance(c, float) and c.is_integer() else c for c in cells]
            yield WorksheetRow(number, values)

    def merged(name: str) -> Iterator[tuple[int, int, int]]:
        if zipfile.is_zipfile(source.path):
            yield from _merged_in_ods(source, name)
        for (first, column), (last, _) in book.get_sheet_by_name(name).merged_cell_ranges or ():
            yield first + 1, last + 1, column

    return {
        tab.name: Tab(
            tab.visible == SheetVisibleEnum.Visible,
            partial(rows, tab.name),
            partial(merged, tab.name),
        )
        for tab in book.sheets_metadata
    }


def _merged_in_ods(source: InputFile, title: str) -> Iterator[tuple[int, int, int]]:
    """Find the cells of an ods tab that span several rows, as Calamine reports none."""
    with zipfile.ZipFile(source.path) as archive, archive.open("content.xml") as stream:
        tab, row = None, 1
        for event, element in ElementTree.iterparse(stream, ("start", "end")):
            if (event, element.tag) == ("start", f"{_ODS}table"):
                tab, row = element.get(f"{_ODS}name"), 1
            elif (event, element.tag) == ("end", f"{_ODS}table-row"):
                column = 0
                for cell in element:
                    if (
                        tab == title
                        and (span := int(cell.get(f"{_ODS}number-rows-spanned", 1))) > 1
                    ):
                        yield row, row + span - 1, column
                    column += int(cell.get(f"{_ODS}number-columns-repeated", 1))
                row += int(element.get(f"{_ODS}number-rows-repeated", 1))
                element.clear()


def _open_xlsx(source: InputFile) -> Tabs:
    """Open the tabs of an xlsx workbook, finding the formulas that have no saved value."""
    import openpyxl
    from openpyxl.utils.escape import unescape

    def load_book(*, values: bool) -> Any:
        file = source.stack.enter_context(source.path.open("rb"))
        book = openpyxl.load_workbook(file, read_only=True, data_only=values, keep_links=False)
        for tab in book.worksheets:
            tab.reset_dimensions()  # the stated size is often wrong
        return book

    zero_is_unsaved = _has_uncalculated_formulas(source)

    def formulas(title: str) -> Iterator[tuple[int, Any]]:
        yield from enumerate(load_book(values=False)[title].iter_rows(), 1)

    def rows(tab: Any) -> Iterator[WorksheetRow]:
        # These are read only as far as a cell that is there but has no value.
        formula_rows = formulas(tab.title)
        for number, row in enumerate(tab.iter_rows(), 1):
            unsaved = [
                j
                for j, cell in enumerate(row)
                if (cell.value is None or (zero_is_unsaved and cell.value == 0))
                and cell.number_format
                and cell.data_type == "n"
            ]
            if unsaved:
                formula_cells = next(cells for n, cells in formula_rows if n == number)
                unsaved = [j for j in unsaved if formula_cells[j].data_type == "f"]
            formats = [cell.number_format for cell in row]
            yield WorksheetRow(number, [shown(cell.value) for cell in row], formats, unsaved)

    def shown(value: Any) -> Any:
        """Decode escapes such as _x000D_. Two of them may make one character."""
        if not isinstance(value, str) or "_x" not in value:
            return value
        return unescape(value).encode("utf-16", "surrogatepass").decode("utf-16", "replace")

    def merged(tab: Any) -> Iterator[tuple[int, int, int]]:
        part = re.escape(tab._worksheet_path) + "$"
        for cells in _find_in_parts(source, part, rb'mergeCell ref="(\w+:\w+)"'):
            column, first, _, last = openpyxl.utils.range_boundaries(cells.decode())
            yield first, last, column - 1

    tabs = load_book(values=True).worksheets
    return {
        tab.title: Tab(tab.sheet_state == "visible", partial(rows, tab), partial(merged, tab))
        for tab in tabs
    }
