"""Validity and power for labels, masks, abstention and triage."""

import numpy as np

import guardband as gb
from benchmarks import peer, populations
from benchmarks.common import in_parallel, paragraph, table

TITLE = "Labels, masks, abstention and triage"

TAGGED = {"bibtex": 1000, "goemotions": 1000, "yeast": 1000, "ecg": 800}
MASKED = {"membranes": 100, "nuclei": 100}


def mean_share(hits, among):
    """The mean over the rows where it is defined."""
    hits, among = (each.reshape(len(each), -1).sum(axis=1) for each in (hits, among))
    return float(np.mean(hits[among > 0] / among[among > 0])) if among.any() else 0.0


def measure(folder, name, metric, target, method, rows, count, peer_count):
    labels, scores = populations.load(folder, name)
    results = {"ours": [], "peer": []}
    for index, (y, s) in enumerate(populations.draws(labels, scores, rows, count)):
        chosen = {
            "ours": gb.certify_multilabel(y, s, f"{metric}>={target}", method=method).threshold
        }
        if index < peer_count:
            chosen["peer"] = peer.sets(y, s, metric, target, method)
        for who, threshold in chosen.items():
            sets = scores >= (np.inf if threshold is None else threshold)
            recall, precision = (mean_share(sets & labels, among) for among in (labels, sets))
            achieved = recall if metric == "recall" else precision
            missed = threshold is not None and achieved < target
            results[who].append((sets.sum() / len(sets), recall, missed, threshold is not None))
    (size, recall, missed, given), theirs = (np.mean(each, axis=0) for each in results.values())
    if metric == "precision":
        return [f"{recall:.3f}", f"{theirs[1]:.3f}", f"{given:.0%}", f"{missed:.1%}"]
    missed = "n/a" if method == "crc" else f"{missed:.1%}"
    return [f"{size:,.1f}", f"{theirs[0]:,.1f}", f"{recall:.3f}", f"{theirs[1]:.3f}", missed]


def by_bound(folder, name, rows, count):
    labels, scores = populations.load(folder, name)
    sizes, missed = [], []
    for options in ({"bound": "wsr"}, {"bound": "dirichlet"}, {"method": "crc"}):
        results = []
        for y, s in populations.draws(labels, scores, rows, count):
            sets = gb.certify_multilabel(y, s, "recall >= 0.9", **options).predict(scores)
            results.append((sets.sum() / len(sets), mean_share(sets & labels, labels) < 0.9))
        size, share = np.mean(results, axis=0)
        sizes.append(f"{size:#.3g}")
        missed.append(f"{share:.1%}")
    return sizes + missed[:2]


def abstention(folder, name, count):
    right, sureness = populations.load(folder, name)
    target, results = 0.97 if folder else 0.9, []
    for y, s in populations.draws(right, sureness, 2000, count):
        cert = gb.certify_selective(y, s, f"accuracy >= {target}")
        accepted = cert.predict(sureness) if cert.certified else np.zeros_like(right)
        results.append((accepted.mean(), cert.certified and right[accepted].mean() < target))
    share, missed = np.mean(results, axis=0)
    return [name, f"accuracy ≥ {target} among accepted", f"{share:.3f} accepted", f"{missed:.1%}"]


def triage(folder, name, count):
    labels, scores = populations.load(folder, name)
    results = []
    for y, s in populations.draws(labels, scores, 2000, count):
        cert = gb.certify_triage(y, s, ["precision >= 0.9", "npv >= 0.95"])
        decided = cert.predict(scores) if cert.thresholds != (None, None) else np.array(["review"])
        sides = (decided == "accept", labels, 0.9), (decided == "reject", ~labels, 0.95)
        missed = any(side.any() and right[side].mean() < target for side, right, target in sides)
        results.append((np.mean(decided == "review"), missed))
    share, missed = np.mean(results, axis=0)
    return [name, "precision ≥ 0.9 and NPV ≥ 0.95", f"{share:.3f} reviewed", f"{missed:.1%}"]


def run(setup):
    counts = count, peer_count = setup.size((200, 10), (1, 1))
    sizes = TAGGED | MASKED if setup.data else {"tags": 1000, "masks": 100}
    yield paragraph(f"""
        The same design, with {count} draws for guardband and the first {peer_count} of them for
        MAPIE, which is slower. Each metric is a mean over the rows where it is defined. MAPIE
        refuses rows with no label, so they are taken out for it, and it counts an empty prediction
        as a precision of 0.""")
    yield "### Set size at a mean recall of 0.9"
    cases = [(name, method, rows) for name, rows in sizes.items() for method in ("crc", "rcps")]
    found = in_parallel(
        measure, [(setup.data, n, "recall", 0.9, m, r, *counts) for n, m, r in cases]
    )
    yield table(
        ["Data", "Method", "Rows", "Labels or pixels a row", "MAPIE", "Recall", "MAPIE", "Missed"],
        [[n, m.upper(), f"{r:,}", *own] for (n, m, r), own in zip(cases, found, strict=True)],
    )
    yield paragraph("""
        CRC promises the mean, so it has no miss rate to keep. RCPS uses the Dirichlet test.
        MAPIE's uses its WSR, which adds the maxima of two half samples and is not a valid bound, so
        its sets can be smaller.""")
    yield "### Labels a row under each bound, at a mean recall of 0.9"
    names = ("bibtex", "goemotions") if setup.data else ("tags",)
    cases = [(name, rows) for name in names for rows in (200, 1000)]
    draws = setup.size(2000, 1)
    yield paragraph(f"""
        From {draws:,} draws. The Dirichlet test misses at nearly the rate allowed, so {count}
        draws, as above, can show more than 10% by chance.""")
    found = in_parallel(by_bound, [(setup.data, name, rows, draws) for name, rows in cases])
    yield table(
        ["Data", "Rows", "WSR", "Dirichlet", "CRC", "Missed: WSR", "Dirichlet"],
        [[name, f"{rows:,}", *cells] for (name, rows), cells in zip(cases, found, strict=True)],
    )
    yield "### Recall kept at a mean precision of 0.8"
    cases = {"bibtex": 2000, "goemotions": 2000, "nuclei": 100} if setup.data else sizes
    asked = [(setup.data, n, "precision", 0.8, "ltt", r, *counts) for n, r in cases.items()]
    found = in_parallel(measure, asked)
    yield table(
        ["Data", "Rows", "guardband", "MAPIE", "Certified", "Missed"],
        [[n, f"{r:,}", *own] for (n, r), own in zip(cases.items(), found, strict=True)],
    )
    yield "### Abstention and triage, from 2,000 rows"
    first, second = ("cifar10", "adult") if setup.data else ("smooth", "smooth")
    yield table(
        ["Data", "Promise", "Share", "Missed"],
        [abstention(setup.data, first, count), triage(setup.data, second, count)],
    )
