"""Seed 0 on sorted rows, where there are so few data sets that each can be tried and weighed."""

from itertools import product

import numpy as np
import pytest
from scipy import stats
from sklearn.dummy import DummyClassifier
from support import LABELS, SCORES

import guardband as gb
from guardband.sklearn import CertifiedThresholdClassifier

pytestmark = [pytest.mark.slow, pytest.mark.filterwarnings("ignore::UserWarning")]


def chance(happens, n, rate):
    """Over a binomial number of wrong rows, which come first. The far tails count against us."""
    wrong = np.arange(*stats.binom.interval(1 - 1e-4, n, rate)).astype(int)
    wrong = np.append(wrong, wrong[-1] + 1)
    safe = [k for k in wrong if not happens(np.arange(n) >= k)]
    return 1 - stats.binom.pmf(safe, n, rate).sum()


def one_prediction_a_row(right, **options):
    labels = np.column_stack([right, ~right])
    scores = np.tile([1.0, 0.0], (len(right), 1))
    return gb.certify_multilabel(labels, scores, "precision >= 0.9", **options).certified


def test_54_right_of_60_is_refused():
    assert not one_prediction_a_row(np.arange(60) >= 6)


ROUTES = {
    "sets": one_prediction_a_row,
    "sets by WSR": lambda right: one_prediction_a_row(right, bound="wsr"),
    "walk": lambda right: gb.certify(right, np.ones(len(right)), "precision >= 0.9").certified,
    "pilot": lambda right: gb.certify(right, np.ones(len(right)), "iou >= 0.9").certified,
    "losses": lambda right: (
        gb.certify_losses(
            1.0 - right[:, None], 0.1, method="ltt", fwer="pilot", bound="wsr"
        ).certified
    ),
}


@pytest.mark.parametrize("route", ROUTES)
def test_a_single_count_at_many_sizes(route):
    for n in [*range(24, 130, 3), 250, 333, 820, 1100]:
        assert chance(ROUTES[route], n, 0.101) <= 0.1001, n


def test_the_estimators_holdout():
    def certifies(right):
        model = CertifiedThresholdClassifier(DummyClassifier(), "precision >= 0.9")
        return model.fit(np.zeros((len(right), 1)), right).certificate_.certified

    for n in (*range(200, 1300, 150), 1100):
        assert chance(certifies, n, 0.101) <= 0.1001, n


@pytest.mark.parametrize("bound", [None, "wsr"])
@pytest.mark.parametrize("whole", [0.02, 0.06, 0.09])
def test_losses_of_three_values(bound, whole):
    shares = [whole, 2 * (0.1001 - whole)]
    shares.append(1 - sum(shares))
    for n in (32, 45, 64, 77, 100):
        failed = 0.0
        for ones, halves in product(range(n // 10 + 1), range(n // 5 + 1)):
            counts = [ones, halves, n - ones - halves]
            losses = np.repeat([1, 0.5, 0], counts)[:, None]
            if gb.certify_losses(losses, 0.1, method="rcps", bound=bound).certified:
                failed += stats.multinomial.pmf(counts, n, shares)
        assert failed <= 0.1, n


def test_an_unordered_batch():
    cert = gb.certify(LABELS, SCORES, "precision >= 0.9")

    def alarms(right):
        return gb.Monitor(cert).update(right, np.full(len(right), 0.8), ordered=False)

    for n in range(20, 1500, 40):
        assert chance(alarms, n, 0.1) <= 0.05, n
