"""The estimates, the naive threshold and the curves for rows of labels or masks."""

from collections.abc import Sequence

import numpy as np

from guardband._certificate.contents import Finding
from guardband._core.metrics import lookup
from guardband._core.positions import thin
from guardband._core.records import Curve, Profile, Spread
from guardband._core.types import Bools, Floats, Scalar
from guardband._evidence.evidence import GoalSummary
from guardband._evidence.staircase import Staircase
from guardband._explain import cautions, curves
from guardband._explain.diagnosis import Refusal
from guardband._explain.loss_reasons import diagnose_losses
from guardband._methods import pilot
from guardband._methods.results import Result
from guardband._tasks.multilabel.counts import SetCounts, SetSummary
from guardband._tasks.multilabel.design import Pooled, metrics_with
from guardband._tasks.multilabel.losses import SetLosses
from guardband._tasks.multilabel.rule import SetThreshold
from guardband._tasks.multilabel.spec import SetSpec

_BOUND_POINTS, _PROFILE_POINTS = 12, 24
_WORST_IMAGES = 5
_IMAGE_TERMS = {"row": "image", "label": "pixel", "set_size": "pixels an image"}
_OVER_CAP = (
    "At a threshold that was tested, a row exceeded the cap. Make sure that no row can at the one "
    "chosen, predicted labels included: otherwise the promise is void."
)


def explain_sets(
    spec: SetSpec,
    data: SetLosses,
    result: Result,
    rule: SetThreshold,
    image_names: Sequence[str],
) -> Finding:
    summary, chosen = data.summary, result.chosen
    settings: dict[str, Scalar | None] = {"bound": spec.bound}
    if not spec.needs_monotone_loss:
        settings["fwer"] = "pilot" if spec.grid is None else spec.grid.procedure.name
        settings["maximize"] = spec.objective.name
    notes = (_OVER_CAP,) if _exceeds_cap(data, result) else ()
    naive, curve = _naive_and_curve(spec, data, result)
    marked = [threshold for threshold in (chosen, naive) if threshold is not None]
    counts_at = dict(zip(marked, data.counts(np.array(marked)), strict=True))

    counts = summary.counts | {"set_aside": result.set_aside}
    cause = reason = table = caution = spread = None
    if chosen is None:
        cause, reason = _refusal(spec, data, result, "image" if summary.has_images else "row")
    else:
        counts["rows_without_prediction"] = int((counts_at[chosen].predicted == 0).sum())
        table = counts_at[chosen].table(summary.cells)
        caution = cautions.about_sets(table)
        if summary.has_images:
            spread = _spread(spec.requirements[0].each.metric, counts_at[chosen], image_names)
    return Finding(
        rule=rule,
        method=spec.method,
        cause=cause,
        reason=reason,
        settings=settings,
        counts=counts,
        score_range=None if rule.adaptive else summary.score_range,  # it checks the scale itself
        fingerprint=summary.fingerprint,
        candidates=tuple(result.candidates[result.certified].tolist()) if spec.grid else (),
        classes=rule.classes,
        table=table,
        estimates=_estimates(data, counts_at.get(chosen)),
        naive_threshold=naive,
        naive_estimates=_estimates(data, counts_at.get(naive)),
        warnings=(caution,) if caution else (),
        notes=notes,
        terms=_IMAGE_TERMS if summary.has_images else {},
        curve=curve,
        # For masks, a pass that sorts every pixel would cost too much.
        profile=None if summary.has_images else _profile(summary, curve, marked),
        spread=spread,
    )


def naive_threshold(data: SetLosses, result: Result) -> float | None:
    """Return the best threshold that looks fine on these rows."""
    if result.stairs is not None:
        return result.stairs.threshold(_last_state_meeting_target(data, result.stairs))
    _, risks = data.values_and_risks(result.candidates)
    return _best_threshold(
        data, result.candidates, np.all(curves.losses_look_fine(data, risks), axis=0)
    )


def _naive_and_curve(
    spec: SetSpec, data: SetLosses, result: Result
) -> tuple[float | None, Curve | None]:
    if result.stairs is not None:
        return naive_threshold(data, result), _staircase_curve(spec, data, result, result.stairs)
    if not len(result.candidates):
        return None, None
    rising = np.argsort(result.candidates, kind="stable")
    thresholds, certified = result.candidates[rising], result.certified[rising]
    summaries = curves.summarize_losses(data, spec, thresholds, certified, _BOUND_POINTS)
    fine = curves.all_look_fine(summaries)
    shown = thin(np.arange(len(thresholds)), curves.CURVE_POINTS, certified, fine)
    curve = curves.build_curve(thresholds, certified, summaries, shown)
    return _best_threshold(data, thresholds, fine), curve


