"""Answer-or-abstain is the binary task with "the answer is right" as the positive class."""

from collections.abc import Iterable, Mapping, Sequence
from contextlib import ExitStack
from dataclasses import dataclass, replace
from typing import TYPE_CHECKING, Any, ClassVar

import numpy as np

from guardband._certificate.contents import Contents, Finding, amended
from guardband._core import options as option_table
from guardband._core import validate
from guardband._core.arrays import (
    as_array,
    check_same_order,
    column_names,
    known_numbers,
    same_length,
)
from guardband._core.errors import InputError
from guardband._core.labels import as_groups
from guardband._core.metrics import METRICS, Linear, Ratio, lookup
from guardband._core.options import SAMPLING, Options
from guardband._core.requirements import (
    FLAGGED,
    NEGATIVES,
    POSITIVES,
    Goal,
    Objective,
    Require,
    listed,
    parse_goals,
    parsed,
)
from guardband._core.scale import half_type, oriented
from guardband._core.types import Bools, Floats, Ints, Scalar
from guardband._core.vocabulary import Vocabulary
from guardband._evidence.classes import class_columns
from guardband._evidence.design import Design
from guardband._evidence.designs.base import ScoreDesign
from guardband._evidence.designs.declared import SCORE_DESIGNS
from guardband._evidence.designs.graded_errors import GradedErrors
from guardband._evidence.rows import ScoredRows, check_group_count, members_of, scored_rows
from guardband._evidence.source import Inputs, Layout, Source
from guardband._evidence.tally import Tallies
from guardband._explain import cautions
from guardband._explain.diagnosis import Refusal
from guardband._methods.choice import test_tally
from guardband._methods.results import ScoreResult
from guardband._methods.spec import ScoreSpec
from guardband._pipeline.assemble import revoke
from guardband._pipeline.certificate import Certificate
from guardband._pipeline.score_task import (
    ScoreTask,
    names_and_thresholds,
    oriented_tally,
    picked_rows,
)
from guardband._pipeline.task import Population, Tested
from guardband._rules.base import Rule
from guardband._tasks.selective.abstention import Abstention, AbstentionByGroup, AnswerRule
from guardband._tasks.selective.routing import ByClass

_NEVER_PREDICTED = Refusal("missing_class", "It is never the predicted class on these rows.")
_REVERSED = (
    "The scores look reversed: a higher one goes with a larger error. If they measure uncertainty, "
    "add lower_is_positive=True (--lower-is-positive)."
)

if TYPE_CHECKING:
    from guardband._io.files import FileSource
    from guardband._io.request import Request


@dataclass(frozen=True)
class RoutedTallies(Tallies):
    """A tally for each predicted class that has rows, within each group if there are any."""

    part_names: tuple[Scalar, ...] = ()  # with those that have no rows
    groups: tuple[Scalar, ...] = ()


