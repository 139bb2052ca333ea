"""Validity and power of one threshold, beside MAPIE."""

from itertools import product

import numpy as np

import guardband as gb
from benchmarks import peer, populations
from benchmarks.common import in_parallel, paragraph, table

TITLE = "One threshold: validity and power"

SETTINGS = list(product(peer.PROCEDURES, ("default", "quantiles")))
SMALL, LARGE = (500, 2000), (2000, 8000)
REAL = {
    "precision": [
        ("adult", 0.9, SMALL),
        ("imdb", 0.95, SMALL),
        ("compas", 0.6, SMALL),
        ("mammography", 0.7, LARGE),
        ("tacred", 0.8, LARGE),
        ("cifar10", 0.97, SMALL),
    ],
    "recall": [
        ("adult", 0.95, SMALL),
        ("imdb", 0.95, SMALL),
        ("mammography", 0.8, LARGE),
        ("tacred", 0.9, LARGE),
    ],
}
SYNTHETIC = {
    "precision": [
        ("smooth", 0.9, SMALL),
        ("coarse", 0.7, SMALL),
        ("rare", 0.8, LARGE),
        ("tumours", 0.9, SMALL),
    ],
    "recall": [("smooth", 0.95, SMALL), ("rare", 0.9, LARGE), ("tumours", 0.95, SMALL)],
}


def measure(folder, name, promised, target, rows, count):
    """For each method, the mean of the other metric and the share of draws that missed."""
    labels, scores = populations.load(folder, name)
    scores = scores / 10 if name == "compas" else scores
    kept, results = "recall" if promised == "precision" else "precision", {}
    grids = {"default": None, "quantiles": peer.fair_grid(np.minimum(scores, 1), promised)}
    for y, s in populations.draws(labels, scores, rows, count):
        cert = gb.certify(y, s, f"{promised} >= {target}")
        chosen = {"naive": cert.naive_threshold, "ours": cert.threshold}
        for procedure, grid in SETTINGS:
            asked = promised, target, procedure, grids[grid]
            chosen[procedure, grid] = peer.binary(y, np.minimum(s, 1), *asked)
        for method, threshold in chosen.items():
            result = 0, False
            if threshold is not None:
                truth = gb.tables.from_labels(labels, scores >= threshold)
                result = truth.metric(kept) or 0, (truth.metric(promised) or 0) < target
            results.setdefault(method, []).append(result)
    return {method: np.mean(each, axis=0) for method, each in results.items()}


def run(setup):
    count = setup.size(200, 1)
    yield paragraph(f"""
        Each data set stands for the population. {count} calibration sets are drawn from it with
        replacement, and each chosen threshold is scored on all of it. A draw with no certificate
        keeps 0. *Missed* is the share of draws whose threshold broke the promise, with a standard
        error of about 2 points. *Best* is the best of eight settings of MAPIE for that case, chosen
        in hindsight: its four `fwer_method`s, on its default grid and on 100 quantiles of the
        unlabelled scores (even for recall, geometric toward the top for precision). Its split
        sequence learns on 30% of the rows. Bold marks a case in which MAPIE keeps more.""")
    for promised, kept in (("precision", "Recall"), ("recall", "Precision")):
        listed = (REAL if setup.data else SYNTHETIC)[promised]
        cases = [(name, target, rows) for name, target, sizes in listed for rows in sizes]
        results = in_parallel(
            measure, [(setup.data, n, promised, t, r, count) for n, t, r in cases]
        )
        lines, figures = [], []
        for (name, target, rows), own in zip(cases, results, strict=True):
            best = max((own[setting] for setting in SETTINGS), key=lambda r: r[0])
            figures.append([own["ours"], own[peer.DEFAULT, "default"], best, own["naive"]])
            lines.append([name, target, f"{rows:,}", *_cells(*figures[-1])])
        lines.append(["Mean", "", "", *_cells(*np.mean(figures, axis=0))])
        yield f"### {kept} kept under a {promised} promise"
        kept_by = ["guardband", "MAPIE default", "MAPIE best"]
        missed_by = ["Missed: guardband", "MAPIE best", "naive"]
        yield table(["Data", "Target", "Rows", *kept_by, *missed_by], lines)


def _cells(ours, default, best, naive):
    mark = "**" * int(round(best[0], 3) > round(ours[0], 3))
    kept = [f"{ours[0]:.3f}", f"{default[0]:.3f}", f"{mark}{best[0]:.3f}{mark}"]
    return kept + [f"{each[1]:.1%}" for each in (ours, best, naive)]
