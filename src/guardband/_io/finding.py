"""Expanding the names, globs and folders that were typed into files, and reporting any skipped."""

import glob
import os
import re
from collections.abc import Sequence
from dataclasses import dataclass, field
from pathlib import Path
from urllib.parse import unquote

import pyarrow as pa

from guardband._core.errors import InputError, count, listing
from guardband._io import array_files, images

_TABLE_SUFFIXES = {".csv", ".tsv", ".parquet", ".pq", ".jsonl", ".ndjson", ".feather", ".arrow"}
_TABLE_SUFFIXES |= {".xlsx", ".xls", ".ods", ".arrows", ".ipc", ".gz", ".bz2", ".xz", ".zst"}
# Beside real tables these are usually something else, such as settings or a backup.
_AMBIGUOUS_SUFFIXES = {".json", ".zip"}
_NOTES = re.compile("readme|licen[cs]e|notes", re.IGNORECASE)
# What Spark and Hadoop leave beside their tables. A shell's dir/* names these too.
_MARKERS = re.compile(
    r"_(SUCCESS|temporary|(common_|spark_)?metadata|(started|committed)_\w+)|.*\.crc"
)
# By a path that marks such a table: its format, and the code that exports it.
_MANAGED_TABLES = {
    "_delta_log/*.json": (
        "Delta Lake",
        "polars.read_delta({path!r}).write_parquet('live.parquet')",
    ),
    "metadata/*.metadata.json": (
        "Iceberg",
        "pyarrow.parquet.write_table(catalog.load_table(name).scan().to_arrow(), 'live.parquet')",
    ),
    ".hoodie/*.properties": (
        "Hudi",
        "spark.read.format('hudi').load({path!r}).write.parquet('live')",
    ),
}


@dataclass
class FoundFiles:
    """The files to read, each with the values that Hive folders like region=eu give its rows."""

    files: dict[str, dict[str, str | None]] = field(default_factory=dict)
    notes: list[str] = field(default_factory=list)


def find(patterns: Sequence[str], *, of_sets: bool) -> FoundFiles:
    """Expand names, globs and folders into the files to read.

    A folder of masks stays a folder. ``of_sets`` says whether one is to be expected.
    """
    found, resolved, skipped = FoundFiles(), set(), []
    for pattern in patterns:
        path = Path(pattern)
        if _MARKERS.fullmatch(path.name) and len(patterns) > 1:
            skipped.append(pattern)
            continue
        if path.is_dir():
            present = sorted(str(file) for file in path.rglob("*") if file.is_file())
            chosen = _list_tables(path)
            arrays = [f for f in path.iterdir() if f.name.lower().endswith(array_files.IN_FOLDERS)]
            if arrays and (not chosen or (of_sets and len(arrays) > len(chosen))):
                present = chosen = [pattern]
        elif pattern == "-" or path.exists():
            present = chosen = [pattern]
        else:
            present = sorted(glob.glob(pattern, recursive=True))  # noqa: PTH207
            chosen = [
                f for f in present if not any(p[0] == "_" for p in _folders_below(f, pattern))
            ]
            chosen = [f for f in chosen if not _MARKERS.fullmatch(Path(f).name)]
        if not chosen:
            raise InputError(f"No table file was found at {pattern}. Check the path.")
        for folder in {
            Path(name).resolve().parent
            for name in chosen
            if Path(name).suffix in (".parquet", "") and Path(name).is_file()
        }:
            _check_is_no_managed_table(folder)
        skipped += sorted(set(present) - set(chosen))
        for name in chosen:
            if os.path.realpath(name) not in resolved:
                resolved.add(os.path.realpath(name))
                found.files[name] = _partition_values(_folders_below(name, pattern))
    if not found.files:
        raise InputError(f"No table file is among {listing(patterns)}. Check the path.")
    if skipped:
        found.notes.append(
            f"Skipped {count(len(skipped), 'file')}, as hidden or no table: {listing(skipped)}."
        )
    return found


def find_boxes(names: Sequence[str]) -> FoundFiles:
    """Take one file or folder of detections. With several, each would seem to miss the others'."""
    if len(names) != 1 or not Path(names[0]).exists():
        raise InputError(
            f"Give one file or folder of detections that exists, not {listing(names)}. The truth "
            "goes with --label."
        )
    return FoundFiles({names[0]: {}})


def holds_arrays(name: str) -> bool:
    """Return whether a path is a folder, an NPY file or an NPZ file."""
    return Path(name).is_dir() or Path(name).suffix.lower() in array_files.SUFFIXES


def _check_is_no_managed_table(folder: Path) -> None:
    """Refuse the files of a table whose log decides which of their rows still exist."""
    for root in (folder, *folder.parents):
        for marker, (kind, export) in _MANAGED_TABLES.items():
            if next(root.glob(marker), None) and (
                kind != "Iceberg" or folder.is_relative_to(root / "data")
            ):
                raise InputError(
                    f"{root} is a table in the {kind} format, whose files may hold rows that were "
                    "removed. Save its live rows outside it, and pass that file. In Python: "
                    + export.format(path=str(root))
                )


def _list_tables(folder: Path) -> list[str]:
    """Return the table files in a folder, at any depth."""
    from pyarrow import dataset

    listed = dataset.dataset(folder.resolve(), pa.schema([]), "ipc").files
    files = [folder / Path(name).relative_to(folder.resolve()) for name in sorted(listed)]
    files = [file for file in files if file.stat().st_size and not file.name.startswith("~$")]
    files = [file for file in files if not images.is_nifti(file)]  # though it may end in .gz
    ambiguous = [f for f in files if f.suffix.lower() in _AMBIGUOUS_SUFFIXES]
    ambiguous = [f for f in ambiguous if b'"format": "guardband' not in _start_of(f)]
    texts = [f for f in files if f.suffix.lower() in (".txt", "") and not _NOTES.match(f.name)]
    parts = {f for f in (*ambiguous, *texts) if f.name.startswith("part-")}
    parts |= {f for f in texts if _start_of(f).startswith((b"PAR1", b"ARROW1"))}
    tables = [f for f in files if f.suffix.lower() in _TABLE_SUFFIXES or f in parts]
    return list(map(str, tables or ambiguous or texts))


def _start_of(file: Path) -> bytes:
    with file.open("rb") as stream:
        return stream.read(100)


def _folders_below(name: str, pattern: str) -> list[str]:
    """Return the folders in a file's path that the pattern does not name."""
    return [part for part in Path(name).parent.parts if part not in Path(pattern).parts]


def _partition_values(folders: list[str]) -> dict[str, str | None]:
    """Parse folder names such as region=eu into values.

    The values stay text: PyArrow would infer types, and turn the branch 007 into 7.
    """
    pairs = (unquote(folder).split("=", 1) for folder in folders if "=" in folder[1:])
    return {key: None if value == "__HIVE_DEFAULT_PARTITION__" else value for key, value in pairs}
