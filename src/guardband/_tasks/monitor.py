"""Watching a deployed rule for evidence that its promise no longer holds."""

import math
import os
import warnings
from collections.abc import Mapping
from dataclasses import dataclass, field, replace
from types import MappingProxyType
from typing import Any

import numpy as np

from guardband._base import options
from guardband._base.arrays import as_array, positive_columns
from guardband._base.atomic import write_text
from guardband._base.errors import (
    CertificateWarning,
    InputError,
    NotCertifiedError,
    count,
    percent,
    show,
)
from guardband._base.types import Bools
from guardband._certificate import envelope, storage
from guardband._certificate.rules import Tiers
from guardband._certificate.standing import Standing, Trace
from guardband._data import tiers
from guardband._data.columns import has_label, rows_where
from guardband._data.requirements import UNFLAGGED
from guardband._data.seen import Seen
from guardband._explain import drift as drift_words
from guardband._result import Certificate
from guardband._routes import choice, drift
from guardband._routes.drift import Drift
from guardband._tasks import new_rows, new_scores
from guardband._tasks.declared import Declared
from guardband._tasks.new_rows import NewLosses
from guardband._tasks.watch import Watch, thinned

# With fewer rows than this, a batch in time order often looks sorted by chance.
_PLAINLY_SORTED = 100
_PLAINLY_FILTERED = 10
_LEAST_REFERENCE = 50
_ALL_SEEN = (
    "Every id in this batch was counted before, so it was skipped. An id names one row for good, "
    "and its first label stays."
)

_Watch = Watch  # as pickles from version 0.1.0 name it


@dataclass(frozen=True)
class _State:
    certificate: Any
    false_alarm: float
    watches: tuple[Watch, ...]
    batches: dict[str, int]
    labelled_ids: Seen = field(default_factory=Seen)
    drift: Drift | None = None
    score_batches: dict[str, int] = field(default_factory=dict)
    scored_ids: Seen = field(default_factory=Seen)


