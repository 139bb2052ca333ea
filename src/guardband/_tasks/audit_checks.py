"""The verdict of an audit on each requirement, and on each margin against a baseline."""

from collections.abc import Mapping, Sequence
from typing import Any

from guardband._base import options
from guardband._base.errors import InputError, listing, show
from guardband._certificate.findings import Check, Verdict
from guardband._data.requirements import Requirement
from guardband._routes import choice
from guardband._routes.intervals import Measure
from guardband._tasks.audit_rows import Sample
from guardband.tables._ratio import canonical, lookup


def margins(margin: Any, baseline: Any, sample: Sample, task: str) -> list[Requirement]:
    """Each as a requirement on the difference, new minus old."""
    if baseline is None:
        options.unused("without a baseline", margin=margin)
    if margin is None:
        return []
    if isinstance(margin, str) and "=" in margin:
        margin = options.by_name(margin, "margin")
    if not isinstance(margin, Mapping):
        margin = dict.fromkeys(
            ("recall", "specificity") if task == "binary" else ("accuracy",), margin
        )
    found = []
    for name, value in margin.items():
        metric = canonical(str(name))
        if metric not in sample.differences or metric == "flagged":
            known = listing(each for each in sample.differences if each != "flagged")
            raise InputError(f"margin names {show(name)}. Use one of {known}.")
        size = float(options.share(value, "Each margin", closed=True))
        is_ceiling = _lower_is_better(metric)
        found.append(
            Requirement(metric, "<=", size) if is_ceiling else Requirement(metric, ">=", -size)
        )
    return found


def _lower_is_better(metric: str) -> bool:
    if "/" not in metric:
        return metric in ("fpr", "fnr", "error", "cost")
    ratio, errors = lookup(metric), {"fp", "fn"}
    if ratio.hits <= errors and not ratio.misses & errors:
        return True
    if ratio.misses <= errors and not ratio.hits & errors:
        return False
    raise InputError(f"Neither more nor less of {metric} is better, so it can have no margin.")


def checks(
    samples: Sequence[Sample],
    requirements: Sequence[Requirement],
    of_differences: Sequence[Requirement],
    delta: float,
) -> list[Check]:
    """To hold, all must pass, which needs no split of δ. Any may be broken, which does."""
    asked = [(each, False) for each in requirements] + [(each, True) for each in of_differences]
    to_break = choice.share(delta, max(len(samples) * len(asked), 1))
    found = []
    for sample in samples:
        for requirement, of_difference in asked:
            measures = sample.differences if of_difference else sample.measures
            if requirement.metric not in measures:
                raise InputError(f"This audit measures {listing(measures)}. Require one of those.")
            verdict, bound = _judged(measures[requirement.metric], requirement, delta, to_break)
            found.append(Check(requirement, of_difference, sample.name, verdict, bound))
    return found


def _judged(
    measure: Measure, requirement: Requirement, to_hold: float, to_break: float
) -> tuple[Verdict, float]:
    if requirement.direction == ">=":
        worst, best = measure.low(to_hold), measure.high(to_break)
        holds = worst >= requirement.target
        broken = best < requirement.target
    else:
        worst, best = measure.high(to_hold), measure.low(to_break)
        holds = worst <= requirement.target
        broken = best > requirement.target
    if holds:
        return "holds", worst
    return ("broken", best) if broken else ("undecided", worst)
