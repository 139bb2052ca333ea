"""One threshold for all rows."""

from dataclasses import dataclass, replace
from typing import Any, Self

from guardband._core.types import Floats
from guardband._rules.base import ScoreRule, ThresholdMap, check_score_column, map_one
from guardband._rules.language import Language


@dataclass(frozen=True, kw_only=True)
class OneThreshold(ScoreRule):
    threshold: float | None = None

    @property
    def cutoffs(self) -> tuple[float | None, ...]:
        return (self.threshold,)

    def mapped(self, change: ThresholdMap) -> Self:
        return replace(self, threshold=map_one(change, self.threshold))

    def write(self, language: Language) -> Any:
        assert self.threshold is not None
        return language.if_scored(language.score_is(self.flags, language.number(self.threshold)))

    def describe(self) -> str:
        return f"{self._action()} is {self.threshold!r} {self.or_beyond}."

    def _action(self) -> str:
        return "Flag a row when its score"


@dataclass(frozen=True, kw_only=True)
class Threshold(OneThreshold):
    """Of the two columns of ``predict_proba``, the score is ``score_column``."""

    kind: str = "threshold"
    score_column: int = 1

    def __post_init__(self) -> None:
        check_score_column(self.score_column)

    def read_scores(self, y_score: Any) -> Floats:
        return self._one_score_a_row(y_score, self.score_column)
