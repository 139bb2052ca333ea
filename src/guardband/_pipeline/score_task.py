"""What the tasks with one score a row share: thresholds by group, under any sampling design."""

from collections.abc import Iterable, Iterator, Mapping, Sequence
from contextlib import ExitStack
from dataclasses import replace
from typing import ClassVar

import numpy as np

from guardband._certificate.contents import Contents, Finding, amended, usable_rule
from guardband._core import validate
from guardband._core.errors import InputError
from guardband._core.labels import name_key, positives_in_batch
from guardband._core.metrics import METRICS, Linear, Ratio, mean_cost
from guardband._core.options import Options
from guardband._core.requirements import (
    Goal,
    Objective,
    Require,
    choose_objective,
    on_whole_units,
    parse_costs,
    parse_goals,
)
from guardband._core.scale import oriented
from guardband._core.types import Bools, Floats, Ints, Scalar
from guardband._evidence.design import Design
from guardband._evidence.designs.base import ScoreDesign, why_no_whole_units
from guardband._evidence.designs.declared import SCORE_DESIGNS, declared_design
from guardband._evidence.outcomes import Outcomes
from guardband._evidence.rows import (
    ScoredRows,
    labelled_only,
    repeated_by_count,
    scored_rows,
    with_weights_and_units,
)
from guardband._evidence.source import Inputs, Source
from guardband._evidence.tally import Tallies, Tally
from guardband._explain.scores import explain_threshold
from guardband._methods.budget import ErrorBudget
from guardband._methods.choice import METHODS, test_tally
from guardband._methods.grid import threshold_grid
from guardband._methods.results import ScoreResult
from guardband._methods.spec import ScoreSpec
from guardband._pipeline import assemble
from guardband._pipeline.certificate import Certificate
from guardband._pipeline.task import Population, Task, Tested
from guardband._report.document import SHOWN_PARTS
from guardband._rules.base import Rule
from guardband._rules.by_group import ByGroup
from guardband._rules.threshold import Threshold
from guardband._stats.seeding import digest
from guardband.tables import Table

# With more groups than this, each curve would have only four points. Then only those that a plot
# of them all shows get one.
_MOST_CURVES = 500
_UNITS_IN_GROUPS = "Some units have rows in several groups. Each counts only where it has rows."


