"""Values in a file's label column that are no labels: codes for a blank, and a totals row."""

import re
import shlex
from collections import Counter
from collections.abc import Callable, Sequence
from contextlib import suppress
from typing import Any

import numpy as np

from guardband._core.errors import InputError, show
from guardband._core.labels import (
    doubtful_label,
    each_label,
    is_positive,
    label_key,
    name_key,
    ranges_in,
    says_no_label,
    yes_or_no,
)
from guardband._io.cells import BLANK_WORDS, CategoryEncoder, answer_key
from guardband._io.request import Request
from guardband._io.sheet import Cells, Chunk, EncodedCells, Sheet, dictionary_encode, take_cells
from guardband._io.source import UndecodableError

_TOTAL = re.compile(r"((grand|sub) ?)?totals?|sum(me)?|gesamt|average|mean|итого|合計|合计")


class Labels(CategoryEncoder):
    """An encoder of label columns, for which a word such as 'pending' is a blank.

    It is no blank if it is among ``classes``, or is the positive label or a named negative. In a
    list of tags it is never one, as a blank there means that the row has no tags.
    """

    def __init__(self, request: Request, classes: Sequence[str], *, are_tags: bool) -> None:
        super().__init__(BLANK_WORDS | set(map(label_key, request.missing)))
        self._positive, self._are_tags = request.positive, are_tags
        self._negatives = set(map(label_key, request.negative))
        self._classes = self._negatives | set(
            map(label_key, [*classes, *each_label(request.positive)])
        )
        self._first_pending: tuple[Any, str] | None = None

    def check(self, ignore: object = None) -> None:
        """Ask about a label that may be a negative, or may mean that the row has no label."""
        index = doubtful_label(
            self.values, self._positive, {*self._negatives, *map(label_key, each_label(ignore))}
        )
        positives = [value for value in self.values if is_positive(value, self._positive)]
        if index is not None:
            value, place = self.values[index], self.places[index]
        elif self._first_pending and 0 < len(positives) == len(self.values):
            value, place = self._first_pending  # it would leave no negative at all
        else:
            return
        if self._positive is None and not positives:
            return  # the positive label is asked for first
        word = shlex.quote(name_key(value))
        as_negative = f"--negative {word}"
        if self._positive is None:
            as_negative = f"--positive {shlex.quote(name_key(positives[0]))} {as_negative}"
        remedy = f"If it is a negative, add {as_negative}."
        if self._positive is None and word.isdigit():  # it may be a grade, as 2 is among 0, 1, 2
            both = f"--positive {shlex.quote(name_key(positives[0]))} --positive {word}"
            remedy += f" If it is a positive, add {both}."
        if ranges_in(self._positive):
            named = [*map(str, each_label(self._positive)), name_key(value)]
            flags = " ".join(f"--positive {shlex.quote(each)}" for each in named)
            as_positive = f"If it is a positive, give {flags}."
            remedy = as_positive if value in positives else f"{remedy} {as_positive}"
        raise InputError(
            f"The label {show(value)} {place} may mean that the row has no label. If it does, add "
            f"--missing {word}. {remedy}"
        )

    def agreement(self, labels: Cells, answers: Cells) -> EncodedCells:
        """Return whether each answer is its row's label, or None where that is blank."""
        truths, given = dictionary_encode(labels), dictionary_encode(answers)
        first, second = (
            np.array(list(map(answer_key, each.values)), dtype=object) for each in (truths, given)
        )
        is_blank = np.array([self.is_blank(v) or self._is_pending(v) for v in truths.values], bool)
        states = np.where(is_blank[truths.codes], 2, first[truths.codes] == second[given.codes])
        present, codes = np.unique(states, return_inverse=True)
        return EncodedCells([(False, True, None)[state] for state in present], codes)

    def _is_pending(self, cell: Any) -> bool:
        is_pending = isinstance(cell, str) and not self._are_tags and says_no_label(cell)
        return is_pending and label_key(cell) not in {*self._classes, *self._blanks}

    def _code(self, cell: Any, place: Callable[[int], str], row: int) -> int:
        if self._is_pending(cell):
            self._first_pending = self._first_pending or (cell.strip(), place(row))
            return -1
        return super()._code(cell, place, row)


def check_named_total(sheet: Sheet, chunk: Chunk, column: int) -> None:
    """Refuse a chunk whose last row says Total in this column."""
    (cell,) = take_cells(sheet.cells(chunk, column), np.array([len(chunk) - 1]))
    if _TOTAL.fullmatch(label_key(cell).rstrip(":")):
        raise _totals_error(sheet, chunk)


def check_summed_labels(sheet: Sheet, chunk: Chunk, last: Any, counts: Counter[Any]) -> None:
    """Refuse a sheet whose last label is like no other, and sums them up or is marked Total.

    ``chunk`` is the sheet's last, and ``counts`` has the number of rows with each label.
    """
    if counts[last] > 1 or yes_or_no(last) is not None:
        return
    above = Counter({label: rows for label, rows in counts.items() if label != last})
    positives = sum(rows for label, rows in above.items() if yes_or_no(label))
    rows = above.total()
    is_sum = rows > 1 and label_key(last) in (str(rows), str(positives))
    if is_sum or _TOTAL.fullmatch(label_key(last).rstrip(":")):
        raise _totals_error(sheet, chunk)
    with suppress(UndecodableError):
        check_named_total(sheet, chunk, 0)


def _totals_error(sheet: Sheet, chunk: Chunk) -> InputError:
    line = chunk.line(len(chunk) - 1)
    return InputError(f"{sheet.name}, {sheet.unit} {line}, is a totals row. Delete it.")
