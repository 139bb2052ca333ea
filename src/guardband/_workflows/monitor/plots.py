"""A monitor's history: the evidence against each promise, and the share flagged in each batch."""

import math

import numpy as np

from guardband._methods.drift import Drift
from guardband._report import style
from guardband._report.style import Axes
from guardband._workflows.monitor.status import MonitorStatus

_MAX_LINES = 8


def evidence(status: MonitorStatus, ax: Axes | None = None) -> Axes:
    """Draw the promises nearest to an alarm. Far past the alarm, a line leaves the plot."""
    ax = style.axes_for(ax)
    nearest = sorted(
        status.tracked, key=lambda t: -max((p[1] for p in t.tracker.history), default=0)
    )
    metrics = [each.promise.goal.requirement.metric for each in nearest[:_MAX_LINES]]
    top = status.log_limit + math.log(100)
    for index, (name, _, tracker) in enumerate(nearest[:_MAX_LINES]):
        by_metric = len(set(metrics)) == len(metrics)
        colour = style.colour_of(metrics[index]) if by_metric else style.LINES[index]
        rows, logs = np.array([(0, 0.0), *tracker.history]).T
        label = style.literal(name)
        ax.plot(rows, np.exp(np.minimum(logs, 2 * top)), ".-", ms=3, color=colour, label=label)
        if tracker.alarm_at is not None:
            ax.axvline(tracker.alarm_at, color=colour, ls=":", lw=1.2, label="Alarm raised")
    limit = math.exp(status.log_limit)
    ax.axhline(limit, color=style.MISSED, ls="--", lw=1.2, label=f"Alarm level, {limit:,.4g}")
    ax.set_yscale("log")
    ax.set_ylim(min(ax.get_ylim()[0], 0.1), math.exp(top))
    ax.yaxis.set_major_formatter(lambda value, _: f"{value:,g}")
    ax.set_ylabel("Evidence against the promise")
    return _finish_axes(ax, f"Labelled {status.noun}s counted")


def shares(status: MonitorStatus, drift: Drift, ax: Axes | None = None) -> Axes:
    """Draw the share that set off the warning, or else the first that is tracked."""
    ax, index = style.axes_for(ax), 0 if drift.warning is None else drift.warning.telling
    gauge = drift.gauges[index]
    label = "Its range, as a sample"
    ax.axhspan(gauge.low, gauge.high, color=style.CERTIFIED_FILL, alpha=0.5, lw=0, label=label)
    ax.axhline(gauge.reference, color=style.CERTIFIED, lw=1.2, label="The reference")
    points = [(batch.rows_so_far, batch.shares[index]) for batch in drift.history]
    ax.plot(*zip(*points, strict=True), "o-", ms=4, color=style.INK, label="A batch")
    if drift.warning is not None:
        warned_at = drift.warning.rows_so_far
        ax.axvline(warned_at, color=style.MISSED, ls=":", lw=1.2, label="Warning raised")
    style.as_percentages(ax.yaxis)
    name = status.share_name(gauge)
    ax.set_ylabel(style.literal(name[0].upper() + name[1:], 50), fontsize="small")
    return _finish_axes(ax, f"{status.noun.capitalize()}s scored")


def _finish_axes(ax: Axes, label: str) -> Axes:
    ax.set_xlim(0, max(ax.get_xlim()[1], 5))
    ax.locator_params(axis="x", nbins=4, integer=True)
    ax.xaxis.set_major_formatter(lambda rows, _: f"{rows:,.0f}")
    ax.set_xlabel(label)
    style.legend_below(ax)
    return ax
