"""The embedded DuckDB, within a memory budget."""

import glob
from contextlib import ExitStack
from pathlib import Path
from typing import Any

from guardband._io.source import scratch_folder


def connect(stack: ExitStack, **settings: Any) -> Any:
    """Open an in-memory DuckDB connection that lasts until ``stack`` closes."""
    import duckdb

    config: dict[str, Any] = {
        "memory_limit": "400MB",
        "temp_directory": str(scratch_folder(stack)),
        "autoinstall_known_extensions": False,
    }
    connection = stack.enter_context(duckdb.connect(config=config | settings))
    connection.execute("SET enable_progress_bar = false")
    return connection


def error() -> type[Exception]:
    """Return DuckDB's base exception, importing DuckDB only now."""
    import duckdb

    return duckdb.Error


def text(value: str) -> str:
    """Quote text as an SQL literal. A bound parameter would make DuckDB import pandas."""
    return "'" + value.replace("'", "''") + "'"


def file(path: Path) -> str:
    """Quote a path as an SQL literal that DuckDB will not expand as a glob."""
    return text(glob.escape(str(path.resolve())))
