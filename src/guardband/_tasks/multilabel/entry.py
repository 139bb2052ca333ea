"""The choice of route for sets of labels and masks."""

from contextlib import ExitStack
from dataclasses import dataclass, replace
from typing import Any

import numpy as np

from guardband._base import options
from guardband._base.errors import InputError
from guardband._base.labels import plain
from guardband._base.types import Scalar
from guardband._certificate.model import Certificate, whole_of
from guardband._engines.array_files import open_pair
from guardband._stats.fwer import Procedure
from guardband._tally.batches import Batch, Rows, rows_of
from guardband._tally.bins import tally_of
from guardband._tally.columns import MOST_GROUPS
from guardband._tally.requirements import SET_METRICS, Goal, Require, goals_of, objective_of
from guardband._tally.sets import AVERAGES, EMPTIES, Averaging, Survey, survey
from guardband._tasks import arguments, risk_control
from guardband._tasks.multilabel import candidates, recall
from guardband._tasks.multilabel.problem import Outcome, Problem
from guardband._tasks.search.routes import Grid
from guardband._tasks.search.writeup import Question, points_for
from guardband.tables._ratio import METRICS


def certify_multilabel(
    y_true: Any,
    y_score: Any = None,
    require: Require = (),
    *,
    confidence: float | None = None,
    method: str | None = None,
    bound: str | None = None,
    average: str = "row",
    empty: str | None = None,
    cap: int | None = None,
    ignore: float | None = None,
    maximize: str | None = None,
    thresholds: Any = None,
    fwer: str | None = None,
    starts: Any = None,
    seed: int = 0,
    model: str | None = None,
) -> Certificate:
    """Find a threshold for sets of labels or for masks. Rows or images are the independent units.

    Parameters
    ----------
    y_true, y_score
        Rows × labels, or images × any pixel shape; or one class a row with rows × classes scores.
        Each may be an array, frame, sparse matrix, memory map or Dask array, a collection with one
        array a row, or the path of an NPY file or a folder of files. Or leave out ``y_score`` and
        pass an iterable of ``(y_true, y_score)`` batches, each with its rows on the first axis.
    require
        Floors on ``recall``, ``precision``, ``f1`` (Dice) or ``iou``.
    method, bound, confidence
        ``"rcps"`` (Bates et al., 2021), the default for recall alone; ``"crc"`` (Angelopoulos et
        al., 2022), for recall on average, with no confidence level; or ``"ltt"`` (Angelopoulos et
        al., 2021) for anything. The confidence is 0.9 by default, and the bound ``"wsr"``, or the
        exact binomial where a loss can only be 0 or 1.
    average
        ``"row"`` averages each row's metric, ``"pooled"`` counts all labels together, and
        ``"label"`` gives each label its own threshold.
    empty
        What a row counts as when its metric is undefined: ``"skip"`` (the default), ``"perfect"``
        or ``"zero"``.
    cap
        When pooled, the most labels that any row, seen or not, can add to the metric's
        denominator. It is the label count by default; a smaller true cap gives more power.
    ignore
        The value in ``y_true`` that marks an unlabelled cell.
    maximize, thresholds, fwer, starts, seed, model
        As for `certify`.

    Examples
    --------
    >>> labels = np.tile([1, 1, 0], (100, 1))
    >>> cert = certify_multilabel(labels, np.tile([9, 5, 2], (100, 1)), "recall >= 0.9")
    >>> cert.predict([[7, 1, 5]]).tolist()
    [[True, False, True]]
    """
    goals = goals_of(require, SET_METRICS)
    method = _method_for(goals, method)
    risk_control.level_and_bound(method, confidence, bound)
    if options.one_of(average, "average", AVERAGES) != "row":
        options.unused("unless average is 'row'", empty=empty)
    if average != "pooled":
        options.unused("unless average is 'pooled'", cap=cap)
    if method != "ltt":
        options.unused(f"with {method.upper()}", maximize=maximize, fwer=fwer, starts=starts)
    if thresholds is None:
        options.unused("without thresholds", fwer=fwer, starts=starts)
    asked = _Asked(
        goals=goals,
        method=method,
        confidence=confidence,
        bound=bound,
        empty=options.one_of(empty or "skip", "empty", EMPTIES),
        maximize=objective_of(maximize, goals[0], SET_METRICS)[0],
        grid=None if thresholds is None else _grid(thresholds, method, fwer, starts),
        seed=options.whole(seed, "seed"),
    )
    settings: dict[str, Scalar | None] = {"average": average}
    if ignore is not None:
        settings["ignore"] = plain(ignore)
    model = options.model_name(model)
    with ExitStack() as stack:
        rows = rows_of(*open_pair(y_true, y_score), ignore, stack)
        seen = survey(rows)
        if average == "label":
            return _per_label(asked, rows, seen, settings, model)
        most = None
        if average == "pooled":
            most = settings["row_size"] = _row_size(seen, goals, cap)
            settings["cap"] = None if cap is None else most
        else:
            settings["empty"] = asked.empty
        binary = rows.one_class_a_row and most is None and _is_recall(goals)
        return asked.answer(rows, seen, most, binary, settings, classes=rows.names, model=model)


