"""The ids of the rows that a monitor has counted, kept as short hashes."""

import base64
import hashlib
import re
from collections.abc import Iterable
from dataclasses import dataclass
from typing import Any

import numpy as np

from guardband._core.arrays import as_column
from guardband._core.errors import InputError, show
from guardband._core.labels import is_missing, name_key, name_text
from guardband._core.types import Array, Bools

MAX_IDS = 2_500_000  # so that a state with two such lists can still be saved
_BYTES = 8
_WHOLE_NUMBER = re.compile(r"0*(\d+)(\.0+)?", re.ASCII)
_SCIENTIFIC = re.compile(r"\d([.,]\d+E\+?|E\+)\d+", re.ASCII | re.IGNORECASE)
_CUT_TO_15_DIGITS = re.compile(r"[1-9]\d{14}0+", re.ASCII)  # as a spreadsheet does


@dataclass(frozen=True)
class SeenIds:
    hashes: str = ""  # sorted, joined and in base 64

    def __post_init__(self) -> None:
        if len(base64.b64decode(self.hashes, validate=True)) % _BYTES:
            raise ValueError("the list of ids is cut short")

    def after(self, ids: Any, among: Bools) -> tuple["SeenIds", Bools]:
        """Add the ids of the rows ``among``. Return the new set, and which rows are new.

        Of rows that share an id, only the first is new. 294, 000294 and 294.0 are one id.
        """
        column = as_column(ids, "ids")
        if len(column) != len(among):
            raise InputError(
                f"There are {len(column):,} ids for {len(among):,} rows. Give one each."
            )
        rows = np.flatnonzero(among)
        values = column[rows].tolist() if column.dtype.kind != "M" else list(column[rows])
        check_id_count(len(set(map(str, values))))
        for row, value in zip(rows.tolist(), values, strict=True):
            if is_missing(value):
                raise InputError(f"The id is missing in row {row}. Give every row its id.")
        texts = list(map(name_text, values))
        _check_not_rounded(values, texts, 2**24 if column.dtype == np.float32 else 2**53)
        keys = [
            found[1] if (found := _WHOLE_NUMBER.fullmatch(text)) else name_key(text)
            for text in texts
        ]
        hashes, firsts = np.unique(_hashes(keys), return_index=True)
        before = np.frombuffer(base64.b64decode(self.hashes), ">u8")
        is_known = np.isin(hashes, before)
        if keys != texts:  # a state in format 2 has each id as it was written
            is_known |= np.isin(_hashes(texts[row] for row in firsts), before)
        is_new = np.zeros(len(column), dtype=bool)
        is_new[rows[firsts[~is_known]]] = True
        merged = np.union1d(before, hashes).astype(">u8")
        check_id_count(len(merged))
        return SeenIds(base64.b64encode(merged.tobytes()).decode()), is_new


def check_id_count(ids: int) -> None:
    if ids > MAX_IDS:
        raise InputError(
            f"A monitor remembers at most {MAX_IDS:,} ids. Feed a random share of the rows, or "
            "feed each row once and leave the ids out."
        )


def _check_not_rounded(values: list[Any], texts: list[str], first_inexact: int) -> None:
    """Refuse ids that have lost their last digits, as different rows would share them."""
    rounded = [
        value
        for value, text in zip(values, texts, strict=True)
        if (
            abs(value) >= first_inexact if isinstance(value, float) else _SCIENTIFIC.fullmatch(text)
        )
    ]
    long = [text for text in texts if len(text) > 15]
    if all(map(_CUT_TO_15_DIGITS.fullmatch, long)) and len(set(long)) < len(long):
        rounded += long
    if rounded:
        raise InputError(
            f"The id {show(rounded[0])} has been rounded, so different rows may share it. Export "
            "the ids again as text, with every digit."
        )


def _hashes(keys: Iterable[str]) -> Array:
    encoded = (key.encode("utf-8", "backslashreplace") for key in keys)
    digests = (hashlib.blake2b(text, digest_size=_BYTES).digest() for text in encoded)
    return np.frombuffer(b"".join(digests), ">u8")
