"""The verdict of an audit on each requirement, each gap between groups and each margin."""

from collections.abc import Collection, Mapping, Sequence
from dataclasses import dataclass, replace
from functools import cached_property, partial
from typing import Any, Literal, Protocol, TypeAlias

from guardband._core import validate
from guardband._core.errors import InputError, listing, show
from guardband._core.metrics import GAP, beta_in, canonical, lookup
from guardband._core.requirements import Goal, Require, Requirement, listed, parsed
from guardband._core.types import Scalar
from guardband._evidence.outcomes import Outcomes
from guardband._methods.budget import split_evenly
from guardband._stats.intervals import Gap, Measure

Verdict: TypeAlias = Literal["holds", "broken", "undecided"]
_WORST_FIRST: tuple[Verdict, ...] = ("broken", "undecided", "holds")


@dataclass(frozen=True)
class Check:
    """One requirement on a metric, on its gap between groups, or on its change from a baseline."""

    requirement: Requirement
    of_difference: bool
    part: Scalar | None
    verdict: Verdict
    bound: float  # one-sided: the worst that the rows allow, or if it is broken the best
    of_gap: bool = False

    @property
    def metric(self) -> str:
        return self.requirement.metric.removesuffix(GAP * self.of_gap)


class Unchecked(Requirement):
    """Makes a task measure a metric. Its target is only there to be one that any task takes."""

    @classmethod
    def on(cls, metric: str) -> "Unchecked":
        is_ceiling = "/" not in metric and _lower_is_better(canonical(metric))
        return cls(metric, "<=" if is_ceiling else ">=", 1e-6)

    def __str__(self) -> str:
        return self.metric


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

    @cached_property
    def gaps(self) -> dict[str, Measure]:
        metrics = self.parts[0].measures if len(self.parts) > 1 else ()
        return {name: Gap([part.measures[name] for part in self.parts]) for name in metrics}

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


def split_off_gaps(
    require: Require | None, own: Collection[str]
) -> tuple[list[Any], list[Requirement]]:
    """Return the requirements on the metrics themselves, as written, and those on their gaps.

    A name among a certificate's ``own`` is no gap, as the caller may call a loss anything.
    """
    items = [] if require is None else listed(require)
    asked = (each for each in map(parsed, items) if each.metric not in own)
    gaps = [each for each in asked if canonical(each.metric).endswith(GAP)]
    others = [item for item in items if parsed(item) not in gaps]
    return others, [replace(each, metric=canonical(each.metric).removesuffix(GAP)) for each in gaps]


def gap_limits(asked: Sequence[Requirement], whole: Measured) -> dict[Requirement, Measure]:
    """Check each limit on a gap, and return it under its usual name with the gap that it limits."""
    limits = {}
    for each in asked:
        metric = canonical(each.metric)
        limit = replace(each, metric=metric + GAP)
        if len(whole.parts) < 2:
            raise InputError(
                f"{limit} compares groups, and this audit has {len(whole.parts) or 'none'}. Give "
                "rows from two or more that the rule covers, and name them with groups= (--group)."
            )
        is_too_large = limit.target >= 1 and whole.outcomes.design.is_share(metric)
        if limit.direction != "<=" or limit.target <= 0 or is_too_large:
            raise InputError(
                f"Cannot check {limit}. Give the most that the gap may be, above 0: for five "
                f'points, "{limit.metric} <= 0.05".'
            )
        limits[limit] = _measure_of(metric, whole.gaps)
    return limits


def margins(margin: Any, sample: Measured, usual: Sequence[str]) -> list[Requirement]:
    """Turn each margin into a requirement on the difference, new minus old."""
    if not sample.differences:
        validate.unused("without a baseline", margin=margin)
    if margin is None:
        return []
    found = []
    usual = [name for name in usual if name in sample.differences] or list(sample.differences)
    for name, value in _by_metric(margin, usual).items():
        metric = canonical(str(name))
        if metric not in sample.differences or metric == "flagged":
            known = listing(each for each in sample.differences if each != "flagged")
            raise InputError(f"margin names {show(name)}. Use one of {known}.")
        if sample.outcomes.design.is_share(metric):
            size = float(validate.share(value, "Each margin", closed=True))
        elif (size := float(validate.exact(value, "Each margin"))) < 0:
            raise InputError(f"The margin for {metric} must be 0 or more, not {show(value)}.")
        is_ceiling = _lower_is_better(metric)
        found.append(
            Requirement(metric, "<=", size) if is_ceiling else Requirement(metric, ">=", -size)
        )
    return found


def f_scores_in(margin: Any) -> list[Unchecked]:
    """List the F-scores that have a margin, as only F1 is measured unasked."""
    return [Unchecked.on(name) for name in map(str, _by_metric(margin)) if beta_in(canonical(name))]


def _by_metric(margin: Any, usual: Sequence[str] = ()) -> Mapping[Any, Any]:
    if isinstance(margin, str) and "=" in margin:
        margin = validate.by_name(margin, "margin")
    return margin if isinstance(margin, Mapping) else dict.fromkeys(usual, margin)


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
    gaps: Collection[tuple[Requirement, Measure]] = (),
    ruled_out: Collection[Verdict] = (),
) -> list[Check]:
    """To hold, all must pass, which needs no split of δ. Any may be broken, which does.

    A check is undecided where its verdict would be one of those ``ruled_out``.
    """
    asked = [(each, False) for each in requirements] + [(each, True) for each in of_differences]
    to_break = split_evenly(delta, max(len(samples) * len(asked) + len(gaps), 1))
    judged = partial(_judged, to_hold=delta, to_break=to_break, ruled_out=ruled_out)
    found = []
    for sample in samples:
        for requirement, of_difference in asked:
            measures = sample.differences if of_difference else sample.measures
            measure = _measure_of(requirement.metric, measures)
            verdict, bound = judged(measure, requirement)
            found.append(Check(requirement, of_difference, sample.name, verdict, bound))
    for limit, gap in gaps:
        found.append(Check(limit, False, None, *judged(gap, limit), of_gap=True))
    return found


def _measure_of(metric: str, measures: Mapping[str, Measure]) -> Measure:
    if metric not in measures:
        raise InputError(f"This audit measures {listing(measures)}. Require one of those.")
    return measures[metric]


def worst(checks: Sequence[Check]) -> Verdict | None:
    verdicts = {check.verdict for check in checks}
    return next((verdict for verdict in _WORST_FIRST if verdict in verdicts), None)


def _judged(
    measure: Measure,
    requirement: Requirement,
    to_hold: float,
    to_break: float,
    ruled_out: Collection[Verdict],
) -> tuple[Verdict, float]:
    if requirement.direction == ">=":
        bound, best = measure.low(to_hold), measure.high(to_break)
        holds = bound >= requirement.target
        broken = best < requirement.target
    else:
        bound, best = measure.high(to_hold), measure.low(to_break)
        holds = bound <= requirement.target
        broken = best > requirement.target
    if holds and "holds" not in ruled_out:
        return "holds", bound
    return ("broken", best) if broken and "broken" not in ruled_out else ("undecided", bound)
