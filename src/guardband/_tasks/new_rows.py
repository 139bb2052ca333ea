"""The promises of a certificate, and the losses that new rows give each of them."""

from collections.abc import Iterator
from contextlib import ExitStack
from dataclasses import dataclass, replace
from typing import Any

import numpy as np

from guardband._base.arrays import as_array, as_column, same_length
from guardband._base.errors import InputError, show
from guardband._base.groups import positions_by_text, text_of
from guardband._base.labels import as_groups, as_labels, factorize, truth
from guardband._base.pairing import check_in_order
from guardband._base.types import Array, Bools, Floats
from guardband._certificate import deciding
from guardband._certificate.contents import Contents
from guardband._certificate.rules import Abstention, Candidate, ScoreRule
from guardband._certificate.vocabulary import VOCABULARIES, name_of
from guardband._data import losses as checked
from guardband._data.columns import answers
from guardband._data.design import BoundedLosses, GivenPValues, Pooled, RowMean, Sets
from guardband._data.requirements import Goal, Requirement, goals_of
from guardband._data.sets import SetCounter, survey
from guardband._data.sources import rows_of


@dataclass(frozen=True)
class Promise:
    """One requirement of a certificate, or of one of its parts."""

    part: Contents
    requirement: Requirement

    def __str__(self) -> str:
        if self.part.name is None:
            return str(self.requirement)
        return f"{self.requirement} for {show(self.part.name)}"

    @property
    def goal(self) -> Goal:
        return goals_of(self.requirement, VOCABULARIES[self.part.task].metrics)[0]

    def estimate(self, mean_loss: float) -> str:
        """A mean loss in terms of the metric, where the one gives the other."""
        design, metric = self.part.design, self.requirement.metric
        if isinstance(design, BoundedLosses):
            return f"a mean of {mean_loss * design.limits[metric]:.3g}"
        if isinstance(design, Pooled | GivenPValues):
            return f"a mean loss of {mean_loss:.3g}"
        value = 1 - mean_loss if isinstance(design, RowMean) else self.goal.value_at(mean_loss)
        return f"{name_of(metric, self.part.terms)} at {value:.1%}"


@dataclass(frozen=True)
class NewLosses:
    """One promise's losses in the order given, and whether their rows look sorted."""

    losses: Floats
    alpha: float
    rows_look_sorted: bool = False

    @property
    def look_sorted(self) -> bool:
        return self.rows_look_sorted or _is_sorted(self.losses)


def promises(cert: Contents) -> list[Promise]:
    """Those that are certified, in the order in which their losses are returned below."""
    return [
        Promise(part, requirement)
        for part in cert.parts or [cert]
        if part.certified
        for requirement in part.requirements
    ]


def from_rows(cert: Contents, y_true: Any, y_score: Any, groups: Any) -> list[NewLosses]:
    if isinstance(cert.rule, Candidate):
        raise InputError("This certificate is about your own loss. Use update_losses.")
    rule = deciding.usable_rule(cert, groups is not None)
    if isinstance(cert.design, Sets):
        return list(_from_sets(cert, rule, cert.design, y_true, y_score))
    if isinstance(cert.rule, Abstention) and _several_columns(y_score):
        right, confidence, _ = answers(
            y_true, y_score, cert.classes or None, lower_is_positive=rule.lower_is_positive
        )
        in_blocks = _in_blocks(y_true)
        return [_from_cells(each, right, confidence, in_blocks) for each in promises(cert)]
    labels, scores = (
        _positives(y_true, cert.settings.get("pos_label")),
        rule.scores_of(y_score),
    )
    same_length(y_true=labels, y_score=scores)
    if groups is None:
        return [_from_cells(each, labels, scores) for each in promises(cert)]
    names, codes = as_groups(groups)
    same_length(y_true=labels, groups=codes)
    known = positions_by_text([part.name for part in cert.parts])
    part_of_row = np.array([known.get(text_of(name), -1) for name in names])[codes]
    found = []
    for position, part in enumerate(cert.parts):
        members = part_of_row == position
        found += [_from_cells(each, labels[members], scores[members]) for each in promises(part)]
    return found


