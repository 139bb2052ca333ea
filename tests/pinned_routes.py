"""Inputs for tests/pinned.py: designs, costs, groups, routing, cascades, choosing and sets."""

import tempfile
from functools import partial
from itertools import product
from pathlib import Path

import numpy as np
from pins import command, write_csv
from populations import DESIGNS, Population
from problems import COSTS, SIDES, answers, binary, cascade, classes, losses, sets, triage

import guardband as gb

GRID = np.linspace(3, -1, 17).tolist()
ASKED = {
    "precision": binary("precision >= 0.8"),
    "npv": binary("npv >= 0.93"),
    "recall": binary("recall >= 0.8"),
    "fpr": binary("fpr <= 0.15"),
    "f1": binary("f1 >= 0.68"),
    "precision and recall": binary(["precision >= 0.65", "recall >= 0.6"]),
    "recall and fpr": binary(["recall >= 0.6", "fpr <= 0.2"], maximize="f1"),
    "grid": binary("precision >= 0.75", thresholds=GRID),
    "grid in order": binary("recall >= 0.7", thresholds=GRID[::-1], fwer="fixed_sequence"),
    "cheapest": binary("recall >= 0.6", costs=COSTS),
    "cost": binary("cost <= 0.45", costs=COSTS),
    "triage": triage(SIDES),
    "triage by rates": triage(["fpr <= 0.1", "recall >= 0.85"]),
    "abstention": answers("accuracy >= 0.9"),
}
VARIED = {
    "lower precision": binary("precision >= 0.8", lower=True),
    "lower recall": binary("recall >= 0.8", lower=True),
    "lower f1": binary("f1 >= 0.68", lower=True),
    "lower grid": binary("npv >= 0.9", lower=True, thresholds=[-each for each in GRID]),
    "lower triage": triage(SIDES, lower=True),
    "lower abstention": answers("error <= 0.1", lower=True),
    "precision by group": binary("precision >= 0.75", groups=3),
    "recall by group": binary("recall >= 0.7", groups=2, lower=True),
    "abstention by group": answers("accuracy >= 0.88", groups=2),
    "shared recall": binary("recall >= 0.75", groups=3, shared=True),
    "shared precision": binary("precision >= 0.7", groups=2, shared=True),
    "shared f1": binary("f1 >= 0.6", groups=2, shared=True),
    "shared grid": binary("precision >= 0.7", groups=2, shared=True, thresholds=GRID),
    "few rows": binary("precision >= 0.95", rows=90),
    "weak model": binary("f1 >= 0.8", skill=0.7),
}
PLAIN = {
    "cheapest precision": binary("precision >= 0.6", costs=COSTS),
    "cheapest npv": binary("npv >= 0.85", costs={"miss": 1, "false_alarm": 3}),
    "cheapest fpr": binary("fpr <= 0.3", costs=COSTS),
    "cheapest f1": binary("f1 >= 0.7", costs=COSTS),
    "cheapest on a grid": binary("cost <= 0.45", costs=COSTS, thresholds=GRID),
    "cost and precision": binary(["cost <= 0.5", "precision >= 0.75"], costs=COSTS),
    "lower cost by group": binary("cost <= 0.45", costs=COSTS, groups=2, lower=True),
    "shared cost": binary("cost <= 0.45", costs=COSTS, groups=2, shared=True),
    "shared lower fpr": binary("fpr <= 0.1", groups=3, shared=True, lower=True),
    "shared pair": binary(["precision >= 0.7", "recall >= 0.6"], groups=2, shared=True),
    "prevalence by group": binary(
        "precision >= 0.7", design="cases", groups=2, prevalence={"north": 0.1, "south": 0.3}
    ),
    "three attempts": binary("precision >= 0.8", design="units", attempts=3, confidence=0.95),
    "another seed": binary("f1 >= 0.7", design="weights", seed=7),
    "large cap": binary("recall >= 0.9", design="weights", cap=5000),
    "reversed scores": binary("precision >= 0.8", skill=-2.5),
    "conflict": binary(["precision >= 0.95", "recall >= 0.95"]),
    "weak thresholds": binary("precision >= 0.9", thresholds=[-1, 0]),
    "cap on review": triage([*SIDES, "reviewed <= 0.3"]),
    "lower cap on review": triage([*SIDES, "reviewed <= 0.3"], lower=True),
    "tight cap on review": triage(["precision >= 0.97", "npv >= 0.99", "reviewed <= 0.05"]),
    "floor on accepted": answers(["accuracy >= 0.9", "accepted >= 0.5"]),
    "abstention among classes": classes("accuracy >= 0.92"),
    "routing": classes("precision >= 0.88"),
    "routing of few rows": classes("precision >= 0.93", rows=400),
    "routing by group": classes("precision >= 0.85", groups=2),
    "routing by weight": classes("precision >= 0.85", design="weights"),
    "routing of units": classes("precision >= 0.85", design="units"),
    "lower routing": classes("precision >= 0.88", lower=True),
}
CASCADES = {
    "accuracy": ("accuracy >= 0.87", {}),
    "error": ("error <= 0.1", {"attempts": 2}),
    "pilot": ("accuracy >= 0.87", {"fwer": "pilot"}),
    "lower": ("accuracy >= 0.87", {"lower": True}),
    "out of reach": ("accuracy >= 0.98", {}),
    "few rows": ("accuracy >= 0.9", {"rows": 40}),
}
DIRICHLET = {
    "recall": sets("recall >= 0.85"),
    "lower recall": sets("recall >= 0.85", lower=True),
    "recall on a grid": sets("recall >= 0.85", thresholds=GRID),
    "empty as perfect": sets("recall >= 0.85", empty="perfect"),
    "precision": sets("precision >= 0.8"),
    "f1": sets("f1 >= 0.65"),
    "iou on a grid": sets("iou >= 0.55", thresholds=GRID),
    "precision and recall": sets(["precision >= 0.65", "recall >= 0.6"]),
    "pooled recall": sets("recall >= 0.85", average="pooled"),
    "pooled f1": sets("f1 >= 0.7", average="pooled"),
    "pooled under a large cap": sets("recall >= 0.9", shape="masks", average="pooled", rows=40),
    "masks": sets("recall >= 0.85", shape="masks", rows=150),
    "dice of masks": sets("dice >= 0.7", shape="masks", rows=150),
    "few rows": sets("recall >= 0.95", rows=20),
    "losses by rcps": losses(0.25, method="rcps"),
    "losses under a wide limit": losses(0.25, method="rcps", max_loss=5),
    "losses out of reach": losses(0.02, method="rcps"),
    **{
        f"losses by {fwer}": losses(0.25, method="ltt", fwer=fwer, maximize=range(0, -10, -1))
        for fwer in ("holm", "bonferroni", "pilot")
    },
}
PRICES = "--costs small=1,medium=9,large=50"
CHOICES = {
    "wide": ("wide", "-r accuracy>=0.8"),
    "wide with costs": ("wide", f"-r accuracy>=0.8 {PRICES}"),
    "wide with errors as 1": ("errors", f"-r error<=0.2 --positive 0 {PRICES}"),
    "wide out of reach": ("wide", "-r accuracy>=0.99"),
    "long": ("long", "-r accuracy>=0.8"),
    "long with costs": ("long", f"-r accuracy>=0.8 {PRICES}"),
    "blanks": ("blanks", f"-r accuracy>=0.8 --skip-missing {PRICES}"),
    "blanks as wrong": ("blanks", f"-r accuracy>=0.8 --blank-is-negative {PRICES}"),
    "losses": ("losses", "-r loss<=1.2 --cap 4"),
    "losses with costs": ("losses", f"-r loss<=1.2 --cap 4 {PRICES}"),
}


