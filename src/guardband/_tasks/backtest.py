"""Repeated calibrations on the user's own rows, scored on all of them."""

from collections.abc import Callable, Mapping
from dataclasses import dataclass
from functools import partial
from typing import Any

import numpy as np

from guardband._base import options
from guardband._base.arrays import as_array, same_length
from guardband._base.errors import InputError, percent
from guardband._base.progress import track
from guardband._certificate.model import Certificate
from guardband._tally.batches import Rows
from guardband._tally.bins import tally_of
from guardband._tally.columns import checked_columns
from guardband._tally.requirements import SET_METRICS, Requirement, goals_of
from guardband._tally.sets import Averaging, counts_at, survey
from guardband._tasks.binary import certify
from guardband._tasks.multilabel.entry import certify_multilabel
from guardband.tables._ratio import METRICS


@dataclass(frozen=True)
class Backtest:
    """The metric that each method achieved in each repeat, or None where it gave no threshold."""

    __module__ = "guardband"

    requirement: Requirement
    confidence: float
    n: int
    achieved: Mapping[str, tuple[float | None, ...]]

    def miss_rate(self, method: str) -> float:
        """The share of all repeats in which the method gave a threshold that missed the target."""
        values = self.achieved[options.one_of(method, "method", self.achieved)]
        sign, target = (1 if self.requirement.direction == ">=" else -1), self.requirement.target
        return sum(v is not None and sign * (v - target) < -1e-12 for v in values) / len(values)

    def __str__(self) -> str:
        lines = [
            f"{self.requirement} at {percent(self.confidence)} confidence, calibrated on "
            f"{self.n:,} rows at a time (estimates)",
            f"{'method':<8}{'gave a rule':>13}{'missed':>9}{'mean ' + self.requirement.metric:>20}",
        ]
        for method, values in self.achieved.items():
            given = [value for value in values if value is not None]
            mean = f"{np.mean(given):.3f}" if given else "none"
            shares = f"{len(given) / len(values):>13.0%}{self.miss_rate(method):>9.1%}"
            lines.append(f"{method:<8}{shares}{mean:>20}")
        return "\n".join(lines)


def backtest(
    y_true: Any,
    y_score: Any,
    require: str | Requirement,
    *,
    task: str = "binary",
    n: int | None = None,
    repeats: int = 200,
    confidence: float = 0.9,
    pos_label: Any = None,
    seed: int = 0,
) -> Backtest:
    """See how often the naive threshold, CRC and a certificate miss the target on your own data.

    The rows stand for the population. Each repeat draws ``n`` of them with replacement (by default
    half, up to 2,000), calibrates, and measures the result on all of them. ``task`` is
    ``"binary"`` or ``"multilabel"``, with that task's defaults. CRC takes part only for recall.
    """
    binary = options.one_of(task, "task", ("binary", "multilabel")) == "binary"
    goal, *others = goals_of(require, METRICS if binary else SET_METRICS)
    if others:
        raise InputError("A backtest follows one requirement. Run it once for each.")
    if binary:
        labels, scores = checked_columns(y_true, y_score, pos_label)[:2]
    else:
        options.unused("for sets of labels", pos_label=pos_label)
        labels, scores = as_array(y_true, "y_true"), as_array(y_score, "y_score")
    rows = same_length(y_true=labels, y_score=scores)
    size = options.whole(min(max(rows // 2, 1), 2000) if n is None else n, "n", least=1)
    as_sets = (labels[:, None], scores[:, None]) if binary else (labels, scores)
    task_of: Callable[..., Certificate] = certify if binary else certify_multilabel
    guaranteed = partial(task_of, require=goal.requirement, confidence=confidence)
    is_recall = (goal.requirement.metric, goal.requirement.direction) == ("recall", ">=")
    name = "RCPS" if goal.route == "monotone" else "LTT"
    chosen: dict[str, list[float | None]] = {"naive": [], "CRC": [], name: []}
    rng = np.random.default_rng(options.whole(seed, "seed"))
    repeats = options.whole(repeats, "repeats", least=1)
    for _ in track(range(repeats), "Backtest", lambda _: size, repeats * size):
        drawn = rng.integers(rows, size=size)
        cert = guaranteed(labels[drawn], scores[drawn])
        chosen["naive"].append(cert.naive_threshold)
        chosen[name].append(cert.threshold)
        if is_recall:
            sets, set_scores = (each[drawn] for each in as_sets)
            crc = certify_multilabel(sets, set_scores, goal.requirement, method="crc")
            chosen["CRC"].append(crc.threshold)

    thresholds = np.unique([t for each in chosen.values() for t in each if t is not None])
    if binary:
        bins = tally_of(labels, scores).exact_at(thresholds)
        values = [
            goal.metric.value(cells) for cells in zip(*bins.cells_at(thresholds), strict=True)
        ]
    else:
        batches = Rows(lambda: [as_sets])
        positives, averaging = survey(batches).positives, Averaging("skip", None)
        counts = counts_at(batches, rows, thresholds)
        values = [averaging.value(goal.metric, *each, positives) for each in counts]
    value_at: dict[float | None, float | None] = dict(zip(thresholds.tolist(), values, strict=True))
    achieved = {method: tuple(map(value_at.get, each)) for method, each in chosen.items() if each}
    return Backtest(goal.requirement, float(cert.confidence or confidence), size, achieved)
