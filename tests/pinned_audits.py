"""Audits of thresholds, decisions and certificates. Run this file to write their results anew."""

from functools import partial
from itertools import product

import numpy as np
from pins import plain, write
from populations import DESIGNS, Population, columns
from problems import PROBLEMS, certificate
from support import DATA

import guardband as gb

PATH = DATA / "audits.json"
BOTH = ["precision >= 0.65", "recall >= 0.8"]
WAYS = {
    "threshold": ({}, {"require": BOTH}),
    "lower": ({"lower": True, "digits": 1}, {"require": "fpr <= 0.05", "confidence": 0.95}),
    "groups": ({"groups": 2}, {"require": "f1 >= 0.7"}),
    "baseline": ({}, {"baseline": True, "margin": 0.03}),
}
PLAIN_WAYS = {
    "nothing required": ({}, {}),
    "few rows": ({"rows": 12}, {"require": BOTH}),
    "broken": ({"skill": 1}, {"require": BOTH}),
    "own metric": ({}, {"require": "fn/(tp+fp+fn+tn) <= 0.05"}),
    "named margins": ({}, {"baseline": True, "margin": {"precision": 0.1, "fpr": 0.01}}),
    "baseline by group": ({"groups": 2}, {"baseline": True, "margin": 0.05, "require": BOTH}),
}


def of_check(check):
    asked = check.requirement
    return [asked.metric, asked.target, check.part, check.of_difference, check.verdict, check.bound]


def result(audit):
    """Each metric's estimate and interval, and each check's verdict and one-sided bound."""
    found = {
        "name": audit.name,
        "verdict": audit.verdict,
        "table": audit.table and [getattr(audit.table, cell) for cell in ("tp", "fp", "fn", "tn")],
        "metrics": {name: [audit.estimates[name], *ends] for name, ends in audit.intervals.items()},
        "baseline": audit.baseline_estimates,
        "differences": audit.differences,
        "unpaired": sorted(audit.unpaired),
        "checks": [of_check(check) for check in audit.checks],
        "parts": [result(part) for part in audit.parts],
    }
    return plain({key: value for key, value in found.items() if value or value == 0})


def old_decisions(scores):
    return scores + np.random.default_rng(0).normal(0, 0.5, len(scores)) >= 1.2


def of_threshold(population, baseline=False, **options):
    labels, scores, declared = population.draw()
    old = old_decisions(scores) if baseline else None
    threshold = -1.2 if population.lower else 1.2
    return result(gb.audit(labels, scores, threshold, baseline=old, **declared, **options))


def of_decisions(population):
    labels, scores, declared = population.draw()
    if "queue" in population.design:
        declared["sampled"] = "100% of flagged, 40% of the rest"
    return result(gb.audit(labels, scores >= 1, require=BOTH, **declared))


def of_certificate(name, skill=2.5, baseline=False, **options):
    labels, scores, declared = PROBLEMS[name].on(seed=1, skill=skill).population.draw()
    old = old_decisions(scores) if baseline else None
    given = columns(declared) | options
    return result(gb.audit(labels, scores, certificate(name), baseline=old, **given))


def cases():
    ways = [*product(DESIGNS, WAYS.items()), *product(["plain"], PLAIN_WAYS.items())]
    for design, (name, (described, options)) in ways:
        population = Population(design=design, **{"rows": 900} | described)
        yield f"{design}: {name}", partial(of_threshold, population, **options)
    for design in DESIGNS:
        if design != "unseen band":
            yield f"{design}: decisions", partial(of_decisions, Population(design=design, rows=900))
    for name, asked in PROBLEMS.items():
        if asked.function != "certify_losses":
            yield f"certificate: {name}", partial(of_certificate, name)
    for name in ("plain", "units", "groups", "triage", "routing", "three tiers", "sets", "pooled"):
        yield f"certificate: {name}, worse", partial(of_certificate, name, skill=1)
    for name in ("plain", "weights"):
        call = partial(of_certificate, name, baseline=True, margin=0.05, require="recall >= 0.7")
        yield f"certificate: {name}, baseline", call


if __name__ == "__main__":
    write(PATH, {name: call() for name, call in cases()})
