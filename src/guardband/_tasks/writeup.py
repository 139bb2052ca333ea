"""A route's result as a certificate, on the scale and in the words of the caller."""

import warnings
from collections.abc import Sequence
from dataclasses import dataclass, replace
from typing import Any

from guardband._base.errors import CertificateWarning
from guardband._base.types import Scalar
from guardband._certificate.rules import OneThreshold
from guardband._certificate.vocabulary import VOCABULARIES, Task
from guardband._data.bins import Tally
from guardband._data.design import RandomRows
from guardband._data.requirements import Goal
from guardband._data.scale import HalfType, held_by
from guardband._explain import cautions
from guardband._explain import counts as explain
from guardband._explain.reasons import diagnose
from guardband._result import Certificate
from guardband._routes.question import Question
from guardband._routes.results import TallyResult

# With more parts than this, a refused one does not get a simulation of its own.
_PARTS_WITH_FIGURES = 10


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
        words, goals, budget = VOCABULARIES[self.task], question.goals, question.budget
        bins, naive = explain.naive(result.tally, goals, question.objective)
        table = explain.table_at(bins, result.chosen)
        if table is not None:
            fields["warnings"] = tuple(filter(None, [cautions.of_scores(bins, table)]))
        elif "cause" not in fields:
            with_figures = budget.parts <= _PARTS_WITH_FIGURES
            refusal = diagnose(bins, question, words, with_figures=with_figures)
            fields["cause"], fields["reason"] = refusal.cause, refusal.reason
        settings = {"maximize": question.objective.name, **self.settings}
        if question.grid is not None:
            settings |= {"bound": question.grid.bound, "fwer": question.grid.procedure.name}
            fields["candidates"] = tuple(result.candidates[result.certified].tolist())
        metrics = {goal.requirement.metric: goal.metric for goal in goals}
        metrics |= {name: words.metrics[name] for name in words.usual_metrics}
        metrics |= {question.objective.name: question.objective.ratio}
        first_two = dict(list(metrics.items())[:2])
        positives, negatives = bins.totals
        counts = {"rows": positives + negatives, "positives": positives}
        return self.certificate(
            threshold=result.chosen,
            requirements=tuple(goal.requirement for goal in goals),
            confidence=budget.confidence,
            attempts=budget.attempts,
            design=RandomRows(),
            method=result.method,
            seed=question.seed,
            settings=settings,
            counts=counts | {"set_aside": result.set_aside},
            score_range=bins.score_range(),
            fingerprint=result.tally.fingerprint,
            p_value=result.p_value,
            table=table,
            estimates=explain.estimates(table, metrics),
            naive_threshold=naive,
            naive_estimates=explain.estimates(explain.table_at(bins, naive), first_two),
            curve=explain.curve(bins, result, naive, goals, budget) if with_curve else None,
            terms=terms_of(goals),
            **fields,
        )

    def certificate(self, **fields: Any) -> Certificate:
        """From fields whose thresholds are still as the routes saw them."""
        if "candidates" not in fields:  # the caller's own thresholds stay as they were given
            for name in ("threshold", "naive_threshold"):
                fields[name] = held_by(self.half_type, fields[name])
        if self.rule.lower_is_positive:
            _negate(fields)
        rule = replace(self.rule, threshold=fields["threshold"])
        return Certificate(certified=rule.usable, rule=rule, task=self.task, **fields)


def terms_of(goals: Sequence[Goal]) -> dict[str, str]:
    return {goal.requirement.metric: goal.term for goal in goals if goal.term}


def announced(cert: Certificate) -> Certificate:
    """The certificate, after warning a program that may never print it."""
    for text in cert.warnings:
        warnings.warn(text, CertificateWarning, stacklevel=3)
    return cert


def _negate(fields: dict[str, Any]) -> None:
    """Subtracting from 0 never gives −0.0."""
    for name in ("threshold", "naive_threshold"):
        if fields[name] is not None:
            fields[name] = 0.0 - fields[name]
    if fields["score_range"] is not None:
        low, high = fields["score_range"]
        fields["score_range"] = 0.0 - high, 0.0 - low
    if fields["curve"] is not None:
        fields["curve"] = fields["curve"].negated()
    if "candidates" in fields:
        fields["candidates"] = tuple(0.0 - each for each in fields["candidates"])
