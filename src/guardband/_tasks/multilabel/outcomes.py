"""What a rule for sets or masks did on fresh labelled rows."""

from collections.abc import Callable, Sequence
from contextlib import ExitStack
from dataclasses import dataclass, replace
from functools import partial
from typing import Any

import numpy as np

from guardband._certificate.contents import Contents, usable_rule
from guardband._core import validate
from guardband._core.arrays import same_length
from guardband._core.errors import InputError, count
from guardband._core.labels import as_groups
from guardband._core.metrics import Ratio
from guardband._core.requirements import Goal
from guardband._core.scale import oriented
from guardband._core.types import Floats
from guardband._evidence.designs.base import Decided
from guardband._evidence.designs.random_rows import RandomRows
from guardband._evidence.outcomes import MeanOutcomes, NewLosses, Outcomes, is_in_blocks, is_sorted
from guardband._evidence.rows import ScoredRows
from guardband._evidence.source import Source
from guardband._pipeline.score_outcomes import ScoreOutcomes
from guardband._rules.by_group import positions_among
from guardband._rules.language import Groups
from guardband._stats.intervals import Measure, Share, metric_from_share
from guardband._tasks.multilabel.background import ClassAxis
from guardband._tasks.multilabel.counts import SetCounter, SetCounts, SetSummary, summarize
from guardband._tasks.multilabel.coverage import COVERAGE, check_one_class_a_row
from guardband._tasks.multilabel.design import (
    SET_METRICS,
    EachLabel,
    Pooled,
    RowMean,
    SetDesign,
    metrics_with,
)
from guardband._tasks.multilabel.inputs import read_rows
from guardband._tasks.multilabel.most_rows import are_of_units, check_can_judge
from guardband._tasks.multilabel.row_columns import row_column
from guardband._tasks.multilabel.rule import ByClass, CellRule
from guardband._tasks.multilabel.units import UnitMean, in_units, unit_numbers


def set_outcomes(cert: Contents, source: Source, cap: Any, goals: Sequence[Goal]) -> Outcomes:
    rule, inputs = usable_rule(cert), source.load()
    assert isinstance(rule, CellRule)
    rule.check_applies(has_groups="groups" in inputs.columns)
    design, lower = _design_of_new_rows(cert, source, cap, goals), rule.lower_is_positive
    check_can_judge(design, goals)
    units, groups = (row_column(inputs, name, inputs.y_score) for name in ("units", "groups"))
    with ExitStack() as stack:
        rows = read_rows(
            inputs.y_true,
            inputs.y_score,
            design.ignore,
            stack,
            cert.classes,
            lower_is_positive=lower,
        )
        if isinstance(rule, ByClass):
            rows = replace(rows, class_axis=rule.class_axis)
        elif design.classes:
            axis = ClassAxis(design.class_axis, len(design.classes), design.background)
            rows = replace(rows, class_axis=axis)
        summary = summarize(replace(rows, adaptive=rule.adaptive), unit_numbers(units))
        if COVERAGE in (cert.terms.get("recall"), *(goal.term for goal in goals)):
            check_one_class_a_row(summary)
        design = replace(design, is_stack=rows.is_stack and design.units is None)
        is_by_class = summary.one_class_a_row and is_in_blocks(inputs.y_true)
        decided = partial(_decided, design, goals, lower_is_positive=lower, look_sorted=is_by_class)
        if not cert.parts:
            return replace(decided(summary, cert), name=None, fingerprint=summary.fingerprint)
        whole = MeanOutcomes(
            design=design, counts=_sizes(summary), fingerprint=summary.fingerprint, values={}
        )
        if rule.takes_groups:
            return _with_groups(whole, cert, summary, groups, decided)
        if not isinstance(rule, ByClass) and summary.widths != {len(cert.parts)}:
            raise InputError(f"Every row must have the certified {len(cert.parts)} labels.")
        if isinstance(design, EachLabel):
            return replace(whole, parts=_each_label(cert, summary))
        labels = zip(summary.of_each_label(len(cert.parts)), cert.parts, strict=True)
        parts = [decided(label, part) for label, part in labels if part.certified]
        return replace(whole, parts=parts)


def _design_of_new_rows(
    cert: Contents, source: Source, cap: Any, goals: Sequence[Goal]
) -> SetDesign:
    """Return the certificate's design, with any units that only the new rows have."""
    design, name = cert.design, source.column_name("units")
    assert isinstance(design, SetDesign)
    if name is None:
        if design.units is not None:
            raise InputError("This certificate counts rows by their units. Give those too.")
        validate.unused("for sets of labels with no units", cap=cap)
        return design
    is_pooled = getattr(design, "is_pooled", cert.settings.get("average") != "row")
    return in_units(design, name, cap, is_pooled=is_pooled or are_of_units(goals))


