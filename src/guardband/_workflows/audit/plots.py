"""An audit's intervals as a forest plot."""

from guardband._core.errors import percent
from guardband._core.vocabulary import metric_name
from guardband._report import style
from guardband._report.style import Axes
from guardband._workflows.audit import findings
from guardband._workflows.audit.findings import Findings

SHOWN_PARTS = 12
_METRICS_WITH_PARTS = 2  # if none is required
_NAME_WIDTH = 30


def height(found: Findings) -> float:
    """In inches."""
    lines = _lines(found)
    tallest = max((name.count("\n") for _, _, name in lines), default=0)
    return 1.2 + (0.2 + 0.11 * tallest) * len(lines)


def _lines(found: Findings) -> list[tuple[str, Findings | None, str]]:
    """List each line's metric, rows and name. With groups, a metric's first line only names it."""
    metrics = [name for name in findings.shown_metrics(found) if found.design.is_share(name)]
    names = {m: style.wrapped(metric_name(m, found.terms), _NAME_WIDTH) for m in metrics}
    if not found.parts:
        return [(metric, found, name) for metric, name in names.items()]
    lines: list[tuple[str, Findings | None, str]] = []
    required = [name for name in findings.required_metrics(found) if name in metrics]
    for metric in required or metrics[:_METRICS_WITH_PARTS]:
        lines.append((metric, None, names[metric]))
        lines += [
            (metric, p, style.wrapped(p.name, _NAME_WIDTH)) for p in found.parts[:SHOWN_PARTS]
        ]
        lines += [(metric, found, "All")] * bool(found.intervals)
    return lines


def forest(found: Findings, ax: Axes | None = None, *, of_difference: bool = False) -> Axes:
    """Draw a line for each share, or for its change. With groups, draw only the main ones."""
    ax, lines = style.axes_for(ax, height(found)), _lines(found)
    style.name_lines(ax, [name for _, _, name in lines])
    for place, (metric, sample, _) in enumerate(lines):
        if sample is None:
            ax.get_yticklabels()[place].set(fontweight="bold", color=style.colour_of(metric))
            continue
        colour = style.colour_of(metric)
        estimate = sample.estimates[metric]
        ends = (sample.differences if of_difference else sample.intervals)[metric]
        if of_difference:
            estimate = findings.change_in(sample, metric)
        marker = "D" if sample is found and found.parts else "o"
        style.interval_bar(ax, place, estimate, ends, colour, marker)
    targets = {each.requirement for each in found.checks if each.of_difference == of_difference}
    for target in sorted(targets, key=str):
        places = [
            at for at, (metric, rows, _) in enumerate(lines) if rows and metric == target.metric
        ]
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
