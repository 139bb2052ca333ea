"""The fields of an estimate."""

from dataclasses import dataclass
from typing import TypeAlias

from guardband._core.records import Provenance
from guardband._core.types import Scalar
from guardband._workflows.audit.verdicts import Check, Verdict

Interval: TypeAlias = tuple[float, float]


@dataclass(frozen=True, kw_only=True, repr=False)
class Findings:
    """docs/estimate.md describes each field. With groups, the figures are in the ``parts``."""

    name: Scalar | None = None
    verdict: Verdict | None = None
    checks: tuple[Check, ...] = ()
    confidence: float
    scale: Interval | None = None
    rows: int
    labels: int
    units: int | None = None
    estimate: float | None = None
    interval: Interval | None = None
    humans_only: Interval | None = None
    judge_only: float | None = None
    agreement: float | None = None
    correlation: float | None = None
    worth: int | None = None
    baseline: "Findings | None" = None
    change: float | None = None
    difference: Interval | None = None
    difference_humans_only: Interval | None = None
    parts: tuple["Findings", ...] = ()
    assumptions: tuple[str, ...] = ()
    notes: tuple[str, ...] = ()
    uses_dirichlet_test: bool = False
    fingerprint: str = ""
    model: str | None = None
    source: Provenance | None = None
