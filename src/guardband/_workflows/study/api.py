"""Choosing which rows of a pool to label."""

import os
from collections.abc import Callable, Iterator, Sequence
from pathlib import Path
from typing import Any

import numpy as np

from guardband._core.arrays import as_column, as_scores, same_length
from guardband._core.errors import InputError, count
from guardband._core.labels import as_groups, is_missing, is_undecided, plain, yes_or_no
from guardband._core.options import OPTIONS
from guardband._core.requirements import Require
from guardband._core.types import Ints
from guardband._evidence.rows import as_units
from guardband._evidence.source import Inputs
from guardband._pipeline.certificate import Certificate
from guardband._workflows.study import result, rounds, words
from guardband._workflows.study.pool import Pool, PoolChunk
from guardband._workflows.study.start import checked_terms, resumed_pool, start_study
from guardband._workflows.study.state import StudyState


class Study:
    """Chooses which rows of an unlabelled pool to label, and certifies a threshold from them.

    For precision, NPV and accuracy among accepted answers it labels only the rows that bear on the
    promise, which keeps far more than a random sample of the same size. For recall and the like it
    takes a plain random sample. It needs at most five rounds, asks for no row twice, and stays
    within the budget. The promise is as for `certify`, if the pool's rows, or its units, are
    independent draws like those that the rule will meet. It holds however early you stop.

    Parameters
    ----------
    y_score
        One score for each row of the pool. A row whose score is NaN is never flagged.
    require
        One requirement. ``accuracy`` or ``error`` is among accepted answers, and the labels then
        say whether each answer is right. Two requirements are as for `certify_triage`.
    budget
        The most labels to ask for.
    groups
        Each row's group. Each gets a threshold, and an equal share of the budget.
    units
        Each row's customer or patient. One row of each is drawn at random, and the promise is about
        a random row of a random unit: each unit weighs the same, so there is no cap.
    seed
        Fixes which rows are drawn. By default a fresh one is drawn, and saved with the study.
    confidence, pos_label, lower_is_positive, attempts, model
        As for `certify`.

    References
    ----------
    "A study" in docs/mathematics.md.

    Examples
    --------
    >>> import numpy as np
    >>> rng = np.random.default_rng(0)
    >>> truth = rng.random(50_000) < 0.02
    >>> scores = rng.normal(size=50_000) + 4 * truth
    >>> study = Study(scores, "precision >= 0.9", budget=300, seed=0)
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
        units: Any = None,
        pos_label: Any = None,
        lower_is_positive: bool = False,
        attempts: int = 1,
        seed: int | None = None,
        model: str | None = None,
    ) -> None:
        given = {name: value for name, value in locals().items() if name in OPTIONS}
        inputs = Inputs.from_arguments(None, y_score, {"units": units})
        name = None if units is None else inputs.column_name("units") or "unit"
        terms = checked_terms(given, name)
        pool = _as_pool(y_score, groups, units)
        self._state, self._pool = start_study(terms, pool, inputs.record())
        self._own_files: set[Path] = set()  # those that it was loaded from or saved to

    @property
    def labels(self) -> dict[int, bool | None]:
        """Whether each row told so far is positive, or None if nobody could label it."""
        return dict(self._state.labels)

    def ask(self) -> Ints:
        """Return the rows to label now.

        Returns
        -------
        array
            Positions in the pool: those of this round that are still to be told, or else the next
            round's. It is empty once more labels cannot help.
        """
        self._state = rounds.with_next_round(self._state, self._pool)
        return np.array(self._state.missing, dtype=np.intp)

    def tell(self, rows: Any, labels: Any, *, negative: Sequence[Any] = ()) -> None:
        """Record labels for any of the rows asked for. On an error, none is recorded.

        None, NaN or "?" means that nobody could label the row, which then counts against the rule.

        Beside ``pos_label``, the first other word means negative. Any further word may be a slip,
        so it is refused until it is listed in ``negative``.
        """
        positions = as_column(rows, "rows")
        given = as_column(labels, "labels")
        if not len(positions) and not len(given):
            return
        same_length(rows=positions, labels=given)
        if positions.dtype.kind not in "iu":
            raise InputError("rows must be positions in the pool, as ask gave them.")
        self._declare_negative(negative)
        told = [None if is_missing(each) else plain(each) for each in given.tolist()]
        positive = self._state.terms.pos_label
        decided = [each for each in told if each is not None and not is_undecided(each, positive)]
        if yes_or_no(positive) is None and all(type(each) is bool for each in decided):
            labels, used = [each if type(each) is bool else None for each in told], list[Any]()
        else:
            where = "in row {} of labels".format
            labels, used = words.meanings(self._state, told, where, as_flags=False)
        self._state.record(zip(positions.tolist(), labels, strict=True), used, "Row {}".format)

    def run(
        self,
        labels_of: Callable[[Ints], Any],
        *,
        save_to: str | os.PathLike[str] | None = None,
        negative: Sequence[Any] = (),
    ) -> Certificate:
        """Ask a function, such as a call to a large model, for each round's labels.

        If it raises, the labels so far are kept, and `run` goes on from there when it is called
        again. A function that yields its labels one by one loses none even within a round. With
        ``save_to``, the study is saved whenever it stops. ``negative`` is as for `tell`.

        Returns
        -------
        Certificate
        """
        self._declare_negative(negative)
        self._save_if_named(save_to)
        try:
            while len(rows := self.ask()):
                self._save_if_named(save_to)
                labels = labels_of(rows.copy())
                if isinstance(labels, Iterator):
                    self._tell_one_by_one(rows, labels, save_to)
                else:
                    self._tell_or_attach_to_error(rows, labels)
        finally:
            self._save_if_named(save_to)
        return self.certificate()

    def certificate(self) -> Certificate:
        """Certify from the labels so far. A row that has none counts against the rule.

        Returns
        -------
        Certificate
            Whose ``counts`` has the labels used, as ``"rows"``.
        """
        return result.certificate(self._state)

    def save(self, path: str | os.PathLike[str]) -> None:
        """Write the plan and every label, atomically. It never writes over other labels."""
        file = Path(path).resolve()
        if file not in self._own_files:
            _check_no_label_is_lost(self._state, path)
        self._state.save(path)
        self._own_files.add(file)

    @classmethod
    def load(
        cls, path: str | os.PathLike[str], y_score: Any, *, groups: Any = None, units: Any = None
    ) -> "Study":
        """Resume a saved study, given the same pool."""
        study = cls.__new__(cls)
        study._state, study._own_files = StudyState.load(path), {Path(path).resolve()}
        pool = _as_pool(y_score, groups, units)
        study._pool = resumed_pool(study._state, pool, str(path), has_units=units is not None)
        return study

    def __str__(self) -> str:
        return result.progress(self._state)

    def _declare_negative(self, negative: Sequence[Any]) -> None:
        words.declare_negative(self._state, [negative] if isinstance(negative, str) else negative)

    def _save_if_named(self, path: str | os.PathLike[str] | None) -> None:
        if path is not None:
            self.save(path)

    def _tell_or_attach_to_error(self, rows: Ints, labels: Any) -> None:
        try:
            self.tell(rows, labels)
        except InputError as error:
            failure = InputError(
                f"{error} What the function returned is kept as this error's .labels."
            )
            failure.labels = labels  # type: ignore[attr-defined]
            raise failure from None

    def _tell_one_by_one(self, rows: Ints, labels: Iterator[Any], path: Any) -> None:
        for row, label in zip(rows, labels, strict=False):
            self._tell_or_attach_to_error(np.array([row]), [label])
            self._save_if_named(path)
        if self._state.missing:
            raise InputError(
                f"The function left {count(len(self._state.missing), 'row')} without a label."
            )


def _check_no_label_is_lost(state: StudyState, path: str | os.PathLike[str]) -> None:
    try:
        saved = StudyState.load(path) if Path(path).is_file() else state
    except InputError:  # it holds no study
        return
    known = {row: label for row, label in saved.labels.items() if label is not None}
    if known and not (saved.pool == state.pool and known.items() <= state.labels.items()):
        raise InputError(
            f"{path} holds a study with {count(len(known), 'label')}, which saving this one would "
            "destroy. Resume that one with Study.load, or choose another name."
        )


def _as_pool(y_score: Any, groups: Any, units: Any) -> Pool:
    scores = np.array(as_scores(y_score, blanks=True))  # a copy, as the caller's may change
    same_length(y_score=scores)
    whole = PoolChunk(scores, np.zeros(len(scores), dtype=np.int8), [None])
    if groups is not None:
        names, codes = as_groups(groups)
        same_length(y_score=scores, groups=codes)
        whole = PoolChunk(scores, codes, names)
    if units is not None:
        same_length(y_score=scores, units=as_column(units, "units"))
        whole = whole._replace(units=as_units(units, np.ones(len(scores), dtype=bool)))
    return Pool.from_chunk(whole)
