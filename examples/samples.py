"""Writes the made-up files for one page of docs/jobs into the current folder.

Every score and label is drawn at random here. None comes from a model or a person.
"""

import argparse
import csv
import json
from pathlib import Path

import numpy as np
from PIL import Image

rng = np.random.default_rng(0)


def scores_for(truth, separation=3.0):
    """Probabilities that tend to be higher where the truth is positive."""
    logits = rng.normal(size=np.shape(truth)) + separation * (np.asarray(truth) - 0.5)
    return (1 / (1 + np.exp(-logits))).round(3)


def write_csv(name, **columns):
    with Path(name).open("w", newline="") as file:
        csv.writer(file).writerows([columns, *zip(*columns.values(), strict=True)])


def write_lines(name, records):
    Path(name).write_text("".join(json.dumps(record) + "\n" for record in records))


def evaluation():
    """Two systems' answers. A judge, who is too strict, saw them all; 400 have a true label."""
    ease = rng.normal(size=5000)
    labelled = rng.permutation(5000) < 400
    records = [{"question": f"Q{row}"} for row in range(5000)]
    for system, cut in (("new", -1.1), ("old", -0.7)):
        good = ease + 0.4 * rng.normal(size=5000) > cut
        passed = good & (rng.random(5000) < 0.92)
        for row, record in enumerate(records):
            human = bool(good[row]) if labelled[row] else None
            record[system] = {"judge": bool(passed[row]), "human": human}
    write_lines("evals.jsonl", records)


def cascade():
    """A small and a large model's results on the same questions."""
    sure = rng.beta(4, 1.3, 2000).round(3)
    small, large = (rng.random((2, 2000)) < [sure, np.full(2000, 0.95)]).astype(int)
    write_csv("answers.csv", confidence_small=sure, correct_small=small, correct_large=large)


def retrieval():
    """The passages found for each question, and the claims made in each answer."""

    def entries(label, share, size):
        truth = rng.random(size) < share
        pairs = zip(scores_for(truth).tolist(), truth.tolist(), strict=True)
        return [{"score": score, label: value} for score, value in pairs]

    write_lines("questions.jsonl", ({"passages": entries("relevant", 0.3, 10)} for _ in range(600)))
    sizes = rng.integers(1, 9, 600)
    write_lines("claims.jsonl", ({"claims": entries("supported", 0.8, size)} for size in sizes))


def detection():
    """COCO annotations and results. The detector misses a few objects, and sees some ghosts."""
    images, objects, results = [], [], []
    for image in range(1, 601):
        images.append({"id": image, "file_name": f"{image}.jpg", "width": 640, "height": 480})
        for place in range(rng.integers(7)):
            box = [10 + 100 * place, int(rng.integers(300)), 80, 120]
            entry = {"image_id": image, "category_id": int(rng.integers(1, 3)), "bbox": box}
            real = rng.random() < 0.6
            if real:
                objects.append({**entry, "id": len(objects) + 1, "area": 9600, "iscrowd": 0})
            if rng.random() < 0.97:
                results.append({**entry, "score": float(scores_for(real, 2.5))})
    categories = [{"id": 1, "name": "car"}, {"id": 2, "name": "person"}]
    truth = {"images": images, "annotations": objects, "categories": categories}
    Path("truth.json").write_text(json.dumps(truth))
    Path("results.json").write_text(json.dumps(results))


def medical():
    """Three slices a patient, each with a mask of its lesions and a map of probabilities."""
    for folder in ("masks", "maps"):
        Path(folder).mkdir(exist_ok=True)
    down, across = np.indices((32, 32))
    patients = np.repeat([f"P{number:03}" for number in range(80)], 3)
    names = [f"{patient}_{row % 3}" for row, patient in enumerate(patients)]
    for name, clarity in zip(names, np.repeat(rng.uniform(3, 5, 80), 3), strict=True):
        mask = np.zeros((32, 32), dtype=bool)
        for centre in rng.integers(4, 28, (rng.integers(1, 4), 2)):
            mask |= np.hypot(down - centre[0], across - centre[1]) <= rng.uniform(1, 5)
        Image.fromarray(mask.astype(np.uint8) * 255).save(f"masks/{name}.png")
        np.save(f"maps/{name}.npy", scores_for(mask, clarity))
    write_csv("slices.csv", file=names, patient=patients)


def audit():
    """A screening model at three sites, beside the decisions of the one that it replaced."""
    ill = rng.random(9000) < 0.2
    risk = scores_for(ill, 2.6)
    old = (risk + rng.normal(0, 0.12, 9000) >= 0.5).astype(int)
    site = rng.choice(["north", "south", "west"], 9000)
    diagnosis = np.where(ill, "disease", "healthy")
    write_csv("screening.csv", site=site, risk=risk, old_decision=old, diagnosis=diagnosis)


JOBS = {job.__name__: job for job in (evaluation, cascade, retrieval, detection, medical, audit)}
parser = argparse.ArgumentParser(description=__doc__)
parser.add_argument("job", choices=JOBS)
JOBS[parser.parse_args().job]()
