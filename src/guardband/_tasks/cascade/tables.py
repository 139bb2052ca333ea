"""A cascade's rows, from a table with a confidence and a result for each tier."""

import numpy as np
import pyarrow as pa

from guardband._core.errors import InputError, count
from guardband._core.types import Floats
from guardband._evidence.source import Inputs
from guardband._io import names
from guardband._io.files import FileSource
from guardband._io.reader import Block, Reader


def every_tier(files: FileSource) -> Inputs:
    """Read rows to certify on, where every tier was run on every row."""
    reader = files.reader
    names.check_say_right(reader.columns["label"], files.request.positive)
    every = Block.joined(reader.blocks())
    if in_part := int(((every["label"] >= 0).any(axis=1) & ~every.has("label")).sum()):
        raise InputError(
            f"Some tier has no result in {count(in_part, 'row')} where another has one. Leaving "
            "those out could flatter the cascade. Run every tier on every row, or mark a tier that "
            "gave no answer as wrong."
        )
    block = Block.joined(reader.complete([every]))
    right = pa.table(list(_results(reader, block).T), names=reader.columns["label"])
    if "cost" not in block:
        return Inputs(right, block["score"])
    costs = pa.table(list(block["cost"].T), names=reader.columns["cost"])
    return Inputs(right, block["score"], {"costs": costs})


def tiers_reached(files: FileSource, *, needs_result: bool) -> Inputs:
    """Read fresh rows, where a tier that a row never reached has a blank confidence and result."""
    reader = files.reader
    block = Block.joined(reader.blocks())
    if needs_result and "label" in block:
        block = block.take(np.asarray((block["label"] >= 0).any(axis=1)))
    if "id" in block:
        block = block.take(block.has("id"))
    results = _results(reader, block) if "label" in block else None
    return Inputs(results, block["score"], reader.other_columns(block))


def _results(reader: Reader, block: Block) -> Floats:
    """Return rows × tiers of 1 for right, 0 for wrong and NaN for a blank."""
    coding = reader.coding(reader.request.positive, complete=False)
    return np.array([*coding.positive, np.nan])[block["label"]]
