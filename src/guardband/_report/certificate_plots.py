"""A certificate's curve: the metric with its zones, and the risk with its upper bound."""

from collections.abc import Sequence
from itertools import cycle
from typing import Any

import numpy as np

from guardband._certificate.contents import Contents
from guardband._certificate.task_info import methods_used
from guardband._core.errors import InputError, percent
from guardband._core.positions import runs
from guardband._core.records import Curve
from guardband._core.requirements import Requirement
from guardband._core.types import Floats
from guardband._core.unit_metrics import FP_PER_UNIT
from guardband._core.vocabulary import Nouns, metric_name
from guardband._report import style
from guardband._report.document import SHOWN_PARTS
from guardband._report.style import Axes

_FINE, _SAFE = "Looks fine on these rows", "Certified"


def zones(cert: Contents, ax: Axes | None = None) -> Axes:
    """Plot the metric by threshold, with the zone that looks fine and the certified zone.

    With a rule for each group or label, it shows the zones of each; ``cert.parts[i]`` has a curve.
    """
    ax = style.axes_for(ax)
    drawn = curves_of(cert)
    if not drawn:
        return _draw_no_curve(ax)
    if cert.rule.lists_parts:
        return _overview(ax, drawn[:SHOWN_PARTS], len(drawn))
    shares = all(cert.design.is_share(each.metric) for each in cert.requirements)
    for part, curve in drawn:
        _draw_zones(ax, part, curve)
        for requirement, series in zip(part.requirements, curve.series, strict=True):
            colour = _colour(requirement.metric, cert)
            name = _title(requirement.metric, cert)
            target = percent(requirement.target) if shares else f"{requirement.target:g}"
            _draw_line(
                ax, part, curve, series.values, color=colour, label=f"{name}{_averaging(part)}"
            )
            label = f"{name} target, {target}"
            ax.axhline(
                requirement.target, color=colour, ls=_dashes(requirement, cert), lw=1, label=label
            )
        _draw_marks(ax, part, curve)
    names = {_title(each.metric, cert) for each in cert.requirements}
    if shares or FP_PER_UNIT in (each.metric for each in cert.requirements):
        ax.set_ylabel(names.pop() if len(names) == 1 else "Metric")
    else:
        ax.set_ylabel("Mean loss")
    if shares:
        style.as_percentages(ax.yaxis)
    return _label_axes(ax, drawn)


def risk(cert: Contents | Sequence[Contents], ax: Axes | None = None) -> Axes:
    """Plot the empirical risk and its upper bound by threshold, with α and the chosen point.

    Pass several certificates of the same data to compare their bounds. Each bound holds at one
    threshold fixed in advance, so a bound below α does not by itself certify a threshold.
    """
    certs = list(cert) if isinstance(cert, Sequence) else [cert]
    drawn = [each for one in certs for each in curves_of(one)]
    if any(one.rule.lists_parts for one in certs):
        raise InputError("Each group or label has its own risk. Pass one of cert.parts.")
    ax = style.axes_for(ax)
    if not drawn:
        return _draw_no_curve(ax)
    colours = cycle(style.LINES[1:])
    for part, curve in drawn:
        for requirement, series in zip(part.requirements, curve.series, strict=True):
            colour = plain = _colour(requirement.metric, certs[0])
            if len(certs) > 1:  # then it is the bounds that colours tell apart
                colour, plain = next(colours), style.GREY
            of = ""
            if len(certs[0].requirements) > 1:
                of = f", {style.literal(metric_name(requirement.metric, part.terms))}"
            _draw_line(
                ax, part, curve, series.risks, color=plain, alpha=0.35, label=f"Risk seen{of}"
            )
            _draw_line(
                ax, part, curve, series.bounds, color=colour, label=f"{_bound_name(part)}{of}"
            )
            ax.axhline(
                series.alpha,
                color=plain,
                ls=_dashes(requirement, certs[0]),
                lw=1,
                label=f"α = {series.alpha:.4g}{of}",
            )
            _draw_failed(ax, part, curve)
            if chosen := _chosen(part, curve):
                height = np.interp(chosen[0], *_defined_points(curve, series.bounds))
                ax.plot(chosen[0], height, "o", color=colour, mec="white", ms=9, zorder=5)
                ax.plot([], [], "o", color=style.GREY, label="Chosen")
    # Far above α the curve says nothing, and would flatten the part that matters.
    every = [(curve, series) for _, curve in drawn for series in curve.series]
    lowest = [float(_defined_points(c, s.bounds)[1].min(initial=np.inf)) for c, s in every]
    top = max(3 * max(series.alpha for _, series in every), 1.5 * max(lowest))
    ax.set_ylim(0, min(top, ax.get_ylim()[1]))
    ax.set_ylabel("Risk")
    return _label_axes(ax, drawn)


