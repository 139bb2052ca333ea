"""The specification: everything that is fixed before the rows are seen."""

from collections.abc import Sequence
from dataclasses import dataclass, field, replace
from functools import cached_property
from typing import Self

from guardband._core.errors import InputError
from guardband._core.options import Options, checked
from guardband._core.requirements import Goal, Objective, Requirement, ignores_threshold
from guardband._core.types import Scalar
from guardband._evidence.design import Design
from guardband._evidence.designs.base import ScoreDesign
from guardband._evidence.designs.declared import simplest_design
from guardband._evidence.designs.random_rows import RandomSample
from guardband._evidence.score_evidence import ScoreEvidence
from guardband._evidence.score_sample import ScoreSample, WeightLimits
from guardband._evidence.tally import Tally
from guardband._methods.budget import ErrorBudget
from guardband._methods.grid import Grid


@dataclass(frozen=True, kw_only=True)
class Spec:
    goals: Sequence[Goal]
    design: Design
    budget: ErrorBudget
    seed: int = 0
    grid: Grid | None = None
    bound: str | None = None
    options: Options = field(default_factory=lambda: checked({}))  # all that the caller gave

    @property
    def requirements(self) -> tuple[Requirement, ...]:
        return tuple(goal.requirement for goal in self.goals)

    @property
    def lower_is_positive(self) -> bool:
        return bool(self.options["lower_is_positive"])

    def for_one_of(self, parts: int) -> Self:
        """Return a copy with the share of δ that one of several groups or labels has."""
        return replace(self, budget=self.budget.for_one_of(parts))

    def for_group(self, name: Scalar | None) -> Self:
        design = self.design.for_group(name)
        return self if design is self.design else replace(self, design=design)


@dataclass(frozen=True, kw_only=True)
class ScoreSpec(Spec):
    """The specification of a threshold on one score a row."""

    design: ScoreDesign
    objective: Objective

    def __post_init__(self) -> None:
        named = [(goal.requirement.metric, goal.metric) for goal in self.goals]
        for name, ratio in (*named, (self.objective.name, self.objective.ratio)):
            if ignores_threshold(ratio):
                raise InputError(
                    f"No threshold changes {name}, so it cannot be required or maximized. Use a "
                    "metric of the rule in its place, such as recall or flagged."
                )

    @cached_property
    def tested_design(self) -> ScoreDesign:
        return simplest_design(self.design, self.goals)

    @cached_property
    def limits(self) -> WeightLimits:
        return self.design.limits(self.lower_is_positive)

    @property
    def is_binomial(self) -> bool:
        return self.tested_design.sample_class.is_binomial

    def split_at_rates(self, tally: Tally) -> Tally:
        """Split bins until the sampling rate is the same throughout each."""
        return tally.exact_at(self.limits.rates.edges)

    def sample(self, tally: Tally) -> ScoreSample:
        """Prepare a tally for the tests, after `split_at_rates`."""
        if self.bound not in (None, "binomial"):  # only plain rows take another
            return RandomSample(tally.bins, self.limits, str(self.bound))
        return self.tested_design.sample(tally, self.limits)

    def evidence(self, tally: Tally) -> ScoreEvidence:
        return ScoreEvidence(self.sample(tally), self.goals, self.objective, tally.key(self.seed))
