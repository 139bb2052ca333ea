"""One threshold on one score a row, or one for each group."""

from collections.abc import Sequence
from dataclasses import replace
from typing import Any

from guardband._base import options
from guardband._base.errors import InputError
from guardband._base.labels import name_key
from guardband._certificate.rules import (
    Abstention,
    AbstentionByGroup,
    ByGroup,
    Rule,
    ScoreRule,
    Shared,
    Threshold,
)
from guardband._certificate.summary import failed_parts
from guardband._certificate.vocabulary import VOCABULARIES
from guardband._data.bins import Counted
from guardband._data.design import Design, RandomRows, Weighted
from guardband._data.requirements import Require, cost_of, goals_of, objective_of
from guardband._explain.counts import CURVES_OF_MANY, MOST_CURVES
from guardband._explain.tries import cost_of_another
from guardband._result import Certificate, whole_of, withheld
from guardband._routes import choice
from guardband._routes.learn_then_test import Grid
from guardband._routes.question import Question
from guardband._stats.seeding import digest
from guardband._tasks import arguments
from guardband._tasks.declared import Declared
from guardband._tasks.writeup import Writeup, announced
from guardband.tables import Table
from guardband.tables._ratio import METRICS

_ONLY_ALONE = "It passes alone, but no threshold was shown to suit every group."
_NONE_FOR_ALL = (
    "Each group passes alone, but no one threshold was shown to suit them all. Label more rows, or "
    "leave out shared to give each its own."
)


def certify(
    y_true: Any,
    y_score: Any,
    require: Require,
    *,
    confidence: float = 0.9,
    maximize: str | None = None,
    pos_label: Any = None,
    thresholds: Any = None,
    fwer: str | None = None,
    starts: Any = None,
    bound: str | None = None,
    groups: Any = None,
    shared: bool = False,
    data: Any = None,
    sampled: str | None = None,
    prevalence: Any = None,
    weights: Any = None,
    units: Any = None,
    cap: float | None = None,
    costs: Any = None,
    lower_is_positive: bool = False,
    attempts: int = 1,
    seed: int = 0,
    model: str | None = None,
) -> Certificate:
    """Find a threshold that meets the requirements on new data, or say why none can be shown to.

    If the rows are independent draws from the population that the rule will meet, then with
    probability at least ``confidence`` no threshold is returned that misses a requirement there.

    Parameters
    ----------
    y_true, y_score
        One label and one score a row. Scores are any numbers, higher meaning more positive, or
        the two columns of ``predict_proba``. A score of −inf is never flagged, and +inf always.
    require
        Text such as ``"precision >= 0.9"``, a `Requirement`, or a list that must hold together.
    maximize
        The metric to choose by among certified thresholds. By default, the one that the first
        requirement trades against.
    pos_label
        The positive label, where that is not plain. All others are negative.
    thresholds, fwer, starts, bound
        Test only these thresholds, fixed beforehand, by Learn Then Test (Angelopoulos et al.,
        2021). ``fwer`` is ``"holm"`` (the default), ``"bonferroni"`` or ``"fixed_sequence"``, which
        goes in the order given from ``starts``: a number of them, or their positions. ``bound`` is
        ``"binomial"`` (the default) or ``"hoeffding_bentkus"``.
    groups, shared
        Each row's group. The promise holds in all at once. Each gets its own threshold, unless one
        is to be ``shared``.
    data
        A frame, perhaps lazy or distributed, whose columns ``y_true``, ``y_score``, ``groups``,
        ``weights`` and ``units`` then name.
    sampled, prevalence, weights, units, cap
        For rows that are no plain random sample, or do not count alike. ``sampled`` gives the rates
        at which rows were kept, as in ``"100% of score >= 0.5, 5% of the rest"``; a row with no
        label was not. ``prevalence`` is the population's, for fixed numbers of cases and controls.
        ``weights`` gives each row's amount, and ``units`` its customer, patient or document. Either
        needs ``cap``, the most that one row or unit counts for. See docs/labels.md.
    costs
        Such as ``{"miss": 50, "false_alarm": 1}``. The cheapest certified threshold is then chosen,
        and a requirement such as ``"cost <= 0.4"`` caps the mean cost of a row.
    lower_is_positive
        For distances, credit scores and the like. The rule is then ``score <= threshold``.
    attempts
        How many tries you may make, with more rows or other settings, counting the first. Each
        gets an equal share of 1 − ``confidence``, so the promise holds whichever of them passes.
    seed
        With the counts, it fixes every random draw. The guarantee averages over those draws.
    model
        A name to record.

    Returns
    -------
    Certificate
        With the rule ``score >= threshold`` if ``certified``, and otherwise with the ``reason``.

    References
    ----------
    Angelopoulos, Bates, Candès, Jordan and Lei (2021), "Learn then Test", arXiv:2110.01052.
    Without ``thresholds``, the arguments are in docs/mathematics.md.

    Examples
    --------
    >>> cert = certify([1] * 100 + [0] * 100, [0.8] * 100 + [0.2] * 100, "precision >= 0.9")
    >>> cert.threshold, cert.predict([0.1, 0.7]).tolist()
    (0.5, [False, True])
    """
    lower = options.flag(lower_is_positive, "lower_is_positive")
    grid = grid_of(thresholds, fwer, starts, bound, lower_is_positive=lower)
    declared = Declared(
        sampled=sampled, prevalence=prevalence, weights=weights, units=units, cap=cap
    )
    question = question_of(
        require, confidence, maximize, seed, attempts, grid, declared.design(), costs, lower
    )
    name = options.model_name(model)
    counted = arguments.counted(
        y_true, y_score, pos_label, groups, data, declared, lower_is_positive=lower
    )
    return announced(answer(question, counted, name, shared=options.flag(shared, "shared")))


