"""Versioned, strict JSON with a checksum. The format is described in docs/certificates.md."""

from __future__ import annotations

import dataclasses
import hashlib
import json
import math
import os
import re
from pathlib import Path
from typing import TYPE_CHECKING, Any, NoReturn, TypeVar

import numpy as np

from guardband._base.errors import InputError, printable, show
from guardband._certificate import summary

if TYPE_CHECKING:
    from guardband._certificate.model import Certificate

T = TypeVar("T")

FORMAT_VERSION = 1
MOST_BYTES = 64 << 20
MOST_DEPTH = 40


def dumps(cert: Certificate) -> str:
    return seal("certificate", fields_of(cert))


def fields_of(cert: Certificate) -> dict[str, Any]:
    """The certificate as plain JSON values."""
    import msgspec

    chosen, every = _encode(cert.candidate), tuple(map(_encode, cert.candidates))
    fields = msgspec.to_builtins(dataclasses.replace(cert, candidate=chosen, candidates=every))
    # A convenience for other readers: loading derives it from the parts again.
    thresholds = cert.thresholds
    if isinstance(thresholds, dict):
        thresholds = {str(name): value for name, value in thresholds.items()}
    return {"certified": None, "threshold": None, "thresholds": thresholds, **fields}


def certificate_from(fields: Any, kind: type[Certificate], name: str) -> Certificate:
    cert = convert(fields, kind, name)
    try:
        for each in (cert, *cert.parts):
            _check_consistent(each, is_part=each is not cert)
        chosen, every = _decode(cert.candidate), tuple(map(_decode, cert.candidates))
    except (ValueError, TypeError) as error:
        raise damaged(name, str(error)) from None
    return dataclasses.replace(cert, candidate=chosen, candidates=every)


def seal(kind: str, fields: dict[str, Any]) -> str:
    """The text of a stored file, with one top-level field on each line."""
    body = {"format": f"guardband {kind}", "format_version": FORMAT_VERSION, **fields}
    body["checksum"] = _checksum(json.dumps(body, allow_nan=False))
    lines = (f" {json.dumps(key)}: {json.dumps(value)}" for key, value in body.items())
    text = "{\n" + ",\n".join(lines) + "\n}\n"
    if len(text) > MOST_BYTES:
        raise InputError(f"This {kind} exceeds {MOST_BYTES >> 20} MB. Use fewer candidates.")
    return text


def read_json(path: str | os.PathLike[str], kind: str) -> dict[str, Any]:
    """The fields of a stored file whose kind, version and checksum are in order."""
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
        raise InputError(
            f"{path} has format version {version}, which is newer than this guardband reads "
            f"({FORMAT_VERSION}). Upgrade guardband."
        )
    if type(version) is not int or version < 1:
        raise damaged(str(path), f"its format_version is {show(version)}")
    if fields.pop("checksum", None) != _checksum(json.dumps(fields)):
        raise damaged(str(path), "its checksum does not match, so it was changed after saving")
    return fields


def convert(fields: Any, kind: type[T], name: str) -> T:
    """Build a dataclass from JSON values, checking every type."""
    import msgspec

    try:
        return msgspec.convert(fields, kind)
    except (msgspec.ValidationError, UnicodeError) as error:
        raise damaged(name, str(error)) from None


def damaged(name: str, detail: str) -> InputError:
    return InputError(f"{name} is damaged: {printable(detail)[:200]}. Restore it or make it again.")


def _checksum(text: str) -> str:
    """Blind to spacing, key order and 1.0 against 1, so a reformatted file still opens."""
    canonical = json.dumps(json.loads(text, parse_int=float), sort_keys=True, separators=(",", ":"))
    return hashlib.sha256(re.sub(r"-0\.0\b", "0.0", canonical).encode()).hexdigest()


def _check_consistent(cert: Certificate, *, is_part: bool) -> None:
    has_rule = cert.certified and not cert.parts and cert.task != "losses"
    sides = [part.name for part in cert.parts]
    problems = {
        "the threshold and the verdict disagree": has_rule != (cert.threshold is not None),
        "the parts and the verdict disagree": bool(cert.parts)
        and (is_part or cert.certified != all(part.certified for part in cert.parts)),
        "triage needs a low and a high side": cert.task == "triage" and sides != ["low", "high"],
        "there is no requirement or no row count": not cert.requirements
        or "rows" not in cert.counts,
        "the confidence is out of range": not 0 < (cert.confidence or 0.5) < 1,
        "the method is unknown": not set(cert.method.split("+")) <= set(summary.METHODS),
        "the curve and the requirements disagree": cert.curve is not None
        and len(cert.curve.series) != len(cert.requirements),
    }
    for problem, found in problems.items():
        if found:
            raise ValueError(problem)


def _encode(value: Any, depth: int = 0) -> Any:
    """A candidate as JSON. Tuples and dicts come back as they were, other objects as their repr."""
    if isinstance(value, np.generic | np.ndarray):
        value = value.tolist()
    if isinstance(value, float):
        return value if math.isfinite(value) else {"float": repr(value)}
    if value is None or isinstance(value, int | str):
        return value
    if depth > 8 or not isinstance(value, list | tuple | dict):
        return repr(value)
    if isinstance(value, dict):
        return {"dict": [[_encode(part, depth + 1) for part in pair] for pair in value.items()]}
    items = [_encode(item, depth + 1) for item in value]
    return items if isinstance(value, list) else {"tuple": items}


def _decode(value: Any) -> Any:
    if isinstance(value, list):
        return [_decode(item) for item in value]
    if not isinstance(value, dict):
        return value
    ((tag, content),) = value.items()
    if tag not in ("float", "tuple", "dict"):
        raise ValueError("a candidate is of an unknown kind")
    return {"float": float, "tuple": tuple, "dict": dict}[tag](_decode(content))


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
