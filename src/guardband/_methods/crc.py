"""Control a monotone loss on average. See "Conformal Risk Control" in docs/mathematics.md."""

import math
from dataclasses import dataclass

from guardband._core.types import Floats
from guardband._core.vocabulary import MethodInfo
from guardband._evidence.staircase import Staircase
from guardband._stats.binomial import first_true
from guardband._stats.power import rows_for_80_percent_power

METHOD = MethodInfo(
    "crc",
    "Conformal Risk Control",
    needs_monotone_loss=True,
    published_in="Angelopoulos, Bates, Fisch, Lei and Schuster (2022)",
)

# An exact tie, such as 1/10 ≤ 0.1, passes although its two sides may round differently.
_ROUNDING = 1 + 1e-14


@dataclass(frozen=True)
class Crc:
    """The test that the mean loss, with one more row at the worst loss, is at most α."""

    is_monotone = True

    def passes(self, losses: Floats, alpha: float) -> bool:
        return self.upper(losses, alpha) <= alpha * _ROUNDING

    def last_passing(self, stairs: Staircase, alpha: float) -> int:
        """Return the last state that passes, or −1."""

        def fails(state: int) -> bool:
            return (stairs.total(state) + 1) / (len(stairs.base) + 1) > alpha * _ROUNDING

        return first_true(fails, -1, stairs.steps + 1) - 1

    def upper(self, losses: Floats, alpha: float) -> float:
        """Return the adjusted mean loss, which is compared with α."""
        return (float(losses.sum()) + 1) / (len(losses) + 1)

    def rows_needed(self, alpha: float, mean: float = 0.0, variance: float = 0.0) -> int:
        """Estimate the sample size for 80% power, given the loss's mean (< α) and variance."""
        for_50_percent_power = (1 - alpha) / (alpha - mean) / _ROUNDING
        return rows_for_80_percent_power(for_50_percent_power, math.sqrt(variance) / (alpha - mean))
