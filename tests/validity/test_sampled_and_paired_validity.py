"""Chances, sampled units, graded errors, mixed classes and paired differences against the truth.

The targets are just out of reach, so any certificate is false. Each route is also run with a likely
mistake, which the simulation must catch.
"""

import numpy as np
import pytest
from scipy.stats import norm
from support import tolerated

import guardband as gb

pytestmark = [pytest.mark.slow, pytest.mark.filterwarnings("ignore::UserWarning")]

DRAWS = 200
MOST = tolerated(0.1, DRAWS)


def shares(trial):
    rng = np.random.default_rng(0)
    return np.mean([[cert.certified for cert in trial(rng)] for _ in range(DRAWS)], axis=0)


def scored(metric, right, rng):
    spread = rng.random(len(right))
    if metric == "recall":
        return np.ones(len(right)), np.where(right, spread, -np.inf)
    return right * 1.0, spread


@pytest.mark.parametrize("metric", ["precision", "recall"])
def test_a_chance_for_each_row(metric):
    def trial(rng):
        right = rng.random(400) >= 0.101  # the misses are seldom picked
        chances = np.where(right, rng.uniform(0.5, 1, 400), 0.02)
        kept = rng.random(400) < chances
        y, s, p = *(each[kept] for each in scored(metric, right, rng)), chances[kept]
        yield gb.certify(y, s, f"{metric} >= 0.9", sampled=p, lowest_rate=0.02)
        yield gb.certify(y, s, f"{metric} >= 0.9", sampled=p, lowest_rate=p.min())

    ours, limit_seen = shares(trial)
    assert ours <= MOST < limit_seen


@pytest.mark.parametrize("form", ["all rows", "labelled rows", "chances"])
@pytest.mark.parametrize("metric", ["precision", "recall"])
def test_sampled_rows_in_units(metric, form):
    def trial(rng):
        is_bad = rng.random(500) < 0.0112  # ten wrong rows, where the others have one right one
        unit = np.repeat(np.arange(500), np.where(is_bad, 10, 1))
        y, s = scored(metric, ~is_bad[unit], rng)
        kept, design = rng.random(len(y)) < 0.4, {"sampled": "40%"}
        rows = kept if form == "labelled rows" else slice(None)
        if form == "chances":
            design = {"sampled": np.full(len(y), 0.4), "lowest_rate": 0.4}
        labels = np.where(kept, y, np.nan)[rows]
        yield gb.certify(labels, s[rows], f"{metric} >= 0.9", units=unit[rows], cap=10, **design)
        yield gb.certify(y[kept], s[kept], f"{metric} >= 0.9")

    ours, ignored = shares(trial)
    assert ours <= MOST < ignored


def test_small_units_that_are_harder():
    def trial(rng):
        is_small = rng.random(600) < 0.5
        unit = np.repeat(np.arange(600), np.where(is_small, 1, 10))
        y, s = scored("recall", rng.random(len(unit)) >= 0.202 * is_small[unit], rng)
        kept = rng.random(len(y)) < 0.2
        labels = np.where(kept, y, np.nan)
        yield gb.certify(labels, s, "recall >= 0.9", units=unit, cap=1, sampled="20%")
        yield gb.certify(y[kept], s[kept], "recall >= 0.9", units=unit[kept], cap=1)

    ours, ignored = shares(trial)
    assert 0 < ours <= MOST < ignored


@pytest.mark.parametrize("digits", [1, 6])
@pytest.mark.parametrize("metric", ["precision", "npv"])
@pytest.mark.parametrize(("units", "method"), [(100, "unit_bets"), (900, "unit_sequence")])
def test_units_of_several_rows(units, method, metric, digits):
    def trial(rng):
        is_bad = rng.random(units) < 0.022  # ten wrong rows, where the others have two right ones
        unit = np.repeat(np.arange(units), np.where(is_bad, 10, 2))
        y, s = is_bad[unit] == (metric == "npv"), rng.random(len(unit)).round(digits)
        methods.add((cert := gb.certify(y, s, f"{metric} >= 0.9", units=unit, cap=10)).method)
        yield cert
        yield gb.certify(y, s, f"{metric} >= 0.9")

    methods = set()
    ours, ignored = shares(trial)
    assert ours <= MOST < ignored
    assert method in methods


@pytest.mark.parametrize("digits", [1, 6])
def test_graded_errors(digits):
    def trial(rng):
        errors = np.where(rng.random(300) < 0.004, 1000, rng.uniform(25, 27.4, 300))  # mean 30.1
        sure = rng.random(300).round(digits)
        yield gb.certify_selective(errors, sure, "error <= 30", cap=1000)
        yield gb.certify_selective(errors, sure, "error <= 30", cap=max(errors.max(), 31))

    ours, limit_seen = shares(trial)
    assert ours <= MOST < limit_seen


@pytest.mark.parametrize("digits", [0, 6])
@pytest.mark.parametrize("metric", ["precision", "npv"])
@pytest.mark.parametrize(("cases", "controls"), [(150, 300), (400, 60)])
def test_cases_and_controls(cases, controls, metric, digits):
    """Above a gap, the odds of a case are 19.9 times the usual: a precision of 79.9% at 1 in 6."""

    def trial(rng):
        y = np.arange(cases + controls) < cases
        is_high = rng.random(len(y)) < np.where(y, 0.8, 0.8 / 19.9)
        s = np.where(is_high, (3 * rng.random(len(y))).round(digits), -np.inf)
        y, s, share = (y, s, 1 / 6) if metric == "precision" else (~y, -s, 5 / 6)
        yield gb.certify(y, s, f"{metric} >= 0.8", prevalence=share)
        yield gb.certify(y, s, f"{metric} >= 0.8")

    ours, ignored = shares(trial)
    assert ours <= MOST < ignored


@pytest.mark.parametrize("design", ["plain", "few rows", "weights", "units"])
def test_paired_differences(design):
    def metrics(threshold, noise):
        spread = np.hypot(1, noise)
        tp, fp = 0.2 * norm.sf(threshold, 2.5, spread), 0.8 * norm.sf(threshold, 0, spread)
        return {"precision": tp / (tp + fp), "f1": 2 * tp / (tp + fp + 0.2)}

    rng, rows, misses = np.random.default_rng(0), 80 if design == "few rows" else 600, []
    truth = {name: metrics(1.2, 0)[name] - old for name, old in metrics(1.0, 0.5).items()}
    for _ in range(DRAWS // 2):
        y, noise, declared = rng.random(rows) < 0.2, rng.normal(size=rows), {}
        if design == "weights":
            declared = {"weights": rng.choice([1, 5], rows, p=[0.9, 0.1]), "cap": 5}
        if design == "units":
            declared = {"units": np.arange(rows) // 3, "cap": 6}
            noise = 0.6 * noise + 0.8 * rng.normal(size=rows)[declared["units"]]
        s = noise + 2.5 * y
        found = gb.audit(y, s, 1.2, baseline=s + 0.5 * rng.normal(size=rows) >= 1, **declared)
        ends = [found.differences[name] for name in truth]
        misses.append(
            [not low <= d <= high for (low, high), d in zip(ends, truth.values(), strict=True)]
        )
    assert np.mean(misses, axis=0).max() <= tolerated(0.1, DRAWS // 2)
