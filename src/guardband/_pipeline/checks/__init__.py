"""The checks on a sample, for every task and every workflow.

Each asks one question: read the other way, would the rows give another answer? If they plainly
would, there is no answer. The checks can only refuse, so they need no share of δ.
"""

from collections.abc import Iterable, Sequence
from dataclasses import replace
from typing import Any

from guardband._certificate.contents import amended
from guardband._core.errors import InputError, listing
from guardband._evidence.sample_record import SampleRecord
from guardband._explain.diagnosis import Refusal
from guardband._pipeline.assemble import revoke
from guardband._pipeline.certificate import Certificate
from guardband._pipeline.checks import blank_labels, independence, weighting
from guardband._pipeline.checks.sample import Sample
from guardband._pipeline.task import Task

_CHECKS = (
    weighting.chosen_by_a_study,
    blank_labels.depend_on_the_score,
    blank_labels.split_units,
    weighting.unused_weights,
    independence.shared_sources,
    independence.repeated_rows,
    independence.runs_in_time,
)


def checked(cert: Certificate, record: SampleRecord, task: Task[Any, Any]) -> Certificate:
    """Record what the input shows, and take the rule away if its sample is not as declared.

    This comes last, as the rows that a metric counts may depend on the rule.
    """
    sample = Sample(record, task, cert.design, cert.rule.lower_is_positive, cert)
    warnings = cert.warnings
    if refusal := first_refusal(sample):
        cert = revoke(cert, refusal)
    elif cert.rule.usable and blank_labels.depend_on_the_score(replace(sample, cert=None)):
        warnings = (blank_labels.OTHER_ESTIMATES_ARE_WRONG, *warnings)
    cert = amended(cert, counts={**cert.counts, **counts_in(record)}, warnings=warnings)
    return with_dismissed(cert, record.dismissed)


def with_dismissed(cert: Certificate, columns: Sequence[str]) -> Certificate:
    """Record the columns that the user declared unused."""
    if not columns:
        return cert
    return amended(
        cert,
        settings={**cert.settings, **{f"unused:{name}": True for name in columns}},
        notes=(*cert.notes, f"Declared to say nothing about the sampling: {listing(columns)}."),
    )


def require_plain(sample: Sample, without: Iterable[Any] = ()) -> None:
    """Raise if the sample is not as declared, for a workflow whose result has no refusal."""
    if refusal := first_refusal(sample, without):
        raise InputError(refusal.reason)


def first_refusal(sample: Sample, without: Iterable[Any] = ()) -> Refusal | None:
    refusals = (check(sample) for check in _CHECKS if check not in without)
    return next(filter(None, refusals), None)


def counts_in(record: SampleRecord) -> dict[str, int]:
    counts = {} if record.left_out is None else {"left_out": record.left_out}
    return counts | ({"blank_scores": record.blank_scores} if record.blank_scores else {})
