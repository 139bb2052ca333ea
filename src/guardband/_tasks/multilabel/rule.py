"""Include each label or pixel whose score reaches a threshold: one for all, or one a part."""

from collections.abc import Callable, Iterator, Mapping, Sequence
from dataclasses import dataclass, replace
from typing import Any, Self

import numpy as np

from guardband._core.arrays import (
    as_array,
    as_column,
    as_list_of_rows,
    column_names,
    positive_columns,
    same_length,
)
from guardband._core.errors import InputError, NotCertifiedError, show
from guardband._core.pairing import order_by_name
from guardband._core.types import Array, Bools, Floats, Scalar
from guardband._rules.base import OutputColumn, ScoreRule
from guardband._rules.by_group import ByName, GroupRule
from guardband._rules.language import Decisions, Groups, Language
from guardband._rules.threshold import OneThreshold
from guardband._tasks.multilabel.adaptive import AdaptiveCut
from guardband._tasks.multilabel.background import ClassAxis


@dataclass(frozen=True, kw_only=True)
class CellRule(ScoreRule):
    adaptive: AdaptiveCut | None = None  # then thresholds are compared with its shares

    decides_cells = True

    def decide(self, scores: Floats, groups: Groups | None = None) -> Decisions:
        return self._decide_cells(self.adaptive.shares(scores) if self.adaptive else scores, groups)

    def _decide_cells(self, scores: Floats, groups: Groups | None) -> Decisions:
        return super().decide(scores, groups)

    def engine_columns(self, score: Any, group: str | None) -> list[str]:
        if self.adaptive:
            raise InputError(
                "An adaptive cut depends on all the scores of a row, so no expression on one "
                "column gives it. Use predict, or guardband apply."
            )
        return super().engine_columns(score, group)

    def predict(self, y_score: Any, groups: Any, inspect: Callable[[Floats], None]) -> Any:
        y_score = as_list_of_rows(positive_columns(y_score))
        if isinstance(y_score, list | tuple) and len(set(map(_shape_of, y_score))) > 1:
            return [self.predict(*row, inspect)[0] for row in _one_by_one(y_score, groups)]
        return ScoreRule.predict(self.for_columns(column_names(y_score)), y_score, groups, inspect)

    def read_scores(self, y_score: Any) -> Floats:
        return self._score_table(as_array(y_score, "y_score"))

    def for_columns(self, header: Sequence[Any] | None) -> Self:
        """Return the same rule for a table whose columns have these names, in this order."""
        return self

    def output_columns(self, classes: Sequence[str]) -> list[OutputColumn]:
        return [self.output._replace(name=f"decision_{name}") for name in classes]

    def decide_table(
        self, scores: Floats, groups: Groups | None, classes: Sequence[str]
    ) -> list[Decisions]:
        values, undecided = self.for_columns(classes).decide(scores, groups)
        return list(map(Decisions, values.T, np.broadcast_to(undecided, values.shape).T))

    def drift_signals(self, y_score: Any, groups: Any) -> tuple[Floats, Mapping[str, Bools]]:
        """Return how many labels or pixels are included in each row."""
        y_score = as_list_of_rows(positive_columns(y_score))
        tables: Any = [(y_score, groups)]
        if isinstance(y_score, list | tuple) or np.ndim(y_score) > 2:  # ragged, or huge
            tables = _one_by_one(y_score, groups)
        sizes = [np.zeros(0)]
        for table, given in tables:
            scores = self.read_scores(table)
            read_groups = self.read_groups(given, scores) if self.takes_groups else None
            included = self.for_columns(column_names(table)).decide(scores, read_groups).values
            if included.ndim < 2:
                raise InputError("Pass rows × labels of scores, or an image for each row.")
            sizes.append(included.sum(axis=tuple(range(1, included.ndim))))
        return np.concatenate(sizes), {}

    def describe_drift_mark(self, mark: float, row: str) -> str:
        return f"share of {row}s whose set has a size of {mark:,.0f} or more"


@dataclass(frozen=True, kw_only=True)
class SetThreshold(CellRule, OneThreshold):
    """One threshold for all labels or pixels. ``classes`` has the labels' names, if any."""

    kind: str = "set_threshold"
    classes: tuple[Scalar, ...] = ()

    def describe(self) -> str:
        if self.adaptive:
            return f"{self.adaptive.describe(repr(self.threshold))}."
        return super().describe()

    def _action(self) -> str:
        return f"Include a {'label' if self.classes else 'label or pixel'} when its score"


@dataclass(frozen=True, kw_only=True)
class SetsByGroup(CellRule, GroupRule):
    """A threshold for each group, for all the labels or pixels of its rows."""

    kind: str = "sets_by_group"

    def _decide_cells(self, scores: Floats, groups: Groups | None) -> Decisions:
        assert groups is not None
        by_row = groups.codes.reshape(-1, *[1] * (scores.ndim - 1))
        return super()._decide_cells(scores, groups._replace(codes=by_row))

    def describe(self) -> str:
        if self.adaptive:
            return f"{self.adaptive.describe('this share')}:"
        return f"Include a label or pixel when its score is {self.at_least}:"


