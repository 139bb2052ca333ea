"""From a rule and labelled rows to what an audit measures, for each kind of rule."""

import math
from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field, replace
from typing import Any

import numpy as np

from guardband._base.errors import count
from guardband._base.groups import text_of
from guardband._base.labels import as_groups
from guardband._base.types import Bools, Ints, Scalar
from guardband._certificate import deciding, tiered
from guardband._certificate.contents import Contents
from guardband._certificate.records import Profile
from guardband._certificate.rules import Bands, ByClass, ScoreRule, Shared, Threshold, Tiers
from guardband._data.bins import Counted
from guardband._data.columns import Columns, check_group_count
from guardband._data.decided import ANYWHERE, decided
from guardband._data.design import Design, Pooled, RowMean, Sets
from guardband._data.requirements import SET_METRICS, Goal
from guardband._data.weighed_evidence import weighed
from guardband._data.weighing import Weighing
from guardband._explain import counts as explain
from guardband._routes import intervals
from guardband._routes.intervals import Measure, Share
from guardband._tasks import new_rows
from guardband.tables import Table
from guardband.tables._ratio import METRICS, Ratio


@dataclass(frozen=True, kw_only=True)
class Sample:
    """Some rows under one rule: all of them, or those of a group, a class or a label."""

    name: Scalar | None = None
    threshold: float | None = None
    counts: dict[str, int]
    table: Table | None = None
    measures: Mapping[str, Measure] = field(default_factory=dict)
    baseline: Mapping[str, Measure] = field(default_factory=dict)
    differences: Mapping[str, Measure] = field(default_factory=dict)
    profile: Profile | None = None
    parts: Sequence["Sample"] = ()
    notes: tuple[str, ...] = ()


@dataclass(frozen=True)
class OneScore:
    """Rows with one score each, and what the rule and any baseline decide for them."""

    rows: Columns  # with higher meaning more positive, as routes see them
    flagged: Bools
    baseline: Bools | None
    design: Design
    metrics: Mapping[str, Ratio]
    lower_is_positive: bool

    def take(self, rows: Ints, group: Scalar | None) -> "OneScore":
        return replace(
            self,
            rows=self.rows.take(rows),
            flagged=self.flagged[rows],
            baseline=None if self.baseline is None else self.baseline[rows],
            design=self.design.for_group(group) if group is not None else self.design,
        )

    @property
    def counts(self) -> dict[str, int]:
        counts = {"rows": len(self.flagged), "positives": int(self.rows.labels.sum())}
        if self.rows.units is not None:
            counts["units"] = len(np.unique(self.rows.units))
        return counts

    def sample(self, thresholds: Sequence[float], **fields: Any) -> Sample:
        """``thresholds`` are all those that decide some row, as the caller has them."""
        weighing = Weighing.of(self.design, lower_is_positive=self.lower_is_positive)
        rules = [(self.flagged, [-t if self.lower_is_positive else t for t in thresholds])]
        if self.baseline is not None:
            rules.append((self.baseline, list(ANYWHERE)))
        new, *olds = decided(self.rows, weighing, *rules)
        metrics = self.metrics.items()
        for old in olds:
            fields["baseline"] = {name: intervals.measure(old, ratio) for name, ratio in metrics}
            fields["differences"] = {n: intervals.difference(new, old, r) for n, r in metrics}
        measures = {name: intervals.measure(new, ratio) for name, ratio in metrics}
        return Sample(counts=self.counts, table=new.table(), measures=measures, **fields)

    def profile(self) -> Profile | None:
        if not len(self.flagged):
            return None
        weighing = Weighing.of(self.design, lower_is_positive=self.lower_is_positive)
        if not weighing.rates.cover_all:
            return None
        tally = self.rows.tally().exact_at(np.array(weighing.rates.edges, dtype=np.float64))
        profile = explain.profile(weighed(tally, weighing).weighted)
        return profile.negated() if self.lower_is_positive else profile


def of_threshold(rows: OneScore, threshold: float, groups: Any) -> Sample:
    if groups is None:
        rows = replace(rows, design=rows.design.for_group(None))
        return rows.sample([threshold], threshold=threshold, profile=rows.profile())
    names, codes = as_groups(groups)
    check_group_count(len(names))
    return of_parts(rows, names, codes, [threshold] * len(names), threshold)


def of_parts(
    rows: OneScore,
    names: Sequence[Scalar],
    part_of_row: Ints,
    thresholds: Sequence[float | None],
    shared: float | None = None,
    *,
    by_class: bool = False,
) -> Sample:
    """A group with no threshold is left out, but a class with none is sent to a person."""
    order = np.argsort(part_of_row, kind="stable")
    edges = np.searchsorted(part_of_row[order], np.arange(len(names) + 1))
    parts = []
    for index, (name, threshold) in enumerate(zip(names, thresholds, strict=True)):
        if threshold is not None:
            own = rows.take(order[edges[index] : edges[index + 1]], name)
            profile = own.profile() if index < explain.CURVES_OF_MANY else None
            parts.append(own.sample([threshold], name=name, threshold=threshold, profile=profile))
    has_rule = np.array([*(by_class or t is not None for t in thresholds), shared is not None])
    covered = has_rule[part_of_row]
    notes: tuple[str, ...] = ()
    if not covered.all():
        notes = (f"Left out {count(int((~covered).sum()), 'row')} that no certified rule covers.",)
    whole = rows.take(np.flatnonzero(covered), None)
    if getattr(rows.design, "prevalence", None):  # groups of fixed sizes do not add up
        return Sample(counts=whole.counts, threshold=shared, parts=parts, notes=notes)
    never = -math.inf if rows.lower_is_positive else math.inf
    every = [never if t is None else t for t in thresholds if by_class or t is not None]
    return whole.sample(every, threshold=shared, parts=parts, notes=notes)


