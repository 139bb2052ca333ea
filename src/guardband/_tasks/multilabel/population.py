"""Rows of labels that stand for the population in a backtest."""

from dataclasses import dataclass, replace

import numpy as np

from guardband._core import validate
from guardband._core.arrays import as_array, as_numbers, same_length
from guardband._core.errors import InputError
from guardband._core.scale import oriented
from guardband._core.types import Array, Floats, Ints
from guardband._evidence.loss_weights import renumbered
from guardband._evidence.rows import members_of
from guardband._evidence.source import Inputs
from guardband._pipeline.task import Population
from guardband._tasks.multilabel.batches import Rows
from guardband._tasks.multilabel.counts import SetCounter, SetSummary, summarize
from guardband._tasks.multilabel.design import OneThresholdDesign, RowMean
from guardband._tasks.multilabel.explain import naive_threshold
from guardband._tasks.multilabel.spec import SetSpec
from guardband._tasks.multilabel.units import unit_numbers


@dataclass
class SetPopulation(Population):
    labels: Array
    scores: Array  # on the internal scale
    spec: SetSpec
    size: int
    members: list[Ints] | None = None  # the rows of each unit

    @classmethod
    def from_inputs(cls, inputs: Inputs, spec: SetSpec) -> "SetPopulation":
        validate.unused("for sets of labels", pos_label=inputs.pos_label)
        labels, scores = as_array(inputs.y_true, "y_true"), as_array(inputs.y_score, "y_score")
        if scores.ndim < 2:
            raise InputError("y_score has one score a row. Use task='binary'.")
        scores = oriented(as_numbers(scores, "y_score"), spec.lower_is_positive)
        size = same_length(y_true=labels, y_score=scores)
        if (units := unit_numbers(inputs.columns.get("units"))) is None:
            return cls(labels, scores, spec, size)
        same_length(y_true=labels, units=units)
        units = renumbered(units)
        size = int(units.max()) + 1
        return cls(labels, scores, spec, size, members_of(units, size))

    def calibrate(self, size: int, rng: np.random.Generator) -> dict[str, float | None]:
        summary = self._summarize(rng.integers(self.size, size=size))
        spec, losses = self.spec.prepare(summary)
        result = spec.run(losses)
        thresholds = {"naive": naive_threshold(losses, result)}
        if self.members is not None:
            by_row, as_rows = replace(self.spec, design=RowMean()).prepare(
                replace(summary, units=None)
            )
            thresholds["ignored"] = by_row.run(as_rows).chosen
        if spec.needs_monotone_loss:
            thresholds["CRC"] = replace(spec, method="crc", bound=None).run(losses).chosen
        return thresholds | {spec.method.upper(): result.chosen}

    def metric_at(self, thresholds: Floats) -> list[float | None]:
        design = self.spec.design
        assert isinstance(design, OneThresholdDesign)
        counts = SetCounter.from_summary(self._summarize(np.arange(self.size))).at(thresholds)
        return [design.value(self.spec.goals[0].metric, each) for each in counts]

    def _summarize(self, drawn: Ints) -> SetSummary:
        """Summarize these rows or units. A unit that is drawn twice counts as two."""
        rows, units = drawn, None
        if self.members is not None:
            members = [self.members[unit] for unit in drawn]
            rows = np.concatenate(members)
            units = np.repeat(np.arange(len(drawn)), list(map(len, members)))
        pair = self.labels[rows], self.scores[rows]
        return summarize(Rows(lambda: [pair], background=None), units)
