"""CRC and RCPS: how far a loss that only rises may be allowed to rise."""

import math
from dataclasses import dataclass
from functools import cached_property
from typing import Any

import numpy as np

from guardband._base.types import Bools, Floats, Ints
from guardband._stats import binomial, bounds

# An exact tie, such as 1/10 ≤ 0.1, passes although its two sides may round differently.
_ROUNDING = 1 + 1e-14


def crc_risk(total: Any, size: int) -> Any:
    """CRC's adjusted risk: the mean with one more row at the worst loss."""
    return (total + 1) / (size + 1)


def crc_rows_needed(alpha: float, loss: float = 0.0) -> int:
    """The fewest rows with which CRC passes when every loss is ``loss`` < α."""
    return math.ceil((1 - alpha) / (alpha - loss) / _ROUNDING)


@dataclass(frozen=True)
class Test:
    """CRC when ``bound`` is None, else RCPS with that bound."""

    alpha: float
    bound: str | None
    delta: float

    def passes(self, losses: Floats) -> bool:
        if self.bound is None:
            return self.sum_passes(float(losses.sum()), len(losses))
        return self.p_value(losses, self.delta) < self.delta

    def p_value(self, losses: Floats, level: float) -> float:
        """For shuffled losses, to be tested at this level. CRC has none."""
        p = bounds.p_value(losses, self.alpha, str(self.bound), level)
        return max(p, bounds.backstop(losses, self.alpha)) if self.bound == "wsr" else p

    def sum_passes(self, total: float, size: int) -> bool:
        """`passes`, for CRC and the bounds that see only the sum."""
        if self.bound is None:
            return bool(crc_risk(total, size) <= self.alpha * _ROUNDING)
        return bool(bounds.p_value_of_sum(total, size, self.alpha, self.bound) < self.delta)

    def upper(self, losses: Floats) -> float:
        """What is compared with α, to the accuracy of a plot."""
        if self.bound is None:
            return float(crc_risk(losses.sum(), len(losses)))
        return min(bounds.upper_bound(losses, self.delta, self.bound, 1e-3 * self.alpha), 1.0)

    def rows_needed(self, loss: float = 0.0) -> int:
        if self.bound is None:
            return crc_rows_needed(self.alpha, loss)
        return bounds.rows_needed(self.alpha, self.delta, self.bound, loss)


@dataclass(frozen=True)
class Staircase:
    """Row losses that rise from ``base`` in steps. State j has taken the first j steps.

    Step j adds ``rises[k]`` to row ``rows[k]`` for k in ``edges[j]:edges[j + 1]``. A coarse step
    merges several whose order is unknown.
    """

    base: Floats
    rows: Ints
    rises: Floats
    edges: Ints
    coarse: Bools

    def advance(self, losses: Floats, state: int, to: int) -> Floats:
        """The losses in state ``to``, from those in an earlier state."""
        part = slice(self.edges[state], self.edges[to])
        added = np.bincount(self.rows[part], self.rises[part], len(losses))
        return np.asarray(np.minimum(losses + added, 1.0))

    def total(self, state: int) -> float:
        """The sum of the losses, added pairwise so that an exact tie survives."""
        return float(self.base.sum() + self.rises[: self.edges[state]].sum())

    @cached_property
    def totals(self) -> Floats:
        """`total` for every state, less exactly."""
        return np.asarray(self.base.sum() + np.append(0.0, np.cumsum(self.rises))[self.edges])

    def last_passing(self, test: Test) -> int:
        """The last state that passes together with every one before it, or −1."""
        steps, n = len(self.coarse), len(self.base)
        if test.bound is None or test.bound in bounds.SUM_BOUNDS:

            def fails(state: int) -> bool:
                return not test.sum_passes(self.total(state), n)

            return binomial.first_true(fails, -1, steps + 1) - 1
        if not test.passes(self.base):
            return -1
        # These bounds are not monotone, so bisection could leap over a failure. A stride is taken
        # only if the worst case of every state within it passes.
        state, losses, stride = 0, self.base, max(steps // 8, 1)
        while state < steps:
            to = min(state + stride, steps)
            ahead = self.advance(losses, state, to)
            if to == state + 1 and not self.coarse[state]:
                passed = test.passes(ahead)
            else:
                worst = bounds.worst_p_value(losses, ahead, test.alpha, test.bound, test.delta)
                passed = worst < test.delta
            if passed:
                state, losses = to, ahead
            elif to == state + 1:
                break
            else:
                stride = (to - state) // 2
        if test.passes(losses):
            return state

        def stopped(at: int) -> bool:
            return bounds.backstop(self.advance(self.base, 0, at), test.alpha) >= test.delta

        return binomial.first_true(stopped, 0, state) - 1
