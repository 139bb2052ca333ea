"""The promises of a certificate, and the losses that new rows give each of them."""

from collections.abc import Iterator, Sequence
from contextlib import ExitStack
from dataclasses import dataclass
from typing import Any

import numpy as np

from guardband._base.arrays import as_array, as_column, same_length
from guardband._base.errors import InputError, show
from guardband._base.labels import as_groups, as_labels, factorize, name_key, truth
from guardband._base.types import Array, Bools, Floats
from guardband._certificate import rules
from guardband._certificate.model import Certificate
from guardband._certificate.summary import name_of
from guardband._tally import losses as checked
from guardband._tally.batches import rows_of
from guardband._tally.columns import answers
from guardband._tally.requirements import SELECTIVE_METRICS, SET_METRICS, Goal, goals_of
from guardband._tally.sets import Averaging, counts_at, survey
from guardband.tables._ratio import METRICS


@dataclass(frozen=True)
class Evidence:
    """One promise's losses in the order given, and whether that order looks sorted."""

    losses: Floats
    alpha: float
    looks_sorted: bool = False

    @property
    def suspect(self) -> bool:
        return self.looks_sorted or _is_sorted(self.losses)


def promises(cert: Certificate) -> list[str]:
    """A name for each certified promise, in the order in which evidence is yielded."""
    return [
        str(requirement) + ("" if part.name is None else f" for {show(part.name)}")
        for part in _certified(cert)
        for requirement in part.requirements
    ]


def estimates(cert: Certificate, mean_losses: Sequence[float]) -> list[str]:
    """Each promise's mean loss, in terms of its metric where the one gives the other."""
    if cert.task == "losses":
        scales = (cert.settings.get(f"max_loss:{r.metric}") for r in cert.requirements)
        pairs = zip(mean_losses, scales, strict=True)
        return [f"a mean of {mean * float(scale or 1):.3g}" for mean, scale in pairs]
    if cert.settings.get("average") == "pooled":
        return [f"a mean loss of {mean:.3g}" for mean in mean_losses]
    goals = [goal for part in _certified(cert) for goal in _goals(part)]
    by_row = cert.settings.get("average") == "row"
    return [
        f"{name_of(goal.requirement.metric)} at {1 - mean if by_row else goal.value_at(mean):.1%}"
        for goal, mean in zip(goals, mean_losses, strict=True)
    ]


def from_rows(cert: Certificate, y_true: Any, y_score: Any, groups: Any) -> list[Evidence]:
    if cert.task == "losses":
        raise InputError("This certificate is about your own loss. Use update_losses.")
    rules.check_usable(cert, groups is not None)
    if cert.task == "multilabel":
        return list(_from_sets(cert, y_true, y_score))
    if cert.task == "selective":
        by_class = as_array(y_score, "y_score").shape[1:] not in ((), (1,))
        y_true = y_true if by_class else _positives(y_true, cert.settings.get("pos_label"))
        labels, scores, _ = answers(
            y_true, y_score, cert.classes if by_class and cert.classes else None
        )
        return list(_from_cells(cert, labels, scores, by_class and _in_blocks(y_true)))
    labels = _positives(y_true, cert.settings.get("pos_label"))
    scores = rules.scores_for(cert, y_score)
    same_length(y_true=labels, y_score=scores)
    if groups is None:
        return [each for part in _certified(cert) for each in _from_cells(part, labels, scores)]
    names, codes = as_groups(groups)
    same_length(y_true=labels, groups=codes)
    place = {name_key(name): index for index, name in enumerate(names)}
    members = ((part, codes == place.get(name_key(part.name), -1)) for part in _certified(cert))
    return [e for part, own in members for e in _from_cells(part, labels[own], scores[own])]


