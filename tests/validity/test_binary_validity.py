"""How often a promise about one score a row fails, on populations whose true risk is known."""

from dataclasses import dataclass

import numpy as np
import pytest
from support import tolerated

import guardband as gb

pytestmark = pytest.mark.slow

DELTA, DRAWS, ABOVE = 0.1, 600, 0.2 + 1e-6


@dataclass
class Pieces:
    """A row's place U is uniform, and its chance of being negative is constant on each piece."""

    pieces: list
    tied: bool = False
    mirrored: bool = False  # swaps the classes and negates the scores

    def __post_init__(self):
        self.rates, widths = np.array(self.pieces, dtype=float).T
        self.edges = np.append(0, np.cumsum(widths) / widths.sum())

    def draw(self, n, rng):
        """Rows sorted by label and then by score, as a file might be."""
        u = rng.random(n)
        piece = np.searchsorted(self.edges, u) - 1
        labels, scores = rng.random(n) >= self.rates[piece], -(piece if self.tied else u)
        order = np.lexsort((scores, labels))
        return (~labels[order], -scores[order]) if self.mirrored else (labels[order], scores[order])

    def table(self, threshold):
        top = threshold if self.mirrored else -threshold
        if self.tied:
            pieces = np.ceil(top) if self.mirrored else np.floor(top) + 1
            top = self.edges[int(np.clip(pieces, 0, len(self.rates)))]
        top = float(np.clip(top, 0, 1))
        negatives = np.append(0, np.cumsum(self.rates * np.diff(self.edges)))
        fp = np.interp(top, self.edges, negatives)
        cells = np.maximum([top - fp, fp, 1 - top - negatives[-1] + fp, negatives[-1] - fp], 0)
        return gb.tables.Table(*cells[:: -1 if self.mirrored else 1])

    def misses(self, threshold, requirements):
        if threshold is None:
            return False
        table = self.table(threshold)
        for each in requirements:
            value, sign = table.metric(each.metric), 1 if each.direction == ">=" else -1
            if value is not None and sign * (value - each.target) < -1e-12:
                return True
        return False

    def any_certified_misses(self, cert):
        points = zip(cert.curve.x, cert.curve.certified, strict=True)
        thresholds = [cert.threshold, *(x for x, certified in points if certified)]
        return any(self.misses(threshold, cert.requirements) for threshold in thresholds)


HARD = {
    "flat": [(ABOVE, 1)],
    "good, then flat": [(0, 0.24), (1, 0.06), (ABOVE, 0.7)],
    "zigzag": [(0, 0.8), (1, ABOVE)] * 30,
    "slow crossing": [(rate, 1) for rate in np.linspace(0.1, 0.4, 15)],
    "cliff": [(0, 0.8), (1, ABOVE), (1, 0.01)],
}
SLOPE = Pieces([(rate, 1) for rate in np.linspace(0.02, 0.98, 25)])
RANDOM = Pieces([(0.5, 1)])


def simulate(population, n, require, draws=DRAWS, **options):
    """The shares of draws that fail, in which the naive threshold fails, and that certify."""
    rng, counts, methods = np.random.default_rng(n), np.zeros(3), set()
    for _ in range(draws):
        cert = gb.certify(*population.draw(n, rng), require, **options)
        naive = population.misses(cert.naive_threshold, cert.requirements)
        counts += population.any_certified_misses(cert), naive, cert.certified
        methods.add(cert.method)
    return (*(counts / draws), methods)


@pytest.mark.parametrize("n", [60, 200, 1500])
@pytest.mark.parametrize("tied", [False, True])
@pytest.mark.parametrize("name", HARD)
def test_precision_on_hard_populations(name, tied, n):
    failed, *_ = simulate(Pieces(HARD[name], tied), n, "precision >= 0.8")
    assert failed <= tolerated(DELTA, DRAWS)


@pytest.mark.parametrize(("tied", "n"), [(False, 200), (True, 400)])
@pytest.mark.parametrize("name", HARD)
def test_npv_on_hard_populations(name, tied, n):
    failed, *_ = simulate(Pieces(HARD[name], tied, mirrored=True), n, "npv >= 0.8")
    assert failed <= tolerated(DELTA, DRAWS)


