"""The fields of a certificate. docs/certificates.md describes each."""

from collections.abc import Mapping
from dataclasses import dataclass, field
from typing import Any, Literal, TypeAlias, TypeVar

from guardband._core.errors import NotCertifiedError
from guardband._core.frozen import Frozen
from guardband._core.records import Curve, Profile, Provenance, Spread
from guardband._core.requirements import Requirement
from guardband._core.types import Scalar
from guardband._core.version import VERSION
from guardband._evidence.design import Design
from guardband._rules.base import Rule
from guardband.tables import Table

Cause: TypeAlias = Literal[
    "too_few_rows",
    "weak_model",
    "weak_thresholds",
    "reversed_scores",
    "missing_class",
    "conflict",
    "large_cap",
    "heavy_unit",
    "unsampled_rows",
    "biased_labels",
    "dependent_rows",
    "unused_column",
]


class _WhenRead:
    """A field that may be given as a function, which is called when it is first read.

    A refusal's hint takes a simulation, and a loop over many samples should not pay for each one.
    Nor should thousands of groups for their causes and naive thresholds.
    """

    def __init__(self, default: object = None) -> None:
        self._default = default

    def __set_name__(self, owner: type, name: str) -> None:
        self._name = name

    def __get__(self, instance: object, owner: type) -> Any:
        if instance is None:
            return self._default
        if callable(instance.__dict__[self._name]):
            self.__set__(instance, instance.__dict__[self._name]())
        return instance.__dict__[self._name]

    def __set__(self, instance: object, value: object) -> None:
        instance.__dict__[self._name] = Frozen(value) if isinstance(value, dict) else value


@dataclass(frozen=True, kw_only=True, repr=False)
class Finding:
    """The fields that a task supplies: the rule, and what the rows show around it."""

    rule: Rule
    method: str
    reason: str | None = _WhenRead()  # type: ignore[assignment]
    cause: Cause | None = _WhenRead()  # type: ignore[assignment]
    settings: Mapping[str, Scalar | None] = field(default_factory=dict)
    counts: Mapping[str, int]
    score_range: tuple[float, float] | None = None
    fingerprint: str
    p_value: float | None = None
    candidate: Any = None
    candidates: tuple[Any, ...] = ()
    classes: tuple[Scalar, ...] = ()
    table: Table | None = None
    estimates: Mapping[str, float | None] = field(default_factory=dict)
    naive_threshold: float | None = _WhenRead()  # type: ignore[assignment]
    naive_estimates: Mapping[str, float | None] = _WhenRead(Frozen())  # type: ignore[assignment]
    warnings: tuple[str, ...] = ()
    notes: tuple[str, ...] = ()
    terms: Mapping[str, str] = field(default_factory=dict, compare=False)
    curve: Curve | None = None
    # Not compared, as they follow the input's form: files name their images, and a table has none.
    profile: Profile | None = field(default=None, compare=False)
    spread: Spread | None = field(default=None, compare=False)


@dataclass(frozen=True, kw_only=True, repr=False)
class Contents(Finding):
    """A finding with what was asked. `Certificate` adds the public methods."""

    certified: bool
    threshold: float | None = None
    task: str
    requirements: tuple[Requirement, ...]
    confidence: float | None
    attempts: int = 1
    design: Design
    name: Scalar | None = None
    model: str | None = None
    seed: int
    source: Provenance | None = None
    call: str | None = field(default=None, compare=False)
    version: str = field(default=VERSION, compare=False)
    parts: tuple["Contents", ...] = ()

    def __post_init__(self) -> None:
        for name in ("settings", "counts", "estimates", "terms"):
            object.__setattr__(self, name, Frozen(getattr(self, name)))


F = TypeVar("F", bound=Finding)


def amended(finding: F, **changes: Any) -> F:
    """Copy with changes, as `dataclasses.replace` does, but leave deferred fields deferred."""
    return type(finding)(**vars(finding) | changes)


def usable_rule(cert: Contents) -> Rule:
    if not cert.rule.usable:
        raise NotCertifiedError(f"Nothing was certified, so there is no rule. {cert.reason}")
    return cert.rule
