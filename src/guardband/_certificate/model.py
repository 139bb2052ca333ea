"""The certificate."""

from __future__ import annotations

import os
from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field
from typing import Any, Literal, TypeAlias

from guardband._base.atomic import write_text
from guardband._base.types import Scalar
from guardband._certificate import expressions, rules, storage, summary
from guardband._certificate.records import Curve, Frozen, Source
from guardband._tally.requirements import Requirement
from guardband.tables import Table

Task: TypeAlias = Literal["binary", "selective", "triage", "multilabel", "losses"]
Cause: TypeAlias = Literal[
    "too_few_rows", "weak_model", "reversed_scores", "missing_class", "conflict", "large_cap"
]


@dataclass(frozen=True, kw_only=True, repr=False)
class Certificate:
    """A decision rule with its guarantee, or the reason why there is none.

    Certificates come from the ``certify`` functions and from `load`. They cannot be changed.
    The rule is always ``score >= threshold``. Where there is a rule for each group, label or
    side, `parts` holds a certificate for each, and ``certified`` says whether all of them are.
    The fields are described in docs/certificates.md.
    """

    certified: bool
    threshold: float | None = None
    task: Task
    requirements: tuple[Requirement, ...]
    confidence: float | None
    method: str
    reason: str | None = None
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
    naive_threshold: float | None = None
    naive_estimates: Mapping[str, float | None] = field(default_factory=dict)
    notes: tuple[str, ...] = ()
    source: Source | None = None
    curve: Curve | None = None
    parts: tuple[Certificate, ...] = ()

    def __post_init__(self) -> None:
        for name in ("settings", "counts", "estimates", "naive_estimates"):
            object.__setattr__(self, name, Frozen(getattr(self, name)))

    @property
    def thresholds(self) -> Any:
        """``(low, high)`` for triage, a mapping by group or label, or None for a single rule.

        A part that is not certified has the threshold None.
        """
        if self.task == "triage":
            return tuple(part.threshold for part in self.parts)
        return Frozen({part.name: part.threshold for part in self.parts}) if self.parts else None

    def predict(self, y_score: Any, *, groups: Any = None) -> Any:
        """Apply the rule to scores shaped like those it was certified on, or to a single score.

        Returns booleans (flagged, included or accepted), or for triage ``"reject"``, ``"review"``
        or ``"accept"``. Raises `NotCertifiedError` for any row that no certified rule covers, and
        warns when scores lie far outside the range that was seen.
        """
        return rules.predict(self, y_score, groups)

    def expression(self, score: str, *, group: str | None = None, like: Any) -> Any:
        """The rule as a native expression for the engine of the frame ``like``.

        That is DuckDB, Polars or Spark; for Dask and pandas it is a Series. Where `predict` would
        raise, for a missing score or an uncertified group, the result is null.
        """
        return expressions.native(self, score, group, like)

    def sql(self, score: str = "score", *, group: str | None = None, dialect: str = "ansi") -> str:
        """The rule as a SQL expression, for ``"ansi"`` (DuckDB, PostgreSQL) or ``"spark"``."""
        return expressions.sql(self, score, group, dialect)

    def to_json(self) -> str:
        """The text that `save` writes."""
        return storage.dumps(self)

    def save(self, path: str | os.PathLike[str]) -> None:
        """Write versioned JSON, atomically."""
        write_text(path, self.to_json())

    def plot(self, ax: Any = None) -> Any:
        """Draw the metric against the threshold with the certified zone. Returns the axes."""
        from guardband._report.certificate_plots import zones

        return zones(self, ax)

    def report(self, path: str | os.PathLike[str] | None = None) -> str:
        """A self-contained HTML report, also written to ``path`` if given."""
        from guardband._report.html import page

        text = page(self)
        if path is not None:
            write_text(path, text)
        return text

    def __str__(self) -> str:
        return summary.text(self)

    def __repr__(self) -> str:
        return f"<Certificate: {summary.verdict(self)}>"

    def _repr_html_(self) -> str:
        from guardband._report.html import card

        return card(self)


def load(path: str | os.PathLike[str]) -> Certificate:
    """Read a certificate that `Certificate.save` wrote, in this release or an earlier one."""
    return storage.certificate_from(storage.read_json(path, "certificate"), Certificate, str(path))


def whole_of(parts: Sequence[Certificate], noun: str, **fields: Any) -> Certificate:
    """The certificate that holds when those of all its groups, labels or sides do."""
    failed = [part for part in parts if not part.certified]
    ranges = [part.score_range for part in parts if part.score_range]
    return Certificate(
        certified=not failed,
        reason=summary.failed_parts(failed, noun) if failed else None,
        cause=failed[0].cause if failed else None,
        method="+".join(dict.fromkeys(m for part in parts for m in part.method.split("+"))),
        seed=parts[0].seed,
        score_range=(min(low for low, _ in ranges), max(high for _, high in ranges)),
        parts=tuple(parts),
        **fields,
    )
