"""Coverage of an audit's intervals under each design, where the true values are known.

Rows fall in four cells by a score of 0 or 1 and a label, and the old rule is the new one with some
decisions turned over. Each design also runs the mistake of ignoring it, which must be caught.
"""

import numpy as np
import pytest
from support import tolerated

import guardband as gb

pytestmark = pytest.mark.slow

DRAWS = 150
MOST = tolerated(0.05, DRAWS)  # for each end of an interval at 90%
CELLS = np.array([0.16, 0.08, 0.04, 0.72])  # tp, fp, fn, tn
TURNED = 0.06
METRICS = ("precision", "recall", "specificity", "npv", "accuracy", "f1")


def values(cells):
    tp, fp, fn, tn = cells
    shares = tp / (tp + fp), tp / (tp + fn), tn / (tn + fp), tn / (tn + fn)
    return np.array([*shares, (tp + tn) / sum(cells), 2 * tp / (2 * tp + fp + fn)])


def plain(rng):
    return rng.choice(4, 300, p=CELLS), {}, CELLS


def review_queue(rng):
    cells = rng.choice(4, 1200, p=CELLS)
    kept = (cells < 2) | (rng.random(1200) < 0.1)
    return cells[kept], {"sampled": "100% of score >= 1, 10% of the rest"}, CELLS


def thinned_negatives(rng):
    cells = rng.choice(4, 1200, p=CELLS)
    kept = (cells % 2 == 0) | (rng.random(1200) < 0.1)
    return cells[kept], {"sampled": "10% of negatives"}, CELLS


def amounts(rng):
    """One miss in ten is 30 times as heavy as any other row."""
    cells = rng.choice(4, 400, p=CELLS)
    weights = np.where((cells == 2) & (rng.random(400) < 0.1), 30, 1)
    return cells, {"weights": weights, "cap": 30}, CELLS * [1, 1, 3.9, 1]


def units(rng):
    sizes = rng.integers(1, 7, 150)
    unit = np.repeat(np.arange(150), sizes)
    return rng.choice(4, 150, p=CELLS)[unit], {"units": unit, "cap": 12}, CELLS


def cases_and_controls(rng):
    cases, controls = rng.choice([0, 2], 100, p=[0.8, 0.2]), rng.choice([1, 3], 100, p=[0.1, 0.9])
    return np.append(cases, controls), {"prevalence": 0.2}, CELLS


def missed(intervals, truth):
    """For each metric, whether the interval lies above the truth, and whether below."""
    ends = np.array([intervals[name] for name in METRICS])
    return np.column_stack([ends[:, 0] > truth, ends[:, 1] < truth])


@pytest.mark.parametrize(
    "design", [plain, review_queue, thinned_negatives, amounts, units, cases_and_controls]
)
def test_each_end_of_each_interval(design):
    rng, own, differences, ignored = np.random.default_rng(0), [], [], []
    for _ in range(DRAWS):
        cells, declared, truth = design(rng)
        labels, flagged = cells % 2 == 0, cells < 2
        old = flagged ^ (rng.random(len(cells)) < TURNED)
        old_truth = (1 - TURNED) * truth + TURNED * truth[[2, 3, 0, 1]]
        result = gb.audit(labels, flagged + 0.0, 1, baseline=old, **declared)
        own.append(missed(result.intervals, values(truth)))
        differences.append(missed(result.differences, values(truth) - values(old_truth)))
        ignored.append(missed(gb.audit(labels, flagged).intervals, values(truth)))
    assert 0 < np.mean(own, axis=0).max() <= MOST
    assert np.mean(differences, axis=0).max() <= MOST
    assert design is plain or np.mean(ignored, axis=0).max() > MOST


@pytest.mark.parametrize(("recall", "wrong"), [(0.899, "holds"), (0.9, "broken")])
def test_a_verdict_on_many_groups(recall, wrong):
    """To hold wrongly, one group just misses. To be broken wrongly, all eight are on target."""
    rng, groups = np.random.default_rng(1), np.arange(2400) % 8
    chance = np.where((groups == 0) | (wrong == "broken"), recall, 0.99)
    verdicts = [
        gb.audit(np.ones(2400), rng.random(2400) < chance, require="recall >= 0.9", groups=groups)
        for _ in range(DRAWS)
    ]
    assert 0 < np.mean([each.verdict == wrong for each in verdicts]) <= tolerated(0.1, DRAWS)


def test_a_new_rule_that_is_just_too_much_worse():
    rng, held = np.random.default_rng(2), 0
    for _ in range(DRAWS * 2):
        kind = rng.choice(3, 1000, p=[0.0501, 0.03, 0.9199])  # only old, only new, both
        result = gb.audit(np.ones(1000), kind > 0, baseline=kind != 1, margin={"recall": 0.02})
        held += result.verdict == "holds"
    assert 0 < held / (DRAWS * 2) <= tolerated(0.1, DRAWS * 2)
