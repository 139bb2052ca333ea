"""What a certificate may show of its rows. See "What is stored" in docs/mathematics.md.

Counts at two thresholds give away the rows between them, so stored thresholds are kept apart.
"""

import math
from collections.abc import Sequence

import numpy as np

from guardband._core.types import Bools, Floats, Ints
from guardband._evidence.score_sample import ScoreSample

MIN_ROWS = 10  # between two stored thresholds, and beyond the outermost
_MIN_WEIGHTED_OF_A_CLASS = 3  # unless there is none, since the weight of one row is its amount


def spaced(counts: Ints, fixed: Ints, min_of_a_class: int = 0) -> Ints:
    """Pick positions that are far enough from each other, from 0 and from every ``fixed`` point.

    Both arrays are points × classes of the rows that a threshold flags, and ``counts`` rises. The
    last step is safe only if the totals are among the fixed points.
    """
    kept, last = [], [0] * counts.shape[1]
    for index, point in enumerate(counts.tolist()):
        step = [now - before for now, before in zip(point, last, strict=True)]
        if sum(step) >= MIN_ROWS and not any(0 < rows < min_of_a_class for rows in step):
            kept.append(index)
            last = point
    positions = np.array(kept, dtype=np.intp)
    return positions[_is_large(counts[positions, None] - fixed, min_of_a_class).all(axis=1)]


def spaced_thresholds(sample: ScoreSample, falling: Floats, marks: Sequence[float]) -> Ints:
    """Pick the positions of those thresholds that may be stored beside the marked ones."""
    fixed = np.vstack([_flagged(sample, np.array(marks)), _ends(sample)])
    return spaced(_flagged(sample, falling), fixed, _min_of_a_class(sample))


def can_show_table(sample: ScoreSample, threshold: float, marks: Sequence[float]) -> bool:
    """Return whether counts at this threshold, beside those at the marks, single out no row."""
    fixed = np.vstack([_flagged(sample, np.array(marks)), _ends(sample), (0, 0)])
    steps = _flagged(sample, np.array([threshold])) - fixed
    return hide_rows(steps, is_weighted=not sample.is_binomial)


def hide_rows(steps: Ints, *, is_weighted: bool) -> bool:
    """Return whether each difference between tables, in rows of each class, is large or none."""
    is_large = _is_large(steps, _MIN_WEIGHTED_OF_A_CLASS * is_weighted)
    return bool((is_large | ~steps.any(axis=1)).all())


def between_scores(sample: ScoreSample, thresholds: Floats) -> Floats:
    """Move each threshold that is at a row's score into the gap below, which flags the same rows.

    A threshold that was rounded to just below a score counts as being at it.
    """
    scores, moved = sample.bins.low, thresholds.copy()
    cuts = len(scores) - 1 - scores[::-1].searchsorted(thresholds)
    at_a_score = (cuts >= 0) & (np.abs(scores[cuts] - thresholds) <= 1e-6 * np.abs(thresholds))
    moved[at_a_score] = [sample.threshold(cut) for cut in cuts[at_a_score].tolist()]
    return moved


def rounded_range(ends: tuple[float, float] | None, rows: int) -> tuple[float, float] | None:
    """Widen a range of scores to round numbers, or for very few rows to 0 and powers of ten."""
    if ends is None:
        return None
    low, high = ends
    if rows < MIN_ROWS:
        return 0.0 - _power_of_ten_above(-low), _power_of_ten_above(high)
    if not 1e-300 < high - low < 1e300:
        return ends
    digits = -math.floor(math.log10((high - low) / 3))
    step = 10.0**-digits
    below, above = round(low, digits), round(high, digits)
    return (
        round(below - step * (below > low), digits) + 0.0,
        round(above + step * (above < high), digits) + 0.0,
    )


def _power_of_ten_above(score: float) -> float:
    return max(10.0 ** min(math.ceil(math.log10(score)), 308), score, 1.0) if score > 0 else 0.0


def _is_large(steps: Ints, min_of_a_class: int) -> Bools:
    rows = np.abs(steps)
    is_mixed = ((rows == 0) | (rows >= min_of_a_class)).all(axis=-1)
    return np.asarray((rows.sum(axis=-1) >= MIN_ROWS) & is_mixed)


def _flagged(sample: ScoreSample, thresholds: Floats) -> Ints:
    return np.column_stack(sample.bins.cells_at(thresholds)[:2])


def _ends(sample: ScoreSample) -> Ints:
    """Count all the rows, and those that some threshold flags: none flags a score of −∞."""
    return _flagged(sample, np.array([-np.inf, np.finfo(np.float64).min]))


def _min_of_a_class(sample: ScoreSample) -> int:
    return 0 if sample.is_binomial else _MIN_WEIGHTED_OF_A_CLASS
