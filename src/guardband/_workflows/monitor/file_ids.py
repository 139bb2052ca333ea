"""Recognising a file that a monitor was fed before, even once it has moved or grown.

A text log grows at its end, so its bytes are hashed. A workbook or Parquet file is rewritten whole
when it grows, so its rows are.
"""

import hashlib
import re
import warnings
from collections.abc import Iterable, Mapping
from pathlib import Path, PureWindowsPath
from typing import Any, NamedTuple

import numpy as np

from guardband._core.errors import InputError
from guardband._core.labels import yes_or_no
from guardband._evidence.source import Inputs
from guardband._io.files import FileSource
from guardband._stats.seeding import digest

# Two samples do not begin with so many equal scores by chance, if so many of them are distinct.
_HEAD_ROWS, _MIN_DISTINCT_SCORES = 50, 15
_ID = re.compile(r"(.*):([0-9a-f]{12}):([0-9a-f]{12}|):(\d+):([0-9a-f]{64})", re.DOTALL)
_ID_WITH_PATH = re.compile(r"((?:/|[A-Z]:\\|\\\\).*):(\d+):([0-9a-f]{64})", re.DOTALL)
_USE_IDS = "name a new state file, and use --id from the start."


class FileId(NamedTuple):
    """What a monitor stores of a file, as the id of its batch."""

    name: str  # with no folder
    path_hash: str
    head_hash: str  # of its first scores, or empty if another sample could begin alike
    length: int  # in bytes or rows
    content_hash: str

    def __str__(self) -> str:
        return ":".join(map(str, self))


def without_paths(batches: dict[str, int]) -> dict[str, int]:
    """Convert the ids that began with an absolute path, as those in format 2 did."""

    def converted(batch: str) -> str:
        if not (found := _ID_WITH_PATH.fullmatch(batch)):
            return batch
        path, length, content = found.groups()
        return str(FileId(PureWindowsPath(path).name, digest(path)[:12], "", int(length), content))

    return {converted(batch): rows for batch, rows in batches.items()}


def identify(
    files: FileSource, inputs: Inputs, batches: Mapping[str, int]
) -> tuple[str | None, int]:
    """Return a file's id as a batch, and how many of its first rows were fed before.

    A copy gets the id of its original. A pipe has none, nor has a file whose rows have ids.
    """
    typed, partition = next(iter(files.request.files.items()))
    path = Path(typed).resolve()
    if typed == "-" or not (path.is_file() or path.is_dir()):
        return None, 0
    sheet = f"#{files.request.sheet}" if files.request.sheet else ""
    name = "".join(f"{key}={value}/" for key, value in partition.items()) + path.name + sheet
    path_hash, head_hash = digest(f"{path}{sheet}")[:12], _head_hash(files)
    fed = {
        FileId(found[1], found[2], found[3], int(found[4]), found[5]): rows
        for batch, rows in batches.items()
        if (found := _ID.fullmatch(batch))
    }
    same_path = [old for old in fed if old.path_hash == path_hash]
    same_head = [old for old in fed if head_hash and old.head_hash == head_hash]
    if "ids" in inputs.columns:
        if same_path or same_head:
            raise InputError(
                f"{typed} was fed to this monitor with no --id, so its rows would now count twice. "
                f"To count by id, {_USE_IDS}"
            )
        return None, 0

    same_name = [old for old in fed if not old.head_hash and (old.name == name or path.is_dir())]
    earlier = [*same_path, *same_head, *same_name]
    lengths, reader = {old.length for old in earlier}, files.opened_reader
    if reader is None or reader.sheets[0].unit == "line":
        length, hashes = _hash_bytes(path, lengths)
    else:
        length, hashes = _hash_rows(files, inputs, lengths)
    prefixes = {old.length: old for old in earlier if hashes.get(old.length) == old.content_hash}
    if length in prefixes:
        return str(prefixes[length]), 0
    if path.is_dir() and (same_path or prefixes):
        raise InputError(
            f"{typed} has changed since it was fed, and its old files must not count twice. Put "
            "the new files in a folder of their own."
        )
    if edited := [old for old in same_head if hashes.get(old.length) != old.content_hash]:
        raise InputError(
            f"{typed} begins with the same scores as {edited[0].name} did when it was fed, but it "
            "is not that file with rows added at its end, so rows would count twice. Leave it out; "
            f"or if labels are filled in later, {_USE_IDS}"
        )
    if same_path and not prefixes:
        warnings.warn(
            f"{typed} has changed since it was fed, so all its rows count as new. If some were in "
            f"it before, they can raise a false alarm: {_USE_IDS}",
            stacklevel=2,
        )
    new = FileId(name, path_hash, head_hash, length, hashes[length])
    return str(new), sum(fed[old] for old in prefixes.values())


def _head_hash(files: FileSource) -> str:
    """Hash the first scores, with or without a label, so that filling in labels changes nothing."""
    if files.opened_reader is None:
        return ""
    scores = next(files.opened_reader.blocks())["score"][:_HEAD_ROWS].astype(np.float64)
    if len(scores) < _HEAD_ROWS or len(np.unique(scores)) < _MIN_DISTINCT_SCORES:
        return ""
    return digest(scores)[:12]


def _hash_rows(
    files: FileSource, inputs: Inputs, lengths: Iterable[int]
) -> tuple[int, dict[int, str]]:
    """Return the number of rows, and a hash of them all and of each of these first few."""
    request, labels, scores = files.request, inputs.y_true, np.asarray(inputs.y_score)
    has_one_label = not (request.layout.has_sets or request.layout.has_tiers)
    if request.labelled and yes_or_no(request.positive) is False and has_one_label:
        labels = ~labels  # as the file itself writes them

    def hash_of(end: int) -> str:
        known: Any = ""
        if labels is not None:
            known = labels[:end] if labels.dtype != object else str(labels[:end].tolist())
        return digest(known, scores[:end])

    return len(scores), {end: hash_of(end) for end in (*lengths, len(scores)) if end <= len(scores)}


def _hash_bytes(path: Path, lengths: Iterable[int]) -> tuple[int, dict[int, str]]:
    """Return the size of a file or folder, and a hash of it all and of each of these starts."""
    hasher, size, hashes = hashlib.sha256(), 0, {}
    ends = sorted(lengths, reverse=True)
    for file in sorted(filter(Path.is_file, path.iterdir())) if path.is_dir() else [path]:
        with file.open("rb") as stream:
            while data := stream.read(min(ends[-1] - size, 1 << 20) if ends else 1 << 20):
                hasher.update(data)
                size += len(data)
                if ends and ends[-1] == size:
                    hashes[ends.pop()] = hasher.hexdigest()
    return size, hashes | {size: hasher.hexdigest()}
