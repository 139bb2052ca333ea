"""How often the range planned from a pilot holds the number of rows really needed."""

import numpy as np

import guardband as gb
from benchmarks import populations
from benchmarks.common import in_parallel, paragraph, table

TITLE = "Planning from a pilot"

# Data, the promise, what the threshold must keep, and the pilot's rows.
REAL = [
    ("adult", "precision >= 0.9", None, 500),
    ("imdb", "precision >= 0.95", None, 500),
    ("compas", "precision >= 0.6", None, 500),
    ("mammography", "precision >= 0.7", None, 2000),
    ("tacred", "precision >= 0.8", None, 2000),
    ("adult", "recall >= 0.95", "precision >= 0.45", 500),
    ("imdb", "recall >= 0.95", "precision >= 0.78", 500),
]
SYNTHETIC = [
    ("smooth", "precision >= 0.9", None, 500),
    ("smooth", "recall >= 0.95", "precision >= 0.6", 500),
]


def rows_needed(labels, scores, require, keep, count):
    """The size at which 80% of calibrations succeed, by bisection on the real procedure."""
    keep = keep and gb.Requirement.parse(keep)

    def succeeds(cert):
        if not (cert.certified and keep):
            return cert.certified
        return (
            gb.tables.from_labels(labels, cert.predict(scores)).metric(keep.metric) >= keep.target
        )

    low, high = 20, 100_000
    while high > 1.05 * low:
        middle = round((low * high) ** 0.5)
        drawn = populations.draws(labels, scores, middle, count)
        enough = np.mean([succeeds(gb.certify(y, s, require)) for y, s in drawn]) >= 0.8
        low, high = (low, middle) if enough else (middle + 1, high)
    return high


def measure(folder, name, require, keep, rows, pilots, count):
    labels, scores = populations.load(folder, name)
    truth = rows_needed(labels, scores, require, keep, count)
    drawn = populations.draws(labels, scores, rows, pilots)
    plans = [gb.plan(require, pilot=pilot, keep=keep) for pilot in drawn]
    ranges = [[end or np.inf for end in plan.rows_range or (None, None)] for plan in plans]
    covered = np.mean([low <= truth <= high for low, high in ranges])
    middles = np.median([plan.rows or np.inf for plan in plans]), *np.median(ranges, axis=0)
    planned, low, high = (f"{m:,.0f}" if m < np.inf else "no end" for m in middles)
    promise = require + f", keeping {keep}" * bool(keep)
    return [name, promise, f"{rows:,}", f"{truth:,}", planned, f"{low} to {high}", f"{covered:.0%}"]


def run(setup):
    counts = setup.size((30, 500), (1, 5))
    cases = REAL if setup.data else SYNTHETIC
    yield paragraph(f"""
        *Needed* is the number of rows at which 80% of {counts[1]} calibrations succeed. The plans
        are medians over {counts[0]} pilots. The range aims to cover 90% of the time, and that share
        is measured to about 6 points.""")
    yield table(
        ["Data", "Promise", "Pilot", "Needed", "Planned", "Range", "Covered"],
        in_parallel(measure, [(setup.data, *case, *counts) for case in cases]),
    )
