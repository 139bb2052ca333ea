"""What labels and group names mean, decided in one place for arrays, files and engines."""

import re
import warnings
from collections.abc import Callable, Sequence
from dataclasses import dataclass
from decimal import Decimal
from typing import Any

import numpy as np

from guardband._core.arrays import as_column
from guardband._core.errors import InputError, listing, show
from guardband._core.types import Array, Bools, Ints, Scalar

_YES = {"true", "yes", "y", "t", "positive", "pos", "correct"}
_NO = {"false", "no", "n", "f", "negative", "neg", "incorrect", "wrong"}
# A spreadsheet in another language writes these for TRUE and FALSE.
_YES |= {"wahr", "vrai", "verdadero", "vero", "waar"}
_NO |= {"falsch", "faux", "falso", "onwaar"}
_UNDECIDED = {"?", "skip", "unsure", "unknown", "unclear", "undecided", "pending", "tbd"}
_UNDECIDED |= {"unreviewed", "not reviewed", "in review", "unlabelled", "unlabeled"}
_DECIMAL = re.compile(r"[+-]?\d{1,30}([.,]\d{0,30})?([eE][+-]?\d{1,2})?", re.ASCII)


def is_missing(value: Any) -> bool:
    """Return whether a value is None, NaN, NaT, pandas' NA or blank text."""
    if value is None or type(value).__name__ == "NAType":
        return True
    return not value.strip() if isinstance(value, str) else bool(value != value)


def plain(value: Any) -> Scalar:
    """Convert a label or name to a value that JSON can hold."""
    if isinstance(value, np.generic) and value.dtype.kind != "M":
        value = value.item()
    if isinstance(value, bytes):
        return value.decode("utf-8", "backslashreplace")
    if isinstance(value, float) and not np.isfinite(value):
        return str(value)
    return value if isinstance(value, bool | int | float | str) else str(value)


def name_key(value: Any) -> str:
    """Return the text by which a group or column name is matched: 7, 7.0 and ' 7' agree."""
    value = plain(value)
    text = str(int(value) if isinstance(value, float) and value.is_integer() else value).strip()
    return text.lower() if text.lower() in ("true", "false") else text


def label_key(value: Any) -> str:
    """Return the text by which a label is matched, ignoring case, padding and number format."""
    text = name_key(value).casefold().replace("−", "-")
    if _DECIMAL.fullmatch(text):
        return format(Decimal(text.replace(",", ".")).normalize() + 0, "f")
    return text


def stems(columns: Sequence[Any]) -> list[str]:
    """Strip a first or last word that all the names share: score_cat and score_dog lose score."""
    parts = [re.split(r"([_ .])", str(column).strip()) for column in columns]
    if len(parts) > 1 and min(map(len, parts)) > 2:
        for end, rest in ((0, slice(2, None)), (-1, slice(-2))):
            if len({words[end] for words in parts}) == 1:
                return ["".join(words[rest]) for words in parts]
    return [str(column).strip() for column in columns]


def truth(value: Any) -> bool | None:
    """Return True or False for a label that plainly means one of them, and otherwise None."""
    key = label_key(value)
    if key == "1" or key in _YES:
        return True
    return False if key in ("0", "-1") or key in _NO else None


def is_positive(value: Any, pos_label: Any) -> bool:
    """Return whether a label is positive. `code_labels` must have accepted its column."""
    if pos_label is None:
        return bool(truth(value))
    same_meaning = truth(pos_label) is not None and truth(value) == truth(pos_label)
    return same_meaning or label_key(value) == label_key(pos_label)


def is_undecided(value: Any, pos_label: Any) -> bool:
    """Return whether a label, such as 'pending', means that the row has no label yet."""
    return label_key(value) in _UNDECIDED and not is_positive(value, pos_label)


def check_decisions(values: Sequence[Any], pos_label: Any) -> None:
    """Refuse decisions that are ambiguous because the positive label is 0 or false.

    Where the positive label is 0, a decision of 1 may mean flagged, or predict a negative.
    """
    if pos_label is None or truth(pos_label) is not False:
        return
    yes, no = ("1", "0") if label_key(pos_label) == "false" else ("true", "false")
    for value in values:
        if label_key(value) not in (yes, no):
            raise InputError(
                f"The positive label is {show(pos_label)}, so the decision {show(value)} could "
                f"mean flagged or not. Write decisions as {yes} for flagged and {no} for the rest."
            )


@dataclass(frozen=True)
class Coding:
    """A column's distinct labels, and which of them are positive."""

    values: Sequence[Any]
    positive: list[bool]

    @property
    def negatives(self) -> list[Any]:
        return [value for value, yes in zip(self.values, self.positive, strict=True) if not yes]


