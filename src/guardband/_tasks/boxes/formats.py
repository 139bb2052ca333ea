"""Reading true and detected boxes from COCO's JSON, YOLO's text files and torchvision's lists."""

import os
from collections.abc import Iterable, Mapping, Sequence
from dataclasses import dataclass, field
from pathlib import Path
from typing import Any

import msgspec
import numpy as np

from guardband._core.arrays import as_array
from guardband._core.errors import InputError, explain_read_errors, listing
from guardband._core.types import Bools, Floats, Ints

_MALFORMED = (OSError, ValueError, TypeError, LookupError, AttributeError)
_COCO_TRUTH = "COCO's truth has images, categories, and annotations with a bbox of four numbers."
_COCO_RESULTS = "COCO's results are a list, each with image_id, category_id, bbox and score."
_COCO_BOX = "[x, y, width, height] in pixels"
_YOLO_BOX = "'class x_centre y_centre width height' as shares of the image"
_LIST_BOX = "[x1, y1, x2, y2]"


@dataclass(frozen=True)
class Boxes:
    image: Ints  # a position among the images
    classes: Floats
    xywh: Floats  # left, top, width and height
    values: Floats  # the score; for the truth, other than 0 for a crowd or a box to ignore

    def take(self, rows: Bools) -> "Boxes":
        return Boxes(self.image[rows], self.classes[rows], self.xywh[rows], self.values[rows])


@dataclass(frozen=True)
class Dataset:
    images: Sequence[Mapping[str, Any]]  # the fields of each, as COCO names them
    truth: Boxes
    detections: Boxes
    convention: str
    categories: Mapping[int, str] = field(default_factory=dict)  # the names, if they are declared


def read(truth: Any, detections: Any) -> Dataset:
    """Read the truth in the format that it has, and the detections in the same one."""
    folders = [_is_path(each) and Path(each).is_dir() for each in (truth, detections)]
    if all(folders):
        return _read_yolo(Path(truth), Path(detections))
    truth, detections = _loaded(truth, folders[0]), _loaded(detections, folders[1])
    if isinstance(truth, Mapping) and isinstance(detections, list | tuple):
        return _read_coco(truth, detections)
    if all(isinstance(each, list | tuple) for each in (truth, detections)):
        return _read_lists(truth, detections)
    raise InputError(
        "Give COCO's truth with its list of results, two folders of YOLO text files, or two lists "
        "with a dict for each image. Check too that the truth and the detections are not swapped."
    )


def _is_path(value: Any) -> bool:
    return isinstance(value, str | os.PathLike)


def _loaded(value: Any, is_folder: bool) -> Any:
    if is_folder or not _is_path(value):
        return value
    advice = "It must be COCO's JSON, or a folder of YOLO text files. Convert a table to one."
    with explain_read_errors(value, (OSError, msgspec.DecodeError), advice):
        return msgspec.json.decode(Path(value).read_bytes())


def _read_coco(truth: Mapping[str, Any], results: Sequence[Any]) -> Dataset:
    with explain_read_errors("the truth", _MALFORMED, _COCO_TRUTH):
        images, objects = truth["images"], truth["annotations"]
        position = {image["id"]: index for index, image in enumerate(images)}
        names = {int(each["id"]): str(each.get("name", "")) for each in truth["categories"]}
        if len(position) < len(images):
            raise InputError("Two images in the truth have the same id. Give each its own.")
        crowds = [bool(each.get("iscrowd") or each.get("ignore")) for each in objects]
        true = _coco_boxes(objects, crowds, position, names, "annotations")
    with explain_read_errors("the detections", _MALFORMED, _COCO_RESULTS):
        scores = [each["score"] for each in results]
        detected = _coco_boxes(results, scores, position, names, "detections")
    return Dataset(images, true, detected, _COCO_BOX, names)


def _coco_boxes(
    records: Sequence[Any],
    values: list[Any],
    position: Mapping[Any, int],
    categories: Iterable[int],
    what: str,
) -> Boxes:
    ids, classes = ([each[key] for each in records] for key in ("image_id", "category_id"))
    _check_known(ids, position, f"The {what} have image ids")
    _check_known(classes, categories, f"The {what} have category ids")
    return Boxes(
        np.array([position[each] for each in ids], dtype=np.intp),
        np.array(classes, dtype=np.float64),
        np.array([each["bbox"] for each in records], dtype=np.float64).reshape(len(records), 4),
        np.array(values, dtype=np.float64),
    )


