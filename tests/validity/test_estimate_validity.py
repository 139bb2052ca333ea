"""An estimate's bounds miss no more often than they say, against a known truth."""

from itertools import product

import numpy as np
import pytest
from scipy.stats import binom
from support import tolerated

import guardband as gb
from guardband._stats import corrected_mean, stratified
from guardband._stats.stratified import Side
from guardband._workflows.estimate import routes

pytestmark = pytest.mark.slow


@pytest.fixture(autouse=True)
def coarse_search(monkeypatch):
    """A coarser search is quicker, and only a little wider."""
    monkeypatch.setattr(stratified, "_CELLS", 48)
    stratified.lower_bound.cache_clear()
    yield
    stratified.lower_bound.cache_clear()


def worst_miss_rate(rows, labelled, level, bound=stratified.lower_bound):
    """Enumerate every outcome with so many labels on each side, at 1,500 truths."""
    p = np.linspace(0, 1, 15)
    p0, p1, w = (grid.ravel() for grid in np.meshgrid(p, p, np.linspace(0.2, 0.8, 7)))
    missed = np.zeros(len(w))
    for above in range(rows + 1):
        n0, n1 = labelled(rows - above, above)
        for k0, k1 in product(range(n0 + 1), range(n1 + 1)):
            share = (n0 + n1) / rows
            low = bound(Side(rows - above, n0, k0, share), Side(above, n1, k1, share), level)
            chance = binom.pmf(above, rows, w) * binom.pmf(k0, n0, p0) * binom.pmf(k1, n1, p1)
            missed += chance * (low > p0 + w * (p1 - p0) + 1e-12)
    return missed.max()


def two_of_each_verdict(below, above):
    n0 = min(below, max(2, 4 - above))
    return n0, 4 - n0


def test_every_outcome_of_a_small_case():
    assert 0.1 < worst_miss_rate(30, two_of_each_verdict, 0.2) <= 0.2


def test_taking_the_judges_share_as_known_would_fail():
    def as_if_known(below, above, level):
        more = (side._replace(rows=side.rows * 10**5) for side in (below, above))
        return stratified.lower_bound(*(s._replace(chance=s.chance / 10**5) for s in more), level)

    assert worst_miss_rate(8, lambda below, above: (below, above), 0.2, as_if_known) > 0.2


def miss_rate(draw, truth, draws, field="interval"):
    """The larger of the two sides' miss rates, of which each may be 0.2."""
    rng, ends = np.random.default_rng(0), []
    for _ in range(draws):
        human, options = draw(rng)
        try:
            ends.append(getattr(gb.estimate(human, confidence=0.6, **options), field))
        except gb.InputError:  # the checks refuse a random sample now and then
            assert len(ends) > 0
    low, high = np.array(ends).T
    assert len(ends) > 0.95 * draws
    return max((low > truth).mean(), (high < truth).mean())


def first(values, labels):
    return np.where(np.arange(len(values)) < labels, values, np.nan)


def verdicts(rng, passed, if_passed, if_failed):
    return rng.random(len(passed)) < np.where(passed, if_passed, if_failed)


@pytest.mark.parametrize(
    ("rate", "rows", "if_passed", "if_failed"),
    [
        (0.5, 3000, 0.7, 0.05),
        (0.97, 3000, 0.95, 0.3),
        (0.02, 3000, 0.9, 0.1),
        (0.8, 3000, 0.05, 0.9),
        (0.6, 130, 0.98, 0.02),
    ],
    ids=["biased", "near 1", "near 0", "reversed", "few unlabelled"],
)
def test_a_verdict(rate, rows, if_passed, if_failed):
    def draw(rng):
        passed = rng.random(rows) < rate
        return first(passed, 100), {"judge": verdicts(rng, passed, if_passed, if_failed)}

    assert miss_rate(draw, rate, 170) <= tolerated(0.2, 170)


