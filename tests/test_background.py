"""Masks with a score for each class leave the background out of the metric."""

import numpy as np
import pytest
from scipy.special import softmax

import guardband as gb

RECALL = "recall >= 0.9"


def scans(seed, classes=2, images=150):
    """Index masks that are 97% class 0, and a softmax that is sure of the background."""
    rng = np.random.default_rng(seed)
    shape = (images, 16, 16)
    masks = (rng.random(shape) < 0.03) * rng.integers(1, classes, shape)
    one_hot = np.moveaxis(np.eye(classes, dtype=bool)[masks], -1, 1)
    logits = rng.normal(size=one_hot.shape) + 2.5 * one_hot
    logits[:, 0] += 3
    return masks, one_hot, softmax(logits, axis=1)


MASKS, ONE_HOT, SCORES = scans(0)


def test_every_form_gives_the_threshold_of_the_object_alone():
    expected = gb.certify_multilabel(ONE_HOT[:, 1], SCORES[:, 1], RECALL)
    for labels, scores in [
        (MASKS, SCORES),
        (MASKS.astype(bool)[:, None], SCORES),
        (ONE_HOT, SCORES),
        (np.moveaxis(ONE_HOT, 1, -1), np.moveaxis(SCORES, 1, -1)),
        (list(MASKS), list(SCORES)),
        (((MASKS[i : i + 50], SCORES[i : i + 50]) for i in (0, 50, 100)), None),
    ]:
        cert = gb.certify_multilabel(labels, scores, RECALL)
        assert (cert.threshold, cert.table) == (expected.threshold, expected.table)
        assert "recall of class 1 (not the background, 0)" in repr(cert)


def test_false_alarms_on_the_background_count():
    masks, one_hot, scores = scans(0, classes=4)
    assert not gb.certify_multilabel(masks, scores, "dice >= 0.9").certified
    cert = gb.certify_multilabel(masks, scores, RECALL)
    assert cert.table.fp == (cert.predict(scores) & ~one_hot)[:, 1:].sum()
    assert "classes 1, 2, 3 together" in repr(cert)
    with_all = gb.certify_multilabel(masks, scores, "dice >= 0.9", background="none")
    assert with_all.certified
    assert "classes 0, 1, 2, 3 together" in repr(with_all)


def test_it_asks_when_another_class_fills_the_masks(cli):
    expected = gb.certify_multilabel(MASKS, SCORES, RECALL).threshold
    flipped = 1 - MASKS, SCORES[:, ::-1], RECALL
    with pytest.raises(gb.InputError, match="background='1'"):
        gb.certify_multilabel(*flipped)
    named = gb.certify_multilabel(*flipped, classes=["lesion", "air"], background="air")
    assert named.threshold == gb.certify_multilabel(*flipped, background="1").threshold == expected
    assert "class 'lesion'" in repr(named)
    np.savez("scans.npz", labels=flipped[0], scores=flipped[1])
    command = "certify scans.npz --task multilabel -r recall>=0.9 -o cert.json"
    assert "--background 1" in cli(command, status=2).stderr
    cli(command, "--background 1")
    assert gb.load("cert.json").threshold == expected


def test_audits_and_monitors_leave_it_out_too(tmp_path):
    gb.certify_multilabel(MASKS, SCORES, RECALL).save(tmp_path / "cert.json")
    cert, (masks, _, scores) = gb.load(tmp_path / "cert.json"), scans(1)
    assert not gb.Monitor(cert).update(masks, scores)
    scores[:, 1] /= 20
    assert gb.audit(masks, scores, cert).verdict == "broken"
    assert gb.Monitor(cert).update(masks, scores)
    with pytest.raises(gb.InputError, match="2 classes"):
        gb.audit(masks, scores[:, 1], cert)


def test_a_class_for_each_row_has_no_background_by_default():
    labels = MASKS.ravel()[:5000]
    scores = np.moveaxis(SCORES, 1, -1).reshape(-1, 2)[:5000]
    assert gb.certify_multilabel(labels, scores, RECALL).counts["positives"] == 5000
    cert = gb.certify_multilabel(labels, scores, RECALL, background=0)
    assert cert.counts["positives"] == labels.sum()


def test_the_headline_says_how_a_volume_is_read():
    words = "each slice of the array as an independent image"
    assert words in repr(gb.certify_multilabel(MASKS, SCORES[:, 1], RECALL))
    assert words not in repr(gb.certify_multilabel(list(MASKS), list(SCORES[:, 1]), RECALL))
    volumes = (each.reshape(50, 3, 16, 16) for each in (MASKS, SCORES[:, 1]))
    headline = repr(gb.certify_multilabel(*volumes, RECALL))
    assert words not in headline
    assert "background" not in headline
