"""Planning a study's test from a few labelled pilot rows. No guarantee rests on anything here.

The prior is thousands of curves, each giving the chance of a hit by rank. They are weighted by how
well they fit the pilot's labels. The plan is the one that keeps the most hits when the rank walk is
simulated on them. The constants were set on synthetic pools.
"""

from dataclasses import dataclass
from functools import cached_property

import numpy as np
import scipy  # loads scipy.special on first use

from guardband._core.types import Bools, Floats, Ints
from guardband._methods.rank_walk import Anchor
from guardband._stats import binomial

_CURVES, _RUNS, _STEPS, _SIZES = 4000, 400, 80, 28
# Of the curves, the share that start from the scores themselves, if those could be probabilities.
_CALIBRATED = 0.7
# Means and spreads: of a line's log-slope, and of how far the scores' own log-odds are off.
_LOG_SLOPE, _LOG_STRETCH, _SHIFT = (0.6, 0.6), (-0.1, 0.35), 0.6
_FLATTENED = 0.4  # the share of the curves that rise less above the target than below it
# Sets of anchors, each at a share of the labels and with a share of δ.
_ANCHORS = (
    ((0.05, 0.2), (0.15, 0.3), (0.4, 0.3), (0.7, 0.2)),
    ((0.1, 0.34), (0.3, 0.33), (0.6, 0.33)),
    ((0.1, 0.2), (0.35, 0.5), (0.7, 0.3)),
    ((0.15, 0.25), (0.5, 0.75)),
    ((0.2, 0.6), (0.5, 0.4)),
    ((0.3, 0.6), (0.7, 0.4)),
    ((0.25, 0.2), (0.7, 0.8)),
    ((0.3, 0.15), (0.6, 0.25), (0.9, 0.6)),
    ((0.45, 0.6), (0.85, 0.4)),
    ((0.5, 0.3), (0.9, 0.7)),
)


@dataclass(frozen=True)
class PilotPlan:
    rows: int  # to draw, of which the top ones are labelled
    anchors: tuple[Anchor, ...]
    first_batch: int
    regret: float  # the share of all hits that knowing the curve would gain


