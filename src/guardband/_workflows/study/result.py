"""From a study's labels so far to a certificate."""

from collections.abc import Sequence
from dataclasses import replace
from itertools import compress

import numpy as np

from guardband._certificate.contents import Finding, amended
from guardband._core import options as option_table
from guardband._core.decimals import short_decimal
from guardband._core.errors import count, listing, printable, show
from guardband._core.requirements import Goal, Shape
from guardband._core.scale import oriented
from guardband._core.types import Bools, Floats
from guardband._evidence.bins import Bins
from guardband._evidence.tally import Tallies, tally_rows
from guardband._explain.attempts import cost_of_another
from guardband._explain.diagnosis import Refusal
from guardband._explain.scores import threshold_curve
from guardband._methods import chosen_rows, order_statistics, rank_walk
from guardband._methods.results import Result
from guardband._methods.spec import ScoreSpec
from guardband._pipeline import assemble
from guardband._pipeline.certificate import Certificate
from guardband._pipeline.score_task import ScoreTask
from guardband._pipeline.task import Tested
from guardband._report import certificate_text
from guardband._report.document import fill
from guardband._stats import binomial
from guardband._workflows.study import rounds
from guardband._workflows.study.specs import named_specs, task_and_spec
from guardband._workflows.study.state import Arm, StudyState


def certificate(state: StudyState) -> Certificate:
    terms, (task, spec) = state.terms, task_and_spec(state.terms)
    arms = sorted(state.arms, key=lambda arm: arm.requirement)
    names, specs = zip(*named_specs(state), strict=True)
    allowed = [
        _certified_thresholds(state, arm, part) for arm, part in zip(arms, specs, strict=True)
    ]
    chosen = [_best(each, part.goals[0]) for each, part in zip(allowed, specs, strict=True)]
    if len(terms.requirements) == 2 and None not in chosen and chosen[0] > chosen[1]:  # type: ignore[operator]
        chosen = _ordered_pair(*allowed)
    settings = {} if terms.pos_label is None else {"pos_label": terms.pos_label}
    data = Tallies({}, settings=settings, blank_is_negative=terms.blank_is_negative)
    parts = []
    for index, arm in enumerate(arms):
        result, finding = _explain(task, state, arm, specs[index], allowed[index], chosen[index])
        tested = Tested(specs[index], result, names[index], task.part_task)
        parts.append(assemble.certificate(task.name, tested, finding, data))
    cert = parts[0] if parts[0].name is None else task.combine(spec, data, parts)

    counts = _counts(state, arms)
    if state.blank_scores:
        counts["blank_scores"] = state.blank_scores
    given = {**terms.as_options(), "groups": None if arms[0].group is None else arms}
    given["units"] = None if terms.units is None else arms  # any data is written as its name
    call = option_table.python_call("Study", ["y_score"], given | {"budget": terms.budget})
    if not terms.seed:  # which is the default elsewhere, but not here
        call = f"{call.removesuffix(')')}, seed=0)"
    costs = (
        _cost_of_missing_labels(state, task, *each)
        for each in zip(arms, specs, allowed, strict=True)
    )
    notes = (*cert.notes, *filter(None, costs))
    cert = amended(
        cert, counts=counts, model=terms.model, fingerprint=state.pool, call=call, notes=notes
    )
    if len(set(state.words) - set(state.negative_words)) > 1 and not counts["positives"]:
        reason = (
            f"No label is {show(terms.pos_label)}, so all counted as negative. The labels are "
            f"{listing(state.words)}. If one of those means positive, begin again with that as the "
            f"positive label and seed={terms.seed} (--seed {terms.seed}), which asks for the same "
            "first rows."
        )
        return assemble.revoke(cert, Refusal("missing_class", reason))
    return cert


def progress(state: StudyState) -> str:
    used = sum(label is not None for label in state.labels.values())
    when = f"round {len(state.rounds)} of at most {rounds.MAX_ROUNDS}"
    if all(goal.monotone for goal in task_and_spec(state.terms)[1].goals):
        when = "the only round"
    lines = [f"Labels used: {used:,} of {state.terms.budget:,}, in {when}."]
    cert = certificate(state)
    if cert.rule.usable:
        rule = " ".join(certificate_text.describe_rule(cert))
        if cert.rule.lists_parts:
            rule += f" {dict(cert.thresholds)}"
        status = certificate_text.status(cert)
        lines.append(f"{status} so far, and more labels can only improve on it. {rule}")
    elif any(row in state.labels for arm in state.arms for row in arm.rows):
        lines.append("Nothing is certified so far.")
    elif all(arm.scouts and arm.drawn is None for arm in state.arms):
        lines.append("Nothing can be certified yet: the first labels are used to plan the test.")
    return printable("\n".join(map(fill, lines)))


