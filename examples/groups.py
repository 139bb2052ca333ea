"""Groups: a threshold for each region, with the promise holding in all of them at once."""

import numpy as np

import guardband as gb

rng = np.random.default_rng(0)
regions = rng.choice(["north", "south", "island"], 3000, p=[0.6, 0.39, 0.01])
labels = rng.random(3000) < 0.2
scores = rng.normal(size=3000) + np.where(regions == "north", 3, 2) * labels

cert = gb.certify(labels, scores, "recall >= 0.9", groups=regions)
print(cert)
print(cert.predict([1.0, 1.0], groups=["north", "south"]))
try:
    cert.predict([1.0], groups=["island"])
except gb.NotCertifiedError as error:
    print(error)
