"""What rows of labels or masks show around a result: the naive threshold and a curve."""

from collections.abc import Sequence

import numpy as np

from guardband._base.positions import thin
from guardband._base.types import Bools, Floats
from guardband._certificate.records import Curve, Profile, Series, Spread, stored
from guardband._data.design import Pooled
from guardband._data.requirements import SET_METRICS
from guardband._data.set_losses import SetLosses
from guardband._data.sets import SetCounts, Survey
from guardband._routes.choice import LossMethod
from guardband._routes.results import Result, StepResult
from guardband.tables import Table

CURVE_POINTS, BOUND_POINTS = 100, 12
_PROFILE_POINTS = 24
_WORST = 5
_ROUNDING = 1 + 1e-12
_OVER_CAP = (
    "At a threshold that was tested, a row exceeded the cap. Make sure that no row can at the one "
    "chosen, predicted labels included: otherwise the promise is void."
)


def naive(units: SetLosses, result: Result) -> float | None:
    """The best threshold that looks fine on these rows."""
    if isinstance(result, StepResult):
        return result.stairs.threshold(_last_fine(units, result))
    _, risks = _values_and_risks(units, result.candidates)
    return _best_of(units, result.candidates, _fine(units, risks))


def naive_and_curve(
    units: SetLosses, method: LossMethod, result: Result
) -> tuple[float | None, Curve | None]:
    if isinstance(result, StepResult):
        return naive(units, result), _along_steps(units, method, result)
    if not len(result.candidates):
        return None, None
    return _at_candidates(units, method, result)


def table_of(units: SetLosses, counts: SetCounts) -> Table:
    tp, fp, fn = (int(np.sum(cell)) for cell in counts.cells[:3])
    return Table(tp, fp, fn, units.seen.cells - tp - fp - fn)


def profile(seen: Survey, curve: Curve | None, marked: Sequence[float]) -> Profile | None:
    """With all the labels pooled: at these thresholds, along the curve, and over all the scores."""
    if curve is None or seen.score_range is None:
        return None
    along = np.array(curve.x)[thin(np.arange(len(curve.x)), _PROFILE_POINTS)]
    low, high = seen.score_range
    steps = np.linspace(0, 1, _PROFILE_POINTS)
    thresholds = np.unique([*marked, *along, *(low * (1 - steps) + high * steps)])[::-1]
    hits, predicted = np.zeros((2, len(thresholds)))
    for batch in seen.batches:
        for total, scores in ((hits, batch.scores[batch.labels]), (predicted, batch.scores)):
            total += scores.size - np.searchsorted(np.sort(scores, axis=None), thresholds)
    positives = float(seen.positives.sum())
    return Profile(
        thresholds=tuple(thresholds.tolist()),
        positives=tuple(hits.tolist()),
        negatives=tuple((predicted - hits).tolist()),
        totals=(positives, seen.cells - positives),
    )


def estimates(units: SetLosses, counts: SetCounts) -> dict[str, float | None]:
    promised = [goal.requirement.metric for goal in units.goals]
    names = dict.fromkeys([*promised, "recall", "precision"])
    values = {name: units.design.value(SET_METRICS[name], counts) for name in names}
    return values | {"set_size": float(counts.predicted.mean())}


def spread(metric: str, counts: SetCounts, names: Sequence[str]) -> Spread | None:
    """Over the images where the metric is defined. With no ``names``, they count from 0."""
    values = SET_METRICS[metric].values(counts.cells)
    defined = np.flatnonzero(~np.isnan(values))
    if not len(defined):
        return None
    worst = defined[np.argsort(values[defined], kind="stable")[:_WORST]].tolist()
    quantiles = np.quantile(values[defined], np.linspace(0, 1, 101), method="nearest")
    named = ((names[row] if names else f"number {row}", float(values[row])) for row in worst)
    return Spread(metric, tuple(quantiles.round(6).tolist()), tuple(named))


