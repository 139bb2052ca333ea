"""Cells as numbers and as labels, however they were typed."""

import json
import math
import re
from collections.abc import Callable, Collection
from contextlib import suppress
from decimal import Decimal
from typing import Any

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from guardband._base.arrays import as_numbers
from guardband._base.errors import InputError, show
from guardband._base.labels import (
    check_decisions,
    is_missing,
    is_positive,
    label_key,
    name_key,
    truth,
)
from guardband._base.types import Floats, Ints
from guardband._files.sheet import Cells, Coded, coded, from_numpy, numbers_where, to_numpy

BLANK_WORDS = frozenset({"", "na", "n/a", "#n/a", "<na>", "nan", "null", "\\n"})
_NO_SCORE = BLANK_WORDS | {"none", "-nan"}
_INFINITIES = {
    sign + word: float(sign + "inf") for sign in ("", "+", "-") for word in ("inf", "infinity")
}
_MOST_VALUES = 100_000


def _pattern(point: str, group: str) -> re.Pattern[str]:
    whole = rf"[1-9]\d{{0,2}}(?:[{group} '’]\d{{3}})+|\d+"  # noqa: RUF001
    return re.compile(rf"[+-]?(?:(?:{whole})(?:[{point}]\d*)?|[{point}]\d+)(?:e[+-]?\d+)?", re.A)


_STYLES = {".": _pattern(".", ","), ",": _pattern(",", ".")}
_TIDY = str.maketrans({"−": "-", "\u00a0": " ", "\u202f": " ", "\u2009": " ", "E": "e"})
_TIDY |= {0xFEE0 + ord(character): character for character in "0123456789.,%+-"}  # full-width


def readings(text: str) -> dict[str, float]:
    """The value of some text under each decimal mark that can read it."""
    tidy = text.translate(_TIDY).strip()
    digits = tidy.removesuffix("%").rstrip()
    found = {}
    for mark, pattern in _STYLES.items():
        if len(digits) < 400 and pattern.fullmatch(digits):
            mantissa, _, power = re.sub(rf"[^\de+{mark}-]", "", digits).partition("e")
            # Moving the exponent keeps 85.3% the very same double as 0.853.
            found[mark] = float(
                f"{mantissa.replace(',', '.')}e{int(power or 0) - 2 * (digits != tidy)}"
            )
    return found


def is_number(cell: Any) -> bool:
    if isinstance(cell, str):
        return bool(readings(cell))
    return isinstance(cell, int | float | Decimal) and not isinstance(cell, bool)


def is_absent(cell: Any) -> bool:
    return cell.strip().lower() in BLANK_WORDS if isinstance(cell, str) else is_missing(cell)


class Numbers:
    """Reads one score column, chunk by chunk, with NaN for a blank.

    In 1,234 or 1.234 the mark could group thousands. The column's other cells settle which.
    """

    def __init__(self, role: str, decimal: str | None, blanks: Collection[str]) -> None:
        self._role, self._forced, self._blanks = role, decimal, blanks
        self._marks: set[str] = {decimal} if decimal else set()
        self._has_percent = False

    def read(self, cells: Cells, place: Callable[[int], str]) -> Floats:
        if not isinstance(cells, pa.Array) or pa.types.is_boolean(cells.type):
            values = self._one_by_one(coded(cells), place)
        elif pa.types.is_string(cells.type):
            values = self._from_text(cells, place)
        else:
            values = as_numbers(to_numpy(cells), f"The {self._role}")
            if cells.null_count:
                values = np.where(to_numpy(cells.is_valid()), values, np.nan)
        is_size = self._role in ("weight", "cost")
        if is_size and (negative := values < 0).any() and not self._blanks:
            row = int(negative.argmax())
            raise InputError(
                f"The {self._role} {values[row]:g} {place(row)} is below 0. Give its size."
            )
        numeric = [float(key) for key in self._blanks if is_number(key) or key in _INFINITIES]
        return np.where(np.isin(values, numeric), np.nan, values) if numeric else values

    def _from_text(self, cells: Any, place: Callable[[int], str]) -> Floats:
        """Arrow reads the cells that are in the column's plain form. Python reads the others."""
        if "," not in self._marks and not self._has_percent:
            with suppress(pa.ArrowInvalid):
                values = to_numpy(cells.cast(pa.float64()), np.nan)
                if not (np.abs(values) >= 2**53).any():
                    if (np.floor(values) < values).any():
                        self._marks.add(".")
                    return values
        self._learn(cells[:100].to_pylist())
        if len(self._marks) != 1 or self._has_percent:
            return self._one_by_one(coded(cells), place)
        (mark,) = self._marks
        text = pc.ascii_trim_whitespace(cells)
        plain = pc.match_substring_regex(text, rf"^-?\d{{1,15}}([{mark}]\d+)?([eE]-\d{{1,3}})?$")
        values = to_numpy(numbers_where(pc.replace_substring(text, ",", "."), plain), np.nan).copy()
        odd = np.flatnonzero(~to_numpy(plain))
        values[odd] = self._one_by_one(coded(cells.take(from_numpy(odd))), lambda i: place(odd[i]))
        if len(self._marks) > 1 or self._has_percent:  # then a plain cell may be ambiguous too
            return self._one_by_one(coded(cells), place)
        return values

    def _learn(self, cells: list[Any]) -> dict[str, dict[str, float]]:
        """The readings of each text, which also tell how the column is written."""
        read = {cell: readings(cell) for cell in cells if isinstance(cell, str)}
        if not self._forced:
            self._marks |= {next(iter(found)) for found in read.values() if len(found) == 1}
        self._has_percent |= any(found and "%" in text for text, found in read.items())
        return read

    def _one_by_one(self, cells: Coded, place: Callable[[int], str]) -> Floats:
        read = self._learn(cells.values)
        values = np.empty(len(cells.values))
        for code, cell in enumerate(cells.values):
            try:
                values[code] = self._value(cell, read[cell] if isinstance(cell, str) else {})
            except ValueError as error:
                where = place(int(np.argmax(cells.codes == code)))
                raise InputError(f"The {self._role} {show(cell)} {where} {error}") from None
        return values[cells.codes]

    def _value(self, cell: Any, found: dict[str, float]) -> float:
        if cell is None or (not found and label_key(cell) in {*_NO_SCORE, *self._blanks}):
            return math.nan
        if not found and label_key(cell) in _INFINITIES:
            return _INFINITIES[label_key(cell)]
        if not isinstance(cell, str) and is_number(cell):
            found, cell = {self._forced or ".": float(str(cell))}, str(cell)
        elif self._forced:
            found = {mark: value for mark, value in found.items() if mark == self._forced}
        if isinstance(cell, dict):
            raise ValueError("has fields. Name them as in 'a.score' or 'scores.*'.")
        if not found:
            if self._role != "score":
                raise ValueError(
                    "is not a number. Write it as a plain one, with no unit or sign of a currency."
                )
            raise ValueError("is not a number. Correct it, or name it as a blank with --missing.")
        if len(set(found.values())) > 1:
            marks = self._marks or ({"."} if "," not in cell else set())
            if len(marks) != 1:
                raise ValueError("is ambiguous. Say which mark is the decimal one with --decimal.")
            found = {mark: found[mark] for mark in marks}
        value = next(iter(found.values()))
        if self._has_percent and "%" not in cell and abs(value) > 1:
            raise ValueError("has no percent sign, as others do. Write them all alike.")
        if 2**53 <= abs(value) < math.inf and cell.strip("+- ").isdigit() and int(cell) != value:
            raise ValueError("would be rounded by a 64-bit float. Subtract an offset.")
        return value


