"""One threshold on one score a row, or one for each group."""

from typing import Any

from guardband._core.requirements import Require
from guardband._pipeline.certificate import Certificate
from guardband._pipeline.run import certify_call
from guardband._tasks.binary.task import BinaryTask

TASK = BinaryTask()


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
    sampled: Any = None,
    lowest_rate: float | None = None,
    prevalence: Any = None,
    weights: Any = None,
    units: Any = None,
    cap: float | None = None,
    counts: Any = None,
    unused: Any = None,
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
        Or a list of each for every unit, such as a question's passages: see docs/tasks.md.
    require
        Text such as ``"precision >= 0.9"``, a `Requirement`, or a list that must hold together.
        About whole units: ``"hit_rate >= 0.9"``, ``"clean_rate >= 0.9"``, ``"fp_per_unit <= 1"``
        or ``"recall >= 0.8 in 90% of units"``.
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
        ``weights``, ``units`` and ``counts`` then name.
    sampled, lowest_rate, prevalence, weights, units, cap
        For rows that are no plain random sample, or do not count alike. ``sampled`` gives the rates
        at which rows were kept, as in ``"100% of score >= 0.5, 5% of the rest"``; a row with no
        label was not. Or it gives each row's own chance, with the ``lowest_rate`` that any could
        have. ``prevalence`` is the population's, for fixed numbers of cases and controls.
        ``weights`` gives each row's amount, and ``units`` its customer, patient or document. Either
        needs ``cap``, the most that one row or unit counts for, unless every requirement is
        on a share of units. See docs/labels.md.
    counts
        How many identical, independent rows each row stands for, as after a ``GROUP BY``.
    unused
        Columns of ``data`` that say nothing about the sampling, though their names suggest it.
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
    return certify_call(TASK, locals())
