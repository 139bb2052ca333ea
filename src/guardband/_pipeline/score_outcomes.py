"""What a rule did on fresh labelled rows that have one score each, under any design."""

import math
from collections.abc import Mapping, Sequence
from dataclasses import dataclass, replace
from functools import cached_property

import numpy as np

from guardband._core import validate
from guardband._core.arrays import same_length
from guardband._core.errors import InputError, count
from guardband._core.labels import as_labels, name_key
from guardband._core.metrics import Ratio
from guardband._core.records import Profile
from guardband._core.requirements import Goal
from guardband._core.scale import oriented
from guardband._core.types import Bools, Floats, Ints, Scalar
from guardband._evidence.designs.base import Decided, ScoreDesign, UnitTables
from guardband._evidence.outcomes import NewLosses, Outcomes, is_in_blocks
from guardband._evidence.rows import ScoredRows, check_group_count, members_of
from guardband._evidence.score_sample import WeightLimits
from guardband._evidence.source import Inputs
from guardband._explain.scores import build_profile
from guardband._report.document import SHOWN_PARTS
from guardband._rules.base import Rule
from guardband._rules.language import Groups
from guardband._stats.intervals import Measure
from guardband.tables import Table


@dataclass(frozen=True, kw_only=True)
class ScoreOutcomes(Outcomes):
    design: ScoreDesign
    rows: ScoredRows  # on the internal scale, as the thresholds in `rule` are
    rule: Decided
    metrics: Mapping[str, Ratio]  # the usual ones
    lower_is_positive: bool = False
    baseline: Bools | None = None
    has_profile: bool = False
    is_in_blocks: bool = False  # the rows of each true class stand together

    @cached_property
    def limits(self) -> WeightLimits:
        return self.design.limits(self.lower_is_positive)

    def measures(self, goals: Sequence[Goal]) -> dict[str, Measure]:
        return {n: self.design.measure(self._tables[0], r) for n, r in self._with(goals).items()}

    def against_baseline(self, goals: Sequence[Goal]) -> dict[str, tuple[Measure, Measure]]:
        if self.baseline is None:
            return {}
        new, old = self._tables
        return {
            name: (self.design.measure(old, ratio), self.design.difference(new, old, ratio))
            for name, ratio in self._with(goals).items()
        }

    def table(self) -> Table | None:
        return (
            self._tables[0].total_table()
            if self._is_one_sample and self.design.has_tables
            else None
        )

    def profile(self) -> Profile | None:
        if not (
            self.has_profile
            and self.design.has_tables
            and len(self.rows.labels)
            and self.limits.rates.cover_all
        ):
            return None
        tally = self.rows.tally().exact_at([*self.limits.rates.edges, *self.table_thresholds])
        profile = build_profile(self.design.sample(tally, self.limits), self.table_thresholds)
        return profile.negated() if self.lower_is_positive else profile

    @property
    def table_thresholds(self) -> Sequence[float]:
        """The thresholds, on the internal scale, at which an audit shows counts."""
        return self.rule.thresholds

    def losses(self, goal: Goal, flagged_before: float | None = None) -> NewLosses:
        (goal,) = self.design.as_tested([goal])
        losses = self.design.new_losses(self.rows, self.limits, self.rule, goal)
        self._check_rates_fit(flagged_before)
        return replace(
            losses,
            rows_look_sorted=losses.rows_look_sorted or self.is_in_blocks,
            rows=self.counts["rows"],
            unflagged=int((~self.rule.flagged).sum()),
        )

    def of_rows(self, rows: Ints, thresholds: Sequence[float]) -> "ScoreOutcomes":
        """Keep some rows, which these thresholds on the caller's scale decide."""
        taken = self.rows.take(rows)
        internal = [oriented(threshold, self.lower_is_positive) for threshold in thresholds]
        return replace(
            self,
            counts=self.design.row_counts(taken),
            rows=taken,
            rule=Decided(self.rule.flagged[rows], internal),
            baseline=None if self.baseline is None else self.baseline[rows],
        )

    @property
    def _is_one_sample(self) -> bool:
        """Groups of cases and controls each have a size of their own, so they cannot be pooled."""
        return not self.parts or self.design.prevalence is None

    def _with(self, goals: Sequence[Goal]) -> dict[str, Ratio]:
        asked = {goal.requirement.metric: goal.metric for goal in self.design.as_tested(goals)}
        metrics = {**self.design.measurable(self.metrics), **asked}
        return metrics if self._is_one_sample else {}

    @cached_property
    def _tables(self) -> list[UnitTables]:
        rules = [self.rule] if self.baseline is None else [self.rule, Decided(self.baseline)]
        return self.design.unit_tables(self.rows, self.limits, rules)

    def _check_rates_fit(self, expected: float | None) -> None:
        """Refuse if the share flagged is the certificate's only when the rates are ignored."""
        flagged, rates = self.rule.flagged, self.limits.rates
        if expected and len(flagged) >= 200 and flagged.any() and not rates.are_equal:
            weights = 1 / rates.of_rows(self.rows.labels, self.rows.scores)
            plain, weighted = flagged.mean(), np.average(flagged, weights=weights)
            if abs(np.log(plain / expected)) < 0.25 < abs(np.log(weighted / expected)) / 2:
                raise InputError(
                    "These rows look like a plain sample, but the certificate's were sampled at "
                    'other rates. Give their own with --sampled (sampled=): "100%" for a plain one.'
                )


