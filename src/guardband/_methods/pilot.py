"""Test any goals with no grid. See "A pilot share" in docs/mathematics.md."""

from dataclasses import dataclass, replace

import numpy as np

from guardband._core.requirements import Goal
from guardband._core.types import Floats, Ints
from guardband._core.vocabulary import MethodInfo
from guardband._evidence.evidence import Evidence
from guardband._evidence.tally import Tally
from guardband._methods.grid import Grid
from guardband._methods.learn_then_test import LearnThenTest
from guardband._methods.results import Result, SampleSizeNeed, ScoreMethod, ScoreResult
from guardband._stats import binomial
from guardband._stats.fwer import FIXED_SEQUENCE, Procedure

METHOD = MethodInfo(
    "pilot",
    "Learn Then Test, in an order learned on a pilot share",
    uses_seed=True,
    tests_few_candidates=True,
)

# A candidate this many standard errors on the wrong side in the pilot is not worth counting,
# unless it is among the best few.
_HOPELESS, _BEST_FEW = -3.0, 16


@dataclass(frozen=True)
class Pilot:
    """A random share of the rows picks the candidates and their order. The rest test them."""

    delta: float
    procedure: Procedure = FIXED_SEQUENCE  # which may have several starts
    skip_hopeless: bool = False  # where each candidate costs a count over all the cells

    def run(self, evidence: Evidence) -> Result:
        pilot, rest = evidence.split()
        candidates = pilot.suggested()
        if not len(candidates):
            nothing = np.zeros(0, dtype=bool)
            return Result(method=METHOD.name, candidates=candidates, certified=nothing, chosen=None)
        margins = pilot.margins(candidates)
        order = _test_order(margins, pilot.usefulness(candidates))
        if self.skip_hopeless:
            least_kept = min(_HOPELESS, np.sort(margins)[-_BEST_FEW:][0])
            order = order[margins[order] >= least_kept]
        test = LearnThenTest(Grid(candidates[order], self.procedure), self.delta)
        return replace(test.run(rest, backstop=evidence), method=METHOD.name, set_aside=pilot.rows)


class PilotThresholds(ScoreMethod):
    """The pilot for one score a row. It needs the rows in memory, where a cap keeps them."""

    def run(self, tally: Tally) -> ScoreResult:
        tally = tally.exact_everywhere()
        evidence = self.spec.evidence(tally)
        return self.run_on(evidence).with_sample(tally, evidence.sample)

    def run_on(self, evidence: Evidence) -> Result:
        return replace(Pilot(self.delta).run(evidence), p_value=None)

    def need(self, goal: Goal) -> SampleSizeNeed:
        # Under a design the pilot often starts in the wrong place, which acts as a lower level.
        level = self.delta if self.spec.is_binomial else self.delta / 8
        tested_share = 1 - self.spec.tested_design.sample_class.pilot_share
        fewest = binomial.rows_needed(0, goal.alpha_with_no_miss, self.delta)
        return SampleSizeNeed(level, fewest, tested_share)


def _test_order(margins: Floats, usefulness: Floats | None) -> Ints:
    """Order the candidates from the safest to the most useful, and then the rest, safest first.

    Where the pilot cannot tell how useful they are, all go safest first.
    """
    safest_first = np.argsort(-margins, kind="stable")
    if usefulness is None:
        return safest_first
    start = int(safest_first[0])
    most_useful = np.flatnonzero(usefulness == usefulness.max())
    end = int(most_useful[np.abs(most_useful - start).argmin()])
    path = np.arange(start, end + 1) if end >= start else np.arange(start, end - 1, -1)
    off_path = (safest_first < path.min()) | (safest_first > path.max())
    return np.concatenate([path, safest_first[off_path]])
