"""The walk from the safest candidate that RCPS and CRC share. Their files say when one passes."""

from dataclasses import dataclass

import numpy as np

from guardband._base.types import Array
from guardband._data.evidence import Units
from guardband._data.losses import LossTable
from guardband._data.misses import Misses
from guardband._data.set_losses import SetLosses
from guardband._routes.crc import Crc
from guardband._routes.rcps import Rcps
from guardband._routes.results import Result, StepResult
from guardband._stats.binomial import first_true
from guardband._stats.fwer import until_failure


@dataclass(frozen=True)
class Monotone:
    method: str
    test: Crc | Rcps

    def along(self, units: Units, safest_first: Array) -> Result:
        """Stop at the first candidate that fails, and choose the one before it."""
        (alpha,) = units.alphas
        size = len(safest_first)

        def fails(index: int) -> bool:
            ((losses,),) = units.losses(safest_first[index : index + 1])
            return not self.test.passes(losses, alpha)

        # Sets are counted at many thresholds in one pass, which bisection would forgo.
        if self.test.is_monotone and isinstance(units, LossTable):
            certified = np.arange(size) < first_true(fails, -1, size)
        else:
            passes = (self.test.passes(losses, alpha) for (losses,) in units.losses(safest_first))
            certified = until_failure(passes, size)
        chosen = safest_first[certified][-1].item() if certified.any() else None
        return Result(
            method=self.method, candidates=safest_first, certified=certified, chosen=chosen
        )

    def on_every_step(self, units: SetLosses) -> Result:
        """The same for recall, where every score of a true label is a candidate."""
        if not units.seen.positives.any():
            return self.along(units, np.empty(0))
        misses = Misses.of(units)
        stairs, state = misses.settle(lambda stairs: self.test.last_passing(stairs, misses.alpha))
        return StepResult(
            method=self.method,
            candidates=stairs.scores,
            certified=np.arange(stairs.steps) <= state,
            chosen=stairs.threshold(state),
            stairs=stairs,
        )
