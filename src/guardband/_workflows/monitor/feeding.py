"""Feeding a monitor a batch of labelled rows, or of scores alone."""

import warnings
from collections.abc import Callable, Mapping, Sequence
from dataclasses import replace
from typing import NamedTuple

import numpy as np

from guardband._certificate.contents import usable_rule
from guardband._core.arrays import positive_columns, row_count, same_length
from guardband._core.errors import CertificateWarning, InputError, count, show
from guardband._core.options import Options
from guardband._core.types import Bools
from guardband._evidence.outcomes import NewLosses
from guardband._evidence.rows import as_units, rows_where
from guardband._evidence.sample_record import SampleRecord
from guardband._evidence.source import Inputs
from guardband._methods import drift
from guardband._methods.drift import Drift, UnlabelledRows
from guardband._pipeline import checks
from guardband._pipeline.checks.independence import runs_in_time
from guardband._pipeline.checks.sample import Sample
from guardband._pipeline.checks.scale import scale_change
from guardband._stats.seeding import generator
from guardband._workflows.monitor.document import only_flagged_warning
from guardband._workflows.monitor.ids import SeenIds
from guardband._workflows.monitor.status import MonitorStatus
from guardband._workflows.monitor.tracker import joined, thinned

# With fewer rows than this, a batch in time order often looks sorted by chance.
_MIN_ROWS_TO_CALL_SORTED = 100
_MIN_REFERENCE_ROWS = 50


class LabelledBatch(NamedTuple):
    losses: list[NewLosses]  # for each promise
    scale_change: str | None


def read_labels(
    status: MonitorStatus,
    inputs: Inputs,
    describe: Callable[[], SampleRecord],
    options: Options,
    batch_id: object,
) -> tuple[MonitorStatus, list[LabelledBatch]]:
    """Return the monitor with a batch's ids recorded, and that batch unless it is skipped."""
    cert, state = status.cert, status.state
    _check_columns(status, inputs, ("weights", "units"))
    seen = state.labelled_ids
    if _counts_by_id(inputs, seen):
        seen, inputs = _new_rows(seen, inputs, status.task.has_label(cert, inputs))
        if seen == state.labelled_ids:
            return status, []
    # A promise at a declared prevalence stays one, however this batch was sampled.
    outcomes = status.task.outcomes(cert, inputs, {**options, "prevalence": cert.design.prevalence})
    if _was_fed(batch_id, state.batches):
        return status, []
    taken = {"sampled", "lowest_rate", "counts"}.intersection(status.task.options)
    sample = Sample(
        describe(), status.task, outcomes.design, cert.rule.lower_is_positive, cert, taken
    )
    checks.require_plain(sample, without=[runs_in_time])  # a change in time is what it looks for
    if outcomes.unseen_rows:
        warnings.warn(
            f"Left out {count(outcomes.unseen_rows, 'row')} of groups that the certificate never "
            "saw. Nothing was promised for those.",
            stacklevel=3,
        )
    by_name = {part.name: part for part in outcomes.parts}
    has_own_rates = options["sampled"] is not None
    losses = [
        by_name.get(part.name, outcomes).losses(
            goal, None if has_own_rates else part.estimates.get("flagged")
        )
        for part, goal in status.promises
    ]
    rows = outcomes.counts["rows"] if inputs.y_score is None else row_count(inputs.y_true)
    status = status.with_state(
        labelled_ids=seen, batches=_with_batch(state.batches, batch_id, rows)
    )
    return status, [LabelledBatch(losses, scale_change(cert, inputs.y_score))]


def after_labels(
    status: MonitorStatus, batches: Sequence[LabelledBatch], *, ordered: bool
) -> MonitorStatus:
    """Return the monitor with these batches counted: in order, or else all as one step."""
    if not batches:
        return status
    steps = [batch.losses for batch in batches]
    if not ordered and len(steps) > 1:
        steps = [list(map(joined, zip(*steps, strict=True)))]
    for losses in steps:
        pairs = zip(status.state.watches, losses, strict=True)
        watches = tuple(each.after(new, status.log_limit, ordered=ordered) for each, new in pairs)
        status = status.with_state(watches=watches)
        if ordered and any(
            n.look_sorted for n in losses if len(n.losses) >= _MIN_ROWS_TO_CALL_SORTED
        ):
            warnings.warn(
                "This batch looks sorted by score or label, not by time, so it was taken in its "
                "least telling order. To use it fully, leave out ordered=True (--ordered).",
                stacklevel=3,
            )
    change = next(filter(None, (batch.scale_change for batch in batches)), None)
    status = _with_scale(status, change, is_raised=bool(status.alarms))
    for text in only_flagged_warning(status):
        warnings.warn(text, CertificateWarning, stacklevel=3)
    return status


