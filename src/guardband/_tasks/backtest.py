"""Repeated calibrations on the user's own rows, scored on all of them."""

from collections.abc import Mapping
from dataclasses import dataclass, replace
from typing import Any

import numpy as np

from guardband._base import options
from guardband._base.arrays import as_array, as_numbers, same_length
from guardband._base.errors import InputError, percent
from guardband._base.progress import track
from guardband._base.types import Array, Floats
from guardband._data.batches import Rows
from guardband._data.bins import tally_of
from guardband._data.columns import Columns, checked_columns
from guardband._data.design import RandomRows, RowMean, Weighted
from guardband._data.requirements import SET_METRICS, Goal, Requirement, goals_of, objective_of
from guardband._data.set_losses import SetLosses
from guardband._data.sets import SetCounter, Survey, survey
from guardband._data.weighed_evidence import weighed
from guardband._data.weighing import Weighing
from guardband._explain import counts as explain_counts
from guardband._explain import sets as explain_sets
from guardband._explain import weighed as explain_weighed
from guardband._routes import choice
from guardband._routes.question import Question
from guardband._tasks import multilabel
from guardband._tasks.binary import question_of
from guardband._tasks.declared import Declared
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
        sign = 1 if self.requirement.direction == ">=" else -1
        target = self.requirement.target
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
    sampled: str | None = None,
    prevalence: Any = None,
    weights: Any = None,
    units: Any = None,
    cap: float | None = None,
    lower_is_positive: bool = False,
    seed: int = 0,
) -> Backtest:
    """See how often the naive threshold, CRC and a certificate miss the target on your own data.

    The rows stand for the population. Each repeat draws ``n`` of them with replacement (by default
    half, up to 2,000), calibrates, and measures the result on all of them. ``task`` is
    ``"binary"`` or ``"multilabel"``, with that task's defaults. CRC takes part only for recall.

    With the design options of `certify`, rows are drawn as yours were: by class for a prevalence,
    and ``n`` whole units at a time. Results are weighted, and ``"ignored"`` shows a certificate
    that ignores the design.

    Returns
    -------
    Backtest
        What each method ``achieved``. Print it, or draw it with `guardband.plots.backtest`.

    References
    ----------
    "Seeing it on your own data" in docs/guarantees.md.
    """
    binary = options.one_of(task, "task", ("binary", "multilabel")) == "binary"
    goal, *others = goals_of(require, METRICS if binary else SET_METRICS)
    if others:
        raise InputError("A backtest follows one requirement. Run it once for each.")
    declared = Declared(
        sampled=sampled, prevalence=prevalence, weights=weights, units=units, cap=cap
    )
    if isinstance(design := declared.design(), Weighted):
        if not binary:
            raise InputError("The design options are for one score a row. Use task='binary'.")
        lower = options.flag(lower_is_positive, "lower_is_positive")
        question = question_of(
            require, confidence, None, 0, 1, None, design.for_group(None), None, lower
        )
        columns = checked_columns(
            y_true,
            y_score,
            pos_label,
            None,
            weights,
            units,
            sampled=sampled is not None,
            lower_is_positive=lower,
        )
        rng = np.random.default_rng(options.whole(seed, "seed"))
        return _under_design(columns, question, n, options.whole(repeats, "repeats", least=1), rng)
    if binary:
        columns = checked_columns(y_true, y_score, pos_label)
        labels, scores = columns.labels, columns.scores
    else:
        options.unused("for sets of labels", pos_label=pos_label)
        labels = as_array(y_true, "y_true")
        scores = as_array(y_score, "y_score")
        if scores.ndim < 2:
            raise InputError("y_score has one score a row. Use task='binary'.")
    if options.flag(lower_is_positive, "lower_is_positive"):
        scores = 0 - as_numbers(scores, "y_score")
    rows = same_length(y_true=labels, y_score=scores)
    size = options.whole(min(max(rows // 2, 1), 2000) if n is None else n, "n", least=1)
    delta = options.delta_of(confidence)
    is_recall = (goal.requirement.metric, goal.requirement.direction) == ("recall", ">=")
    name = "RCPS" if goal.monotone else "LTT"
    chosen: dict[str, list[float | None]] = {"naive": [], "CRC": [], name: []}
    rng = np.random.default_rng(options.whole(seed, "seed"))
    repeats = options.whole(repeats, "repeats", least=1)
    calibrate = _on_scores if binary else _on_sets
    for _ in track(range(repeats), "Backtest", lambda _: size, repeats * size):
        drawn = rng.integers(rows, size=size)
        naive, certified = calibrate(labels[drawn], scores[drawn], goal, delta)
        chosen["naive"].append(naive)
        chosen[name].append(certified)
        if is_recall:
            chosen["CRC"].append(_by_crc(labels[drawn], scores[drawn], goal))

    thresholds = np.unique([t for each in chosen.values() for t in each if t is not None])
    values = _achieved(labels, scores, goal, thresholds)
    value_at: dict[float | None, float | None] = dict(zip(thresholds.tolist(), values, strict=True))
    achieved = {method: tuple(map(value_at.get, each)) for method, each in chosen.items() if each}
    return Backtest(goal.requirement, options.confidence_of(delta), size, achieved)


def _under_design(
    columns: Columns, question: Question, n: int | None, repeats: int, rng: np.random.Generator
) -> Backtest:
    if question.lower_is_positive:
        columns = replace(columns, scores=0 - columns.scores)
    (goal,) = question.goals
    weighing = question.weighing or Weighing()
    whole = weighed(columns.tally().exact_everywhere(), weighing)
    size = options.whole(min(max(whole.units // 2, 1), 2000) if n is None else n, "n", least=1)
    ignoring = replace(question, goals=goals_of(goal.requirement), design=RandomRows())
    name = "RCPS" if goal.monotone else "LTT"
    achieved: dict[str, list[float | None]] = {"naive": [], "ignored": [], name: []}
    for _ in track(range(repeats), "Backtest", lambda _: size, repeats * size):
        drawn = _drawn(columns, weighing, size, rng)
        result = question.test(drawn.tally())
        units = result.units or weighed(result.tally.exact_everywhere(), weighing)
        thresholds = {
            "naive": explain_weighed.naive(units, question.goals, question.objective),
            "ignored": ignoring.test(tally_of(drawn.labels, drawn.scores)).chosen,
            name: result.chosen,
        }
        for method, threshold in thresholds.items():
            values = explain_weighed.estimates(whole, threshold, {"metric": goal.metric})
            achieved[method].append(values.get("metric"))
    each = {method: tuple(values) for method, values in achieved.items()}
    return Backtest(goal.requirement, question.budget.confidence, size, each)


def _drawn(columns: Columns, weighing: Weighing, size: int, rng: np.random.Generator) -> Columns:
    """With replacement: units whole, each class at its own size, or else rows."""
    if columns.units is not None:
        order = np.argsort(columns.units, kind="stable")
        sizes = np.bincount(columns.units)
        chosen = rng.choice(np.flatnonzero(sizes), size)
        unit = np.repeat(np.arange(size), sizes[chosen])
        within = np.arange(len(unit)) - (sizes[chosen].cumsum() - sizes[chosen])[unit]
        rows = order[(sizes.cumsum() - sizes)[chosen][unit] + within]
        return replace(columns.take(rows), units=unit)
    if weighing.prevalence is None:
        return columns.take(rng.integers(len(columns.labels), size=size))
    cases = round(size * float(columns.labels.mean()))
    classes = ((columns.labels, cases), (~columns.labels, size - cases))
    return columns.take(np.concatenate([rng.choice(np.flatnonzero(own), k) for own, k in classes]))


def _on_scores(
    labels: Array, scores: Array, goal: Goal, delta: float
) -> tuple[float | None, float | None]:
    """The naive threshold and the certified one, as `certify` finds them by default."""
    question = Question([goal], choice.Budget(delta), objective_of(None, goal, METRICS), seed=0)
    result = question.test(tally_of(labels, scores))
    _, naive = explain_counts.naive(result.tally, question.goals, question.objective)
    return naive, result.chosen


def _on_sets(
    labels: Array, scores: Array, goal: Goal, delta: float
) -> tuple[float | None, float | None]:
    """The same for `certify_multilabel`."""
    name = multilabel.method_for((goal,), None)
    method = choice.for_losses(name, options.confidence_of(delta), None, seed=0)
    asked = multilabel.Asked((goal,), method, None, objective_of(None, goal, SET_METRICS), None)
    units, method = asked.prepared(_as_sets(labels, scores), RowMean())
    result = method.run(units, None)
    return explain_sets.naive(units, result), result.chosen


def _by_crc(labels: Array, scores: Array, goal: Goal) -> float | None:
    units = SetLosses.of(_as_sets(labels, scores), RowMean(), [goal])
    threshold: float | None = choice.for_losses("crc", None, None, seed=0).run(units, None).chosen
    return threshold


def _achieved(labels: Array, scores: Array, goal: Goal, thresholds: Floats) -> list[float | None]:
    """The metric on all the rows, at each threshold."""
    if scores.ndim == 1:
        cells = tally_of(labels, scores).exact_at(thresholds).bins.cells_at(thresholds)
        return [goal.metric.value(table) for table in zip(*cells, strict=True)]
    counts = SetCounter.of(_as_sets(labels, scores)).at(thresholds)
    return [RowMean().value(goal.metric, each) for each in counts]


def _as_sets(labels: Array, scores: Array) -> Survey:
    """One score a row is a set with room for one label."""
    if scores.ndim == 1:
        labels, scores = labels[:, None], scores[:, None]
    return survey(Rows(lambda: [(labels, scores)]))
