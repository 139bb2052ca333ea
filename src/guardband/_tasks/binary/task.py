"""The binary task. Unlike others with one score, it reads lists and can share one threshold."""

from collections.abc import Iterable, Sequence
from contextlib import ExitStack
from dataclasses import replace
from typing import TYPE_CHECKING, ClassVar, cast

from guardband._certificate.contents import Contents, Finding, amended
from guardband._core.errors import InputError
from guardband._core.labels import name_key
from guardband._core.options import GRID, SAMPLING, Options
from guardband._core.requirements import KEEPING, on_whole_units
from guardband._evidence.lists import one_row_an_entry
from guardband._evidence.source import Inputs
from guardband._evidence.tally import Tallies
from guardband._explain.attempts import cost_of_another
from guardband._explain.diagnosis import Refusal
from guardband._methods.choice import test_tally
from guardband._methods.spec import ScoreSpec
from guardband._pipeline.assemble import describe_failures
from guardband._pipeline.certificate import Certificate
from guardband._pipeline.score_task import ScoreTask, names_and_thresholds, oriented_tally
from guardband._pipeline.task import SourceT, Tested
from guardband._report.document import SHOWN_PARTS
from guardband._rules.base import Rule
from guardband._rules.by_group import ByGroup
from guardband._rules.threshold import Threshold
from guardband._tasks.binary.rule import Shared

if TYPE_CHECKING:
    from guardband._io.files import FileSource
    from guardband._io.request import Request

_ONLY_ALONE = Refusal(
    "conflict", "It passes alone, but no threshold was shown to suit every group."
)
_NONE_FOR_ALL = (
    "Each group passes alone, but no one threshold was shown to suit them all. Label more rows, or "
    "leave out shared to give each its own."
)


class BinaryTask(ScoreTask):
    name = "binary"
    function = "certify"
    menu_metric = "precision"
    options = (
        *("require", "lower_is_positive", "pos_label", "data", "groups", "shared"),
        *("maximize", "costs", *GRID, *SAMPLING, "counts", "unused"),
    )
    rules = (Threshold, ByGroup, Shared)
    settings: ClassVar = {**ScoreTask.settings, "lists": None}

    def arranged(self, source: SourceT, options: Options, cert: Contents | None = None) -> SourceT:
        if not isinstance(source, Inputs):
            return source
        asks_for_units = options.get("cap") or on_whole_units(options.get("require"))
        expected = bool(asks_for_units or (cert and cert.design.units))
        if source.y_true is None:  # no labels show that these are not predict_proba's columns
            expected = cert is not None and "lists" in cert.settings
        lower = cert.rule.lower_is_positive if cert else options["lower_is_positive"]
        rows = one_row_an_entry(
            source, expected=expected, is_fresh=bool(cert), lower_is_positive=lower
        )
        return cast(SourceT, rows)

    def open_files(
        self, request: "Request", options: Options, stack: ExitStack, cert: Contents | None = None
    ) -> "FileSource":
        return super().open_files(replace(request, takes_lists=True), options, stack, cert)

    def test(self, spec: ScoreSpec, data: Tallies) -> Iterable[Tested]:
        return _test_shared(spec, data) if spec.options["shared"] else super().test(spec, data)

    def explain(self, tested: Tested, data: Tallies) -> Finding:
        finding = super().explain(tested, data)
        if "lists" in data.settings:
            return amended(finding, terms={**finding.terms, **KEEPING})
        return finding

    def group_rule(self, spec: ScoreSpec, data: Tallies, parts: Sequence[Certificate]) -> Rule:
        if not spec.options["shared"]:
            return super().group_rule(spec, data, parts)
        names, thresholds = names_and_thresholds(parts)
        return Shared(
            threshold=thresholds[0],
            names=names,
            score_column=data.score_column,
            score_names=data.score_names,
        )

    def combine(self, spec: ScoreSpec, data: Tallies, parts: Sequence[Certificate]) -> Certificate:
        cert = super().combine(spec, data, parts)
        if cert.certified or not spec.options["shared"]:
            return cert
        failed = [p for p in cert.parts if p.cause != "conflict" or p.reason != _ONLY_ALONE.reason]
        if not failed:
            return amended(cert, reason=f"{_NONE_FOR_ALL} {cost_of_another(spec.budget)}")
        reason = describe_failures(failed, "group", "Every group must pass, and that fails for")
        return amended(cert, cause=failed[0].cause, reason=reason)


def _test_shared(spec: ScoreSpec, data: Tallies) -> Iterable[Tested]:
    from guardband._methods.shared import test_groups

    if None in data.by_group:
        raise InputError("shared asks for one threshold that suits every group. Give the groups.")
    names = sorted(data.by_group, key=name_key)
    specs = [spec.for_group(name) for name in names]
    tallies = [oriented_tally(data, name, spec) for name in names]
    results = test_groups(specs, tallies, units_span_groups=data.units_span_groups)
    has_failed = results[0].chosen is None
    if has_failed:  # each is then tested alone, only to learn which ones stand in the way
        results = list(map(test_tally, specs, tallies))
    for index, result in enumerate(results):
        void = _ONLY_ALONE if has_failed and result.chosen is not None else None
        yield Tested(specs[index], result, names[index], with_curve=index < SHOWN_PARTS, void=void)
