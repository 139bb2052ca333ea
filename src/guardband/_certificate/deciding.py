"""A certificate's rule applied to arrays."""

import numbers
import warnings
from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from typing import Any, NamedTuple

import numpy as np

from guardband._base.arrays import (
    as_array,
    finite_numbers,
    finite_range,
    positive_columns,
    same_length,
)
from guardband._base.errors import InputError, NotCertifiedError, listing, show
from guardband._base.groups import text_of
from guardband._base.labels import as_groups
from guardband._base.types import Array, Bools, Floats, Ints
from guardband._certificate.contents import Contents
from guardband._certificate.rules import COMPARISONS, Answering, ByClass, ScoreRule


class Decisions(NamedTuple):
    """A value means nothing where no certified threshold covers it, or the score is NaN."""

    values: Array
    uncovered: Bools  # it broadcasts against the values


@dataclass(frozen=True)
class _Arrays:
    """The language of NumPy, where a null threshold is NaN."""

    scores: Floats
    group_names: Sequence[Any]
    group_codes: Ints | None

    def number(self, value: float) -> np.float64:
        return np.float64(value)  # a plain float would be rounded to the type of the scores

    def by_group(self, thresholds: Mapping[str, float]) -> Floats:
        each = [thresholds.get(text_of(name)) for name in self.group_names]
        return np.array([*each, None], dtype=np.float64)[self.group_codes]  # −1 is a blank

    def by_column(self, thresholds: tuple[float | None, ...]) -> Floats:
        return np.array(thresholds, dtype=np.float64)

    def score_is(self, comparison: str, threshold: Floats) -> Decisions:
        return Decisions(COMPARISONS[comparison](self.scores, threshold), np.isnan(threshold))

    def first_of(self, cases: list[tuple[Decisions, str]], otherwise: str) -> Decisions:
        holds = [case.values for case, _ in cases]
        texts = [text for _, text in cases]
        return Decisions(np.select(holds, texts, otherwise), np.zeros((), dtype=bool))


def decide(
    rule: ScoreRule,
    scores: Floats,
    group_names: Sequence[Any] = (),
    group_codes: Ints | None = None,
) -> Decisions:
    """The decisions for checked scores. Each row's group is its position among the names."""
    if isinstance(rule, Answering) and scores.ndim == 2:
        answers, scores = rule.best(scores)
        if isinstance(rule, ByClass):
            group_names, group_codes = rule.names, rule.parts_of(answers, group_names, group_codes)
    decisions: Decisions = rule.write(_Arrays(scores, group_names, group_codes))
    return decisions


def predict(cert: Contents, y_score: Any, groups: Any) -> Any:
    rule = usable_rule(cert, groups is not None)
    if isinstance(y_score, numbers.Real) or getattr(y_score, "shape", None) == ():
        one = y_score if isinstance(y_score, numbers.Real) else y_score.item()
        return predict(cert, [one], None if groups is None else [groups])[0].item()
    if rule.decides_cells:
        y_score = positive_columns(y_score)
        if _ragged(y_score):
            return [predict(cert, image, None) for image in y_score]
    scores = rule.scores_of(y_score)
    if warning := range_warning(cert, *finite_range(scores), scores.size):
        warnings.warn(warning, UserWarning, stacklevel=3)
    if isinstance(rule, ByClass):
        if as_array(y_score, "y_score").ndim != 2:
            raise InputError("Each class has its own threshold. Pass rows × classes of scores.")
        scores = finite_numbers(rule.class_scores(y_score), "y_score")
    if groups is None or rule.allows_groups:
        values, uncovered = decide(rule, scores)
        if uncovered.any():
            raise NotCertifiedError(
                f"{cert.reason} Apply the others one by one, as "
                "cert.parts[i].predict(scores[:, i])."
            )
        return values
    names, codes = as_groups(groups)
    if len(codes) or len(scores):
        same_length(y_score=scores, groups=codes)
    values, uncovered = decide(rule, scores, names, codes)
    if uncovered.any():
        row = int(uncovered.argmax())
        covered = listing(part.name for part in cert.parts if part.certified)
        raise NotCertifiedError(
            f"No certified rule covers the group {show(as_array(groups, 'groups')[row])} "
            f"(row {row}). Decide its rows another way. The certified groups are {covered}."
        )
    return values


def usable_rule(cert: Contents, has_groups: bool) -> ScoreRule:
    """The certificate's rule, if it can be applied to scores in this way."""
    if not cert.rule.usable:
        raise NotCertifiedError(f"Nothing was certified, so there is no rule. {cert.reason}")
    if not isinstance(cert.rule, ScoreRule):
        raise InputError(
            f"This certificate chose the candidate {show(cert.candidate)}, and has no threshold to "
            "apply to scores. Put that candidate to use in your own system."
        )
    if has_groups and not (cert.rule.takes_groups or cert.rule.allows_groups):
        raise InputError("This certificate has no groups. Leave them out.")
    if cert.rule.takes_groups and not has_groups:
        raise InputError(
            "This certificate has a threshold for each group. Give each row's group too."
        )
    return cert.rule


def engine_rule(cert: Contents, has_groups: bool) -> ScoreRule:
    """As `usable_rule`, for an expression, where a rule by class is told the class as the group."""
    if not isinstance(cert.rule, ByClass):
        return usable_rule(cert, has_groups)
    if cert.rule.groups:
        raise InputError("Each group and class has its own rule. Ask cert.parts[i] for its own.")
    if not has_groups:
        raise InputError(
            "Each class has its own threshold. Name the column of the predicted class as group."
        )
    return usable_rule(cert, False)


def range_warning(cert: Contents, least: Any, most: Any, size: int) -> str | None:
    """A warning if scores seem to be on another scale than the certified ones."""
    if cert.score_range is None or least > most:
        return None
    low, high = cert.score_range
    least = float(least)
    most = float(most)
    margin, shares = high / 2 - low / 2, least >= 0 and most <= 1
    outside = least < low - margin or most > high + margin
    if low >= 0 and high <= 1 and shares:
        return None
    logarithms = high <= 0 < least
    if outside or logarithms or (shares and high > 10 and size >= 20):
        return (
            f"These scores run from {least:g} to {most:g}, but the certificate was made on scores "
            f"in the range {low:g} to {high:g}. Check that the model and the scale are the same."
        )
    return None


def _ragged(values: Any) -> bool:
    return isinstance(values, list | tuple) and len({getattr(v, "shape", ()) for v in values}) > 1
