"""Independent rows, each kept with a chance of its own that a column gives."""

from dataclasses import dataclass, replace

import numpy as np

from guardband._core.arrays import same_length
from guardband._evidence.chances import checked_chances
from guardband._evidence.designs.weighted_rows import WeightedRows
from guardband._evidence.rows import as_weights, labelled_only
from guardband._evidence.score_sample import WeightLimits
from guardband._evidence.source import Inputs


@dataclass(frozen=True, kw_only=True)
class RowChances(WeightedRows):
    """Each row gets the weight min(amount, cap)/chance, and is then like any weighted row."""

    declared_by = ("chances",)
    sets_weights = True

    def picked(self, inputs: Inputs, lower_is_positive: bool) -> Inputs:
        assert self.lowest_rate is not None
        inputs = labelled_only(inputs)
        chances = checked_chances(inputs.columns["chances"], self.lowest_rate)
        same_length(y_true=inputs.y_true, sampled=chances)
        amounts = as_weights(inputs.columns.get("weights"), chances)
        weights = (1.0 if amounts is None else np.minimum(amounts, self.cap or 1.0)) / chances
        return replace(inputs, columns={**inputs.columns, "weights": weights})

    def limits(self, lower_is_positive: bool) -> WeightLimits:
        assert self.lowest_rate is not None
        return WeightLimits(cap=(self.cap or 1.0) / self.lowest_rate)
