"""The task for sets of labels and for masks. Rows or images are independent, or their units."""

from collections.abc import Iterable, Sequence
from contextlib import ExitStack
from dataclasses import replace
from typing import TYPE_CHECKING, ClassVar

import numpy as np

from guardband._certificate.contents import Contents, Finding, amended
from guardband._core import options as option_table
from guardband._core import validate
from guardband._core.arrays import as_column, column_names, row_count
from guardband._core.errors import InputError
from guardband._core.labels import plain
from guardband._core.options import GRID, Options
from guardband._core.pairing import order_by_name
from guardband._core.requirements import Goal, Require, listed, parse_goals, parsed
from guardband._core.types import Bools, Scalar
from guardband._core.vocabulary import Vocabulary
from guardband._evidence.outcomes import Outcomes
from guardband._evidence.source import Inputs, Layout, Source
from guardband._evidence.tally import Tallies
from guardband._io.array_files import file_names, open_pair
from guardband._methods.choice import METHODS
from guardband._pipeline import assemble
from guardband._pipeline.certificate import Certificate
from guardband._pipeline.score_task import names_and_thresholds
from guardband._pipeline.task import Population, Task, Tested, task_named
from guardband._tasks.multilabel.background import check_default_background
from guardband._tasks.multilabel.counts import SetSummary, summarize
from guardband._tasks.multilabel.coverage import COVERAGE, as_recall, check_one_class_a_row
from guardband._tasks.multilabel.design import (
    AVERAGES,
    EMPTIES,
    SET_METRICS,
    EachLabel,
    Pooled,
    RowMean,
)
from guardband._tasks.multilabel.explain import explain_sets
from guardband._tasks.multilabel.inputs import read_rows
from guardband._tasks.multilabel.parts import SetInput, TestedSets, test_sets
from guardband._tasks.multilabel.row_columns import checked_groups, row_column
from guardband._tasks.multilabel.rule import ByClass, ByColumn, CellRule, SetsByGroup, SetThreshold
from guardband._tasks.multilabel.spec import SetSpec
from guardband._tasks.multilabel.units import UnitMean, unit_numbers

if TYPE_CHECKING:
    from guardband._io.files import FileSource


