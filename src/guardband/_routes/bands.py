"""Two thresholds with a band between. The argument is "Groups, labels and triage" in
docs/mathematics.md.
"""

from dataclasses import replace

import numpy as np

from guardband._base.types import Bools
from guardband._data.bins import Bins, Tally
from guardband._data.requirements import Objective
from guardband._routes import zones
from guardband._routes.results import TallyResult
from guardband._stats import binomial
from guardband.tables._ratio import METRICS

_WHERE_BOTH_HOLD = Objective("accuracy", METRICS["accuracy"])


def narrowest(
    tally: Tally, rejecting: zones.Intersection, accepting: zones.Intersection, seed: int
) -> tuple[TallyResult, TallyResult]:
    """A certified threshold for each side, with as few rows as possible between them."""
    key = tally.key(seed)

    def attempt(bins: Bins) -> tuple[tuple[zones.Zone, zones.Zone, int | None], Bools]:
        low, high = rejecting.zone(bins, key), accepting.zone(bins, key)
        shared, unknown = zones.best_cut(bins, low & high, _WHERE_BOTH_HOLD)
        return (low, high, shared), unknown

    tally, (low, high, shared) = tally.settle(attempt)
    if shared is not None:
        return low.result(tally, shared), high.result(tally, shared)
    low_cut, high_cut = _nearest(tally.bins, low.cuts, high.cuts)
    return low.result(tally, low_cut), high.result(tally, high_cut)


def narrowest_of(rejecting: TallyResult, accepting: TallyResult) -> tuple[TallyResult, TallyResult]:
    """The same from two results under a design, each with the best threshold for its side alone."""
    if rejecting.chosen is None or accepting.chosen is None or rejecting.chosen <= accepting.chosen:
        return rejecting, accepting
    lows = np.sort([*rejecting.candidates[rejecting.certified], rejecting.chosen])
    highs = np.sort([*accepting.candidates[accepting.certified], accepting.chosen])
    highs = highs[np.isfinite(highs) & (highs >= lows[0])]
    if not len(highs):
        return replace(rejecting, chosen=None), accepting
    lows = lows[np.searchsorted(lows, highs, side="right") - 1]
    assert accepting.units is not None
    bins = accepting.units.weighted
    low_tp, low_fp, _, _ = bins.cells_at(lows)
    tp, fp, _, tn = bins.cells_at(highs)
    best = np.lexsort((-(tp + tn), low_tp + low_fp - tp - fp))[0]
    low = _as_tested(rejecting, lows[best])
    # A higher threshold in the same gap accepts the same rows, and was covered by their test.
    high = max(_as_tested(accepting, highs[best]), low)
    return replace(rejecting, chosen=low), replace(accepting, chosen=high)


def reviews_at_most(reviewed: int, rows: int, share: float, level: float) -> bool:
    """Whether every band that holds so few of the rows is shown to hold at most this share."""
    return binomial.passes(reviewed, rows, share, level / (rows + 1))


def _as_tested(result: TallyResult, candidate: float) -> float:
    """Where the candidates are cuts, each was tested at the threshold in the gap below it."""
    if result.units is None or result.candidates is not result.units.bins.low:
        return float(candidate)
    return result.units.threshold(int(np.count_nonzero(result.candidates >= candidate)) - 1)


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