def curves_of(cert: Contents) -> list[tuple[Contents, Curve]]:
    if not isinstance(cert, Contents):
        raise InputError(f"Pass a certificate, not {type(cert).__name__}.")
    return [(part, part.curve) for part in cert.parts or [cert] if part.curve and part.curve.x]


def _colour(metric: str, cert: Contents) -> str:
    metrics = [each.metric for each in cert.requirements]
    return style.colour_of(metric, metrics.index(metric) if metric in metrics else 0)


def _dashes(requirement: Requirement, cert: Contents) -> Any:
    """Offset the dashes of later targets, so that equal ones do not hide each other."""
    return (4 if requirement in cert.requirements[1:] else 0, (4, 4))


def tested_thresholds(cert: Contents) -> list[float]:
    """Return the caller's own thresholds, as far as the curve has them."""
    if cert.curve is None or cert.settings.get("fwer") in (None, "pilot") or cert.rule.curve_axis:
        return []
    verdicts = zip(cert.curve.x, cert.curve.certified, strict=True)
    return [threshold for threshold, verdict in verdicts if verdict is not None]


def _averaging(cert: Contents) -> str:
    nouns = Nouns.from_terms(cert.terms)
    averaging = cert.design.averaging(nouns)
    return f" on these {nouns.row}s" if averaging is None else f", {averaging}"


def _bound_name(cert: Contents) -> str:
    if cert.confidence is None:
        return "CRC's adjusted risk"
    required = {each.metric for each in cert.requirements}
    has_cost = "cost" in required and "cost_of_miss" in cert.settings
    is_weighted = cert.design.has_approximate_curve or has_cost
    is_weighted &= any(each.needs_a_cap for each in cert.requirements)  # shares of units are exact
    if is_weighted and cert.settings.get("bound") in (None, "dirichlet"):
        return "Approximate upper bound"
    name = str(cert.settings.get("bound") or "binomial").replace("_", "-").title()
    return f"{name.replace('Wsr', 'WSR')} upper bound"


def _title(metric: str, cert: Contents) -> str:
    name = style.literal(metric_name(metric, cert.terms))
    return name if "/" in name else name[:1].upper() + name[1:]


def _defined_points(curve: Curve, values: Sequence[float | None]) -> tuple[Floats, Floats]:
    x, y = np.array(curve.x), np.array(values, dtype=np.float64)
    return x[~np.isnan(y)], y[~np.isnan(y)]


def _draw_line(
    ax: Axes, cert: Contents, curve: Curve, values: Sequence[float | None], **look: Any
) -> None:
    """Draw steps between few scores, dots for candidates in no order, and otherwise a line."""
    x, y = _defined_points(curve, values)
    if cert.candidate is not None or not _is_ordered(cert, curve):
        look |= {"marker": "o", "ms": 4, "ls": "-" if _is_ordered(cert, curve) else "none"}
    elif len(x) < 4 or (len(x) < 30 and cert.certified and not cert.rule.decides_cells):
        steps = "steps-post" if cert.rule.lower_is_positive else "steps-pre"
        look |= {"drawstyle": steps, "marker": "." if len(x) == 1 else None}
    ax.plot(x, y, lw=1.8, **look)


def _is_ordered(cert: Contents, curve: Curve) -> bool:
    return methods_used(cert)[0].needs_monotone_loss or cert.rule.has_ordered_curve(curve)


def _spans(curve: Curve, flags: Sequence[bool | None]) -> list[tuple[float, float]]:
    x, inside = _defined_points(curve, flags)
    return [(float(x[first]), float(x[after - 1])) for first, after in runs(inside > 0)]


