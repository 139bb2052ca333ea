"""Which unused columns may say how the rows were sampled, going by their names and values."""

import re
from collections.abc import Collection, Sequence
from datetime import date
from functools import partial
from itertools import filterfalse, islice
from typing import Any

import numpy as np

from guardband._core.errors import InputError, listing, show
from guardband._core.types import Floats
from guardband._evidence.sample_record import STUDY_ID, ColumnKind, UnusedColumn
from guardband._io import names
from guardband._io.cells import is_absent, is_number, numbers_by_decimal_mark

_SOURCE = (
    "patient|pat|subject|u?subj|participant|person|member|student|customer|cust|client|user|account"
    "|acct|card|merchant|household|device|author|speaker|document|doc|session|conversation|thread"
    "|incident|episode|encounter|slide|scan|image|video|question|query|cluster"
)
_NAMING = "id|uid|uuid|guid|no|nr|num|number|name|key|code|hash|ref"
_SAMPLING = "sampl|survey|inclusion|selection|design|importance|keep|retention|audit"
# Each is searched for in a name's words, joined by _. The first that fits gives the kind, and
# whether the name is plain. One that is not may well mean something else, so its values decide.
_KINDS: tuple[tuple[str, ColumnKind, bool], ...] = (
    (
        rf"({_SAMPLING}).*(weight|wg?t|rate|prob|chance|frac|ratio|_p$)|^(ipw|pweight)$",
        "weight",
        True,
    ),
    (r"weights?$|(^|_)(wg?t|propensity)(_|$)|^w$", "weight", False),
    (
        r"^((rows?|records?|n|num|total)_)?(counts?|cnt|n|rows|records|obs)(_star|_rows)?$",
        "count",
        True,
    ),
    (r"(^|_)(counts?|cnt|freq|frequency)$|^(n|num)_|^(size|total|len)$", "count", False),
    (r"^((event|unix|created)_)?(time|timestamp|ts|date|datetime|day|at)$", "time", True),
    (r"(^|_)(time|timestamp|ts|date|datetime|dt|day|at|on|created|logged)(_|$)", "time", False),
    (rf"^({_SOURCE})(_?({_NAMING}))?$|(^|_)({_SOURCE})_u?u?id$|^(mrn|qid|e_?mail)$", "id", True),
    (rf"(^|_)(id|uid|uuid|guid)(_|$)|^case_?({_NAMING})$", "id", False),
    (r"^(prompt|instruction|problem|example)$", "id", False),
)
# Such times are not when a row arose, and may well follow its label.
_OTHER_TIMES = "birth|born|closed|resolved|review|label|updated|modified|decided|export|confirm"
_FEW_VALUES = 50
_EARLIEST_EPOCH = 1e8  # in seconds. A smaller number, such as a response_time, is a duration.


def suspects(
    columns: Sequence[str], used: Collection[str], dismissed: Collection[str]
) -> list[str]:
    """List the columns that are worth a look, apart from those ``dismissed`` by the user."""
    return [name for name in columns if name not in (*used, *dismissed) and kind_of(name)]


def check_exist(dismissed: Collection[str], columns: Sequence[str]) -> None:
    for name in dismissed:
        if name not in columns:
            raise InputError(
                f"There is no column {show(name)} to declare unused. The columns are "
                f"{listing(columns)}."
            )


def described(name: str, cells: Sequence[Any]) -> UnusedColumn | None:
    """Turn a suspect column into numbers, or return None if its values clear it."""
    known = list(islice(filterfalse(is_absent, cells), 100))
    if (
        (found := kind_of(name)) is None
        or not known
        or isinstance(known[0], list | dict | np.ndarray)
    ):
        return None
    column = partial(UnusedColumn, name, *found)
    kind, is_plain = found
    if kind in ("id", "study"):
        return column(_codes(cells, dict.fromkeys(cells)))
    if kind == "time" and all(map(_is_date, known)):
        return column(_codes(cells, sorted(set(cells), key=str)))
    if not all(map(is_number, known)):
        return None
    values = _numbers(cells)
    present = values[np.isfinite(values)]
    if not len(present) or present.min() < (
        _EARLIEST_EPOCH if kind == "time" and not is_plain else 0
    ):
        return None
    if kind == "count" and (present % 1).any():
        return None
    return column(np.nan_to_num(values, nan=1.0) if kind == "weight" else values)


def as_numbers(name: str, cells: Sequence[Any]) -> UnusedColumn | None:
    """Describe any column that has a number, or one of a few values, in every row."""
    if any(isinstance(cell, list | dict | np.ndarray) for cell in cells):
        return None
    distinct = dict.fromkeys(cells)
    values = _codes(cells, distinct) if len(distinct) <= _FEW_VALUES else None
    if all(map(is_number, distinct)):
        values = _numbers(cells)
    if values is None or not np.isfinite(values).all():
        return None
    return UnusedColumn(name, "other", False, values)


def kind_of(name: str) -> tuple[ColumnKind, bool] | None:
    """Return what a column may hold, and whether its name says so plainly."""
    if name == STUDY_ID:
        return "study", True
    joined = "_".join(names.words_in_order(name))
    for pattern, kind, is_plain in _KINDS:
        if re.search(pattern, joined) and not (kind == "time" and re.search(_OTHER_TIMES, joined)):
            return kind, is_plain
    return None


def _is_date(cell: Any) -> bool:
    if isinstance(cell, str):
        return bool(re.search(r"\d[-/. ](\d+|[A-Za-z]{3,9})[-/. ]\d|\d:\d\d", cell))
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