def test_the_probed_sequence_where_every_score_just_misses():
    failed, naive, _, methods = simulate(
        Pieces([(ABOVE, 1)] * 5, True), 400, "precision >= 0.8", 2000
    )
    assert "probed_sequence" in methods
    assert 0.03 < failed <= tolerated(DELTA, 2000) < naive


@pytest.mark.parametrize(
    ("require", "options"),
    [
        ("precision >= 0.8", {}),
        ("recall >= 0.9", {}),
        ("specificity >= 0.9", {}),
        ("fpr <= 0.1", {}),
        ("npv >= 0.8", {}),
        ("flagged <= 0.2", {}),
        ("flagged >= 0.2", {}),
        ("accuracy >= 0.65", {"maximize": "recall"}),
        ("f1 >= 0.65", {"maximize": "precision"}),
        ("tp/(tp+fp+fn) >= 0.5", {"maximize": "precision"}),
        (["precision >= 0.7", "recall >= 0.5"], {}),
        (["precision >= 0.7", "recall >= 0.4"], {}),
        (["recall >= 0.6", "precision >= 0.65"], {}),
        (["npv >= 0.7", "fpr <= 0.5"], {}),
        (["recall >= 0.6", "fpr <= 0.4"], {}),
        ("fn/(tp+fp+fn+tn) <= 0.05", {}),
        ("fp/(tp+fp+fn) <= 0.1", {}),
        (["recall >= 0.9", "fn/(tp+fp+fn+tn) <= 0.05", "flagged >= 0.69"], {}),
        (["f1 >= 0.6", "precision >= 0.7"], {"maximize": "recall"}),
        ("precision >= 0.8", {"thresholds": np.linspace(-1, 0, 21)}),
        ("precision >= 0.8", {"thresholds": np.linspace(-1, 0, 21), "fwer": "bonferroni"}),
        ("precision >= 0.8", {"thresholds": np.linspace(-0.2, -1, 81), "fwer": "fixed_sequence"}),
        ("precision >= 0.8", {"thresholds": np.linspace(-0.1, -1, 91), "starts": 4}),
        ("recall >= 0.8", {"thresholds": np.linspace(-1, 0, 21), "bound": "hoeffding_bentkus"}),
    ],
    ids=str,
)
def test_each_metric_and_route_holds_where_the_naive_threshold_does_not(require, options):
    failed, naive, certified, _ = simulate(SLOPE, 500, require, **options)
    assert failed <= tolerated(DELTA, DRAWS) < naive
    assert certified > 0.5


@pytest.mark.parametrize("n", [100, 600])
@pytest.mark.parametrize(
    "require",
    [
        "precision >= 0.500001",
        "npv >= 0.500001",
        "accuracy >= 0.500001",
        "f1 >= 0.666667",
        "recall >= 0.8",
        "fpr <= 0.2",
    ],
)
def test_a_random_classifier(require, n):
    failed, naive, *_ = simulate(RANDOM, n, require)
    assert failed <= tolerated(DELTA, DRAWS) < naive


def test_every_score_on_millions_of_rows():
    rng, failed, naive = np.random.default_rng(0), 0, 0
    for _ in range(30):
        u = rng.random(2_100_000, dtype=np.float32)
        cert = gb.certify(rng.random(len(u)) < 1 - u, -u, "accuracy >= 0.7", maximize="recall")
        assert cert.method == "every_score"
        # Flagging U ≤ u has an accuracy of 1/2 + u − u².
        failed += 0.5 - cert.threshold - cert.threshold**2 < 0.7
        naive += 0.5 - cert.naive_threshold - cert.naive_threshold**2 < 0.7
    assert failed / 30 <= DELTA < naive / 30


