"""Testing sets as a whole, or for each group, label or class with a share of δ."""

from collections.abc import Iterable, Iterator, Sequence
from dataclasses import dataclass, replace
from itertools import compress

from guardband._core import validate
from guardband._core.errors import InputError
from guardband._core.metrics import lookup
from guardband._core.requirements import Objective
from guardband._core.types import Scalar
from guardband._evidence.designs.random_rows import RandomRows
from guardband._evidence.evidence import CheckedInput
from guardband._evidence.rows import MOST_GROUPS
from guardband._evidence.tally import tally_rows
from guardband._methods.choice import test_tally
from guardband._methods.spec import ScoreSpec
from guardband._pipeline.task import Tested
from guardband._rules.language import Groups
from guardband._tasks.multilabel.adaptive import AdaptiveCut
from guardband._tasks.multilabel.batches import Batch
from guardband._tasks.multilabel.counts import SetSummary, summarize
from guardband._tasks.multilabel.design import (
    EachLabel,
    RowMean,
    SetDesign,
)
from guardband._tasks.multilabel.losses import SetLosses
from guardband._tasks.multilabel.most_rows import check_can_judge
from guardband._tasks.multilabel.spec import SetSpec


@dataclass(frozen=True)
class SetInput(CheckedInput):
    summary: SetSummary
    image_names: Sequence[str]
    is_stack: bool
    class_names: tuple[Scalar, ...]  # along the class axis, if they were given
    groups: Groups | None
    adaptive: AdaptiveCut | None

    @property
    def all_classes(self) -> tuple[Scalar, ...]:
        """The names of the labels, or of the classes with any background among them."""
        found = self.summary.class_axis
        return self.class_names or tuple(range(found.size if found else max(self.summary.widths)))


@dataclass(frozen=True, kw_only=True)
class TestedSets(Tested):
    spec: SetSpec
    losses: SetLosses
    image_names: Sequence[str] = ()
    is_one_label: bool = False


def test_sets(spec: SetSpec, data: SetInput) -> Iterable[Tested]:
    if spec.options["average"] == "label":
        return _test_each_label(spec, data)
    spec, losses = _described(spec, data).prepare(data.summary)
    if data.groups is None:
        return [_run(spec, losses, None, data.image_names)]
    return _test_each_group(spec, data, data.groups)


def _described(spec: SetSpec, data: SetInput) -> SetSpec:
    """Add what the shape of the input says about the promise."""
    design = spec.design
    assert isinstance(design, SetDesign)
    design = replace(design, is_stack=data.is_stack and design.units is None)
    if (found := data.summary.class_axis) is not None and spec.options["average"] != "label":
        design = replace(
            design, classes=data.all_classes, class_axis=found.axis, background=found.background
        )
    return replace(spec, design=design)


def _run(
    spec: SetSpec, losses: SetLosses, name: Scalar | None, image_names: Sequence[str]
) -> TestedSets:
    result = spec.run(losses)
    return TestedSets(spec=spec, result=result, name=name, losses=losses, image_names=image_names)


def _for_one_of(spec: SetSpec, parts: int) -> SetSpec:
    """Divide δ. CRC's average holds for each part as it is."""
    return spec if spec.budget.is_on_average else spec.for_one_of(parts)


def _test_each_group(spec: SetSpec, data: SetInput, groups: Groups) -> Iterator[Tested]:
    each = _for_one_of(spec, len(groups.names))
    images = data.image_names or [f"number {row}" for row in range(data.summary.rows)]
    for code, name in enumerate(groups.names):
        kept = groups.codes == code
        names = list(compress(images, kept)) if data.summary.has_images else ()
        yield _run(*each.prepare(data.summary.of_rows(kept)), name, names)


def _test_each_label(spec: SetSpec, data: SetInput) -> Iterator[Tested]:
    """Test each label, or each class of a mask, as a problem of its own."""
    summary, names = data.summary, _label_names(spec, data)
    each = _for_one_of(spec, len(names))
    if summary.units is None and not summary.has_images:
        check_can_judge(EachLabel(), spec.goals)
        yield from _test_each_column(each, summary, names)
        return
    if isinstance(each.design, EachLabel):
        each = replace(each, design=RowMean(ignore=each.design.ignore))
    each = _described(each, data)
    assert isinstance(each.design, SetDesign)
    check_can_judge(each.design, spec.goals)
    for name, label in zip(names, summary.of_each_label(len(names)), strict=True):
        yield replace(_run(*each.prepare(label), name, data.image_names), is_one_label=True)


def _label_names(spec: SetSpec, data: SetInput) -> tuple[Scalar, ...]:
    """Name the labels or classes that get a threshold each."""
    summary, found = data.summary, data.summary.class_axis
    if not summary.has_images:
        validate.unused("in a table with average='label'", background=spec.options["background"])
    has_columns = not summary.has_images and len(summary.widths) == 1
    if not (found or has_columns) or len(data.all_classes) > MOST_GROUPS:
        raise InputError(
            "average='label' needs rows × labels, or masks with a score for each class, with up to "
            f"{MOST_GROUPS:,} of those. Use average='row'."
        )
    left_out = found.background if found else None
    return tuple(name for index, name in enumerate(data.all_classes) if index != left_out)


def _test_each_column(
    spec: SetSpec, summary: SetSummary, names: Sequence[Scalar]
) -> Iterator[Tested]:
    """Test each column of independent rows as a binary problem. ``spec`` is that of one."""
    # On losses of 0 or 1, the Dirichlet test is the exact binomial one.
    is_exact = spec.options["bound"] in (None, "binomial", "dirichlet")
    if not is_exact and any(goal.metric.beta for goal in spec.goals):
        raise InputError("An F-score for each label takes only the default test. Leave bound out.")
    maximize = "specificity" if spec.objective.name == "precision" else spec.objective.name
    as_binary = ScoreSpec(
        goals=spec.goals,
        design=RandomRows(),
        budget=spec.budget,
        seed=spec.seed,
        grid=spec.grid,
        options=spec.options,
        objective=Objective(maximize, lookup(maximize)),
    )
    for name, (labels, scores) in zip(names, summary.columns(), strict=True):
        if not len(labels):
            raise InputError(f"Every cell of the label {name!r} is ignored. Leave its column out.")
        if is_exact and not spec.budget.is_on_average:
            tally = tally_rows(labels, scores)
            yield Tested(as_binary, test_tally(as_binary, tally), name, "binary")
        else:
            column = summarize([Batch(0, labels[:, None], scores[:, None])])
            tested = _run(*replace(spec, design=RowMean()).prepare(column), name, ())
            yield replace(tested, spec=replace(tested.spec, design=EachLabel()), is_one_label=True)
