"""The triage task: a side for rejecting, a side for accepting, and perhaps a cap on review."""

from collections.abc import Iterable, Iterator, Sequence
from dataclasses import dataclass, replace

import numpy as np

from guardband._certificate.contents import Contents, Finding, amended
from guardband._core import validate
from guardband._core.errors import InputError, listing
from guardband._core.metrics import METRICS, Linear
from guardband._core.options import SAMPLING, Options
from guardband._core.requirements import Goal, Require, Shape, listed, parse_goals, parsed
from guardband._core.scale import oriented
from guardband._core.types import Array, Floats, Scalar
from guardband._core.vocabulary import Vocabulary
from guardband._evidence.designs.base import ANY_THRESHOLD, Decided, ScoreDesign
from guardband._evidence.designs.random_rows import RandomRows
from guardband._evidence.outcomes import NewLosses, Outcomes
from guardband._evidence.rows import ScoredRows
from guardband._evidence.source import Inputs, Source
from guardband._evidence.tally import Tallies
from guardband._explain.attempts import cost_of_another
from guardband._explain.diagnosis import Refusal
from guardband._methods.spec import ScoreSpec
from guardband._pipeline import assemble
from guardband._pipeline.certificate import Certificate
from guardband._pipeline.score_outcomes import ScoreOutcomes
from guardband._pipeline.score_task import ScoreTask, oriented_tally
from guardband._pipeline.task import Promise, Tested
from guardband._rules.base import Rule
from guardband._stats.intervals import Measure
from guardband._tasks.triage import method
from guardband._tasks.triage.rule import Bands

_SIDES = ({"fn"}, {"fp"})  # the misses of a goal for rejecting, and of one for accepting
_SHARES = dict.fromkeys(("rejected", "reviewed", "accepted"), METRICS["flagged"])
_CROSSED = (
    "Every threshold certified for rejecting lies beyond those certified for accepting, so the "
    "two cannot be combined. The model may not need a review band: certify one threshold with both "
    "requirements."
)


class TriageTask(ScoreTask):
    name = "triage"
    among = None
    function = "certify_triage"
    options = ("require", "lower_is_positive", "pos_label", "data", *SAMPLING, "counts", "unused")
    rules = (Bands,)
    part_task = "binary"
    has_one_threshold = False
    words = Vocabulary(
        subjects={
            "precision": "{} among accepted rows",
            "npv": "{} among rejected rows",
            "reviewed": "the {}",
            "recall": "{} (reviewed positives count as found)",
            "fnr": "the share of positives rejected",
            "fpr": "the share of negatives accepted",
            "specificity": "the share of negatives not accepted",
        }
    )

    def parse(self, require: Require, cost: Linear | None) -> tuple[Goal, ...]:
        """Put the goals in order: for rejecting, for accepting, and any cap on review."""
        goals = _goals(require)
        caps = [goal for goal in goals if goal.requirement.metric == "reviewed"]
        if len(caps) > 1 or (caps and caps[0].requirement.direction != "<="):
            raise InputError('Triage takes one cap on the share reviewed, as in "reviewed <= 0.3".')
        usable = [goal for goal in goals if goal.shape is not Shape.OTHER]
        rejecting = [goal for goal in usable if goal.tested.misses == {"fn"}]
        accepting = [goal for goal in usable if goal.tested.misses == {"fp"}]
        if (len(goals) - len(caps), len(rejecting), len(accepting)) != (2, 1, 1):
            raise InputError(
                "Triage takes one requirement for accepting (precision, fpr or specificity) and "
                'one for rejecting (npv or recall), such as "precision >= 0.9" and "npv >= 0.95".'
            )
        return (*rejecting, *accepting, *caps)

    def specify(self, options: Options, source: Source) -> ScoreSpec:
        spec = super().specify(options, source).for_group(None)
        if len(spec.goals) > 2 and spec.design != RandomRows():
            raise InputError(
                "A cap on the share reviewed is proved only for a plain random sample."
            )
        return spec

    def goals_in(self, cert: Contents, require: Require | None = None) -> tuple[Goal, ...]:
        goals = _goals(require or cert.requirements)
        for goal in goals:
            if goal.tested.misses not in _SIDES and goal.requirement.metric not in _SHARES:
                raise InputError(
                    f"Three decisions have no {goal.requirement.metric}. Require a metric of one "
                    f"side, such as precision or npv, or one of the shares {listing(_SHARES)}."
                )
        return goals

    def part_specs(
        self, spec: ScoreSpec, groups: Sequence[Scalar | None]
    ) -> Iterator[tuple[Scalar | None, ScoreSpec]]:
        """The parts are the sides for rejecting and for accepting."""
        if list(groups) != [None]:
            raise InputError("Triage takes no groups. Treat each group by itself.")
        budget = method.budget_of_a_side(spec.budget, has_cap=len(spec.goals) > 2)
        names = ("high", "low") if spec.lower_is_positive else ("low", "high")
        for name, goal in zip(names, spec.goals, strict=False):
            objective = self.objective(None, goal, None)
            yield name, replace(spec, goals=[goal], budget=budget, objective=objective)

    def test(self, spec: ScoreSpec, data: Tallies) -> Iterable[Tested]:
        names, sides = zip(*self.part_specs(spec, list(data.by_group)), strict=True)
        results = method.narrowest_band(oriented_tally(data, None, spec), *sides)
        paired = (
            replace(own, other_side=() if other.chosen is None else (other.chosen,))
            for own, other in (results, results[::-1])
        )
        return map(Tested, sides, paired, names, [self.part_task] * 2)

    def explain(self, tested: Tested, data: Tallies) -> Finding:
        finding = super().explain(tested, data)
        if tested.result.chosen is None and tested.result.certified.any():
            reason = f"{_CROSSED} {cost_of_another(tested.spec.budget)}"
            return amended(finding, cause="conflict", reason=reason)
        return finding

    def combine(self, spec: ScoreSpec, data: Tallies, parts: Sequence[Certificate]) -> Certificate:
        low, high = parts[::-1] if spec.lower_is_positive else parts
        rule = Bands(
            low=low.threshold,
            high=high.threshold,
            score_column=data.score_column,
            score_names=data.score_names,
        )
        cert = assemble.from_parts(
            self.name,
            spec,
            rule,
            [low, high],
            settings={key: value for key, value in low.settings.items() if key != "maximize"},
            counts={**low.counts, "set_aside": max(part.counts["set_aside"] for part in parts)},
            fingerprint=low.fingerprint,
            estimates=_estimates(parts) if rule.usable else {},
        )
        if len(spec.goals) == 2 or not cert.certified:
            return cert
        share, rows, cap = cert.estimates["reviewed"] or 0.0, cert.counts["rows"], spec.goals[2]
        if method.reviews_at_most(round(share * rows), rows, cap.alpha, spec.budget):
            return cert
        reason = (
            f"The narrowest certified band holds {share:.1%} of these rows (an estimate), which "
            f"does not show {cap.requirement}. Raise that cap, relax a side, or label more rows. "
            f"{cost_of_another(spec.budget)}"
        )
        return assemble.revoke(cert, Refusal("conflict", reason))

    def name_side(self, cert: Contents, part: Contents) -> tuple[str, tuple[str, str]]:
        if (part.name == "high") != cert.rule.lower_is_positive:
            return "Accepting", ("Accepted", "Not accepted")
        return "Rejecting", ("Not rejected", "Rejected")

    def promises(self, cert: Contents) -> list[Promise]:
        caps = self.goals_in(cert)[2:] if cert.certified else ()
        return [*super().promises(cert), *(Promise(cert, cap) for cap in caps)]

    def outcomes_under(
        self, rule: Rule, scores: Floats, rows: ScoredRows, inputs: Inputs, design: ScoreDesign
    ) -> Outcomes:
        assert isinstance(rule, Bands)
        unused = {name: inputs.columns.get(name) for name in ("groups", "baseline")}
        validate.unused("for triage", **unused)
        return _BandOutcomes(
            design=design.for_group(None),
            counts=design.row_counts(rows),
            rows=replace(rows, scores=oriented(rows.scores, rule.lower_is_positive)),
            rule=Decided(np.zeros(len(scores), dtype=bool)),
            metrics={},
            lower_is_positive=rule.lower_is_positive,
            has_profile=True,
            bands=rule,
            decisions=rule.decide(scores).values,
        )


