"""All that a study stores. docs/certificates.md describes the format."""

from dataclasses import dataclass, field
from typing import Any, Literal

from guardband._core.requirements import Requirement
from guardband._core.types import Scalar


@dataclass(frozen=True, kw_only=True)
class StudyTerms:
    """What was asked. It never changes."""

    task: Literal["binary", "selective", "triage"]
    requirements: tuple[Requirement, ...]
    budget: int
    confidence: float
    attempts: int
    pos_label: Scalar | None
    lower_is_positive: bool
    seed: int
    model: str | None

    def as_options(self) -> dict[str, Any]:
        names = ("confidence", "attempts", "pos_label", "lower_is_positive", "seed", "model")
        return {"require": self.requirements} | {name: getattr(self, name) for name in names}


@dataclass(kw_only=True)
class Arm:
    """One requirement in one group, with its own share of δ and of the budget."""

    group: Scalar | None
    requirement: int  # its position
    budget: int
    scouts: list[int] = field(default_factory=list)  # positions in the pool
    # The rest is set once, before any of its rows is asked for.
    drawn: int | None = None  # the testing rows
    rows: list[int] = field(default_factory=list)  # the top ones, in the order of the walk
    scores: list[str] = field(default_factory=list)  # as text, since JSON has no infinity
    anchors: list[tuple[int, float]] = field(default_factory=list)  # none for a plain sample
    first_batch: int = 0


@dataclass(kw_only=True)
class StudyState:
    terms: StudyTerms
    pool: str  # its fingerprint
    pool_rows: int
    blank_scores: int
    score_range: tuple[float, float]
    arms: list[Arm]
    rounds: list[list[int]] = field(default_factory=list)  # the positions asked for in each
    labels: dict[int, bool | None] = field(default_factory=dict)  # None if nobody could label it
    words: list[str] = field(
        default_factory=list
    )  # the first few labels as written, if one is named
    command: dict[str, list[str]] = field(default_factory=dict)  # how `sample` reads and writes

    @property
    def asked(self) -> set[int]:
        return {row for rows in self.rounds for row in rows}

    @property
    def missing(self) -> list[int]:
        return [row for rows in self.rounds for row in rows if row not in self.labels]
