"""The fields of an audit."""

from collections.abc import Mapping
from dataclasses import dataclass, field
from typing import TypeAlias

from guardband._certificate.task_info import task_info
from guardband._core.records import Profile, Provenance
from guardband._core.types import Scalar
from guardband._core.vocabulary import rounded_percent
from guardband._evidence.design import Design
from guardband._workflows.audit.verdicts import Check, Verdict
from guardband.tables import Table

Intervals: TypeAlias = Mapping[str, tuple[float, float]]


@dataclass(frozen=True, kw_only=True, repr=False)
class Findings:
    """The fields of an audit. docs/audit.md describes each."""

    verdict: Verdict | None = None
    checks: tuple[Check, ...] = ()
    confidence: float
    name: Scalar | None = None
    threshold: float | None = None
    rule: str = ""
    task: str
    design: Design
    counts: Mapping[str, int]
    table: Table | None = None
    estimates: Mapping[str, float | None]
    intervals: Intervals
    sizes: Mapping[str, int] = field(default_factory=dict)
    baseline_estimates: Mapping[str, float | None] = field(default_factory=dict)
    differences: Intervals = field(default_factory=dict)
    gaps: Intervals = field(default_factory=dict)
    unpaired: tuple[str, ...] = ()
    part_noun: str | None = None
    parts: tuple["Findings", ...] = ()
    profile: Profile | None = None
    warnings: tuple[str, ...] = ()
    notes: tuple[str, ...] = ()
    terms: Mapping[str, str] = field(default_factory=dict)
    model: str | None = None
    source: Provenance | None = None
    fingerprint: str = field(default="", compare=False)


def required_metrics(found: Findings) -> list[str]:
    margins_last = sorted(found.checks, key=lambda check: check.of_difference)
    return list(dict.fromkeys(check.metric for check in margins_last))


def shown_metrics(found: Findings) -> list[str]:
    """List the required metrics first, and then those that follow from no other."""
    implied = task_info(found.task).words.implied_metrics
    measured = (found.parts[0] if found.parts else found).intervals
    return list(dict.fromkeys(required_metrics(found) + [m for m in measured if m not in implied]))


def change_in(part: Findings, metric: str) -> float | None:
    new, old = part.estimates[metric], part.baseline_estimates[metric]
    return None if new is None or old is None else new - old


def figure(found: Findings, metric: str, value: float | None, *, signed: bool = False) -> str:
    """Write a share as a percentage, or if ``signed`` a change in points."""
    if value is None:
        return "unknown"
    if signed:
        return ("−" if value < 0 else "+") + in_points(found, metric, abs(value))
    return rounded_percent(value) if found.design.is_share(metric) else f"{value:.4g}"


def in_points(found: Findings, metric: str, value: float | None) -> str:
    return figure(found, metric, value).removesuffix("%")
