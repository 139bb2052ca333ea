"""Promises about whole units, on one row for each entry."""

from pathlib import Path

import numpy as np
import pandas as pd
import pytest
from scipy.stats import binom
from support import real

import guardband as gb

RNG = np.random.default_rng(0)
UNITS = np.repeat(np.arange(400), RNG.integers(1, 12, 400))
LABELS = RNG.random(len(UNITS)) < 0.5
SCORES = RNG.normal(size=len(UNITS)) + 2.5 * LABELS
PROMISES = {
    "hit_rate >= 0.8": "the share of units with a positive kept, is at least 80%",
    "clean_rate >= 0.8": "the share of units with no negative kept, is at least 80%",
    "recall >= 0.8 in 80% of units": "at least 80% of the units that have a positive",
    "fp_per_unit <= 1 in 80% of units": "is at most 1 in at least 80% of units",
    "dice >= 0.5 in 80% of units": "Dice is at least 50% in at least 80% of the units",
    "fp_per_unit <= 1": "each unit counting for at most 8, is at most 1",
}


def by_hand(require, threshold):
    flagged = threshold <= SCORES
    tp, fp, p = (np.bincount(UNITS, x) for x in (flagged & LABELS, flagged & ~LABELS, LABELS))
    values = [tp > 0, fp == 0, (5 * tp >= 4 * p)[p > 0], fp <= 1]
    values += [(4 * tp >= tp + fp + p)[p + fp > 0], np.minimum(fp, 8)]
    return dict(zip(PROMISES, values, strict=True))[require]


@pytest.mark.parametrize(("require", "words"), PROMISES.items())
def test_each_promise_in_each_workflow(require, words, tmp_path):
    cap = {"cap": 8} if require == "fp_per_unit <= 1" else {}
    cert = gb.certify(LABELS, SCORES, require, units=UNITS, **cap)
    metric, values = cert.requirements[0].metric, by_hand(require, cert.threshold)
    assert words in repr(cert)
    assert cert.estimates[metric] == pytest.approx(values.mean())
    cert.save(tmp_path / "cert.json")
    assert gb.load(tmp_path / "cert.json") == cert
    mirrored = gb.certify(LABELS, -SCORES, require, units=UNITS, lower_is_positive=True, **cap)
    assert "dice" in require or mirrored.threshold == -cert.threshold

    audit = gb.audit(LABELS, SCORES, cert.threshold, require=require, units=UNITS, **cap)
    assert audit.estimates[metric] == pytest.approx(values.mean())
    assert audit.verdict == "holds"
    assert words in " ".join(str(audit).split())

    worse = SCORES - 1.5 * LABELS + 1.5 * ~LABELS
    assert gb.audit(LABELS, worse, cert, units=UNITS).verdict == "broken"
    assert not gb.Monitor(cert).update(LABELS, SCORES, units=UNITS)
    assert gb.Monitor(cert).update(LABELS, worse, units=UNITS)

    plan = gb.plan(require, pilot=(LABELS, SCORES), units=UNITS, n=400, **cap)
    assert plan.noun == "units"
    assert plan.rows > 10
    assert plan.strictest.metric == metric


@pytest.mark.parametrize("require", list(PROMISES)[:4])
@pytest.mark.parametrize("cap", [None, 3])
def test_a_share_takes_the_exact_test_whatever_the_cap(require, cap):
    cert = gb.certify(LABELS, SCORES, require, units=UNITS, cap=cap)
    passed = by_hand(require, cert.threshold)
    misses, size = (~passed).sum(), len(passed)
    assert binom.cdf(misses, size, 0.2) <= 0.1 < binom.cdf(misses + 1, size, 0.2)
    assert cert.method == "order_statistics"


def test_beside_other_requirements_and_in_groups():
    require = ["hit_rate >= 0.7", "clean_rate >= 0.6", "recall >= 0.6"]
    for shared in (False, True):
        cert = gb.certify(
            LABELS, SCORES, require, units=UNITS, cap=12, groups=UNITS % 2, shared=shared
        )
        assert cert.certified
        audit = gb.audit(LABELS[9:], SCORES[9:], cert, units=UNITS[9:], groups=UNITS[9:] % 2)
        assert audit.verdict == "holds"
    cert = gb.certify(LABELS, SCORES, ["hit_rate >= 0.7", "precision >= 0.8"], units=UNITS, cap=12)
    assert cert.certified


def test_a_change_from_a_baseline():
    audit = gb.audit(
        LABELS, SCORES, 1.0, units=UNITS, cap=8, require="fp_per_unit <= 1",
        baseline=SCORES >= 0.5, margin={"fp_per_unit": 0.1},
    )  # fmt: skip
    change = by_hand("fp_per_unit <= 1", 1.0).mean() - by_hand("fp_per_unit <= 1", 0.5).mean()
    low, high = audit.differences["fp_per_unit"]
    assert low < change < high < 0
    assert audit.verdict == "holds"


