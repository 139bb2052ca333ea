"""Images with boxes or regions, whose true metrics are known at every threshold.

An image has 0 to 3 objects. Each scores its image's shift plus noise, which is N(2, 1) in all.
"""

import numpy as np

FOUND = 0.95  # the share of objects that have a box at any threshold
FALSE_BOXES = 2  # in an image, on average. They score N(0, 1).
SHARED = 0.8  # the standard deviation of the shift


def object_scores(rng):
    return 2 + SHARED * rng.normal() + np.sqrt(1 - SHARED**2) * rng.normal(size=rng.integers(4))


def drawn_boxes(images, seed=0):
    """Return torchvision's two lists. Boxes have the classes 1 and 2 at random."""
    rng, truth, detections = np.random.default_rng(seed), [], []
    for _ in range(images):
        scores, false = object_scores(rng), rng.normal(size=rng.poisson(FALSE_BOXES))
        places = np.arange(len(scores) + len(false))
        boxes, labels = 100.0 * places[:, None] + [10, 30, 50, 90], rng.integers(1, 3, len(places))
        kept = np.r_[rng.random(len(scores)) < FOUND, np.ones(len(false), dtype=bool)]
        truth.append({"boxes": boxes[: len(scores)], "labels": labels[: len(scores)]})
        found = {"boxes": boxes + 2, "labels": labels, "scores": np.r_[scores, false]}
        detections.append({key: values[kept] for key, values in found.items()})
    return truth, detections


def drawn_regions(images, seed=0, cells=1):
    """Return masks and scores in 1-D. The cells of a span score from its own score upwards."""
    rng = np.random.default_rng(seed)
    masks, scores = np.zeros((images, 3, cells + 1), int), rng.normal(size=(images, 3, cells + 1))
    for mask, score in zip(masks, scores, strict=True):
        own = object_scores(rng)
        mask[: len(own), 1:], score[: len(own), 1:] = 1, own[:, None] + np.arange(cells)
    return masks.reshape(images, -1), scores.reshape(images, -1)


def as_coco(truth, detections):
    def records(images):
        for index, image in enumerate(images):
            for place, (x, y, right, bottom) in enumerate(image["boxes"].tolist()):
                record = {"image_id": index + 1, "category_id": int(image["labels"][place])}
                record |= {"bbox": [x, y, right - x, bottom - y]}
                yield record | ({"score": image["scores"][place]} if "scores" in image else {})

    images = [
        {"id": i + 1, "file_name": f"{i}.jpg", "width": 2000, "height": 2000}
        for i in range(len(truth))
    ]
    annotations = [each | {"id": i + 1} for i, each in enumerate(records(truth))]
    categories = [{"id": 1, "name": "person"}, {"id": 2, "name": "car"}]
    dataset = {"images": images, "annotations": annotations, "categories": categories}
    return dataset, list(records(detections))
