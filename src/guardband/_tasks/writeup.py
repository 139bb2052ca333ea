"""A route's result as a certificate, on the scale and in the words of the caller."""

import warnings
from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass, replace
from functools import partial
from typing import Any

from guardband._base.errors import CertificateWarning, InputError
from guardband._base.frozen import Frozen
from guardband._base.types import Scalar
from guardband._certificate.rules import OneThreshold
from guardband._certificate.vocabulary import VOCABULARIES, Task
from guardband._data.bins import Bins, Tally
from guardband._data.clusters import Clusters
from guardband._data.design import Weighted
from guardband._data.requirements import Goal
from guardband._data.scale import HalfType, held_by
from guardband._explain import cautions, weighed, weighed_reasons
from guardband._explain import counts as explain
from guardband._explain.reasons import diagnose
from guardband._result import Certificate
from guardband._routes.question import Question
from guardband._routes.results import TallyResult
from guardband.tables import Table
from guardband.tables._ratio import Ratio

# With more parts than this, a refused one does not get a simulation of its own.
_PARTS_WITH_FIGURES = 10
_AUDIT = "For the metrics at that threshold, each with an interval, use audit."


@dataclass(frozen=True)
class Writeup:
    """What a certificate records beside the result. ``rule`` still lacks its threshold."""

    rule: OneThreshold
    settings: dict[str, Scalar | None]
    half_type: HalfType | None = None
    task: Task = "binary"

    def oriented(self, tally: Tally) -> Tally:
        """The tally as routes see it, with higher meaning more positive."""
        return tally.negated() if self.rule.lower_is_positive else tally

    def answer(self, question: Question, tally: Tally, **fields: Any) -> Certificate:
        return self.of_counts(question, question.test(self.oriented(tally)), **fields)

    def of_counts(
        self, question: Question, result: TallyResult, *, with_curve: bool = True, **fields: Any
    ) -> Certificate:
        goals = question.goals
        budget = question.budget
        objective = question.objective
        words = VOCABULARIES[self.task]
        metrics = {goal.requirement.metric: goal.metric for goal in goals}
        promised = set(metrics.values())  # abstention has two names for one metric
        metrics |= {
            n: words.metrics[n] for n in words.usual_metrics if words.metrics[n] not in promised
        }
        metrics |= {objective.name: objective.shown or objective.ratio}
        around = self._around_counts if result.units is None else self._around_weighed
        found = around(question, result, metrics, with_curve=with_curve)
        found["notes"] = (*fields.pop("notes", ()), *found.get("notes", ()))
        settings = {"maximize": objective.name, **self.settings}
        if question.grid is not None:
            bound = question.grid.bound if result.units is None else "dirichlet"
            settings |= {"bound": bound, "fwer": question.grid.procedure.name}
            fields["candidates"] = tuple(result.candidates[result.certified].tolist())
        bins = result.tally.bins
        if with_curve and (result.units is None or result.units.weighing.rates.cover_all):
            # A refusal shows its table at the one threshold that was tested, or at the naive one.
            marks = [found["naive_threshold"]] if result.chosen is None else []
            if question.grid is not None and len(result.candidates) == 1:
                marks = result.candidates.tolist()
            fields["profile"] = explain.profile(
                bins if result.units is None else result.units.weighted,
                explain.points_for(budget),
                [mark for mark in marks if mark is not None],
            )
        if question.grid is not None and len(result.candidates) == 1 and result.chosen is None:
            found["notes"] += (_AUDIT,)
        counts = {
            "rows": sum(bins.totals),
            "positives": bins.totals[0],
            "set_aside": result.set_aside,
        }
        if isinstance(result.units, Clusters):
            counts["units"] = result.units.units
        return self.certificate(
            threshold=result.chosen,
            requirements=tuple(goal.requirement for goal in goals),
            confidence=budget.confidence,
            attempts=budget.attempts,
            design=question.design,
            method=result.method,
            seed=question.seed,
            settings=settings,
            counts=counts,
            score_range=bins.score_range(),
            fingerprint=result.tally.fingerprint,
            p_value=result.p_value,
            terms=terms_of(goals),
            **found | fields,
        )

    def certificate(self, **fields: Any) -> Certificate:
        """From fields whose thresholds are still as the routes saw them."""
        # The caller's own thresholds stay as they were given.
        half_type = None if "candidates" in fields else self.half_type
        naive = fields["naive_threshold"]
        fields["threshold"] = self._for_the_caller(fields["threshold"], half_type)
        if callable(naive):
            fields["naive_threshold"] = partial(self._for_the_caller, naive, half_type)
        else:
            fields["naive_threshold"] = self._for_the_caller(naive, half_type)
        if self.rule.lower_is_positive:
            _negate(fields)
        rule = replace(self.rule, threshold=fields["threshold"])
        return Certificate(certified=rule.usable, rule=rule, task=self.task, **fields)

    def _for_the_caller(
        self, threshold: Callable[[], float | None] | float | None, half_type: HalfType | None
    ) -> float | None:
        held = held_by(half_type, threshold() if callable(threshold) else threshold)
        return 0.0 - held if self.rule.lower_is_positive and held is not None else held

    def _around_counts(
        self,
        question: Question,
        result: TallyResult,
        metrics: dict[str, Ratio],
        *,
        with_curve: bool,
    ) -> dict[str, Any]:
        """The table, the estimates, the naive threshold, the curve, and any warning or reason."""
        goals = question.goals
        budget = question.budget
        bins = result.tally.bins
        table = explain.table_at(bins, result.chosen)
        found: dict[str, Any] = {"table": table, "estimates": explain.estimates(table, metrics)}
        if with_curve or not bins.exact:
            bins, threshold = explain.naive(result.tally, goals, question.objective)
            found["naive_threshold"] = threshold
            found["naive_estimates"] = _estimates_at(bins, threshold, metrics)
            found["curve"] = (
                explain.curve(bins, result, threshold, goals, budget) if with_curve else None
            )
        else:  # one of many groups, whose naive threshold may never be read
            found["naive_threshold"] = partial(_naive_threshold, result.tally, question)
            found["naive_estimates"] = partial(_naive_estimates, result.tally, question, metrics)
            found["curve"] = None
        if table is not None:
            found["warnings"] = tuple(filter(None, [cautions.of_scores(bins, table)]))
        else:
            with_figures = budget.parts <= _PARTS_WITH_FIGURES
            refusal = diagnose(bins, question, VOCABULARIES[self.task], with_figures=with_figures)
            found["cause"], found["reason"] = refusal.cause, refusal.reason
        return found

    def _around_weighed(
        self,
        question: Question,
        result: TallyResult,
        metrics: dict[str, Ratio],
        *,
        with_curve: bool,
    ) -> dict[str, Any]:
        """The same under a design."""
        units = result.units
        goals = question.goals
        chosen = result.chosen
        assert units is not None
        for edge in units.weighing.rates.edges if self.half_type else ():
            if abs((held_by(self.half_type, edge) or 0) - edge) > 1e-6 * abs(edge):
                raise InputError(
                    f"{self.half_type} scores cannot hold the edge {abs(edge):.7g} in sampled, so "
                    "it is unclear which band a score beside it is in. Give the edge as that type "
                    "rounds it."
                )
        naive = weighed.naive(units, goals, question.objective)
        found: dict[str, Any] = {
            "table": weighed.table_at(units, goals[0].metric, chosen),
            "estimates": weighed.estimates(units, chosen, metrics),
            "naive_threshold": naive,
            "naive_estimates": weighed.estimates(units, naive, _first_two(metrics)),
            "curve": weighed.curve(units, result, naive, goals, question.budget)
            if with_curve
            else None,
        }
        if isinstance(question.design, Weighted):
            found["notes"] = weighed.cap_note(
                units, question.design, goals[0], result.tally, chosen
            )
        if chosen is None:
            why = weighed_reasons.diagnose(units, question, VOCABULARIES[self.task])
            found["cause"], found["reason"] = why
        elif units.weighing.rates.edges:  # rows sampled by score say little of chance unweighted
            found["warnings"] = tuple(filter(None, [cautions.reversed_scores(units.bins)]))
        else:
            table = Table(*units.bins.table_at(chosen))
            found["warnings"] = tuple(filter(None, [cautions.of_scores(units.bins, table)]))
        return found


