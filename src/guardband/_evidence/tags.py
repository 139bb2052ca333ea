"""Matching named labels with score columns."""

from collections.abc import Callable, Iterable, Sequence
from typing import Any

import numpy as np

from guardband._core.errors import InputError, listing, show
from guardband._core.labels import strip_shared_word, yes_or_no
from guardband._core.pairing import order_by_name, tag_key
from guardband._core.types import Array, Bools

_COLLECTIONS = (list, tuple, set, frozenset, np.ndarray)


def align_columns(
    labels: Array, label_names: list[Any], score_names: list[Any]
) -> tuple[Array, list[Any]]:
    """Put the label columns in the order of the score columns, and return the labels' names."""
    order = order_by_name(label_names, score_names)
    if order is None:
        return labels, label_names
    same_names = sorted(map(tag_key, label_names)) == sorted(map(tag_key, score_names))
    if not same_names and sorted(map(tag_key, strip_shared_word(label_names))) != sorted(
        map(tag_key, score_names)
    ):
        score_names = strip_shared_word(score_names)
    return labels[:, order], score_names


def are_tags(rows: Any) -> bool:
    """Return whether each row lists its labels by name, as opposed to marking every column."""
    if not isinstance(rows, list | tuple) and getattr(rows, "dtype", None) != np.dtype(object):
        return False
    first = next((row for row in rows if not isinstance(row, _COLLECTIONS) or len(row)), None)
    if isinstance(first, set | frozenset):
        return True
    return isinstance(first, _COLLECTIONS) and all(
        isinstance(tag, str) and yes_or_no(tag) is None for tag in first
    )


def indicators(
    rows: Sequence[Iterable[Any]], columns: Sequence[Any], where: Callable[[int], str]
) -> tuple[Bools, list[Any]]:
    """Turn each row's tags into a row of booleans. Also return each column's tag."""
    for index, row in enumerate(rows):
        if not isinstance(row, _COLLECTIONS):
            raise InputError(f"The tags {where(index)} are {show(row)}. Give a list, [] for none.")
    keys = [[tag_key(tag) for tag in row] for row in rows]
    used = set().union(*keys)
    names = strip_shared_word(columns) if used.isdisjoint(map(tag_key, columns)) else list(columns)
    place = {tag_key(name): index for index, name in enumerate(names)}
    marks = np.zeros((len(rows), len(names)), dtype=bool)
    for index, row in enumerate(rows):
        for tag, key in zip(row, keys[index], strict=True):
            if key not in place:
                raise InputError(
                    f"The tag {show(tag)} {where(index)} has no score column; there are "
                    f"{listing(names)}. Name a column after each tag, as in score_cat."
                )
            marks[index, place[key]] = True
    return marks, names
