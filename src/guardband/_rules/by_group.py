"""A threshold for each group, or for each of some other named parts."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass, replace
from functools import cached_property
from typing import Any, Self

import numpy as np

from guardband._core.errors import NotCertifiedError, listing, show
from guardband._core.frozen import Frozen
from guardband._core.groups import positions_by_text, text_of
from guardband._core.types import Floats, Ints, Scalar
from guardband._rules.base import FLAG_A_ROW, OneScoreRule, ScoreRule, ThresholdMap, map_one
from guardband._rules.language import Groups, Language


@dataclass(frozen=True, kw_only=True)
class ByName(ScoreRule):
    names: tuple[Scalar, ...]
    thresholds: tuple[float | None, ...]

    lists_parts = True

    @property
    def cutoffs(self) -> tuple[float | None, ...]:
        return self.thresholds

    @property
    def part_names(self) -> tuple[Scalar, ...]:
        return self.names

    @property
    def by_part(self) -> Mapping[Scalar, float | None]:
        return Frozen(zip(self.names, self.thresholds, strict=True))

    def mapped(self, change: ThresholdMap) -> Self:
        return replace(self, thresholds=tuple(map_one(change, t) for t in self.thresholds))

    @cached_property
    def _by_text(self) -> dict[str, float | None]:
        return {text: self.thresholds[i] for text, i in positions_by_text(self.names).items()}

    def _undecided_error(self, position: int, groups: Groups | None) -> Exception:
        assert groups is not None
        covered = listing(name for name, cutoff in self.by_part.items() if cutoff is not None)
        return NotCertifiedError(
            f"No certified rule covers the group {show(groups.names[groups.codes[position]])} "
            f"(row {position}). Decide its rows another way. The certified groups are {covered}."
        )


@dataclass(frozen=True, kw_only=True)
class GroupRule(ByName):
    part_noun = "group"

    @property
    def takes_groups(self) -> bool:
        return True

    def write(self, language: Language) -> Any:
        certified = {text: cutoff for text, cutoff in self._by_text.items() if cutoff is not None}
        return language.if_scored(language.score_is(self.flags, language.by_group(certified)))

    def part_of_row(self, scores: Floats, groups: Groups | None) -> Ints | None:
        return positions_among(self.names, groups)


@dataclass(frozen=True, kw_only=True)
class ByGroup(GroupRule, OneScoreRule):
    kind: str = "by_group"

    def describe(self) -> str:
        return f"{FLAG_A_ROW} when its score is {self.at_least} its group's threshold."


def positions_among(names: Sequence[Scalar], groups: Groups | None) -> Ints | None:
    """Return each row's position among the names, or −1 if its group is unknown or blank."""
    if groups is None:
        return None
    known = positions_by_text(names)
    return np.array([*(known.get(text_of(name), -1) for name in groups.names), -1])[groups.codes]
