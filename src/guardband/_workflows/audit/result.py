"""An audit as users hold it."""

from collections.abc import Iterator, Mapping, Sequence
from dataclasses import dataclass, replace
from functools import partial
from typing import Any

from guardband._certificate import envelope, storage
from guardband._certificate.migrations import pickles
from guardband._core import validate
from guardband._evidence.design import Design
from guardband._report.document import Document
from guardband._report.result import Reportable
from guardband._stats.intervals import Measure, Unpaired, two_sided
from guardband._workflows.audit import document, plots, sentences
from guardband._workflows.audit.findings import Findings
from guardband._workflows.audit.verdicts import Check, Measured, worst

_IN_JSON = (
    *("name", "verdict", "confidence", "threshold", "counts", "table", "estimates", "intervals"),
    *("baseline_estimates", "differences", "gaps", "sizes", "fingerprint", "warnings", "notes"),
)


@dataclass(frozen=True, kw_only=True, repr=False)
class Audit(Findings, Reportable):
    """What `audit` found: ``intervals`` and ``estimates`` by metric, the ``table``, and with
    requirements a ``verdict``. ``parts`` has the same for each group, and ``gaps`` an interval
    for the highest group's value less the lowest's. See docs/audit.md.
    """

    __module__ = "guardband"

    parts: tuple["Audit", ...] = ()

    def plot(self, ax: Any = None) -> Any:
        """Draw the intervals as a forest plot. Returns the axes."""
        return plots.forest(self, ax)

    def _document(self) -> Document:
        return document.audit_document(self)

    def __repr__(self) -> str:
        return f"<Audit: {sentences.status(self)}: {sentences.headline(self)}>"

    def __getstate__(self) -> dict[str, Any]:
        return envelope.pickled(envelope.to_values(replace(self, gaps=dict(self.gaps))))

    def __setstate__(self, state: dict[str, Any]) -> None:
        _, fields = pickles.stored_form(state, "audit")
        convert = partial(storage.rule_or_design, [fields["task"]])
        vars(self).update(vars(envelope.from_values(fields, Audit, "This pickle", (), convert)))


class _GapIntervals(Mapping[str, tuple[float, float]]):
    """Each gap's interval, worked out when first read, as it takes new bounds on every group."""

    def __init__(self, gaps: Mapping[str, Measure], delta: float) -> None:
        self._gaps, self._delta = gaps, delta
        self._known: dict[str, tuple[float, float]] = {}

    def __getitem__(self, metric: str) -> tuple[float, float]:
        if metric not in self._known:
            self._known |= two_sided({metric: self._gaps[metric]}, self._delta)
        return self._known[metric]

    def __iter__(self) -> Iterator[str]:
        return iter(self._gaps)

    def __len__(self) -> int:
        return len(self._gaps)

    def __repr__(self) -> str:
        return repr(dict(self))


def build_audit(
    measured: Measured,
    checks: Sequence[Check],
    delta: float,
    task: str,
    design: Design,
    terms: Mapping[str, str],
    *,
    has_scores: bool,
) -> Audit:
    """Work out the intervals of the whole and of each part."""
    by_part: dict[Any, list[Check]] = {}
    for check in checks:
        by_part.setdefault(check.part, []).append(check)
    build_part = partial(
        build_audit, delta=delta, task=task, design=design, terms=terms, has_scores=has_scores
    )
    outcomes = measured.outcomes
    return Audit(
        verdict=worst(checks),
        checks=tuple(checks),
        confidence=validate.confidence_of(delta),
        name=outcomes.name,
        threshold=outcomes.threshold if has_scores else None,
        task=task,
        design=design,
        counts=outcomes.counts,
        table=outcomes.table(),
        estimates={name: measure.estimate for name, measure in measured.measures.items()},
        intervals=two_sided(measured.measures, delta),
        sizes={name: measure.size for name, measure in measured.measures.items()},
        baseline_estimates={name: measure.estimate for name, measure in measured.baseline.items()},
        differences=two_sided(measured.differences, delta),
        gaps=_GapIntervals(measured.gaps, delta) if measured.parts else {},
        unpaired=tuple(n for n, m in measured.differences.items() if isinstance(m, Unpaired)),
        parts=tuple(build_part(p, by_part.get(p.outcomes.name, ())) for p in measured.parts),
        profile=outcomes.profile() if has_scores else None,
        notes=outcomes.notes,
        terms=terms,
    )


def json_values(audit: Audit) -> dict[str, Any]:
    checks = [{**vars(check), "requirement": str(check.requirement)} for check in audit.checks]
    values = {name: getattr(audit, name) for name in _IN_JSON}
    values["gaps"] = dict(audit.gaps)
    return {**values, "checks": checks, "parts": list(map(json_values, audit.parts))}
