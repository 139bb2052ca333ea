"""Studies on pools where precision is just under the target, so that any certificate is false."""

from functools import partial

import numpy as np
import pytest
from support import tolerated

import guardband as gb

pytestmark = [pytest.mark.slow, pytest.mark.filterwarnings("ignore::UserWarning")]

DRAWS = 150


def pool(rng, size, *, coarse):
    """The top fifth are right 89.9% of the time, and the rest seldom. The file is sorted."""
    scores = np.sort(rng.random(size))
    labels = rng.random(size) < np.where(scores > 0.8, 0.899, 0.3)
    return labels, np.ceil(scores * 20) / 20 if coarse else scores


@pytest.mark.parametrize(
    ("size", "coarse", "require"),
    [
        (8000, False, "precision >= 0.9"),
        (8000, True, "precision >= 0.9"),
        (8000, False, "npv >= 0.9"),
        (350, False, "precision >= 0.9"),
    ],
)
def test_a_study_abandoned_at_any_round(size, coarse, require):
    rng, failed, naive = np.random.default_rng(0), 0, 0
    for draw in range(DRAWS):
        labels, scores = pool(rng, size, coarse=coarse)
        told, shown = (~labels, 1 - scores) if "npv" in require else (labels, scores)
        study, ever = gb.Study(shown, require, budget=400, seed=draw), False
        while len(rows := study.ask()):
            for half in np.array_split(rows, 2):
                study.tell(half, told[half])
                ever |= study.certificate().certified
        failed += ever
        seen = np.array(list(study.labels))
        in_order = labels[seen[np.argsort(-scores[seen])]]
        naive += (in_order.cumsum() / np.arange(1, len(seen) + 1) >= 0.9)[20:].any()
    assert failed / DRAWS <= tolerated(0.1, DRAWS) < naive / DRAWS


@pytest.mark.parametrize("require", ["precision >= 0.9", "recall >= 0.9"])
def test_when_the_rows_that_nobody_can_label_are_the_misses(require):
    rng, failed, dropped = np.random.default_rng(1), 0, 0
    for draw in range(DRAWS):
        right, scores = rng.random(300) < 0.899, rng.random(300)
        labels = np.where(right, True, None)
        if "recall" in require:
            scores[~right] = -np.inf
        failed += gb.Study(scores, require, budget=300, seed=draw).run(labels.__getitem__).certified
        dropped += gb.certify(right[right], scores[right], require).certified
    assert failed / DRAWS <= tolerated(0.1, DRAWS) < dropped / DRAWS


def test_groups_hold_all_at_once():
    rng, failed = np.random.default_rng(2), 0
    for draw in range(DRAWS):
        labels, scores = rng.random(1600) < 0.899, rng.random(1600)
        study = gb.Study(
            scores, "precision >= 0.9", budget=1600, seed=draw, groups=np.arange(1600) % 8
        )
        failed += study.run(labels.__getitem__).rule.usable
    assert failed / DRAWS <= tolerated(0.1, DRAWS)


def units_of_two_sizes(rng, size):
    """A random row of a random unit is right 89.9% of the time, whatever its score.

    Seven in ten units have one row, which is right 88% of the time. The rest have ten, which share
    their score and most of their luck. Within a unit, the file lists the right rows first.
    """
    is_large = rng.random(size) < 0.3
    units = np.repeat(np.arange(size), np.where(is_large, 10, 1))
    place = np.arange(len(units)) - units.searchsorted(units)
    is_unlucky = rng.random(size) < np.where(is_large, (0.101 - 0.7 * 0.12) / 0.3 / 0.8, 0.12)
    labels = ~(is_unlucky[units] & (~is_large[units] | (place >= 2)))
    return labels, rng.random(size)[units], units


@pytest.mark.parametrize("groups", [0, 2])
def test_units_weigh_the_same_where_small_ones_are_harder(groups):
    rng, failed, ignored = np.random.default_rng(3), 0, 0
    for draw in range(DRAWS):
        labels, scores, units = units_of_two_sizes(rng, 400)
        options = {"budget": 4000, "seed": draw}
        if groups:  # every unit is in both
            options["groups"] = np.arange(groups).repeat(len(units))
            labels, scores, units = (np.tile(each, groups) for each in (labels, scores, units))
        study = partial(gb.Study, scores, "precision >= 0.9", **options)
        failed += study(units=units).run(labels.__getitem__).rule.usable
        if draw < DRAWS // 5:
            # Scores that differ a little get past the check for copies.
            jittered = scores + 1e-6 * rng.random(len(scores))
            naive = gb.Study(jittered, "precision >= 0.9", **options)
            ignored += naive.run(labels.__getitem__).rule.usable
    assert failed / DRAWS <= tolerated(0.1, DRAWS) < ignored / (DRAWS // 5)


def test_an_audit_of_whole_units_measures_the_same_quantity():
    rng, held, pooled = np.random.default_rng(4), 0, 0
    scores = rng.random(100)
    study = gb.Study(scores, "precision >= 0.9", budget=100, units=np.arange(100), seed=0)
    cert = study.run(lambda rows: np.ones(len(rows), dtype=bool))
    for _ in range(DRAWS):
        labels, scores, units = units_of_two_sizes(rng, 1000)
        held += gb.audit(labels, scores, cert, units=units).verdict == "holds"
        by_row = gb.audit(
            labels, scores, cert.threshold, require=cert.requirements, units=units, cap=10
        )
        pooled += by_row.verdict == "holds"
    assert held / DRAWS <= tolerated(0.1, DRAWS) < pooled / DRAWS
