"""Several labels a row: include enough tags to find 90% of the true ones."""

import numpy as np

import guardband as gb

rng = np.random.default_rng(0)
tags = rng.random((1000, 20)) < 0.15
logits = rng.normal(size=tags.shape) + 3 * tags

cert = gb.certify_multilabel(tags, logits, "recall >= 0.9")
print(cert)
print("The first row's tags:", np.flatnonzero(cert.predict(logits[:1])))
