"""How often bounds, certificates for any loss and the monitor fail, against a known true risk."""

import numpy as np
import pytest
from scipy import stats
from support import LABELS, SCORES, tolerated

import guardband as gb

pytestmark = pytest.mark.slow

DELTA, DRAWS = 0.1, 1000
BOUNDS = ["dirichlet", "hoeffding", "bernstein", "wsr", "hoeffding_bentkus", "binomial"]
RISKS = np.linspace(0.400001, 0.000001, 21)  # the eleventh is just above 0.2


def monotone_losses(n, rng):
    """Sorted 0/1 losses whose column j has the mean RISKS[j]."""
    return (np.sort(rng.random(n))[::-1, None] < RISKS).astype(float)


@pytest.mark.parametrize("n", [100, 1000])
@pytest.mark.parametrize("bound", BOUNDS)
def test_upper_bounds_cover_the_mean(bound, n):
    losses = np.random.default_rng(n).random((n, DRAWS)) < 0.1
    missed = np.mean(gb.bounds.upper_bound(losses, DELTA, bound=bound) < 0.1)
    assert missed <= tolerated(DELTA, DRAWS) < np.mean(losses.mean(axis=0) < 0.1)


@pytest.mark.parametrize("bound", BOUNDS)
def test_rcps_on_sorted_rows(bound):
    rng, failed, naive = np.random.default_rng(0), 0, 0
    for _ in range(DRAWS):
        losses = 5 * monotone_losses(100, rng)
        cert = gb.certify_losses(
            losses, 1, method="rcps", bound=bound, max_loss=5, candidates=RISKS
        )
        failed += cert.candidate > 0.2
        naive += RISKS[np.argmax(losses.mean(axis=0) <= 1)] > 0.2
    assert failed / DRAWS <= tolerated(DELTA, DRAWS) < naive / DRAWS


def test_crc_on_sorted_rows():
    rng = np.random.default_rng(1)
    risks = [
        gb.certify_losses(monotone_losses(100, rng), 0.2, method="crc", candidates=RISKS).candidate
        for _ in range(DRAWS)
    ]
    assert 0.175 < np.mean(risks) <= 0.2


@pytest.mark.parametrize(
    "options",
    [{"fwer": fwer} for fwer in ("holm", "bonferroni", "fixed_sequence", "pilot")]
    + [{"starts": 3}, {"fwer": "pilot", "bound": "binomial"}, {"bound": "wsr"}],
    ids=str,
)
def test_learn_then_test_when_every_candidate_just_fails_one_risk(options):
    rng, failed, naive = np.random.default_rng(2), 0, 0
    for _ in range(DRAWS):
        rates = np.tile([0.200001, 0.01], 4)
        losses = {
            name: (rng.random((100, 8)) < rates[::way]) * 1.0 for name, way in (("a", 1), ("b", -1))
        }
        losses = {name: own[np.argsort(losses["a"].sum(axis=1))] for name, own in losses.items()}
        worst = np.maximum(*(own.mean(axis=0) for own in losses.values()))
        # An objective measured on the same rows may choose, but must not steer the tests.
        cert = gb.certify_losses(losses, 0.2, method="ltt", maximize=-worst, **options)
        failed, naive = failed + cert.certified, naive + (worst.min() <= 0.2)
    assert failed / DRAWS <= tolerated(DELTA, DRAWS) < naive / DRAWS


@pytest.mark.parametrize("n", [60, 100, 250, 300, 400])
@pytest.mark.parametrize("alpha", [0.05, 0.1, 0.3])
def test_the_default_seed_where_the_data_is_a_single_count(alpha, n):
    """Every count is tried, so the failure rate at a risk of α is exact."""
    counts, failed = np.arange(int(n * alpha) + 10), []
    for errors in counts:
        wrong, same = np.arange(n) < errors, np.ones(n)
        sets = np.ones((n, 1), dtype=bool), np.where(wrong, 0.0, 1.0)[:, None]
        certificates = [
            gb.certify(~wrong, same, f"precision >= {1 - alpha}"),
            gb.certify(~wrong, same, f"accuracy >= {1 - alpha}"),
            gb.certify_losses(wrong * 1.0, alpha, method="rcps"),
            gb.certify_losses(wrong * 1.0, alpha, method="rcps", bound="wsr"),
            gb.certify_losses(wrong * 0.5, alpha / 2, method="ltt"),
            gb.certify_losses(wrong, alpha, method="ltt", fwer="pilot"),
        ]
        recall = gb.certify_multilabel(*sets, f"recall >= {1 - alpha}")
        failed.append([*(cert.certified for cert in certificates), (recall.threshold or 0) > 0])
    assert 0 < (stats.binom.pmf(counts, n, alpha) @ failed).max() <= DELTA