def after_scores(status: MonitorStatus, inputs: Inputs, batch_id: object) -> MonitorStatus:
    """Return the monitor with a batch of unlabelled scores counted."""
    state = status.state
    if _was_fed(batch_id, state.score_batches):
        return status
    _check_columns(status, inputs, ("units",))
    seen, rows = state.scored_ids, row_count(positive_columns(inputs.y_score))
    if _counts_by_id(inputs, seen):
        seen, inputs = _new_rows(seen, inputs, np.ones(rows, dtype=bool))
        if seen == state.scored_ids:
            return status
    new, before = _one_row_per_unit(status, inputs), state.drift or _certified_reference(status)
    if before is not None:
        after = before.after(new, state.false_alarm)
        after = replace(after, history=thinned(after.history))
    elif len(new.scores) >= _MIN_REFERENCE_ROWS:
        after = drift.from_batch(new, state.false_alarm)
    else:
        raise InputError(
            "The first batch of scores is the reference for all later ones, and this has only "
            f"{len(new.scores):,} rows or units. Give at least {_MIN_REFERENCE_ROWS}; more is "
            "better."
        )
    batches = _with_batch(state.score_batches, batch_id, rows)
    status = status.with_state(drift=after, scored_ids=seen, score_batches=batches)
    change = scale_change(status.cert, inputs.y_score)
    return _with_scale(status, change, is_raised=status.has_drifted)


def _with_scale(status: MonitorStatus, change: str | None, *, is_raised: bool) -> MonitorStatus:
    """Record a change of scale beside an alarm or a drift. Refuse rather than report neither."""
    if change is None:
        return status if status.alarms else status.with_state(scale_change=None)
    if not is_raised:
        raise InputError(
            f"{change} Nothing was counted. Feed scores on the old scale, or if the model has "
            "changed, certify it again."
        )
    warnings.warn(change, CertificateWarning, stacklevel=4)
    return status.with_state(scale_change=change)


def _certified_reference(status: MonitorStatus) -> Drift | None:
    """Return the certificate's rows as the reference, if they were one whole plain sample."""
    cert = status.cert
    if cert.profile is None or cert.table is None or not cert.design.mirrors_population:
        return None
    if cert.counts.get("left_out", 0) > cert.counts.get("blank_scores", 0):
        return None
    profile = cert.profile.negated() if cert.rule.lower_is_positive else cert.profile
    reached = np.add(profile.positives, profile.negatives).tolist()
    decided = {cert.rule.verb: round(cert.table.tp + cert.table.fp)}
    rows, rate = cert.counts["rows"], status.state.false_alarm
    return drift.from_counts(profile.thresholds, reached, decided, rows, rate)


def _one_row_per_unit(status: MonitorStatus, inputs: Inputs) -> UnlabelledRows:
    """Take one row of each unit at random, so that those taken are independent."""
    rule, groups = usable_rule(status.cert), inputs.columns.get("groups")
    rule.check_applies(has_groups=groups is not None)
    scores, decisions = rule.drift_signals(inputs.y_score, groups)
    same_length(y_score=scores)
    units = as_units(inputs.columns.get("units"), np.ones(len(scores), dtype=bool))
    if units is None:
        return UnlabelledRows(scores, decisions)
    order = generator(status.cert.seed, scores, units).permutation(len(units))
    taken = order[np.unique(units[order], return_index=True)[1]]
    return UnlabelledRows(scores[taken], {name: rows[taken] for name, rows in decisions.items()})


def _check_columns(status: MonitorStatus, inputs: Inputs, options: tuple[str, ...]) -> None:
    for option in options:
        if (option in inputs.columns) != (getattr(status.cert.design, option) is not None):
            need = "has no" if option in inputs.columns else "counts rows by their"
            raise InputError(f"This certificate {need} {option}. Feed rows as they were certified.")
    if "groups" in inputs.columns:
        status.cert.rule.check_applies(has_groups=True)


def _counts_by_id(inputs: Inputs, seen: SeenIds) -> bool:
    if "ids" not in inputs.columns and seen.hashes:
        raise InputError(
            "This monitor knows its rows by their ids. Give those each time (ids=, or --id), so "
            "that no row counts twice."
        )
    if inputs.columns.keys() >= {"ids", "units"}:
        raise InputError(
            "A unit must be fed whole, so its rows cannot count one by one. Leave the ids out, and "
            "feed each unit once, when all its rows are in."
        )
    return "ids" in inputs.columns


def _new_rows(seen: SeenIds, inputs: Inputs, among: Bools) -> tuple[SeenIds, Inputs]:
    seen, is_new = seen.after(inputs.columns["ids"], among)
    if skipped := int(among.sum() - is_new.sum()):
        warnings.warn(
            f"Skipped {skipped:,} of {count(int(among.sum()), 'row')}, whose ids were counted "
            "before or come earlier in this batch. An id names one row, and its first label stays.",
            stacklevel=4,
        )
    return seen, rows_where(is_new, inputs) if is_new.any() else inputs


def _was_fed(batch_id: object, batches: Mapping[str, int]) -> bool:
    if batch_id is None or str(batch_id) not in batches:
        return False
    warnings.warn(f"The batch {show(batch_id)} was already fed; skipped.", stacklevel=4)
    return True


def _with_batch(batches: dict[str, int], batch_id: object, rows: int) -> dict[str, int]:
    return batches if batch_id is None else {**batches, str(batch_id): rows}
