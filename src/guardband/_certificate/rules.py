"""Applying a certificate's rule to arrays."""

from __future__ import annotations

import numbers
import warnings
from typing import TYPE_CHECKING, Any

import numpy as np

from guardband._base.arrays import (
    as_array,
    as_scores,
    column_names,
    finite_numbers,
    positive_columns,
    same_length,
)
from guardband._base.errors import InputError, NotCertifiedError, listing, show
from guardband._base.labels import as_groups, name_key, stems
from guardband._base.types import Array, Floats

if TYPE_CHECKING:
    from guardband._certificate.model import Certificate

TRIAGE_DECISIONS = ("reject", "review", "accept")


def predict(cert: Certificate, y_score: Any, groups: Any) -> Any:
    check_usable(cert, groups is not None)
    if isinstance(y_score, numbers.Real):
        return predict(cert, [y_score], None if groups is None else [groups])[0].item()
    if cert.task == "multilabel" and _ragged(y_score := positive_columns(y_score)):
        return [predict(cert, image, None) for image in y_score]
    scores = scores_for(cert, y_score)
    if scores.size and (warning := range_warning(cert, scores.min(), scores.max(), scores.size)):
        warnings.warn(warning, UserWarning, stacklevel=3)
    if groups is None:
        return decide(cert, scores)
    thresholds = group_thresholds(cert, groups)
    if len(thresholds) or len(scores):
        same_length(y_score=scores, groups=thresholds)
    if (uncovered := np.isnan(thresholds)).any():
        row = int(uncovered.argmax())
        covered = listing(part.name for part in cert.parts if part.certified)
        raise NotCertifiedError(
            f"No certified rule covers the group {show(as_array(groups, 'groups')[row])} "
            f"(row {row}). Decide its rows another way. The certified groups are {covered}."
        )
    return scores >= thresholds


def is_grouped(cert: Certificate) -> bool:
    return cert.task == "binary" and bool(cert.parts)


def check_usable(cert: Certificate, has_groups: bool) -> None:
    """Raise unless the certificate holds a rule that can be applied in this way."""
    if not cert.certified and not any(part.certified for part in cert.parts):
        raise NotCertifiedError(f"Nothing was certified, so there is no rule. {cert.reason}")
    if cert.task == "losses":
        raise InputError("This certificate chose a candidate, not a threshold. Use cert.candidate.")
    if has_groups != is_grouped(cert):
        raise InputError(
            "This certificate has no groups. Leave them out."
            if has_groups
            else "This certificate has a threshold for each group. Give each row's group too."
        )


def scores_for(cert: Certificate, y_score: Any) -> Floats:
    """The checked scores that the thresholds are compared with."""
    array = as_array(y_score, "y_score")
    by_column = cert.task == "multilabel" and bool(cert.parts)
    if by_column and (header := column_names(y_score)):
        keys, wanted = (
            [name_key(name) for name in stems(names)] for names in (header, cert.classes)
        )
        if keys != wanted and sorted(keys) == sorted(wanted):
            raise InputError(f"Put the score columns in the order {listing(cert.classes)}.")
    if by_column or (cert.task == "selective" and array.ndim == 2 and array.shape[1] > 1):
        width = len(cert.parts or cert.classes)
        if width and array.shape[-1] != width:
            raise InputError(f"y_score must have {width} columns, but has shape {array.shape}.")
        scores = finite_numbers(array, "y_score")
        return scores if by_column else np.asarray(scores.max(axis=1))
    if cert.task == "multilabel":
        return finite_numbers(array, "y_score")
    return as_scores(array, column=int(cert.settings.get("score_column") != 0))


def decide(cert: Certificate, scores: Floats) -> Array:
    """The decisions of a certificate without groups. Scores are compared as 64-bit floats."""
    if cert.task == "triage":
        low, high = cert.thresholds
        place = np.ones(len(scores), dtype=np.intp)
        if low is not None:
            place -= scores < np.float64(low)
        if high is not None:
            place += scores >= np.float64(high)
        return np.array(TRIAGE_DECISIONS)[place]
    if not cert.parts:
        return scores >= np.float64(cert.threshold)
    if not cert.certified:
        raise NotCertifiedError(
            f"{cert.reason} Apply the others one by one, as cert.parts[i].predict(scores[:, i])."
        )
    return np.asarray(scores >= np.array([part.threshold for part in cert.parts]))


def group_thresholds(cert: Certificate, groups: Any) -> Floats:
    """Each row's threshold, with NaN for a group that is unseen or not certified."""
    names, codes = as_groups(groups)
    known = {name_key(part.name): part.threshold for part in cert.parts}
    return np.array([known.get(name_key(name)) for name in names], dtype=np.float64)[codes]


def range_warning(cert: Certificate, least: Any, most: Any, size: int) -> str | None:
    """A warning if scores seem to be on another scale than the certified ones."""
    if cert.score_range is None:
        return None
    (low, high), least, most = cert.score_range, float(least), float(most)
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
