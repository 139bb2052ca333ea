"""Writing a file so that it appears whole or not at all."""

import os
import secrets
import shutil
import tempfile
from collections.abc import Iterator, Mapping
from contextlib import ExitStack, contextmanager
from pathlib import Path
from typing import Any, BinaryIO

from guardband._core.errors import InputError


@contextmanager
def atomic_write(path: str | os.PathLike[str]) -> Iterator[BinaryIO]:
    """Yield a stream to a file beside ``path``, which replaces it if the block raises no error."""
    try:
        target = Path(path)
        if target.exists() and not target.is_file():  # a device or pipe is written, not replaced
            with target.open("wb") as stream:
                yield stream
            return
        target = target.resolve()
        temporary = target.with_name(f".{target.name[:100]}.{secrets.token_hex(4)}.tmp")
        try:
            with temporary.open("xb") as stream:
                if target.exists():
                    shutil.copymode(target, temporary)
                yield stream
                stream.flush()
                os.fsync(stream.fileno())
            temporary.replace(target)
        finally:
            temporary.unlink(missing_ok=True)
    except BrokenPipeError:
        raise
    except OSError as error:
        raise InputError(
            f"Cannot write {path}: {error.strerror or error}. "
            "Choose a file in a folder that exists, is writable and has room."
        ) from None


@contextmanager
def atomic_folder(path: Path) -> Iterator[Path]:
    """Yield a folder beside ``path``, which takes that new name if the block raises no error."""
    try:
        with tempfile.TemporaryDirectory(dir=path.parent, prefix=".") as holder:
            (draft := Path(holder) / "draft").mkdir()
            yield draft
            draft.rename(path)
    except OSError as error:
        raise InputError(
            f"Cannot write {path}: {error.strerror or error}. Name a new folder, in one that is "
            "writable and has room."
        ) from None


def write_text(path: str | os.PathLike[str], text: str) -> None:
    """Write UTF-8 text atomically."""
    write_all({path: text})


def write_all(texts: Mapping[Any, str]) -> None:
    """Write several files, putting none in place until all have been written."""
    with ExitStack() as stack:
        for path, text in texts.items():
            stream = stack.enter_context(atomic_write(path))
            stream.write(text.encode("utf-8", "backslashreplace"))
            stream.flush()
