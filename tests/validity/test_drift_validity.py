"""The warning of drift over a long life, when the population never changes."""

import numpy as np
import pytest
from scipy.stats import binomtest
from support import binormal, tolerated

import guardband as gb

pytestmark = pytest.mark.slow

RUNS, RATE = 150, 0.2  # a high rate, so that an excess would show


@pytest.mark.parametrize("decimals", [0, 6])
@pytest.mark.parametrize("reference", ["certificate", "first batch"])
def test_a_small_reference_and_many_later_rows(reference, decimals):
    warned = taken_as_exact = 0
    for run in range(RUNS):
        labels, scores = binormal(20_300, run)
        scores = scores.round(decimals)
        declared = {"sampled": "50%"} if reference == "first batch" else {}
        cert = gb.certify(labels[:300], scores[:300], "recall >= 0.8", **declared)
        monitor = gb.Monitor(cert, false_alarm=RATE)
        for batch in np.split(scores[300:], [300, 310, 400, 1000, 3000, 10_000]):
            monitor.update_scores(batch)
        warned += monitor.drift
        flagged = int(cert.predict(scores[300:]).sum())
        taken_as_exact += binomtest(flagged, 20_000, cert.estimates["flagged"]).pvalue <= RATE
    assert warned / RUNS <= tolerated(RATE, RUNS) < taken_as_exact / RUNS


def test_rows_that_come_in_units():
    rng, warned, unit = np.random.default_rng(0), np.zeros(2), np.repeat(np.arange(100), 50)
    labels, scores = binormal(1000)
    by_unit = gb.certify(labels, scores, "recall >= 0.8", units=np.arange(1000), cap=1)
    by_row = gb.certify(labels, scores, "recall >= 0.8", sampled="50%")
    for _ in range(RUNS // 3):
        right, wrong = gb.Monitor(by_unit, false_alarm=RATE), gb.Monitor(by_row, false_alarm=RATE)
        for _ in range(5):
            batch = rng.normal(size=100)[unit]
            right.update_scores(batch, units=unit)
            wrong.update_scores(batch)
        warned += right.drift, wrong.drift
    assert warned[0] / (RUNS // 3) <= tolerated(RATE, RUNS // 3) < warned[1] / (RUNS // 3)
