"""One threshold on one score a row, or one for each group."""

from dataclasses import replace
from typing import Any

from guardband._base import options
from guardband._base.labels import name_key
from guardband._certificate.rules import ByGroup, Threshold
from guardband._data.bins import Counted
from guardband._data.design import RandomRows
from guardband._data.requirements import Require, goals_of, objective_of
from guardband._explain.counts import CURVES_OF_MANY, MOST_CURVES
from guardband._result import Certificate, whole_of
from guardband._routes import choice
from guardband._routes.learn_then_test import Grid
from guardband._routes.question import Question
from guardband._stats.seeding import digest
from guardband._tasks import arguments
from guardband._tasks.writeup import Writeup, announced
from guardband.tables import Table
from guardband.tables._ratio import METRICS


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
    data: Any = None,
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
    groups
        Each row's group. Each gets its own threshold, and the promise holds in all at once.
    data
        A frame, perhaps lazy or distributed, whose columns ``y_true``, ``y_score`` and ``groups``
        then name.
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
    question = question_of(require, confidence, maximize, seed, attempts, grid)
    name = options.model_name(model)
    counted = arguments.counted(y_true, y_score, pos_label, groups, data)
    return announced(answer(question, counted, name, lower_is_positive=lower))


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
) -> Question:
    goals, budget = goals_of(require), choice.Budget.of(confidence, attempts)
    objective = objective_of(maximize, goals[0], METRICS)
    return Question(goals, budget, objective, options.whole(seed, "seed"), grid)


def writeup_of(counted: Counted, *, lower_is_positive: bool) -> Writeup:
    rule = Threshold(score_column=counted.score_column, lower_is_positive=lower_is_positive)
    return Writeup(rule, counted.settings, counted.half_type)


def answer(
    question: Question, counted: Counted, model: str | None, *, lower_is_positive: bool
) -> Certificate:
    fields: dict[str, Any] = {"model": model, "notes": counted.notes}
    writeup = writeup_of(counted, lower_is_positive=lower_is_positive)
    if None in counted.tallies:
        return writeup.answer(question, counted.tallies[None](), **fields)
    # Given which rows are in which group, each group is an independent sample of its own.
    size = len(counted.tallies)
    each = replace(question, budget=question.budget.for_one_of(size))
    drawn = set(
        sorted(counted.tallies, key=name_key)[: size if size <= MOST_CURVES else CURVES_OF_MANY]
    )
    parts = [
        writeup.answer(each, tally(), name=name, with_curve=name in drawn)
        for name, tally in counted.tallies.items()
    ]
    # Sorted only now: in the order given, groups that share a pass over the data are neighbours.
    parts.sort(key=lambda part: name_key(part.name))
    tables = [part.table for part in parts if part.table is not None]
    table = Table(*map(sum, zip(*tables, strict=True))) if len(tables) == size else None
    rule = ByGroup(
        names=tuple(part.name for part in parts if part.name is not None),
        thresholds=tuple(part.threshold for part in parts),
        score_column=counted.score_column,
        lower_is_positive=lower_is_positive,
    )
    return whole_of(
        parts,
        rule,
        design=RandomRows(),
        task="binary",
        requirements=parts[0].requirements,
        confidence=question.budget.confidence,
        settings=parts[0].settings,
        counts={key: sum(part.counts[key] for part in parts) for key in parts[0].counts},
        fingerprint=digest(*(f"{part.name}:{part.fingerprint}" for part in parts)),
        table=table,
        estimates={name: table.metric(name) for name in parts[0].estimates} if table else {},
        **fields,
    )
