"""Rows of labels that stand for the population in a backtest."""

from dataclasses import dataclass, replace

import numpy as np

from guardband._core import validate
from guardband._core.arrays import as_array, as_numbers, same_length
from guardband._core.errors import InputError
from guardband._core.scale import oriented
from guardband._core.types import Array, Floats
from guardband._evidence.source import Inputs
from guardband._pipeline.task import Population
from guardband._tasks.multilabel.batches import Rows
from guardband._tasks.multilabel.counts import SetCounter, SetSummary, summarize
from guardband._tasks.multilabel.design import RowMean
from guardband._tasks.multilabel.explain import naive_threshold
from guardband._tasks.multilabel.spec import SetSpec


@dataclass
class SetPopulation(Population):
    labels: Array
    scores: Array  # on the internal scale
    spec: SetSpec
    size: int

    @classmethod
    def from_inputs(cls, inputs: Inputs, spec: SetSpec) -> "SetPopulation":
        validate.unused("for sets of labels", pos_label=inputs.pos_label)
        labels, scores = as_array(inputs.y_true, "y_true"), as_array(inputs.y_score, "y_score")
        if scores.ndim < 2:
            raise InputError("y_score has one score a row. Use task='binary'.")
        scores = oriented(as_numbers(scores, "y_score"), spec.lower_is_positive)
        return cls(labels, scores, spec, same_length(y_true=labels, y_score=scores))

    def calibrate(self, size: int, rng: np.random.Generator) -> dict[str, float | None]:
        spec, losses = self.spec.prepare(self._survey(rng.integers(self.size, size=size)))
        result = spec.run(losses)
        thresholds = {"naive": naive_threshold(losses, result)}
        if spec.needs_monotone_loss:
            thresholds["CRC"] = replace(spec, method="crc", bound=None).run(losses).chosen
        return thresholds | {spec.method.upper(): result.chosen}

    def metric_at(self, thresholds: Floats) -> list[float | None]:
        counts = SetCounter.from_summary(self._survey(slice(None))).at(thresholds)
        return [RowMean().value(self.spec.goals[0].metric, each) for each in counts]

    def _survey(self, rows: Array | slice) -> SetSummary:
        return summarize(Rows(lambda: [(self.labels[rows], self.scores[rows])], background=None))
