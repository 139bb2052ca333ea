"""Every metric as a ratio of cells: the one definition that tables and certificates share."""

import re
from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from fractions import Fraction
from functools import cache
from operator import mul
from typing import Any

import numpy as np

from guardband._core.errors import InputError, show
from guardband._core.types import Floats

CELLS = ("tp", "fp", "fn", "tn")
GAP = "_gap"  # after a metric, it names the highest group's value less the lowest's
_CELL_SUM = r"(tp|fp|fn|tn|\((?:tp|fp|fn|tn)(?:\+(?:tp|fp|fn|tn))*\))"
_F_SCORE = re.compile(r"f((?:[1-9]?\d)(?:\.\d\d?)?)")


@dataclass(frozen=True)
class Ratio:
    """``hits / (hits + misses)``. An F-score has a ``beta``, and in F1 the hits count twice."""

    hits: frozenset[str]
    misses: frozenset[str]
    beta: float = 0

    def counts(self, cells: Sequence[Any]) -> tuple[Any, Any]:
        """Return the hits and the misses among counts of (TP, FP, FN, TN)."""
        return total(self.hits, cells), total(self.misses, cells)

    def of_counts(self, hits: Any, misses: Any) -> Floats:
        """Return the metric of these hits and misses, with NaN where it is undefined."""
        weighted = np.multiply(hits, 2.0 if self.beta == 1 else 1.0)
        with np.errstate(invalid="ignore"):
            return np.asarray(weighted / (weighted + misses))

    def values(self, cells: Sequence[Any]) -> Floats:
        """Return the metric of many tables, with NaN where it is undefined."""
        return self.of_counts(*self.counts(cells))

    def value(self, cells: Sequence[float]) -> float | None:
        """Return the metric of one table, or None where it is undefined."""
        hits, misses = self.counts(cells)
        hits *= 2 if self.beta == 1 else 1
        return float(hits / (hits + misses)) if hits + misses else None

    def share(self, value: Fraction) -> Fraction:
        """Return the unweighted share of hits at which the metric takes this value."""
        return value / (2 - value) if self.beta == 1 else value

    def opposite(self) -> "Ratio":
        """Return the ratio that is the unweighted share of misses."""
        return Ratio(self.misses, self.hits)

    def linear(self, *, is_whole: bool = False) -> "Ratio":
        """Return the same metric, with an F-score's weights all in `counts`.

        Its lighter kind of error weighs 1, or else every weight is a whole number.
        """
        if not self.beta:
            return self
        fn, fp = (Fraction(str(self.beta)) ** 2).as_integer_ratio()
        one = 1 if is_whole else min(fn, fp)
        weights = ((fp + fn) / one, 0, 0, 0), (0, fp / one, fn / one, 0)
        return Linear(self.hits, self.misses, 0, *weights)


@dataclass(frozen=True)
class Linear(Ratio):
    """A ratio in which a row of each cell adds some amount to the hits, and some to the misses."""

    hit_weights: tuple[float, ...] = ()
    miss_weights: tuple[float, ...] = ()
    scale: float = 1.0  # of the metric

    def counts(self, cells: Sequence[Any]) -> tuple[Any, Any]:
        return sum(map(mul, self.hit_weights, cells)), sum(map(mul, self.miss_weights, cells))

    def of_counts(self, hits: Any, misses: Any) -> Floats:
        return self.scale * super().of_counts(hits, misses)

    def value(self, cells: Sequence[float]) -> float | None:
        share = super().value(cells)
        return None if share is None else self.scale * share

    def opposite(self) -> Ratio:
        return Linear(self.misses, self.hits, 0, self.miss_weights, self.hit_weights)


def mean_cost(miss: float, false_alarm: float) -> Linear:
    """Return the mean cost of a row, as a share of the larger cost that is then scaled back."""
    larger_cost = max(miss, false_alarm)
    shares = (0.0, false_alarm / larger_cost, miss / larger_cost, 0.0)
    wrong, right = frozenset({"fp", "fn"}), frozenset({"tp", "tn"})
    return Linear(wrong, right, 0, shares, tuple(1 - share for share in shares), larger_cost)


def f_score(beta: float) -> Ratio:
    """Return TP / (TP + a weighted mean of FP and FN), in which FN weighs β² times as much.

    Only in F1 do they weigh the same, so that plain counts of hits and misses decide it.
    """
    hits, misses = frozenset({"tp"}), frozenset({"fp", "fn"})
    if beta == 1:
        return Ratio(hits, misses, beta)
    fp = 1 / (1 + beta**2)
    return Linear(hits, misses, beta, (1, 0, 0, 0), (0, fp, 1 - fp, 0))


