"""The verdict of an audit on each requirement, and on each margin against a baseline."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from typing import Any, Literal, Protocol, TypeAlias

from guardband._core import validate
from guardband._core.errors import InputError, listing, show
from guardband._core.metrics import canonical, lookup
from guardband._core.requirements import Goal, Requirement
from guardband._core.types import Scalar
from guardband._evidence.outcomes import Outcomes
from guardband._methods.budget import split_evenly
from guardband._stats.intervals import Measure

Verdict: TypeAlias = Literal["holds", "broken", "undecided"]
_WORST_FIRST: tuple[Verdict, ...] = ("broken", "undecided", "holds")


@dataclass(frozen=True)
class Check:
    """One requirement on the metric, or on how far it may differ from the baseline's."""

    requirement: Requirement
    of_difference: bool
    part: Scalar | None
    verdict: Verdict
    bound: float  # one-sided: the worst that the rows allow, or if it is broken the best


class Judgeable(Protocol):
    """All the rows or one part of them, with what was measured there."""

    @property
    def name(self) -> Scalar | None: ...

    @property
    def measures(self) -> Mapping[str, Measure]: ...

    @property
    def differences(self) -> Mapping[str, Measure]: ...


@dataclass(frozen=True)
class Measured:
    """Some outcomes, with each metric under the rule, under any baseline, and their difference."""

    outcomes: Outcomes
    measures: Mapping[str, Measure]
    baseline: Mapping[str, Measure]
    differences: Mapping[str, Measure]
    parts: Sequence["Measured"]

    @property
    def name(self) -> Scalar | None:
        return self.outcomes.name

    @classmethod
    def from_outcomes(cls, outcomes: Outcomes, goals: Sequence[Goal]) -> "Measured":
        compared = outcomes.against_baseline(goals)
        return cls(
            outcomes,
            outcomes.measures(goals),
            baseline={name: pair[0] for name, pair in compared.items()},
            differences={name: pair[1] for name, pair in compared.items()},
            parts=[cls.from_outcomes(part, goals) for part in outcomes.parts],
        )


def margins(margin: Any, sample: Measured, usual: Sequence[str]) -> list[Requirement]:
    """Turn each margin into a requirement on the difference, new minus old."""
    if not sample.differences:
        validate.unused("without a baseline", margin=margin)
    if margin is None:
        return []
    if isinstance(margin, str) and "=" in margin:
        margin = validate.by_name(margin, "margin")
    if not isinstance(margin, Mapping):
        margin = dict.fromkeys(usual, margin)
    found = []
    for name, value in margin.items():
        metric = canonical(str(name))
        if metric not in sample.differences or metric == "flagged":
            known = listing(each for each in sample.differences if each != "flagged")
            raise InputError(f"margin names {show(name)}. Use one of {known}.")
        size = float(validate.share(value, "Each margin", closed=True))
        is_ceiling = _lower_is_better(metric)
        found.append(
            Requirement(metric, "<=", size) if is_ceiling else Requirement(metric, ">=", -size)
        )
    return found


def _lower_is_better(metric: str) -> bool:
    if "/" not in metric:
        return metric in ("fpr", "fnr", "error", "cost", "fp_per_unit")
    ratio, errors = lookup(metric), {"fp", "fn"}
    if ratio.hits <= errors and not ratio.misses & errors:
        return True
    if ratio.misses <= errors and not ratio.hits & errors:
        return False
    raise InputError(f"Neither more nor less of {metric} is better, so it can have no margin.")


def check_all(
    samples: Sequence[Judgeable],
    requirements: Sequence[Requirement],
    of_differences: Sequence[Requirement],
    delta: float,
) -> list[Check]:
    """To hold, all must pass, which needs no split of δ. Any may be broken, which does."""
    asked = [(each, False) for each in requirements] + [(each, True) for each in of_differences]
    to_break = split_evenly(delta, max(len(samples) * len(asked), 1))
    found = []
    for sample in samples:
        for requirement, of_difference in asked:
            measures = sample.differences if of_difference else sample.measures
            if requirement.metric not in measures:
                raise InputError(f"This audit measures {listing(measures)}. Require one of those.")
            verdict, bound = _judged(measures[requirement.metric], requirement, delta, to_break)
            found.append(Check(requirement, of_difference, sample.name, verdict, bound))
    return found


def worst(checks: Sequence[Check]) -> Verdict | None:
    verdicts = {check.verdict for check in checks}
    return next((verdict for verdict in _WORST_FIRST if verdict in verdicts), None)


def _judged(
    measure: Measure, requirement: Requirement, to_hold: float, to_break: float
) -> tuple[Verdict, float]:
    if requirement.direction == ">=":
        bound, best = measure.low(to_hold), measure.high(to_break)
        holds = bound >= requirement.target
        broken = best < requirement.target
    else:
        bound, best = measure.high(to_hold), measure.low(to_break)
        holds = bound <= requirement.target
        broken = best > requirement.target
    if holds:
        return "holds", bound
    return ("broken", best) if broken else ("undecided", bound)