def test_the_callers_p_values_for_an_unbounded_loss():
    rng, failed = np.random.default_rng(3), 0
    for _ in range(DRAWS):
        p = stats.norm.cdf(10 * (rng.normal(5, 1, (100, 8)).mean(axis=0) - 5))
        failed += gb.certify_losses(None, 5, method="ltt", p_values=p).certified
    assert 0.05 < failed / DRAWS <= tolerated(DELTA, DRAWS)


@pytest.mark.filterwarnings("ignore:This batch looks sorted")
@pytest.mark.parametrize("order", ["time", "sorted", "sorted and declared"])
def test_false_alarms_with_the_risk_exactly_at_target(order):
    cert, rng = gb.certify(LABELS, SCORES, "precision >= 0.9"), np.random.default_rng(4)
    alarms, naive = 0, 0
    for _ in range(400):
        monitor, labels = gb.Monitor(cert), rng.random((10, 1000)) < 0.9
        for batch in labels if order == "time" else np.sort(labels):
            monitor.update(batch, np.ones(1000), ordered=order != "sorted and declared")
        alarms += monitor.alarm
        # A fixed-sample test, looked at after every row.
        seen = np.arange(1, labels.size + 1)
        naive += (np.cumsum(~labels) > 0.1 * seen + 1.65 * np.sqrt(0.09 * seen))[50:].any()
    assert alarms / 400 <= tolerated(0.05, 400) < naive / 400


@pytest.mark.parametrize("way", [1, -1])
@pytest.mark.parametrize("bound", ["dirichlet", "wsr"])
@pytest.mark.parametrize(
    "options", [{"method": "rcps"}, {"method": "ltt", "fwer": "pilot"}], ids=str
)
@pytest.mark.parametrize("shape", [(2, 8), (0.05, 0.2)])
def test_sorted_continuous_losses_whose_mean_is_just_too_high(shape, options, bound, way):
    rng, failed, naive = np.random.default_rng(5), 0, 0
    for _ in range(DRAWS):
        losses = np.sort(rng.beta(*shape, 200))[::way]
        failed += gb.certify_losses(losses, 0.199999, bound=bound, **options).certified
        naive += losses.mean() <= 0.199999
    assert 0 < failed / DRAWS <= tolerated(DELTA, DRAWS) < naive / DRAWS


@pytest.mark.parametrize("n", [1, 2, 5, 12, 30, 64])
@pytest.mark.parametrize("middle", [0.05, 0.3, 0.5, 0.9])
def test_the_dirichlet_test_on_three_values_by_exact_enumeration(middle, n):
    """Every sample of the losses 0, middle and 1 is tried, at every level and for many mixes."""
    samples = np.array([(n - a - b, a, b) for a in range(n + 1) for b in range(n + 1 - a)])
    losses = np.transpose([np.repeat([0, middle, 1], counts) for counts in samples])
    for alpha in (0.1, 0.4):
        p = gb.bounds.p_value(losses, alpha, bound="dirichlet")
        order = np.argsort(p)
        most = min(alpha / middle, (1 - alpha) / (1 - middle))
        for share in np.linspace(0, 0.999 * most, 12):
            top = alpha - middle * share  # so that the mean is exactly α
            chances = stats.multinomial.pmf(samples, n, [1 - share - top, share, top])
            assert (np.cumsum(chances[order]) <= p[order] * (1 + 1e-6) + 1e-12).all()


def test_false_alarms_over_several_promises_each_exactly_at_target():
    """At this rate each promise alone would alarm in about a tenth of runs."""
    groups, rate = np.arange(4000) % 20, 0.3
    cert = gb.certify(np.ones(4000), np.ones(4000), "precision >= 0.9", groups=groups)
    rng, alarms = np.random.default_rng(6), 0
    for _ in range(200):
        monitor = gb.Monitor(cert, false_alarm=rate)
        alarms += monitor.update(rng.random(4000) < 0.9, np.ones(4000), groups=groups, ordered=True)
    assert 0 < alarms / 200 <= tolerated(rate, 200)