def grid_of(
    thresholds: Any, fwer: str | None, starts: Any, bound: str | None, *, lower_is_positive: bool
) -> Grid | None:
    if thresholds is None:
        options.unused("without thresholds", fwer=fwer, starts=starts, bound=bound)
        return None
    values = arguments.thresholds_of(thresholds, lower_is_positive=lower_is_positive)
    # On losses of 0 or 1, the Dirichlet test is the exact binomial one.
    bound = "binomial" if bound in (None, "dirichlet") else bound
    bound = options.one_of(bound, "bound", ("binomial", "hoeffding_bentkus"))
    return Grid(values, arguments.procedure_of(fwer, starts, len(values)), bound)


def question_of(
    require: Require,
    confidence: float,
    maximize: str | None,
    seed: int,
    attempts: int,
    grid: Grid | None = None,
    design: Design | None = None,
    costs: Any = None,
    lower_is_positive: bool = False,
) -> Question:
    cost = cost_of(costs)
    budget = choice.Budget.of(confidence, attempts)
    goals = goals_of(require, METRICS, cost)
    design = design or RandomRows()
    if isinstance(design, Weighted) and design.units is not None:
        goals = tuple(goal.for_units() for goal in goals)
    objective = objective_of(maximize, goals[0], METRICS, cost)
    seed = options.whole(seed, "seed")
    if cost is not None and "cost" not in (objective.name, *(g.requirement.metric for g in goals)):
        options.unused("unless the cost is required or chosen by", costs=costs)
    if (
        grid is not None
        and grid.bound != "binomial"
        and (isinstance(design, Weighted) or any(g.metric is cost for g in goals))
    ):
        raise InputError("Weighted rows and costs take only the Dirichlet test. Leave bound out.")
    return Question(goals, budget, objective, seed, grid, design, lower_is_positive)


def writeup_of(question: Question, counted: Counted) -> Writeup:
    rule = Threshold(
        score_column=counted.score_column,
        lower_is_positive=question.lower_is_positive,
        blank_is_negative=counted.blank_is_negative,
    )
    settings = dict(counted.settings)
    for cost in (
        question.objective.shown,
        *(g.metric for g in question.goals if g.requirement.metric == "cost"),
    ):
        if cost is not None:
            settings["cost_of_miss"] = round(cost.value((0, 0, 1, 0)) or 0, 12)
            settings["cost_of_false_alarm"] = round(cost.value((0, 1, 0, 0)) or 0, 12)
    return Writeup(rule, settings, counted.half_type)


def answer(
    question: Question, counted: Counted, model: str | None, *, shared: bool = False
) -> Certificate:
    make = _one_for_all if shared else answered
    return make(question, counted, writeup_of(question, counted), model=model, notes=counted.notes)