def test_too_few_units_are_counted_as_units():
    few = UNITS < 15
    cert = gb.certify(LABELS[few], SCORES[few], "clean_rate >= 0.9", units=UNITS[few])
    assert "needs at least 22 units even with no error, and these units can give 15" in cert.reason


def test_a_requirement_reads_back():
    requirement = gb.Requirement.parse("Sensitivity >= 100% in at least 0.95 of units")
    assert str(requirement) == "recall >= 1 in 95% of units"
    assert gb.Requirement.parse(str(requirement)) == requirement
    assert requirement.each == gb.Requirement("recall", ">=", 1)


@pytest.mark.parametrize(
    ("require", "options", "message"),
    [
        ("hit_rate >= 0.9", {"units": None}, "Name each row's unit"),
        ("hit_rate >= 0.9", {"sampled": "50%"}, "Label every row"),
        ("hit_rate >= 0.9", {"weights": np.ones(len(UNITS)), "cap": 3}, "counted alike"),
        ("hit_rate <= 0.9", {}, "the least"),
        ("hit_rate >= 0.9 in 90% of units", {}, "already a mean"),
        (["hit_rate >= 0.9", "precision >= 0.9"], {}, "Give a cap"),
        ("fp_per_unit <= 1", {}, "most false positives"),
        ("fp_per_unit <= 5", {"cap": 5}, "few units exceed"),
        ("fp_per_unit <= 0", {"cap": 5}, "clean_rate"),
        ("recall >= 0 in 90% of units", {}, "Any rule"),
        ("recall >= 0.8 in 100% of units", {}, "share of units"),
        ("recall >= 0.8 in 90% of rows", {}, 'write "of units"'),
        ("recall >= 0.8 in 90% of patients", {}, "whatever the units are called"),
    ],
)
def test_refusals(require, options, message):
    with pytest.raises(gb.InputError, match=message):
        gb.certify(LABELS, SCORES, require, **{"units": UNITS, **options})


def test_a_unit_with_only_some_labels_is_refused(cli):
    frame = pd.DataFrame({"question": UNITS, "score": SCORES, "label": 1.0 * LABELS})
    frame.loc[UNITS >= 300, "label"] = None
    frame.to_csv("rows.csv", index=False)
    cli("certify rows.csv --unit question -r clean_rate>=0.8 -o cert.json --report page.html")
    assert "one for each question" in Path("page.html").read_text("utf-8")
    frame.loc[1, "label"] = None
    frame.to_csv("rows.csv", index=False)
    for command in (
        "certify rows.csv --unit question -r clean_rate>=0.8",
        "audit cert.json rows.csv",
    ):
        assert "judged by all of its rows" in " ".join(cli(command, status=2).output.split())


def resampled(frame, unit, size, require, **options):
    """Yield the rows that each certificate flags, from samples of the file's units."""
    rng, members = np.random.default_rng(0), list(frame.groupby(unit).indices.values())
    labels, scores = frame.label.to_numpy(), frame.score.to_numpy()
    for _ in range(40):
        drawn = [members[index] for index in rng.integers(len(members), size=size)]
        rows, units = np.concatenate(drawn), np.repeat(np.arange(size), list(map(len, drawn)))
        cert = gb.certify(labels[rows], scores[rows], require, units=units, **options)
        yield scores >= (cert.threshold if cert.certified else np.inf)


def test_passages_kept_on_scifact():
    frame = pd.read_csv(real("lists/scifact_tfidf.csv"))
    kept = [each.sum() / 153 for each in resampled(frame, "item", 150, "hit_rate >= 0.8")]
    assert 17 < np.mean(kept) < 23


def test_claims_kept():
    frame = pd.read_csv(real("lists/claims_gpt4.csv"))
    kept = [each.sum() / 150 for each in resampled(frame, "item", 150, "clean_rate >= 0.9")]
    assert np.mean(kept) == pytest.approx(3.0, abs=0.2)


def test_nodules_found():
    frame = pd.read_csv(real("objects/luna_nodules.csv"))
    flagged = resampled(frame, "scan", 300, "fp_per_unit <= 1", cap=20)
    recalls = [each[frame.label == 1].mean() for each in flagged]
    assert np.mean(recalls) == pytest.approx(0.854, abs=0.004)


def test_the_published_sensitivities_on_luna():
    frame = pd.read_csv(real("objects/luna_nodules.csv"))
    false_alarms = np.sort(frame.score[frame.label == 0].dropna())[::-1]
    found = []
    for rate in (1 / 8, 1 / 4, 1 / 2, 1, 2, 4, 8):
        threshold = np.nextafter(false_alarms[int(888 * rate)], np.inf)
        options = {"units": frame.scan, "cap": 1000, "require": f"fp_per_unit <= {rate}"}
        estimates = gb.audit(frame.label, frame.score, threshold, **options).estimates
        assert estimates["fp_per_unit"] == pytest.approx(rate)
        found.append(round(estimates["recall"], 3))
    assert found == [0.692, 0.769, 0.824, 0.865, 0.893, 0.917, 0.933]
