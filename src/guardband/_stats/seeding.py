"""Randomness that is reproducible, yet differs from one data set to the next."""

import hashlib
from typing import TypeAlias

import numpy as np

from guardband._core.types import Array


class Key:
    """A lazy digest of some parts, computed only if something is drawn. ``str`` returns it."""

    def __init__(self, *parts: "Part") -> None:
        self._parts, self._text = parts, ""

    def __str__(self) -> str:
        self._text = self._text or digest(*self._parts)
        return self._text


Part: TypeAlias = int | str | Array | Key


def digest(*parts: Part) -> str:
    """Return the SHA-256 of numbers, text and arrays, as hexadecimal text."""
    hasher = hashlib.sha256()
    for part in parts:
        if isinstance(part, np.ndarray):
            hasher.update(part.astype(part.dtype.newbyteorder("<"), order="C", copy=False).data)
        else:
            hasher.update(str(part).encode("utf-8", "backslashreplace"))
        hasher.update(b"|")
    return hasher.hexdigest()


def generator(*parts: Part) -> np.random.Generator:
    """Return a random generator seeded by the caller's seed together with the data.

    One constant shuffle of sorted rows is as bad as none, so the data must be among the parts.
    """
    return np.random.Generator(np.random.PCG64(int(digest(*parts), 16)))
