"""Which rows to ask for next: pilot rows in up to two rounds, and then the test rows."""

import copy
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
from guardband._workflows.study.pilot import Pilot
from guardband._workflows.study.pool import Draw, DrawnRows, Pool
from guardband._workflows.study.specs import arm_specs
from guardband._workflows.study.state import Arm, StudyState

MAX_ROUNDS = 5
_PILOT_SHARE, _MAX_PILOT_ROWS = 0.1, 100_000  # of the pool
_PILOT_BUDGETS = (0.05, 0.1)  # the share of the budget for each pilot round
_MAX_PILOT_LABELS = 150  # in a round; more say little more
_MIN_EXPECTED_MISSES = 3
_MIN_REGRET = 0.06  # from which a second pilot round pays


def known_hits(state: StudyState, rows: Sequence[int], goal: Goal) -> Bools:
    hit = goal.tested.hits <= POSITIVES
    return np.array([state.labels.get(row) is hit for row in rows], dtype=bool)


def ranked_scores(arm: Arm) -> Floats:
    return np.array(list(map(float, arm.scores)))


def certified_ranks(arm: Arm, hits: Bools, goal: Goal) -> Bools:
    passed = chosen_rows.walk_ranks(hits, [Anchor(*each) for each in arm.anchors], goal.alpha)
    scores = ranked_scores(arm)
    return passed & chosen_rows.ends_of_ties(scores, is_whole=len(scores) == arm.drawn)


def with_next_round(state: StudyState, pool: Pool) -> StudyState:
    """Return the study with a new round, if the last is complete and more labels can help."""
    if state.missing or len(state.rounds) >= MAX_ROUNDS:
        return state
    state = copy.deepcopy(state)  # so that an interrupt leaves no plan half made
    specs = arm_specs(state)
    wanted = _plan_arms(state, pool, specs)
    for arm in state.arms:
        if arm.drawn is not None:
            wanted += _next_test_rows(state, arm, specs[arm.requirement].goals[0])
    new = sorted(set(wanted) - state.asked)
    rng = generator(state.terms.seed, state.pool, len(state.rounds))
    if new:
        state.rounds.append([new[index] for index in rng.permutation(len(new))])
    return state


def _plan_arms(state: StudyState, pool: Pool, specs: Sequence[ScoreSpec]) -> list[int]:
    """Fix the test of each arm that has none, or pick its pilot rows. Return those to label."""
    sizes = {name_key(name): size for name, size in pool.summary.sizes.items()}
    arms = [(arm, specs[arm.requirement]) for arm in state.arms if arm.drawn is None]
    pilot_draws = [_pilot_draw(arm, spec, sizes[name_key(arm.group)]) for arm, spec in arms]
    pilot_rows = pool.draw(pilot_draws, state.terms.seed)
    wanted: list[int] = []
    tests: list[tuple[Arm, Draw]] = []
    for (arm, spec), draw, rows in zip(arms, pilot_draws, pilot_rows, strict=True):
        (goal,), delta, size = spec.goals, spec.budget.level, sizes[name_key(arm.group)]
        labels = arm.budget - len(arm.scouts)
        if goal.monotone:
            tests.append((arm, draw._replace(high=1, max_rows=labels, at_random=True)))
            continue
        max_rows = math.ceil(min(labels / (1 - goal.alpha), 2 * labels)) + 1
        draw = draw._replace(low=draw.high, high=1, max_rows=max_rows)
        if rows.total:
            pilot, done = _pilot(state, rows, spec), len(state.rounds)
            available = max(round((1 - draw.low) * size), 1)
            plan = pilot.plan(labels, available, delta) if done else None
            if plan is None or (
                done < len(_PILOT_BUDGETS) and _needs_another_pilot(plan.regret, arm, goal)
            ):
                count = min(math.ceil(_PILOT_BUDGETS[done] * arm.budget), _MAX_PILOT_LABELS)
                taken = np.isin(rows.positions, list(state.asked))
                new = rows.positions[pilot.worth_labelling(min(count, labels - 1), taken)].tolist()
                arm.scouts += new
                wanted += new
                if new:
                    continue
            plan = plan or pilot.plan(labels, available, delta)
            anchors, arm.first_batch = plan.anchors, plan.first_batch
            draw = draw._replace(high=draw.low + plan.rows / size)
        else:
            anchors = tuple(rank_walk.anchors(min(size, arm.budget), goal.alpha, delta))
            arm.first_batch = min(size, arm.budget) // 3
        arm.anchors = [(anchor.rank, anchor.share) for anchor in anchors]
        tests.append((arm, draw))
    test_rows = pool.draw([draw for _, draw in tests], state.terms.seed)
    for (arm, _), rows in zip(tests, test_rows, strict=True):
        arm.drawn, arm.rows = rows.total, rows.positions.tolist()
        arm.scores = list(map(repr, rows.scores.tolist()))
    return wanted


def _pilot_draw(arm: Arm, spec: ScoreSpec, size: int) -> Draw:
    """Set a share of a group aside for the pilot. A plain sample or a small group has none."""
    (goal,) = spec.goals
    has_pilot = not goal.monotone and size > max(1.2 * arm.budget, 100)
    share = min(_PILOT_SHARE, _MAX_PILOT_ROWS / size) if has_pilot else 0.0
    sign = -1 if (goal.shape is Shape.BOTTOM) != spec.lower_is_positive else 1
    return Draw(arm.group, 0, share, sign, 2 * _MAX_PILOT_ROWS)


def _needs_another_pilot(regret: float, arm: Arm, goal: Goal) -> bool:
    """Return whether to pilot again. Under a strict target, a few more labels hold no miss."""
    expected_misses = goal.alpha * _PILOT_BUDGETS[-1] * arm.budget
    return regret > _MIN_REGRET and expected_misses >= _MIN_EXPECTED_MISSES


def _pilot(state: StudyState, drawn: DrawnRows, spec: ScoreSpec) -> Pilot:
    (goal,) = spec.goals
    known = [row for row, label in state.labels.items() if label is not None]
    labelled = np.flatnonzero(np.isin(drawn.positions, known))
    scores = -drawn.scores if goal.shape is Shape.BOTTOM else drawn.scores
    guesses = None
    if not spec.lower_is_positive and 0 <= scores.min() <= scores.max() <= 1:
        guesses = scores if goal.tested.hits <= POSITIVES else 1 - scores
    hits = known_hits(state, drawn.positions[labelled].tolist(), goal)
    rng = generator(state.terms.seed, drawn.positions, len(state.rounds))
    return Pilot(drawn.scores, guesses, labelled, hits, goal.alpha, rng)


def _next_test_rows(state: StudyState, arm: Arm, goal: Goal) -> list[int]:
    """Return an arm's next test rows, or none once more labels cannot certify more."""
    if goal.monotone:
        return arm.rows
    affordable = arm.rows[: arm.budget - len(arm.scouts)]
    asked = state.asked
    done = next((rank for rank, row in enumerate(affordable) if row not in asked), len(affordable))
    hits = known_hits(state, arm.rows, goal)
    best_case = hits.copy()
    best_case[done : len(affordable)] = True
    gained = np.flatnonzero(certified_ranks(arm, best_case, goal))
    if not len(gained) or certified_ranks(arm, hits, goal)[gained[-1] :].any():
        return []
    end = min(int(gained[-1]) + 1, len(affordable))
    rounds_left = MAX_ROUNDS - len(state.rounds)
    step = math.ceil((end - done) / rounds_left)
    return arm.rows[done : min(max(done + step, arm.first_batch), end)]
