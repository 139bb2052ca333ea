"""From a task's findings to a certificate, on the caller's own scale of scores."""

from collections.abc import Mapping, Sequence
from functools import partial
from typing import Any

from guardband._certificate.contents import Finding, amended
from guardband._core.errors import count, listing, show
from guardband._core.frozen import Frozen
from guardband._core.requirements import terms_in
from guardband._core.scale import oriented, round_up_to
from guardband._core.types import Scalar
from guardband._evidence.evidence import CheckedInput
from guardband._explain.diagnosis import Refusal
from guardband._explain.disclosure import rounded_range
from guardband._methods.spec import Spec
from guardband._pipeline.certificate import Certificate
from guardband._pipeline.task import Tested
from guardband._rules.base import Rule, map_one
from guardband.tables import Table


def certificate(task: str, tested: Tested, finding: Finding, data: CheckedInput) -> Certificate:
    """Make the certificate of one result."""
    spec = tested.spec
    if spec.lower_is_positive or data.half_type or data.blank_is_negative:
        finding = _on_the_callers_scale(finding, spec, data)
    changes: dict[str, Any] = {"settings": {**finding.settings, **data.settings}}
    changes["terms"] = {**terms_in(spec.goals), **finding.terms}
    changes["score_range"] = rounded_range(finding.score_range, finding.counts["rows"])
    cert = _with_what_was_asked(finding, tested.task or task, spec, changes, name=tested.name)
    return cert if tested.void is None else revoke(cert, tested.void)


def from_parts(
    task: str,
    spec: Spec,
    rule: Rule,
    parts: Sequence[Certificate],
    *,
    settings: Mapping[str, Scalar | None],
    counts: Mapping[str, int],
    fingerprint: str,
    table: Table | None = None,
    estimates: Mapping[str, float | None] = Frozen(),
    classes: tuple[Scalar, ...] = (),
) -> Certificate:
    """Make the certificate that holds when those of all its groups, labels or sides do."""
    failed, noun = [part for part in parts if not part.certified], str(rule.part_noun)
    ranges = [part.score_range for part in parts if part.score_range]
    reason: Any = partial(describe_failures, failed, noun) if failed else None
    finding = Finding(
        rule=rule.as_read(parts[0].rule.lower_is_positive, parts[0].rule.blank_is_negative),
        method="+".join(dict.fromkeys(m for part in parts for m in part.method.split("+"))),
        reason=reason,
        cause=failed[0].cause if failed else None,
        settings=settings,
        counts=counts,
        score_range=(min(r[0] for r in ranges), max(r[1] for r in ranges)) if ranges else None,
        fingerprint=fingerprint,
        classes=classes,
        table=table,
        estimates=estimates,
        warnings=_warnings_in(parts, noun),
        terms={word: term for part in parts for word, term in part.terms.items()},
    )
    return _with_what_was_asked(finding, task, spec, {}, parts=tuple(parts))


def revoke(cert: Certificate, refusal: Refusal) -> Certificate:
    """Take away a certificate's rule, and every figure that was about it."""
    return amended(
        cert,
        certified=False,
        threshold=None,
        rule=cert.rule.revoked(),
        cause=refusal.cause,
        reason=refusal.reason,
        p_value=None,
        candidate=None,
        candidates=(),
        table=None,
        estimates={},
        naive_threshold=None,
        naive_estimates={},
        curve=None,
        profile=None,
        spread=None,
        parts=tuple(revoke(part, refusal) for part in cert.parts),
    )


def describe_failures(failed: Sequence[Certificate], noun: str, lead: str = "No rule for") -> str:
    """Give the reason of a certificate some of whose groups, labels or sides have no rule."""
    small = [part.name for part in failed if part.cause in ("too_few_rows", "missing_class")]
    names = [part.name for part in failed]
    text = f"{lead} {count(len(failed), noun)}: {listing(names)}."
    if small and len(failed) > 1:
        text += " All are too small." if small == names else f" Too small: {listing(small)}."
    reasons = [f"For {show(part.name)}: {part.reason}" for part in failed[:2]]
    if len(reasons) == 2:  # the sentences that both end with are said once
        first, second = (reason.split(". ") for reason in reasons)
        while len(first) > 1 and first[-1] == second[-1]:
            first, second = first[:-1], second[:-1]
        reasons[0] = ". ".join(first).removesuffix(".") + "."
        opening, *rest = reasons[1].split(". ")
        if opening.partition(": ")[2] == first[0].partition(": ")[2] and rest:
            rest = [sentence for sentence in rest if sentence not in first]
            reasons[1] = ". ".join([f"For {show(failed[1].name)}: The same", *rest])
    return " ".join([text, *reasons])


def _with_what_was_asked(
    finding: Finding,
    task: str,
    spec: Spec,
    changes: dict[str, Any],
    *,
    name: Scalar | None = None,
    parts: tuple[Certificate, ...] = (),
) -> Certificate:
    return Certificate(
        **vars(finding) | changes,
        certified=all(part.certified for part in parts) if parts else finding.rule.usable,
        threshold=finding.rule.threshold,
        task=task,
        requirements=spec.requirements,
        confidence=spec.budget.confidence,
        attempts=spec.budget.attempts,
        design=spec.design,
        seed=spec.seed,
        name=name,
        parts=parts,
    )


def _on_the_callers_scale(finding: Finding, spec: Spec, data: CheckedInput) -> Finding:
    """Undo the negation of scores, and give thresholds the scores' own 16-bit type."""
    lower, naive = spec.lower_is_positive, vars(finding)["naive_threshold"]
    half_type = data.half_type if spec.grid is None else None  # given thresholds stay as they are

    def convert(threshold: float) -> float:
        return oriented(round_up_to(half_type, threshold), lower)

    changes: dict[str, Any] = {
        "rule": finding.rule.mapped(convert).as_read(lower, data.blank_is_negative),
        "naive_threshold": lambda: map_one(convert, naive() if callable(naive) else naive),
    }
    if lower and finding.rule.curve_axis is None:
        changes["curve"] = finding.curve and finding.curve.negated()
        changes["profile"] = finding.profile and finding.profile.negated()
        changes["candidates"] = tuple(0.0 - threshold for threshold in finding.candidates)
        if finding.score_range is not None:
            changes["score_range"] = 0.0 - finding.score_range[1], 0.0 - finding.score_range[0]
    return amended(finding, **changes)


def _warnings_in(parts: Sequence[Certificate], noun: str) -> tuple[str, ...]:
    """Give the first warning of any part, and say which other parts have one."""
    warned = [part for part in parts if part.warnings]
    if not warned:
        return ()
    text = f"For the {noun} {show(warned[0].name)}: {warned[0].warnings[0]}"
    if len(warned) > 1:
        text += f" There are warnings for {listing(part.name for part in warned[1:])} too."
    return (text,)