def _as_one_value(cell: Any) -> Any:
    nested = isinstance(cell, list | dict)
    return json.dumps(cell, default=str, ensure_ascii=False) if nested else cell


def tags_in(cell: Any) -> list[str]:
    """The tags in a cell such as ``bug|billing``, ``bug, billing`` or ``['bug', 'billing']``."""
    text = str(cell).strip()
    if text[:1] + text[-1:] in ("[]", "()", "{}"):
        if quoted := re.findall(r"""'([^']*)'|"([^"]*)\"""", text):
            return [single or double for single, double in quoted]
        text = text[1:-1]
    return [tag.strip() for tag in re.split(r"[|;,]", text) if tag.strip()]


class Categories:
    """Reads one label or group column as codes, with −1 for a blank."""

    def __init__(self, blanks: Collection[str], *, are_ids: bool = False) -> None:
        self._blanks, self._are_ids = blanks, are_ids
        self._codes: dict[str, int] = {}
        self.values: list[Any] = []
        self.places: list[str] = []

    def read(self, cells: Cells, place: Callable[[int], str]) -> Ints:
        distinct = coded(cells)
        firsts = np.zeros(len(distinct.values), dtype=np.intp)
        firsts[distinct.codes[::-1]] = np.arange(len(distinct.codes))[::-1]  # the last write stays
        pairs = zip(distinct.values, firsts.tolist(), strict=True)
        codes = [self._code(_as_one_value(cell), place, row) for cell, row in pairs]
        return np.array(codes, dtype=np.int32)[distinct.codes]

    def _code(self, cell: Any, place: Callable[[int], str], row: int) -> int:
        value = cell.strip() if isinstance(cell, str) else cell
        if is_missing(value) or (self._blanks and label_key(value) in self._blanks):
            return -1
        if (key := name_key(value)) not in self._codes:
            if len(self.values) == _MOST_VALUES and not self._are_ids:
                raise InputError(
                    f"There are over {_MOST_VALUES:,} different values {place(row)} and above. "
                    "Check that this is the right column."
                )
            self._codes[key] = len(self.values)
            self.values.append(value)
            self.places.append("" if self._are_ids else place(row))
        return self._codes[key]


class Decisions:
    """Reads one column of decisions as 1 for flagged, 0 for not, and NaN for a blank."""

    def __init__(self, blanks: Collection[str], positive: str | None) -> None:
        self._words, self._positive = Categories(BLANK_WORDS | set(blanks)), positive

    def read(self, cells: Cells, place: Callable[[int], str]) -> Floats:
        codes = self._words.read(cells, place)
        return np.array([*self._meanings(complete=False), np.nan])[codes]

    def check(self) -> None:
        """Once all are read: if they are in words, one of those must mean flagged."""
        self._meanings(complete=True)

    def _meanings(self, *, complete: bool) -> list[bool]:
        values, places = self._words.values, self._words.places
        check_decisions(values, self._positive)
        unclear = [index for index, value in enumerate(values) if truth(value) is None]
        said = [self._positive is not None and is_positive(v, self._positive) for v in values]
        if unclear and (self._positive is None or (complete and not any(said))):
            raise InputError(
                f"The decision {show(values[unclear[0]])} {places[unclear[0]]} is not yes or no. "
                "Write decisions as 1 and 0, or in the labels' own words with --positive. For "
                "scores, give their threshold."
            )
        return [
            own if truth(v) is None else bool(truth(v)) for v, own in zip(values, said, strict=True)
        ]
