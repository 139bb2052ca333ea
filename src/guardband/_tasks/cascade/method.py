"""A fixed sequence through a cascade. The argument is "Cascades" in docs/mathematics.md."""

from collections.abc import Callable
from dataclasses import dataclass

import numpy as np

from guardband._core.types import Bools, Floats
from guardband._core.vocabulary import MethodInfo
from guardband._methods import pilot as pilot_method
from guardband._methods.results import Result
from guardband._stats import binomial
from guardband._stats.seeding import Key, generator
from guardband._tasks.cascade.path import from_safe_to_cheap, threshold_answering
from guardband._tasks.cascade.rows import Thresholds, TierRows

TWO_TIERS = MethodInfo("two_tiers", "tests in a fixed sequence, from sending everything on")

_PILOT_SHARE, _MOST_IN_A_PILOT = 0.15, 5000


@dataclass(frozen=True, kw_only=True)
class CascadeResult(Result):
    """The candidates are the steps of the sequence, each with its errors and mean cost."""

    cuts: Floats  # steps × tiers: thresholds that decide these rows as the step does, or NaN
    errors: Floats  # where a row counts for 1 on average
    costs: Floats
    thresholds_at: Callable[[int], Thresholds]


def two_tiers(rows: TierRows, alpha: float, delta: float) -> CascadeResult:
    """Start by sending every row on, and let the first tier answer one more score at a time."""
    order = np.argsort(-rows.sure[:, 0], kind="stable")
    sure = rows.sure[order, 0]
    wrong = rows.weighted(rows.wrong)[order]
    costs = rows.costs[order]
    ends = np.flatnonzero(np.append(sure[1:] < sure[:-1], True) & (sure > -np.inf))
    sent_on = wrong[:, 1].sum()
    errors = np.append(sent_on, sent_on + (wrong[:, 0].cumsum() - wrong[:, 1].cumsum())[ends])
    totals = np.append(costs[:, 1].sum(), costs.sum() - costs[:, 1].cumsum()[ends])
    cuts = np.append(np.nan, sure[ends])[:, None]

    def thresholds_at(step: int) -> Thresholds:
        return (threshold_answering(sure, int(ends[step - 1]) + 1 if step else 0),)

    passed = _steps_passed(rows, cuts, errors, alpha, delta)
    return _cheapest(TWO_TIERS.name, passed, cuts, errors, totals / len(sure), thresholds_at)


def after_a_pilot(
    rows: TierRows, alpha: float, delta: float, seed: int, fingerprint: str
) -> CascadeResult:
    """Plan a path through the thresholds on a random share of the units; test it on the rest."""
    weights, size = rows.weights, len(rows.wrong)
    units = size if weights is None else weights.size
    pilot_size = min(round(_PILOT_SHARE * units), _MOST_IN_A_PILOT)
    in_pilot: Bools = generator(Key(seed, fingerprint), "pilot").permutation(units) < pilot_size
    if weights is not None and weights.units is not None:
        in_pilot = in_pilot[weights.units]
    pilot = rows.take(in_pilot)
    path = from_safe_to_cheap(pilot)
    cuts = np.array(path, dtype=np.float64)
    errors, costs = rows.totals_along(cuts).T
    on_the_rest = errors - pilot.totals_along(cuts)[:, 0]
    passed = _steps_passed(rows.take(~in_pilot), cuts, on_the_rest, alpha, delta)
    passed = _steps_passed(rows, cuts[:passed], errors[:passed], alpha, delta)  # the backstop
    method = pilot_method.METHOD.name
    return _cheapest(method, passed, cuts, errors, costs / size, path.__getitem__, pilot_size)


def _steps_passed(rows: TierRows, cuts: Floats, errors: Floats, alpha: float, delta: float) -> int:
    """Count the steps before the first that fails. Only plain rows are tested on ``errors``."""
    if rows.weights is None:
        passes = errors <= binomial.errors_allowed(len(rows.wrong), alpha, delta)
        return int(np.logical_and.accumulate(passes).sum())
    # A stretch of steps passes at once if it would with each row at its worst over the stretch.
    passed, stride = 0, 1
    while stride and passed < len(cuts):
        stretch = cuts[passed : passed + stride]
        if rows.weights.passes(rows.could_be_wrong(stretch), alpha, delta):
            passed, stride = passed + len(stretch), 2 * stride
        else:
            stride = len(stretch) // 2
    return passed


def _cheapest(
    method: str,
    passed: int,
    cuts: Floats,
    errors: Floats,
    costs: Floats,
    thresholds_at: Callable[[int], Thresholds],
    set_aside: int = 0,
) -> CascadeResult:
    steps = np.arange(len(cuts))
    return CascadeResult(
        method=method,
        candidates=steps,
        certified=steps < passed,
        chosen=int(costs[:passed].argmin()) if passed else None,
        set_aside=set_aside,
        cuts=cuts,
        errors=errors,
        costs=costs,
        thresholds_at=thresholds_at,
    )
