"""From a pilot's rows to a path through a cascade's thresholds. No guarantee rests on its shape.

Each tier's chance of an error is smoothed. Then, as the price of an error falls, each threshold in
turn moves to where cost plus priced errors is least.
"""

from itertools import pairwise

import numpy as np
import scipy  # loads scipy.special on first use

from guardband._core.decimals import short_decimal
from guardband._core.types import Floats, Ints
from guardband._tasks.cascade.rows import Thresholds, TierRows

_PRICES = np.geomspace(3000, 0.05, 60)  # of an error, in the mean cost of running every tier
_STEPS_A_TIER = 150
_RIDGE_PENALTY = 4.0


def from_safe_to_cheap(pilot: TierRows) -> list[Thresholds]:
    """Return the settings to test in order, from the most accurate to the cheapest."""
    size, tiers = pilot.sure.shape
    if not size:
        return [(None,) * tiers]
    descending = np.argsort(-pilot.sure, axis=0, kind="stable")
    ranks = np.argsort(descending, axis=0)
    chances = pilot.weighted(_error_chances(pilot.wrong, ranks))
    # A tier's threshold is held as how many of the pilot's surest rows it would answer. 0 skips it.
    answered, corners = np.zeros(tiers, dtype=np.intp), []
    for price in _PRICES * (pilot.costs.sum(axis=1).mean() or 1):
        for tier in [*range(tiers)] * 2:
            answered[tier] = _rows_to_answer(
                tier, answered, ranks, descending, pilot.costs, price * chances
            )
        corners.append(answered.copy())
    stride, steps = max(size // _STEPS_A_TIER, 1), [corners[0]]
    for start, end in pairwise(corners):
        between = int(np.ceil(np.abs(end - start).max() / stride))
        steps += list(np.linspace(start, end, between + 1)[1:].round().astype(np.intp))
    scores = np.take_along_axis(pilot.sure, descending, axis=0)
    path = [
        tuple(threshold_answering(scores[:, tier], k) for tier, k in enumerate(step.tolist()))
        for step in steps
    ]
    return list(dict.fromkeys(path))


def _rows_to_answer(
    tier: int, answered: Ints, ranks: Ints, descending: Ints, costs: Floats, errors: Floats
) -> int:
    """Return how many rows this tier should answer, while the others stay as they are."""
    later: Floats = costs[:, -1] + errors[:, -1]
    for other in range(len(answered) - 1, tier, -1):
        if answered[other]:
            answers = ranks[:, other] < answered[other]
            later = costs[:, other] + np.where(answers, errors[:, other], later)
    reaches = (ranks[:, :tier] >= answered[:tier]).all(axis=1)
    savings = ((later - errors[:, tier]) * reaches)[descending[:, tier]]
    return int(np.append(0, savings.cumsum() - costs[reaches, tier].sum()).argmax())


def _error_chances(wrong: np.ndarray, ranks: Ints) -> Floats:
    """Estimate each tier's chance of an error, by ridge logistic regression on the ranks."""
    features = np.column_stack([np.ones(len(ranks)), 12**0.5 * ((ranks + 0.5) / len(ranks) - 0.5)])
    penalty = np.append(0.01, np.full(ranks.shape[1], _RIDGE_PENALTY))
    chances = []
    for errors in wrong.T:
        weights = np.zeros(features.shape[1])
        for _ in range(12):
            fitted = scipy.special.expit(features @ weights)
            hessian = (features.T * (fitted * (1 - fitted))) @ features + np.diag(penalty)
            weights += np.linalg.solve(hessian, features.T @ (errors - fitted) - penalty * weights)
        chances.append(scipy.special.expit(features @ weights))
    return np.column_stack(chances)


def threshold_answering(descending: Floats, answered: int) -> float | None:
    """Return the threshold at which so many of the surest rows are answered. None skips a tier."""
    answered = min(answered, int(np.count_nonzero(descending > -np.inf)))  # a blank always goes on
    if not answered:
        return None
    top = float(descending[answered - 1])
    return short_decimal(float(descending[descending < top].max(initial=-np.inf)), top)
