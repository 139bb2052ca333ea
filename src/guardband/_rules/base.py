"""What every decision rule can do. Each kind of rule is a dataclass, whose fields are stored."""

import numbers
import sys
from abc import ABC, abstractmethod
from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass, replace
from typing import Any, ClassVar, Literal, NamedTuple, Self, TypeAlias

import numpy as np

from guardband._core.arrays import as_scores, column_names, known_numbers, same_length
from guardband._core.errors import InputError, NotCertifiedError, listing
from guardband._core.labels import as_groups
from guardband._core.pairing import order_by_name
from guardband._core.records import Curve
from guardband._core.scale import oriented
from guardband._core.types import Array, Bools, Floats, Ints, Scalar
from guardband._rules.language import Decisions, Groups, Language, NumPyLanguage

ThresholdMap: TypeAlias = Callable[[float], float | None]
FLAG_A_ROW = "Flag a row"  # a certificate whose terms have an "action" says that instead


class OutputColumn(NamedTuple):
    """A column that applying a rule adds to a table."""

    name: str
    holds: Literal["yes or no", "number", "text"]


class Rule(ABC):
    """A decision rule for new rows. A threshold that was not certified is None."""

    kind: str
    lower_is_positive: bool = False
    blank_is_negative: bool = False  # otherwise a row with no score gets no decision
    threshold: float | None = None  # if it has just one

    part_noun: ClassVar[str | None] = None  # such as "group", if it has a threshold for each
    lists_parts: ClassVar[bool] = False  # it may have any number of parts
    allows_groups: ClassVar[bool] = False  # groups may be passed, but change nothing
    decides_without_threshold: ClassVar[bool] = False  # a part with none is still decided
    decides_cells: ClassVar[bool] = False  # as opposed to whole rows
    output: ClassVar[OutputColumn] = OutputColumn("decision", "yes or no")
    verb: ClassVar[str] = "flagged"
    about_blanks: ClassVar[str] = "A blank score counts as the most negative of all."
    curve_axis: ClassVar[str | None] = None  # what its curve is drawn against, if not thresholds

    # What it is.

    @property
    @abstractmethod
    def cutoffs(self) -> tuple[float | None, ...]:
        """Return its thresholds, in the order of the certificate's parts."""

    @abstractmethod
    def mapped(self, change: ThresholdMap) -> Self:
        """Return the same kind of rule with each of its thresholds changed."""

    @abstractmethod
    def describe(self) -> str: ...

    @property
    def usable(self) -> bool:
        """Return whether any part of the rule was certified."""
        return any(cutoff is not None for cutoff in self.cutoffs)

    @property
    def takes_groups(self) -> bool:
        return False

    @property
    def by_part(self) -> Any:
        """Return the value of `Certificate.thresholds`."""
        return None

    @property
    def part_names(self) -> tuple[Scalar, ...]:
        return ()

    @property
    def parts_have_thresholds(self) -> bool:
        return self.part_noun is not None and not self.allows_groups

    def revoked(self) -> Self:
        """Return the same kind of rule with nothing certified."""
        return self.mapped(lambda _: None)

    def as_read(self, lower_is_positive: bool, blank_is_negative: bool) -> Self:
        """Return a rule that reads scores as they were read when it was certified."""
        return self

    def with_candidate(self, change: Callable[[Any], Any]) -> Self:
        """Convert the caller's own candidate, if the rule holds one, to or from its stored form."""
        return self

    def scope(self, *, is_partial: bool) -> str:
        """Say where the promise holds, for a rule that lists its parts."""
        return f"in every {self.part_noun} {'that has a rule' if is_partial else 'seen'}"

    def mark_on(self, curve: Curve, estimate: float | None) -> tuple[float, str] | None:
        """Return the rule's x on its curve, with a label. ``estimate`` is of the first metric."""
        return None if self.threshold is None else (self.threshold, repr(self.threshold))

    def has_ordered_curve(self, curve: Curve) -> bool:
        """Return whether it makes sense to join the points of its curve."""
        return True

    # How it decides.

    @abstractmethod
    def read_scores(self, y_score: Any) -> Floats:
        """Check the caller's scores, and return them as `decide` takes them."""

    @abstractmethod
    def write(self, language: Language) -> Any:
        """Write the decision as an expression."""

    def decide(self, scores: Floats, groups: Groups | None = None) -> Decisions:
        decisions: Decisions = self.write(NumPyLanguage([scores], groups))
        return decisions

    def compared(self, scores: Floats) -> Floats:
        """Return the scores that thresholds are compared with."""
        return scores

    def part_of_row(self, scores: Floats, groups: Groups | None) -> Ints | None:
        """Return each row's position among the parts, or −1; or None if rows are not divided."""
        return None

    def check_applies(self, *, has_groups: bool) -> None:
        if has_groups and not (self.takes_groups or self.allows_groups):
            raise InputError("This certificate has no groups. Leave them out.")
        if self.takes_groups and not has_groups:
            raise InputError(
                "This certificate has a threshold for each group. Give each row's group too."
            )

    def predict(self, y_score: Any, groups: Any, inspect: Callable[[Floats], None]) -> Any:
        """Decide, or raise if some row cannot be decided. ``inspect`` sees the checked scores."""
        if isinstance(y_score, numbers.Real) or getattr(y_score, "shape", None) == ():
            one = y_score if isinstance(y_score, numbers.Real) else y_score.item()
            return self.predict([one], None if groups is None else [groups], inspect)[0].item()
        scores = self.read_scores(y_score)
        inspect(self.compared(scores))
        read_groups = self.read_groups(groups, scores) if self.takes_groups else None
        values, undecided = self.decide(scores, read_groups)
        if undecided.any():
            raise self._undecided_error(int(undecided.argmax()), read_groups)
        return values

    def read_groups(self, groups: Any, scores: Floats) -> Groups:
        names, codes = as_groups(groups)
        if len(codes) or len(scores):
            same_length(y_score=scores, groups=codes)
        return Groups(names, codes)

    def _undecided_error(self, position: int, groups: Groups | None) -> Exception:
        return NotCertifiedError(f"No certified rule covers row {position}.")

    # In tables and engines.

    def output_columns(self, classes: Sequence[str]) -> list[OutputColumn]:
        """List the columns added to a table whose score columns are for these classes."""
        return [self.output]

    def decide_table(
        self, scores: Floats, groups: Groups | None, classes: Sequence[str]
    ) -> list[Decisions]:
        """Fill each of the `output_columns`, from rows × score columns with NaN for a blank."""
        return [self.decide(scores[:, 0], groups)]

    def check_classes(self, given: Sequence[str], certified: Sequence[Scalar]) -> None:
        """Raise unless a table's score columns are the certified ones, in any order."""
        if not certified:
            return
        order_by_name(given, certified)
        if len(given) != len(certified):
            raise InputError(
                f"The certificate needs scores for {listing(certified)}, but found "
                f"{listing(given)}. Name a column for each with --score."
            )

    def engine_columns(self, score: Any, group: str | None) -> list[str]:
        """Check the columns that were named for an expression, and list those of the scores."""
        self.check_applies(has_groups=group is not None)
        if isinstance(score, list | tuple):
            raise InputError(f"Name one column of scores, not {listing(score)}.")
        if group is not None and not isinstance(group, str):
            raise InputError(
                "An expression takes one column of groups. Add one that joins yours as the "
                "certificate names its groups, such as 'channel=web, region=eu'."
            )
        return [score]

    # For a monitor that has no labels yet.

    def drift_signals(self, y_score: Any, groups: Any) -> tuple[Floats, Mapping[str, Bools]]:
        """Return the number to watch in each row, and which rows got each decision."""
        scores = self.read_scores(y_score)
        read_groups = self.read_groups(groups, scores) if self.takes_groups else None
        values = self.decide(scores, read_groups).values
        internal = oriented(self.compared(scores).astype(np.float64), self.lower_is_positive)
        return internal, self._watched_decisions(values)

    def _watched_decisions(self, values: Array) -> Mapping[str, Bools]:
        return {self.verb: values}

    def describe_drift_mark(self, mark: float, row: str) -> str:
        """Name the share of rows whose number from `drift_signals` reaches a mark."""
        return f"share scoring {oriented(mark, self.lower_is_positive):.4g} {self.or_beyond}"

    # Helpers for the subclasses.

    @property
    def least_positive(self) -> float:
        """Return the score that stands for a blank. It is finite, as some engines lack infinity."""
        return oriented(-sys.float_info.max, self.lower_is_positive)

    @property
    def flags(self) -> str:
        return "<=" if self.lower_is_positive else ">="

    @property
    def or_beyond(self) -> str:
        return "or lower" if self.lower_is_positive else "or higher"

    @property
    def at_least(self) -> str:
        return "at most" if self.lower_is_positive else "at least"

    def fill_blanks(self, scores: Floats) -> Floats:
        if not self.blank_is_negative:
            return scores
        return np.where(np.isnan(scores), oriented(-np.inf, self.lower_is_positive), scores)


