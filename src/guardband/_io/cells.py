"""Parsing cells as numbers, labels and decisions, however they were typed."""

import json
import math
import re
from collections.abc import Callable, Collection, Iterable, Sequence
from contextlib import suppress
from decimal import Decimal
from typing import Any

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from guardband._core.arrays import as_numbers
from guardband._core.errors import InputError, show
from guardband._core.labels import (
    check_decisions,
    is_missing,
    is_positive,
    joint_names,
    label_key,
    name_key,
    yes_or_no,
)
from guardband._core.types import Floats, Ints
from guardband._io.sheet import (
    Cells,
    EncodedCells,
    dictionary_encode,
    entries_in,
    from_numpy,
    parse_floats,
    to_numpy,
)

BLANK_WORDS = frozenset({"", "na", "n/a", "#n/a", "<na>", "nan", "null", "\\n"})
_BLANK_SCORES = BLANK_WORDS | {"none", "-nan"}
_INFINITIES = {
    sign + word: float(sign + "inf") for sign in ("", "+", "-") for word in ("inf", "infinity")
}
_MAX_DISTINCT = 100_000
_CURRENCY = (
    r"[A-Z]{0,3}[$¢£¥฿\u20a0-\u20c0￥円元]|Rs\.?|kr\.?|zł|Kč|Ft"
    "|USD|EUR|GBP|JPY|CNY|INR|CHF|CAD|AUD|NZD|SEK|NOK|DKK|PLN|CZK|BRL|MXN|ZAR"
)
_CURRENCY_AT_AN_END = re.compile(rf"^(\s*[-+−]?)\s*({_CURRENCY})\s*|({_CURRENCY})\s*$")


def _number_pattern(point: str, thousands: str) -> re.Pattern[str]:
    in_lakhs = r"[1-9]\d?(?:,\d\d)+,\d{3}|" if thousands == "," else ""
    whole = rf"{in_lakhs}[1-9]\d{{0,2}}(?:[{thousands} '’]\d{{3}})+|\d+"  # noqa: RUF001
    return re.compile(rf"[+-]?(?:(?:{whole})(?:[{point}]\d*)?|[{point}]\d+)(?:e[+-]?\d+)?", re.A)


_PATTERN_BY_DECIMAL_MARK = {".": _number_pattern(".", ","), ",": _number_pattern(",", ".")}
_TO_ASCII = str.maketrans({"−": "-", "\u00a0": " ", "\u202f": " ", "\u2009": " ", "E": "e"})
_TO_ASCII |= {0xFEE0 + ord(character): character for character in "0123456789.,%+-"}  # full-width


def numbers_by_decimal_mark(text: str) -> dict[str, float]:
    """Return the number that some text stands for under each decimal mark that can read it."""
    normalised = _CURRENCY_AT_AN_END.sub(r"\1", text, count=1).translate(_TO_ASCII).strip()
    digits = normalised.removesuffix("%").rstrip()
    value_by_mark = {}
    for mark, pattern in _PATTERN_BY_DECIMAL_MARK.items():
        if len(digits) < 400 and pattern.fullmatch(digits):
            mantissa, _, power = re.sub(rf"[^\de+{mark}-]", "", digits).partition("e")
            # Moving the exponent keeps 85.3% the very same double as 0.853.
            value_by_mark[mark] = float(
                f"{mantissa.replace(',', '.')}e{int(power or 0) - 2 * (digits != normalised)}"
            )
    return value_by_mark


def decimal_marks(cells: Iterable[Any]) -> set[str]:
    """Return the decimal marks that some cell shows, by being a number under no other mark."""
    found = (numbers_by_decimal_mark(cell) for cell in cells if isinstance(cell, str))
    return {mark for by_mark in found if len(by_mark) == 1 for mark in by_mark}


def is_number(cell: Any) -> bool:
    """Return whether a cell is a number, or text that reads as one. A boolean is not."""
    if isinstance(cell, str):
        return bool(numbers_by_decimal_mark(cell))
    return isinstance(cell, int | float | Decimal) and not isinstance(cell, bool)


