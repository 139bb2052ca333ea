"""Certifying a menu of targets. See "A menu of targets" in docs/mathematics.md."""

from collections.abc import Mapping
from contextlib import ExitStack
from dataclasses import replace
from functools import partial
from typing import Any

from guardband._certificate.contents import amended
from guardband._core import options as option_table
from guardband._core import registry
from guardband._core.errors import InputError, listing, show
from guardband._core.options import EVERY_TASK, Options
from guardband._core.requirements import Requirement
from guardband._core.unit_metrics import FP_PER_UNIT
from guardband._evidence.source import Source
from guardband._methods.spec import Spec
from guardband._pipeline import run
from guardband._pipeline.task import Task, task_named
from guardband._workflows.explore.result import Menu
from guardband._workflows.explore.sharing import safe_to_share
from guardband._workflows.explore.targets import requirements_for

_ABOUT_MENUS = (
    "The confidence covers a menu of {} targets. One target declared beforehand keeps more, but "
    "takes new rows: certifying these again would void the guarantee."
)


def explore(
    y_true: Any,
    y_score: Any,
    metric: str | None = None,
    *,
    targets: Any = None,
    task: str = "binary",
    **options: Any,
) -> Menu:
    """Certify several targets for one metric together, so that any may be picked after looking.

    With probability at least ``confidence``, no line of the menu has a rule that misses its target.
    The lines share that chance of an error, so each keeps less than `certify` would at one target
    declared beforehand. Do not certify the same rows again once you have seen their menu.

    Parameters
    ----------
    y_true, y_score
        As for the task's ``certify`` function.
    metric
        Precision by default, or the main metric of another task. Targets are ceilings for error
        rates, costs and the share flagged, and otherwise floors. To choose, end it with ``>=`` or
        ``<=``, as in ``"flagged >="``.
    targets
        Your own, fixed without looking at these rows. Fewer keep more. By default, floors run from
        0.6 to 0.99, and ceilings from 0.2 to 0.001.
    task
        ``"binary"``, ``"selective"``, ``"multilabel"``, ``"boxes"`` or ``"regions"``.
    **options
        Those of that task's function, such as ``confidence``, ``groups``, ``data`` or ``sampled``.

    Returns
    -------
    Menu
        Print it, and `Menu.pick` a target to get its certificate.

    Examples
    --------
    >>> menu = explore([1] * 100 + [0] * 100, [0.8] * 100 + [0.2] * 100, "precision")
    >>> menu.pick(0.9).threshold, menu.pick(0.99).certified
    (0.5, False)
    """
    runner = task_named(task)
    taken = [name for name in (*runner.options, *EVERY_TASK) if name != "require"]
    if unknown := [name for name in options if name not in taken]:
        raise InputError(
            f"A menu for the {task} task does not take {show(unknown[0])}. Beside metric and "
            f"targets, it takes {listing(taken, len(taken))}."
        )
    data = dict(zip(runner.arguments, (y_true, y_score), strict=False))
    source, checked, words = run.read_call(runner, data, options)
    asked = asked_of(runner, metric, targets, checked)
    menu = certify_menu(runner, source, checked, asked, has_own_targets=targets is not None)
    words += [repr(metric or runner.menu_metric)]
    words += [f"targets={list(asked)}"] * (targets is not None)
    words += [f"task={task!r}"] * (task != "binary")
    return menu._with_origin(call=option_table.python_call("explore", words, options))


def asked_of(
    task: Task[Any, Any], metric: Any, targets: Any, options: Options
) -> dict[float, str | Requirement]:
    """Return each target's requirement, if the task has menus."""
    if task.menu_metric is None:
        others = [name for name in registry.TASKS if task_named(name).menu_metric]
        raise InputError(
            f"This task has no menu, so certify it at one target. These have: {listing(others)}."
        )
    return requirements_for(task.menu_metric if metric is None else metric, targets, options)


def certify_menu(
    task: Task[Any, Any],
    source: Source,
    options: Options,
    asked: Mapping[float, str | Requirement],
    *,
    has_own_targets: bool,
) -> Menu:
    """Read the rows once, and test each requirement with an equal share of δ."""
    source = task.arranged(source, {**options, "require": list(asked.values())})
    specs = [task.specify({**options, "require": each}, source) for each in asked.values()]
    _check_suits_a_menu(specs[0], has_own_targets)
    specs = [replace(spec, budget=replace(spec.budget, lines=len(specs))) for spec in specs]
    with ExitStack() as stack:
        data = task.read(source, specs[0], stack)
        record = source.record()
        certs = [run.conclude(task, spec, data, record, task.test(spec, data)) for spec in specs]
        shared = safe_to_share(certs, partial(task.rows_flagged, specs[0], data))
    if len(certs) > 1:
        certs = [amended(c, notes=(*c.notes, _ABOUT_MENUS.format(len(certs)))) for c in certs]
    return Menu(dict(zip(asked, certs, strict=True)), tuple(shared))


def _check_suits_a_menu(spec: Spec, has_own_targets: bool) -> None:
    metric = spec.requirements[0].metric
    if spec.budget.is_on_average:
        raise InputError(
            "CRC's average does not hold for a target that is picked after looking. Use "
            "method='rcps'."
        )
    if not (has_own_targets or spec.design.is_share(metric) or metric == FP_PER_UNIT):
        raise InputError(
            f"The mean {metric} has a scale of your own, so list its targets (--targets 0.5,1,2)."
        )