@dataclass(frozen=True, kw_only=True)
class _BandOutcomes(ScoreOutcomes):
    """Each side is a rule of its own, and so is each decision."""

    bands: Bands
    decisions: Array

    def measures(self, goals: Sequence[Goal]) -> dict[str, Measure]:
        sides = [goal for goal in goals if goal.tested.misses in _SIDES]
        rules = {goal.requirement.metric: (self._side(goal), goal.metric) for goal in sides}
        for decision in ("reject", "review", "accept"):
            rules[f"{decision}ed"] = Decided(self.decisions == decision), METRICS["flagged"]
        design = self.design
        return {
            name: design.measure(design.unit_tables(self.rows, self.limits, [rule])[0], ratio)
            for name, (rule, ratio) in rules.items()
        }

    def losses(self, goal: Goal, flagged_before: float | None = None) -> NewLosses:
        return ScoreOutcomes.losses(replace(self, rule=self._side(goal)), goal, flagged_before)

    @property
    def table_thresholds(self) -> Sequence[float]:
        sides = [t for t in self.bands.rejecting_and_accepting if t is not None]
        return [oriented(threshold, self.lower_is_positive) for threshold in sides]

    def table(self) -> None:
        """Three decisions make no confusion table."""

    def _side(self, goal: Goal) -> Decided:
        if goal.requirement.metric == "reviewed":
            return Decided(self.decisions == "review")
        rejecting, accepting = self.bands.rejecting_and_accepting
        flagged, threshold = self.decisions == "accept", accepting
        if goal.tested.misses == {"fn"}:
            flagged, threshold = self.decisions != "reject", rejecting
        if threshold is None:
            return Decided(flagged, ANY_THRESHOLD)
        return Decided(flagged, [oriented(threshold, self.lower_is_positive)])


def _goals(require: Require) -> tuple[Goal, ...]:
    """The share that gets a decision is tested as a share flagged is."""
    asked = listed(require)
    shares = [item for item in asked if parsed(item).metric in _SHARES]
    sides = [item for item in asked if item not in shares]
    goals = parse_goals(sides) if sides or not shares else ()
    return goals + (parse_goals(shares, _SHARES) if shares else ())


def _estimates(sides: Sequence[Certificate]) -> dict[str, float | None]:
    """Give each side's own metric, and the share of the rows that get each decision."""
    estimates: dict[str, float | None] = {}
    flagged = [1.0, 0.0]  # by a side that has no rule: it rejects nothing, or accepts nothing
    for index, side in enumerate(sides):
        estimates |= list(side.estimates.items())[:1]
        if side.certified:
            if (share := side.estimates.get("flagged")) is None:
                return estimates
            flagged[index] = share
    not_rejected, accepted = flagged
    return estimates | {
        "rejected": 1 - not_rejected,
        "reviewed": not_rejected - accepted,
        "accepted": accepted,
    }
