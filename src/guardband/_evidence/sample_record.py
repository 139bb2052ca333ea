"""What an input shows about its sample, beyond the rows and columns that the tests use."""

from collections.abc import Sequence
from dataclasses import dataclass
from typing import Any, Literal, NamedTuple, TypeAlias

from guardband._core.types import Bools, Floats, Ints

ROWS_LOOKED_AT = 50_000  # for repeated rows, and in unused columns
STUDY_ID = "guardband_id"  # the column that names each row in a study's sheets

ColumnKind: TypeAlias = Literal["id", "time", "weight", "count", "study"]


class UnusedColumn(NamedTuple):
    """A column that may say how the rows were sampled."""

    name: str
    kind: ColumnKind
    values: Floats  # a number for each of the first rows, and NaN for a blank


class FirstRows(NamedTuple):
    """The first rows that were used."""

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

    def of_rows(self, rows: Bools) -> "Labelling":
        def take(each: Any) -> Any:
            return each[rows] if hasattr(each, "ndim") else each

        return Labelling._make(map(take, self))


@dataclass(frozen=True, kw_only=True)
class SampleRecord:
    left_out: int | None = None  # rows with a blank cell, if the source can leave any out
    blank_scores: int = 0  # of those, the labelled rows with no score
    first_rows: FirstRows | None = None
    labelling: Labelling | None = None  # if some labels are blank
    has_counts: bool = False  # each row stands for a declared number of them
    dismissed: Sequence[str] = ()  # the columns that the user declared unused
