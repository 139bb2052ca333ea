"""The task for the caller's own losses or p-values."""

import numbers
from collections.abc import Iterable, Mapping
from contextlib import ExitStack
from dataclasses import replace
from typing import TYPE_CHECKING, Any, ClassVar

import numpy as np

from guardband._certificate.contents import Contents, Finding, amended
from guardband._core import options as option_table
from guardband._core import validate
from guardband._core.arrays import as_column, as_numbers, blanks_as_nan, same_length
from guardband._core.errors import InputError
from guardband._core.metrics import lookup
from guardband._core.options import Options
from guardband._core.positions import thin
from guardband._core.records import Curve
from guardband._core.requirements import Goal, Require, Requirement, listed, parsed
from guardband._core.types import Bools, Floats, Scalar
from guardband._evidence import loss_table
from guardband._evidence.loss_weights import (
    DESIGN_OPTIONS,
    WeightedOutcomes,
    counts_of,
    loss_design,
    loss_weights,
)
from guardband._evidence.outcomes import Outcomes
from guardband._evidence.source import Inputs, Source
from guardband._explain import curves
from guardband._explain.attempts import cost_of_another
from guardband._explain.loss_reasons import diagnose_losses
from guardband._methods import crc, learn_then_test, rcps
from guardband._methods.grid import Grid, testing_procedure
from guardband._methods.loss_spec import LOSS_METHODS, LossSpec
from guardband._methods.results import Result
from guardband._pipeline.task import Task, Tested
from guardband._stats.fwer import FIXED_SEQUENCE, PROCEDURES
from guardband._tasks.losses import inputs as loss_inputs
from guardband._tasks.losses.checks import skipped_hard_rows
from guardband._tasks.losses.design import BoundedLosses, GivenPValues, UnitLosses, WeightedLosses
from guardband._tasks.losses.inputs import LossInput
from guardband._tasks.losses.rule import Candidate

if TYPE_CHECKING:
    from guardband._io.files import FileSource

_CURVE_POINTS = 40
_MEAN_LOSS = lookup("fp/(tp+fp)")  # a row's loss counts as misses, and the rest of it as hits


