"""The envelope of every stored file: strict JSON with a kind, a version and a checksum."""

import hashlib
import json
import math
import os
import re
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from pathlib import Path
from typing import Any, NoReturn, TypeVar

from guardband._core.errors import InputError, printable, show

T = TypeVar("T")

FORMAT_VERSION = 3
MOST_BYTES = 64 << 20
MOST_DEPTH = 40


def seal(kind: str, fields: dict[str, Any]) -> str:
    """The text of a stored file, with one top-level field on each line."""
    body = {"format": f"guardband {kind}", "format_version": FORMAT_VERSION, **fields}
    body["checksum"] = _checksum(json.dumps(body, allow_nan=False))
    lines = (f" {json.dumps(key)}: {json.dumps(value)}" for key, value in body.items())
    text = "{\n" + ",\n".join(lines) + "\n}\n"
    if len(text) > MOST_BYTES:
        raise InputError(f"This {kind} exceeds {MOST_BYTES >> 20} MB. Use fewer candidates.")
    return text


def pickled(fields: dict[str, Any]) -> dict[str, Any]:
    """Return the state to pickle, which names no private class."""
    return {"format_version": FORMAT_VERSION, "fields": fields}


def read_json(path: str | os.PathLike[str], kind: str) -> tuple[int, dict[str, Any]]:
    """The version and fields of a stored file whose kind, version and checksum are in order."""
    try:
        with Path(path).open("rb") as stream:
            data = stream.read(MOST_BYTES + 1)
    except OSError as error:
        raise InputError(f"Cannot read {path}: {error.strerror}. Check the path.") from None
    if len(data) > MOST_BYTES:
        raise InputError(f"{path} exceeds {MOST_BYTES >> 20} MB, so it is not a {kind}.")
    try:
        fields = json.loads(
            data, parse_constant=_refuse, parse_float=_finite, object_pairs_hook=_unique
        )
        _check_depth(fields)
    except (ValueError, RecursionError) as error:
        raise damaged(str(path), f"it is not the JSON of a {kind}: {error}") from None
    if not isinstance(fields, dict) or fields.get("format") != f"guardband {kind}":
        raise InputError(f"{path} is not a guardband {kind}. Pass a file that guardband saved.")
    version = fields.get("format_version")
    if type(version) is int and version > FORMAT_VERSION:
        raise too_new(str(path), f"the format version {version}")
    if type(version) is not int or version < 1:
        raise damaged(str(path), f"its format_version is {show(version)}")
    if fields.pop("checksum", None) != _checksum(json.dumps(fields)):
        raise damaged(str(path), "its checksum does not match, so it was changed after saving")
    del fields["format"], fields["format_version"]
    return version, fields


def to_values(record: Any) -> Any:
    """Turn dataclasses into JSON values."""
    import msgspec

    return msgspec.to_builtins(record, str_keys=True)


def from_values(
    fields: Any,
    kind: type[T],
    name: str,
    harmless: tuple[str, ...] = (),
    convert_other: Callable[[type, Any], Any] | None = None,
) -> T:
    """Build a dataclass from JSON values, checking every type and refusing unknown fields."""
    import msgspec

    try:
        record = msgspec.convert(fields, kind, str_keys=True, dec_hook=convert_other)
    except (msgspec.ValidationError, UnicodeError) as error:
        raise damaged(name, str(error)) from None
    _refuse_unread(fields, to_values(record), name, harmless)
    return record


def _refuse_unread(given: Any, read: Any, name: str, harmless: tuple[str, ...]) -> None:
    """Refuse a field that ``read``, the same record written out again, does not have.

    It might change the promise. Nothing is looked for within the fields named in ``harmless``.
    """
    if isinstance(given, list):
        for each, again in zip(given, read, strict=True):
            _refuse_unread(each, again, name, harmless)
    elif isinstance(given, dict):
        for key in given.keys() - set(harmless):
            if key not in read:
                raise too_new(name, f"the field {show(key)}")
            _refuse_unread(given[key], read[key], name, harmless)


@contextmanager
def checking_fields(name: str) -> Iterator[None]:
    """Report a file as damaged if its fields cannot be looked through."""
    try:
        yield
    except (AttributeError, LookupError, TypeError, ValueError):
        raise damaged(name, "a field is missing or has the wrong type") from None


def too_new(name: str, what: str) -> InputError:
    return InputError(
        f"{name} was made by a newer release: it has {what}, which this one does not know and "
        "which could change the promise. Upgrade guardband."
    )


def damaged(name: str, detail: str) -> InputError:
    return InputError(f"{name} is damaged: {printable(detail)[:200]}. Restore it or make it again.")


def _checksum(text: str) -> str:
    """Blind to spacing, key order and 1.0 against 1, so a reformatted file still opens."""
    canonical = json.dumps(json.loads(text, parse_int=float), sort_keys=True, separators=(",", ":"))
    return hashlib.sha256(re.sub(r"-0\.0\b", "0.0", canonical).encode()).hexdigest()


def _refuse(text: str) -> NoReturn:
    raise ValueError(f"{text} is not a finite number")


def _finite(text: str) -> float:
    return float(text) if math.isfinite(float(text)) else _refuse(text)


def _unique(pairs: list[tuple[str, Any]]) -> dict[str, Any]:
    if len(fields := dict(pairs)) < len(pairs):
        raise ValueError("a key is repeated")
    return fields


def _check_depth(value: Any) -> None:
    level = [value]
    for _ in range(MOST_DEPTH):
        inner = (each.values() if isinstance(each, dict) else each for each in level)
        level = [x for each in inner if not _flat(each) for x in each if not _flat(x)]
    if level:
        raise ValueError(f"it is nested more than {MOST_DEPTH} deep")


def _flat(value: Any) -> bool:
    return value is None or isinstance(value, int | float | str)
