"""Watching a deployed rule for evidence that its promise no longer holds."""

import math
import os
import textwrap
import warnings
from collections.abc import Mapping
from dataclasses import dataclass, field, replace
from types import MappingProxyType
from typing import Any

import numpy as np

from guardband._base import options
from guardband._base.atomic import write_text
from guardband._base.errors import (
    CertificateWarning,
    InputError,
    NotCertifiedError,
    count,
    percent,
    printable,
    show,
)
from guardband._certificate import envelope, storage
from guardband._data.requirements import UNFLAGGED
from guardband._result import Certificate
from guardband._routes import choice
from guardband._stats.betting import Wealth
from guardband._tasks import new_rows
from guardband._tasks.declared import Declared

# With fewer rows than this, a batch in time order often looks sorted by chance.
_PLAINLY_SORTED = 100
_PLAINLY_FILTERED = 10


@dataclass(frozen=True)
class _Watch:
    """One promise: the bets against it, and the counted row at which they raised the alarm."""

    wealth: Wealth = field(default_factory=Wealth)
    total_loss: float = 0.0
    alarm_at: int | None = None
    light_by: float = 0.0  # how much less its rows or units count than 1 each
    rows_fed: int = 0
    unflagged_fed: int = 0

    def mean_loss(self, alpha: float) -> float:
        """A unit that counts for less than 1 had the rest of its loss made up with α."""
        return (self.total_loss - alpha * self.light_by) / (self.wealth.rows - self.light_by)


@dataclass(frozen=True)
class _State:
    certificate: Any
    false_alarm: float
    watches: tuple[_Watch, ...]
    batches: dict[str, int]


