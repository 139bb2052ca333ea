"""Any goals on very many rows. The argument is "Every score" in docs/mathematics.md."""

from dataclasses import dataclass, replace

import numpy as np

from guardband._base.types import Bools, Ints
from guardband._data.bins import Bins
from guardband._data.evidence import Counts
from guardband._data.requirements import Goal
from guardband._routes import zones
from guardband._routes.results import Demand, TallyResult
from guardband._stats import binomial


@dataclass(frozen=True)
class EveryScore:
    """Each row's score is a candidate, tested at δ/n on the other rows.

    This needs no sample of the rows, so it runs in any engine, and at this size it costs little.
    """

    delta: float

    def on_counts(self, counts: Counts) -> TallyResult:
        level = self.delta / counts.rows

        def passes(hits: Ints, misses: Ints, alpha: float) -> Bools:
            # Taking away one hit is the worst that leaving a row out can do.
            return binomial.p_value(misses, hits + misses - 1, alpha) <= level

        def attempt(bins: Bins) -> tuple[tuple[zones.Zone, int | None], Bools]:
            zone = zones.pointwise_zone(bins, counts.goals, passes)
            zone = replace(zone, cuts=zone.cuts & np.isfinite(bins.low))
            cut, unknown = zones.best_cut(bins, zone, counts.objective)
            return (zone, cut), unknown

        tally, (zone, cut) = counts.tally.settle(attempt)
        # Only the score itself was tested, not the gap below it.
        score = None if cut is None else float(tally.bins.low[cut])
        return replace(zone.result(tally, None), method="every_score", chosen=score)

    def demand(self, goal: Goal, rows: int) -> Demand:
        level = self.delta / rows
        return Demand(level, binomial.rows_needed(0, goal.alpha, level) + 1)