def beta_in(metric: str) -> float:
    """Return the β of a name such as ``f2``, or 0 if it names no F-score."""
    match = _F_SCORE.fullmatch(metric)
    return float(match[1]) if match else 0


def weighs_rows(metric: str) -> bool:
    """Return whether a metric counts even plain rows unequally, so that no binomial test serves."""
    return metric == "cost" or beta_in(metric) not in (0, 1)


def total(names: frozenset[str], cells: Sequence[Any]) -> Any:
    """Return the sum of the named cells."""
    first, *others = _cell_positions(names)
    summed = cells[first]
    for position in others:
        summed = summed + cells[position]
    return summed


@cache
def _cell_positions(names: frozenset[str]) -> tuple[int, ...]:
    return tuple(position for position, name in enumerate(CELLS) if name in names)


def ratio(hits: str, misses: str) -> Ratio:
    """Build a ratio from the names of its cells, separated by spaces."""
    return Ratio(frozenset(hits.split()), frozenset(misses.split()))


METRICS = {
    "precision": ratio("tp", "fp"),
    "recall": ratio("tp", "fn"),
    "specificity": ratio("tn", "fp"),
    "fpr": ratio("fp", "tn"),
    "fnr": ratio("fn", "tp"),
    "npv": ratio("tn", "fn"),
    "accuracy": ratio("tp tn", "fp fn"),
    "f1": f_score(1),
    "iou": ratio("tp", "fp fn"),
    "flagged": ratio("tp fp", "fn tn"),
    "prevalence": ratio("tp fn", "fp tn"),
}
_SYNONYMS = {
    "ppv": "precision",
    "positive_predictive_value": "precision",
    "sensitivity": "recall",
    "tpr": "recall",
    "tnr": "specificity",
    "false_positive_rate": "fpr",
    "false_negative_rate": "fnr",
    "negative_predictive_value": "npv",
    "dice": "f1",
    "f1_score": "f1",
    "jaccard": "iou",
    "share_flagged": "flagged",
    "share_accepted": "accepted",
    "share_reviewed": "reviewed",
}


def canonical(name: str) -> str:
    """Return a metric's usual name, or its formula without spaces."""
    text = name.strip().lower()
    if text.startswith(("units with ", "rows with ")):  # the share that meet a requirement
        return text
    if "/" in text:
        return "".join(text.split())
    text = re.sub(r"[\s-]+", "_", text)
    return f"f{beta:g}" if (beta := beta_in(text)) else _SYNONYMS.get(text, text)


def lookup(name: str, known: Mapping[str, Ratio] = METRICS, others: Sequence[str] = ()) -> Ratio:
    """Return the ratio for a name. A formula is accepted too if ``known`` is `METRICS`.

    Every F-score is known where F1 is. The error for an unknown name also suggests the ``others``.
    """
    text = canonical(name)
    if text in known:
        return known[text]
    if "f1" in known and beta_in(text):
        return f_score(beta_in(text))
    if text.endswith(GAP):
        raise InputError(
            f"{show(name)} is a gap between groups, which only an audit's requirement can limit. "
            f'Fix the rule first, and audit it on fresh rows with groups and "{text} <= 0.05".'
        )
    formula = re.fullmatch(f"{_CELL_SUM}/{_CELL_SUM}", text) if known is METRICS else None
    if formula is None:
        hint = ", or a ratio of cells such as tp/(tp+fp+fn)" if known is METRICS else ""
        names = ", ".join([*known, *others]).replace("f1", "f1 (or f2, f0.5 and so on)")
        raise InputError(f"Unknown metric {show(name)}. Use one of {names}{hint}.")
    numerator, denominator = (part.strip("()").split("+") for part in formula.groups())
    if (
        len(set(numerator)) < len(numerator)
        or len(set(denominator)) < len(denominator)
        or not set(numerator) < set(denominator)
    ):
        raise InputError(
            f"Cannot use {show(name)}. Name each cell once, and let the denominator hold the "
            "numerator's cells and at least one more, as in tp/(tp+fp+fn)."
        )
    return Ratio(frozenset(numerator), frozenset(denominator) - frozenset(numerator))