class LossesTask(Task[LossSpec, LossInput]):
    name = "losses"
    function = "certify_losses"
    arguments = ("losses",)
    options: ClassVar[tuple[str, ...]] = (
        *("alpha", "max_loss", "method", "candidates", "maximize", "p_values", "skip_missing"),
        *("fwer", "starts", "bound", *DESIGN_OPTIONS),
    )
    rules = (Candidate,)
    designs = (BoundedLosses, UnitLosses, WeightedLosses, GivenPValues)
    methods = (learn_then_test.METHOD, rcps.METHOD, crc.METHOD)
    metrics: ClassVar = {}  # the caller names them
    settings: ClassVar = {**Task.settings, "max_loss": None}

    def specify(self, options: Options, source: Source) -> LossSpec:
        method = validate.one_of(options["method"], "method", LOSS_METHODS)
        losses = source.load().y_true
        if method != "ltt":
            only_for_ltt = ("fwer", "starts", "maximize", "p_values", "skip_missing")
            option_table.refuse(options, only_for_ltt, f"with {method.upper()}")
        if options["p_values"] is not None:
            validate.unused("with p_values", losses=losses, bound=options["bound"])
            reason = "with p_values, which must allow for it"
            validate.unused(reason, sampled=options["chances"])
            option_table.refuse(options, DESIGN_OPTIONS, reason)
            goals = [loss_goal(Requirement("loss", "<=", options["alpha"]), None)]
            return LossSpec.from_options(method, options, goals=goals, design=GivenPValues())
        names = list(loss_inputs.tables_by_name(losses, options["alpha"]))
        alphas = loss_inputs.for_each_loss(options["alpha"], names)
        limits = loss_inputs.for_each_loss(options["max_loss"], names)
        asked = {name: pair for name, *pair in zip(names, alphas, limits, strict=True)}
        return self.spec_for(method, options, source, asked)

    def spec_for(
        self, method: str, options: Options, source: Source, asked: Mapping[str, list[Any]]
    ) -> LossSpec:
        """``asked`` has the target and the largest possible value of each loss."""
        limits = {name: validate.positive(most, "max_loss") for name, (_, most) in asked.items()}
        goals = [
            loss_goal(Requirement(name, "<=", alpha), limits[name], alpha)
            for name, (alpha, _) in asked.items()
        ]
        design = BoundedLosses(limits=limits, blank_is_failure=not options["skip_missing"])
        design = design.under(loss_design(options, source.load()))
        return LossSpec.from_options(method, options, goals=goals, design=design)

    def read(self, source: Source, spec: LossSpec, stack: ExitStack) -> LossInput:
        if not isinstance(spec.design, BoundedLosses):
            return loss_inputs.read_p_values(spec.options)
        tables = loss_inputs.tables_by_name(source.load().y_true, spec.options["alpha"])
        return loss_inputs.read_losses(tables, source.load(), spec, spec.options)

    def test(self, spec: LossSpec, data: LossInput) -> Iterable[Tested]:
        """Test the candidates, which the method knows by the positions of their columns."""
        name, starts = loss_inputs.procedure_name(spec.options), spec.options["starts"]
        columns = np.arange(len(data.candidates))
        if data.table is None:
            return [Tested(spec, _test_p_values(spec, data, name, starts))]
        spec = spec.for_zero_one_losses() if data.is_zero_one else spec
        if spec.needs_monotone_loss:
            if len(spec.goals) > 1:
                raise InputError(f"{spec.method.upper()} controls one risk. Use method='ltt'.")
            loss_table.check_monotone(data.table.tables[0], spec.method)
            spec = replace(spec, grid=Grid(columns[::-1], FIXED_SEQUENCE))
        elif validate.one_of(name, "fwer", (*PROCEDURES, "pilot")) == "pilot":
            procedure = testing_procedure("fixed_sequence", starts, len(columns))
            spec = replace(spec, pilot_procedure=procedure)
        else:
            spec = replace(spec, grid=Grid(columns, testing_procedure(name, starts, len(columns))))
        result = spec.run(data.by_unit)
        return [Tested(spec, result, void=skipped_hard_rows(data, result))]

    def explain(self, tested: Tested, data: LossInput) -> Finding:
        spec, result = tested.spec, tested.result
        assert isinstance(spec, LossSpec)
        certified = np.zeros(len(data.candidates), dtype=bool)
        certified[result.candidates] = result.certified
        chosen = None if result.chosen is None else data.candidates[result.chosen]
        procedure = loss_inputs.procedure_name(spec.options)
        finding = Finding(
            rule=Candidate(chosen=chosen, among=int(certified.sum())),
            method=spec.method,
            settings={} if spec.needs_monotone_loss else {"fwer": procedure},
            counts={"rows": 0},
            fingerprint=data.fingerprint,
            p_value=None if result.chosen is None else result.p_value,
            candidate=chosen,
            candidates=tuple(data.candidates[index] for index in np.flatnonzero(certified)),
        )
        if data.table is not None:
            return _with_losses(finding, spec, result, data, certified)
        if result.chosen is not None:
            return finding
        reason = f"No p-value is small enough; the smallest is {result.p_value:.3g}."
        reason += f" More rows may help. {cost_of_another(spec.budget)}"
        return amended(finding, cause="too_few_rows", reason=reason)

    def goals_in(self, cert: Contents, require: Require | None = None) -> tuple[Goal, ...]:
        asked = cert.requirements if require is None else map(parsed, listed(require))
        limits = cert.design.limits if isinstance(cert.design, BoundedLosses) else {}
        return tuple(loss_goal(each, limits.get(each.metric)) for each in asked)

    def check_stored(self, cert: Contents) -> None:
        if cert.rule != Candidate(chosen=cert.candidate, among=len(cert.candidates)):
            raise ValueError("the rule and the candidates disagree")
        metrics = {requirement.metric for requirement in cert.requirements}
        if isinstance(cert.design, BoundedLosses) and set(cert.design.limits) != metrics:
            raise ValueError("the limits and the requirements disagree")

    def read_files(self, files: "FileSource", options: Options, cert: Contents | None) -> Inputs:
        from guardband._tasks.losses.results_table import chosen_losses

        assert cert is not None
        return chosen_losses(files, cert)

    def outcomes(self, cert: Contents, source: Source, options: Options) -> Outcomes:
        """Read the chosen candidate's new losses, or a dict of them by name."""
        self.refuse_other_designs(options, "for a candidate")
        option_table.refuse(options, ["ids"], "for a candidate")
        inputs = source.load()
        if inputs.y_score is not None:
            raise InputError(
                "This certificate is about your own loss, and has no use for scores. Give a "
                "monitor the new losses with update_losses, or bound them with guardband.bounds."
            )
        if not isinstance(cert.design, BoundedLosses):
            raise InputError("A loss with no upper limit cannot be checked. Certify a bounded one.")
        design = cert.design.under(loss_design(options, inputs, like=cert.design))
        limits = design.limits
        names = [requirement.metric for requirement in cert.requirements]
        given = inputs.y_true if isinstance(inputs.y_true, Mapping) else {names[0]: inputs.y_true}
        if sorted(given) != sorted(names):
            raise InputError(f"Pass a dict with the new losses of each of {names}.")
        values = {}
        for name in names:
            losses = as_numbers(blanks_as_nan(as_column(given[name], "losses")), "losses")
            losses = design.with_blanks_filled(losses, name)
            values[name] = loss_table.scaled_losses(losses, limits[name], None)
        if design.asked_as_accuracy:
            values["accuracy"] = 1 - values[names[0]]
        rows = len(values[names[0]])
        weights = loss_weights(design, inputs, rows)
        if weights is not None:
            same_length(**values)
        counts = counts_of(rows, weights)
        return WeightedOutcomes(
            design=design, weights=weights, counts=counts, values=values, scales=limits
        )


