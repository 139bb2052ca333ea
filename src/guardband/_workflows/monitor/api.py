"""The public monitor."""

import os
from collections.abc import Mapping
from types import MappingProxyType
from typing import Any

from guardband._certificate import envelope
from guardband._certificate.migrations import pickles
from guardband._core import options as option_table
from guardband._core import validate
from guardband._core.atomic import write_text
from guardband._core.errors import InputError, show
from guardband._core.irreplaceable import check_replaceable
from guardband._core.options import Options
from guardband._evidence.source import Inputs
from guardband._pipeline.certificate import Certificate
from guardband._report.document import Document
from guardband._report.result import Reportable
from guardband._workflows.monitor import feeding, plots
from guardband._workflows.monitor.document import monitor_document
from guardband._workflows.monitor.status import MonitorStatus


class Monitor(Reportable):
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

    def __init__(self, cert: Certificate, *, false_alarm: float = 0.05) -> None:
        if not isinstance(cert, Certificate):
            raise InputError(f"cert must be a certificate, not {show(cert)}. Open one with load.")
        self._status = MonitorStatus.start(cert, float(validate.share(false_alarm, "false_alarm")))

    @property
    def certificate(self) -> Certificate:
        return self._status.cert

    @property
    def false_alarm(self) -> float:
        return self._status.state.false_alarm

    @property
    def alarm(self) -> bool:
        """Whether an alarm has been raised. Once raised, it stays."""
        return bool(self.alarms)

    @property
    def alarms(self) -> dict[str, int]:
        """For each promise in alarm, how many rows had counted toward it by then."""
        return self._status.alarms

    @property
    def drift(self) -> bool:
        """Whether `update_scores` has shown that the scores moved. Once it has, this stays."""
        return self._status.has_drifted

    @property
    def batches(self) -> Mapping[str, int]:
        """The id of each labelled batch fed so far, with its number of rows."""
        return MappingProxyType(self._status.state.batches)

    def update(
        self,
        y_true: Any,
        y_score: Any,
        *,
        groups: Any = None,
        weights: Any = None,
        units: Any = None,
        sampled: Any = None,
        lowest_rate: float | None = None,
        counts: Any = None,
        ids: Any = None,
        batch_id: str | int | None = None,
        ordered: bool = False,
    ) -> bool:
        """Feed newly labelled rows, shaped as for certifying.

        Only the batch's totals count, unless ``ordered`` says that its rows are in time order:
        then an alarm can come at any row. A batch whose ``batch_id`` was fed before is skipped with
        a warning. One whose scores are on another scale raises `InputError`, unless it raises the
        alarm.

        With ``ids``, a row counts once, in the first batch that has its label. So a log can be fed
        again as its labels are filled in.

        Give ``weights`` and ``units`` if the certificate has them, with each unit whole in one
        batch. The rows are taken to be sampled as the certificate's were, unless ``sampled`` gives
        their own rates: ``"100%"`` for a plain sample. ``counts`` is as for `certify`.

        Returns
        -------
        bool
            `alarm`, with these rows counted.
        """
        columns = {"groups": groups, "weights": weights, "units": units, "ids": ids}
        columns |= {"counts": counts, "lowest_rate": lowest_rate}
        positive = self.certificate.settings.get("pos_label")
        options = option_table.checked({**columns, "sampled": sampled, "pos_label": positive})
        inputs = self._inputs(y_true, y_score, options)
        status, batches = feeding.read_labels(
            self._status, inputs, inputs.record, options, batch_id
        )
        self._status = feeding.after_labels(status, batches, ordered=ordered)
        return self.alarm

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
        inputs = self._inputs(None, y_score, {"groups": groups, "units": units, "ids": ids})
        self._status = feeding.after_scores(self._status, inputs, batch_id)
        return self.drift

    def update_losses(
        self,
        losses: Any,
        *,
        weights: Any = None,
        units: Any = None,
        sampled: Any = None,
        lowest_rate: float | None = None,
        batch_id: str | int | None = None,
        ordered: bool = False,
    ) -> bool:
        """Feed the chosen candidate's new losses, or a dict of them, for `certify_losses`.

        The other arguments are as for `update`.
        """
        if "losses" not in self._status.task.arguments:
            raise InputError(
                "This certificate has a threshold. Use update, with labels and scores."
            )
        design = {
            "weights": weights,
            "units": units,
            "sampled": sampled,
            "lowest_rate": lowest_rate,
        }
        return self.update(losses, None, **design, batch_id=batch_id, ordered=ordered)

    def plot(self, ax: Any = None) -> Any:
        """Draw the evidence against each promise or, before any label, the share flagged in each
        batch of scores. Returns the axes.
        """
        drift = self._status.state.drift
        if drift is not None and drift.history and not self._status.has_labels:
            return plots.shares(self._status, drift, ax)
        return plots.evidence(self._status, ax)

    def save(self, path: str | os.PathLike[str]) -> None:
        """Write the whole state, certificate included, atomically."""
        check_replaceable(path, by="monitor")
        write_text(path, self._status.to_json())

    @classmethod
    def load(cls, path: str | os.PathLike[str]) -> "Monitor":
        """Resume from a saved state."""
        monitor = cls.__new__(cls)
        monitor._status = MonitorStatus.load(path)
        return monitor

    def _inputs(self, y_true: Any, y_score: Any, options: Options) -> Inputs:
        inputs = Inputs.from_arguments(y_true, y_score, options)
        return self._status.task.arranged(inputs, options, self.certificate)

    def _document(self) -> Document:
        return monitor_document(self._status)

    def __getstate__(self) -> dict[str, Any]:
        """Pickle the stored form. The certificate pickles itself, as it may hold any object."""
        return envelope.pickled(envelope.to_values(self._status.state)) | {
            "_cert": self.certificate
        }

    def __setstate__(self, state: dict[str, Any]) -> None:
        _, fields = pickles.stored_form(state, "monitor")
        self._status = MonitorStatus.from_fields(fields, state["_cert"], "This pickle")
