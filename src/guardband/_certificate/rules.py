"""The kinds of decision rule. Each is written once, in a language that arrays and engines speak."""

import operator
import sys
from abc import ABC, abstractmethod
from collections.abc import Mapping, Sequence
from dataclasses import dataclass, replace
from functools import cached_property
from typing import Any, ClassVar, Protocol

import numpy as np

from guardband._base.arrays import as_array, as_scores, column_names, known_numbers
from guardband._base.errors import InputError, count, show
from guardband._base.frozen import Frozen
from guardband._base.groups import positions_by_text, text_of
from guardband._base.pairing import check_in_order, order_by_name
from guardband._base.types import Array, Floats, Scalar

COMPARISONS = {">=": operator.ge, "<=": operator.le, "<": operator.lt, ">": operator.gt}


class Language(Protocol):
    """Expressions about the score of a row, and perhaps its group. Null spreads through them."""

    def number(self, value: float) -> Any: ...

    def by_group(self, thresholds: Mapping[str, float]) -> Any:
        """The threshold for the text of the row's group, or null for any other text."""

    def by_column(self, thresholds: tuple[float | None, ...]) -> Any:
        """The threshold of the score's column."""

    def score_is(self, comparison: str, threshold: Any) -> Any:
        """The score, as a 64-bit float, against a threshold from the methods above."""

    def first_of(self, cases: list[tuple[Any, str]], otherwise: str) -> Any:
        """The text of the first case that holds."""


class Rule(ABC):
    """What to do. ``kind`` names it in a saved certificate."""

    kind: str
    part_noun: ClassVar[str | None] = None  # what each of its thresholds is for, if it has several
    takes_groups: ClassVar[bool] = False
    allows_groups: ClassVar[bool] = False  # it decides alike with them and without
    decides_cells: ClassVar[bool] = False  # as opposed to whole rows

    @property
    @abstractmethod
    def usable(self) -> bool:
        """Whether any of it was certified."""

    @property
    def by_part(self) -> Any:
        """What `Certificate.thresholds` gives."""
        return None

    @abstractmethod
    def describe(self) -> str: ...

    @abstractmethod
    def without_thresholds(self) -> "Rule":
        """The same kind of rule, with nothing certified."""


@dataclass(frozen=True, kw_only=True)
class Candidate(Rule):
    """One of the caller's own candidates, ``among`` those that were certified."""

    kind: str = "candidate"
    chosen: Any
    among: int

    @property
    def usable(self) -> bool:
        return self.among > 0

    def without_thresholds(self) -> Rule:
        return replace(self, chosen=None, among=0)

    def describe(self) -> str:
        return f"Use {show(self.chosen)}, of {count(self.among, 'candidate')} certified."


@dataclass(frozen=True, kw_only=True)
class Tiers(Rule):
    """A cascade. A tier before the last answers from its threshold on. With none, it is skipped."""

    kind: str = "tiers"
    names: tuple[str, ...]
    thresholds: tuple[float | None, ...]
    is_certified: bool
    lower_is_positive: bool = False

    def __post_init__(self) -> None:
        if len(self.names) != len(self.thresholds) + 1:
            raise ValueError("the tiers and their thresholds disagree")

    @property
    def usable(self) -> bool:
        return self.is_certified

    def without_thresholds(self) -> Rule:
        return replace(self, thresholds=(None,) * len(self.thresholds), is_certified=False)

    @property
    def by_part(self) -> tuple[float | None, ...]:
        return self.thresholds

    def describe(self) -> str:
        beyond = "or lower" if self.lower_is_positive else "or higher"
        steps = [
            f"Skip tier {name}."
            if threshold is None
            else f"Tier {name} answers if its confidence is {threshold!r} {beyond}."
            for name, threshold in zip(self.names, self.thresholds, strict=False)
        ]
        return " ".join([*steps, f"Tier {self.names[-1]} answers the rest."])


@dataclass(frozen=True, kw_only=True)
class ScoreRule(Rule):
    """A rule that compares scores with thresholds. One that was not certified is None."""

    kind: str
    lower_is_positive: bool = False
    blank_is_negative: bool = False  # otherwise a row with no score gets no decision
    outcomes: ClassVar[tuple[str, ...]] = ()  # its decisions, where they are not yes and no

    @property
    @abstractmethod
    def cutoffs(self) -> tuple[float | None, ...]:
        """Its thresholds, in the order of the certificate's parts."""

    @abstractmethod
    def scores_of(self, y_score: Any) -> Floats:
        """The caller's input as the checked scores that the thresholds are compared with."""

    @abstractmethod
    def write(self, language: Language) -> Any:
        """The decision, for a row that has a score."""

    @property
    def usable(self) -> bool:
        return any(cutoff is not None for cutoff in self.cutoffs)

    @property
    def least_positive(self) -> float:
        """The score that a blank stands for. It is finite, as some engines have no infinity."""
        return sys.float_info.max if self.lower_is_positive else -sys.float_info.max

    def with_blanks_filled(self, scores: Floats) -> Floats:
        if not self.blank_is_negative:
            return scores
        return np.where(np.isnan(scores), np.inf if self.lower_is_positive else -np.inf, scores)

    @property
    def _flags(self) -> str:
        return "<=" if self.lower_is_positive else ">="

    @property
    def _or_beyond(self) -> str:
        return "or lower" if self.lower_is_positive else "or higher"

    @property
    def _at_least(self) -> str:
        return "at most" if self.lower_is_positive else "at least"

    def _column(self, y_score: Any, column: int = 1) -> Floats:
        scores = as_scores(y_score, column=column, blanks=self.blank_is_negative)
        return self.with_blanks_filled(scores)

    def _cells(self, array: Array, width: int = 0) -> Floats:
        if width and array.shape[-1] != width:
            raise InputError(f"y_score must have {width} columns, but has shape {array.shape}.")
        return self.with_blanks_filled(
            known_numbers(array, "y_score", blanks=self.blank_is_negative)
        )


