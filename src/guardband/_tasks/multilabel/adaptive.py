"""Cuts that follow each row's own scores. See "Adaptive cuts" in docs/mathematics.md."""

from dataclasses import dataclass

import numpy as np

from guardband._core.errors import InputError
from guardband._core.types import Floats
from guardband._tasks.multilabel.background import ClassAxis

_ROUNDING = 1e-6  # by which a probability may exceed 1


@dataclass(frozen=True, kw_only=True)
class AdaptiveCut:
    """Replaces each score by its `tail_shares`, when certifying and when deciding alike.

    A share depends on the whole row, so the fields say what one row is.
    """

    axes: int  # of one row, without those of length 1
    labels: int | None = None  # in every row of a table
    class_axis: ClassAxis | None = None  # in masks. The background adds nothing to the total
    by_class: bool = False  # each class has a total of its own

    def __post_init__(self) -> None:
        axis, size, background = self.class_axis or (1, 0, None)
        if self.axes < 1 or axis not in (1, -1) or background not in (None, *range(size)):
            raise ValueError("the adaptive cut describes no row")

    def shares(self, scores: Floats) -> Floats:
        """Return an array of the same shape. A row that has a blank is all blank."""
        scores = np.where(scores == -np.inf, 0, scores)  # what stands for a missing score
        self._check(scores)
        if self.class_axis is None:
            return tail_shares(scores, row_starts_at=1)
        axis, _, background = self.class_axis
        by_class = np.moveaxis(scores, axis, 1)
        if background is not None:
            by_class[:, background] = 0
        return np.moveaxis(tail_shares(by_class, row_starts_at=1 + self.by_class), 1, axis)

    def for_one_class(self) -> "AdaptiveCut":
        return AdaptiveCut(axes=max(self.axes - 1, 1))

    def describe(self, share: str) -> str:
        cell, row = ("pixel", "its image") if self.axes > 1 else ("label", "its row")
        if self.by_class:
            row = "its class in its image"
        elif self.class_axis and self.class_axis.background is not None:
            row += ", without the background"
        return (
            f"Cut adaptively: include a {cell} when it and those that score no higher hold at "
            f"least {share} of the total probability of {row}"
        )

    def _check(self, scores: Floats) -> None:
        shape, found = scores.shape, self.class_axis
        if (
            len(shape) < 2
            or axes_of_a_row(shape) != self.axes
            or self.labels not in (None, np.prod(shape[1:]))
            or (found and shape[found.axis] != found.size)
        ):
            row = f"{self.labels} scores" if self.labels else f"a {self.axes}-D array"
            row += f", with the {found.size} classes along axis {found.axis}" if found else ""
            raise InputError(
                f"An adaptive cut needs whole rows, but y_score has shape {shape}. Give rows or "
                f"images along the first axis, each as {row}. For a single one, pass [scores]."
            )
        if (wrong := (scores < 0) | (scores > 1 + _ROUNDING)).any():
            raise InputError(
                f"An adaptive cut needs probabilities, but one score is {scores[wrong][0]:g}. Pass "
                "logits through a sigmoid or a softmax first, and divide 8-bit scores by 255."
            )


def axes_of_a_row(shape: tuple[int, ...]) -> int:
    return max(sum(size != 1 for size in shape[1:]), 1)


def tail_shares(scores: Floats, row_starts_at: int) -> Floats:
    """Return for each cell the share of its row's total in the cells that score no higher.

    The sum runs over sorted values, so neither the order of the cells nor other rows can change
    it. Equal scores get one share, and a score of 0 gets 0.

    >>> tail_shares(np.array([[0.25, 0.5, 0.125, 0.125]]), row_starts_at=1).tolist()
    [[0.5, 1.0, 0.25, 0.25]]
    """
    rows = scores.reshape(-1, np.prod(scores.shape[row_starts_at:]))
    order = np.argsort(rows, axis=1)
    rising = np.take_along_axis(rows, order, axis=1)
    sums = np.cumsum(rising, axis=1, dtype=np.float64)
    sums /= np.where(sums[:, -1:] == 0, 1, sums[:, -1:])
    sums[:, :-1][rising[:, :-1] == rising[:, 1:]] = np.inf  # a tie takes the sum at its end
    shares = np.empty_like(sums)
    np.put_along_axis(shares, order[:, ::-1], np.minimum.accumulate(sums[:, ::-1], axis=1), axis=1)
    return shares.reshape(scores.shape)