def test_groups_hold_all_at_once():
    rng, failed, naive = np.random.default_rng(1), 0, 0
    for _ in range(DRAWS):
        labels, scores = SLOPE.draw(800, rng)
        cert = gb.certify(labels, scores, "recall >= 0.8", groups=rng.integers(4, size=800))
        failed += any(SLOPE.misses(t, cert.requirements) for t in cert.thresholds.values())
        naive += any(SLOPE.misses(part.naive_threshold, cert.requirements) for part in cert.parts)
    assert 0.03 < failed / DRAWS <= tolerated(DELTA, DRAWS) < naive / DRAWS


@pytest.mark.parametrize(
    "require", [["precision >= 0.85", "npv >= 0.85"], ["fpr <= 0.1", "recall >= 0.9"]], ids=str
)
def test_both_sides_of_triage_hold_together(require):
    rng, failed, naive, certified = np.random.default_rng(2), 0, 0, 0
    for _ in range(DRAWS):
        cert = gb.certify_triage(*SLOPE.draw(1000, rng), require)
        failed += any(SLOPE.misses(side.threshold, side.requirements) for side in cert.parts)
        naive += any(SLOPE.misses(side.naive_threshold, side.requirements) for side in cert.parts)
        certified += cert.certified
    assert failed / DRAWS <= tolerated(DELTA, DRAWS) < naive / DRAWS
    assert certified > DRAWS / 2


def test_accuracy_among_accepted_answers():
    """Confidence is uniform on (0.5, 1) and calibrated, so accuracy above t is (1 + t)/2."""
    rng, failed, naive = np.random.default_rng(3), 0, 0
    for _ in range(DRAWS):
        top = np.sort(rng.uniform(0.5, 1, 500))
        labels = np.where(rng.random(500) < top, "a", "b")
        scores = np.column_stack([top, 1 - top, 0 * top])
        cert = gb.certify_selective(labels, scores, "accuracy >= 0.9", classes=["a", "b", "c"])
        failed += cert.certified and cert.threshold < 0.8
        naive += cert.naive_threshold < 0.8
    assert 0 < failed / DRAWS <= tolerated(DELTA, DRAWS) < naive / DRAWS


@pytest.mark.parametrize("mirrored", [False, True])
@pytest.mark.parametrize(("tied", "n"), [(False, 40), (False, 300), (True, 40), (True, 300)])
@pytest.mark.parametrize("floor", [0.5, 0.8])
@pytest.mark.parametrize("name", HARD)
def test_a_sequence_from_a_floor_on_hard_populations(name, floor, tied, n, mirrored):
    metrics = ("npv", "specificity") if mirrored else ("precision", "recall")
    require = [f"{metrics[0]} >= 0.8", f"{metrics[1]} >= {floor}"]
    failed, *_, methods = simulate(Pieces(HARD[name], tied, mirrored), n, require, 300)
    assert methods == {"floor_sequence+order_statistics"}
    assert failed <= tolerated(DELTA, 300)


@pytest.mark.parametrize(
    ("pieces", "require"),
    [
        # One tie holds the last fifth of the positives, and the negatives that tip precision.
        (
            [(0, 0.8), (0.250002 / 0.450003, 0.450003), (1, 1)],
            ["precision >= 0.8", "recall >= 0.8"],
        ),
        ([(0, 0.8), (1, ABOVE), (0, ABOVE), (1, 0.8)], ["fpr <= 0.2", "recall >= 0.8"]),
        ([(0, 0.8), (1, 5 * ABOVE), (0, ABOVE), (1, 4)], ["fpr <= 0.2", "recall >= 0.8"]),
    ],
    ids=str,
)
def test_opposing_requirements_where_either_test_alone_can_err(pieces, require):
    """Every threshold is bad. With all of δ for each, false certificates would nearly double."""
    population, rng, draws = Pieces(pieces, tied=True), np.random.default_rng(7), 2000
    failed, unsplit = 0, 0
    for _ in range(draws):
        rows = population.draw(1000, rng)
        cert = gb.certify(*rows, require)
        assert not cert.certified or population.misses(cert.threshold, cert.requirements)
        failed += cert.certified
        unsplit += gb.certify(*rows, require, confidence=0.8).certified
    assert 0.04 < failed / draws <= tolerated(DELTA, draws) < unsplit / draws
