"""Intervals and verdicts for a rule in use, beside SciPy's own intervals."""

import kinds
import numpy as np
import pytest
from kinds import CLASSES, GROUPS, ROW, SETS, TIERS, classes, made, tiers
from scipy.stats import binomtest
from support import binormal, words

import guardband as gb

Y, S = binormal(3000, seed=5)
OLD = S + np.random.default_rng(6).normal(scale=0.5, size=3000) >= 1.2
SITES = np.array(["east", "north", "west"])[np.arange(3000) % 3]


def exact(hits, rows, confidence=0.9):
    return pytest.approx(tuple(binomtest(int(hits), int(rows)).proportion_ci(confidence)), abs=1e-9)


def test_45_right_of_50():
    result = gb.audit([1] * 45 + [0] * 5, [0.8] * 50, 0.5, confidence=0.8)
    assert round(result.intervals["precision"][0], 3) == 0.822
    assert result.verdict is None
    assert "separately" in words(result)


def test_plain_rows_get_clopper_pearson_intervals():
    result, flagged = gb.audit(Y, S, 1.2), S >= 1.2
    tp, fp, fn, tn = (int(np.sum(a & b)) for a in (flagged, ~flagged) for b in (Y, ~Y))
    assert result.table == gb.tables.Table(tp, fp, fn, tn)
    assert result.intervals["precision"] == exact(tp, tp + fp)
    assert result.intervals["recall"] == exact(tp, tp + fn)
    assert result.intervals["specificity"] == exact(tn, tn + fp)
    assert result.intervals["npv"] == exact(tn, tn + fn)
    assert result.intervals["accuracy"] == exact(tp + tn, 3000)
    assert result.estimates["f1"] == pytest.approx(2 * tp / (2 * tp + fp + fn))


@pytest.mark.parametrize(
    "design",
    [
        {"weights": np.full(3000, 7), "cap": 7},
        {"sampled": "100%"},
        {"units": np.arange(3000), "cap": 1},
    ],
    ids=["equal weights", "all sampled", "one row a unit"],
)
def test_a_design_that_changes_nothing_gives_the_plain_intervals(design):
    plain, declared = gb.audit(Y, S, 1.2), gb.audit(Y, S, 1.2, **design)
    for metric in ("precision", "recall", "accuracy"):
        assert declared.intervals[metric] == pytest.approx(plain.intervals[metric], abs=1e-7)


def test_the_same_rule_said_in_other_ways():
    expected = gb.audit(Y, S, 1.2).intervals
    assert gb.audit(Y, S >= 1.2).intervals == expected
    assert gb.audit(Y, -S, -1.2, lower_is_positive=True).intervals == expected
    named = np.where(Y, "ill", "well"), np.where(S >= 1.2, "ill", "well")
    assert gb.audit(*named, pos_label="ill").intervals == expected


def test_decisions_from_a_review_queue():
    kept = (S >= 1.2) | (np.arange(3000) % 4 == 0)
    by_score = gb.audit(Y[kept], S[kept], 1.2, sampled="100% of score >= 1.2, 25% of the rest")
    by_decision = gb.audit(Y[kept], S[kept] >= 1.2, sampled="100% of flagged, 25% of the rest")
    assert by_decision.intervals == by_score.intervals
    found, missed = np.sum(Y & (S >= 1.2)), np.sum(Y & kept & (S < 1.2))
    assert by_score.estimates["recall"] == pytest.approx(found / (found + 4 * missed))


def test_recall_is_unknown_if_no_unflagged_row_could_be_labelled():
    kept = S >= 1.2
    result = gb.audit(Y[kept], S[kept], 1.2, sampled="100% of score >= 1.2, 0% of the rest")
    assert (result.estimates["recall"], result.intervals["recall"][0]) == (None, 0)
    assert result.intervals["precision"] == exact(Y[kept].sum(), kept.sum())


@pytest.mark.parametrize(
    ("target", "verdict"), [(0.8, "holds"), (0.9, "undecided"), (0.97, "broken")]
)
def test_verdicts(target, verdict):
    result = gb.audit([1] * 90 + [0] * 10, [1] * 100, 0.5, require=f"precision >= {target}")
    assert result.verdict == verdict
    assert words(result).lower().startswith(verdict)
    assert "90%" in words(result).partition("precision")[2]  # the metrics stand beside a failure


def test_each_group_is_audited_and_one_bad_group_breaks_the_whole():
    scores = np.where(SITES == "west", S - 1.5, S)
    result = gb.audit(Y, scores, 1.0, require="recall >= 0.85", groups=SITES)
    verdicts = {part.name: part.verdict for part in result.parts}
    assert verdicts == {"east": "holds", "north": "holds", "west": "broken"}
    assert result.verdict == "broken"
    for part in result.parts:
        positives = scores[Y & (part.name == SITES)]
        assert part.intervals["recall"] == exact(np.sum(positives >= 1), len(positives))


def test_paired_differences_are_narrower_than_two_separate_intervals():
    result, old = gb.audit(Y, S, 1.2, baseline=OLD), gb.audit(Y, OLD)
    assert result.baseline_estimates == old.estimates
    for metric in ("recall", "specificity", "accuracy", "precision", "npv", "f1"):
        low, high = result.differences[metric]
        assert low < result.estimates[metric] - old.estimates[metric] < high
        assert high - low < np.ptp(result.intervals[metric]) + np.ptp(old.intervals[metric])
    assert "precision" in gb.audit(Y, S, 1.2, baseline=OLD, prevalence=0.1).unpaired


