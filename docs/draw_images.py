"""Draws the pictures in docs/images from the example data and made-up pools."""

from pathlib import Path

import matplotlib.pyplot as plt
import numpy as np
from scipy.special import ndtr

import guardband as gb

docs = Path(__file__).parent
scores, labels = np.loadtxt(docs.parent / "examples/tumours.csv", delimiter=",", skiprows=1).T


def recall_by_labels(budgets, ax):
    """On made-up pools of 100,000 rows, 1% of them positive. Each point is a mean of 30 pools."""
    rng, kept, shift = np.random.default_rng(0), np.zeros((2, len(budgets), 30)), 3.6
    for pool in range(30):
        truth = rng.random(100_000) < 0.01
        z = rng.normal(size=100_000) + shift * truth
        for index, budget in enumerate(budgets):
            study = gb.Study(z, "precision >= 0.8", budget=min(budget, 2000), seed=0)
            chosen = study.run(truth.__getitem__) if budget <= 2000 else None
            random = gb.certify(truth[:budget], z[:budget], "precision >= 0.8")
            for own, cert in zip(kept, (chosen, random), strict=True):
                if cert is None:
                    own[index, pool] = np.nan
                elif cert.certified:
                    own[index, pool] = ndtr(shift - cert.threshold)
    chosen, random = kept.mean(axis=2)
    ax.plot(budgets, chosen, "o-", color="#00695c", label="Chosen by a study")
    ax.plot(budgets, random, "s-", color="#b45309", label="Picked at random")
    ax.set(xscale="log", ylim=(0, 1), xlabel="Labels paid for", ylabel="Recall kept")
    ax.set_xticks(budgets, [f"{budget:,}" for budget in budgets])
    ax.set_xticks([], minor=True)
    ax.set_title("Certifying a precision of 80% where 1% of rows are positive")
    ax.yaxis.set_major_formatter("{x:.0%}")
    ax.spines[["top", "right"]].set_visible(False)
    ax.legend(frameon=False, loc="lower right")


pictures = {
    "zones": (gb.plots.zones, gb.certify(labels, scores, "precision >= 0.9")),
    "backtest": (gb.plots.backtest, gb.backtest(labels, scores, "recall >= 0.9")),
    "labels": (recall_by_labels, [100, 200, 500, 1000, 2000, 5000, 10_000, 20_000]),
}
for name, (plot, result) in pictures.items():
    figure, ax = plt.subplots(figsize=(7.5, 3.6), layout="constrained")
    plot(result, ax)
    figure.savefig(docs / "images" / f"{name}.png", dpi=100, metadata={"Software": None})
