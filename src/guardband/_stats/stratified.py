"""Exact bounds on a rate, from labels on each side of a judge's cut and the sides of all rows.

With w the share above the cut and p₀, p₁ the rates on each side, the rate is (1 − w)·p₀ + w·p₁.
See "A judge and a few labels" in docs/mathematics.md.
"""

import math
from collections.abc import Sequence
from dataclasses import dataclass, replace
from functools import lru_cache
from itertools import pairwise
from typing import NamedTuple

import numpy as np
import scipy  # loads its parts on first use

from guardband._core.types import Array, Floats, Ints
from guardband._stats import binomial
from guardband._stats.intervals import Measure

# The ranges of the rate under test, each of which may have a cut of its own. They are symmetric.
RANGES = tuple(pairwise((0.0, 0.07, 0.15, 0.25, 0.4, 0.6, 0.75, 0.85, 0.93, 1.0)))

_LEVEL_FOR_THE_BOX = 0.01  # of a bound's level, shared by the box's six faces
_STEPS = 128  # the weight of the judge's count is constant on each of these, whatever the data
_CELLS = 600  # the search has at least this many along each side of the box
_FEWEST_ON_A_SIDE = 10  # expected rows. With fewer, the judge's count is too coarse to weigh.
_ROUNDING = 1e-9


class Side(NamedTuple):
    """The rows on one side of the cut."""

    rows: int
    labelled: int
    passed: int
    chance: float  # of a label, as planned. It may not depend on the judge's values.

    def opposite(self) -> "Side":
        return self._replace(passed=self.labelled - self.passed)


@dataclass(frozen=True)
class StratifiedRate(Measure):
    """A rate, from the two sides of one cut for each of the `RANGES`."""

    cuts: Sequence[tuple[Side, Side]]

    @property
    def estimate(self) -> float | None:
        sides = self.cuts[self.range_seen]
        if any(side.rows and not side.labelled for side in sides):
            return None
        passes = sum(side.rows * side.passed / side.labelled for side in sides if side.rows)
        return passes / sum(side.rows for side in sides)

    @property
    def range_seen(self) -> int:
        """The range that holds the share of labels that passed."""
        _, labelled, passed, _ = map(sum, zip(*self.cuts[0], strict=True))
        return sum(passed > end * labelled for _, end in RANGES)

    def low(self, level: float) -> float:
        """Each rate is tested with its own range's cut. Return the least that is not rejected."""
        for (start, end), sides in zip(RANGES, self.cuts, strict=True):
            p0, _, p1, _, *shares = _box(*sides, level)
            is_in_reach = _rates(p0, p1, *shares).min() <= end
            if is_in_reach and (bound := lower_bound(*sides, level)) <= end:
                return max(bound, start)
        return 1.0

    def high(self, level: float) -> float:
        cuts = [(below.opposite(), above.opposite()) for below, above in reversed(self.cuts)]
        return 1 - replace(self, cuts=cuts).low(level)


