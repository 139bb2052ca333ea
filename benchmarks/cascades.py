"""Cascades of language models, and routing by class beside MAPIE."""

import warnings

import numpy as np

import guardband as gb
from benchmarks import peer, populations
from benchmarks.common import in_parallel, paragraph, table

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
    yield paragraph(f"""
        Routing {"cifar10" if setup.data else "ten synthetic classes"} at a precision of {PRECISION}
        in every predicted class, from {ROUTED_ROWS:,} rows. MAPIE's
        `MultiClassificationLTTController` has one threshold for all, on its default grid.""")
    yield table(
        ["", "Draws", "Share routed", "Missed in any class"],
        in_parallel(routing, [(setup.data, False, routings), (setup.data, True, peer_count)]),
    )
