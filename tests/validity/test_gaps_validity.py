"""Gaps between groups, where each group's true value is known.

Rows fall in four cells by a label and a decision. Each test also runs a careless version, which
must be caught.
"""

from itertools import product

import numpy as np
import pytest
from scipy import stats
from support import tolerated

import guardband as gb

pytestmark = pytest.mark.slow

DRAWS = 100
MOST = tolerated(0.05, DRAWS)  # for each end of an interval at 90%
# tp, fp, fn and tn in each group. The gap in recall is 0.3, and that in precision 1/6.
CELLS = np.array([[0.16, 0.08, 0.04, 0.72], [0.10, 0.10, 0.10, 0.70], [0.14, 0.08, 0.06, 0.72]])


def audited(cells, **options):
    return gb.audit(cells % 2 == 0, 1.0 * (cells < 2), 1, **options)


def drawn(rng, groups, cells=CELLS):
    return (rng.random((len(groups), 1)) > cells.cumsum(axis=1)[groups, :3]).sum(axis=1)


def test_every_outcome_of_two_small_groups():
    sizes, rates = (7, 12), np.linspace(0, 1, 101)
    gap = np.abs(np.subtract.outer(rates, rates))
    too_high, too_low, naive = np.zeros((3, 101, 101))
    for hits in product(*(range(size + 1) for size in sizes)):
        cells = np.concatenate([2 * (np.arange(n) >= k) for k, n in zip(hits, sizes, strict=True)])
        low, high = audited(cells, groups=np.repeat([0, 1], sizes)).gaps["recall"]
        chance = np.outer(*(stats.binom.pmf(k, n, rates) for k, n in zip(hits, sizes, strict=True)))
        too_high += chance * (low > gap)
        too_low += chance * (high < gap)
        naive += chance * (abs(hits[0] / sizes[0] - hits[1] / sizes[1]) < gap)
    assert max(too_high.max(), too_low.max()) <= 0.05 < naive.max()


def test_many_equal_groups_show_no_gap():
    rng, groups = np.random.default_rng(0), np.repeat(np.arange(16), 200)
    shown, broken, careless = np.zeros((3, DRAWS))
    for draw in range(DRAWS):
        cells = drawn(rng, 0 * groups, np.full((1, 4), 0.25))
        found = audited(cells, groups=groups, require="accuracy_gap <= 0.001")
        shown[draw], broken[draw] = found.gaps["accuracy"][0] > 0, found.verdict == "broken"
        lows, highs = np.transpose([part.intervals["accuracy"] for part in found.parts])
        careless[draw] = lows.max() > highs.min()
    assert shown.mean() <= MOST < careless.mean()
    assert broken.mean() <= tolerated(0.1, DRAWS)


def test_a_small_group_cannot_hide_a_gap():
    """The small group often has no positive, and leaving it out would then say "holds"."""
    rng, groups = np.random.default_rng(1), np.repeat([0, 1, 2], [3000, 5, 3000])
    holds, careless = np.zeros((2, DRAWS))
    for draw in range(DRAWS):
        found = audited(drawn(rng, groups), groups=groups, require="recall_gap <= 0.29")
        holds[draw] = found.verdict == "holds"
        known = [part.intervals["recall"] for part in found.parts if part.sizes["recall"]]
        careless[draw] = np.ptp(known) <= 0.29
    assert holds.mean() <= tolerated(0.1, DRAWS) < careless.mean()


def review_queue(rng):
    groups = rng.integers(3, size=9000)
    cells = drawn(rng, groups)
    kept = (cells < 2) | (rng.random(9000) < 0.1)
    return cells[kept], groups[kept], {"sampled": "100% of score >= 1, 10% of the rest"}, CELLS


def amounts(rng):
    """In one group, a miss in ten is 30 times as heavy as any other row."""
    groups = rng.integers(3, size=3000)
    cells = drawn(rng, groups)
    weights = np.where((cells == 2) & (groups == 1) & (rng.random(3000) < 0.1), 30, 1)
    truth = CELLS * [[1, 1, 1, 1], [1, 1, 3.9, 1], [1, 1, 1, 1]]
    return cells, groups, {"weights": weights, "cap": 30}, truth


def units_in_several_groups(rng):
    """A unit has 30 like rows in each group, and the groups' rows move in opposite ways."""
    luck = rng.random((100, 1, 1))
    luck = np.concatenate([luck, 1 - luck, luck], axis=1)
    cells = (luck > CELLS.cumsum(axis=1)[:, :3]).sum(axis=2).repeat(30)
    groups = np.tile(np.repeat(np.arange(3), 30), 100)
    return cells, groups, {"units": np.arange(9000) // 90, "cap": 60}, CELLS


def cases_and_controls(rng):
    groups = np.repeat(np.arange(3), 300)
    cases, controls = (CELLS * of / (CELLS @ of)[:, None] for of in ([1, 0, 1, 0], [0, 1, 0, 1]))
    cells = np.append(drawn(rng, groups, cases), drawn(rng, groups[::5], controls))
    prevalence = dict.fromkeys(range(3), 0.2)
    return cells, np.append(groups, groups[::5]), {"prevalence": prevalence}, CELLS


@pytest.mark.parametrize(
    ("design", "draws"),
    [(review_queue, 40), (amounts, 40), (units_in_several_groups, 40), (cases_and_controls, 6)],
)
def test_each_end_under_each_design(design, draws):
    rng, missed = np.random.default_rng(2), []
    for _ in range(draws):
        cells, groups, declared, truth = design(rng)
        tp, fp, fn, _ = truth.T
        true = np.ptp([tp / (tp + fn), tp / (tp + fp)], axis=1)
        found = (audited(cells, groups=groups, **options).gaps for options in (declared, {}))
        ends = np.array([[gaps["recall"], gaps["precision"]] for gaps in found])
        missed.append([ends[..., 0] > true, ends[..., 1] < true])
    with_design, ignoring_it = np.mean(missed, axis=0).max(axis=(0, 2))
    assert with_design <= tolerated(0.05, draws) < ignoring_it
