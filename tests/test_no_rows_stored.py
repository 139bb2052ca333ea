"""No row can be read from a certificate or an audit, beyond the threshold itself."""

import json
import re

import numpy as np
import pytest
from support import binormal

import guardband as gb

pytestmark = pytest.mark.filterwarnings("ignore::UserWarning")

ASKED = {
    "precision": ("precision >= 0.6", {}),
    "recall": ("recall >= 0.7", {}),
    "npv": ("npv >= 0.7", {}),
    "f1": ("f1 >= 0.5", {}),
    "refused": ("accuracy >= 0.999", {}),
    "flags all": ("flagged >= 0.999", {}),
    "fine grid": ("recall >= 0.6", {"thresholds": np.linspace(-5, 7, 600), "fwer": "holm"}),
    "one threshold": ("precision >= 0.99", {"thresholds": [1.0]}),
    "sampled": ("precision >= 0.5", {"sampled": "50% of negatives"}),
    "cases": ("precision >= 0.5", {"prevalence": 0.4}),
}


def assert_hides_rows(part, scores, *, sign=1, also=(), size=10):
    """Stored thresholds are no scores, and only a rule's own may have few rows to one side."""
    profile, curve = part.profile, getattr(part, "curve", None)
    stored = {*(profile.thresholds if profile else ()), *(curve.x if curve else ()), *also}
    if getattr(part, "naive_estimates", None):
        stored.add(part.naive_threshold)
    rules = {part.threshold, *also}
    others = np.array([*(stored - rules), *getattr(part, "score_range", ())])
    assert not np.isclose(others[:, None], scores.ravel(), rtol=1e-9, atol=0).any()

    def flagged(threshold):
        return int(np.sum(sign * scores >= sign * threshold))

    every = np.array([0, scores.size, *map(flagged, stored)])
    for threshold in stored - rules:
        steps = np.abs(every - flagged(threshold))
        assert not ((steps > 0) & (steps < size)).any()


@pytest.mark.parametrize("rows", [8, 40, 100, 2000])
@pytest.mark.parametrize("name", ASKED)
def test_a_certificate_gives_back_no_row(name, rows):
    (require, options), (labels, scores) = ASKED[name], binormal(rows, seed=rows)
    cert = gb.certify(labels, scores, require, **options)
    assert_hides_rows(cert, scores, also=[1.0] * (name == "one threshold"))
    fields = json.loads(cert.to_json())
    del fields["curve"]["series"]  # metrics and bounds, one of which may equal a score by chance
    written = np.array(re.findall(r"-?\d+\.\d+", json.dumps(fields)), dtype=float)
    long = written[(written != cert.threshold) & (np.round(written, 5) != written)]
    assert not np.isclose(long[:, None], scores, rtol=6e-7, atol=0).any()


def test_nor_where_lower_is_positive():
    labels, scores = binormal(100)
    cert = gb.certify(labels, -scores, "recall >= 0.7", lower_is_positive=True)
    assert len(cert.curve.x) > 4
    assert_hides_rows(cert, -scores, sign=-1)


@pytest.mark.parametrize("shared", [False, True])
def test_nor_in_a_small_group(shared):
    labels, scores = binormal(400)
    groups = np.repeat(["one", "few", "some", "most"], [1, 5, 60, 334])
    cert = gb.certify(labels, scores, "recall >= 0.6", groups=groups, shared=shared)
    for part in cert.parts:
        assert_hides_rows(part, scores[groups == part.name])
        if part.counts["rows"] < 10:
            assert set(np.abs(part.score_range)) <= {0, 1, 10}
    assert "</html>" in cert.report()


def test_nor_the_two_sides_of_triage_together():
    labels, scores = binormal(300)
    cert = gb.certify_triage(labels, scores, ["precision >= 0.8", "npv >= 0.9"])
    low, high = cert.parts
    audit = gb.audit(*binormal(300), cert)
    for side, other in ((low, high), (high, low), (audit, low)):
        assert_hides_rows(side, scores, also=[low.threshold, high.threshold, other.threshold])
    counts = {int(np.sum(scores >= x)) for x in (*low.curve.x, *high.curve.x)}
    rules = {int(np.sum(scores >= side.threshold)) for side in cert.parts}
    assert np.diff(sorted(counts - rules)).min() >= 10


def test_nor_the_amount_of_one_row():
    labels, scores = binormal(200)
    amounts = np.random.default_rng(0).uniform(1, 100, 200)
    profile = gb.certify(labels, scores, "recall >= 0.6", weights=amounts, cap=100).profile
    steps = np.concatenate([np.diff(profile.positives), np.diff(profile.negatives)])
    assert len(steps) > 6
    assert not np.isclose(steps[:, None], amounts, rtol=0, atol=1e-5).any()


def test_nor_an_audit():
    labels, scores = binormal(80)
    audit = gb.audit(labels, scores, 1.0)
    assert len(audit.profile.thresholds) > 3
    assert_hides_rows(audit, scores, also=[1.0])


@pytest.mark.parametrize("scale", [1e-9, 1, 100, 1e12])
def test_the_range_still_holds_every_score(scale):
    labels, scores = binormal(200)
    low, high = gb.certify(labels, scale * scores, "recall >= 0.7").score_range
    assert low < scale * scores.min() < scale * scores.max() < high
    assert high - low < 1.7 * scale * np.ptp(scores)


def test_the_profile_counts_exactly_what_its_thresholds_flag():
    labels, scores = binormal(500)
    stored = json.loads(gb.certify(labels, scores, "precision >= 0.8").to_json())["profile"]
    flagged = scores >= np.array(stored["thresholds"])[:, None]
    assert len(flagged) > 25
    assert stored["positives"] == (flagged & labels).sum(axis=1).tolist()
    assert stored["negatives"] == (flagged & ~labels).sum(axis=1).tolist()
