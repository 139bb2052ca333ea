"""The caller's own losses, checked and scaled to [0, 1]."""

from collections.abc import Iterator, Sequence
from dataclasses import dataclass, replace
from typing import Any

import numpy as np

from guardband._core import validate
from guardband._core.arrays import as_array, finite_numbers
from guardband._core.errors import InputError, show
from guardband._core.types import Array, Bools, Floats, Ints
from guardband._evidence.loss_evidence import RowLosses


@dataclass
class LossTable(RowLosses):
    """A table of rows × candidates for each goal. A candidate is the position of its column.

    A pilot does not use the preference, as it may come from the rows under test.
    """

    tables: Sequence[Floats]
    alphas: Sequence[float]
    fingerprint: str
    preference: Floats  # the certified candidate with the highest is chosen
    subset: Ints | None = None  # rows of the tables, or None for all of them
    has_gaps: bool = False  # NaN marks a row that a candidate was not run on

    @property
    def rows(self) -> int:
        return len(self.tables[0] if self.subset is None else self.subset)

    def losses(self, candidates: Array) -> Iterator[list[Floats]]:
        rows = slice(None) if self.subset is None else self.subset
        for column in candidates.tolist():
            columns = [table[rows, column] for table in self.tables]
            yield [each[~np.isnan(each)] for each in columns] if self.has_gaps else columns

    def take(self, rows: Ints) -> "LossTable":
        return replace(self, subset=rows if self.subset is None else self.subset[rows])

    def best(self, candidates: Array, allowed: Bools) -> int | None:
        return most_preferred(self.preference, candidates, allowed)

    def suggested(self) -> Ints:
        return np.arange(len(self.preference))


def most_preferred(preference: Floats, columns: Ints, allowed: Bools) -> int | None:
    """Return the position in ``columns`` of the best allowed one. A tie goes to the lowest."""
    index = np.flatnonzero(allowed)
    if not len(index):
        return None
    values = preference[columns[index]]
    index = index[values == values.max()]
    return int(index[columns[index].argmin()])


def scaled_alpha(alpha: Any, max_loss: float) -> float:
    """Return α as a share of the largest possible loss."""
    limit = float(validate.exact(alpha, "alpha") / validate.exact(max_loss, "max_loss"))
    if not 0 < limit < 1:
        raise InputError(
            f"alpha must be above 0 and below max_loss ({max_loss:g}), not {show(alpha)}."
        )
    return limit


def scaled_losses(losses: Any, max_loss: float, bound: str | None, name: str = "losses") -> Floats:
    """Check a vector or a table of losses, and divide it by the largest possible loss."""
    array = finite_numbers(as_array(losses, name), name).astype(np.float64, copy=False)
    if array.ndim > 2 or array.size == 0:
        raise InputError(f"{name} must be rows × candidates, but has shape {array.shape}.")
    if array.min() < 0 or array.max() > max_loss:
        raise InputError(
            f"{name} has {_describe_first(array, (array < 0) | (array > max_loss))}, outside 0 to "
            f"{max_loss:g}. Set max_loss to the largest loss that any row could have, not the "
            "largest seen. For a loss with no limit, pass p_values to certify_losses."
        )
    if bound == "binomial" and (between := (array != 0) & (array != max_loss)).any():
        raise InputError(
            f"The binomial bound needs losses of 0 or {max_loss:g} only, but {name} has "
            f"{_describe_first(array, between)}. Use bound='dirichlet'."
        )
    return array if max_loss == 1 else array / max_loss


def check_monotone(losses: Floats, method: str) -> None:
    """Refuse losses that rise from one column to the next."""
    steps = np.diff(losses, axis=1)
    rising = steps > 1e-12
    if not rising.any():
        return
    row, column = np.unravel_index(rising.argmax(), rising.shape)
    remedy = (
        "Reverse the columns and the candidates."
        if steps.min() >= -1e-12
        else "The loss is not monotone: use method='ltt'."
    )
    raise InputError(
        f"{method.upper()} needs a monotone loss that never rises from one column to the next, "
        f"but row {row} rises from column {column} to {column + 1}. {remedy}"
    )


def _describe_first(array: Floats, wrong: Bools) -> str:
    index = np.unravel_index(wrong.argmax(), array.shape)
    column = f", column {index[1]}" if array.ndim == 2 else ""
    return f"{show(array[index])} in row {index[0]}{column}"
