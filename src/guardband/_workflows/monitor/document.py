"""A monitor as a document, for the terminal and the report alike."""

import json
from functools import partial

from guardband._certificate import envelope
from guardband._core.errors import count, percent
from guardband._core.vocabulary import metric_name, rounded_percent
from guardband._methods.drift import Drift
from guardband._report import certificate_text
from guardband._report.document import Content, Document, Picture, Section
from guardband._report.sources import how_to_reproduce, rests_on
from guardband._stats.seeding import digest
from guardband._workflows.monitor import plots
from guardband._workflows.monitor.status import MonitorStatus, TrackedPromise

_ALARM_UNDER_CRC = (
    "CRC promises an average over calibrations, so a threshold may well miss the target a little: "
    "an alarm shows that this one misses it, not that the data changed."
)


def monitor_document(status: MonitorStatus) -> Document:
    cert, drift = status.cert, status.state.drift
    verdict, headline = _verdict(status)
    evidence = Picture(
        partial(plots.evidence, status),
        "The evidence against each promise as labels came in",
        "The evidence is what a bet against the promise has won, from a stake of 1. While the "
        "promise holds, it tends to fall.",
    )
    labels = [
        evidence if status.has_labels else None,
        *(_describe(status, t) for t in status.tracked),
        _ALARM_UNDER_CRC if status.alarms and cert.confidence is None else None,
    ]
    certified = [f"The promise was that {certificate_text.headline(cert)}"]
    scale_change = [status.state.scale_change] if status.state.scale_change else []
    asked = " and ".join(str(cert.design.as_asked(each)) for each in cert.requirements)
    counted = Section("Labels", f"Labelled {status.noun}s", labels)
    scores = Section(
        "Scores", "Before labels arrive", _describe_drift(status, drift) if drift else []
    )
    method = [
        "A bet against each promise, on every labelled row. By Ville's inequality, it is unlikely "
        "ever to win much while the promise holds.",
        rests_on(preprint=False),
    ]
    return Document(
        status=verdict,
        headline=headline,
        title=f"Monitoring of {asked}",
        tone="broken" if status.alarms else "plain",
        warnings=[*scale_change, *_drift_warning(status), *only_flagged_warning(status)],
        model=cert.model,
        summary=[counted, scores],
        sections=lambda: [
            Section(None, "What was certified", certified + certificate_text.describe_rule(cert)),
            counted,
            scores,
            Section("Method", "Method", method),
            Section("Assumes", "Assumptions", [_assumptions(status)]),
            how_to_reproduce(
                None, _fingerprint(status), facts=[("Certified on", cert.fingerprint)]
            ),
        ],
    )


def only_flagged_warning(status: MonitorStatus) -> list[str]:
    """Warn if only flagged rows have been fed for a promise whose misses are unflagged."""
    return [
        f"All {each.tracker.rows_fed:,} rows so far were flagged, so this monitor cannot see a "
        f"miss for {each.name}. Label a random share of the unflagged rows too."
        for each in status.tracked
        if each.cannot_see_a_miss
    ][:1]


def _fingerprint(status: MonitorStatus) -> str:
    state = json.dumps(envelope.to_values(status.state), default=str)
    return digest(status.cert.fingerprint, state)


def _verdict(status: MonitorStatus) -> tuple[str, str]:
    if status.alarms:
        return "Alarm", "there is evidence that the promise no longer holds. Certify on fresh rows."
    if status.state.scale_change:
        return "No verdict", "the scale of the scores has changed, and the promise is for the old."
    if status.is_blind:
        return "No verdict", "flagged rows alone cannot test the promise."
    if not status.has_labels:
        return "No alarm", "no label has tested the promise yet."
    return (
        "No alarm",
        "so far there is not enough evidence against the promise, which is not proof.",
    )


def _describe(status: MonitorStatus, tracked: TrackedPromise) -> str:
    name, (part, goal), tracker = tracked
    line = f"{name}: {count(tracker.wealth.rows, status.noun)} counted"
    if tracker.wealth.rows:
        mean = tracker.mean_loss(goal.alpha if tracker.light_by else 0)
        subject = metric_name(goal.requirement.metric, part.terms)
        line += f", with {part.design.describe_mean_loss(goal, subject, mean)} (an estimate)"
        # Weights and sampling rates slow the bets down.
        if tracker.light_by and mean > goal.alpha and tracker.alarm_at is None:
            line += ", which misses the target. An audit of these rows may tell sooner"
    if tracker.alarm_at is not None:
        line += f"; alarm at {status.noun} {tracker.alarm_at:,} of those"
    return line


def _assumptions(status: MonitorStatus) -> str:
    text = (
        f"The chance of ever raising a false alarm is at most {percent(status.state.false_alarm)}, "
        "if the labelled rows are all, or a random sample, of those that each metric counts, are "
        "independent, and come batch after batch in time order."
    )
    if status.state.labelled_ids.hashes:
        text += " How soon a row gets its label must not depend on its score or that label."
    if sampled := status.cert.design.sampled:
        text += f" Unless a batch said otherwise, it was taken to be sampled thus: {sampled}."
    return text


def _drift_warning(status: MonitorStatus) -> list[str]:
    drift = status.state.drift
    if drift is None or (batch := drift.warning) is None:
        return []
    gauge, now = drift.gauges[batch.telling], batch.shares[batch.telling]
    return [
        f"The scores have moved. The {status.share_name(gauge)} was "
        f"{rounded_percent(gauge.reference)} in the reference, and {rounded_percent(now)} in the "
        "batch that set off this warning. This is a reason to label fresh rows, not proof that the "
        "promise is broken."
    ]


def _main_gauge(drift: Drift) -> int:
    """Pick the share of a decision, or else the one that warned, or the one nearest a half."""
    if drift.gauges[0].decision is not None:
        return 0
    if drift.warning is not None:
        return drift.warning.telling
    return min(range(len(drift.gauges)), key=lambda at: abs(drift.gauges[at].reference - 0.5))


def _describe_drift(status: MonitorStatus, drift: Drift) -> list[Content]:
    noun = status.noun
    source = "that were certified" if drift.reference_is_certificate else "of the first batch"
    reference = f"the {count(drift.reference_rows, noun)} {source}"
    if not drift.history:
        return [f"The reference is {reference}. Later batches are compared with it."]
    index = _main_gauge(drift)
    gauge, latest = drift.gauges[index], drift.history[-1].shares[index]
    found = "" if drift.warning else ", with no sign so far that they have moved"
    return [
        Picture(
            partial(plots.shares, status, drift),
            "A share in each batch of scores, beside the reference",
            "The range allows for the reference being a sample. A small batch can leave it by "
            "chance, which sets off no warning.",
        ),
        f"{count(drift.rows, noun)} compared with {reference}{found}. The "
        f"{status.share_name(gauge)} was {rounded_percent(gauge.reference)} there, and is "
        f"{rounded_percent(latest)} in the latest batch.",
        "The chance of ever warning falsely that they have moved is at most "
        f"{percent(status.state.false_alarm)}, if the {noun}s are independent and are all, or a "
        "random sample, of those that the rule meets.",
    ]
