"""Which rows to ask for next: scouts in up to two rounds, and then the testing rows."""

import math
from collections.abc import Sequence

import numpy as np

from guardband._core.labels import name_key
from guardband._core.requirements import POSITIVES, Goal, Shape
from guardband._core.types import Bools, Floats
from guardband._methods import chosen_rows, rank_walk
from guardband._methods.rank_walk import Anchor
from guardband._methods.spec import ScoreSpec
from guardband._stats.seeding import generator
from guardband._workflows.study.pool import Draw, Drawn, Pool
from guardband._workflows.study.scouting import Scouts
from guardband._workflows.study.state import Arm, StudyState

MOST_ROUNDS = 5
_SCOUT_SHARE, _MOST_SCOUTS = 0.1, 100_000  # of the pool
_SCOUTING = (0.05, 0.1)  # of the budget, in each round
_MOST_IN_A_ROUND = 150  # more scouts than this say little more
_FEWEST_MISSES = 3
_WORTH_SCOUTING = 0.06  # the regret from which a second round pays


def sign_of(goal: Goal, *, lower_is_positive: bool) -> int:
    """What an arm multiplies the scores by, so that its rows begin at the top."""
    return -1 if (goal.shape is Shape.BOTTOM) != lower_is_positive else 1


def known_hits(state: StudyState, rows: Sequence[int], goal: Goal) -> Bools:
    hit = goal.tested.hits <= POSITIVES
    return np.array([state.labels.get(row) is hit for row in rows], dtype=bool)


def scores_of(arm: Arm) -> Floats:
    return np.array(list(map(float, arm.scores)))


def certified_ranks(arm: Arm, hits: Bools, goal: Goal) -> Bools:
    passed = chosen_rows.walked(hits, [Anchor(*each) for each in arm.anchors], goal.alpha)
    scores = scores_of(arm)
    return passed & chosen_rows.ends_of_ties(scores, is_whole=len(scores) == arm.drawn)


def next_rows(state: StudyState, pool: Pool, specs: Sequence[ScoreSpec]) -> list[int]:
    """The next round's rows, shuffled. It adds the plans that it makes to the state."""
    if len(state.rounds) >= MOST_ROUNDS:
        return []
    wanted = _planned(state, pool, specs)
    for arm in state.arms:
        if arm.drawn is not None:
            wanted += _batch(state, arm, specs[arm.requirement].goals[0])
    new = sorted(set(wanted) - state.asked)
    rng = generator(state.terms.seed, state.pool, len(state.rounds))
    return [new[index] for index in rng.permutation(len(new))]


