"""The kinds of decision rule. Each is written once, in a language that arrays and engines speak."""

from abc import ABC, abstractmethod
from collections.abc import Mapping
from dataclasses import dataclass
from typing import Any, ClassVar, Protocol

import numpy as np

from guardband._base.arrays import as_array, as_scores, column_names, finite_numbers
from guardband._base.errors import InputError, count, listing, show
from guardband._base.frozen import Frozen
from guardband._base.labels import name_key, stems
from guardband._base.types import Floats, Scalar


class Language(Protocol):
    """Expressions about the score of a row, and perhaps its group. Null spreads through them."""

    def number(self, value: float) -> Any: ...

    def by_group(self, thresholds: Mapping[Scalar, float]) -> Any:
        """The threshold of the row's group, or null for any other group."""

    def by_column(self, thresholds: tuple[float | None, ...]) -> Any:
        """The threshold of the score's column."""

    def score_is(self, comparison: str, threshold: Any) -> Any:
        """The score, as a 64-bit float, against a threshold from the methods above."""

    def first_of(self, cases: list[tuple[Any, str]], otherwise: str) -> Any:
        """The text of the first case that holds."""


class Rule(ABC):
    """How to decide. A threshold that was not certified is None."""

    kind: str
    part_noun: ClassVar[str | None] = None  # what each of its thresholds is for, if it has several
    outcomes: ClassVar[tuple[str, ...]] = ()  # its decisions, where they are not yes and no
    takes_groups: ClassVar[bool] = False
    decides_cells: ClassVar[bool] = False  # as opposed to whole rows

    @property
    @abstractmethod
    def cutoffs(self) -> tuple[float | None, ...]:
        """Its thresholds, in the order of the certificate's parts."""

    @property
    def usable(self) -> bool:
        """Whether any of it was certified."""
        return any(cutoff is not None for cutoff in self.cutoffs)

    @property
    def by_part(self) -> Any:
        """What `Certificate.thresholds` gives."""
        return None

    @abstractmethod
    def scores_of(self, y_score: Any) -> Floats:
        """The caller's input as the checked scores that the thresholds are compared with."""

    @abstractmethod
    def write(self, language: Language) -> Any:
        """The decision, for a row that has a score."""

    @abstractmethod
    def describe(self) -> str: ...


@dataclass(frozen=True, kw_only=True)
class _OneThreshold(Rule):
    kind: str
    threshold: float | None

    @property
    def cutoffs(self) -> tuple[float | None, ...]:
        return (self.threshold,)

    def write(self, language: Language) -> Any:
        assert self.threshold is not None
        return language.score_is(">=", language.number(self.threshold))

    def describe(self) -> str:
        return f"{self._action()} is {self.threshold!r} or higher."

    @abstractmethod
    def _action(self) -> str: ...


@dataclass(frozen=True, kw_only=True)
class Threshold(_OneThreshold):
    """One score a row. Of the two columns of ``predict_proba``, it is ``score_column``."""

    kind: str = "threshold"
    score_column: int = 1

    def scores_of(self, y_score: Any) -> Floats:
        return as_scores(y_score, column=self.score_column)

    def _action(self) -> str:
        return "Flag a row when its score"


@dataclass(frozen=True, kw_only=True)
class Abstention(_OneThreshold):
    """One confidence a row, which may be the highest of its scores for ``classes``."""

    kind: str = "abstention"
    classes: tuple[Scalar, ...] = ()

    def scores_of(self, y_score: Any) -> Floats:
        array = as_array(y_score, "y_score")
        if array.ndim != 2 or array.shape[1] == 1:
            return as_scores(array)
        if self.classes:
            _check_width(array, len(self.classes))
        return np.asarray(finite_numbers(array, "y_score").max(axis=1))

    def _action(self) -> str:
        return "Accept an answer when its confidence"


@dataclass(frozen=True, kw_only=True)
class SetThreshold(_OneThreshold):
    """One threshold for every label or pixel. ``classes`` names the labels, if they had names."""

    kind: str = "set_threshold"
    classes: tuple[Scalar, ...] = ()
    decides_cells = True

    def scores_of(self, y_score: Any) -> Floats:
        return finite_numbers(as_array(y_score, "y_score"), "y_score")

    def _action(self) -> str:
        cell = "label" if self.classes else "label or pixel"
        return f"Include a {cell} when its score"


