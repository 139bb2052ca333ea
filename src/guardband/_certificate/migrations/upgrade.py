"""Bringing stored fields of any format up to the current one."""

import os
from typing import Any

from guardband._certificate import envelope
from guardband._certificate.migrations import format_1, format_2

# Only certificates have changed, and with them the monitor states that hold one.
_STEPS = {1: format_1.upgrade_certificate, 2: format_2.upgrade_certificate}


def read_file(path: str | os.PathLike[str], kind: str) -> dict[str, Any]:
    """Read a stored file of any format, and return its fields in the current one."""
    version, fields = envelope.read_json(path, kind)
    return upgrade_fields(version, fields, kind, str(path))


def upgrade_fields(
    version: int, fields: dict[str, Any], kind: str, name: str = "This pickle"
) -> dict[str, Any]:
    if version > envelope.FORMAT_VERSION:
        raise envelope.too_new(name, f"the format version {version}")
    with envelope.checking_fields(name):
        for step in (_STEPS[old] for old in range(version, envelope.FORMAT_VERSION)):
            if kind == "certificate":
                fields = step(fields)
            elif kind == "monitor":
                fields = fields | {"certificate": step(fields["certificate"])}
    return fields