class SelectiveTask(ScoreTask):
    name = "selective"
    among = None
    function = "certify_selective"
    menu_metric = "accuracy"
    options = ("require", "lower_is_positive", "classes", "groups", *SAMPLING, "counts")
    layout = Layout(several_columns=True, has_answers=True)
    designs = (*SCORE_DESIGNS, GradedErrors)
    rules = (Abstention, AbstentionByGroup, ByClass)
    metrics: ClassVar = {
        "accuracy": METRICS["precision"],
        "error": lookup("fp/(tp+fp)"),
        "accepted": METRICS["flagged"],
        "precision": METRICS["precision"],  # in each predicted class
    }
    estimated = audited = ("accuracy", "accepted")
    words = Vocabulary(
        subjects=dict.fromkeys(("accuracy", "error", "precision"), "{} among accepted answers"),
        positives="answered right",
        table_columns=("Right", "Wrong"),
        table_rows=("Accepted", "Abstained"),
        curve_axes={"flagged": "Share accepted", "precision": "Accuracy among accepted answers"},
        margin_metrics=("accuracy",),
        rows_in={POSITIVES: "right answer", NEGATIVES: "wrong answer", FLAGGED: "accepted answer"},
    )

    def design_for(
        self, options: Options, source: Source, like: ScoreDesign | None = None
    ) -> ScoreDesign:
        if not _has_graded_errors(options, like):
            return super().design_for(options, source, like)
        others = {*SAMPLING, "chances", "classes", "baseline"} - {"cap"}
        option_table.refuse(options, others, "for the mean size of an error")
        return like or GradedErrors(cap=validate.positive(options["cap"], "cap"))

    def metrics_under(self, design: Design) -> Mapping[str, Ratio]:
        if not isinstance(design, GradedErrors):
            return self.metrics
        return {"error": design.mean_error, "accepted": METRICS["flagged"]}

    def goals_under(
        self, design: Design, require: Require, cost: Linear | None
    ) -> tuple[Goal, ...]:
        asked = list(map(parsed, listed(require)))
        is_a_size = any(each.metric == "error" and each.target >= 1 for each in asked)
        if is_a_size and not isinstance(design, GradedErrors):
            raise InputError(
                "An error rate is below 1. For the mean size of an error, give each row's error as "
                "its label, and with --cap (cap=) the most that one may count for."
            )
        return design.as_tested(parse_goals(require, self.metrics_under(design)))

    def open_files(
        self, request: "Request", options: Options, stack: ExitStack, cert: Contents | None = None
    ) -> "FileSource":
        is_graded = _has_graded_errors(options, None if cert is None else cert.design)
        request = replace(request, labels_are_numbers=is_graded)
        return super().open_files(request, options, stack, cert)

    def objective(self, maximize: str | None, goal: Goal, cost: Linear | None) -> Objective:
        name = "accuracy" if goal.monotone else "accepted"
        return Objective(name, self.metrics[name])

    def count(self, source: Source, spec: ScoreSpec) -> Tallies:
        inputs = picked_rows(source, spec.design, spec.options)
        rows, answers = _read_answers(inputs, spec)
        if not _routes(spec):
            return rows.tallies(inputs.columns.get("groups"))
        if answers is None or spec.design.prevalence is not None:
            raise InputError(
                "Precision in each predicted class needs a score for each class, and is not proved "
                "for cases and controls. With one confidence a row, require accuracy, and give the "
                "predicted class as the group."
            )
        return _by_predicted_class(rows, answers, inputs.columns.get("groups"))

    def check_rows(self, inputs: Inputs, spec: ScoreSpec) -> ScoredRows:
        return _read_answers(inputs, spec)[0]

    def test(self, spec: ScoreSpec, data: Tallies) -> Iterable[Tested]:
        """Given each row's predicted class, each class is an independent sample, as a group is."""
        if not isinstance(data, RoutedTallies):
            return super().test(spec, data)
        each = spec.for_one_of(len(data.part_names))
        tallies = ((name, oriented_tally(data, name, spec)) for name in data.by_group)
        return (Tested(each, test_tally(each, tally), name) for name, tally in tallies)

    def explain(self, tested: Tested, data: Tallies) -> Finding:
        finding = super().explain(tested, data)
        if isinstance(tested.spec.design, GradedErrors):
            finding = _about_graded_errors(finding, tested)
        if isinstance(data, RoutedTallies):  # a class may well accept nearly all its rows
            return amended(finding, warnings=())
        return finding if tested.name is not None else amended(finding, classes=data.classes)

    def threshold_rule(self, threshold: float | None, data: Tallies) -> Rule:
        return Abstention(threshold=threshold, classes=data.classes)

    def group_rule(self, spec: ScoreSpec, data: Tallies, parts: Sequence[Certificate]) -> Rule:
        names, cutoffs = names_and_thresholds(parts)
        if isinstance(data, RoutedTallies):
            return ByClass(
                names=names, thresholds=cutoffs, classes=data.classes, groups=data.groups
            )
        return AbstentionByGroup(names=names, thresholds=cutoffs, classes=data.classes)

    def combine(self, spec: ScoreSpec, data: Tallies, parts: Sequence[Certificate]) -> Certificate:
        if not isinstance(data, RoutedTallies):
            return super().combine(spec, data, parts)
        by_name, no_rows = {part.name: part for part in parts}, dict.fromkeys(parts[0].counts, 0)
        absent = amended(revoke(parts[0], _NEVER_PREDICTED), counts=no_rows, score_range=None)
        parts = [by_name.get(name) or amended(absent, name=name) for name in data.part_names]
        cert = self.join_groups(spec, data, parts)
        if not cert.rule.usable or not spec.is_binomial:
            return cert
        right = sum(part.table.tp for part in parts if part.table)
        accepted = right + sum(part.table.fp for part in parts if part.table)
        estimates = {"accuracy": right / accepted, "accepted": accepted / cert.counts["rows"]}
        return amended(cert, estimates=estimates)

    def new_labels(self, cert: Contents, inputs: Inputs, scores: Floats) -> Bools:
        if scores.ndim == 1:
            return super().new_labels(cert, inputs, scores)
        assert isinstance(cert.rule, AnswerRule)
        truth, _ = class_columns(inputs.y_true, scores.shape[1], cert.classes or None, None)
        same_length(y_true=truth, y_score=scores)
        return np.asarray(cert.rule.answers(scores) == truth)

    def population(self, source: Source, spec: ScoreSpec) -> Population:
        if _routes(spec):
            raise InputError("Routing has a threshold for each class. Ask about accuracy instead.")
        return super().population(source, spec)