def _certified_thresholds(state: StudyState, arm: Arm, spec: ScoreSpec) -> Floats:
    """Return the certified thresholds, on the scale where higher is positive."""
    (goal,), scores = spec.goals, rounds.ranked_scores(arm)
    if not len(scores):
        return np.zeros(0)
    if goal.monotone:
        positive, negative = (
            np.array([state.labels.get(r) is label for r in arm.rows]) for label in (True, False)
        )
        passed = chosen_rows.monotone_ranks(positive, negative, goal, spec.budget.level)
        passed &= chosen_rows.ends_of_ties(scores, is_whole=True)
    else:
        passed = rounds.certified_ranks(arm, rounds.known_hits(state, arm.rows, goal), goal)
    beyond = [*scores[1:].tolist(), -np.inf]
    gaps = [(beyond[k], scores[k].item()) for k in np.flatnonzero(passed & (scores > -np.inf))]
    if goal.shape is Shape.BOTTOM:
        # These scores are negated: the rows up to a rank are those that are left unflagged.
        gaps = [(-high, -low) for low, high in gaps]
    return np.array([short_decimal(low, high) for low, high in gaps])


def _best(thresholds: Floats, goal: Goal) -> float | None:
    if not len(thresholds):
        return None
    return float(
        thresholds.min() if goal.shape in (Shape.TOP, Shape.SAFE_HIGH) else thresholds.max()
    )


def _ordered_pair(lows: Floats, highs: Floats) -> list[float | None]:
    """Return the closest certified pair that is in order, or else only a threshold to accept."""
    lows, in_order = np.sort(lows), highs[highs >= lows.min()]
    if not len(in_order):
        return [None, float(highs.min())]
    below = lows[lows.searchsorted(in_order, side="right") - 1]
    best = (in_order - below).argmin()
    return [float(below[best]), float(in_order[best])]


def _counts(state: StudyState, arms: Sequence[Arm]) -> dict[str, int]:
    pilot_rows = {row for arm in arms for row in arm.scouts}
    labels = [state.labels.get(row) for row in pilot_rows.union(*(arm.rows for arm in arms))]
    rows = sum(label is not None for label in labels)
    return {
        "rows": rows,
        **({} if state.terms.units is None else {"units": rows}),
        "positives": labels.count(True),
        "set_aside": sum(state.labels.get(row) is not None for row in pilot_rows),
        "unlabelled": len({row for arm in arms for row in _unlabelled(state, arm)}),
        "pool": state.pool_rows,
    }


def _unlabelled(state: StudyState, arm: Arm) -> set[int]:
    """Return the test rows that were asked for and have no label."""
    return {row for row in state.asked.intersection(arm.rows) if state.labels.get(row) is None}


def _cost_of_missing_labels(
    state: StudyState, task: ScoreTask, arm: Arm, spec: ScoreSpec, allowed: Floats
) -> str | None:
    """Say which rows counted against the rule, and what the result would be without them."""
    if not (unlabelled := _unlabelled(state, arm)):
        return None
    (goal,), unsure = spec.goals, len(unlabelled & state.labels.keys())
    kinds = {"marked ?": unsure, "left blank": len(unlabelled) - unsure}
    which = " and ".join(f"{count(rows, 'row')} {kind}" for kind, rows in kinds.items() if rows)
    where = "" if arm.group is None else f" in the group {show(arm.group)}"
    text = f"For {goal.in_words}{where}, {which} counted as misses wherever they could be."
    kept = [row not in unlabelled for row in arm.rows]
    rest = replace(
        arm, rows=list(compress(arm.rows, kept)), scores=list(compress(arm.scores, kept))
    )
    chosen, hoped = _best(allowed, goal), _best(_certified_thresholds(state, rest, spec), goal)
    if hoped is None or hoped == chosen:
        return text
    verb = task.threshold_rule(hoped, Tallies({})).verb
    without = f"about {_share_flagged(arm, goal, hoped):.1%} of rows would be {verb}"
    if chosen is None:
        without = f"the test would pass, and {without}"
    else:
        without += f", not {_share_flagged(arm, goal, chosen):.1%}"
    return (
        f"{text} Without them, {without}. You may still label them: give the labels to tell, or "
        "name their sheet with --labels."
    )