def loss_goal(requirement: Requirement, limit: float | None, written: Any = None) -> Goal:
    """Make a goal whose α is the target, as ``written``, over the limit. P-values need no α."""
    target = written or requirement.target
    alpha = np.nan if limit is None else loss_table.scaled_alpha(target, limit)
    return Goal(requirement, _MEAN_LOSS, _MEAN_LOSS.opposite(), alpha)


def _test_p_values(spec: LossSpec, data: LossInput, procedure: str, starts: Any) -> Result:
    assert data.p_values is not None
    p, columns = data.p_values, np.arange(len(data.p_values))
    certified = testing_procedure(procedure, starts, len(p)).certify(p, spec.budget.level)
    best = loss_table.most_preferred(data.preference, columns, certified)
    p_value = float(p.min() if best is None else p[best])
    return Result(
        method=spec.method, candidates=columns, certified=certified, chosen=best, p_value=p_value
    )


def _with_losses(
    finding: Finding, spec: LossSpec, result: Result, data: LossInput, certified: Bools
) -> Finding:
    table, design = data.table, spec.design
    assert table is not None
    assert isinstance(design, BoundedLosses)
    settings: dict[str, Scalar | None] = {"bound": spec.bound}
    settings |= {f"max_loss:{name}": limit for name, limit in design.limits.items()}
    counts = counts_of(table.rows, data.weights) | {"set_aside": result.set_aside}
    means = np.array([loss_inputs.mean_losses(each, data.weights) for each in table.tables])
    scales = list(design.limits.values())
    cause = reason = None
    estimates = {}
    if result.chosen is None:
        cause, reason = diagnose_losses(
            data.by_unit, spec, result, "unit" if design.units else "row"
        )
    else:
        chosen_means = (means[:, result.chosen] * scales).tolist()
        estimates = dict(zip(design.limits, chosen_means, strict=True))
        if table.has_gaps:
            counts["not_run"] = max(int(np.isnan(t[:, result.chosen]).sum()) for t in table.tables)
    return amended(
        finding,
        cause=cause,
        reason=reason,
        settings={**settings, **finding.settings},
        counts=counts,
        estimates=estimates,
        curve=_curve(spec, data, means, scales, certified, result.chosen),
    )


def _curve(
    spec: LossSpec,
    data: LossInput,
    means: Floats,
    scales: list[float],
    certified: Bools,
    chosen: int | None,
) -> Curve:
    """Plot against the candidates where they are finite numbers, or else their positions."""
    table, candidates = data.by_unit, data.candidates
    are_numbers = all(isinstance(c, numbers.Real) and abs(float(c)) < np.inf for c in candidates)
    x = np.array(candidates if are_numbers else range(len(candidates)), dtype=np.float64)
    fine = np.all(curves.losses_look_fine(table, means), axis=0)
    shown = np.union1d(thin(np.arange(len(x)), _CURVE_POINTS, certified, fine), [chosen or 0])
    shown = shown[np.argsort(x[shown], kind="stable")]
    scaled = curves.summarize_losses(table, spec, shown, certified[shown], len(shown))
    if (weights := data.weights) is not None:
        scaled = [
            replace(s, values=mean, risks=mean, bounds=weights.unpadded(s.bounds, s.alpha))
            for s, mean in zip(scaled, means[:, shown], strict=True)
        ]
    summaries = [
        replace(s, alpha=asked.target, values=k * s.values, risks=k * s.risks, bounds=k * s.bounds)
        for s, asked, k in zip(scaled, spec.requirements, scales, strict=True)
    ]
    return curves.build_curve(x[shown], certified[shown], summaries)
