"""Answer or abstain: keep a model's answers where it is sure, and pass the rest to a person."""

import numpy as np

import guardband as gb

# Stand-ins for a model's confidence in 2,000 answers, and whether each was right.
rng = np.random.default_rng(0)
confidence = rng.beta(5, 1, 2000)
right = rng.random(2000) < np.sqrt(confidence)

cert = gb.certify_selective(right, confidence, "accuracy >= 0.95")
print(cert)
for sure, kept in zip([0.97, 0.6], cert.predict([0.97, 0.6]), strict=True):
    print(sure, "keep the answer" if kept else "ask a person")
