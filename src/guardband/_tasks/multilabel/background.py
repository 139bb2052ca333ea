"""Masks with a score for each class: which axis holds the classes, and which is the background."""

from collections.abc import Sequence
from typing import Any, NamedTuple

import numpy as np

from guardband._core.errors import InputError, listing, show
from guardband._core.pairing import tag_key
from guardband._core.types import Array, Bools, Ints, Scalar


class ClassAxis(NamedTuple):
    """The axis of the scores that has ``size`` classes, of which ``background`` is left out."""

    axis: int
    size: int
    background: int | None

    def without_background(self, cells: Array) -> Array:
        return cells if self.background is None else np.delete(cells, self.background, self.axis)

    def count_by_class(self, labels: Bools) -> Ints:
        return np.array([np.count_nonzero(each) for each in np.moveaxis(labels, self.axis, 0)])


def find_class_axis(
    labels: Bools,
    scores: Array,
    ignored: Bools | None,
    background: Any,
    names: Sequence[Scalar],
    *,
    are_indices: bool,
) -> ClassAxis | None:
    """Find the classes in the first batch. In masks, the background is class 0 by default."""
    axis = None
    if scores.ndim > 2:
        one_hot = (axis for axis in (1, -1) if _is_one_hot(labels, scores, ignored, axis))
        axis = 1 if are_indices else next(one_hot, None)
    if background is None or tag_key(background) == "none":
        first = 0 if background is None else None
        return None if axis is None else ClassAxis(axis, scores.shape[axis], first)
    if axis is None and (scores.ndim == 3 or scores.shape[1] == 1):
        raise InputError("background has no use without a score for each class. Leave it out.")
    size = scores.shape[axis or 1]
    for known in (names, range(size)):
        if tag_key(background) in (keys := [tag_key(name) for name in known]):
            return ClassAxis(axis or 1, size, keys.index(tag_key(background)))
    raise InputError(
        f"background must be 'none' or one of the classes {listing(names or range(size))}, not "
        f"{show(background)}."
    )


def check_default_background(pixels_by_class: Ints) -> None:
    """Ask, if some other class than 0 fills most of the masks."""
    largest = int(pixels_by_class.argmax())
    if largest and (share := pixels_by_class[largest] / pixels_by_class.sum()) > 0.5:
        raise InputError(
            f"Class {largest} has {share:.0%} of the pixels, so class 0 may not be the background. "
            f"Say which class to leave out of the metric: background='{largest}', background='0' "
            "or background='none'."
        )


def _is_one_hot(labels: Bools, scores: Array, ignored: Bools | None, axis: int) -> bool:
    """Return whether each pixel has one true class along an axis.

    With only three axes, that could be a line through a plain mask, so the scores must sum to 1.
    """
    if labels.shape[axis] < 2:
        return False
    counted = np.True_ if ignored is None else ~ignored.any(axis=axis)
    if not (counted.any() and np.all(labels.any(axis=axis), where=counted)):
        return False
    is_one_hot = np.all(labels.sum(axis=axis) == 1, where=counted)
    sums_to_one = scores.ndim > 3 or np.all(abs(scores.sum(axis=axis) - 1) < 0.02, where=counted)
    return bool(is_one_hot and sums_to_one)
