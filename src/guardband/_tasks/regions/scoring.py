"""Giving each true region one score: the highest threshold at which it is found."""

import math
from collections.abc import Mapping
from fractions import Fraction
from typing import Any

import numpy as np
from scipy import ndimage

from guardband._core.arrays import as_array
from guardband._core.errors import InputError, listing
from guardband._core.labels import cells_named
from guardband._core.types import Array, Ints


def checked_pair(mask: Any, scores: Any, name: str) -> tuple[Array, Array]:
    """Return one image's mask, and its scores as floats."""
    if np.isscalar(mask):
        raise InputError("Give a mask for each of many documents or images, not a single one.")
    mask, scores = as_array(mask, f"The mask of {name}"), as_array(scores, f"The scores of {name}")
    if mask.shape != scores.shape:
        raise InputError(
            f"The mask of {name} has the shape {mask.shape}, but its scores {scores.shape}. Give "
            "one score for each cell, on the same grid and with the axes in the same order."
        )
    if not 1 <= mask.ndim <= 3:
        raise InputError(
            f"The mask of {name} has {mask.ndim} dimensions. Give a mask in 1, 2 or 3 for each "
            "document, image or volume, with no axis for channels."
        )
    if scores.dtype.kind not in "biuf" or np.isnan(scores).any():
        raise InputError(f"The scores of {name} must all be numbers. For 'never', give -inf.")
    if mask.dtype.kind not in "biuf" or (mask.dtype.kind == "f" and (mask != mask.round()).any()):
        raise InputError(
            f"The mask of {name} must hold whole numbers, with 0 outside the regions. Check too "
            "that the masks and the scores are not swapped."
        )
    return mask, scores if scores.dtype.kind == "f" else scores.astype(np.float64)


def numbered(mask: Array, settings: Mapping[str, Any], name: str) -> Ints:
    """Give the cells of each region a number of their own, and all others 0."""
    positive, counted = settings["pos_label"], ~cells_named(mask, settings["ignore"])
    marked = (mask != 0 if positive is None else cells_named(mask, positive)) & counted
    marks = np.unique(mask[marked])
    if len(marks) and marks[0] < 0:
        raise InputError(
            f"The mask of {name} holds {marks[0]:g}. If that marks no region, give it as ignore "
            "(--ignore)."
        )
    if settings["regions"] == "numbered":
        return np.where(marked, mask, 0).astype(np.intp)
    if settings["regions"] is None and len(marks) > 1:
        raise InputError(
            f"The mask of {name} holds {listing(marks, 5)}. If each is one region, give "
            "regions='numbered'. If they are classes, pick one with pos_label (--positive), or "
            "take them all together with regions='connected'."
        )
    if mask.ndim == 1 and settings["ignore"] is not None:  # a span goes on past an ignored token
        regions = np.zeros(len(mask), dtype=np.intp)
        regions[counted] = ndimage.label(marked[counted])[0] if counted.any() else 0
        return regions
    return np.asarray(ndimage.label(marked, np.ones((3,) * mask.ndim))[0])


def region_scores(regions: Ints, scores: Array, overlap: Fraction) -> Array:
    """Return the k-th best score in each region, where k cells make up the overlap."""
    inside = regions > 0
    numbers, values = regions[inside], scores[inside]
    sizes = np.unique(numbers, return_counts=True)[1]
    needed = np.array([max(math.ceil(overlap * size), 1) for size in sizes.tolist()], dtype=np.intp)
    return np.asarray(values[np.lexsort((values, numbers))][sizes.cumsum() - needed])