def _planned(state: StudyState, pool: Pool, specs: Sequence[ScoreSpec]) -> list[int]:
    """Scout for each arm that has no plan, or fix its plan. Returns the scouts to label."""
    open_arms = [arm for arm in state.arms if arm.drawn is None]
    sizes = pool.summary.sizes
    by_key = {name_key(name): size for name, size in sizes.items()}

    def draw(arm: Arm, low: float, high: float, most: int) -> Draw:
        goal = specs[arm.requirement].goals[0]
        return Draw(
            arm.group,
            low,
            high,
            sign_of(goal, lower_is_positive=state.terms.lower_is_positive),
            most,
        )

    def scout_share(arm: Arm) -> float:
        size = by_key[name_key(arm.group)]
        if specs[arm.requirement].goals[0].monotone or size <= max(1.2 * arm.budget, 100):
            return 0.0
        return min(_SCOUT_SHARE, _MOST_SCOUTS / size)

    scouted = [arm for arm in open_arms if scout_share(arm)]
    draws = [draw(arm, 0, scout_share(arm), 2 * _MOST_SCOUTS) for arm in scouted]
    scouts_of = dict(zip(map(id, scouted), pool.draw(draws, state.terms.seed), strict=True))
    wanted: list[int] = []
    testing: list[tuple[Arm, Draw]] = []
    for arm in open_arms:
        spec = specs[arm.requirement]
        size = by_key[name_key(arm.group)]
        (goal,) = spec.goals
        delta = spec.budget.level
        low = scout_share(arm)
        labels = arm.budget - len(arm.scouts)
        if goal.monotone:
            testing.append((arm, draw(arm, 0, 1, labels)._replace(at_random=True)))
            continue
        most = math.ceil(min(labels / (1 - goal.alpha), 2 * labels)) + 1
        drawn = scouts_of.get(id(arm))
        if drawn is None or not drawn.among:
            rows = min(size, arm.budget)
            arm.anchors = [(a.rank, a.share) for a in rank_walk.anchors(rows, goal.alpha, delta)]
            arm.first_batch = rows // 3
            testing.append((arm, draw(arm, low, 1, most)))
            continue
        scouts = _scouts(state, arm, drawn, goal)
        done = len(state.rounds)
        plan = scouts.plan(labels, max(round((1 - low) * size), 1), delta) if done else None
        if plan is None or (done < len(_SCOUTING) and _pays(plan.regret, arm, goal)):
            count = min(math.ceil(_SCOUTING[done] * arm.budget), _MOST_IN_A_ROUND, labels - 1)
            new = drawn.positions[
                scouts.worth_labelling(count, np.isin(drawn.positions, list(state.asked)))
            ]
            arm.scouts += new.tolist()
            wanted += new.tolist()
            if len(new):
                continue
        plan = plan or scouts.plan(labels, max(round((1 - low) * size), 1), delta)
        arm.anchors, arm.first_batch = [(a.rank, a.share) for a in plan.anchors], plan.first_batch
        testing.append((arm, draw(arm, low, low + plan.rows / size, most)))
    found = pool.draw([own for _, own in testing], state.terms.seed)
    for (arm, _), drawn in zip(testing, found, strict=True):
        arm.drawn, arm.rows, arm.scores = (
            drawn.among,
            drawn.positions.tolist(),
            list(map(repr, drawn.scores.tolist())),
        )
    return wanted


def _pays(regret: float, arm: Arm, goal: Goal) -> bool:
    """Whether to scout again. Under a strict target, a few more labels would hold no miss."""
    return regret > _WORTH_SCOUTING and goal.alpha * _SCOUTING[-1] * arm.budget >= _FEWEST_MISSES


def _scouts(state: StudyState, arm: Arm, drawn: Drawn, goal: Goal) -> Scouts:
    known = [row for row, label in state.labels.items() if label is not None]
    labelled = np.flatnonzero(np.isin(drawn.positions, known))
    scores = drawn.scores * sign_of(goal, lower_is_positive=False)
    guesses = None
    if not state.terms.lower_is_positive and 0 <= scores.min() <= scores.max() <= 1:
        guesses = scores if goal.tested.hits <= POSITIVES else 1 - scores
    hits = known_hits(state, drawn.positions[labelled].tolist(), goal)
    rng = generator(state.terms.seed, drawn.positions, len(state.rounds))
    return Scouts(drawn.scores, guesses, labelled, hits, goal.alpha, rng)


def _batch(state: StudyState, arm: Arm, goal: Goal) -> list[int]:
    """The next of an arm's testing rows, or none once more labels cannot certify more."""
    if goal.monotone:
        return arm.rows
    affordable = arm.rows[: arm.budget - len(arm.scouts)]
    asked = state.asked
    done = next((rank for rank, row in enumerate(affordable) if row not in asked), len(affordable))
    hits = known_hits(state, arm.rows, goal)
    hopeful = hits.copy()
    hopeful[done : len(affordable)] = True
    gained = np.flatnonzero(certified_ranks(arm, hopeful, goal))
    if not len(gained) or certified_ranks(arm, hits, goal)[gained[-1] :].any():
        return []
    end = min(int(gained[-1]) + 1, len(affordable))
    rounds_left = MOST_ROUNDS - len(state.rounds)
    step = math.ceil((end - done) / rounds_left)
    return arm.rows[done : min(max(done + step, arm.first_batch), end)]
