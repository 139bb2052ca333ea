"""A fixed sequence through a cascade. The argument is "Cascades" in docs/mathematics.md."""

from collections.abc import Sequence
from dataclasses import dataclass

import numpy as np

from guardband._core.decimals import short_decimal
from guardband._core.types import Bools, Floats, Ints
from guardband._core.vocabulary import MethodInfo
from guardband._methods import pilot as pilot_method
from guardband._methods.results import Result
from guardband._stats import binomial
from guardband._stats.seeding import Key, generator
from guardband._tasks.cascade.path import from_safe_to_cheap
from guardband._tasks.cascade.rows import TierRows

TWO_TIERS = MethodInfo(
    "two_tiers", "exact binomial tests in a fixed sequence, from sending everything on"
)

_PILOT_SHARE, _MOST_IN_A_PILOT = 0.15, 5000


@dataclass(frozen=True, kw_only=True)
class CascadeResult(Result):
    """The candidates are the steps of the sequence, each with its errors and mean cost."""

    errors: Ints
    costs: Floats
    thresholds: Sequence[tuple[float | None, ...]]


def _cheapest_before_a_failure(
    method: str,
    passes: Bools,
    errors: Ints,
    costs: Floats,
    thresholds: Sequence[tuple[float | None, ...]],
    set_aside: int = 0,
) -> CascadeResult:
    certified = np.logical_and.accumulate(passes)
    return CascadeResult(
        method=method,
        candidates=np.arange(len(passes)),
        certified=certified,
        chosen=int(np.where(certified, costs, np.inf).argmin()) if certified.any() else None,
        set_aside=set_aside,
        errors=errors,
        costs=costs,
        thresholds=thresholds,
    )


def two_tiers(rows: TierRows, alpha: float, delta: float) -> CascadeResult:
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
    mean_costs = totals / len(sure)
    return _cheapest_before_a_failure(TWO_TIERS.name, passes, errors, mean_costs, _Gaps(sure, ends))


def after_a_pilot(
    rows: TierRows, alpha: float, delta: float, seed: int, fingerprint: str
) -> CascadeResult:
    """A random share of the rows orders a path through the thresholds. The rest test it."""
    size = len(rows.wrong)
    in_pilot = generator(Key(seed, fingerprint), "pilot").permutation(size) < min(
        round(_PILOT_SHARE * size), _MOST_IN_A_PILOT
    )
    pilot = rows.take(in_pilot)
    path = from_safe_to_cheap(pilot)
    on_all = np.array([rows.errors(step) for step in path])
    on_the_rest = on_all - np.array([pilot.errors(step) for step in path])
    passes = on_the_rest <= binomial.errors_allowed(size - len(pilot.wrong), alpha, delta)
    passes &= on_all <= binomial.errors_allowed(size, alpha, delta)  # the backstop
    costs = np.array([rows.mean_cost(step) for step in path])
    method, set_aside = pilot_method.METHOD.name, len(pilot.wrong)
    return _cheapest_before_a_failure(method, passes, on_all, costs, path, set_aside)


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