@dataclass(frozen=True, kw_only=True)
class ScoreRule(Rule):
    """A rule that compares one score at a time with a threshold."""

    kind: str
    lower_is_positive: bool = False
    blank_is_negative: bool = False

    def as_read(self, lower_is_positive: bool, blank_is_negative: bool) -> Self:
        return replace(
            self, lower_is_positive=lower_is_positive, blank_is_negative=blank_is_negative
        )

    def _one_score_a_row(self, y_score: Any, column: int = 1) -> Floats:
        return self.fill_blanks(as_scores(y_score, column=column, blanks=self.blank_is_negative))

    def _score_table(self, array: Array, width: int = 0) -> Floats:
        if width and array.shape[-1] != width:
            raise InputError(f"y_score must have {width} columns, but has shape {array.shape}.")
        return self.fill_blanks(known_numbers(array, "y_score", blanks=self.blank_is_negative))


@dataclass(frozen=True, kw_only=True)
class OneScoreRule(ScoreRule):
    """A rule on one score a row. From ``predict_proba``, it takes the column ``score_column``.

    ``score_names`` names those two columns, so that a frame may have them in either order.
    """

    score_column: int = 1
    score_names: tuple[Scalar, ...] = ()

    def __post_init__(self) -> None:
        check_score_column(self.score_column)
        if len(self.score_names) not in (0, 2):
            raise ValueError("the score columns do not have two names")

    def read_scores(self, y_score: Any) -> Floats:
        header, order = column_names(y_score) or (), None
        if len(header) == len(self.score_names) == 2:
            order = order_by_name(header, self.score_names)
        return self._one_score_a_row(y_score, (order or (0, 1))[self.score_column])


def map_one(change: ThresholdMap, threshold: float | None) -> float | None:
    return None if threshold is None else change(threshold)


def check_score_column(column: int) -> None:
    if column not in (0, 1):
        raise ValueError("the score column is neither 0 nor 1")
