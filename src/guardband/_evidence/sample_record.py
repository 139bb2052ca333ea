"""What an input shows about its sample, beyond the rows and columns that the tests use."""

from collections.abc import Sequence
from dataclasses import dataclass
from typing import Any, Literal, NamedTuple, TypeAlias

import numpy as np

from guardband._core.types import Bools, Floats, Ints

# For repeated rows and in unused columns, all the rows are looked at, up to the first of these.
# Of more rows, the second number are looked at first.
_ALL_ROWS, FIRST_ROWS = 300_000, 50_000
_ENOUGH_OF_A_CLASS = 2000
COMPARED_COLUMNS = 8  # of scores, that tell a copy of a row from another row
STUDY_ID = "guardband_id"  # the column that names each row in a study's sheets

ColumnKind: TypeAlias = Literal["id", "time", "weight", "count", "study", "other"]


class UnusedColumn(NamedTuple):
    """A column that may say how the rows were sampled."""

    name: str
    kind: ColumnKind
    is_plain: bool  # its name says so, where `weight` might be a body weight
    values: Floats  # a number for each row looked at, and NaN for a blank


class SomeRows(NamedTuple):
    """Some or all of the rows that were used, in their order."""

    scores: Floats  # rows × columns
    labels: Bools | None = None  # likewise, where they are known and a column is unused
    groups: Ints | None = None
    unused: Sequence[UnusedColumn] = ()
    share: float = 1.0  # of all the rows


class Labelling(NamedTuple):
    """The scores of all the rows, or of a random share of them, and which have a label."""

    scores: Floats  # rows × columns
    is_labelled: Bools
    is_positive: Bools | None  # where a row has one score and one of two labels
    group_names: Sequence[Any]
    group_codes: Ints
    units: Ints | None = None
    chances: Floats | None = None

    def of_rows(self, rows: Bools) -> "Labelling":
        def take(each: Any) -> Any:
            return each[rows] if hasattr(each, "ndim") else each

        return Labelling._make(map(take, self))


@dataclass(frozen=True, kw_only=True)
class SampleRecord:
    left_out: int | None = None  # rows with a blank cell, if the source can leave any out
    blank_scores: int = 0  # of those, the labelled rows with no score
    some_rows: SomeRows | None = None
    labelling: Labelling | None = None  # if some labels are blank
    has_counts: bool = False  # each row stands for a declared number of them
    dismissed: Sequence[str] = ()  # the columns that the user declared unused


def rows_to_look_at(rows: int) -> int:
    return rows if rows <= _ALL_ROWS else FIRST_ROWS


def are_too_narrow(first: SomeRows) -> bool:
    """Whether the first rows may hide what an unused column shows, as in a sorted file."""
    if first.share >= 1 or first.labels is None:
        return False
    positives, steps = (
        int(first.labels[:, 0].sum()),
        np.diff(first.scores[:, 0].clip(-1e100, 1e100)),
    )
    is_sorted = (steps >= 0).all() or (steps <= 0).all()
    return bool(is_sorted or min(positives, len(first.labels) - positives) < _ENOUGH_OF_A_CLASS)


class Thinner:
    """Picks rows from all over a stream: the i-th of each class with the chance FIRST_ROWS/i."""

    def __init__(self) -> None:
        self._seen, self._rng = np.zeros(2), np.random.default_rng(0)

    def picks(self, is_positive: Bools) -> Bools:
        ranks = np.where(is_positive, is_positive.cumsum(), (~is_positive).cumsum())
        ranks = ranks + self._seen[is_positive.astype(np.intp)]
        self._seen += np.bincount(is_positive, minlength=2)
        return np.asarray(self._rng.random(len(ranks)) * ranks < FIRST_ROWS)