def is_absent(cell: Any) -> bool:
    """Return whether a cell is missing, or holds a word for a blank such as NA."""
    return cell.strip().lower() in BLANK_WORDS if isinstance(cell, str) else is_missing(cell)


def cell_key(cell: Any) -> str:
    """Return a cell as text that is the same in every format."""
    key = label_key(cell)
    return {"true": "1", "false": "0"}.get(key, key)


def answer_key(cell: Any) -> str:
    """Return the text by which an answer is marked. One such as 2,000 equals only itself."""
    text = name_key(cell)
    return text if re.fullmatch(r"[+-]?[1-9]\d{0,2},\d{3}", text) else cell_key(cell)


class NumberParser:
    """A parser of one numeric column, chunk by chunk, that gives NaN for a blank.

    In 1,234 or 1.234 the mark could be decimal or group thousands. The column's other cells settle
    which, or failing that ``file_marks``: those that the file's other columns may have.
    """

    def __init__(
        self,
        role: str,
        decimal: str | None,
        blanks: Collection[str],
        file_marks: Collection[str] = (),
    ) -> None:
        self._file_marks = set(file_marks)
        self._role, self._given_mark, self._blanks = role, decimal, blanks
        self._decimal_marks: set[str] = {decimal} if decimal else set()
        self._has_percent = False
        self._currency: str | None = None

    def read(self, cells: Cells, place: Callable[[int], str]) -> Floats:
        """Parse the cells of one chunk. ``place(row)`` describes a row for an error message."""
        if not isinstance(cells, pa.Array) or pa.types.is_boolean(cells.type):
            values = self._parse_distinct(dictionary_encode(cells), place)
        elif pa.types.is_string(cells.type):
            values = self._parse_text(cells, place)
        else:
            values = as_numbers(to_numpy(cells), f"The {self._role}")
            if cells.null_count:
                values = np.where(to_numpy(cells.is_valid()), values, np.nan)
        is_amount = self._role in ("weight", "cost")
        if is_amount and (negative := values < 0).any() and not self._blanks:
            row = int(negative.argmax())
            raise InputError(
                f"The {self._role} {values[row]:g} {place(row)} is below 0. Give its size."
            )
        blank_numbers = [_INFINITIES[key] for key in self._blanks if key in _INFINITIES]
        blank_numbers += [numbers_by_decimal_mark(key).get(".", np.nan) for key in self._blanks]
        return np.where(np.isin(values, blank_numbers), np.nan, values) if blank_numbers else values

    def _parse_text(self, cells: Any, place: Callable[[int], str]) -> Floats:
        """Parse text with Arrow where it is in the column's plain form, and the rest in Python."""
        if "," not in self._decimal_marks and not self._has_percent:
            with suppress(pa.ArrowInvalid):
                values = to_numpy(cells.cast(pa.float64()), np.nan)
                has_points = (
                    "." in self._decimal_marks or pc.any(pc.match_substring(cells, ".")).as_py()
                )
                are_decimal = (self._decimal_marks or self._file_marks) <= {"."}
                if (are_decimal or not has_points) and not (np.abs(values) >= 2**53).any():
                    if has_points:
                        self._decimal_marks.add(".")
                    return values
        self._infer_format(cells[:100].to_pylist())
        if len(self._decimal_marks) != 1 or self._has_percent:
            return self._parse_distinct(dictionary_encode(cells), place)
        (mark,) = self._decimal_marks
        text = pc.ascii_trim_whitespace(cells)
        is_plain = pc.match_substring_regex(text, rf"^-?\d{{1,15}}([{mark}]\d+)?([eE]-\d{{1,3}})?$")
        with_points = pc.replace_substring(text, ",", ".")
        values = to_numpy(parse_floats(with_points, is_plain), np.nan).copy()
        others = np.flatnonzero(~to_numpy(is_plain))
        other_cells = dictionary_encode(cells.take(from_numpy(others)))
        values[others] = self._parse_distinct(other_cells, lambda i: place(others[i]))
        if len(self._decimal_marks) > 1 or self._has_percent:  # plain cells may now be ambiguous
            return self._parse_distinct(dictionary_encode(cells), place)
        return values

    def _infer_format(self, cells: list[Any]) -> dict[str, dict[str, float]]:
        """Record the cells' decimal marks and percent signs. Return each text's values."""
        by_text = {cell: numbers_by_decimal_mark(cell) for cell in cells if isinstance(cell, str)}
        if not self._given_mark:
            unambiguous = (by_mark for by_mark in by_text.values() if len(by_mark) == 1)
            self._decimal_marks |= {mark for by_mark in unambiguous for mark in by_mark}
        self._has_percent |= any(by_mark and "%" in text for text, by_mark in by_text.items())
        return by_text

    def _parse_distinct(self, cells: EncodedCells, place: Callable[[int], str]) -> Floats:
        """Parse each distinct cell in Python, and return the value of every row."""
        by_text = self._infer_format(cells.values)
        values = np.empty(len(cells.values))
        for code, cell in enumerate(cells.values):
            try:
                by_mark = by_text[cell] if isinstance(cell, str) else {}
                values[code] = self._parse_cell(cell, by_mark)
            except ValueError as error:
                where = place(int(np.argmax(cells.codes == code)))
                raise InputError(f"The {self._role} {show(cell)} {where} {error}") from None
        return values[cells.codes]

    def _parse_cell(self, cell: Any, by_mark: dict[str, float]) -> float:
        """Return a cell's number, or raise a ValueError that says why it has none."""
        if cell is None or (not by_mark and label_key(cell) in {*_BLANK_SCORES, *self._blanks}):
            return math.nan
        if not by_mark and label_key(cell) in _INFINITIES:
            return _INFINITIES[label_key(cell)]
        if not isinstance(cell, str) and is_number(cell):
            by_mark, cell = {self._given_mark or ".": float(str(cell))}, str(cell)
        elif self._given_mark:
            by_mark = {mark: value for mark, value in by_mark.items() if mark == self._given_mark}
        if isinstance(cell, dict):
            raise ValueError("has fields. Name them as in 'a.score' or 'scores.*'.")
        if entries_in(cell):
            raise ValueError("is a list. Add the position of an entry, from 0, as in 'probs.1'.")
        if not by_mark:
            raise ValueError("is not a number. Correct it, or name it as a blank with --missing.")
        if sign := _CURRENCY_AT_AN_END.search(cell):
            self._currency = self._currency or sign[2] or sign[3]
            if self._currency not in sign.groups():
                raise ValueError(f"is not in {self._currency}, as others are. Use one currency.")
        if len(set(by_mark.values())) > 1:
            marks = (
                self._decimal_marks or self._file_marks or ({".", ","} if "," in cell else {"."})
            )
            # Money seldom has three decimals, so only its own column can show that it does.
            if len(marks) != 1 or (sign and not self._decimal_marks and marks & set(cell)):
                raise ValueError(
                    "is ambiguous. Name the decimal mark with --decimal . or --decimal ,"
                )
            by_mark = {mark: by_mark[mark] for mark in marks}
        value = next(iter(by_mark.values()))
        if self._has_percent and "%" not in cell and abs(value) > 1:
            raise ValueError("has no percent sign, as others do. Write them all alike.")
        if 2**53 <= abs(value) < math.inf and cell.strip("+- ").isdigit() and int(cell) != value:
            raise ValueError("would be rounded by a 64-bit float. Subtract an offset.")
        return value


