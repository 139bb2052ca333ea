"""Hints and verdicts are claims too."""

import re

import numpy as np
import pytest
from scipy import stats
from support import LABELS, SCORES, binormal, tolerated

import guardband as gb

SETS = binormal((300, 4))
LOSSES = np.random.default_rng(0).random((300, 9)) ** np.arange(1, 10)

CALLS = {
    "binary": lambda **o: gb.certify(*binormal(900), "precision >= 0.85", **o),
    "groups": lambda **o: gb.certify(*binormal(900), "recall >= 0.8", groups=[0, 1] * 450, **o),
    "triage": lambda **o: gb.certify_triage(*binormal(900), ["ppv >= 0.8", "npv >= 0.9"], **o),
    "selective": lambda **o: gb.certify_selective(*binormal(900), "accuracy >= 0.8", **o),
    "sets": lambda **o: gb.certify_multilabel(*SETS, "recall >= 0.9", **o),
    "losses": lambda **o: gb.certify_losses(LOSSES, 0.2, method="ltt", **o),
}


@pytest.mark.parametrize("kind", CALLS)
def test_attempts_share_delta(kind):
    cert, strict = CALLS[kind](attempts=4), CALLS[kind](confidence=0.975)
    assert cert.rule == strict.rule
    assert cert.rule != CALLS[kind](confidence=0.5).rule
    assert "90% confidence over 4 declared attempts" in " ".join(str(cert).split())


@pytest.mark.slow
def test_adding_rows_until_one_try_passes():
    rng, draws, failed = np.random.default_rng(0), 1500, {1: 0, 4: 0}
    for _ in range(draws):
        right = rng.random(4000) < 0.8999
        for attempts in failed:
            tries = (
                gb.certify(
                    right[:n], np.ones(n), "precision >= 0.9", thresholds=[1], attempts=attempts
                )
                for n in (100, 400, 1300, 4000)
            )
            failed[attempts] += any(cert.certified for cert in tries)
    assert failed[4] / draws <= tolerated(0.1, draws) < failed[1] / draws


@pytest.mark.parametrize(
    "refused",
    [
        lambda: gb.certify(*binormal(60), "precision >= 0.95"),
        lambda: gb.certify(*binormal(3000, shift=0.5), "accuracy >= 0.95"),
        lambda: gb.certify(*binormal(60), "recall >= 0.95", groups=[0, 1] * 30),
        lambda: gb.certify_multilabel(*binormal((10, 3)), "recall >= 0.95"),
        lambda: gb.certify_losses(LOSSES, 0.02, method="ltt"),
    ],
)
def test_every_refusal_says_what_another_try_costs(refused):
    assert "80% confidence, not 90%" in refused().reason


@pytest.mark.slow
@pytest.mark.parametrize(("require", "rows"), [("precision >= 0.9", 250), ("f1 >= 0.72", 600)])
def test_the_rows_that_a_hint_asks_for_are_enough(require, rows):
    successes = []
    for seed in range(45):
        held = binormal(rows, seed, shift=2)
        hint = re.search(r"Roughly ([\d,]+) more.* range", gb.certify(*held, require).reason or "")
        for again in range(8 if hint else 0):
            more = binormal(int(hint[1].replace(",", "")), (seed, again), shift=2)
            both = map(np.append, held, more)
            successes.append(gb.certify(*both, require).certified)
    assert len(successes) > 150
    assert np.mean(successes) >= 0.7


@pytest.mark.slow
def test_a_pilots_range_covers_what_is_needed():
    model, draws = {"prevalence": 0.3, "auc": 0.92}, 60
    truth, shift = gb.plan("precision >= 0.85", **model).rows, 2**0.5 * stats.norm.ppf(0.92)
    pilots = (binormal(400, seed, shift=shift) for seed in range(draws))
    ranges = [gb.plan("precision >= 0.85", pilot=pilot).rows_range for pilot in pilots]
    assert np.mean([low <= truth <= (high or np.inf) for low, high in ranges]) >= 0.85


def test_a_good_enough_model_is_seldom_called_too_weak():
    rng, causes = np.random.default_rng(0), []
    for _ in range(200):
        wrong = rng.random(100) < 0.08
        causes.append(gb.certify_losses(wrong[:, None], 0.1, method="ltt").cause)
        causes.append(gb.certify(~wrong, rng.random(100), "precision >= 0.9").cause)
    assert causes.count("weak_model") / 400 <= 0.02
    assert causes.count("too_few_rows") > 200


def test_too_weak_is_said_once_the_rows_show_it():
    labels, scores = binormal(5000, shift=0.3)
    assert gb.certify(labels, scores, "precision >= 0.9").cause == "weak_model"
    assert not gb.plan("precision >= 0.9", pilot=(labels, scores)).possible
    small = gb.plan("precision >= 0.9", pilot=(labels[:30], scores[:30]))
    assert small.possible
    assert str(small).startswith("Cannot tell yet")


def test_one_bad_threshold_says_nothing_of_the_model():
    cert = gb.certify(*binormal(2000), "precision >= 0.9", thresholds=[0])
    assert cert.cause == "weak_thresholds"
    assert gb.certify(*binormal(2000), "precision >= 0.9").certified


def test_the_condition_of_crc_is_in_the_headline():
    cert = gb.certify_multilabel(*binormal((300, 8)), "recall >= 0.8", method="crc", empty="zero")
    assert "certifies nothing counts as having no loss" in repr(cert)


def test_the_users_own_words(cli):
    assert "sensitivity is at least" in repr(gb.certify(LABELS, SCORES, "sensitivity >= 0.9"))
    masks = str(gb.certify_multilabel(*binormal((200, 8, 8)), "dice >= 0.6"))
    assert "mean Dice per image" in masks
    assert not re.search(r"\brows?\b|F1", masks)
    gb.certify_losses(LOSSES, 0.3, method="ltt").save("cert.json")
    assert "cert.candidate" not in cli("apply cert.json -", stdin="s\n1\n", status=2).stderr
