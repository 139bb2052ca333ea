"""A threshold on a detector's boxes, or one for each class."""

from typing import Any

from guardband._core.requirements import Require
from guardband._pipeline.certificate import Certificate
from guardband._pipeline.run import certify_call
from guardband._tasks.boxes.task import BoxesTask

TASK = BoxesTask()


def certify_boxes(
    truth: Any,
    detections: Any,
    require: Require,
    *,
    iou: float = 0.5,
    cap: float | None = None,
    confidence: float = 0.9,
    per_class: bool = False,
    classes: Any = None,
    units: Any = None,
    unused: Any = None,
    maximize: str | None = None,
    thresholds: Any = None,
    fwer: str | None = None,
    starts: Any = None,
    attempts: int = 1,
    seed: int = 0,
    model: str | None = None,
) -> Certificate:
    """Find the score from which to keep a detector's boxes, so that the requirements hold.

    If the images are independent draws from those that the detector will meet, then with
    probability at least ``confidence`` no threshold is returned that misses a requirement there.
    Boxes are matched as COCO matches them, by hotcoco: ``pip install "guardband[boxes]"``.

    Parameters
    ----------
    truth, detections
        COCO annotations and results, as paths or as loaded JSON; two folders of YOLO text files;
        or two lists with a dict for each image, as torchvision has them: ``boxes`` as corners,
        ``labels``, and ``iscrowd`` or ``scores``.
    require
        On ``recall``, ``precision``, ``f1``, ``fp_per_unit`` (the false boxes in an image),
        ``hit_rate`` or ``clean_rate``, or such as ``"recall >= 0.8 in 90% of units"``.
    iou
        The least intersection over union at which a box finds an object of its class.
    cap
        The most objects or boxes that one image, or one unit, counts for.
    per_class, classes
        Give each class its own threshold, with a promise for all at once. The ``classes`` must be
        fixed beforehand. By default they are the categories of a COCO file.
    units
        Each image's video or patient, if images are not independent: a list, a dict by file name,
        the name of a field of COCO's images, or ``"folder"`` for the folder in their file names.
    unused
        Such fields that say nothing about the sampling. Otherwise, images that are alike within
        one are refused.
    maximize, thresholds, fwer, starts, attempts, seed, model
        As for `certify`.

    Returns
    -------
    Certificate
        Whose ``predict`` takes the boxes' scores, and with ``per_class`` their classes as groups.

    Examples
    --------
    >>> truth = [{"boxes": [[0, 0, 10, 10]], "labels": [1]}] * 50
    >>> found = {"boxes": [[1, 0, 10, 10], [20, 0, 30, 9]], "labels": [1, 1], "scores": [0.8, 0.2]}
    >>> certify_boxes(truth, [found] * 50, "recall >= 0.9", cap=1).threshold
    0.5
    """
    return certify_call(TASK, locals())
