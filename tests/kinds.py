"""One certificate of every kind, with new scores to apply it to."""

from functools import cache

import numpy as np
from support import binormal

import guardband as gb

GROUPS = np.array(["north", "south"] * 495 + ["tiny"] * 10)
SITES = np.resize(["north", "south"], 1000)
ROW, SETS = binormal(1000), binormal((400, 3))
LOSSES = np.tile([0.5, 0.1, 0.0], (200, 1))
CANDIDATES = [(0.1, 0.2), {"model": "small", "top_k": 3}, "large"]


def tiers(rng):
    """Whether each of three models is right, and how sure the first two are."""
    sure = rng.random((1000, 3))
    return rng.random((1000, 3)) < [0.5, 0.65, 0.95] + sure * [0.5, 0.35, 0], sure[:, :2]


def classes(rng):
    """The third class is too rare for a rule."""
    labels = rng.choice(3, 1000, p=[0.5, 0.49, 0.01])
    odds = np.exp(rng.normal(size=(1000, 3)) + 2 * np.eye(3)[labels])
    return labels, odds / odds.sum(axis=1, keepdims=True)


TIERS, CLASSES = tiers(np.random.default_rng(0)), classes(np.random.default_rng(0))

MAKERS = {
    "binary": lambda: gb.certify(*ROW, "precision >= 0.9", model="fraud-v3"),
    "grid": lambda: gb.certify(*ROW, ["f1 >= 0.7", "fpr <= 0.2"], thresholds=[1, 1.5, 2]),
    "refused": lambda: gb.certify(*ROW, "accuracy >= 0.99"),
    "groups": lambda: gb.certify(*ROW, "recall >= 0.9", groups=GROUPS),
    "triage": lambda: gb.certify_triage(*ROW, ["precision >= 0.9", "npv >= 0.97"]),
    "selective": lambda: gb.certify_selective(*ROW, "accuracy >= 0.9"),
    "rcps": lambda: gb.certify_multilabel(*SETS, "recall >= 0.9"),
    "crc": lambda: gb.certify_multilabel(*SETS, "recall >= 0.9", method="crc"),
    "pooled": lambda: gb.certify_multilabel(*SETS, "precision >= 0.8", average="pooled"),
    "labels": lambda: gb.certify_multilabel(*SETS, "recall >= 0.9", average="label"),
    "losses": lambda: gb.certify_losses(LOSSES, 0.2, method="ltt", candidates=CANDIDATES),
    "p_values": lambda: gb.certify_losses(None, 3.5, method="ltt", p_values=[0.5, 0.001]),
    "cascade": lambda: gb.certify_cascade(*TIERS, "accuracy >= 0.85", costs=[1, 9, 50]),
    "routing": lambda: gb.certify_selective(*CLASSES, "precision >= 0.9"),
    "shared": lambda: gb.certify(*ROW, "recall >= 0.9", groups=SITES, shared=True),
    "thinned": lambda: gb.certify(*ROW, "precision >= 0.8", sampled="50% of negatives"),
    "cases": lambda: gb.certify(*ROW, "precision >= 0.7", prevalence=0.1),
    "amounts": lambda: gb.certify(*ROW, "recall >= 0.9", weights=np.arange(1000) % 7, cap=5),
    "units": lambda: gb.certify(*ROW, "recall >= 0.9", units=np.arange(1000) // 3, cap=2),
}


@cache
def made(kind):
    return MAKERS[kind]()


def decisions(cert):
    """What the certificate decides on fixed scores, as plain values."""
    if cert.task == "losses":
        return repr(cert.candidate)
    if not (cert.certified or cert.parts):
        return None
    scores = np.linspace(-1, 4, 12)
    if cert.task == "cascade":
        return cert.predict(TIERS[1][:12]).tolist()
    if cert.rule.kind == "by_class":
        return cert.predict(CLASSES[1][:12]).tolist()
    if cert.task == "multilabel":
        return cert.predict(scores.reshape(4, 3)).tolist()
    groups = GROUPS[:12] if cert.task == "binary" and cert.parts else None
    return cert.predict(scores, groups=groups).tolist()
