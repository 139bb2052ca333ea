"""Sets of labels, and segmentation masks."""

from typing import Any

from guardband._core.requirements import Require
from guardband._pipeline.certificate import Certificate
from guardband._pipeline.run import certify_call
from guardband._tasks.multilabel.task import MultilabelTask

TASK = MultilabelTask()


def certify_multilabel(
    y_true: Any,
    y_score: Any = None,
    require: Require = (),
    *,
    confidence: float | None = None,
    method: str | None = None,
    bound: str | None = None,
    average: str = "row",
    empty: str | None = None,
    cap: int | None = None,
    ignore: Any = None,
    classes: Any = None,
    background: int | str | None = None,
    adaptive: bool = False,
    groups: Any = None,
    units: Any = None,
    maximize: str | None = None,
    thresholds: Any = None,
    fwer: str | None = None,
    starts: Any = None,
    lower_is_positive: bool = False,
    attempts: int = 1,
    seed: int = 0,
    model: str | None = None,
) -> Certificate:
    """Find a threshold for sets of labels or for masks. Rows or images, or units, are independent.

    Parameters
    ----------
    y_true, y_score
        Rows × labels, or images × any pixel shape; or one class index for each row or pixel, with
        the scores for the classes along the second axis.
        Each may be an array, frame, sparse matrix, memory map or Dask array, a collection with one
        array a row, or the path of an NPY file or a folder of files. Or leave out ``y_score`` and
        pass an iterable of ``(y_true, y_score)`` batches, each with its rows on the first axis.
    require
        Floors on ``recall``, ``precision``, ``f1`` (Dice) or ``iou``, or with one class a
        row on ``coverage``. Each is for a mean, unless it ends as in ``"recall >= 0.8 in 90% of
        rows"``, or with ``units`` in ``"of units"``.
    method, bound, confidence
        ``"rcps"``, the default for recall alone; ``"crc"``, for recall on average, with no
        confidence level; or ``"ltt"`` for anything. The confidence is 0.9 by default, and the
        bound ``"dirichlet"``, or the exact binomial where a loss can only be 0 or 1.
        `guardband.bounds` describes the bounds.
    average
        ``"row"`` averages each row's metric, ``"pooled"`` counts all labels together, and
        ``"label"`` gives each label, or each class of a mask, its own threshold.
    empty
        What a row counts as when its metric is undefined: ``"skip"`` (the default), ``"perfect"``
        or ``"zero"``.
    cap
        When pooled, the most labels that any row, seen or not, can add to the metric's
        denominator. It is the label count by default; a smaller true cap gives more power. With
        ``units`` and the average by row, a unit weighs as many rows as count, up to the cap.
    ignore
        The value in ``y_true`` that marks an unlabelled cell.
    classes
        The class of each score column, in order, where the scores do not name them.
    background
        The class that is left out of the metric, by name or position, or ``"none"``. It is 0 by
        default for masks with a score for each class. Its pixels still count as false alarms
        where another class is included.
    adaptive
        Let each row's cut follow its own scores, which must be probabilities. The threshold is
        then the share of a row's total probability that may be left out, lowest scores first.
    groups
        Each row's group. Each gets a threshold, and the promise holds in all of them at once.
    units
        Each row's unit, such as the patient of a slice. Each unit weighs the same, and needs no
        cap. Its value is the mean over its rows, or under another ``average`` that of all its
        cells together. For folders, ``groups`` and ``units`` are dicts by the name of each file.
    maximize, thresholds, fwer, starts, lower_is_positive, attempts, seed, model
        As for `certify`.

    Returns
    -------
    Certificate
        Whose ``predict`` gives the set of labels or the mask, or else with the ``reason``.

    References
    ----------
    Bates, Angelopoulos, Lei, Malik and Jordan (2021), "Distribution-Free, Risk-Controlling
    Prediction Sets", arXiv:2101.02703. Angelopoulos, Bates, Fisch, Lei and Schuster (2022),
    "Conformal Risk Control", arXiv:2208.02814. Angelopoulos, Bates, Candès, Jordan and Lei (2021),
    "Learn then Test", arXiv:2110.01052.

    Examples
    --------
    >>> import numpy as np
    >>> labels = np.tile([1, 1, 0], (100, 1))
    >>> cert = certify_multilabel(labels, np.tile([9, 5, 2], (100, 1)), "recall >= 0.9")
    >>> cert.predict([[7, 1, 5]]).tolist()
    [[True, False, True]]
    """
    return certify_call(TASK, locals())
