import numpy as np
import pytest
from scipy import stats
from support import binormal

import guardband as gb


def shift(auc):
    return np.sqrt(2) * stats.norm.ppf(auc)


@pytest.mark.slow
@pytest.mark.parametrize(
    ("require", "prevalence", "auc", "chance"),
    [
        ("precision >= 0.9", 0.2, 0.95, 0.8),
        ("precision >= 0.7", 0.05, 0.9, 0.6),
        ("recall >= 0.9", 0.1, 0.95, 0.8),
        ("recall >= 0.95", 0.3, 0.9, 0.9),
    ],
)
def test_certify_succeeds_at_the_planned_rate(require, prevalence, auc, chance):
    plan, successes = gb.plan(require, prevalence=prevalence, auc=auc, chance=chance), 0
    assert bool(plan.keep) == require.startswith("recall")
    for seed in range(1000):
        cert = gb.certify(*binormal(plan.rows, seed, prevalence, shift(auc)), require)
        if cert.certified:
            recall, fpr = stats.norm.sf(cert.threshold - np.array([shift(auc), 0]))
            table = gb.tables.from_rates(recall=recall, fpr=fpr, prevalence=prevalence)
            successes += all(table.metric(kept.metric) >= kept.target for kept in plan.keep)
    assert successes / 1000 == pytest.approx(chance, abs=0.05)


def test_the_fewest_rows_are_just_enough():
    for require in ("recall >= 0.9", "precision >= 0.95"):
        fewest = gb.plan(require, prevalence=0.5).fewest
        for size in (fewest, fewest - 1):
            labels = np.repeat([1, 0], size)
            assert gb.certify(labels, labels, require).certified == (size == fewest)


def test_what_n_rows_support_is_the_reverse_question():
    model = {"prevalence": 0.2, "precision": 0.8, "recall": 0.7}
    plan = gb.plan("precision >= 0.9", n=gb.plan("precision >= 0.9", **model).rows, **model)
    assert plan.chance_at_n == pytest.approx(0.8, abs=0.06)
    assert plan.strictest.target == pytest.approx(0.9, abs=0.015)


def test_a_pilot_gives_a_range_around_the_truth():
    truth = gb.plan("precision >= 0.85", prevalence=0.3, auc=0.92).rows
    low, high = gb.plan("precision >= 0.85", pilot=binormal(500, shift=shift(0.92))).rows_range
    assert low < truth < high


def test_impossible_requirements_are_explained():
    plan = gb.plan(["recall >= 0.9", "flagged <= 0.05", "npv >= 0.5"], prevalence=0.2)
    assert not plan.possible
    assert [name in plan.reason for name in ("recall", "flagged", "npv")] == [True, True, False]
    weak = gb.plan(["precision >= 0.9", "recall >= 0.9"], prevalence=0.1, auc=0.8)
    assert (weak.possible, weak.rows) == (False, None)