@dataclass(frozen=True)
class _Asked:
    goals: tuple[Goal, ...]
    method: str
    confidence: float | None
    bound: str | None
    empty: str
    maximize: str
    grid: Grid | None
    seed: int

    def answer(
        self,
        batches: Any,
        seen: Survey,
        most: int | None,
        binary: bool,
        settings: Any,
        **fields: Any,
    ) -> Certificate:
        """One threshold for all the cells. ``binary`` says that a loss can only be 0 or 1."""
        if self.bound == "binomial" and not (binary or (seen.widths == {1} and most is None)):
            raise InputError(
                "The binomial bound needs a loss that can only be 0 or 1, as recall is with one "
                "class a row. Use bound='wsr'."
            )
        delta, bound = risk_control.level_and_bound(
            self.method, self.confidence, self.bound, binary=binary
        )
        averaging = Averaging(self.empty, most)
        problem = Problem(
            batches, seen, self.goals, averaging, self.method, bound, delta, self.seed
        )
        settings = {**settings, "bound": bound}
        if self.method == "ltt":
            name = self.grid.procedure.name if self.grid else "pilot"
            settings |= {"fwer": name, "maximize": self.maximize}
        return problem.certificate(self._solve(problem), settings=settings, **fields)

    def _solve(self, problem: Problem) -> Outcome:
        objective = SET_METRICS[self.maximize]
        if self.grid is None:
            ltt = self.method == "ltt"
            return candidates.with_pilot(problem, objective) if ltt else recall.solve(problem)
        useful = objective if self.method == "ltt" else None
        return candidates.on_grid(problem, self.grid.thresholds, self.grid.procedure, useful)


def _method_for(goals: tuple[Goal, ...], method: str | None) -> str:
    if any(goal.requirement.direction == "<=" for goal in goals):
        raise InputError('Requirements on sets are floors. Write one such as "recall >= 0.9".')
    if method is None:
        return "rcps" if _is_recall(goals) else "ltt"
    if options.one_of(method, "method", risk_control.METHODS) != "ltt" and not _is_recall(goals):
        raise InputError(
            f"{method.upper()} needs one monotone loss, and only recall is. Use method='ltt'."
        )
    return method


def _is_recall(goals: tuple[Goal, ...]) -> bool:
    return [goal.requirement.metric for goal in goals] == ["recall"]


def _grid(thresholds: Any, method: str, fwer: str | None, starts: Any) -> Grid:
    values = arguments.thresholds_of(thresholds)
    if method != "ltt":
        return Grid(np.unique(values), Procedure("fixed_sequence"))
    return Grid(values, arguments.procedure_of(fwer, starts, len(values)))


def _row_size(seen: Survey, goals: tuple[Goal, ...], cap: int | None) -> int:
    """M. It is never read off the rows, as a larger row might simply not have been drawn."""
    if cap is None:
        if len(seen.widths) > 1:
            raise InputError(
                "Rows differ in size, so pooling needs a cap: the most labels or pixels that any "
                "row, seen or not, can have."
            )
        return min(seen.widths)
    cap = options.whole(cap, "cap", least=1, most=2**31 - 1)
    if seen.positives.max() > cap and any("fn" in goal.tested.misses for goal in goals):
        row = int(seen.positives.argmax())
        raise InputError(f"Row {row} has {seen.positives[row]:,} labels. Raise the cap of {cap:,}.")
    return cap


def _per_label(
    asked: _Asked, rows: Rows, seen: Survey, settings: dict[str, Scalar | None], model: str | None
) -> Certificate:
    """Each label is a binary problem of its own, with an equal share of δ."""
    width = max(seen.widths)
    if not rows.flat or len(seen.widths) > 1 or width > MOST_GROUPS:
        raise InputError(f"average='label' needs rows × labels, with up to {MOST_GROUPS:,} labels.")
    delta, _ = risk_control.level_and_bound(asked.method, asked.confidence, asked.bound)
    crc = asked.method == "crc"
    each = replace(asked, confidence=None if crc else options.confidence_of(delta / width))
    if asked.bound not in (None, "binomial") and any(g.metric != g.tested for g in asked.goals):
        raise InputError("F1 for each label takes the exact binomial test. Leave the bound out.")
    maximize = "specificity" if asked.maximize == "precision" else asked.maximize
    question = Question(
        asked.goals, delta / width, maximize, METRICS[maximize], asked.seed, asked.grid
    )
    question = replace(question, points=points_for(width))
    names, parts = rows.names or tuple(range(width)), []
    for name, (labels, scores) in zip(names, rows.columns(seen.rows, width), strict=True):
        if not len(labels):
            raise InputError(f"Every cell of the label {name!r} is ignored. Leave its column out.")
        if crc or asked.bound not in (None, "binomial"):
            column = [Batch(0, labels[:, None], scores[:, None])]
            parts.append(each.answer(column, survey(column), None, True, {}, name=name))
        else:
            parts.append(question.answer(tally_of(labels, scores), name=name))
    return whole_of(
        parts,
        "label",
        task="multilabel",
        requirements=parts[0].requirements,
        confidence=None if crc else options.confidence_of(delta),
        settings=settings | {"bound": asked.bound},
        counts=seen.counts,
        fingerprint=seen.fingerprint,
        classes=names,
        model=model,
    )
