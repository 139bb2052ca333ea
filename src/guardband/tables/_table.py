"""The 2×2 table."""

import math
import numbers
from collections.abc import Iterator
from dataclasses import dataclass
from typing import Any

import numpy as np

from guardband._core import validate
from guardband._core.arrays import same_length
from guardband._core.errors import InputError, show
from guardband._core.labels import as_labels
from guardband._core.metrics import CELLS, lookup


def _metric_property(name: str, definition: str) -> property:
    return property(lambda table: table.metric(name), doc=f"{definition}, or None if undefined.")


@dataclass(frozen=True)
class Table:
    """Counts or shares of true and false positives and negatives. It unpacks in that order.

    A metric whose denominator is zero is undefined, and reads as None.

    >>> table = Table(tp=40, fp=10, fn=5, tn=45)
    >>> table.precision, table.accuracy
    (0.8, 0.85)
    >>> print(Table(0, 0, 5, 45).precision)
    None
    """

    __module__ = "guardband.tables"

    tp: int | float
    fp: int | float
    fn: int | float
    tn: int | float

    def __post_init__(self) -> None:
        for name, cell in zip(CELLS, self, strict=True):
            if type(cell) is int and cell >= 0:  # a fast path
                continue
            if not isinstance(cell, numbers.Real) or not 0 <= cell < math.inf:
                raise InputError(f"{name} must be a finite number from 0 up, not {show(cell)}.")
            number = int(cell) if isinstance(cell, numbers.Integral) else float(cell)
            object.__setattr__(self, name, number)

    def __iter__(self) -> Iterator[float]:
        return iter((self.tp, self.fp, self.fn, self.tn))

    precision = _metric_property("precision", "TP / (TP + FP)")
    recall = _metric_property("recall", "TP / (TP + FN)")
    specificity = _metric_property("specificity", "TN / (TN + FP)")
    fpr = _metric_property("fpr", "FP / (TN + FP)")
    npv = _metric_property("npv", "TN / (TN + FN)")
    accuracy = _metric_property("accuracy", "(TP + TN) / total")
    f1 = _metric_property("f1", "2 TP / (2 TP + FP + FN)")
    flagged = _metric_property("flagged", "(TP + FP) / total")
    prevalence = _metric_property("prevalence", "(TP + FN) / total")

    @property
    def total(self) -> float:
        return sum(self)

    def metric(self, name: str) -> float | None:
        """Return any metric that `certify` takes, by name or as a formula like ``"tp/(tp+fn)"``."""
        return lookup(name).value(tuple(self))

    def normalized(self) -> "Table":
        """Return the same table with cells that sum to 1."""
        if not self.total:
            raise InputError("An empty table cannot be normalised. Give it at least one row.")
        return Table(*(cell / self.total for cell in self))

    def posterior(self, prior: float = 1.0) -> tuple[float, ...]:
        """Return the Dirichlet parameters after these counts, to pass as ``dirichlet=``.

        What follows from them is Bayesian: it depends on the prior, and is not a certificate.
        """
        return tuple(cell + validate.positive(prior, "prior") for cell in self)


def from_labels(y_true: Any, y_pred: Any, *, pos_label: Any = None) -> Table:
    """Count the table of labels against predictions.

    >>> from_labels([1, 1, 0, 0], [1, 0, 0, 0])
    Table(tp=1, fp=0, fn=1, tn=2)
    """
    actual, _ = as_labels(y_true, pos_label)
    predicted, _ = as_labels(y_pred, pos_label, "y_pred", complete=False)
    same_length(y_true=actual, y_pred=predicted)
    tn, fp, fn, tp = np.bincount(2 * actual + predicted, minlength=4).tolist()
    return Table(tp, fp, fn, tn)
