"""A monitor's certificate and stored state."""

import math
import os
from dataclasses import dataclass, field, replace
from functools import cached_property
from typing import Any, NamedTuple

from guardband._certificate import envelope, storage
from guardband._certificate.migrations import upgrade
from guardband._core.errors import NotCertifiedError, show
from guardband._core.requirements import UNFLAGGED
from guardband._core.vocabulary import Nouns
from guardband._methods.budget import split_evenly
from guardband._methods.drift import Drift, TrackedShare
from guardband._pipeline.certificate import Certificate
from guardband._pipeline.task import Promise, Task, task_named
from guardband._workflows.monitor.ids import SeenIds
from guardband._workflows.monitor.tracker import PromiseTracker

_MIN_ROWS_TO_CALL_FILTERED = 10


@dataclass(frozen=True)
class MonitorState:
    """The stored fields, beside the certificate. docs/certificates.md describes each."""

    false_alarm: float
    watches: tuple[PromiseTracker, ...]
    batches: dict[str, int]  # the number of rows in each, by its id
    labelled_ids: SeenIds = field(default_factory=SeenIds)
    drift: Drift | None = None
    score_batches: dict[str, int] = field(default_factory=dict)
    scored_ids: SeenIds = field(default_factory=SeenIds)
    scale_change: str | None = None  # how the latest scores, or those that raised the alarm, differ


class TrackedPromise(NamedTuple):
    name: str
    promise: Promise
    tracker: PromiseTracker

    @property
    def cannot_see_a_miss(self) -> bool:
        """Whether only flagged rows have been fed, though this promise's misses are unflagged."""
        (part, goal), rows = self.promise, self.tracker.rows_fed
        only_flagged = rows >= _MIN_ROWS_TO_CALL_FILTERED and not self.tracker.unflagged_fed
        is_chance = (part.estimates.get("flagged") or 0) ** rows >= 1e-3
        return only_flagged and goal.tested.misses <= UNFLAGGED and not is_chance


@dataclass(frozen=True)
class MonitorStatus:
    cert: Certificate
    promises: list[Promise]
    state: MonitorState

    @classmethod
    def start(cls, cert: Certificate, false_alarm: float) -> "MonitorStatus":
        promises = task_named(cert.task).promises(cert)
        if not promises:
            raise NotCertifiedError(f"There is no promise to monitor. {cert.reason}")
        trackers = (PromiseTracker(),) * len(promises)
        return cls(cert, promises, MonitorState(false_alarm, trackers, batches={}))

    @classmethod
    def load(cls, path: str | os.PathLike[str]) -> "MonitorStatus":
        fields = upgrade.read_file(path, "monitor")
        cert = storage.from_fields(fields.get("certificate"), Certificate, str(path))
        return cls.from_fields(fields, cert, str(path))

    @classmethod
    def from_fields(cls, fields: dict[str, Any], cert: Certificate, name: str) -> "MonitorStatus":
        stored = {key: value for key, value in fields.items() if key != "certificate"}
        state = envelope.from_values(stored, MonitorState, name)
        promises = task_named(cert.task).promises(cert)
        if len(state.watches) != len(promises) or not promises or not 0 < state.false_alarm < 1:
            raise envelope.damaged(name, "it does not match its certificate")
        return cls(cert, promises, state)

    def to_json(self) -> str:
        fields = {"certificate": storage.to_fields(self.cert), **envelope.to_values(self.state)}
        return envelope.seal("monitor", fields)

    def with_state(self, **changes: Any) -> "MonitorStatus":
        return replace(self, state=replace(self.state, **changes))

    @property
    def task(self) -> Task[Any, Any]:
        return task_named(self.cert.task)

    @cached_property
    def tracked(self) -> list[TrackedPromise]:
        names = (
            f"{part.design.as_asked(goal.requirement)}"
            f"{'' if part.name is None else f' for {show(part.name)}'}"
            for part, goal in self.promises
        )
        return list(map(TrackedPromise, names, self.promises, self.state.watches))

    @property
    def alarms(self) -> dict[str, int]:
        return {n: t.alarm_at for n, _, t in self.tracked if t.alarm_at is not None}

    @property
    def is_blind(self) -> bool:
        """Whether the rows fed could not have raised an alarm, so that none means nothing."""
        return bool(self.state.scale_change) or all(t.cannot_see_a_miss for t in self.tracked)

    @property
    def has_drifted(self) -> bool:
        return self.state.drift is not None and self.state.drift.warning is not None

    @property
    def has_labels(self) -> bool:
        return any(tracker.wealth.rows for tracker in self.state.watches)

    @property
    def log_limit(self) -> float:
        """The logarithm of the wealth that raises an alarm. The promises share the rate."""
        return -math.log(split_evenly(self.state.false_alarm, len(self.promises)))

    @property
    def noun(self) -> str:
        """The word for what is counted, such as "row" or "unit"."""
        return "unit" if self.cert.design.units else Nouns.from_terms(self.cert.terms).row

    def share_name(self, gauge: TrackedShare) -> str:
        if gauge.mark is None:
            return f"share {gauge.decision}"
        return self.cert.rule.describe_drift_mark(gauge.mark, Nouns.from_terms(self.cert.terms).row)
