"""The tables of a certificate's document, each with a caption that says what it counts."""

from guardband._certificate.contents import Contents
from guardband._certificate.task_info import task_info
from guardband._core.errors import count
from guardband._core.vocabulary import Nouns, metric_name
from guardband._evidence.designs.base import ScoreDesign
from guardband._report.certificate_plots import tested_thresholds
from guardband._report.certificate_text import unit_of
from guardband._report.document import SHOWN_PARTS, Grid, confusion_grid, confusion_lines
from guardband.tables import Table

_LISTED_PARTS = 300


def overview(cert: Contents, caption: str) -> Grid:
    """List each group, class or label with its threshold and main estimates."""
    parts = cert.parts[:_LISTED_PARTS]
    metrics = list(next((part for part in parts if part.estimates), parts[0]).estimates)[:2]
    positives = task_info(cert.task).words.table_columns[0]
    rows = f"{Nouns.from_terms(cert.terms).row.capitalize()}s"
    counted = {"units": "Units", "rows": rows, "positives": positives}
    counted = {key: name for key, name in counted.items() if key in parts[0].counts}
    names = [metric_name(metric, cert.terms) for metric in metrics]
    names = [name[0].upper() + name[1:] for name in names]
    lines = [[str(cert.rule.part_noun).capitalize(), "Threshold", *names, *counted.values()]]
    for part in parts:
        line = [str(part.name), repr(part.threshold) if part.certified else "no rule"]
        for metric in metrics:
            figure = part.design.figure(metric, part.estimates.get(metric))
            line.append(figure if part.estimates else "")
        lines.append(line + [f"{part.counts.get(key, 0):,}" for key in counted])
    if len(cert.parts) > SHOWN_PARTS:
        caption += f" The saved certificate has all {len(cert.parts):,}."
    return Grid(lines, caption)


def basis(cert: Contents, metric: str) -> str:
    """Count the rows or units that an estimate rests on."""
    task, design, row = task_info(cert.task), cert.design, Nouns.from_terms(cert.terms).row
    if "units" in cert.counts:
        return count(cert.counts["units"], unit_of(cert))
    ratio, is_weighted = task.metrics.get(metric), design.averaging(Nouns.from_terms(cert.terms))
    if ratio and cert.table and not is_weighted and sum(cert.table) == cert.counts["rows"]:
        noun = task.words.rows_in.get(ratio.hits | ratio.misses, row)
        return count(int(sum(ratio.counts(tuple(cert.table)))), noun)
    return count(cert.counts["rows"], row)


def confusion_tables(cert: Contents) -> list[Grid]:
    """Return the confusion table of the whole, or of each side, or of the groups side by side."""
    if cert.rule.lists_parts:
        return _tables_side_by_side(cert)
    task, grids = task_info(cert.task), []
    for part in cert.parts or [cert]:
        heading, rows = task.name_side(cert, part) if cert.parts else ("", _table_rows(cert))
        table, caption = _table_to_show(part)
        if table is None:
            continue
        caption += f" {_table_note(part, table)}"
        if caps_units(part):
            pooled = ((name, table.metric(name)) for name in ("recall", "precision"))
            figures = " and ".join(f"{k} {part.design.figure(k, v)}" for k, v in pooled)
            caption += f" Pooled so, the cells give {figures}, which nothing here promises."
        look = {"caption": caption.strip(), "heading": heading, "is_in_text": False}
        grids.append(confusion_grid(table, task.words, rows, **look))
    return grids


def _tables_side_by_side(cert: Contents) -> list[Grid]:
    words, tables, note = task_info(cert.task).words, [], ""
    for part in cert.parts[:_LISTED_PARTS]:
        if (table := _table_to_show(part)[0]) is not None:
            tables.append((str(part.name) if part.certified else f"{part.name} (no rule)", table))
            note = note or _table_note(part, table)
    lines = confusion_lines(str(cert.rule.part_noun), tables, words, _table_rows(cert))
    others = ", or where there is no rule at one that has no guarantee" * (not cert.certified)
    caption = f"The counts at each certified threshold{others}. {note}".strip()
    return [Grid(lines, caption, is_in_text=False)] if tables else []


def _table_rows(cert: Contents) -> tuple[str, str]:
    if marked := cert.terms.get("marked"):
        return marked.capitalize(), f"Not {marked}"
    return task_info(cert.task).words.table_rows


def _table_note(cert: Contents, table: Table) -> str:
    nouns = Nouns.from_terms(cert.terms)
    return cert.design.table_note(table, nouns, is_adjusted=table is cert.table)


def caps_units(cert: Contents) -> bool:
    """Return whether each metric caps the units in its own way, so that no table gives them all."""
    design = cert.design
    return (
        isinstance(design, ScoreDesign) and bool(design.cap) and not design.sample_class.is_additive
    )


def marked_table(cert: Contents) -> Table | None:
    """Return the table at the certified threshold, or else at the only one that was tested."""
    if cert.table is not None and not caps_units(cert):
        return cert.table
    tested = tested_thresholds(cert) if cert.threshold is None else [cert.threshold]
    if cert.profile is None or len(tested) != 1:
        return None
    cells = cert.profile.cells().get(tested[0])
    return cells and Table(*cells)


def _table_to_show(cert: Contents) -> tuple[Table | None, str]:
    if cert.table is not None and (table := marked_table(cert)) is not None:
        return table, f"At the certified threshold, {cert.threshold!r}."
    if cert.certified or cert.profile is None or not cert.profile.thresholds:
        return None, ""
    tables = {threshold: Table(*cells) for threshold, cells in cert.profile.cells().items()}
    if marked_table(cert) is not None:
        threshold, which = tested_thresholds(cert)[0], "a threshold that was tested"
    elif cert.naive_threshold in tables:
        threshold, which = cert.naive_threshold, "the naive threshold"
    else:
        threshold = max(tables, key=lambda each: _separation(tables[each]))
        which = "the stored threshold that best parts the classes"
    return tables[threshold], f"Not certified. At {which}, {threshold!r}."


def _separation(table: Table) -> float:
    """Return Youden's index, times the sizes of both classes."""
    return table.tp * table.tn - table.fp * table.fn
