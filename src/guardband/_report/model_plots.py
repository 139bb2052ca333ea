"""What the model does on the rows in hand: its ROC or precision-recall curve, and its spread."""

from collections.abc import Collection, Sequence
from dataclasses import dataclass

import numpy as np
from matplotlib.axes import Axes
from matplotlib.ticker import PercentFormatter

from guardband._certificate.records import Profile, Spread
from guardband._certificate.vocabulary import name_of
from guardband._report import style
from guardband.tables import Table
from guardband.tables._ratio import METRICS

SHOWN_CURVES = 8


@dataclass(frozen=True)
class Operating:
    """One curve, with the table at each threshold that is marked on it."""

    name: str | None
    profile: Profile
    tables: Sequence[Table]


def axes_of(task: str, required: Collection[str]) -> dict[str, str]:
    """The metric along x and the one along y, each with its label."""
    if task == "selective":
        return {"flagged": "Share accepted", "precision": "Accuracy among accepted answers"}
    if task == "multilabel":
        return {"recall": "Recall, pooled", "precision": "Precision, pooled"}
    if {"precision", "f1", "iou"}.intersection(required):
        return {"recall": "Recall", "precision": "Precision"}
    return {"fpr": "False-positive rate", "recall": "Recall"}


def operating(curves: Sequence[Operating], axes: dict[str, str], ax: Axes | None = None) -> Axes:
    ax = style.axes_for(ax)
    across, up = (METRICS[name] for name in axes)
    for index, curve in enumerate(curves[:SHOWN_CURVES]):
        colour = style.LINES[index]
        # The marked tables lie on the curve, but need not be among its stored points.
        tables = [*curve.profile.tables(), *curve.tables]
        tables.sort(key=lambda table: table.tp + table.fp)
        cells = list(np.array([tuple(table) for table in tables], dtype=np.float64).T)
        label = "On these rows" if curve.name is None else style.literal(curve.name, 24)
        ax.plot(across.values(cells), up.values(cells), color=colour, lw=1.6, label=label)
        for table in curve.tables:
            x, y = across.value(tuple(table)), up.value(tuple(table))
            if x is not None and y is not None:
                ax.plot(x, y, "o", color=colour, mec="white", ms=10, zorder=5, clip_on=False)
    if any(curve.tables for curve in curves):
        ax.plot([], [], "o", color=style.GREY, ms=8, label="The rule")
    x_label, y_label = axes.values()
    ax.set(xlabel=x_label, ylabel=y_label, xlim=(0, 1), ylim=(max(ax.get_ylim()[0], 0), 1.005))
    for axis in (ax.xaxis, ax.yaxis):
        axis.set_major_formatter(PercentFormatter(1))
    style.legend_below(ax)
    return ax


def over_images(spread: Spread, target: float, name: str, ax: Axes | None = None) -> Axes:
    ax, colour = style.axes_for(ax), style.colour_of(spread.metric)
    name = style.literal(name or name_of(spread.metric))
    ax.plot(np.linspace(0, 1, 101), spread.quantiles, color=colour, lw=1.8, label="One image")
    ax.axhline(target, color=colour, ls="--", lw=1, label="Target, for all images together")
    ax.set(xlabel="Images, from worst to best", ylabel=name[0].upper() + name[1:], xlim=(0, 1))
    for axis in (ax.xaxis, ax.yaxis):
        axis.set_major_formatter(PercentFormatter(1))
    style.legend_below(ax)
    return ax
