"""Boxes: from the two JSON files to a certificate, beside pycocotools evaluating them."""

import io
import json
import tempfile
import time
from contextlib import redirect_stdout
from pathlib import Path

import numpy as np
from pycocotools.coco import COCO
from pycocotools.cocoeval import COCOeval

import guardband as gb
from benchmarks.common import duration, paragraph, table

TITLE = "Boxes"


def write_files(folder, images, classes):
    """Give each image 7 objects and 100 detections, and return the two paths."""
    rng, objects, results = np.random.default_rng(0), [], []
    for image in range(images):
        boxes = np.c_[rng.uniform(0, 500, (100, 2)), rng.uniform(20, 100, (100, 2))].round(2)
        scores = 1 / (1 + np.exp(-rng.normal(-3 + 4 * (np.arange(100) < 7))))
        for index, name in enumerate(rng.integers(1, classes + 1, 100).tolist()):
            record = {"image_id": image, "category_id": name}
            results.append(record | {"bbox": boxes[index].tolist(), "score": scores[index]})
            if index < 7:
                box = (boxes[index] + rng.normal(0, 2, 4)).tolist()
                extra = {"id": len(objects) + 1, "area": box[2] * box[3], "iscrowd": 0}
                objects.append(record | {"bbox": box} | extra)
    truth = {
        "info": {},
        "images": [{"id": image, "width": 640, "height": 640} for image in range(images)],
        "categories": [{"id": name, "name": str(name)} for name in range(1, classes + 1)],
        "annotations": objects,
    }
    paths = Path(folder, "truth.json"), Path(folder, "results.json")
    for path, content in zip(paths, (truth, results), strict=True):
        path.write_text(json.dumps(content))
    return tuple(map(str, paths))


def evaluate(truth, results):
    with redirect_stdout(io.StringIO()):
        objects = COCO(truth)
        evaluator = COCOeval(objects, objects.loadRes(results), "bbox")
        evaluator.params.iouThrs, evaluator.params.areaRng = [0.5], [[0, 1e10]]
        evaluator.evaluate()


def cpu_seconds(function, *arguments, **options):
    start = time.process_time()
    function(*arguments, **options)
    return time.process_time() - start


def run(setup):
    images, rows = setup.size(5000, 50), []
    for classes in (1, 80):
        with tempfile.TemporaryDirectory() as folder:
            files = write_files(folder, images, classes)
            times = [
                cpu_seconds(gb.certify_boxes, *files, "recall >= 0.8", cap=10, per_class=each)
                for each in (False, True)
            ]
            rows.append([classes, *map(duration, [*times, cpu_seconds(evaluate, *files)])])
    yield paragraph(f"""
        CPU time from two COCO files, with {images:,} images of 7 objects and 100 detections each,
        to a certificate for recall. pycocotools loads the same files and only matches them, at one
        IoU and for one range of areas.""")
    yield table(["Classes", "One threshold", "One for each class", "pycocotools"], rows)
