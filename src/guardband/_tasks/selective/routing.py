"""A threshold for each predicted class. The answers of a class with none go to a person."""

from collections.abc import Sequence
from dataclasses import dataclass
from typing import Any

import numpy as np

from guardband._core.arrays import finite_numbers
from guardband._core.errors import InputError
from guardband._core.types import Floats, Ints, Scalar
from guardband._rules.base import Rule
from guardband._rules.by_group import ByName, positions_among
from guardband._rules.language import Decisions, Groups, Language, NumPyLanguage
from guardband._tasks.selective.abstention import AnswerRule


@dataclass(frozen=True, kw_only=True)
class ByClass(AnswerRule, ByName):
    """With ``groups``, each group has a threshold for each class."""

    kind: str = "by_class"
    groups: tuple[Scalar, ...] = ()

    part_noun = "class"
    decides_without_threshold = True

    @property
    def takes_groups(self) -> bool:
        return bool(self.groups)

    def read_scores(self, y_score: Any) -> Floats:
        scores = super().read_scores(y_score)
        if scores.ndim != 2:
            raise InputError("Each class has its own threshold. Pass rows × classes of scores.")
        return scores if self.blank_is_negative else finite_numbers(scores, "y_score")

    def part_of_row(self, scores: Floats, groups: Groups | None) -> Ints:
        places = positions_among(self.groups, groups)
        if places is None:
            return self.answers(scores)
        return np.where(places < 0, -1, places * len(self.classes) + self.answers(scores))

    def decide(self, scores: Floats, groups: Groups | None = None) -> Decisions:
        parts = Groups(self.names, self.part_of_row(scores, groups))
        decisions: Decisions = self.write(NumPyLanguage([self.compared(scores)], parts))
        return decisions

    def write(self, language: Language) -> Any:
        """To the language, the group is the predicted class."""
        never = -self.least_positive
        thresholds = {text: never if t is None else t for text, t in self._by_text.items()}
        return language.if_scored(language.score_is(self.flags, language.by_group(thresholds)))

    def check_classes(self, given: Sequence[str], certified: Sequence[Scalar]) -> None:
        Rule.check_classes(self, given, certified)

    def engine_columns(self, score: Any, group: str | None) -> list[str]:
        if self.groups:
            raise InputError("Each group and class has its own rule. Ask cert.parts[i] for each.")
        if group is None:
            raise InputError(
                "Each class has its own threshold. Name the column of the predicted class as group."
            )
        return [score]

    def describe(self) -> str:
        return f"{self._action()} is {self.at_least} that of its class. Send the rest to a person."

    def scope(self, *, is_partial: bool) -> str:
        scope = "in every predicted class" + " of every group" * bool(self.groups)
        return scope + (" that has a rule" if is_partial else " seen" * bool(self.groups))
