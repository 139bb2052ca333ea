"""Excel workbooks."""

import warnings
import zipfile
from collections.abc import Collection, Iterator
from contextlib import ExitStack, contextmanager
from itertools import islice
from pathlib import Path
from typing import Any

import openpyxl

from guardband._base.errors import InputError, listing, show
from guardband._files import header, names
from guardband._files.sheet import Chunk, Record, Sheet, chunked

_MOST_UNPACKED = 2 << 30
_MOST_RATIO = 200


def open_workbook(
    path: Path, name: str, wanted: Collection[str], title: str | None, stack: ExitStack
) -> Sheet:
    with _reading(name):
        with zipfile.ZipFile(path) as archive:
            unpacked = sum(member.file_size for member in archive.infolist())
        if unpacked > min(_MOST_UNPACKED, max(_MOST_RATIO * path.stat().st_size, 1 << 26)):
            raise InputError(f"{name} unpacks to {unpacked >> 20:,} MB, too much. Save it as CSV.")
        file = stack.enter_context(path.open("rb"))
        book = openpyxl.load_workbook(file, read_only=True, data_only=True, keep_links=False)
    stack.callback(book.close)
    if title is None:
        pages = [page for page in book.worksheets if page.sheet_state == "visible"]
    else:
        pages = [page for page in book.worksheets if names.key(page.title) == names.key(title)]
    found = []
    for page in pages:
        head = list(islice(_records(page, name), header.SAMPLE_RECORDS))
        width = max((len(record.cells) for record in head), default=0)
        head = [r._replace(cells=[*r.cells, *[None] * (width - len(r.cells))]) for r in head]
        if layout := header.find(head, wanted):
            found.append((page, layout, head))
    # A cover or a page of notes has no column of numbers.
    found = [each for each in found if each[1].merit[1]] or found
    found = [each for each in found if each[1].merit[2] >= 2] or found
    if len(found) != 1:
        problem = (
            "several sheets with data" if found else f"no data{f' in {show(title)}' * bool(title)}"
        )
        raise InputError(
            f"{name} has {problem}. Its sheets are {listing(book.sheetnames)}: "
            "name one with --sheet."
        )
    page, layout, head = found[0]

    def chunks() -> Iterator[Chunk]:
        return chunked(islice(_records(page, name), layout.skip, None), len(layout.columns), name)

    notes = [f"Read the sheet {show(page.title)}."] * (len(book.worksheets) > 1)
    details: dict[str, Any] = {"above": head[: layout.skip], "has_header": layout.has_header}
    return Sheet(name, path, "xlsx", layout.columns, chunks, "row", notes=notes, **details)


def _records(page: Any, name: str) -> Iterator[Record]:
    """Each row's values as last calculated, with the number formats that display them."""
    page.reset_dimensions()  # the stated size is often wrong
    rows = enumerate(page.iter_rows(), 1)
    while True:
        with _reading(name):
            part = [
                Record(number, [cell.value for cell in row], [cell.number_format for cell in row])
                for number, row in islice(rows, 100)
            ]
        if not part:
            return
        yield from part


@contextmanager
def _reading(name: str) -> Iterator[None]:
    try:
        with warnings.catch_warnings(action="ignore"):  # about styles and extensions
            yield
    except InputError:
        raise
    except Exception as error:  # openpyxl lets through whatever a damaged part causes
        raise InputError(
            f"Cannot read {name} as an xlsx workbook ({type(error).__name__}). Save it again as "
            "xlsx or CSV."
        ) from None
