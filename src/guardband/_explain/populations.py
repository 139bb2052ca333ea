"""Assumed populations: cells of falling score, fine enough to stand for a continuous one."""

import math
from dataclasses import dataclass
from functools import cached_property

import numpy as np
import scipy  # loads scipy.special on first use

from guardband._core.types import Floats, Ints
from guardband._evidence.bins import Bins

FEWEST_OF_A_CLASS = 5  # in the pilot of a plan

# Quantiles that resolve the middle and both tails.
_LEVELS = np.union1d(1 / (1 + np.exp(np.linspace(-13, 13, 180))), np.linspace(0, 1, 82)[1:-1])

# A fitted curve bends at these normal scores of the rank.
_KNOTS = np.linspace(-3.5, 3.5, 15)
# Its prior: for the log-odds in the middle, for the log-slope overall, and for the change in the
# log-slope from one piece to the next. These were set on synthetic populations.
_LEVEL_SD = 6.0
_SLOPE = math.log(2)
_SLOPE_SD = 1.0
_BEND_SD = 0.9
_STEPS, _MOST_LOG_SLOPE = 40, 5.0


@dataclass(frozen=True)
class Populations:
    """Curves × cells of the shares of all rows that are positive and negative there."""

    positives: Floats
    negatives: Floats

    def __len__(self) -> int:
        return len(self.positives)

    def take(self, curves: Ints) -> "Populations":
        return Populations(self.positives[curves], self.negatives[curves])

    @cached_property
    def scores(self) -> Floats:
        """A score for each cell: 0, −1, −2 and so on."""
        return 0.0 - np.arange(self.positives.shape[1])

    @cached_property
    def cells(self) -> tuple[Floats, Floats, Floats, Floats]:
        """TP, FP, FN and TN for each curve and cut."""
        tp = np.cumsum(self.positives, axis=1)
        fp = np.cumsum(self.negatives, axis=1)
        return tp, fp, tp[:, -1:] - tp, fp[:, -1:] - fp

    def draw(self, curves: Ints, rows: int, rng: np.random.Generator) -> Ints:
        """Draw a sample from each of these curves, as curves × (positives, negatives) × cells."""
        shares = np.hstack([self.positives[curves], self.negatives[curves]])
        shares /= shares.sum(axis=1, keepdims=True)
        return rng.multinomial(rows, shares).reshape(len(curves), 2, -1)


def binormal(prevalence: float, auc: float) -> Populations:
    """Return the population with normal scores of equal variance in both classes."""
    shift = math.sqrt(2) * float(scipy.special.ndtri(auc))
    quantiles = scipy.special.ndtri(_LEVELS)
    edges = np.concatenate([[np.inf], np.union1d(quantiles, quantiles + shift)[::-1], [-np.inf]])
    positives = np.diff(scipy.special.ndtr(shift - edges))
    negatives = np.diff(scipy.special.ndtr(-edges))
    return Populations(prevalence * positives[None], (1 - prevalence) * negatives[None])


def auc_through(recall: float, fpr: float) -> float:
    """Return the AUC of the binormal curve that passes through a point."""
    return float(
        scipy.special.ndtr((scipy.special.ndtri(recall) - scipy.special.ndtri(fpr)) / math.sqrt(2))
    )


@dataclass(frozen=True)
class PilotSample:
    """Labelled rows, placed by rank in the cells of a population."""

    shares: Floats  # of each cell
    counts: Ints  # (positives, negatives) × cells

    @classmethod
    def from_bins(cls, bins: Bins) -> "PilotSample":
        """Place rows in cells. A heavy tie stays one cell; other scores count as continuous."""
        rows, ends = sum(bins.totals), np.cumsum(bins.sizes)
        # Equal scores are taken for a tie that would persist only if chance hardly explains it.
        tied = np.flatnonzero(~bins.coarse & (bins.sizes >= 5))
        starts = (ends[tied] - bins.sizes[tied]) / rows
        stops = ends[tied] / rows
        within = np.searchsorted(starts, _LEVELS, "right") > np.searchsorted(stops, _LEVELS)
        holds_a_level = np.searchsorted(_LEVELS, stops) > np.searchsorted(_LEVELS, starts)
        kept = np.concatenate([_LEVELS[~within], starts[holds_a_level], stops[holds_a_level]])
        edges = np.union1d(kept, [0, 1])
        cell = np.searchsorted(edges, (ends - bins.sizes / 2) / rows) - 1
        counts = [np.bincount(cell, n, len(edges) - 1) for n in (bins.positives, bins.negatives)]
        return cls(np.diff(edges), np.array(counts, dtype=np.int64))

    @property
    def rows(self) -> int:
        return int(self.counts.sum())

    def scores_flagging(self, shares: Floats) -> Floats:
        """Return thresholds on `Populations.scores` that flag about these shares of rows."""
        return 0.5 - np.searchsorted(np.cumsum(self.shares) - self.shares / 2, shares)

    def fitted(self, curves: int, rng: np.random.Generator) -> Populations:
        """Draw curves from the posterior distribution, given these rows.

        The log-odds of a positive are a rising broken line in the normal score of a row's rank.
        Each piece's slope is like its neighbours', so a curve may level off where rows are few, as
        wrong labels among the top scores make it do.
        """
        ranks = -scipy.special.ndtri(np.cumsum(self.shares) - self.shares / 2)
        pieces = _pieces(ranks)
        used = self.counts.any(axis=0)
        fit = _Fit(pieces[used], self.counts[0, used], self.counts[:, used].sum(axis=0))
        rates = scipy.special.expit(_log_odds(fit.draws(curves, rng), pieces))
        return Populations(self.shares * rates, self.shares * (1 - rates))


