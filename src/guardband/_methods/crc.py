"""A monotone loss, on average. The argument is "Conformal Risk Control" in docs/mathematics.md."""

import math
from dataclasses import dataclass

from guardband._core.types import Floats
from guardband._core.vocabulary import MethodInfo
from guardband._evidence.staircase import Staircase
from guardband._stats.binomial import first_true
from guardband._stats.power import with_luck_to_spare

METHOD = MethodInfo("crc", "Conformal Risk Control", needs_monotone_loss=True)

# An exact tie, such as 1/10 ≤ 0.1, passes although its two sides may round differently.
_ROUNDING = 1 + 1e-14


@dataclass(frozen=True)
class Crc:
    """Passes when the mean loss, with one more row at the worst loss, is at most α."""

    is_monotone = True

    def passes(self, losses: Floats, alpha: float) -> bool:
        return self.upper(losses, alpha) <= alpha * _ROUNDING

    def last_passing(self, stairs: Staircase, alpha: float) -> int:
        """The last state that passes, or −1."""

        def fails(state: int) -> bool:
            return (stairs.total(state) + 1) / (len(stairs.base) + 1) > alpha * _ROUNDING

        return first_true(fails, -1, stairs.steps + 1) - 1

    def upper(self, losses: Floats, alpha: float) -> float:
        """What is compared with α."""
        return (float(losses.sum()) + 1) / (len(losses) + 1)

    def rows_needed(self, alpha: float, mean: float = 0.0, variance: float = 0.0) -> int:
        """About how many rows pass four times in five, with this mean loss < α and variance."""
        at_the_mean = (1 - alpha) / (alpha - mean) / _ROUNDING
        return with_luck_to_spare(at_the_mean, math.sqrt(variance) / (alpha - mean))
