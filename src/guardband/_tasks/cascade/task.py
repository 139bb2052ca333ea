"""The cascade task."""

from collections.abc import Iterable
from contextlib import ExitStack
from dataclasses import replace
from typing import TYPE_CHECKING, ClassVar

import numpy as np

from guardband._certificate.contents import Contents, Finding, usable_rule
from guardband._core import validate
from guardband._core.arrays import as_array, same_length
from guardband._core.errors import InputError
from guardband._core.metrics import METRICS, lookup
from guardband._core.options import Options
from guardband._core.requirements import parse_goals
from guardband._core.types import Bools
from guardband._core.vocabulary import Vocabulary
from guardband._evidence.designs.random_rows import RandomRows
from guardband._evidence.designs.row_chances import RowChances
from guardband._evidence.designs.units import Units
from guardband._evidence.designs.weighted_rows import WeightedRows
from guardband._evidence.loss_weights import (
    DESIGN_OPTIONS,
    WeightedOutcomes,
    counts_of,
    loss_design,
    loss_weights,
)
from guardband._evidence.outcomes import Outcomes, is_sorted
from guardband._evidence.rows import rows_where
from guardband._evidence.source import Inputs, Layout, Source
from guardband._methods import pilot
from guardband._methods.budget import ErrorBudget
from guardband._methods.spec import Spec
from guardband._pipeline.task import Task, Tested
from guardband._tasks.cascade import method
from guardband._tasks.cascade.explain import explain_cascade
from guardband._tasks.cascade.rows import (
    CascadeInput,
    header_of,
    in_tier_order,
    read_results,
    read_tiers,
)
from guardband._tasks.cascade.rule import Tiers

if TYPE_CHECKING:
    from guardband._io.files import FileSource


