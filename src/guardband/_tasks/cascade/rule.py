"""A cascade's rule, whose decision is the tier that answers."""

from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass, replace
from typing import Any, Self

import numpy as np

from guardband._core.arrays import column_names
from guardband._core.errors import InputError, listing
from guardband._core.records import Curve
from guardband._core.scale import oriented
from guardband._core.types import Bools, Floats, Ints
from guardband._rules.base import OutputColumn, Rule, ThresholdMap, map_one
from guardband._rules.language import Decisions, Groups, Language, NumPyLanguage
from guardband._tasks.cascade.rows import (
    Thresholds,
    header_of,
    in_tier_order,
    read_numbers,
    tiers_named,
)


@dataclass(frozen=True, kw_only=True)
class Tiers(Rule):
    """A tier before the last answers from its threshold on. With none, it is skipped.

    With ``blank_is_negative``, a row with no confidence goes on. Otherwise it gets no decision.
    """

    kind: str = "tiers"
    names: tuple[str, ...]
    thresholds: Thresholds
    is_certified: bool
    lower_is_positive: bool = False
    blank_is_negative: bool = False

    output = OutputColumn("tier", "number")
    about_blanks = "A row with a blank confidence goes on to the next tier."
    curve_axis = "Mean cost of a row"

    def __post_init__(self) -> None:
        if len(self.names) != len(self.thresholds) + 1:
            raise ValueError("the tiers and their thresholds disagree")

    @property
    def cutoffs(self) -> Thresholds:
        return self.thresholds

    @property
    def usable(self) -> bool:
        return self.is_certified

    @property
    def by_part(self) -> Thresholds:
        return self.thresholds

    def mapped(self, change: ThresholdMap) -> Self:
        return replace(self, thresholds=tuple(map_one(change, t) for t in self.thresholds))

    def as_read(self, lower_is_positive: bool, blank_is_negative: bool) -> Self:
        return replace(
            self, lower_is_positive=lower_is_positive, blank_is_negative=blank_is_negative
        )

    def revoked(self) -> Self:
        return replace(super().revoked(), is_certified=False)

    def describe(self) -> str:
        steps = [
            f"Skip tier {name}."
            if threshold is None
            else f"Tier {name} answers if its confidence is {threshold!r} {self.or_beyond}."
            for name, threshold in zip(self.names, self.thresholds, strict=False)
        ]
        return " ".join([*steps, f"Tier {self.names[-1]} answers the rest."])

    def mark_on(self, curve: Curve, estimate: float | None) -> tuple[float, str] | None:
        costs = [x for x, passed in zip(curve.x, curve.certified, strict=True) if passed]
        return (min(costs), f"a cost of {min(costs):.3g}") if costs else None

    def read_scores(self, y_score: Any) -> Floats:
        """Return the confidences by tier. NaN is left only where the rule cannot decide."""
        scores = self.fill_blanks(read_numbers(y_score, "sure"))
        return in_tier_order(scores, header_of(y_score), self.names)

    def write(self, language: Language) -> Any:
        decision = language.constant(len(self.thresholds))
        for tier, threshold in reversed(list(enumerate(self.thresholds))):
            if threshold is not None:
                is_sure = language.score_is(self.flags, language.number(threshold), tier)
                decision = language.choose(is_sure, language.constant(tier), decision)
                decision = language.if_scored(decision, tier)
        return decision

    def decide(self, scores: Floats, groups: Groups | None = None) -> Decisions:
        """Give each row its tier. It needs no confidence for a tier that it does not reach."""
        if scores.shape[1] > len(self.thresholds):
            raise InputError(
                f"Give at most one confidence for each of the tiers {listing(self.names[:-1])}."
            )
        absent = [np.full(len(scores), np.nan)] * (len(self.thresholds) - scores.shape[1])
        tiers, undecided = self.write(NumPyLanguage([*scores.T, *absent]))
        return Decisions(np.full(len(scores), tiers), np.full(len(scores), undecided))

    def answering_tiers(self, scores: Floats) -> Ints:
        tiers, undecided = self.decide(scores)
        if undecided.any():
            raise InputError(
                f"Row {int(undecided.argmax())} reaches a tier whose confidence is missing. Run "
                "that tier on it first."
            )
        return tiers

    def predict(self, y_score: Any, groups: Any, inspect: Callable[[Floats], None]) -> Any:
        """Return the answering tiers. A number, or a flat list for 3 tiers or more, is one row."""
        width = len(self.thresholds)
        is_list = isinstance(y_score, list | tuple) and len(y_score) > 0
        if is_list and all(isinstance(row, list | tuple) for row in y_score):
            scores = self.read_scores([[*row, *[None] * (width - len(row))] for row in y_score])
            was_run = np.arange(scores.shape[1]) < np.array([[len(row)] for row in y_score])
            return self.answering_tiers(np.where(was_run, scores, np.nan))
        if column_names(y_score) is None and np.ndim(y_score) <= (width > 1):
            return self.answering_tiers(self.read_scores([np.ravel(y_score).tolist()]))[0].item()
        return self.answering_tiers(self.read_scores(y_score))

    def decide_table(
        self, scores: Floats, groups: Groups | None, classes: Sequence[str]
    ) -> list[Decisions]:
        return [self.decide(in_tier_order(scores, classes, self.names))]

    def engine_columns(self, score: Any, group: str | None) -> list[str]:
        self.check_applies(has_groups=group is not None)
        columns = [score] if isinstance(score, str) else list(score)
        tiers = tiers_named(columns, self.names) or range(len(columns))
        if sorted(tiers) != list(range(len(self.thresholds))):
            raise InputError(
                f"Name a column of confidences for each of the tiers {listing(self.names[:-1])}."
            )
        return [columns[index] for index in np.argsort(tiers)]

    def drift_signals(self, y_score: Any, groups: Any) -> tuple[Floats, Mapping[str, Bools]]:
        """Return the confidences of the first tier in use, and the rows that each tier answers."""
        used = [tier for tier, threshold in enumerate(self.thresholds) if threshold is not None]
        if not used:
            raise InputError("This cascade sends every row to its last tier, so no score matters.")
        scores = self.read_scores(y_score)
        tiers = self.answering_tiers(scores)
        decisions = {f"answered by tier {self.names[tier]}": tiers == tier for tier in used}
        return oriented(scores[:, used[0]].astype(np.float64), self.lower_is_positive), decisions
