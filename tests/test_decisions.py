"""Abstention, triage and groups."""

import numpy as np
import pandas as pd
import pytest
from support import binormal, real_arrays

import guardband as gb

SIDES = ["precision >= 0.9", "npv >= 0.97"]


def test_selective_forms_agree():
    rng = np.random.default_rng(0)
    index = rng.integers(3, size=1000)
    scores = rng.normal(size=(1000, 3)) + 2.5 * np.eye(3)[index]
    right, names = scores.argmax(axis=1) == index, np.array(["ant", "bee", "cat"])
    expected = gb.certify(right, scores.max(axis=1), "precision >= 0.95").threshold
    for labels, own, options in [
        (index, scores, {}),
        (names[index], scores, {}),
        (names[index], scores[:, ::-1], {"classes": names[::-1]}),
        (names[index], pd.DataFrame(scores[:, ::-1], columns=names[::-1]), {}),
        (right, scores.max(axis=1), {}),
    ]:
        cert = gb.certify_selective(labels, own, "accuracy >= 0.95", **options)
        assert cert.threshold == expected
        assert right[cert.predict(own)].mean() == cert.estimates["accuracy"]


def test_selective_never_guesses_which_column_is_which():
    with pytest.raises(gb.InputError, match="classes="):
        gb.certify_selective(["ant", "bee"], np.eye(3)[:2], "accuracy >= 0.9")


def test_triage_takes_each_side_as_certified_with_half_of_delta():
    labels, scores = binormal(3000, shift=2)
    cert = gb.certify_triage(labels, scores, SIDES)
    high, low = (gb.certify(labels, scores, side, confidence=0.95).threshold for side in SIDES)
    assert cert.thresholds == (low, high)
    decisions = cert.predict([low - 0.01, low, high - 0.01, high])
    assert decisions.tolist() == ["reject", "review", "review", "accept"]


def test_triage_needs_no_review_where_the_sides_overlap():
    cert = gb.certify_triage(*binormal(3000, shift=6), SIDES)
    assert cert.thresholds[0] == cert.thresholds[1]
    assert cert.estimates["reviewed"] == 0


def test_an_uncertified_side_goes_to_review():
    cert = gb.certify_triage(*binormal(600, shift=2), ["precision >= 0.999", "recall >= 0.9"])
    assert (cert.certified, cert.thresholds[1]) == (False, None)
    assert "'high'" in cert.reason
    assert cert.predict([-3, 5]).tolist() == ["reject", "review"]


def test_triage_needs_one_requirement_for_each_side():
    with pytest.raises(gb.InputError, match="one requirement for accepting"):
        gb.certify_triage(*binormal(100), ["precision >= 0.9", "fpr <= 0.1"])


def test_a_refusal_says_which_groups_are_too_small():
    labels, scores, groups = [1, 0, 1, 0], [0.9, 0.1, 0.8, 0.2], ["a", "a", "b", "b"]
    reason = gb.certify(labels, scores, "precision >= 0.9", groups=groups).reason
    assert reason.startswith("No rule for 2 groups: 'a', 'b'. All are too small.")

    labels, scores, groups = labels + [1, 0] * 500, scores + [0.5] * 1000, groups + ["c"] * 1000
    reason = gb.certify(labels, scores, "precision >= 0.9", groups=groups).reason
    assert reason.startswith("No rule for 3 groups: 'a', 'b', 'c'. Too small: 'a', 'b'.")


def test_groups_share_delta_and_never_decide_silently():
    labels, scores = binormal(2010)
    groups = np.repeat(["a", "b", "tiny"], [1000, 1000, 10])
    scores[groups == "b"] += 1
    cert = gb.certify(labels, scores, "recall >= 0.9", groups=groups, confidence=0.85)
    alone = gb.certify(labels[:1000], scores[:1000], "recall >= 0.9", confidence=0.95)
    assert (cert.thresholds["a"], cert.thresholds["tiny"]) == (alone.threshold, None)
    assert not cert.certified
    assert "'tiny'" in cert.reason
    assert cert.predict([1.5, 1.5], groups=["a", "b"]).tolist() == [True, False]
    for group in ("tiny", "unseen"):
        with pytest.raises(gb.NotCertifiedError, match=group):
            cert.predict([1.0], groups=[group])
    with pytest.raises(gb.InputError, match="each row's group"):
        cert.predict([1.0])


def draws(rows):
    rng = np.random.default_rng(0)
    return (rng.integers(rows, size=2000) for _ in range(200))


@pytest.mark.slow
def test_the_share_of_cifar10_accepted():
    labels, scores = real_arrays("multiclass/cifar10.npz")
    certs = [gb.certify_selective(labels[i], scores[i], "accuracy >= 0.97") for i in draws(10_000)]
    assert np.mean([c.predict(scores).mean() if c.certified else 0 for c in certs]) >= 0.87


@pytest.mark.slow
def test_the_share_of_adult_reviewed():
    labels, scores = real_arrays("binary/adult_boosting.csv")
    require = ["precision >= 0.9", "npv >= 0.95"]
    certs = [gb.certify_triage(labels[i], scores[i], require) for i in draws(len(labels))]
    assert np.mean([np.mean(cert.predict(scores) == "review") for cert in certs]) <= 0.29


def test_a_cascade_decides_one_answer_at_a_time():
    logarithms = np.repeat([-0.1, -3, -9999], [200, 40, 1])
    cert = gb.certify_selective(logarithms > -1, logarithms, "accuracy >= 0.95")
    assert (cert.predict(-0.05), cert.predict(-4)) == (True, False)
    with pytest.warns(UserWarning, match="the scale"):
        cert.predict(0.3)
