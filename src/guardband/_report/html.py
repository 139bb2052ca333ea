"""The report and the notebook card. Every value is escaped, and nothing is fetched."""

import base64
import io
import shlex
import warnings
from collections.abc import Callable
from functools import cache
from typing import Any

import jinja2

from guardband._base.errors import percent, printable
from guardband._certificate import summary
from guardband._certificate.model import Certificate

_WIDE, _NARROW = (7.0, 4.4), (4.0, 4.6)
_SHOWN_PARTS = 300


def page(cert: Certificate) -> str:
    from guardband._report import certificate_plots as plots

    pictures = {}
    if plots.curves_of(cert):
        drawn = {"zones": plots.zones, "risk": plots.risk}
        if cert.parts and cert.task != "triage":
            del drawn["risk"]
        for name, plot in drawn.items():
            pictures[name] = [_picture(plot, cert, size) for size in (_WIDE, _NARROW)]
    return _render("report.html", cert, pictures=pictures, command=_command(cert))


def card(cert: Certificate) -> str:
    return _render("card.html", cert)


def _render(template: str, cert: Certificate, **values: Any) -> str:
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
        "name_of": summary.name_of,
        "percent": percent,
    }
    environment.filters["thousands"] = "{:,}".format
    return environment


def _picture(plot: Callable[..., Any], cert: Certificate, size: tuple[float, float]) -> str:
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


def _command(cert: Certificate) -> str:
    """The command that made the certificate, or else a Python call like the one that did."""
    if cert.source is not None and cert.source.command:
        return shlex.join(cert.source.command)
    given = {
        key: cert.settings.get(key) for key in ("pos_label", "average", "empty", "cap", "ignore")
    }
    given |= {"confidence": cert.confidence, "seed": cert.seed}
    arguments = ["y_true", "y_score", repr([str(each) for each in cert.requirements])]
    if cert.task == "losses":
        arguments = [
            "losses",
            repr({r.metric: r.target for r in cert.requirements}),
            "candidates=candidates",
        ]
        limits = {
            key[9:]: value for key, value in cert.settings.items() if key.startswith("max_loss:")
        }
        if len(cert.requirements) == 1:
            arguments[1] = repr(cert.requirements[0].target)
        if not cert.counts["rows"]:
            arguments = ["None", *arguments[1:], "p_values=p_values"]
        elif set(limits.values()) != {1}:
            arguments.append(f"max_loss={limits!r}")
    if cert.task in ("binary", "multilabel"):
        given["maximize"] = cert.settings.get("maximize")
        arguments += ["groups=groups"] * (cert.task == "binary" and bool(cert.parts))
    if cert.task in ("losses", "multilabel") and cert.method in ("crc", "rcps", "ltt"):
        given["method"] = cert.method
    given["bound"] = cert.settings.get("bound")
    if cert.task == "losses" or cert.settings.get("fwer") not in (None, "pilot"):
        given["fwer"] = cert.settings.get("fwer")
        arguments += ["thresholds=thresholds"] * (cert.task != "losses")
    arguments += [f"{key}={value!r}" for key, value in given.items() if value is not None]
    name = "certify" if cert.task == "binary" else f"certify_{cert.task}"
    return f"guardband.{name}({', '.join(arguments)})"
