"""How often a promise about sets fails, on rows from a finite population, sorted by difficulty."""

import numpy as np
import pytest
from support import tolerated

import guardband as gb

pytestmark = pytest.mark.slow

DELTA, DRAWS, ROWS = 0.1, 400, 3000

_rng = np.random.default_rng(0)
LABELS = _rng.random((ROWS, 5)) < 0.35
# A row's labels are hard or easy together, so labels are not independent.
SCORES = _rng.normal(size=LABELS.shape) + LABELS * np.linspace(4, 0.5, ROWS)[:, None]


def true_value(metric, threshold, average="row", empty="skip", columns=slice(None)):
    labels, chosen = LABELS[:, columns], SCORES[:, columns] >= threshold
    tp, true, predicted = (each.sum(axis=1) for each in (labels & chosen, labels, chosen))
    below = {
        "recall": true,
        "precision": predicted,
        "f1": (true + predicted) / 2,
        "iou": true + predicted - tp,
    }[metric]
    if average != "row":
        return tp.sum() / below.sum() if below.sum() else 1
    values = list(tp[below > 0] / below[below > 0])
    if empty != "skip":
        values += [float(empty == "perfect")] * int((below == 0).sum())
    return np.mean(values) if values else 1


def certificates(n, require, **options):
    rng = np.random.default_rng(n)
    for _ in range(DRAWS):
        drawn = np.sort(rng.integers(ROWS, size=n))
        yield gb.certify_multilabel(LABELS[drawn], SCORES[drawn], require, **options)


def misses(cert, field, average="row", empty="skip"):
    parts = [(part, [part.name]) for part in cert.parts] or [(cert, slice(None))]
    return any(
        true_value(each.metric, getattr(part, field), average, empty, columns) < each.target
        for part, columns in parts
        if getattr(part, field) is not None
        for each in part.requirements
    )


def check(n, require, **options):
    how = {key: options[key] for key in ("average", "empty") if key in options}
    outcomes = [
        (misses(cert, "threshold", **how), misses(cert, "naive_threshold", **how), cert.certified)
        for cert in certificates(n, require, **options)
    ]
    failed, naive, certified = np.mean(outcomes, axis=0)
    assert failed <= tolerated(DELTA, DRAWS) < naive
    assert certified > 0.25


@pytest.mark.parametrize("n", [100, 600])
@pytest.mark.parametrize("average", ["row", "pooled"])
@pytest.mark.parametrize(
    "bound", ["dirichlet", "wsr", "hoeffding", "bernstein", "hoeffding_bentkus"]
)
def test_recall_by_rcps(bound, average, n):
    check(n, "recall >= 0.6", bound=bound, average=average)


@pytest.mark.parametrize(
    ("n", "require", "options"),
    [
        (100, "recall >= 0.7", {"empty": "perfect"}),
        (100, "recall >= 0.6", {"empty": "zero"}),
        (100, "recall >= 0.7", {"average": "label"}),
        (100, "recall >= 0.6", {"average": "label", "bound": "wsr"}),
        (100, "recall >= 0.8", {"thresholds": np.linspace(-2, 3, 101)}),
        (100, "recall >= 0.8", {"method": "ltt"}),
        (100, "precision >= 0.7", {}),
        (400, "precision >= 0.8", {}),
        (400, "precision >= 0.8", {"bound": "wsr"}),
        (400, "precision >= 0.8", {"bound": "hoeffding_bentkus"}),
        (400, "precision >= 0.7", {"bound": "hoeffding"}),
        (400, "precision >= 0.7", {"bound": "bernstein"}),
        (400, "precision >= 0.8", {"empty": "perfect"}),
        (400, "precision >= 0.5", {"empty": "zero"}),
        (400, "precision >= 0.7", {"average": "pooled"}),
        (400, "precision >= 0.7", {"average": "label"}),
        (400, "precision >= 0.8", {"thresholds": np.linspace(0, 3, 13)}),
        (400, ["precision >= 0.6", "recall >= 0.6"], {}),
        (400, "f1 >= 0.6", {"maximize": "precision"}),
        (400, "f1 >= 0.6", {"maximize": "precision", "average": "pooled"}),
        (400, "iou >= 0.5", {"maximize": "recall"}),
    ],
    ids=lambda value: str(value)[:40],
)
def test_each_average_and_route(n, require, options):
    check(n, require, **options)


