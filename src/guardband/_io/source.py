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
from itertools import islice
from pathlib import Path
from typing import IO, Any

import pyarrow as pa

from guardband._core.errors import InputError, explain_read_errors, listing, show

MAX_LINE_LENGTH = 16 << 20
UNDECODED = re.compile(r"[\udc80-\udcff]")  # how a byte that is not valid text is kept
_BLOCK_SIZE = 2 << 20
_UNDECODED_WORD = re.compile(r"\w{0,15}[\udc80-\udcff][\w\udc80-\udcff]{0,15}")
_SAMPLED_WORDS = 200
# What spreadsheets and older systems save.
_CODE_PAGES = [f"cp{page}" for page in (*range(1250, 1259), 874, 932, 949, 950)]
_CODE_PAGES += ["gb18030", "koi8_r"]
_READ_ERRORS = (
    OSError,
    EOFError,
    zlib.error,
    lzma.LZMAError,
    zipfile.BadZipFile,
    pa.ArrowException,
)


class UndecodableError(InputError):
    """Some text that is needed is not in the encoding that the file was read with."""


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

    def undecodable_error(self, where: str) -> UndecodableError:
        """Build the error that asks for an encoding, and shows some text in the likeliest ones."""
        from charset_normalizer import from_bytes

        blocks = (block for block in self.text_blocks("utf-8") if not block.isascii())
        found = (word[0] for block in blocks for word in _UNDECODED_WORD.finditer(block))
        words = [word.encode(errors="surrogateescape") for word in islice(found, _SAMPLED_WORDS)]
        example = words[0] if words else b""
        matches = from_bytes(b" ".join(words), threshold=1, cp_isolation=_CODE_PAGES)
        likely = [match.encoding for match in matches]
        offers: dict[str, str] = {}
        for encoding in ["cp1252", *likely]:
            offers.setdefault(example.decode(encoding, "ignore"), encoding)
        choices = [f"--encoding {name} for {show(text)}" for text, name in offers.items()]
        return UndecodableError(
            f"{where} has bytes that are not text in the encoding that was used. Add the one that "
            f"reads right, such as {'; '.join(choices[:6])}."
        )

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


def unicode_encoding(start: bytes) -> str:
    """Return which form of Unicode a file's first bytes show. No code page is ever guessed."""
    if start.startswith(codecs.BOM_UTF8):
        return "utf-8-sig"
    if start.startswith((codecs.BOM_UTF32_LE, codecs.BOM_UTF32_BE)):
        return "utf-32"
    if start.startswith((codecs.BOM_UTF16_LE, codecs.BOM_UTF16_BE)):
        return "utf-16"
    # With no byte order mark, UTF-16 has a zero byte in its first character.
    return {0: "utf-16-be", 1: "utf-16-le"}.get(start[:2].find(b"\0"), "utf-8")


def scratch_folder(stack: ExitStack) -> Path:
    """Create a temporary folder that lasts until ``stack`` closes."""
    return Path(stack.enter_context(tempfile.TemporaryDirectory(ignore_cleanup_errors=True)))
