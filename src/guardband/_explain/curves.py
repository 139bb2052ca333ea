"""The curve that a certificate keeps for its plots, for any task."""

from collections.abc import Sequence
from typing import Any

import numpy as np

from guardband._core.positions import thin
from guardband._core.records import Curve, Series, stored
from guardband._core.types import Array, Bools, Floats
from guardband._evidence.evidence import GoalSummary
from guardband._evidence.loss_evidence import RowLosses
from guardband._methods.loss_spec import LossSpec

CURVE_POINTS = 100
ROUNDING = 1 + 1e-12  # a mean loss of exactly α looks fine, however it was rounded


def build_curve(
    x: Floats,
    certified: Sequence[bool | None] | Bools,
    summaries: Sequence[GoalSummary],
    shown: Any = slice(None),
) -> Curve:
    """Keep the ``shown`` points. ``certified`` is None at a point that was not tested."""
    series = (
        Series(s.alpha, stored(s.values[shown]), stored(s.risks[shown]), stored(s.bounds[shown]))
        for s in summaries
    )
    return Curve(
        x=tuple(x[shown].tolist()),
        certified=tuple(np.array(certified, dtype=object)[shown].tolist()),
        looks_fine=tuple(all_look_fine(summaries)[shown].tolist()),
        series=tuple(series),
    )


def all_look_fine(summaries: Sequence[GoalSummary]) -> Bools:
    return np.asarray(np.all([summary.looks_fine for summary in summaries], axis=0))


def losses_look_fine(data: RowLosses, risks: Floats) -> Bools:
    """Return whether each mean loss, in an array of goals × candidates, meets its target."""
    return np.asarray(risks <= np.array(data.alphas)[:, None] * ROUNDING)


def summarize_losses(
    data: RowLosses, spec: LossSpec, candidates: Array, certified: Bools, bound_points: int
) -> list[GoalSummary]:
    """Summarize each goal. A bound costs far more than a mean, so fewer candidates get one."""
    values, risks = data.values_and_risks(candidates)
    bounded = thin(np.arange(len(candidates)), bound_points, certified)
    bounds = np.full_like(risks, np.nan)
    at_bounded = spec.in_test_order(data).losses(candidates[bounded])
    for index, losses in zip(bounded, at_bounded, strict=True):
        bounds[:, index] = list(map(spec.one_test.upper, losses, data.alphas))
    return list(map(GoalSummary, data.alphas, values, risks, bounds, losses_look_fine(data, risks)))
