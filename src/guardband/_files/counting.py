"""Files to tallies: in memory while the rows are few, through DuckDB once they are many."""

import glob
import sys
import threading
from collections.abc import Iterator
from contextlib import ExitStack, contextmanager
from dataclasses import replace
from itertools import chain
from pathlib import Path
from typing import Any

import numpy as np
import pyarrow as pa
from pyarrow import parquet

from guardband._base.errors import InputError
from guardband._base.labels import is_missing, label_key
from guardband._data.bins import HELD_ROWS, Counted
from guardband._data.columns import count_columns, describe_labels
from guardband._files.cells import BLANK_WORDS
from guardband._files.opening import scratch_folder
from guardband._files.parquet import schema_of
from guardband._files.reader import Block, Reader, joined

_MEMORY_LIMIT = "400MB"


def count_files(reader: Reader, positive: str | None, stack: ExitStack) -> Counted:
    """The tallies may count again later, so they last only as long as ``stack``."""
    if _is_large_parquet(reader):
        return _count_parquet(reader, positive, stack)
    blocks, held, rows = reader.complete(reader.blocks()), [], 0
    for block in blocks:
        held.append(block)
        if (rows := rows + len(block.scores)) > HELD_ROWS:
            counted = _count_spooled(reader, chain(held, blocks), positive, stack)
            break
    else:
        block = joined(held)
        labels = np.array(reader.coding(positive).positive)[block.labels[:, 0]]
        counted = count_columns(labels, block.scores[:, 0], None, reader.group_names(block))
    settings, notes = describe_labels(reader.coding(positive), positive)
    return replace(counted, settings=settings, notes=notes)


def _is_large_parquet(reader: Reader) -> bool:
    """Whether DuckDB can read the files itself: typed scores, and the same columns in each."""
    sheets = reader.sheets
    if any(s.kind != "parquet" for s in sheets) or sum(s.rows or 0 for s in sheets) <= HELD_ROWS:
        return False
    schema = schema_of(sheets[0])
    kind = schema.field(reader.positions(sheets[0])["score"][0]).type
    typed = kind in (pa.float32(), pa.float64()) or pa.types.is_integer(kind)
    alike = all(schema_of(sheet).equals(schema) for sheet in sheets[1:])
    return typed and alike and not reader.request.missing


def _count_parquet(reader: Reader, positive: str | None, stack: ExitStack) -> Counted:
    import duckdb

    from guardband._engines.frames import count_frame

    # Columns are chosen by position, so no name from the file ever enters a query.
    at = {role: own[0] for role, own in reader.positions(reader.sheets[0]).items() if own}
    chosen = ", ".join(f'#{index + 1} AS "{role}"' for role, index in at.items())
    frame = _relation([sheet.path for sheet in reader.sheets], stack).project(chosen)
    for role in at.keys() - {"score"}:
        distinct = frame.project(f'"{role}"').distinct().limit(100_001)
        values = [value for (value,) in distinct.fetchall()]
        words = BLANK_WORDS if role == "label" else ()
        for value in values:
            if value != value:  # DuckDB would settle a comparison from statistics that omit NaN
                frame = frame.filter(f'NOT isnan("{role}")')
            elif value is not None and (is_missing(value) or label_key(value) in words):
                frame = frame.filter(
                    duckdb.ColumnExpression(role) != duckdb.ConstantExpression(value)
                )
        if None in values:
            frame = frame.filter(f'"{role}" IS NOT NULL')
    if not np.isnan(blank := reader.request.blank_score):
        filled = f"CASE WHEN NOT isnan(score::DOUBLE) THEN score ELSE '{blank}'::DOUBLE END"
        frame = frame.project(f"* REPLACE ({filled} AS score)")
    rows = 0
    by_label = frame.aggregate(
        "label, count(*), count(*) FILTER (NOT isnan(score::DOUBLE))", "label"
    )
    for label, labelled, scored in by_label.fetchall():
        reader.without_score[label] += labelled - scored
        rows += scored
    frame = frame.filter("NOT isnan(score::DOUBLE)")
    reader.left_out = sum(sheet.rows or 0 for sheet in reader.sheets) - rows
    reader.finish(rows)
    group = "group" if "group" in at else None
    return count_frame(frame, "label", "score", positive, group, "--positive")


def _count_spooled(
    reader: Reader, blocks: Iterator[Block], positive: str | None, stack: ExitStack
) -> Counted:
    """Write the scores and codes to a temporary file, and let DuckDB count that."""
    from guardband._engines.frames import count_frame

    path = scratch_folder(stack) / "rows.parquet"
    schema = pa.schema({"score": pa.float64(), "code": pa.int32(), "group": pa.int32()})
    with parquet.ParquetWriter(path, schema, use_dictionary=["code", "group"]) as writer:
        for block in blocks:
            writer.write(
                pa.table([block.scores[:, 0], block.labels[:, 0], block.groups], schema=schema)
            )
    codes = ", ".join(map(str, [-1, *np.flatnonzero(reader.coding(positive).positive)]))
    frame = _relation([path], stack).project(f'score, code IN ({codes}) AS label, "group"')
    counted = count_frame(
        frame, "label", "score", None, "group" if reader.columns["group"] else None
    )
    if not reader.columns["group"]:
        return counted
    named = {reader.groups.values[int(code or 0)]: own for code, own in counted.tallies.items()}
    return replace(counted, tallies=named)


def _relation(paths: list[Path], stack: ExitStack) -> Any:
    import duckdb

    config: dict[str, Any] = {
        "memory_limit": _MEMORY_LIMIT,
        "temp_directory": str(scratch_folder(stack)),
        "preserve_insertion_order": False,
        "autoinstall_known_extensions": False,
    }
    stack.enter_context(_translated(duckdb))
    connection = stack.enter_context(duckdb.connect(config=config))
    connection.execute("SET enable_progress_bar = true; SET enable_progress_bar_print = false")
    if sys.stderr.isatty():
        stack.enter_context(_progress(connection))
    files = [glob.escape(str(path.resolve())) for path in paths]
    return connection.read_parquet(files, hive_partitioning=False)


@contextmanager
def _translated(duckdb: Any) -> Iterator[None]:
    try:
        yield
    except duckdb.Error as error:
        detail = str(error).partition("\n")[0].rstrip(".")
        raise InputError(
            f"DuckDB could not count the rows: {detail}. Check that the files are whole, and that "
            "TMPDIR has room."
        ) from None


@contextmanager
def _progress(connection: Any) -> Iterator[None]:
    """A bar that follows each pass."""
    from rich import console, progress

    done = threading.Event()
    with progress.Progress(console=console.Console(stderr=True), transient=True) as bar:
        task = bar.add_task("Counting", total=100)

        def follow() -> None:
            while not done.wait(0.1):
                bar.update(task, completed=max(connection.query_progress(), 0))

        thread = threading.Thread(target=follow, daemon=True)
        thread.start()
        try:
            yield
        finally:
            done.set()
            thread.join()
