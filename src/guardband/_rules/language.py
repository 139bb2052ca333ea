"""The language in which a rule is written once, and its translation for NumPy."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from typing import Any, NamedTuple, Protocol

import numpy as np

from guardband._core.groups import text_of
from guardband._core.scale import COMPARISONS
from guardband._core.types import Array, Bools, Floats, Ints


class Language(Protocol):
    """Expressions about a row's scores, and perhaps its group. Null spreads through them.

    Scores are compared as 64-bit floats. A rule on one score a row knows it as column 0.
    """

    def number(self, value: float) -> Any: ...

    def constant(self, decision: str | int) -> Any: ...

    def by_group(self, thresholds: Mapping[str, float]) -> Any:
        """Look up the text of the row's group, giving null for any other text."""

    def score_is(self, comparison: str, threshold: Any, column: int = 0) -> Any:
        """Compare a score with a threshold from `number` or `by_group`."""

    def choose(self, condition: Any, then: Any, otherwise: Any) -> Any: ...

    def if_scored(self, decision: Any, column: int = 0) -> Any:
        """Give the decision if the row has this score, and otherwise null."""


class Decisions(NamedTuple):
    """A decision for each row. Its value is meaningless where a score or a rule is missing."""

    values: Array
    undecided: Bools  # it broadcasts against the values


class Groups(NamedTuple):
    names: Sequence[Any]
    codes: Ints  # each row's position among the names, or −1 for a blank


@dataclass(frozen=True)
class NumPyLanguage:
    """Evaluates a rule on arrays. A null threshold is NaN. A score column may be an image."""

    scores: Sequence[Floats]
    groups: Groups | None = None

    def number(self, value: Any) -> Any:
        return np.float64(value)  # a plain float would be rounded to the type of the scores

    def constant(self, decision: str | int) -> Decisions:
        return Decisions(np.array(decision), np.zeros((), dtype=bool))

    def by_group(self, thresholds: Mapping[str, float]) -> Floats:
        assert self.groups is not None
        by_name = [thresholds.get(text_of(name)) for name in self.groups.names]
        return np.array([*by_name, None], dtype=np.float64)[self.groups.codes]

    def score_is(self, comparison: str, threshold: Floats, column: int = 0) -> Decisions:
        values = COMPARISONS[comparison](self.scores[column], threshold)
        return Decisions(values, np.isnan(threshold))

    def choose(self, condition: Decisions, then: Decisions, otherwise: Decisions) -> Decisions:
        undecided = np.where(condition.values, then.undecided, otherwise.undecided)
        values = np.where(condition.values, then.values, otherwise.values)
        return Decisions(values, undecided | condition.undecided)

    def if_scored(self, decision: Decisions, column: int = 0) -> Decisions:
        scores = self.scores[column]
        if not np.isnan(scores.min(initial=0)):  # quicker than marking each of many pixels
            return decision
        return Decisions(decision.values, decision.undecided | np.isnan(scores))
