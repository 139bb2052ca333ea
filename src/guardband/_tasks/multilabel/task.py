"""The task for sets of labels and for masks. Rows or images are the independent units."""

from collections.abc import Iterable, Iterator, Sequence
from contextlib import ExitStack
from dataclasses import dataclass, replace
from typing import TYPE_CHECKING, ClassVar

import numpy as np

from guardband._certificate.contents import Contents, Finding, amended
from guardband._core import options as option_table
from guardband._core import validate
from guardband._core.arrays import as_column, column_names, row_count
from guardband._core.errors import InputError
from guardband._core.labels import plain
from guardband._core.metrics import METRICS
from guardband._core.options import GRID, SAMPLING, Options
from guardband._core.pairing import order_by_name
from guardband._core.requirements import Objective, parse_goals
from guardband._core.types import Bools, Scalar
from guardband._core.vocabulary import Vocabulary
from guardband._evidence.design import Design
from guardband._evidence.designs.random_rows import RandomRows
from guardband._evidence.evidence import CheckedInput
from guardband._evidence.outcomes import Outcomes
from guardband._evidence.rows import MOST_GROUPS
from guardband._evidence.source import Inputs, Layout, Source
from guardband._evidence.tally import Tallies, tally_rows
from guardband._io.array_files import file_names, open_pair
from guardband._methods.choice import METHODS, test_tally
from guardband._methods.spec import ScoreSpec
from guardband._pipeline import assemble
from guardband._pipeline.certificate import Certificate
from guardband._pipeline.task import Population, Task, Tested, task_named
from guardband._tasks.multilabel.background import check_default_background
from guardband._tasks.multilabel.batches import Batch
from guardband._tasks.multilabel.counts import SetSummary, summarize
from guardband._tasks.multilabel.design import (
    AVERAGES,
    EMPTIES,
    SET_METRICS,
    EachLabel,
    Pooled,
    RowMean,
    SetDesign,
)
from guardband._tasks.multilabel.explain import explain_sets
from guardband._tasks.multilabel.inputs import read_rows
from guardband._tasks.multilabel.losses import SetLosses
from guardband._tasks.multilabel.rule import ByColumn, SetThreshold
from guardband._tasks.multilabel.spec import SetSpec

if TYPE_CHECKING:
    from guardband._io.files import FileSource


@dataclass(frozen=True)
class SetInput(CheckedInput):
    summary: SetSummary
    image_names: Sequence[str]
    is_stack: bool
    class_names: tuple[Scalar, ...]  # along the class axis, if they were given


@dataclass(frozen=True, kw_only=True)
class _TestedSets(Tested):
    spec: SetSpec
    losses: SetLosses


class MultilabelTask(Task[SetSpec, SetInput]):
    name = "multilabel"
    function = "certify_multilabel"
    options = (
        *("require", "lower_is_positive", "method", "average", "empty", "cap", "ignore"),
        *("classes", "background", "maximize", *GRID),
    )
    layout = Layout(several_columns=True, has_sets=True)
    rules = (SetThreshold, ByColumn)
    designs = (RowMean, Pooled, EachLabel)
    methods = METHODS
    has_one_threshold = True
    metrics = SET_METRICS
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
        return SetSpec.from_goals(parse_goals(options["require"], self.metrics), options)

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
        summary = summarize(replace(rows, background=options["background"]))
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
            half_type=rows.half_type,
            blank_is_negative=inputs.blank_is_negative,
        )

    def test(self, spec: SetSpec, data: SetInput) -> Iterable[Tested]:
        if spec.options["average"] == "label":
            return _test_each_label(spec, data)
        spec, losses = replace(spec, design=_described(spec.design, data)).prepare(data.summary)
        return [_TestedSets(spec=spec, result=spec.run(losses), losses=losses)]

    def explain(self, tested: Tested, data: SetInput) -> Finding:
        if not isinstance(tested, _TestedSets):
            return task_named("binary").explain(tested, Tallies({}))
        is_whole = tested.name is None
        classes = data.classes if is_whole else ()
        finding = explain_sets(tested.spec, tested.losses, tested.result, classes, data.image_names)
        settings = {**_settings(tested.spec), **finding.settings}
        return amended(finding, settings=settings) if is_whole else finding

    def combine(self, spec: SetSpec, data: SetInput, parts: Sequence[Certificate]) -> Certificate:
        names = _label_names(data)
        return assemble.from_parts(
            self.name,
            spec,
            ByColumn(names=names, thresholds=tuple(part.threshold for part in parts)),
            parts,
            settings={**_settings(spec), "bound": spec.options["bound"], **data.settings},
            counts=data.summary.counts,
            fingerprint=data.summary.fingerprint,
            classes=names,
        )

    def outcomes(self, cert: Contents, source: Source, options: Options) -> Outcomes:
        from guardband._tasks.multilabel.outcomes import set_outcomes

        option_table.refuse(options, (*SAMPLING, "groups", "baseline"), "for sets of labels")
        return set_outcomes(cert, source.load())

    def has_label(self, cert: Contents, inputs: Inputs) -> Bools:
        """Count every row as labelled, as a row may have no true label."""
        return np.ones(row_count(inputs.y_true), dtype=bool)

    def population(self, source: Source, spec: SetSpec) -> Population:
        from guardband._tasks.multilabel.population import SetPopulation

        return SetPopulation.from_inputs(source.load(), spec)


