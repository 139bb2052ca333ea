"""An audit's intervals as a forest plot."""

from guardband._core.errors import percent
from guardband._core.vocabulary import metric_name
from guardband._report import style
from guardband._report.style import Axes
from guardband._workflows.audit import findings
from guardband._workflows.audit.findings import Findings

SHOWN_PARTS = 12
_MARKERS = "osD"  # with groups, one for each metric that is drawn
_NAME_WIDTH = 30


def height(found: Findings) -> float:
    """In inches."""
    names = _line_names(found)
    text_lines = max((name.count("\n") + 1 for name in names), default=1)
    bars = len(_metrics(found)) if found.parts else 1
    return 1.4 + (0.1 + 0.12 * max(text_lines, bars)) * len(names)


def _metrics(found: Findings) -> list[str]:
    """With groups, only those required, or else the first two. A cost is on another scale."""
    shares = [name for name in findings.shown_metrics(found) if found.design.is_share(name)]
    required = [name for name in findings.required_metrics(found) if name in shares]
    return (required[: len(_MARKERS)] or shares[:2]) if found.parts else shares


def _samples(found: Findings) -> list[Findings]:
    return [each for each in (*found.parts[:SHOWN_PARTS], found) if each.intervals]


def _line_names(found: Findings) -> list[str]:
    names: list[object] = [metric_name(metric, found.terms) for metric in _metrics(found)]
    if found.parts:
        names = ["All" if each is found else each.name for each in _samples(found)]
    return [style.wrapped(name, _NAME_WIDTH) for name in names]


def forest(found: Findings, ax: Axes | None = None, *, of_difference: bool = False) -> Axes:
    """Draw a line for each metric, or for each group with a bar for each of its main metrics."""
    ax, metrics, samples = style.axes_for(ax, height(found)), _metrics(found), _samples(found)
    targets = {each.requirement for each in found.checks if each.of_difference == of_difference}
    for index, metric in enumerate(metrics):
        colour, name = style.colour_of(metric), style.literal(metric_name(metric, found.terms))
        places, marker, span = [float(index)], "o", (index - 0.45, index + 0.45)
        if found.parts:
            shift = 0.8 * ((index + 0.5) / len(metrics) - 0.5)
            places = [line + shift for line in range(len(samples))]
            marker, span = _MARKERS[index], (-0.5, len(samples) - 0.5)
            ax.plot([], [], f"{marker}-", color=colour, ms=4, label=name)
        for place, sample in zip(places, samples, strict=True):
            estimate, ends = sample.estimates[metric], sample.intervals[metric]
            if of_difference:
                estimate, ends = findings.change_in(sample, metric), sample.differences[metric]
            style.interval_bar(ax, place, estimate, ends, colour, marker)
        for target in sorted(each.target for each in targets if each.metric == metric):
            figure = findings.figure(found, metric, target, signed=of_difference)
            label = f"{'Margin' if of_difference else 'Target'} for {name}, {figure}"
            ax.vlines(target, *span, color=colour, ls="--", lw=1.2, label=label)
    style.name_lines(ax, _line_names(found))
    for line in range(1, len(samples)):
        ax.axhline(line - 0.5, color=style.GRID, lw=0.8, zorder=0)
    level = f"{percent(found.confidence)} intervals"
    if of_difference:
        ax.axvline(0, color=style.GREY, lw=1, zorder=1)
        ax.xaxis.set_major_formatter(lambda value, _: f"{100 * value:.3g}")
        ax.set_xlabel(f"Change in points, {level}")
    else:
        left, right = ax.get_xlim()
        ax.set_xlim(max(left, 0), min(right, 1))
        style.as_percentages(ax.xaxis)
        ax.set_xlabel(level)
    style.legend_below(ax)
    return ax
