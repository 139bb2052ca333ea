"""Tests of whether rows are independent and count alike. See "Checks on a sample" in
docs/mathematics.md.

They can only take a certificate away, so they need no share of δ.
"""

import numpy as np

from guardband._core.types import Array, Floats, Ints

_SHUFFLES = 400  # so independent rows are called alike once in 401 tests, at most
_CRITICAL_Z = 3.5
# At these design effects, a promise made with 90% confidence fails in 11% and 15% of samples. Time
# has the higher limit, as the slow cycles of an ordinary log average out instead of adding up.
EFFECT_OF_SOURCES, EFFECT_OF_TIME = 1.1, 1.5


def centred_ranks(values: Array, groups: Ints) -> Floats:
    """Return each value's rank, less the mean rank of its group. Equal values share a rank."""
    _, position, ties = np.unique(values, return_inverse=True, return_counts=True)
    ranks = (ties.cumsum() - ties / 2)[position]
    means = np.bincount(groups, ranks) / np.maximum(np.bincount(groups), 1)
    return np.asarray(ranks - means[groups], dtype=np.float64)


def design_effect(residuals: Floats, clusters: Ints) -> float:
    """Return how many times more a total varies than it would with independent rows (Kish 1965)."""
    squares = float(residuals @ residuals)
    return float((np.bincount(clusters, residuals) ** 2).sum() / squares) if squares else 1.0


def are_alike_within(residuals: Floats, clusters: Ints, least_effect: float) -> bool:
    """Whether the design effect is above a limit, and above that of every shuffle of the rows."""
    effect, rng = design_effect(residuals, clusters), np.random.default_rng(0)
    shuffled = (design_effect(rng.permutation(residuals), clusters) for _ in range(_SHUFFLES))
    return effect > least_effect and all(each < effect * (1 - 1e-9) for each in shuffled)


def copies_of_a_row(keys: Floats) -> int | None:
    """Return a number of copies that rows have too regularly for independent draws, if any.

    With independent draws, each value's count is about Poisson. Whatever their means, the number
    n(k) of values that occur k times then has n(k)² ≤ n(k − 1) n(k + 1) (k + 1)/k in expectation.
    """
    keys = np.sort(keys[np.isfinite(keys)])
    starts = np.flatnonzero(keys[1:] != keys[:-1]) + 1
    if not 2 <= len(starts) < 0.95 * len(keys):
        return None
    gaps = keys[starts] - keys[starts - 1]
    are_quantile_bins = len(starts) < 100 and len(keys) >= 10 * len(starts)
    if are_quantile_bins or gaps.max() < 1.01 * gaps.min():  # these have equal counts by design
        return None
    occurring = np.bincount(np.diff(starts, prepend=0, append=len(keys)))
    # The root of a Poisson count has a standard error of 1/2, and each is given three of those.
    roots, k = np.sqrt(np.append(occurring, 0)), np.arange(2, len(occurring))
    most = np.sqrt((k + 1) / k) * (roots[k - 1] + 1.5) * (roots[k + 1] + 1.5)
    is_excess = np.maximum(roots[k] - 1.5, 0) ** 2 > most
    matters = occurring[k] * k * (k - 1) > 0.1 * len(keys)  # a design effect above 1.1
    return next(iter(k[is_excess & matters].tolist()), None)


def repeat_in_place(keys: Floats) -> bool:
    """Whether many rows equal the one before, though the rows are unsorted and the values many."""
    finite = keys[np.isfinite(keys)]
    rises, falls = (finite[1:] > finite[:-1]).sum(), (finite[1:] < finite[:-1]).sum()
    changes = rises + falls
    if not 50 <= changes < 0.7 * len(finite) or min(rises, falls) < 0.3 * changes:
        return False
    sizes = np.unique(finite, return_counts=True)[1]
    return bool(len(sizes) > 0.9 * changes and sizes.max() < 0.1 * len(finite))


def follows_the_order(values: Floats) -> bool:
    """Whether each value is nearly settled by its neighbours, by von Neumann's ratio of ranks."""
    ranks = centred_ranks(values, np.zeros(len(values), dtype=np.intp))
    return bool((np.diff(ranks) ** 2).sum() < 0.2 * (ranks @ ranks))


def size_of_clusters(distances: Floats) -> int | None:
    """Return the size of the tight clusters that most points lie in, if there is one such size.

    Each row has a point's distances d(1) ≤ d(2) ≤ … to its nearest neighbours. For independent
    draws from a smooth density, the gaps k·log(d(k + 1)/d(k)) are independent and alike in any
    dimension, so the widest is as likely to be at one k as at another.
    """
    logarithms = np.log(np.maximum(distances, 1e-6 * distances.max() + 1e-300))
    gaps = np.diff(logarithms, axis=1)
    widest = (gaps * np.arange(1, gaps.shape[1] + 1)).argmax(axis=1)
    is_plain = gaps[np.arange(len(gaps)), widest] > np.log(1.2)
    votes = np.bincount(widest[is_plain], minlength=1)
    return int(votes.argmax()) + 2 if votes.max() > len(gaps) / 2 else None


def are_related(weights: Floats, values: Floats) -> bool:
    """Whether the weights plainly differ on the two sides of some cut through the values."""
    order, rows = np.argsort(values, kind="stable"), len(values)
    rising = values[order]
    ranks = centred_ranks(weights, np.zeros(rows, dtype=np.intp))[order]
    tenths = rising[np.arange(1, 10) * rows // 10] if rows else values
    cuts = np.append(rising.searchsorted(tenths), rising.searchsorted(tenths, "right"))
    cuts = cuts[(cuts > 0) & (cuts < rows)]
    if not len(cuts) or not ranks.any():
        return False
    errors = ranks.std() * np.sqrt(cuts * (rows - cuts) / rows)
    return bool((np.abs(ranks.cumsum()[cuts - 1]) > _CRITICAL_Z * errors).any())
