"""The scale of the caller's scores. Inside guardband, a higher score is always more positive."""

import operator
from collections.abc import Sequence
from typing import Any, Literal, TypeAlias, TypeVar

import numpy as np

HalfType: TypeAlias = Literal["float16", "bfloat16"]
Scores = TypeVar("Scores")
COMPARISONS = {">=": operator.ge, "<=": operator.le, "<": operator.lt, ">": operator.gt}


def oriented(scores: Scores, lower_is_positive: bool) -> Scores:
    """Convert scores to the internal scale, or back. Subtracting from 0 never gives −0.0."""
    return 0 - scores if lower_is_positive else scores  # type: ignore[operator, return-value]


def half_type(scores: Any) -> HalfType | None:
    """The 16-bit type of an array, tensor or frame, or of the first in a list of them."""
    if isinstance(scores, Sequence) and not isinstance(scores, str | bytes) and len(scores):
        scores = scores[0]
    name = str(getattr(scores, "dtypes", getattr(scores, "dtype", ""))).lower()
    if "bfloat16" in name:
        return "bfloat16"
    return "float16" if "float16" in name else None


def round_up_to(kind: HalfType | None, threshold: float) -> float:
    """Return the least number of a 16-bit type that reaches the threshold.

    No score of that type lies between the two, so the rule is the same. But a tensor rounds
    whatever it is compared with to its own type, and only this number survives that.
    """
    if kind is None:
        return threshold
    bits, least_exponent, most = (11, -24, 65504.0) if kind == "float16" else (8, -133, 3.38e38)
    spacing = 2.0 ** max(int(np.frexp(threshold)[1]) - bits, least_exponent)
    held = float(np.ceil(threshold / spacing) * spacing) + 0.0
    return held if abs(held) <= most else threshold