def notes(units: SetLosses, result: Result) -> tuple[str, ...]:
    """A row that is over the cap at any tested threshold is over it at the lowest of them."""
    if not isinstance(units.design, Pooled) or isinstance(result, StepResult):
        return ()
    tested = result.candidates
    if result.method == "pilot":  # the sequence ended at its first failure
        tested = tested[: np.count_nonzero(result.certified) + 1]
    for counts in units.counts(np.sort(tested)[:1]):
        if any(units.design.exceeded(goal, counts) for goal in units.goals):
            return (_OVER_CAP,)
    return ()


def _last_fine(units: SetLosses, result: StepResult) -> int:
    stairs = result.stairs
    allowed = units.alphas[0] * len(stairs.base) * _ROUNDING
    return min(int(np.searchsorted(stairs.totals, allowed, "right")), stairs.steps) - 1


def _fine(units: SetLosses, risks: Floats) -> Bools:
    return np.asarray(np.all(risks <= np.array(units.alphas)[:, None] * _ROUNDING, axis=0))


def _best_of(units: SetLosses, thresholds: Floats, allowed: Bools) -> float | None:
    best = units.best(thresholds, allowed)
    return None if best is None else float(thresholds[best])


def _along_steps(units: SetLosses, method: LossMethod, result: StepResult) -> Curve:
    stairs, (alpha,) = result.stairs, units.alphas
    rows, last = len(stairs.base), stairs.steps - 1
    chosen = int(np.count_nonzero(result.certified)) - 1
    fine = _last_fine(units, result)
    levels = np.linspace(stairs.totals[0], stairs.totals[last], BOUND_POINTS)
    marks = [*np.searchsorted(stairs.totals, levels), chosen, chosen + 1, fine, fine + 1]
    states = np.unique(np.clip(marks, 0, last))
    states = states[np.isfinite(stairs.scores[states])]
    upper = [method.test.upper(stairs.losses(state), alpha) for state in states.tolist()]
    risks = stairs.totals[states] / rows
    if isinstance(units.design, Pooled):
        missed = (stairs.totals[states] - stairs.totals[0]) * units.design.most
        values = 1 - missed / units.seen.positives.sum()
    else:
        values = 1 - risks
    return Curve(
        x=tuple(stairs.scores[states].tolist()),
        certified=tuple((states <= chosen).tolist()),
        looks_fine=tuple((states <= fine).tolist()),
        series=(Series(alpha, stored(values), stored(risks), stored(upper)),),
    )


def _at_candidates(
    units: SetLosses, method: LossMethod, result: Result
) -> tuple[float | None, Curve]:
    rising = np.argsort(result.candidates, kind="stable")
    thresholds = result.candidates[rising]
    certified = result.certified[rising]
    values, risks = _values_and_risks(units, thresholds)
    fine = _fine(units, risks)

    # A bound costs far more than a mean, so it has fewer points.
    bounded = thin(np.arange(len(thresholds)), BOUND_POINTS, certified)
    upper = np.full_like(risks, np.nan)
    for index, losses in zip(
        bounded, method.in_test_order(units).losses(thresholds[bounded]), strict=True
    ):
        upper[:, index] = list(map(method.test.upper, losses, units.alphas))
    shown = thin(np.arange(len(thresholds)), CURVE_POINTS, certified, fine)
    series = (
        Series(alpha, stored(values[g, shown]), stored(risks[g, shown]), stored(upper[g, shown]))
        for g, alpha in enumerate(units.alphas)
    )
    return _best_of(units, thresholds, fine), Curve(
        x=tuple(thresholds[shown].tolist()),
        certified=tuple(certified[shown].tolist()),
        looks_fine=tuple(fine[shown].tolist()),
        series=tuple(series),
    )


def _values_and_risks(units: SetLosses, thresholds: Floats) -> tuple[Floats, Floats]:
    """Goals × thresholds of the metric and of the mean loss, with NaN where no row counts."""
    values, risks = np.full((2, len(units.goals), len(thresholds)), np.nan)
    for index, counts in enumerate(units.counts(thresholds)):
        for g, goal in enumerate(units.goals):
            losses = units.design.losses(goal, counts)
            if not len(losses):
                continue
            risks[g, index] = losses.mean()
            if isinstance(units.design, Pooled):
                values[g, index] = units.design.value(goal.metric, counts)
            else:
                values[g, index] = 1 - risks[g, index]
    return values, risks
