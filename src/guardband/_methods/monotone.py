"""The fixed sequence from the safest candidate, which RCPS and CRC share."""

from dataclasses import dataclass
from itertools import takewhile

import numpy as np

from guardband._core.types import Array
from guardband._evidence.loss_evidence import RowLosses
from guardband._methods.crc import Crc
from guardband._methods.rcps import Rcps
from guardband._methods.results import Result
from guardband._stats.binomial import first_true


@dataclass(frozen=True)
class Monotone:
    method: str
    test: Crc | Rcps

    def along(self, data: RowLosses, safest_first: Array) -> Result:
        """Stop at the first candidate that fails, and choose the one before it."""
        (alpha,) = data.alphas
        size = len(safest_first)

        def fails(index: int) -> bool:
            ((losses,),) = data.losses(safest_first[index : index + 1])
            return not self.test.passes(losses, alpha)

        # Sets are counted at many thresholds in one pass, which bisection would forgo.
        if self.test.is_monotone and not data.is_computed_in_passes:
            passing = first_true(fails, -1, size)
        else:
            passes = (self.test.passes(losses, alpha) for (losses,) in data.losses(safest_first))
            passing = sum(takewhile(bool, passes))
        certified = np.arange(size) < passing
        chosen = safest_first[passing - 1].item() if passing else None
        return Result(
            method=self.method, candidates=safest_first, certified=certified, chosen=chosen
        )

    def on_every_step(self, data: RowLosses) -> Result:
        """Do the same where every score at which the loss rises is a candidate."""
        (alpha,) = data.alphas
        tested = data.staircase(lambda stairs: self.test.last_passing(stairs, alpha))
        if tested is None:
            return self.along(data, np.empty(0))
        stairs, state = tested
        return Result(
            method=self.method,
            candidates=stairs.scores,
            certified=np.arange(stairs.steps) <= state,
            chosen=stairs.threshold(state),
            stairs=stairs,
        )
