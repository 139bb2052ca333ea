"""How δ is divided among requirements, against plain loops over the sorted rows."""

import numpy as np
import pytest
from scipy import stats
from support import binormal, real_arrays

import guardband as gb


def test_requirements_that_are_safe_at_one_end_need_no_split():
    rows = binormal(500)
    for require, pick in [
        (["recall >= 0.9", "fn/(tp+fp+fn+tn) <= 0.03", "flagged >= 0.3"], min),
        (["fpr <= 0.05", "flagged <= 0.28"], max),
    ]:
        alone = [gb.certify(*rows, each).threshold for each in require]
        assert gb.certify(*rows, require).threshold == pick(alone)


@pytest.mark.parametrize(
    ("metric", "misses", "counted"),
    [
        ("fn/(tp+fp+fn+tn)", lambda t: t.fn, lambda t: t.total),
        ("fn/(tp+fp+fn)", lambda t: t.fn, lambda t: t.tp + t.fp + t.fn),
        ("fp/(fp+fn+tn)", lambda t: t.fp, lambda t: t.fp + t.fn + t.tn),
    ],
)
@pytest.mark.parametrize("n", [400, 100_000])
def test_any_monotone_share_goes_as_far_as_the_binomial_test_allows(metric, misses, counted, n):
    labels, scores = binormal(n)
    cert = gb.certify(labels, scores, f"{metric} <= 0.05")
    assert (cert.method, cert.counts["set_aside"]) == ("order_statistics", 0)
    if metric.startswith("fn"):
        further = scores > scores[labels & (scores >= cert.threshold)].min()
    else:
        further = scores >= scores[~labels & (scores < cert.threshold)].max()
    passed, failed = (
        stats.binom.cdf(misses(table), counted(table), 0.05)
        for table in (cert.table, gb.tables.from_labels(labels, further))
    )
    assert passed <= 0.1 < failed


def test_a_cap_on_missed_rows_flags_about_a_third_of_adult():
    cert = gb.certify(*real_arrays("binary/adult_boosting.csv"), "fn/(tp+fp+fn+tn) <= 0.05")
    assert 0.25 < cert.table.flagged < 0.4


def plain_floor_sequence(labels, scores, precision, recall):
    """The most rows flagged at a certified threshold, straight from docs/mathematics.md."""
    tp = np.append(0, np.cumsum(labels[np.argsort(-scores)]))
    flagged = np.arange(len(tp))
    start = int(np.argmin(stats.binom.cdf(tp, tp[-1], recall) <= 0.002))
    passes = stats.binom.cdf(flagged - tp, flagged, 1 - precision) <= 0.048
    head = int(np.ceil(np.log(0.048) / np.log(precision)))
    if start <= head:
        start, passes = head + 1, passes & (tp[head] == head)
    end = start + int(np.argmin(passes[start:])) - 1
    met = stats.binom.cdf(tp[-1] - tp[end], tp[-1], 1 - recall) <= 0.05
    return end if end >= start and met else None


@pytest.mark.parametrize(("n", "shift"), [(120, 5), (500, 2.5), (150_000, 2.1)])
def test_the_sequence_from_a_floor_matches_a_plain_loop_also_when_binned(n, shift):
    found = []
    for seed in range(2 if n > 1000 else 25):
        labels, scores = binormal(n, seed, shift=shift)
        cert = gb.certify(
            labels, scores, ["precision >= 0.88", "recall >= 0.55"], maximize="flagged"
        )
        mirror = gb.certify(
            ~labels,
            -scores,
            ["npv >= 0.88", "specificity >= 0.55"],
            maximize="(tn+fn)/(tp+fp+fn+tn)",
        )
        found.append(plain_floor_sequence(labels, scores, 0.88, 0.55))
        assert (cert.table and cert.table.tp + cert.table.fp) == found[-1]
        assert (mirror.table and mirror.table.tn + mirror.table.fn) == found[-1]
    assert any(found)


@pytest.mark.parametrize("prevalence", [0.05, 0.3, 0.8])
def test_opposing_classes_spend_nearly_all_of_delta_and_no_more(prevalence):
    labels, scores = binormal(3000, prevalence=prevalence, shift=4)
    require = ["recall >= 0.9", "fpr <= 0.2"]
    highest, lowest = (
        gb.certify(labels, scores, require, maximize=m).table for m in ("specificity", "flagged")
    )
    first = stats.binom.cdf(highest.fn, labels.sum(), 0.1)
    second = stats.binom.cdf(lowest.fp, (~labels).sum(), 0.2)
    assert 0.085 < 1 - (1 - first) * (1 - second) <= 0.1
