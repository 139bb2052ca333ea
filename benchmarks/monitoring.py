"""How soon the monitor reacts, and how often it does so wrongly."""

import copy

import numpy as np

import guardband as gb
from benchmarks.common import paragraph, table

TITLE = "Monitoring"


def run(setup):
    cert, rng = gb.certify([1] * 100, [1] * 100, "precision >= 0.9"), np.random.default_rng(0)
    count, lines = setup.size(400, 2), []

    def fed(monitor, rows, precision):
        monitor = copy.deepcopy(monitor)
        monitor.update(rng.random(rows) < precision, np.ones(rows))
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
