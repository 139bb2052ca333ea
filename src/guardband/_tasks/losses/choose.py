"""Choosing among prompts or models: the task for losses, from a table of results in a file."""

from contextlib import ExitStack
from dataclasses import replace
from typing import TYPE_CHECKING, Any

import numpy as np

from guardband._certificate.contents import Contents, Finding, amended
from guardband._core import validate
from guardband._core.errors import InputError, count, show
from guardband._core.options import Options
from guardband._core.pairing import costs_in_order
from guardband._core.requirements import Require, listed, parsed
from guardband._evidence.source import Inputs, Source
from guardband._methods.loss_spec import LossSpec
from guardband._pipeline.task import Tested
from guardband._report.document import SHOWN_PARTS
from guardband._tasks.losses.design import BoundedLosses
from guardband._tasks.losses.inputs import LossInput, read_losses
from guardband._tasks.losses.results_table import Results, read_results
from guardband._tasks.losses.task import LossesTask

if TYPE_CHECKING:
    from guardband._io.files import FileSource


class ChooseTask(LossesTask):
    options = ("require", "costs", "cap", "candidate", "skip_missing", "fwer", "bound")

    def specify(self, options: Options, source: Source) -> LossSpec:
        name, alpha = _as_loss(options["require"])
        limit = 1 if options["cap"] is None else validate.positive(options["cap"], "cap")
        return self.spec_for("ltt", options, [name], [alpha], [limit])

    def read_files(self, files: "FileSource", options: Options, cert: Contents | None) -> Inputs:
        metric, _ = _as_loss(options["require"])
        return Inputs(read_results(files, options["candidate"], metric), None)

    def read(self, source: Source, spec: LossSpec, stack: ExitStack) -> LossInput:
        results: Results = source.load().y_true
        options = spec.options
        as_in_python: dict[str, Any] = {"candidates": results.names}
        if options["costs"] is not None:
            as_in_python["maximize"] = np.negative(costs_in_order(options["costs"], results.names))
        data = read_losses(
            {spec.requirements[0].metric: results.losses}, spec, {**options, **as_in_python}
        )
        settings = {} if options["pos_label"] is None else {"pos_label": options["pos_label"]}
        return replace(data, settings=settings, rows_are_paired=results.are_paired)

    def explain(self, tested: Tested, data: LossInput) -> Finding:
        """Add a note with the mean loss of each candidate."""
        finding, design = super().explain(tested, data), tested.spec.design
        assert data.table is not None
        assert isinstance(design, BoundedLosses)
        ((name, limit),), notes = design.limits.items(), []
        if tested.spec.options["costs"] is None and finding.rule.usable:
            notes.append("No --costs were given, so the lowest mean was chosen.")
        columns = data.table.tables[0].T
        for candidate, column in zip(data.candidates[:SHOWN_PARTS], columns, strict=False):
            losses = limit * column[~np.isnan(column)]
            verdict = "certified" if candidate in finding.candidates else "not certified"
            rows = count(len(losses), "row")
            notes.append(
                f"{show(candidate)}: {verdict}; mean {name} {losses.mean():.4g} on {rows}."
            )
        return amended(finding, notes=tuple(notes))


TASK = ChooseTask()


def _as_loss(require: Require) -> tuple[str, float]:
    """Return the name of the loss and the most that its mean may be."""
    asked, *others = map(parsed, listed(require))
    if others or (asked.direction == ">=") != (asked.metric == "accuracy"):
        raise InputError('Choose takes one requirement, such as "accuracy>=0.85" or "loss<=0.2".')
    if asked.metric == "accuracy":
        return "error", float(1 - validate.share(asked.target, "The target for accuracy"))
    return asked.metric, asked.target
