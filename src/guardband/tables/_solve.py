"""Recovering a table from its metrics, in exact arithmetic."""

import math
from fractions import Fraction
from typing import TypeAlias

from guardband._core import validate
from guardband._core.errors import InputError
from guardband.tables._table import Table

Share: TypeAlias = float | Fraction | str

# How far below its minimum an accuracy may lie and still count as on it: 2/3 is not a double.
_TOLERANCE = Fraction(1, 10**14)


class NoSingleTableError(InputError):
    """An error for well-formed metrics that fit no table or, if ``many`` is set, several."""

    def __init__(self, message: str, many: bool = False) -> None:
        super().__init__(message)
        self.many = many


def shares(**values: Share) -> list[Fraction]:
    """Check that each named value is from 0 to 1, and return them as exact fractions."""
    return [validate.share(value, name, closed=True) for name, value in values.items()]


def jaccard(p: Fraction, r: Fraction) -> Fraction:
    """Return the Jaccard index of a table with precision p and recall r."""
    return p * r / (p + r * (1 - p)) if p and r else Fraction(0)


def min_accuracy(*, precision: Share, recall: Share) -> float:
    """Return the lowest accuracy of any table with this precision and recall: its Jaccard index."""
    return float(jaccard(*shares(precision=precision, recall=recall)))


def from_metrics(*, precision: Share, recall: Share, accuracy: Share) -> Table:
    """Return the table, summing to 1, that has exactly these metrics.

    Raises an `InputError` that explains when there is none, or more than one.

    >>> from_metrics(precision=0.8, recall="8/9", accuracy=0.85)
    Table(tp=0.4, fp=0.1, fn=0.05, tn=0.45)
    """
    p, r, a = shares(precision=precision, recall=recall, accuracy=accuracy)
    if p == r == a == 1:
        raise NoSingleTableError(
            "Many tables fit: (TP, FP, FN, TN) = (t, 0, 0, 1 − t) for any 0 < t ≤ 1. "
            "The prevalence t would settle it.",
            many=True,
        )
    if a == 1 or p == r == 1:
        raise NoSingleTableError(
            "No table fits: accuracy is 1 exactly when precision and recall are both 1."
        )
    if p == r == 0:
        raise NoSingleTableError(
            f"Many tables fit: (TP, FP, FN, TN) = (0, t, {float(1 - a):g} − t, {float(a):g}) "
            f"for any 0 < t < {float(1 - a):g}. The prevalence would settle it.",
            many=True,
        )
    if p == 0 or r == 0:
        raise NoSingleTableError(
            "No table fits: with no true positive, precision and recall are both 0."
        )
    lowest = jaccard(p, r)
    if a < lowest * (1 - _TOLERANCE):
        raise NoSingleTableError(
            f"No table fits: with precision {float(p):.10g} and recall {float(r):.10g} the lowest "
            f"possible accuracy is {float(lowest):.10g}, and {float(a):.10g} is below it."
        )
    a = max(a, lowest)
    k = (1 - a) / (p * (1 - r) + r * (1 - p))
    return Table(*map(float, (k * p * r, k * r * (1 - p), k * p * (1 - r), a - k * p * r)))


def from_rates(*, recall: Share, fpr: Share, prevalence: Share) -> Table:
    """Return the table of a rule with this recall and false-positive rate, at this prevalence.

    >>> round(from_rates(recall=0.9, fpr=0.05, prevalence=0.01).precision, 3)
    0.154
    """
    r, f, share = shares(recall=recall, fpr=fpr, prevalence=prevalence)
    return Table(*map(float, (share * r, (1 - share) * f, share * (1 - r), (1 - share) * (1 - f))))


def feasible_probability(accuracy: Share | None = None) -> float:
    """Return the chance that a uniform precision and recall admit a table of this accuracy.

    With no argument the accuracy is uniform too, and the chance is 4 − π²/3.

    >>> round(feasible_probability(0.5), 4), round(feasible_probability(), 4)
    (0.8207, 0.7101)
    """
    if accuracy is None:
        return 4 - math.pi**2 / 3
    a = float(*shares(accuracy=accuracy))
    return 2 * a / (1 + a) - 2 * a * a * math.log(a) / (1 + a) ** 2 if a else 0.0
