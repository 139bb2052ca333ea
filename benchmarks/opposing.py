"""How often two requirements that pull against each other are certified together."""

import numpy as np

import guardband as gb
from benchmarks import populations
from benchmarks.common import in_parallel, paragraph, table

TITLE = "Opposing requirements"

ROWS = 500
REAL = [
    ("adult", "precision >= 0.55", "recall >= 0.7"),
    ("adult", "precision >= 0.7", "recall >= 0.5"),
    ("adult", "precision >= 0.8", "recall >= 0.3"),
    ("imdb", "precision >= 0.85", "recall >= 0.85"),
    ("imdb", "precision >= 0.9", "recall >= 0.7"),
    ("compas", "precision >= 0.52", "recall >= 0.6"),
    ("adult", "fpr <= 0.2", "recall >= 0.8"),
    ("imdb", "fpr <= 0.14", "recall >= 0.86"),
    ("tacred", "fpr <= 0.08", "recall >= 0.7"),
]
SYNTHETIC = [
    ("smooth", "precision >= 0.8", "recall >= 0.7"),
    ("smooth", "fpr <= 0.12", "recall >= 0.85"),
]


def measure(folder, name, first, recall, count):
    labels, scores = populations.load(folder, name)
    results = []
    for y, s in populations.draws(labels, scores, ROWS, count):
        cert = gb.certify(y, s, [first, recall])
        missed = False
        if cert.certified:
            truth = gb.tables.from_labels(labels, cert.predict(scores))
            missed = not all(meets(truth, each) for each in cert.requirements)
        apart = [overlap(y, s, first, recall, confidence) for confidence in (0.95, 0.9)]
        results.append((cert.certified, *apart, missed))
    return np.mean(results, axis=0)


def meets(truth, requirement):
    value = truth.metric(requirement.metric)
    return (
        value >= requirement.target
        if requirement.direction == ">="
        else value <= requirement.target
    )


def overlap(labels, scores, first, recall, confidence):
    """Whether the most that the first requirement can flag alone is enough for the recall."""
    most = gb.certify(labels, scores, first, confidence=confidence)
    least = gb.certify(labels, scores, recall, confidence=confidence)
    return most.certified and least.certified and most.table.tp >= least.table.tp


def run(setup):
    count, cases = setup.size(1000, 2), REAL if setup.data else SYNTHETIC
    yield paragraph(f"""
        The share of {count:,} draws of {ROWS} rows in which both are certified. *Half each*
        certifies the two apart, with δ/2 for each. *All each* gives each the whole of δ, which is
        not valid, and shows what the split costs.""")
    found = in_parallel(measure, [(setup.data, *case, count) for case in cases])
    names = [[name, f"{first} and {recall}"] for name, first, recall in cases] + [["Mean", ""]]
    shares = [*found, np.mean(found, axis=0)]
    yield table(
        ["Data", "Requirements", "guardband", "Half each", "All each", "Missed"],
        [name + [f"{x:.1%}" for x in row] for name, row in zip(names, shares, strict=True)],
    )
