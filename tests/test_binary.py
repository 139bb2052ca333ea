import numpy as np
import pandas as pd
import polars as pl
import pytest
from hypothesis import given
from hypothesis import strategies as st
from scipy import stats
from support import LABELS, SCORES, binormal, real_arrays

import guardband as gb

PRECISE = "precision >= 0.9"


class Tensor:
    """Behaves as a PyTorch tensor with a gradient does: it must be detached first."""

    def __init__(self, values):
        self.values = values

    def detach(self):
        return self

    def cpu(self):
        return self.values


@pytest.mark.parametrize(
    ("labels", "scores"),
    [
        (LABELS.tolist(), tuple(SCORES)),
        (LABELS[:, None], SCORES),
        (LABELS, np.column_stack([1 - SCORES, SCORES])),
        (LABELS == 1, SCORES),
        (2 * LABELS - 1, SCORES),
        (["yes", "YES"] * 50 + ["No", " no"] * 50, SCORES),
        (pd.Series(LABELS, index=np.arange(200) + 500), pd.Series(SCORES, dtype="Float64")),
        (pl.Series(LABELS), pl.Series(SCORES)),
        (Tensor(LABELS), Tensor(SCORES.astype(np.float32))),
    ],
)
def test_every_form_of_input_gives_the_same_rule(labels, scores):
    cert = gb.certify(labels, scores, PRECISE)
    assert (cert.threshold, tuple(cert.table)) == (0.5, (100, 0, 0, 100))


def changed(values, row, value):
    return [value if index == row else each for index, each in enumerate(values)]


@pytest.mark.parametrize(
    ("labels", "scores", "message"),
    [
        (LABELS + 1, SCORES, "1, 2.*pos_label"),
        (["spam"] * 100 + ["ham"] * 100, SCORES, "'spam', 'ham'.*pos_label"),
        (changed(LABELS, 7, 0.7), SCORES, "0.7 in row 7"),
        (changed(LABELS, 7, None), SCORES, "missing in row 7"),
        (LABELS, changed(SCORES, 3, np.nan), "nan in row 3"),
        (LABELS, changed(SCORES, 3, "high"), "'high' in row 3"),
        (LABELS, 2**60 + LABELS, "would round"),
        (LABELS, SCORES[1:], "200.*199"),
        (LABELS, np.ones((200, 3)), "certify_multilabel"),
        ([], [], "no rows"),
    ],
)
def test_bad_rows_are_named(labels, scores, message):
    with pytest.raises(gb.InputError, match=message):
        gb.certify(labels, scores, PRECISE)


@pytest.mark.parametrize(
    ("require", "options", "message"),
    [
        ("precision", {}, "Cannot read the requirement"),
        ("precison >= 0.9", {}, "Unknown metric"),
        ("precision >= 90", {}, "write 0.9"),
        ("precision >= 1", {}, "no sample proves perfection"),
        ("tp/(fp+fn) >= 0.5", {}, "denominator"),
        ([], {}, "at least one"),
        (PRECISE, {"confidence": 95}, "write 0.95"),
        (PRECISE, {"fwer": "holm"}, "without thresholds"),
        (PRECISE, {"pos_label": "fraud"}, "No label is 'fraud'"),
    ],
)
def test_bad_options_are_explained(require, options, message):
    with pytest.raises(gb.InputError, match=message):
        gb.certify(LABELS, SCORES, require, **options)


def test_a_positive_label_picks_its_column_of_probabilities():
    labels = np.where(LABELS, "fraud", "ok")
    both = np.column_stack([SCORES, 1 - SCORES])
    cert = gb.certify(labels, both, PRECISE, pos_label="fraud")
    assert cert.predict(both).tolist() == (LABELS == 1).tolist()


def test_recall_is_an_order_statistic():
    assert 5 < gb.certify([1] * 100, range(1, 101), "recall >= 0.9").threshold <= 6
    assert gb.certify(LABELS, SCORES, "recall >= 0.9").table == gb.tables.Table(100, 0, 0, 100)
    assert gb.certify([1] * 22, range(22), "recall >= 0.9").certified
    short = gb.certify([1] * 21, range(21), "recall >= 0.9")
    assert short.cause == "too_few_rows"
    assert " 22 " in short.reason


def test_a_candidate_that_flags_nothing_just_fails():
    assert gb.certify(LABELS, SCORES, PRECISE, thresholds=[0.5, 0.99]).candidates == (0.5,)


def test_auditing_one_threshold():
    def audit(right, wrong=0):
        return gb.certify([1] * right + [0] * wrong, [1] * (right + wrong), PRECISE, thresholds=0.5)

    assert audit(22).certified
    assert "22 flagged rows" in audit(21).reason
    assert (audit(95, 5).certified, round(audit(95, 5).p_value, 4)) == (True, 0.0576)


