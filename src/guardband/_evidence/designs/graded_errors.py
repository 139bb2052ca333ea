"""A plain random sample of answers whose errors have sizes, as in regression."""

from dataclasses import dataclass, replace

import numpy as np

from guardband._core.arrays import as_array, as_column, finite_numbers
from guardband._core.errors import InputError
from guardband._core.metrics import Linear
from guardband._core.vocabulary import Nouns
from guardband._evidence.designs.units import UnitDesign
from guardband._evidence.rows import ScoredRows, repeated_by_count, take_rows
from guardband._evidence.score_sample import WeightLimits
from guardband._evidence.source import Inputs


@dataclass(frozen=True, kw_only=True)
class GradedErrors(UnitDesign):
    """Each row is a unit of two: wrong by its error as a share of the cap, and right by the rest.

    The mean error is then the cap times the weighted share of wrong answers.
    """

    kind: str = "graded_errors"

    declared_by = ("cap",)
    sets_weights = True
    has_tables = False
    risk_note = "Here the loss is the error as a share of the cap."

    def __post_init__(self) -> None:
        if self.cap is None or not self.cap > 0:
            raise ValueError("graded errors have no cap")

    @property
    def mean_error(self) -> Linear:
        wrong, right = frozenset({"fp"}), frozenset({"tp"})
        return Linear(wrong, right, 0, (0, 1, 0, 0), (1, 0, 0, 0), self.cap or 1)

    def picked(self, inputs: Inputs, lower_is_positive: bool) -> Inputs:
        inputs = repeated_by_count(inputs)
        given = as_column(inputs.y_true, "y_true")
        are_answers = given.dtype == bool or (self.cap == 1 and set(given.tolist()) == {0, 1})
        if are_answers or as_array(inputs.y_score, "y_score").shape[1:] not in ((), (1,)):
            raise InputError(
                "With a cap, each row has the size of its error, and one confidence. For answers "
                "that are right or wrong, leave the cap out."
            )
        errors = finite_numbers(given, "The error").astype(np.float64)
        if errors.min(initial=0) < 0:
            raise InputError(f"An error is {errors.min():g}. Give its size, from 0 up.")
        wrong, rows = np.minimum(errors / (self.cap or 1), 1), np.repeat(np.arange(len(errors)), 2)
        twice = take_rows(rows, len(errors), inputs)
        weights = np.column_stack([1 - wrong, wrong]).ravel()
        columns = {**twice.columns, "weights": weights, "units": rows}
        return replace(twice, y_true=np.tile([True, False], len(errors)), columns=columns)

    def limits(self, lower_is_positive: bool) -> WeightLimits:
        return WeightLimits()

    def row_counts(self, rows: ScoredRows) -> dict[str, int]:
        return {"rows": len(rows.labels) // 2}

    def is_share(self, metric: str) -> bool:
        return metric != "error"

    def qualifies_alike(self, metric: str) -> bool:
        return False

    def qualified(self, subject: str, metric: str, nouns: Nouns) -> str:
        if metric != "error":
            return subject
        return f"the mean {subject}, each counting for at most {self.cap:,.12g},"

    def averaging(self, nouns: Nouns) -> str:
        return f"with errors capped at {self.cap:,.12g}"
