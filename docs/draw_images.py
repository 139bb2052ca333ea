"""Draws the pictures in docs/images from the example data."""

from pathlib import Path

import matplotlib.pyplot as plt
import numpy as np

import guardband as gb

docs = Path(__file__).parent
scores, labels = np.loadtxt(docs.parent / "examples/tumours.csv", delimiter=",", skiprows=1).T
pictures = {
    "zones": (gb.plots.zones, gb.certify(labels, scores, "precision >= 0.9")),
    "backtest": (gb.plots.backtest, gb.backtest(labels, scores, "recall >= 0.9")),
}
for name, (plot, result) in pictures.items():
    figure, ax = plt.subplots(figsize=(7.5, 3.6), layout="constrained")
    plot(result, ax)
    figure.savefig(docs / "images" / f"{name}.png", dpi=100, metadata={"Software": None})