@pytest.mark.parametrize(
    ("rows", "require", "cause", "words"),
    [
        ((LABELS, -SCORES), PRECISE, "reversed_scores", "look reversed"),
        ((0 * LABELS, SCORES), PRECISE, "missing_class", "no positive"),
        ((0 * LABELS, SCORES), "recall >= 0.9", "missing_class", "no positive"),
        ((LABELS[90:110], SCORES[90:110]), PRECISE, "too_few_rows", "more labelled rows"),
        (binormal(3000, shift=0.3), PRECISE, "weak_model", "too weak"),
        (binormal(3000, shift=1.5), ["precision >= 0.8", "recall >= 0.9"], "conflict", "conflict"),
    ],
)
def test_not_certified_says_why(rows, require, cause, words):
    cert = gb.certify(*rows, require)
    assert (cert.certified, cert.threshold, cert.cause) == (False, None, cause)
    assert words in cert.reason
    with pytest.raises(gb.NotCertifiedError, match=words):
        cert.predict([0.5])


def test_two_requirements_choose_the_lowest_certified_threshold():
    labels, scores = real_arrays("binary/adult_boosting.csv")
    cert = gb.certify(labels, scores, ["precision >= 0.85", "recall >= 0.2"], maximize="recall")
    assert 0.48 < cert.table.recall < 0.56


def test_predict_warns_of_another_scale_and_refuses_a_missing_score():
    cert = gb.certify(LABELS, SCORES, PRECISE)
    with pytest.warns(UserWarning, match="range 0.2 to 0.8"):
        assert cert.predict([87]).tolist() == [True]
    with pytest.raises(gb.InputError, match="row 1"):
        cert.predict([0.9, np.nan])


@given(
    st.integers(0, 999),
    st.sampled_from([PRECISE, "npv >= 0.9", "recall >= 0.8", "f1 >= 0.7", "fpr <= 5%"]),
    st.sampled_from([0, 1, 6]),
)
@pytest.mark.slow
def test_decisions_ignore_row_order_and_the_scale_of_scores(seed, require, digits):
    labels, scores = binormal(400, seed)
    scores, order = scores.round(digits), np.random.default_rng(seed).permutation(400)
    cert = gb.certify(labels, scores, require)
    assert gb.certify(labels[order], scores[order], require) == cert
    if cert.certified:
        assert gb.tables.from_labels(labels, cert.predict(scores)) == cert.table
    if cert.method != "pilot":  # its thresholds lie between the pilot's scores, on their scale
        assert gb.certify(labels, 1e6 + np.exp(scores), require).table == cert.table


def plain_rank_walk(labels, scores, alpha=0.1, delta=0.1):
    """The rows flagged at the last passed rank, straight from docs/mathematics.md."""
    ranks = np.arange(1, len(scores) + 1)
    p = stats.binom.cdf(np.cumsum(~labels[np.argsort(-scores)]), ranks, alpha)
    errors, weights = (
        [0, 1, 10, 100, 1000, 10**4, 10**5],
        np.array([1, 0.6, 0.6, 0.15] + [0.04] * 3),
    )
    for used in range(7, 0, -1):
        shares = delta * weights[:used] / weights[:used].sum()
        passing = [
            stats.binom.cdf(c, ranks, alpha) <= s for c, s in zip(errors, shares, strict=False)
        ]
        if all(own.any() for own in passing):
            break
    added = {int(own.argmax()): share for own, share in zip(passing, shares, strict=True)}
    level, last = 0, 0
    for index, value in enumerate(p):
        level += added.get(index, 0)
        level, last = (level, index + 1) if level and value <= level else (0, last)
    return last


@pytest.mark.parametrize(
    ("n", "seed"), [(240, 0), (240, 1), (30_000, 2), (150_000, 3), (150_000, 4)]
)
def test_the_rank_walk_matches_a_plain_loop_also_when_binned(n, seed):
    labels, scores = binormal(n, seed, shift=4 if n < 1000 else 2.5)
    table = gb.certify(labels, scores, PRECISE).table
    assert table.tp + table.fp == plain_rank_walk(labels, scores)
    mirror = gb.certify(~labels, -scores, "npv >= 0.9", maximize="specificity").table
    assert mirror.tn == table.tp


def test_binned_recall_and_its_naive_threshold_are_exact():
    labels, scores = binormal(200_000)
    cert, positives = gb.certify(labels, scores, "recall >= 0.95"), np.sort(scores[labels])
    allowed = np.flatnonzero(stats.binom.cdf(np.arange(9999), len(positives), 0.05) <= 0.1)[-1]
    assert cert.table.fn == allowed
    assert np.sum(positives < cert.naive_threshold) == len(positives) // 20


def test_a_threshold_survives_float32_and_text():
    labels, scores = binormal(2000)
    cert = gb.certify(labels, scores, PRECISE)
    assert len(repr(cert.threshold)) <= 8
    assert (cert.predict(scores.astype(np.float32)) == cert.predict(scores)).all()


def test_the_printed_certificate_keeps_promise_and_estimates_apart():
    text = " ".join(gb.certify(*binormal(2000), PRECISE, model="fraud v3").details().split())
    assert text.startswith(
        "Certified: on new data, precision is at least 90%, with 90% confidence."
    )
    for words in ("fraud v3", "Flag a row when", "not guaranteed: precision", "with no guarantee"):
        assert words in text
