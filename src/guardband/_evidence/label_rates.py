"""Whether the rows that have a label are plainly not spread as the design says."""

import numpy as np
import scipy  # loads scipy.special on first use

from guardband._core.types import Array, Bools, Floats
from guardband._evidence.rates import Rates

# Twice a log-likelihood ratio. With blanks at random, the best of all splits passes it about once
# in 250 files. Among several groups, each needs more.
_CRITICAL_DEVIANCE = 16.0
_LEAST_RATIO = 1.05
_CRITICAL_CHI_SQUARED = 40.0  # which one with 10 degrees of freedom passes once in 60,000 files
_SHARES_KEPT = np.geomspace(1e-5, 1, 400)


def depends_on_score(scores: Floats, labelled: Bools, plain: float) -> bool:
    """Whether the share with a label plainly differs on the two sides of some score."""
    order = np.argsort(scores, kind="stable")
    scores, labelled = scores[order], labelled[order]
    below = np.flatnonzero(scores[1:] > scores[:-1]) + 1  # the rows under each split
    if not len(below):
        return False
    rows, have = len(scores), labelled.cumsum()
    lower = (have[below - 1], below)
    upper = (have[-1] - have[below - 1], rows - below)
    gains = 2 * (
        _log_likelihood(*lower) + _log_likelihood(*upper) - _log_likelihood(have[-1], rows)
    )
    best = int(gains.argmax())
    least, most = sorted(side[0][best] / side[1][best] for side in (lower, upper))
    return bool(gains[best] >= plain and most >= _LEAST_RATIO * least)


def misfit(rates: Rates, scores: Floats, labelled: Bools, parts: int) -> bool:
    """Whether the labels plainly do not fit rates that are the same for both classes."""
    bands, have, declared = rates.bands(scores), [], []
    plain = _CRITICAL_DEVIANCE + 2 * np.log(parts * len(rates.positives))
    for band, rate in enumerate(rates.positives):
        own = labelled[bands == band]
        if depends_on_score(scores[bands == band], own, plain):
            return True
        # A sampled band with no blank may simply have had its other rows removed.
        if rate and len(own) and (rate == 1 or not own.all()):
            have.append(own.sum())
            declared.append(rate * len(own))
    if not sum(have):
        return False
    should = np.array(declared) * sum(have) / sum(declared)  # only the ratios matter
    surprise = 2 * scipy.special.kl_div(have, should).sum()
    ratios = have / should
    return bool(surprise > plain and ratios.max() > 1.25 * ratios.min())


def misfit_to_chances(chances: Floats, scores: Floats, labelled: Bools) -> bool:
    """Whether the labels plainly do not follow the chances, among like scores or like chances.

    Some may be missing at random besides, and the rows that were not picked may have been removed.
    """
    orders = [np.argsort(key, kind="stable") for key in (scores, chances)]

    def is_plain(expected: Floats) -> bool:
        expected = expected * labelled.sum() / (expected.sum() or 1)
        for order in orders:
            tenths = np.arange(len(order)) * 10 // len(order)
            have, should = (np.bincount(tenths, each[order]) for each in (labelled, expected))
            variance = np.bincount(tenths, np.abs(expected * (1 - expected))[order])
            allowed = variance + (0.02 * should) ** 2 + 1
            if ((have - should) ** 2 / allowed).sum() > _CRITICAL_CHI_SQUARED:
                return True
        return False

    return is_plain(chances) and (labelled.mean() < 0.8 or is_plain(np.ones(len(chances))))


def misfit_by_class(rates: Rates | None, scores: Floats, labelled: Bools, positive: Bools) -> bool:
    """Whether the labels plainly do not fit rates by class, or with None, any such rates.

    Among rows of like scores, each labelled row of a class stands for 1/rate − 1 blank ones.
    """
    bands = np.zeros(len(scores), dtype=np.intp) if rates is None else rates.bands(scores)
    for band in np.unique(bands[~labelled]).tolist():
        if rates is None:
            tried = np.geomspace(1e-5, 1, 120)
            of_positives, of_negatives = (grid.ravel() for grid in np.meshgrid(tried, tried))
        else:  # some labels may be missing at random besides
            declared = np.array([rates.positives[band], rates.negatives[band]])
            if not declared.all():
                continue
            of_positives, of_negatives = np.outer(declared / declared.max(), _SHARES_KEPT)
        inside = bands == band
        # Bins of the labelled rows, so that they are fine where the classes change.
        known = np.sort(scores[inside & labelled])
        edges = np.unique(known[np.arange(1, 10) * len(known) // 10]) if len(known) else known
        bins = np.searchsorted(edges, scores[inside])
        positives, negatives, blanks = (
            np.bincount(bins, rows[inside])
            for rows in (labelled & positive, labelled & ~positive, ~labelled)
        )
        a, b = 1 / of_positives[:, None] - 1, 1 / of_negatives[:, None] - 1
        expected = a * positives + b * negatives
        # The counts are about Poisson. A tenth is allowed on top, so that slight misfits pass.
        variance = blanks + a**2 * positives + b**2 * negatives + (0.1 * blanks) ** 2 + 1
        if ((blanks - expected) ** 2 / variance).sum(axis=1).min() > _CRITICAL_CHI_SQUARED:
            return True
    return False


def described(scores: Floats, labelled: Bools) -> str:
    """Say what is seen. It gives no rates to copy, as fitted ones would void the guarantee."""
    ordered = labelled[np.argsort(scores, kind="stable")]
    low, middle, high = (part.mean() if len(part) else 0 for part in np.array_split(ordered, 3))
    return (
        f"From the lowest third of the scores to the highest, {low:.0%}, {middle:.0%} and "
        f"{high:.0%} of the rows have a label."
    )


def _log_likelihood(have: Array, rows: Array | int) -> Floats:
    """Return the binomial log-likelihood at its best rate."""
    return np.asarray(
        scipy.special.xlogy(have, have / rows) + scipy.special.xlogy(rows - have, 1 - have / rows)
    )
