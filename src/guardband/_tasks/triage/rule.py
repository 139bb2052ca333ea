"""Two thresholds, with a band of rows to review between them."""

from collections.abc import Mapping
from dataclasses import dataclass, replace
from typing import Any, Self

from guardband._core.types import Array, Bools, Scalar
from guardband._rules.base import OneScoreRule, OutputColumn, ThresholdMap, map_one
from guardband._rules.language import Language


@dataclass(frozen=True, kw_only=True)
class Bands(OneScoreRule):
    """Reject below ``low``, accept from ``high``, and review the rest.

    Where lower is positive: accept up to ``low``, and reject above ``high``.
    """

    kind: str = "bands"
    low: float | None
    high: float | None

    part_noun = "side"
    output = OutputColumn("decision", "text")

    @property
    def cutoffs(self) -> tuple[float | None, ...]:
        return self.low, self.high

    @property
    def part_names(self) -> tuple[Scalar, ...]:
        return "low", "high"

    @property
    def by_part(self) -> tuple[float | None, ...]:
        return self.cutoffs

    @property
    def rejecting_and_accepting(self) -> tuple[float | None, float | None]:
        return (self.high, self.low) if self.lower_is_positive else (self.low, self.high)

    def mapped(self, change: ThresholdMap) -> Self:
        return replace(self, low=map_one(change, self.low), high=map_one(change, self.high))

    def write(self, language: Language) -> Any:
        rejecting, accepting = self.rejecting_and_accepting
        short_of = ">" if self.lower_is_positive else "<"
        decision = language.constant("review")
        for comparison, threshold, word in (
            (self.flags, accepting, "accept"),
            (short_of, rejecting, "reject"),
        ):
            if threshold is not None:
                holds = language.score_is(comparison, language.number(threshold))
                decision = language.choose(holds, language.constant(word), decision)
        return language.if_scored(decision)

    def describe(self) -> str:
        rejecting, accepting = self.rejecting_and_accepting
        reject, accept = "Reject nothing.", "Accept nothing."
        if rejecting is not None:
            short_of = "above" if self.lower_is_positive else "below"
            reject = f"Reject a row scoring {short_of} {rejecting!r}."
        if accepting is not None:
            accept = f"Accept a row scoring {accepting!r} {self.or_beyond}."
        return f"{reject} {accept} Review the rest."

    def _watched_decisions(self, values: Array) -> Mapping[str, Bools]:
        return {"accepted": values == "accept", "rejected": values == "reject"}
