"""Recognising the files that hold labels or evidence, which no output may replace."""

import os
import re
import zipfile
from contextlib import suppress
from pathlib import Path

from guardband._core.errors import InputError

SHEET_ID_COLUMN = "guardband_id"

_STATE = re.compile(rb'"format"\s*:\s*"guardband (monitor|study)"')
_MAX_BYTES, _HEADER_BYTES = 64 << 20, 1 << 16
_WORKBOOK_TEXTS = {"xl/sharedStrings.xml", "xl/worksheets/sheet1.xml", "content.xml"}


def check_replaceable(path: str | os.PathLike[str], *, by: str | None = None) -> None:
    """Refuse a path that holds a label sheet, or the state of a study or a monitor.

    With ``by``, which is ``"study"`` or ``"monitor"``, a state of that kind may be replaced.
    """
    with suppress(OSError, zipfile.BadZipFile):  # a file that cannot be read is none of these
        if Path(path).is_file() and (kind := _kind_of(Path(path))) not in (None, by):
            what = "a study's label sheet" if kind == "sheet" else f"the state of a {kind}"
            raise InputError(f"Writing {path} would destroy {what}. Choose another name.")


def _kind_of(path: Path) -> str | None:
    with path.open("rb") as stream:
        start = stream.read(_HEADER_BYTES)
        if start.lstrip(b"\xef\xbb\xbf \t\r\n").startswith(b"{"):
            found = _STATE.search(start + stream.read(_MAX_BYTES))
            return found[1].decode() if found else None
    if start.startswith(b"PK\x03\x04"):  # xlsx or ods
        with zipfile.ZipFile(path) as book:
            names = _WORKBOOK_TEXTS.intersection(book.namelist())
            header = b"".join(book.open(name).read(_HEADER_BYTES) for name in names)
    else:
        is_xls = start.startswith(b"\xd0\xcf\x11\xe0")
        header = (start if is_xls else start.partition(b"\n")[0]).replace(b"\0", b"")  # UTF-16
    return "sheet" if SHEET_ID_COLUMN.encode() in header.lower() else None
