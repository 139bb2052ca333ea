"""The Dirichlet test against answers found in other ways."""

import numpy as np
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st
from scipy import stats
from support import binormal

import guardband as gb
from guardband._stats import dirichlet
from guardband._stats.gamma_sum import GammaSum


def p_value(values, limit):
    """For values of at most ``limit``, by shifting them into losses."""
    alpha = -min(values)
    losses = np.add(values, alpha)
    return gb.bounds.p_value(losses, alpha, bound="dirichlet", max_loss=limit + alpha)


def race(values, limit):
    """The chance that the negative values' chain of exponential clocks ends before the other."""
    up, down = [limit, *(x for x in values if x > 0)], [-x for x in values if x < 0]
    wins = [0.0] * len(down)  # from each negative clock on, once no positive one is left
    for positive in up:
        later = 1.0
        for j in reversed(range(len(down))):
            first = positive / (positive + down[j])
            later = wins[j] = first * later + (1 - first) * wins[j]
    return wins[0]


@pytest.mark.parametrize(
    ("values", "limit", "expected"),
    [
        ([0.9] * 5 + [-0.1] * 95, 0.9, 0.0575768864870),
        ([-1, -2, 0.5], 3, 0.526666666667),
        ([-0.1] * 60 + [0.15] * 6 + [0.4] * 2, 0.9, 0.017154963149),
        ([-0.2] * 300 + [0.8] * 10 + [16], 16, 0.167941948256),
    ],
)
def test_known_values(values, limit, expected):
    assert p_value(values, limit) == pytest.approx(expected, abs=1e-12)
    assert race(values, limit) == pytest.approx(expected, abs=1e-12)


@settings(max_examples=400)
@given(
    st.lists(st.tuples(st.floats(0, 1), st.integers(1, 60)), min_size=1, max_size=6),
    st.floats(1e-4, 1 - 1e-4),
)
def test_it_agrees_with_the_exact_race(pairs, alpha):
    losses = np.repeat(*zip(*pairs, strict=True))
    expected = race(losses - alpha, 1 - alpha) if losses.min() < alpha else 1
    found = gb.bounds.p_value(losses, alpha, bound="dirichlet")
    assert found == pytest.approx(expected, rel=1e-6, abs=1e-290)


@pytest.mark.parametrize("alpha", [0.08, 0.1, 0.104, 0.11, 0.15])
def test_many_distinct_losses_agree_with_the_race(alpha):
    losses = np.random.default_rng(0).beta(1, 9, 1500)
    found = gb.bounds.p_value(losses, alpha, bound="dirichlet")
    assert found == pytest.approx(race((losses - alpha).tolist(), 1 - alpha), rel=1e-6, abs=0)


@pytest.mark.parametrize("n", [1, 30, 2302, 10**6, 10**9])
@pytest.mark.parametrize("alpha", [1e-9, 1e-6, 1e-3, 0.1, 0.5, 0.99])
def test_the_integral_is_the_binomial_test_on_two_values(alpha, n):
    """No array holds so many rows, and two values skip the integral, so it is called itself."""
    for errors in {
        min(stats.binom.ppf(q, n, alpha), n - 1) for q in (1e-30, 1e-4, 0.1, 0.6, 0.999)
    }:
        values, counts = np.array([-alpha, 1 - alpha]), np.array([n - errors, errors])
        expected = pytest.approx(stats.binom.cdf(errors, n, alpha), rel=1e-6, abs=0)
        assert dirichlet.by_integral(values, counts, 1 - alpha) == expected
        assert dirichlet.p_value(values, counts, 1 - alpha) == expected


@pytest.mark.parametrize(("errors", "n"), [(0, 1), (0, 500), (10, 100), (99, 100), (7, 7)])
@pytest.mark.parametrize("delta", [1e-9, 0.1, 0.9])
def test_its_bound_is_clopper_pearson_on_two_values(errors, n, delta):
    expected = stats.beta.isf(delta, errors + 1, n - errors) if errors < n else 1
    found = gb.bounds.upper_bound(np.arange(n) < errors, delta, bound="dirichlet")
    assert found == pytest.approx(expected, rel=1e-9)


def test_its_bound_is_a_quantile_of_the_randomly_weighted_mean():
    rng = np.random.default_rng(0)
    losses = rng.beta(1, 5, 20)
    means = rng.dirichlet(np.ones(21), 200_000) @ np.append(losses, 1)
    found = gb.bounds.upper_bound(losses, 0.1, bound="dirichlet")
    assert found == pytest.approx(np.quantile(means, 0.9), abs=1e-3)


@settings(max_examples=150)
@given(
    st.lists(
        st.tuples(st.floats(1e-3, 1), st.booleans(), st.integers(1, 3)), min_size=1, max_size=40
    ),
    st.sampled_from([1, 3, 1000]),
    st.sampled_from([0.2, 0.9, 0.999999]),
)
def test_a_weighted_interval_ends_where_the_race_has_its_level(kinds, cap, confidence):
    weights, labels, counts = zip(*kinds, strict=True)
    weights, labels = np.repeat(weights, counts), np.repeat(labels, counts)
    scores = np.arange(len(labels)) + 1.0
    found = gb.audit(labels, scores, 0.5, weights=weights, cap=cap, confidence=confidence)
    low, high = found.intervals["precision"]
    for hits, bound in ((labels, high), (~labels, 1 - low)):
        for share, is_inside in ((bound - 1e-8, True), (bound + 1e-8, False)):
            if 0 < share < 1 and not hits.all():
                p = race((weights * (hits - share)).tolist(), cap * (1 - share))
                assert (p > (1 - confidence) / 2) == is_inside


@pytest.mark.parametrize("count", [1, 3])
def test_a_path_is_kept_only_for_values_that_it_suits(count):
    rng = np.random.default_rng(0)
    losses, test = rng.beta(1, 5, 60), GammaSum(np.append(np.full(60, count), 1.0))
    for alpha in [0.2, 0.201, 0.21, 0.9, 0.05, 0.17, 0.3, *rng.uniform(0.1, 0.4, 30)]:
        expected = race((np.repeat(losses, count) - alpha).tolist(), 1 - alpha)
        assert test.tail(np.append(losses, 1) - alpha) == pytest.approx(expected, rel=1e-7, abs=0)


@given(st.integers(0, 999), st.sampled_from(["row", "pooled"]))
@pytest.mark.slow
def test_the_default_recall_threshold_ignores_the_seed_and_the_order_of_rows(seed, average):
    labels, scores = binormal((80, 5), seed)
    order = np.random.default_rng(seed).permutation(80)
    cert = gb.certify_multilabel(labels, scores, "recall >= 0.8", average=average)
    again = gb.certify_multilabel(
        labels[order], scores[order], "recall >= 0.8", average=average, seed=seed
    )
    assert (cert.settings["bound"], cert.threshold) == ("dirichlet", again.threshold)
    assert "seed" not in str(cert)


def test_it_is_the_default_for_losses():
    losses = np.random.default_rng(0).beta(1, 9, 300)
    cert = gb.certify_losses(losses, 0.115, method="ltt")
    assert cert.settings["bound"] == "dirichlet"
    assert cert.p_value == pytest.approx(race((losses - 0.115).tolist(), 0.885), rel=1e-6)


@pytest.mark.parametrize("alpha", [1e-40, 1e-160, 1e-310])
def test_an_absurdly_small_alpha_just_fails(alpha):
    assert gb.bounds.p_value([0, 0.5], alpha, bound="dirichlet") == 1
