"""Cascades, routing, a cap on review and a choice of model, where the true rates are known."""

from pathlib import Path

import numpy as np
import pytest
from support import tolerated

import guardband as gb

pytestmark = [pytest.mark.slow, pytest.mark.filterwarnings("ignore::UserWarning")]

DRAWS = 400
LEVELS = (np.arange(200) + 0.5) / 200


def chances(sure):
    """Of each tier being right. The last is worse than the first where the first is surest."""
    first = 0.55 + 0.43 * sure[:, 0]
    last = np.where(sure[:, 0] > 0.8, 0.86, 0.93)
    return np.column_stack([first, *(0.7 + 0.27 * sure[:, 1:].T), last])


def just_under(sure):
    """Every setting is right 84.9% of the time, or less."""
    return np.minimum(chances(sure), 0.849)


@pytest.mark.parametrize("coarse", [False, True])
@pytest.mark.parametrize("truth", [chances, just_under])
@pytest.mark.parametrize(("tiers", "fwer"), [(2, None), (2, "pilot"), (3, None)])
def test_overall_accuracy(tiers, fwer, truth, coarse):
    levels = LEVELS[10::20] if coarse else LEVELS
    population = np.column_stack([a.ravel() for a in np.meshgrid(*[levels] * (tiers - 1))])
    rates, rng = truth(population), np.random.default_rng(0)
    failed = certified = 0
    for _ in range(DRAWS):
        rows = np.sort(rng.integers(len(population), size=600))
        right = rng.random((600, tiers)) < rates[rows]
        cert = gb.certify_cascade(right, population[rows], "accuracy >= 0.85", fwer=fwer)
        if cert.certified:
            certified += 1
            failed += rates[np.arange(len(rates)), cert.predict(population)].mean() < 0.85
    assert failed / DRAWS <= tolerated(0.1, DRAWS)
    assert truth is just_under or certified / DRAWS > 0.8


def test_abstention_alone_does_not_cover_the_system():
    """The simulation can fail: here the last tier is right only 75% of the time."""
    rng, by_abstention, by_cascade = np.random.default_rng(1), 0, 0
    for _ in range(100):
        sure = rng.random(600)
        right = rng.random((600, 2)) < np.column_stack([0.55 + 0.43 * sure, np.full(600, 0.75)])
        by_abstention += gb.certify_selective(right[:, 0], sure, "accuracy >= 0.85").certified
        by_cascade += gb.certify_cascade(right, sure, "accuracy >= 0.85", fwer="pilot").certified
    assert by_cascade / 100 <= tolerated(0.1, 100) < by_abstention / 100


def test_every_class_holds_at_once():
    rng, failed, apart = np.random.default_rng(2), 0, 0
    for _ in range(DRAWS // 2):
        answer, sure = np.sort(rng.integers(8, size=1600)), rng.uniform(0.5, 1, 1600)
        labels = np.where(rng.random(1600) < 0.899, answer, (answer + 1) % 8)
        scores = np.eye(8)[answer] * sure[:, None]
        failed += gb.certify_selective(labels, scores, "precision >= 0.9").rule.usable
        apart += any(
            gb.certify(labels[answer == c] == c, sure[answer == c], "precision >= 0.9").certified
            for c in range(8)
        )
    assert failed / (DRAWS // 2) <= tolerated(0.1, DRAWS // 2) < apart / (DRAWS // 2)


def test_a_cap_on_the_share_reviewed():
    """Any band that keeps both sides' promises holds the middle 30.1% of the rows."""
    rng, failed, naive = np.random.default_rng(3), 0, 0
    sides = ["precision >= 0.97", "npv >= 0.97"]
    for _ in range(DRAWS):
        scores = np.sort(rng.choice([0.1, 0.5, 0.9], 800, p=[0.35, 0.301, 0.349]))
        labels = rng.random(800) < np.interp(scores, [0.1, 0.9], [0, 1])
        failed += gb.certify_triage(labels, scores, [*sides, "reviewed <= 0.3"]).certified
        naive += gb.certify_triage(labels, scores, sides).estimates.get("reviewed", 1) <= 0.3
    assert failed / DRAWS <= tolerated(0.1, DRAWS) < naive / DRAWS


def test_choosing_among_prompts_that_all_just_fail(cli):
    rng, failed, one_by_one = np.random.default_rng(4), 0, 0
    for _ in range(DRAWS // 2):
        right, run = rng.random((400, 6)) < 0.849, rng.random((400, 6)) < 0.8
        lines = [f"q{i},p{j},{right[i, j]:d}\n" for i, j in np.argwhere(run)]
        Path("results.csv").write_text("question,prompt,correct\n" + "".join(lines))
        failed += not cli(
            "certify results.csv --task choose -r accuracy>=0.85", status=None
        ).exit_code
        one_by_one += any(
            gb.bounds.p_value(~right[run[:, j], j], 0.15, bound="binomial") <= 0.1 for j in range(6)
        )
    assert failed / (DRAWS // 2) <= tolerated(0.1, DRAWS // 2) < one_by_one / (DRAWS // 2)
