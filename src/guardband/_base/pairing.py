"""Which column is which, where two tables both name theirs."""

import re
import warnings
from collections.abc import Sequence
from typing import Any

from guardband._base.errors import InputError, listing
from guardband._base.labels import label_key, stems


def tag_key(name: Any) -> str:
    """The text by which a label or class is matched with a column."""
    return " ".join(label_key(name).replace("_", " ").split())


def order_by_name(given: Sequence[Any], wanted: Sequence[Any]) -> list[int] | None:
    """Where each wanted name stands among the given ones, as it is or as in score_cat for cat.

    None if the names cannot tell: one side is only numbered, or the two have no name in common.
    Names that agree in part are an error.
    """
    forms = [(given, wanted), (stems(given), wanted), (given, stems(wanted))]
    forms.append((stems(given), stems(wanted)))
    keyed = [([tag_key(n) for n in first], [tag_key(n) for n in second]) for first, second in forms]
    for have, need in keyed:
        if sorted(have) == sorted(need) and len(set(have)) == len(have):
            return [have.index(key) for key in need]
    if _only_numbered(given) or _only_numbered(wanted):
        return None
    for have, need in keyed:
        if set(have) != set(need) and not set(have).isdisjoint(need):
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


def check_in_order(given: Sequence[Any] | None, wanted: Sequence[Any]) -> None:
    """Raise if named score columns are not the wanted ones, in their order."""
    order = order_by_name(given, wanted) if given and wanted else None
    if order is not None and order != sorted(order):
        raise InputError(f"Put the score columns in the order {listing(wanted)}.")


def _only_numbered(names: Sequence[Any]) -> bool:
    """Whether the names are positions, as 0, 1, 2 and p1, p2, p3 are."""
    lead = re.sub(r"\d+$", "", str(names[0]))
    texts = [str(name) for name in names]
    return any(texts == [f"{lead}{start + i}" for i in range(len(names))] for start in (0, 1))
