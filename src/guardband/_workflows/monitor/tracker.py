"""The sequential test of one promise, by betting against it."""

from collections.abc import Sequence
from dataclasses import dataclass, field, replace
from typing import TypeVar

import numpy as np

from guardband._evidence.outcomes import NewLosses
from guardband._stats.betting import Wealth

T = TypeVar("T")

_POINTS_PER_BATCH, _MAX_POINTS = 20, 400


@dataclass(frozen=True)
class PromiseTracker:
    """The state of the test. Its fields are stored, under these names."""

    wealth: Wealth = field(default_factory=Wealth)
    total_loss: float = 0.0
    alarm_at: int | None = None  # the counted row at which the bets raised the alarm
    light_by: float = 0.0  # the number of rows or units, less their total weight
    rows_fed: int = 0
    unflagged_fed: int = 0
    history: tuple[tuple[int, float], ...] = ()  # rows counted, and the log of the wealth then

    def mean_loss(self, alpha: float) -> float:
        """Return the weighted mean loss. A unit of weight below 1 had its loss padded with α."""
        return (self.total_loss - alpha * self.light_by) / (self.wealth.rows - self.light_by)

    def after(self, new: NewLosses, log_limit: float, *, ordered: bool) -> "PromiseTracker":
        ordered = ordered and new.has_order
        losses, order_lost = new.losses, ordered and new.look_sorted
        if order_lost:
            # Highest losses first leaves the least wealth of any order, the true one included.
            losses = np.sort(losses)[::-1]
        wealth, log_wealths = self.wealth.after(losses, new.alpha, as_one_step=not ordered)
        checked = np.arange(len(losses))
        if order_lost or not ordered:
            checked = checked[-1:]
        crossed = checked[log_wealths[checked] >= log_limit][:1]
        alarm_at = self.alarm_at
        if alarm_at is None and len(crossed):
            alarm_at = self.wealth.rows + int(crossed[0]) + 1
        plotted = np.union1d(checked[:: -max(len(checked) // _POINTS_PER_BATCH, 1)], crossed)
        points = [
            (self.wealth.rows + int(row) + 1, round(float(log_wealths[row]), 4)) for row in plotted
        ]
        missing_weight = 0 if new.weight is None else len(losses) - new.weight
        return replace(
            self,
            wealth=wealth,
            total_loss=self.total_loss + float(losses.sum()),
            alarm_at=alarm_at,
            light_by=self.light_by + missing_weight,
            rows_fed=self.rows_fed + new.rows,
            unflagged_fed=self.unflagged_fed + new.unflagged,
            history=thinned((*self.history, *points)),
        )


def joined(batches: Sequence[NewLosses]) -> NewLosses:
    """Join one promise's losses from several batches that have no order among them."""
    weights = [len(each.losses) if each.weight is None else each.weight for each in batches]
    return NewLosses(
        np.concatenate([each.losses for each in batches]),
        batches[0].alpha,
        has_order=False,
        weight=sum(weights),
        rows=sum(each.rows for each in batches),
        unflagged=sum(each.unflagged for each in batches),
    )


def thinned(history: tuple[T, ...]) -> tuple[T, ...]:
    """Drop every other point from the older half of a long history."""
    if len(history) <= _MAX_POINTS:
        return history
    half = len(history) // 2
    return history[:half:2] + history[half:]