def results_table(layout):
    """How three models did on 500 questions."""
    rng, names = np.random.default_rng(0), ["small", "medium", "large"]
    values = (rng.random((500, 3)) < [0.7, 0.86, 0.93]).astype(int)
    if layout == "long":
        questions = np.repeat(np.arange(500), 3)
        return {"question": questions, "model": names * 500, "correct": values.ravel()}
    if layout == "errors":
        values = 1 - values
    if layout == "blanks":
        values = np.where(rng.random((500, 3)) < [0, 0.2, 0], np.nan, values)
    if layout == "losses":
        values = (rng.random((500, 3)) * [4, 2.1, 1]).round(3)
    return dict(zip(names, values.T, strict=True))


def choose(layout, flags):
    with tempfile.TemporaryDirectory() as folder:
        table, saved = Path(folder, "results.csv"), Path(folder, "cert.json")
        write_csv(table, results_table(layout))
        saved.write_text(command("certify", table, "--task", "choose", "--json", *flags.split()))
        return gb.load(saved)


def agreement(population):
    right, sure, _ = population.draw()
    return gb.certify_cascade(right[:, :-1], sure, "agreement >= 0.92")


def costs_by_row(population):
    right, sure, _ = population.draw()
    lengths = np.random.default_rng(0).integers(1, 9, right.shape)
    costs = lengths * [1, 4, 30][-right.shape[1] :]
    return gb.certify_cascade(right, sure, "accuracy >= 0.87", costs=costs)


def cases():
    for design, (name, asked) in product(DESIGNS, ASKED.items()):
        for digits in (1, 6):
            yield f"{design}: {name}, {digits} digits", asked.on(design=design, digits=digits).solve
    for (row, design), (column, name) in product(enumerate(DESIGNS), enumerate(VARIED)):
        digits = 1 if (row + column) % 2 else 6
        yield f"{design}: {name}", VARIED[name].on(design=design, digits=digits).solve
    for digits in (0, 6):
        for name, asked in PLAIN.items():
            yield f"options: {name}, {digits} digits", asked.on(digits=digits).solve
        for name, asked in DIRICHLET.items():
            yield f"dirichlet: {name}, {digits} digits", asked.on(digits=digits).solve
        for shape in ("two tiers", "three tiers"):
            for name, (require, options) in CASCADES.items():
                asked = cascade(require, shape, digits=digits, **options)
                yield f"{shape}: {name}, {digits} digits", asked.solve
            population = Population(shape, digits=digits)
            yield f"{shape}: agreement, {digits} digits", partial(agreement, population)
            yield f"{shape}: costs by row, {digits} digits", partial(costs_by_row, population)
    yield "options: no positives", partial(gb.certify, [0] * 50, range(50), "recall >= 0.8")
    for name, (layout, flags) in CHOICES.items():
        yield f"choose: {name}", partial(choose, layout, flags)
    # More than 2**21 of these rows are kept, and nearly each has a score of its own.
    for design, rows in [("thinned", 3_800_000), ("queue", 3_600_000)]:
        asked = binary("f1 >= 0.8", design=design, rows=rows, digits=9)
        yield f"{design}: f1 of millions", asked.solve
