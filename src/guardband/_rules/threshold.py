"""One threshold for all rows."""

from dataclasses import dataclass, replace
from typing import Any, Self

from guardband._rules.base import FLAG_A_ROW, OneScoreRule, ScoreRule, ThresholdMap, map_one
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
        return f"{FLAG_A_ROW} when its score"


@dataclass(frozen=True, kw_only=True)
class Threshold(OneThreshold, OneScoreRule):
    kind: str = "threshold"
