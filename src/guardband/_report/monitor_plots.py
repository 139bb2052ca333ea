"""A monitor's history: the evidence against each promise, and the share flagged in each batch."""

import math

import numpy as np
from matplotlib.axes import Axes
from matplotlib.ticker import FuncFormatter, PercentFormatter

from guardband._certificate.standing import Standing
from guardband._report import style

_SHOWN = 8


def evidence(standing: Standing, ax: Axes | None = None) -> Axes:
    """Of many promises, those nearest to an alarm. Far past the alarm, a line leaves the plot."""
    ax = style.axes_for(ax)
    traces = sorted(standing.traces, key=lambda t: -max((log for _, log in t.points), default=0))
    traces = traces[:_SHOWN]
    by_metric = len({trace.metric for trace in traces}) == len(traces)
    top = standing.log_limit + math.log(100)
    for index, trace in enumerate(traces):
        colour = style.colour_of(trace.metric) if by_metric else style.LINES[index]
        rows, logs = np.array([(0, 0.0), *trace.points]).T
        label = style.literal(trace.name)
        ax.plot(rows, np.exp(np.minimum(logs, 2 * top)), ".-", ms=3, color=colour, label=label)
        if trace.alarm_at is not None:
            ax.axvline(trace.alarm_at, color=colour, ls=":", lw=1.2, label="Alarm raised")
    limit = math.exp(standing.log_limit)
    ax.axhline(limit, color=style.MISSED, ls="--", lw=1.2, label=f"Alarm level, {limit:,.4g}")
    ax.set_yscale("log")
    ax.set_ylim(min(ax.get_ylim()[0], 0.1), math.exp(top))
    ax.yaxis.set_major_formatter(FuncFormatter(lambda value, _: f"{value:,g}"))
    ax.set_ylabel("Evidence against the promise")
    return _finished(ax, f"Labelled {standing.noun}s counted")


def shares(standing: Standing, ax: Axes | None = None) -> Axes:
    ax, found = style.axes_for(ax), standing.shares
    assert found is not None
    ax.axhspan(
        found.low,
        found.high,
        color=style.CERTIFIED_FILL,
        alpha=0.5,
        lw=0,
        label="Its range, as a sample",
    )
    ax.axhline(found.reference, color=style.CERTIFIED, lw=1.2, label="The reference")
    ax.plot(*zip(*found.points, strict=True), "o-", ms=4, color=style.INK, label="A batch")
    if found.warned_at is not None:
        ax.axvline(found.warned_at, color=style.MISSED, ls=":", lw=1.2, label="Warning raised")
    ax.yaxis.set_major_formatter(PercentFormatter(1))
    ax.set_ylabel(style.literal(found.name[0].upper() + found.name[1:], 50), fontsize="small")
    return _finished(ax, f"{standing.noun.capitalize()}s scored")


def _finished(ax: Axes, label: str) -> Axes:
    ax.set_xlim(0, max(ax.get_xlim()[1], 5))
    ax.locator_params(axis="x", nbins=4, integer=True)
    ax.xaxis.set_major_formatter(FuncFormatter(lambda rows, _: f"{rows:,.0f}"))
    ax.set_xlabel(label)
    style.legend_below(ax)
    return ax
