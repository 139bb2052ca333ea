"""Upper bounds on a mean loss and their p-values, as published.

The rows are used in the order given. ``"wsr"`` is valid only if that order is unrelated to the
losses: shuffle sorted rows first, as the ``certify`` functions do.
"""

from collections.abc import Callable
from typing import Any

import numpy as np

from guardband._base import options
from guardband._base.types import Floats
from guardband._stats import bounds
from guardband._tally import losses as checked

__all__ = ["p_value", "upper_bound"]


def upper_bound(losses: Any, delta: float, *, bound: str, max_loss: float = 1.0) -> Any:
    """A bound that the true mean loss exceeds with probability at most ``delta``.

    ``losses`` lie in [0, ``max_loss``]: one a row, giving a float, or rows × candidates, giving an
    array. ``bound`` is ``"hoeffding"``, ``"bernstein"``, ``"wsr"``, ``"hoeffding_bentkus"`` or
    ``"binomial"``. The first two are not clipped, and may exceed ``max_loss``.

    >>> round(upper_bound([1] * 10 + [0] * 90, 0.1, bound="binomial"), 4)
    0.1499
    """
    level, scale = float(options.share(delta, "delta")), options.positive(max_loss, "max_loss")
    return _each(losses, bound, scale, lambda x: scale * bounds.upper_bound(x, level, bound))


def p_value(
    losses: Any, alpha: float, *, bound: str, delta: float = 0.1, max_loss: float = 1.0
) -> Any:
    """A p-value for the null that the true mean loss exceeds ``alpha``.

    Arguments are as for `upper_bound`. ``delta`` tunes the bets of ``"wsr"`` to the level at which
    the p-value will be used; any value fixed beforehand is valid.

    >>> round(p_value([1] * 5 + [0] * 95, 0.1, bound="binomial"), 4)
    0.0576
    """
    level, scale = float(options.share(delta, "delta")), options.positive(max_loss, "max_loss")
    limit = checked.scaled_alpha(alpha, scale)
    return _each(losses, bound, scale, lambda x: bounds.p_value(x, limit, bound, level))


def _each(losses: Any, bound: str, scale: float, statistic: Callable[[Floats], float]) -> Any:
    options.one_of(bound, "bound", bounds.BOUNDS)
    array = checked.scaled_losses(losses, scale, bound)
    if array.ndim == 1:
        return statistic(array)
    return np.array([statistic(column) for column in array.T])
