"""What rows with one score show around a result, under any design: estimates and curves."""

from collections.abc import Mapping, Sequence
from functools import cache
from typing import Any

import numpy as np

from guardband._certificate.contents import Finding
from guardband._core.metrics import METRICS, Ratio
from guardband._core.positions import thin
from guardband._core.records import Curve, Profile
from guardband._core.types import Bools, Floats
from guardband._core.vocabulary import Vocabulary, unit_noun
from guardband._evidence.evidence import looks_fine
from guardband._evidence.score_sample import ScoreSample
from guardband._evidence.tally import Tally
from guardband._explain import cautions, disclosure
from guardband._explain.curves import CURVE_POINTS, build_curve
from guardband._explain.score_reasons import ScoreDiagnoser
from guardband._methods import zones
from guardband._methods.choice import METHODS
from guardband._methods.results import Result, ScoreResult
from guardband._methods.spec import ScoreSpec
from guardband._rules.base import Rule
from guardband.tables import Table

_PROFILE_POINTS = 60
_FEWEST_TESTED = 20  # candidates that make a curve by themselves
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
        is_exact = all(map(sample.has_binomial_test, spec.goals))
        settings["bound"] = spec.bound or ("binomial" if is_exact else "dirichlet")
        settings["fwer"] = spec.grid.procedure.name
        candidates = tuple(result.candidates[result.certified].tolist())

    # For one of many groups the naive threshold may never be read, so it is deferred.
    naive = cache(lambda: naive_threshold(spec, result.tally, sample))

    def naive_estimates() -> dict[str, float | None]:
        shown = _naive_if_apart(spec, *naive(), result)
        return estimates_at(naive()[0], shown, dict(list(metrics.items())[:2]))

    deferred: dict[str, Any] = {
        "naive_threshold": lambda: _without_the_lowest_score(*naive()),
        "naive_estimates": naive_estimates,
    }
    curve = profile = None
    if with_curve or not sample.bins.exact:  # bins can be split only while the source is open
        deferred = {name: compute() for name, compute in deferred.items()}
    if with_curve:
        curve = threshold_curve(spec, naive()[0], result, deferred["naive_threshold"])
        if sample.limits.rates.cover_all and spec.design.has_tables:
            profile = _profile_at(naive()[0], np.array(curve.x))

    table, caution, note = None, None, _AUDIT if is_one_threshold else None
    if chosen is None:
        refusal = cache(ScoreDiagnoser(naive()[0] if with_curve else sample, spec, words).refusal)
        deferred["cause"] = refusal()[0] if with_curve else lambda: refusal()[0]
        deferred["reason"] = lambda: refusal()[1]()
    else:
        if spec.design.has_tables and sample.limits.covers(METRICS["accuracy"], chosen):
            table = Table(*(round(cell, 9) for cell in sample.table(goal.metric, chosen)))
        caution = _caution(sample, chosen) if spec.design.has_tables else None
        capped = next((each for each in spec.goals if not each.is_share_of_units), goal)
        note = (
            None
            if spec.design.sets_weights
            else sample.cap_note(capped, chosen, spec.design.weights, unit_noun(spec.design.units))
        )
    return Finding(
        rule=rule,
        method=result.method,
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
    return {name: sample.estimate(ratio, threshold) for name, ratio in covered.items()}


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
    """Summarize the marked thresholds, and as many others as give no row away."""
    points = _points(spec)
    order = np.argsort(result.candidates, kind="stable")
    order = order[np.isfinite(result.candidates[order])]
    tested, certified = result.candidates[order], result.certified[order]
    # The naive threshold may have split bins that the method left whole.
    as_tested = result.sample if isinstance(result, ScoreResult) else sample
    spread = as_tested.spread_thresholds(points)
    if result.method in _FEW_CANDIDATES or not len(tested):
        shown = thin(np.arange(len(tested)), min(points, max(len(spread), _FEWEST_TESTED)))
        if len(tested):  # untested points fill in only around a few candidates, or beyond many
            beyond = (spread < tested[0]) | (spread > tested[-1])
            spread = spread[beyond | (len(tested) < _FEWEST_TESTED)]
    else:
        shown = np.unique(np.minimum(tested.searchsorted(spread), len(tested) - 1))
        spread = spread[:0]
    at = tested[shown] if spec.grid else disclosure.between_scores(as_tested, tested[shown])
    verdicts: dict[float, bool | None] = dict(
        zip(at.tolist(), certified[shown].tolist(), strict=True)
    )

    marks = _marks(spec, result)
    verdicts |= dict.fromkeys(marks, result.chosen is not None)
    if (naive := _naive_if_apart(spec, sample, naive, result)) is not None:
        marks.append(naive)
    for thresholds in filter(len, (at, disclosure.between_scores(as_tested, spread))):
        falling = np.sort(thresholds)[::-1]
        fixed = [*marks, *(result.other_side or ())]
        marks += falling[disclosure.spaced_thresholds(sample, falling, fixed)].tolist()
    x = np.unique(np.array(marks, dtype=np.float64))
    summaries = [sample.summary(goal, x, spec.budget.level) for goal in spec.goals]
    return build_curve(x, [verdicts.get(threshold) for threshold in x.tolist()], summaries)


def build_profile(sample: ScoreSample, marks: Sequence[float]) -> Profile:
    """Count what some thresholds flag, without giving a row away beside tables at the marks."""
    falling = disclosure.between_scores(sample, sample.spread_thresholds(_PROFILE_POINTS))
    return _profile_at(sample, falling[disclosure.spaced_thresholds(sample, falling, marks)])


def _profile_at(sample: ScoreSample, thresholds: Floats) -> Profile:
    bins, falling = sample.weighted, np.sort(thresholds)[::-1]
    positives, negatives = (np.round(c + 0.0, 6).tolist() for c in bins.cells_at(falling)[:2])
    totals = round(float(bins.totals[0]), 6), round(float(bins.totals[1]), 6)
    return Profile(tuple(falling.tolist()), tuple(positives), tuple(negatives), totals)


def _marks(spec: ScoreSpec, result: Result) -> list[float]:
    """Return the threshold that always has its table: the chosen one, or the only one given."""
    if spec.grid is not None and len(result.candidates) == 1:
        return [result.candidates.item()]
    return [] if result.chosen is None else [result.chosen]


def _naive_if_apart(
    spec: ScoreSpec, sample: ScoreSample, naive: float | None, result: Result
) -> float | None:
    """Return the naive threshold if its table may be shown. Two sides' tables could be close."""
    if naive is None or result.other_side is not None:
        return None
    return naive if disclosure.can_show_table(sample, naive, _marks(spec, result)) else None


def _without_the_lowest_score(sample: ScoreSample, threshold: float | None) -> float | None:
    """Round down a threshold that flags every row, since it lies just below the lowest score."""
    ends = sample.bins.score_range()
    if threshold is None or ends is None or threshold > ends[0]:
        return threshold
    return min(threshold, *disclosure.rounded_range(ends, sum(sample.bins.totals)) or ())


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
