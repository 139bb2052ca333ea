"""A fixed sequence that a few units plan. See "Probed units" in docs/mathematics.md."""

import math
from collections.abc import Callable
from dataclasses import dataclass
from itertools import pairwise, takewhile

import numpy as np
import scipy  # loads its parts on first use

from guardband._core.decimals import short_decimal
from guardband._core.requirements import Goal, Shape
from guardband._core.types import Bools, Floats
from guardband._core.vocabulary import MethodInfo
from guardband._evidence.designs.base import row_weights
from guardband._evidence.designs.units import UnitSample
from guardband._evidence.score_sample import Sums
from guardband._stats.seeding import Key, generator

METHOD = MethodInfo(
    "unit_sequence",
    "Dirichlet tests in a fixed sequence that a few units planned",
    test="dirichlet",
    uses_seed=True,
    tests_few_candidates=True,
)
BETTING_METHOD = MethodInfo(
    "unit_bets",
    "randomised betting tests in a fixed sequence that a few units planned",
    test="dirichlet",  # as the backstop
    uses_seed=True,
    tests_few_candidates=True,
    risk_note="A bet can pass where the bound drawn here is a little above α.",
)

# These were tuned on synthetic populations. Any values are valid, with a stake below 1.
_CANDIDATES, _VARIANCE_FACTOR, _RANK_HANDICAP = 150, 4.0, 0.03
_ROWS_OF_THE_FIT = 20  # of the rarer class: with so many, the probe counts as much as its fit
_STAKE = 0.95  # the share of a bet's wealth that the worst possible unit would lose
_BETS_BELOW = 2.0  # times ln(1/δ): the gain, in units of the limit b, up to which bets do better
_SCORES_TO_DRAW = 50  # with fewer distinct ones, too few data sets are possible for a fair draw


@dataclass(frozen=True)
class Plan:
    thresholds: Floats  # in the order of their tests
    bets: bool


def plan(probe: UnitSample, goal: Goal, testing_units: int, delta: float) -> Plan:
    """Start where the probe suggests the best chance. Then count ever more rows."""
    thresholds = _candidates(probe)[:: 1 if goal.shape is Shape.TOP else -1]
    if len(thresholds) < 2:
        return Plan(thresholds, bets=False)
    sums, times = _expected_sums(probe, goal, thresholds), testing_units / probe.size
    start = int(sums.margins(goal.alpha, times, _VARIANCE_FACTOR).argmax())
    gain, limit = -sums.total(goal.alpha)[start], sums.limits[start]
    limit_decides = times * gain < _BETS_BELOW * math.log(1 / delta) * limit
    return Plan(thresholds[start:], bool(limit_decides and gain * limit > sums.squares[start]))


def passing(
    planned: Plan, rest: UnitSample, everyone: UnitSample, goal: Goal, delta: float, key: Key
) -> int:
    """Count the thresholds that pass on the other units, and in the backstop, before one fails."""
    backstop = delta

    def passes(threshold: float) -> bool:
        return rest.p_value(goal, threshold, delta) <= delta

    test: Callable[[float], bool] = passes
    if planned.bets:
        test = _bet(rest, goal, wealth_needed=(1 - generator(key, "bets").random()) / delta)
        backstop = 2 * delta if len(everyone.bins.low) >= _SCORES_TO_DRAW else delta

    def both_pass(threshold: float) -> bool:
        return test(threshold) and everyone.p_value(goal, threshold, backstop) <= backstop

    return len(list(takewhile(both_pass, planned.thresholds.tolist())))


def _bet(units: UnitSample, goal: Goal, wealth_needed: float) -> Callable[[float], bool]:
    def passes(threshold: float) -> bool:
        values, limit = units.values(goal, threshold)[0], units.limit(goal, threshold)
        log_wealth = np.log1p(-_STAKE * values / limit).sum()
        return limit < math.inf and bool(log_wealth >= math.log(wealth_needed))

    return passes


