"""Adaptive cuts, and coverage for one class a row."""

from fractions import Fraction
from pathlib import Path

import numpy as np
import pandas as pd
import pytest
from scipy.special import expit, softmax
from scipy.stats import binom
from support import real_arrays

import guardband as gb

RNG = np.random.default_rng(0)
LABELS = RNG.random((300, 5)) < 0.4
SCORES = np.round(16 * expit(RNG.normal(size=LABELS.shape) + 2 * LABELS - 1)) / 16  # with ties
MASKS = RNG.choice(3, (120, 4, 5), p=[0.6, 0.3, 0.1])
ONE_HOT = MASKS[:, None] == np.arange(3)[:, None, None]
BY_CLASS = softmax(RNG.normal(size=ONE_HOT.shape) + 2 * ONE_HOT, axis=1)
CLASS = RNG.integers(4, size=300)
CHANCES = softmax(RNG.normal(size=(300, 4)) + 2 * np.eye(4)[CLASS], axis=1)
RECALL = "recall >= 0.8"


def adaptive(labels=LABELS, scores=SCORES, require=RECALL, **options):
    return gb.certify_multilabel(labels, scores, require, adaptive=True, **options)


def by_hand(scores):
    """One minus the share of each row's total that lies in better cells, in exact fractions."""
    shares = []
    for row in scores.reshape(len(scores), -1).tolist():
        row = list(map(Fraction, row))
        total = sum(row)
        shares.append([total and 1 - sum(x for x in row if x > own) / total for own in row])
    return np.array(shares, dtype=float).reshape(scores.shape)


