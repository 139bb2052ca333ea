"""Importing a library that comes with one of the package's extras."""

from importlib import import_module
from typing import Any

from guardband._core.errors import InputError


def import_extra(module: str, extra: str, purpose: str) -> Any:
    """Import a module, or raise an error with the command that installs it."""
    try:
        return import_module(module)
    except ImportError:
        command = f'pip install "guardband[{extra}]"'
        raise InputError(f"{purpose} needs {module}. Install it with: {command}") from None