def _check_known(used: Iterable[Any], known: Iterable[Any], subject: str, remedy: str = "") -> None:
    if unknown := set(used).difference(known):
        raise InputError(
            f"{subject} that are not in the truth: {listing(sorted(unknown, key=str), 5)}. It has "
            f"{listing(known, 5)}. {remedy or 'Check that both are of the same data set.'}"
        )


def _read_yolo(truth: Path, detections: Path) -> Dataset:
    true, detected = (
        {path.stem: path for path in sorted(folder.glob("[!.]*.txt")) if path.stem != "classes"}
        for folder in (truth, detections)
    )
    for folder, files in ((truth, true), (detections, detected)):
        if not files:
            raise InputError(f"{folder} has no YOLO text file. Name the folder that holds them.")
    remedy = "Give an image with no object an empty file there."
    _check_known(detected, true, "The detections are for images", remedy)
    images = [{"file_name": name, "width": 1, "height": 1} for name in true]
    objects = _joined([_yolo_table(path, 5) for path in true.values()])
    found = _joined([_yolo_table(detected.get(name), 6) for name in true])
    return Dataset(images, objects, found, _YOLO_BOX)


def _yolo_table(path: Path | None, width: int) -> Floats:
    advice = f"A line is {_YOLO_BOX}, and for a detection then its score (save_conf=True)."
    with explain_read_errors(path, _MALFORMED, advice):
        text = "" if path is None else path.read_text("utf-8-sig")
        lines = [line.split() for line in text.splitlines() if line.strip()]
        if wrong := {len(line) for line in lines} - {width}:
            raise ValueError(f"a line has {wrong.pop()} numbers, not {width}")
        table = np.zeros((len(lines), 6))
        table[:, :width] = np.array(lines, dtype=np.float64).reshape(-1, width)
    table[:, 1:3] -= table[:, 3:5] / 2
    return table


def _read_lists(truth: Sequence[Any], detections: Sequence[Any]) -> Dataset:
    true = _joined([_list_table(each, i, is_truth=True) for i, each in enumerate(truth)])
    found = _joined([_list_table(each, i, is_truth=False) for i, each in enumerate(detections)])
    if len(truth) != len(detections):
        raise InputError(
            f"The truth has {len(truth):,} images and the detections {len(detections):,}. Give "
            "both a dict for each image, in one order, with no boxes where there are none."
        )
    for first, second in zip(truth, detections, strict=True):
        if "image_id" in first and "image_id" in second and first["image_id"] != second["image_id"]:
            raise InputError("The two lists differ in their image_id. Put them in one order.")
    if len({"labels" in each for each in (*truth, *detections) if len(each["boxes"])}) > 1:
        raise InputError("Only some boxes have labels. Give them to all, or to none.")
    return Dataset(truth, true, found, _LIST_BOX)


def _list_table(image: Any, index: int, *, is_truth: bool) -> Floats:
    name = f"image {index} of the {'truth' if is_truth else 'detections'}"
    advice = f"Give a dict with boxes as {_LIST_BOX}, labels as numbers, and a detector's scores."
    with explain_read_errors(name, _MALFORMED, advice):
        if not (size := len(image["boxes"])):
            return np.zeros((0, 6))

        def column(key: str) -> Floats:
            values = image[key] if key == "scores" else image.get(key, np.zeros(size))
            return as_array(values, key).astype(np.float64).reshape(size)

        corners = as_array(image["boxes"], "boxes").astype(np.float64).reshape(size, 4)
        values = column("iscrowd") + column("ignore") if is_truth else column("scores")
        return np.c_[column("labels"), corners[:, :2], corners[:, 2:] - corners[:, :2], values]  # type: ignore[no-any-return]


def _joined(tables: Sequence[Floats]) -> Boxes:
    """Join one table for each image, whose columns are the class, the box and the value."""
    table = np.concatenate([np.zeros((0, 6)), *tables])
    image = np.repeat(np.arange(len(tables)), np.array(list(map(len, tables)), dtype=np.intp))
    return Boxes(image, table[:, 0], table[:, 1:5], table[:, 5])
