"""Sets of labels and segmentation masks."""

from collections.abc import Sequence
from contextlib import ExitStack
from dataclasses import dataclass, replace
from typing import Any

import numpy as np

from guardband._base import options
from guardband._base.errors import InputError
from guardband._base.labels import plain
from guardband._base.types import Scalar
from guardband._certificate.rules import ByColumn, SetThreshold, Threshold
from guardband._certificate.vocabulary import IMAGE_TERMS
from guardband._data.batches import Batch
from guardband._data.bins import tally_of
from guardband._data.columns import MOST_GROUPS
from guardband._data.design import AVERAGES, EMPTIES, EachLabel, Pooled, RowMean
from guardband._data.requirements import (
    SET_METRICS,
    Goal,
    Objective,
    Require,
    goals_of,
    objective_of,
)
from guardband._data.scale import HalfType
from guardband._data.set_losses import SetLosses
from guardband._data.sets import Survey, survey
from guardband._data.sources import rows_of
from guardband._engines.array_files import file_names, open_pair
from guardband._explain import cautions, loss_reasons
from guardband._explain import sets as explain
from guardband._result import Certificate, whole_of
from guardband._routes import choice
from guardband._routes.learn_then_test import Grid
from guardband._routes.question import Question
from guardband._stats.fwer import FIXED_SEQUENCE
from guardband._tasks import arguments
from guardband._tasks.writeup import Writeup, announced, terms_of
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
    lower_is_positive: bool = False,
    attempts: int = 1,
    seed: int = 0,
    model: str | None = None,
) -> Certificate:
    """Find a threshold for sets of labels or for masks. Rows or images are the independent units.

    Parameters
    ----------
    y_true, y_score
        Rows × labels, or images × any pixel shape; or one class index for each row or pixel, with
        the scores for the classes along the second axis.
        Each may be an array, frame, sparse matrix, memory map or Dask array, a collection with one
        array a row, or the path of an NPY file or a folder of files. Or leave out ``y_score`` and
        pass an iterable of ``(y_true, y_score)`` batches, each with its rows on the first axis.
    require
        Floors on ``recall``, ``precision``, ``f1`` (Dice) or ``iou``.
    method, bound, confidence
        ``"rcps"``, the default for recall alone; ``"crc"``, for recall on average, with no
        confidence level; or ``"ltt"`` for anything. The confidence is 0.9 by default, and the
        bound ``"dirichlet"``, or the exact binomial where a loss can only be 0 or 1.
        `guardband.bounds` describes the bounds.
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
    maximize, thresholds, fwer, starts, lower_is_positive, attempts, seed, model
        As for `certify`.

    Returns
    -------
    Certificate
        Whose ``predict`` gives the set of labels or the mask, or else with the ``reason``.

    References
    ----------
    Bates, Angelopoulos, Lei, Malik and Jordan (2021), "Distribution-Free, Risk-Controlling
    Prediction Sets", arXiv:2101.02703. Angelopoulos, Bates, Fisch, Lei and Schuster (2022),
    "Conformal Risk Control", arXiv:2208.02814. Angelopoulos, Bates, Candès, Jordan and Lei (2021),
    "Learn then Test", arXiv:2110.01052.

    Examples
    --------
    >>> labels = np.tile([1, 1, 0], (100, 1))
    >>> cert = certify_multilabel(labels, np.tile([9, 5, 2], (100, 1)), "recall >= 0.9")
    >>> cert.predict([[7, 1, 5]]).tolist()
    [[True, False, True]]
    """
    goals = goals_of(require, SET_METRICS)
    method = method_for(goals, method)
    if options.one_of(average, "average", AVERAGES) != "row":
        options.unused("unless average is 'row'", empty=empty)
    if average != "pooled":
        options.unused("unless average is 'pooled'", cap=cap)
    if method != "ltt":
        options.unused(f"with {method.upper()}", maximize=maximize, fwer=fwer, starts=starts)
    if thresholds is None:
        options.unused("without thresholds", fwer=fwer, starts=starts)
    empty = options.one_of(empty or "skip", "empty", EMPTIES)
    lower = options.flag(lower_is_positive, "lower_is_positive")
    asked = Asked(
        goals=goals,
        method=choice.for_losses(method, confidence, bound, options.whole(seed, "seed"), attempts),
        named_bound=bound,
        objective=objective_of(maximize, goals[0], SET_METRICS),
        grid=None if thresholds is None else _grid(thresholds, method, fwer, starts, lower),
        lower_is_positive=lower,
    )
    ignored = None if ignore is None else plain(ignore)
    settings: dict[str, Scalar | None] = {"average": average}
    if ignore is not None:
        settings["ignore"] = ignored
    model = options.model_name(model)
    with ExitStack() as stack:
        y_true, y_score = open_pair(y_true, y_score)
        rows = rows_of(y_true, y_score, ignore, stack)
        seen = survey(replace(rows, lower_is_positive=lower))
        asked = replace(asked, half_type=rows.half_type)
        if average == "label":
            whole = _per_label(asked, seen, rows.names, EachLabel(ignore=ignored), settings, model)
            return announced(whole)
        design: RowMean | Pooled
        if average == "pooled":
            design = Pooled(most=_row_size(seen, goals, cap), ignore=ignored)
            settings |= {"row_size": design.most, "cap": None if cap is None else design.most}
        else:
            design = RowMean(empty=empty, ignore=ignored)
            settings["empty"] = empty
        return announced(
            asked.certificate(seen, design, settings, rows.names, file_names(y_true), model=model)
        )