class Monitor:
    """Raises an alarm when newly labelled rows are evidence against a certificate's promise.

    While the promise holds, the chance of ever raising one is at most ``false_alarm``, however
    often it is checked. Among the rows that a metric counts, which ones get labelled must not
    depend on their scores or labels: label all of them or a random sample.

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

    def __init__(self, cert: Certificate, *, false_alarm: float = 0.05) -> None:
        if not isinstance(cert, Certificate):
            raise InputError(f"cert must be a certificate, not {show(cert)}. Open one with load.")
        self._names = [str(promise) for promise in new_rows.promises(cert)]
        if not self._names:
            raise NotCertifiedError(f"There is no promise to monitor. {cert.reason}")
        self._cert, self._false_alarm = cert, float(options.share(false_alarm, "false_alarm"))
        self._watches = tuple(_Watch() for _ in self._names)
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
    def batches(self) -> Mapping[str, int]:
        """The id of each batch fed so far, with its number of rows."""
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
        batch_id: str | int | None = None,
        ordered: bool = True,
    ) -> bool:
        """Feed newly labelled rows, shaped as for certifying.

        Rows are in time order, unless ``ordered`` is False: then only their totals count. A batch
        whose ``batch_id`` was fed before is skipped with a warning.

        Give ``weights`` and ``units`` if the certificate has them, with each unit whole in one
        batch. The rows are taken to be sampled as the certificate's were, unless ``sampled`` gives
        their own rates: ``"100%"`` for a plain sample.

        Returns
        -------
        bool
            `alarm`, with these rows counted.
        """
        declared = Declared(sampled=sampled, weights=weights, units=units)
        evidence = new_rows.from_rows(self._cert, y_true, y_score, groups, declared)
        rows = len(y_true) if isinstance(y_true, list | tuple) else np.shape(y_true)[0]
        return self._feed(evidence, batch_id, rows, ordered)

    def update_losses(
        self, losses: Any, *, batch_id: str | int | None = None, ordered: bool = True
    ) -> bool:
        """As `update`, for `certify_losses`: the chosen candidate's new losses, or a dict."""
        evidence = new_rows.from_losses(self._cert, losses)
        return self._feed(evidence, batch_id, len(evidence[0].losses), ordered)

    def save(self, path: str | os.PathLike[str]) -> None:
        """Write the whole state, certificate included, atomically."""
        import msgspec

        cert = storage.fields_of(self._cert)
        state = _State(cert, self._false_alarm, self._watches, self._batches)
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
        return monitor

    def __str__(self) -> str:
        lines = [
            "Alarm: there is evidence that the promise no longer holds. Certify on fresh rows."
            if self.alarm
            else "No alarm: so far there is no evidence against the promise, which is not proof."
        ]
        noun = "unit" if getattr(self._cert.design, "units", None) else "row"
        lines = [textwrap.fill(f"Warning: {text}", 88) for text in self._blind_spots()] + lines
        for promise, watch in zip(new_rows.promises(self._cert), self._watches, strict=True):
            rows = watch.wealth.rows
            line = f"  {promise}: {count(rows, noun)} counted"
            if rows:
                mean = watch.mean_loss(promise.goal.alpha if watch.light_by else 0)
                line += f", with {promise.estimate(mean)} (an estimate)"
            if watch.alarm_at is not None:
                line += f"; alarm at {noun} {watch.alarm_at:,}"
            lines.append(line)
        terms = (
            f"The chance of ever raising a false alarm is at most {percent(self._false_alarm)}, if "
            "the rows labelled are all, or a random sample, of those that each metric counts, are "
            "independent, and come in an order unrelated to their losses or are declared unordered."
        )
        if sampled := getattr(self._cert.design, "sampled", None):
            terms += f" Unless a batch said otherwise, it was taken to be sampled thus: {sampled}."
        if self._cert.confidence is None:
            terms += (
                " CRC promises an average over calibrations, so a threshold a little over the "
                "target is normal: an alarm shows that this one is over, not that the data changed."
            )
        return printable("\n".join([*lines, textwrap.fill(terms, 88)]))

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
        self, evidence: list[new_rows.NewLosses], batch_id: object, rows: int, ordered: bool
    ) -> bool:
        if batch_id is not None and str(batch_id) in self._batches:
            warnings.warn(f"The batch {show(batch_id)} was already fed; skipped.", stacklevel=3)
            return self.alarm
        if ordered and any(e.look_sorted and len(e.losses) >= _PLAINLY_SORTED for e in evidence):
            warnings.warn(
                "This batch looks sorted by score or label, not by time, so it was taken in its "
                "least telling order. Declare it unordered to use it fully.",
                stacklevel=3,
            )
        pairs = zip(self._watches, evidence, strict=True)
        self._watches = tuple(self._advance(watch, new, ordered) for watch, new in pairs)
        if batch_id is not None:
            self._batches[str(batch_id)] = rows
        for text in self._blind_spots():
            warnings.warn(text, CertificateWarning, stacklevel=3)
        return self.alarm

    def _advance(self, watch: _Watch, evidence: new_rows.NewLosses, ordered: bool) -> _Watch:
        ordered = ordered and evidence.has_order
        losses, order_lost = evidence.losses, ordered and evidence.look_sorted
        if order_lost:
            # Highest losses first leaves the least wealth of any order, the true one included.
            losses = np.sort(losses)[::-1]
        wealth, totals = watch.wealth.after(losses, evidence.alpha, as_one_step=not ordered)
        crossed = totals >= -math.log(choice.share(self._false_alarm, len(self._watches)))
        if order_lost or not ordered:
            crossed[:-1] = False
        if watch.alarm_at is None and crossed.any():
            watch = replace(watch, alarm_at=watch.wealth.rows + int(crossed.argmax()) + 1)
        return replace(
            watch,
            wealth=wealth,
            total_loss=watch.total_loss + float(losses.sum()),
            light_by=watch.light_by
            + (0 if evidence.counted is None else len(losses) - evidence.counted),
            rows_fed=watch.rows_fed + evidence.rows,
            unflagged_fed=watch.unflagged_fed + evidence.unflagged,
        )