@dataclass(frozen=True)
class Pilot:
    """The pilot rows, by falling score."""

    scores: Floats
    guesses: Floats | None  # their chances of a hit, if the scores could be probabilities
    labelled: Ints  # ranks, from 0
    hits: Bools
    alpha: float
    rng: np.random.Generator

    def worth_labelling(self, size: int, taken: Bools) -> Ints:
        """Draw ranks near where the likely curves fall below the target."""
        hits = self._hits[self._posterior_curves(_RUNS)]
        meets = hits[:, 1:] >= (1 - self.alpha) * self._edges[1:]
        crossings = np.where(meets, self._edges[1:], 0).max(axis=1)
        ranks = np.log(np.maximum(crossings[crossings > 0] * len(self.scores), size))
        each = np.arange(1, len(self.scores) + 1)
        bands = np.log(each) // 0.25
        centres = 0.25 * np.arange(bands[-1] + 1)
        density = np.exp(-0.5 * ((centres[:, None] - ranks + 0.4) / 0.45) ** 2).sum(axis=1) + 1e-3
        weights = np.where(taken, 0, density[bands.astype(np.intp)] / each)
        size = min(size, int((~taken).sum()))
        if not size:
            return each[:0]
        return self.rng.choice(len(each), size, replace=False, p=weights / weights.sum())

    def plan(self, labels: int, available: int, delta: float) -> PilotPlan:
        """Choose how many of the ``available`` rows to draw for the test, and its anchors."""
        labels = min(labels, available)
        sizes = np.unique(np.geomspace(labels, available, _SIZES).round())
        # Past the last label every row counts as a miss, which a walk with room to spare survives.
        beyond = np.linspace(labels, min(labels / (1 - self.alpha), 2 * labels), 12)
        ranks = np.unique(np.append(np.linspace(1, labels, _STEPS), beyond).round().astype(np.intp))
        curves = self._posterior_curves(_RUNS)
        errors = self._simulate_misses(curves, sizes, ranks, labels)
        first_pass = binomial.rows_needed(0, self.alpha, delta / 2)
        plans, kept = [], []
        for shares in _ANCHORS:
            anchors = tuple(
                Anchor(max(round(at * labels), first_pass), s * delta) for at, s in shares
            )
            reached = self._last_passing_ranks(errors, ranks, anchors)
            plans += [(anchors, size, last) for size, last in zip(sizes, reached, strict=True)]
            kept.append(self._hits_kept(curves, reached / sizes[:, None], labels))
        by_plan = np.concatenate(kept)
        best = int(by_plan.mean(axis=1).argmax())
        anchors, size, reached = plans[best]
        first_batch = max(int(np.quantile(reached, 0.3)), anchors[-1].rank)
        regret = float(by_plan.max(axis=0).mean() - by_plan[best].mean())
        return PilotPlan(int(size), anchors, first_batch, regret)

    def _simulate_misses(self, curves: Ints, sizes: Floats, ranks: Ints, labels: int) -> Floats:
        """Simulate the cumulative misses, by the normal approximation: sizes × runs × ranks."""
        rates, widths = self._rates[curves], np.diff(self._edges)
        misses, variances = (
            _cumulative(each * widths) for each in (1 - rates, rates * (1 - rates))
        )
        noise = self.rng.normal(size=(len(curves), len(ranks)))
        labelled = np.minimum(ranks, labels)
        errors = np.empty((len(sizes), len(curves), len(ranks)), dtype=np.float32)
        for index, size in enumerate(sizes):
            mean, variance = (
                size * self._interpolate(each, labelled / size) for each in (misses, variances)
            )
            steps = np.sqrt(np.maximum(np.diff(variance, prepend=0), 0))
            errors[index] = mean + np.cumsum(steps * noise, axis=1) + ranks - labelled
        return errors

    def _last_passing_ranks(
        self, errors: Floats, ranks: Ints, anchors: tuple[Anchor, ...]
    ) -> Floats:
        """Return the last rank that passes, as sizes × runs."""
        reached = np.zeros(errors.shape[:2])
        level = np.zeros(errors.shape[:2], dtype=np.intp)
        starts = [*ranks.searchsorted([anchor.rank for anchor in anchors]), len(ranks)]
        for index in range(len(anchors)):
            # `level` is the first anchor whose share the walk still holds.
            span = slice(starts[index], starts[index + 1])
            if span.start == span.stop:
                continue
            held = [sum(a.share for a in anchors[first : index + 1]) for first in range(index + 1)]
            allowed = np.array(
                [
                    [binomial.errors_allowed(k, self.alpha, h) for k in ranks[span].tolist()]
                    for h in held
                ],
                dtype=np.float32,
            )
            allowed = np.where(allowed < 0, -np.inf, allowed + np.float32(0.5))
            fails = errors[:, :, span] > allowed[level]
            failed = fails.any(axis=2)
            passes = np.where(failed, fails.argmax(axis=2), fails.shape[2])
            reached = np.where(passes > 0, ranks[span][passes - 1], reached)
            level[failed] = index + 1
        return reached

    def _hits_kept(self, curves: Ints, shares: Floats, labels: int) -> Floats:
        """Return the share of each run's hits that a threshold at these shares of rows keeps."""
        jitter = self._jitter / np.sqrt(labels)  # where a tie ends varies from draw to draw
        shares = np.minimum(shares * (1 + jitter * np.sqrt(np.maximum(1 - shares, 0))), 1)
        cell = self._cell_at(shares)
        within = (shares - self._edges[cell]) * (~self._is_tie[cell] | (shares >= 1))
        return np.asarray(
            (self._hits[curves, cell] + within * self._rates[curves, cell]) / self._hits[curves, -1]
        )

    def _interpolate(self, cumulative: Floats, shares: Floats) -> Floats:
        """Interpolate each run's cumulative values at these shares of the rows."""
        cell = self._cell_at(shares)
        part = (shares - self._edges[cell]) / np.diff(self._edges)[cell]
        return np.asarray(cumulative[:, cell] * (1 - part) + cumulative[:, cell + 1] * part)

    def _cell_at(self, shares: Floats) -> Ints:
        return np.minimum(self._edges.searchsorted(shares, side="right"), len(self._edges) - 1) - 1

    def _posterior_curves(self, size: int) -> Ints:
        """Resample the curves in proportion to their likelihood."""
        rates = self._rates[:, self._ends.searchsorted(self.labelled, side="right") - 1]
        fit = np.log(np.where(self.hits, rates, 1 - rates) + 1e-9).sum(axis=1)
        weights = np.exp(fit - fit.max())
        return np.searchsorted(np.cumsum(weights / weights.sum()), (np.arange(size) + 0.5) / size)

    @cached_property
    def _jitter(self) -> Floats:
        return self.rng.normal(size=_RUNS)

    @cached_property
    def _ends(self) -> Ints:
        """The ranks at which cells end, from 0. No cell ends inside a tie."""
        size = len(self.scores)
        ranks = np.append(np.geomspace(1, size, 45), np.linspace(1, size, 35)).astype(np.intp)
        sides = [
            np.searchsorted(-self.scores, -self.scores[ranks - 1], side)
            for side in ("left", "right")
        ]
        is_heavy = sides[1] - sides[0] >= 5
        return np.unique([0, *sides[0][is_heavy], *sides[1], size])

    @cached_property
    def _edges(self) -> Floats:
        return self._ends / len(self.scores)

    @cached_property
    def _is_tie(self) -> Bools:
        alike = self.scores[self._ends[:-1]] == self.scores[self._ends[1:] - 1]
        return np.asarray(alike & (np.diff(self._ends) >= 5))

    @cached_property
    def _hits(self) -> Floats:
        return _cumulative(self._rates * np.diff(self._edges))

    @cached_property
    def _rates(self) -> Floats:
        """The prior's chances of a hit, as curves × cells."""
        rng = self.rng
        z = -scipy.special.ndtri((self._edges[1:] + self._edges[:-1]) / 2)

        def normal(mean: float, spread: float) -> Floats:
            return rng.normal(mean, spread, (_CURVES, 1))

        # A line in the normal score of the rank, which is at the target somewhere, and then bends.
        centres = rng.uniform(-1.8, max(z[0] - 0.5, 1), (_CURVES, 1))
        odds = scipy.special.logit(1 - self.alpha) + np.exp(normal(*_LOG_SLOPE)) * (z - centres)
        if self.guesses is not None:
            guesses = np.add.reduceat(self.guesses, self._ends[:-1]) / np.diff(self._ends)
            log_odds = scipy.special.logit(guesses.clip(1e-5, 1 - 1e-5))
            calibrated = normal(0, _SHIFT) + np.exp(normal(*_LOG_STRETCH)) * log_odds
            odds = np.where(rng.random((_CURVES, 1)) < _CALIBRATED, calibrated, odds)
        odds += normal(0, 0.3) * np.sin(1.5 * z) + normal(0, 0.3) * np.cos(1.5 * z)
        odds = np.where(rng.random((_CURVES, 1)) < _FLATTENED, _flattened(odds, self.alpha), odds)
        # Wrong labels keep even the top scores short of certainty.
        noise = self.alpha * rng.random((_CURVES, 1)) ** 2 * (rng.random((_CURVES, 1)) < 0.6)
        return np.asarray((1 - noise) * scipy.special.expit(odds) + 1e-12).clip(max=1)


def _cumulative(amounts: Floats) -> Floats:
    return np.column_stack([np.zeros(len(amounts)), np.cumsum(amounts, axis=1)])


def _flattened(odds: Floats, alpha: float) -> Floats:
    target = scipy.special.logit(1 - alpha)
    return np.asarray(np.where(odds > target, target + 0.4 * (odds - target), odds))
