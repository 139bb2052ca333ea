"""Choosing which rows of a pool to label."""

import copy
import os
import warnings
from collections.abc import Callable, Iterable, Iterator
from typing import Any

import numpy as np

from guardband._certificate import envelope
from guardband._certificate.migrations import upgrade
from guardband._core import options as option_table
from guardband._core import validate
from guardband._core.arrays import as_column, as_scores, same_length
from guardband._core.atomic import write_text
from guardband._core.errors import InputError, count, show
from guardband._core.labels import (
    as_groups,
    is_missing,
    is_undecided,
    label_key,
    plain,
    positives_in_batch,
)
from guardband._core.options import OPTIONS, Options
from guardband._core.requirements import (
    POSITIVES,
    Require,
    Shape,
    listed,
    parsed,
)
from guardband._core.types import Ints
from guardband._pipeline.certificate import Certificate
from guardband._stats import binomial
from guardband._workflows.study import result as study_result
from guardband._workflows.study import rounds
from guardband._workflows.study.pool import Pool
from guardband._workflows.study.state import Arm, StudyState, StudyTerms

_MOST_WORDS = 12
_RARE = 0.02  # the prevalence to warn of, where the scores do not tell it


class Study:
    """Chooses which rows of an unlabelled pool to label, and certifies a threshold from them.

    For precision, NPV and accuracy among accepted answers it labels only the rows that bear on the
    promise, which keeps far more than a random sample of the same size. For recall and the like it
    takes a plain random sample. It needs at most five rounds, asks for no row twice, and stays
    within the budget. The promise is as for `certify`, if the pool's rows are independent draws
    like those that the rule will meet. It holds however early you stop.

    Parameters
    ----------
    y_score
        One score for each row of the pool.
    require
        One requirement. ``accuracy`` or ``error`` is among accepted answers, and the labels then
        say whether each answer is right. Two requirements are as for `certify_triage`.
    budget
        The most labels to ask for.
    groups
        Each row's group. Each gets a threshold, and an equal share of the budget.
    confidence, pos_label, lower_is_positive, attempts, seed, model
        As for `certify`.

    References
    ----------
    "A study" in docs/mathematics.md.

    Examples
    --------
    >>> import numpy as np
    >>> rng = np.random.default_rng(0)
    >>> truth = rng.random(50_000) < 0.02
    >>> study = Study(rng.normal(size=50_000) + 4 * truth, "precision >= 0.9", budget=300)
    >>> while len(rows := study.ask()):
    ...     study.tell(rows, truth[rows])
    >>> study.certificate().certified
    True
    """

    __module__ = "guardband"

    def __init__(
        self,
        y_score: Any,
        require: Require,
        *,
        budget: int,
        confidence: float = 0.9,
        groups: Any = None,
        pos_label: Any = None,
        lower_is_positive: bool = False,
        attempts: int = 1,
        seed: int = 0,
        model: str | None = None,
    ) -> None:
        given = {name: value for name, value in locals().items() if name in OPTIONS}
        terms = checked_terms(given)
        self._pool = _pool_of(y_score, groups)
        self._state = start_study(terms, self._pool)

    @property
    def labels(self) -> dict[int, bool | None]:
        """Whether each row told so far is positive, or None if nobody could label it."""
        return dict(self._state.labels)

    def ask(self) -> Ints:
        """The rows to label now.

        Returns
        -------
        array
            Positions in the pool: those of this round that are still to be told, or else the next
            round's. It is empty once more labels cannot help.
        """
        if not self._state.missing:
            state = copy.deepcopy(self._state)  # so that an interrupt leaves no plan half made
            if rows := rounds.next_rows(state, self._pool, study_result.arm_specs(state)):
                state.rounds.append(rows)
            self._state = state
        return np.array(self._state.missing, dtype=np.intp)

    def tell(self, rows: Any, labels: Any) -> None:
        """Record labels for any of the rows asked for. On an error, none is recorded.

        None, NaN or "?" means that nobody could label the row, which then counts against the rule.
        """
        positions = as_column(rows, "rows")
        given = as_column(labels, "labels")
        if not len(positions) and not len(given):
            return
        same_length(rows=positions, labels=given)
        if positions.dtype.kind not in "iu":
            raise InputError("rows must be positions in the pool, as ask gave them.")
        pos_label, told = self._state.terms.pos_label, given.tolist()
        known = [not is_missing(each) and not is_undecided(each, pos_label) for each in told]
        meanings = np.full(len(given), None, dtype=object)
        words = [each for each, is_known in zip(told, known, strict=True) if is_known]
        if words:
            meanings[known] = positives_in_batch(words, pos_label, "labels").tolist()
        pairs = zip(positions.tolist(), meanings.tolist(), strict=True)
        record(self._state, pairs, words, "Row {}".format)

    def run(
        self, labels_of: Callable[[Ints], Any], *, save_to: str | os.PathLike[str] | None = None
    ) -> Certificate:
        """Ask a function, such as a call to a large model, for each round's labels.

        If it raises, the labels so far are kept, and `run` goes on from there when it is called
        again. A function that yields its labels one by one loses none even within a round. With
        ``save_to``, the study is saved whenever it stops.

        Returns
        -------
        Certificate
        """
        try:
            while len(rows := self.ask()):
                self._save_if(save_to)
                labels = labels_of(rows.copy())
                if isinstance(labels, Iterator):
                    self._tell_as_they_come(rows, labels, save_to)
                else:
                    self._tell_or_hand_back(rows, labels)
        finally:
            self._save_if(save_to)
        return self.certificate()

    def certificate(self) -> Certificate:
        """What the labels so far show. A row that has none counts against the rule.

        Returns
        -------
        Certificate
            Whose ``counts`` has the labels used, as ``"rows"``.
        """
        return study_result.certificate(self._state)

    def save(self, path: str | os.PathLike[str]) -> None:
        """Write the plan and every label, atomically."""
        write_text(path, as_json(self._state))

    @classmethod
    def load(cls, path: str | os.PathLike[str], y_score: Any, *, groups: Any = None) -> "Study":
        """Resume a saved study, given the same pool."""
        pool = _pool_of(y_score, groups)
        return resumed(read_state(path), pool, str(path))

    def __str__(self) -> str:
        return study_result.progress(self._state)

    def _save_if(self, path: str | os.PathLike[str] | None) -> None:
        if path is not None:
            self.save(path)

    def _tell_or_hand_back(self, rows: Ints, labels: Any) -> None:
        try:
            self.tell(rows, labels)
        except InputError as error:
            failure = InputError(
                f"{error} What the function returned is kept as this error's .labels."
            )
            failure.labels = labels  # type: ignore[attr-defined]
            raise failure from None

    def _tell_as_they_come(self, rows: Ints, labels: Iterator[Any], path: Any) -> None:
        for row, label in zip(rows, labels, strict=False):
            self._tell_or_hand_back(np.array([row]), [label])
            self._save_if(path)
        if self._state.missing:
            raise InputError(
                f"The function left {count(len(self._state.missing), 'row')} without a label."
            )


