"""Signs that a certificate, though true, is of no use. They are said before its verdict."""

import math

from guardband._evidence.bins import Bins
from guardband.tables import Table

# Standard deviations from chance at which scores are held to point one way.
_SIGNIFICANT_Z = 2.5
_FEWEST_OF_A_CLASS = 5
_REMEDY = (
    "Check which label is the positive one, and set lower_is_positive (--lower-is-positive) only "
    "if a low score means positive."
)


def reversed_scores(bins: Bins) -> str | None:
    if _z_score(bins) >= -_SIGNIFICANT_Z:
        return None
    return (
        f"The scores look reversed: positives tend to lie at the negative end (AUC "
        f"{bins.auc:.2f}). {_REMEDY}"
    )


def about_scores(bins: Bins, table: Table) -> str | None:
    """Warn if one score a row, or its certified threshold, looks reversed or useless."""
    if text := reversed_scores(bins):
        return text
    if (
        min(bins.totals) >= _FEWEST_OF_A_CLASS
        and _z_score(bins) < _SIGNIFICANT_Z
        and bins.auc < 0.6
    ):
        return (
            f"The scores look no better than chance (AUC {bins.auc:.2f}), so the rule meets its "
            "promise without telling the classes apart. Check the score and label columns."
        )
    return _about_the_rule(table)


def about_sets(table: Table) -> str | None:
    """Warn if the table of all the labels or pixels shows a reversed or useless rule."""
    if min(table.tp + table.fn, table.fp + table.tn) < _FEWEST_OF_A_CLASS:
        return None
    log_odds_ratio, error = _log_odds_ratio(table)
    if (
        log_odds_ratio < min(-_SIGNIFICANT_Z * error, -0.2)
        and table.tp * table.tn < table.fp * table.fn
    ):
        return f"The scores look reversed: the rule takes in false labels first. {_REMEDY}"
    return _about_the_rule(table)


def _about_the_rule(table: Table) -> str | None:
    positives, negatives = table.tp + table.fn, table.fp + table.tn
    if min(positives, negatives) < _FEWEST_OF_A_CLASS:
        return None
    log_odds_ratio, error = _log_odds_ratio(table)
    unclear = log_odds_ratio < min(_SIGNIFICANT_Z * error, math.log(2))
    if table.tp and table.tn and log_odds_ratio > 0.1 and not unclear:
        return None
    return (
        "On these rows the rule does no better than chance: it takes in "
        f"{table.tp / positives:.1%} of the positives and {table.fp / negatives:.1%} of the "
        "negatives. The promise may be met with no help from the scores."
    )


def _log_odds_ratio(table: Table) -> tuple[float, float]:
    """Return it with its standard error. Half a row in each cell keeps both finite."""
    tp, fp, fn, tn = (cell + 0.5 for cell in table)
    return math.log(tp * tn / (fp * fn)), math.sqrt(1 / tp + 1 / fp + 1 / fn + 1 / tn)


def _z_score(bins: Bins) -> float:
    """Return the Mann-Whitney statistic, in standard deviations."""
    positives, negatives = bins.totals
    if not positives or not negatives:
        return 0.0
    return (bins.auc - 0.5) / math.sqrt((positives + negatives + 1) / 12 / positives / negatives)
