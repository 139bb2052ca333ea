"""Files to tallies: in memory while the rows are few, through DuckDB once they are many."""

import sys
from collections.abc import Iterator
from contextlib import ExitStack, contextmanager
from dataclasses import replace
from functools import partial
from itertools import chain
from pathlib import Path
from typing import Any

import numpy as np
import pyarrow as pa

from guardband._core.errors import InputError
from guardband._core.labels import plain
from guardband._evidence.rows import ScoredRows, describe_labels
from guardband._evidence.tally import HELD_ROWS, Tallies
from guardband._io import database
from guardband._io.columnar import ArrowSheet
from guardband._io.reader import Block, Reader
from guardband._io.source import scratch_folder


def count_files(reader: Reader, positive: str | None, stack: ExitStack) -> Tallies:
    """The tallies may count again later, so they last only as long as ``stack``."""
    if _is_large_parquet(reader):
        return _count_parquet(reader, positive, stack)
    blocks, held, rows = reader.complete(reader.blocks()), [], 0
    for block in blocks:
        held.append(block)
        if (rows := rows + block.rows) > HELD_ROWS:
            tallies = _count_spooled(reader, chain(held, blocks), positive, stack)
            break
    else:
        block = Block.joined(held)
        labels = np.array(reader.coding(positive).positive)[block["label"][:, 0]]
        groups = block["group"][:, 0] if "group" in block else None
        tallies = _named(ScoredRows(labels, block["score"][:, 0]).tallies(groups), reader)
    settings, notes = describe_labels(reader.coding(positive), positive)
    return replace(tallies, settings=settings, notes=notes)


def _is_large_parquet(reader: Reader) -> bool:
    """Whether DuckDB can read the files itself: typed scores, and the same columns in each."""
    sheets = [s for s in reader.sheets if isinstance(s, ArrowSheet) and s.is_parquet]
    if len(sheets) < len(reader.sheets) or sum(sheet.rows or 0 for sheet in sheets) <= HELD_ROWS:
        return False
    schema, at = sheets[0].schema, reader.positions(sheets[0])
    if (
        reader.request.missing
        or len(at.get("group", ())) > 1
        or max(own[0] for own in at.values()) >= len(schema)
    ):
        return False
    kind = schema.field(at["score"][0]).type
    typed = kind in (pa.float32(), pa.float64()) or pa.types.is_integer(kind)
    return typed and all(sheet.schema.equals(schema) for sheet in sheets[1:])


def _count_parquet(reader: Reader, positive: str | None, stack: ExitStack) -> Tallies:
    import duckdb

    from guardband._io.frames import count_frame

    # Columns are chosen by position, so no name from the file ever enters a query.
    at = {role: own[0] for role, own in reader.positions(reader.sheets[0]).items()}
    chosen = ", ".join(f'#{index + 1} AS "{role}"' for role, index in at.items())
    frame = _relation([sheet.path for sheet in reader.sheets], stack).project(chosen)
    for role in at.keys() - {"score"}:
        distinct = frame.project(f'"{role}"').distinct().limit(100_001)
        values = [value for (value,) in distinct.fetchall()]
        codes = reader.categories[role].read(values, partial(_in_column, reader, role))
        for value, code in zip(values, codes, strict=True):
            if value != value:  # DuckDB would settle a comparison from statistics that omit NaN
                frame = frame.filter(f'NOT isnan("{role}")')
            elif value is not None and code < 0:
                frame = frame.filter(
                    duckdb.ColumnExpression(role) != duckdb.ConstantExpression(value)
                )
        if None in values:
            frame = frame.filter(f'"{role}" IS NOT NULL')
    has_score = "NOT isnan(score::DOUBLE)"
    ((rows, scored),) = frame.aggregate(f"count(*), count(*) FILTER ({has_score})").fetchall()
    if np.isnan(blank := reader.request.blank_score):
        frame, reader.without_score, rows = frame.filter(has_score), rows - scored, scored
    elif scored < rows:
        filled = f"CASE WHEN {has_score} THEN score ELSE '{blank}'::DOUBLE END"
        frame, reader.filled_scores = frame.project(f"* REPLACE ({filled} AS score)"), rows - scored
    reader.left_out = sum(sheet.rows or 0 for sheet in reader.sheets) - rows
    reader.finish(rows)
    reader.labels.check()
    group = "group" if "group" in at else None
    return count_frame(frame, "label", "score", positive, group, "--positive")


def _in_column(reader: Reader, role: str, _row: int) -> str:
    return f"in the column {reader.columns[role][0]!r}"


def _count_spooled(
    reader: Reader, blocks: Iterator[Block], positive: str | None, stack: ExitStack
) -> Tallies:
    """Write the scores and codes to a temporary file, and let DuckDB count that."""
    from pyarrow import parquet

    from guardband._io.frames import count_frame

    path = scratch_folder(stack) / "rows.parquet"
    schema = pa.schema({"score": pa.float64(), "code": pa.int32(), "group": pa.int32()})
    with parquet.ParquetWriter(path, schema, use_dictionary=["code", "group"]) as writer:
        for block in blocks:
            groups = block.get("group", block["label"])
            writer.write(
                pa.table([block["score"][:, 0], block["label"][:, 0], groups[:, 0]], schema=schema)
            )
    codes = ", ".join(map(str, [-1, *np.flatnonzero(reader.coding(positive).positive)]))
    frame = _relation([path], stack).project(f'score, code IN ({codes}) AS label, "group"')
    group = "group" if "group" in reader.columns else None
    return _named(count_frame(frame, "label", "score", None, group), reader)


def _named(tallies: Tallies, reader: Reader) -> Tallies:
    """With the groups' names in place of their codes."""
    if None in tallies.by_group:
        return tallies
    names = reader.categories["group"].values
    return replace(
        tallies, by_group={plain(names[int(k or 0)]): v for k, v in tallies.by_group.items()}
    )


def _relation(paths: list[Path], stack: ExitStack) -> Any:
    stack.enter_context(_translated())
    connection = database.connect(stack)
    connection.execute("SET preserve_insertion_order = false")
    if sys.stderr.isatty():
        from rich.console import Console

        stack.enter_context(Console(stderr=True).status("Counting"))
    files = ", ".join(map(database.file, paths))
    return connection.sql(f"FROM read_parquet([{files}], hive_partitioning = false)")


@contextmanager
def _translated() -> Iterator[None]:
    try:
        yield
    except database.error() as error:
        detail = str(error).partition("\n")[0].rstrip(".")
        raise InputError(
            f"DuckDB could not count the rows: {detail}. Check that the files are whole, and that "
            "TMPDIR has room."
        ) from None