def _check_classes(classes: Sequence[Scalar], summary: SetSummary) -> None:
    sizes = {summary.class_axis.size} if summary.class_axis else summary.widths
    if classes and (sizes != {len(classes)} or len(set(classes)) < len(classes)):
        raise InputError("classes must give a different name for each column or class of y_score.")


def _described(design: Design, data: SetInput) -> SetDesign:
    """Add what the shape of the input says about the promise."""
    assert isinstance(design, SetDesign)
    design = replace(design, is_stack=data.is_stack)
    if (found := data.summary.class_axis) is None:
        return design
    classes = data.class_names or tuple(range(found.size))
    return replace(design, classes=classes, class_axis=found.axis, background=found.background)


def _test_each_label(spec: SetSpec, data: SetInput) -> Iterator[Tested]:
    """Test each label as a separate binary problem, with an equal share of δ."""
    summary, width = data.summary, max(data.summary.widths)
    if summary.has_images or len(summary.widths) > 1 or width > MOST_GROUPS:
        raise InputError(f"average='label' needs rows × labels, with up to {MOST_GROUPS:,} labels.")
    # On losses of 0 or 1, the Dirichlet test is the exact binomial one.
    is_exact = spec.options["bound"] in (None, "binomial", "dirichlet")
    if not is_exact and any(goal.metric != goal.tested for goal in spec.goals):
        raise InputError("F1 for each label takes the exact binomial test. Leave the bound out.")
    # CRC's average holds for each label as it is.
    each = spec if spec.budget.is_on_average else spec.for_one_of(width)
    maximize = "specificity" if spec.objective.name == "precision" else spec.objective.name
    as_binary = ScoreSpec(
        goals=spec.goals,
        design=RandomRows(),
        budget=each.budget,
        seed=spec.seed,
        grid=spec.grid,
        options=spec.options,
        objective=Objective(maximize, METRICS[maximize]),
    )
    for name, (labels, scores) in zip(_label_names(data), summary.columns(), strict=True):
        if not len(labels):
            raise InputError(f"Every cell of the label {name!r} is ignored. Leave its column out.")
        if is_exact and not spec.budget.is_on_average:
            tally = tally_rows(labels, scores)
            yield Tested(as_binary, test_tally(as_binary, tally), name, "binary")
        else:
            column = summarize([Batch(0, labels[:, None], scores[:, None])])
            part, losses = replace(each, design=RowMean()).prepare(column)
            result = part.run(losses)
            part = replace(part, design=EachLabel())
            yield _TestedSets(spec=part, result=result, name=name, losses=losses)


def _label_names(data: SetInput) -> tuple[Scalar, ...]:
    return data.classes or tuple(range(max(data.summary.widths)))


def _settings(spec: SetSpec) -> dict[str, Scalar | None]:
    """Record the options that the design's fields also hold."""
    options, design = spec.options, spec.design
    settings: dict[str, Scalar | None] = {"average": options["average"]}
    if options["ignore"] is not None:
        settings["ignore"] = plain(options["ignore"])
    if isinstance(design, Pooled):
        settings |= {"row_size": design.most, "cap": options["cap"] and design.most}
    return settings | ({"empty": design.empty} if isinstance(design, RowMean) else {})