class CascadeTask(Task[Spec, CascadeInput]):
    name = "cascade"
    function = "certify_cascade"
    arguments = ("right", "sure")
    options = ("require", "lower_is_positive", "costs", "fwer", *DESIGN_OPTIONS)
    layout = Layout(several_columns=True, has_tiers=True)
    rules = (Tiers,)
    designs = (RandomRows, Units, RowChances, WeightedRows)
    methods = (method.TWO_TIERS, pilot.METHOD)
    # Every row is answered, so it counts as flagged, and as a positive if the answer is right.
    metrics: ClassVar = {
        "accuracy": METRICS["precision"],
        "error": lookup("fp/(tp+fp)"),
        "agreement": METRICS["precision"],
    }
    words = Vocabulary(
        subjects={
            "accuracy": "overall {}",
            "error": "overall {}",
            "agreement": "{} with the last tier",
        }
    )

    def specify(self, options: Options, source: Source) -> Spec:
        goal, *others = parse_goals(options["require"], self.metrics)
        if others or (goal.requirement.direction == ">=") == (goal.requirement.metric == "error"):
            raise InputError('A cascade takes one requirement, such as "accuracy >= 0.85".')
        validate.one_of(options["fwer"] or "pilot", "fwer", ("pilot",))
        budget, seed = ErrorBudget.from_options(options), options["seed"]
        design = loss_design(options, source)
        return Spec(goals=[goal], design=design, budget=budget, seed=seed, options=options)

    def read(self, source: Source, spec: Spec, stack: ExitStack) -> CascadeInput:
        inputs, costs = source.load(), spec.options["costs"]
        if spec.design.is_sampled:
            if not isinstance(costs, str | dict | None) and as_array(costs, "costs").ndim == 2:
                inputs = replace(inputs, columns={**inputs.columns, "costs": costs})
            inputs = _picked_rows(inputs)
        costs = inputs.columns.get("costs", costs)
        data = read_tiers(inputs, costs, spec.design, spec.lower_is_positive)
        if _is_about_agreement(spec) and data.rows.wrong[:, -1].any():
            raise InputError(
                "For agreement, right must say whether each earlier tier agrees with the last."
            )
        if data.last_is_truth and not _is_about_agreement(spec):
            raise InputError(
                "Every tier that has a result has a confidence too. The last tier answers whatever "
                "is left, so leave its confidence out. Or, if the results say whether each tier "
                'agrees with a further one that is taken as the truth, require "agreement >= ...".'
            )
        return data

    def test(self, spec: Spec, data: CascadeInput) -> Iterable[Tested]:
        alpha, delta = spec.goals[0].alpha, spec.budget.level
        if spec.options["fwer"] is None and len(data.names) == 2:
            return [Tested(spec, method.two_tiers(data.rows, alpha, delta))]
        seeds = spec.seed, data.fingerprint
        return [Tested(spec, method.after_a_pilot(data.rows, alpha, delta, *seeds))]

    def explain(self, tested: Tested, data: CascadeInput) -> Finding:
        assert isinstance(tested.result, method.CascadeResult)
        return explain_cascade(tested.spec, tested.result, data)

    def read_files(self, files: "FileSource", options: Options, cert: Contents | None) -> Inputs:
        from guardband._tasks.cascade import tables

        if cert is None:
            is_sampled = bool(options["sampled"] or options["chances"])
            return tables.every_tier(files, is_sampled=is_sampled)
        assert isinstance(cert.rule, Tiers)
        return tables.tiers_reached(
            files, cert.rule.names, needs_result=not _is_about_agreement(cert)
        )

    def outcomes(self, cert: Contents, source: Source, options: Options) -> Outcomes:
        """Apply the rule. A single column of results is for the answer of the whole system."""
        self.refuse_other_designs(options, "for a cascade")
        rule, inputs = usable_rule(cert), source.load()
        assert isinstance(rule, Tiers)
        design = loss_design(options, source, like=cert.design)
        if design.is_sampled and not _has_result(inputs).all():
            if _is_about_agreement(cert):
                raise InputError(
                    "Some rows have no result, so it is unclear whether they were sampled. Leave "
                    "out those that were not, and mark the last tier's answers as agreeing."
                )
            # The checks on a sample would take two confidences for those of predict_proba.
            if design.sampled and len(rule.thresholds) == 2 and np.ndim(inputs.y_true) == 1:
                raise InputError(
                    "Some rows have no result. Leave out those that were not sampled, or give a "
                    "column of results for each tier."
                )
            inputs = _picked_rows(inputs)
        scores, results = rule.read_scores(inputs.y_score), read_results(inputs.y_true)
        same_length(right=results, sure=scores)
        if results.shape[1] > 1:
            results = in_tier_order(results, header_of(inputs.y_true), rule.names)
        if _is_about_agreement(cert) and results.shape[1] == len(rule.thresholds):
            results = np.column_stack([results, np.ones(len(results))])
        if results.shape[1] not in (1, len(rule.names)):
            raise InputError(
                "Say whether the system's answer was right, or give a column for each of the "
                f"{len(rule.names)} tiers."
            )
        tiers = rule.answering_tiers(scores)
        right = results[np.arange(len(tiers)), tiers if results.shape[1] > 1 else 0]
        if np.isnan(right).any():
            row = int(np.isnan(right).argmax())
            raise InputError(f"Row {row} lacks the result of the tier that answered it.")
        values = {"accuracy": right, "error": 1 - right}
        if _is_about_agreement(cert):
            values = {"agreement": right}
        values |= {f"answered by tier {n}": (tiers == i) + 0.0 for i, n in enumerate(rule.names)}
        weights = loss_weights(design, inputs, len(tiers), scores[:, 0])
        return WeightedOutcomes(
            design=design,
            weights=weights,
            counts=counts_of(len(tiers), weights),
            values=values,
            rows_look_sorted=is_sorted(tiers) or is_sorted(scores[:, 0]),
        )

    def has_label(self, cert: Contents, inputs: Inputs) -> Bools:
        """Return which rows have any result. For agreement, the last tier's rows need none."""
        return np.asarray(_has_result(inputs) | _is_about_agreement(cert))


def _has_result(inputs: Inputs) -> Bools:
    return np.asarray(~np.isnan(read_results(inputs.y_true)).all(axis=1))


def _picked_rows(inputs: Inputs) -> Inputs:
    """Where rows were sampled, one with no result at all is one that was not picked."""
    if not (picked := _has_result(inputs)).any():
        raise InputError("No row has a result. Give those of the rows that were sampled.")
    return rows_where(picked, inputs)


def _is_about_agreement(asked: Spec | Contents) -> bool:
    return asked.requirements[0].metric == "agreement"
