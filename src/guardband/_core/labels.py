"""What labels and group names mean, decided in one place for arrays, files and engines."""

import re
import warnings
from collections.abc import Callable, Collection, Sequence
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
# These say that a row has no label yet. Case is ignored, and _ or - may stand for a space.
_NO_LABEL_YET = re.compile(
    r"\?+|tbd|todo|unsure|not sure|undecided|pending( \w+)?|n\.a\.?|no label|in progress"
    r"|(in|under|needs|awaiting|to) (review|investigation|label|labell?ing)"
    r"|(un|not |not yet )(reviewed|labell?ed|checked|screened|tested|verified|assessed|graded)"
)
# These may say the same, or may be a class.
_MAYBE_NO_LABEL = {"skip", "skipped", "unknown", "unclear", "missing", "-", "--", "."}
_MAYBE_NO_LABEL |= {"open", "unresolved", "unassigned", "inconclusive", "indeterminate", "on hold"}
_IN_PYTHON = "pos_label="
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


def strip_shared_word(columns: Sequence[Any]) -> list[str]:
    """Strip a first or last word that all the names share: score_cat and score_dog lose score."""
    parts = [re.split(r"([_ .])", str(column).strip()) for column in columns]
    if len(parts) > 1 and min(map(len, parts)) > 2:
        for end, rest in ((0, slice(2, None)), (-1, slice(-2))):
            if len({words[end] for words in parts}) == 1:
                return ["".join(words[rest]) for words in parts]
    return [str(column).strip() for column in columns]


def yes_or_no(value: Any) -> bool | None:
    """Return True or False for a label that plainly means one of them, and otherwise None."""
    key = label_key(value)
    if key == "1" or key in _YES:
        return True
    return False if key in ("0", "-1") or key in _NO else None


def is_positive(value: Any, pos_label: Any) -> bool:
    """Return whether a label is positive. `code_labels` must have accepted its column."""
    if pos_label is None:
        return bool(yes_or_no(value))
    same_meaning = yes_or_no(pos_label) is not None and yes_or_no(value) == yes_or_no(pos_label)
    return same_meaning or label_key(value) == label_key(pos_label)


def says_no_label(value: Any) -> bool:
    """Return whether a label, such as 'pending', plainly says that the row has no label yet."""
    return bool(_NO_LABEL_YET.fullmatch(re.sub("[_-]", " ", label_key(value))))


def is_undecided(value: Any, pos_label: Any) -> bool:
    """Return whether a labeller's answer, such as '?' or 'skip', gives no label."""
    if (label_key(value), label_key(pos_label)) == ("-", "+"):
        return False
    gives_none = says_no_label(value) or label_key(value) in _MAYBE_NO_LABEL
    return gives_none and not is_positive(value, pos_label)


def doubtful_label(values: Sequence[Any], pos_label: Any, negatives: Collection[str]) -> int | None:
    """Return the position of a label that may be a code for "no label" and not a negative.

    ``negatives`` holds the keys of the labels that the user has said are negative.
    """
    keys = [label_key(value) for value in values]
    others = {key for key in keys if not is_positive(key, pos_label)}
    if pos_label is not None and label_key(pos_label) in ("0", "-1"):
        others = set(keys) - {label_key(pos_label)}
    plain_ones = {key for key in others if yes_or_no(key) is not None}
    # A lone third value beside yes and no. Several would be the classes of a larger problem.
    is_yes_or_no = pos_label is None or yes_or_no(pos_label) is not None
    third = others - plain_ones if is_yes_or_no and plain_ones else set()

    def is_code(key: str) -> bool:
        if re.fullmatch(r"9+|255|65535", key):
            return str(int(key) - 1) not in keys
        return bool(re.fullmatch(r"-\d+", key)) or third == {key}

    for index, key in enumerate(keys):
        is_doubtful = is_undecided(key, pos_label) or (len(others) > 1 and is_code(key))
        if key in others and key not in negatives and is_doubtful:
            return index
    return None


def check_decisions(values: Sequence[Any], pos_label: Any) -> None:
    """Refuse decisions that are ambiguous because the positive label is 0 or false.

    Where the positive label is 0, a decision of 1 may mean flagged, or predict a negative.
    """
    if pos_label is None or yes_or_no(pos_label) is not False:
        return
    yes, no = ("1", "0") if label_key(pos_label) == "false" else ("true", "false")
    for value in values:
        if label_key(value) not in (yes, no):
            raise InputError(
                f"The positive label is {show(pos_label)}, so the decision {show(value)} could "
                f"mean flagged or not. Write decisions as {yes} for flagged and {no} for the rest."
            )


@dataclass(frozen=True)
class LabelCoding:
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
    option: str = _IN_PYTHON,
    complete: bool = True,
) -> LabelCoding:
    """Decide which distinct values are positive.

    ``where(i)`` describes where ``values[i]`` first occurs. ``complete`` is False for a batch,
    which may well hold no positive.
    """
    for index, value in enumerate(values):
        if is_missing(value):
            raise InputError(
                f"The label is missing {where(index)}. Label it. Leaving such rows out is safe "
                "only if chance alone left them unlabelled."
            )
    # A file's reader asks this itself, as the command line has options for the answer.
    doubtful = doubtful_label(values, pos_label, ()) if option == _IN_PYTHON else None
    if doubtful is not None:
        raise InputError(
            f"The label {show(values[doubtful])} {where(doubtful)} may mean that the row has no "
            "label. If it does, replace it with None. If it is a negative, pass booleans as the "
            "labels, with no pos_label."
        )
    keys = [label_key(value) for value in values]
    truths = [yes_or_no(value) for value in values]
    if pos_label is not None:
        positive = [key == label_key(pos_label) for key in keys]
        if None not in truths and yes_or_no(pos_label) is not None and not {"0", "-1"} <= set(keys):
            positive = [meaning == yes_or_no(pos_label) for meaning in truths]
        # Labels such as 1 and 0 are no batch of negatives for a positive label such as 'fraud'.
        is_recoded = yes_or_no(pos_label) is None and None not in truths and True in truths
        if not any(positive) and len(set(keys)) > 1:
            cause = f"No label is {show(pos_label)}. The labels are {listing(values)}"
            if complete or (is_recoded and not _DECIMAL.fullmatch(label_key(pos_label))):
                raise InputError(f"{cause}: name one of them with {option}.")
            warnings.warn(f"{cause}, and all count as negative. Check the spelling.", stacklevel=4)
        return LabelCoding(values, positive)
    if None in truths or {"0", "-1"} <= set(keys):
        unclear = truths.index(None) if None in truths else keys.index("-1")
        raise InputError(
            f"The label {show(values[unclear])} {where(unclear)} is not clearly positive or "
            f"negative. The labels are {listing(values)}. Name the positive one with {option} "
            "(all others then count as negative), or correct the labels."
        )
    return LabelCoding(values, [bool(meaning) for meaning in truths])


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
) -> tuple[Bools, LabelCoding]:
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
    if column.dtype == bool and yes_or_no(pos_label) is None:
        return column
    # A positive label that is a word cannot have come from a column of numbers.
    is_word = isinstance(pos_label, str) and pos_label.isalpha() and yes_or_no(pos_label) is None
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
