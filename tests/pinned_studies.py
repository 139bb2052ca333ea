"""Studies, from the first round to the certificate. Run this file to write their results anew."""

import zlib
from functools import partial
from itertools import product

from pins import plain, write
from populations import Population
from problems import SIDES
from support import DATA

import guardband as gb

PATH = DATA / "studies.json"
STUDIES = {
    "precision": ("precision >= 0.85", {}, {}),
    "npv": ("npv >= 0.95", {}, {}),
    "recall": ("recall >= 0.8", {}, {}),
    "fpr": ("fpr <= 0.1", {}, {}),
    "accuracy": ("accuracy >= 0.9", {"shape": "answers"}, {}),
    "triage": (SIDES, {}, {}),
    "groups": ("precision >= 0.8", {"groups": 2}, {}),
    "recall by group": ("recall >= 0.7", {"groups": 2}, {}),
    "lower precision": ("precision >= 0.85", {"lower": True}, {}),
    "lower npv": ("npv >= 0.95", {"lower": True}, {}),
    "lower triage": (SIDES, {"lower": True}, {}),
    "options": ("precision >= 0.8", {}, {"confidence": 0.95, "attempts": 2, "seed": 3}),
    "weak model": ("precision >= 0.9", {"skill": 0.3}, {}),
    "small pool": ("precision >= 0.8", {"rows": 300}, {}),
}


def finished(study, labels):
    """Each remaining round's size and a hash of its rows, the labels in all, and the result."""
    rounds = []
    while len(rows := study.ask()):
        rounds.append([len(rows), zlib.crc32(str(sorted(rows.tolist())).encode())])
        study.tell(rows, labels[rows])
    return {"rounds": rounds, "labels": len(study.labels), **outcome(study.certificate())}


def outcome(cert):
    fields = ("method", "cause", "threshold", "thresholds", "p_value")
    return plain({name: getattr(cert, name) for name in fields} | {"rows": cert.counts["rows"]})


def run(require, population, seed=0, **options):
    labels, scores, declared = population.draw()
    return finished(gb.Study(scores, require, seed=seed, **declared, **options), labels)


def cases():
    for (budget, digits), name in product([(150, 6), (600, 1), (600, 6)], STUDIES):
        require, described, options = STUDIES[name]
        population = Population(**{"rows": 10_000, "digits": digits} | described)
        call = partial(run, require, population, budget=budget, **options)
        yield f"{name}, {budget} labels, {digits} digits", call


if __name__ == "__main__":
    write(PATH, {name: call() for name, call in cases()})