def from_losses(cert: Contents, losses: Any) -> list[NewLosses]:
    if isinstance(cert.design, GivenPValues):
        raise InputError("A loss with no upper limit cannot be monitored. Certify a bounded one.")
    if not isinstance(cert.design, BoundedLosses):
        raise InputError("This certificate has a threshold. Use update, with labels and scores.")
    names = [requirement.metric for requirement in cert.requirements]
    by_name = losses if isinstance(losses, dict) else {names[0]: losses}
    if sorted(by_name) != sorted(names):
        raise InputError(f"Pass a dict with the new losses of each of {names}.")
    found = []
    for requirement in cert.requirements:
        limit = cert.design.limits[requirement.metric]
        scaled = checked.scaled_losses(
            as_column(by_name[requirement.metric], "losses"), limit, None
        )
        found.append(NewLosses(scaled, checked.scaled_alpha(requirement.target, limit)))
    return found


def _several_columns(y_score: Any) -> bool:
    return as_array(y_score, "y_score").shape[1:] not in ((), (1,))


def _positives(y_true: Any, pos_label: Any) -> Bools:
    """As the certificate read labels. Booleans speak for themselves beside a label like 'spam'."""
    column = as_column(y_true, "y_true")
    if column.dtype == bool and truth(pos_label) is None:
        return column
    # A batch may lack positives, but numbers cannot be what a positive word was chosen among.
    is_word = isinstance(pos_label, str) and pos_label.isalpha()
    return as_labels(column, pos_label, complete=is_word and column.dtype.kind in "iuf")[0]


def _from_cells(
    promise: Promise, labels: Bools, scores: Floats, in_blocks: bool = False
) -> NewLosses:
    flagged, goal = (
        deciding.decide(deciding.usable_rule(promise.part, False), scores).values,
        promise.goal,
    )
    cells = [labels & flagged, ~labels & flagged, labels & ~flagged, ~labels & ~flagged]
    hits, misses = goal.tested.counts(cells)
    counted = hits + misses > 0
    look_sorted = in_blocks or _is_sorted(labels[counted]) or _is_sorted(scores[counted])
    return NewLosses(misses[counted].astype(np.float64), goal.alpha, look_sorted)


def _from_sets(
    cert: Contents, rule: ScoreRule, design: Sets, y_true: Any, y_score: Any
) -> Iterator[NewLosses]:
    with ExitStack() as stack:
        rows = rows_of(y_true, y_score, design.ignore, stack, cert.classes)
        if cert.parts:
            seen = survey(rows)
            if seen.widths != {len(cert.parts)}:
                raise InputError(f"Every row must have the certified {len(cert.parts)} labels.")
            check_in_order(rows.names, cert.classes)
            for part, column in zip(cert.parts, seen.columns(), strict=True):
                yield from (_from_cells(promise, *column) for promise in promises(part))
            return
        seen = survey(replace(rows, lower_is_positive=rule.lower_is_positive))
        threshold = np.array([cert.threshold], dtype=np.float64)
        (counts,) = SetCounter.of(seen).at(-threshold if rule.lower_is_positive else threshold)
    look_sorted = _is_sorted(seen.positives) or (seen.one_class_a_row and _in_blocks(y_true))
    # The certificate of a single label, taken out of its whole, has rows of one cell.
    averaging = design if isinstance(design, RowMean | Pooled) else RowMean()
    for goal in (promise.goal for promise in promises(cert)):
        if isinstance(averaging, Pooled) and averaging.exceeded(goal, counts):
            raise InputError(
                f"A row has more than the {averaging.most} labels that the certificate assumes at "
                "most, so its promise is void. Certify again with a larger cap."
            )
        yield NewLosses(averaging.losses(goal, counts), averaging.alpha(goal), look_sorted)


def _in_blocks(classes: Any) -> bool:
    """Whether there are several classes, and the rows of each stand together."""
    values, codes = factorize(as_column(classes, "y_true"), "y_true")
    return 0 < int(np.count_nonzero(np.diff(codes))) < len(values)


def _is_sorted(values: Array) -> bool:
    """Whether the values only rise or only fall, and are not all alike."""
    return bool((values[1:] > values[:-1]).any() != (values[1:] < values[:-1]).any())
