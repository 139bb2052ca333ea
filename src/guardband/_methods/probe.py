"""Test precision on scores that may be heavily tied. See "The probe" in docs/mathematics.md.

With a handful of distinct scores, the rank walk spends its level inside the top tie, where no
threshold can cut. A fixed sequence over whole ties does better, but needs a starting score that
is independent of the rows it tests. A few rows, set aside, choose between the two.
"""

from dataclasses import replace

import numpy as np

from guardband._core.requirements import NEGATIVES
from guardband._core.types import Bools, Ints
from guardband._core.vocabulary import MethodInfo
from guardband._evidence.score_sample import ScoreSample
from guardband._methods import rank_walk
from guardband._methods.zones import Zone
from guardband._stats import binomial
from guardband._stats.seeding import Key, generator

METHOD = MethodInfo(
    "probed_sequence",
    "exact binomial tests in a fixed sequence over the distinct scores",
    test="binomial",
    uses_seed=True,
)

# With fewer rows the probe costs too much; with more, the walk has nothing to gain from it.
PROBED_ROWS = range(250, 20_001)
_FIRST_SIZE, FULL_SIZE = 8, 16


class ProbedWalk(rank_walk.Walk):
    """The rank walk, or a fixed sequence where a probe finds the scores coarse."""

    def zone(self, sample: ScoreSample, key: Key) -> Zone:
        bins = sample.bins
        errors = bins.negatives if self.goal.tested.misses <= NEGATIVES else bins.positives
        blocks = rank_walk.Blocks(bins.sizes, errors, bins.coarse, self.goal.alpha, key)
        if sum(bins.totals) not in PROBED_ROWS:
            passed, unknown = blocks.walk(self.delta)
            return Zone.from_runs(bins, passed, rank_walk.METHOD.name).also_unknown(unknown)

        places, wrong = _probe(blocks)
        taken = np.bincount(places, minlength=len(errors))
        taken_errors = np.bincount(places[wrong], minlength=len(errors))
        rest = rank_walk.Blocks(
            bins.sizes - taken, errors - taken_errors, bins.coarse, blocks.alpha, key
        )
        if has_few_scores(places, wrong):
            method, start = METHOD.name, int(places.min())
            passed = np.zeros_like(bins.coarse)
            p = binomial.p_value(rest.errors_so_far[start:], rest.ranks[start:], rest.alpha)
            passed[start:] = np.logical_and.accumulate(p <= self.delta)
        else:  # so few rows are never binned, so nothing is left unknown
            method, (passed, _) = rank_walk.METHOD.name, rest.walk(self.delta)
        # The backstop: with the probe's rows put back, each must still pass.
        if passed.any():
            p = binomial.p_value(blocks.errors_so_far[passed], blocks.ranks[passed], blocks.alpha)
            passed[passed] = p <= self.delta
        return replace(Zone.from_runs(bins, passed, method), set_aside=len(places))


def _probe(blocks: rank_walk.Blocks) -> tuple[Ints, Bools]:
    """Set rows aside at random. Return the block of each, and whether it is an error."""
    drawn = generator(blocks.key, "probe").choice(blocks.ranks[-1], FULL_SIZE, replace=False)
    places = blocks.ranks.searchsorted(drawn, side="right")
    wrong = blocks.ranks[places] - drawn <= blocks.errors[places]  # a block's errors count last
    size = probe_size(places, wrong)
    return places[:size], wrong[:size]


def probe_size(places: Ints, wrong: Bools) -> int:
    """Return the probe's size, which doubles if two of its first rows tie and one is right."""
    tied = len(set(places[:_FIRST_SIZE].tolist())) < _FIRST_SIZE
    return FULL_SIZE if tied and not wrong[:_FIRST_SIZE].all() else _FIRST_SIZE


def has_few_scores(places: Ints, wrong: Bools) -> bool:
    """Return whether the probe suggests that there are only a few distinct scores.

    If few scores are seen only once, few are unseen (the Good-Turing estimate).
    Right rows must be common too, or the best score of so small a probe would lie far below the
    good thresholds.
    """
    seen_once = np.count_nonzero(np.unique(places, return_counts=True)[1] == 1)
    return bool(len(places) == FULL_SIZE and seen_once <= 6 and (~wrong).sum() >= 3)
