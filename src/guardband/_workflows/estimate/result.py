"""An estimate as users hold it."""

import os
from dataclasses import dataclass

from guardband._workflows.estimate import document
from guardband._workflows.estimate.findings import Findings


@dataclass(frozen=True, kw_only=True, repr=False)
class Estimate(Findings):
    """What `estimate` found: the ``estimate`` and its ``interval``, any ``difference`` from a
    baseline, and with requirements a ``verdict``. See docs/estimate.md.
    """

    __module__ = "guardband"

    baseline: "Estimate | None" = None
    parts: tuple["Estimate", ...] = ()

    def report(self, path: str | os.PathLike[str] | None = None) -> str:
        """Return a self-contained HTML report, and also write it to ``path`` if given."""
        from guardband._report import html

        return html.write_page(document.estimate_document(self), path)

    def __str__(self) -> str:
        return document.estimate_document(self).as_text()

    def __repr__(self) -> str:
        return f"<Estimate: {document.estimate_document(self).verdict}>"
