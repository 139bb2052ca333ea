"""A fixed sequence through a cascade. The argument is "Cascades" in docs/mathematics.md."""

from collections.abc import Sequence
from dataclasses import dataclass

import numpy as np

from guardband._base.types import Bools, Floats, Ints
from guardband._data.bins import short_decimal
from guardband._data.tiers import TierRows
from guardband._routes import cascade_path
from guardband._stats import binomial
from guardband._stats.seeding import Key, generator

_PILOT_SHARE, _MOST_IN_A_PILOT = 0.15, 5000


@dataclass(frozen=True)
class Tested:
    """The steps of the sequence, each with its errors and mean cost on all the rows."""

    method: str
    errors: Ints
    costs: Floats
    certified: Bools
    thresholds: Sequence[tuple[float | None, ...]]
    set_aside: int = 0

    def cheapest(self, allowed: Bools) -> int | None:
        return int(np.where(allowed, self.costs, np.inf).argmin()) if allowed.any() else None


def two_tiers(rows: TierRows, alpha: float, delta: float) -> Tested:
    """From sending everything on, the first tier answers one more distinct score at a time."""
    order = np.argsort(-rows.sure[:, 0], kind="stable")
    sure = rows.sure[order, 0].astype(np.float64)
    wrong = rows.wrong[order]
    costs = rows.costs[order]
    ends = np.flatnonzero(np.append(sure[1:] < sure[:-1], True) & (sure > -np.inf))
    sent_on = wrong[:, 1].sum()
    errors = np.append(sent_on, sent_on + (wrong[:, 0].cumsum() - wrong[:, 1].cumsum())[ends])
    totals = np.append(costs[:, 1].sum(), costs.sum() - costs[:, 1].cumsum()[ends])
    passes = errors <= binomial.errors_allowed(len(sure), alpha, delta)
    return Tested(
        "two_tiers",
        errors,
        totals / len(sure),
        np.logical_and.accumulate(passes),
        _Gaps(sure, ends),
    )


def after_a_pilot(rows: TierRows, alpha: float, delta: float, key: Key) -> Tested:
    """A random share of the rows orders a path through the thresholds. The rest test it."""
    size = len(rows.wrong)
    in_pilot = generator(key, "pilot").permutation(size) < min(
        round(_PILOT_SHARE * size), _MOST_IN_A_PILOT
    )
    pilot = rows.take(in_pilot)
    path = cascade_path.from_safe_to_cheap(pilot)
    on_all = np.array([rows.errors(step) for step in path])
    on_the_rest = on_all - np.array([pilot.errors(step) for step in path])
    passes = on_the_rest <= binomial.errors_allowed(size - len(pilot.wrong), alpha, delta)
    passes &= on_all <= binomial.errors_allowed(size, alpha, delta)  # the backstop
    costs = np.array([rows.mean_cost(step) for step in path])
    return Tested("pilot", on_all, costs, np.logical_and.accumulate(passes), path, len(pilot.wrong))


@dataclass(frozen=True)
class _Gaps(Sequence[tuple[float | None, ...]]):
    """No threshold, and then one below each distinct score. Each is worked out when asked for."""

    sure: Floats
    ends: Ints

    def __len__(self) -> int:
        return len(self.ends) + 1

    def __getitem__(self, step: int) -> tuple[float | None, ...]:  # type: ignore[override]
        if step == 0:
            return (None,)
        end = int(self.ends[step - 1])
        below = float(self.sure[end + 1]) if end + 1 < len(self.sure) else -np.inf
        return (short_decimal(below, float(self.sure[end])),)
