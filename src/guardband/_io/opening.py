"""Opening files as sheets, with no row twice. A file's content decides its kind."""

import codecs
import filecmp
import re
import warnings
from contextlib import ExitStack

import numpy as np

from guardband._core import validate
from guardband._core.errors import InputError, count, listing, show
from guardband._core.labels import label_key
from guardband._io import columnar
from guardband._io.request import Request
from guardband._io.sheet import Sheet, at
from guardband._io.source import InputFile

_WORKBOOK_MAGIC = (b"PK\x03\x04", b"\xd0\xcf\x11\xe0")
# JSON under a comment or a fence is refused as JSON, not as a table.
_JSON_LINES = re.compile(r'\s*((```|#|//).*\n)?\{\s*["}]')
_JSON_ARRAY = re.compile(r"\s*\[\s*[{\]]")
_COMPARED_ROWS, _MIN_DISTINCT_ROWS = 30, 10
_ADDED_BY_APPLY = re.compile(r"decision(_.*)?|answer(_\d+)?")


def open_sheets(request: Request, stack: ExitStack, *, skip_copies: bool) -> list[Sheet]:
    """Open the request's files, skipping what `apply` wrote from one of them.

    With ``skip_copies``, a copy of another file is skipped too.
    """
    sheets = [open_sheet(name, request, stack) for name in request.files]
    if len(sheets) == 1:
        return sheets
    # A file that `apply` wrote is judged after the one that it was made from.
    distinct: dict[object, Sheet] = {}
    for sheet in sorted(sheets, key=lambda sheet: sheet.width):
        key = _first_rows_key(sheet)
        earlier = distinct.setdefault(key or sheet.name, sheet)
        if earlier is sheet:
            continue
        # A few distinct rows could be alike by chance, so then the files' bytes must agree.
        is_copy = key is not None and len(set(zip(*key[1], strict=True))) >= _MIN_DISTINCT_ROWS
        is_copy = skip_copies and (is_copy or filecmp.cmp(sheet.path, earlier.path, shallow=False))
        if is_copy and sheet.width == earlier.width and _count_rows(sheet) > _count_rows(earlier):
            sheet, earlier, distinct[key] = earlier, sheet, sheet
        if is_copy or sheet.width > earlier.width:
            relation = (
                "holds the decisions that apply made for"
                if sheet.width > earlier.width
                else "is identical to"
            )
            if sheet.width == earlier.width and _count_rows(sheet) < _count_rows(earlier):
                relation = "holds the first rows of"
            warnings.warn(
                f"{sheet.name} {relation} {earlier.name}, so it was skipped.", stacklevel=2
            )
            sheets.remove(sheet)
        elif request.labelled:
            warnings.warn(
                f"{sheet.name} begins with the same rows as {earlier.name}. If it is a copy, leave "
                "it out: rows that count twice void the promise.",
                stacklevel=2,
            )
    sheets.sort(key=lambda sheet: not sheet.has_rows)
    sheets[0].notes.insert(
        0, f"Read {count(len(sheets), 'file')}: {listing(s.name for s in sheets)}."
    )
    return sheets


def open_sheet(name: str, request: Request, stack: ExitStack) -> Sheet:
    """Open one file, of the kind that its first bytes show."""
    if name.lower().endswith(".npy"):
        return columnar.open_npy(name)
    source = InputFile.from_name(name, stack)
    with source.decompressed() as stream:
        start = stream.read(4096)
    if start.startswith(b"\x93NUMPY"):
        raise InputError(f"{name} holds arrays. Pass it alone, with a name ending .npy or .npz.")
    if start.startswith(_WORKBOOK_MAGIC):
        from guardband._io.workbook import open_workbook

        sheet = open_workbook(source, request.wanted, request.sheet)
    else:
        validate.unused("except with a workbook", **{"--sheet": request.sheet})
        magic = next(filter(start.startswith, (columnar.PARQUET, columnar.FEATHER)), None)
        sheet = (
            columnar.open_columnar(source, magic, request.wanted)
            if magic
            else _open_text(source, start, request)
        )
    sheet.partition = {k: v for k, v in request.files[name].items() if k not in sheet.columns}
    sheet.columns = [*sheet.columns, *sheet.partition]
    return sheet


def _open_text(source: InputFile, start: bytes, request: Request) -> Sheet:
    """Open a text file as JSON or as delimited text."""
    encoding = _check_encoding(request.encoding) or source.detect_encoding()
    wanted = request.wanted
    text = start.decode(encoding, "ignore")
    if text.count("\0") > max(len(text) / 200, 2):  # a stray NUL in a cell is harmless
        raise InputError(
            f"{source.name} is not a table. Save it as CSV, Parquet, JSON Lines or xlsx; or if it "
            "is text, name its --encoding."
        )
    if _JSON_LINES.match(text) or _JSON_ARRAY.match(text):
        from guardband._io.json_rows import open_json

        is_array = bool(_JSON_ARRAY.match(text))
        sheet = open_json(
            source, encoding, wanted, is_array=is_array, every_key=not request.labelled
        )
    else:
        from guardband._io.delimited import open_delimited

        sheet = open_delimited(source, encoding, wanted)
    if not encoding.startswith("utf-8") and request.encoding is None:
        sheet.notes.append(
            f"Read {source.name} as {encoding}. If names look wrong, give its --encoding."
        )
    return sheet


def _check_encoding(encoding: str | None) -> str | None:
    """Return the standard name of the encoding that the user gave, if any."""
    if encoding is None:
        return None
    try:
        "".encode(encoding)
    except (LookupError, ValueError):
        raise InputError(
            f"--encoding must be a name such as cp1251, not {show(encoding)}."
        ) from None
    return codecs.lookup(encoding).name


def _count_rows(sheet: Sheet) -> int:
    return sheet.rows or sum(map(len, sheet.chunks([0])))


def _first_rows_key(sheet: Sheet) -> tuple[object, tuple[tuple[str, ...], ...]] | None:
    """Return a key for the first rows that ignores the file's format and any added decisions.

    It is None for a sheet with no rows. This also sets the sheet's ``has_rows``.
    """
    head = sheet.head
    data_columns = [
        j for j in range(sheet.width) if not _ADDED_BY_APPLY.fullmatch(sheet.columns[j])
    ]
    del sheet.head  # there may be thousands of files
    sheet.has_rows = head is not None
    if head is None:
        return None
    rows = np.arange(min(len(head), _COMPARED_ROWS))
    cells = (
        tuple(label_key(cell or 0) for cell in at(head.column(j), rows)) for j in data_columns[:100]
    )
    return tuple(sheet.partition.items()), tuple(cells)
