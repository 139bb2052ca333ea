"""What rows with one score show around a result, under any design: estimates and curves."""

import math
from collections.abc import Mapping, Sequence
from functools import cache
from typing import Any

import numpy as np

from guardband._certificate.contents import Finding
from guardband._core.metrics import METRICS, Ratio
from guardband._core.positions import thin
from guardband._core.records import Curve, Profile
from guardband._core.types import Bools, Floats
from guardband._core.vocabulary import Vocabulary
from guardband._evidence.bins import Bins
from guardband._evidence.evidence import looks_fine
from guardband._evidence.score_sample import ScoreSample
from guardband._evidence.tally import Tally
from guardband._explain import cautions
from guardband._explain.curves import CURVE_POINTS, build_curve
from guardband._explain.score_reasons import ScoreDiagnoser
from guardband._methods import zones
from guardband._methods.choice import METHODS
from guardband._methods.results import Result, ScoreResult
from guardband._methods.spec import ScoreSpec
from guardband._rules.base import Rule
from guardband.tables import Table

_PROFILE_POINTS = 60
_FEW_CANDIDATES = {method.name for method in METHODS if method.tests_few_candidates}
_AUDIT = "For the metrics at that threshold, each with an interval, use audit."


def explain_threshold(
    spec: ScoreSpec,
    result: ScoreResult,
    rule: Rule,
    metrics: Mapping[str, Ratio],
    words: Vocabulary,
    *,
    with_curve: bool = True,
) -> Finding:
    """Describe a result on the internal scale. The first two ``metrics`` are the main ones."""
    sample, chosen, goal = result.sample, result.chosen, spec.goals[0]
    settings = {"maximize": spec.objective.name, **_cost_settings(spec)}
    candidates, is_one_threshold = (), spec.grid is not None and len(result.candidates) == 1
    if spec.grid is not None:
        settings["bound"] = spec.bound or ("binomial" if spec.is_binomial else "dirichlet")
        settings["fwer"] = spec.grid.procedure.name
        candidates = tuple(result.candidates[result.certified].tolist())

    # For one of many groups the naive threshold may never be read, so it is deferred.
    naive = cache(lambda: naive_threshold(spec, result.tally, sample))
    deferred: dict[str, Any] = {
        "naive_threshold": lambda: naive()[1],
        "naive_estimates": lambda: estimates_at(*naive(), dict(list(metrics.items())[:2])),
    }
    curve = profile = None
    if with_curve or not sample.bins.exact:  # bins can be split only while the source is open
        deferred = {name: compute() for name, compute in deferred.items()}
    if with_curve:
        curve = threshold_curve(spec, naive()[0], result, naive()[1])
    if with_curve and sample.limits.rates.cover_all:
        # A refusal shows its table at the one threshold that was tested, or at the naive one.
        marks = [naive()[1]] if chosen is None else []
        marks = result.candidates.tolist() if is_one_threshold else marks
        profile = build_profile(sample.weighted, _points(spec), [m for m in marks if m is not None])

    cause, table, caution, note = None, None, None, _AUDIT if is_one_threshold else None
    if chosen is None:
        inspected = naive()[0] if with_curve else sample
        cause, deferred["reason"] = ScoreDiagnoser(inspected, spec, words).refusal()
    else:
        if sample.limits.covers(METRICS["accuracy"], chosen):
            table = Table(*(round(cell, 9) for cell in sample.table(goal.metric, chosen)))
        caution = _caution(sample, chosen)
        note = sample.cap_note(goal, chosen, spec.design.weights)
    return Finding(
        rule=rule,
        method=result.method,
        cause=cause,
        settings=settings,
        counts={**sample.counts, "set_aside": result.set_aside},
        score_range=sample.bins.score_range(),
        fingerprint=result.tally.fingerprint,
        p_value=result.p_value,
        candidates=candidates,
        table=table,
        estimates=estimates_at(sample, chosen, metrics),
        warnings=(caution,) if caution else (),
        notes=(note,) if note else (),
        curve=curve,
        profile=profile,
        **deferred,
    )


def estimates_at(
    sample: ScoreSample, threshold: float | None, metrics: Mapping[str, Ratio]
) -> dict[str, float | None]:
    """Estimate each metric whose rows all had a chance of being labelled."""
    if threshold is None:
        return {}
    covered = {name: r for name, r in metrics.items() if sample.limits.covers(r, threshold)}
    if sample.is_additive:  # one table serves them all
        cells = sample.weighted.table_at(threshold)
        return {name: ratio.value(cells) for name, ratio in covered.items()}
    return {name: ratio.value(sample.table(ratio, threshold)) for name, ratio in covered.items()}


