"""Reading a file's bytes and its text, however it was compressed and encoded."""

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

from guardband._core.errors import InputError, explain_read_errors, listing

MAX_LINE_LENGTH = 16 << 20
_BLOCK_SIZE = 2 << 20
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
_NON_ASCII_RUN = r"[^\x00-\x7f]+"
_BESIDE_LATIN = r"[a-zA-Z0-9][^\x00-\x7f]{1,2}[\x00-\x7f]|[\x00-\x7f][^\x00-\x7f]{1,2}[a-zA-Z0-9]"
_READ_ERRORS = (
    OSError,
    EOFError,
    zlib.error,
    lzma.LZMAError,
    zipfile.BadZipFile,
    pa.ArrowException,
)


def _open_zip_member(path: Path) -> IO[bytes]:
    """Open the one file in a zip archive, or the archive itself if that is a workbook."""
    with zipfile.ZipFile(path) as archive:
        if {"[Content_Types].xml", "mimetype"} & set(archive.namelist()):
            return path.open("rb")
        files = [m for m in archive.infolist() if not m.is_dir() and "__MACOSX" not in m.filename]
        if len(files) != 1 or files[0].flag_bits & 1:
            names = listing(member.filename for member in files)
            raise InputError(f"{path} must hold one file, with no password. Unpack it: {names}.")
        return archive.open(files[0])


# Keyed by a file's first bytes, as standard input has no name.
_DECOMPRESSORS: dict[bytes, Callable[[Path], Any]] = {
    b"\x1f\x8b": gzip.open,
    **{b"BZh%d1AY" % level: bz2.open for level in range(1, 10)},
    b"\xfd7zXZ": lzma.open,
    b"\x28\xb5\x2f\xfd": lambda path: io.BufferedReader(pa.input_stream(str(path), "zstd")),
    b"PK\x03\x04": _open_zip_member,
}


@dataclass
class InputFile:
    """A file that can be read many times. Its temporary copies last until ``stack`` closes."""

    name: str
    path: Path
    stack: ExitStack

    @classmethod
    def from_name(cls, name: str, stack: ExitStack) -> "InputFile":
        """Open a file, or a temporary copy of a pipe. The name '-' is standard input."""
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
        return explain_read_errors(self.name, (*_READ_ERRORS, *other_errors), advice)

    @contextmanager
    def decompressed(self) -> Iterator[IO[bytes]]:
        """Yield the file's bytes as a stream, decompressed if need be."""
        with self.reading(NotImplementedError), self.path.open("rb") as stream:
            start = stream.peek(8)
            decompress = next(
                (f for magic, f in _DECOMPRESSORS.items() if start.startswith(magic)), None
            )
            with stream if decompress is None else decompress(self.path) as content:
                yield content

    def decompressed_path(self, magic: bytes) -> Path:
        """Return the path of the file, or of a decompressed copy, for random access.

        The file needs no copy if it starts with ``magic``, as its uncompressed format does.
        """
        with self.path.open("rb") as stream:
            if stream.read(len(magic)) == magic:
                return self.path
        path = scratch_folder(self.stack) / "unpacked"
        with self.decompressed() as stream, path.open("wb") as copy:
            shutil.copyfileobj(stream, copy)
        return path

    def detect_encoding(self) -> str:
        """Guess the encoding from the first block that is not plain ASCII."""
        with self.decompressed() as stream:
            blocks = (
                stream.read(_BLOCK_SIZE) + stream.readline(_BLOCK_SIZE)
                for _ in range(_SAMPLED_BLOCKS)
            )
            sample = next((b for b in blocks if not b.isascii() or b"\0" in b[:2]), b"")
        # The detector can mistake UTF-8, above all with a stray byte in it.
        text = sample.decode(errors="surrogateescape")
        invalid_bytes = len(sample) - len(text.encode(errors="ignore"))
        continuation_bytes = len(sample) - len(text)
        if b"\0" not in sample[:2] and 10 * invalid_bytes <= continuation_bytes:
            return "utf-8-sig" if sample.startswith(codecs.BOM_UTF8) else "utf-8"
        from charset_normalizer import from_bytes

        sample = sample[:-1] if len(sample) % 2 and b"\0" in sample[:4] else sample
        guess = from_bytes(sample, cp_isolation=_USUAL_ENCODINGS).best()
        # The detector also takes the £ of £100 or the µ of µg for Japanese, or for no text.
        # Real words stand apart from Latin letters.
        is_unicode = guess and guess.encoding.startswith("utf")
        if not is_unicode and "\ufffd" not in sample.decode("cp1252", "replace"):
            text = str(guess) if guess else sample.decode("cp1252")
            if len(re.findall(_BESIDE_LATIN, text)) > 0.4 * len(re.findall(_NON_ASCII_RUN, text)):
                return "cp1252"
        return codecs.lookup(guess.encoding if guess else "utf-8").name

    def text_blocks(self, encoding: str) -> Iterator[str]:
        """Yield the text in blocks of whole lines. An undecodable byte is kept as a surrogate."""
        with self.decompressed() as stream, self.reading(UnicodeError):
            text = io.TextIOWrapper(stream, encoding, "surrogateescape", newline="")
            while block := text.read(_BLOCK_SIZE):
                rest = text.readline(MAX_LINE_LENGTH)
                if len(rest) == MAX_LINE_LENGTH:
                    limit = MAX_LINE_LENGTH >> 20
                    raise InputError(f"{self.name} has a line over {limit} MB. Shorten its cells.")
                yield block + rest


def scratch_folder(stack: ExitStack) -> Path:
    """Create a temporary folder that lasts until ``stack`` closes."""
    return Path(stack.enter_context(tempfile.TemporaryDirectory(ignore_cleanup_errors=True)))
