"""How often a promise about sets fails in units, by group, and for each class of a mask.

A rare unit is hard: in all its rows, the true labels score below everything else. Each population
has just too many of those, so every rule that includes the easy labels alone is bad.
"""

import numpy as np
import pytest
from support import tolerated

import guardband as gb

pytestmark = [pytest.mark.slow, pytest.mark.filterwarnings("ignore::UserWarning")]

DELTA, DRAWS, HARD = 0.1, 300, 0.101
UNITS, SLICES = 52, 6


def drawn(rng, units, slices=1, hard=HARD):
    """Rows of four labels, two of them true, with the hard units first.

    Of the thresholds that include a false label, none has a precision or F1 above 2/3. Of the
    others, none has a mean recall or F1 above 1 − `hard`. So only a threshold that includes every
    label has a recall of 0.9, and none has that F1.
    """
    is_hard = np.sort(rng.random(units) < hard)[::-1]
    unit = np.repeat(np.arange(units), rng.integers(1, 2 * slices, units))
    labels = np.tile([True, True, False, False], (len(unit), 1))
    scores = np.where(labels, np.where(is_hard[unit, None], -2.0, 2.0), 0.0)
    return labels, scores + rng.random(scores.shape) / 10, unit


def rate_of(is_wrong, draws=DRAWS):
    rng = np.random.default_rng(0)
    rate = np.mean([is_wrong(rng) for _ in range(draws)])
    print(f"wrong in {rate:.3f} of {draws}")
    return rate


def has_bad_rule(cert):
    """Such a threshold misses over 99% of the hard labels, and so over 10% of all."""
    return any(threshold is not None and threshold > -1.901 for threshold in cert.rule.cutoffs)


@pytest.mark.parametrize(
    "options",
    [{}, {"bound": "wsr"}, {"cap": 4}, {"average": "pooled"}, {"empty": "perfect"}],
    ids=str,
)
def test_recall_in_units(options):
    def is_wrong(rng):
        labels, scores, unit = drawn(rng, UNITS, SLICES)
        cert = gb.certify_multilabel(labels, scores, "recall >= 0.9", units=unit, **options)
        return has_bad_rule(cert)

    assert 0 < rate_of(is_wrong) <= tolerated(DELTA, DRAWS)


@pytest.mark.parametrize("average", ["row", "pooled"])
def test_dice_in_units(average):
    def is_wrong(rng):
        labels, scores, unit = drawn(rng, 82, SLICES)
        options = {"units": unit, "average": average}
        return gb.certify_multilabel(labels, scores, "dice >= 0.9", **options).certified

    assert 0 < rate_of(is_wrong, 120) <= tolerated(DELTA, 120)


def test_ignoring_the_units_fails():
    def is_wrong(rng):
        return has_bad_rule(gb.certify_multilabel(*drawn(rng, UNITS, SLICES)[:2], "recall >= 0.9"))

    assert rate_of(is_wrong) > 2 * DELTA


def test_crc_in_units_holds_on_average():
    rng, risks = np.random.default_rng(0), []
    for _ in range(DRAWS):
        labels, scores, unit = drawn(rng, 19, SLICES, hard=0.2)
        cert = gb.certify_multilabel(labels, scores, "recall >= 0.9", units=unit, method="crc")
        missed = np.clip((cert.threshold - np.array([-2, 2])) * 10, 0, 1)
        risks.append(missed @ [0.2, 0.8])
    print(f"mean risk {np.mean(risks):.3f}")
    assert np.mean(risks) <= 0.1 + 2 * np.std(risks) / np.sqrt(DRAWS)


def test_an_audit_and_a_monitor_in_units():
    rng = np.random.default_rng(1)
    labels, scores, unit = drawn(rng, 300, SLICES, hard=0.02)
    options = {"units": unit, "thresholds": [1.0]}
    cert = gb.certify_multilabel(labels, scores, "recall >= 0.9", **options)

    def holds(rng):
        labels, scores, unit = drawn(rng, UNITS, SLICES)
        return gb.audit(labels, scores, cert, units=unit).verdict == "holds"

    def alarms(rng):
        monitor = gb.Monitor(cert, false_alarm=DELTA)
        batches = (drawn(rng, 40, SLICES, hard=0.099) for _ in range(5))
        return any(monitor.update(y, s, units=unit, ordered=True) for y, s, unit in batches)

    assert rate_of(holds, 150) <= tolerated(DELTA, 150)
    assert rate_of(alarms, 150) <= tolerated(DELTA, 150)


@pytest.mark.parametrize("slices", [1, SLICES])
def test_groups_hold_at_once(slices):
    def is_wrong(rng, confidence=0.9):
        labels, scores, unit = drawn(rng, 3 * UNITS, slices)
        options = {"groups": rng.integers(3, size=3 * UNITS)[unit], "confidence": confidence}
        options |= {"units": unit} if slices > 1 else {}
        return has_bad_rule(gb.certify_multilabel(labels, scores, "recall >= 0.9", **options))

    assert 0 < rate_of(is_wrong, 150) <= tolerated(DELTA, 150)
    # As if each group had all of δ.
    assert rate_of(lambda rng: is_wrong(rng, 0.7), 60) > DELTA


@pytest.mark.parametrize("slices", [1, SLICES])
def test_classes_hold_at_once(slices):
    def is_wrong(rng, confidence=0.9):
        unit = np.repeat(np.arange(UNITS), rng.integers(1, 2 * slices, UNITS))
        masks = np.tile([[0, 0, 0, 0], [1, 1, 2, 3]], (len(unit), 1, 1))
        is_hard = (rng.random((UNITS, 4, 1, 1)) < HARD)[unit]
        one_hot = masks[:, None] == np.arange(4)[:, None, None]
        scores = one_hot * np.where(is_hard, -2.0, 2.0) + rng.random(one_hot.shape) / 10
        options = {"average": "label", "confidence": confidence}
        options |= {"units": unit} if slices > 1 else {}
        return has_bad_rule(gb.certify_multilabel(masks, scores, "recall >= 0.9", **options))

    assert 0 < rate_of(is_wrong, 150) <= tolerated(DELTA, 150)
    assert rate_of(lambda rng: is_wrong(rng, 0.7), 60) > DELTA
