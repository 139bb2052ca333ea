"""All that a study stores. docs/certificates.md describes the format."""

import os
from collections.abc import Callable, Iterable
from dataclasses import dataclass, field
from typing import Any, Literal

from guardband._certificate import envelope
from guardband._certificate.migrations import upgrade
from guardband._core.atomic import write_text
from guardband._core.errors import InputError
from guardband._core.irreplaceable import check_replaceable
from guardband._core.labels import label_key
from guardband._core.requirements import Requirement
from guardband._core.types import Scalar


@dataclass(frozen=True, kw_only=True)
class StudyTerms:
    """The options that a study began with. They cannot change."""

    task: Literal["binary", "selective", "triage"]
    requirements: tuple[Requirement, ...]
    budget: int
    confidence: float
    attempts: int
    pos_label: Scalar | None
    lower_is_positive: bool
    seed: int
    model: str | None
    blank_is_negative: bool = False  # the pool has rows with no score, which are never flagged
    units: str | None = None  # the name of their column, if one row of each is drawn

    def as_options(self) -> dict[str, Any]:
        names = ("confidence", "attempts", "pos_label", "lower_is_positive", "seed", "model")
        return {"require": self.requirements} | {name: getattr(self, name) for name in names}


@dataclass(kw_only=True)
class Arm:
    """One requirement in one group, with its own share of δ and of the budget."""

    group: Scalar | None
    requirement: int  # its position
    budget: int
    scouts: list[int] = field(default_factory=list)  # the labelled pilot rows, by position
    # The rest is set once, before any of its rows is asked for.
    drawn: int | None = None  # the number of test rows
    rows: list[int] = field(default_factory=list)  # the top test rows, by falling score
    scores: list[str] = field(default_factory=list)  # as text, since JSON has no infinity
    anchors: list[tuple[int, float]] = field(default_factory=list)  # none for a plain sample
    first_batch: int = 0


@dataclass(kw_only=True)
class StudyState:
    terms: StudyTerms
    pool: str  # its fingerprint
    pool_rows: int  # with units, one for each
    blank_scores: int  # the rows of the file that are left out of the pool
    score_range: tuple[float, float]
    arms: list[Arm]
    rounds: list[list[int]] = field(default_factory=list)  # the positions asked for in each
    labels: dict[int, bool | None] = field(default_factory=dict)  # None if nobody could label it
    words: list[str] = field(default_factory=list)  # the distinct labels so far, under a pos_label
    negative_words: list[str] = field(default_factory=list)  # those that the user named
    command: dict[str, list[str]] = field(default_factory=dict)  # how `sample` reads and writes

    @classmethod
    def load(cls, path: str | os.PathLike[str]) -> "StudyState":
        return envelope.from_values(upgrade.read_file(path, "study"), cls, str(path))

    def save(self, path: str | os.PathLike[str]) -> None:
        check_replaceable(path, by="study")
        write_text(path, envelope.seal("study", envelope.to_values(self)))

    @property
    def asked(self) -> set[int]:
        return {row for rows in self.rounds for row in rows}

    @property
    def missing(self) -> list[int]:
        return [row for rows in self.rounds for row in rows if row not in self.labels]

    def record(
        self,
        labels: Iterable[tuple[int, bool | None]],
        words: Iterable[Any],
        name_of: Callable[[int], str],
    ) -> int:
        """Add these labels, or on an error none of them. Return how many were new.

        ``words`` are the labels as they were written.
        """
        asked, merged = self.asked, dict(self.labels)
        for row, label in labels:
            if row not in asked:
                raise InputError(
                    f"{name_of(row)} was not asked for, so it cannot count. Leave it out."
                )
            if label is not None and merged.get(row) not in (None, label):
                was, now = ("positive", "negative") if merged[row] else ("negative", "positive")
                raise InputError(
                    f"{name_of(row)} was labelled {was}, and now {now}. Keep the first label: "
                    "changing labels after seeing their effect voids the promise."
                )
            if merged.get(row) is None:
                merged[row] = label
        new, self.labels = len(merged) - len(self.labels), merged
        if self.terms.pos_label is not None:
            self.words = list(dict.fromkeys([*self.words, *map(label_key, words)]))
        return new
