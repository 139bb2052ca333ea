"""Signs that a certificate, though true, is of no use. They are said before its verdict."""

import math
from collections.abc import Sequence

import numpy as np

from guardband._base.errors import count, listing
from guardband._base.types import Floats
from guardband._data.bins import Bins
from guardband._stats import binomial
from guardband.tables import Table

# Standard deviations from chance at which scores are held to point one way.
_CLEAR = 2.5
_FEWEST_OF_A_CLASS = 5
_REMEDY = (
    "Check which label is the positive one, and set lower_is_positive (--lower-is-positive) only "
    "if a low score means positive."
)


def reversed_scores(bins: Bins) -> str | None:
    if _signal(bins) >= -_CLEAR:
        return None
    return (
        f"The scores look reversed: positives tend to lie at the negative end (AUC "
        f"{bins.auc:.2f}). {_REMEDY}"
    )


def of_scores(bins: Bins, table: Table) -> str | None:
    """For one score a row, and the table at its certified threshold."""
    if text := reversed_scores(bins):
        return text
    if min(bins.totals) >= _FEWEST_OF_A_CLASS and _signal(bins) < _CLEAR and bins.auc < 0.6:
        return (
            f"The scores look no better than chance (AUC {bins.auc:.2f}), so the rule meets its "
            "promise without telling the classes apart. Check the score and label columns."
        )
    return _of_rule(table)


def of_sets(table: Table) -> str | None:
    """For the table of all the labels or pixels at the certified threshold."""
    if min(table.tp + table.fn, table.fp + table.tn) < _FEWEST_OF_A_CLASS:
        return None
    log_odds_ratio, error = _log_odds_ratio(table)
    if log_odds_ratio < min(-_CLEAR * error, -0.2) and table.tp * table.tn < table.fp * table.fn:
        return f"The scores look reversed: the rule takes in false labels first. {_REMEDY}"
    return _of_rule(table)


def of_blank_scores(blank: int, positive: int, share: float) -> str | None:
    """For rows left out with no score, so many of them positive, against this share of the rest."""
    share = min(max(share, 1e-3), 1 - 1e-3)
    too_few = binomial.p_value(positive, blank, share)
    too_many = binomial.p_value(blank - positive, blank, 1 - share)
    if min(too_few, too_many) > 1e-3:
        return None
    which = {blank: "all are positives", 0: "all are negatives"}.get(positive)
    return (
        f"Of the {count(blank, 'row')} with a blank score, "
        f"{which or f'{positive:,} are positives'}, while {share:.0%} of the others are positives. "
        "They were left out, so the promise does not cover them. To count them as never flagged, "
        "add --blank-is-negative."
    )


def of_gaps(losses: Floats, candidates: Sequence[object]) -> str | None:
    """Whether the other candidates did plainly worse on the rows that one was not run on."""
    run, suspects = ~np.isnan(losses), []
    totals, counts = np.nansum(losses, axis=1), run.sum(axis=1)
    for index, name in enumerate(candidates):
        others = counts - run[:, index]
        hardness = ((totals - np.nan_to_num(losses[:, index])) / np.maximum(others, 1))[others > 0]
        own = run[others > 0, index]
        if own.any() and not own.all():
            error = hardness.std() * np.sqrt(1 / own.sum() + 1 / (~own).sum())
            if hardness[~own].mean() - hardness[own].mean() > 4 * error:
                suspects.append(name)
    if not suspects:
        return None
    return (
        f"The rows that {listing(suspects, 4)} had no result for are harder than the rest, judging "
        "by the other candidates. Count a missing result as the worst, as --blank-is-negative does."
    )


def _of_rule(table: Table) -> str | None:
    positives, negatives = table.tp + table.fn, table.fp + table.tn
    if min(positives, negatives) < _FEWEST_OF_A_CLASS:
        return None
    log_odds_ratio, error = _log_odds_ratio(table)
    unclear = log_odds_ratio < min(_CLEAR * error, math.log(2))
    if table.tp and table.tn and log_odds_ratio > 0.1 and not unclear:
        return None
    return (
        "On these rows the rule does no better than chance: it takes in "
        f"{table.tp / positives:.1%} of the positives and {table.fp / negatives:.1%} of the "
        "negatives. The promise may be met with no help from the scores."
    )


def _log_odds_ratio(table: Table) -> tuple[float, float]:
    """With its standard error. Half a row in each cell keeps both finite."""
    tp, fp, fn, tn = (cell + 0.5 for cell in table)
    return math.log(tp * tn / (fp * fn)), math.sqrt(1 / tp + 1 / fp + 1 / fn + 1 / tn)


def _signal(bins: Bins) -> float:
    """The Mann-Whitney statistic, in standard deviations."""
    positives, negatives = bins.totals
    if not positives or not negatives:
        return 0.0
    return (bins.auc - 0.5) / math.sqrt((positives + negatives + 1) / 12 / positives / negatives)
