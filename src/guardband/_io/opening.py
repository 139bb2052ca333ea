"""Opening files as sheets, with no row twice. A file's content decides its kind."""

import codecs
import filecmp
import re
import warnings
from contextlib import ExitStack

from guardband._core import validate
from guardband._core.errors import InputError, count, listing, show
from guardband._io import array_files, columnar, copies, names
from guardband._io.request import ENTRY, Request
from guardband._io.sheet import Sheet, entries_in
from guardband._io.source import InputFile, unicode_encoding

_WORKBOOK_MAGIC = (b"PK\x03\x04", b"\xd0\xcf\x11\xe0")
# JSON under a comment or a fence is refused as JSON, not as a table.
_JSON_LINES = re.compile(r'\s*((```|#|//).*\n)?\{\s*["}]')
_JSON_ARRAY = re.compile(r"\s*\[\s*[{\]]")


def open_sheets(request: Request, stack: ExitStack, *, skip_copies: bool) -> list[Sheet]:
    """Open the request's files, skipping what `apply` wrote from one of them.

    With ``skip_copies``, a copy of another file is skipped too.
    """
    sheets = [open_sheet(name, request, stack) for name in request.files]
    if len(sheets) == 1:
        return sheets
    by_first_rows: dict[object, list[Sheet]] = {}
    # A file that `apply` wrote is judged after the one that it was made from.
    for sheet in sorted(sheets, key=lambda sheet: sheet.width):
        first_rows = copies.first_rows(sheet)
        alike = by_first_rows.setdefault((tuple(sheet.partition.items()), first_rows), [])
        for earlier in alike if first_rows else ():
            if sheet.width == earlier.width and not skip_copies:
                if request.labelled and filecmp.cmp(sheet.path, earlier.path, shallow=False):
                    warnings.warn(
                        f"{sheet.name} is identical to {earlier.name}. If it is a copy, leave it "
                        "out: rows that count twice void the promise.",
                        stacklevel=2,
                    )
                    break
            elif skipped := copies.redundant(sheet, earlier, first_rows):
                sheets.remove(skipped)
                if skipped is earlier:
                    alike[alike.index(earlier)] = sheet
                break
        else:
            alike.append(sheet)
    sheets.sort(key=lambda sheet: not sheet.has_rows)
    sheets[0].notes.insert(
        0, f"Read {count(len(sheets), 'file')}: {listing(s.name for s in sheets)}."
    )
    return sheets


def open_sheet(name: str, request: Request, stack: ExitStack) -> Sheet:
    """Open one file, of the kind that its first bytes show."""
    if name.lower().endswith(".npy"):
        return columnar.open_npy(name)
    if name.lower().endswith(array_files.IN_FOLDERS):
        raise InputError(f"{name} is one image. Pass the folder that holds them all.")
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
        magic = next(filter(start.startswith, columnar.MAGIC), None)
        sheet = (
            columnar.open_columnar(source, magic, request.wanted)
            if magic
            else _open_text(source, start, request)
        )
    _add_entries(sheet, request.wanted)
    sheet.partition = {k: v for k, v in request.files[name].items() if k not in sheet.columns}
    sheet.columns = [*sheet.columns, *sheet.partition]
    return sheet


def _add_entries(sheet: Sheet, wanted: list[str]) -> None:
    """Add a column for each entry of a list that is wanted, as by 'probs.1' or 'probs.*'."""
    for found in filter(None, map(ENTRY.fullmatch, dict.fromkeys(wanted))):
        for column in names.matches(sheet, found[1])[:1]:
            lists = [
                each for each in map(entries_in, sheet.sample(column, 100)) if each is not None
            ]
            positions = (
                range(max(map(len, lists), default=0)) if found[2] == "*" else [int(found[2])]
            )
            for position in positions if lists or sheet.head is None else ():
                if (name := f"{found[1]}.{position}") not in sheet.columns:
                    sheet.entries[len(sheet.columns)] = column, position
                    sheet.columns = [*sheet.columns, name]


def _open_text(source: InputFile, start: bytes, request: Request) -> Sheet:
    """Open a text file as JSON or as delimited text."""
    encoding = _check_encoding(request.encoding) or unicode_encoding(start)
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
        return open_json(
            source, encoding, wanted, is_array=is_array, every_key=not request.labelled
        )
    from guardband._io.delimited import open_delimited

    return open_delimited(source, encoding, wanted)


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
