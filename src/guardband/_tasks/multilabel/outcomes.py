"""What a rule for sets or masks did on fresh labelled rows."""

from collections.abc import Sequence
from contextlib import ExitStack
from dataclasses import dataclass, replace

import numpy as np

from guardband._certificate.contents import Contents, usable_rule
from guardband._core.errors import InputError
from guardband._core.requirements import Goal
from guardband._core.scale import oriented
from guardband._evidence.designs.base import Decided
from guardband._evidence.designs.random_rows import RandomRows
from guardband._evidence.outcomes import MeanOutcomes, NewLosses, Outcomes, is_in_blocks, is_sorted
from guardband._evidence.rows import ScoredRows
from guardband._evidence.source import Inputs
from guardband._pipeline.score_outcomes import ScoreOutcomes
from guardband._stats.intervals import Measure, Share, metric_from_share
from guardband._tasks.multilabel.background import ClassAxis
from guardband._tasks.multilabel.counts import SetCounter, SetCounts, SetSummary, summarize
from guardband._tasks.multilabel.design import SET_METRICS, Pooled, RowMean, SetDesign
from guardband._tasks.multilabel.inputs import read_rows


def set_outcomes(cert: Contents, inputs: Inputs) -> Outcomes:
    design, lower = cert.design, usable_rule(cert).lower_is_positive
    assert isinstance(design, SetDesign)
    with ExitStack() as stack:
        rows = read_rows(
            inputs.y_true,
            inputs.y_score,
            design.ignore,
            stack,
            cert.classes,
            lower_is_positive=lower,
        )
        if design.classes:
            axis = ClassAxis(design.class_axis, len(design.classes), design.background)
            rows = replace(rows, class_axis=axis)
        summary, design = summarize(rows), replace(design, is_stack=rows.is_stack)
        whole = MeanOutcomes(
            design=design,
            counts={"rows": summary.rows},
            threshold=cert.threshold,
            fingerprint=summary.fingerprint,
            values={},
        )
        if cert.threshold is None:
            if summary.widths != {len(cert.parts)}:
                raise InputError(f"Every row must have the certified {len(cert.parts)} labels.")
            return replace(whole, parts=_each_label(cert, summary))
        (counts,) = SetCounter.from_summary(summary).at(np.array([oriented(cert.threshold, lower)]))
    is_by_class = summary.one_class_a_row and is_in_blocks(inputs.y_true)
    look_sorted = is_sorted(summary.positives) or is_by_class
    whole = replace(whole, rows_look_sorted=look_sorted, pooled_table=counts.table(summary.cells))
    if isinstance(design, Pooled):
        return _PooledOutcomes(**vars(whole), pooled=design, by_row=counts)
    # The certificate of a single label, taken out of its whole, has rows of one cell.
    mean = design if isinstance(design, RowMean) else RowMean()
    return replace(whole, values={n: mean.per_row(r, counts) for n, r in SET_METRICS.items()})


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
