"""Promises about whole units, whose true values are known exactly.

Each truth is continuous in the threshold, so some threshold misses the target by as little as one
likes. Units differ in size, some are empty, and the rows of each share an offset.
"""

import numpy as np
import pytest
from scipy.stats import binom, norm
from support import tolerated

import guardband as gb

pytestmark = [pytest.mark.slow, pytest.mark.filterwarnings("ignore::UserWarning")]

DRAWS, UNITS = 100, 150
MOST = tolerated(0.1, DRAWS)
# The chance of each kind of unit, its positives, its negatives and its offset.
KINDS = np.array([(0.03, 0, 0, 0), (0.47, 1, 2, 0.5), (0.35, 5, 1, -0.5), (0.15, 3, 12, 0.5)])
SHIFT, CAP = 2.5, 6


def draw(rng):
    kinds = KINDS[np.sort(rng.choice(len(KINDS), UNITS, p=KINDS[:, 0]))]
    labels = [np.arange(p + n) < p for _, p, n, _ in kinds]
    scores = [rng.normal(k[3], size=len(y)) + SHIFT * y for k, y in zip(kinds, labels, strict=True)]
    return labels, scores


def truth(require, threshold):
    """Sum over every table that each kind of unit could have."""
    chance, p, n, offset = KINDS.T[:, :, None, None]
    tp, fp = np.arange(6)[:, None], np.arange(13)
    tables = chance * binom.pmf(tp, p, norm.sf(threshold - offset - SHIFT))
    tables = tables * binom.pmf(fp, n, norm.sf(threshold - offset))
    value, counts = {
        "hit_rate >= 0.8": (tp > 0, True),
        "clean_rate >= 0.8": (fp == 0, True),
        "recall >= 0.8 in 80% of units": (5 * tp >= 4 * p, p > 0),
        "fp_per_unit <= 1 in 80% of units": (fp <= 1, True),
        "precision >= 0.75 in 80% of units": (tp >= 3 * fp, tp + fp > 0),
        "fp_per_unit <= 1": (np.minimum(fp, CAP), True),
    }[require]
    return (tables * value * counts).sum() / (tables * counts).sum()


def misses(require, threshold):
    value = truth(require, threshold)
    return value > 1 if require == "fp_per_unit <= 1" else value < 0.8


PROMISES = [
    "hit_rate >= 0.8",
    "clean_rate >= 0.8",
    "recall >= 0.8 in 80% of units",
    "fp_per_unit <= 1 in 80% of units",
    "precision >= 0.75 in 80% of units",
    "fp_per_unit <= 1",
]


@pytest.mark.parametrize("require", PROMISES)
def test_a_certificate_holds_where_the_naive_threshold_fails(require):
    rng, failed, naive, certified = np.random.default_rng(0), 0, 0, 0
    for _ in range(DRAWS):
        cert = gb.certify(*draw(rng), require, cap=CAP if require == PROMISES[-1] else None)
        certified += cert.certified
        failed += cert.certified and misses(require, cert.threshold)
        naive += misses(require, cert.naive_threshold)
    assert failed / DRAWS <= MOST < naive / DRAWS
    assert certified / DRAWS > 0.5


def test_opposing_promises_hold_together():
    rng, failed, certified, both = np.random.default_rng(1), 0, 0, [PROMISES[0], PROMISES[3]]
    for _ in range(DRAWS):
        cert = gb.certify(*draw(rng), both)
        certified += cert.certified
        failed += cert.certified and any(misses(r, cert.threshold) for r in both)
    assert failed / DRAWS <= MOST
    assert certified / DRAWS > 0.5


@pytest.mark.parametrize("require", [PROMISES[0], PROMISES[2], PROMISES[-1]])
def test_an_audit_seldom_upholds_a_rule_just_over_the_target(require):
    threshold = min(
        (t for t in np.arange(-1, 4, 0.01) if misses(require, t)),
        key=lambda t: abs(truth(require, t) - (1 if require == PROMISES[-1] else 0.8)),
    )
    rng, upheld, looked_fine = np.random.default_rng(2), 0, 0
    for _ in range(40):
        cap = CAP if require == PROMISES[-1] else None
        audit = gb.audit(*draw(rng), threshold, require=require, cap=cap)
        upheld += audit.verdict == "holds"
        estimate = audit.estimates[gb.Requirement.parse(require).metric]
        looked_fine += estimate <= 1 if cap else estimate >= 0.8
    assert upheld / 40 <= tolerated(0.1, 40) < looked_fine / 40
