"""What labels and group names mean, decided in one place for arrays, files and engines."""

import json
import re
import unicodedata
import warnings
from collections.abc import Callable, Collection, Sequence
from contextlib import suppress
from dataclasses import dataclass
from decimal import Decimal
from typing import Any

import numpy as np

from guardband._core.arrays import as_column, column_names, same_length
from guardband._core.errors import InputError, listing, show
from guardband._core.scale import COMPARISONS
from guardband._core.types import Array, Bools, Ints, Scalar

_YES = {"true", "yes", "y", "t", "positive", "pos", "correct"}
_NO = {"false", "no", "n", "f", "negative", "neg", "incorrect", "wrong"}
# A spreadsheet in another language writes these for TRUE and FALSE.
_YES |= {"wahr", "vrai", "verdadero", "vero", "waar"}
_NO |= {"falsch", "faux", "falso", "onwaar"}
# These are read so only where no positive label is named.
_PASS_OR_FAIL = {"pass": True, "passed": True, "fail": False, "failed": False}
_CORRECT_OR_INCORRECT = {"c": True, "i": False}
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
_RANGE = re.compile(r"([<>]=?) *([+-]?\d*\.?\d+)", re.ASCII)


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
    """Return the text by which a name is matched, however its accents are encoded."""
    return unicodedata.normalize("NFC", name_text(value))


def name_text(value: Any) -> str:
    """Return a group or an id as text, in which 7, 7.0 and ' 7' agree."""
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


def usual_meanings(values: Sequence[Any]) -> list[bool | None]:
    """Return what each of a column's labels means if none is named as positive, or else None."""
    keys = [label_key(value) for value in values]
    words = _CORRECT_OR_INCORRECT if set(keys) <= _CORRECT_OR_INCORRECT.keys() else _PASS_OR_FAIL
    return [words.get(key, yes_or_no(key)) for key in keys]


def as_one_value(labels: Any) -> Any:
    """Return one label as it is, and several as the text of a JSON list, which can be stored."""
    if not isinstance(labels, list | tuple | range | set | frozenset) and not getattr(
        labels, "ndim", 0
    ):
        return labels
    by_text = {name_key(label): plain(label) for label in labels}
    if not by_text:
        raise InputError("A list of labels is empty. Name at least one, or leave the option out.")
    if len(by_text) == 1:
        return by_text.popitem()[1]
    return json.dumps(sorted(by_text), ensure_ascii=False)


def each_label(labels: Any) -> list[Any]:
    """List the labels that an option names: none, one, or several in either form."""
    if isinstance(labels := as_one_value(labels), str) and labels.startswith('["'):
        with suppress(ValueError):
            return list(json.loads(labels))
    return [] if labels is None else [labels]


def is_named(value: Any, labels: Any) -> bool:
    """Return whether a value is one of some labels, or is a number in a range such as '>=2'."""
    key = label_key(value)
    if labels is not None and key in map(label_key, [labels, *each_label(labels)]):
        return True
    return bool(_DECIMAL.fullmatch(key)) and any(
        COMPARISONS[sign](Decimal(key), Decimal(end)) for sign, end in ranges_in(labels)
    )


def ranges_in(labels: Any) -> list[tuple[str, str]]:
    """Return the sign and the end of each label that is a range, such as '>=2'."""
    found = (_RANGE.fullmatch(label_key(label)) for label in each_label(labels))
    return [(each[1], each[2]) for each in found if each]


def cells_named(cells: Array, labels: Any) -> Bools:
    """Mark the cells of an array that `is_named` would. The label NaN names every blank."""
    if cells.dtype.kind not in "biuf":
        values, codes = factorize(cells.ravel(), "y_true")
        marks = [is_named(np.nan if is_missing(value) else value, labels) for value in values]
        return np.array(marks, dtype=bool)[codes].reshape(cells.shape)
    marked = np.zeros(cells.shape, dtype=bool)
    for sign, end in ranges_in(labels):
        marked |= COMPARISONS[sign](cells, float(end))
    for label in each_label(labels):
        with suppress(ValueError):  # a word names no number
            marked |= cells != cells if np.isnan(float(label)) else cells == float(label)
    return marked


def is_positive(value: Any, pos_label: Any) -> bool:
    """Return whether a label is positive. `code_labels` must have accepted its column."""
    if pos_label is None:
        return bool(usual_meanings([value])[0])
    same_meaning = yes_or_no(pos_label) is not None and yes_or_no(value) == yes_or_no(pos_label)
    return same_meaning or is_named(value, pos_label)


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

    has_range = bool(ranges_in(pos_label)) and any(map(_DECIMAL.fullmatch, keys))

    def is_code(key: str) -> bool:
        if re.fullmatch(r"9+|255|65535", key):
            is_near_range = any(int(key) <= 2 * float(end) for _, end in ranges_in(pos_label))
            return str(int(key) - 1) not in keys and not is_near_range
        is_on_scale = has_range and {"-2", "-1", "0", key[1:]} <= set(keys)
        return (bool(re.fullmatch(r"-\d+", key)) and not is_on_scale) or third == {key}

    # A range says nothing of a word, and may take in a code such as 99.
    settled = {*negatives, *map(label_key, each_label(pos_label))}
    for index, key in enumerate(keys):
        is_doubtful = is_undecided(key, pos_label) or (len(others) > 1 and is_code(key))
        if has_range and key not in settled and (is_code(key) or not _DECIMAL.fullmatch(key)):
            return index
        if key in others and key not in negatives and is_doubtful:
            return index
    return None