def _pieces(ranks: Floats) -> Floats:
    """Return how much of each piece lies between the middle rank and each cell's rank."""
    lows = np.append(-np.inf, _KNOTS)
    highs = np.append(_KNOTS, np.inf)
    return np.asarray(np.clip(ranks[:, None], lows, highs) - np.clip(0, lows, highs))


def _log_odds(parameters: Floats, pieces: Floats) -> Floats:
    """Return curves × cells, from each curve's level in the middle and its log-slopes."""
    slopes = np.exp(np.minimum(parameters[:, 1:], _MOST_LOG_SLOPE))
    return np.asarray(parameters[:, :1] + np.einsum("cp,kp->kc", pieces, slopes))


def _prior() -> tuple[Floats, Floats]:
    """Return the prior's mean and precision. The log-slopes walk outward from the middle."""
    steps = np.arange(len(_KNOTS) + 1) - len(_KNOTS) / 2
    same_side = np.outer(steps, steps) > 0
    covariance = np.zeros((len(steps) + 1, len(steps) + 1))
    covariance[0, 0] = _LEVEL_SD**2
    shared_steps = same_side * np.minimum.outer(np.abs(steps), np.abs(steps))
    covariance[1:, 1:] = _SLOPE_SD**2 + _BEND_SD**2 * shared_steps
    return np.append(0.0, np.full(len(steps), _SLOPE)), np.linalg.inv(covariance)


_MEAN, _PRECISION = _prior()


@dataclass(frozen=True)
class _Fit:
    pieces: Floats
    positives: Ints
    sizes: Ints

    def log_posterior(self, parameters: Floats) -> Floats:
        odds = _log_odds(parameters, self.pieces)
        offsets = parameters - _MEAN
        likelihood = (self.positives * odds - self.sizes * np.logaddexp(0, odds)).sum(axis=1)
        return np.asarray(likelihood - np.einsum("ki,ij,kj->k", offsets, _PRECISION, offsets) / 2)

    def mode(self) -> tuple[Floats, Floats]:
        """Find the posterior mode by Fisher scoring, and return it with the curvature there."""
        mode = _MEAN.copy()
        for _ in range(60):
            rates = scipy.special.expit(_log_odds(mode[None], self.pieces)[0])
            gradients = np.column_stack([np.ones(len(rates)), self.pieces * np.exp(mode[1:])])
            slope = (self.positives - self.sizes * rates) @ gradients - _PRECISION @ (mode - _MEAN)
            curvature = (gradients.T * (self.sizes * rates * (1 - rates))) @ gradients + _PRECISION
            step = np.linalg.solve(curvature, slope)
            tried = mode + step * 0.5 ** np.arange(12)[:, None]
            mode = tried[self.log_posterior(tried).argmax()]
            if step @ slope < 1e-3:
                break
        return mode, curvature

    def draws(self, curves: int, rng: np.random.Generator) -> Floats:
        """Run one Metropolis chain a curve, with proposals that preserve the Laplace normal."""
        mode, curvature = self.mode()
        root = np.linalg.cholesky(np.linalg.inv(curvature))

        def excess(noise: Floats) -> Floats:
            """Return the log-posterior beyond what that normal accounts for."""
            return np.asarray(
                self.log_posterior(mode + noise @ root.T) + (noise**2).sum(axis=1) / 2
            )

        noise = np.zeros((curves, len(mode)))
        now = excess(noise)
        for step in range(_STEPS):
            size = (0.8, 0.4, 0.2)[step % 3]
            moved = math.sqrt(1 - size**2) * noise + size * rng.normal(size=noise.shape)
            then = excess(moved)
            taken = rng.exponential(size=curves) > now - then
            noise[taken], now[taken] = moved[taken], then[taken]
        return np.asarray(mode + noise @ root.T)
