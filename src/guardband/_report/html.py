"""The report and the notebook card. Every value is escaped, and nothing is fetched."""

import base64
import io
import warnings
from collections.abc import Callable
from functools import cache, partial
from typing import Any

import jinja2

from guardband._base.errors import percent, printable
from guardband._certificate import summary
from guardband._certificate.contents import Contents
from guardband._certificate.rules import Bands
from guardband._certificate.vocabulary import VOCABULARIES, name_of
from guardband._data.design import Pooled
from guardband._report import reproduce

_WIDE, _NARROW = (7.0, 4.4), (4.0, 4.6)
_SHOWN_PARTS = 300


def page(cert: Contents) -> str:
    from guardband._report import certificate_plots as plots

    pictures = {}
    if plots.curves_of(cert):
        drawn = {"zones": plots.zones, "risk": plots.risk}
        if summary.lists_its_parts(cert):
            del drawn["risk"]
        for name, plot in drawn.items():
            pictures[name] = [_picture(plot, cert, size) for size in (_WIDE, _NARROW)]
    return _render(
        "report.html",
        cert,
        pictures=pictures,
        command=reproduce.command(cert),
        words=VOCABULARIES[cert.task],
        by_part=summary.lists_its_parts(cert),
        sides=_sides(cert),
        pooled=isinstance(cert.design, Pooled),
    )


def _sides(cert: Contents) -> tuple[Contents, ...]:
    """Of triage, the side that rejects and the one that accepts."""
    if not isinstance(cert.rule, Bands):
        return ()
    return cert.parts[::-1] if cert.rule.lower_is_positive else cert.parts


def card(cert: Contents) -> str:
    return _render("card.html", cert)


def _render(template: str, cert: Contents, **values: Any) -> str:
    promise = summary.promise(cert)
    return (
        _environment()
        .get_template(template)
        .render(
            cert=cert,
            status=summary.status(cert),
            promise=promise[0].upper() + promise[1:],
            sections=summary.sections(cert),
            assumptions=summary.assumptions(cert),
            name_of=partial(name_of, terms=cert.terms),
            parts=cert.parts[:_SHOWN_PARTS],
            **values,
        )
    )


@cache
def _environment() -> jinja2.Environment:
    environment = jinja2.Environment(
        loader=jinja2.PackageLoader("guardband._report"),
        autoescape=True,
        undefined=jinja2.StrictUndefined,
        trim_blocks=True,
        lstrip_blocks=True,
        finalize=lambda value: printable(value) if type(value) is str else value,
    )
    environment.globals |= {
        "figure": summary.figure,
        "percent": percent,
    }
    environment.filters["thousands"] = "{:,}".format
    return environment


def _picture(plot: Callable[..., Any], cert: Contents, size: tuple[float, float]) -> str:
    """An SVG as a data address. As an image, it can run nothing whatever text it holds."""
    import matplotlib
    from matplotlib.figure import Figure

    settings: Any = {"svg.fonttype": "none", "svg.hashsalt": "guardband", "text.usetex": False}
    with matplotlib.rc_context(settings), warnings.catch_warnings():
        warnings.filterwarnings("ignore", "Glyph")  # the browser draws the text
        figure, stream = Figure(size, layout="constrained"), io.BytesIO()
        plot(cert, figure.subplots())
        figure.savefig(stream, format="svg", metadata={"Date": None, "Creator": None})
    return "data:image/svg+xml;base64," + base64.b64encode(stream.getvalue()).decode()
