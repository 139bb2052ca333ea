"""A cascade's rows, from a table with a confidence and a result for each tier."""

from collections.abc import Sequence

import numpy as np
import pyarrow as pa

from guardband._core.errors import InputError, listing, show
from guardband._core.labels import strip_shared_word, yes_or_no
from guardband._core.types import Bools, Floats
from guardband._evidence.source import Inputs
from guardband._io import names
from guardband._io.files import FileSource
from guardband._io.reader import Block, Reader
from guardband._tasks.cascade.rows import in_tier_order, tiers_named


def every_tier(files: FileSource, *, is_sampled: bool) -> Inputs:
    """Read rows to certify on, leaving out only those with no result at all."""
    reader = files.reader
    names.check_say_right(reader.columns["label"], files.request.positive)
    # The checks on a sample take the first column of confidences for the first tier's.
    scores = reader.columns["score"]
    tiers = tiers_named(scores, strip_shared_word(reader.columns["label"])) if scores[1:] else None
    if tiers is not None and max(tiers) < len(tiers):
        reader.columns["score"] = [scores[index] for index in np.argsort(tiers)]
    every = Block.joined(reader.blocks())
    has_result = np.asarray((every["label"] >= 0).any(axis=1))
    # For agreement, a row that no tier answered needs no result. It is kept unless the file has
    # unlabelled rows, as it might then be one of them.
    went_on = ~np.isfinite(every["score"]).any(axis=1)
    is_about_agreement = every["label"].shape == every["score"].shape
    if is_about_agreement and not is_sampled and (has_result | went_on).all():
        has_result[:] = True
    block = _rows_to_use(every, has_result)
    reader.left_out = every.rows - block.rows
    reader.finish(block.rows)
    _check_found_results(reader)

    def named(role: str, values: Floats) -> pa.Table:
        return pa.table(list(values.T), names=reader.columns[role])

    costs = {"costs": named("cost", block["cost"])} if "cost" in block else {}
    results, scores = named("label", _results(reader, block)), named("score", block["score"])
    return Inputs(results, scores, reader.other_columns(block) | costs)


def tiers_reached(files: FileSource, tiers: Sequence[str], *, needs_result: bool) -> Inputs:
    """Read fresh rows, where a tier that a row never reached has a blank confidence and result."""
    reader = files.reader
    block = Block.joined(reader.blocks())
    kept = np.ones(block.rows, dtype=bool)
    if needs_result and "label" in block:
        kept = np.asarray((block["label"] >= 0).any(axis=1))
    reader.rows_used, reader.left_out = int(kept.sum()), int((~kept).sum())
    block = _rows_to_use(block, kept)
    if "id" in block:
        block = block.take(block.has("id"))
    results = _results(reader, block) if "label" in block else None
    if results is not None and results.shape[1] > 1:
        results = in_tier_order(results, reader.columns["label"], tiers)
    scores = in_tier_order(block["score"], reader.columns["score"], tiers)
    return Inputs(results, scores, reader.other_columns(block))


def _check_found_results(reader: Reader) -> None:
    """Refuse true answers, such as a column 'gold', that were taken for results by their name."""
    request, values = reader.request, reader.labels.values
    if request.named["label"] or request.positive is not None or reader.columns["label"][1:]:
        return
    if len(values) > 2 and not any(map(yes_or_no, values)):
        raise InputError(
            f"The column {show(reader.columns['label'][0])} holds {listing(values, 6)}, not right "
            "or wrong. A cascade needs a column for each tier that says whether it was right, so "
            f"repeat --label. {names.ask_for_column(reader.sheets[0], '--label')}"
        )


def _rows_to_use(block: Block, kept: Bools) -> Block:
    """Leave out the other rows, which must be whole units."""
    if "unit" in block:
        units = block["unit"][:, 0]
        if (units[kept] < 0).any():
            raise InputError("Some rows have a blank unit. Give every row its unit.")
        if np.isin(units[~kept], units[kept]).any():
            raise InputError(
                "Some units have results for only some of their rows. Label every row of units "
                "picked at random, and mark a tier that gave no answer as wrong."
            )
    return block.take(kept)


def _results(reader: Reader, block: Block) -> Floats:
    """Return rows × tiers of 1 for right, 0 for wrong and NaN for a blank."""
    coding = reader.coding(reader.request.positive, complete=False)
    return np.array([*coding.positive, np.nan])[block["label"]]
