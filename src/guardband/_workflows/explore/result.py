"""A menu as users hold it."""

import warnings
from collections.abc import Mapping
from dataclasses import dataclass, replace
from typing import Any

from guardband._certificate.contents import amended
from guardband._core.errors import CertificateWarning
from guardband._core.frozen import Frozen
from guardband._core.records import Provenance
from guardband._pipeline.certificate import Certificate
from guardband._report.document import Document
from guardband._report.result import Reportable
from guardband._workflows.explore.document import menu_document
from guardband._workflows.explore.targets import target_among


@dataclass(frozen=True, repr=False)
class Menu(Reportable):
    """What `explore` found. ``lines`` maps each target, loosest first, to its certificate."""

    __module__ = "guardband"

    lines: Mapping[float, Certificate]
    _for_report: tuple[Certificate, ...]
    _call: str | None = None
    _source: Provenance | None = None

    def __post_init__(self) -> None:
        object.__setattr__(self, "lines", Frozen(self.lines))

    def pick(self, target: float | str) -> Certificate:
        """Return the certificate of one line. If that has no rule, it gives the ``reason``.

        Raises
        ------
        InputError
            If the target is not on the menu.
        """
        cert = self.lines[target_among(target, self.lines)]
        for text in cert.warnings:
            warnings.warn(text, CertificateWarning, stacklevel=2)
        return cert

    def _with_origin(self, call: str | None = None, source: Provenance | None = None) -> "Menu":
        """Record on each line the call or the command that makes this menu and picks it."""
        lines = {}
        for target, cert in self.lines.items():
            picked = repr(target).removesuffix(".0")
            origin: dict[str, Any] = {"call": f"{call}.pick({picked})"}
            if source is not None:
                origin = {"source": replace(source, command=(*source.command, "--pick", picked))}
            lines[target] = amended(cert, **origin)
        return replace(self, lines=lines, _call=call, _source=source)

    def _document(self) -> Document:
        return menu_document(list(self.lines.values()), self._for_report, self._source, self._call)

    def __repr__(self) -> str:
        return f"<Menu: {self._document().verdict}>"
