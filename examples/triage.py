"""Triage: reject the clear negatives, accept the clear positives, and review the rest."""

from pathlib import Path

import numpy as np

import guardband as gb

scores, labels = np.loadtxt(Path(__file__).with_name("tumours.csv"), delimiter=",", skiprows=1).T
cert = gb.certify_triage(labels, scores, ["precision >= 0.9", "recall >= 0.95"])
print(cert)
print(cert.predict([0.01, 0.4, 0.99]))