class _Axis(NamedTuple):
    """Cells that cover an interval, each within one of the fixed steps."""

    edges: Floats
    steps: Ints

    @classmethod
    def over(cls, low: float, high: float) -> "_Axis":
        first, last = np.arcsin(np.sqrt([low, high])) / (math.pi / 2) * _STEPS
        parts = math.ceil(_CELLS / (last - first))
        ticks = np.arange(int(first * parts), min(math.ceil(last * parts), _STEPS * parts) + 1)
        return cls(_share_at(ticks / parts), ticks[:-1] // parts)


@lru_cache(maxsize=256)
def lower_bound(below: Side, above: Side, level: float) -> float:
    """Return the least rate of any (p₀, p₁, w) in the box that the combined test accepts."""
    low0, high0, low1, high1, low, high = _box(below, above, level)
    axes = _Axis.over(low0, high0), _Axis.over(low1, high1)
    # The p-value rises with p₀ and with p₁, so a cell's upper corner bounds it.
    p = _p_values(below, above, axes[0].edges[1:], axes[1].edges[1:], level)
    scores = -scipy.special.ndtri(np.minimum(p + _ROUNDING, 1))
    critical = -float(scipy.special.ndtri(level * (1 - _LEVEL_FOR_THE_BOX)))
    bound = min(
        _least_accepted((below, above), axes, scores, _Axis.over(low, high), critical),
        _least_accepted(
            (above, below), axes[::-1], scores.T, _Axis.over(1 - high, 1 - low), critical
        ),
    )
    return max(bound, 0.0)


def _least_accepted(
    sides: Sequence[Side], axes: Sequence[_Axis], scores: Floats, shares: _Axis, critical: float
) -> float:
    """Search where p₁ ≥ p₀, so that many rows above the cut speak against a low rate.

    A point is accepted if z₁ + t·z₂ ≤ c·√(1 + t²), for the labels' z₁ and the judge's z₂.
    """
    rows, bound = sides[0].rows + sides[1].rows, 1.0
    by_judge = -scipy.special.ndtri(binomial.p_value(sides[0].rows, rows, 1 - shares.edges[1:]))
    by_judge = np.clip(by_judge, -1e9, 1e9)  # it falls as w rises
    i, j = np.nonzero(axes[0].steps[:, None] <= axes[1].steps)
    p0, p1, by_labels = axes[0].edges[i], axes[1].edges[j], scores[i, j]
    pairs = axes[0].steps[i] * _STEPS + axes[1].steps[j]
    for step in np.unique(shares.steps).tolist():
        first, last = shares.steps.searchsorted([step, step + 1])
        t = _weights(sides, step).ravel()[pairs]
        room = critical * np.sqrt(1 + t * t) - by_labels
        kept = room >= t * by_judge[last - 1]
        with np.errstate(divide="ignore", invalid="ignore"):
            most = np.where(t[kept] > 0, room[kept] / t[kept], np.inf)
        least = shares.edges[first + np.searchsorted(-by_judge[first : last - 1], -most)]
        rates = _rates(p0[kept], p1[kept], least, shares.edges[last])
        bound = min(bound, float(np.min(rates, initial=1)))
        could_be_less = _rates(p0, p1, shares.edges[last], shares.edges[-1]).min(axis=0) < bound
        p0, p1, by_labels, pairs = (each[could_be_less] for each in (p0, p1, by_labels, pairs))
    return bound


def _weights(sides: Sequence[Side], step: int) -> Floats:
    """Return t at each step of p₀ and p₁: the ratio of the two parts of the standard error."""
    start, w, end = _share_at(step + np.array([0, 0.5, 1]))
    if (sides[0].rows + sides[1].rows) * min(start, 1 - end) < _FEWEST_ON_A_SIDE:
        return np.zeros((_STEPS, _STEPS))
    p1 = _share_at(np.arange(_STEPS) + 0.5)
    p0 = p1[:, None]
    of_labels = (1 - w) * p0 * (1 - p0) / sides[0].chance + w * p1 * (1 - p1) / sides[1].chance
    return np.asarray(np.abs(p1 - p0) * np.sqrt(w * (1 - w) / of_labels))


def _p_values(below: Side, above: Side, p0: Floats, p1: Floats, level: float) -> Floats:
    """Return, at each p₀ and p₁, the chance of labels that rank as high as those seen.

    They are ranked by the MOVER-Wilson lower limit, which rises with the passes on either side.
    """
    z, w = -scipy.special.ndtri(min(level, 0.25)), above.rows / (below.rows + above.rows)

    def parts(passed: Array, size: int, share: float) -> tuple[Floats, Floats]:
        seen = passed / max(size, 1)
        wilson = (passed + z * z / 2 - z * np.sqrt(passed * (1 - seen) + z * z / 4)) / (
            size + z * z
        )
        return share * seen, share * (seen - wilson)

    def rank(passed0: Array, passed1: Array) -> Floats:
        mean0, error0 = parts(passed0, below.labelled, 1 - w)
        mean1, error1 = parts(passed1, above.labelled, w)
        return np.asarray(mean0 + mean1 - np.hypot(error0, error1))

    k0, chances0 = _likely_counts(below.labelled, p0)
    k1, chances1 = _likely_counts(above.labelled, p1)
    seen = rank(np.array(below.passed), np.array(above.passed))
    too_few = (rank(k0[:, None], k1) < seen - 1e-12).sum(axis=1)
    at_least = np.cumsum(np.pad(chances1, ((0, 0), (0, 1)))[:, ::-1], axis=1)[:, ::-1]
    return np.asarray(chances0 @ at_least[:, too_few].T)


def _likely_counts(size: int, rates: Floats) -> tuple[Ints, Floats]:
    """Return counts and their binomial chances at each rate. Those left out have under 1e-13."""
    reach, special = 4 * math.sqrt(size), scipy.special
    k = np.arange(
        max(int(size * rates[0] - reach), 0), min(int(size * rates[-1] + reach), size) + 1
    )
    logs = special.xlogy(k, rates[:, None]) + special.xlog1py(size - k, -rates[:, None])
    return k, np.exp(logs - special.betaln(k + 1, size - k + 1) - math.log(size + 1))


def _box(below: Side, above: Side, level: float) -> list[float]:
    """Return the box: the two Clopper-Pearson bounds on each of p₀, p₁ and w."""
    hits = np.array([below.passed, above.passed, above.rows])
    sizes = np.array([below.labelled, above.labelled, below.rows + above.rows])
    each = level * _LEVEL_FOR_THE_BOX / 6
    lows = 1 - binomial.upper_bound(sizes - hits, sizes, each)
    return list(np.column_stack([lows, binomial.upper_bound(hits, sizes, each)]).ravel())


def _rates(p0: Floats | float, p1: Floats | float, *shares: Floats | float) -> Floats:
    return np.array([p0 + w * (p1 - p0) for w in shares])


def _share_at(steps: Array) -> Floats:
    """The steps are even on the arcsine scale, where a binomial's spread is too."""
    return np.asarray(np.sin(steps * (math.pi / 2 / _STEPS)) ** 2)
