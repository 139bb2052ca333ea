"""Signs in a table of losses that its rows are no plain random sample."""

import numpy as np
import scipy  # loads scipy.special on first use

from guardband._core.errors import listing
from guardband._core.types import Floats, Ints
from guardband._explain.diagnosis import Refusal
from guardband._methods.results import Result
from guardband._tasks.losses.inputs import LossInput

_FEWEST_QUESTIONS = 20  # a column with fewer values names topics, or versions
_LEVEL = 0.02  # how often independent rows are taken for dependent ones


def skipped_hard_rows(data: LossInput, result: Result) -> Refusal | None:
    """Refuse if a candidate passed, but the others did plainly worse on the rows it skipped."""
    if data.table is None or not (data.table.has_gaps and data.rows_are_paired):
        return None
    passed = result.candidates[result.certified].tolist()
    flattered = sorted({i for t in data.table.tables for i in _skipped_harder_rows(t, passed)})
    if not flattered:
        return None
    return Refusal(
        "biased_labels",
        f"The rows that {listing((data.candidates[i] for i in flattered), 4)} had no result for "
        "are harder than the rest, judging by the other candidates, so they are no random subset. "
        "Leave out skip_missing (--skip-missing), to count them as failures.",
    )


def _skipped_harder_rows(losses: Floats, columns: list[int]) -> list[int]:
    """Compare the other candidates' losses, each less its own mean, on the rows run and skipped."""
    was_run, found = ~np.isnan(losses), []
    excess = np.nan_to_num(losses - np.nanmean(losses, axis=0))
    totals, counts = excess.sum(axis=1), was_run.sum(axis=1)
    for column in columns:
        others = counts - was_run[:, column]
        hardness = ((totals - excess[:, column]) / np.maximum(others, 1))[others > 0]
        run = was_run[others > 0, column]
        if run.any() and not run.all():
            error = hardness.std() * np.sqrt(1 / run.sum() + 1 / (~run).sum())
            if hardness[~run].mean() - hardness[run].mean() > 3 * error + 1e-9:
                found.append(column)
    return found


def repeats_are_alike(losses: Floats, questions: Ints) -> bool:
    """Return whether rows of one question are more alike than chance, by analysis of variance."""
    for column in losses.T:
        kept = (questions >= 0) & ~np.isnan(column)
        _, codes, sizes = np.unique(questions[kept], return_inverse=True, return_counts=True)
        between_df, within_df = len(sizes) - 1, len(codes) - len(sizes)
        if len(sizes) < _FEWEST_QUESTIONS or within_df < 0.05 * len(codes):
            continue
        values = column[kept] - column[kept].mean()
        between, total = (np.bincount(codes, values) ** 2 / sizes).sum(), (values**2).sum()
        if total > 1e-12:
            within_share = max(1 - between / total, 0)
            p_value = scipy.special.betainc(within_df / 2, between_df / 2, within_share)
            if p_value < _LEVEL / losses.shape[1]:
                return True
    return False
