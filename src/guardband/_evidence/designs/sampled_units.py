"""Independent units, of whose rows only a random share has labels.

See "Sampled rows in units" in docs/mathematics.md.
"""

from collections.abc import Mapping
from dataclasses import dataclass, replace
from typing import Any

import numpy as np

from guardband._core import validate
from guardband._core.arrays import as_array, as_scores, same_length
from guardband._core.errors import InputError
from guardband._core.labels import as_labels
from guardband._core.scale import oriented
from guardband._core.types import Bools, Floats, Ints
from guardband._core.vocabulary import Nouns
from guardband._evidence.chances import checked_chances
from guardband._evidence.designs.base import WEIGHTED_CELLS, check_sampled
from guardband._evidence.designs.units import UnitDesign
from guardband._evidence.rates import Rates
from guardband._evidence.rows import as_units, as_weights, has_label, rows_where
from guardband._evidence.score_sample import WeightLimits
from guardband._evidence.source import Inputs
from guardband.tables import Table

_STANDARD_ERRORS = 6.0  # by which the number of unlabelled rows may differ from its mean


@dataclass(frozen=True, kw_only=True)
class SampledUnits(UnitDesign):
    """Each labelled row gets a weight, so that a unit's weighted total is unbiased for its own."""

    has_all_rows: bool = False  # the unlabelled ones too, so that each unit's size is known

    declared_by = ("units",)
    sets_weights = True

    @classmethod
    def matches(cls, fields: Mapping[str, Any]) -> bool:
        is_sampled = fields.get("sampled") is not None or fields.get("chances") is not None
        return is_sampled and super().matches(fields)

    def fitted_to(self, inputs: Inputs) -> "SampledUnits":
        has_blanks = not has_label(inputs.y_true).all()
        return replace(self, has_all_rows=has_blanks or self._rates == Rates())

    def limits(self, lower_is_positive: bool) -> WeightLimits:
        assert self.cap is not None
        rates = self._rates.negated() if lower_is_positive else self._rates
        if not self._is_post_stratified:
            return WeightLimits(rates, self.cap)
        excess = sum(1 / rate - 1 for rate in rates.positives if rate)
        return WeightLimits(rates, self.cap, self.cap + excess)

    def picked(self, inputs: Inputs, lower_is_positive: bool) -> Inputs:
        assert self.cap is not None
        validate.unused("with sampled rows in units", counts=inputs.columns.get("counts"))
        labelled = has_label(inputs.y_true)
        unit = as_units(inputs.columns["units"], labelled)
        bands = self._bands(inputs, labelled, lower_is_positive)
        assert unit is not None
        amounts = as_weights(inputs.columns.get("weights"), labelled)
        amounts = np.ones(len(unit)) if amounts is None else amounts
        sizes = np.bincount(unit, amounts)
        picked = rows_where(labelled, inputs)
        chances = self._chances(picked, bands[labelled])
        if self.has_all_rows:
            self._check_has_all_rows(chances, bands, labelled)
        elif sizes.max() > self.cap * (1 + 1e-9):
            raise InputError(
                f"A unit has a size of {sizes.max():,.12g} in its labelled rows alone, which is "
                "over the cap. Include the rows that were not picked, with blank labels, so that "
                "large units can be scaled down. Or raise the cap to the most that any can have."
            )
        weights = 1 / chances
        if self._is_post_stratified:
            stratum = np.unique(unit * (bands.max() + 1) + bands, return_inverse=True)[1]
            rows, have = (np.bincount(stratum, w)[stratum[labelled]] for w in (None, labelled))
            weights = rows / have / (1 - (1 - chances) ** rows)
        weights *= (amounts * self.cap / np.maximum(sizes, self.cap)[unit])[labelled]
        return replace(picked, columns={**picked.columns, "weights": weights})

    def table_note(self, table: Table, nouns: Nouns, *, is_adjusted: bool) -> str:
        return WEIGHTED_CELLS

    def qualified(self, subject: str, metric: str, nouns: Nouns) -> str:
        by_weight = "" if self.weights is None else f" by {self.weights}"
        subject = f"{subject}{by_weight} over all {nouns.row}s, sampled or not,"
        size = f"{self.cap:,.12g}" + ("" if self.weights else f" {nouns.row}s")
        if not self.has_all_rows:
            return f"{subject} provided that no {self.units} has more than {size},"
        if self.weights is None and (self.cap or 0) <= 1:
            return f"{subject} each counting for 1 over the size of its {self.units},"
        return f"{subject} with a larger {self.units} scaled down to {size},"

    def assumptions(self, nouns: Nouns) -> list[str]:
        whole = [f"All of a unit's {nouns.row}s are here, labelled or not."] * self.has_all_rows
        return [*whole, self.how_rows_were_kept(nouns)]

    @property
    def _rates(self) -> Rates:
        if self.lowest_rate is not None:
            return Rates((), (self.lowest_rate,), (self.lowest_rate,))
        return Rates.parse(self.sampled)

    @property
    def _is_post_stratified(self) -> bool:
        """Whether a unit's rows in one band are known in number, and alike in chance and amount."""
        rates_ignore_labels = self._rates.positives == self._rates.negatives
        return self.has_all_rows and rates_ignore_labels and not (self.chances or self.weights)

    def _bands(self, inputs: Inputs, labelled: Bools, lower_is_positive: bool) -> Ints:
        """A row with no score is in the band of the most negative ones."""
        if not self._rates.edges:
            return np.zeros(len(labelled), dtype=np.intp)
        scores = _one_score_a_row(inputs)
        same_length(y_true=labelled, y_score=scores)
        blank = oriented(-np.inf, lower_is_positive)
        return self._rates.bands(np.where(np.isnan(scores), blank, scores.astype(np.float64)))

    def _chances(self, picked: Inputs, bands: Ints) -> Floats:
        if self.lowest_rate is not None:
            return checked_chances(picked.columns["chances"], self.lowest_rate)
        rates = self._rates
        is_positive = np.zeros(len(bands), dtype=bool)
        if rates.positives != rates.negatives:
            _one_score_a_row(picked)
            is_positive = as_labels(picked.y_true, picked.pos_label, complete=False)[0]
        chances = np.array([rates.negatives, rates.positives])[is_positive.astype(np.intp), bands]
        check_sampled(int(np.count_nonzero(chances == 0)))
        return np.asarray(chances)

    def _check_has_all_rows(self, chances: Floats, bands: Ints, labelled: Bools) -> None:
        """Each labelled row stands for 1/chance − 1 others, so that about so many must be here."""
        lowest = np.minimum(self._rates.positives, self._rates.negatives)[bands]
        blanks, chances = (~labelled & (lowest > 0)).sum(), chances[lowest[labelled] > 0]
        expected, variance = (1 / chances - 1).sum(), ((1 - chances) / chances**2).sum()
        unseen = 1 / lowest[lowest > 0].min(initial=1) - 1
        allowed = _STANDARD_ERRORS * (np.sqrt(variance) + unseen)
        if expected - blanks > allowed or (
            self._is_post_stratified and blanks - expected > allowed
        ):
            raise InputError(
                f"{blanks:,} rows have no label, where the declared rates would leave about "
                f"{expected:,.0f}. Check the rates. Include all the rows that were not picked, "
                "with their scores, or none of them."
            )


def _one_score_a_row(inputs: Inputs) -> Floats:
    if as_array(inputs.y_score, "y_score").shape[1:] not in ((), (1,)):
        raise InputError(
            "For units, rates by score or by class need one score a row: the one that the rates "
            "are about. Pass that column, or give sampled as a column of chances."
        )
    return as_scores(inputs.y_score, blanks=True)
