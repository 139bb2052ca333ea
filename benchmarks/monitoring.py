"""How soon the monitor reacts, and how often it does so wrongly."""

import copy

import numpy as np

import guardband as gb
from benchmarks.common import in_parallel, paragraph, table

TITLE = "Monitoring"


BATCH, MOST_BATCHES = 100, 500


def run(setup):
    yield from alarms(setup)
    yield from warnings_of_drift(setup)


def alarms(setup):
    cert, rng = gb.certify([1] * 100, [1] * 100, "precision >= 0.9"), np.random.default_rng(0)
    count, lines = setup.size(400, 2), []

    def fed(monitor, rows, precision):
        monitor = copy.deepcopy(monitor)
        monitor.update(rng.random(rows) < precision, np.ones(rows), ordered=True)
        return monitor

    for healthy in (0, 100_000):
        delays = []
        for _ in range(count):
            before = fed(gb.Monitor(cert), healthy, 0.92) if healthy else gb.Monitor(cert)
            if not before.alarm:
                delays.append(
                    fed(before, 5000, 0.8).alarms.get("precision >= 0.9", np.inf) - healthy
                )
        lines.append([f"{healthy:,}", *(f"{q:.0f}" for q in np.quantile(delays, [0.5, 0.9]))])
    false = np.mean([fed(gb.Monitor(cert), 100_000, 0.9).alarm for _ in range(count)])
    yield paragraph(f"""
        Precision drops from 0.92 to 0.80 against a promise of 0.9, at a false-alarm rate of 5%.
        Delays are in flagged rows, over {count} runs.""")
    yield table(["Healthy rows before", "Median delay", "90% quantile"], lines)
    yield f"With precision exactly 0.9 for 100,000 rows, {false:.1%} of runs raised an alarm."


def rows_until_a_warning(reference, prevalence, shift, runs):
    """For each run, with infinity if there was none."""
    rng, delays = np.random.default_rng(0), []

    def drawn(rows, prevalence, shift):
        labels = rng.random(rows) < prevalence
        return labels, rng.normal(size=rows) + 2.5 * labels + shift

    for _ in range(runs):
        monitor = gb.Monitor(gb.certify(*drawn(reference, 0.2, 0), "recall >= 0.9"))
        batches = (drawn(BATCH, prevalence, shift)[1] for _ in range(MOST_BATCHES))
        warned = (n for n, scores in enumerate(batches, 1) if monitor.update_scores(scores))
        delays.append(BATCH * next(warned, np.inf))
    return delays


def warnings_of_drift(setup):
    runs = setup.size(200, 1)
    changes = {
        "None": (0.2, 0),
        "Every score rises by 0.1": (0.2, 0.1),
        "Every score rises by 0.3": (0.2, 0.3),
        "Positives rise from 20% to 30%": (0.3, 0),
    }
    cases = [(name, reference) for name in changes for reference in (1000, 10_000)]
    results = in_parallel(
        rows_until_a_warning, [(reference, *changes[name], runs) for name, reference in cases]
    )
    lines = []
    for (name, reference), delays in zip(cases, results, strict=True):
        median = np.quantile(delays, 0.5, method="higher")
        delay = "Never" if median == np.inf else f"{median:,.0f}"
        lines.append([name, f"{reference:,}", f"{np.isfinite(delays).mean():.1%}", delay])
    yield paragraph(f"""
        Before labels arrive: scores are standard normal, and 2.5 higher for the 20% that are
        positive. Each of {runs} runs draws its own reference, and is fed up to
        {BATCH * MOST_BATCHES:,} scores in batches of {BATCH}, at a false-alarm rate of 5%. A change
        that is within the reference's own error is seldom seen.""")
    yield table(["Change", "Reference rows", "Runs warned", "Median delay, in rows"], lines)