def _share_flagged(arm: Arm, goal: Goal, threshold: float) -> float:
    """Estimate it from the test rows: a random sample, of which those at one end are listed."""
    scores = oriented(rounds.ranked_scores(arm), goal.shape is Shape.BOTTOM)
    drawn = len(scores) if goal.monotone else arm.drawn or 1
    if goal.shape is Shape.BOTTOM:
        return float(1 - np.count_nonzero(scores < threshold) / drawn)
    return float(np.count_nonzero(scores >= threshold) / drawn)


def _explain(
    task: ScoreTask,
    state: StudyState,
    arm: Arm,
    spec: ScoreSpec,
    allowed: Floats,
    chosen: float | None,
) -> tuple[Result, Finding]:
    (goal,), is_from_below = spec.goals, spec.goals[0].shape is Shape.BOTTOM
    known = np.array([state.labels.get(row) is not None for row in arm.rows], dtype=bool)
    labels = np.array([state.labels.get(row) is True for row in arm.rows], dtype=bool)
    scores = oriented(rounds.ranked_scores(arm), is_from_below)
    method = (order_statistics if goal.monotone else rank_walk).METHOD.name
    result = Result(method=method, candidates=allowed, certified=allowed == allowed, chosen=chosen)
    curve = cause = reason = None
    estimates = {}
    if known.any():
        sample = spec.sample(tally_rows(labels[known], scores[known]).exact_everywhere())
        at_cuts = _equivalent_cuts(sample.bins, allowed)
        result = replace(result, candidates=sample.bins.low, certified=at_cuts)
        curve = threshold_curve(spec, sample, result, None)
    if chosen is None:
        cause, reason = _refusal(state, arm, spec, has_some=bool(len(allowed)))
        reason = f"{reason} {cost_of_another(spec.budget)}"
    else:
        estimates[goal.requirement.metric] = goal.metric.value(sample.bins.table_at(chosen))
        estimates[task.threshold_rule(chosen, Tallies({})).verb] = _share_flagged(arm, goal, chosen)
    low, high = sorted(oriented(end, spec.lower_is_positive) for end in state.score_range)
    return result, Finding(
        rule=task.threshold_rule(chosen, Tallies({})),
        method=method,
        cause=cause,
        reason=reason,
        counts=_counts(state, [arm]),
        score_range=(low, high),
        fingerprint=state.pool,
        estimates=estimates,
        curve=curve,
    )


def _equivalent_cuts(bins: Bins, thresholds: Floats) -> Bools:
    """Return the cuts that flag the same labelled rows as one of these thresholds."""
    return np.isin(
        np.arange(len(bins.low)), np.searchsorted(-bins.low, -thresholds, side="right") - 1
    )


def _refusal(state: StudyState, arm: Arm, spec: ScoreSpec, *, has_some: bool) -> Refusal:
    (goal,) = spec.goals
    told = [row for row in arm.rows if state.labels.get(row) is not None]
    if has_some:
        return Refusal(
            "conflict",
            "Every threshold certified for rejecting lies beyond those for accepting.",
        )
    if arm.drawn is None or state.missing or not told:
        return Refusal("too_few_rows", "There are too few labels to test any threshold.")
    if goal.monotone:
        return Refusal(
            "too_few_rows",
            "This random sample is too small to show it. It takes a new study with a larger "
            "budget.",
        )
    hits = int(rounds.known_hits(state, told, goal).sum())
    seen = (
        f"Among the {count(len(told), 'test row')} with the most promising scores, "
        f"{goal.requirement.metric} is {goal.value_at(1 - hits / len(told)):.1%} (an estimate)."
    )
    if binomial.passes(hits, len(told), 1 - goal.alpha, spec.budget.level):
        return Refusal(
            "weak_thresholds",
            f"{seen} Check which way the scores point, improve the model or ask for less.",
        )
    return Refusal("too_few_rows", f"{seen} That is too near the target for this budget.")