def _decided(
    design: SetDesign,
    goals: Sequence[Goal],
    summary: SetSummary | None,
    part: Contents,
    *,
    lower_is_positive: bool,
    look_sorted: bool,
) -> Outcomes:
    """Apply one threshold. A group that has no new rows has no summary."""
    assert part.threshold is not None
    nothing = np.zeros(0, dtype=np.intp)
    counts, cells = SetCounts(nothing, nothing, nothing, nothing), 0
    if summary is not None:
        threshold = np.array([oriented(part.threshold, lower_is_positive)])
        (counts,), cells = SetCounter.from_summary(summary).at(threshold), summary.cells
    outcomes = MeanOutcomes(
        design=design,
        counts={"rows": 0} if summary is None else _sizes(summary),
        name=part.name,
        threshold=part.threshold,
        values={},
        rows_look_sorted=look_sorted or is_sorted(counts.positives),
        pooled_table=counts.table(cells),
    )
    if isinstance(design, Pooled):
        return _PooledOutcomes(**vars(outcomes), pooled=design, by_row=counts)
    if isinstance(design, UnitMean):
        return _UnitOutcomes(**vars(outcomes), mean=design, by_row=counts)
    mean, metrics = design, metrics_with(goals)
    if not isinstance(mean, RowMean):
        # The certificate of a single label, taken out of its whole, has rows of one cell. An
        # F-score is then no mean over rows.
        if any(goal.metric.beta for goal in goals):
            return _PooledOutcomes(**vars(outcomes), pooled=Pooled(most=1), by_row=counts)
        mean, metrics = RowMean(), {name: each for name, each in metrics.items() if not each.beta}
    values = {name: mean.per_row(ratio, counts) for name, ratio in metrics.items()}
    return replace(outcomes, values=values)


def _sizes(summary: SetSummary) -> dict[str, int]:
    return {key: size for key, size in summary.counts.items() if key in ("rows", "units")}


def _with_groups(
    whole: Outcomes,
    cert: Contents,
    summary: SetSummary,
    groups: Any,
    decided: Callable[[SetSummary | None, Contents], Outcomes],
) -> Outcomes:
    positions = positions_among(cert.rule.part_names, Groups(*as_groups(groups)))
    assert positions is not None
    same_length(y_true=summary.positives, groups=positions)
    parts = []
    for position, part in enumerate(cert.parts):
        if part.certified:
            kept = positions == position
            parts.append(decided(summary.of_rows(kept) if kept.any() else None, part))
    left_out = summary.rows - sum(part.counts["rows"] for part in parts)
    notes = (f"Left out {count(left_out, 'row')} that no certified rule covers.",) * bool(left_out)
    return replace(whole, parts=parts, notes=notes, unseen_rows=int((positions < 0).sum()))


def _each_label(cert: Contents, summary: SetSummary) -> list[Outcomes]:
    parts: list[Outcomes] = []
    for part, (labels, scores) in zip(cert.parts, summary.columns(), strict=True):
        if part.threshold is not None:
            threshold = np.float64(oriented(part.threshold, cert.rule.lower_is_positive))
            rows = ScoredRows(labels, scores)
            outcomes = ScoreOutcomes(
                design=RandomRows(),
                counts=RandomRows().row_counts(rows),
                name=part.name,
                threshold=part.threshold,
                rows=rows,
                rule=Decided(scores >= threshold),
                metrics=SET_METRICS,
            )
            parts.append(outcomes)
    return parts


@dataclass(frozen=True, kw_only=True)
class _UnitOutcomes(MeanOutcomes):
    mean: UnitMean
    by_row: SetCounts

    def measures(self, goals: Sequence[Goal]) -> dict[str, Measure]:
        pairs = {name: self._hits_and_misses(ratio) for name, ratio in metrics_with(goals).items()}
        return {name: Share(*pair, np.ones(len(pair[0]))) for name, pair in pairs.items()}

    def losses(self, goal: Goal, flagged_before: float | None = None) -> NewLosses:
        losses = NewLosses.from_weights(*self._hits_and_misses(goal.metric), self.mean.alpha(goal))
        return replace(losses, has_order=False)  # large units tend to appear first

    def _hits_and_misses(self, metric: Ratio) -> tuple[Floats, Floats]:
        values, weights = self.mean.per_unit(metric, self.by_row)
        return weights * values, weights * (1 - values)


@dataclass(frozen=True, kw_only=True)
class _PooledOutcomes(MeanOutcomes):
    """Measures only the certified metrics, as the cap holds only for those."""

    pooled: Pooled
    by_row: SetCounts

    def measures(self, goals: Sequence[Goal]) -> dict[str, Measure]:
        measures: dict[str, Measure] = {}
        for goal in goals:
            self._check_cap(goal)
            hits, misses = (counts + 0.0 for counts in goal.metric.counts(self.by_row.cells))
            most, as_metric = self.pooled.most, metric_from_share(goal.metric)
            share = Share(hits, misses, np.ones(len(hits)), most, most, as_metric)
            measures[goal.requirement.metric] = share
        return measures

    def losses(self, goal: Goal, flagged_before: float | None = None) -> NewLosses:
        self._check_cap(goal)
        return NewLosses(self.pooled.losses(goal, self.by_row), goal.alpha, self.rows_look_sorted)

    def _check_cap(self, goal: Goal) -> None:
        if self.pooled.exceeds_cap(goal, self.by_row):
            raise InputError(
                f"A row has more than the {self.pooled.most} labels that the certificate assumes "
                "at most, so its promise is void. Certify again with a larger cap."
            )
