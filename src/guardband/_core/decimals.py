"""Short thresholds, which decide alike after scores have passed through text or float32."""

import numpy as np

_LARGEST = float(np.finfo(np.float64).max)


def short_decimal(below: float, top: float) -> float:
    """The shortest decimal in the middle half of (below, top], or ``top`` where none fits.

    Such a threshold decides alike after scores have passed through text or float32. Beside an
    infinite end, it stays near the other.
    """
    if top == np.inf:
        return 0.0 if below == -np.inf else _just_above(below)
    if below == -np.inf:
        return just_below(below, top)
    middle, quarter = below / 2 + top / 2, top / 4 - below / 4
    for digits in range(-1, 17):
        rounded = float(f"{middle:.{digits}e}") if digits >= 0 else 0.0
        if abs(rounded - middle) <= quarter and below < rounded <= top:
            # A float32 array rounds what it is compared with, which must not land on `below`.
            if abs(rounded) < 1e38 and float(np.float32(rounded)) == below:
                continue
            return rounded
    return top


def just_below(below: float, top: float) -> float:
    """``top``, lowered within (below, top] just enough to survive float32 and text."""
    if top == np.inf:
        return short_decimal(below, top)
    if top.is_integer() and abs(top) <= 2**24:
        return top
    return short_decimal(max(below, top - 5e-7 * abs(top), -_LARGEST), top)


def _just_above(below: float) -> float:
    return short_decimal(below, min(below + (abs(below) / 100 or 0.01), _LARGEST))
