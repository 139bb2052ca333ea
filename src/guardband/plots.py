"""Matplotlib plots. Each draws on the axes given, or on a new figure, and returns the axes."""

from typing import Any

import numpy as np
from matplotlib.axes import Axes
from matplotlib.colors import ListedColormap
from matplotlib.ticker import FuncFormatter, LogLocator, NullFormatter, PercentFormatter

from guardband._core import validate
from guardband._core.arrays import as_array
from guardband._core.errors import InputError, percent
from guardband._core.vocabulary import metric_name
from guardband._pipeline.certificate import Certificate
from guardband._report import style
from guardband._report.certificate_plots import risk, zones
from guardband._tasks.multilabel.batches import Rows
from guardband._tasks.multilabel.design import SetDesign
from guardband._workflows.backtest import Backtest
from guardband._workflows.plan.result import Plan
from guardband.tables import feasible_probability

__all__ = ["backtest", "chance", "feasible_region", "mask", "risk", "zones"]


def backtest(result: Backtest, ax: Axes | None = None) -> Axes:
    """Plot the risk that each method achieved over repeated calibrations.

    CRC aims to keep the mean at or below α; RCPS and Learn Then Test, the 1 − δ quantile.
    """
    ax = style.axes_for(ax)
    floor = result.requirement.direction == ">="
    target = result.requirement.target
    alpha, names = 1 - target if floor else target, []
    for row, (method, achieved) in enumerate(result.achieved.items()):
        values = np.array([value for value in achieved if value is not None])
        risks = 1 - values if floor else values
        names.append(f"{method}\nmissed {result.miss_rate(method):.0%}")
        if len(values) < len(achieved):
            names[-1] += f"\nno rule {1 - len(values) / len(achieved):.0%}"
        if not len(values):
            continue
        heights = row + np.random.default_rng(row).uniform(-0.25, 0.25, len(risks))
        for own, colour, label in (
            (risks <= alpha + 1e-12, style.CERTIFIED, "A calibration that met the target"),
            (risks > alpha + 1e-12, style.MISSED, "One that missed it"),
        ):
            ax.plot(risks[own], heights[own], ".", color=colour, alpha=0.45, mew=0, label=label)
        quantile = np.quantile(risks, result.confidence)
        ax.plot(risks.mean(), row, "D", color=style.INK, mec="white", ms=8, label="Mean")
        label = f"{percent(result.confidence)} quantile"
        ax.vlines(quantile, row - 0.35, row + 0.35, color=style.LINES[1], lw=2.5, label=label)
    ax.axvline(alpha, color=style.INK, ls="--", lw=1, label=f"α = {alpha:.4g}")
    ax.set_yticks(range(len(names)), names)
    ax.set_ylim(len(names) - 0.5, -0.5)
    metric = "1 − " * floor + style.literal(metric_name(result.requirement.metric))
    ax.set_xlabel(f"Achieved risk ({metric}), calibrated on {result.n:,} rows")
    style.legend_below(ax)
    return ax


def feasible_region(accuracy: float, ax: Axes | None = None) -> Axes:
    """Plot the precisions and recalls that some table with this accuracy has."""
    a = float(validate.share(accuracy, "accuracy"))
    ax = style.axes_for(ax)
    precision = np.append(0, np.linspace(a, 1, 200))
    recall = np.append(1, a * precision[1:] / ((1 + a) * precision[1:] - a))
    label = f"Possible ({feasible_probability(a):.1%} of the square)"
    ax.fill_between(precision, recall, color=style.CERTIFIED_FILL, lw=0, label=label)
    ax.fill_between(
        precision, recall, 1, fc="white", ec=style.GREY, hatch="///", label="No such table"
    )
    ax.set(xlim=(0, 1), ylim=(0, 1), xlabel="Precision", ylabel="Recall", aspect="equal")
    ax.set_title(f"At an accuracy of {percent(a)}")
    style.legend_below(ax)
    return ax


def chance(plan: Plan, ax: Axes | None = None) -> Axes:
    """Plot the estimated chance of a certificate against the number of labelled rows."""
    if not plan.chances or plan.rows is None:
        why = plan.reason or "give it the model's AUC, its precision and recall, or a pilot."
        raise InputError(f"This plan has no chances to draw: {why}")
    ax = style.axes_for(ax)
    ax.plot(*zip(*plan.chances, strict=True), ".-", color=style.INK, label="Estimated chance")
    ax.axhline(plan.chance, color=style.INK, ls="--", lw=1, label=f"Wanted, {percent(plan.chance)}")
    ax.axvline(plan.rows, color=style.CERTIFIED, lw=2, label=f"Planned: {plan.rows:,} {plan.noun}")
    if plan.rows_range is not None:
        low, high = plan.rows_range
        ends = low or plan.rows, high or plan.chances[-1][0]
        label = "Range from the pilot" + ", with no upper end" * (high is None)
        ax.axvspan(*ends, color=style.NAIVE_FILL, zorder=0, label=label)
    ax.set(
        xscale="log",
        ylim=(0, 1.02),
        xlabel=f"Labelled {plan.noun}",
        ylabel="Chance of a certificate",
    )
    left, right = ax.get_xlim()
    ax.xaxis.set_major_locator(LogLocator(subs=(1, 2, 5) if right < 300 * left else (1,)))
    ax.xaxis.set_major_formatter(FuncFormatter(lambda rows, _: f"{rows:,.0f}"))
    ax.xaxis.set_minor_formatter(NullFormatter())
    ax.yaxis.set_major_formatter(PercentFormatter(1))
    ax.set_title(style.literal(" and ".join(map(str, plan.requirements)), 70))
    style.legend_below(ax)
    return ax


def mask(cert: Certificate, y_true: Any, y_score: Any, ax: Axes | None = None) -> Axes:
    """Show the pixels that the rule caught and missed in one image, or one slice of a volume."""
    labels = as_array(y_true, "y_true")
    scores = as_array(y_score, "y_score")
    if scores.ndim != 2 or not isinstance(cert.design, SetDesign):
        raise InputError("Pass a certificate for masks, and one image's labels and scores in 2-D.")
    if cert.parts:
        raise InputError(f"Each {cert.rule.part_noun} has its own rule. Pass one of cert.parts.")
    (batch,) = Rows(lambda: [(labels[None], scores[None])], cert.design.ignore)
    counted = np.ones(scores.size, dtype=bool) if batch.ignored is None else ~batch.ignored[0]
    if getattr(cert.rule, "adaptive", None):  # every pixel adds to the image's total
        included = cert.predict(scores[None]).ravel()[counted]
    else:
        included = cert.predict(batch.scores[:, counted])[0]
    kinds = np.full(len(counted), 4)
    kinds[counted] = 2 * batch.labels[0, counted] + included
    colours = ["#f1f3f5", "#f6c177", style.MISSED, style.CERTIFIED, "#aab2bb"]
    ax = style.axes_for(ax)
    ax.imshow(
        kinds.reshape(scores.shape),
        ListedColormap(colours),
        vmin=0,
        vmax=4,
        interpolation="nearest",
    )
    for kind, name in {3: "Caught", 2: "Missed", 1: "Included wrongly", 4: "Ignored"}.items():
        if (pixels := np.count_nonzero(kinds == kind)) or kind != 4:
            ax.plot([], [], "s", color=colours[kind], ms=9, label=f"{name}: {pixels:,} pixels")
    ax.set_axis_off()
    style.legend_below(ax)
    return ax
