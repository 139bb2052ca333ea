"""A fixed sequence through a cascade. The argument is "Cascades" in docs/mathematics.md."""

from collections.abc import Callable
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
from guardband._tasks.cascade.rows import Thresholds, TierRows

TWO_TIERS = MethodInfo(
    "two_tiers", "exact binomial tests in a fixed sequence, from sending everything on"
)

_PILOT_SHARE, _MOST_IN_A_PILOT = 0.15, 5000


@dataclass(frozen=True, kw_only=True)
class CascadeResult(Result):
    """The candidates are the steps of the sequence, each with its errors and mean cost."""

    errors: Ints
    costs: Floats
    thresholds_at: Callable[[int], Thresholds]


def _cheapest_before_a_failure(
    method: str,
    passes: Bools,
    errors: Ints,
    costs: Floats,
    thresholds_at: Callable[[int], Thresholds],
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
        thresholds_at=thresholds_at,
    )


def two_tiers(rows: TierRows, alpha: float, delta: float) -> CascadeResult:
    """Start by sending every row on, and let the first tier answer one more score at a time."""
    order = np.argsort(-rows.sure[:, 0], kind="stable")
    sure = rows.sure[order, 0].astype(np.float64)
    wrong = rows.wrong[order]
    costs = rows.costs[order]
    ends = np.flatnonzero(np.append(sure[1:] < sure[:-1], True) & (sure > -np.inf))
    sent_on = wrong[:, 1].sum()
    errors = np.append(sent_on, sent_on + (wrong[:, 0].cumsum() - wrong[:, 1].cumsum())[ends])
    totals = np.append(costs[:, 1].sum(), costs.sum() - costs[:, 1].cumsum()[ends])
    passes = errors <= binomial.errors_allowed(len(sure), alpha, delta)

    def thresholds_at(step: int) -> Thresholds:
        if step == 0:
            return (None,)
        end = ends[step - 1]
        below = float(sure[end + 1]) if end + 1 < len(sure) else -np.inf
        return (short_decimal(below, float(sure[end])),)

    mean_costs = totals / len(sure)
    return _cheapest_before_a_failure(TWO_TIERS.name, passes, errors, mean_costs, thresholds_at)


def after_a_pilot(
    rows: TierRows, alpha: float, delta: float, seed: int, fingerprint: str
) -> CascadeResult:
    """Plan a path through the thresholds on a random share of the rows; test it on the rest."""
    size = len(rows.wrong)
    pilot_size = min(round(_PILOT_SHARE * size), _MOST_IN_A_PILOT)
    in_pilot = generator(Key(seed, fingerprint), "pilot").permutation(size) < pilot_size
    pilot = rows.take(in_pilot)
    path = from_safe_to_cheap(pilot)
    cuts = np.array(path, dtype=np.float64)
    on_all, costs = rows.totals_along(cuts).T
    on_the_rest = on_all - pilot.totals_along(cuts)[:, 0]
    passes = on_the_rest <= binomial.errors_allowed(size - pilot_size, alpha, delta)
    passes &= on_all <= binomial.errors_allowed(size, alpha, delta)  # all rows must pass too
    method, costs = pilot_method.METHOD.name, costs / size
    return _cheapest_before_a_failure(method, passes, on_all, costs, path.__getitem__, pilot_size)
