"""Audits of the rarer kinds of certificate, and the sentences that go with them."""

import numpy as np
import pytest
from scipy.stats import binomtest
from support import binormal, words

import guardband as gb


def test_several_losses_are_audited_by_name():
    rng, limits = np.random.default_rng(0), {"harm": 0.2, "slow": 0.2}
    losses = {name: rng.random((900, 2)) < 0.05 for name in limits}
    cert = gb.certify_losses(losses, limits, method="ltt")
    new = {"slow": np.arange(500) < 150, "harm": np.arange(500) < 20}
    audit = gb.audit(new, None, cert)
    assert {check.metric: check.verdict for check in audit.checks} == {
        "harm": "holds",
        "slow": "broken",
    }
    assert audit.intervals["harm"] == pytest.approx(binomtest(20, 500).proportion_ci(0.9))
    swapped = gb.audit({"harm": new["slow"], "slow": new["harm"]}, None, cert)
    assert swapped.fingerprint != audit.fingerprint


@pytest.mark.parametrize("decision", ["reject", "review", "accept"])
def test_triage_is_audited_on_the_share_of_each_decision(decision):
    cert = gb.certify_triage(*binormal(1500), ["precision >= 0.95", "recall >= 0.97"])
    labels, scores = binormal(900, seed=1)
    rows = int((cert.predict(scores) == decision).sum())
    (check,) = gb.audit(labels, scores, cert, require=f"{decision}ed >= 0.01").checks
    assert check.verdict == "holds"
    assert check.bound == pytest.approx(binomtest(rows, 900).proportion_ci(0.8).low)
    with pytest.raises(gb.InputError, match="no accuracy"):
        gb.audit(labels, scores, cert, require="accuracy >= 0.5")
    with pytest.raises(gb.InputError, match="Triage takes one requirement"):
        gb.certify_triage(labels, scores, ["precision >= 0.9", "npv >= 0.9", "accepted >= 0.1"])


def test_one_margin_covers_the_shares_of_units():
    units = np.arange(1200) // 6
    cert = gb.certify(*binormal(1200), "hit_rate >= 0.6", units=units)
    labels, scores = binormal(1200, seed=1)
    audit = gb.audit(labels, scores, cert, units=units, baseline=scores > 1.5, margin=0.05)
    assert {c.metric for c in audit.checks if c.of_difference} == {"hit_rate", "clean_rate"}


def test_a_cost_is_no_percentage():
    cert = gb.certify(*binormal(1500), "cost <= 0.4", costs={"miss": 5, "false_alarm": 1})
    labels, scores = binormal(1200, seed=1)
    audit = gb.audit(labels, scores, cert, baseline=scores > 2, margin={"cost": 2})
    assert "no more than 2 worse" in words(audit)
    assert "in points for a percentage" in words(audit)
    with pytest.raises(gb.InputError, match="0 or more"):
        gb.audit(labels, scores, cert, baseline=scores > 2, margin={"cost": -1})


@pytest.mark.parametrize("asked", ["precision >= 0.5", "clean_rate >= 0.5", "fp_per_unit <= 1"])
def test_an_audit_of_regions_says_at_once_what_it_can_check(asked):
    cert = gb.certify_regions(*map(list, binormal((400, 25))), "hit_rate >= 0.6", overlap=0)
    with pytest.raises(gb.InputError, match="floor on recall or hit_rate"):
        gb.audit(*map(list, binormal((300, 25), seed=1)), cert, require=asked)


def test_the_groups_stand_apart_from_a_qualifier():
    groups = np.resize(["north", "south"], 300)
    cert = gb.certify_multilabel(*binormal((300, 5, 5)), "recall >= 0.8", groups=groups)
    audit = gb.audit(*binormal((300, 5, 5), seed=1, shift=1), cert, groups=groups)
    assert "independent image, in every group seen" in words(cert)
    assert "independent image, in 2 groups" in words(audit)


def test_estimates_name_only_a_cap_that_there_is():
    rng = np.random.default_rng(0)
    wrong, units = rng.random((900, 2)) < 0.05, np.arange(900) // 3
    assert "cap" not in gb.certify_losses(wrong, 0.2, method="ltt", units=units).details()
    spread = rng.uniform(5, 60, 1500)
    errors = abs(rng.normal(size=1500)) * spread
    cert = gb.certify_selective(errors, -spread, "error <= 14", cap=30)
    assert "with errors capped at 30" in words(cert)
