"""Workbooks. Calamine reads xls and ods.

For xlsx it would give a blank for an error such as #DIV/0! and for a formula with no saved value,
and no number formats for `apply` to keep. So openpyxl reads those.
"""

import re
import warnings
import zipfile
from collections.abc import Callable, Collection, Iterator, Sequence
from dataclasses import dataclass
from functools import partial
from itertools import islice
from typing import Any, NamedTuple, TypeAlias

from guardband._core.errors import InputError, listing, show
from guardband._io import header, names
from guardband._io.sheet import MAX_EMPTY_ROWS, Chunk, Sheet, is_blank
from guardband._io.source import InputFile

_MAX_UNPACKED_BYTES, _MAX_COMPRESSION_RATIO = 2 << 30, 200
_CHUNK_ROWS = 4096


class WorksheetRow(NamedTuple):
    """A row's number, its cells and their number formats."""

    number: int
    cells: Sequence[Any]
    formats: Sequence[str] = ()
    unsaved: Collection[int] = ()  # the columns whose formulas have no saved value


# By title: whether a tab is visible, and a function that gives its rows.
Tabs: TypeAlias = dict[str, tuple[bool, Callable[[], Iterator[WorksheetRow]]]]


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


def open_workbook(source: InputFile, wanted: Collection[str], title: str | None) -> Sheet:
    """Open the tab with this title or, with no title, the one visible tab that holds data."""
    # These libraries may raise any exception for a damaged file.
    with source.reading(Exception), warnings.catch_warnings(action="ignore"):
        tabs = _open_xlsx(source) if _is_xlsx(source) else _open_with_calamine(source)
        candidates = []
        for name, (visible, rows) in tabs.items():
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

    def read(*_: object) -> Iterator[Chunk]:
        rows = islice(tabs[name][1](), layout.data_start, None)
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
            yield WorksheetChunk(source.name, filled)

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
    with zipfile.ZipFile(source.path) as archive:

        def holds(part: str, pattern: bytes) -> bool:
            for name in filter(re.compile(part).search, archive.namelist()):
                with archive.open(name) as stream:
                    while block := stream.read(1 << 22):
                        if re.search(pattern, block):
                            return True
            return False

        asks = holds(r"workbook\.xml$", rb'fullCalcOnLoad="(1|true)"')
        return asks and holds(r"worksheets/[^/]*\.xml$", rb"<f[ >]|</f>")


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

    return {
        tab.name: (tab.visible == SheetVisibleEnum.Visible, partial(rows, tab.name))
        for tab in book.sheets_metadata
    }


def _open_xlsx(source: InputFile) -> Tabs:
    """Open the tabs of an xlsx workbook, finding the formulas that have no saved value."""
    import openpyxl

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
            yield WorksheetRow(number, [cell.value for cell in row], formats, unsaved)

    tabs = load_book(values=True).worksheets
    return {tab.title: (tab.sheet_state == "visible", partial(rows, tab)) for tab in tabs}
