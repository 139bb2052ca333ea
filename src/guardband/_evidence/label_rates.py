"""Whether a row's chance of having a label plainly depends on its score."""

from itertools import pairwise

import numpy as np
import scipy  # loads scipy.special on first use

from guardband._core.decimals import short_decimal
from guardband._core.types import Array, Bools, Floats
from guardband._evidence.rates import Rates

# Twice a log-likelihood ratio. With blanks at random, the best of all splits passes it about once
# in 20,000 files.
_PLAIN = 25.0
_LEAST_RATIO = 1.05
_MOST_DEPTH = 2  # so at most four bands


def edges_of(scores: Floats, labelled: Bools, depth: int = _MOST_DEPTH) -> list[float]:
    """The scores, rising, at which the share with a label plainly changes."""
    order = np.argsort(scores, kind="stable")
    scores, labelled = scores[order], labelled[order]
    below = np.flatnonzero(scores[1:] > scores[:-1]) + 1  # the rows under each split
    if not depth or not len(below):
        return []
    rows, have = len(scores), labelled.cumsum()
    lower = (have[below - 1], below)
    upper = (have[-1] - have[below - 1], rows - below)
    gains = 2 * (_fit(*lower) + _fit(*upper) - _fit(have[-1], rows))
    best = int(gains.argmax())
    least, most = sorted(side[0][best] / side[1][best] for side in (lower, upper))
    if gains[best] < _PLAIN or most < _LEAST_RATIO * least:
        return []
    split = below[best]
    edge = _roundest(float(scores[split - 1]), float(scores[split]))
    under, over = (
        edges_of(scores[side], labelled[side], depth - 1)
        for side in (slice(split), slice(split, None))
    )
    return [*under, edge, *over]


def described(scores: Floats, labelled: Bools) -> str:
    """The rates by score, and the text of ``sampled`` that says so."""
    ends = [-np.inf, *edges_of(scores, labelled), np.inf]
    seen, clauses = [], []
    for low, high in reversed(list(pairwise(ends))):
        inside = labelled[(scores >= low) & ((scores < high) | (high == np.inf))]
        rate = _rate(inside)
        span = f"from {low!r} up" if high == np.inf else f"from {low!r} to {high!r}"
        seen.append(
            f"{rate} of {len(inside):,} rows {f'below {high!r}' if low == -np.inf else span}"
        )
        clauses.append(f"{rate} of {'the rest' if low == -np.inf else f'score >= {low!r}'}")
    return (
        f"Whether a row has a label depends on its score: {', '.join(seen)}. If the rows were "
        f'picked at random within those bands, add --sampled "{", ".join(clauses)}", with the '
        'rates that you set. If they were picked by class, say that, as in --sampled "10% of '
        'negatives".'
    )


def described_by_decision(flagged: Bools, labelled: Bools) -> str:
    """As `described`, where there are no scores."""
    clauses = f"{_rate(labelled[flagged])} of flagged, {_rate(labelled[~flagged])} of the rest"
    return (
        "Whether a row has a label depends on its decision. If the rows were picked at random on "
        f'each side, add --sampled "{clauses}", with the rates that you set.'
    )


def _rate(labelled: Bools) -> str:
    """To two digits."""
    return f"{float(f'{100 * labelled.sum() / max(len(labelled), 1):.2g}'):g}%"


def misfit(rates: Rates, scores: Floats, labelled: Bools) -> bool:
    """Whether the rows with a label are plainly not spread as the declared rates say."""
    if rates.positives != rates.negatives:  # a blank row's class is unknown
        return False
    bands, have, declared = rates.bands(scores), [], []
    for band, rate in enumerate(rates.positives):
        own = labelled[bands == band]
        if edges_of(scores[bands == band], own):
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
    return bool(surprise > _PLAIN and ratios.max() > 1.25 * ratios.min())


def _fit(have: Array, rows: Array | int) -> Floats:
    """The binomial log-likelihood at its best rate."""
    return np.asarray(
        scipy.special.xlogy(have, have / rows) + scipy.special.xlogy(rows - have, 1 - have / rows)
    )


def _roundest(below: float, top: float) -> float:
    """People set cut-offs at round numbers."""
    for digits in range(6):
        rounded = float(f"{top:.{digits}e}")
        if below < rounded <= top:
            return rounded
    return short_decimal(below, top)
