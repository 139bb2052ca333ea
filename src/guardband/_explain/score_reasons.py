"""Why no threshold was certified for one score a row, under any design, and what would help."""

import math
from collections.abc import Callable
from dataclasses import dataclass, replace
from functools import cached_property

import numpy as np

from guardband._certificate.contents import Cause
from guardband._core.errors import percent
from guardband._core.requirements import NEGATIVES, POSITIVES, Goal, Shape, terms_in
from guardband._core.types import Array, Floats
from guardband._core.validate import confidence_of
from guardband._core.vocabulary import AMOUNTS, Vocabulary, metric_name, unit_noun
from guardband._evidence.evidence import looks_fine
from guardband._evidence.score_sample import ScoreSample
from guardband._explain import cautions
from guardband._explain.approximation import INSPECTED_THRESHOLDS, Approximation
from guardband._explain.attempts import cost_of_another
from guardband._explain.diagnosis import (
    HINT_CHANCE,
    Diagnosis,
    GoalStatus,
    Refusal,
    describe_further,
    describe_total,
)
from guardband._explain.populations import FEWEST_OF_A_CLASS, PilotSample
from guardband._methods.choice import method_for
from guardband._methods.spec import ScoreSpec
from guardband._stats import binomial

_STUDY_ADVICE = (
    "If you have unlabelled scores, a study (guardband sample, or Study) may need far fewer."
)
_MOST_PARTS_SIMULATED = 10
# Rows cannot show that precision is low at a threshold that flags hardly any of them. So a verdict
# on it covers the thresholds that keep at least this share of the class.
_LEAST_KEPT = 0.05


