"""How many labels an estimate takes, for an interval of a given width."""

import math

import scipy  # loads its parts on first use

from guardband._core import options as option_table
from guardband._core import validate
from guardband._core.errors import InputError, percent
from guardband._core.options import OPTIONS, Options
from guardband._stats import binomial
from guardband._workflows.plan.result import Plan

_TAKEN = ("width", "agreement", "prevalence", "confidence", "n", "json")
_MOST_LABELS = 10**9


def plan_for_width(options: Options) -> Plan:
    """Scale the exact interval of the labels alone by the variance that a judge leaves."""
    others = [name for name in OPTIONS if name not in _TAKEN]
    task = None if options["task"] == "binary" else options["task"]
    option_table.refuse({**options, "task": task}, others, "with a width")
    width = float(validate.share(options["width"], "width"))
    rate = float(validate.share(options["prevalence"] or 0.5, "prevalence"))
    delta = validate.delta_of(0.9 if options["confidence"] is None else options["confidence"])

    def is_enough(labels: int) -> bool:
        ends = binomial.upper_bound([rate * labels, (1 - rate) * labels], labels, delta / 2)
        return bool(ends.sum() - 1 <= width)

    if not is_enough(_MOST_LABELS):
        raise InputError(f"A width of {width:g} takes over a billion labels. Ask for a wider one.")
    alone = labels = binomial.first_true(is_enough, 0, _MOST_LABELS)
    assumption = f"a pass rate near {percent(rate)}"
    if options["agreement"] is None:
        option_table.refuse(options, ["n"], "without an agreement")
    else:
        agreement = float(validate.share(options["agreement"], "agreement"))
        rows = math.inf if options["n"] is None else validate.whole(options["n"], "n", least=1)
        if rows <= alone:
            raise InputError(f"That width takes more than {rows:,} rows. Judge over {alone:,}.")
        # The judge's errors are split evenly, which gives its correlation with the labels.
        explained = max(1 - (1 - agreement) / (2 * rate * (1 - rate)), 0) ** 2
        z = float(scipy.special.ndtri(1 - delta / 2))
        if_normal = min(4 * z * z * rate * (1 - rate) / width**2, alone)
        share = (1 - explained) / (1 - explained * if_normal / rows)
        labels = round(alone - if_normal * (1 - share))
        judged = "many more" if rows == math.inf else f"{rows:,}"
        assumption += (
            f", and a judge of {judged} rows that agrees with people on {percent(agreement)} and "
            "errs as often each way"
        )
    return Plan(
        requirements=(),
        confidence=validate.confidence_of(delta),
        chance=0.5,
        prevalence=rate,
        assumption=f"{assumption}.",
        rows=labels,
        fewest=0,
        fewest_rows=0,
        width=width,
        rows_without_judge=None if options["agreement"] is None else alone,
    )
