"""A document as a page or a notebook card. Every value is escaped, and nothing is fetched."""

import base64
import datetime
import io
import os
import warnings
from collections.abc import Callable
from functools import cache
from typing import Any

import jinja2

from guardband._core.atomic import write_text
from guardband._core.errors import printable
from guardband._core.irreplaceable import check_replaceable
from guardband._core.version import VERSION
from guardband._report.document import About, Document, Picture

_WIDE, _NARROW = 7.0, 4.0  # inches


def write_page(document: Document, path: str | os.PathLike[str] | None, about: About) -> str:
    """Return a self-contained page, and also write it to ``path`` if that is given."""
    text = _render("page.html", document, about=about)
    if path is not None:
        check_replaceable(path)
        write_text(path, text)
    return text


def card(document: Document) -> str:
    return _render("card.html", document)


def _render(template: str, document: Document, **values: Any) -> str:
    values |= {"today": datetime.date.today().isoformat(), "version": VERSION, "draw": _both_sizes}
    values |= {"document": document, "sections": document.sections()}
    return _environment().get_template(template).render(values)


@cache
def _environment() -> jinja2.Environment:
    return jinja2.Environment(
        loader=jinja2.PackageLoader("guardband._report"),
        autoescape=True,
        undefined=jinja2.StrictUndefined,
        trim_blocks=True,
        lstrip_blocks=True,
        finalize=lambda value: printable(value) if type(value) is str else value,
    )


def _both_sizes(picture: Picture) -> tuple[str, str]:
    """Draw for a wide screen, and for a phone, where the legend takes more lines."""
    wide = _picture(picture.draw, (_WIDE, picture.height))
    return wide, _picture(picture.draw, (_NARROW, picture.height + 0.4))


def _picture(draw: Callable[..., Any], size: tuple[float, float]) -> str:
    """Draw an SVG as a data address. As an image, it can run nothing whatever text it holds."""
    import matplotlib
    from matplotlib.figure import Figure

    settings: Any = {"svg.fonttype": "none", "svg.hashsalt": "guardband", "text.usetex": False}
    with matplotlib.rc_context(settings), warnings.catch_warnings():
        warnings.filterwarnings("ignore", "Glyph")  # the browser draws the text
        figure = Figure(size, layout="constrained")
        stream = io.BytesIO()
        draw(figure.subplots())
        figure.savefig(stream, format="svg", metadata={"Date": None, "Creator": None})
    return "data:image/svg+xml;base64," + base64.b64encode(stream.getvalue()).decode()
