"""Rough sample sizes, by the normal approximation."""

import math
from typing import Any

import numpy as np
import scipy  # loads scipy.special on first use

from guardband._core.types import Floats

_POWER = 0.8


def rows_for_chance(risk: Any, alpha: float, level: float) -> Floats:
    """Return the sample size at which a binomial test has 80% power.

    It is infinite where the risk is α or more.
    """
    gap = np.maximum(alpha - risk, 0)
    null = -scipy.special.ndtri(level) * math.sqrt(alpha * (1 - alpha))
    spread = np.maximum(null + scipy.special.ndtri(_POWER) * np.sqrt(risk * (1 - risk)), 0)
    with np.errstate(divide="ignore", invalid="ignore"):
        return np.where(gap > 0, (spread / gap) ** 2 + 1 / gap, np.inf)


def rows_for_80_percent_power(rows: float, noise: float) -> int:
    """Convert the sample size for 50% power into that for 80% power.

    ``noise`` is the standard deviation of a loss, divided by how far its mean is below α.
    """
    margin = float(scipy.special.ndtri(_POWER)) * noise
    return math.ceil(rows + margin * (2 * math.sqrt(rows) + margin))


def roughly(number: float) -> int:
    """Round a number up to two significant digits."""
    unit = 10 ** max(len(str(math.ceil(number))) - 2, 0)
    return int(math.ceil(number / unit) * unit)
