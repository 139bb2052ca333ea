"""A target that most rows or units must meet, for sets and masks."""

from fractions import Fraction

import numpy as np
import pytest
from scipy.stats import binom, binomtest

import guardband as gb
from guardband._tasks.multilabel import most_rows

RNG = np.random.default_rng(0)
PATIENT = RNG.permutation(np.arange(400) % 130)
LABELS = RNG.random((400, 3, 4)) < RNG.random((400, 1, 1)) * 0.8
SCORES = RNG.normal(size=LABELS.shape) + 3.5 * LABELS
ROWS, UNITS = "recall >= 0.8 in 90% of rows", "recall >= 0.8 in 90% of units"


def passes(included, members=range(400), metric="recall", target="0.8"):
    """Whether each row or unit where the metric is defined meets it, in exact fractions."""
    found = []
    for rows in members:
        hits, true = int((included & LABELS)[rows].sum()), int(LABELS[rows].sum())
        below = Fraction(true + int(included[rows].sum()), 2) if metric == "dice" else true
        found += [Fraction(hits) / below >= Fraction(target)] if below else []
    return np.array(found)


@pytest.mark.parametrize("target", ["0.8", "1"])
@pytest.mark.parametrize("units", [None, PATIENT], ids=["rows", "units"])
def test_recall_takes_the_highest_threshold_that_the_binomial_test_allows(units, target):
    noun = "rows" if units is None else "units"
    members = range(400) if units is None else [units == unit for unit in range(130)]
    require = f"recall >= {target} in 90% of {noun}"
    cert = gb.certify_multilabel(LABELS, SCORES, require, units=units)
    met = passes(cert.predict(SCORES), members, target=target)
    assert (~met).sum() == max(k for k in range(99) if binom.cdf(k, len(met), 0.1) <= 0.1)
    assert passes(cert.threshold + 1e-5 <= SCORES, members, target=target).sum() < met.sum()
    assert next(iter(cert.estimates.values())) == pytest.approx(met.mean())
    assert cert.settings["bound"] == "binomial"


def test_batches_that_split_units_change_nothing(monkeypatch):
    expected = gb.certify_multilabel(LABELS, SCORES, UNITS, units=PATIENT)
    monkeypatch.setattr(most_rows, "_HELD_SCORES", 20)
    batches = ((LABELS[i : i + 7], SCORES[i : i + 7]) for i in range(0, 400, 7))
    cert = gb.certify_multilabel(batches, require=UNITS, units=PATIENT)
    assert cert.threshold == expected.threshold


@pytest.mark.parametrize(
    "options",
    [
        {"empty": "perfect"},
        {"units": PATIENT},
        {"units": PATIENT, "cap": 3, "empty": "perfect"},
        {"method": "crc"},
        {"require": UNITS, "units": PATIENT, "empty": "zero"},
    ],
    ids=lambda options: " ".join(options),
)
def test_every_step_agrees_with_a_grid_of_all_the_scores(options):
    options, scores = {"require": ROWS, **options}, SCORES.round(1)
    cert = gb.certify_multilabel(LABELS, scores, **options)
    on_grid = gb.certify_multilabel(LABELS, scores, thresholds=np.unique(scores), **options)
    assert (cert.predict(scores) == on_grid.predict(scores)).all()


def test_dice_and_a_mean_beside_it(tmp_path):
    require = ["dice >= 0.7 in 80% of rows", "recall >= 0.9"]
    gb.certify_multilabel(LABELS, SCORES, require).save(tmp_path / "cert.json")
    cert = gb.load(tmp_path / "cert.json")
    met = passes(cert.predict(SCORES), metric="dice", target="0.7")
    assert cert.estimates["rows with f1 >= 0.7"] == pytest.approx(met.mean())
    assert "Dice is at least 70% in at least 80% of the images that have a true" in repr(cert)
    assert "In half of these images Dice is" in " ".join(cert.details().split())


@pytest.mark.parametrize(("require", "units"), [(ROWS, None), (UNITS, PATIENT)], ids=["a", "b"])
def test_audit_monitor_and_backtest(require, units):
    cert = gb.certify_multilabel(LABELS, SCORES, require, units=units)
    worse = SCORES - 0.8 * LABELS
    members = range(400) if units is None else [units == unit for unit in range(130)]
    met = passes(cert.predict(worse), members)
    of_a_mean = gb.certify_multilabel(LABELS, SCORES, "recall >= 0.9", units=units)
    audit, name = gb.audit(LABELS, worse, cert, units=units), cert.requirements[0].metric
    assert audit.verdict == "broken"
    exact = binomtest(int(met.sum()), len(met)).proportion_ci(0.9)
    assert audit.intervals[name] == pytest.approx(exact, abs=1e-6)
    other = gb.audit(LABELS, worse, of_a_mean, units=units, require=require)
    assert other.estimates[name] == pytest.approx(passes(of_a_mean.predict(worse), members).mean())

    monitor = gb.Monitor(cert)
    monitor.update(LABELS, SCORES, units=units)
    assert not monitor.alarms
    monitor.update(LABELS, worse, units=units)
    assert list(monitor.alarms) == [require]

    found = gb.backtest(LABELS, SCORES, require, task="multilabel", units=units, repeats=20)
    assert found.miss_rate("RCPS") <= 0.2 < found.miss_rate("naive")


def test_each_group_and_each_class():
    cert = gb.certify_multilabel(LABELS, SCORES, ROWS, groups=PATIENT % 2)
    alone = gb.certify_multilabel(
        *(x[PATIENT % 2 == 1] for x in (LABELS, SCORES)), ROWS, attempts=2
    )
    assert cert.thresholds[1] == alone.threshold
    by_class = np.stack([-SCORES, SCORES], axis=1)
    cert = gb.certify_multilabel(LABELS * 1, by_class, ROWS, average="label")
    assert cert.thresholds[1] == gb.certify_multilabel(LABELS, SCORES, ROWS).threshold


@pytest.mark.parametrize(
    ("require", "options", "message"),
    [
        (UNITS, {}, "Name the units"),
        (UNITS, {"average": "label"}, "Name the units"),
        (ROWS, {"average": "pooled"}, "average='row'"),
        (ROWS, {"average": "label"}, "average='row'"),
        (ROWS, {"average": "pooled", "units": PATIENT}, "average='row'"),
        ([UNITS, "recall >= 0.9"], {"units": PATIENT}, "average='pooled'"),
        (UNITS, {"units": PATIENT, "cap": 3}, "Leave the cap out"),
        ("recall <= 0.8 in 90% of rows", {}, "floors"),
        ("dice >= 0.8 in 90% of rows", {"method": "rcps"}, "ltt"),
    ],
)
def test_what_is_refused(require, options, message):
    with pytest.raises(gb.InputError, match=message):
        gb.certify_multilabel(LABELS[:, 0], SCORES[:, 0], require, **options)
