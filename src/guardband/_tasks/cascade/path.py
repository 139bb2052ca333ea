"""From a pilot's rows to a path through a cascade's thresholds. No guarantee rests on its shape.

Each tier's chance of an error is smoothed. Then, as the price of an error falls, each threshold in
turn moves to where cost plus priced errors is least.
"""

from itertools import pairwise

import numpy as np
import scipy  # loads scipy.special on first use

from guardband._core.decimals import short_decimal
from guardband._core.types import Floats, Ints
from guardband._tasks.cascade.rows import TierRows

_PRICES = np.geomspace(3000, 0.05, 60)  # of an error, in the mean cost of running every tier
_STEPS_A_TIER = 150
_SHRINKING = 4.0  # of the slopes toward 0


def from_safe_to_cheap(pilot: TierRows) -> list[tuple[float | None, ...]]:
    size, tiers = pilot.sure.shape
    if not size:
        return [(None,) * tiers]
    falling = np.argsort(-pilot.sure, axis=0, kind="stable")
    ranks = np.argsort(falling, axis=0)
    chances = _smoothed(pilot.wrong, ranks)
    # A tier's threshold is held as how many of the pilot's surest rows it would answer. 0 skips it.
    answered, corners = np.zeros(tiers, dtype=np.intp), []
    for price in _PRICES * (pilot.costs.sum(axis=1).mean() or 1):
        for tier in [*range(tiers)] * 2:
            answered[tier] = _best(tier, answered, ranks, falling, pilot.costs, price * chances)
        corners.append(answered.copy())
    stride, steps = max(size // _STEPS_A_TIER, 1), [corners[0]]
    for start, end in pairwise(corners):
        between = int(np.ceil(np.abs(end - start).max() / stride))
        steps += list(np.linspace(start, end, between + 1)[1:].round().astype(np.intp))
    scores = np.take_along_axis(pilot.sure, falling, axis=0).astype(np.float64)
    path = [
        tuple(_threshold(scores[:, tier], k) for tier, k in enumerate(step.tolist()))
        for step in steps
    ]
    return list(dict.fromkeys(path))


def _best(
    tier: int, answered: Ints, ranks: Ints, falling: Ints, costs: Floats, errors: Floats
) -> int:
    """How many rows this tier should answer, while the others stay as they are."""
    later: Floats = costs[:, -1] + errors[:, -1]
    for other in range(len(answered) - 1, tier, -1):
        if answered[other]:
            later = costs[:, other] + np.where(
                ranks[:, other] < answered[other], errors[:, other], later
            )
    reaches = (ranks[:, :tier] >= answered[:tier]).all(axis=1)
    gains = (
        np.cumsum(((later - errors[:, tier]) * reaches)[falling[:, tier]])
        - costs[reaches, tier].sum()
    )
    return int(np.append(0, gains).argmax())


def _smoothed(wrong: np.ndarray, ranks: Ints) -> Floats:
    """Each tier's chance of an error, by logistic regression on the ranks of all confidences."""
    features = np.column_stack([np.ones(len(ranks)), 12**0.5 * ((ranks + 0.5) / len(ranks) - 0.5)])
    stiffness = np.append(0.01, np.full(ranks.shape[1], _SHRINKING))
    chances = []
    for errors in wrong.T:
        line = np.zeros(features.shape[1])
        for _ in range(12):
            fitted = scipy.special.expit(features @ line)
            curvature = (features.T * (fitted * (1 - fitted))) @ features + np.diag(stiffness)
            line += np.linalg.solve(curvature, features.T @ (errors - fitted) - stiffness * line)
        chances.append(scipy.special.expit(features @ line))
    return np.column_stack(chances)


def _threshold(falling: Floats, answered: int) -> float | None:
    if not answered or falling[answered - 1] == -np.inf:
        return None
    top = float(falling[answered - 1])
    return short_decimal(float(falling[falling < top].max(initial=-np.inf)), top)
