"""From files to open sheets, with no row twice. A file's content decides its kind."""

import codecs
import filecmp
import re
import warnings
from contextlib import ExitStack

import numpy as np

from guardband._base import options
from guardband._base.errors import InputError, count, listing, show
from guardband._base.labels import label_key
from guardband._files import columnar
from guardband._files.request import Request
from guardband._files.sheet import Sheet, at
from guardband._files.source import Source

_WORKBOOKS = (b"PK\x03\x04", b"\xd0\xcf\x11\xe0")
# JSON under a comment or a fence is refused as JSON, not as a table.
_JSON_LINES = re.compile(r'\s*((```|#|//).*\n)?\{\s*["}]')
_JSON_ARRAY = re.compile(r"\s*\[\s*[{\]]")
_COMPARED_ROWS, _UNLIKELY_BY_CHANCE = 30, 10
_ADDED_BY_APPLY = re.compile(r"decision(_.*)?|answer(_\d+)?")


def open_sheets(request: Request, stack: ExitStack, *, skip_copies: bool) -> list[Sheet]:
    sheets = [open_sheet(name, request, stack) for name in request.files]
    if len(sheets) == 1:
        return sheets
    # A file that `apply` wrote is judged after the one that it was made from.
    distinct: dict[object, Sheet] = {}
    for sheet in sorted(sheets, key=lambda sheet: sheet.width):
        key = _first_rows(sheet)
        earlier = distinct.setdefault(key or sheet.name, sheet)
        if earlier is sheet:
            continue
        # A few coarse rows could be alike by chance, so those must be the very same file.
        is_copy = key is not None and len(set(zip(*key[1], strict=True))) >= _UNLIKELY_BY_CHANCE
        is_copy = skip_copies and (is_copy or filecmp.cmp(sheet.path, earlier.path, shallow=False))
        if is_copy and sheet.width == earlier.width and _rows_in(sheet) > _rows_in(earlier):
            sheet, earlier, distinct[key] = earlier, sheet, sheet
        if is_copy or sheet.width > earlier.width:
            how = (
                "holds the decisions that apply made for"
                if sheet.width > earlier.width
                else "is identical to"
            )
            if sheet.width == earlier.width and _rows_in(sheet) < _rows_in(earlier):
                how = "holds the first rows of"
            warnings.warn(f"{sheet.name} {how} {earlier.name}, so it was skipped.", stacklevel=2)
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
    if name.lower().endswith(".npy"):
        return columnar.open_npy(name)
    source = Source.of(name, stack)
    with source.unpacked() as stream:
        start = stream.read(4096)
    if start.startswith(b"\x93NUMPY"):
        raise InputError(f"{name} holds arrays. Pass it alone, with a name ending .npy or .npz.")
    if start.startswith(_WORKBOOKS):
        from guardband._files.workbook import open_workbook

        sheet = open_workbook(source, request.wanted, request.sheet)
    else:
        options.unused("except with a workbook", **{"--sheet": request.sheet})
        magic = next(filter(start.startswith, (columnar.PARQUET, columnar.FEATHER)), None)
        sheet = (
            columnar.open_columnar(source, magic, request.wanted)
            if magic
            else _open_text(source, start, request)
        )
    sheet.partition = {k: v for k, v in request.files[name].items() if k not in sheet.columns}
    sheet.columns = [*sheet.columns, *sheet.partition]
    return sheet


def _open_text(source: Source, start: bytes, request: Request) -> Sheet:
    encoding = _checked(request.encoding) or source.encoding()
    wanted = request.wanted
    text = start.decode(encoding, "ignore")
    if text.count("\0") > max(len(text) / 200, 2):  # a stray NUL in a cell is no matter
        raise InputError(
            f"{source.name} is not a table. Save it as CSV, Parquet, JSON Lines or xlsx; or if it "
            "is text, name its --encoding."
        )
    if _JSON_LINES.match(text) or _JSON_ARRAY.match(text):
        from guardband._files.json_rows import open_json

        is_array = bool(_JSON_ARRAY.match(text))
        sheet = open_json(
            source, encoding, wanted, is_array=is_array, every_key=not request.labelled
        )
    else:
        from guardband._files.delimited import open_delimited

        sheet = open_delimited(source, encoding, wanted)
    if not encoding.startswith("utf-8") and request.encoding is None:
        sheet.notes.append(
            f"Read {source.name} as {encoding}. If names look wrong, give its --encoding."
        )
    return sheet


def _checked(encoding: str | None) -> str | None:
    if encoding is None:
        return None
    try:
        "".encode(encoding)
    except (LookupError, ValueError):
        raise InputError(
            f"--encoding must be a name such as cp1251, not {show(encoding)}."
        ) from None
    return codecs.lookup(encoding).name


def _rows_in(sheet: Sheet) -> int:
    return sheet.rows or sum(map(len, sheet.chunks([0])))


def _first_rows(sheet: Sheet) -> tuple[object, tuple[tuple[str, ...], ...]] | None:
    """What the first rows say, in any format and with or without decisions."""
    head = sheet.head
    own = [j for j in range(sheet.width) if not _ADDED_BY_APPLY.fullmatch(sheet.columns[j])]
    del sheet.head  # there may be thousands of files
    sheet.has_rows = head is not None
    if head is None:
        return None
    first = np.arange(min(len(head), _COMPARED_ROWS))
    cells = (tuple(label_key(cell or 0) for cell in at(head.column(j), first)) for j in own[:100])
    return tuple(sheet.partition.items()), tuple(cells)
