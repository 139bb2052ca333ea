"""Whether advice holds: the range planned from a pilot, and the rows that a refusal asks for."""

import re
import warnings

import numpy as np

import guardband as gb
from benchmarks import populations
from benchmarks.common import in_parallel, paragraph, table

TITLE = "Planning and hints"

# Data, the promise, what the threshold must keep, and the pilot's rows.
REAL = [
    ("adult", "precision >= 0.9", None, 500),
    ("imdb", "precision >= 0.95", None, 500),
    ("compas", "precision >= 0.6", None, 500),
    ("mammography", "precision >= 0.7", None, 2000),
    ("tacred", "precision >= 0.8", None, 2000),
    ("adult", "f1 >= 0.68", None, 500),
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


def planned(labels, scores, require, keep, rows, pilots, truth):
    drawn = populations.draws(labels, scores, rows, pilots)
    plans = [gb.plan(require, pilot=pilot, keep=keep) for pilot in drawn]
    ranges = [[end or np.inf for end in plan.rows_range or (None, None)] for plan in plans]
    covered = np.mean([low <= truth <= high for low, high in ranges])
    middles = np.median([plan.rows or np.inf for plan in plans]), *np.median(ranges, axis=0)
    middle, low, high = (f"{m:,.0f}" if m < np.inf else "no end" for m in middles)
    return [f"{rows:,}", f"{truth:,}", middle, f"{low} to {high}", f"{covered:.0%}"]


def followed(labels, scores, require, rows, refusals):
    """Take refused samples, add the rows that each one's hint names, and certify again."""
    rng, asked, successes, seen = np.random.default_rng(0), [], [], 0
    for y, s in populations.draws(labels, scores, rows, 20 * refusals):
        cert = gb.certify(y, s, require)
        if cert.certified:
            continue
        if hint := re.search(r"Roughly ([\d,]+) more", cert.reason):
            asked.append(int(hint[1].replace(",", "")))
            for more in rng.integers(len(labels), size=(10, asked[-1])):
                both = np.append(y, labels[more]), np.append(s, scores[more])
                successes.append(gb.certify(*both, require).certified)
        if (seen := seen + 1) == refusals:
            break
    if not asked:
        return [f"{rows:,}", "0%", "n/a", "n/a"]
    figures = [f"{len(asked) / seen:.0%}", f"{np.median(asked):,.0f}", f"{np.mean(successes):.0%}"]
    return [f"{rows:,}", *figures]


def measure(folder, name, require, keep, rows, pilots, count):
    warnings.simplefilter("ignore")  # small samples set off the warning of a weak rule
    labels, scores = populations.load(folder, name)
    truth = rows_needed(labels, scores, require, keep, count)
    case = [name, f"{require}, keeping {keep}" if keep else require]
    plan = case + planned(labels, scores, require, keep, rows, pilots, truth)
    return plan, None if keep else case + followed(labels, scores, require, truth // 2, pilots)


def run(setup):
    pilots, count = setup.size((60, 500), (1, 5))
    cases = REAL if setup.data else SYNTHETIC
    results = in_parallel(measure, [(setup.data, *case, pilots, count) for case in cases])
    yield paragraph(f"""
        *Needed* is the number of rows at which 80% of {count} calibrations succeed. The plans are
        medians over {pilots} pilots. The range aims to cover 90% of the time, and that share is
        measured to about 4 points. Its curves were tuned on synthetic populations alone.""")
    yield table(
        ["Data", "Promise", "Pilot", "Needed", "Planned", "Range", "Covered"],
        [plan for plan, _ in results],
    )
    yield paragraph(f"""
        A refusal says how many more rows would give an 80% chance, with a range. Here {pilots}
        refused samples, of half the rows needed, each follow that figure ten times. A refusal with
        no figure says that its rows cannot tell yet, or that the model is too weak.""")
    yield table(
        ["Data", "Promise", "Rows", "Gave a figure", "Median figure", "Certified after it"],
        [hint for _, hint in results if hint],
    )