def checked_terms(given: Options) -> StudyTerms:
    options = option_table.checked(given)
    asked = list(map(parsed, listed(options["require"])))
    is_about_answers = len(asked) == 1 and asked[0].metric in ("accuracy", "error")
    task = "selective" if is_about_answers else "binary" if len(asked) < 2 else "triage"
    terms = StudyTerms(
        task=task,  # type: ignore[arg-type]
        requirements=tuple(asked),
        budget=validate.whole(options["budget"], "budget", least=1, most=10**6),
        confidence=float(validate.share(options["confidence"] or 0.9, "confidence")),
        attempts=options["attempts"],
        pos_label=None if options["pos_label"] is None else plain(options["pos_label"]),
        lower_is_positive=options["lower_is_positive"],
        seed=options["seed"],
        model=options["model"],
    )
    for goal in study_result.task_and_spec(terms)[1].goals:
        if goal.shape is Shape.OTHER or goal.requirement.metric == "reviewed":
            raise InputError(
                f"A study cannot choose rows for {goal.in_words}, which counts rows on both sides "
                "of a threshold. Label a plain random sample, and certify on that."
            )
    return terms


def start_study(terms: StudyTerms, pool: Pool) -> StudyState:
    summary, sides = pool.summary, range(len(terms.requirements))
    arms, left = [], terms.budget
    smallest_first = sorted(
        ((size, side, name) for name, size in summary.sizes.items() for side in sides),
        key=lambda arm: arm[0],
    )
    for index, (size, side, name) in enumerate(smallest_first):
        arms.append(
            Arm(
                group=name,
                requirement=side,
                budget=min(size, left // (len(smallest_first) - index)),
            )
        )
        left -= arms[-1].budget
    state = StudyState(
        terms=terms,
        pool=summary.fingerprint,
        pool_rows=sum(summary.sizes.values()),
        blank_scores=summary.rows - sum(summary.sizes.values()),
        score_range=summary.score_range,
        arms=arms,
    )
    _check_budget(state, summary.mean)
    return state


def resumed(state: StudyState, pool: Pool, name: str) -> Study:
    if pool.summary.fingerprint != state.pool:
        raise InputError(
            f"The pool has changed since {name} began: its scores, groups or order differ. The "
            "rows that were drawn are positions in it, so put the original back. No label was lost."
        )
    study = Study.__new__(Study)
    study._pool, study._state = pool, state
    return study


def state_of(study: Study) -> StudyState:
    return study._state


def record(
    state: StudyState,
    labels: Iterable[tuple[int, bool | None]],
    words: Iterable[Any],
    name_of: Callable[[int], str],
) -> int:
    """Add these labels, or on an error none of them. Returns how many were new.

    ``words`` are the labels as they were written.
    """
    asked, merged = state.asked, dict(state.labels)
    for row, label in labels:
        if row not in asked:
            raise InputError(f"{name_of(row)} was not asked for, so it cannot count. Leave it out.")
        if label is not None and merged.get(row) not in (None, label):
            was, now = ("positive", "negative") if merged[row] else ("negative", "positive")
            raise InputError(
                f"{name_of(row)} was labelled {was}, and now {now}. Keep the first label: changing "
                "labels after seeing their effect voids the promise."
            )
        if merged.get(row) is None:
            merged[row] = label
    new, state.labels = len(merged) - len(state.labels), merged
    if state.terms.pos_label is not None:
        state.words = list(dict.fromkeys([*state.words, *map(label_key, words)]))[:_MOST_WORDS]
    return new


def as_json(state: StudyState) -> str:
    return envelope.seal("study", envelope.to_values(state))


def read_state(path: str | os.PathLike[str]) -> StudyState:
    return envelope.from_values(upgrade.read_file(path, "study"), StudyState, str(path))


def _pool_of(y_score: Any, groups: Any) -> Pool:
    scores = np.array(as_scores(y_score))  # a copy, as the caller's may change
    same_length(y_score=scores)
    if groups is None:
        return Pool.from_arrays(scores, np.zeros(len(scores), dtype=np.int8), [None])
    names, codes = as_groups(groups)
    same_length(y_score=scores, groups=codes)
    return Pool.from_arrays(scores, codes, names)


def _check_budget(state: StudyState, mean_score: float) -> None:
    """Warn before any label is paid for, if they are unlikely to be enough."""
    specs = study_result.arm_specs(state)
    low, high = state.score_range
    are_chances = low >= 0 and high <= 1 and not state.terms.lower_is_positive
    for arm in state.arms:
        (goal,) = specs[arm.requirement].goals
        level = specs[arm.requirement].budget.level
        needed, share = binomial.rows_needed(0, goal.alpha, level), 1.0
        what, why = "labels", ""
        if goal.counted == POSITIVES:
            share, what = mean_score if are_chances else _RARE, "positives"
            why = " A missed positive may have any score, so the rows are a plain random sample. "
            if are_chances:
                why += f"The scores suggest that about {share:.2%} of them are positive."
            else:
                least = min(needed / max(arm.budget, 1), 1)
                why += f"It will do only if over {least:.1%} of them are positive."
        if arm.budget * share < 1.3 * needed:
            where = "" if arm.group is None else f" for the group {show(arm.group)}"
            warnings.warn(
                f"{count(arm.budget, 'label')}{where} are unlikely to be enough: {goal.in_words} "
                f"needs {needed:,} {what} even with no error.{why}",
                stacklevel=4,
            )
            return
