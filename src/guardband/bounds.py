"""Upper bounds on a mean loss, and their p-values.

``"dirichlet"``, the default of the ``certify`` functions, is the tightest and ignores the order of
the rows. It is Gaffke's test, whose proof is in a preprint. ``"wsr"`` is the best of those that are
peer-reviewed. It uses the rows in the order given, and is valid only if that order is unrelated to
the losses: shuffle sorted rows first, as the ``certify`` functions do. ``"binomial"`` is for losses
of 0 or 1. ``"hoeffding"``, ``"bernstein"`` and ``"hoeffding_bentkus"`` are as published.
"""

from collections.abc import Callable
from typing import Any

import numpy as np

from guardband._core import validate
from guardband._core.types import Floats
from guardband._evidence.loss_table import scaled_alpha, scaled_losses
from guardband._stats import bounds

__all__ = ["p_value", "upper_bound"]


def upper_bound(losses: Any, delta: float, *, bound: str, max_loss: float = 1.0) -> Any:
    """A bound that the true mean loss exceeds with probability at most ``delta``.

    ``losses`` lie in [0, ``max_loss``]: one a row, giving a float, or rows × candidates, giving an
    array. ``bound`` is one of those that this module describes.

    Returns
    -------
    float or array
        The bound. Hoeffding's and Bernstein's are not clipped, and may exceed ``max_loss``.

    References
    ----------
    Gaffke (2005), "Three test statistics for a nonparametric one-sided hypothesis on the mean of a
    nonnegative variable"; Vlassis and Thomas (2026), arXiv:2607.08415. For the others, Bates et al.
    (2021), arXiv:2101.02703.

    Examples
    --------
    >>> round(upper_bound([1] * 10 + [0] * 90, 0.1, bound="binomial"), 4)
    0.1499
    """
    level = float(validate.share(delta, "delta"))
    scale = validate.positive(max_loss, "max_loss")
    return _each(losses, bound, scale, lambda x: scale * bounds.upper_bound(x, level, bound))


def p_value(
    losses: Any, alpha: float, *, bound: str, delta: float = 0.1, max_loss: float = 1.0
) -> Any:
    """A p-value for the null that the true mean loss exceeds ``alpha``.

    Arguments are as for `upper_bound`. ``delta`` tunes the bets of ``"wsr"`` to the level at which
    the p-value will be used; any value fixed beforehand is valid.

    Returns
    -------
    float or array
        The p-value, or one for each candidate.

    References
    ----------
    As for `upper_bound`.

    Examples
    --------
    >>> round(p_value([1] * 5 + [0] * 95, 0.1, bound="binomial"), 4)
    0.0576
    """
    level = float(validate.share(delta, "delta"))
    scale = validate.positive(max_loss, "max_loss")
    limit = scaled_alpha(alpha, scale)
    return _each(losses, bound, scale, lambda x: bounds.p_value(x, limit, bound, level))


def _each(losses: Any, bound: str, scale: float, statistic: Callable[[Floats], float]) -> Any:
    validate.one_of(bound, "bound", bounds.BOUNDS)
    array = scaled_losses(losses, scale, bound)
    if array.ndim == 1:
        return statistic(array)
    return np.array([statistic(column) for column in array.T])
