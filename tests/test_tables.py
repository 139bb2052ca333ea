import itertools
from fractions import Fraction

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st
from scipy import stats
from sklearn import metrics

import guardband as gb
from guardband import tables

COUNT = st.integers(1, 10**6)


def test_metrics_agree_with_scikit_learn():
    actual, predicted = np.random.default_rng(0).random((2, 200)) < 0.4
    table = tables.from_labels(actual, predicted)
    for name in ("precision", "recall", "accuracy", "f1"):
        assert table.metric(name) == pytest.approx(
            getattr(metrics, f"{name}_score")(actual, predicted)
        )
    assert table.normalized().total == pytest.approx(1)


def test_an_undefined_metric_is_none():
    assert (tables.Table(0, 0, 0, 5).precision, tables.Table(0, 0, 0, 5).f1) == (None, None)
    with pytest.raises(gb.InputError, match="fp"):
        tables.Table(1, -1, 0, 0)


@given(COUNT, COUNT, st.integers(0, 10**6), st.integers(0, 10**6))
def test_round_trip_through_metrics(tp, fp, fn, tn):
    table = tables.Table(tp, fp, fn, tn)
    back = tables.from_metrics(
        precision=table.precision, recall=table.recall, accuracy=table.accuracy
    )
    assert list(back) == pytest.approx(list(table.normalized()), abs=1e-8)
    rates = tables.from_rates(recall=table.recall, fpr=table.fpr, prevalence=table.prevalence)
    assert list(rates) == pytest.approx(list(table.normalized()), abs=1e-8)


def test_no_table_gives_the_lowest_accuracy():
    with pytest.raises(gb.InputError, match=r"0\.62097"):
        tables.from_metrics(precision=0.667, recall=0.9, accuracy=0.6)


@given(
    st.dictionaries(
        st.sampled_from(["precision", "recall", "accuracy", "f1", "npv"]),
        st.integers(0, 10),
        min_size=1,
    )
)
@pytest.mark.slow
def test_reported_figures_against_brute_force(tenths):
    def fits(table):
        values = {name: table.metric(name) for name in tenths}
        exact = {k: v is not None and Fraction(v).limit_denominator(99) for k, v in values.items()}
        return None not in values.values() and all(
            abs(10 * exact[k] - v) <= 0.5 for k, v in tenths.items()
        )

    cells = (c for c in itertools.product(range(13), repeat=3) if sum(c) <= 12)
    expected = tuple(filter(fits, (tables.Table(*c, 12 - sum(c)) for c in cells)))
    fit = tables.check_reported(n=12, limit=999, **{k: f"{v / 10:.1f}" for k, v in tenths.items()})
    assert (fit.tables, fit.feasible) == (expected, bool(expected))


def test_reported_figures_for_a_million_rows():
    table = tables.Table(123_456, 23_456, 34_567, 818_521)
    reported = {name: f"{table.metric(name):.6f}" for name in ("precision", "recall", "accuracy")}
    assert table in tables.check_reported(n=10**6, **reported).tables
    assert not tables.check_reported(n=10**6, precision="0.667", recall="0.90", accuracy="0.60")
    assert not tables.check_reported(n=10**6, limit=3, accuracy="0.9").complete


@pytest.mark.parametrize(
    "given",
    [
        (0.2, 0.25),
        (0.8, 0.6, 0.7),
        (0.6, 0.7, 0.8, (0.5,) * 4),
        (0.85, 0.75, 0.85, (41, 6, 11, 44)),
    ],
)
def test_formulas_and_samples_agree_with_monte_carlo(given):
    check, mean = tables.monte_carlo(*given, draws=300_000), tables.expected_accuracy(*given)
    assert abs(check.probability - tables.probability(*given)) < 4 * check.probability_error
    assert abs(check.expected_accuracy - mean) < 4 * check.expected_accuracy_error
    drawn = tables.sample(100_000, *given, seed=1)
    accuracy = drawn[:, 0] + drawn[:, 3]
    assert abs(accuracy.mean() - mean) < 4 * accuracy.std() / np.sqrt(len(drawn))


def test_samples_are_distributed_as_rejection_gives_them():
    tp, fp, fn, tn = cells = np.random.default_rng(0).dirichlet([2, 3, 4, 5], 200_000).T
    kept = cells[:, (tp >= 0.4 * (tp + fp)) & (tp >= 0.3 * (tp + fn)) & (tp + tn >= 0.55)]
    drawn = tables.sample(50_000, 0.4, 0.3, 0.55, (2, 3, 4, 5)).T
    assert min(stats.ks_2samp(a, b).pvalue for a, b in zip(kept, drawn, strict=True)) > 0.001


def test_samples_from_a_tiny_region_are_seeded():
    tp, fp, fn, tn = drawn = tables.sample(1000, 0.999, 0.999, 0.999, seed=3).T
    assert min((tp / (tp + fp)).min(), (tp / (tp + fn)).min(), (tp + tn).min()) >= 0.999 - 1e-12
    assert (drawn == tables.sample(1000, 0.999, 0.999, 0.999, seed=3).T).all()


@pytest.mark.parametrize("counts", [(40, 10, 5, 45), (8 * 10**7, 2 * 10**7, 10**7, 10**8)])
def test_a_posterior_on_precision_alone_is_a_beta_tail(counts):
    posterior = tables.Table(*counts).posterior()
    expected = stats.beta.sf(0.8, *posterior[:2])
    assert tables.probability(0.8, dirichlet=posterior) == pytest.approx(expected, rel=1e-7)
