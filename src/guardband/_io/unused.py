"""Which unused columns may say how the rows were sampled, going by their names and values."""

import re
from collections.abc import Collection, Sequence
from datetime import date
from typing import Any

import numpy as np

from guardband._core.errors import InputError, listing, show
from guardband._core.types import Floats
from guardband._evidence.sample_record import STUDY_ID, ColumnKind, UnusedColumn
from guardband._io import names
from guardband._io.cells import is_absent, is_number, numbers_by_decimal_mark

_ID_WORDS = {
    *("id", "uid", "uuid", "guid", "qid", "mrn", "patient", "subject", "participant", "person"),
    *("customer", "client", "user", "account", "merchant", "household", "device", "author"),
    *("speaker", "document", "doc", "session", "conversation", "thread", "incident", "episode"),
    *("encounter", "slide", "scan", "image", "video", "question", "query", "cluster"),
}
_NAMING_WORDS = {"no", "nr", "num", "number", "name", "key", "code", "hash", "ref"}
_TIME_WORDS = {"time", "timestamp", "ts", "date", "datetime", "day", "at"}
_SAMPLING_WORDS = {"sample", "sampling", "survey", "inclusion", "selection", "design", "importance"}
_SIZE_WORDS = {"weight", "weights", "wt", "rate", "prob", "probability", "p", "chance", "fraction"}
_COUNT_WORDS = {"count", "counts", "cnt", "n", "freq", "frequency"}
_COUNTED_WORDS = {"row", "rows", "records", "obs", "num", "total", "star"}


def suspects(
    columns: Sequence[str], used: Collection[str], dismissed: Collection[str]
) -> list[str]:
    """List the columns that are worth a look, apart from those ``dismissed`` by the user."""
    return [name for name in columns if name not in (*used, *dismissed) and _kind(name)]


def check_exist(dismissed: Collection[str], columns: Sequence[str]) -> None:
    for name in dismissed:
        if name not in columns:
            raise InputError(
                f"There is no column {show(name)} to declare unused. The columns are "
                f"{listing(columns)}."
            )


def described(name: str, cells: Sequence[Any]) -> UnusedColumn | None:
    """Turn a suspect column into numbers, or return None if its values clear it."""
    kind, known = _kind(name), [cell for cell in cells[:100] if not is_absent(cell)]
    if kind is None or not known or isinstance(known[0], list | dict | np.ndarray):
        return None
    if kind in ("id", "study"):
        return UnusedColumn(name, kind, _codes(cells, dict.fromkeys(cells)))
    are_numbers = all(map(is_number, known))
    if kind == "time":
        if all(map(_is_date, known)):
            return UnusedColumn(name, kind, _codes(cells, sorted(set(cells), key=str)))
        # A number such as response_time is a duration.
        is_a_time = are_numbers and names.words(name) <= _TIME_WORDS | {"event", "unix", "created"}
        return UnusedColumn(name, kind, _numbers(cells)) if is_a_time else None
    values = _numbers(cells)
    present = values[np.isfinite(values)]
    if not are_numbers or present.min() < 0:
        return None
    if kind == "count" and (present % 1).any():
        return None
    if names.words(name) <= {"weight", "weights", "wt", "w"} and _could_be_body_weights(present):
        return None
    return UnusedColumn(name, kind, values)


def _kind(name: str) -> ColumnKind | None:
    words = names.words(name)
    if name == STUDY_ID:
        return "study"
    if words & {"ipw", "propensity"} or (words & _SAMPLING_WORDS and words & _SIZE_WORDS):
        return "weight"
    if words and words <= {"weight", "weights", "wt", "w"}:
        return "weight"
    if words & _COUNT_WORDS and words <= _COUNT_WORDS | _COUNTED_WORDS:
        return "count"
    if words & _TIME_WORDS and not words & {"birth", "born"}:
        return "time"
    # An id, or a source with at most a word for its name: customer_no, but not customer_age.
    if words & {"id", "uid", "uuid"} or (words & _ID_WORDS and words <= _ID_WORDS | _NAMING_WORDS):
        return "id"
    return None


def _could_be_body_weights(values: Floats) -> bool:
    """Sampling weights take a few values, one for each stratum, or else spread widely."""
    low, high = np.quantile(values, [0.05, 0.95])
    return bool(len(np.unique(values)) > 12 and high < 4 * low)


def _is_date(cell: Any) -> bool:
    if isinstance(cell, str):
        return bool(re.search(r"\d[-/.]\d+[-/.]\d|\d:\d\d", cell))
    return isinstance(cell, date | np.datetime64)


def _codes(cells: Sequence[Any], distinct: Collection[Any]) -> Floats:
    code = {cell: index for index, cell in enumerate(distinct) if not is_absent(cell)}
    return np.array([code.get(cell, np.nan) for cell in cells], dtype=np.float64)


def _numbers(cells: Sequence[Any]) -> Floats:
    """Only their order matters here, which either decimal mark gives."""

    def number(cell: Any) -> float:
        if isinstance(cell, str):
            return min(numbers_by_decimal_mark(cell).values(), default=np.nan)
        return float(cell) if is_number(cell) else np.nan

    by_cell = {cell: number(cell) for cell in set(cells)}
    return np.array([by_cell.get(cell, np.nan) for cell in cells], dtype=np.float64)