def of_bands(rows: OneScore, rule: Bands, goals: Sequence[Goal]) -> Sample:
    """Each side's metric at its own threshold, and the share of the rows that get each decision."""
    sign = -1 if rule.lower_is_positive else 1
    decisions = deciding.decide(rule, sign * rows.rows.scores).values
    rejecting, accepting = (
        (rule.high, rule.low) if rule.lower_is_positive else (rule.low, rule.high)
    )

    def measured(flagged: Bools, ratio: Ratio, threshold: float | None = None) -> Measure:
        own = replace(rows, flagged=flagged, metrics={"": ratio})
        return own.sample(ANYWHERE if threshold is None else [threshold]).measures[""]

    measures = {}
    for goal in goals:
        if goal.tested.misses == {"fn"}:
            measures[goal.requirement.metric] = measured(
                decisions != "reject", goal.metric, rejecting
            )
        elif goal.tested.misses == {"fp"}:
            measures[goal.requirement.metric] = measured(
                decisions == "accept", goal.metric, accepting
            )
    for decision in rule.outcomes:
        measures[f"{decision}ed"] = measured(decisions == decision, METRICS["flagged"])
    return Sample(counts=rows.counts, measures=measures, profile=rows.profile())


def of_certificate(
    cert: Contents, rule: ScoreRule, read: new_rows.ScoredRows, rows: OneScore, groups: Any
) -> Sample:
    """For a certificate about one score a row, other than triage."""
    if not cert.parts:
        assert cert.threshold is not None
        return of_threshold(rows, cert.threshold, groups)
    if isinstance(rule, Shared):  # it is used in new groups too, so they are audited
        names, codes = as_groups(groups)
        present = set(map(text_of, names))
        names += [name for name in rule.names if text_of(name) not in present]
        check_group_count(len(names))
        return of_parts(rows, names, codes, [cert.threshold] * len(names), cert.threshold)
    assert read.part_of_row is not None
    names, by_class = list(rule.by_part), isinstance(rule, ByClass)
    return of_parts(rows, names, read.part_of_row, rule.cutoffs, cert.threshold, by_class=by_class)


def of_tiers(cert: Contents, rule: Tiers, right: Any, sure: Any) -> Sample:
    tier, results = new_rows.answered_by_tiers(cert, tiered.usable(cert), right, sure)
    measures = {"accuracy": Share.of_losses(1 - results), "error": Share.of_losses(results)}
    if cert.requirements[0].metric == "agreement":
        measures = {"agreement": measures["accuracy"]}
    for index, name in enumerate(rule.names):
        measures[f"answered by tier {name}"] = Share.of_losses((tier != index) + 0.0)
    return Sample(counts={"rows": len(tier)}, measures=measures)


def of_sets(
    cert: Contents, rule: ScoreRule, design: Sets, goals: Sequence[Goal], y_true: Any, y_score: Any
) -> tuple[Sample, str]:
    """Also the rows' fingerprint."""
    if cert.parts:
        columns, seen = new_rows.label_columns(cert, design, y_true, y_score)
        parts = []
        for part, (labels, scores) in zip(cert.parts, columns, strict=True):
            if part.threshold is not None:
                own = Threshold(threshold=part.threshold, lower_is_positive=rule.lower_is_positive)
                flagged = deciding.decide(own, scores).values
                plain = Columns(labels, scores, Counted({}))
                rows = OneScore(plain, flagged, None, design, SET_METRICS, False)
                parts.append(rows.sample(ANYWHERE, name=part.name, threshold=part.threshold))
        return Sample(counts={"rows": seen.rows}, parts=parts), seen.fingerprint
    counts, seen = new_rows.set_counts(cert, rule, design, y_true, y_score)
    measures = {}
    if isinstance(design, Pooled):
        for goal in goals:
            new_rows.check_cap(design, goal, counts)
            hits, misses = (each + 0.0 for each in goal.metric.counts(counts.cells))
            as_metric = intervals.metric_of_share(goal.metric)
            share = Share(hits, misses, np.ones(len(hits)), design.most, design.most, as_metric)
            measures[goal.requirement.metric] = share
    else:
        averaging = design if isinstance(design, RowMean) else RowMean()
        for name, ratio in SET_METRICS.items():
            measures[name] = Share.of_losses(1 - averaging.per_row(ratio, counts))
    tp, fp, fn = (int(np.sum(cell)) for cell in counts.cells[:3])
    table = Table(tp, fp, fn, seen.cells - tp - fp - fn)
    sample = Sample(
        counts={"rows": seen.rows}, threshold=cert.threshold, table=table, measures=measures
    )
    return sample, seen.fingerprint
