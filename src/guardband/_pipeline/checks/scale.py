"""Noticing that a batch's scores are on another scale than the certificate's."""

from typing import Any

import numpy as np

from guardband._certificate.contents import Contents
from guardband._core.arrays import as_array, column_names, positive_columns
from guardband._core.errors import InputError
from guardband._core.types import Floats
from guardband._pipeline.certificate import scale_warning

_MIN_ROWS, _MAX_IMAGES = 20, 20


def scale_change(cert: Contents, y_score: Any) -> str | None:
    """Describe the change of scale, if there is one. A few outliers in a long tail are none."""
    if cert.score_range is None:
        return None
    try:
        scores = _compared_scores(cert, positive_columns(y_score))
    except InputError:  # rows that were not picked for labelling may have no score
        return None
    if not len(scores := scores[np.isfinite(scores)]):
        return None
    text = scale_warning(cert, float(scores.min()), float(scores.max()), len(scores))
    low, high = cert.score_range
    if text and not 0 <= low <= high <= 1:
        least, most = np.quantile(scores, [0.1, 0.9]).tolist()
        if len(scores) < _MIN_ROWS or not scale_warning(cert, least, most, len(scores)):
            return None
    return text and f"The scale has changed. {text}"


def _compared_scores(cert: Contents, y_score: Any) -> Floats:
    """Return the scores that meet a threshold. Of images, which may be huge, take only some."""
    rule = cert.rule
    if rule.decides_cells and column_names(y_score) is None and getattr(y_score, "ndim", 3) > 2:
        rows = range(0, len(y_score), len(y_score) // _MAX_IMAGES + 1)
        images = [as_array(y_score[row], "Each row of y_score").ravel() for row in rows]
        return np.concatenate([np.zeros(0, np.float32), *images])
    return rule.compared(rule.read_scores(y_score)).ravel()
