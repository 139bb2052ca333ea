"""The fields of a certificate. docs/certificates.md describes each."""

from collections.abc import Mapping
from dataclasses import dataclass, field
from typing import Any, Literal, TypeAlias

from guardband._base.frozen import Frozen
from guardband._base.types import Scalar
from guardband._base.version import VERSION
from guardband._certificate.records import Curve, Profile, Source, Spread
from guardband._certificate.rules import Rule
from guardband._certificate.vocabulary import Task
from guardband._data.design import Design
from guardband._data.requirements import Requirement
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
]


class _WhenRead:
    """A field that may be given as a function, which is called when it is first read.

    A refusal's hint takes a simulation, and a loop over many samples should not pay for each one.
    Nor should thousands of groups for their naive thresholds.
    """

    def __init__(self, default: object = None) -> None:
        self._default = default

    def __set_name__(self, owner: type, name: str) -> None:
        self._name = name

    def __get__(self, instance: object, owner: type) -> Any:
        if instance is None:
            return self._default
        if callable(instance.__dict__[self._name]):
            instance.__dict__[self._name] = instance.__dict__[self._name]()
        return instance.__dict__[self._name]

    def __set__(self, instance: object, value: object) -> None:
        instance.__dict__[self._name] = Frozen(value) if isinstance(value, Mapping) else value


@dataclass(frozen=True, kw_only=True, repr=False)
class Contents:
    """All that wording, storing and drawing need. `Certificate` adds the public methods."""

    certified: bool
    threshold: float | None = None
    rule: Rule
    task: Task
    requirements: tuple[Requirement, ...]
    confidence: float | None
    attempts: int = 1
    design: Design
    method: str
    reason: str | None = _WhenRead()  # type: ignore[assignment]
    cause: Cause | None = None
    name: Scalar | None = None
    model: str | None = None
    seed: int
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
    source: Source | None = None
    version: str = field(default=VERSION, compare=False)
    curve: Curve | None = None
    # Not compared, as they follow the input's form: files name their images, and a table has none.
    profile: Profile | None = field(default=None, compare=False)
    spread: Spread | None = field(default=None, compare=False)
    parts: tuple["Contents", ...] = ()

    def __post_init__(self) -> None:
        for name in ("settings", "counts", "estimates", "terms"):
            object.__setattr__(self, name, Frozen(getattr(self, name)))

    def __getstate__(self) -> dict[str, Any]:
        """Every field, worked out."""
        return {name: getattr(self, name) for name in vars(self)}