def _nested_as_json(cell: Any) -> Any:
    nested = isinstance(cell, list | dict)
    return json.dumps(cell, default=str, ensure_ascii=False) if nested else cell


def tags_in(cell: Any) -> list[str]:
    """Split a cell into tags: ``bug|billing``, ``bug, billing`` or ``['bug', 'billing']``."""
    text = str(cell).strip()
    if text[:1] + text[-1:] in ("[]", "()", "{}"):
        if quoted := re.findall(r"""'([^']*)'|"([^"]*)\"""", text):
            return [single or double for single, double in quoted]
        text = text[1:-1]
    return [tag.strip() for tag in re.split(r"[|;,]", text) if tag.strip()]


class CategoryEncoder:
    """An encoder of one label or group column as integer codes, with −1 for a blank.

    ``values`` holds the value of each code, and ``places`` describes where it first occurs.
    """

    def __init__(self, blanks: Collection[str], *, are_ids: bool = False) -> None:
        self._blanks, self._are_ids = blanks, are_ids
        self._codes: dict[str, int] = {}
        self.values: list[Any] = []
        self.places: list[str] = []

    def read(self, cells: Cells, place: Callable[[int], str]) -> Ints:
        """Encode the cells of one chunk. ``place(row)`` describes a row for an error message."""
        distinct = dictionary_encode(cells)
        first_rows = np.zeros(len(distinct.values), dtype=np.intp)
        # In reverse, so that the last write for each value is its first row.
        first_rows[distinct.codes[::-1]] = np.arange(len(distinct.codes))[::-1]
        pairs = zip(distinct.values, first_rows.tolist(), strict=True)
        codes = [self._code(_nested_as_json(cell), place, row) for cell, row in pairs]
        return np.array(codes, dtype=np.int32)[distinct.codes]

    def joined(self, header: Sequence[str], columns: Sequence[Cells]) -> Cells:
        """Return one column that stands for several. It is blank where any of them is."""
        if len(columns) == 1:
            return columns[0]
        parts = [
            ([None if self.is_blank(value) else value for value in each.values], each.codes)
            for each in map(dictionary_encode, columns)
        ]
        return EncodedCells(*joint_names(header, parts))

    def is_blank(self, cell: Any) -> bool:
        return is_missing(cell) or bool(self._blanks and label_key(cell) in self._blanks)

    def _code(self, cell: Any, place: Callable[[int], str], row: int) -> int:
        value = cell.strip() if isinstance(cell, str) else cell
        if self.is_blank(value):
            return -1
        if (key := name_key(value)) not in self._codes:
            if len(self.values) == _MAX_DISTINCT and not self._are_ids:
                raise InputError(
                    f"There are over {_MAX_DISTINCT:,} different values {place(row)} and above. "
                    "Check that this is the right column."
                )
            self._codes[key] = len(self.values)
            self.values.append(value)
            self.places.append("" if self._are_ids else place(row))
        return self._codes[key]