class Monitor:
    """Raises an alarm when newly labelled rows are evidence against a certificate's promise.

    While the promise holds, the chance of ever raising one is at most ``false_alarm``, however
    often it is checked. Among the rows that a metric counts, which ones get labelled must not
    depend on their scores or labels: label all of them or a random sample.

    Before labels arrive, `update_scores` warns when the scores have moved.

    References
    ----------
    Ville (1939), "Étude critique de la notion de collectif", and "Monitoring" in
    docs/mathematics.md.

    Examples
    --------
    >>> import guardband as gb
    >>> cert = gb.certify([1] * 100 + [0] * 100, [0.8] * 100 + [0.2] * 100, "precision >= 0.9")
    >>> monitor = Monitor(cert)
    >>> monitor.update([1] * 50, [0.8] * 50), monitor.update([1, 0] * 25, [0.8] * 50)
    (False, True)
    """

    __module__ = "guardband"

    # None of these is ever changed in place, so monitors can share them to begin with.
    _drift: Drift | None = None
    _score_batches: Mapping[str, int] = MappingProxyType({})
    _labelled_ids = _scored_ids = Seen()

    def __init__(self, cert: Certificate, *, false_alarm: float = 0.05) -> None:
        if not isinstance(cert, Certificate):
            raise InputError(f"cert must be a certificate, not {show(cert)}. Open one with load.")
        self._names = [str(promise) for promise in new_rows.promises(cert)]
        if not self._names:
            raise NotCertifiedError(f"There is no promise to monitor. {cert.reason}")
        self._cert, self._false_alarm = cert, float(options.share(false_alarm, "false_alarm"))
        self._watches = tuple(Watch() for _ in self._names)
        self._batches: dict[str, int] = {}

    @property
    def certificate(self) -> Certificate:
        return self._cert

    @property
    def false_alarm(self) -> float:
        return self._false_alarm

    @property
    def alarm(self) -> bool:
        """Whether an alarm has been raised. Once raised, it stays."""
        return bool(self.alarms)

    @property
    def alarms(self) -> dict[str, int]:
        """For each promise in alarm, how many rows had counted toward it by then."""
        pairs = zip(self._names, self._watches, strict=True)
        return {name: watch.alarm_at for name, watch in pairs if watch.alarm_at is not None}

    @property
    def drift(self) -> bool:
        """Whether `update_scores` has shown that the scores moved. Once it has, this stays."""
        return self._drift is not None and self._drift.warning is not None

    @property
    def batches(self) -> Mapping[str, int]:
        """The id of each labelled batch fed so far, with its number of rows."""
        return MappingProxyType(self._batches)

    def update(
        self,
        y_true: Any,
        y_score: Any,
        *,
        groups: Any = None,
        weights: Any = None,
        units: Any = None,
        sampled: str | None = None,
        ids: Any = None,
        batch_id: str | int | None = None,
        ordered: bool = True,
    ) -> bool:
        """Feed newly labelled rows, shaped as for certifying.

        Rows are in time order, unless ``ordered`` is False: then only their totals count. A batch
        whose ``batch_id`` was fed before is skipped with a warning.

        With ``ids``, a row counts once, in the first batch that has its label. So a log can be fed
        again as its labels are filled in.

        Give ``weights`` and ``units`` if the certificate has them, with each unit whole in one
        batch. The rows are taken to be sampled as the certificate's were, unless ``sampled`` gives
        their own rates: ``"100%"`` for a plain sample.

        Returns
        -------
        bool
            `alarm`, with these rows counted.
        """
        seen = self._labelled_ids
        if _counts_by_id(ids, units, seen):
            labelled = self._has_label(y_true)
            seen, is_new = seen.after(ids, labelled)
            if not is_new.any():
                if labelled.any():
                    warnings.warn(_ALL_SEEN, stacklevel=2)
                return self.alarm
            y_true, y_score, groups, weights = rows_where(is_new, y_true, y_score, groups, weights)
        declared = Declared(sampled=sampled, weights=weights, units=units)
        evidence = new_rows.from_rows(self._cert, y_true, y_score, groups, declared)
        return self._feed(evidence, batch_id, _rows_in(y_true), ordered, seen)

    def update_scores(
        self,
        y_score: Any,
        *,
        groups: Any = None,
        units: Any = None,
        ids: Any = None,
        batch_id: str | int | None = None,
    ) -> bool:
        """Feed rows that have no label yet: all that the rule met, or a random sample of them.

        They are compared with the certificate's rows if those were one plain sample, and otherwise
        with the first batch. While the population is the same, the chance of ever warning is at
        most ``false_alarm``. A warning is a reason to label, not proof of a broken promise.

        Returns
        -------
        bool
            `drift`, with these rows counted.
        """
        if _was_fed(batch_id, self._score_batches):
            return self.drift
        seen = self._scored_ids
        rows = _rows_in(positive_columns(y_score))
        if _counts_by_id(ids, units, seen):
            seen, is_new = seen.after(ids, np.ones(rows, dtype=bool))
            if not is_new.any():
                warnings.warn(_ALL_SEEN, stacklevel=2)
                return self.drift
            y_score, groups = rows_where(is_new, y_score, groups)
        new = new_scores.unlabelled(self._cert, y_score, groups, units)
        before = self._drift or new_scores.reference_in(self._cert, self._false_alarm)
        if before is not None:
            after = before.after(new, self._false_alarm)
            self._drift = replace(after, history=thinned(after.history))
        elif len(new.scores) < _LEAST_REFERENCE:
            raise InputError(
                f"The first batch of scores is the reference for all later ones, and this has only "
                f"{len(new.scores):,} rows or units. Give at least {_LEAST_REFERENCE}; more is "
                "better."
            )
        else:
            self._drift = drift.from_batch(new, self._false_alarm)
        self._scored_ids = seen
        if batch_id is not None:
            self._score_batches = {**self._score_batches, str(batch_id): rows}
        return self.drift

    def update_losses(
        self, losses: Any, *, batch_id: str | int | None = None, ordered: bool = True
    ) -> bool:
        """As `update`, for `certify_losses`: the chosen candidate's new losses, or a dict."""
        evidence = new_rows.from_losses(self._cert, losses)
        return self._feed(evidence, batch_id, len(evidence[0].losses), ordered, self._labelled_ids)

    def plot(self, ax: Any = None) -> Any:
        """Draw the evidence against each promise or, before any label, the share flagged in each
        batch of scores. Returns the axes.
        """
        from guardband._report import monitor_plots

        standing = self._standing()
        if standing.shares and not any(trace.points for trace in standing.traces):
            return monitor_plots.shares(standing, ax)
        return monitor_plots.evidence(standing, ax)

    def report(self, path: str | os.PathLike[str] | None = None) -> str:
        """Returns a self-contained HTML page, and also writes it to ``path`` if given."""
        from guardband._report.html import monitor_page

        text = monitor_page(self._standing())
        if path is not None:
            write_text(path, text)
        return text

    def save(self, path: str | os.PathLike[str]) -> None:
        """Write the whole state, certificate included, atomically."""
        import msgspec

        state = _State(
            certificate=storage.fields_of(self._cert),
            false_alarm=self._false_alarm,
            watches=self._watches,
            batches=self._batches,
            labelled_ids=self._labelled_ids,
            drift=self._drift,
            score_batches=dict(self._score_batches),
            scored_ids=self._scored_ids,
        )
        write_text(path, envelope.seal("monitor", msgspec.to_builtins(state)))

    @classmethod
    def load(cls, path: str | os.PathLike[str]) -> "Monitor":
        """Resume from a saved state."""
        import msgspec

        version, fields = envelope.read_json(path, "monitor")
        state = envelope.convert(fields, _State, str(path))
        envelope.refuse_unread(fields, msgspec.to_builtins(state), str(path), ("certificate",))
        cert = storage.certificate_from(state.certificate, version, Certificate, str(path))
        if len(state.watches) != len(new_rows.promises(cert)) or not state.watches:
            raise envelope.damaged(str(path), "it does not match its certificate")
        monitor = cls(cert, false_alarm=state.false_alarm)
        monitor._watches, monitor._batches = state.watches, state.batches
        monitor._drift, monitor._score_batches = state.drift, state.score_batches
        monitor._labelled_ids, monitor._scored_ids = state.labelled_ids, state.scored_ids
        return monitor

    def __str__(self) -> str:
        return str(self._standing())

    @property
    def _log_limit(self) -> float:
        """The promises share the rate of false alarms."""
        return -math.log(choice.share(self._false_alarm, len(self._watches)))

    def _standing(self) -> Standing:
        noun = "unit" if getattr(self._cert.design, "units", None) else "row"
        pairs = zip(new_rows.promises(self._cert), self._watches, strict=True)
        standing = Standing(
            cert=self._cert,
            status="No alarm",
            headline="so far there is not enough evidence against the promise, which is not proof.",
            warnings=tuple(self._blind_spots()),
            noun=noun,
            traces=tuple(_trace(promise, watch, noun) for promise, watch in pairs),
            log_limit=self._log_limit,
            terms=self._terms(),
        )
        if self.alarm:
            headline = "there is evidence that the promise no longer holds. Certify on fresh rows."
            standing = replace(standing, status="Alarm", headline=headline)
        if self._drift is None:
            return standing
        if not any(watch.wealth.rows for watch in self._watches):
            standing = replace(standing, headline="no label has tested the promise yet.")
        moved = drift_words.warning(self._drift, self._cert)
        return replace(
            standing,
            warnings=tuple(filter(None, (moved, *standing.warnings))),
            scores=drift_words.sentences(self._drift, self._cert, self._false_alarm),
            shares=drift_words.shares(self._drift, self._cert),
        )

    def _terms(self) -> str:
        terms = (
            f"The chance of ever raising a false alarm is at most {percent(self._false_alarm)}, if "
            "the labelled rows are all, or a random sample, of those that each metric counts, are "
            "independent, and come in time order or are declared unordered."
        )
        if self._labelled_ids.hashes:
            terms += " How soon a row gets its label must not depend on its score or that label."
        if sampled := getattr(self._cert.design, "sampled", None):
            terms += f" Unless a batch said otherwise, it was taken to be sampled thus: {sampled}."
        if self._cert.confidence is None:
            terms += (
                " CRC promises an average over calibrations, so a threshold a little over the "
                "target is normal: an alarm shows that this one is over, not that the data changed."
            )
        return terms

    def _has_label(self, y_true: Any) -> Bools:
        """A row with no tags has been labelled, and so has a cascade's with any result."""
        if isinstance(self._cert.rule, Tiers):
            if self._cert.requirements[0].metric == "agreement":  # its last tier needs no label
                return np.ones(_rows_in(y_true), dtype=bool)
            return np.asarray(~np.isnan(tiers.outcomes(y_true)).all(axis=1))
        if self._cert.rule.decides_cells:
            return np.ones(_rows_in(y_true), dtype=bool)
        return has_label(y_true)

    def _blind_spots(self) -> list[str]:
        for promise, watch in zip(new_rows.promises(self._cert), self._watches, strict=True):
            only_flagged = watch.rows_fed >= _PLAINLY_FILTERED and not watch.unflagged_fed
            if only_flagged and promise.goal.tested.misses <= UNFLAGGED:
                flagged = promise.part.estimates.get("flagged") or 0
                if flagged**watch.rows_fed < 1e-3:
                    return [
                        f"All {watch.rows_fed:,} rows so far were flagged, so this monitor cannot "
                        f"see a miss for {promise}. Label a random share of the unflagged rows too."
                    ]
        return []

    def _feed(
        self, evidence: list[NewLosses], batch_id: object, rows: int, ordered: bool, seen: Seen
    ) -> bool:
        if _was_fed(batch_id, self._batches, stacklevel=4):
            return self.alarm
        if ordered and any(e.look_sorted and len(e.losses) >= _PLAINLY_SORTED for e in evidence):
            warnings.warn(
                "This batch looks sorted by score or label, not by time, so it was taken in its "
                "least telling order. Declare it unordered to use it fully.",
                stacklevel=3,
            )
        pairs = zip(self._watches, evidence, strict=True)
        self._watches = tuple(w.after(new, self._log_limit, ordered=ordered) for w, new in pairs)
        self._labelled_ids = seen
        if batch_id is not None:
            self._batches[str(batch_id)] = rows
        for text in self._blind_spots():
            warnings.warn(text, CertificateWarning, stacklevel=3)
        return self.alarm


