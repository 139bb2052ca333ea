"""The requirement on each line of a menu. None of them depends on the rows."""

import re
from collections.abc import Iterable
from typing import Any

from guardband._core import validate
from guardband._core.errors import InputError, show
from guardband._core.metrics import canonical
from guardband._core.options import Options
from guardband._core.requirements import Requirement, listed, split_share
from guardband._core.unit_metrics import FP_PER_UNIT

# Each further line takes from the others' share of δ, so there are few.
_FLOORS = (0.6, 0.7, 0.8, 0.9, 0.95, 0.97, 0.99)
_CEILINGS = (0.2, 0.1, 0.05, 0.02, 0.01, 0.005, 0.001)
_FALSE_POSITIVES = (8, 4, 2, 1, 0.5, 0.25, 0.1)
_LOWER_IS_BETTER = ("fpr", "fnr", "error", "flagged", "cost", "mean_cost", FP_PER_UNIT)
_MOST_LINES = 30


def requirements_for(metric: Any, targets: Any, options: Options) -> dict[float, str | Requirement]:
    """Return each target's requirement, from the loosest to the strictest."""
    name, is_floor = _name_and_direction(metric)
    if targets is None:
        targets = _default_targets(canonical(name), is_floor, options["cap"])
    ordered = sorted(_checked_targets(targets), reverse=not is_floor)
    if split_share(name)[0]:
        return {each: Requirement(name, ">=" if is_floor else "<=", each) for each in ordered}
    return {each: f"{name} {'>=' if is_floor else '<='} {each!r}" for each in ordered}


def target_among(target: Any, targets: Iterable[float]) -> float:
    """Return the target that was picked, as a number, if the menu has it."""
    number = float(validate.exact(target, "The target to pick"))
    if number not in targets:
        raise InputError(
            f"The menu has no line for {show(target)}. Pick one of "
            f"{', '.join(f'{each:.15g}' for each in targets)}. Other targets must be named before "
            "any menu of these rows is seen."
        )
    return number


def _name_and_direction(metric: Any) -> tuple[str, bool]:
    """Split off any ``>=`` or ``<=`` that ends the metric. Also return whether it has floors."""
    if not isinstance(metric, str):
        raise InputError(f"metric must be a name such as 'precision', not {show(metric)}.")
    name = re.sub("[<>]=$", "", metric.strip()).strip()
    if re.search("[<>=≥≤]", name) and not split_share(name)[0]:
        raise InputError(
            f"Name the metric alone, such as 'precision', not {show(metric)}. The menu has its own "
            "targets, or takes yours in targets (--targets)."
        )
    if name != metric.strip():
        return name, metric.strip().endswith(">=")
    numerator, is_formula, _ = canonical(name).partition("/")
    counts_errors = is_formula and not re.search("tp|tn", numerator)
    return name, not (counts_errors or canonical(name) in _LOWER_IS_BETTER)


def _default_targets(metric: str, is_floor: bool, cap: Any) -> Iterable[float]:
    if metric != FP_PER_UNIT:
        return _FLOORS if is_floor else _CEILINGS
    below_the_cap = cap and [t for t in _FALSE_POSITIVES if t < validate.positive(cap, "cap")]
    return below_the_cap or _FALSE_POSITIVES


def _checked_targets(targets: Any) -> set[float]:
    items = targets.split(",") if isinstance(targets, str) else listed(targets)
    numbers = {float(validate.exact(item, "Each target")) for item in items}
    if not 1 <= len(numbers) <= _MOST_LINES:
        raise InputError(f"Give from 1 to {_MOST_LINES} targets, not {len(numbers):,}.")
    return numbers
