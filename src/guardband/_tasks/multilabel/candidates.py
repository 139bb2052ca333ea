"""Testing a list of thresholds: the caller's, or those that a pilot share suggests."""

from collections.abc import Iterator
from dataclasses import dataclass

import numpy as np

from guardband._base.types import Floats, Ints
from guardband._certificate.records import Curve, Series, stored, thin
from guardband._stats import fwer
from guardband._tally.batches import Batch
from guardband._tally.bins import short_decimal
from guardband._tally.sets import counts_at
from guardband._tasks import risk_control
from guardband._tasks.multilabel.problem import CURVE_POINTS, Outcome, Problem
from guardband.tables._ratio import Ratio

_AT_TRUE_LABELS, _AT_TOP_SCORES = 96, 32
_SAMPLED = 1 << 18
# A candidate this many standard errors on the wrong side in the pilot is not worth counting.
_HOPELESS = -3.0
_OVER_CAP = (
    "At a threshold that was tested, a row exceeded the cap. Make sure that no row can at the one "
    "chosen, predicted labels included: otherwise the promise is void."
)


def with_pilot(problem: Problem, objective: Ratio) -> Outcome:
    aside = risk_control.pilot_rows(problem.survey.rows)
    chosen = np.zeros(problem.survey.rows, dtype=bool)
    chosen[problem.order[:aside]] = True
    pilot, positives = _Subset(problem, chosen), problem.survey.positives[chosen]
    thresholds = _suggested(pilot, int(positives.sum()), _cells(pilot, aside))
    if not len(thresholds):
        return Outcome(None, samples=[[np.empty(0)] * len(problem.goals)], set_aside=aside)
    margins, usefulness = np.empty((2, len(thresholds)))
    for index, counts in enumerate(counts_at(pilot, aside, thresholds)):
        margins[index] = min(
            risk_control.margin(problem.averaging.losses(goal, *counts, positives), test.alpha)
            for goal, test in zip(problem.goals, problem.tests, strict=True)
        )
        usefulness[index] = problem.averaging.value(objective, *counts, positives) or 0.0
    order = fwer.threshold_order(margins, usefulness)
    order = order[margins[order] >= min(_HOPELESS, np.sort(margins)[-CURVE_POINTS:][0])]
    return on_grid(problem, thresholds[order], fwer.Procedure("fixed_sequence"), objective, aside)


def on_grid(
    problem: Problem,
    thresholds: Floats,
    procedure: fwer.Procedure,
    objective: Ratio | None,
    aside: int = 0,
) -> Outcome:
    """Test the thresholds on all but the first ``aside`` rows of the random order.

    With no objective, the choice is the highest certified threshold.
    """
    averaging, goals, rows = problem.averaging, problem.goals, problem.order[aside:]
    positives, size = problem.survey.positives[rows], len(thresholds)
    level = procedure.first_level(size, problem.delta)
    one_walk = procedure == fwer.Procedure("fixed_sequence")
    rising = np.argsort(thresholds, kind="stable")
    drawn = set(rising[thin(np.arange(size), CURVE_POINTS - 4)].tolist())
    p, usefulness = np.ones(size), np.empty(size)
    values, risks, upper = np.full((3, len(goals), size), np.nan)
    promising: list[tuple[float, list[Floats]]] = [(np.inf, [])] * (len(goals) + 1)
    walking, before, over_cap = True, None, False
    for index, counts in enumerate(counts_at(problem.batches, problem.survey.rows, thresholds)):
        own = counts[0][rows], counts[1][rows], positives
        losses = [averaging.losses(goal, *own) for goal in goals]
        over_cap |= any(averaging.exceeds_cap(goal, *own) for goal in goals) and walking
        usefulness[index] = (objective and averaging.value(objective, *own)) or 0.0
        for g, loss in enumerate(losses):
            if len(loss):
                risks[g, index] = loss.mean()
                pooled = averaging.most and averaging.value(goals[g].metric, *own)
                values[g, index] = 1 - risks[g, index] if pooled is None else pooled
        if walking:
            p[index] = _p_value(problem, losses, level)
            if one_walk and p[index] > level:  # draw the bound on both sides of the stop
                walking = False
                drawn.add(index)
                if before is not None:
                    upper[:, index - 1] = _bounds(problem, before)
        if index in drawn:
            upper[:, index] = _bounds(problem, losses)
        if not (p[: index + 1] <= level).any() or not one_walk:
            promising = _more_promising(problem, promising, losses)
        before = losses
    certified = procedure.certify(p, problem.delta)
    fine = np.all(risks <= np.array([[test.alpha] for test in problem.tests]) * (1 + 1e-12), axis=0)
    best, naive = (_best(thresholds, usefulness, allowed) for allowed in (certified, fine))
    shown = rising[thin(np.arange(size), 100, certified[rising], fine[rising])]
    series = (
        Series(test.alpha, *(stored(each[g, shown]) for each in (values, risks, upper)))
        for g, test in enumerate(problem.tests)
    )
    x, flags, fine_flags = (tuple(each[shown].tolist()) for each in (thresholds, certified, fine))
    outcome = Outcome(
        threshold=None if best is None else float(thresholds[best]),
        naive=None if naive is None else float(thresholds[naive]),
        curve=Curve(x, flags, fine_flags, tuple(series)),
        samples=[losses for _, losses in promising if losses],
        set_aside=aside,
        fields={"notes": (_OVER_CAP,) * over_cap},
    )
    if not aside:
        outcome.fields["candidates"] = tuple(thresholds[certified].tolist())
    return outcome


