"""A spread of inputs on every route. Run this file to write their results anew."""

from functools import partial
from itertools import product

import numpy as np
import pinned_routes
from pins import plain, write
from support import DATA, binormal

import guardband as gb

PATH = DATA / "thresholds.json"
GRID = np.linspace(3, -1, 17)
ONE_SCORE = {
    "precision": ("precision >= 0.85", {}),
    "npv": ("npv >= 0.95", {}),
    "recall": ("recall >= 0.9", {}),
    "fpr": ("fpr <= 0.05", {}),
    "flagged": ("flagged <= 0.2", {}),
    "f1": ("f1 >= 0.7", {}),
    "accuracy": ("accuracy >= 0.8", {"maximize": "recall"}),
    "two walks": (["precision >= 0.6", "npv >= 0.85"], {}),
    "walk and low floor": (["precision >= 0.8", "recall >= 0.3"], {}),
    "walk and ceiling": (["precision >= 0.8", "fpr <= 0.1"], {}),
    "pilot for two": (["f1 >= 0.6", "precision >= 0.7"], {}),
    "holm": ("precision >= 0.8", {"thresholds": GRID}),
    "sequence": ("precision >= 0.7", {"thresholds": GRID[3:], "fwer": "fixed_sequence"}),
    "starts": ("recall >= 0.7", {"thresholds": GRID, "starts": 4, "bound": "hoeffding_bentkus"}),
}
SETS = {
    **{
        f"rcps {bound}": ("recall >= 0.8", {"bound": bound})
        for bound in ("wsr", "hoeffding", "bernstein", "hoeffding_bentkus")
    },
    "crc": ("recall >= 0.9", {"method": "crc"}),
    "crc on a grid": ("recall >= 0.9", {"method": "crc", "thresholds": GRID}),
    "rcps on a grid": ("recall >= 0.8", {"bound": "wsr", "thresholds": GRID}),
    "pooled recall": ("recall >= 0.8", {"bound": "wsr", "average": "pooled"}),
    "empty as zero": ("recall >= 0.7", {"bound": "wsr", "empty": "zero"}),
    "pilot": ("precision >= 0.75", {"bound": "wsr"}),
    "pooled pilot": ("f1 >= 0.7", {"bound": "wsr", "average": "pooled"}),
    "pilot for two": (["precision >= 0.6", "recall >= 0.6"], {"bound": "hoeffding_bentkus"}),
    "holm": ("iou >= 0.55", {"bound": "wsr", "thresholds": GRID}),
    "each label": ("recall >= 0.7", {"average": "label"}),
    "each label by crc": ("recall >= 0.8", {"average": "label", "method": "crc"}),
    "each label by pilot": ("precision >= 0.6", {"average": "label", "bound": "wsr"}),
}
LOSSES = {
    "crc": {"method": "crc"},
    "rcps": {"method": "rcps", "bound": "wsr"},
    "bernstein": {"method": "rcps", "bound": "bernstein"},
    **{
        fwer: {"method": "ltt", "bound": "wsr", "fwer": fwer, "maximize": -np.arange(30)}
        for fwer in ("holm", "bonferroni", "pilot")
    },
    "starts": {"method": "ltt", "bound": "hoeffding_bentkus", "starts": 5},
}


def one_score(function, rows, digits, require, **options):
    labels, scores = binormal(rows, seed=rows + digits)
    return function(labels, scores.round(digits), require, **options)


def sets(rows, digits, require, **options):
    labels, scores = binormal((rows, 6), seed=rows + digits)
    return gb.certify_multilabel(labels, scores.round(digits), require, **options)


def losses(rows, **options):
    difficulty = np.random.default_rng(rows).random((rows, 1))
    # A power's last bit differs between processors, and the data's hash seeds the shuffle.
    table = (difficulty ** np.linspace(1, 12, 30)).round(6)
    return gb.certify_losses(table, 0.25, **options)


def cases():
    for rows, digits in product((150, 600, 5000, 100_000), (0, 1, 9)):
        call, size = partial(one_score, rows=rows, digits=digits), f"{rows} rows, {digits} digits"
        for name, (require, options) in ONE_SCORE.items():
            yield f"{name}, {size}", partial(call, gb.certify, require=require, **options)
        for sides in (["precision >= 0.85", "npv >= 0.95"], ["fpr <= 0.05", "recall >= 0.9"]):
            yield f"triage {sides[0]}, {size}", partial(call, gb.certify_triage, require=sides)
        yield f"selective, {size}", partial(call, gb.certify_selective, require="accuracy >= 0.85")
        groups = np.arange(rows) % 3
        yield f"groups, {size}", partial(call, gb.certify, require="recall >= 0.7", groups=groups)
    yield "every score", partial(one_score, gb.certify, 2_100_000, 9, "f1 >= 0.8")
    for rows, digits, (name, (require, options)) in product((120, 1500), (1, 9), SETS.items()):
        title = f"sets {name}, {rows} rows, {digits} digits"
        yield title, partial(sets, rows, digits, require, **options)
    for rows, (name, options) in product((80, 400, 3000), LOSSES.items()):
        yield f"losses {name}, {rows} rows", partial(losses, rows, **options)


def result(cert):
    """The method, and each part's threshold, naive threshold and certified candidates."""
    return [cert.method] + [
        [part.threshold, part.naive_threshold, part.candidate, len(part.candidates)]
        for part in cert.parts or [cert]
    ]


def full_result(cert):
    """Also the cause of a refusal, the test's p-value and the estimates, which are computed."""
    parts = [
        [
            *(part.name, part.cause, part.threshold, part.naive_threshold, part.p_value),
            *(part.candidate, part.candidates, part.counts.get("set_aside")),
            [part.estimates[metric] for metric in sorted(part.estimates)],
        ]
        for part in cert.parts or [cert]
    ]
    return plain([cert.method, cert.certified, cert.cause, cert.threshold, cert.thresholds, *parts])


if __name__ == "__main__":
    results = {name: full_result(call()) for name, call in pinned_routes.cases()}
    write(PATH, results | {name: result(call()) for name, call in cases()})
