"""A target that most rows or units must meet. See "In most rows" in docs/mathematics.md."""

from collections.abc import Sequence
from fractions import Fraction

import numpy as np

from guardband._core.errors import InputError
from guardband._core.requirements import Goal
from guardband._tasks.multilabel.batches import Batch
from guardband._tasks.multilabel.counts import SetSummary, summarize
from guardband._tasks.multilabel.design import RowMean, SetDesign
from guardband._tasks.multilabel.units import UnitMean

_HELD_SCORES = 1 << 20


def are_of_units(goals: Sequence[Goal]) -> bool:
    return all(goal.requirement.among == "units" for goal in goals)


def check_can_judge(design: SetDesign, goals: Sequence[Goal]) -> None:
    """Raise unless the design measures the rows, or the units, that each goal counts."""
    pools_units = isinstance(design, UnitMean) and design.is_pooled
    for goal in goals:
        among, remedy = goal.requirement.among, None
        if among == "units" and design.units is None:
            remedy = 'Name the units too (units=, or --unit), or write "of rows".'
        elif among == "units" and not pools_units:
            remedy = "It pools each unit's rows, so beside a mean it needs average='pooled'."
        elif among == "rows" and (pools_units or not isinstance(design, RowMean)):
            remedy = "It judges each row by itself, so it needs average='row'."
        if remedy:
            raise InputError(f"Cannot test {goal.in_words}. {remedy}")


def deciding_labels(summary: SetSummary, allowed: Fraction, *, by_unit: bool) -> SetSummary:
    """Keep one true label of each row or unit: the first one too many to be missed.

    At most the share ``allowed`` of its true labels are missed just when that one is included. So
    the recall of the result is the share that meet the target. A unit's label is in its last row.
    """
    last_rows = np.arange(summary.rows)  # of the row or unit that each row belongs to
    if by_unit:
        assert summary.units is not None
        from_end = np.unique(summary.units[::-1], return_index=True)[1]
        last_rows = summary.rows - 1 - from_end[summary.units]
    labels, deciding = np.zeros(summary.rows, dtype=bool), np.zeros(summary.rows)
    held, size, limit = [], 0, _HELD_SCORES
    for batch in summary.batches:
        ends = np.repeat(last_rows[batch.rows], summary.positives[batch.rows])
        held.append((ends, batch.scores[batch.labels]))
        size += len(ends)
        if size < limit and batch.rows.stop < summary.rows:
            continue
        ends, scores = map(np.concatenate, zip(*held, strict=True))
        is_whole = ends < batch.rows.stop
        held = [(ends[~is_whole], scores[~is_whole])]
        size = len(held[0][0])
        limit = 2 * size + _HELD_SCORES
        ends, scores = ends[is_whole], scores[is_whole]
        order = np.lexsort((scores, ends))
        rows, starts, sizes = np.unique(ends[order], return_index=True, return_counts=True)
        may_miss = (sizes.astype(object) * allowed.numerator // allowed.denominator).astype(np.intp)
        labels[rows], deciding[rows] = True, scores[order[starts + may_miss]]
    return summarize([Batch(0, labels[:, None], deciding[:, None])], summary.units)