@dataclass(frozen=True, kw_only=True)
class OneThreshold(ScoreRule):
    threshold: float | None = None

    @property
    def cutoffs(self) -> tuple[float | None, ...]:
        return (self.threshold,)

    def without_thresholds(self) -> ScoreRule:
        return replace(self, threshold=None)

    def write(self, language: Language) -> Any:
        assert self.threshold is not None
        return language.score_is(self._flags, language.number(self.threshold))

    def describe(self) -> str:
        return f"{self._action()} is {self.threshold!r} {self._or_beyond}."

    @abstractmethod
    def _action(self) -> str: ...


@dataclass(frozen=True, kw_only=True)
class Threshold(OneThreshold):
    """One score a row. Of the two columns of ``predict_proba``, it is ``score_column``."""

    kind: str = "threshold"
    score_column: int = 1

    def scores_of(self, y_score: Any) -> Floats:
        return self._column(y_score, self.score_column)

    def _action(self) -> str:
        return "Flag a row when its score"


@dataclass(frozen=True, kw_only=True)
class Shared(Threshold):
    """One threshold that holds in each of the groups ``names``."""

    kind: str = "shared"
    names: tuple[Scalar, ...]
    part_noun = "group"
    allows_groups = True

    @property
    def cutoffs(self) -> tuple[float | None, ...]:
        return (self.threshold,) * len(self.names)

    @property
    def by_part(self) -> Mapping[Scalar, float | None]:
        return Frozen(dict.fromkeys(self.names, self.threshold))


@dataclass(frozen=True, kw_only=True)
class Answering(ScoreRule):
    """A rule on one confidence a row, which may be the best of its scores for ``classes``."""

    classes: tuple[Scalar, ...] = ()

    def scores_of(self, y_score: Any) -> Floats:
        array = as_array(y_score, "y_score")
        if array.ndim != 2 or array.shape[1] == 1:
            return self._column(array)
        return self.best(self.class_scores(y_score))[1]

    def class_scores(self, y_score: Any) -> Floats:
        """In the order of ``classes``, where a frame's names tell it."""
        scores = self._cells(as_array(y_score, "y_score"), len(self.classes))
        header = column_names(y_score)
        order = order_by_name(header, self.classes) if self.classes and header else None
        return scores if order is None else scores[:, order]

    def best(self, scores: Floats) -> tuple[Array, Floats]:
        """Each row's answer, as a column, and its score there."""
        if self.lower_is_positive:
            return scores.argmin(axis=1), scores.min(axis=1)
        return scores.argmax(axis=1), scores.max(axis=1)

    def _action(self) -> str:
        return f"Accept an answer when its {'score' if self.lower_is_positive else 'confidence'}"


@dataclass(frozen=True, kw_only=True)
class Abstention(Answering, OneThreshold):
    kind: str = "abstention"


@dataclass(frozen=True, kw_only=True)
class SetThreshold(OneThreshold):
    """One threshold for every label or pixel. ``classes`` names the labels, if they had names."""

    kind: str = "set_threshold"
    classes: tuple[Scalar, ...] = ()
    decides_cells = True

    def scores_of(self, y_score: Any) -> Floats:
        return self._cells(as_array(y_score, "y_score"))

    def _action(self) -> str:
        cell = "label" if self.classes else "label or pixel"
        return f"Include a {cell} when its score"


@dataclass(frozen=True, kw_only=True)
class _ByName(ScoreRule):
    names: tuple[Scalar, ...]
    thresholds: tuple[float | None, ...]

    @property
    def cutoffs(self) -> tuple[float | None, ...]:
        return self.thresholds

    def without_thresholds(self) -> ScoreRule:
        return replace(self, thresholds=(None,) * len(self.names))

    @property
    def by_part(self) -> Mapping[Scalar, float | None]:
        return Frozen(zip(self.names, self.thresholds, strict=True))


