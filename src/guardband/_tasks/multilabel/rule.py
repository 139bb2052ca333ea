"""Include each label or pixel whose score reaches a threshold: one for all, or one a label."""

from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass, replace
from typing import Any, Self

import numpy as np

from guardband._core.arrays import as_array, column_names, positive_columns
from guardband._core.errors import InputError, NotCertifiedError, show
from guardband._core.pairing import order_by_name
from guardband._core.types import Bools, Floats, Scalar
from guardband._rules.base import OutputColumn, ScoreRule
from guardband._rules.by_group import ByName
from guardband._rules.language import Decisions, Groups, Language
from guardband._rules.threshold import OneThreshold


@dataclass(frozen=True, kw_only=True)
class CellRule(ScoreRule):
    decides_cells = True

    def predict(self, y_score: Any, groups: Any, inspect: Callable[[Floats], None]) -> Any:
        y_score = positive_columns(y_score)
        is_list = isinstance(y_score, list | tuple)
        if is_list and len({getattr(image, "shape", ()) for image in y_score}) > 1:
            return [self.predict(image, None, inspect) for image in y_score]
        return ScoreRule.predict(self.for_columns(column_names(y_score)), y_score, groups, inspect)

    def for_columns(self, header: Sequence[Any] | None) -> Self:
        """Return the same rule for a table whose columns have these names, in this order."""
        return self

    def output_columns(self, classes: Sequence[str]) -> list[OutputColumn]:
        return [self.output._replace(name=f"decision_{name}") for name in classes]

    def decide_table(
        self, scores: Floats, groups: Groups | None, classes: Sequence[str]
    ) -> list[Decisions]:
        values, undecided = self.for_columns(classes).decide(scores)
        return list(map(Decisions, values.T, np.broadcast_to(undecided, values.shape).T))

    def drift_signals(self, y_score: Any, groups: Any) -> tuple[Floats, Mapping[str, Bools]]:
        """Return how many labels or pixels are included in each row."""
        y_score = positive_columns(y_score)
        tables: Any = [y_score]
        if isinstance(y_score, list | tuple) or np.ndim(y_score) > 2:  # ragged, or huge
            tables = (as_array(row, "Each row of y_score")[None] for row in y_score)
        sizes = [np.zeros(0)]
        for table in tables:
            included = self.for_columns(column_names(table)).decide(self.read_scores(table)).values
            if included.ndim < 2:
                raise InputError("Pass rows × labels of scores, or an image for each row.")
            sizes.append(included.sum(axis=tuple(range(1, included.ndim))))
        return np.concatenate(sizes), {}

    def describe_drift_mark(self, mark: float, row: str, label: str) -> str:
        return f"share of {row}s with {mark:,.0f} or more {label}s included"


@dataclass(frozen=True, kw_only=True)
class SetThreshold(CellRule, OneThreshold):
    """One threshold for all labels or pixels. ``classes`` has the labels' names, if any."""

    kind: str = "set_threshold"
    classes: tuple[Scalar, ...] = ()

    def read_scores(self, y_score: Any) -> Floats:
        return self._score_table(as_array(y_score, "y_score"))

    def _action(self) -> str:
        return f"Include a {'label' if self.classes else 'label or pixel'} when its score"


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
        thresholds: Any = np.array(self.thresholds, dtype=np.float64)
        return language.if_scored(language.score_is(self.flags, language.number(thresholds)))

    def engine_columns(self, score: Any, group: str | None) -> list[str]:
        raise InputError("Each label has its own rule. Ask cert.parts[i] for its column's.")

    def describe(self) -> str:
        return f"Include a label when its score is {self.at_least}:"

    def scope(self, *, is_partial: bool) -> str:
        return "for every label" + " that has a rule" * is_partial

    def _undecided_error(self, position: int, groups: Groups | None) -> Exception:
        return NotCertifiedError(
            f"No rule for the label {show(self.names[self.thresholds.index(None)])}. Apply the "
            "others one by one, as cert.parts[i].predict(scores[:, i])."
        )
