"""Turn a model's scores into a decision rule with a statistical guarantee."""

import sys
from importlib import import_module
from typing import TYPE_CHECKING, Any

from guardband import bounds, tables
from guardband._base.errors import InputError, NotCertifiedError
from guardband._base.version import VERSION
from guardband._data.requirements import Requirement
from guardband._explain.plan import Plan
from guardband._result import Certificate, load
from guardband._tasks.backtest import Backtest, backtest
from guardband._tasks.binary import certify
from guardband._tasks.losses import certify_losses
from guardband._tasks.monitor import Monitor
from guardband._tasks.multilabel import certify_multilabel
from guardband._tasks.planning import plan
from guardband._tasks.selective import certify_selective
from guardband._tasks.triage import certify_triage

if TYPE_CHECKING:
    from guardband import plots

__version__ = VERSION

# Pickles from version 0.1.0 name the module that held `Certificate` there.
sys.modules["guardband._certificate.model"] = sys.modules[Certificate.__module__]

__all__ = [
    "Backtest",
    "Certificate",
    "InputError",
    "Monitor",
    "NotCertifiedError",
    "Plan",
    "Requirement",
    "backtest",
    "bounds",
    "certify",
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
    """Load Matplotlib and scikit-learn only when their modules are used."""
    if name in ("plots", "sklearn"):
        return import_module(f"guardband.{name}")
    raise AttributeError(f"module 'guardband' has no attribute {name!r}")
