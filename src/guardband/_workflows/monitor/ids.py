"""The ids of the rows that a monitor has counted, kept as short hashes."""

import base64
import hashlib
from dataclasses import dataclass
from typing import Any

import numpy as np

from guardband._core.arrays import as_column
from guardband._core.errors import InputError
from guardband._core.labels import is_missing, name_key
from guardband._core.types import Bools

MAX_IDS = 2_500_000  # so that a state with two such lists can still be saved
_BYTES = 8


@dataclass(frozen=True)
class SeenIds:
    hashes: str = ""  # sorted, joined and in base 64

    def __post_init__(self) -> None:
        if len(base64.b64decode(self.hashes, validate=True)) % _BYTES:
            raise ValueError("the list of ids is cut short")

    def after(self, ids: Any, among: Bools) -> tuple["SeenIds", Bools]:
        """Add the ids of the rows ``among``. Return the new set, and which rows are new.

        Of rows that share an id, only the first is new.
        """
        column = as_column(ids, "ids")
        if len(column) != len(among):
            raise InputError(
                f"There are {len(column):,} ids for {len(among):,} rows. Give one each."
            )
        rows = np.flatnonzero(among)
        values = column[rows].tolist() if column.dtype.kind != "M" else list(column[rows])
        for row, value in zip(rows.tolist(), values, strict=True):
            if is_missing(value):
                raise InputError(f"The id is missing in row {row}. Give merged row its id.")
        hashes, firsts = np.unique(np.frombuffer(b"".join(map(_hash, values)), ">u8"), True)
        before = np.frombuffer(base64.b64decode(self.hashes), ">u8")
        is_new = np.zeros(len(column), dtype=bool)
        is_new[rows[firsts[~np.isin(hashes, before)]]] = True
        merged = np.union1d(before, hashes).astype(">u8")
        if len(merged) > MAX_IDS:
            raise InputError(
                f"A monitor remembers at most {MAX_IDS:,} ids. Feed a random share of the rows, "
                "or feed each row once and leave the ids out."
            )
        return SeenIds(base64.b64encode(merged.tobytes()).decode()), is_new


def _hash(value: Any) -> bytes:
    text = name_key(value).encode("utf-8", "backslashreplace")
    return hashlib.blake2b(text, digest_size=_BYTES).digest()
