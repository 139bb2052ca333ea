"""Time and memory of whole calls, input checks included."""

import subprocess
import sys
from functools import partial

import numpy as np

import guardband as gb
from benchmarks import peer
from benchmarks.common import duration, extra_bytes, megabytes, paragraph, seconds, table
from benchmarks.populations import binormal

TITLE = "Speed and memory"

WORK = [
    ("Precision, {:,} rows", (10**6,), "precision", None),
    ("CRC, {:,} × 80", (10**4, 80), "recall", "crc"),
    ("RCPS, {:,} × 80", (10**4, 80), "recall", "rcps"),
    ("LTT precision, {:,} × 80", (10**4, 80), "precision", "ltt"),
    ("CRC, {:,} masks of 256 × 256", (100, 256, 256), "recall", "crc"),
]


def calls(shape, metric, method):
    """Our call, MAPIE's, and the scores and labels that they take."""
    labels, scores = binormal(shape, 0.3 if method is None else 0.1)
    if method is None:
        ours = partial(gb.certify, labels, scores, f"{metric} >= 0.9")
        return ours, partial(peer.binary, labels, scores, metric, 0.9), scores, labels
    scores = scores.astype(np.float32)
    ours = partial(gb.certify_multilabel, labels, scores, f"{metric} >= 0.9", method=method)
    return ours, partial(peer.sets, labels, scores, metric, 0.9, method), scores, labels


def importing(module):
    program = (
        f"import time; t = time.perf_counter(); import {module}; print(time.perf_counter() - t)"
    )
    return min(float(subprocess.check_output([sys.executable, "-c", program])) for _ in range(5))


def weighted_audit(rows, groups):
    """Seconds for an audit by group, without and with skewed weights; then the same, printed."""
    (labels, scores), rng = binormal((rows,), 0.3), np.random.default_rng(1)
    plain = partial(gb.audit, labels, scores, 0.5, groups=rng.integers(groups, size=rows))
    weighted = partial(plain, weights=rng.lognormal(size=rows), cap=20)
    calls = plain, weighted, lambda: str(plain()), lambda: str(weighted())
    return np.min([[seconds(call, 1) for call in calls] for _ in range(3)], axis=0)


def run(setup):
    beside, growth = [], []
    for name, (rows, *rest), metric, method in WORK:
        rows //= setup.size(1, 50)
        ours, theirs, *inputs = calls((rows, *rest), metric, method)
        time, peer_time, memory = seconds(ours, 9), seconds(theirs, 2), extra_bytes(ours)
        sizes = sum(each.nbytes for each in inputs), memory, extra_bytes(theirs)
        times = duration(time), duration(peer_time), f"{peer_time / time:,.0f}×"
        beside.append([name.format(rows), *times, *map(megabytes, sizes)])
        ours, _, *inputs = calls((10 * rows, *rest), metric, method)
        more_time, more_memory = seconds(ours), extra_bytes(ours)
        growth.append(
            [
                name.format(10 * rows),
                f"{duration(more_time)} ({more_time / time:.1f}×)",
                f"{megabytes(more_memory)} ({more_memory / memory:.1f}×)",
                f"{more_memory / sum(each.nbytes for each in inputs):.2f}×",
            ]
        )
        if method is None:
            against_sort = more_time / seconds(partial(np.sort, inputs[0]))
    time, peer_time = importing("guardband; guardband.certify"), importing("mapie.risk_control")
    beside.append(
        ["Import", duration(time), duration(peer_time), f"{peer_time / time:.1f}×", *["n/a"] * 3]
    )
    yield paragraph("""
        Whole calls with input checks on synthetic scores, the best of several runs. Extra memory is
        the peak that `tracemalloc` sees beyond the input. MAPIE takes masks in batches of five.""")
    header = ["Work", "guardband", "MAPIE", "Faster by", "Input", "Extra: guardband", "MAPIE"]
    yield table(header, beside)
    yield "At ten times the size, with the growth in brackets:"
    yield table(["Work", "Time", "Extra memory", "Extra against input"], growth)
    yield paragraph(f"""
        The first of these takes {against_sort:.1f}× as long as `np.sort` on its scores. The masks
        cross a step: past 2²² true pixels their scores are no longer held, and two more passes read
        them again.""")
    rows, groups = setup.size((10**5, 500), (2000, 10))
    plain, weighted, printed, weighted_printed = weighted_audit(rows, groups)
    yield paragraph(f"""
        An audit of {rows:,} rows in {groups} groups takes {duration(plain)}. With log-normal
        weights capped at 20 it takes {duration(weighted)}, or {weighted / plain:.1f}× as long.
        Printed, with two gaps between groups, they take {duration(printed)} and
        {duration(weighted_printed)}.""")