def outcomes_by_part(
    rule: Rule,
    scores: Floats,
    rows: ScoredRows,
    inputs: Inputs,
    design: ScoreDesign,
    metrics: Mapping[str, Ratio],
) -> ScoreOutcomes:
    """Apply the rule, and divide the rows by its own parts or else by any groups."""
    given, lower = inputs.columns.get("groups"), rule.lower_is_positive
    groups = None if given is None else rule.read_groups(given, scores)
    if rule.parts_have_thresholds and not rule.takes_groups:
        validate.unused("with this certificate", groups=given)
    rule.check_applies(has_groups=groups is not None and rule.takes_groups)
    flagged, undecided = rule.decide(scores, groups if rule.takes_groups else None)
    baseline = inputs.columns.get("baseline")
    if baseline is not None:
        baseline = as_labels(baseline, None, "baseline")[0]
        same_length(y_true=rows.labels, baseline=baseline)
    whole = ScoreOutcomes(
        design=design,
        counts=design.row_counts(rows),
        threshold=rule.threshold,
        rows=replace(rows, scores=oriented(rows.scores, lower)),
        rule=Decided(flagged, [oriented(rule.threshold or 0.0, lower)]),
        metrics=metrics,
        lower_is_positive=lower,
        baseline=baseline,
        is_in_blocks=scores.ndim == 2 and is_in_blocks(inputs.y_true),
    )
    if groups is None and not rule.part_names:
        return replace(whole, design=design.for_group(None), has_profile=True)

    names, thresholds, part_of_row = _parts(rule, scores, groups)
    parts: list[ScoreOutcomes] = []
    for index, members in enumerate(members_of(part_of_row, len(names))):
        if (threshold := thresholds[index]) is not None:
            part = replace(
                whole.of_rows(members, [threshold]),
                design=design.for_group(names[index]),
                name=names[index],
                threshold=threshold,
                has_profile=len(parts) < SHOWN_PARTS,
            )
            parts.append(part)
    if not rule.parts_have_thresholds:
        parts.sort(key=lambda part: name_key(part.name))
    used = [threshold for threshold in thresholds if threshold is not None]
    if rule.decides_without_threshold and None in thresholds:
        used.append(oriented(math.inf, lower))
    decided = np.flatnonzero(~np.broadcast_to(undecided, flagged.shape))
    left_out = len(flagged) - len(decided)
    notes = (f"Left out {count(left_out, 'row')} that no certified rule covers.",) * bool(left_out)
    strangers = int(((part_of_row < 0) | (part_of_row >= len(rule.part_names))).sum())
    return replace(whole.of_rows(decided, used), parts=parts, notes=notes, unseen_rows=strangers)


def _parts(
    rule: Rule, scores: Floats, groups: Groups | None
) -> tuple[list[Scalar], list[float | None], Ints]:
    """List the rule's own parts. One threshold for all also serves groups that it never saw."""
    names, part_of_row = list(rule.part_names), rule.part_of_row(scores, groups)
    if rule.parts_have_thresholds:
        assert part_of_row is not None
        return names, list(rule.cutoffs), part_of_row
    assert groups is not None
    part_of_row = np.full(len(scores), -1) if part_of_row is None else part_of_row
    unseen, position = np.unique(groups.codes[part_of_row < 0], return_inverse=True)
    part_of_row[part_of_row < 0] = len(names) + position
    names += [groups.names[code] for code in unseen]
    check_group_count(len(names))
    return names, [rule.threshold] * len(names), part_of_row