@dataclass(frozen=True)
class Asked:
    """Everything that is fixed before the rows are seen."""

    goals: tuple[Goal, ...]
    method: choice.LossMethod
    named_bound: str | None
    objective: Objective
    grid: Grid | None
    lower_is_positive: bool = False
    half_type: HalfType | None = None

    def prepared(
        self, seen: Survey, design: RowMean | Pooled
    ) -> tuple[SetLosses, choice.LossMethod]:
        """The rows as losses, and the method with the bound that suits their type."""
        method, by_row = self.method, isinstance(design, RowMean)
        zero_one = by_row and seen.one_class_a_row and _is_recall(self.goals)
        if self.named_bound == "binomial" and not (zero_one or (by_row and seen.widths == {1})):
            raise InputError(
                "The binomial bound needs a loss that can only be 0 or 1, as recall is with one "
                "class a row. Use bound='dirichlet'."
            )
        if zero_one and self.named_bound is None:
            method = method.for_zero_one_losses()
        objective = self.objective if method.name == "ltt" else None
        return SetLosses.of(seen, design, self.goals, objective), method

    def certificate(
        self,
        seen: Survey,
        design: RowMean | Pooled,
        settings: dict[str, Scalar | None],
        classes: tuple[Scalar, ...] = (),
        images: Sequence[str] = (),
        **fields: Any,
    ) -> Certificate:
        """One threshold for all the cells."""
        units, method = self.prepared(seen, design)
        result = method.run(units, self.grid)

        settings = {**settings, "bound": method.bound}
        if method.name == "ltt":
            fwer = "pilot" if self.grid is None else self.grid.procedure.name
            settings |= {"fwer": fwer, "maximize": self.objective.name}
        if self.grid is not None:
            fields["candidates"] = tuple(result.candidates[result.certified].tolist())
        terms = terms_of(self.goals) | (IMAGE_TERMS if seen.has_images else {})
        notes = explain.notes(units, result)
        naive, curve = explain.naive_and_curve(units, method, result)
        if result.chosen is None:
            fields["cause"], fields["reason"] = loss_reasons.for_sets(
                units, method, result, terms.get("row", "row")
            )
        marked = [threshold for threshold in (result.chosen, naive) if threshold is not None]
        counts_at = dict(zip(marked, units.counts(np.array(marked)), strict=True))
        counts = seen.counts | {"set_aside": result.set_aside}
        if result.chosen is not None:
            chosen = counts_at[result.chosen]
            counts["rows_without_prediction"] = int(np.count_nonzero(chosen.predicted == 0))
            fields["table"] = explain.table_of(units, chosen)
            fields["estimates"] = explain.estimates(units, chosen)
            fields["warnings"] = tuple(filter(None, [cautions.of_sets(fields["table"])]))
            if seen.has_images:
                fields["spread"] = explain.spread(self.goals[0].requirement.metric, chosen, images)
        if naive is not None:
            fields["naive_estimates"] = explain.estimates(units, counts_at[naive])
        if not seen.has_images:  # for masks, a pass that sorts every pixel would cost too much
            fields["profile"] = explain.profile(seen, curve, marked)
        rule = SetThreshold(classes=classes, lower_is_positive=self.lower_is_positive)
        return Writeup(rule, settings, self.half_type, "multilabel").certificate(
            threshold=result.chosen,
            requirements=tuple(goal.requirement for goal in self.goals),
            confidence=method.confidence,
            attempts=method.attempts,
            terms=terms,
            design=design,
            method=method.name,
            seed=method.seed,
            settings=settings,
            counts=counts,
            score_range=seen.score_range,
            fingerprint=seen.fingerprint,
            classes=classes,
            naive_threshold=naive,
            notes=notes,
            curve=curve,
            **fields,
        )


