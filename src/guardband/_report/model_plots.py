"""What the model does on the rows in hand: its ROC or precision-recall curve, and its spread."""

from collections.abc import Collection, Iterable, Mapping, Sequence
from dataclasses import dataclass, replace
from functools import partial

import numpy as np

from guardband._core.metrics import METRICS, beta_in
from guardband._core.records import Profile, Spread
from guardband._core.types import Floats
from guardband._core.vocabulary import Vocabulary
from guardband._report import style
from guardband._report.document import Picture
from guardband._report.style import Axes
from guardband.tables import Table

SHOWN_CURVES = 8


@dataclass(frozen=True)
class Operating:
    """One curve, with the table at each threshold that is marked on it."""

    name: str | None
    profile: Profile | None
    tables: Sequence[Table]
    units: int = 1  # among which a FROC curve shares the false positives


def operating_picture(
    parts: Sequence[Operating], words: Vocabulary, required: Collection[str], caption: str
) -> Picture | None:
    """Draw a curve for each named part. Unnamed ones, as triage has, are points on one curve."""
    curves = [part for part in parts if part.profile is not None and part.profile.thresholds]
    if not curves:
        return None
    if curves[0].name is None:
        curves = [replace(curves[0], tables=[t for c in curves for t in c.tables])]
    axes = {"fpr": "False-positive rate", "recall": "Recall"}
    if any(name in ("precision", "iou") or beta_in(name) for name in required):
        axes = {"recall": "Recall", "precision": "Precision"}
    draw = partial(operating, curves, words.curve_axes or axes)
    return Picture(draw, "The model's curve, with the rule's point on it", caption)


def operating(curves: Sequence[Operating], axes: Mapping[str, str], ax: Axes | None = None) -> Axes:
    ax = style.axes_for(ax)
    for index, curve in enumerate(curves[:SHOWN_CURVES]):
        assert curve.profile is not None
        colour = style.LINES[index]
        # The marked tables lie on the curve, but need not be among its stored points.
        tables = [*curve.profile.cells().values(), *map(tuple, curve.tables)]
        tables.sort(key=lambda table: table[0] + table[1])
        label = "On these rows" if curve.name is None else style.wrapped(curve.name, 28)
        ax.plot(*_points(tables, axes, curve.units), color=colour, lw=1.6, label=label)
        for table in curve.tables:
            x, y = _points([tuple(table)], axes, curve.units)
            ax.plot(x, y, "o", color=colour, mec="white", ms=10, zorder=5, clip_on=False)
    if any(curve.tables for curve in curves):
        ax.plot([], [], "o", color=style.GREY, ms=8, label="The rule")
    x_label, y_label = axes.values()
    ax.set(xlabel=x_label, ylabel=y_label, ylim=(max(ax.get_ylim()[0], 0), 1.005))
    style.as_percentages(ax.yaxis)
    if "fp_per_unit" in axes:
        ax.set_xscale("symlog", linthresh=0.01, linscale=0.3)
        ax.set_xlim(left=0)
        ax.xaxis.set_major_formatter("{x:g}")
    else:
        ax.set_xlim(0, 1)
        style.as_percentages(ax.xaxis)
    style.legend_below(ax)
    return ax


def _points(tables: Sequence[Sequence[float]], metrics: Iterable[str], units: int) -> list[Floats]:
    cells = list(np.array(tables, dtype=np.float64).T)
    return [cells[1] / units if m == "fp_per_unit" else METRICS[m].values(cells) for m in metrics]


def over_images(
    spread: Spread, target: float, name: str, scope: str, ax: Axes | None = None
) -> Axes:
    ax, colour = style.axes_for(ax), style.colour_of(spread.metric)
    name = style.literal(name)
    ax.plot(np.linspace(0, 1, 101), spread.quantiles, color=colour, lw=1.8, label="One image")
    ax.axhline(target, color=colour, ls="--", lw=1, label=f"Target, for {scope}")
    ax.set(xlabel="Images, from worst to best", ylabel=name[0].upper() + name[1:], xlim=(0, 1))
    for axis in (ax.xaxis, ax.yaxis):
        style.as_percentages(axis)
    style.legend_below(ax)
    return ax
