"""`estimate`: the true rate, from a judge's values for many rows and human labels for a few."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass, replace
from typing import Any

import numpy as np

from guardband._core import options as option_table
from guardband._core import validate
from guardband._core.errors import InputError, count, listing, percent, show
from guardband._core.labels import as_groups
from guardband._core.options import Options
from guardband._core.requirements import Require, Requirement, listed, parsed
from guardband._core.types import Ints, Scalar
from guardband._evidence.sample_record import UnusedColumn
from guardband._stats.corrected_mean import Rescaled
from guardband._stats.intervals import Measure, Unpaired
from guardband._stats.seeding import digest
from guardband._workflows.audit import verdicts
from guardband._workflows.estimate import checks, inputs
from guardband._workflows.estimate.findings import Interval
from guardband._workflows.estimate.inputs import Systems
from guardband._workflows.estimate.result import Estimate
from guardband._workflows.estimate.routes import Ratings, measure


def estimate(
    human: Any,
    *,
    judge: Any = None,
    require: Require | None = None,
    confidence: float = 0.9,
    scale: tuple[float, float] | None = None,
    pos_label: Any = None,
    baseline: Any = None,
    baseline_judge: Any = None,
    margin: float | None = None,
    groups: Any = None,
    units: Any = None,
    sampled: Any = None,
    lowest_rate: float | None = None,
    seed: int = 0,
    model: str | None = None,
) -> Estimate:
    """Estimate the rate at which people would pass the rows, with a judge to narrow the interval.

    The interval holds at every sample size, however biased the judge is.

    Parameters
    ----------
    human
        Pass or fail for each row, and NaN or None where nobody looked. For grades, give the lowest
        and highest possible as ``scale``: the result is then the mean grade.
    judge
        A verdict, a grade or a probability for each row. It must not have been tuned on the
        labelled rows.
    require
        Such as ``"rate >= 0.9"``, ``"mean >= 4"`` or ``"difference >= 0.02"``, for a verdict.
    baseline, baseline_judge, margin
        The same two columns for another system on the same questions, and how much lower than that
        one's the rate may be. A negative margin asks for a gain.
    groups
        Each row's system or slice. Each gets its own estimate, in ``parts``.
    units
        Each row's question, where questions were run several times. Each then weighs the same.
    sampled, lowest_rate
        The chances of a label, as ``"1% of judge >= 4, 10% of the rest"``, or as a column with the
        least possible. Pass-or-fail labels may go by a judge's verdict without it.

    References
    ----------
    docs/estimate.md, and "A judge and a few labels" in docs/mathematics.md.

    Examples
    --------
    >>> judge = [1] * 800 + [0] * 200
    >>> human = [1] * 78 + [0] * 2 + [None] * 900 + [1] * 5 + [0] * 15
    >>> round(estimate(human, judge=judge).estimate, 2)
    0.83
    """
    if human is None:
        raise InputError("Pass the human labels, with None for each row that has none.")
    return run_estimate(option_table.checked(dict(locals())))


@dataclass(frozen=True)
class _Part:
    """One group's measures, in the form that verdicts take."""

    name: Scalar | None
    systems: Systems
    measures: Mapping[str, Measure]
    differences: Mapping[str, Measure]


def run_estimate(options: Options, unused: Sequence[UnusedColumn] = ()) -> Estimate:
    columns = inputs.checked_columns(options)
    whole, scale = inputs.read_systems(columns, options), inputs.label_range(options["scale"])
    delta = validate.delta_of(0.9 if options["confidence"] is None else options["confidence"])
    metric = "rate" if scale is None else "mean"
    asked = _requirements(options, metric, scale or (0, 1))
    one_group = [None], np.zeros(len(whole.new.human), dtype=np.intp)
    names, codes = as_groups(columns["groups"]) if "groups" in columns else one_group

    parts = []
    for code, name in enumerate(names):
        systems, where = (
            whole.take(codes == code),
            f" in the group {show(name)}" * (name is not None),
        )
        own_columns = [each._replace(values=each.values[codes == code]) for each in unused]
        for rows in filter(None, (systems.new, systems.old)):
            checks.check_labelling(rows, where, len(names) * (1 if whole.old is None else 3))
            checks.check_other_columns(rows, own_columns)
        if (paired := systems.paired) and paired.labelled.any():
            checks.check_labelling(paired, where, 3 * len(names))
        measures = {metric: _on_scale(systems.new, scale)}
        differences = {"difference": _difference(systems, scale)} if systems.old else {}
        parts.append(_Part(name, systems, measures, differences))

    of_level, of_difference = ([r for r in asked if r.metric == m] for m in (metric, "difference"))
    results = verdicts.check_all(parts, of_level, of_difference, delta)
    found = [_describe_part(part, results, scale, delta) for part in parts]
    result = found[0]
    if "groups" in columns:
        result = replace(_counted(whole.new, scale, delta), parts=tuple(found))
    return replace(
        result,
        verdict=verdicts.worst(results),
        checks=tuple(results),
        assumptions=_assumptions(whole, options["sampled"]),
        notes=_notes(whole, [part.systems.new for part in parts]),
        uses_dirichlet_test=whole.old is not None or not whole.new.has_counts_only,
        fingerprint=_fingerprint(whole, codes),
        model=options["model"],
    )


def _fingerprint(systems: Systems, groups: Ints) -> str:
    each = filter(None, (systems.new, systems.old))
    columns = [c for rows in each for c in (rows.human, rows.judges, rows.units, rows.chances)]
    return digest(groups, *(column for column in columns if column is not None))


