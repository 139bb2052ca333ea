"""A threshold on a map of scores that finds whole lesions, or whole spans of text."""

from typing import Any

from guardband._core.requirements import Require
from guardband._pipeline.certificate import Certificate
from guardband._pipeline.run import certify_call
from guardband._tasks.regions.task import RegionsTask

TASK = RegionsTask()


def certify_regions(
    masks: Any,
    scores: Any,
    require: Require,
    *,
    overlap: float | None = None,
    cap: float | None = None,
    confidence: float = 0.9,
    regions: str | None = None,
    pos_label: Any = None,
    ignore: Any = None,
    units: Any = None,
    thresholds: Any = None,
    fwer: str | None = None,
    starts: Any = None,
    attempts: int = 1,
    seed: int = 0,
    model: str | None = None,
) -> Certificate:
    """Find the highest threshold at which enough of the true regions are found, small ones too.

    If the images are independent draws from those that the model will meet, then with probability
    at least ``confidence`` no threshold is returned that misses a requirement there.

    Parameters
    ----------
    masks, scores
        For each document, image or volume, two arrays of one shape. Give lists of them, arrays
        whose first axis runs over them, or two folders of NPY, PNG, TIFF or NIfTI files.
    require
        On ``recall`` or ``hit_rate``, or such as ``"recall >= 1 in 95% of units"``.
    overlap
        The share of a region's cells that must be flagged for it to be found: 1 for all of them,
        and 0 for any one. It must be given.
    cap
        The most regions that one image, or one unit, counts for.
    regions
        ``"connected"``: marked cells that touch, even at a corner, are one region. ``"numbered"``:
        each number above 0 is one. Masks with only one mark are connected by default.
    pos_label, ignore
        The one value that marks regions, among several classes; and a value that marks none.
    units
        Each image's patient, if images are not independent. For folders, a dict by file name.
    thresholds, fwer, starts, attempts, seed, model
        As for `certify`.

    Returns
    -------
    Certificate
        Whose ``predict`` turns scores of any shape into a mask.

    Examples
    --------
    >>> masks, scores = [[0, 1, 1, 0]] * 60, [[0.1, 0.9, 0.6, 0.2]] * 60
    >>> cert = certify_regions(masks, scores, "recall >= 0.95", overlap=1, cap=1)
    >>> cert.predict([0.1, 0.9, 0.6, 0.2]).tolist()
    [False, True, True, False]
    """
    return certify_call(TASK, locals())
