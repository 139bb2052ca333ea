from fractions import Fraction

import numpy as np
import pytest
from sklearn.metrics import fbeta_score
from support import binormal

import guardband as gb

Y, S = binormal(3000, seed=1)
FRESH = binormal(3000, seed=2)
UNIT = np.arange(3000) // 5
WEIGHTS = 1.0 + np.arange(3000) % 4
DESIGNS = {
    "plain": {},
    "weights": {"weights": WEIGHTS, "cap": 4},
    "units": {"units": UNIT, "cap": 30},
    "sampled": {"sampled": "50% of negatives"},
    "cases": {"prevalence": 0.2},
    "groups": {"groups": UNIT % 2},
}
SAMPLE_WEIGHTS = {
    "weights": WEIGHTS,
    "sampled": np.where(Y, 1, 2),
    "cases": np.where(Y, 0.2 / Y.sum(), 0.8 / (~Y).sum()),
}


@pytest.mark.parametrize("beta", [0.5, 2, 0.3])
@pytest.mark.parametrize("design", DESIGNS)
def test_an_audit_agrees_with_scikit_learn(design, beta):
    found = gb.audit(Y, S, 1.2, require=f"f{beta} >= 0.5", **DESIGNS[design])
    truth = fbeta_score(Y, S >= 1.2, beta=beta, sample_weight=SAMPLE_WEIGHTS.get(design))
    low, high = found.intervals[f"f{beta}"]
    assert found.verdict == "holds"
    assert low < found.estimates[f"f{beta}"] < high < low + 0.1
    if (design, beta) != ("units", 0.3):  # a true positive is then 12 rows, so the cap bites
        assert found.estimates[f"f{beta}"] == pytest.approx(truth)


@pytest.mark.parametrize("design", DESIGNS)
def test_it_is_certified_stored_audited_and_monitored(design, tmp_path):
    options = DESIGNS[design]
    gb.certify(Y, S, "f2 >= 0.75", **options).save(tmp_path / "cert.json")
    cert = gb.load(tmp_path / "cert.json")
    assert cert.certified
    assert "F2" in str(cert)
    assert "preprint" in cert.details()
    assert not gb.certify(Y, S, "f2 >= 0.93", **options).certified
    columns = {key: options[key] for key in options.keys() & {"weights", "units", "groups"}}
    assert gb.audit(*FRESH, cert, **columns).verdict == "holds"
    for scores, alarm in ((FRESH[1], False), (FRESH[1] - 1.5 * FRESH[0], True)):
        monitor = gb.Monitor(cert)
        monitor.update(FRESH[0], scores, **columns)
        assert monitor.alarm == alarm


def test_it_is_maximised_among_the_certified_thresholds():
    grid = np.linspace(0, 2.2, 23)
    for beta in (0.5, 2):
        cert = gb.certify(Y, S, "accuracy >= 0.5", thresholds=grid, maximize=f"f{beta}")
        values = [fbeta_score(Y, t <= S, beta=beta) for t in grid]
        assert cert.threshold == grid[np.argmax(values)]
        assert cert.estimates[f"f{beta}"] == pytest.approx(max(values))


def test_a_ceiling():
    assert gb.audit(Y, S, 3, require="f2 <= 0.5").verdict == "holds"
    cert = gb.certify(Y, S, "f2 <= 0.5", thresholds=[1.2, 3])
    assert cert.threshold == 3


def test_a_cap_of_one_averages_over_units():
    found = gb.audit(Y, S, 1.2, units=UNIT, cap=1, require="f2 >= 0.5")
    tables = (gb.tables.from_labels(Y[u == UNIT], S[u == UNIT] >= 1.2) for u in range(600))
    each = [5 * t.tp / (5 * t.tp + 4 * t.fn + t.fp) for t in tables if t.tn < 5]
    assert found.estimates["f2"] == pytest.approx(np.mean(each))


