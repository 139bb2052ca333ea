"""From what was typed on the command line to open sheets. A file's content decides its kind."""

import glob
import shutil
import sys
import tempfile
from collections.abc import Collection, Sequence
from contextlib import ExitStack
from pathlib import Path

from guardband._base import options
from guardband._base.errors import InputError
from guardband._engines import array_files
from guardband._files.sheet import Sheet

_TABLES = (".csv", ".tsv", ".parquet", ".jsonl", ".xlsx", ".gz")


def paths_of(patterns: Sequence[str]) -> list[str]:
    """The files that names, globs and folders stand for, each once."""
    found: dict[Path, str] = {}
    for pattern in patterns:
        path = Path(pattern)
        if path.is_dir() and not holds_arrays(pattern):
            inside = (p for p in path.rglob("*") if p.suffix.lower() in _TABLES and p.is_file())
            own = sorted(str(p) for p in inside if not p.name.startswith((".", "_")))
        elif pattern == "-" or path.exists():
            own = [pattern]
        else:
            own = sorted(glob.glob(pattern, recursive=True))  # noqa: PTH207
        if not own:
            raise InputError(f"No table file was found at {pattern}. Check the path.")
        found |= {Path(name).resolve(): name for name in own}
    return list(found.values())


def holds_arrays(name: str) -> bool:
    path = Path(name)
    if path.is_dir():
        return any(file.suffix.lower() in array_files.IN_FOLDERS for file in path.iterdir())
    return path.suffix.lower() in array_files.SUFFIXES


def open_sheet(name: str, wanted: Collection[str], title: str | None, stack: ExitStack) -> Sheet:
    """Open a file, or standard input for '-'. ``wanted`` column names help to find the header."""
    path = Path(name)
    try:
        if name == "-" or not path.is_file():  # a pipe can be read only once
            source = sys.stdin.buffer if name == "-" else stack.enter_context(path.open("rb"))
            name = "standard input" if name == "-" else name
            path = scratch_folder(stack) / "input"
            with path.open("wb") as copy:
                shutil.copyfileobj(source, copy)
        with path.open("rb") as stream:
            magic = stream.read(8)
    except OSError as error:
        raise InputError(f"Cannot read {name}: {error.strerror}. Check the path.") from None
    if magic.startswith(b"\xd0\xcf\x11\xe0"):
        raise InputError(f"{name} is an old or encrypted workbook. Save it as plain xlsx or CSV.")
    if magic.startswith(b"\x93NUMPY") or name.lower().endswith(".npz"):
        raise InputError(f"{name} holds arrays. Pass it alone, with a name ending .npy or .npz.")
    if magic.startswith(b"PK\x03\x04"):
        from guardband._files.workbook import open_workbook

        return _noted(open_workbook(path, name, wanted, title, stack))
    options.unused("except with a workbook", **{"--sheet": title})
    if magic.startswith(b"PAR1"):
        from guardband._files.parquet import open_parquet

        return open_parquet(path, name)
    from guardband._files.text import open_text

    return _noted(open_text(path, name, wanted))


def scratch_folder(stack: ExitStack) -> Path:
    return Path(stack.enter_context(tempfile.TemporaryDirectory(ignore_cleanup_errors=True)))


def _noted(sheet: Sheet) -> Sheet:
    if not sheet.has_header:
        sheet.notes.append(f"{sheet.name} has no header; its columns are 'column 1' and so on.")
    elif len(sheet.above) > 1:
        sheet.notes.append(f"The header of {sheet.name} is {sheet.unit} {sheet.above[-1].line}.")
    return sheet
