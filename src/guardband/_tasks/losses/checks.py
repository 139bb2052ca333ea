"""Signs in a table of losses that its rows are no plain random sample."""

import numpy as np

from guardband._core.errors import listing
from guardband._core.types import Floats
from guardband._explain.diagnosis import Refusal
from guardband._methods.results import Result
from guardband._tasks.losses.inputs import LossInput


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
