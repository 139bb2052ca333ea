"""Any goals, with no grid. The argument is "A pilot share" in docs/mathematics.md."""

from dataclasses import dataclass, replace

import numpy as np

from guardband._base.types import Floats, Ints
from guardband._data.evidence import PILOT_SHARE, Counts, Evidence
from guardband._data.requirements import Goal
from guardband._routes.learn_then_test import Grid, LearnThenTest
from guardband._routes.results import Demand, Result, TallyResult
from guardband._stats import binomial
from guardband._stats.fwer import FIXED_SEQUENCE, Procedure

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
            return Result(method="pilot", candidates=candidates, certified=nothing, chosen=None)
        margins = pilot.margins(candidates)
        order = _order(margins, pilot.usefulness(candidates))
        if self.skip_hopeless:
            least_kept = min(_HOPELESS, np.sort(margins)[-_BEST_FEW:][0])
            order = order[margins[order] >= least_kept]
        test = LearnThenTest(Grid(candidates[order], self.procedure), self.delta)
        return replace(test.run(rest, backstop=evidence), method="pilot", set_aside=pilot.rows)

    def on_counts(self, counts: Counts) -> TallyResult:
        tally = counts.tally.exact_everywhere()
        result = replace(self.run(replace(counts, tally=tally)), p_value=None)
        return TallyResult(**vars(result), tally=tally)

    def demand(self, goal: Goal, rows: int) -> Demand:
        return Demand(self.delta, binomial.rows_needed(0, goal.alpha, self.delta), 1 - PILOT_SHARE)


def _order(margins: Floats, usefulness: Floats | None) -> Ints:
    """From the safest candidate, one by one to the most useful, and then the rest, safest first.

    Where the pilot cannot tell how useful they are, there is only the last part.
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
