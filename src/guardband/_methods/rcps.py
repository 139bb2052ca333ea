"""Control a monotone loss. See "Risk-Controlling Prediction Sets" in docs/mathematics.md."""

from dataclasses import dataclass

from guardband._core.types import Floats
from guardband._core.vocabulary import MethodInfo
from guardband._evidence.staircase import Staircase
from guardband._stats import bounds
from guardband._stats.binomial import first_true

METHOD = MethodInfo(
    "rcps",
    "Risk-Controlling Prediction Sets",
    needs_monotone_loss=True,
    published_in="Bates, Angelopoulos, Lei, Malik and Jordan (2021)",
)


@dataclass(frozen=True)
class Rcps:
    """The test that the upper bound on the mean loss is below α."""

    bound: bounds.Bound

    @property
    def is_monotone(self) -> bool:
        """Whether no higher loss can turn a failure into a pass."""
        return self.bound.name in bounds.MONOTONE_BOUNDS

    def passes(self, losses: Floats, alpha: float) -> bool:
        return self.bound.screened(losses, alpha, self.bound.delta) < self.bound.delta

    def last_passing(self, stairs: Staircase, alpha: float) -> int:
        """Return the last state that passes together with every one before it, or −1."""
        if not self.is_monotone:
            return self._by_strides(stairs, alpha)

        def fails(state: int) -> bool:
            if self.bound.name not in bounds.SUM_BOUNDS:
                return not self.passes(stairs.losses(state), alpha)
            p = bounds.p_value_of_sum(stairs.total(state), len(stairs.base), alpha, self.bound.name)
            return not p < self.bound.delta

        return first_true(fails, -1, stairs.steps + 1) - 1

    def _by_strides(self, stairs: Staircase, alpha: float) -> int:
        """Find the last passing state under a bound that is not monotone.

        Bisection could leap over a failure. So a stride is taken only if the worst case of every
        state within it passes.
        """
        name, delta = self.bound.name, self.bound.delta
        if not self.passes(stairs.base, alpha):
            return -1
        state = 0
        losses = stairs.base
        stride = max(stairs.steps // 8, 1)
        while state < stairs.steps:
            to = min(state + stride, stairs.steps)
            ahead = stairs.losses(to)
            if to == state + 1 and not stairs.coarse[state]:
                passed = self.passes(ahead, alpha)
            else:
                passed = bounds.worst_p_value(losses, ahead, alpha, name, delta) < delta
            if passed:
                state, losses = to, ahead
            elif to == state + 1:
                break
            else:
                stride = (to - state) // 2
        if self.passes(losses, alpha):
            return state

        # The strides left out WSR's backstop, which stopped the walk somewhere before this state.
        def stopped(at: int) -> bool:
            return bounds.backstop(stairs.losses(at), alpha) >= delta

        return first_true(stopped, 0, state) - 1
