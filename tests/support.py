"""Data and helpers that several test files use."""

import json
import math
from pathlib import Path

import numpy as np
import pytest

ROOT = Path(__file__).parent.parent
DATA = ROOT / "tests" / "data"
REFERENCE = json.loads((DATA / "reference_values.json").read_text())

# 100 positives scored 0.8 and 100 negatives scored 0.2.
LABELS, SCORES = np.repeat([1, 0], 100), np.repeat([0.8, 0.2], 100)


def real(name):
    """The path of a file of real scores. They are not in the repository, so the test may skip."""
    path = ROOT.parent / "shared" / "data" / name
    if not path.exists():
        pytest.skip("needs the real scores in ../shared/data")
    return path


def real_arrays(name):
    if name.endswith(".csv"):
        scores, labels = np.loadtxt(real(name), delimiter=",", skiprows=1).T
        return labels.astype(int), scores
    with np.load(real(name)) as arrays:
        return arrays["labels"], arrays["scores"]


def binormal(shape, seed=0, prevalence=0.3, shift=2.5):
    rng = np.random.default_rng(seed)
    labels = rng.random(shape) < prevalence
    return labels, rng.normal(size=shape) + shift * labels


def tolerated(rate, draws):
    """The most that a simulated failure rate may be: three standard errors above the true one."""
    return rate + 3 * math.sqrt(rate * (1 - rate) / draws)


def words(shown):
    """What is printed, on one line."""
    return " ".join(str(shown).split())
