"""The checks on a sample, for every task and every workflow. They can only refuse or warn."""

from dataclasses import dataclass
from functools import cached_property
from typing import Any

import numpy as np

from guardband._certificate.contents import Contents, amended
from guardband._core.errors import count, show
from guardband._core.requirements import Shape
from guardband._core.types import Bools, Floats, Ints
from guardband._evidence import label_rates
from guardband._evidence.design import Design
from guardband._evidence.rates import Rates, about_scores
from guardband._evidence.source import SampleRecord, UnusedColumn
from guardband._explain.diagnosis import Refusal
from guardband._pipeline.assemble import revoke
from guardband._pipeline.certificate import Certificate
from guardband._pipeline.task import Task
from guardband._rules.by_group import positions_among
from guardband._rules.language import Groups
from guardband._stats import binomial

_FEWEST_UNITS = 20  # a column with fewer values names groups, or versions


@dataclass(frozen=True)
class SampleChecks:
    record: SampleRecord
    task: Task[Any, Any]
    design: Design
    lower_is_positive: bool

    def applied_to(self, cert: Certificate) -> Certificate:
        """Add what the input shows, and revoke the rule if its labels are no random sample.

        This comes last, as the rows that a metric counts may depend on the rule.
        """
        warnings = self.warnings(cert.counts)
        if bias := self.bias_in_promise(cert):
            cert = revoke(cert, Refusal("biased_labels", bias))
        elif cert.rule.usable:
            effect = "the table and the estimates of other metrics than those promised are wrong"
            warnings += filter(None, [self.bias_in_all_rows(effect)])
        counts = {**cert.counts, **self.counts}
        return amended(cert, counts=counts, warnings=(*warnings, *cert.warnings))

    @property
    def counts(self) -> dict[str, int]:
        counts = {} if self.record.left_out is None else {"left_out": self.record.left_out}
        return counts | ({"blank_scores": n} if (n := self.record.blank_scores) else {})

    def warnings(self, counts: Any) -> list[str]:
        """``counts`` has the numbers of rows and positives that were used."""
        by_option: dict[str, str] = {}
        for column in self.record.unused_columns:
            if column.option not in by_option and (text := self._about_unused(column)):
                by_option[column.option] = text
        return [*filter(None, [self._about_blank_scores(counts)]), *by_option.values()]

    def bias_in_promise(self, cert: Contents) -> str | None:
        """Say why a promise is void, if labels depend on the score among the rows it counts."""
        if self.record.labelling is None or self.design.prevalence:
            return None
        rates = Rates.parse(self.design.sampled or "100%")
        problem = "are no random sample of"
        if self.design.sampled:
            problem = "do not fit the rates in --sampled, among"
        for part, members in self._rows_by_part(cert):
            scores, labelled = self._scores[members], self.record.labelling.is_labelled[members]
            for goal in self.task.goals_in(part):
                counted = np.ones(len(scores), dtype=bool)
                if goal.is_ranked:
                    if not part.certified:
                        continue
                    flagged = part.rule.decide(scores).values
                    counted = flagged if goal.shape is Shape.TOP else ~flagged
                if label_rates.misfit(rates, scores[counted], labelled[counted]):
                    where = f"in the group {show(part.name)} " if cert.rule.takes_groups else ""
                    return (
                        f"The labelled rows {where}{problem} those that {goal.requirement.metric} "
                        f"counts. {label_rates.described(scores, labelled)}"
                    )
        return None

    def bias_in_all_rows(self, effect: str, *, are_decisions: bool = False) -> str | None:
        """Do the same for metrics that between them count every row."""
        if self.record.labelling is None or self.design.prevalence:
            return None
        sampled, labelled = self.design.sampled or "100%", self.record.labelling.is_labelled
        rates = Rates.parse(about_scores(sampled) if are_decisions else sampled)
        if not label_rates.misfit(rates, self._scores, labelled):
            return None
        problem = (
            "do not fit the rates in --sampled" if self.design.sampled else "are no random sample"
        )
        if are_decisions:
            seen = label_rates.described_by_decision(self._scores > 0, labelled)
        else:
            seen = label_rates.described(self._scores, labelled)
        return f"The labelled rows {problem}, so {effect}. {seen}"

    @cached_property
    def _scores(self) -> Floats:
        """Each row's most positive score."""
        assert self.record.labelling is not None
        best = np.min if self.lower_is_positive else np.max
        return np.asarray(best(self.record.labelling.scores, axis=1), dtype=np.float64)

    def _rows_by_part(self, cert: Contents) -> list[tuple[Contents, Bools | slice]]:
        assert self.record.labelling is not None
        if cert.rule.part_noun != "group":
            return [(part, slice(None)) for part in cert.parts or [cert]]
        groups = Groups(self.record.labelling.group_names, self.record.labelling.group_codes)
        positions = positions_among(cert.rule.part_names, groups)
        return [(part, np.asarray(positions == index)) for index, part in enumerate(cert.parts)]

    def _about_unused(self, column: UnusedColumn) -> str | None:
        """The remedy names an option only where the task and the design would accept it."""
        is_accepted = column.option in self.task.options and self.design.prevalence is None
        if column.option == "weights" and column.is_numeric and len(column.sizes) > 1:
            remedy = (
                " For a promise by that amount add --weight and --cap. If it undoes a sampling "
                "rate, give the rates with --sampled."
            )
            return (
                f"The column {show(column.name)} looks like a weight, and was not used: every row "
                f"counts alike.{remedy if is_accepted else ''}"
            )
        if column.option == "units" and are_repeated_ids(column.sizes):
            remedy = " Add --unit and --cap." if is_accepted and not self.design.sampled else ""
            return describe_repeated_id(column.name, column.sizes) + remedy
        return None

    def _about_blank_scores(self, counts: Any) -> str | None:
        """Warn if the rows left out with no score plainly differ from the rest in their labels."""
        blank, positive = self.record.blank_scores, self.record.blank_positives
        if not blank or positive is None or "positives" not in counts:
            return None
        share = min(max(counts["positives"] / counts["rows"], 1e-3), 1 - 1e-3)
        too_few = binomial.p_value(positive, blank, share)
        too_many = binomial.p_value(blank - positive, blank, 1 - share)
        if min(too_few, too_many) > 1e-3:
            return None
        which = {blank: "all are positives", 0: "all are negatives"}.get(positive)
        return (
            f"Of the {count(blank, 'row')} with a blank score, "
            f"{which or f'{positive:,} are positives'}, while {share:.0%} of the others are "
            "positives. They were left out, so the promise does not cover them. To count them as "
            "never flagged, certify with --blank-is-negative."
        )


def are_repeated_ids(sizes: Ints) -> bool:
    """Judge from how many rows have each value of a column."""
    return bool(_FEWEST_UNITS <= len(sizes) <= 0.95 * sizes.sum())


def describe_repeated_id(column: str, sizes: Ints) -> str:
    return (
        f"The column {show(column)} looks like an id, and up to {sizes.max():,} rows share one. "
        "The promise needs independent rows, which such rows seldom are."
    )
