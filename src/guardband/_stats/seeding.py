"""Randomness that is reproducible, yet differs from one data set to the next."""

import hashlib

import numpy as np

from guardband._base.types import Array


def digest(*parts: int | str | Array) -> str:
    """The SHA-256 of numbers, text and arrays, as hexadecimal text."""
    state = hashlib.sha256()
    for part in parts:
        if isinstance(part, np.ndarray):
            state.update(np.ascontiguousarray(part, part.dtype.newbyteorder("<")).data)
        else:
            state.update(str(part).encode("utf-8", "backslashreplace"))
        state.update(b"|")
    return state.hexdigest()


def generator(*parts: int | str | Array) -> np.random.Generator:
    """A generator seeded by the caller's seed together with the data.

    One constant shuffle of sorted rows is as bad as none, so the data must be among the parts.
    """
    return np.random.Generator(np.random.PCG64(int(digest(*parts), 16)))
