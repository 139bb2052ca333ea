"""The betting bound of Waudby-Smith and Ramdas, on losses in the order given."""

import math

import numpy as np

from guardband._core.types import Floats


def p_value(losses: Floats, alpha: float, delta: float) -> float:
    """Return 1 / max Kᵢ(α), with bets tuned to the level δ."""
    return _p_value_from_wealth(_log_wealth(losses, _bets_from_losses(losses, delta), alpha))


def upper_bound(losses: Floats, delta: float, tolerance: float = 1e-13) -> float:
    """Find the smallest x at which the wealth passes 1/δ, by Newton's method inside a bracket."""
    bets, target = _bets_from_losses(losses, delta), math.log(1 / delta)
    low, high = 0.0, 1.0
    x = min(float(losses.mean()) + 2 * target / float(bets.sum()), 1.0)
    for _ in range(200):
        wealth = _log_wealth(losses, bets, x)
        peak = int(wealth.argmax()) + 1
        excess = float(wealth[peak - 1]) - target
        low, high = (low, x) if excess > 0 else (x, high)
        slope = float(np.sum(bets[:peak] / (1 - bets[:peak] * (losses[:peak] - x))))
        step = x - excess / slope
        if abs(step - x) <= tolerance or high - low <= tolerance:
            return min(max(step, low), high)
        x = step if low < step < high else (low + high) / 2
    return high


def worst_p_value(least: Floats, most: Floats, alpha: float, delta: float) -> float:
    """Return a p-value no lower than that of any losses between two vectors, row by row.

    The bets depend on the losses, so the wealth is not monotone in them. This carries the
    interval through the means, variances and bets, and takes the worse end of each factor.
    """
    below, above = least - _running_means(most), most - _running_means(least)
    nearest = np.maximum(np.maximum(below, -above), 0)
    farthest = np.maximum(-below, above)
    bets = np.where(
        most > alpha, _bets_from_deviations(nearest, delta), _bets_from_deviations(farthest, delta)
    )
    return _p_value_from_wealth(_log_wealth(most, bets, alpha))


def _running_means(losses: Floats) -> Floats:
    return (0.5 + np.cumsum(losses)) / np.arange(2.0, len(losses) + 2)


def _bets_from_losses(losses: Floats, delta: float) -> Floats:
    return _bets_from_deviations(losses - _running_means(losses), delta)


def _bets_from_deviations(deviations: Floats, delta: float) -> Floats:
    """Return the bets νᵢ, each from the deviations before row i alone."""
    n = len(deviations)
    squares = np.empty(n)
    squares[0], squares[1:] = 0.25, deviations[:-1] ** 2
    variances = np.cumsum(squares) / np.arange(1.0, n + 1)
    return np.asarray(np.minimum(1.0, np.sqrt(2 * math.log(1 / delta) / n / variances)))


def _log_wealth(losses: Floats, bets: Floats, x: float) -> Floats:
    with np.errstate(divide="ignore"):
        return np.cumsum(np.log1p(bets * (x - losses)))


def _p_value_from_wealth(log_wealth: Floats) -> float:
    return math.exp(-max(float(log_wealth.max()), 0.0))
