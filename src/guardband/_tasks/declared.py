"""From the options that say how the rows came to be, to a design."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass, fields, replace
from typing import Any

import numpy as np

from guardband._base import options
from guardband._base.arrays import as_column, finite_numbers
from guardband._base.errors import InputError
from guardband._base.labels import factorize, name_key
from guardband._data.design import Design, RandomRows, Weighted
from guardband._data.rates import Rates

_NO_PROOF = {
    ("sampled", "units"): "a unit that is labelled in part has no known weight. Sample whole "
    "units, or keep one row of each, picked at random with no regard to its label",
    ("prevalence", "sampled"): "they are two accounts of one sample. Give the one that is true",
    (
        "prevalence",
        "weights",
    ): "none is worked out. If each class was kept at a known rate, give sampled",
    ("prevalence", "units"): "a unit may hold both classes, so their numbers are not fixed",
}


@dataclass(frozen=True, kw_only=True)
class Declared:
    """The options as they were given. ``weights`` and ``units`` are columns, or their names."""

    sampled: str | None = None
    prevalence: Any = None
    weights: Any = None
    units: Any = None
    cap: Any = None

    @classmethod
    def among(cls, given: Mapping[str, Any]) -> "Declared":
        """From a mapping that may hold other options too."""
        return cls(**{field.name: given.get(field.name) for field in fields(cls)})

    def design(self, called: Mapping[str, Sequence[str]] | None = None) -> Design:
        """``called`` has a file's column names by role."""
        names = {role: own[0] for role, own in (called or {}).items()}
        given = {name for name, value in vars(self).items() if value is not None}
        for pair, why in _NO_PROOF.items():
            if given.issuperset(pair):
                raise InputError(f"There is no proof for {' together with '.join(pair)}: {why}.")
        if not given & {"weights", "units"}:
            options.unused("without weights or units", cap=self.cap)
        elif self.cap is None:
            raise InputError(self._why_a_cap())
        if not given:
            return RandomRows()
        if self.sampled is not None:
            Rates.parse(self.sampled)
        prevalence: Any = self.prevalence
        if isinstance(prevalence, str) and "=" in prevalence:
            prevalence = options.by_name(prevalence, "prevalence")
        if isinstance(prevalence, Mapping):
            prevalence = {
                name_key(k): float(options.share(v, "prevalence")) for k, v in prevalence.items()
            }
        elif prevalence is not None:
            prevalence = float(options.share(prevalence, "prevalence"))
        return Weighted(
            sampled=self.sampled,
            prevalence=prevalence,
            weights=_name_of(self.weights, names.get("weight", "weight")),
            units=_name_of(self.units, names.get("unit", "unit")),
            cap=None if self.cap is None else options.positive(self.cap, "cap"),
        )

    def or_else(self, design: Design) -> "Declared":
        """For new rows under a certificate: with its rates, prevalence and cap, unless given."""
        if not isinstance(design, Weighted):
            return self
        for name in ("weights", "units"):
            if getattr(design, name) is not None and getattr(self, name) is None:
                raise InputError(f"This certificate counts rows by their {name}. Give those too.")
        filled = replace(self, cap=self.cap or design.cap)
        if self.sampled is None and self.prevalence is None:
            return replace(filled, sampled=design.sampled, prevalence=design.prevalence)
        return filled

    def design_like(self, design: Design) -> Design:
        """With the columns called as they are in a certificate's design."""
        names = {role: getattr(design, f"{role}s", None) for role in ("weight", "unit")}
        return self.design({role: [name] for role, name in names.items() if name})

    def _why_a_cap(self) -> str:
        text = (
            "Give a cap too: the most that one {0} may count for. It is part of the promise, since "
            "one huge {0} that was never drawn could otherwise decide the metric. "
        ).format("row" if self.units is None else "unit")
        if self.units is not None and self.weights is None:
            text += "A cap of 1 averages over units, and one that no unit reaches pools all rows. "
            text += "For F1, a true positive counts as two rows. "
        text += "A lower cap needs fewer labels."
        if isinstance(self.weights, str) or isinstance(self.units, str):
            return text
        sizes: Any = None
        if self.weights is not None:
            sizes = finite_numbers(as_column(self.weights, "weights"), "weights")
        if self.units is not None:
            sizes = np.bincount(factorize(as_column(self.units, "units"), "units")[1], sizes)
        if sizes is None or not len(sizes):
            return text
        median, high, most = np.quantile(sizes, [0.5, 0.99, 1], method="higher")
        return (
            f"{text} Here the median size is {median:,.6g}, 99% are at most {high:,.6g}, and the "
            f"largest is {most:,.6g}."
        )


def _name_of(column: Any, otherwise: str) -> str | None:
    """What the headline calls it: its own name, if it has one."""
    if column is None:
        return None
    name = column if isinstance(column, str) else getattr(column, "name", None)
    return name if isinstance(name, str) and name else otherwise
