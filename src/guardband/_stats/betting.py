"""A test by betting that stays valid however often it is looked at.

A unit of wealth is shared among bets that start at different rows and back different
alternatives. While the mean loss is at most α the total is a supermartingale, so by Ville's
inequality it ever reaches 1/rate with probability at most that rate.
"""

from dataclasses import dataclass

import numpy as np

from guardband._core.types import Floats, Ints

# Each alternative multiplies the odds of a loss by this factor, and gets this share of the wealth.
_ODDS = np.array([1.3, 2.25, 5.0, 20.0])
_SHARES = np.array([0.15, 0.55, 0.2, 0.1])
_CHUNK = 4096


@dataclass(frozen=True)
class Wealth:
    """The number of rows seen, and the log wealth of the started bets on each alternative."""

    rows: int = 0
    logs: tuple[float, ...] = ()

    def __post_init__(self) -> None:
        if self.rows < 0 or len(self.logs) != (len(_ODDS) if self.rows else 0):
            raise ValueError("the bets do not match the number of rows")

    def after(
        self, losses: Floats, alpha: float, *, as_one_step: bool = False
    ) -> tuple["Wealth", Floats]:
        """Return the wealth after these losses, and the logarithm of the total after each.

        With ``as_one_step``, the bets that would start among the losses all start before the first.
        Then their order does not matter, and only the total after the last has a meaning.
        """
        if as_one_step and len(losses):
            wealth, total = self.after_one_step(*np.unique(losses, return_counts=True), alpha)
            return wealth, np.full(len(losses), total)
        stakes = _stakes(alpha)
        wealth, totals = self, [np.empty(0)]
        for start in range(0, len(losses), _CHUNK):
            part = losses[start : start + _CHUNK, None]
            reserve = _log_reserve(wealth.rows + np.arange(len(part) + 1))[:, None]
            started = reserve[:-1] + np.log(-np.expm1(np.diff(reserve, axis=0)) * _SHARES)
            gains = np.log1p(stakes * (part - alpha))
            growth = np.cumsum(gains, axis=0)
            # held[t] = (held[t − 1] + started[t]) · gain[t], unrolled.
            carried = np.logaddexp.accumulate(started - growth + gains, axis=0)
            held = growth + np.logaddexp(np.array(wealth.logs or -np.inf), carried)
            totals.append(np.logaddexp.reduce(np.hstack([held, reserve[1:]]), axis=1))
            wealth = Wealth(wealth.rows + len(part), tuple(held[-1].tolist()))
        return wealth, np.concatenate(totals)

    def after_one_step(self, losses: Floats, counts: Ints, alpha: float) -> tuple["Wealth", float]:
        """Take one step of `after`, given distinct losses and how many rows have each."""
        rows = self.rows + int(counts.sum())
        before, after = _log_reserve(np.array([self.rows, rows]))
        started = before + np.log(-np.expm1(after - before) * _SHARES)
        growth = counts @ np.log1p(_stakes(alpha) * (losses[:, None] - alpha))
        logs = np.logaddexp(np.array(self.logs or -np.inf), started) + growth
        return Wealth(rows, tuple(logs.tolist())), float(np.logaddexp.reduce([*logs, after]))


def _stakes(alpha: float) -> Floats:
    """Return the bet size for each alternative."""
    return np.asarray((_ODDS - 1) / (1 + alpha * (_ODDS - 1)))


def _log_reserve(rows: np.ndarray) -> Floats:
    """Return the logarithm of the wealth kept for bets that start after so many rows.

    It falls slowly, so that late changes are caught.
    """
    return np.asarray(-0.25 * np.log1p(rows / 10))
