"""The command line on files larger than it may hold."""

import json
import subprocess
import sys
import tempfile
from pathlib import Path

import numpy as np
import pyarrow as pa
from pyarrow import parquet
from scipy.special import expit, logit

import guardband as gb
from benchmarks.common import duration, megabytes, paragraph, table
from benchmarks.populations import binormal

TITLE = "Larger than memory"

# A child starts with its parent's peak memory, so a small process stands between.
LAUNCHER = """
import json, resource, subprocess, sys, time
start = time.perf_counter()
output = subprocess.check_output([sys.executable, *sys.argv[1:]], stderr=subprocess.DEVNULL)
peak = resource.getrusage(resource.RUSAGE_CHILDREN).ru_maxrss
peak *= 1 if sys.platform == "darwin" else 1024
print(json.dumps([time.perf_counter() - start, peak, output.decode()]))
"""
GROUP_BY = """
import duckdb, sys
duckdb.execute("SET enable_progress_bar = false")
counts = "SELECT score, label, count(*) AS n FROM read_parquet(?) GROUP BY score, label"
duckdb.execute(f"SELECT count(*), max(n) FROM ({counts})", [sys.argv[1]]).fetchall()
"""
SHAPES = {
    "continuous": lambda scores: scores,
    "saturated": lambda scores: expit(4 * logit(scores) + 20),
    "offset by 10⁶": lambda scores: scores + 1e6,
}


def launched(*arguments):
    """The seconds, peak resident bytes and output of a Python process."""
    command = [sys.executable, "-c", LAUNCHER, *map(str, arguments)]
    return json.loads(subprocess.check_output(command))


def guardband(*arguments):
    return launched("-m", "guardband", *arguments)


def write_rows(path, rows):
    with parquet.ParquetWriter(
        path, pa.schema({"score": pa.float64(), "label": pa.bool_()})
    ) as file:
        for seed in range(100):
            labels, scores = binormal(rows // 100, seed=seed)
            file.write(pa.table({"score": scores, "label": labels}))


def write_masks(folder, count):
    arrays = [
        np.lib.format.open_memmap(folder / name, "w+", kind, (count, 512, 512))
        for name, kind in (("labels.npy", bool), ("scores.npy", np.float32))
    ]
    for index in range(count):
        arrays[0][index], arrays[1][index] = binormal((512, 512), 0.1, 2 + index % 7 / 7, index)
    for array in arrays:
        array.flush()


def run(setup):
    rows, masks, compared = setup.size((10**8, 5000, 10**7), (10**4, 40, 10**4))
    with tempfile.TemporaryDirectory() as name:
        folder = Path(name)
        path, cert, lines = folder / "rows.parquet", folder / "cert.json", []
        write_rows(path, rows)
        write_masks(folder, masks)
        sets = folder / "scores.npy", "--label", folder / "labels.npy", "--task", "multilabel"
        work = {
            f"DuckDB's own `GROUP BY score, label`, {rows:,} Parquet rows": launched(
                "-c", GROUP_BY, path
            ),
            "`certify` precision, the same file": guardband(
                "certify", path, "-r", "precision>=0.9", "-o", cert
            ),
            "`apply`, the same file": guardband("apply", cert, path, "-o", folder / "out.parquet"),
            f"`certify` recall by RCPS, {masks:,} masks of 512 × 512 in NPY files": guardband(
                "certify", *sets, "-r", "recall>=0.9"
            ),
            "The same by CRC": guardband("certify", *sets, "-r", "recall>=0.9", "--method", "crc"),
        }
        yield paragraph("""
            Whole processes, run once on synthetic files with continuous scores. Memory is the peak
            resident size.""")
        yield table(
            ["Work", "Time", "Memory"],
            [[name, duration(time), megabytes(peak)] for name, (time, peak, _) in work.items()],
        )
        labels, plain = binormal(compared)
        for shape, change in SHAPES.items():
            scores = change(plain)
            parquet.write_table(pa.table({"score": scores, "label": labels}), path)
            binned = json.loads(guardband("certify", path, "-r", "precision>=0.9", "--json")[2])
            exact = gb.certify(labels, scores, "precision >= 0.9")
            recalls = binned["estimates"]["recall"], exact.estimates["recall"]
            same = "yes" if binned["threshold"] == exact.threshold else "no"
            lines.append([shape, *(f"{recall:.6f}" for recall in recalls), same])
    yield f"Counting in bins against holding all {compared:,} rows, at a precision of 0.9:"
    yield table(["Scores", "Recall from bins", "Recall in memory", "Same threshold"], lines)
