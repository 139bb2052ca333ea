"""The tables of a certificate's report, each with a caption that says what it counts."""

from dataclasses import dataclass

from guardband._base.errors import show
from guardband._certificate import summary
from guardband._certificate.contents import Contents
from guardband._certificate.rules import Bands
from guardband._certificate.vocabulary import VOCABULARIES, name_of
from guardband._data.design import RowMean, Weighted
from guardband.tables import Table

_LISTED_PARTS, _PARTS_WITH_TABLES = 300, 30


@dataclass(frozen=True)
class Captioned:
    heading: str | None
    table: Table | None
    caption: str
    rows: tuple[str, str]


def confusions(cert: Contents) -> list[Captioned]:
    if isinstance(cert.rule, Bands):
        rejecting, accepting = cert.parts[::-1] if cert.rule.lower_is_positive else cert.parts
        found = [
            _of(accepting, "Accepting", ("Accepted", "Not accepted")),
            _of(rejecting, "Rejecting", ("Not rejected", "Rejected")),
        ]
        return [each for each in found if each.table]
    rows = VOCABULARIES[cert.task].table_rows
    if not summary.lists_its_parts(cert):
        return [each for each in [_of(cert, None, rows)] if each.table]
    noun = str(cert.rule.part_noun).capitalize()
    return [_of(p, f"{noun} {show(p.name)}", rows) for p in cert.parts[:_PARTS_WITH_TABLES]]


def overview(cert: Contents) -> list[list[str]]:
    """A header, and a line for each group, class or label."""
    parts = cert.parts[:_LISTED_PARTS]
    metrics = list(next((part for part in parts if part.certified), parts[0]).estimates)[:2]
    counted = {"units": "Units", "rows": "Rows", "positives": "Positive"}
    counted = {key: name for key, name in counted.items() if key in parts[0].counts}
    if cert.task == "selective" and "positives" in counted:
        counted["positives"] = "Right"
    noun = str(cert.rule.part_noun).capitalize()
    lines = [[noun, "Threshold", *counted.values(), *(name_of(m, cert.terms) for m in metrics)]]
    for part in parts:
        line = [str(part.name), repr(part.threshold) if part.certified else "no rule"]
        line += [f"{part.counts.get(key, 0):,}" for key in counted]
        for metric in metrics:
            value = part.estimates.get(metric)
            line.append(summary.figure(part, metric, value) if part.certified else "")
        lines.append(line)
    return lines


def at_its_threshold(cert: Contents) -> Table | None:
    """The certified threshold, or else the only one that was tested."""
    tested = summary.tested_thresholds(cert)
    if cert.table is not None or cert.profile is None or len(tested) != 1:
        return cert.table
    return dict(zip(cert.profile.thresholds, cert.profile.tables(), strict=True)).get(tested[0])


def _of(cert: Contents, heading: str | None, rows: tuple[str, str]) -> Captioned:
    if cert.table is not None:
        caption = f"At the certified threshold, {cert.threshold!r}. {_counting(cert, cert.table)}"
        return Captioned(heading, cert.table, caption, rows)
    if cert.profile is None or not cert.profile.thresholds:
        sizes = (
            f"{cert.counts['rows']:,} rows, {cert.counts.get('positives', 0):,} of them positive"
        )
        return Captioned(heading, None, f"No rule, and no table: {sizes}.", rows)
    tables = dict(zip(cert.profile.thresholds, cert.profile.tables(), strict=True))
    tested = summary.tested_thresholds(cert)
    if at_its_threshold(cert) is not None:
        threshold, which = tested[0], "the threshold that was tested"
    elif cert.naive_threshold in tables:
        threshold, which = cert.naive_threshold, "the naive threshold"
    else:
        threshold = max(tables, key=lambda each: _separation(tables[each]))
        which = "the threshold that best parts the classes here"
    caption = f"Not certified. At {which}, {threshold!r}. {_counting(cert, tables[threshold])}"
    return Captioned(heading, tables[threshold], caption, rows)


def _separation(table: Table) -> float:
    """Youden's index, times the sizes of both classes."""
    return table.tp * table.tn - table.fp * table.fn


def _counting(cert: Contents, table: Table) -> str:
    """What the cells count, where that is not one for each row."""
    design = cert.design
    row = cert.terms.get("row", "row")
    label = cert.terms.get("label", "label")
    if isinstance(design, Weighted):
        if design.units is None:
            return "The cells are weighted."
        cells = "count rows" if design.weights is None else f"add up {design.weights}"
        capped = "with" if table is cert.table else "without"
        return f"The cells {cells}, {capped} the cap on each unit."
    if not cert.rule.decides_cells or cert.name is not None:
        return ""
    text = f"The cells count the {label}s of all {row}s together."
    if isinstance(design, RowMean):
        metrics = VOCABULARIES[cert.task].metrics
        pooled = (
            f"{name_of(name, cert.terms)} {summary.figure(cert, name, ratio.value(tuple(table)))}"
            for name, ratio in metrics.items()
            if name in ("recall", "precision")
        )
        text += f" Pooled so, they give {' and '.join(pooled)}."
        text += f" The promise is about the mean per {row}."
    return text
