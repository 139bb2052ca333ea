"""Recall by CRC or RCPS over every possible threshold, with no grid."""

import numpy as np

from guardband._base.types import Floats
from guardband._certificate.records import Curve, Series, stored
from guardband._stats.monotone import Staircase
from guardband._tally.bins import just_below
from guardband._tally.misses import Misses
from guardband._tasks.multilabel.problem import CURVE_POINTS, Outcome, Problem

_SHUT = (np.inf, -np.inf)


def solve(problem: Problem) -> Outcome:
    if not problem.survey.positives.any():
        return Outcome(None)
    misses, test = _misses(problem), problem.tests[0]
    start = float(misses.base.mean())
    # Far enough past α to show the crossing. The loop goes further if it has to.
    top = misses.score_at(test.alpha + 0.6 * abs(test.alpha - start))
    window, width = _SHUT, 4
    while True:
        scores, stairs = misses.staircase(top, window)
        state = stairs.last_passing(test)
        if state == len(scores) and top < np.inf:
            top, window = np.inf, _SHUT
        elif 0 <= state < len(scores) and stairs.coarse[state]:
            edges = np.append(misses.edges(top), np.inf)
            first = int(np.searchsorted(edges, scores[state]))
            end = edges[min(first + width, len(edges) - 1)]
            window = min(window[0], edges[max(first - 1, 0)]), max(window[1], end)
            width *= 2
        else:
            break
    last = len(scores) - 1
    state = min(state, last)
    limit = test.alpha * len(stairs.base) * (1 + 1e-12)
    naive = min(int(np.searchsorted(stairs.totals, limit, side="right")) - 1, last)
    return Outcome(
        threshold=_threshold(scores, state),
        naive=_threshold(scores, naive),
        curve=_curve(problem, scores, stairs, state, naive),
        samples=[[stairs.base]],
    )


def _misses(problem: Problem) -> Misses:
    positives, averaging = problem.survey.positives, problem.averaging
    counted = problem.order[(positives[problem.order] > 0) | (averaging.empty != "skip")]
    own = positives[counted]
    places = np.zeros(len(positives), dtype=np.intp)
    places[counted] = np.arange(len(counted))
    base = averaging.losses(problem.goals[0], own, own, own)
    costs = np.ones(len(positives)) / (averaging.most or np.maximum(positives, 1))
    return Misses(problem.batches, problem.survey, base, costs, places)


def _threshold(scores: Floats, state: int) -> float | None:
    """The highest threshold of a state."""
    if state < 0:
        return None
    return just_below(float(scores[state - 1]) if state else -np.inf, float(scores[state]))


def _curve(problem: Problem, scores: Floats, stairs: Staircase, state: int, naive: int) -> Curve:
    test, most, last = problem.tests[0], problem.averaging.most, len(scores) - 1
    levels = np.linspace(stairs.totals[0], stairs.totals[last], CURVE_POINTS - 4)
    marks = [*np.searchsorted(stairs.totals, levels), state, state + 1, naive, naive + 1]
    states = np.unique(np.clip(marks, 0, last))
    losses, at, upper = stairs.base, 0, []
    for to in states.tolist():
        losses, at = stairs.advance(losses, at, to), to
        upper.append(test.upper(losses))
    risks = stairs.totals[states] / len(losses)
    missed = (stairs.totals[states] - stairs.totals[0]) * (most or 1)
    values = 1 - (risks if most is None else missed / problem.survey.positives.sum())
    series = Series(test.alpha, stored(values), stored(risks), stored(upper))
    certified, fine = (tuple((states <= end).tolist()) for end in (state, naive))
    return Curve(tuple(scores[states].tolist()), certified, fine, (series,))
