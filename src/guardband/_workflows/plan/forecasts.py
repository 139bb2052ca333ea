"""The model that a plan assumes, with the way to forecast certificates from it."""

from collections.abc import Sequence
from typing import NamedTuple, TypeAlias

import numpy as np

from guardband._core.requirements import Goal
from guardband._core.types import Bools
from guardband._evidence.bins import Bins
from guardband._evidence.tally import Tally
from guardband._explain.approximation import Approximation
from guardband._explain.populations import PilotSample, Populations, binormal
from guardband._explain.simulation import Simulation, meets
from guardband._methods.spec import ScoreSpec

# Plain rows are quick enough to simulate. Under a design the tests are too slow for that.
Forecast: TypeAlias = Simulation | Approximation

_MANY = 10**8  # rows, so that expected counts lose nothing by being whole


class AssumedModel(NamedTuple):
    forecast: Forecast
    curves: Populations
    assumption: str
    prevalence: float
    auc: float | None
    noun: str = "rows"

    def meets(self, goals: Sequence[Goal]) -> Bools:
        """Mark where each curve meets the goals. Whole units are judged at a spread of cuts."""
        met = meets(self.curves, [goal for goal in goals if not goal.is_of_units])
        for goal in (goal for goal in goals if goal.is_of_units):
            assert isinstance(self.forecast, Approximation)
            sample = self.forecast.sample
            spread = sample.spread_thresholds(len(sample.bins.low))
            fine = spread[sample.sums(goal, spread).looks_fine(goal.alpha)]
            met &= np.isin(sample.bins.low, fine)
        return met


def from_pilot(spec: ScoreSpec, tally: Tally) -> AssumedModel:
    if not spec.is_binomial:
        return _approximated(spec, tally, "more rows like the pilot's, drawn in the same way")
    bins = tally.bins
    simulation = Simulation.from_pilot(PilotSample.from_bins(bins), spec)
    assumption = (
        f"the rising curves that fit the pilot's {tally.rows:,} rows (AUC {bins.auc:.3f}). The "
        "range spans nearly all of them."
    )
    return AssumedModel(
        simulation, simulation.curves, assumption, bins.totals[0] / tally.rows, bins.auc
    )


def from_auc(spec: ScoreSpec, prevalence: float, auc: float) -> AssumedModel:
    curve = binormal(prevalence, min(auc, 1 - 1e-12))
    if not spec.is_binomial:
        model = f"normal scores with an AUC of {auc:.4g}, given as calibrated probabilities"
        approximated = _approximated(spec, _expected_sample(spec, curve), model)
        return approximated._replace(prevalence=prevalence, auc=auc)
    assumption = (
        f"normal scores of equal variance in both classes, with an AUC of {auc:.4g} and a "
        f"prevalence of {prevalence:.3g}. Label noise among the top scores would need more rows."
    )
    simulation = Simulation(curve, spec, np.random.default_rng(spec.seed))
    return AssumedModel(simulation, curve, assumption, prevalence, auc)


def _approximated(spec: ScoreSpec, tally: Tally, model: str) -> AssumedModel:
    sample = spec.sample(tally)
    bins = sample.weighted
    total = sum(bins.totals)
    rows = "rows" if spec.design.mirrors_population else "sampled rows"
    return AssumedModel(
        Approximation(sample, spec),
        Populations(bins.positives[None] / total, bins.negatives[None] / total),
        assumption=f"{model}, and they rest on the normal approximation.",
        prevalence=bins.totals[0] / total,
        auc=None,
        noun=rows if spec.design.units is None else "units",
    )


def _expected_sample(spec: ScoreSpec, curve: Populations) -> Tally:
    """Return what sampling keeps of a curve, once its scores are calibrated probabilities."""
    positives, negatives = curve.positives[0], curve.negatives[0]
    with np.errstate(invalid="ignore"):
        scores = positives / (positives + negatives)
    falling = scores < np.fmin.accumulate(np.append(np.inf, scores[:-1]))
    scores, rates = scores[falling], spec.limits.rates
    kept = [
        np.round(_MANY * shares[falling] * np.array(by_band)[rates.bands(scores)]).astype(np.int64)
        for shares, by_band in ((positives, rates.positives), (negatives, rates.negatives))
    ]
    return Tally.exact(Bins(scores, scores, *kept).take(kept[0] + kept[1] > 0))
