"""Each design, where every threshold just misses and the risk lies in rare heavy units.

So any certificate is a false one. Each simulation also runs the two likely mistakes, and must catch
them: ignoring the design, and taking the heaviest unit from the rows seen.
"""

import numpy as np
import pytest
from support import tolerated

import guardband as gb

pytestmark = [pytest.mark.slow, pytest.mark.filterwarnings("ignore::UserWarning")]

DRAWS = 200
MOST = tolerated(0.1, DRAWS)
SCORES = {
    "continuous": lambda rng, n: rng.random(n),
    "coarse": lambda rng, n: rng.integers(1, 5, n) / 5,
}


def shares(trial):
    rng = np.random.default_rng(0)
    return np.mean([[cert.certified for cert in trial(rng)] for _ in range(DRAWS)], axis=0)


def by_label(labels, *columns):
    """Files come sorted."""
    order = np.argsort(labels, kind="stable")
    return labels[order], *(column[order] for column in columns)


def scored(metric, right, rng, scores):
    """Labels and scores with which the metric is at best the share of rows that are right."""
    spread = SCORES[scores](rng, len(right))
    if metric == "recall":
        return np.ones(len(right), bool), np.where(right, spread, -np.inf)
    return ~right if metric == "npv" else right, spread


@pytest.mark.parametrize("scores", SCORES)
@pytest.mark.parametrize("metric", ["precision", "npv", "recall", "iou"])
def test_amounts(metric, scores):
    def trial(rng):
        # One row in 500 is a miss that weighs 56 times the others: 10.1% of the weight.
        right = rng.random(400) >= 0.002
        y, s, w = by_label(*scored(metric, right, rng, scores), np.where(right, 1.0, 56))
        require = f"{metric} >= 0.9"
        yield gb.certify(y, s, require, weights=w, cap=56)
        yield gb.certify(y, s, require, weights=w, cap=w.max())
        yield gb.certify(y, s, require)

    ours, limit_seen, ignored = shares(trial)
    assert ours <= MOST < min(limit_seen, ignored)


@pytest.mark.parametrize("scores", SCORES)
@pytest.mark.parametrize("metric", ["precision", "recall", "f1"])
def test_amounts_that_vary(metric, scores):
    def trial(rng):
        y, s = scored(metric, rng.random(600) < 0.899, rng, scores)
        target = 2 * 0.9 / 1.9 if metric == "f1" else 0.9
        y, s, w = by_label(y, s, rng.exponential(size=600))
        yield gb.certify(y, s, gb.Requirement(metric, ">=", target), weights=w, cap=2)

    assert 0 < shares(trial)[0] <= MOST


@pytest.mark.parametrize("scores", SCORES)
@pytest.mark.parametrize(("metric", "target"), [("precision", 0.9), ("iou", 0.9)])
def test_thinned_negatives(metric, target, scores):
    def trial(rng):
        right = rng.random(500) < 0.899
        y, s = by_label(*scored(metric, right[right | (rng.random(500) < 0.02)], rng, scores))
        require = f"{metric} >= {target}"
        yield gb.certify(y, s, require, sampled="2% of negatives")
        yield gb.certify(y, s, require, sampled="100%" if y.all() else "2% of negatives")
        yield gb.certify(y, s, require)

    ours, limit_seen, ignored = shares(trial)
    assert ours <= MOST < min(limit_seen, ignored)


@pytest.mark.parametrize("fixed_number", [False, True])
@pytest.mark.parametrize("rate", [0.02, 0.2])
@pytest.mark.parametrize("metric", ["recall", "precision"])
def test_a_review_queue(metric, rate, fixed_number):
    """The scores from 0.5 up are all right, and the thresholds below 0.1 alone are bad."""
    rng, failed = np.random.default_rng(0), np.zeros(3)
    for _ in range(DRAWS):
        low = rng.random(600) < 0.101
        kept = rng.random(600) < rate
        if fixed_number:
            kept[low] = rng.permutation(low.sum()) < round(rate * low.sum())
        low = low[~low | kept]
        s = np.where(low, 0.1, 0.5 + rng.random(len(low)) / 2)
        y = ~low if metric == "precision" else np.ones(len(s))
        text, asked = f"100% of score >= 0.5, {rate} of the rest", f"{metric} >= 0.9"
        grid = {"thresholds": [0.05]} if metric == "precision" and fixed_number else {}
        grid["maximize"] = "flagged" if metric == "precision" else None
        for index, sampled in enumerate((text, text if low.any() else None, None)):
            cert = gb.certify(y, s, asked, sampled=sampled, **grid)
            failed[index] += cert.certified and (cert.threshold <= 0.1) == (metric == "precision")
    assert failed[0] / DRAWS <= MOST < failed[2] / DRAWS
    assert failed[1] / DRAWS > MOST or rate > 0.1 or metric == "precision" or fixed_number


