"""Reading documents from a table with a list of labels and a list of scores in each row."""

from pathlib import Path
from typing import Any

import pyarrow as pa

from guardband._core.errors import InputError, explain_read_errors, listing
from guardband._io.files import FileSource

_ADVICE = (
    "Give JSON Lines or Parquet with a list of labels and one of scores for each document, an NPZ "
    "file, or a folder of scores with --label and the folder of masks."
)
_USUAL = {"label": ("labels", "label", "mask"), "score": ("scores", "score"), "unit": ()}


def read_documents(files: FileSource) -> tuple[dict[str, list[Any]], dict[str, list[Any]]]:
    """Return the values of each role's column, and of the columns that hold no list."""
    from pyarrow import json, parquet

    request, tables, by_role = files.request, [], {}
    source = listing(request.files)
    with explain_read_errors(source, (OSError, pa.ArrowException), _ADVICE):
        for name in request.files:
            is_parquet = Path(name).suffix.lower() in (".parquet", ".pq")
            tables.append(parquet.read_table(name) if is_parquet else json.read_json(name))
        table = pa.concat_tables(tables, promote_options="permissive")
    others = [each.name for each in table.schema if not pa.types.is_nested(each.type)]
    for role, usual in _USUAL.items():
        if wanted := request.named[role] or (usual and request.remembered.get(role, usual)):
            found = [name for name in wanted if name in table.column_names]
            if len(found) != 1 or (found[0] in others) != (role == "unit"):
                columns = listing(table.column_names)
                raise InputError(f"{source} has {columns}. Name one with --{role}. {_ADVICE}")
            files.columns[role], by_role[role] = found, table[found[0]].to_pylist()
    return by_role, {name: table[name].to_pylist() for name in others}
