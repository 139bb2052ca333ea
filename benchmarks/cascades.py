"""Cascades of language models, and routing by class beside MAPIE."""

import resource
import subprocess
import sys
import tempfile
import warnings

import numpy as np
import pyarrow as pa
from pyarrow import csv

import guardband as gb
from benchmarks import peer, populations
from benchmarks.common import duration, in_parallel, paragraph, table

TITLE = "Cascades and routing"

ACCURACY, COSTS, ROWS = 0.85, np.array([1, 9, 50]), 2000
PRECISION, ROUTED_ROWS = 0.95, 5000


def cascade(folder, tiers, count):
    right, sure = populations.tiers(folder)
    right, sure, costs = right[:, tiers], sure[:, tiers[:-1]], COSTS[tiers]
    outcomes = []
    for drawn in populations.draws(right, sure, ROWS, count):
        cert = gb.certify_cascade(*drawn, f"accuracy >= {ACCURACY}", costs=costs)
        if not cert.certified:
            outcomes.append([False, 0, costs[-1], False])
            continue
        tier = cert.predict(sure)
        paid = np.cumsum(costs * [*(each is not None for each in cert.thresholds), True])
        accuracy = right[np.arange(len(tier)), tier].mean()
        outcomes.append([True, np.mean(tier == 0), paid[tier].mean(), accuracy < ACCURACY])
    certified, first, cost, missed = np.mean(outcomes, axis=0)
    name = ", ".join(np.array(["small", "medium", "large"])[tiers]).capitalize()
    return [name, f"{certified:.0%}", f"{first:.3f}", f"{cost:.1f}", f"{missed:.1%}"]


def command_seconds(folder, rows):
    """The processor time to certify one CSV file as a cascade, and by its first tier alone."""
    right, sure = next(iter(populations.draws(*populations.tiers(folder), rows, 1)))
    columns = {f"confidence_{name}": each for name, each in zip("ab", sure.T, strict=False)}
    columns |= {f"correct_{name}": each * 1 for name, each in zip("abc", right.T, strict=True)}

    def seconds(path, words):
        before = sum(resource.getrusage(resource.RUSAGE_CHILDREN)[:2])
        command = [sys.executable, "-m", "guardband", "certify", path, *words.split()]
        assert subprocess.run(command, capture_output=True, check=False).returncode < 2
        return sum(resource.getrusage(resource.RUSAGE_CHILDREN)[:2]) - before

    with tempfile.TemporaryDirectory() as scratch:
        csv.write_csv(pa.table(columns), path := f"{scratch}/tiers.csv")
        return (
            seconds(path, f"--task cascade -r accuracy>={ACCURACY} --costs 1,9,50"),
            seconds(path, f"--score confidence_a --label correct_a -r precision>={ACCURACY}"),
        )


def routing(folder, by_peer, count):
    warnings.simplefilter("ignore")
    labels, scores = populations.classes(folder)
    answers, outcomes = scores.argmax(axis=1), []
    for drawn in populations.draws(labels, scores, ROUTED_ROWS, count):
        if by_peer:
            threshold = peer.routing(*drawn, PRECISION)
            routed = scores.max(axis=1) >= (np.inf if threshold is None else threshold)
        else:
            cert = gb.certify_selective(*drawn, f"precision >= {PRECISION}")
            routed = cert.predict(scores) if cert.rule.usable else np.zeros(len(labels), bool)
        right = np.bincount(answers[routed], (answers == labels)[routed])
        outcomes.append([routed.mean(), (right < PRECISION * np.bincount(answers[routed])).any()])
    share, missed = np.mean(outcomes, axis=0)
    return ["MAPIE" if by_peer else "guardband", count, f"{share:.3f}", f"{missed:.1%}"]


def run(setup):
    count, routings, peer_count = setup.size((2000, 200, 40), (1, 1, 1))
    yield paragraph(f"""
        A promise of {ACCURACY:.0%} overall accuracy, from {count:,} draws of {ROWS:,} questions
        that three {"language" if setup.data else "synthetic"} models answered. They cost 1, 9 and
        50, and a row pays for each tier that it reaches. With no certificate, the large one answers
        every row.""")
    yield table(
        ["Tiers", "Certified", "Share the small one answers", "Mean cost", "Missed"],
        in_parallel(cascade, [(setup.data, tiers, count) for tiers in ([0, 2], [0, 1, 2])]),
    )
    rows = setup.size(10**6, 10**4)
    tiered, plain = command_seconds(setup.data, rows)
    yield paragraph(f"""
        On a CSV file of {rows:,} such questions, the whole command for three tiers takes
        {duration(tiered)} of processor time: {tiered / plain:.1f}× that of a plain `certify` of the
        first tier.""")
    yield paragraph(f"""
        Routing {"cifar10" if setup.data else "ten synthetic classes"} at a precision of {PRECISION}
        in every predicted class, from {ROUTED_ROWS:,} rows. MAPIE's
        `MultiClassificationLTTController` has one threshold for all, on its default grid.""")
    yield table(
        ["", "Draws", "Share routed", "Missed in any class"],
        in_parallel(routing, [(setup.data, False, routings), (setup.data, True, peer_count)]),
    )
