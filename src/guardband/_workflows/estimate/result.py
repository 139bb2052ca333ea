"""An estimate as users hold it."""

from dataclasses import dataclass

from guardband._report.document import Document
from guardband._report.result import Reportable
from guardband._workflows.estimate import document
from guardband._workflows.estimate.findings import Findings


@dataclass(frozen=True, kw_only=True, repr=False)
class Estimate(Findings, Reportable):
    """What `estimate` found: the ``estimate`` and its ``interval``, any ``difference`` from a
    baseline, and with requirements a ``verdict``. See docs/estimate.md.
    """

    __module__ = "guardband"

    baseline: "Estimate | None" = None
    parts: tuple["Estimate", ...] = ()

    def _document(self) -> Document:
        return document.estimate_document(self)

    def __repr__(self) -> str:
        return f"<Estimate: {document.estimate_document(self).verdict}>"
