"""Recognising a file that repeats the rows of another, in any format."""

import filecmp
import re
import warnings
from collections.abc import Iterator
from itertools import islice, zip_longest
from typing import Any

import numpy as np

from guardband._core.errors import InputError
from guardband._io.cells import cell_key
from guardband._io.sheet import Chunk, Sheet, take_cells

Row = tuple[str, ...]

_FIRST_ROWS, _COMPARED_COLUMNS = 30, 100
_MIN_DISTINCT_ROWS = 10  # fewer could be alike by chance
_ADDED_BY_APPLY = re.compile(r"decision(_.*)?|(answer|tier)(_\d+)?")


def first_rows(sheet: Sheet) -> tuple[Row, ...]:
    """Return a sheet's first rows, and set its ``has_rows``."""
    rows = tuple(islice(_rows(sheet, _FIRST_ROWS), _FIRST_ROWS))
    sheet.has_rows = bool(rows)
    return rows


def redundant(sheet: Sheet, earlier: Sheet, start: tuple[Row, ...]) -> Sheet | None:
    """Of two sheets with the same ``start``, return the one that adds nothing, and say why.

    That is a whole copy, the start of a file that has grown, or what `apply` wrote.
    """
    if filecmp.cmp(sheet.path, earlier.path, shallow=False):
        return _skipped(sheet, "is identical to", earlier)
    is_decided = sheet.width > earlier.width
    if not is_decided and len(set(start)) < _MIN_DISTINCT_ROWS:
        return None
    shorter, compared, equal = None, 0, 0
    for row, earlier_row in zip_longest(_rows(sheet), _rows(earlier)):
        if row is None or earlier_row is None:
            shorter = sheet if row is None else earlier
            break
        compared, equal = compared + 1, equal + (row == earlier_row)
    if equal < compared:
        if 2 * equal > compared and len(set(start)) >= _MIN_DISTINCT_ROWS:
            raise InputError(
                f"{sheet.name} and {earlier.name} share {equal:,} rows, and differ in "
                f"{compared - equal:,}. Rows must not count twice: pass only the right version."
            )
        return None
    if is_decided:
        return _skipped(sheet, "holds the decisions that apply made for", earlier)
    if shorter is None:
        return _skipped(sheet, "is identical to", earlier)
    return _skipped(shorter, "holds the first rows of", earlier if shorter is sheet else sheet)


def _skipped(sheet: Sheet, relation: str, other: Sheet) -> Sheet:
    warnings.warn(f"{sheet.name} {relation} {other.name}, so it was skipped.", stacklevel=2)
    return sheet


def _rows(sheet: Sheet, step: int = 1 << 14) -> Iterator[Row]:
    """Yield the rows as text that is the same in every format, without any added decisions."""
    columns = [j for j in range(sheet.width) if not _ADDED_BY_APPLY.fullmatch(sheet.columns[j])]
    columns = columns[:_COMPARED_COLUMNS] or [0]
    for chunk in sheet.chunks(columns):
        cells = [_readable(chunk, j) for j in columns]
        for start in range(0, len(chunk), step):
            rows = np.arange(start, min(start + step, len(chunk)))
            keys = ([cell_key(cell or 0) for cell in take_cells(each, rows)] for each in cells)
            yield from zip(*keys, strict=True)


def _readable(chunk: Chunk, column: int) -> Any:
    """Return a column, or blanks if it cannot be read. That matters only if it is used."""
    try:
        return chunk.column(column)
    except InputError:
        return [None] * len(chunk)
