"""The look that all plots share. It is set on each axes, never in Matplotlib's global settings."""

import textwrap
from typing import TYPE_CHECKING, Any

import numpy as np

from guardband._core.errors import printable
from guardband._core.types import Floats

__all__ = ["Axes"]

if TYPE_CHECKING:
    from matplotlib.axes import Axes
else:  # Matplotlib loads only when something is drawn
    Axes = object

INK, GREY = "#1c2733", "#66727f"
CERTIFIED, CERTIFIED_FILL = "#00695c", "#8fd3c7"
NAIVE, NAIVE_FILL = "#b45309", "#fdeccd"
MISSED = "#c62828"
LINES = ("#1c2733", "#2b6cb0", "#8e44ad", "#c2185b", "#5d4037", "#607d8b", "#827717", "#0097a7")
GRID = "#e3e7eb"
# A metric has one colour in every plot. Those that are each other's complement share one.
_COLOURS = {
    **dict.fromkeys(("recall", "fnr"), LINES[1]),
    **dict.fromkeys(("specificity", "fpr"), LINES[2]),
    "npv": LINES[3],
    **dict.fromkeys(("accuracy", "error", "agreement"), LINES[4]),
    **dict.fromkeys(("flagged", "accepted"), LINES[5]),
    "f1": LINES[6],
    "iou": LINES[7],
    "precision": INK,
}
SIZE = (7.0, 4.4)


def colour_of(metric: str, position: int = 0) -> str:
    """Return a metric's colour. ``position`` tells the caller's own metrics apart."""
    return _COLOURS.get(metric, LINES[-position % len(LINES)])


def axes_for(ax: Axes | None, height: float = SIZE[1]) -> Axes:
    if ax is None:
        from matplotlib import pyplot

        ax = pyplot.subplots(figsize=(SIZE[0], height), layout="constrained")[1]
    ax.spines[["top", "right"]].set_visible(False)
    return ax


def as_percentages(axis: Any) -> None:
    from matplotlib.ticker import PercentFormatter

    axis.set_major_formatter(PercentFormatter(1))


def literal(text: object, longest: int = 40) -> str:
    """Shorten a user's text, and keep it from being read as mathematics or a hidden label."""
    shown = printable(str(text)).replace("\n", " ")
    shown = shown if len(shown) <= longest else shown[: longest - 1] + "…"
    return (f" {shown}" if shown.startswith("_") else shown).replace("$", r"\$")


def wrapped(name: object, width: int = 22) -> str:
    """Write a user's name for something over several lines, so that none of it is cut off."""
    return "\n".join(textwrap.wrap(literal(name, 4 * width), width)) or " "


def interval_bar(
    ax: Axes,
    place: float,
    estimate: float | None,
    ends: tuple[float, float],
    colour: str,
    marker: str = "o",
) -> None:
    """Draw one line of a forest plot."""
    ax.plot(ends, [place, place], "|-", color=colour, lw=1.6, ms=9, mew=1.2, clip_on=False)
    if estimate is not None:
        ax.plot(estimate, place, marker, color=colour, mec="white", mew=0.5, ms=5, clip_on=False)


def name_lines(ax: Axes, names: list[str]) -> None:
    """Name the lines of a forest plot, from the top."""
    ax.set_yticks(range(len(names)), names, fontsize="small")
    ax.set_ylim(max(len(names), 1) - 0.5, -0.5)
    ax.grid(axis="x", color=GRID)
    ax.locator_params(axis="x", nbins=4)


def legend_below(ax: Axes) -> None:
    """Put a legend with one entry for each label under the plot, where it hides no data."""
    from matplotlib.transforms import offset_copy

    entries = dict(zip(*ax.get_legend_handles_labels()[::-1], strict=True))
    figure = ax.get_figure(root=True)
    if not entries or figure is None:
        return
    wide = ax.get_position().width * figure.get_figwidth() > 4
    wide &= max(map(len, "\n".join(entries).split("\n"))) < 50
    ax.legend(
        entries.values(),
        entries.keys(),
        loc="upper center",
        bbox_to_anchor=(0.5, 0),
        bbox_transform=offset_copy(ax.transAxes, figure, y=-34, units="points"),
        ncols=2 if wide else 1,
        frameon=False,
        fontsize="small",
    )


def threshold_axis(ax: Axes, points: Floats, marks: list[float], label: str) -> None:
    """Set a linear axis, or stretch it if the points or marks would crowd at one end."""
    x = np.unique([*points, *marks])
    ax.set_xlabel(label)
    if len(x) < 2:
        return
    share = (np.array([*np.quantile(x, [0.1, 0.9]), *marks]) - x[0]) / (x[-1] - x[0])
    crushed = share[1] - share[0] < 0.1 or any(abs(each - 0.5) > 0.48 for each in share[2:])
    if len(x) < 12 or not crushed:
        ax.set_xlim(x[0] - 0.01 * (x[-1] - x[0]), x[-1] + 0.01 * (x[-1] - x[0]))
        return
    # Far ends keep the map invertible beyond the points.
    knots = np.concatenate([[2 * x[0] - x[-1]], x, [2 * x[-1] - x[0]]])
    places = np.linspace(0, 1, len(knots))
    maps = (lambda v: np.interp(v, knots, places), lambda v: np.interp(v, places, knots))
    ax.set_xscale("function", functions=maps)
    ax.set_xlim(x[0], x[-1])
    chosen = np.linspace(1, len(x) - 2, 5).astype(int)
    ticks = [_short(*x[index - 1 : index + 2]) for index in chosen]
    ax.set_xticks(ticks, [f"{tick:.15g}" for tick in ticks])
    ax.minorticks_off()
    ax.set_xlabel(f"{label} (stretched where scores are dense)")


def _short(below: float, value: float, above: float) -> float:
    """Round a value to as few digits as keep it between its neighbours."""
    rounded = (float(f"{value:.{digits}e}") for digits in range(17))
    return next(each for each in rounded if below <= each <= above)
