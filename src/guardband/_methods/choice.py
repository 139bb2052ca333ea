"""The one place that chooses a method for one score a row.

The choice depends on what was asked and on the number of rows, never on the scores or on which
rows are positive.
"""

from guardband._evidence.designs.units import UnitSample
from guardband._evidence.tally import HELD_ROWS, Tally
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
    goals, design, rows = spec.goals, spec.tested_design, sum(totals)
    if spec.grid is not None:
        return learn_then_test.GivenThresholds(spec, totals)
    can_walk = rows <= design.most_walked_rows
    if all(goal.monotone or (can_walk and goal.is_ranked) for goal in goals):
        return Intersection(spec, totals)
    if design.sample_class is UnitSample and len(goals) == 1 and goals[0].is_ranked:
        return ProbedUnits(spec, totals)
    if rows <= HELD_ROWS or design.cap or design.units:  # with either, the rows are in memory
        return pilot.PilotThresholds(spec, totals)
    return every_score.EveryScore(spec, totals)


def test_tally(spec: ScoreSpec, tally: Tally) -> ScoreResult:
    """Run the chosen method on a tally whose higher scores are the more positive."""
    return method_for(spec, tally.bins.totals).run(spec.split_at_rates(tally))