@pytest.mark.parametrize(
    "options",
    [
        {},
        {"method": "crc"},
        {"require": "f1 >= 0.6", "thresholds": [0.11, 0.21, 0.31]},
        {"average": "pooled"},
        {"units": np.arange(300) // 2},
        {"groups": np.arange(300) % 2},
    ],
    ids=lambda options: " ".join(options),
)
def test_it_is_one_threshold_on_the_shares(options, tmp_path):
    shares, options = by_hand(SCORES), {"require": RECALL, **options}
    plain = gb.certify_multilabel(LABELS[:, ::-1], shares[:, ::-1], **options)
    adaptive(**options).save(tmp_path / "cert.json")
    cert, groups = gb.load(tmp_path / "cert.json"), options.get("groups")
    assert cert.certified
    assert cert.rule.cutoffs == pytest.approx(plain.rule.cutoffs)
    assert (cert.predict(SCORES, groups=groups) == plain.predict(shares, groups=groups)).all()
    columns = {key: options[key][:200] for key in ("units", "groups") if key in options}
    found = gb.audit(LABELS[:200], SCORES[:200], cert, **columns)
    expected = gb.audit(LABELS[:200], shares[:200], plain, **columns)
    assert [c.bound for c in found.checks] == pytest.approx([c.bound for c in expected.checks])
    assert "Cut adaptively" in str(cert)


def test_ties_are_decided_alike_and_a_zero_is_left_out():
    cert = adaptive()
    rows = [[0.01] * 5, [0] * 5, [0.02, 0.9, 0.02, -np.inf, 0.02], [0.1, 0.1, 0.4, 0.1, 0.1]]
    assert cert.predict(rows).tolist() == [[1] * 5, [0] * 5, [0, 1, 0, 0, 0], [1] * 5]


@pytest.mark.parametrize("last", [False, True])
@pytest.mark.parametrize("average", ["row", "label"])
def test_masks_by_class_leave_the_background_out_of_the_total(average, last, tmp_path):
    def arranged(array):
        return np.moveaxis(array, 1, -1) if last else array

    adaptive(arranged(ONE_HOT), arranged(BY_CLASS), average=average).save(tmp_path / "cert.json")
    cert = gb.load(tmp_path / "cert.json")
    expected = by_hand(BY_CLASS[:, 1:]) >= (cert.threshold or 0)
    for at, part in enumerate(cert.parts):
        expected[:, at] = by_hand(BY_CLASS[:, at + 1]) >= part.threshold
        assert (part.predict(BY_CLASS[:, at + 1]) == expected[:, at]).all()
    included = cert.predict(arranged(BY_CLASS))
    assert (included == arranged(np.insert(expected, 0, False, axis=1))).all()
    assert sum(part.table.tp for part in cert.parts or [cert]) == (expected & ONE_HOT[:, 1:]).sum()
    audit = gb.audit(arranged(ONE_HOT[:50]), arranged(BY_CLASS[:50]), cert)
    assert sum(p.table.tp for p in audit.parts or [audit]) == (expected & ONE_HOT[:, 1:])[:50].sum()


def test_ignored_pixels_and_half_precision_decide_as_they_were_tested():
    labels, scores = np.where(MASKS == 2, 255, MASKS), BY_CLASS[:, 1].astype(np.float16)
    cert = adaptive(labels, scores, ignore=255)
    included = cert.predict(scores)
    assert (included == (by_hand(scores) >= cert.threshold)).all()
    assert (cert.table.tp, cert.table.fp) == tuple(included[k == MASKS].sum() for k in (1, 0))
    legend = gb.plots.mask(cert, labels[0], scores[0]).get_legend_handles_labels()[1]
    assert f"Caught: {included[0][MASKS[0] == 1].sum()} pixels" in legend


def test_rows_of_different_lengths():
    labels, scores = ([row[: 3 + i % 3] for i, row in enumerate(x)] for x in (LABELS, SCORES))
    cert = adaptive(labels, scores)
    assert np.concatenate(cert.predict(scores))[np.concatenate(labels)].sum() == cert.table.tp
    assert gb.audit(labels[:99], scores[:99], cert).counts["rows"] == 99


def test_a_monitor_uses_the_cut():
    monitor = gb.Monitor(adaptive())
    monitor.update(LABELS, SCORES / 64)  # the same shares
    assert not monitor.alarms
    monitor.update(LABELS, 1 - SCORES)
    assert monitor.alarms


def test_the_command_line(cli):
    frame = pd.DataFrame(SCORES).add_prefix("score_")
    frame.join(pd.DataFrame(LABELS * 1).add_prefix("label_")).to_csv("rows.csv", index=False)
    columns = "--score score_* --label label_*"
    cli("certify rows.csv --task multilabel -r recall>=0.8 --adaptive -o cert.json", columns)
    assert gb.load("cert.json").threshold == adaptive().threshold
    frame.iloc[0, 0] = np.nan
    frame.iloc[:, ::-1].to_csv("new.csv", index=False)
    cli("apply cert.json new.csv -o out.csv")
    decided = pd.read_csv("out.csv").filter(like="decision").sort_index(axis=1).to_numpy()
    assert np.isnan(decided[0]).all()
    assert (decided[1:] == adaptive().predict(SCORES[1:])).all()
    (5 * frame).to_csv("new.csv", index=False)
    assert "needs probabilities" in cli("apply cert.json new.csv -o bad.csv", status=2).stderr
    assert not Path("bad.csv").exists()


@pytest.mark.parametrize(
    ("call", "message"),
    [
        (lambda: adaptive(scores=SCORES - 0.5), "needs probabilities.*sigmoid"),
        (lambda: adaptive().predict(255 * SCORES), "needs probabilities"),
        (lambda: adaptive(lower_is_positive=True), "no use with adaptive"),
        (lambda: adaptive(average="label"), "needs masks"),
        (lambda: adaptive().predict(SCORES[:, :3]), "each as 5 scores"),
        (lambda: adaptive().predict(SCORES[0]), "whole rows"),
        (lambda: adaptive(MASKS == 1, BY_CLASS[:, 1]).predict(BY_CLASS[0, 1]), "a 2-D array"),
        (lambda: adaptive().sql("score"), "no expression"),
        (lambda: adaptive().expression("s", like=pd.DataFrame({"s": [1.0]})), "no expression"),
        (lambda: adaptive(MASKS, BY_CLASS, average="label").parts[0].sql(), "no expression"),
    ],
)
def test_what_is_refused(call, message):
    with pytest.raises(gb.InputError, match=message):
        call()


@pytest.mark.slow
def test_fewer_images_of_membranes_fall_far_short():
    labels, scores = real_arrays("segmentation/membranes.npz")
    short = {}
    for is_adaptive in (False, True):
        cert = gb.certify_multilabel(
            labels, scores, "recall >= 0.9", method="crc", adaptive=is_adaptive
        )
        recall = (cert.predict(scores) & (labels > 0)).sum((1, 2)) / (labels > 0).sum((1, 2))
        assert 0.9 <= recall.mean() < 0.903
        short[is_adaptive] = np.mean(recall < 0.8)
    assert short[True] <= 0.05
    assert short[False] == pytest.approx(0.092, abs=0.005)


@pytest.mark.parametrize("labels", [CLASS, np.eye(4)[CLASS]], ids=["classes", "one-hot"])
def test_coverage_is_split_conformal_prediction_with_a_confidence(labels):
    cert = gb.certify_multilabel(labels, CHANCES, "coverage >= 90%")
    allowed = max(k for k in range(300) if binom.cdf(k, 300, 0.1) <= 0.1)
    assert (~cert.predict(CHANCES)[np.arange(300), CLASS]).sum() == allowed
    claim = "coverage (the share of rows whose set holds the true class) is at least 90%"
    assert claim in repr(cert)
    audit = gb.audit(labels[:200], CHANCES[:200], cert, require="coverage >= 0.5")
    assert audit.verdict == "holds"
    assert "coverage" in str(audit)


def test_coverage_for_each_class():
    cert = gb.certify_multilabel(CLASS, CHANCES, "coverage >= 0.8", average="label")
    assert "coverage is at least 80% for every label" in repr(cert)
    assert gb.audit(CLASS[:99], CHANCES[:99], cert, require="coverage >= 0.3").verdict == "holds"


def test_coverage_needs_one_class_a_row():
    for labels, scores, options in [
        (LABELS, SCORES, {}),
        (MASKS, BY_CLASS, {}),
        (CLASS, CHANCES, {"background": 0}),
    ]:
        with pytest.raises(gb.InputError, match="Ask for recall"):
            gb.certify_multilabel(labels, scores, "coverage >= 0.8", **options)
    with pytest.raises(gb.InputError, match="Ask for recall"):
        gb.audit(LABELS, SCORES, adaptive(), require="coverage >= 0.8")