@dataclass(frozen=True)
class ScoreDiagnoser:
    sample: ScoreSample
    spec: ScoreSpec
    words: Vocabulary

    def refusal(self) -> tuple[Cause, Callable[[], str]]:
        """Return the cause, and a function for the reason, whose figures may take a simulation."""
        closing = cost_of_another(self.spec.budget)
        if (
            settled := self._unsampled()
            or self._missing_or_reversed_class()
            or self.shown_impossible()
        ):
            return settled.cause, lambda: f"{settled.reason} {closing}"
        cause, opening = self._heavy_unit() or self._at_candidates.undecided()
        return cause, lambda: f"{opening} {self._hint()} {closing}"

    def shown_impossible(self) -> Refusal | None:
        """Say that more rows will not help, if these rows show it at the stated confidence."""
        if not len(self._thresholds):
            reason = "Every score is -inf, so no threshold flags a row. Check the scores."
            return Refusal("weak_model", reason)
        weak = next(filter(None, map(self._too_weak, self.spec.goals)), None)
        if refusal := weak or self._at_thresholds.conflict(self._describe_trade_off):
            return refusal
        if self.spec.grid is None or not self._at_candidates.all_refuted:
            return None
        asked = " and ".join(goal.in_words for goal in self.spec.goals)
        return Refusal(
            "weak_thresholds",
            f"These {self._noun}s show that no given threshold meets {asked}. That says nothing "
            "about other thresholds: to search them all, leave out thresholds, and with them any "
            "fwer, starts or bound.",
        )

    @property
    def _noun(self) -> str:
        return "row" if self.spec.design.units is None else unit_noun(self.spec.design.units)

    @property
    def _level(self) -> float:
        return self.spec.budget.delta / len(self.spec.goals)

    @cached_property
    def _thresholds(self) -> Floats:
        """Every threshold that a rule could use, or a spread of them where tests are slow."""
        if self.sample.is_binomial:
            return self.sample.bins.low[self.sample.bins.possible]
        return self.sample.spread_thresholds(INSPECTED_THRESHOLDS)

    @cached_property
    def _counts(self) -> dict[Goal, tuple[Array, Array]]:
        """Each goal's hits and misses at those thresholds."""
        return {g: self.sample.hits_and_misses(g, self._thresholds) for g in self.spec.goals}

    @cached_property
    def _at_thresholds(self) -> Diagnosis:
        goals = [self._status(goal, self._thresholds) for goal in self.spec.goals]
        return Diagnosis(goals, self._noun, "threshold")

    @cached_property
    def _at_candidates(self) -> Diagnosis:
        if self.spec.grid is None:
            return self._at_thresholds
        goals = [self._status(goal, self.spec.grid.candidates) for goal in self.spec.goals]
        return Diagnosis(goals, self._noun, "given threshold")

    def _status(self, goal: Goal, thresholds: Floats) -> GoalStatus:
        bins = self.sample.bins
        is_known = thresholds is self._thresholds
        counts = self._counts[goal] if is_known else self.sample.hits_and_misses(goal, thresholds)
        if goal.is_of_units or (goal.monotone and self.sample.is_binomial):
            counted = round(np.add(*counts).max())
        elif self.spec.grid is not None or goal.monotone:
            counted = int(np.add(*goal.tested.counts(bins.cells_at(thresholds))).max())
        else:  # as many as could count if the model made no error
            classes = zip(bins.totals, (POSITIVES, NEGATIVES), strict=True)
            counted = sum(size for size, cells in classes if goal.tested.hits & cells)
        return GoalStatus(
            goal.in_words,
            refuted=lambda: self.sample.refuted(goal, thresholds, self._level),
            looks_fine=looks_fine(*counts, goal.alpha),
            counted=counted,
            fewest=method_for(self.spec, bins.totals).need(goal).fewest,
            counted_noun=unit_noun(self.spec.design.units)
            if goal.is_of_units
            else self.words.rows_in.get(goal.counted, "row"),
        )

    def _too_weak(self, goal: Goal) -> Refusal | None:
        hits, misses = self._counts[goal]
        covered, among, level = np.ones(len(hits), dtype=bool), "", self._level
        if goal.is_ranked:
            # A tenth of the level allows for a threshold keeping fewer rows here than it should.
            rows_hit = hits if self.sample.is_binomial else self._rows_hit(goal)
            size = int(rows_hit.max())
            kept = max(_LEAST_KEPT, math.ceil(100 * (1 - (level / 10) ** (1 / max(size, 1)))) / 100)
            if kept > 0.5:
                return None
            covered = hits * size > binomial.errors_allowed(size, kept, level / 10) * hits.max()
            rows = "positives" if goal.tested.hits <= POSITIVES else "negatives"
            among, level = f" that keeps {kept:.0%} or more of the {rows}", 0.9 * level
        if (misses <= goal.alpha * (hits + misses))[covered].any():  # a short cut
            return None
        if not self.sample.refuted(goal, self._thresholds[covered], level).all():
            return None
        # The most dependable cut has the lowest risk once a margin for its size is added.
        best = int(((misses + 2 * np.sqrt(misses + 1) + 2) / (hits + misses + 4)).argmin())
        seen = goal.value_at(misses[best] / (hits[best] + misses[best] or 1))
        figure = _figure(goal, seen)
        detail = f"At its most dependable, {_name(goal)} is about {figure} (an estimate). "
        if goal.requirement.metric == "accuracy" and goal.shape is Shape.OTHER:
            detail += "To promise accuracy among confident answers alone, use the selective task. "
        return Diagnosis((), self._noun, "threshold").too_weak(goal.in_words, among, detail)

    def _rows_hit(self, goal: Goal) -> Array:
        return np.asarray(goal.tested.counts(self.sample.bins.cells_at(self._thresholds))[0])

    def _describe_trade_off(self) -> str:
        met = [status.looks_fine for status in self._at_thresholds.goals]
        for index, goal in reversed(list(enumerate(self.spec.goals))):
            others = np.all(met[:index] + met[index + 1 :], axis=0)
            if others.any():
                shares = goal.tested.of_counts(*self.sample.hits_and_misses(goal, self._thresholds))
                best = goal.value_at(1 - float(np.nan_to_num(shares)[others].max()))
                figure = _figure(goal, best)
                return f"With the rest met, {_name(goal)} is at best {figure} (an estimate). "
        return ""

    def _missing_or_reversed_class(self) -> Refusal | None:
        for goal in self.spec.goals:
            for size, cells in zip(self.sample.bins.totals, (POSITIVES, NEGATIVES), strict=True):
                can_lack_them = goal.is_of_units and cells == NEGATIVES  # such units pass
                if size == 0 and goal.tested.hits <= cells and not can_lack_them:
                    return Refusal(
                        "missing_class",
                        f"There is no {self.words.rows_in[cells]} among the labels, so "
                        f"{_name(goal)} cannot be shown. Label more rows, and check which label "
                        "is the positive one.",
                    )
        reversal = cautions.reversed_scores(self.sample.bins)
        if not self.words.has_true_negatives:  # missed objects look like reversed scores
            return None
        return None if reversal is None else Refusal("reversed_scores", reversal)

    def _unsampled(self) -> Refusal | None:
        thresholds = self._thresholds if self.spec.grid is None else self.spec.grid.candidates
        for goal in () if self.sample.limits.rates.cover_all else self.spec.goals:
            if len(thresholds) and np.isinf(self.sample.limit_at_each(goal, thresholds)).all():
                side = "flagged" if goal.tested.misses <= {"tp", "fp"} else "not flagged"
                rows = f"rows that would be {side}" if len(goal.tested.misses) == 1 else "rows"
                return Refusal(
                    "unsampled_rows",
                    f"A miss for {goal.in_words} could lie among {rows} but have a sampling rate "
                    "of 0. Label a random share of those too, and give that rate in sampled.",
                )
        return None

    def _heavy_unit(self) -> Refusal | None:
        design = self.spec.design
        remedies = {
            "a higher rate for the rows that are sampled least": design.is_sampled,
            "a lower cap": design.cap and not all(g.is_share_of_units for g in self.spec.goals),
            "more controls": design.prevalence,
        }
        helps = ", ".join(remedy for remedy, applies in remedies.items() if applies)
        if self.sample.is_binomial or not helps or not self._forecast.is_stopped_by_the_limit():
            return None
        return Refusal(
            "heavy_unit",
            f"The heaviest possible {self._noun} is what prevents a certificate: the test must "
            "allow for one that was not drawn, and it would outweigh many of these. What would "
            f"help is {helps} or more {self._noun}s.",
        )

    @cached_property
    def _forecast(self) -> Approximation:
        return Approximation(self.sample, self.spec)

    def _hint(self) -> str:
        if not self.sample.is_binomial:
            needed = self._forecast.rows_needed(HINT_CHANCE)
            return describe_total(needed, self.sample.size, self._noun)
        has_many_parts = self.spec.budget.parts > _MOST_PARTS_SIMULATED
        hint = self._plan_advice() if has_many_parts else self._simulated_hint()
        return f"{hint} {_STUDY_ADVICE}" if suits_a_study(self.spec, self.words) else hint

    def _plan_advice(self) -> str:
        """Simulating for each of many parts would be slow. A plan knows nothing of their number."""
        if min(self.sample.bins.totals) < FEWEST_OF_A_CLASS or self.spec.grid is not None:
            return "More labelled rows may help."
        return (
            "To estimate the rows that it needs in all, make a plan with its rows as the pilot "
            f"and a confidence of {percent(confidence_of(self.spec.budget.level))}."
        )

    def _simulated_hint(self) -> str:
        from guardband._explain.simulation import Simulation

        spec, pilot = self.spec, PilotSample.from_bins(self.sample.bins)
        if spec.grid is not None:
            tp, fp, _, _ = self.sample.bins.cells_at(spec.grid.candidates)
            on_the_curves = pilot.scores_flagging((tp + fp) / pilot.rows)
            spec = replace(spec, grid=replace(spec.grid, candidates=on_the_curves))
        simulation = Simulation.from_pilot(pilot, spec, adds_to_pilot=True)
        return describe_further(simulation.rows_needed(HINT_CHANCE))


def suits_a_study(spec: ScoreSpec, words: Vocabulary) -> bool:
    """Return whether a study may save labels: for one ranked goal, on positives and negatives."""
    goal, *others = spec.goals
    return goal.is_ranked and not others and words.positives == Vocabulary().positives


def _figure(goal: Goal, value: float) -> str:
    return f"{value:.3g}" if goal.requirement.metric in AMOUNTS else f"{value:.1%}"


def _name(goal: Goal) -> str:
    return metric_name(goal.requirement.metric, terms_in([goal]))