class MultilabelTask(Task[SetSpec, SetInput]):
    name = "multilabel"
    function = "certify_multilabel"
    menu_metric = "recall"
    options = (
        *("require", "lower_is_positive", "method", "average", "empty", "cap", "ignore"),
        *("classes", "background", "adaptive", "groups", "units", "maximize", *GRID),
    )
    layout = Layout(several_columns=True, has_sets=True)
    rules = (SetThreshold, SetsByGroup, ByColumn, ByClass)
    designs = (RowMean, Pooled, EachLabel, UnitMean)
    methods = METHODS
    has_one_threshold = True
    metrics: ClassVar = {**SET_METRICS, COVERAGE: SET_METRICS["recall"]}
    settings: ClassVar = {
        **Task.settings,
        **{"average": AVERAGES, "empty": EMPTIES},
        **dict.fromkeys(("ignore", "cap", "row_size")),
    }
    words = Vocabulary(
        table_rows=("Included", "Left out"),
        curve_axes={"recall": "Recall, pooled", "precision": "Precision, pooled"},
        implied_metrics=(),
    )

    def specify(self, options: Options, source: Source) -> SetSpec:
        if options["average"] == "label" and options["groups"] is not None:
            raise InputError(
                "A rule has a threshold for each label or for each group, not both. Certify each "
                "group's rows alone, with attempts set to the number of groups."
            )
        if options["adaptive"]:
            not_taken = ("lower_is_positive", "blank_is_negative")
            option_table.refuse(options, not_taken, "with adaptive, which needs probabilities")
        goals = self._parse(options["require"])
        return SetSpec.from_goals(goals, options, source.column_name("units"))

    def goals_in(self, cert: Contents, require: Require | None = None) -> tuple[Goal, ...]:
        return self._parse(require or cert.requirements)

    def _parse(self, require: Require) -> tuple[Goal, ...]:
        """Both rows and units can be judged one by one, so each requirement says which."""
        items = listed(require)
        goals = [parse_goals(item, self.metrics, among=parsed(item).among)[0] for item in items]
        return tuple(dict.fromkeys(map(as_recall, goals or parse_goals(()))))  # none is an error

    def read_files(self, files: "FileSource", options: Options, cert: Contents | None) -> Inputs:
        inputs = files.read_columns(
            options["ignore"] if cert is None else cert.settings.get("ignore")
        )
        if cert is None and not files.are_arrays and len(files.columns["score"]) == 1:
            raise InputError("Name a score column for each label, as in --score 'score_*'.")
        header = column_names(inputs.y_score)
        order = order_by_name(header, cert.classes) if header and cert and cert.classes else None
        if order is None or order == sorted(order):
            return inputs
        # The reader has paired the label columns with the scores, so they move together.
        labels = inputs.y_true[:, order] if np.ndim(inputs.y_true) == 2 else inputs.y_true
        return replace(inputs, y_true=labels, y_score=inputs.y_score.select(order))

    def read(self, source: Source, spec: SetSpec, stack: ExitStack) -> SetInput:
        inputs = source.load()
        validate.unused("with arrays of labels", pos_label=inputs.pos_label)
        y_true, y_score = open_pair(inputs.y_true, inputs.y_score)
        options, lower = spec.options, spec.lower_is_positive
        given = options["classes"]
        classes = () if given is None else tuple(map(plain, as_column(given, "classes")))
        rows = read_rows(
            y_true, y_score, options["ignore"], stack, classes, lower_is_positive=lower
        )
        units, groups = (row_column(inputs, option, y_score) for option in ("units", "groups"))
        rows = replace(rows, background=options["background"])
        if options["adaptive"]:
            rows = rows.with_adaptive_cut(by_class=options["average"] == "label")
        summary = summarize(rows, unit_numbers(units))
        if any(goal.term == COVERAGE for goal in spec.goals):
            option_table.refuse(options, ["empty"], "for coverage")
            check_one_class_a_row(summary)
        if options["background"] is None and summary.count_by_class is not None:
            check_default_background(summary.count_by_class)
        _check_classes(classes, summary)
        return SetInput(
            summary,
            file_names(y_true),
            rows.is_stack,
            settings=inputs.settings,
            notes=inputs.notes,
            classes=() if summary.has_images else rows.names,
            class_names=rows.names,
            groups=None if groups is None else checked_groups(groups, summary),
            adaptive=rows.adaptive,
            half_type=rows.half_type,
            blank_is_negative=inputs.blank_is_negative,
        )

    def test(self, spec: SetSpec, data: SetInput) -> Iterable[Tested]:
        return test_sets(spec, data)

    def explain(self, tested: Tested, data: SetInput) -> Finding:
        if not isinstance(tested, TestedSets):
            return task_named("binary").explain(tested, Tallies({}))
        spec, result, classes, cut = tested.spec, tested.result, data.classes, data.adaptive
        if tested.is_one_label:
            classes, cut = (), cut and cut.for_one_class()
        rule = SetThreshold(threshold=result.chosen, classes=classes, adaptive=cut)
        finding = explain_sets(spec, tested.losses, result, rule, tested.image_names)
        settings = {**_settings(spec), **finding.settings}
        is_column = isinstance(spec.design, EachLabel)
        return finding if is_column else amended(finding, settings=settings)

    def combine(self, spec: SetSpec, data: SetInput, parts: Sequence[Certificate]) -> Certificate:
        names, thresholds = names_and_thresholds(parts)
        settings = {**_settings(spec), "bound": spec.options["bound"], **data.settings}
        rule: CellRule = ByColumn(names=names, thresholds=thresholds)
        classes, counts = names, data.summary.counts
        if data.groups is not None:
            rule, classes = SetsByGroup(names=names, thresholds=thresholds), data.classes
            counts["set_aside"] = sum(part.counts["set_aside"] for part in parts)
        elif (found := data.summary.class_axis) is not None:
            classes = ()
            rule = ByClass(
                names=names,
                thresholds=thresholds,
                classes=data.all_classes,
                axis=found.axis,
                background=found.background,
            )
        if parts[0].task == self.name and not isinstance(parts[0].design, EachLabel):
            spec, settings = replace(spec, design=parts[0].design), dict(parts[0].settings)
        return assemble.from_parts(
            self.name,
            spec,
            replace(rule, adaptive=data.adaptive),
            parts,
            settings=settings,
            counts=counts,
            fingerprint=data.summary.fingerprint,
            classes=classes,
        )

    def outcomes(self, cert: Contents, source: Source, options: Options) -> Outcomes:
        from guardband._tasks.multilabel.outcomes import set_outcomes

        self.refuse_other_designs(options, "for sets of labels")
        goals = self.goals_in(cert, options["require"])
        return set_outcomes(cert, source, options["cap"], goals)

    def has_label(self, cert: Contents, inputs: Inputs) -> Bools:
        """Count every row as labelled, as a row may have no true label."""
        return np.ones(row_count(inputs.y_true), dtype=bool)

    def population(self, source: Source, spec: SetSpec) -> Population:
        from guardband._tasks.multilabel.population import SetPopulation

        self.refuse_other_designs(spec.options, "for sets of labels")
        return SetPopulation.from_inputs(source.load(), spec)


def _check_classes(classes: Sequence[Scalar], summary: SetSummary) -> None:
    sizes = {summary.class_axis.size} if summary.class_axis else summary.widths
    if classes and (sizes != {len(classes)} or len(set(classes)) < len(classes)):
        raise InputError("classes must give a different name for each column or class of y_score.")


def _settings(spec: SetSpec) -> dict[str, Scalar | None]:
    """Record the options that the design's fields also hold."""
    options, design = spec.options, spec.design
    settings: dict[str, Scalar | None] = {"average": options["average"]}
    if options["ignore"] is not None:
        settings["ignore"] = plain(options["ignore"])
    if isinstance(design, Pooled):
        settings |= {"row_size": design.most, "cap": options["cap"] and design.most}
    if isinstance(design, UnitMean):
        settings["cap"] = options["cap"] and design.cap
    return settings | ({"empty": design.empty} if isinstance(design, RowMean) else {})
