"""F2 and F0.5 on normal scores, whose true value at any threshold is known.

The target is just out of reach, so every certificate is wrong. Reading the threshold off the rows
must be caught, and so must testing F1 in the metric's place.
"""

import numpy as np
import pytest
from scipy.stats import norm
from support import binormal, tolerated

import guardband as gb

pytestmark = pytest.mark.slow

DRAWS = 120
MOST = tolerated(0.1, DRAWS)
SHIFT, PREVALENCE = 2.5, 0.3


def true_score(beta, threshold):
    tp, fp = PREVALENCE * norm.sf(threshold - SHIFT), (1 - PREVALENCE) * norm.sf(threshold)
    return (1 + beta**2) * tp / (beta**2 * PREVALENCE + tp + fp)


def plain(rng):
    labels, scores = binormal(600, rng.integers(1 << 32))
    order = scores.argsort()
    return labels[order], scores[order], {}


def thinned_negatives(rng):
    labels, scores = binormal(1500, rng.integers(1 << 32))
    kept = labels | (rng.random(1500) < 0.2)
    return labels[kept], scores[kept], {"sampled": "20% of negatives"}


def units(rng):
    labels, scores = binormal(400, rng.integers(1 << 32))
    unit = np.repeat(np.arange(400), rng.integers(1, 5, 400))
    return labels[unit], scores[unit], {"units": unit, "cap": 20}


@pytest.mark.parametrize(
    ("design", "beta"), [(plain, 2), (plain, 0.5), (thinned_negatives, 0.5), (units, 2)]
)
def test_a_target_just_out_of_reach(design, beta):
    rng, grid = np.random.default_rng(0), np.linspace(0, 3, 301)
    target = round(true_score(beta, grid).max() + 1e-4, 4)
    certified, naive = np.zeros((2, DRAWS))
    for draw in range(DRAWS):
        labels, scores, declared = design(rng)
        certified[draw] = gb.certify(labels, scores, f"f{beta} >= {target}", **declared).certified
        flagged = scores >= grid[:, None]
        seen = (1 + beta**2) * flagged[:, labels].sum(1) / (beta**2 * labels.sum() + flagged.sum(1))
        naive[draw] = seen.max() >= target
    assert certified.mean() <= MOST < naive.mean()


@pytest.mark.parametrize(("beta", "threshold"), [(2, 2.2), (0.5, 0.6)])
def test_one_threshold_at_which_f1_is_better(beta, threshold):
    rng, truth = np.random.default_rng(1), true_score(beta, threshold)
    target, errors = round(truth + 1e-4, 4), []
    for _ in range(DRAWS):
        labels, scores, _ = plain(rng)
        certified, as_f1 = (
            gb.certify(labels, scores, f"f{each} >= {target}", thresholds=[threshold]).certified
            for each in (beta, 1)
        )
        found = gb.audit(labels, scores, threshold, require=f"f{beta} >= {target}")
        low, high = found.intervals[f"f{beta}"]
        errors.append([certified, as_f1, low > truth, high < truth])
    certified, as_f1, *ends = np.mean(errors, axis=0)
    assert certified <= MOST < as_f1
    assert max(ends) <= tolerated(0.05, DRAWS)


def test_a_monitor_of_a_promise_that_is_only_just_kept():
    target = round(true_score(2, 0.4) - 1e-4, 4)
    lucky = binormal(2000, shift=4)
    cert = gb.certify(*lucky, f"f2 >= {target}", thresholds=[0.4])
    alarms = []
    for draw in range(60):
        monitor = gb.Monitor(cert)
        for batch in range(5):
            monitor.update(*binormal(400, (draw, batch)))
        alarms.append(monitor.alarm)
    assert true_score(1, 0.4) < target - 0.05  # so a monitor that took it for F1 would sound
    assert np.mean(alarms) <= tolerated(monitor.false_alarm, 60)
