"""A cascade: a small model answers where it is sure, with a promise about all the answers."""

import numpy as np

import guardband as gb

# Stand-ins for 2,000 questions: the small model's confidence, and whether each model was right.
rng = np.random.default_rng(0)
confidence = rng.beta(5, 1, 2000)
small_is_right = rng.random(2000) < confidence
large_is_right = rng.random(2000) < 0.96

right = np.column_stack([small_is_right, large_is_right])
cert = gb.certify_cascade(right, confidence, "accuracy >= 0.93", costs=[1, 20])
print(cert)
for sure, tier in zip([0.97, 0.6], cert.predict([0.97, 0.6]), strict=True):
    print(sure, "keep the answer" if tier == 0 else "ask the large model")
