"""The embedded DuckDB, within a memory budget."""

import glob
from contextlib import ExitStack
from pathlib import Path
from typing import Any

from guardband._files.source import scratch_folder


def connect(stack: ExitStack) -> Any:
    import duckdb

    config: dict[str, Any] = {
        "memory_limit": "400MB",
        "temp_directory": str(scratch_folder(stack)),
        "autoinstall_known_extensions": False,
    }
    connection = stack.enter_context(duckdb.connect(config=config))
    connection.execute("SET enable_progress_bar = false")
    return connection


def error() -> type[Exception]:
    import duckdb

    return duckdb.Error


def text(value: str) -> str:
    """A literal. A bound parameter would make DuckDB import pandas."""
    return "'" + value.replace("'", "''") + "'"


def file(path: Path) -> str:
    return text(glob.escape(str(path.resolve())))
