"""Assumed score curves. Each is a `Bins` of shares, fine enough to stand for continuous scores."""

import math

import numpy as np
import scipy  # loads scipy.special on first use

from guardband._base.types import Floats
from guardband._data.bins import Bins

# Quantiles that resolve the middle and both tails.
_LEVELS = np.union1d(1 / (1 + np.exp(np.linspace(-13, 13, 300))), np.linspace(0, 1, 302)[1:-1])
# So large that shares, held as whole counts, keep their digits.
SCALE = 10**12
# Where a fitted curve breaks, as shares of the positives; and its prior's mean and precision.
_BREAKS = np.array([0.2, 0.5, 0.85])
_CENTRE, _STIFFNESS = np.array([0, 2.0, 0, 0, 0]), np.array([0.04, 0.06, 0.15, 0.15, 0.15])


def binormal(prevalence: float, auc: float) -> Bins:
    """Normal scores of equal variance in both classes."""
    shift, quantiles = math.sqrt(2) * float(scipy.special.ndtri(auc)), scipy.special.ndtri(_LEVELS)
    edges = np.concatenate([[np.inf], np.union1d(quantiles, quantiles + shift)[::-1], [-np.inf]])
    positives, negatives = (
        np.diff(scipy.special.ndtr(shift - edges)),
        np.diff(scipy.special.ndtr(-edges)),
    )
    return _population(prevalence * positives, (1 - prevalence) * negatives)


def auc_through(recall: float, fpr: float) -> float:
    """The AUC of the binormal curve that passes through a point."""
    return float(
        scipy.special.ndtr((scipy.special.ndtri(recall) - scipy.special.ndtri(fpr)) / math.sqrt(2))
    )


def fitted(pilot: Bins, draws: int, rng: np.random.Generator) -> list[Bins]:
    """The curve that fits a pilot best, then draws that reflect how little the pilot settles.

    The log-odds of a positive are a broken line in the normal score of a row's rank, under a weak
    prior. It breaks near both ends of the positives, since precision hangs on the top few and
    recall on the bottom few.
    """
    rows = sum(pilot.totals)
    ranks = _normal_scores(pilot.sizes / rows)
    top, middle, bottom = ranks[np.searchsorted(pilot.cells[0], pilot.totals[0] * _BREAKS)]

    def basis(z: Floats) -> Floats:
        bends = np.maximum(z - middle, 0), np.maximum(z - top, 0), np.minimum(z - bottom, 0)
        return np.column_stack([np.ones_like(z), z - middle, *bends])

    beta, others = _posterior(basis(ranks), pilot, draws, rng)
    # Heavily tied scores keep their ties; others stand for a continuous score.
    tied = len(pilot.sizes) * 5 <= rows and len(pilot.sizes) <= 1000
    shares = pilot.sizes / rows if tied else np.diff(_LEVELS, prepend=0, append=1)
    rates = scipy.special.expit(np.vstack([beta, others]) @ basis(_normal_scores(shares)).T)
    return [_population(shares * rate, shares * (1 - rate)) for rate in rates]


def _posterior(
    design: Floats, pilot: Bins, draws: int, rng: np.random.Generator
) -> tuple[Floats, Floats]:
    """The mode of a logistic regression's posterior, and draws from it.

    A top with no negative makes it lopsided, so draws around the mode are resampled by weight.
    """
    beta: Floats = np.zeros(len(_CENTRE))
    for _ in range(100):
        rate = scipy.special.expit(design @ beta)
        slope = design.T @ (pilot.positives - pilot.sizes * rate) - _STIFFNESS * (beta - _CENTRE)
        curvature = (design.T * (pilot.sizes * rate * (1 - rate))) @ design + np.diag(_STIFFNESS)
        step = np.linalg.solve(curvature, slope)
        beta = beta + step / max(1.0, float(np.abs(step).max()))
    noise = rng.normal(size=(20 * draws, len(beta)))
    tried = beta + 1.4 * noise @ np.linalg.cholesky(np.linalg.inv(curvature)).T
    logs = ((noise**2).sum(axis=1) - (tried - _CENTRE) ** 2 @ _STIFFNESS) / 2
    for index, each in enumerate(tried):
        odds = design @ each
        logs[index] += pilot.positives @ odds - pilot.sizes @ np.logaddexp(0, odds)
    return beta, rng.choice(tried, draws, p=scipy.special.softmax(logs))


def draw(population: Bins, rows: int, rng: np.random.Generator) -> Bins:
    """A sample of rows."""
    shares = np.concatenate([population.positives, population.negatives]) / sum(population.totals)
    positives, negatives = rng.multinomial(rows, shares).reshape(2, -1)
    sample = Bins(population.high, population.low, positives, negatives)
    return sample.take(sample.sizes > 0)


def _normal_scores(shares: Floats) -> Floats:
    return np.asarray(-scipy.special.ndtri(np.cumsum(shares) - shares / 2))


def _population(positives: Floats, negatives: Floats) -> Bins:
    scores = -np.arange(len(positives), dtype=np.float64)
    counts = (np.round(SCALE * np.abs(s)).astype(np.int64) for s in (positives, negatives))
    return Bins(scores, scores, *counts)
