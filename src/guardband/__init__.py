"""Turn a model's scores into a decision rule with a statistical guarantee."""

import sys
from importlib import import_module
from typing import TYPE_CHECKING, Any

from guardband._base.errors import InputError, NotCertifiedError
from guardband._base.version import VERSION
from guardband._data.requirements import Requirement
from guardband._result import Certificate, load

if TYPE_CHECKING:
    from guardband import bounds, plots, tables
    from guardband._explain.plan import Plan
    from guardband._tasks.audit import Audit, audit
    from guardband._tasks.backtest import Backtest, backtest
    from guardband._tasks.binary import certify
    from guardband._tasks.cascade import certify_cascade
    from guardband._tasks.losses import certify_losses
    from guardband._tasks.monitor import Monitor
    from guardband._tasks.multilabel import certify_multilabel
    from guardband._tasks.planning import plan
    from guardband._tasks.selective import certify_selective
    from guardband._tasks.study import Study
    from guardband._tasks.triage import certify_triage

# Where each of those names is. They load on first use, so that a command loads only its own.
_MODULES = {
    "Audit": "_tasks.audit",
    "Backtest": "_tasks.backtest",
    "Monitor": "_tasks.monitor",
    "Plan": "_explain.plan",
    "Study": "_tasks.study",
    "audit": "_tasks.audit",
    "backtest": "_tasks.backtest",
    "certify": "_tasks.binary",
    "certify_cascade": "_tasks.cascade",
    "certify_losses": "_tasks.losses",
    "certify_multilabel": "_tasks.multilabel",
    "certify_selective": "_tasks.selective",
    "certify_triage": "_tasks.triage",
    "plan": "_tasks.planning",
}

__version__ = VERSION

# Pickles from version 0.1.0 name the module that held `Certificate` there.
sys.modules["guardband._certificate.model"] = sys.modules[Certificate.__module__]

__all__ = [
    "Audit",
    "Backtest",
    "Certificate",
    "InputError",
    "Monitor",
    "NotCertifiedError",
    "Plan",
    "Requirement",
    "Study",
    "audit",
    "backtest",
    "bounds",
    "certify",
    "certify_cascade",
    "certify_losses",
    "certify_multilabel",
    "certify_selective",
    "certify_triage",
    "load",
    "plan",
    "plots",
    "tables",
]


def __getattr__(name: str) -> Any:
    if name in ("bounds", "plots", "sklearn", "tables"):
        return import_module(f"guardband.{name}")
    if name in _MODULES:
        globals()[name] = getattr(import_module(f"guardband.{_MODULES[name]}"), name)
        return globals()[name]
    raise AttributeError(f"module 'guardband' has no attribute {name!r}")


def __dir__() -> list[str]:
    return [*__all__, "__version__"]
