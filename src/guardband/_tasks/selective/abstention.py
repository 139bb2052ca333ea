"""Accept an answer from a threshold on its confidence, which may differ by group."""

from collections.abc import Sequence
from dataclasses import dataclass
from typing import Any

import numpy as np

from guardband._core.arrays import as_array, column_names
from guardband._core.pairing import order_by_name
from guardband._core.types import Floats, Ints, Scalar
from guardband._rules.base import OutputColumn, ScoreRule
from guardband._rules.by_group import ByGroup
from guardband._rules.language import Decisions, Groups
from guardband._rules.threshold import OneThreshold


@dataclass(frozen=True, kw_only=True)
class AnswerRule(ScoreRule):
    """A rule on one confidence a row, which may be the best of its scores for ``classes``."""

    classes: tuple[Scalar, ...] = ()

    verb = "accepted"

    def read_scores(self, y_score: Any) -> Floats:
        """Scores by class are put in the order of ``classes``, where a frame's names tell it."""
        array = as_array(y_score, "y_score")
        if array.ndim != 2 or array.shape[1] == 1:
            return self._one_score_a_row(array)
        scores, header = self._score_table(array, len(self.classes)), column_names(y_score)
        order = order_by_name(header, self.classes) if self.classes and header else None
        return scores if order is None else scores[:, order]

    def answers(self, scores: Floats) -> Ints:
        """Return the column of each row's best score."""
        return np.asarray((np.argmin if self.lower_is_positive else np.argmax)(scores, axis=1))

    def compared(self, scores: Floats) -> Floats:
        if scores.ndim == 1:
            return scores
        return np.asarray((np.min if self.lower_is_positive else np.max)(scores, axis=1))

    def decide(self, scores: Floats, groups: Groups | None = None) -> Decisions:
        return super().decide(self.compared(scores), groups)

    def output_columns(self, classes: Sequence[str]) -> list[OutputColumn]:
        return [self.output, OutputColumn("answer", "text")][: min(len(classes), 2)]

    def decide_table(
        self, scores: Floats, groups: Groups | None, classes: Sequence[str]
    ) -> list[Decisions]:
        if len(classes) > 1 and self.classes and (order := order_by_name(classes, self.classes)):
            scores, classes = scores[:, order], [classes[index] for index in order]
        accepted = self.decide(scores, groups)
        if len(classes) == 1:
            return [accepted]
        answers = np.array(classes, dtype=object)[self.answers(scores)]
        return [accepted, Decisions(answers, ~accepted.values)]

    def check_classes(self, given: Sequence[str], certified: Sequence[Scalar]) -> None:
        if len(given) > 1:  # one column is the confidence itself
            super().check_classes(given, certified)

    def _action(self) -> str:
        return f"Accept an answer when its {'score' if self.lower_is_positive else 'confidence'}"


@dataclass(frozen=True, kw_only=True)
class Abstention(AnswerRule, OneThreshold):
    kind: str = "abstention"


@dataclass(frozen=True, kw_only=True)
class AbstentionByGroup(AnswerRule, ByGroup):
    kind: str = "abstention_by_group"

    def describe(self) -> str:
        return f"{self._action()} is {self.at_least} its group's threshold."
