"""Test precision on cases and controls. See "Cases and controls" in docs/mathematics.md.

Most of the rows, drawn in the right way, are a plain sample from a mixture of the two classes.
"""

import math
from dataclasses import replace

import numpy as np
import scipy  # loads scipy.stats on first use

from guardband._core.requirements import NEGATIVES, Goal
from guardband._core.types import Ints
from guardband._core.vocabulary import MethodInfo
from guardband._evidence.designs.case_control import CaseControlSample
from guardband._evidence.designs.random_rows import RandomSample
from guardband._evidence.score_sample import ScoreSample
from guardband._methods import rank_walk
from guardband._methods.probe import ProbedWalk
from guardband._methods.zones import Zone
from guardband._stats import binomial
from guardband._stats.seeding import Key, generator

METHOD = MethodInfo(
    "mixed_walk",
    "the rank walk on a random mixture of cases and controls",
    test="binomial",
    uses_seed=True,
)

_SPARE = 1.5  # standard deviations of each class are left over, on average. Any number is valid.


class MixedWalk(rank_walk.Walk):
    def zone(self, sample: ScoreSample, key: Key) -> Zone:
        assert isinstance(sample, CaseControlSample)
        bins, (cases, controls) = sample.bins, sample.bins.totals
        spare = _SPARE * math.sqrt(cases * controls / sample.size)
        if not bins.exact or min(cases, controls) <= spare + 1:
            return Zone(np.zeros_like(bins.coarse), bins.coarse, bins.coarse, (METHOD.name,))
        rows, odds = round(sample.size - 2 * spare), (cases - spare) / (controls - spare)
        possible = np.arange(max(rows - controls, 0), min(rows, cases) + 1)  # numbers of cases
        chances = scipy.stats.binom.pmf(possible, rows, odds / (1 + odds))
        rng = generator(key, "mixture", bins.positives, bins.negatives)
        drawn = int(rng.choice(possible, p=chances / chances.sum()))
        mixture = replace(
            bins,
            positives=_some(bins.positives, drawn, rng),
            negatives=_some(bins.negatives, rows - drawn, rng),
        )
        walk = ProbedWalk(self._moved(sample.prevalence, odds), self.delta * float(chances.sum()))
        zone = walk.zone(RandomSample(mixture, sample.limits), Key(int(rng.integers(2**62))))

        # The backstop: each cut must also pass on all the rows, at their own odds.
        goal, passed = self._moved(sample.prevalence, cases / controls), zone.cuts.copy()
        hits, misses = (counts[passed] for counts in goal.tested.counts(bins.cells))
        passed[passed] = binomial.p_value(misses, hits + misses, goal.alpha) <= self.delta
        set_aside = zone.set_aside + sample.size - rows
        return replace(Zone.from_runs(bins, passed, METHOD.name), set_aside=set_aside)

    def _moved(self, prevalence: float, odds: float) -> Goal:
        """Return the goal that the same thresholds meet where a positive has these odds."""
        change = odds * (1 - prevalence) / prevalence
        allowed = self.goal.alpha / (1 - self.goal.alpha)  # misses for each hit
        allowed *= 1 / change if self.goal.tested.misses <= NEGATIVES else change
        return replace(self.goal, alpha=allowed / (1 + allowed))


def _some(counts: Ints, kept: int, rng: np.random.Generator) -> Ints:
    """Keep so many of the rows at random, and count them by bin."""
    ends = counts.cumsum()
    dropped = rng.choice(ends[-1], ends[-1] - kept, replace=False)
    return counts - np.bincount(ends.searchsorted(dropped, side="right"), minlength=len(counts))
