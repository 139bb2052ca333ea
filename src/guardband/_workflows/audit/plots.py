"""An audit's intervals as a forest plot."""

from collections.abc import Sequence

from guardband._core.errors import percent
from guardband._core.vocabulary import metric_name
from guardband._report import style
from guardband._report.style import Axes
from guardband._workflows.audit import findings
from guardband._workflows.audit.findings import Findings

_SHOWN_PARTS = 12
_WITH_PARTS = ("recall", "precision", "specificity")


def forest(found: Findings, ax: Axes | None = None) -> Axes:
    """A line for each metric, and under it one for each group."""
    return _drawn(found, ax, of_difference=False)


def changes(found: Findings, ax: Axes | None = None) -> Axes:
    """The same for the differences from the baseline."""
    return _drawn(found, ax, of_difference=True)


def height(found: Findings) -> float:
    """In inches."""
    return 1.5 + 0.27 * len(_lines(found))


def _lines(found: Findings) -> list[tuple[str, Findings]]:
    """With groups, only the main metrics and those required. A cost is on another scale."""
    samples = [each for each in (found, *found.parts[:_SHOWN_PARTS]) if each.intervals]
    metrics: Sequence[str] = findings.shown_metrics(found, samples[0]) if samples else ()
    if found.parts:
        required = {check.requirement.metric for check in found.checks}
        metrics = [name for name in metrics if name in required or name in _WITH_PARTS] or metrics
    return [
        (metric, sample)
        for metric in metrics
        if found.design.is_share(metric)
        for sample in samples
    ]


def _drawn(found: Findings, ax: Axes | None, *, of_difference: bool) -> Axes:
    ax = style.axes_for(ax, height(found))
    lines, names = _lines(found), []
    for place, (metric, sample) in enumerate(lines):
        colour = style.colour_of(metric)
        estimate = sample.estimates[metric]
        ends = (sample.differences if of_difference else sample.intervals)[metric]
        if of_difference:
            estimate = findings.change_in(sample, metric)
        marker = "D" if sample is found and found.parts else "o"
        style.interval_bar(ax, place, estimate, ends, colour, marker)
        name = style.literal(metric_name(metric, {"npv": "NPV", **found.terms}), 26)
        if found.parts:
            name += f", {'all' if sample is found else style.literal(sample.name, 14)}"
        names.append(name)
    targets = {each.requirement for each in found.checks if each.of_difference == of_difference}
    for target in sorted(targets, key=str):
        places = [place for place, (metric, _) in enumerate(lines) if metric == target.metric]
        if places:
            name = style.literal(metric_name(target.metric, found.terms))
            figure = findings.figure(found, target.metric, target.target, signed=of_difference)
            ax.vlines(
                target.target,
                places[0] - 0.45,
                places[-1] + 0.45,
                color=style.colour_of(target.metric),
                ls="--",
                lw=1.2,
                label=f"{'Margin' if of_difference else 'Target'} for {name}, {figure}",
            )
    style.name_lines(ax, names)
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
