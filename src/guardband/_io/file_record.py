"""The record of a sample that was read from tables."""

from collections.abc import Iterator, Sequence
from dataclasses import replace
from itertools import islice
from typing import Any

import numpy as np

from guardband._core.labels import is_positive, label_key
from guardband._core.types import Bools
from guardband._evidence.sample_record import (
    Labelling,
    SampleRecord,
    SomeRows,
    Thinner,
    are_too_narrow,
    rows_to_look_at,
)
from guardband._io import names, unused
from guardband._io.cells import tags_in
from guardband._io.reader import Block, Reader
from guardband._io.sheet import Cells, Chunk, Sheet, take_cells

_ROWS_FOR_BLANK_LABELS = 300_000


def file_record(reader: Reader) -> SampleRecord:
    unused.check_exist(reader.request.unused, reader.sheets[0].columns)
    return SampleRecord(
        left_out=reader.left_out,
        blank_scores=reader.without_score,
        some_rows=_some_rows(reader),
        labelling=_labelling(reader),
        has_counts="count" in reader.columns,
        dismissed=reader.request.unused,
    )


def _some_rows(reader: Reader) -> SomeRows:
    first, request = reader.sheets[0], reader.request
    used = [first.columns[j] for own in reader.positions(first).values() for j in own]
    suspects = unused.suspects(first.columns, used, [*request.unused, *request.unused_before])
    suspects = [name for name in suspects if len(names.matches(first, name)) == 1]
    total = reader.rows_used + reader.left_out
    rows = _read_again(reader, suspects, rows_to_look_at(total), None)
    return _read_again(reader, suspects, total, Thinner()) if are_too_narrow(rows) else rows


def _read_again(
    reader: Reader, suspects: list[str], left: int, thinner: Thinner | None
) -> SomeRows:
    """Read so many rows with the suspect columns, and keep the complete ones."""
    has_labels = bool(suspects) and "label" in reader.columns and "label" in reader.categories
    blocks: list[Block] = []
    cells: dict[str, list[Any]] = {name: [] for name in suspects}
    for sheet in (sheet for sheet in reader.sheets if set(suspects) <= set(sheet.columns)):
        for chunk, parsed in reader.chunks(_beginning(sheet, left)) if left else ():
            kept = np.all([parsed.has(role) for role in parsed], axis=0)
            if thinner is not None:
                kept &= thinner.picks(_positives(reader, parsed)[:, 0])
            rows = np.flatnonzero(kept[:left])
            blocks.append(Block({role: values[rows] for role, values in parsed.items()}))
            for name, own in cells.items():
                own += take_cells(_suspect_cells(sheet, chunk, name), rows)
            left = max(left - len(chunk), 0)
    block = Block.joined(blocks)
    columns = (unused.described(name, own) for name, own in cells.items())
    return SomeRows(
        block["score"].astype(np.float64),
        _positives(reader, block) if has_labels else None,
        block["group"][:, 0] if "group" in block else None,
        [column for column in columns if column is not None],
        min(block.rows / max(reader.rows_used, 1), 1),
    )


def _suspect_cells(sheet: Sheet, chunk: Chunk, name: str) -> Cells:
    index = sheet.columns.index(name)
    is_partition = name in sheet.partition
    return sheet.cells(chunk, index) if is_partition else chunk.lenient_column(index)


def _beginning(sheet: Sheet, rows: int) -> Sheet:
    """Cut a sheet short after the chunk that reaches so many rows. The first is already read."""

    def read(needed: Sequence[int], to_copy: bool) -> Iterator[Chunk]:
        if sheet.head is None:
            return
        yield sheet.head
        left = rows - len(sheet.head)
        later = islice(filter(len, sheet.chunks(range(len(sheet.columns)))), 1, None)
        while left > 0 and (chunk := next(later, None)) is not None:
            yield chunk
            left -= len(chunk)

    return replace(sheet, read=read)


def _positives(reader: Reader, block: Block) -> Bools:
    """Mark the true cells, with a column for each score. A blank label marks none."""
    values = reader.labels.values
    if block["score"].shape[1] > block["label"].shape[1]:  # it names a class, or lists tags
        named = [{label_key(tag) for tag in [value, *tags_in(value)]} for value in values]
        keys = [{label_key(name), str(index)} for index, name in enumerate(reader.classes)]
        marks = [[bool(own & key) for key in keys] for own in [*named, set()]]
        return np.array(marks, dtype=bool)[block["label"][:, 0]]
    meanings = [is_positive(value, reader.request.positive) for value in values]
    return np.array([*meanings, False])[block["label"]]


def _labelling(reader: Reader) -> Labelling | None:
    """Read the files again, if some labels are blank."""
    has_blanks = reader.left_out > reader.without_score and "label" in reader.columns
    if not has_blanks or reader.request.layout.has_sets:
        return None
    rng = np.random.default_rng(0)
    share = _ROWS_FOR_BLANK_LABELS / (reader.rows_used + reader.left_out)

    def is_looked_at(block: Block) -> Bools:
        if "unit" in block:  # whole units, by a multiplicative hash
            return np.asarray(block["unit"][:, 0] * 0.6180339887 % 1 < share) & block.has("unit")
        return rng.random(block.rows) < share

    blocks = reader.blocks()
    if reader.request.layout.has_tiers:  # labels are picked by the first tier's confidence
        blocks = (Block(each | {"score": each["score"][:, :1]}) for each in blocks)
    block = Block.joined(each.take(each.has("score") & is_looked_at(each)) for each in blocks)
    is_binary = not reader.request.layout.has_tiers and block["score"].shape[1] == 1
    return Labelling(
        block["score"],
        np.asarray((block["label"] >= 0).any(axis=1)),
        _positives(reader, block)[:, 0] if is_binary and "label" in reader.categories else None,
        reader.categories["group"].values,
        block["group"][:, 0] if "group" in block else np.zeros(block.rows, dtype=np.intp),
        # Where units must be whole, the reader has already refused any that is not.
        block["unit"][:, 0] if "unit" in block and not reader.request.needs_whole_units else None,
        block["sampled"][:, 0] if "sampled" in block else None,
    )
