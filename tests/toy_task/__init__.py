"""A whole task in one file: flag the rows whose score is far from 0, and promise their recall."""

from dataclasses import dataclass, replace

import numpy as np

from guardband._certificate.contents import Finding
from guardband._core.metrics import METRICS
from guardband._core.requirements import parse_goals
from guardband._evidence.design import Design
from guardband._evidence.evidence import CheckedInput
from guardband._evidence.loss_table import LossTable
from guardband._evidence.outcomes import MeanOutcomes
from guardband._evidence.rows import scored_rows
from guardband._explain.loss_reasons import diagnose_losses
from guardband._methods import rcps
from guardband._methods.grid import Grid
from guardband._methods.loss_spec import LossSpec
from guardband._pipeline.run import certify_call
from guardband._pipeline.task import Task, Tested
from guardband._rules.threshold import Threshold
from guardband._stats.fwer import FIXED_SEQUENCE
from guardband._stats.seeding import digest

DISTANCES = np.arange(50) / 10  # the safest first


@dataclass(frozen=True, kw_only=True)
class FarFromZero(Threshold):
    kind: str = "far_from_zero"

    def write(self, language):
        above = language.score_is(">=", language.number(self.threshold))
        below = language.score_is("<=", language.number(-self.threshold))
        return language.if_scored(language.choose(above, above, below))

    def describe(self):
        return f"Flag a row when its score is at least {self.threshold} from 0."


@dataclass(frozen=True, kw_only=True)
class RandomPositives(Design):
    kind: str = "random_positives"


@dataclass(frozen=True, kw_only=True)
class Misses(CheckedInput):
    table: LossTable


class OutlierTask(Task):
    name = "outliers"
    function = "certify_outliers"
    options = ("require",)
    metrics = {"recall": METRICS["recall"]}  # noqa: RUF012
    rules = (FarFromZero,)
    designs = (RandomPositives,)
    methods = (rcps.METHOD,)

    def specify(self, options, source):
        goals = parse_goals(options["require"], self.metrics)
        spec = LossSpec.from_options("rcps", options, goals=goals, design=RandomPositives())
        grid = Grid(np.arange(len(DISTANCES)), FIXED_SEQUENCE)
        return replace(spec.for_zero_one_losses(), grid=grid)

    def read(self, source, spec, stack):
        rows = scored_rows(source.load(), lower_is_positive=False)
        missed = (np.abs(rows.scores[rows.labels, None]) < DISTANCES).astype(float)
        return Misses(table=LossTable([missed], [spec.goals[0].alpha], digest(missed), DISTANCES))

    def test(self, spec, data):
        return [Tested(spec, spec.run(data.table))]

    def explain(self, tested, data):
        chosen = tested.result.chosen
        refusal = diagnose_losses(data.table, tested.spec, tested.result) if chosen is None else ()
        return Finding(
            rule=FarFromZero(threshold=None if chosen is None else float(DISTANCES[chosen])),
            method=tested.spec.method,
            settings={"bound": tested.spec.bound},
            counts={"rows": data.table.rows},
            fingerprint=data.table.fingerprint,
            **dict(zip(("cause", "reason"), refusal, strict=False)),
        )

    def outcomes(self, cert, source, options):
        rows = scored_rows(source.load(), lower_is_positive=False)
        found = cert.rule.decide(rows.scores[rows.labels]).values.astype(float)
        counts = {"rows": len(found)}
        return MeanOutcomes(design=cert.design, counts=counts, values={"recall": found})


TASK = OutlierTask()


def certify_outliers(y_true, y_score, require, *, confidence=0.9, attempts=1, seed=0, model=None):
    return certify_call(TASK, locals())
