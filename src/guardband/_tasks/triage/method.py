"""Two thresholds with a band between. The argument is "Groups, labels and triage" in
docs/mathematics.md.
"""

from dataclasses import replace

import numpy as np

from guardband._core.metrics import METRICS
from guardband._core.requirements import Objective
from guardband._core.types import Bools
from guardband._evidence.bins import Bins
from guardband._evidence.tally import Tally
from guardband._methods import zones
from guardband._methods.budget import ErrorBudget
from guardband._methods.choice import test_tally
from guardband._methods.intersection import Intersection
from guardband._methods.results import ScoreResult
from guardband._methods.spec import ScoreSpec
from guardband._stats import binomial

_WHERE_BOTH_HOLD = Objective("accuracy", METRICS["accuracy"])
_SHARE_FOR_THE_CAP = 0.1  # of δ; the test of the cap on review changes little with its level


def budget_of_a_side(budget: ErrorBudget, *, has_cap: bool) -> ErrorBudget:
    return replace(budget, parts=2, reserved=_SHARE_FOR_THE_CAP if has_cap else 0.0)


def narrowest_band(
    tally: Tally, rejecting: ScoreSpec, accepting: ScoreSpec
) -> tuple[ScoreResult, ScoreResult]:
    """Find a certified threshold for each side, with as few rows as possible between them."""
    if not rejecting.is_binomial:
        return _uncrossed(test_tally(rejecting, tally), test_tally(accepting, tally))
    key = tally.key(rejecting.seed)
    sides = [Intersection(spec, tally.bins.totals) for spec in (rejecting, accepting)]

    def attempt(tally: Tally) -> tuple[tuple[ScoreResult, ScoreResult], Bools]:
        sample = rejecting.sample(tally)
        low, high = (side.zone(sample, key) for side in sides)
        both, to_split = zones.best_cut(tally.bins, low & high, _WHERE_BOTH_HOLD)
        cuts = _nearest(tally.bins, low.cuts, high.cuts) if both is None else (both, both)
        return (low.result(tally, sample, cuts[0]), high.result(tally, sample, cuts[1])), to_split

    return tally.refine(attempt)[1]


def _uncrossed(rejecting: ScoreResult, accepting: ScoreResult) -> tuple[ScoreResult, ScoreResult]:
    """Put in order two thresholds that are each the best for one side alone."""
    if rejecting.chosen is None or accepting.chosen is None or rejecting.chosen <= accepting.chosen:
        return rejecting, accepting
    lows = np.sort([*rejecting.candidates[rejecting.certified], rejecting.chosen])
    highs = np.sort([*accepting.candidates[accepting.certified], accepting.chosen])
    highs = highs[np.isfinite(highs) & (highs >= lows[0])]
    if not len(highs):
        return replace(rejecting, chosen=None), accepting
    lows = lows[np.searchsorted(lows, highs, side="right") - 1]
    bins = accepting.sample.weighted
    low_tp, low_fp, _, _ = bins.cells_at(lows)
    tp, fp, _, tn = bins.cells_at(highs)
    best = np.lexsort((-(tp + tn), low_tp + low_fp - tp - fp))[0]
    low = _as_tested(rejecting, lows[best])
    # A higher threshold in the same gap accepts the same rows, and was covered by their test.
    high = max(_as_tested(accepting, highs[best]), low)
    return replace(rejecting, chosen=low), replace(accepting, chosen=high)


def reviews_at_most(reviewed: int, rows: int, share: float, budget: ErrorBudget) -> bool:
    """Whether every band that holds so few of the rows is shown to hold at most this share."""
    level = budget_of_a_side(budget, has_cap=True).reserved_level
    return binomial.passes(reviewed, rows, share, level / (rows + 1))


def _as_tested(result: ScoreResult, candidate: float) -> float:
    """Where the candidates are cuts, each was tested at the threshold in the gap below it."""
    if result.candidates is not result.sample.bins.low:
        return float(candidate)
    return result.sample.threshold(int(np.count_nonzero(result.candidates >= candidate)) - 1)


def _nearest(bins: Bins, low: Bools, high: Bools) -> tuple[int | None, int | None]:
    """The certified pair with the fewest rows between, or the one side that can stand alone."""
    lows = np.flatnonzero(low & bins.possible)
    highs = np.flatnonzero(high & bins.possible)
    next_low = np.searchsorted(lows, highs)  # later cuts are lower thresholds
    paired = next_low < len(lows)
    if paired.any():
        flagged = np.cumsum(bins.sizes)
        lows, highs = lows[next_low[paired]], highs[paired]
        best = (flagged[lows] - flagged[highs]).argmin()
        return int(lows[best]), int(highs[best])
    if len(highs):
        return None, int(highs[-1])
    if len(lows):
        return int(lows[0]), None
    return None, None
