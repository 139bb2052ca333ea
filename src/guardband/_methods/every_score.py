"""Test any goals on very many rows. See "Every score" in docs/mathematics.md."""

from dataclasses import replace

import numpy as np
import scipy  # loads scipy.special on first use

from guardband._core.requirements import Goal
from guardband._core.types import Bools, Ints
from guardband._core.vocabulary import MethodInfo
from guardband._evidence.tally import Tally
from guardband._methods import zones
from guardband._methods.results import Result, SampleSizeNeed, ScoreMethod, ScoreResult
from guardband._stats import binomial

METHOD = MethodInfo("every_score", "Learn Then Test on every score, with Bonferroni's correction")

_MOST_DIRICHLET_TESTS = 50


class EveryScore(ScoreMethod):
    """Each row's score is a candidate, tested at δ/n on the other rows.

    This needs no sample of the rows, so it runs in any engine, and at this size it costs little.
    """

    def run(self, tally: Tally) -> ScoreResult:
        search = self._test_all if self.spec.is_binomial else self._test_most_useful
        tally, (certified, cut) = search(tally)
        # Only the score itself was tested, not the gap below it.
        chosen = None if cut is None else float(tally.bins.low[cut])
        result = Result(
            method=METHOD.name, candidates=tally.bins.low, certified=certified, chosen=chosen
        )
        return result.with_sample(tally, self.spec.sample(tally))

    def need(self, goal: Goal) -> SampleSizeNeed:
        fewest = binomial.rows_needed(0, goal.alpha_with_no_miss, self._level)
        return SampleSizeNeed(self._level, fewest + 1)

    @property
    def _level(self) -> float:
        return self.delta / self.rows

    def _test_all(self, tally: Tally) -> tuple[Tally, tuple[Bools, int | None]]:
        def passes(hits: Ints, misses: Ints, alpha: float) -> Bools:
            # Taking away one hit is the worst that leaving a row out can do.
            return binomial.p_value(misses, hits + misses - 1, alpha) <= self._level

        def attempt(tally: Tally) -> tuple[tuple[Bools, int | None], Bools]:
            zone = zones.pointwise_zone(tally.bins, self.spec.goals, passes)
            zone = replace(zone, cuts=zone.cuts & np.isfinite(tally.bins.low))
            cut, to_split = zones.best_cut(tally.bins, zone, self.spec.objective)
            return (zone.cuts, cut), to_split

        return tally.refine(attempt)

    def _test_most_useful(self, tally: Tally) -> tuple[Tally, tuple[Bools, int | None]]:
        """Test only a few promising candidates, since Dirichlet tests are slow."""
        evidence, scores = self.spec.evidence(tally), tally.bins.low
        margins = evidence.margins(scores)
        promising = np.isfinite(scores) & (margins >= -scipy.special.ndtri(self._level))
        for attempt in range(_MOST_DIRICHLET_TESTS):
            cut = self.spec.objective.best_of(evidence.sample.weighted.cells, promising)
            if cut is None:
                break
            if self._passes_without_its_row(tally, cut):
                return tally, (np.arange(len(scores)) == cut, cut)
            promising &= margins > margins[cut] + 0.01 * attempt
        return tally, (np.zeros(len(scores), dtype=bool), None)

    def _passes_without_its_row(self, tally: Tally, cut: int) -> bool:
        """Test a candidate without its own row, for each class that this row could have."""
        bins = tally.bins
        its_row = np.arange(len(bins.low)) == cut
        others = []
        if bins.positives[cut]:
            others.append(replace(bins, positives=bins.positives - its_row))
        if bins.negatives[cut]:
            others.append(replace(bins, negatives=bins.negatives - its_row))
        samples = [self.spec.sample(replace(tally, bins=each)) for each in others]
        return all(
            sample.p_value(goal, float(bins.low[cut]), self._level) <= self._level
            for sample in samples
            for goal in self.spec.goals
        )
