"""What is asked of sets or masks, and the loss that follows from it."""

from collections.abc import Sequence
from dataclasses import dataclass, replace
from typing import Self

import numpy as np

from guardband._core import options as option_table
from guardband._core import validate
from guardband._core.errors import InputError
from guardband._core.labels import plain
from guardband._core.options import Options
from guardband._core.requirements import Goal, Objective, choose_objective
from guardband._methods.grid import Grid, threshold_grid
from guardband._methods.loss_spec import LOSS_METHODS, LossSpec
from guardband._stats.fwer import FIXED_SEQUENCE
from guardband._tasks.multilabel.counts import SetCounter, SetSummary
from guardband._tasks.multilabel.design import (
    AVERAGES,
    EMPTIES,
    SET_METRICS,
    EachLabel,
    OneThresholdDesign,
    Pooled,
    RowMean,
    SetDesign,
)
from guardband._tasks.multilabel.losses import SetLosses
from guardband._tasks.multilabel.most_rows import are_of_units, check_can_judge
from guardband._tasks.multilabel.units import in_units, whole_cap


@dataclass(frozen=True, kw_only=True)
class SetSpec(LossSpec):
    objective: Objective

    @classmethod
    def from_goals(cls, goals: Sequence[Goal], options: Options, units: str | None) -> Self:
        """``units`` names their column, if the rows come in units."""
        if any(goal.requirement.each.direction == "<=" for goal in goals):
            raise InputError('Requirements on sets are floors. Write one such as "recall >= 0.9".')
        method = options["method"] or ("rcps" if _is_recall(goals) else "ltt")
        is_monotone = validate.one_of(method, "method", LOSS_METHODS) != "ltt"
        if is_monotone and not _is_recall(goals):
            raise InputError(
                f"{method.upper()} needs one monotone loss, and only recall is. Use method='ltt'."
            )
        if is_monotone:
            option_table.refuse(options, ("maximize", "fwer", "starts"), f"with {method.upper()}")
        grid = threshold_grid(options)
        if grid is not None and is_monotone:
            grid = Grid(np.unique(grid.candidates), FIXED_SEQUENCE)
        objective = choose_objective(options["maximize"], goals[0], SET_METRICS)
        design = _design(options, units, goals)
        if not isinstance(design, EachLabel):  # which masks will replace by a mean per image
            check_can_judge(design, goals)
        return cls.from_options(
            method, options, goals=goals, design=design, grid=grid, objective=objective
        )

    def prepare(self, summary: SetSummary) -> tuple[Self, SetLosses]:
        """Return the rows as losses, with the cap and the bound that suit their shape."""
        design, is_by_row = self.design, type(self.design) is RowMean
        if isinstance(design, Pooled):
            design = replace(design, most=self._largest_row(summary, design.most))
        assert isinstance(design, OneThresholdDesign)
        is_zero_one = is_by_row and summary.one_class_a_row and _is_recall(self.goals)
        is_zero_one |= {goal.requirement.among for goal in self.goals} == {
            "rows" if design.units is None else "units"
        }
        if self.bound == "binomial" and not (is_zero_one or (is_by_row and summary.widths == {1})):
            raise InputError(
                "The binomial bound needs a loss that can only be 0 or 1, as recall is with one "
                "class a row and no units. Use bound='dirichlet'."
            )
        spec = replace(self.for_zero_one_losses() if is_zero_one else self, design=design)
        objective = None if self.needs_monotone_loss else self.objective
        return spec, SetLosses(
            summary, design, self.goals, objective, SetCounter.from_summary(summary)
        )

    def _largest_row(self, summary: SetSummary, cap: int) -> int:
        """Return the cap. It never comes from the labels, as a larger row may not be drawn."""
        if self.options["cap"] is None:
            if len(summary.widths) > 1:
                raise InputError(
                    "Rows differ in size, so pooling needs a cap: the most labels or pixels that "
                    "any row, seen or not, can have."
                )
            return min(summary.widths)
        if summary.positives.max() > cap and any("fn" in goal.tested.misses for goal in self.goals):
            row = int(summary.positives.argmax())
            raise InputError(
                f"Row {row} has {summary.positives[row]:,} labels. Raise the cap of {cap:,}."
            )
        return cap


def _design(options: Options, units: str | None, goals: Sequence[Goal]) -> SetDesign:
    average, cap = validate.one_of(options["average"], "average", AVERAGES), options["cap"]
    ignore = None if options["ignore"] is None else plain(options["ignore"])
    if average == "label" or (average == "pooled" and units is None):
        validate.unused("unless average is 'row', or 'pooled' with units", empty=options["empty"])
    mean = RowMean(
        empty=validate.one_of(options["empty"] or "skip", "empty", EMPTIES), ignore=ignore
    )
    if units is not None:
        return in_units(mean, units, cap, is_pooled=average != "row" or are_of_units(goals))
    if average == "pooled":  # with no cap, `prepare` puts in the number of labels
        return Pooled(most=1 if cap is None else whole_cap(cap), ignore=ignore)
    validate.unused("unless average is 'pooled', or there are units", cap=cap)
    return mean if average == "row" else EachLabel(ignore=ignore)


def _is_recall(goals: Sequence[Goal]) -> bool:
    return [goal.requirement.each.metric for goal in goals] == ["recall"]
