"""Matching the columns of two tables by their names."""

import re
import warnings
from collections.abc import Iterator, Mapping, Sequence
from itertools import takewhile
from typing import Any

from guardband._core import validate
from guardband._core.errors import InputError, listing
from guardband._core.labels import label_key, strip_shared_word


def tag_key(name: Any) -> str:
    """Return the text by which a label or class is matched with a column."""
    return " ".join(label_key(name).replace("_", " ").split())


def order_by_name(given: Sequence[Any], wanted: Sequence[Any]) -> list[int] | None:
    """Return the position of each wanted name among the given ones.

    A name matches as it is, or as cat matches score_cat. Return None if the names cannot tell: one
    side is only numbered, or the two have no name in common. Names that agree in part are an error.
    """
    forms = [
        (given, wanted),
        (strip_shared_word(given), wanted),
        (given, strip_shared_word(wanted)),
    ]
    forms.append((strip_shared_word(given), strip_shared_word(wanted)))
    keyed = [([tag_key(n) for n in first], [tag_key(n) for n in second]) for first, second in forms]
    for given_keys, wanted_keys in keyed:
        if sorted(given_keys) == sorted(wanted_keys) and len(set(given_keys)) == len(given_keys):
            return [given_keys.index(key) for key in wanted_keys]
    overlap = any(set(a) != set(b) and not set(a).isdisjoint(b) for a, b in keyed)
    if not overlap and (order := order_by_words(given, wanted)) is not None:
        return order
    if only_numbered(given) or only_numbered(wanted):
        return None
    if overlap:
        raise InputError(
            f"The columns are for {listing(given)}, but they must be for {listing(wanted)}. "
            "Give one for each of those, under its name."
        )
    if len(given) == len(wanted) and list(given) != list(wanted):
        warnings.warn(
            f"No name agrees, so the columns {listing(given, 4)} are taken in order for "
            f"{listing(wanted, 4)}. Rename them to be sure.",
            stacklevel=2,
        )
    return None


def order_by_words(given: Sequence[Any], wanted: Sequence[Any]) -> list[int] | None:
    """Return the column that mentions each wanted name, or None unless they pair one to one."""
    found = list(takewhile(lambda index: index is not None, names_mentioned(given, wanted)))
    if not len(given) == len(wanted) == len(set(found)):
        return None
    return [found.index(index) for index in range(len(wanted))]


def names_mentioned(columns: Sequence[Any], names: Sequence[Any]) -> Iterator[int | None]:
    """Yield the position of the name that each column mentions, as probSpam does spam, or None.

    A column needs only the words that tell that name from the others. The longest name wins.
    """
    words = [_words(name) for name in names]
    shared = set.intersection(*words)
    for column in map(_words, columns):
        fits = {i: len(w) for i, w in enumerate(words) if w & column and w - shared <= column}
        longest = [index for index, size in fits.items() if size == max(fits.values())]
        yield longest[0] if len(longest) == 1 else None


def _words(name: Any) -> set[str]:
    spaced = re.sub(r"(?<=[a-z])(?=[A-Z])", " ", str(name))
    return set(re.findall(r"[^\W\d_]+|\d+", label_key(spaced)))


def check_in_order(given: Sequence[Any] | None, wanted: Sequence[Any]) -> None:
    """Raise an error if named score columns are not the wanted ones, in their order."""
    order = order_by_name(given, wanted) if given and wanted else None
    if order is not None and order != sorted(order):
        raise InputError(f"Put the score columns in the order {listing(wanted)}.")


def costs_in_order(costs: str | Mapping[Any, Any], names: Sequence[str]) -> list[float]:
    """Return a cost for each name, from a dict or from text such as 'a=1,b=9' or '1,9'."""
    given: Any = validate.by_name(costs, "costs") if isinstance(costs, str) else costs
    if not isinstance(given, Mapping) and len(given) == len(names):
        given = dict(zip(names, given, strict=True))
    by_name = {str(key): given[key] for key in given} if isinstance(given, Mapping) else {}
    if sorted(by_name) != sorted(names):
        raise InputError(
            f"costs must give one for each of {listing(names, 30)}: in that order, or as name=cost."
        )
    return [float(validate.exact(by_name[name], "Each cost")) for name in names]


def only_numbered(names: Sequence[Any]) -> bool:
    """Return whether the names are only positions, as 0, 1, 2 and p1, p2, p3 are."""
    prefix = re.sub(r"\d+$", "", str(names[0]))
    texts = [str(name) for name in names]
    return any(texts == [f"{prefix}{start + i}" for i in range(len(names))] for start in (0, 1))