def _has_graded_errors(options: Options, like: Design | None) -> bool:
    """A cap that has no weights or units to limit is a cap on each error."""
    if like is not None:
        return isinstance(like, GradedErrors)
    if options["cap"] is None or options["weights"] is not None or options["units"] is not None:
        return False
    return any(parsed(each).metric == "error" for each in listed(options["require"]))


def _about_graded_errors(finding: Finding, tested: Tested) -> Finding:
    """Count each row once, and look for reversed scores among the sizes of the errors."""
    assert isinstance(tested.result, ScoreResult)
    counts = {"rows": finding.counts["units"], "set_aside": finding.counts["set_aside"]}
    if finding.cause and cautions.reversed_scores(tested.result.sample.weighted):
        finding = amended(finding, cause="reversed_scores", reason=_REVERSED)
    rows = tested.result.tally.sorted_rows
    assert rows is not None
    assert rows.weights is not None
    if (threshold := tested.result.chosen) is not None:
        capped = np.mean(rows.weights[~rows.labels & (rows.scores >= threshold)] == 1)
        finding = amended(
            finding, notes=(f"Of the accepted errors here, {capped:.1%} reach the cap.",)
        )
    return amended(finding, counts=counts)


def _routes(spec: ScoreSpec) -> bool:
    return any(requirement.metric == "precision" for requirement in spec.requirements)


def _read_answers(inputs: Inputs, spec: ScoreSpec) -> tuple[ScoredRows, Ints | None]:
    """Return whether each answer is right with its confidence; and from class scores, its class."""
    array, classes = as_array(inputs.y_score, "y_score"), spec.options["classes"]
    lower = spec.lower_is_positive
    if array.ndim != 2 or array.shape[1] == 1:
        if classes is not None:
            raise InputError("classes names the columns of y_score, which has only one.")
        return scored_rows(inputs, lower_is_positive=lower), None
    check_same_order(inputs.y_true, inputs.y_score)
    scores, header = known_numbers(array, "y_score"), column_names(inputs.y_score)
    same_length(y_true=as_array(inputs.y_true, "y_true"), y_score=scores)

    def scores_in(rows: Ints) -> Floats:
        return oriented(scores[rows], lower)

    truth, names = class_columns(inputs.y_true, scores.shape[1], classes, header, None, scores_in)
    rule = Abstention(lower_is_positive=lower)
    answers = rule.answers(scores)
    right = replace(inputs, y_true=answers == truth, y_score=rule.compared(scores), pos_label=None)
    rows = scored_rows(right, lower_is_positive=lower)
    reading = replace(rows.reading, classes=names, half_type=half_type(inputs.y_score))
    return replace(rows, reading=reading), answers


def _by_predicted_class(rows: ScoredRows, answers: Ints, groups: Any) -> RoutedTallies:
    classes = rows.reading.classes
    names, part_of_row = list(classes), answers
    group_names: list[Scalar] = []
    if groups is not None:
        group_names, codes = as_groups(groups)
        same_length(y_true=answers, groups=codes)
        names = [f"{group}: {name}" for group in group_names for name in classes]
        part_of_row = codes * len(classes) + answers
    check_group_count(len(names))
    members = zip(names, members_of(part_of_row, len(names)), strict=True)
    by_class = {name: rows.take(own).tally for name, own in members if len(own)}
    fields: dict[str, Any] = vars(rows.reading) | {"by_group": by_class}
    return RoutedTallies(**fields, part_names=tuple(names), groups=tuple(group_names))
