"""Samples that are not what they seem, and harmless ones that look like them.

The score is normal, plus 2.5 for a positive. Each function returns a table as a dict of columns.
"""

from pathlib import Path

import numpy as np
from scipy.stats import norm

SHIFT = 2.5


def recall(threshold):
    return norm.sf(threshold - SHIFT)


def precision(threshold, prevalence=0.3):
    found = prevalence * recall(threshold)
    return found / (found + (1 - prevalence) * norm.sf(threshold))


def write(table, name="rows.csv"):
    cells = [["" if v != v else str(v) for v in column.tolist()] for column in table.values()]
    Path(name).write_text(
        "".join(",".join(row) + "\n" for row in [table, *zip(*cells, strict=True)])
    )


def plain(rng, rows=600, prevalence=0.3):
    label = (rng.random(rows) < prevalence) * 1
    return {"label": label, "score": (rng.normal(size=rows) + SHIFT * label).round(6)}


def take(table, rows):
    return {name: column[rows] for name, column in table.items()}


def patients(rng, size=60, each=10, shared=0.8):
    patient = rng.permutation(np.repeat(np.arange(size), each))
    label = (rng.random(len(patient)) < 0.3) * 1
    own = rng.normal(size=len(patient))
    noise = shared**0.5 * rng.normal(size=size)[patient] + (1 - shared) ** 0.5 * own
    return {"label": label, "score": (noise + SHIFT * label).round(6), "patient_id": patient}


def bad_join(rng):
    return take(plain(rng, 300), rng.permutation(np.repeat(np.arange(300), 4)))


def timed(table):
    start = np.datetime64("2026-01-01T00:00:00")
    return table | {"timestamp": start + 60 * np.arange(len(table["label"]))}


def incidents(rng):
    table, incident = plain(rng, 5000, 0), np.arange(5000) // 1000
    table["label"] = (np.arange(5000) % 1000 < 200) * 1
    noise = 0.7 * rng.normal(size=5)[incident] + 0.51**0.5 * rng.normal(size=5000)
    table["score"] = np.where(table["label"], noise + SHIFT, table["score"]).round(6)
    return timed(table)


def thinned(rng, column):
    table = plain(rng, 6000)
    rate = np.where(table["label"], 1, 0.1)
    table[column] = 1 / rate if "weight" in column else rate
    return take(table, rng.random(6000) < rate)


def grouped_by(rng):
    table = plain(rng, 20_000)
    pairs = np.column_stack([table["label"], table["score"].round(1)])
    distinct, count = np.unique(pairs, axis=0, return_counts=True)
    return {"label": distinct[:, 0].astype(int), "score": distinct[:, 1], "count": count}


def blanked(rng, chance, rows=2000):
    table = plain(rng, rows)
    is_labelled = rng.random(rows) < chance(table["label"], table["score"])
    return table | {"label": np.where(is_labelled, table["label"], np.nan)}


def by_class(label, score):
    return np.where(label, 0.95, 0.5)


def queue(label, score):
    return np.where(score >= 1.5, 1, 0.2)


def smooth(label, score):
    return 1 / (1 + np.exp(1 - score))


def with_column(rng, name, values):
    table = plain(rng)
    return table | {name: values(table["label"], rng.normal(size=600)).round(1)}


def deciles(rng):
    table = plain(rng)
    decile = table["score"].argsort().argsort() // 60
    return table | {"score": (np.bincount(decile, table["score"]) / 60)[decile]}


def sorted_by(rng, column):
    table = plain(rng)
    return take(table, np.argsort(table[column], kind="stable"))


RECALL, PRECISION = "recall>=0.9", "precision>=0.8"
# Each has its rows, the promise, the cause, and any options.
NOT_PLAIN = {
    "60 patients": (patients, RECALL, "dependent_rows"),
    "15 patients": (lambda rng: patients(rng, 15, 40), RECALL, "dependent_rows"),
    "patients, precision": (patients, PRECISION, "dependent_rows"),
    "a bad join": (bad_join, RECALL, "dependent_rows"),
    "five incidents": (incidents, RECALL, "dependent_rows"),
    **{
        name: (lambda rng, name=name: thinned(rng, name), PRECISION, "unused_column")
        for name in ("sample_weight", "sampling_rate", "inclusion_prob", "propensity", "weight")
    },
    "other rates than declared": (
        lambda rng: thinned(rng, "keep_prob"),
        PRECISION,
        "unused_column",
        *("--sampled", "50% of negatives"),
    ),
    "a one-to-many join": (
        lambda rng: take(plain(rng, 300), np.repeat(np.arange(300), rng.geometric(0.2, 300))),
        RECALL,
        "dependent_rows",
    ),
    "a GROUP BY export": (grouped_by, PRECISION, "unused_column"),
    "a study's rows": (
        lambda rng: plain(rng) | {"guardband_id": np.arange(600)},
        RECALL,
        "biased_labels",
    ),
    "labelled by class": (lambda rng: blanked(rng, by_class), "precision>=0.9", "biased_labels"),
    "smooth chances": (lambda rng: blanked(rng, smooth), RECALL, "biased_labels"),
    "a queue as cases": (
        lambda rng: blanked(rng, queue),
        RECALL,
        "biased_labels",
        *("--prevalence", "0.3"),
    ),
    "a queue as thinned": (
        lambda rng: blanked(rng, queue),
        RECALL,
        "biased_labels",
        *("--sampled", "50% of negatives"),
    ),
}
HARMLESS = {
    "a body weight": lambda rng: with_column(rng, "weight", lambda y, z: 75 + 8 * y + 10 * z),
    "an amount": lambda rng: with_column(rng, "amount", lambda y, z: np.exp(4 + y + z)),
    "a duration": lambda rng: with_column(rng, "response_time", lambda y, z: 9 + 3 * y + z),
    "a word count": lambda rng: with_column(rng, "word_count", lambda y, z: 90 + 9 * y + z // 1),
    "a parcel's weight": lambda rng: with_column(rng, "weight", lambda y, z: np.exp(1 + y + z)),
    "a frequency": lambda rng: with_column(rng, "frequency", lambda y, z: (9 + 2 * y + z) // 1),
    "a category": lambda rng: with_column(rng, "category_id", lambda y, z: (2 * y + z) // 1),
    "a later closing": lambda rng: with_column(rng, "closed_at", lambda y, z: 2e9 + 2 * y + z),
    "means of deciles": deciles,
    "unrelated ids": lambda rng: patients(rng, shared=0),
    "unique ids": lambda rng: plain(rng) | {"id": np.arange(600)},
    "blank at random": lambda rng: blanked(rng, lambda y, s: 0.5),
    "a calm log": lambda rng: timed(plain(rng)),
    "sorted by label": lambda rng: timed(sorted_by(rng, "label")),
    "sorted by score": lambda rng: timed(sorted_by(rng, "score")),
    "coarse scores": lambda rng: (t := plain(rng)) | {"score": t["score"].round(2)},
    "drawn with replacement": lambda rng: take(plain(rng, 200), rng.integers(200, size=800)),
}
