"""A file's bytes and its text, however it was compressed and encoded."""

import bz2
import codecs
import gzip
import io
import lzma
import re
import shutil
import sys
import tempfile
import zipfile
import zlib
from collections.abc import Callable, Iterator
from contextlib import AbstractContextManager, ExitStack, contextmanager
from dataclasses import dataclass
from pathlib import Path
from typing import IO, Any

import pyarrow as pa

from guardband._base.errors import InputError, explain_read_errors, listing

MOST_LINE = 16 << 20
_BLOCK = 2 << 20
_SAMPLED_BLOCKS = 16
# What spreadsheets save. Given every code page to choose from, the detector misreads Zürich.
_USUAL_ENCODINGS = [
    "cp1252",
    "cp1251",
    "cp932",
    "gb18030",
    "utf_16",
    "utf_16_le",
    "utf_16_be",
    "utf_32",
]
_RUN = r"[^\x00-\x7f]+"
_AMONG_LATIN = r"[a-zA-Z0-9][^\x00-\x7f]{1,2}[\x00-\x7f]|[\x00-\x7f][^\x00-\x7f]{1,2}[a-zA-Z0-9]"
_DAMAGED = (OSError, EOFError, zlib.error, lzma.LZMAError, zipfile.BadZipFile, pa.ArrowException)


def _only_member(path: Path) -> IO[bytes]:
    """The one file in a zip archive, or the archive itself if that is a workbook."""
    with zipfile.ZipFile(path) as archive:
        if {"[Content_Types].xml", "mimetype"} & set(archive.namelist()):
            return path.open("rb")
        files = [m for m in archive.infolist() if not m.is_dir() and "__MACOSX" not in m.filename]
        if len(files) != 1 or files[0].flag_bits & 1:
            held = listing(member.filename for member in files)
            raise InputError(f"{path} must hold one file, with no password. Unpack it: {held}.")
        return archive.open(files[0])


# By a file's first bytes, as standard input has no name.
_UNPACKERS: dict[bytes, Callable[[Path], Any]] = {
    b"\x1f\x8b": gzip.open,
    **{b"BZh%d1AY" % level: bz2.open for level in range(1, 10)},
    b"\xfd7zXZ": lzma.open,
    b"\x28\xb5\x2f\xfd": lambda path: io.BufferedReader(pa.input_stream(str(path), "zstd")),
    b"PK\x03\x04": _only_member,
}


@dataclass
class Source:
    """A file that can be read again and again. What it copies lasts as long as ``stack``."""

    name: str
    path: Path
    stack: ExitStack

    @classmethod
    def of(cls, name: str, stack: ExitStack) -> "Source":
        """A file, or a copy of a pipe. The name '-' is standard input."""
        if Path(name).is_file():
            return cls(name, Path(name), stack)
        source = cls(
            "standard input" if name == "-" else name, scratch_folder(stack) / "input", stack
        )
        with source.reading(), source.path.open("wb") as copy:
            pipe = sys.stdin.buffer if name == "-" else stack.enter_context(Path(name).open("rb"))  # noqa: SIM115
            shutil.copyfileobj(pipe, copy)
        return source

    def reading(self, *other_errors: type[Exception]) -> AbstractContextManager[None]:
        """Turn a library's error about a damaged file into an `InputError`."""
        advice = "Check the path, and that the file is whole."
        return explain_read_errors(self.name, (*_DAMAGED, *other_errors), advice)

    @contextmanager
    def unpacked(self) -> Iterator[IO[bytes]]:
        with self.reading(NotImplementedError), self.path.open("rb") as stream:
            start = stream.peek(8)
            unpack = next((f for magic, f in _UNPACKERS.items() if start.startswith(magic)), None)
            with stream if unpack is None else unpack(self.path) as content:
                yield content

    def unpacked_file(self, magic: bytes) -> Path:
        """For the formats that are read out of order. Their content starts with ``magic``."""
        with self.path.open("rb") as stream:
            if stream.read(len(magic)) == magic:
                return self.path
        path = scratch_folder(self.stack) / "unpacked"
        with self.unpacked() as stream, path.open("wb") as copy:
            shutil.copyfileobj(stream, copy)
        return path

    def encoding(self) -> str:
        with self.unpacked() as stream:
            blocks = (stream.read(_BLOCK) + stream.readline(_BLOCK) for _ in range(_SAMPLED_BLOCKS))
            sample = next((b for b in blocks if not b.isascii() or b"\0" in b[:2]), b"")
        # The detector can mistake UTF-8, above all with a stray byte in it.
        text = sample.decode(errors="surrogateescape")
        strays = len(sample) - len(text.encode(errors="ignore"))
        wide = len(sample) - len(text)
        if b"\0" not in sample[:2] and 10 * strays <= wide:
            return "utf-8-sig" if sample.startswith(codecs.BOM_UTF8) else "utf-8"
        from charset_normalizer import from_bytes

        sample = sample[:-1] if len(sample) % 2 and b"\0" in sample[:4] else sample
        found = from_bytes(sample, cp_isolation=_USUAL_ENCODINGS).best()
        # It also takes the £ of £100 or the µ of µg for Japanese, or for no text. Real words
        # stand apart from Latin letters.
        if not (found and found.encoding.startswith("utf")) and "\ufffd" not in sample.decode(
            "cp1252", "replace"
        ):
            text = str(found) if found else sample.decode("cp1252")
            if len(re.findall(_AMONG_LATIN, text)) > 0.4 * len(re.findall(_RUN, text)):
                return "cp1252"
        return codecs.lookup(found.encoding if found else "utf-8").name

    def blocks(self, encoding: str) -> Iterator[str]:
        """The text, in runs of whole lines. A byte that does not decode is carried along."""
        with self.unpacked() as stream, self.reading(UnicodeError):
            text = io.TextIOWrapper(stream, encoding, "surrogateescape", newline="")
            while block := text.read(_BLOCK):
                rest = text.readline(MOST_LINE)
                if len(rest) == MOST_LINE:
                    raise InputError(
                        f"{self.name} has a line over {MOST_LINE >> 20} MB. Shorten its cells."
                    )
                yield block + rest


def scratch_folder(stack: ExitStack) -> Path:
    return Path(stack.enter_context(tempfile.TemporaryDirectory(ignore_cleanup_errors=True)))