def code_labels(
    values: Sequence[Any],
    pos_label: Any,
    where: Callable[[int], str],
    *,
    option: str = "pos_label=",
    complete: bool = True,
) -> Coding:
    """Decide which distinct values are positive.

    ``where(i)`` describes where ``values[i]`` first occurs. ``complete`` is False for a batch,
    which may well hold no positive.
    """
    for index, value in enumerate(values):
        if is_missing(value):
            raise InputError(f"The label is missing {where(index)}. Label it or leave it out.")
    keys = [label_key(value) for value in values]
    truths = [truth(value) for value in values]
    if pos_label is not None:
        positive = [key == label_key(pos_label) for key in keys]
        if None not in truths and truth(pos_label) is not None and not {"0", "-1"} <= set(keys):
            positive = [meaning == truth(pos_label) for meaning in truths]
        if not any(positive) and len(set(keys)) > 1:
            cause = f"No label is {show(pos_label)}. The labels are {listing(values)}"
            if complete:
                raise InputError(f"{cause}: name one of them with {option}.")
            warnings.warn(f"{cause}, and all count as negative. Check the spelling.", stacklevel=4)
        if undecided := [value for value in values if is_undecided(value, pos_label)]:
            warnings.warn(
                f"The label {show(undecided[0])} counts as negative. If it means that the row has "
                "no label yet, leave those rows out, or name it with --missing.",
                stacklevel=4,
            )
        return Coding(values, positive)
    if None in truths or {"0", "-1"} <= set(keys):
        unclear = truths.index(None) if None in truths else keys.index("-1")
        raise InputError(
            f"The label {show(values[unclear])} {where(unclear)} is not clearly positive or "
            f"negative. The labels are {listing(values)}. Name the positive one with {option} "
            "(all others then count as negative), or correct the labels."
        )
    return Coding(values, [bool(meaning) for meaning in truths])


def factorize(column: Array, name: str) -> tuple[list[Any], Ints]:
    """Return the distinct values of a column, and each row's position among them."""
    if column.dtype.kind == "i" and len(column) and 0 <= column.min() <= column.max() < len(column):
        present = np.bincount(column) > 0  # quicker than sorting
        return np.flatnonzero(present).tolist(), (np.cumsum(present) - 1)[column]
    if column.dtype.kind != "O":
        values, codes = np.unique(column, return_inverse=True)
        return list(values) if values.dtype.kind == "M" else values.tolist(), codes
    seen: dict[Any, int] = {}
    try:
        codes = np.array([seen.setdefault(value, len(seen)) for value in column], dtype=np.intp)
    except TypeError:
        raise InputError(f"{name} must hold one plain value a row, not lists or arrays.") from None
    return list(seen), codes


def as_labels(
    values: Any, pos_label: Any = None, name: str = "y_true", *, complete: bool = True
) -> tuple[Bools, Coding]:
    """Return which rows are positive, and the coding of their labels."""
    column = as_column(values, name)
    distinct, codes = _factorize_two_numbers(column) or factorize(column, name)

    def where(index: int) -> str:
        return f"in row {int(np.argmax(codes == index))} of {name}"

    coding = code_labels(distinct, pos_label, where, complete=complete)
    if codes.dtype == bool and coding.positive == [False, True]:
        return codes.astype(bool, copy=False), coding
    return np.array(coding.positive, dtype=bool)[codes.astype(np.intp, copy=False)], coding


def positives_in_batch(values: Any, pos_label: Any, name: str = "y_true") -> Bools:
    """Return which rows are positive, in a batch that may hold no positive.

    If ``pos_label`` is a word such as 'spam', booleans are still accepted, with True as positive.
    """
    column = as_column(values, name)
    if column.dtype == bool and truth(pos_label) is None:
        return column
    # A positive label that is a word cannot have come from a column of numbers.
    is_word = isinstance(pos_label, str) and pos_label.isalpha() and truth(pos_label) is None
    if is_word and column.dtype.kind in "iuf" and len(column):
        raise InputError(
            f"No label is {show(pos_label)}: {name} holds numbers. Give the words, or booleans."
        )
    return as_labels(column, pos_label, name, complete=False)[0]


def _factorize_two_numbers(column: Array) -> tuple[list[Any], Array] | None:
    """Factorize the usual column of two distinct numbers without sorting it, or return None."""
    if column.dtype.kind not in "biuf" or not len(column):
        return None
    low, high = column.min(), column.max()
    is_high = column == high
    if low < high and np.count_nonzero(is_high) + np.count_nonzero(column == low) == len(column):
        return [low.item(), high.item()], is_high
    return None


def as_groups(values: Any) -> tuple[list[Scalar], Ints]:
    """Return the groups' names in a fixed order, and each row's position among them."""
    distinct, codes = factorize(as_column(values, "groups"), "groups")
    for index, value in enumerate(distinct):
        if is_missing(value):
            raise InputError(
                f"The group is missing in row {int(np.argmax(codes == index))}. "
                "Give such rows a group of their own, or leave them out."
            )
    names = {name_key(value): plain(value) for value in distinct}
    position_by_key = {key: index for index, key in enumerate(sorted(names))}
    positions = np.array([position_by_key[name_key(value)] for value in distinct], dtype=np.intp)
    return [names[key] for key in position_by_key], positions[codes]