def method_for(goals: tuple[Goal, ...], method: str | None) -> str:
    if any(goal.requirement.direction == "<=" for goal in goals):
        raise InputError('Requirements on sets are floors. Write one such as "recall >= 0.9".')
    if method is None:
        return "rcps" if _is_recall(goals) else "ltt"
    if options.one_of(method, "method", choice.METHODS) != "ltt" and not _is_recall(goals):
        raise InputError(
            f"{method.upper()} needs one monotone loss, and only recall is. Use method='ltt'."
        )
    return method


def _is_recall(goals: tuple[Goal, ...]) -> bool:
    return [goal.requirement.metric for goal in goals] == ["recall"]


def _grid(thresholds: Any, method: str, fwer: str | None, starts: Any, lower: bool) -> Grid:
    values = arguments.thresholds_of(thresholds, lower_is_positive=lower)
    if method != "ltt":
        return Grid(np.unique(values), FIXED_SEQUENCE)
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
    asked: Asked,
    seen: Survey,
    names: tuple[Scalar, ...],
    design: EachLabel,
    settings: dict[str, Scalar | None],
    model: str | None,
) -> Certificate:
    """Each label is a binary problem of its own, with an equal share of δ."""
    width = max(seen.widths)
    if seen.has_images or len(seen.widths) > 1 or width > MOST_GROUPS:
        raise InputError(f"average='label' needs rows × labels, with up to {MOST_GROUPS:,} labels.")
    # On losses of 0 or 1, the Dirichlet test is the exact binomial one.
    exact = asked.named_bound in (None, "binomial", "dirichlet")
    if not exact and any(goal.metric != goal.tested for goal in asked.goals):
        raise InputError("F1 for each label takes the exact binomial test. Leave the bound out.")
    each = replace(asked, method=asked.method.for_one_of(width))
    maximize = "specificity" if asked.objective.name == "precision" else asked.objective.name
    lower = asked.lower_is_positive
    names, parts = names or tuple(range(width)), []
    for name, (labels, scores) in zip(names, seen.columns(), strict=True):
        if not len(labels):
            raise InputError(f"Every cell of the label {name!r} is ignored. Leave its column out.")
        if exact and each.method.budget is not None:
            objective = Objective(maximize, METRICS[maximize])
            seed = each.method.seed
            question = Question(each.goals, each.method.budget, objective, seed, each.grid)
            writeup = Writeup(Threshold(lower_is_positive=lower), {}, asked.half_type)
            part = writeup.of_counts(question, question.test(tally_of(labels, scores)), name=name)
        else:
            column = survey([Batch(0, labels[:, None], scores[:, None])])
            part = replace(each.certificate(column, RowMean(), {}, name=name), design=EachLabel())
        parts.append(part)
    return whole_of(
        parts,
        ByColumn(
            names=names, thresholds=tuple(part.threshold for part in parts), lower_is_positive=lower
        ),
        task="multilabel",
        requirements=parts[0].requirements,
        confidence=asked.method.confidence,
        design=design,
        settings=settings | {"bound": asked.named_bound},
        counts=seen.counts,
        fingerprint=seen.fingerprint,
        classes=names,
        model=model,
    )