def _naive_threshold(tally: Tally, question: Question) -> float | None:
    return explain.naive(tally, question.goals, question.objective)[1]


def _naive_estimates(
    tally: Tally, question: Question, metrics: dict[str, Ratio]
) -> Mapping[str, float | None]:
    return _estimates_at(*explain.naive(tally, question.goals, question.objective), metrics)


def _estimates_at(
    bins: Bins, threshold: float | None, metrics: dict[str, Ratio]
) -> Mapping[str, float | None]:
    return Frozen(explain.estimates(explain.table_at(bins, threshold), _first_two(metrics)))


def _first_two(metrics: dict[str, Ratio]) -> dict[str, Ratio]:
    return dict(list(metrics.items())[:2])


def terms_of(goals: Sequence[Goal]) -> dict[str, str]:
    return {goal.requirement.metric: goal.term for goal in goals if goal.term}


def announced(cert: Certificate) -> Certificate:
    """The certificate, after warning a program that may never print it."""
    for text in cert.warnings:
        warnings.warn(text, CertificateWarning, stacklevel=3)
    return cert


def _negate(fields: dict[str, Any]) -> None:
    """Subtracting from 0 never gives −0.0."""
    if fields["score_range"] is not None:
        low, high = fields["score_range"]
        fields["score_range"] = 0.0 - high, 0.0 - low
    if fields["curve"] is not None:
        fields["curve"] = fields["curve"].negated()
    if fields.get("profile") is not None:
        fields["profile"] = fields["profile"].negated()
    if "candidates" in fields:
        fields["candidates"] = tuple(0.0 - each for each in fields["candidates"])