def from_losses(cert: Certificate, losses: Any) -> list[Evidence]:
    names = [requirement.metric for requirement in cert.requirements]
    if cert.task != "losses":
        raise InputError("This certificate has a threshold. Use update, with labels and scores.")
    if not cert.counts["rows"]:
        raise InputError("A loss with no upper limit cannot be monitored. Certify a bounded one.")
    by_name = losses if isinstance(losses, dict) else {names[0]: losses}
    if sorted(by_name) != sorted(names):
        raise InputError(f"Pass a dict with the new losses of each of {names}.")
    found = []
    for requirement in cert.requirements:
        scale = float(cert.settings[f"max_loss:{requirement.metric}"] or 1)
        scaled = checked.scaled_losses(
            as_column(by_name[requirement.metric], "losses"), scale, None
        )
        found.append(Evidence(scaled, checked.scaled_alpha(requirement.target, scale)))
    return found


def _positives(y_true: Any, pos_label: Any) -> Bools:
    """As the certificate read labels. Booleans speak for themselves beside a label like 'spam'."""
    column = as_column(y_true, "y_true")
    if column.dtype == bool and truth(pos_label) is None:
        return column
    # A batch may lack positives, but numbers cannot be what a positive word was chosen among.
    is_word = isinstance(pos_label, str) and pos_label.isalpha()
    return as_labels(column, pos_label, complete=is_word and column.dtype.kind in "iuf")[0]


def _certified(cert: Certificate) -> list[Certificate]:
    return [part for part in cert.parts or [cert] if part.certified]


def _goals(cert: Certificate) -> tuple[Goal, ...]:
    known = {"selective": SELECTIVE_METRICS, "multilabel": SET_METRICS}.get(cert.task, METRICS)
    return goals_of(cert.requirements, known)


def _from_cells(
    cert: Certificate, labels: Bools, scores: Floats, in_blocks: bool = False
) -> Iterator[Evidence]:
    flagged = rules.decide(cert, scores)
    cells = [labels & flagged, ~labels & flagged, labels & ~flagged, ~labels & ~flagged]
    for goal in _goals(cert):
        hits, misses = goal.tested.counts(cells)
        counted = hits + misses > 0
        suspect = in_blocks or _is_sorted(labels[counted]) or _is_sorted(scores[counted])
        yield Evidence(misses[counted].astype(np.float64), goal.alpha, suspect)


def _from_sets(cert: Certificate, y_true: Any, y_score: Any) -> Iterator[Evidence]:
    with ExitStack() as stack:
        rows = rows_of(y_true, y_score, cert.settings.get("ignore"), stack, cert.classes)
        seen = survey(rows)
        if cert.parts:
            if seen.widths != {len(cert.parts)}:
                raise InputError(f"Every row must have the certified {len(cert.parts)} labels.")
            columns = rows.columns(seen.rows, len(cert.parts))
            for part, column in zip(cert.parts, columns, strict=True):
                yield from _from_cells(part, *column) if part.certified else ()
            return
        hits, predicted = next(counts_at(rows, seen.rows, np.array([cert.threshold])))
    suspect = _is_sorted(seen.positives) or (rows.one_class_a_row and _in_blocks(y_true))
    most = cert.settings.get("row_size")
    averaging = Averaging(str(cert.settings.get("empty") or "skip"), int(most) if most else None)
    for goal in _goals(cert):
        if averaging.exceeds_cap(goal, hits, predicted, seen.positives):
            raise InputError(
                f"A row has more than the {most} labels that the certificate assumes at most, so "
                "its promise is void. Certify again with a larger cap."
            )
        losses = averaging.losses(goal, hits, predicted, seen.positives)
        yield Evidence(losses, averaging.alpha(goal), suspect)


def _in_blocks(classes: Any) -> bool:
    """Whether there are several classes, and the rows of each stand together."""
    values, codes = factorize(as_column(classes, "y_true"), "y_true")
    return 0 < int(np.count_nonzero(np.diff(codes))) < len(values)


def _is_sorted(values: Array) -> bool:
    """Whether the values only rise or only fall, and are not all alike."""
    return bool((values[1:] > values[:-1]).any() != (values[1:] < values[:-1]).any())