@dataclass(frozen=True, kw_only=True)
class ByGroup(_ByName):
    kind: str = "by_group"
    score_column: int = 1
    part_noun = "group"
    takes_groups = True

    @cached_property
    def _by_text(self) -> dict[str, float]:
        each = {text: self.thresholds[i] for text, i in positions_by_text(self.names).items()}
        return {text: threshold for text, threshold in each.items() if threshold is not None}

    def scores_of(self, y_score: Any) -> Floats:
        return self._column(y_score, self.score_column)

    def write(self, language: Language) -> Any:
        return language.score_is(self._flags, language.by_group(self._by_text))

    def describe(self) -> str:
        return f"Flag a row when its score is {self._at_least}:"


@dataclass(frozen=True, kw_only=True)
class AbstentionByGroup(Answering, ByGroup):
    kind: str = "abstention_by_group"

    def describe(self) -> str:
        return f"{self._action()} is {self._at_least}:"


@dataclass(frozen=True, kw_only=True)
class ByClass(Answering, _ByName):
    """A threshold for each predicted class, in each of ``groups`` if it has any.

    The answers of a class with none go to a person. To an engine, the group is the predicted class.
    """

    kind: str = "by_class"
    groups: tuple[Scalar, ...] = ()
    part_noun = "class"

    @property
    def takes_groups(self) -> bool:  # type: ignore[override]
        return bool(self.groups)

    def parts_of(
        self, answers: Array, group_names: Sequence[Any], group_codes: Array | None
    ) -> Array:
        """Each row's position among ``names``, or −1 if its group is unknown or blank."""
        if group_codes is None:
            return answers
        known = positions_by_text(self.groups)
        places = np.array([*(known.get(text_of(name), -1) for name in group_names), -1])[
            group_codes
        ]
        return np.where(places < 0, -1, places * len(self.classes) + answers)

    def write(self, language: Language) -> Any:
        never = -self.least_positive
        each = {text: self.thresholds[i] for text, i in positions_by_text(self.names).items()}
        thresholds = {text: never if own is None else own for text, own in each.items()}
        return language.score_is(self._flags, language.by_group(thresholds))

    def describe(self) -> str:
        return f"{self._action()} is {self._at_least} that of its class. Send the rest to a person."


@dataclass(frozen=True, kw_only=True)
class ByColumn(_ByName):
    kind: str = "by_column"
    part_noun = "label"
    decides_cells = True

    def scores_of(self, y_score: Any) -> Floats:
        check_in_order(column_names(y_score), self.names)
        return self._cells(as_array(y_score, "y_score"), len(self.names))

    def write(self, language: Language) -> Any:
        return language.score_is(self._flags, language.by_column(self.thresholds))

    def describe(self) -> str:
        return f"Include a label when its score is {self._at_least}:"

    def is_not_one_expression(self) -> InputError:
        return InputError("Each label has its own rule. Ask cert.parts[i] for its column's.")


@dataclass(frozen=True, kw_only=True)
class Bands(ScoreRule):
    """Reject below ``low``, accept from ``high``, and review the rest.

    Where lower is positive: accept up to ``low``, and reject above ``high``.
    """

    kind: str = "bands"
    low: float | None
    high: float | None
    score_column: int = 1
    part_noun = "side"
    outcomes = ("reject", "review", "accept")

    @property
    def cutoffs(self) -> tuple[float | None, ...]:
        return self.low, self.high

    def without_thresholds(self) -> ScoreRule:
        return replace(self, low=None, high=None)

    @property
    def by_part(self) -> tuple[float | None, ...]:
        return self.cutoffs

    def scores_of(self, y_score: Any) -> Floats:
        return self._column(y_score, self.score_column)

    def write(self, language: Language) -> Any:
        rejecting, accepting = self._rejecting_and_accepting
        cases = []
        if rejecting is not None:
            short_of = ">" if self.lower_is_positive else "<"
            cases.append((language.score_is(short_of, language.number(rejecting)), "reject"))
        if accepting is not None:
            cases.append((language.score_is(self._flags, language.number(accepting)), "accept"))
        return language.first_of(cases, "review")

    def describe(self) -> str:
        rejecting, accepting = self._rejecting_and_accepting
        reject, accept = "Reject nothing.", "Accept nothing."
        if rejecting is not None:
            short_of = "above" if self.lower_is_positive else "below"
            reject = f"Reject a row scoring {short_of} {rejecting!r}."
        if accepting is not None:
            accept = f"Accept a row scoring {accepting!r} {self._or_beyond}."
        return f"{reject} {accept} Review the rest."

    @property
    def _rejecting_and_accepting(self) -> tuple[float | None, float | None]:
        return (self.high, self.low) if self.lower_is_positive else (self.low, self.high)


RULES: dict[str, type[Rule]] = {
    rule.kind: rule
    for rule in (
        Threshold,
        Shared,
        Abstention,
        SetThreshold,
        ByGroup,
        AbstentionByGroup,
        ByClass,
        ByColumn,
        Bands,
        Candidate,
        Tiers,
    )
}
