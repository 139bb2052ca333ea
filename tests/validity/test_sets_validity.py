"""How often a promise about sets fails, on rows from a finite population, sorted by difficulty."""

import numpy as np
import pytest
from support import tolerated

import guardband as gb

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
@pytest.mark.parametrize("bound", ["wsr", "hoeffding", "bernstein", "hoeffding_bentkus"])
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
