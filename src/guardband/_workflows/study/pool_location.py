"""Where a study's pool lies. People share the state, so it holds only the files' names.

If the pool is not beside the state, a small file beside the state holds its paths.
"""

import os
from collections.abc import Sequence
from pathlib import Path

from guardband._core.atomic import write_text


def file_names(patterns: Sequence[str]) -> list[str]:
    return [Path(os.path.abspath(pattern)).name for pattern in patterns]  # noqa: PTH100


def remember(state_path: Path, patterns: Sequence[str]) -> None:
    folder, paths = state_path.absolute().parent, [Path(each).absolute() for each in patterns]
    lines = [str(p.relative_to(folder) if p.is_relative_to(folder) else p) for p in paths]
    if lines == file_names(patterns):
        _paths_file(state_path).unlink(missing_ok=True)
    else:
        write_text(_paths_file(state_path), "".join(f"{line}\n" for line in lines))


def recall(state_path: Path, names: Sequence[str]) -> list[str]:
    """Return the paths of the pool whose files have these names."""
    if _paths_file(state_path).is_file():
        names = _paths_file(state_path).read_text("utf-8").splitlines()
    return [str(state_path.parent / name) for name in names]


def _paths_file(state_path: Path) -> Path:
    return state_path.with_name(f"{state_path.name}.pool")
