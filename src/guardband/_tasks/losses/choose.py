"""Choosing among prompts or models: the task for losses, from a table of results in a file."""

from contextlib import ExitStack
from dataclasses import replace
from typing import TYPE_CHECKING, Any

import numpy as np

from guardband._certificate.contents import Contents, Finding, amended
from guardband._core import options as option_table
from guardband._core import validate
from guardband._core.errors import InputError, count, show
from guardband._core.options import Options
from guardband._core.pairing import costs_in_order
from guardband._core.requirements import listed, parsed
from guardband._core.vocabulary import rounded_percent
from guardband._evidence.loss_weights import DESIGN_OPTIONS
from guardband._evidence.source import Inputs, Source
from guardband._methods.loss_spec import LossSpec
from guardband._pipeline.task import Tested
from guardband._report.document import SHOWN_PARTS
from guardband._tasks.losses.design import BoundedLosses
from guardband._tasks.losses.inputs import LossInput, mean_losses, read_losses
from guardband._tasks.losses.results_table import NamedInputs, Results, read_results
from guardband._tasks.losses.task import LossesTask

if TYPE_CHECKING:
    from guardband._io.files import FileSource


class ChooseTask(LossesTask):
    options = (
        *("require", "costs", "max_loss", "candidate", "skip_missing", "fwer", "bound"),
        *DESIGN_OPTIONS,
    )

    def specify(self, options: Options, source: Source) -> LossSpec:
        name, alpha, limit = _as_loss(options)
        if _cap_limits_the_loss(options, name):
            options = {**options, "cap": None}
        spec = self.spec_for("ltt", options, source, {name: [alpha, limit]})
        assert isinstance(spec.design, BoundedLosses)
        is_accuracy = parsed(listed(options["require"])[0]).metric == "accuracy"
        return replace(spec, design=replace(spec.design, asked_as_accuracy=is_accuracy))

    def read_files(self, files: "FileSource", options: Options, cert: Contents | None) -> Inputs:
        name, _, limit = _as_loss(options)
        design = BoundedLosses(limits={name: limit}, blank_is_failure=not options["skip_missing"])
        results = read_results(files, options["candidate"], name, design)
        return NamedInputs(results, None, results.columns, names=files.columns)

    def read(self, source: Source, spec: LossSpec, stack: ExitStack) -> LossInput:
        results: Results = source.load().y_true
        results.check_fits(spec.design)
        options = spec.options
        as_in_python: dict[str, Any] = {"candidates": results.names}
        if options["costs"] is not None:
            as_in_python["maximize"] = np.negative(costs_in_order(options["costs"], results.names))
        losses = {spec.requirements[0].metric: results.losses}
        data = read_losses(losses, source.load(), spec, {**options, **as_in_python})
        settings = {} if options["pos_label"] is None else {"pos_label": options["pos_label"]}
        return replace(data, settings=settings, rows_are_paired=results.are_paired)

    def explain(self, tested: Tested, data: LossInput) -> Finding:
        """Add a note with the mean loss of each candidate."""
        finding, design = super().explain(tested, data), tested.spec.design
        assert data.table is not None
        assert isinstance(design, BoundedLosses)
        ((name, limit),), notes = design.limits.items(), []
        if tested.spec.options["costs"] is None and finding.rule.usable:
            notes.append("No --costs were given, so the best on these rows was chosen.")
        table = data.table.tables[0][:, :SHOWN_PARTS]
        means, sizes = limit * mean_losses(table, data.weights), (~np.isnan(table)).sum(axis=0)
        for candidate, mean, rows in zip(data.candidates, means, sizes.tolist(), strict=False):
            verdict = "certified" if candidate in finding.candidates else "not certified"
            figure = f"mean {name} {mean:.4g}"
            if design.asked_as_accuracy:
                figure = f"accuracy {rounded_percent(1 - mean)}"
            notes.append(f"{show(candidate)}: {verdict}; {figure} on {count(rows, 'row')}.")
        estimates = dict(finding.estimates)
        if design.asked_as_accuracy and (error := estimates.get(name)) is not None:
            estimates = {"accuracy": 1 - error, **estimates}
        return amended(finding, notes=tuple(notes), estimates=estimates)


TASK = ChooseTask()


def _as_loss(options: Options) -> tuple[str, float, float]:
    """Return the name of the loss, the most that its mean may be, and its largest value."""
    asked, *others = map(parsed, listed(options["require"]))
    if others or (asked.direction == ">=") != (asked.metric == "accuracy"):
        raise InputError('Choose takes one requirement, such as "accuracy>=0.85" or "loss<=0.2".')
    name, alpha = asked.metric, asked.target
    if name == "accuracy":
        name, alpha = "error", float(1 - validate.share(alpha, "The target for accuracy"))
    if name == "error":
        option_table.refuse(options, ["max_loss"], "with right or wrong answers", as_flags=True)
    option = "cap" if _cap_limits_the_loss(options, name) else "max_loss"
    return name, alpha, validate.positive(options[option], option)


def _cap_limits_the_loss(options: Options, name: str) -> bool:
    """A cap stands for the largest loss, unless it has weights or units to cap, or there is one."""
    has_limit = name == "error" or options["max_loss"] != 1
    has_other_use = options["weights"] is not None or options["units"] is not None
    return options["cap"] is not None and not (has_other_use or has_limit)
