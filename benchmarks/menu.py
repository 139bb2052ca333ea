"""What a menu of targets keeps, beside one target declared beforehand."""

import numpy as np

import guardband as gb
from benchmarks import binary, populations
from benchmarks.common import in_parallel, paragraph, table

TITLE = "A menu of targets"


def measure(folder, name, target, rows, count):
    """The recall kept on the target's line and by that target alone, and how often a line lied."""
    labels, scores = populations.load(folder, name)

    def true(metric, cert, otherwise):
        if not cert.certified:
            return otherwise
        return gb.tables.from_labels(labels, scores >= cert.threshold).metric(metric) or 0

    results = []
    for y, s in populations.draws(labels, scores, rows, count):
        menu, alone = gb.explore(y, s, "precision"), gb.certify(y, s, f"precision >= {target}")
        missed = any(true("precision", cert, 1) < each for each, cert in menu.lines.items())
        results.append([true("recall", menu.pick(target), 0), true("recall", alone, 0), missed])
    return np.mean(results, axis=0)


def run(setup):
    count = setup.size(200, 1)
    yield paragraph(f"""
        The precision cases of the first section, with the same {count} draws of each. *Menu* is the
        recall kept on the case's line of the default menu of seven targets, and *alone* is that
        kept when its target is the only one. *Missed* is the share of draws in which any line of
        the menu broke its promise.""")
    listed = (binary.REAL if setup.data else binary.SYNTHETIC)["precision"]
    cases = [(name, target, rows) for name, target, sizes in listed for rows in sizes]
    results = in_parallel(measure, [(setup.data, *case, count) for case in cases])
    names = [*([name, target, f"{rows:,}"] for name, target, rows in cases), ["Mean", "", ""]]
    figures = [*results, np.mean(results, axis=0)]
    lines = [
        [*name, f"{menu:.3f}", f"{alone:.3f}", f"{missed:.1%}"]
        for name, (menu, alone, missed) in zip(names, figures, strict=True)
    ]
    yield table(["Data", "Target", "Rows", "Menu", "Alone", "Missed"], lines)
