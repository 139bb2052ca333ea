"""Matching detections to true objects as COCO does, which hotcoco carries out."""

from typing import NamedTuple

import numpy as np

from guardband._core.extras import import_extra
from guardband._core.types import Bools
from guardband._tasks.boxes.formats import Boxes


class Matches(NamedTuple):
    is_right: Bools  # for each detection
    is_ignored: Bools  # likewise: it lies on a crowd, and is neither right nor false
    is_missed: Bools  # for each true box; a crowd never is


def match(truth: Boxes, detections: Boxes, iou: float) -> Matches:
    """Match from the highest score down, so that no match depends on the threshold."""
    coco = import_extra("hotcoco", "boxes", "Matching boxes")
    is_right, is_ignored = np.zeros((2, len(detections.image)), dtype=bool)
    is_crowd = truth.values != 0
    matches = Matches(is_right, is_ignored, ~is_crowd)

    # Each class of each image is a problem of its own. Most have no true box and need no matching.
    names, classes = np.unique(np.r_[truth.classes, detections.classes], return_inverse=True)
    keys = np.r_[truth.image, detections.image] * len(names) + classes
    true_keys, found_keys = np.split(keys, [len(truth.image)])
    rows = np.flatnonzero(np.isin(found_keys, true_keys))
    if not len(rows):
        return matches
    objects = coco.COCO.from_arrays(
        [{"id": key, "width": 1, "height": 1} for key in np.unique(true_keys).tolist()],
        [{"id": 1, "name": "object"}],
        true_keys,
        np.ones_like(true_keys),
        np.ascontiguousarray(truth.xywh),
        ids=np.arange(len(true_keys)) + 1,
        iscrowd=is_crowd,
    )
    found = detections.take(np.isin(found_keys, true_keys))
    results = np.c_[found_keys[rows], found.xywh, found.values, np.ones(len(rows))]
    evaluator = coco.COCOeval(objects, objects.load_res(results), "bbox")
    settings = evaluator.params
    settings.iou_thrs, settings.max_dets = [iou], [len(rows)]
    settings.area_rng, settings.area_rng_lbl = [[0, np.inf]], ["all"]
    evaluator.params = settings
    evaluator.evaluate()

    problems = list(filter(None, evaluator.eval_imgs))
    rows = rows[np.array([i for each in problems for i in each["dtIds"]]) - 1]
    partners = np.array([i for each in problems for i in each["dtMatches"][0]], dtype=np.intp)
    is_ignored[rows] = [flag for each in problems for flag in each["dtIgnore"][0]]
    is_right[rows] = (partners > 0) & ~is_ignored[rows]
    matches.is_missed[partners[partners > 0] - 1] = False
    return matches