def _staircase_curve(spec: SetSpec, data: SetLosses, result: Result, stairs: Staircase) -> Curve:
    (alpha,), rows, last = data.alphas, len(stairs.base), stairs.steps - 1
    chosen, fine = (
        int(np.count_nonzero(result.certified)) - 1,
        _last_state_meeting_target(data, stairs),
    )
    levels = np.linspace(stairs.totals[0], stairs.totals[last], _BOUND_POINTS)
    marks = [*np.searchsorted(stairs.totals, levels), chosen, chosen + 1, fine, fine + 1]
    states = np.unique(np.clip(marks, 0, last))
    states = states[np.isfinite(stairs.scores[states])]
    bounds = np.array([spec.one_test.upper(stairs.losses(s), alpha) for s in states.tolist()])
    totals = stairs.totals[states]
    recall = data.design.recall_from(totals, stairs.totals[0], data.summary.perfect_counts)
    goal_summary = GoalSummary(alpha, recall, totals / rows, bounds, states <= fine)
    return curves.build_curve(stairs.scores[states], states <= chosen, [goal_summary])


def _last_state_meeting_target(data: SetLosses, stairs: Staircase) -> int:
    allowed = data.alphas[0] * len(stairs.base) * curves.ROUNDING
    return min(int(np.searchsorted(stairs.totals, allowed, "right")), stairs.steps) - 1


def _best_threshold(data: SetLosses, thresholds: Floats, allowed: Bools) -> float | None:
    best = data.best(thresholds, allowed)
    return None if best is None else float(thresholds[best])


def _refusal(spec: SetSpec, data: SetLosses, result: Result, row: str) -> Refusal:
    positives, design = data.summary.positives, data.design
    if not positives.any():
        reason = f"No {row} has a true label. Label more, and check the coding."
        return Refusal("missing_class", reason)
    refusal = diagnose_losses(data, spec, result, row if design.units is None else "unit")
    typical = float(positives[positives > 0].mean())
    if refusal.cause == "too_few_rows" and isinstance(design, Pooled) and design.most > 3 * typical:
        return Refusal(
            "large_cap",
            f"Pooling must allow for one {row} with {design.most:,} true labels, while these have "
            f"{typical:.3g} on average, and that costs most of the power. Give a cap that no "
            f"{row} can exceed, or average per {row}. {refusal.reason}",
        )
    return refusal


def _exceeds_cap(data: SetLosses, result: Result) -> bool:
    """Return whether a row is over the cap at the lowest threshold that was tested."""
    if not isinstance(data.design, Pooled) or result.stairs is not None:
        return False
    tested = result.candidates
    if result.method == pilot.METHOD.name:  # the sequence ended at its first failure
        tested = tested[: np.count_nonzero(result.certified) + 1]
    lowest = data.counts(np.sort(tested)[:1])
    return any(data.design.exceeds_cap(goal, counts) for counts in lowest for goal in data.goals)


def _estimates(data: SetLosses, counts: SetCounts | None) -> dict[str, float | None]:
    if counts is None:
        return {}
    names = [*(goal.requirement.metric for goal in data.goals), "recall", "precision"]
    metrics = metrics_with(data.goals)
    values = {name: data.design.value(metrics[name], counts) for name in dict.fromkeys(names)}
    return values | {"set_size": data.design.set_size(counts)}


def _profile(summary: SetSummary, curve: Curve | None, marked: Sequence[float]) -> Profile | None:
    """Pool all labels at the marked thresholds, along the curve, and over the range of scores."""
    if curve is None or summary.score_range is None:
        return None
    along = np.array(curve.x)[thin(np.arange(len(curve.x)), _PROFILE_POINTS)]
    low, high = summary.score_range
    steps = np.linspace(0, 1, _PROFILE_POINTS)
    thresholds = np.unique([*marked, *along, *(low * (1 - steps) + high * steps)])[::-1]
    hits, predicted = np.zeros((2, len(thresholds)))
    for batch in summary.batches:
        for total, scores in ((hits, batch.scores[batch.labels]), (predicted, batch.scores)):
            total += scores.size - np.searchsorted(np.sort(scores, axis=None), thresholds)
    positives = float(summary.positives.sum())
    return Profile(
        thresholds=tuple(thresholds.tolist()),
        positives=tuple(hits.tolist()),
        negatives=tuple((predicted - hits).tolist()),
        totals=(positives, summary.cells - positives),
    )


def _spread(metric: str, counts: SetCounts, names: Sequence[str]) -> Spread | None:
    """Summarize a metric over the images where it is defined. Unnamed ones count from 0."""
    values = lookup(metric).values(counts.cells)
    defined = np.flatnonzero(~np.isnan(values))
    if not len(defined):
        return None
    worst = defined[np.argsort(values[defined], kind="stable")[:_WORST_IMAGES]].tolist()
    quantiles = np.quantile(values[defined], np.linspace(0, 1, 101), method="nearest")
    named = ((names[row] if names else f"number {row}", float(values[row])) for row in worst)
    return Spread(metric, tuple(quantiles.round(6).tolist()), tuple(named))
