"""Refusing boxes that are plainly written in another convention than their format has."""

from collections.abc import Iterator
from dataclasses import replace

import numpy as np

from guardband._core.errors import InputError
from guardband._tasks.boxes.formats import Boxes, Dataset
from guardband._tasks.boxes.matching import match

_FEWEST_BOXES = 10  # that can show a convention


def check_shapes(data: Dataset) -> None:
    """Check that the boxes are possible, and that most lie within their images."""
    sizes = [[image.get(key) or np.inf for key in ("width", "height")] for image in data.images]
    sizes_by_image = np.array(sizes, dtype=np.float64).reshape(-1, 2)
    advice = f"Write each as {data.convention}."
    for name, boxes in (("true", data.truth), ("detected", data.detections)):
        numbers = np.c_[boxes.xywh, boxes.values, boxes.classes]
        if not np.isfinite(numbers).all() or (boxes.classes % 1).any():
            raise InputError(
                f"A {name} box has a blank or infinite number, or a class that is no whole number. "
                + advice
            )
        if (boxes.xywh[:, 2:] < 0).any():
            raise InputError(f"Some {name} boxes have a negative width or height. {advice}")
        reach = (boxes.xywh[:, :2] + boxes.xywh[:, 2:]) / sizes_by_image[boxes.image]
        outside = int((reach > 1.1).any(axis=1).sum())
        if outside >= max(_FEWEST_BOXES, len(reach) / 5):
            raise InputError(
                f"{outside:,} of the {len(reach):,} {name} boxes reach far outside their images, "
                f"so they seem to be in another convention. {advice}"
            )


def check_no_better_reading(data: Dataset, iou: float, found: int) -> None:
    """Check that the detections would not find far more objects if they were read otherwise."""
    objects = int((data.truth.values == 0).sum())
    for reading, detections in _other_readings(data) if found < objects / 4 else ():
        if (detections.xywh[:, 2:] >= 0).mean() < 1:
            continue
        more = int(match(data.truth, detections, iou).is_right.sum())
        if more >= max(4 * found, objects / 4, _FEWEST_BOXES):
            raise InputError(
                f"The detections find {found:,} of the {objects:,} objects, but would find "
                f"{more:,} if {reading}. Write each as {data.convention}, with the truth's scale "
                "and classes."
            )


def _other_readings(data: Dataset) -> Iterator[tuple[str, Boxes]]:
    boxes, truth = data.detections, data.truth
    if not len(boxes.image):
        return
    corner, size = boxes.xywh[:, :2], boxes.xywh[:, 2:]
    reach = [(each.xywh[:, :2] + each.xywh[:, 2:]).max(axis=0) for each in (truth, boxes)]
    if (reach[0].max() < 2) != (reach[1].max() < 2):
        raise InputError(
            "Either the true or the detected boxes are shares of the image, and the others are "
            f"pixels. Write both as {data.convention}."
        )
    for reading, xywh in {
        "their last two numbers were a corner": (corner, size - corner),
        "their last two numbers were a width and a height": (corner, size + corner),
        "their first two numbers were a centre": (corner - size / 2, size),
        "their first two numbers were a corner": (corner + size / 2, size),
        "y came before x": (corner[:, ::-1], size[:, ::-1]),
    }.items():
        yield reading, replace(boxes, xywh=np.hstack(xywh))
    for step, word in ((1, "higher"), (-1, "lower")):
        yield f"their classes were one {word}", replace(boxes, classes=boxes.classes + step)