@pytest.mark.parametrize("n", [100, 600])
@pytest.mark.parametrize("average", ["row", "pooled", "label"])
def test_the_mean_risk_of_crc_is_just_under_alpha(average, n):
    risks = []
    for cert in certificates(n, "recall >= 0.8", method="crc", average=average):
        rule, columns = (cert.parts[0], [0]) if cert.parts else (cert, slice(None))
        risks.append(1 - true_value("recall", rule.threshold, average, columns=columns))
    error = 3 * np.std(risks) / np.sqrt(DRAWS)
    assert 0.2 - 4 / n - error <= np.mean(risks) <= 0.2 + error


def test_prediction_sets_for_one_class_a_row():
    """The true class's score is uniform, so a threshold's risk is the threshold."""
    rng, failed, naive = np.random.default_rng(1), 0, 0
    for _ in range(DRAWS):
        cert = gb.certify_multilabel(
            rng.integers(3, size=100), rng.random((100, 3)), "recall >= 0.8"
        )
        failed, naive = failed + (cert.threshold > 0.2), naive + (cert.naive_threshold > 0.2)
    assert cert.settings["bound"] == "binomial"
    assert 0.03 < failed / DRAWS <= tolerated(DELTA, DRAWS) < naive / DRAWS


def test_pooling_where_the_misses_lie_in_rare_rows_as_large_as_the_cap():
    """One row in 60 has 20 labels, all scored 0. The others have one, scored 1.

    So recall above 0 is 59/79, just under the target, and a third of samples hold no large row.
    """
    rng, failed, fooled = np.random.default_rng(2), 0, 0
    for _ in range(DRAWS):
        large = np.sort(rng.random(60) < 1 / 60)[:, None]
        labels, scores = np.arange(50) < np.where(large, 20, 1), np.tile(~large, 50) * 1.0
        for cap in {20, labels.sum(axis=1).max()}:
            cert = gb.certify_multilabel(
                labels, scores, "recall >= 0.75", average="pooled", cap=cap
            )
            wrong = cert.certified and cert.threshold > 0
            failed, fooled = failed + (wrong and cap == 20), fooled + (wrong and cap < 20)
    assert failed / DRAWS <= tolerated(DELTA, DRAWS) < fooled / DRAWS


@pytest.mark.parametrize("form", ["ragged", "ignored"])
@pytest.mark.parametrize(
    ("require", "options"),
    [
        ("recall >= 0.7", {}),
        ("recall >= 0.7", {"average": "pooled", "cap": 5}),
        ("precision >= 0.7", {}),
    ],
    ids=str,
)
def test_rows_of_different_sizes(require, options, form):
    """The hard rows are the short ones. What lies past a row's end would flatter the model."""
    inside = np.arange(5) < np.linspace(5.9, 1, ROWS).astype(int)[:, None]
    labels, scores = LABELS & inside, np.where(inside, SCORES, -np.inf)
    goal, rng, outcomes = gb.Requirement.parse(require), np.random.default_rng(3), []

    def missed(threshold):
        if threshold is None:
            return False
        chosen = scores >= threshold
        among = (labels if goal.metric == "recall" else chosen).sum(axis=1)
        hits, among = (labels & chosen).sum(axis=1)[among > 0], among[among > 0]
        return (hits.sum() / among.sum() if options else np.mean(hits / among)) < goal.target

    for _ in range(DRAWS):
        drawn = np.sort(rng.integers(ROWS, size=200))
        if form == "ragged":
            rows = ([each[row, inside[row]] for row in drawn] for each in (labels, scores))
            cert = gb.certify_multilabel(*rows, require, **options)
        else:
            rows = np.where(inside, labels, 255)[drawn], np.where(inside, scores, 9)[drawn]
            cert = gb.certify_multilabel(*rows, require, ignore=255, **options)
        outcomes.append((missed(cert.threshold), missed(cert.naive_threshold), cert.certified))
    failed, naive, certified = np.mean(outcomes, axis=0)
    assert failed <= tolerated(DELTA, DRAWS) < naive
    assert certified > 0.5


@pytest.mark.parametrize("bound", ["dirichlet", "wsr"])
@pytest.mark.parametrize("n", [40, 120])
def test_sets_where_every_threshold_just_fails(n, bound):
    """Labels are coin flips, so mean precision is 1/2 at any threshold."""
    rng, failed, naive, draws = np.random.default_rng(4), 0, 0, 1000
    for _ in range(draws):
        labels, scores = rng.random((n, 2)) < 0.5, rng.random((n, 2))
        order = np.argsort(labels.sum(axis=1))
        cert = gb.certify_multilabel(
            labels[order], scores[order], "precision >= 0.500001", bound=bound
        )
        failed, naive = failed + cert.certified, naive + (cert.naive_threshold is not None)
    assert 0 < failed / draws <= tolerated(DELTA, draws) < naive / draws