def score_batches(monitor: Monitor) -> Mapping[str, int]:
    """As `Monitor.batches`, for those with no labels."""
    return monitor._score_batches


def _was_fed(batch_id: object, batches: Mapping[str, int], stacklevel: int = 3) -> bool:
    if batch_id is None or str(batch_id) not in batches:
        return False
    warnings.warn(f"The batch {show(batch_id)} was already fed; skipped.", stacklevel=stacklevel)
    return True


def _rows_in(values: Any) -> int:
    if isinstance(values, list | tuple):
        return len(values)
    return int((getattr(values, "shape", None) or as_array(values, "Each column").shape)[0])


def _counts_by_id(ids: Any, units: Any, seen: Seen) -> bool:
    if ids is None and seen.hashes:
        raise InputError(
            "This monitor knows its rows by their ids. Give those each time (ids=, or --id), so "
            "that no row counts twice."
        )
    if ids is not None and units is not None:
        raise InputError(
            "A unit must be fed whole, so its rows cannot count one by one. Leave the ids out, and "
            "feed each unit once, when all its rows are in."
        )
    return ids is not None


def _trace(promise: new_rows.Promise, watch: Watch, noun: str) -> Trace:
    line = f"{promise}: {count(watch.wealth.rows, noun)} counted"
    if watch.wealth.rows:
        mean = watch.mean_loss(promise.goal.alpha if watch.light_by else 0)
        line += f", with {promise.estimate(mean)} (an estimate)"
        # Weights and sampling rates slow the bets down.
        if watch.light_by and mean > promise.goal.alpha and watch.alarm_at is None:
            line += ", which misses the target. An audit of these rows may tell sooner"
    if watch.alarm_at is not None:
        line += f"; alarm at {noun} {watch.alarm_at:,} of those"
    return Trace(str(promise), promise.requirement.metric, line, watch.history, watch.alarm_at)