class DecisionParser:
    """A parser of one column of decisions: 1 for flagged, 0 for not, and NaN for a blank."""

    def __init__(self, blanks: Collection[str], positive: str | None) -> None:
        self._words, self._positive = CategoryEncoder(BLANK_WORDS | set(blanks)), positive
        self._flagged: list[bool] = []

    def read(self, cells: Cells, place: Callable[[int], str]) -> Floats:
        """Parse the cells of one chunk. ``place(row)`` describes a row for an error message."""
        codes = self._words.read(cells, place)
        return np.array([*self._flagged_by_code(complete=False), np.nan])[codes]

    def check(self) -> None:
        """Check, once all rows are read, that decisions in words include the one for flagged."""
        self._flagged_by_code(complete=True)

    def _flagged_by_code(self, *, complete: bool) -> list[bool]:
        """Return whether each distinct decision read so far means flagged."""
        values, places = self._words.values, self._words.places
        check_decisions(values, self._positive)
        unclear = [index for index, value in enumerate(values) if yes_or_no(value) is None]
        positives = [self._positive is not None and is_positive(v, self._positive) for v in values]
        if unclear and (self._positive is None or (complete and not any(positives))):
            raise InputError(
                f"The decision {show(values[unclear[0]])} {places[unclear[0]]} is not yes or no. "
                "Write decisions as 1 and 0, or name the word for flagged with --positive, beside "
                "that for a positive label. For scores, give their threshold."
            )
        are_grades = any(is_number(values[index]) for index in unclear)  # then 1 is a grade too
        flagged = [
            positive if are_grades or yes_or_no(value) is None else bool(yes_or_no(value))
            for value, positive in zip(values, positives, strict=True)
        ]
        if flagged[: len(self._flagged)] != self._flagged:
            raise InputError(
                f"The decisions are 1 and 0 until {show(values[unclear[0]])} "
                f"{places[unclear[0]]}. Write them all as 1 and 0."
            )
        self._flagged = flagged
        return flagged
