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

from guardband._base.errors import InputError
from guardband._stats.seeding import digest


class Identity:
    """What is known of one path, given the ids and row counts of the batches fed so far."""

    def __init__(self, name: str, sheet: str | None, batches: Mapping[str, int]) -> None:
        self._name, self._path = name, Path(name).resolve()
        self._lead = f"{self._path}#{sheet}:" if sheet else f"{self._path}:"
        own = re.compile(re.escape(self._lead) + r"\d+:\w+", re.ASCII)
        self._earlier = {batch: rows for batch, rows in batches.items() if own.fullmatch(batch)}
        self._ends = [int(batch.split(":")[-2]) for batch in self._earlier]

    def by_bytes(self) -> tuple[str | None, int]:
        """The id, which a pipe lacks, and how many of the first rows were fed before."""
        path = self._path
        if self._name == "-" or not (path.is_file() or path.is_dir()):
            return None, 0
        state, size, prefixes = hashlib.sha256(), 0, set()
        for file in sorted(filter(Path.is_file, path.iterdir())) if path.is_dir() else [path]:
            with file.open("rb") as stream:
                while data := stream.read(
                    min([1 << 20, *(end - size for end in self._ends if end > size)])
                ):
                    state.update(data)
                    size += len(data)
                    prefixes.add(f"{self._lead}{size}:{state.hexdigest()}")
        batch = f"{self._lead}{size}:{state.hexdigest()}"
        if path.is_dir() and self._earlier and batch not in self._earlier:
            raise InputError(
                f"{self._name} has changed since it was fed, and its old files must not count "
                "twice. Put the new files in a folder of their own."
            )
        return batch, self._fed(prefixes)

    def by_rows(self, labels: Any, scores: Any) -> tuple[str | None, int]:
        """As `by_bytes`."""
        if self._name == "-" or not self._path.is_file():
            return None, 0

        def up_to(end: int) -> str:
            own: Any = ""
            if labels is not None:
                own = labels[:end] if labels.dtype != object else str(labels[:end].tolist())
            return f"{self._lead}{end}:{digest(own, np.asarray(scores)[:end])}"

        return up_to(len(scores)), self._fed(map(up_to, self._ends))

    def check_never_fed(self) -> None:
        if self._earlier:
            raise InputError(
                f"{self._name} was fed to this monitor with no --id, so its rows would now count "
                "twice. Name a new state file, and use --id from the start."
            )

    def _fed(self, prefixes: Iterable[str]) -> int:
        fed = sum(self._earlier.get(batch, 0) for batch in set(prefixes))
        if self._earlier and not fed:
            warnings.warn(
                f"{self._name} has changed since it was fed, so all its rows count as new. Rows "
                "that count twice can raise a false alarm: give --id, with a new state file.",
                stacklevel=2,
            )
        return fed
