"""How often adaptive cuts, coverage and targets for most rows fail, where the truth is known.

Each also counts the threshold that is read straight off the rows, which must fail too often.
"""

import numpy as np
import pytest
from scipy.stats import beta
from support import tolerated

import guardband as gb

pytestmark = [pytest.mark.slow, pytest.mark.filterwarnings("ignore::UserWarning")]

DELTA, DRAWS = 0.1, 200
ROWS = "recall >= 0.8 in 90% of rows"


def check(is_wrong, draws=DRAWS):
    """``is_wrong`` says whether the certificate is, and whether a broken method is."""
    rng = np.random.default_rng(0)
    rate, broken = np.mean([is_wrong(rng) for _ in range(draws)], axis=0)
    print(f"wrong in {rate:.3f} of {draws}; broken on purpose, in {broken:.3f}")
    assert 0 < rate <= tolerated(DELTA, draws) < broken


@pytest.mark.parametrize("adaptive", [False, True])
def test_coverage(adaptive):
    """The true class has a uniform share of its row, so a cut at t < 1/2 has the risk t."""

    def is_wrong(rng):
        share = np.sort(rng.random(52))
        scale = rng.uniform(0.01, 1, (52, 1)) if adaptive else 1
        scores = np.column_stack([share, 1 - share]) * scale
        cert = gb.certify_multilabel([0] * 52, scores, "coverage >= 0.9", adaptive=adaptive)
        just_over = np.array([[0.1001, 0.8999]]) / (7 if adaptive else 1)
        return not cert.predict(just_over)[0, 0], cert.naive_threshold > 0.1

    check(is_wrong)


def test_adaptive_masks_with_an_ignored_pixel():
    """As above, but most of the total is in a pixel that has no label."""
    labels = np.tile([[1, 255], [0, 0]], (52, 1, 1))

    def image(share):
        return np.array([[share, 1 - share], [0, 0]]) / 3

    def is_wrong(rng):
        scores = np.array([image(share) for share in np.sort(rng.random(52))])
        cert = gb.certify_multilabel(labels, scores, "recall >= 0.9", adaptive=True, ignore=255)
        return not cert.predict([image(0.1001)])[0, 0, 0], cert.naive_threshold > 0.1

    check(is_wrong)


@pytest.mark.parametrize("size", [1, 3], ids=["rows", "units"])
def test_recall_in_most(size):
    """Of 5k uniform scores, k may be missed. The next one has a beta distribution."""
    limit = beta.ppf(0.1, size + 1, 4 * size)
    units = None if size == 1 else np.arange(52 * size) % 52
    require = ROWS if size == 1 else ROWS.replace("rows", "units")

    def is_wrong(rng):
        scores = rng.random((52 * size, 5))
        cert = gb.certify_multilabel(scores >= 0, scores, require, units=units)
        return cert.threshold > limit, cert.naive_threshold > limit

    check(is_wrong)


def test_recall_in_most_rows_that_come_in_units():
    limit, units = beta.ppf(0.1, 2, 4), np.arange(52).repeat(6)

    def is_wrong(rng):
        scores = rng.random((52, 5))[units] + rng.random((len(units), 5)) * 1e-9
        found = (gb.certify_multilabel(scores >= 0, scores, ROWS, units=u) for u in (units, None))
        return [cert.threshold > limit for cert in found]

    check(is_wrong, 80)


def test_dice_in_most_rows():
    """A rare row has its scores reversed, so no threshold suits it. There are just too many."""
    labels = np.tile([True, True, False, False], (82, 1))

    def is_wrong(rng):
        is_hard = np.sort(rng.random(82) < 0.101)[:, None]
        scores = (labels != is_hard) + rng.random(labels.shape) / 10
        cert = gb.certify_multilabel(labels, scores, "dice >= 0.8 in 90% of rows")
        return cert.certified, cert.naive_threshold is not None

    check(is_wrong, 120)
