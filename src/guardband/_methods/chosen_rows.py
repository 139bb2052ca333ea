"""Tests on the rows that a study chose. The argument is "A study" in docs/mathematics.md.

A row with no label, for whatever reason, counts against the rule.
"""

from collections.abc import Sequence

import numpy as np

from guardband._core.requirements import Goal, Shape
from guardband._core.types import Bools, Floats, Ints
from guardband._methods import rank_walk
from guardband._methods.rank_walk import Anchor, Stretch
from guardband._stats import binomial


def walk_ranks(hits: Bools, anchors: Sequence[Anchor], alpha: float) -> Bools:
    """Return which ranks pass the rank walk, given the known hits from the top score down."""
    p = binomial.p_value(np.cumsum(~hits), np.arange(1, len(hits) + 1), alpha)

    def first_failure(stretch: Stretch) -> int | None:
        failed = p[stretch.first - 1 : stretch.last] > stretch.level
        return stretch.first + int(failed.argmax()) if failed.any() else None

    passed = np.zeros(len(hits), dtype=bool)
    for first, last in rank_walk.passed_ranks(anchors, len(hits), first_failure):
        passed[first - 1 : last] = True
    return passed


def ends_of_ties(scores: Floats, *, is_whole: bool) -> Bools:
    """Return which of these falling scores end a tie.

    The last is known to end one only if these are all the rows drawn, as ``is_whole`` says.
    """
    return np.append(scores[1:] < scores[:-1], is_whole)[: len(scores)]


def monotone_ranks(positive: Bools, negative: Bools, goal: Goal, delta: float) -> Bools:
    """Return which ranks pass the order-statistics test, on a plain sample by falling score.

    A row that is known to be neither takes whichever class is worse for the goal where it falls.
    """
    tp, fp, fn, tn = goal.harms
    unknown = ~positive & ~negative
    if_flagged = np.where(positive | (unknown & (tp > fp)), tp, fp)
    if_not = np.where(positive | (unknown & (fn > tn)), fn, tn)

    def counts(sign: int) -> Ints:
        above, below = (np.cumsum(np.sign(each) == sign) for each in (if_flagged, if_not))
        return np.asarray(above + below[-1] - below)

    misses, hits = counts(1), counts(-1)
    safest_first = slice(None, None, 1 if goal.shape is Shape.SAFE_HIGH else -1)
    passes = binomial.p_value(misses, hits + misses, goal.alpha) <= delta
    return np.asarray(np.logical_and.accumulate(passes[safest_first])[safest_first])