def test_no_worse_than_by_a_margin():
    assert gb.audit(Y, S, 1.2, baseline=OLD, margin=0.02).verdict == "holds"
    assert gb.audit(Y, S, 2.2, baseline=OLD, margin=0.02).verdict == "broken"
    assert gb.audit(Y, S, 2.2, baseline=OLD, margin={"specificity": 0}).verdict == "holds"
    assert gb.audit(Y[:60], S[:60], 1.2, baseline=OLD[:60], margin=0.001).verdict == "undecided"


ROWS_OF = {
    "binary": (ROW, binormal(3000, 1, shift=4), binormal(3000, 1, shift=0)),
    "sets": (SETS, binormal((1500, 3), 1, shift=4), binormal((1500, 3), 1, shift=0)),
}


def rows_for(kind):
    """Those that it was made from, better ones and worse ones."""
    rng = np.random.default_rng(1)
    if kind == "cascade":
        right, sure = tiers(rng)
        return TIERS, (right | (rng.random(right.shape) < 0.5), sure), (~right, sure)
    if kind == "routing":
        labels, scores = classes(rng)
        return CLASSES, (scores.argmax(axis=1), scores), (rng.permutation(labels), scores)
    return ROWS_OF["sets" if made(kind).task == "multilabel" else "binary"]


@pytest.mark.parametrize(
    "kind",
    [
        "binary",
        "grid",
        "groups",
        "shared",
        "triage",
        "selective",
        "rcps",
        "crc",
        "pooled",
        "labels",
        "cascade",
        "routing",
    ],
)
def test_every_kind_of_certificate(kind):
    cert, (same, better, worse) = made(kind), rows_for(kind)
    by_group = cert.rule.part_noun == "group"
    fresh = {"groups": np.resize(["north", "south"], 3000)} if by_group else {}
    assert gb.audit(*better, cert, **fresh).verdict == "holds"
    broken = gb.audit(*worse, cert, **fresh)
    assert broken.verdict == "broken"
    assert ">Broken</" in broken.report()
    own = {"groups": GROUPS if kind == "groups" else kinds.SITES} if by_group else {}
    with pytest.warns(UserWarning, match="rows that the certificate was made from"):
        assert gb.audit(*same, cert, **own).verdict == "undecided"


def test_its_own_rows_are_recognised_in_another_order():
    with pytest.warns(UserWarning, match="fresh rows"):
        gb.audit(ROW[0][::-1], ROW[1][::-1], made("binary"))


@pytest.mark.parametrize(
    ("arguments", "options", "message"),
    [
        ((Y, S), {}, "Give the threshold"),
        ((Y, S, "high"), {}, "number or a certificate"),
        ((Y, S, np.nan), {}, "number or a certificate"),
        ((Y, S, 1), {"margin": 0.1}, "without a baseline"),
        ((Y, S, 1), {"baseline": OLD[:5]}, "baseline"),
        ((Y, S, 1), {"baseline": OLD, "margin": {"flagged": 0.1}}, "Use one of"),
        ((Y, S, 1), {"groups": SITES[:5]}, "groups"),
    ],
)
def test_bad_input(arguments, options, message):
    with pytest.raises(gb.InputError, match=message):
        gb.audit(*arguments, **options)


def test_a_certificate_that_cannot_be_audited():
    with pytest.raises(gb.InputError, match="your own loss"):
        gb.audit(Y, S, made("losses"))
    with pytest.raises(gb.NotCertifiedError):
        gb.audit(Y, S, made("refused"))


@pytest.mark.parametrize(("positive", "negative"), [(-1, 1), (0, 1), ("no", "yes")])
def test_decisions_that_could_mean_either_are_refused(positive, negative):
    labels, predicted = (np.where(each, positive, negative) for each in (Y, OLD))
    for arguments, options in [((predicted,), {}), ((S, 1.2), {"baseline": predicted})]:
        with pytest.raises(gb.InputError, match="could mean flagged or not"):
            gb.audit(labels, *arguments, pos_label=positive, **options)
    assert gb.audit(labels, OLD, pos_label=positive).intervals == gb.audit(Y, OLD).intervals


def test_a_margin_on_a_formula_points_the_right_way():
    asked = {"baseline": S >= 0.5, "require": "fn/(tp+fn) <= 0.9", "margin": {"fn/(tp+fn)": 0.02}}
    assert gb.audit(Y, S, 2, **asked).verdict == "broken"


def test_a_shared_threshold_is_audited_in_a_new_group_too():
    labels, scores = binormal(3000, 1, shift=4)
    sites = np.array(["north", "south", "isle"])[np.arange(3000) % 3]
    result = gb.audit(labels, scores - 5 * (sites == "isle"), made("shared"), groups=sites)
    assert [part.name for part in result.parts if part.verdict == "broken"] == ["isle"]
    assert gb.audit(labels, scores, made("shared"), groups=["north"] * 3000).verdict == "undecided"


def test_the_headline_covers_only_the_groups_that_have_a_rule():
    labels, scores = binormal(1000, 1, shift=4)
    assert "group that has a rule" in repr(gb.audit(labels, scores, made("groups"), groups=GROUPS))


def test_the_rows_of_a_study_are_recognised():
    study = gb.Study(S, "precision >= 0.8", budget=300, seed=0)
    cert, rows = study.run(Y.__getitem__), list(study.labels)
    with pytest.warns(UserWarning, match="fresh rows"):
        gb.audit(Y[rows], S[rows], cert)