def check_decisions(values: Sequence[Any], pos_label: Any) -> None:
    """Refuse decisions that are ambiguous because the positive label is 0 or false.

    Where the positive label is 0, a decision of 1 may mean flagged, or predict a negative.
    """
    if not is_positive(0, pos_label):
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
    if pos_label is not None:
        truths, named = [yes_or_no(value) for value in values], each_label(pos_label)
        positive = [is_named(key, pos_label) for key in keys]
        absent = [each for each in named if not any(is_named(key, each) for key in keys)]
        if None not in truths and yes_or_no(pos_label) is not None and not {"0", "-1"} <= set(keys):
            positive = [meaning == yes_or_no(pos_label) for meaning in truths]
        # Labels such as 1 and 0 are no batch of negatives for a positive label such as 'fraud'.
        is_recoded = yes_or_no(pos_label) is None and None not in truths and True in truths
        if not any(positive) and len(set(keys)) > 1:
            cause = f"No label is {show(pos_label)}. The labels are {listing(values)}"
            if complete or (is_recoded and not _names_numbers(pos_label)):
                raise InputError(f"{cause}: name one of them with {option}.")
            warnings.warn(f"{cause}, and all count as negative. Check the spelling.", stacklevel=4)
        elif complete and named[1:] and all(positive) and set(truths) == {True, False}:
            raise InputError(f"All of {listing(values)} would be positive. Name one with {option}.")
        elif complete and named[1:] and absent:
            warnings.warn(
                f"No label is {listing(absent)}. Check the spelling, unless it is a decision.",
                stacklevel=4,
            )
        return LabelCoding(values, positive)
    truths = usual_meanings(values)
    if None in truths or {"0", "-1"} <= set(keys):
        unclear = truths.index(None) if None in truths else keys.index("-1")
        raise InputError(
            f"The label {show(values[unclear])} {where(unclear)} is not clearly positive or "
            f"negative. The labels are {listing(values)}. Name each positive one with {option} "
            "(all others then count as negative), or correct the labels."
        )
    return LabelCoding(values, [bool(meaning) for meaning in truths])


def _names_numbers(labels: Any) -> bool:
    keys = map(label_key, each_label(labels))
    return any(_DECIMAL.fullmatch(key) or _RANGE.fullmatch(key) for key in keys)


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
    words = [str(label).isalpha() and yes_or_no(label) is None for label in each_label(pos_label)]
    if words and all(words) and column.dtype.kind in "iuf" and len(column):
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


def joint_names(
    header: Sequence[Any], columns: Sequence[tuple[Sequence[Any], Ints]]
) -> tuple[list[str | None], Ints]:
    """Factorize several factorized columns as one, which is None where any of them is blank.

    A name is like 'channel=web, region=eu', whatever the order of the columns.
    """
    codes: Ints = np.zeros(len(columns[0][1]), dtype=np.intp)
    for values, own in columns:
        _, firsts, codes = np.unique(
            codes * len(values) + own, return_index=True, return_inverse=True
        )

    def part(column: Any, value: Any) -> str:
        text = name_key(value)
        quoted = json.dumps(text, ensure_ascii=False) if set(text) & set(',"') else text
        return f"{name_key(column).casefold()}={quoted}"

    rows = ([values[own[row]] for values, own in columns] for row in firsts)
    return [
        None if any(map(is_missing, row)) else ", ".join(sorted(map(part, header, row)))
        for row in rows
    ], codes


def joint_column(header: Sequence[Any], columns: Sequence[Any]) -> Any:
    """Return one column of groups that stands for these, with names from `joint_names`."""
    if len(columns) == 1:
        return columns[0]
    same_length(**dict(zip(map(show, header), columns, strict=True)))
    names, codes = joint_names(
        header, [factorize(as_column(c, "groups"), "groups") for c in columns]
    )
    return np.array(names, dtype=object)[codes]


def as_one_column(groups: Any) -> Any:
    """Join the columns of a frame of groups. Anything else is returned as it is."""
    header = column_names(groups) or ()
    return joint_column(header, [groups[name] for name in header]) if header[1:] else groups


def as_groups(values: Any) -> tuple[list[Scalar], Ints]:
    """Return the groups' names in a fixed order, and each row's position among them."""
    distinct, codes = factorize(as_column(as_one_column(values), "groups"), "groups")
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
