"""The specification for bounded losses, and the choice among Learn Then Test, RCPS and CRC."""

from dataclasses import dataclass, replace
from typing import Any, Self

from guardband._core import validate
from guardband._core.errors import InputError
from guardband._core.options import Options
from guardband._evidence.loss_evidence import LossEvidence, RowLosses
from guardband._methods import crc, learn_then_test, monotone, rcps
from guardband._methods.budget import ErrorBudget
from guardband._methods.pilot import Pilot
from guardband._methods.results import Result
from guardband._methods.spec import Spec
from guardband._stats.bounds import BOUNDS, Bound
from guardband._stats.fwer import FIXED_SEQUENCE, Procedure

LOSS_METHODS = (learn_then_test.METHOD.name, rcps.METHOD.name, crc.METHOD.name)


@dataclass(frozen=True, kw_only=True)
class LossSpec(Spec):
    """How bounded losses are tested. Under RCPS and CRC, a grid starts at the safest candidate."""

    method: str
    pilot_procedure: Procedure = FIXED_SEQUENCE  # for Learn Then Test with no grid

    @classmethod
    def from_options(cls, method: str, options: Options, **fields: Any) -> Self:
        budget, bound = ErrorBudget.from_options(options), options["bound"]
        if validate.one_of(method, "method", LOSS_METHODS) != crc.METHOD.name:
            bound = validate.one_of(bound or "dirichlet", "bound", BOUNDS)
        elif options["confidence"] is not None or bound is not None or budget.attempts != 1:
            raise InputError(
                "CRC promises an average, so it takes no confidence level, bound or further "
                "attempt. Leave them out, or use method='rcps'."
            )
        budget = replace(budget, is_on_average=bound is None)
        seed = options["seed"]
        return cls(method=method, bound=bound, budget=budget, seed=seed, options=options, **fields)

    @property
    def needs_monotone_loss(self) -> bool:
        return self.method != learn_then_test.METHOD.name

    @property
    def one_test(self) -> Bound | crc.Crc:
        """The test that is applied to the losses of one candidate."""
        return crc.Crc() if self.bound is None else Bound(self.bound, self.budget.level)

    def for_zero_one_losses(self) -> Self:
        """Use the exact binomial test for losses that are 0 or 1, unless another was named."""
        if self.bound is None or self.options["bound"] is not None:
            return self
        return replace(self, bound="binomial")

    def in_test_order(self, losses: RowLosses) -> RowLosses:
        if isinstance(self.one_test, crc.Crc):
            return losses
        return LossEvidence(losses, self.one_test, self.seed).in_test_order

    def run(self, losses: RowLosses) -> Result:
        test = self.one_test
        if isinstance(test, Bound) and not self.needs_monotone_loss:
            evidence = LossEvidence(losses, test, self.seed)
            if self.grid is not None:
                return learn_then_test.LearnThenTest(self.grid, test.delta).run(evidence)
            pilot = Pilot(test.delta, self.pilot_procedure, losses.is_computed_in_passes)
            return pilot.run(evidence)
        walk = monotone.Monotone(self.method, rcps.Rcps(test) if isinstance(test, Bound) else test)
        if self.grid is not None:
            return walk.along(self.in_test_order(losses), self.grid.candidates)
        return walk.on_every_step(self.in_test_order(losses))