class ScoreTask(Task[ScoreSpec, Tallies]):
    metrics = METRICS
    among: ClassVar[str | None] = "units"
    designs = SCORE_DESIGNS
    methods = METHODS
    has_one_threshold = True
    has_score_designs = True
    settings: ClassVar = {
        **Task.settings,
        **dict.fromkeys(("score_column", "cost_of_miss", "cost_of_false_alarm")),
    }
    estimated: ClassVar[tuple[str, ...]] = ("precision", "recall", "fpr", "flagged")
    audited: ClassVar[tuple[str, ...]] = tuple(name for name in METRICS if name != "prevalence")
    part_task: ClassVar[str | None] = None  # whose kind of certificate its parts are, if another's

    # What was asked.

    def specify(self, options: Options, source: Source) -> ScoreSpec:
        cost, design = parse_costs(options["costs"]), self.design_for(options, source)
        goals = self.goals_under(design, options["require"], cost)
        objective = self.objective(options["maximize"], goals[0], cost)
        if "cost" not in (objective.name, *(goal.requirement.metric for goal in goals)):
            validate.unused("unless the cost is required or chosen by", costs=cost)
        grid, bound = threshold_grid(options), options["bound"]
        if grid is None:
            validate.unused("without thresholds", bound=bound)
        if bound in (None, "binomial", "dirichlet"):  # on losses of 0 or 1, these two are one
            bound = None
        spec = ScoreSpec(
            goals=goals,
            design=design,
            budget=ErrorBudget.from_options(options),
            seed=options["seed"],
            grid=grid,
            bound=bound and validate.one_of(bound, "bound", ("binomial", "hoeffding_bentkus")),
            options=options,
            objective=objective,
        )
        if bound is not None and not spec.is_binomial:
            raise InputError(
                "Weighted rows, costs and F-scores other than F1 take only the Dirichlet test. "
                "Leave bound out."
            )
        return spec

    def design_for(
        self, options: Options, source: Source, like: ScoreDesign | None = None
    ) -> ScoreDesign:
        return declared_design(options, source, like)

    def metrics_under(self, design: Design) -> Mapping[str, Ratio]:
        return self.metrics

    def goals_under(
        self, design: Design, require: Require, cost: Linear | None
    ) -> tuple[Goal, ...]:
        return design.as_tested(self.parse(require, cost))

    def parse(self, require: Require, cost: Linear | None) -> tuple[Goal, ...]:
        return parse_goals(require, self.metrics, cost, self.among)

    def objective(self, maximize: str | None, goal: Goal, cost: Linear | None) -> Objective:
        return choose_objective(maximize, goal, self.metrics, cost)

    def goals_in(self, cert: Contents, require: Require | None = None) -> tuple[Goal, ...]:
        costs = _costs_in(cert)
        cost = None if costs is None else mean_cost(*costs)
        known = self.metrics_under(cert.design)
        goals = parse_goals(require or cert.requirements, known, cost, self.among)
        return goals if require else cert.design.as_tested(goals)  # new rows have their own design

    def subject(self, cert: Contents, metric: str) -> str:
        if metric == "cost" and (costs := _costs_in(cert)):
            return "the mean cost of a row ({:g} for a miss, {:g} for a false alarm)".format(*costs)
        return super().subject(cert, metric)

    # The steps of the pipeline.

    def read(self, source: Source, spec: ScoreSpec, stack: ExitStack) -> Tallies:
        tallies = self.count(source, spec)
        spec.limits.rates.check_edges(tallies.half_type)
        return tallies

    def count(self, source: Source, spec: ScoreSpec) -> Tallies:
        if tallies := source.count(sampled=spec.options["sampled"] is not None):
            return tallies
        inputs = picked_rows(source, spec.design, spec.options)
        return self.check_rows(inputs, spec).tallies(inputs.columns.get("groups"))

    def check_rows(self, inputs: Inputs, spec: ScoreSpec) -> ScoredRows:
        return scored_rows(inputs, lower_is_positive=spec.lower_is_positive)

    def part_specs(
        self, spec: ScoreSpec, groups: Sequence[Scalar | None]
    ) -> Iterator[tuple[Scalar | None, ScoreSpec]]:
        """Divide δ. Given which rows are in which group, each is an independent sample."""
        each = spec.for_one_of(len(groups))
        return ((name, each.for_group(name)) for name in groups)

    def test(self, spec: ScoreSpec, data: Tallies) -> Iterable[Tested]:
        names = list(data.by_group)
        drawn = set(
            sorted(names, key=name_key)[: None if len(names) <= _MOST_CURVES else SHOWN_PARTS]
        )
        for name, part in self.part_specs(spec, names):
            result = test_tally(part, oriented_tally(data, name, spec))
            yield Tested(part, result, name, with_curve=name in drawn)

    def explain(self, tested: Tested, data: Tallies) -> Finding:
        spec, result = tested.spec, tested.result
        assert isinstance(spec, ScoreSpec)
        assert isinstance(result, ScoreResult)
        metrics = {goal.requirement.metric: goal.metric for goal in spec.goals}
        promised = set(metrics.values())  # a metric may have two names
        known = self.metrics_under(spec.design)
        metrics |= {n: known[n] for n in self.estimated if n in known and known[n] not in promised}
        metrics[spec.objective.name] = spec.objective.shown or spec.objective.ratio
        rule = self.threshold_rule(result.chosen, data)
        return explain_threshold(
            spec, result, rule, metrics, self.words, with_curve=tested.with_curve
        )

    def threshold_rule(self, threshold: float | None, data: Tallies) -> Rule:
        return Threshold(
            threshold=threshold, score_column=data.score_column, score_names=data.score_names
        )

    def group_rule(self, spec: ScoreSpec, data: Tallies, parts: Sequence[Certificate]) -> Rule:
        names, thresholds = names_and_thresholds(parts)
        return ByGroup(
            names=names,
            thresholds=thresholds,
            score_column=data.score_column,
            score_names=data.score_names,
        )

    def combine(self, spec: ScoreSpec, data: Tallies, parts: Sequence[Certificate]) -> Certificate:
        return self.join_groups(spec, data, sorted(parts, key=lambda part: name_key(part.name)))

    def join_groups(
        self, spec: ScoreSpec, data: Tallies, parts: Sequence[Certificate]
    ) -> Certificate:
        tables = [part.table for part in parts if part.table is not None]
        table, estimates = None, {}
        if len(tables) == len(parts) and spec.design.groups_add_up:
            table = Table(*map(sum, zip(*tables, strict=True)))
            known = {**self.metrics, **{g.requirement.metric: g.metric for g in spec.goals}}
            if spec.objective.ratio.beta:
                known[spec.objective.name] = spec.objective.ratio
            estimates = {n: known[n].value(tuple(table)) for n in parts[0].estimates if n in known}
        cert = assemble.from_parts(
            self.name,
            spec,
            self.group_rule(spec, data, parts),
            parts,
            settings=parts[0].settings,
            counts={key: sum(part.counts[key] for part in parts) for key in parts[0].counts},
            fingerprint=digest(*(f"{part.name}:{part.fingerprint}" for part in parts)),
            table=table,
            estimates=estimates,
            classes=data.classes,
        )
        return (
            amended(cert, notes=(*cert.notes, _UNITS_IN_GROUPS)) if data.units_span_groups else cert
        )

    def rows_flagged(
        self, spec: ScoreSpec, data: Tallies, part: Scalar | None, thresholds: Floats
    ) -> Ints:
        internal = oriented(thresholds, spec.lower_is_positive)
        bins = oriented_tally(data, part, spec).exact_at(internal).bins
        return np.column_stack(bins.cells_at(internal)[:2])

    # Fresh rows.

    def outcomes(self, cert: Contents, source: Source, options: Options) -> Outcomes:
        assert isinstance(cert.design, ScoreDesign)
        is_weighted = options["sampled"] or source.column_name("weights") is not None
        if is_weighted and (whole := on_whole_units(cert.requirements)):
            raise InputError(why_no_whole_units(whole, has_units=True))
        rule, design = usable_rule(cert), self.design_for(options, source, cert.design)
        inputs = picked_rows(
            source, design, {**options, "lower_is_positive": rule.lower_is_positive}
        )
        if rule.part_noun == "group" and "groups" not in inputs.columns:
            raise InputError("This promise is for each group. Give each row's group too.")
        if design.units is not None:  # a candidate that was never scored is never flagged
            rule = rule.as_read(rule.lower_is_positive, True)
        scores = rule.read_scores(inputs.y_score)
        labels = self.new_labels(cert, inputs, scores)
        rows = with_weights_and_units(labels, rule.compared(scores), inputs)
        return self.outcomes_under(rule, scores, rows, inputs, design)

    def new_labels(self, cert: Contents, inputs: Inputs, scores: Floats) -> Bools:
        return positives_in_batch(inputs.y_true, inputs.pos_label)

    def outcomes_under(
        self, rule: Rule, scores: Floats, rows: ScoredRows, inputs: Inputs, design: ScoreDesign
    ) -> Outcomes:
        """``scores`` are as the rule takes them, and ``rows`` on the caller's scale."""
        from guardband._pipeline.score_outcomes import outcomes_by_part

        known = self.metrics_under(design)
        audited = {name: known[name] for name in self.audited if name in known}
        return outcomes_by_part(rule, scores, rows, inputs, design, audited)

    def population(self, source: Source, spec: ScoreSpec) -> Population:
        from guardband._pipeline.score_population import ScorePopulation

        rows = self.check_rows(picked_rows(source, spec.design, spec.options), spec)
        if spec.lower_is_positive:
            rows = replace(rows, scores=0 - rows.scores)
        plain = self.parse(spec.requirements, None) if spec.design.has_tables else ()
        return ScorePopulation(rows, spec.for_group(None), plain)


def picked_rows(source: Source, design: ScoreDesign, options: Options) -> Inputs:
    """Load the rows that the design uses. Even at a rate of 100%, some may have no label yet."""
    inputs = source.load()
    if options["sampled"] is not None and not design.is_sampled:
        inputs = labelled_only(inputs)
    return repeated_by_count(design.picked(inputs, options["lower_is_positive"]))


def oriented_tally(data: Tallies, name: Scalar | None, spec: ScoreSpec) -> Tally:
    tally = data.by_group[name]()
    return tally.negated() if spec.lower_is_positive else tally


def names_and_thresholds(
    parts: Sequence[Certificate],
) -> tuple[tuple[Scalar, ...], tuple[float | None, ...]]:
    names = tuple(part.name for part in parts if part.name is not None)
    return names, tuple(part.threshold for part in parts)


def _costs_in(cert: Contents) -> tuple[float, float] | None:
    costs = [cert.settings.get(name) for name in ("cost_of_miss", "cost_of_false_alarm")]
    return None if None in costs else (float(costs[0] or 0), float(costs[1] or 0))
