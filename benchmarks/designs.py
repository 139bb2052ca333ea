"""Sampled, weighted and clustered rows, beside ignoring the design and thinning the rows."""

import warnings
from functools import partial

import numpy as np

import guardband as gb
from benchmarks import populations
from benchmarks.common import duration, in_parallel, paragraph, seconds, table

TITLE = "Sampled, weighted and clustered rows"

AMOUNT_CAP, PIXELS = 1000, slice(37, None, 200)
# Data, the promise, the kind of sample, its size and its lowest rate.
REAL = [
    ("tacred", "precision >= 0.8", "queue", 20_000, 0.05),
    ("tacred", "recall >= 0.8", "queue", 20_000, 0.1),
    ("adult", "precision >= 0.8", "negatives", 10_000, 0.1),
    ("adult", "precision >= 0.8", "cases", 1000, None),
    ("adult", "recall >= 0.9", "amounts", 4000, None),
    ("nuclei", "precision >= 0.9", "units", 400, None),
    ("nuclei", "recall >= 0.9", "units", 400, None),
]
SYNTHETIC = [("masks" if case[2] == "units" else "smooth", *case[1:]) for case in REAL]


def drawn(kind, labels, scores, weights, size, rate, rng):
    """The sampled rows, the options that declare them, and which of those rows thinning keeps."""
    if kind == "units":
        images, width = rng.integers(len(labels), size=size), labels.shape[1]
        one_each = np.arange(width) == rng.integers(width, size=(size, 1))
        return images, {"units": np.repeat(np.arange(size), width), "cap": 32}, one_each.ravel()
    if kind == "cases":
        rows = np.append(*(rng.choice(np.flatnonzero(own), size) for own in (labels, ~labels)))
        odds = labels.mean() / (1 - labels.mean())
        return rows, {"prevalence": labels.mean()}, ~labels[rows] | (rng.random(2 * size) < odds)
    rows = rng.integers(len(labels), size=size)
    if kind == "amounts":
        thinned = rng.random(size) < weights[rows] / AMOUNT_CAP
        return rows, {"weights": weights[rows], "cap": AMOUNT_CAP}, thinned
    all_kept = scores[rows] >= 0.5 if kind == "queue" else labels[rows]
    kept = all_kept | (rng.random(size) < rate)
    text = (
        f"100% of score >= 0.5, {rate} of the rest" if kind == "queue" else f"{rate} of negatives"
    )
    return rows[kept], {"sampled": text}, (~all_kept | (rng.random(size) < rate))[kept]


def measure(folder, name, require, kind, size, rate, count):
    warnings.simplefilter("ignore")
    labels, scores = populations.load(folder, name)
    rng, goal = np.random.default_rng(0), gb.Requirement.parse(require)
    weights = np.ones(labels.shape)
    if kind == "units":
        labels, scores, weights = (
            a.reshape(len(a), -1)[:, PIXELS] for a in (labels > 0, scores, weights)
        )
    if kind == "amounts":
        weights = np.minimum(np.exp(5.5 - 1.5 * scores + rng.normal(size=len(scores))), AMOUNT_CAP)
    results = np.zeros((count, 3, 2))
    for result in results:
        rows, options, thinned = drawn(kind, labels, scores, weights, size, rate, rng)
        y, s = labels[rows].ravel(), scores[rows].ravel()
        certs = gb.certify(y, s, require, **options), gb.certify(y, s, require)
        for index, cert in enumerate([*certs, gb.certify(y[thinned], s[thinned], require)]):
            if cert.certified:
                flagged = scores >= cert.threshold
                hits = weights[flagged & labels].sum()
                found = {
                    "recall": hits / weights[labels].sum(),
                    "precision": hits / weights[flagged].sum(),
                }
                result[index] = found.pop(goal.metric) < goal.target, *found.values()
    (missed, kept), (ignoring, _), (_, by_thinning) = results.mean(axis=0)
    sample = {
        "queue": f"Of {size:,} rows: all from 0.5 up, {rate or 0:.0%} of the rest",
        "negatives": f"Of {size:,} rows: {rate or 0:.0%} of negatives",
        "cases": f"{size:,} cases and as many controls",
        "amounts": f"{size:,} rows with amounts, cap {AMOUNT_CAP:,}",
        "units": f"{size:,} images as units, cap 32",
    }[kind]
    return [
        name,
        require,
        sample,
        f"{kept:.3f}",
        f"{by_thinning:.3f}",
        f"{missed:.1%}",
        f"{ignoring:.1%}",
    ]


def speeds(rows):
    labels, scores = populations.binormal(rows)
    designs = {
        "`sampled`": {"sampled": "100% of score >= 0.5, 5% of the rest"},
        "`weights`": {"weights": np.exp(np.random.default_rng(0).normal(5, 1, rows)), "cap": 1000},
        "`units` of ten rows": {"units": np.arange(rows) // 10, "cap": 10},
    }
    calls = [
        partial(gb.certify, labels, scores, f"{each} >= 0.9") for each in ("precision", "recall")
    ]
    plain = [seconds(call) for call in calls]
    yield ["None", *map(duration, plain)]
    for name, options in designs.items():
        times = [seconds(partial(call, **options), 3) for call in calls]
        yield [
            name,
            *(f"{duration(t)} ({t / base:.1f}×)" for t, base in zip(times, plain, strict=True)),
        ]


def run(setup):
    count, rows = setup.size((200, 10**6), (1, 10**4))
    yield paragraph(f"""
        {count} samples each. *Kept* is the other metric: recall for a precision promise, and the
        reverse. *Thinned* throws rows away until the plain method is valid, and *ignored* gives it
        all of them. An amount is exp(5.5 − 1.5·score + a normal), and an image gives its pixels 37,
        237 and so on.""")
    yield table(
        ["Data", "Promise", "Sample", "Kept", "Thinned", "Missed", "Missed if ignored"],
        in_parallel(
            measure, [(setup.data, *case, count) for case in (REAL if setup.data else SYNTHETIC)]
        ),
    )
    yield f"The time of `certify` on {rows:,} synthetic rows:"
    yield table(["Design", "Precision", "Recall"], speeds(rows))