def answered(question: Question, counted: Counted, writeup: Writeup, **fields: Any) -> Certificate:
    if None in counted.tallies:
        return writeup.answer(question.for_group(None), counted.tallies[None](), **fields)
    # Given which rows are in which group, each group is an independent sample of its own.
    size = len(counted.tallies)
    each = replace(question, budget=question.budget.for_one_of(size))
    drawn = set(
        sorted(counted.tallies, key=name_key)[: size if size <= MOST_CURVES else CURVES_OF_MANY]
    )
    parts = [
        writeup.answer(each.for_group(name), tally(), name=name, with_curve=name in drawn)
        for name, tally in counted.tallies.items()
    ]
    return of_groups(parts, question, **fields)


def _one_for_all(
    question: Question, counted: Counted, writeup: Writeup, **fields: Any
) -> Certificate:
    from guardband._routes import shared

    if None in counted.tallies:
        raise InputError("shared asks for one threshold that suits every group. Give the groups.")
    names = sorted(counted.tallies, key=name_key)
    questions = [question.for_group(name) for name in names]
    tallies = [writeup.oriented(counted.tallies[name]()) for name in names]
    results = shared.test(questions, tallies, units_span_groups=counted.units_span_groups)
    is_certified = results[0].chosen is not None
    if not is_certified:  # each is written up alone, to learn which stand in the way
        results = [asked.test(tally) for asked, tally in zip(questions, tallies, strict=True)]
    parts = [
        writeup.of_counts(asked, result, name=name, with_curve=index < CURVES_OF_MANY)
        for index, (name, asked, result) in enumerate(zip(names, questions, results, strict=True))
    ]
    failed = [part for part in parts if not part.certified]
    if not is_certified:
        parts = [withheld(p, "conflict", _ONLY_ALONE) if p.certified else p for p in parts]
    threshold = parts[0].threshold
    rule = Shared(
        threshold=threshold,
        names=tuple(name for name in names if name is not None),
        score_column=counted.score_column,
        lower_is_positive=question.lower_is_positive,
        blank_is_negative=counted.blank_is_negative,
    )
    cert = of_groups(parts, question, rule, threshold=threshold, **fields)
    if is_certified:
        return cert
    if failed:
        reason = failed_parts(failed, "group", "Every group must pass, and that fails for")
        return replace(cert, cause=failed[0].cause, reason=reason)
    return replace(cert, reason=f"{_NONE_FOR_ALL} {cost_of_another(question.budget)}")


def of_groups(
    parts: Sequence[Certificate], question: Question, rule: Rule | None = None, **fields: Any
) -> Certificate:
    """From a certificate for each group. With no ``rule``, each keeps its own threshold."""
    size, each = len(parts), parts[0].rule
    if rule is None:
        parts = sorted(parts, key=lambda part: name_key(part.name))
    assert isinstance(each, ScoreRule)
    tables = [part.table for part in parts if part.table is not None]
    table = None
    # Groups that were sampled to sizes of their own, or that may share units, do not add up.
    if len(tables) == size and not any(
        getattr(question.design, n, None) for n in ("prevalence", "units")
    ):
        table = Table(*map(sum, zip(*tables, strict=True)))
    metrics = {
        **VOCABULARIES[parts[0].task].metrics,
        **{g.requirement.metric: g.metric for g in question.goals},
    }
    common: dict[str, Any] = {
        "names": tuple(part.name for part in parts if part.name is not None),
        "thresholds": tuple(part.threshold for part in parts),
        "lower_is_positive": each.lower_is_positive,
        "blank_is_negative": each.blank_is_negative,
    }
    if rule is None and isinstance(each, Abstention):
        rule = AbstentionByGroup(classes=each.classes, **common)
    rule = rule or ByGroup(score_column=getattr(each, "score_column", 1), **common)
    return whole_of(
        parts,
        rule,
        design=question.design,
        task=parts[0].task,
        requirements=parts[0].requirements,
        confidence=question.budget.confidence,
        settings=parts[0].settings,
        counts={key: sum(part.counts[key] for part in parts) for key in parts[0].counts},
        fingerprint=digest(*(f"{part.name}:{part.fingerprint}" for part in parts)),
        table=table,
        estimates={
            name: metrics[name].value(tuple(table))
            for name in parts[0].estimates
            if name in metrics
        }
        if table
        else {},
        **fields,
    )
