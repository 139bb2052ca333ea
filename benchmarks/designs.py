"""Sampled, weighted and clustered rows, beside ignoring the design and thinning the rows."""

import warnings
from functools import partial

import numpy as np
from scipy.stats import norm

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
# The sample, the precision promised, the prevalence, the positives' shift, and the two sizes.
SMALL = [
    ("{:,} cases and {:,} controls", 0.8, 0.2, 2.2, (150, 300)),
    ("{:,} cases and {:,} controls", 0.6, 0.05, 2.5, (200, 1000)),
    ("{:,} units of {} rows", 0.85, 0.3, 2.5, (200, 4)),
    ("{:,} units of {} rows", 0.85, 0.3, 2.5, (100, 20)),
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


def small_sample(case, count):
    """The mean recall kept on normal scores, and how often the promise is missed."""
    name, target, prevalence, shift, (first, second) = case
    thresholds = []
    for rng in map(np.random.default_rng, range(count)):
        if "units" in name:
            unit = np.repeat(np.arange(first), second)
            labels, design = rng.random(len(unit)) < prevalence, {"units": unit, "cap": second}
            noise = 0.3**0.5 * rng.normal(size=first)[unit] + 0.7**0.5 * rng.normal(size=len(unit))
        else:
            labels, design = np.arange(first + second) < first, {"prevalence": prevalence}
            noise = rng.normal(size=len(labels))
        cert = gb.certify(labels, noise + shift * labels, f"precision >= {target}", **design)
        thresholds.append(cert.threshold if cert.certified else np.inf)
    recall, fpr = norm.sf(thresholds, shift), norm.sf(thresholds)
    missed = prevalence * recall * (1 - target) < (1 - prevalence) * fpr * target
    described = [name.format(first, second), prevalence, shift, target]
    return [*map(str, described), f"{recall.mean():.3f}", f"{missed.mean():.1%}"]


def paired_widths(count):
    widths = []
    for rng in map(np.random.default_rng, range(count)):
        labels = rng.random(2000) < 0.2
        scores = rng.normal(size=2000) + 2.5 * labels
        audit = gb.audit(labels, scores, 1.2, baseline=scores + 0.3 * rng.normal(size=2000) >= 1.2)
        widths.append([np.ptp(audit.differences[name]) for name in ("precision", "f1")])
    return np.mean(widths, axis=0)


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
    yield paragraph("""
        Small samples of normal scores, with the positives' shifted up. A unit's rows share 30% of
        their variance, and its cap is its size.""")
    yield table(
        ["Sample", "Prevalence", "Shift", "Precision", "Recall kept", "Missed"],
        in_parallel(small_sample, [(case, count) for case in SMALL]),
    )
    precision, f1 = paired_widths(count)
    yield paragraph(f"""
        On 2,000 such rows, a fifth of them positive and shifted by 2.5, an audit compares the
        threshold 1.2 with the same on scores that have a noise of 0.3 added. Its 90% interval for
        the difference is {precision:.3f} wide for precision, and {f1:.3f} for F1.""")
    yield f"The time of `certify` on {rows:,} synthetic rows:"
    yield table(["Design", "Precision", "Recall"], speeds(rows))