def _requirements(options: Options, metric: str, scale: Interval) -> list[Requirement]:
    asked = list(map(parsed, listed(options["require"] or [])))
    ranges = {metric: scale}
    if options["baseline"] is None:
        validate.unused("without a baseline", margin=options["margin"])
    else:
        ranges["difference"] = (scale[0] - scale[1], scale[1] - scale[0])
    if options["margin"] is not None:
        least = -validate.exact(options["margin"], "margin")
        asked.append(Requirement("difference", ">=", float(least)))
    for each in asked:
        if each.metric not in ranges:
            raise InputError(f"This estimate measures {listing(ranges)}. Require that, not {each}.")
        low, high = ranges[each.metric]
        if not low <= each.target <= high:
            raise InputError(f"The target in {each} must be from {low:g} to {high:g}.")
    return asked


def _on_scale(rows: Ratings, scale: Interval | None) -> Measure:
    return Rescaled(measure(rows), *(scale or (0, 1)))


def _difference(systems: Systems, scale: Interval | None) -> Measure:
    paired, (low, high) = systems.paired, scale or (0, 1)
    assert paired is not None
    assert systems.old is not None
    if 4 * paired.labelled.sum() < min(systems.new.labelled.sum(), systems.old.labelled.sum()):
        return Unpaired(_on_scale(systems.new, scale), _on_scale(systems.old, scale))
    return _on_scale(paired, (low - high, high - low))


def _interval(measured: Measure, delta: float) -> Interval:
    """The ends may come from different cuts, and so could cross. Sorting only widens them."""
    low, high = sorted(measured.both(delta / 2, {}))
    return low, high


def _counted(rows: Ratings, scale: Interval | None, delta: float) -> Estimate:
    return Estimate(
        confidence=validate.confidence_of(delta),
        scale=scale,
        rows=len(rows.human),
        labels=int(rows.labelled.sum()),
        units=None if rows.units is None else int(rows.units.max()) + 1,
    )


def _describe_part(
    part: _Part, results: Sequence[verdicts.Check], scale: Interval | None, delta: float
) -> Estimate:
    own = [check for check in results if check.part == part.name]
    new, old = part.systems.new, part.systems.old
    found = _describe(new, next(iter(part.measures.values())), scale, delta)
    found = replace(found, name=part.name, checks=tuple(own), verdict=verdicts.worst(own))
    if old is None:
        return found
    alone = _difference(Systems(new.without_judge(), old.without_judge()), scale)
    return replace(
        found,
        baseline=_describe(old, _on_scale(old, scale), scale, delta),
        change=part.differences["difference"].estimate,
        difference=_interval(part.differences["difference"], delta),
        difference_humans_only=None
        if any(map(_is_stratified, (new, old)))
        else _interval(alone, delta),
    )


def _describe(rows: Ratings, measured: Measure, scale: Interval | None, delta: float) -> Estimate:
    """Give one system's interval, and beside it what the humans and the judge say alone."""
    low, high = _interval(measured, delta)
    best = None if measured.estimate is None else min(max(measured.estimate, low), high)
    found = replace(_counted(rows, scale, delta), estimate=best, interval=(low, high))
    if not _is_stratified(rows):
        alone = _interval(_on_scale(rows.without_judge(), scale), delta)
        worth = round(found.labels * ((alone[1] - alone[0]) / max(high - low, 1e-9)) ** 2)
        uses_judge = rows.judges.size and not rows.labelled.all()
        found = replace(found, humans_only=alone, worth=worth if uses_judge else None)
    if not (known := np.isfinite(rows.judges)).any():
        return found
    judge, both = rows.judges[:, 0], known[:, 0] & rows.labelled
    found = replace(found, judge_only=float(judge[known[:, 0]].mean()))
    if rows.has_verdicts and scale is None and both.any():
        return replace(found, agreement=float((judge == rows.human)[both].mean()))
    if both.any() and np.ptp(judge[both]) and np.ptp(rows.human[both]):
        return replace(found, correlation=float(np.corrcoef(judge[both], rows.human[both])[0, 1]))
    return found


def _is_stratified(rows: Ratings) -> bool:
    """Whether rows were plainly picked by the verdict, so that the labels alone are biased."""
    return rows.chances is None and checks.depends_on_judge(rows)


def _assumptions(systems: Systems, sampled: str | None) -> tuple[str, ...]:
    rows = systems.new
    drawn = "The rows are independent draws like those to come."
    if rows.units is not None:
        drawn = "The units are independent draws like those to come, and each weighs the same."
    picked = "The labelled rows were picked at random."
    if sampled is not None:
        picked = f"Each row was picked for a label by chance, at these rates: {sampled}."
    elif rows.chances is not None:
        least = percent(rows.lowest_rate)
        picked = f"Each row had its declared chance of a label, and none could have under {least}."
    elif rows.has_two_sides and rows.has_verdicts and not (systems.old or rows.labelled.all()):
        picked = (
            "The labelled rows were picked at random, from all rows or within each verdict, and "
            "the verdicts did not decide their total number."
        )
    tuned = ["The judge was not tuned on these rows, and the labellers did not see its answers."]
    return drawn, picked, *tuned[: rows.judges.size]


def _notes(whole: Systems, parts: Sequence[Ratings]) -> tuple[str, ...]:
    notes = []
    if any(map(_is_stratified, parts)):
        notes.append(
            "One verdict has far more than its share of the labels, so the rows are taken to have "
            "been picked by verdict. The labels alone then give no interval."
        )
    if blanks := int(np.isneginf((whole.paired or whole.new).judges).any(axis=1).sum()):
        notes.append(f"The judge gave no value for {count(blanks, 'row')}, which still count.")
    return tuple(notes)