def naive_threshold(
    spec: ScoreSpec, tally: Tally, sample: ScoreSample
) -> tuple[ScoreSample, float | None]:
    """Find the best threshold that looks fine. Also return the sample, if its bins were split."""

    def attempt(sample: ScoreSample) -> tuple[tuple[ScoreSample, int | None], Bools]:
        zone = zones.pointwise_zone(sample.weighted, spec.goals, looks_fine)
        for goal in () if sample.limits.rates.cover_all else spec.goals:
            zone.cuts[np.isinf(sample.limit_at_each(goal, sample.bins.low))] = False
        cut, to_split = zones.best_cut(sample.weighted, zone, spec.objective)
        return (sample, cut), to_split

    if not sample.is_additive:
        cut = _naive_cut_by_zooming(spec, sample)
    elif sample.is_binomial and not sample.bins.exact:
        sample, cut = tally.refine(lambda tally: attempt(spec.sample(tally)))[1]
    else:  # splitting weighted bins would cost passes over the data for little
        (sample, cut), _ = attempt(sample)
    return sample, None if cut is None else sample.threshold(cut)


def _naive_cut_by_zooming(spec: ScoreSpec, sample: ScoreSample) -> int | None:
    """Find the naive cut by trying a few, and then more between the neighbours of the best."""
    bins, best = sample.weighted, None
    cuts = np.flatnonzero(np.isin(bins.low, sample.spread_thresholds(len(bins.low))))
    for _ in range(3):
        fine = [sample.sums(goal, bins.low[cuts]).looks_fine(goal.alpha) for goal in spec.goals]
        index = spec.objective.best_of([cell[cuts] for cell in bins.cells], np.all(fine, axis=0))
        if index is None:
            break
        best = int(cuts[index])
        between = np.linspace(cuts[max(index - 1, 0)], cuts[min(index + 1, len(cuts) - 1)], 9)
        cuts = np.union1d(between.astype(np.intp), [best])
    return best


def threshold_curve(
    spec: ScoreSpec, sample: ScoreSample, result: Result, naive: float | None
) -> Curve:
    """Take points spread over the scores, some tested thresholds, and the two marked ones."""
    points, bins = _points(spec), sample.bins
    if sample.is_binomial:  # with the ends of the zone that looks fine
        fine = zones.pointwise_zone(bins, spec.goals, looks_fine).cuts
        spread = bins.low[thin(bins.spread(), points, fine)]
    else:
        spread = sample.spread_thresholds(points)
    verdicts: dict[float, bool | None] = dict.fromkeys(spread.tolist())
    if naive is not None:
        verdicts[naive] = None
    order = np.argsort(-result.candidates, kind="stable")
    tested, certified = result.candidates[order], result.certified[order]
    # Where every cut is a candidate, the ends of the certified zone say nearly all.
    wanted = min(points, len(spread)) if not sample.is_additive else points
    wanted = wanted if result.method in _FEW_CANDIDATES else wanted // 4
    shown = thin(np.arange(len(tested)), wanted, certified)
    verdicts |= zip(tested[shown].tolist(), certified[shown].tolist(), strict=True)
    if result.chosen is not None:
        verdicts[result.chosen] = True
    x: Floats = np.array(sorted(filter(math.isfinite, verdicts)))
    summaries = [sample.summary(goal, x, spec.budget.level) for goal in spec.goals]
    return build_curve(x, [verdicts[threshold] for threshold in x.tolist()], summaries)


def build_profile(
    bins: Bins, points: int = _PROFILE_POINTS, marks: Sequence[float] = ()
) -> Profile:
    """Count what some thresholds flag, for the ROC curve and as a monitor's reference."""
    known = [mark for mark in marks if bins.exact or not bins.straddling(np.array([mark])).any()]
    spread = bins.low[thin(bins.spread(), min(points, _PROFILE_POINTS))]
    thresholds = np.unique(np.append(spread, known))[::-1]
    thresholds = thresholds[np.isfinite(thresholds)]
    positives, negatives = (np.round(c + 0.0, 6).tolist() for c in bins.cells_at(thresholds)[:2])
    totals = round(float(bins.totals[0]), 6), round(float(bins.totals[1]), 6)
    return Profile(tuple(thresholds.tolist()), tuple(positives), tuple(negatives), totals)


def _points(spec: ScoreSpec) -> int:
    """Give each of many parts fewer points, so that the whole stays small."""
    return min(max(2000 // spec.budget.parts, 4), CURVE_POINTS)


def _caution(sample: ScoreSample, threshold: float) -> str | None:
    if sample.limits.rates.edges:  # unweighted, rows sampled by score say little about chance
        return cautions.reversed_scores(sample.bins)
    return cautions.about_scores(sample.bins, Table(*sample.bins.table_at(threshold)))


def _cost_settings(spec: ScoreSpec) -> dict[str, Any]:
    required = [goal.metric for goal in spec.goals if goal.requirement.metric == "cost"]
    cost = spec.objective.shown or next(iter(required), None)
    if cost is None:
        return {}
    return {
        "cost_of_miss": round(cost.value((0, 0, 1, 0)) or 0, 12),
        "cost_of_false_alarm": round(cost.value((0, 1, 0, 0)) or 0, 12),
    }