def _draw_zones(ax: Axes, cert: Contents, curve: Curve, bottom: float = 0, top: float = 1) -> None:
    """Shade the zones. The caller's candidates are drawn singly, as nothing between is tested."""
    safe, fine = (_spans(curve, flags) for flags in (curve.certified, curve.looks_fine))
    if cert.candidates:
        safe = [(x, x) for x, certified in zip(curve.x, curve.certified, strict=True) if certified]
    if not _is_ordered(cert, curve):
        fine, safe = (
            [(x - 0.3, x + 0.3) for x, flag in zip(curve.x, flags, strict=True) if flag]
            for flags in (curve.looks_fine, curve.certified)
        )
    piloted = methods_used(cert)[0].tests_few_candidates and not cert.candidates
    name = "Span of the certified candidates" if piloted else _SAFE
    for spans, fill, label in ((fine, style.NAIVE_FILL, _FINE), (safe, style.CERTIFIED_FILL, name)):
        for left, right in spans:
            width = 4 if left == right else 0
            ax.axvspan(left, right, bottom, top, color=fill, lw=width, label=label, zorder=0)


def _chosen(cert: Contents, curve: Curve) -> tuple[float, str] | None:
    return cert.rule.mark_on(curve, next(iter(cert.estimates.values()), None))


def _draw_failed(ax: Axes, cert: Contents, curve: Curve, height: float | None = None) -> None:
    """Mark the caller's thresholds that failed. ``height`` is that of their group's line."""
    passed = {x for x, verdict in zip(curve.x, curve.certified, strict=True) if verdict}
    failed = [x for x in tested_thresholds(cert) if x not in passed]
    colour, label = style.MISSED, "Tested, not certified"
    if not failed:
        return
    if height is not None:
        ax.plot(failed, [height] * len(failed), "|", ms=10, mew=2, color=colour, label=label)
    elif len(failed) == 1:
        ax.axvline(failed[0], lw=2, color=colour, label=f"{label}: {failed[0]!r}")
    else:
        ax.vlines(failed, 0, 0.04, color=colour, transform=ax.get_xaxis_transform(), label=label)


def _draw_marks(ax: Axes, cert: Contents, curve: Curve) -> None:
    _draw_failed(ax, cert, curve)
    side = f" {cert.name}" if cert.name in ("low", "high") else ""
    if chosen := _chosen(cert, curve):
        label = f"Chosen{side}: {style.literal(chosen[1], 24)}"
        ax.axvline(chosen[0], color=style.CERTIFIED, lw=2, label=label)
    if cert.naive_threshold is not None:
        label = f"Naive{side}: {cert.naive_threshold!r}"
        ax.axvline(cert.naive_threshold, color=style.NAIVE, lw=1.5, ls=":", label=label)


def _overview(ax: Axes, drawn: list[tuple[Contents, Curve]], parts: int) -> Axes:
    size = len(drawn)
    for index, (part, curve) in enumerate(drawn):
        _draw_zones(ax, part, curve, 1 - (index + 0.85) / size, 1 - (index + 0.15) / size)
        _draw_failed(ax, part, curve, index)
        if part.threshold is not None:
            ax.plot(part.threshold, index, "o", color=style.CERTIFIED, label="Chosen")
    names = [
        style.wrapped(part.name) + ("" if part.certified else " (no rule)") for part, _ in drawn
    ]
    ax.set_yticks(range(size), names, fontsize="medium" if size <= 12 else "x-small")
    ax.set_ylim(size - 0.5, -0.5)
    if parts > size:
        ax.set_ylabel(f"The first {size} of {parts:,}")
    return _label_axes(ax, drawn)


def _label_axes(ax: Axes, drawn: list[tuple[Contents, Curve]]) -> Axes:
    points = np.concatenate([curve.x for _, curve in drawn])
    rule = drawn[0][0].rule
    if rule.curve_axis is not None:
        ax.set_xlabel(rule.curve_axis)
        ax.locator_params(axis="x", integer=not (points % 1).any())
    else:
        marks = (t for part, _ in drawn for t in (part.threshold, part.naive_threshold))
        label = "Threshold, lower is positive" if rule.lower_is_positive else "Threshold"
        style.threshold_axis(ax, points, [t for t in marks if t is not None], label)
    style.legend_below(ax)
    return ax


def _draw_no_curve(ax: Axes) -> Axes:
    ax.text(0.5, 0.5, "This certificate has no curve.", ha="center", transform=ax.transAxes)
    ax.set_axis_off()
    return ax
