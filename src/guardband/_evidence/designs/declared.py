"""Choosing a design from the options that say how the rows came to be."""

from collections.abc import Mapping, Sequence
from typing import Any

import numpy as np

from guardband._core import validate
from guardband._core.arrays import as_column, finite_numbers
from guardband._core.errors import InputError
from guardband._core.labels import factorize, name_key
from guardband._core.metrics import Linear
from guardband._core.options import Options
from guardband._core.requirements import Goal, listed, on_whole_units, parsed
from guardband._core.unit_metrics import FP_PER_UNIT
from guardband._evidence.chances import checked_lowest_rate
from guardband._evidence.designs.base import DeclaredDesign, ScoreDesign, why_no_whole_units
from guardband._evidence.designs.case_control import CaseControl
from guardband._evidence.designs.chosen_rows import ChosenRows, ChosenUnits, EqualUnits
from guardband._evidence.designs.random_rows import RandomRows
from guardband._evidence.designs.row_chances import RowChances
from guardband._evidence.designs.sampled_units import SampledUnits
from guardband._evidence.designs.units import Units
from guardband._evidence.designs.weighted_rows import WeightedRows
from guardband._evidence.rates import Rates
from guardband._evidence.source import Source

# The first that fits is used.
_DECLARED: tuple[type[DeclaredDesign], ...] = (
    CaseControl,
    SampledUnits,
    Units,
    RowChances,
    WeightedRows,
)
SCORE_DESIGNS: tuple[type[ScoreDesign], ...] = (
    RandomRows,
    ChosenRows,
    ChosenUnits,
    EqualUnits,
    *_DECLARED,
)
_CAP_ON_FALSE_POSITIVES = (
    "Give a cap (--cap) too: the most false positives that one unit may count for, such as 10 or "
    "20 times the target. It is part of the promise, since one unit with very many, never drawn, "
    'could otherwise decide the mean. "fp_per_unit <= 2 in 90% of units" needs no cap.'
)


def declared_design(
    options: Options, source: Source, like: ScoreDesign | None = None
) -> ScoreDesign:
    """Check the sampling options, and return the design that they declare.

    New rows for a certificate are ``like`` its own, unless the options say otherwise.
    """
    fields: dict[str, Any] = {name: options.get(name) for name in ("prevalence", "cap")}
    fields |= _how_sampled(options, source, like)
    is_new = like is None or fields["prevalence"] != like.prevalence
    if is_new and source.column_name("groups") is not None:
        _check_has_one_for_each_group(_checked_prevalence(fields["prevalence"]))
    for option, unnamed in (("weights", "weight"), ("units", "unit")):
        name, earlier = source.column_name(option), getattr(like, option, None)
        if earlier and name is None:
            raise InputError(f"This certificate counts rows by their {option}. Give those too.")
        fields[option] = None if name is None else earlier or name or unnamed
    if isinstance(like, ChosenUnits):
        return like.for_new_rows(fields)
    if like is not None:
        fields["cap"] = fields["cap"] or like.cap
        if all(fields[name] is None for name in ("sampled", "chances", "prevalence")):
            fields |= {"sampled": like.sampled, "prevalence": like.prevalence}
    was_sampled = like is not None and like.is_sampled
    if (fields["units"] or fields["prevalence"]) and not was_sampled and _kept_every_row(fields):
        fields["sampled"] = None
    if (
        like is not None
        and like.units
        and not was_sampled
        and (fields["sampled"] or fields["chances"])
    ):
        raise InputError("This certificate counts whole units. Label every row of each.")
    design = next((each for each in _DECLARED if each.matches({"kind": each.kind} | fields)), None)
    if design is not None:
        _check_has_proof(design, fields)
    asked = [] if options.get("require") is None else list(map(parsed, listed(options["require"])))
    is_plain = design is Units and fields["weights"] is None and options.get("sampled") is None
    if (whole := on_whole_units(asked)) and not is_plain:
        raise InputError(why_no_whole_units(whole, has_units=fields["units"] is not None))
    # A share of units needs no cap. With nothing asked, new rows are judged as the old were.
    capped = [each for each in asked if each.needs_a_cap]
    is_uncapped = not capped if asked else like is not None and like.units is not None
    if fields["weights"] is None and fields["units"] is None:
        if fields["cap"] is not None:
            raise InputError(
                "A cap needs the weights or the units that it limits, and neither was given."
            )
    elif fields["cap"] is not None:
        fields["cap"] = validate.positive(fields["cap"], "cap")
    elif capped and all(each.metric == FP_PER_UNIT for each in capped):
        raise InputError(_CAP_ON_FALSE_POSITIVES)
    elif not (is_uncapped and is_plain):
        raise InputError(_why_a_cap(source))
    fields["prevalence"] = _checked_prevalence(fields["prevalence"])
    if design is None:
        return RandomRows()
    return design(**fields).fitted_to(source.load()) if design.sets_weights else design(**fields)