def _candidates(probe: UnitSample) -> Floats:
    """Return falling thresholds, with as many among the probe's positives as among all its rows."""
    finite = np.isfinite(probe.bins.low)
    scores, places = probe.bins.low[finite], probe.bins.spread()[finite]
    if len(scores) < 2:
        return scores
    between = np.interp(np.linspace(places[0], places[-1], _CANDIDATES), places, scores)
    thresholds = [short_decimal(low, high) for low, high in pairwise(np.unique(between).tolist())]
    lowest = probe.bins.threshold(int(np.flatnonzero(finite)[-1]))
    return np.unique([lowest, *thresholds, *probe.limits.rates.edges])[::-1]


def _expected_sums(probe: UnitSample, goal: Goal, thresholds: Floats) -> Sums:
    """Average the probe's own sums, which are noisy, with those of a fit, which may be wrong."""
    seen, fitted = probe.sums(goal, thresholds), _smoothed_sums(probe, goal, thresholds)
    rarer = min(probe.bins.totals)
    trust = rarer / (rarer + _ROWS_OF_THE_FIT)

    def mixed(own: Floats, smooth: Floats) -> Floats:
        return trust * own + (1 - trust) * smooth

    hits, misses = mixed(seen.hits, fitted.hits), mixed(seen.misses, fitted.misses)
    return Sums(hits, misses, mixed(seen.squares, fitted.squares), fitted.limits)


def _smoothed_sums(probe: UnitSample, goal: Goal, thresholds: Floats) -> Sums:
    """Take each class's scores to be normal, with one variance, and ignore the units."""
    rows, weights = probe.rows, row_weights(probe.rows)
    if probe.scales_down:
        weights = np.minimum(weights, probe.limits.cap)
    finite = np.isfinite(rows.scores)
    scores, labels, weights = rows.scores[finite], rows.labels[finite], weights[finite] + 1e-300
    scaled = _on_a_normal_scale(scores, labels)
    classes = labels.astype(np.intp)
    totals, squares = (np.bincount(classes, each, 2) for each in (weights, weights**2))
    means = np.bincount(classes, weights * scaled, 2) / np.maximum(totals, 1e-300)
    spread = np.sqrt(np.average((scaled - means[classes]) ** 2, weights=weights)) + 1e-9
    cuts = np.interp(thresholds, scores[::-1], scaled[::-1])
    side = 1 if goal.shape is Shape.TOP else -1
    counted = scipy.special.ndtr(side * (means[:, None] - cuts) / spread)  # of each class
    miss = int(bool(goal.tested.misses & {"tp", "fn"}))
    harms = np.where(np.arange(2) == miss, 1 - goal.alpha, goal.alpha)
    hits, misses = totals[1 - miss] * counted[1 - miss], totals[miss] * counted[miss]
    limits = probe.limit_at_each(goal, thresholds)
    return Sums(hits, misses, (squares * harms**2) @ counted, limits)


def _on_a_normal_scale(scores: Floats, labels: Bools) -> Floats:
    """Return the scores, their logits or their normal ranks: whichever look the most normal."""
    shares = scores + (scores.max() <= 0)  # lower_is_positive negates probabilities
    scales = [scores, scipy.special.ndtri(scipy.stats.rankdata(scores) / (len(scores) + 1))]
    if shares.min() >= 0 and shares.max() <= 1:
        scales[0] = scipy.special.logit(np.clip(shares, 1e-6, 1 - 1e-6))
    normal = scipy.special.ndtri(np.arange(1, len(scores) + 1) / (len(scores) + 1))

    def fit(scaled: Floats) -> float:
        scaled = scaled / (np.abs(scaled).max() or 1)
        means = np.bincount(labels, scaled) / np.maximum(np.bincount(labels), 1)
        residuals = np.sort(scaled - means[labels.astype(np.intp)])
        return float(residuals @ normal / (np.linalg.norm(residuals) * np.linalg.norm(normal) or 1))

    chosen = scales[0] if fit(scales[0]) > fit(scales[1]) - _RANK_HANDICAP else scales[1]
    return np.asarray(chosen / (np.abs(chosen).max() or 1))
