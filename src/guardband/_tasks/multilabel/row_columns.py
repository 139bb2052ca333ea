"""The unit and the group of each row, where the rows themselves may be files or batches."""

import os
from collections.abc import Mapping
from typing import Any

import numpy as np

from guardband._core.arrays import same_length
from guardband._core.errors import InputError
from guardband._core.labels import as_groups
from guardband._evidence.rows import check_group_count
from guardband._evidence.source import Inputs
from guardband._io import array_files
from guardband._rules.language import Groups
from guardband._tasks.multilabel.counts import SetSummary
from guardband._tasks.multilabel.inputs import shuffles


def row_column(inputs: Inputs, option: str, y_score: Any) -> Any:
    """Return the units or the groups in the order of the rows of the opened scores, or None."""
    if (column := inputs.columns.get(option)) is None:
        return None
    if shuffles(inputs.y_true):
        raise InputError(f"A loader that shuffles cannot be paired with {option}. Turn that off.")
    is_folder = isinstance(y_score, array_files.ArrayFolder)
    if is_folder and isinstance(column, Mapping):
        return array_files.for_each_file(y_score, column, option)
    if is_folder and isinstance(inputs.y_score, str | os.PathLike):
        raise InputError(f"For a folder, give {option} as a dict by the name of each file.")
    return column


def checked_groups(column: Any, summary: SetSummary) -> Groups:
    names, codes = as_groups(column)
    same_length(y_true=summary.positives, groups=codes)
    check_group_count(len(names))
    units = summary.units
    if units is not None and len(np.unique(units * len(names) + codes)) > units.max() + 1:
        raise InputError(
            "A unit has rows in several groups, and there is no proof for that. Give each unit one "
            "group, or certify each group's rows alone, with attempts set to the number of groups."
        )
    return Groups(names, codes)