def simplest_design(design: ScoreDesign, goals: Sequence[Goal]) -> ScoreDesign:
    """Return the design under which these goals are tested.

    Rows that were all sampled at one rate are plain after all. But a cost weighs even plain rows,
    as does any F-score but F1.
    """
    if (
        design.prevalence
        or design.cap
        or design.units
        or design.chances
        or not design.limits(False).rates.are_equal
    ):
        return design
    return WeightedRows() if any(isinstance(g.tested, Linear) for g in goals) else RandomRows()


def _how_sampled(options: Options, source: Source, like: ScoreDesign | None) -> dict[str, Any]:
    """Return the rates as text, or the name of a column of chances with its lowest rate."""
    sampled, lowest_rate = options.get("sampled"), options.get("lowest_rate")
    if sampled is not None:
        Rates.parse(sampled, needs_the_rest=True)
    if (name := source.column_name("chances")) is None:
        if lowest_rate is not None:
            raise InputError("A lowest rate is for a column of chances. Give that as sampled.")
        if like is not None and like.chances and sampled is None:
            raise InputError(
                "This certificate's rows were sampled with a chance each. Give sampled for these "
                'rows too: their chances, or "100%" for a plain sample.'
            )
        return {"sampled": sampled, "chances": None}
    lowest_rate = checked_lowest_rate(lowest_rate or getattr(like, "lowest_rate", None))
    return {"sampled": None, "chances": name or "sampling rate", "lowest_rate": lowest_rate}


def _kept_every_row(fields: dict[str, Any]) -> bool:
    return fields["sampled"] is not None and Rates.parse(fields["sampled"]) == Rates()


def _check_has_proof(design: type[DeclaredDesign], fields: dict[str, Any]) -> None:
    for option, why in design.refuses.items():
        if fields[option] is not None:
            pair = " together with ".join(
                sorted([option.replace("chances", "sampled"), design.declared_by[0]])
            )
            raise InputError(f"There is no proof for {pair}: {why}.")


def _check_has_one_for_each_group(prevalence: Any) -> None:
    if isinstance(prevalence, float):
        raise InputError(
            "Groups seldom have the same prevalence, and cases and controls cannot show whether "
            f"they do. Give one for each group, even if equal, as in north={prevalence:g},south="
            f"{prevalence:g} or a dict."
        )


def _checked_prevalence(prevalence: Any) -> Any:
    if isinstance(prevalence, str) and "=" in prevalence:
        prevalence = validate.by_name(prevalence, "prevalence")
    if isinstance(prevalence, Mapping):
        return {name_key(k): float(validate.share(v, "prevalence")) for k, v in prevalence.items()}
    return None if prevalence is None else float(validate.share(prevalence, "prevalence"))


def _why_a_cap(source: Source) -> str:
    columns = source.load().columns
    weights, units = columns.get("weights"), columns.get("units")
    noun = "row" if units is None else "unit"
    text = (
        f"Give a cap (--cap) too: the most that one {noun} may count for. It is part of the "
        f"promise, since one huge {noun} that was never drawn could otherwise decide the metric. "
    )
    if weights is None:
        text += "A cap of 1 averages over units, and one that no unit reaches pools all rows. "
        text += "For F1, a true positive counts as two rows, and for F2 or F0.5 as five. "
    text += "A lower cap needs fewer labels."
    sizes: Any = weights
    if weights is not None:
        sizes = finite_numbers(as_column(weights, "weights"), "weights")
    if units is not None:
        sizes = np.bincount(factorize(as_column(units, "units"), "units")[1], sizes)
    if not len(sizes):
        return text
    median, high, most = np.quantile(sizes, [0.5, 0.99, 1], method="higher")
    return (
        f"{text} Here the median size is {median:,.6g}, 99% are at most {high:,.6g}, and the "
        f"largest is {most:,.6g}."
    )
