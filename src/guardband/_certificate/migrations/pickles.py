"""Opening pickles from versions 0.1.0 and 0.2.0, which name private modules of that time.

Those modules are replaced by stand-ins, whose classes only hold attributes. The public object
around them turns those into the values of a stored file, which the other migrations upgrade.
"""

import sys
from collections.abc import Mapping
from types import ModuleType
from typing import Any

from guardband._core.options import GRID

_OLD_MODULES = (
    "_base",
    "_base.frozen",
    "_certificate.findings",
    "_certificate.model",
    "_certificate.records",
    "_certificate.rules",
    "_data",
    "_data.design",
    "_data.seen",
    "_result",
    "_routes",
    "_routes.drift",
    "_tasks.monitor",
    "_tasks.watch",
)
_MONITOR_FIELDS = (
    "false_alarm",
    "watches",
    "batches",
    "labelled_ids",
    "drift",
    "score_batches",
    "scored_ids",
)


class _Attributes:
    """Stands for an instance of any private class."""


def register_old_modules() -> None:
    for name in _OLD_MODULES:
        module = ModuleType(f"guardband.{name}")
        module.__getattr__ = _old_class  # type: ignore[method-assign]
        sys.modules.setdefault(module.__name__, module)


def _old_class(name: str) -> Any:
    if not name.lstrip("_")[:1].isupper():
        raise AttributeError(name)
    if name == "Certificate":
        return sys.modules["guardband"].Certificate
    return dict if name == "Frozen" else _Attributes


def stored_form(state: dict[str, Any], kind: str) -> tuple[int, dict[str, Any]]:
    """Return the format and the fields that a pickled object would have been saved with."""
    from guardband._certificate import envelope, storage

    if "format_version" in state:  # later pickles hold just that
        return state["format_version"], state["fields"]
    if kind == "monitor":  # its certificate has been opened already
        fields = {
            name: _plain(state[f"_{name}"]) for name in _MONITOR_FIELDS if f"_{name}" in state
        }
        return envelope.FORMAT_VERSION, fields
    if kind == "audit":
        return 2, _plain(state)
    # A candidate may be any object, so the certificate takes those from the state itself.
    blank = {"candidate": None, "candidates": [None] * len(state["candidates"]), "parts": ()}
    fields = _plain(state | blank)
    fields["parts"] = [storage.to_fields(part) for part in state["parts"]]
    if "chosen" in fields.get("rule", ()):
        fields["rule"]["chosen"] = None
    return 2 if "rule" in state else 1, fields


def estimator_state(state: dict[str, Any]) -> dict[str, Any]:
    """Add the parameters that the estimator of an earlier release lacks."""
    unset = ("sampled", "lowest_rate", "prevalence", "cap", "costs", "groups", *GRID)
    return dict.fromkeys(unset) | {"attempts": 1, "shared": False} | state


def _plain(value: Any) -> Any:
    """Turn objects into dicts of their attributes, leaving out cached ones."""
    if isinstance(value, list | tuple):
        return [_plain(item) for item in value]
    if isinstance(value, Mapping):
        return {key: _plain(item) for key, item in value.items()}
    if hasattr(value, "__dict__"):
        return {k: _plain(v) for k, v in vars(value).items() if not k.startswith("_")}
    return value.item() if hasattr(value, "item") else value
