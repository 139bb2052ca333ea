"""One threshold for all groups, where each group's true rates are known."""

import numpy as np
import pytest
from scipy.stats import norm
from support import tolerated

import guardband as gb

pytestmark = [pytest.mark.slow, pytest.mark.filterwarnings("ignore::UserWarning")]

DRAWS = 150
MOST = tolerated(0.1, DRAWS)
GROUPS = np.repeat(np.arange(4), 400)


@pytest.mark.parametrize("also", [[], ["fpr <= 0.5"]])
@pytest.mark.parametrize("shifts", [(2, 2, 2, 2), (2, 4, 4, 4)])
def test_recall(shifts, also):
    rng, shifts = np.random.default_rng(0), np.array(shifts)
    failed = certified = pooled = 0
    for _ in range(DRAWS):
        labels = rng.random(1600) < 0.4
        scores = rng.normal(size=1600) + labels * shifts[GROUPS]
        cert = gb.certify(labels, scores, ["recall >= 0.9", *also], groups=GROUPS, shared=True)
        if cert.certified:
            certified += 1
            recall, fpr = norm.sf(cert.threshold - 2), norm.sf(cert.threshold)
            failed += recall < 0.9 or (bool(also) and fpr > 0.5)
        pooled += norm.sf(gb.certify(labels, scores, "recall >= 0.9").threshold - 2) < 0.9
    assert failed / DRAWS <= MOST
    assert certified / DRAWS > 0.5
    assert shifts.max() == 2 or pooled / DRAWS > MOST


@pytest.mark.parametrize("thresholds", [None, [0.2, 0.4, 0.6]])
@pytest.mark.parametrize("levels", [5, 10**6])
def test_precision_that_just_fails_in_one_group(levels, thresholds):
    rng, failed, pooled = np.random.default_rng(1), 0, 0
    for _ in range(DRAWS):
        labels = rng.random(1600) < np.where(GROUPS == 0, 0.899, 0.99)
        scores, order = rng.integers(levels, size=1600) / levels, np.argsort(labels, kind="stable")
        asked = labels[order], scores[order], "precision >= 0.9"
        failed += gb.certify(
            *asked, groups=GROUPS[order], shared=True, thresholds=thresholds
        ).certified
        pooled += gb.certify(*asked, thresholds=thresholds).certified
    assert 0 < failed / DRAWS <= MOST < pooled / DRAWS
