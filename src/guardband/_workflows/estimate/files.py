"""Reading the columns of an estimate from files, and its sheet of rows to label."""

from collections.abc import Sequence
from contextlib import ExitStack
from dataclasses import dataclass
from itertools import chain
from pathlib import Path
from typing import Any

import numpy as np

from guardband._core import validate
from guardband._core.errors import InputError, count
from guardband._core.labels import factorize, joint_column, label_key
from guardband._core.options import OPTIONS
from guardband._core.types import Array, Ints
from guardband._evidence.rows import as_units
from guardband._evidence.sample_record import UnusedColumn
from guardband._io import names, unused
from guardband._io.cells import NumberParser, is_absent, is_number
from guardband._io.opening import open_sheets
from guardband._io.request import Request
from guardband._io.sheet import Sheet, as_list
from guardband._stats import seeding
from guardband._workflows.study import sheets as label_sheets

_JUDGES, _NAMES = ("judge", "baseline_judge"), ("groups", "units")
_MOST_OTHER_COLUMNS = 30  # in which to look for how the rows were picked


@dataclass
class Table:
    """Open files, with the columns in use by the option that takes each."""

    request: Request
    sheets: list[Sheet]
    names: dict[str, list[str]]
    values: dict[str, Array]

    @classmethod
    def read(cls, request: Request, stack: ExitStack) -> "Table":
        sheets = open_sheets(request, stack, skip_copies=True)
        given = {option: list(named) for option, named in request.named.items()}
        is_judged = "baseline" not in given or "baseline_judge" in given
        for option in ("human", "judge") if is_judged else ("human",):
            if names.matches(sheets[0], option) and option not in chain(*given.values()):
                given.setdefault(option, [option])
        if len(set(map(names.key, chain(*given.values())))) < sum(map(len, given.values())):
            raise InputError("The same column was chosen twice. Name different ones.")
        table = cls(request, sheets, given, {})
        for option, named in given.items():
            cells = joint_column(named, [table._cells(n, OPTIONS[option].flag) for n in named])
            table.values[option] = cells if option in _NAMES else table._parsed(cells, named[0])
        return table

    def unused_columns(self) -> list[UnusedColumn]:
        first, dismissed = self.sheets[0], self.request.unused
        unused.check_exist(dismissed, first.columns)
        used = [first.columns[names.named(first, name, "")] for name in chain(*self.names.values())]
        suspects = unused.suspects(first.columns, used, dismissed)
        everywhere = (n for n in suspects if all(s.columns.count(n) == 1 for s in self.sheets))
        found = (unused.described(name, self._cells(name).tolist()) for name in everywhere)
        others = [n for n in first.columns if n not in (*used, *dismissed)][:_MOST_OTHER_COLUMNS]
        others = [n for n in others if all(s.columns.count(n) == 1 for s in self.sheets)]
        as_numbers = (unused.as_numbers(name, self._cells(name).tolist()) for name in others)
        return [column for column in (*found, *as_numbers) if column is not None]

    def write_sheet(self, path: Path, budget: int, seed: int) -> int:
        """Write rows to label, in a random order and without the judge. Return how many."""
        key, rows, places = self._queue(seed)
        size = validate.whole(budget, "--budget", least=1)
        if size < len(rows):  # whole units only
            size = int(places.searchsorted(places[size]))
        if not size:
            raise InputError("The first unit has more rows than the budget. Raise --budget.")
        hidden = [named[0] for option, named in self.names.items() if option not in _NAMES]
        hidden += self._other_judges()
        label_sheets.write_rows(
            path, self.sheets, rows[:size].tolist(), key, hidden, list(self._headings.values())
        )
        return min(size, len(rows))

    def _other_judges(self) -> list[str]:
        """List the columns that are named like a judge's, as old.grade is like new.grade."""
        columns = self.sheets[0].columns
        columns = [*columns, *(f for f in self.sheets[0].nested_fields() if f not in columns)]
        field = self.names["judge"][0].rpartition(".")[2]
        return [
            name
            for name in columns
            if columns.count(name) == 1
            and (name.rpartition(".")[2] == field or "judge" in names.words(name))
        ]

    def read_labels(self, files: Sequence[str], seed: int) -> None:
        """Take the human labels from sheets, which must have been filled in from the top."""
        key, queue, turns = self._queue(seed)
        for option, heading in self._headings.items():
            answers: dict[int, Any] = {}
            for file in files:
                found = label_sheets.read(file, heading, self.request, key)
                for row, cell, place in zip(*found, strict=True):
                    if label_key(answers.setdefault(row, cell)) != label_key(cell):
                        raise InputError(f"The row {place} has another label elsewhere. Keep one.")
            blanks = set(map(label_key, self.request.missing))
            answers = {row: cell for row, cell in answers.items() if label_key(cell) not in blanks}
            if gaps := [row for row in queue[: len(answers)].tolist() if row not in answers]:
                raise InputError(
                    f"The sheet skips {count(len(gaps), 'row')}, such as "
                    f"{label_sheets.row_id(gaps[0], key)}. Skipped rows may be the hard ones, so "
                    "label them. You may stop early, at a point chosen without the results."
                )
            cells = np.full(len(queue), None)
            cells[list(answers)] = list(answers.values())
            if len(answers) < len(queue):  # a unit that was left unfinished does not count
                cells[queue[turns == turns[len(answers)]]] = None
            self.values[option] = self._parsed(cells, heading)

    @property
    def has_labels(self) -> bool:
        columns = (self.values[each] for each in ("human", "baseline") if each in self.values)
        return any(not is_absent(cell) for column in columns for cell in column)

    @property
    def _headings(self) -> dict[str, str]:
        """The sheet's empty columns, by the option that takes each."""
        options = ("human", "baseline") if "baseline_judge" in self.names else ("human",)
        headings = ("label", "baseline_label")
        return {
            option: label_sheets.free_name(self.sheets, heading)
            for option, heading in zip(options, headings, strict=False)
        }

    def _queue(self, seed: int) -> tuple[str, Ints, Ints]:
        """Return a key to these rows, the order in which to label them, and each one's turn."""
        if "judge" not in self.values:
            raise InputError(
                f"A sheet needs the judge. {names.ask_for_column(self.sheets[0], '--judge')}"
            )
        judged = [repr(self.values[each].tolist()) for each in _JUDGES if each in self.values]
        units = as_units(self.values.get("units"), self.values["judge"])
        units = np.arange(len(self.values["judge"])) if units is None else units
        key = seeding.digest(seed, *judged, units)
        turns = seeding.generator(key).permutation(int(units.max(initial=0)) + 1)[units]
        return key, np.argsort(turns, kind="stable"), np.sort(turns)

    def _cells(self, name: str, flag: str = "") -> Array:
        """Read a column. One that no option names, and so has no ``flag``, may be damaged."""
        cells = []
        for sheet in self.sheets:
            index = names.named(sheet, name, flag)
            for chunk in sheet.chunks([index]):
                is_strict = flag or name in sheet.partition
                cells += as_list(
                    sheet.cells(chunk, index) if is_strict else chunk.lenient_column(index)
                )
        return np.fromiter(cells, dtype=object, count=len(cells))

    def _parsed(self, cells: Array, name: str) -> Array:
        """Return numbers if every cell that is not blank is one, and otherwise the words."""
        blanks = {label_key(word) for word in self.request.missing}
        if any(isinstance(cell, dict | list) for cell in cells):
            raise InputError(f"The column {name!r} has fields. Name one, as in '{name}.score'.")
        distinct, codes = factorize(cells, name)
        distinct = [None if is_absent(v) or label_key(v) in blanks else v for v in distinct]
        if not all(value is None or is_number(value) for value in distinct):
            return np.array(distinct, dtype=object)[codes]
        parser = NumberParser("value", self.request.decimal, blanks)
        return parser.read(distinct, lambda _: f"in the column {name!r}")[codes]
