"""Turn a model's scores into a decision rule with a statistical guarantee."""

from importlib import import_module
from typing import TYPE_CHECKING, Any

from guardband._certificate.migrations import pickles
from guardband._core.errors import InputError, NotCertifiedError
from guardband._core.version import VERSION

if TYPE_CHECKING:
    from guardband import bounds, plots, tables
    from guardband._core.requirements import Requirement
    from guardband._pipeline.certificate import Certificate, load
    from guardband._tasks.binary import certify
    from guardband._tasks.boxes import certify_boxes
    from guardband._tasks.cascade import certify_cascade
    from guardband._tasks.losses import certify_losses
    from guardband._tasks.multilabel import certify_multilabel
    from guardband._tasks.regions import certify_regions
    from guardband._tasks.selective import certify_selective
    from guardband._tasks.triage import certify_triage
    from guardband._workflows.audit.api import audit
    from guardband._workflows.audit.result import Audit
    from guardband._workflows.backtest import Backtest, backtest
    from guardband._workflows.estimate.api import estimate
    from guardband._workflows.estimate.result import Estimate
    from guardband._workflows.explore.api import explore
    from guardband._workflows.explore.result import Menu
    from guardband._workflows.monitor.api import Monitor
    from guardband._workflows.plan.api import plan
    from guardband._workflows.plan.result import Plan
    from guardband._workflows.study.api import Study

# Where each of those names is. They load on first use, so that a command loads only its own.
_MODULES = {
    "Audit": "_workflows.audit.result",
    "Backtest": "_workflows.backtest",
    "Certificate": "_pipeline.certificate",
    "Estimate": "_workflows.estimate.result",
    "Menu": "_workflows.explore.result",
    "Monitor": "_workflows.monitor.api",
    "Plan": "_workflows.plan.result",
    "Requirement": "_core.requirements",
    "Study": "_workflows.study.api",
    "audit": "_workflows.audit.api",
    "backtest": "_workflows.backtest",
    "certify": "_tasks.binary",
    "certify_boxes": "_tasks.boxes",
    "certify_cascade": "_tasks.cascade",
    "certify_losses": "_tasks.losses",
    "certify_multilabel": "_tasks.multilabel",
    "certify_regions": "_tasks.regions",
    "certify_selective": "_tasks.selective",
    "certify_triage": "_tasks.triage",
    "estimate": "_workflows.estimate.api",
    "explore": "_workflows.explore.api",
    "load": "_pipeline.certificate",
    "plan": "_workflows.plan.api",
}

__version__ = VERSION
pickles.register_old_modules()

__all__ = [
    "Audit",
    "Backtest",
    "Certificate",
    "Estimate",
    "InputError",
    "Menu",
    "Monitor",
    "NotCertifiedError",
    "Plan",
    "Requirement",
    "Study",
    "audit",
    "backtest",
    "bounds",
    "certify",
    "certify_boxes",
    "certify_cascade",
    "certify_losses",
    "certify_multilabel",
    "certify_regions",
    "certify_selective",
    "certify_triage",
    "estimate",
    "explore",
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