def _p_value(problem: Problem, losses: list[Floats], level: float) -> float:
    """The largest over the goals. CRC and RCPS have no p-value, so theirs is 0 or 1."""
    pairs = zip(losses, problem.tests, strict=True)
    if problem.method != "ltt":
        return float(not all(test.passes(loss) for loss, test in pairs))
    return max(test.p_value(loss, level) for loss, test in pairs)


def _bounds(problem: Problem, losses: list[Floats]) -> list[float]:
    return [test.upper(loss) for loss, test in zip(losses, problem.tests, strict=True)]


def _more_promising(
    problem: Problem, so_far: list[tuple[float, list[Floats]]], losses: list[Floats]
) -> list[tuple[float, list[Floats]]]:
    """Keep the losses that come nearest to passing: for all the goals, and for each alone."""
    pairs = zip(losses, problem.tests, strict=True)
    each = [min(-risk_control.margin(loss, test.alpha), 1e300) for loss, test in pairs]
    scored = zip(so_far, [max(each), *each], strict=True)
    return [(score, losses) if score < old[0] else old for old, score in scored]


def _best(thresholds: Floats, usefulness: Floats, allowed: np.ndarray) -> int | None:
    """The most useful allowed threshold, and the highest of equals."""
    index = np.flatnonzero(allowed)
    return (
        int(index[np.lexsort((thresholds[index], usefulness[index]))[-1]]) if len(index) else None
    )


@dataclass(frozen=True)
class _Subset:
    problem: Problem
    chosen: np.ndarray

    def __iter__(self) -> Iterator[Batch]:
        start = 0
        for batch in self.problem.batches:
            if (keep := self.chosen[batch.rows]).any():
                yield Batch(start, batch.labels[keep], batch.scores[keep])
                start += int(keep.sum())


def _cells(pilot: _Subset, rows: int) -> int:
    """How many the pilot has. The size of other rows must not shape the candidates."""
    widths = pilot.problem.survey.widths
    return rows * min(widths) if len(widths) == 1 else sum(batch.scores.size for batch in pilot)


def _suggested(pilot: _Subset, positives: int, cells: int) -> Floats:
    """Thresholds just below the pilot's scores: those of true labels, and the highest of all."""
    at_labels, anywhere = [np.empty(0)], [np.empty(0)]
    for batch in pilot:
        # Row by row, so that the sample is the same however the rows were batched.
        for labels, scores in zip(batch.labels, batch.scores, strict=True):
            at_labels.append(scores[labels][:: positives // _SAMPLED + 1].copy())
            anywhere.append(scores[:: (cells // _SAMPLED + 1) | 1].copy())
    true, every = (np.sort(np.concatenate(parts)) for parts in (at_labels, anywhere))
    every = every[np.isfinite(every)]
    top = every[-max(3 * len(every) * positives // max(cells, 1), _AT_TOP_SCORES) :]
    marks = np.union1d(_evenly(true, _AT_TRUE_LABELS), _evenly(top, _AT_TOP_SCORES))
    lower: Ints = np.searchsorted(every, marks) - 1
    gaps = zip(marks.tolist(), lower.tolist(), strict=True)
    return np.unique([short_decimal(float(every[i]), mark) if i >= 0 else mark for mark, i in gaps])


def _evenly(values: Floats, size: int) -> Floats:
    return values[np.linspace(0, len(values) - 1, min(size, len(values))).astype(np.intp)]
