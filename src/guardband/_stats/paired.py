"""Bounds on the difference in a ratio between two rules that count different rows.

See "Differences" under "Intervals" in docs/mathematics.md.
"""

from dataclasses import dataclass, replace
from itertools import pairwise

import numpy as np
import scipy  # loads its parts on first use

from guardband._core.types import Array, Floats
from guardband._stats import dirichlet
from guardband._stats.intervals import Measure, Share

_LEVEL_FOR_THE_NUISANCE = 0.04  # of a bound's level
_PIECES = 12


@dataclass(frozen=True)
class PairedDifference(Measure):
    """New minus old, where each is E[hits]/E[hits + misses] over the same units."""

    new: tuple[Floats, Floats]  # each distinct unit's hits and misses
    old: tuple[Floats, Floats]
    counts: Array
    # Rows of new hits, new misses, old hits and old misses. Any unit is a mixture of these and 0.
    extremes: Floats

    @property
    def estimate(self) -> float | None:
        new, old = (self._share(rule).estimate for rule in (self.new, self.old))
        return None if new is None or old is None else new - old

    def low(self, level: float) -> float:
        """Misses are hits of the opposite ratio, whose difference has the opposite sign."""
        extremes = self.extremes[:, [1, 0, 3, 2]]
        return -replace(self, new=self.new[::-1], old=self.old[::-1], extremes=extremes).high(level)

    def high(self, level: float) -> float:
        old, for_old = self._share(self.old), level * _LEVEL_FOR_THE_NUISANCE
        ends = np.linspace(old.low(for_old / 2), old.high(for_old / 2), _PIECES + 1).tolist()
        pieces, bound = list(pairwise(ends)), -1.0
        # The outer pieces mostly give the bound, and one test then clears each of the others.
        for piece in (pieces[0], *pieces[:0:-1]):
            arguments, most = (piece, level - for_old), 1 - piece[0]
            if bound < most and self._excess(bound, *arguments) > 0:
                if self._excess(most, *arguments) > 0:
                    bound = most
                else:
                    bound = scipy.optimize.brentq(self._excess, bound, most, arguments, xtol=1e-9)
        return float(bound)

    def _excess(self, difference: float, piece: tuple[float, float], level: float) -> float:
        """Return p less the level, on the normal scale. It covers any old value in the piece."""

        def values(hits: Floats, misses: Floats, old_hits: Floats, old_misses: Floats) -> Floats:
            counted, old_counted = hits + misses, old_hits + old_misses
            worst = np.maximum(*(end * (old_counted - counted) for end in piece))
            return np.asarray(hits - old_hits - difference * counted + worst)

        limit = max(float(values(*self.extremes.T).max()), 1e-12)
        p = dirichlet.p_value(values(*self.new, *self.old), self.counts, limit)
        return float(
            scipy.special.ndtri(np.clip(p, 1e-300, 1 - 1e-16)) - scipy.special.ndtri(level)
        )

    def _share(self, rule: tuple[Floats, Floats]) -> Share:
        hit, miss = self.extremes[:, :2].max(axis=0).tolist()
        return Share.merged(*rule, self.counts, hit, miss, float)
