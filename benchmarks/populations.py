"""Labels and scores to draw from: real files, or synthetic and bundled stand-ins."""

from functools import cache
from pathlib import Path

import numpy as np
from scipy.special import expit, softmax

FILES = {
    "adult": "binary/adult_boosting.csv",
    "imdb": "binary/imdb_sentiment.csv",
    "compas": "binary/compas_deciles.csv",
    "mammography": "binary/mammography_forest.csv",
    "tacred": "binary/tacred.csv",
    "cifar10": "multiclass/cifar10.npz",
    **{name: f"multilabel/{name}.npz" for name in ("bibtex", "goemotions", "yeast", "ecg")},
    **{name: f"segmentation/{name}.npz" for name in ("membranes", "nuclei")},
}


def binormal(shape, prevalence=0.3, shift=2.5, seed=0):
    """Labels, and the probabilities that normal scores of equal variance imply."""
    rng = np.random.default_rng(seed)
    labels = rng.random(shape, dtype=np.float32) < prevalence
    odds = shift * (rng.normal(size=shape) + shift * (labels - 0.5))
    return labels, expit(odds + np.log(prevalence / (1 - prevalence)))


def _deciles():
    labels, scores = binormal(20_000, 0.4, 1.2)
    return labels, np.ceil(scores * 10) / 10


STAND_INS = {
    "smooth": lambda: binormal(50_000),
    "rare": lambda: binormal(100_000, 0.02, 3),
    "coarse": _deciles,
    "tags": lambda: binormal((8000, 40), 0.08),
    "masks": lambda: binormal((600, 24, 24), 0.2),
}


@cache
def load(folder, name):
    """Labels and scores. For classes: whether the top one is right, and its score."""
    if name in STAND_INS:
        return STAND_INS[name]()
    path = folder / FILES[name] if name in FILES else Path(__file__).parents[1] / "examples" / name
    if name not in FILES or path.suffix == ".csv":
        scores, labels = np.loadtxt(path.with_suffix(".csv"), delimiter=",", skiprows=1).T
        return labels == 1, scores
    with np.load(path) as arrays:
        labels, scores = arrays["labels"], arrays["scores"].astype(np.float64)
    if labels.ndim == 1:
        return scores.argmax(axis=1) == labels, scores.max(axis=1)
    return labels, scores


def tiers(folder):
    """Whether each of three models was right, and the confidences of the first two."""
    if folder is not None:
        columns = np.loadtxt(
            folder / "llm/cascade.csv", delimiter=",", skiprows=1, usecols=range(1, 6)
        )
        return columns[:, [1, 3, 4]] == 1, columns[:, [0, 2]]
    rng = np.random.default_rng(0)
    ease = rng.normal(size=(20_000, 1)) + rng.normal(size=(20_000, 3))
    return rng.random(ease.shape) < expit(ease + np.array([1, 1.8, 2.7])), expit(ease[:, :2])


def classes(folder):
    """Each row's class, and its score for every class."""
    if folder is not None:
        with np.load(folder / FILES["cifar10"]) as arrays:
            return arrays["labels"], arrays["scores"].astype(np.float64)
    rng = np.random.default_rng(0)
    labels = rng.integers(10, size=20_000)
    return labels, softmax(3 * (rng.normal(size=(20_000, 10)) + 3 * np.eye(10)[labels]), axis=1)


def draws(labels, scores, rows, count):
    """Calibration sets drawn with replacement, so that the population's rates are the true ones."""
    rng = np.random.default_rng(rows)
    for _ in range(count):
        drawn = rng.integers(len(labels), size=rows)
        yield labels[drawn], scores[drawn]
