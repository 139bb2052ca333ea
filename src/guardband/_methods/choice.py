"""The one place that chooses a method for one score a row.

The choice depends on what was asked and on the number of rows, never on the scores or on which
rows are positive.
"""

from guardband._evidence.tally import Tally
from guardband._methods import (
    crc,
    every_score,
    floor_sequence,
    learn_then_test,
    mixed_walk,
    order_statistics,
    pilot,
    probe,
    rank_walk,
    rcps,
    unit_sequence,
    weighted_walk,
)
from guardband._methods.intersection import Intersection
from guardband._methods.probed_units import ProbedUnits
from guardband._methods.results import ScoreMethod, ScoreResult
from guardband._methods.spec import ScoreSpec

# The first that applies is used.
_SCORE_METHODS: tuple[type[ScoreMethod], ...] = (
    learn_then_test.GivenThresholds,
    Intersection,
    ProbedUnits,
    pilot.PilotThresholds,
    every_score.EveryScore,
)

# Every method that a certificate may name, unless its task has more.
METHODS = (
    rank_walk.METHOD,
    probe.METHOD,
    floor_sequence.METHOD,
    order_statistics.METHOD,
    order_statistics.WEIGHTED_METHOD,
    weighted_walk.METHOD,
    weighted_walk.SEQUENCE_METHOD,
    mixed_walk.METHOD,
    unit_sequence.METHOD,
    unit_sequence.BETTING_METHOD,
    pilot.METHOD,
    every_score.METHOD,
    learn_then_test.METHOD,
    rcps.METHOD,
    crc.METHOD,
)


def method_for(spec: ScoreSpec, totals: tuple[int, int]) -> ScoreMethod:
    methods = (method(spec, totals) for method in _SCORE_METHODS)
    return next(method for method in methods if method.applies())


def test_tally(spec: ScoreSpec, tally: Tally) -> ScoreResult:
    """Run the chosen method on a tally whose higher scores are the more positive."""
    return method_for(spec, tally.bins.totals).run(spec.split_at_rates(tally))