@dataclass(frozen=True, kw_only=True)
class ByColumn(CellRule, ByName):
    kind: str = "by_column"

    part_noun = "label"

    def for_columns(self, header: Sequence[Any] | None) -> Self:
        order = order_by_name(header, self.names) if header else None
        if order is None:
            return self
        moved = np.argsort(order).tolist()
        names = tuple(self.names[index] for index in moved)
        return replace(self, names=names, thresholds=tuple(self.thresholds[i] for i in moved))

    def read_scores(self, y_score: Any) -> Floats:
        return self._score_table(as_array(y_score, "y_score"), len(self.names))

    def write(self, language: Language) -> Any:
        """Write the rule for NumPy, the only language that takes a threshold for each column."""
        return language.if_scored(language.score_is(self.flags, language.number(self._by_column)))

    @property
    def _by_column(self) -> Any:
        return np.array(self.thresholds, dtype=np.float64)

    def engine_columns(self, score: Any, group: str | None) -> list[str]:
        super().engine_columns(score, None)
        raise InputError(
            f"Each {self.part_noun} has its own rule. Ask cert.parts[i] for its column's."
        )

    def describe(self) -> str:
        return f"Include a label when its score is {self.at_least}:"

    def scope(self, *, is_partial: bool) -> str:
        return "for every label" + " that has a rule" * is_partial

    def _undecided_error(self, position: int, groups: Groups | None) -> Exception:
        return NotCertifiedError(
            f"No rule for the label {show(self.names[self.thresholds.index(None)])}. Apply the "
            "others one by one, as cert.parts[i].predict(scores[:, i])."
        )


@dataclass(frozen=True, kw_only=True)
class ByClass(ByColumn):
    """A threshold for each class of a mask. The ``background``, a position, is never included."""

    kind: str = "by_class"
    classes: tuple[Scalar, ...]  # along the axis, the background among them
    axis: int
    background: int | None

    part_noun = "class"

    def __post_init__(self) -> None:
        counted = tuple(name for at, name in enumerate(self.classes) if at != self.background)
        if self.axis not in (1, -1) or counted != self.names:
            raise ValueError("the classes and their thresholds disagree")

    @property
    def class_axis(self) -> ClassAxis:
        return ClassAxis(self.axis, len(self.classes), self.background)

    def read_scores(self, y_score: Any) -> Floats:
        scores = as_array(y_score, "y_score")
        if scores.ndim < 3 or scores.shape[self.axis] != len(self.classes):
            raise InputError(
                f"y_score has shape {scores.shape}. Give images along the first axis, and a score "
                f"for each of the {len(self.classes)} classes along axis {self.axis}."
            )
        return self._score_table(scores)

    def _decide_cells(self, scores: Floats, groups: Groups | None) -> Decisions:
        values, undecided = super()._decide_cells(np.moveaxis(scores, self.axis, -1), None)
        if self.background is not None:
            values[..., self.background] = False
        undecided = np.broadcast_to(undecided, values.shape)
        return Decisions(*(np.moveaxis(each, -1, self.axis) for each in (values, undecided)))

    @property
    def _by_column(self) -> Any:
        return np.array([self.by_part.get(name, 0) for name in self.classes], dtype=np.float64)

    def output_columns(self, classes: Sequence[str]) -> list[OutputColumn]:
        raise InputError("This certificate is for masks. Pass their scores as an NPY or NPZ file.")

    def describe(self) -> str:
        if self.adaptive:
            return f"{self.adaptive.describe('this share')}:"
        return f"Include a pixel in a class when its score for that class is {self.at_least}:"

    def scope(self, *, is_partial: bool) -> str:
        scope = "for every class" + " that has a rule" * is_partial
        if self.background is None:
            return scope
        return f"{scope} (not the background, {show(self.classes[self.background])})"

    def _undecided_error(self, position: int, groups: Groups | None) -> Exception:
        return NotCertifiedError(
            f"No rule for the class {show(self.names[self.thresholds.index(None)])}. Apply each of "
            "the others in cert.parts to the scores of its own class."
        )


def _shape_of(row: Any) -> tuple[int, ...]:
    if isinstance(row, list | tuple):
        return (len(row), *_shape_of(row[0])) if row else (0,)
    return tuple(getattr(row, "shape", ()))


def _one_by_one(y_score: Any, groups: Any) -> Iterator[tuple[Array, Any]]:
    """Yield each row as a table of its own, with its group if there are any."""
    if groups is not None:
        groups = as_column(groups, "groups")
        same_length(y_score=y_score, groups=groups)
    for index, row in enumerate(y_score):
        group = None if groups is None else groups[index : index + 1]
        yield as_array(row, "Each row of y_score")[None], group
