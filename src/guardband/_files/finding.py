"""From the names, globs and folders that were typed to files, none skipped without a word."""

import glob
import os
from collections.abc import Sequence
from dataclasses import dataclass, field
from pathlib import Path
from urllib.parse import unquote

import pyarrow as pa

from guardband._base.errors import InputError, count, listing
from guardband._engines import array_files

_TABLES = {".csv", ".tsv", ".parquet", ".pq", ".jsonl", ".ndjson", ".feather", ".arrow"}
_TABLES |= {".xlsx", ".xls", ".ods", ".gz", ".bz2", ".xz", ".zst"}
# Beside real tables these are usually something else, such as settings or a backup.
_PERHAPS_TABLES = {".json", ".zip"}


@dataclass
class Found:
    """Each file, with the values that Hive's folders such as region=eu give its rows."""

    files: dict[str, dict[str, str | None]] = field(default_factory=dict)
    notes: list[str] = field(default_factory=list)


def find(patterns: Sequence[str], *, of_sets: bool) -> Found:
    """A folder of masks stays a folder. ``of_sets`` says whether one is to be expected."""
    found, resolved, skipped = Found(), set(), []
    for pattern in patterns:
        path = Path(pattern)
        if path.is_dir():
            present = sorted(str(each) for each in path.rglob("*") if each.is_file())
            chosen = _tables_in(path)
            arrays = [f for f in path.iterdir() if f.suffix.lower() in array_files.IN_FOLDERS]
            if arrays and (not chosen or (of_sets and len(arrays) > len(chosen))):
                present = chosen = [pattern]
        elif pattern == "-" or path.exists():
            present = chosen = [pattern]
        else:
            present = sorted(glob.glob(pattern, recursive=True))  # noqa: PTH207
            chosen = [
                f for f in present if not any(p[0] == "_" for p in _folders_below(f, pattern))
            ]
        if not chosen:
            raise InputError(f"No table file was found at {pattern}. Check the path.")
        skipped += sorted(set(present) - set(chosen))
        for name in chosen:
            if os.path.realpath(name) not in resolved:
                resolved.add(os.path.realpath(name))
                found.files[name] = _partition(_folders_below(name, pattern))
    if skipped:
        found.notes.append(
            f"Skipped {count(len(skipped), 'file')}, as hidden or no table: {listing(skipped)}."
        )
    return found


def holds_arrays(name: str) -> bool:
    return Path(name).is_dir() or Path(name).suffix.lower() in array_files.SUFFIXES


def _tables_in(folder: Path) -> list[str]:
    from pyarrow import dataset

    listed = dataset.dataset(folder.resolve(), pa.schema([]), "ipc").files
    files = [folder / Path(name).relative_to(folder.resolve()) for name in sorted(listed)]
    files = [file for file in files if file.stat().st_size and not file.name.startswith("~$")]
    perhaps = [
        file for file in files if file.suffix.lower() in _PERHAPS_TABLES and not _is_ours(file)
    ]
    tables = [
        f
        for f in files
        if f.suffix.lower() in _TABLES or (f in perhaps and f.name.startswith("part-"))
    ]
    return list(map(str, tables or perhaps))


def _is_ours(file: Path) -> bool:
    with file.open("rb") as stream:
        return b'"format": "guardband' in stream.read(100)


def _folders_below(name: str, pattern: str) -> list[str]:
    return [part for part in Path(name).parent.parts if part not in Path(pattern).parts]


def _partition(folders: list[str]) -> dict[str, str | None]:
    """As text: PyArrow would infer types, and turn the branch 007 into 7."""
    pairs = (unquote(folder).split("=", 1) for folder in folders if "=" in folder[1:])
    return {key: None if value == "__HIVE_DEFAULT_PARTITION__" else value for key, value in pairs}
