"""Where the rows come from. Arrays, frames and files all reach the pipeline as a `Source`."""

import os
from abc import ABC, abstractmethod
from collections.abc import Callable, Mapping
from dataclasses import dataclass, field, replace
from typing import Any, NamedTuple

from guardband._core.errors import InputError
from guardband._core.options import Options
from guardband._core.types import Scalar
from guardband._evidence.sample_record import SampleRecord
from guardband._evidence.tally import Tallies

# The options that give a value for each row.
ROW_COLUMNS = ("groups", "weights", "units", "counts", "chances", "baseline", "ids")
# One more column, which is False for a row that only stands in for a unit with no rows.
IS_ENTRY = "is_entry"


class Layout(NamedTuple):
    """Which columns a task needs in a file."""

    several_columns: bool = False  # of scores, and of labels
    has_sets: bool = False  # a row may have any number of labels, none included
    has_tiers: bool = False  # the label columns list models in order, and the scores follow them
    has_answers: bool = False  # a column may hold the answer, which is right if it is the label
    has_boxes: bool = False  # one results file, or one folder of text files, is the whole input


class Source(ABC):
    @abstractmethod
    def load(self) -> "Inputs":
        """Return the rows in memory."""

    @abstractmethod
    def column_name(self, option: str) -> str | None:
        """Return the name of the column given for an option: '' if unnamed, None if not given."""

    def count(self, *, sampled: bool) -> Tallies | None:
        """Tally one score a row without holding the rows, or return None to have them loaded."""
        return None

    @abstractmethod
    def record(self) -> SampleRecord:
        """Describe the sample, once it has been loaded or counted."""


@dataclass(frozen=True)
class Inputs(Source):
    """Rows in memory, not yet checked."""

    y_true: Any
    y_score: Any
    columns: Mapping[str, Any] = field(default_factory=dict)  # those given, by option
    pos_label: Any = None  # None if a file's reader has already turned the labels into booleans
    settings: Mapping[str, Scalar | None] = field(default_factory=dict)  # how it did so
    notes: tuple[str, ...] = ()
    blank_is_negative: bool = False  # a reader gave rows with no score the most negative one

    @classmethod
    def from_arguments(cls, y_true: Any, y_score: Any, options: Options) -> "Inputs":
        columns = {name: options[name] for name in ROW_COLUMNS if options.get(name) is not None}
        first = y_true[0] if isinstance(y_true, list) and y_true else None
        # Images with boxes have fields of their own, which text may name.
        has_fields = isinstance(y_true, str | os.PathLike | Mapping) or isinstance(first, Mapping)
        if not has_fields and any(isinstance(column, str) for column in columns.values()):
            raise InputError("Pass the values of each column, or with certify its name and data=.")
        return cls(y_true, y_score, columns, options.get("pos_label"))

    def load(self) -> "Inputs":
        return self

    def record(self) -> SampleRecord:
        from guardband._evidence.array_record import record_of

        return record_of(self)

    def column_name(self, option: str) -> str | None:
        if option not in self.columns:
            return None
        name = getattr(self.columns[option], "name", "")
        return name if isinstance(name, str) else ""

    def mapped(self, change: Callable[[Any], Any]) -> "Inputs":
        """Apply one change, such as picking rows, to every column."""
        return replace(
            self,
            y_true=None if self.y_true is None else change(self.y_true),
            y_score=None if self.y_score is None else change(self.y_score),
            columns={name: change(column) for name, column in self.columns.items()},
        )
