"""Boxes and regions, where the true metric is known at every threshold.

Each metric passes through its target, so any threshold a little too bold just misses it. The
naive threshold shows that the simulation can fail.
"""

import numpy as np
import pytest
from objects import FALSE_BOXES, FOUND, SHARED, drawn_boxes, drawn_regions
from scipy.stats import norm, poisson
from support import tolerated

import guardband as gb

pytestmark = [pytest.mark.slow, pytest.mark.filterwarnings("ignore::UserWarning")]

DRAWS, IMAGES, CAP = 60, 100, 8
SHIFTS, OBJECTS = SHARED * norm.ppf((np.arange(2000) + 0.5) / 2000)[:, None], np.arange(4)


def given_the_image(threshold, found):
    return found * norm.sf(threshold, 2 + SHIFTS, np.sqrt(1 - SHARED**2))


def recall(threshold, found=FOUND):
    return found * norm.sf(threshold - 2)


def hit_rate(threshold, found=FOUND):
    return 1 - ((1 - given_the_image(threshold, found)) ** OBJECTS).mean()


def all_found(threshold, found=FOUND):
    return (given_the_image(threshold, found) ** OBJECTS[1:]).mean()


def false_boxes(threshold, share=1):
    return poisson.sf(np.arange(CAP), share * FALSE_BOXES * norm.sf(threshold)).sum()


def precision(threshold):  # hardly an image has more boxes above such thresholds than the cap
    return 1 / (1 + FALSE_BOXES * norm.sf(threshold) / (OBJECTS.mean() * recall(threshold)))


def check(certificates, holds):
    def failures(name):
        return np.mean(
            [
                any(
                    t is not None and not holds(t)
                    for t in (getattr(p, name) for p in c.parts or [c])
                )
                for c in certificates
            ]
        )

    assert failures("threshold") <= tolerated(0.1, len(certificates)) < failures("naive_threshold")
    assert np.mean([cert.certified for cert in certificates]) > 0.5


@pytest.mark.parametrize(
    ("require", "holds"),
    [
        ("recall >= 0.7", lambda t: recall(t) >= 0.7),
        ("precision >= 0.7", lambda t: precision(t) >= 0.7),
        ("fp_per_unit <= 0.5", lambda t: false_boxes(t) <= 0.5),
        ("hit_rate >= 0.5", lambda t: hit_rate(t) >= 0.5),
        ("clean_rate >= 0.8", lambda t: np.exp(-FALSE_BOXES * norm.sf(t)) >= 0.8),
        ("recall >= 1 in 70% of units", lambda t: all_found(t) >= 0.7),
    ],
)
def test_boxes(require, holds):
    samples = (drawn_boxes(IMAGES, seed) for seed in range(DRAWS))
    check([gb.certify_boxes(*each, require, cap=CAP) for each in samples], holds)


@pytest.mark.parametrize(
    ("require", "holds"),
    [
        ("recall >= 0.6", lambda t: recall(t) >= 0.6),
        ("fp_per_unit <= 0.5", lambda t: false_boxes(t, 0.5) <= 0.5),
    ],
)
def test_each_class(require, holds):
    samples = (drawn_boxes(IMAGES, seed) for seed in range(50))
    options = {"cap": CAP, "per_class": True, "classes": [1, 2]}
    check([gb.certify_boxes(*each, require, **options) for each in samples], holds)


def test_frames_of_videos():
    samples = ([data * 5 for data in drawn_boxes(40, seed)] for seed in range(DRAWS))
    options = {"cap": 15, "units": np.tile(np.arange(40), 5)}
    certificates = [gb.certify_boxes(*each, "recall >= 0.7", **options) for each in samples]
    check(certificates, lambda t: recall(t) >= 0.7)


@pytest.mark.parametrize(
    ("require", "overlap", "holds"),
    [
        ("recall >= 0.8", 0.5, lambda t: recall(t - 1, 1) >= 0.8),
        ("hit_rate >= 0.6", 0, lambda t: hit_rate(t - 2, 1) >= 0.6),
        ("recall >= 1 in 90% of units", 1, lambda t: all_found(t, 1) >= 0.9),
    ],
)
def test_regions(require, overlap, holds):
    samples = (drawn_regions(IMAGES, seed, cells=3) for seed in range(DRAWS))
    check([gb.certify_regions(*each, require, overlap=overlap, cap=3) for each in samples], holds)
