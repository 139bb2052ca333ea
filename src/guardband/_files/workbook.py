"""Workbooks. Calamine reads xls and ods.

For xlsx it would give a blank for an error such as #DIV/0! and for a formula with no saved value,
and no number formats for `apply` to keep. So openpyxl reads those.
"""

import warnings
import zipfile
from collections.abc import Callable, Collection, Iterator, Sequence
from dataclasses import dataclass
from functools import partial
from itertools import islice
from typing import Any, NamedTuple, TypeAlias

from guardband._base.errors import InputError, listing, show
from guardband._files import header, names
from guardband._files.sheet import MOST_EMPTY_ROWS, Chunk, Sheet, is_blank
from guardband._files.source import Source

_MOST_UNPACKED, _MOST_RATIO = 2 << 30, 200
_CHUNK_ROWS = 4096


class Row(NamedTuple):
    number: int
    cells: Sequence[Any]
    formats: Sequence[str] = ()
    unsaved: Collection[int] = ()  # the columns whose formulas have no saved value


# By title: whether a page is visible, and a function that gives its rows.
Pages: TypeAlias = dict[str, tuple[bool, Callable[[], Iterator[Row]]]]


@dataclass(kw_only=True, eq=False)
class Worksheet(Sheet):
    above: list[Row]  # the rows before the header


@dataclass
class RowChunk(Chunk):
    name: str
    records: list[Row]

    def __len__(self) -> int:
        return len(self.records)

    def line(self, row: int) -> int:
        return self.records[row].number

    def column(self, index: int) -> list[Any]:
        if unsaved := next((row for row in self.records if index in row.unsaved), None):
            raise InputError(
                f"{self.name}, row {unsaved.number}, column {index + 1}, has a formula with no "
                "saved value. Open the workbook in a spreadsheet program and save it again."
            )
        return [row.cells[index] if index < len(row.cells) else None for row in self.records]


def open_workbook(source: Source, wanted: Collection[str], title: str | None) -> Sheet:
    # These libraries let through whatever a damaged part causes.
    with source.reading(Exception), warnings.catch_warnings(action="ignore"):
        pages = _pages_of_xlsx(source) if _is_xlsx(source) else _other_pages(source)
        found = []
        for name, (visible, rows) in pages.items():
            if visible if title is None else names.key(name) == names.key(title):
                head = list(islice(rows(), header.SAMPLE_RECORDS))
                width = max((len(row.cells) for row in head), default=0)
                padded = [[*row.cells, *[None] * (width - len(row.cells))] for row in head]
                if layout := header.find(padded, wanted):
                    found.append((name, layout, head))
    # A cover or a page of notes has no column of numbers.
    found = [each for each in found if each[1].has_numbers] or found
    found = [each for each in found if each[1].hints >= 2] or found
    if len(found) != 1:
        problem = f"no data in {show(title)}" if title else "no data"
        raise InputError(
            f"{source.name} has {'several sheets with data' if found else problem}. Its sheets are "
            f"{listing(pages)}: name one with --sheet."
        )
    name, layout, head = found[0]
    width = len(layout.columns)

    def read(*_: object) -> Iterator[Chunk]:
        rows = islice(pages[name][1](), layout.skip, None)
        while True:
            with source.reading(Exception), warnings.catch_warnings(action="ignore"):
                part = list(islice(rows, _CHUNK_ROWS))
            if not part:
                return
            for row in part:
                if row.number > MOST_EMPTY_ROWS or not all(map(is_blank, row.cells[width:])):
                    raise InputError(
                        f"{source.name}, row {row.number}, is outside the table. Clear it."
                    )
            yield RowChunk(
                source.name, [r for r in part if r.unsaved or not all(map(is_blank, r.cells))]
            )

    notes = [f"Read the sheet {show(name)}."] if len(pages) > 1 else []
    return Worksheet(
        name=source.name,
        path=source.path,
        kind="workbook",
        columns=layout.columns,
        width=width,
        read=read,
        unit="row",
        notes=notes + layout.notes(source.name, f"row {layout.skip}"),
        above=head[: max(layout.skip - 1, 0)],
    )


def _is_xlsx(source: Source) -> bool:
    if not zipfile.is_zipfile(source.path):
        return False
    with zipfile.ZipFile(source.path) as archive:
        unpacked = sum(member.file_size for member in archive.infolist())
        if unpacked > min(_MOST_UNPACKED, max(_MOST_RATIO * source.path.stat().st_size, 1 << 26)):
            raise InputError(f"{source.name} unpacks to {unpacked >> 20:,} MB. Save it as CSV.")
        return any(name.endswith("workbook.xml") for name in archive.namelist())


def _other_pages(source: Source) -> Pages:
    from python_calamine import CalamineWorkbook, SheetVisibleEnum

    with source.path.open("rb") as stream:
        book = CalamineWorkbook.from_filelike(stream)

    def rows(name: str) -> Iterator[Row]:
        for number, cells in enumerate(book.get_sheet_by_name(name).to_python(False), 1):
            # These formats have only one kind of number.
            yield Row(
                number, [int(c) if isinstance(c, float) and c.is_integer() else c for c in cells]
            )

    return {
        page.name: (page.visible == SheetVisibleEnum.Visible, partial(rows, page.name))
        for page in book.sheets_metadata
    }


def _pages_of_xlsx(source: Source) -> Pages:
    import openpyxl

    def opened(*, values: bool) -> Any:
        file = source.stack.enter_context(source.path.open("rb"))
        book = openpyxl.load_workbook(file, read_only=True, data_only=values, keep_links=False)
        for page in book.worksheets:
            page.reset_dimensions()  # the stated size is often wrong
        return book

    def formulas(title: str) -> Iterator[tuple[int, Any]]:
        yield from enumerate(opened(values=False)[title].iter_rows(), 1)

    def rows(page: Any) -> Iterator[Row]:
        as_typed = formulas(page.title)  # read only as far as a cell that is there but has no value
        for number, row in enumerate(page.iter_rows(), 1):
            unsaved = [
                j
                for j, c in enumerate(row)
                if c.value is None and c.number_format and c.data_type == "n"
            ]
            if unsaved:
                typed = next(cells for at, cells in as_typed if at == number)
                unsaved = [j for j in unsaved if typed[j].data_type == "f"]
            yield Row(number, [c.value for c in row], [c.number_format for c in row], unsaved)

    pages = opened(values=True).worksheets
    return {page.title: (page.sheet_state == "visible", partial(rows, page)) for page in pages}