def picked_by_verdict(rng):
    passed = rng.random(2000) < 0.85
    judge, human = verdicts(rng, passed, 0.95, 0.2), np.full(2000, np.nan)
    for side in (judge, ~judge):
        human[np.flatnonzero(side)[:50]] = passed[side][:50]
    return human, {"judge": judge}


def test_rows_picked_by_verdict():
    assert miss_rate(picked_by_verdict, 0.85, 250) <= tolerated(0.2, 250)
    assert miss_rate(lambda rng: (picked_by_verdict(rng)[0], {}), 0.85, 20) > 0.9


@pytest.mark.parametrize("rate", [0.5, 0.85, 0.93])
def test_a_score_in_sorted_rows(rate):
    def draw(rng):
        passed = rng.random(1500) < rate
        judge = rng.normal(size=1500) + 2.5 * passed
        order = judge.argsort()
        return first(passed, 100)[order], {"judge": judge[order]}

    assert miss_rate(draw, rate, 150) <= tolerated(0.2, 150)


def grades(rng, rows=200):
    human = 1 + rng.binomial(4, 0.85, rows)
    return first(human, 100), {"judge": human - rng.binomial(1, 0.1, rows), "scale": (1, 5)}


def test_grades():
    assert miss_rate(grades, 4.4, 500) <= tolerated(0.2, 500)


def test_a_correction_that_is_not_centred_would_fail(monkeypatch):
    in_blocks = corrected_mean.in_blocks
    monkeypatch.setattr(corrected_mean, "in_blocks", lambda y, f, rest: in_blocks(y, f, rest**2))
    assert miss_rate(grades, 4.4, 50) > 0.5


def test_a_difference():
    def draw(rng):
        ease = rng.random(2000)
        new, old = ease < 0.9, np.where(rng.random(2000) < 0.5, ease, rng.random(2000)) < 0.85
        judges = {"judge": verdicts(rng, new, 0.9, 0.1), "baseline_judge": verdicts(rng, old, 1, 0)}
        return first(new, 200), {"baseline": first(old, 200), **judges}

    assert miss_rate(draw, 0.05, 100, "difference") <= tolerated(0.2, 100)


def repeated_runs(rng):
    units = np.repeat(np.arange(300), 10)
    passed = rng.random(3000) < rng.beta(0.4, 0.1, 300)[units]
    return first(passed, 400), {"judge": verdicts(rng, passed, 0.9, 0.2), "units": units}


def test_units():
    assert miss_rate(repeated_runs, 0.8, 400) <= tolerated(0.2, 400)


def test_ignoring_the_units_would_fail():
    assert miss_rate(lambda rng: (repeated_runs(rng)[0], {}), 0.8, 600) > tolerated(0.2, 600)


def by_chances(rng):
    passed = rng.random(1500) < 0.8
    judge = (rng.normal(0.3 + 0.4 * passed, 0.15)).clip(0, 1).round(1)
    chances = 0.3 - 0.25 * judge
    human = np.where(rng.random(1500) < chances, passed, np.nan)
    return human, {"judge": judge, "sampled": chances, "lowest_rate": 0.05}


def test_a_column_of_chances():
    assert miss_rate(by_chances, 0.8, 250) <= tolerated(0.2, 250)


def test_ignoring_the_chances_would_fail(monkeypatch):
    monkeypatch.setattr(routes, "_weighted", lambda rows, _: routes._in_blocks(rows))
    assert miss_rate(by_chances, 0.8, 50) > 0.5


def test_declared_rates_on_two_sides():
    def draw(rng):
        passed = rng.random(2000) < 0.9
        judge = rng.normal(size=2000) + 2 * passed
        human = np.where(rng.random(2000) < np.where(judge >= 1, 0.03, 0.3), passed, np.nan)
        return human, {"judge": judge, "sampled": "3% of judge >= 1, 30% of the rest"}

    assert miss_rate(draw, 0.9, 200) <= tolerated(0.2, 200)