@pytest.mark.parametrize(("target", "share"), [("0.5", 1), ("0.51", 0)])
def test_a_unit_that_just_meets_its_target(target, share):
    """Two true positives, two false negatives and two false positives give 10/20."""
    labels, flags = np.tile([1, 1, 1, 1, 0, 0], 9), np.tile([1, 1, 0, 0, 1, 1], 9)
    require = f"f2 >= {target} in 50% of units"
    found = gb.audit(labels, flags, units=np.arange(54) // 6, require=require)
    assert found.estimates[f"units with f2 >= {target}"] == share


def test_most_units_tell_the_two_errors_apart():
    labels, flags, units = np.tile([1, 0], 50), np.ones(100), np.arange(100) // 2
    for metric, verdict in (("f2", "holds"), ("f0.5", "broken")):
        require = f"{metric} >= 0.7 in 80% of units"
        assert gb.audit(labels, flags, units=units, require=require).verdict == verdict


def test_a_margin_needs_no_requirement():
    found = gb.audit(Y, S, 1.2, baseline=S >= 2.5, margin="f2=0.01")
    change = fbeta_score(Y, S >= 1.2, beta=2) - fbeta_score(Y, S >= 2.5, beta=2)
    assert found.verdict == "holds"
    assert found.differences["f2"][0] < change < found.differences["f2"][1]


@pytest.mark.parametrize(
    ("average", "theirs"), [("row", "samples"), ("pooled", "micro"), ("label", None)]
)
def test_sets(average, theirs):
    labels, scores = binormal((1500, 4), seed=3)
    labels[:, 0] |= ~labels.any(axis=1)
    cert = gb.certify_multilabel(labels, scores, "f2 >= 0.6", average=average)
    truth = fbeta_score(labels, cert.predict(scores), beta=2, average=theirs)
    assert [part.estimates["f2"] for part in cert.parts or [cert]] == pytest.approx(np.ravel(truth))


def test_each_label_refuses_a_bound_that_would_test_another_metric():
    labels, scores = binormal((300, 2))
    with pytest.raises(gb.InputError, match="F-score"):
        gb.certify_multilabel(labels, scores, "f2 >= 0.6", average="label", bound="wsr")


@pytest.mark.parametrize("beta", [1, 2])
def test_one_label_taken_out_of_its_certificate(beta):
    labels, scores = binormal((1500, 2))
    cert = gb.certify_multilabel(labels, scores, "recall >= 0.8", average="label", bound="wsr")
    part = cert.parts[0]
    found = gb.audit(Y[:, None], S[:, None], part, require=f"f{beta} >= 0.7")
    truth = fbeta_score(Y, part.threshold <= S, beta=beta)
    assert found.estimates[f"f{beta}"] == pytest.approx(truth)


def test_a_plan_is_about_right():
    plan = gb.plan("f2 >= 0.82", prevalence=0.3, auc=0.9615)  # that of `binormal`
    passed = [gb.certify(*binormal(plan.rows, seed), "f2 >= 0.82").certified for seed in range(20)]
    assert 11 <= sum(passed) <= 20
    assert not gb.certify(*binormal(plan.rows // 10), "f2 >= 0.82").certified


def test_the_fewest_rows_are_the_fewest():
    def passes(rows):
        return gb.certify([1] * rows + [0], [1] * rows + [0], "f2 >= 0.9", thresholds=[1]).certified

    fewest = gb.plan("f2 >= 0.9", prevalence=0.5).fewest
    assert (passes(fewest - 1), passes(fewest)) == (False, True)


def test_tables():
    table = gb.tables.Table(tp=40, fp=10, fn=5, tn=45)
    assert table.metric("F2") == pytest.approx(200 / 230)
    fit = gb.tables.check_reported(f2=Fraction(200, 230), precision="4/5", accuracy="17/20", n=100)
    assert fit.tables == (table,)


def test_names():
    written = ("F2", "f2.0", "f0.50", "f1.0", "f1 score")
    names = [gb.Requirement.parse(f"{name} >= 0.5").metric for name in written]
    assert names == ["f2", "f2", "f0.5", "f1", "f1"]
    for name in ("f0", "f05", "fbeta", "f-2"):
        with pytest.raises(gb.InputError, match=r"f0\.5"):
            gb.certify(Y, S, f"{name} >= 0.5")
