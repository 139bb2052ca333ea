"""The pages and the notebook card. Every value is escaped, and nothing is fetched."""

import base64
import datetime
import io
import shlex
import warnings
from collections.abc import Callable, Sequence
from dataclasses import replace
from functools import cache, partial
from typing import Any

import jinja2

from guardband._base.errors import count, printable
from guardband._base.version import VERSION
from guardband._certificate import findings, summary
from guardband._certificate.contents import Contents
from guardband._certificate.findings import Findings
from guardband._certificate.standing import Standing
from guardband._certificate.vocabulary import VOCABULARIES, name_of
from guardband._data.design import Pooled
from guardband._report import reproduce, tables

_WIDE, _NARROW, _HEIGHT = 7.0, 4.0, 4.4  # inches
_SHOWN_PARTS = 30


def page(cert: Contents) -> str:
    from guardband._report import certificate_plots, model_plots

    by_part, pictures = summary.lists_its_parts(cert), {}
    if certificate_plots.curves_of(cert):
        pictures["zones"] = _pictures(partial(certificate_plots.zones, cert))
        if not by_part:
            pictures["risk"] = _pictures(partial(certificate_plots.risk, cert))
    required = [each.metric for each in cert.requirements]
    parts = [
        replace(part, table=tables.at_its_threshold(part))
        for part in (cert.parts or [cert])[: model_plots.SHOWN_CURVES]
    ]
    pictures["operating"] = _operating(parts, cert.task, required, named=by_part)
    if (spread := cert.spread) is not None:
        asked = next(each for each in cert.requirements if each.metric == spread.metric)
        name = name_of(spread.metric, cert.terms)
        pictures["spread"] = _pictures(partial(model_plots.over_images, spread, asked.target, name))
    return _render(
        "report.html",
        **_of_certificate(cert),
        subject=" and ".join(map(str, cert.requirements)),
        tone=None if cert.certified else "open",
        size=_size(cert),
        pictures=pictures,
        command=reproduce.command(cert),
        words=VOCABULARIES[cert.task],
        row=cert.terms.get("row", "row"),
        by_part=by_part,
        overview=tables.overview(cert) if by_part else [],
        tables=tables.confusions(cert),
        measured=summary.measured(cert.parts[0] if by_part else cert),
        pooled=isinstance(cert.design, Pooled),
        assumptions=summary.assumptions(cert),
        name_of=partial(name_of, terms=cert.terms),
        figure=summary.figure,
    )


def card(cert: Contents) -> str:
    return _render("card.html", **_of_certificate(cert))


def audit_page(found: Findings) -> str:
    from guardband._report import audit_plots

    required = [each.requirement.metric for each in found.checks]
    height = audit_plots.height(found)
    pictures = {
        "forest": _pictures(partial(audit_plots.forest, found), height),
        "operating": _operating(
            found.parts or [found], found.task, required, named=bool(found.parts)
        ),
    }
    if any(each.differences for each in (found, *found.parts)):
        pictures["changes"] = _pictures(partial(audit_plots.changes, found), height)
    samples = []
    for part in (found, *found.parts[:_SHOWN_PARTS]):
        lines = findings.grid_of(found, part)
        samples.append(
            {
                "part": part,
                "title": findings.title(found, part),
                "rows": findings.rows(part),
                # Side by side, these would not fit on a phone.
                "grid": [line[:3] for line in lines],
                "changes": [[line[0], *line[3:]] for line in lines],
            }
        )
    return _render(
        "audit.html",
        found=found,
        status=findings.status(found),
        subject="an audit",
        promise=findings.headline(found),
        tone={"holds": None, "broken": "broken", "undecided": "open", None: "plain"}[found.verdict],
        warnings=found.warnings,
        model=found.model,
        size=findings.rows(found),
        checks=findings.checks(found),
        pictures=pictures,
        samples=samples,
        words=VOCABULARIES[found.task],
        notes=[*found.notes, *findings.reading(found), *findings.assumptions(found)],
        command=shlex.join(found.source.command if found.source else ()),
    )


def monitor_page(standing: Standing) -> str:
    from guardband._report import monitor_plots

    pictures, cert = {}, standing.cert
    if any(trace.points for trace in standing.traces):
        pictures["evidence"] = _pictures(partial(monitor_plots.evidence, standing))
    if standing.shares is not None:
        pictures["shares"] = _pictures(partial(monitor_plots.shares, standing))
    return _render(
        "monitor.html",
        standing=standing,
        status=standing.status,
        subject=" and ".join(map(str, cert.requirements)),
        promise=standing.headline,
        tone="broken" if any(trace.alarm_at for trace in standing.traces) else "plain",
        warnings=standing.warnings,
        model=cert.model,
        size="",
        verdict=f"The promise was that {summary.promise(cert)}",
        rule=summary.sections(cert).get("Rule", []),
        pictures=pictures,
    )


def _of_certificate(cert: Contents) -> dict[str, Any]:
    return {
        "cert": cert,
        "status": summary.status(cert),
        "promise": summary.promise(cert),
        "warnings": cert.warnings,
        "model": cert.model,
        "sections": summary.sections(cert),
    }


def _size(cert: Contents) -> str:
    if not cert.counts["rows"]:
        return ""
    text = count(cert.counts["rows"], f"labelled {cert.terms.get('row', 'row')}")
    if "units" in cert.counts:
        text += f" in {count(cert.counts['units'], 'unit')}"
    return f"{text}."


def _operating(
    parts: Sequence[Contents | Findings], task: str, required: list[str], *, named: bool
) -> list[str]:
    """A curve for each group. The two sides of triage are two points on one curve."""
    from guardband._report import model_plots

    curves = [
        model_plots.Operating(str(part.name), part.profile, [part.table] if part.table else [])
        for part in parts
        if part.profile is not None and part.profile.thresholds
    ]
    if not curves:
        return []
    if not named:
        points = [table for curve in curves for table in curve.tables]
        curves = [model_plots.Operating(None, curves[0].profile, points)]
    return _pictures(partial(model_plots.operating, curves, model_plots.axes_of(task, required)))


def _render(template: str, **values: Any) -> str:
    today = datetime.date.today().isoformat()
    return _environment().get_template(template).render(today=today, version=VERSION, **values)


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
    environment.filters["thousands"] = "{:,.0f}".format
    return environment


def _pictures(draw: Callable[..., Any], height: float = _HEIGHT) -> list[str]:
    """For a wide screen and for a phone, where the legend takes more lines."""
    return [_picture(draw, (_WIDE, height)), _picture(draw, (_NARROW, height + 0.4))]


def _picture(draw: Callable[..., Any], size: tuple[float, float]) -> str:
    """An SVG as a data address. As an image, it can run nothing whatever text it holds."""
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
