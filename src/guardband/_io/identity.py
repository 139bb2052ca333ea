"""Recognising a file that a monitor was fed before, also once more rows have been added to it.

An id is the file's path, a length and a hash. A text log grows at its end, so its bytes are hashed.
A workbook or Parquet file is rewritten whole when it grows, so its rows are.
"""

import hashlib
import re
import warnings
from collections.abc import Iterable, Mapping
from pathlib import Path
from typing import Any

import numpy as np

from guardband._core.errors import InputError
from guardband._stats.seeding import digest


class Identity:
    """The history of one path, given the ids and row counts of the batches fed so far."""

    def __init__(self, name: str, sheet: str | None, batches: Mapping[str, int]) -> None:
        self._name, self._path = name, Path(name).resolve()
        self._id_prefix = f"{self._path}#{sheet}:" if sheet else f"{self._path}:"
        id_pattern = re.compile(re.escape(self._id_prefix) + r"\d+:\w+", re.ASCII)
        self._fed_batches = {
            batch: rows for batch, rows in batches.items() if id_pattern.fullmatch(batch)
        }
        self._fed_lengths = [int(batch.split(":")[-2]) for batch in self._fed_batches]

    def by_bytes(self) -> tuple[str | None, int]:
        """Return an id from the file's bytes, and how many of its first rows were fed before.

        The id of a pipe is None.
        """
        path = self._path
        if self._name == "-" or not (path.is_file() or path.is_dir()):
            return None, 0
        hasher, size, prefix_ids = hashlib.sha256(), 0, set()
        for file in sorted(filter(Path.is_file, path.iterdir())) if path.is_dir() else [path]:
            with file.open("rb") as stream:
                while data := stream.read(
                    min([1 << 20, *(end - size for end in self._fed_lengths if end > size)])
                ):
                    hasher.update(data)
                    size += len(data)
                    prefix_ids.add(f"{self._id_prefix}{size}:{hasher.hexdigest()}")
        batch = f"{self._id_prefix}{size}:{hasher.hexdigest()}"
        if path.is_dir() and self._fed_batches and batch not in self._fed_batches:
            raise InputError(
                f"{self._name} has changed since it was fed, and its old files must not count "
                "twice. Put the new files in a folder of their own."
            )
        return batch, self._count_fed_rows(prefix_ids)

    def by_rows(self, labels: Any, scores: Any) -> tuple[str | None, int]:
        """Return an id from the file's rows, and how many of its first rows were fed before.

        The id of a pipe is None.
        """
        if self._name == "-" or not self._path.is_file():
            return None, 0

        def prefix_id(end: int) -> str:
            known: Any = ""
            if labels is not None:
                known = labels[:end] if labels.dtype != object else str(labels[:end].tolist())
            return f"{self._id_prefix}{end}:{digest(known, np.asarray(scores)[:end])}"

        return prefix_id(len(scores)), self._count_fed_rows(map(prefix_id, self._fed_lengths))

    def check_never_fed(self) -> None:
        """Raise an error if this path was fed before, with no ``--id``."""
        if self._fed_batches:
            raise InputError(
                f"{self._name} was fed to this monitor with no --id, so its rows would now count "
                "twice. Name a new state file, and use --id from the start."
            )

    def _count_fed_rows(self, prefix_ids: Iterable[str]) -> int:
        """Count the rows of earlier batches that the file still starts with. Warn if none."""
        fed = sum(self._fed_batches.get(batch, 0) for batch in set(prefix_ids))
        if self._fed_batches and not fed:
            warnings.warn(
                f"{self._name} has changed since it was fed, so all its rows count as new. Rows "
                "that count twice can raise a false alarm: give --id, with a new state file.",
                stacklevel=2,
            )
        return fed
