"""One threshold for whole rows: what is asked, what a route finds, and the certificate."""

from collections.abc import Iterable, Sequence
from dataclasses import dataclass, field
from functools import cached_property
from typing import Any

import numpy as np

from guardband._base.options import confidence_of
from guardband._base.types import Floats, Ints
from guardband._certificate.model import Cause, Certificate
from guardband._certificate.records import Curve
from guardband._stats.monotone import Test
from guardband._stats.seeding import generator
from guardband._tally.batches import Batch
from guardband._tally.requirements import SET_METRICS, Goal
from guardband._tally.sets import Averaging, Survey, counts_at
from guardband._tasks import risk_control
from guardband.tables import Table

CURVE_POINTS = 16


@dataclass(frozen=True)
class Outcome:
    """What a route found. ``samples`` has each goal's losses at the most promising thresholds."""

    threshold: float | None
    naive: float | None = None
    curve: Curve | None = None
    samples: Sequence[Sequence[Floats]] = ()
    set_aside: int = 0
    fields: dict[str, Any] = field(default_factory=dict)


@dataclass(frozen=True)
class Problem:
    batches: Iterable[Batch]
    survey: Survey
    goals: Sequence[Goal]
    averaging: Averaging
    method: str
    bound: str | None
    delta: float
    seed: int

    @cached_property
    def tests(self) -> list[Test]:
        return [Test(self.averaging.alpha(goal), self.bound, self.delta) for goal in self.goals]

    @cached_property
    def order(self) -> Ints:
        """The rows in a random order, for WSR and for drawing a pilot."""
        return generator(self.seed, self.survey.fingerprint).permutation(self.survey.rows)

    def certificate(self, outcome: Outcome, **fields: Any) -> Certificate:
        counts = self.survey.counts | {"set_aside": outcome.set_aside}
        shown = np.array([t for t in (outcome.threshold, outcome.naive) if t is not None])
        measured = list(counts_at(self.batches, self.survey.rows, shown))
        if outcome.naive is not None:
            fields["naive_estimates"] = self._estimates(*measured.pop())
        if outcome.threshold is None:
            fields["cause"], fields["reason"] = self._why_not(outcome)
        else:
            hits, predicted = measured.pop()
            counts["rows_without_prediction"] = int(np.count_nonzero(predicted == 0))
            tp, flagged = int(hits.sum()), int(predicted.sum())
            missed = counts["positives"] - tp
            fields["table"] = Table(tp, flagged - tp, missed, self.survey.cells - flagged - missed)
            fields["estimates"] = self._estimates(hits, predicted)
        return Certificate(
            certified=outcome.threshold is not None,
            threshold=outcome.threshold,
            task="multilabel",
            requirements=tuple(goal.requirement for goal in self.goals),
            confidence=None if self.method == "crc" else confidence_of(self.delta),
            method=self.method,
            seed=self.seed,
            counts=counts,
            score_range=self.survey.score_range,
            fingerprint=self.survey.fingerprint,
            naive_threshold=outcome.naive,
            curve=outcome.curve,
            **outcome.fields,
            **fields,
        )

    def _estimates(self, hits: Ints, predicted: Ints) -> dict[str, float | None]:
        names = [*(goal.requirement.metric for goal in self.goals), "recall", "precision"]
        counts = hits, predicted, self.survey.positives
        values = {n: self.averaging.value(SET_METRICS[n], *counts) for n in dict.fromkeys(names)}
        return values | {"set_size": float(predicted.mean())}

    def _why_not(self, outcome: Outcome) -> tuple[Cause, str]:
        positives, most = self.survey.positives, self.averaging.most
        if not positives.any():
            return (
                "missing_class",
                "No row has a true label. Label more rows, and check the coding.",
            )
        named = [(goal.requirement, t) for goal, t in zip(self.goals, self.tests, strict=True)]
        cause, reason = risk_control.diagnose(named, outcome.samples, self.survey.rows)
        typical = float(positives[positives > 0].mean())
        if cause == "too_few_rows" and most is not None and most > 3 * typical:
            return "large_cap", (
                f"Pooling must allow for a row with M = {most:,} labels, while these rows have "
                f"{typical:.3g} on average, and so large an M costs most of the power. Give a cap "
                f"that no row can exceed, or average per row. {reason}"
            )
        return cause, reason
