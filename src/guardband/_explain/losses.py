"""A curve through the caller's own losses."""

import numbers
from collections.abc import Sequence
from typing import Any

import numpy as np

from guardband._base.positions import thin
from guardband._base.types import Bools, Floats
from guardband._certificate.records import Curve, Series, stored
from guardband._data.losses import LossTable
from guardband._data.requirements import Requirement
from guardband._routes.choice import LossMethod

CURVE_POINTS = 40


def curve(
    table: LossTable,
    means: Floats,
    method: LossMethod,
    requirements: Sequence[Requirement],
    scales: Sequence[float],
    candidates: Sequence[Any],
    certified: Bools,
    chosen: int | None,
) -> Curve:
    """Against the candidates where they are finite numbers, else against their positions.

    ``means`` is risks × candidates, on the scale from 0 to 1.
    """
    numeric = all(isinstance(c, numbers.Real) and abs(float(c)) < np.inf for c in candidates)
    x = np.array(candidates if numeric else range(len(candidates)), dtype=np.float64)
    fine = np.all(means <= np.array(table.alphas)[:, None], axis=0)
    shown = np.union1d(thin(np.arange(len(x)), CURVE_POINTS, certified, fine), [chosen or 0])
    shown = shown[np.argsort(x[shown], kind="stable")]
    at_shown = method.in_test_order(table).losses(shown)
    upper = np.array([list(map(method.test.upper, losses, table.alphas)) for losses in at_shown]).T
    series = []
    for requirement, scale, mean, bound in zip(requirements, scales, means, upper, strict=True):
        values = stored(scale * mean[shown])
        series.append(Series(requirement.target, values, values, stored(scale * bound)))
    return Curve(
        x=tuple(x[shown].tolist()),
        certified=tuple(certified[shown].tolist()),
        looks_fine=tuple(fine[shown].tolist()),
        series=tuple(series),
    )