@dataclass(frozen=True, kw_only=True)
class _ByName(Rule):
    kind: str
    names: tuple[Scalar, ...]
    thresholds: tuple[float | None, ...]

    @property
    def cutoffs(self) -> tuple[float | None, ...]:
        return self.thresholds

    @property
    def by_part(self) -> Mapping[Scalar, float | None]:
        return Frozen(zip(self.names, self.thresholds, strict=True))


@dataclass(frozen=True, kw_only=True)
class ByGroup(_ByName):
    kind: str = "by_group"
    score_column: int = 1
    part_noun = "group"
    takes_groups = True

    def scores_of(self, y_score: Any) -> Floats:
        return as_scores(y_score, column=self.score_column)

    def write(self, language: Language) -> Any:
        certified = {name: t for name, t in self.by_part.items() if t is not None}
        return language.score_is(">=", language.by_group(certified))

    def describe(self) -> str:
        return "Flag a row when its score is at least:"


@dataclass(frozen=True, kw_only=True)
class ByColumn(_ByName):
    kind: str = "by_column"
    part_noun = "label"
    decides_cells = True

    def scores_of(self, y_score: Any) -> Floats:
        if header := column_names(y_score):
            given = [name_key(name) for name in stems(header)]
            wanted = [name_key(name) for name in stems(self.names)]
            if given != wanted and sorted(given) == sorted(wanted):
                raise InputError(f"Put the score columns in the order {listing(self.names)}.")
        array = as_array(y_score, "y_score")
        _check_width(array, len(self.names))
        return finite_numbers(array, "y_score")

    def write(self, language: Language) -> Any:
        return language.score_is(">=", language.by_column(self.thresholds))

    def describe(self) -> str:
        return "Include a label when its score is at least:"


@dataclass(frozen=True, kw_only=True)
class Bands(Rule):
    """Reject below ``low``, accept from ``high``, and review the rest."""

    kind: str = "bands"
    low: float | None
    high: float | None
    score_column: int = 1
    part_noun = "side"
    outcomes = ("reject", "review", "accept")

    @property
    def cutoffs(self) -> tuple[float | None, ...]:
        return self.low, self.high

    @property
    def by_part(self) -> tuple[float | None, ...]:
        return self.cutoffs

    def scores_of(self, y_score: Any) -> Floats:
        return as_scores(y_score, column=self.score_column)

    def write(self, language: Language) -> Any:
        cases = []
        if self.low is not None:
            cases.append((language.score_is("<", language.number(self.low)), "reject"))
        if self.high is not None:
            cases.append((language.score_is(">=", language.number(self.high)), "accept"))
        return language.first_of(cases, "review")

    def describe(self) -> str:
        reject, accept = "Reject nothing.", "Accept nothing."
        if self.low is not None:
            reject = f"Reject a row scoring below {self.low!r}."
        if self.high is not None:
            accept = f"Accept a row scoring {self.high!r} or higher."
        return f"{reject} {accept} Review the rest."


@dataclass(frozen=True, kw_only=True)
class Candidate(Rule):
    """One of the caller's own candidates, ``among`` those that were certified."""

    kind: str = "candidate"
    chosen: Any
    among: int

    @property
    def cutoffs(self) -> tuple[float | None, ...]:
        return (None,)

    @property
    def usable(self) -> bool:
        return self.among > 0

    def scores_of(self, y_score: Any) -> Floats:
        raise self.has_no_threshold()

    def write(self, language: Language) -> Any:
        raise self.has_no_threshold()

    def describe(self) -> str:
        return f"Use {show(self.chosen)}, of {count(self.among, 'candidate')} certified."

    def has_no_threshold(self) -> InputError:
        return InputError(
            "This certificate chose a candidate, not a threshold. Use cert.candidate."
        )


RULES: dict[str, type[Rule]] = {
    rule.kind: rule
    for rule in (Threshold, Abstention, SetThreshold, ByGroup, ByColumn, Bands, Candidate)
}


def _check_width(array: np.ndarray, width: int) -> None:
    if array.shape[-1] != width:
        raise InputError(f"y_score must have {width} columns, but has shape {array.shape}.")