@pytest.mark.parametrize(
    ("metric", "scores", "usual"),
    [
        ("precision", "continuous", 1),
        ("precision", "continuous", 2),
        ("precision", "coarse", 1),
        ("npv", "continuous", 1),
        ("npv", "coarse", 2),
        ("recall", "continuous", 2),
        ("iou", "coarse", 2),
    ],
)
def test_units(metric, scores, usual):
    def trial(rng):
        # One unit in 250 is wrong throughout, and has 28 times the usual rows: 10.1% of them.
        right = rng.random(200) >= 0.004
        sizes = usual * np.where(right, 1, 28)
        y, s = (np.repeat(each, sizes) for each in scored(metric, right, rng, scores))
        y, s, unit = by_label(y, s, np.repeat(np.arange(200), sizes))
        require = f"{metric} >= 0.9"
        yield gb.certify(y, s, require, units=unit, cap=28 * usual)
        yield gb.certify(y, s, require, units=unit, cap=sizes.max())
        yield gb.certify(y, s + 1e-9 * rng.random(len(s)) * (scores == "continuous"), require)

    ours, limit_seen, ignored = shares(trial)
    assert ours <= MOST < min(limit_seen, ignored)


@pytest.mark.parametrize("share_of_pairs", [0.03, 1])
def test_units_whose_rows_err_together(share_of_pairs):
    def trial(rng):
        sizes = np.where(rng.random(400) < share_of_pairs, 6, 1)
        y = np.repeat(rng.random(400) < 0.899, sizes)
        y, s, unit = by_label(y, rng.random(len(y)), np.repeat(np.arange(400), sizes))
        yield gb.certify(y, s, "precision >= 0.9", units=unit, cap=1)

    assert 0 < shares(trial)[0] <= MOST


def test_f1_under_a_cap_is_not_the_jaccard_index():
    """With a cap of 1, mean F1 is 0.5 here, while a Jaccard target of 0.51/1.49 would be met."""

    def trial(rng):
        y = rng.random(300) < 0.5
        yield gb.certify(y, np.ones(300), "f1 >= 0.51", units=np.arange(300), cap=1, thresholds=[1])

    assert shares(trial)[0] <= MOST


@pytest.mark.parametrize("cases", [30, 300])
@pytest.mark.parametrize("thresholds", [None, [0.5]])
def test_cases_and_controls(cases, thresholds):
    def trial(rng):
        # At 1%, a recall of 0.9 and a false-positive rate of 0.00912 give a precision of 0.499.
        y = np.repeat([1, 0], [cases, 300])
        s = (rng.random(len(y)) < np.where(y, 0.9, 0.00912)).astype(float)
        yield gb.certify(y, s, "precision >= 0.5", prevalence=0.01, thresholds=thresholds)
        yield gb.certify(y, s, "precision >= 0.5", thresholds=thresholds)

    ours, ignored = shares(trial)
    assert ours <= MOST < ignored


def test_cases_and_controls_where_both_classes_matter():
    def trial(rng):
        y = np.repeat([1, 0], 200)
        s = (rng.random(400) < np.where(y, 0.8, 0.2)).astype(float)  # 32% are flagged
        yield gb.certify(y, s, "flagged <= 0.319", prevalence=0.2, thresholds=[0.5])

    assert 0 < shares(trial)[0] <= MOST


def test_a_mean_cost():
    def trial(rng):
        y = rng.random(500) < 0.0101
        yield gb.certify(y, np.zeros(500), "cost <= 0.5", costs=(50, 1), thresholds=[1])

    assert shares(trial)[0] <= MOST


@pytest.mark.parametrize("design", ["weights", "units", "sampled", "prevalence"])
def test_monitors_exactly_at_target(design):
    rng, clean = np.random.default_rng(0), np.repeat([1, 0], 3000)
    declared = {
        "weights": {"weights": np.full(6000, 9.0), "cap": 9},
        "units": {"units": np.arange(6000), "cap": 5},
        "sampled": {"sampled": "10% of positives"},
        "prevalence": {"prevalence": 0.9},
    }[design]
    cert = gb.certify(clean, clean, "precision >= 0.9", **declared)
    alarms = np.zeros(2)
    for _ in range(100):
        y, own = rng.random(1500) < 0.9, {}
        if design == "weights":
            y = rng.random(1500) < 0.5
            own = {"weights": np.where(y, 9, 1)}
        elif design == "units":
            y, own = np.repeat(y[:300], 5), {"units": np.arange(1500) // 5}
        elif design == "sampled":
            y = y[~y | (rng.random(1500) < 0.1)]
        else:
            y = rng.permutation(1500) < 750
        plain = gb.Monitor(gb.certify(clean, clean, "precision >= 0.9"))
        scores = np.ones(len(y))
        alarms += gb.Monitor(cert).update(y, scores, **own), plain.update(y, scores, ordered=True)
    assert alarms[0] / 100 <= tolerated(0.05, 100) < alarms[1] / 100
