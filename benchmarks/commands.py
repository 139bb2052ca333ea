"""Whole commands on text files, beside DuckDB doing only the reading or the copying."""

import sys
import tempfile
from pathlib import Path
from subprocess import DEVNULL

import duckdb
import numpy as np
import psutil
import pyarrow as pa

import guardband as gb
from benchmarks.common import duration, megabytes, paragraph, quieten, seconds, table
from benchmarks.populations import binormal
from benchmarks.scale import guardband, launched

TITLE = "Whole commands"

EXAMPLE = Path(__file__).parents[1] / "examples" / "tumours.csv"
READ = "import duckdb, sys; duckdb.read_csv(sys.argv[1]).select('score, label').fetchnumpy()"
COPY = "import duckdb, sys; duckdb.read_csv(sys.argv[1]).write_csv(sys.argv[2])"
# For each file: its score as SQL, and how it is saved.
FORMS = {
    "clean CSV": ("score", "FORMAT csv"),
    "CSV with blanks": (
        "CASE id % 50 WHEN 0 THEN 'NA' WHEN 1 THEN NULL ELSE score::TEXT END",
        "FORMAT csv",
    ),
    "CSV with decimal commas": ("replace(score::TEXT, '.', ',')", "FORMAT csv, DELIMITER ';'"),
    "JSON Lines": ("score", "FORMAT json"),
}
PLANS = [
    ["-r", "precision>=0.9", "--prevalence", "0.2", "--auc", "0.95"],
    ["-r", "recall>=0.95", "--prevalence", "2%", "--auc", "0.97", "--keep", "precision>=0.08"],
    ["-r", "precision>=0.9", "--pilot", EXAMPLE, "--n", "300"],
]


def write(path, rows, form):
    labels, scores = binormal(rows)
    connection = duckdb.connect()
    connection.register(
        "t", pa.table({"id": np.arange(rows), "score": scores, "label": labels * 1})
    )
    score, options = FORMS[form]
    query = f"SELECT id, 'shop ' || id % 97 AS shop, {score} AS score, label FROM t"
    connection.execute(f"SET enable_progress_bar = false; COPY ({query}) TO '{path}' ({options})")


def json_files(folder, files):
    """The time, memory and threads that it takes to certify on 5,000 rows in so many files."""
    folder.mkdir()
    write(whole := folder.with_suffix(".jsonl"), 5000, "JSON Lines")
    lines = whole.read_text().splitlines(keepends=True)
    for index, part in enumerate(np.array_split(lines, files)):
        (folder / f"{index:03}.jsonl").write_text("".join(part))
    words = ("certify", folder, "-r", "recall>=0.9")
    time, peak, _ = guardband(*words)
    command = [sys.executable, "-m", "guardband", *words]
    process, threads = psutil.Popen(command, stdout=DEVNULL, stderr=DEVNULL), 0
    while process.poll() is None:
        threads = max(threads, process.num_threads())
    return f"{duration(time)}, in {megabytes(peak)} and {threads} threads"


def best(launch, *arguments, repeats):
    return min(launch(*arguments)[0] for _ in range(repeats))


def run(setup):
    rows, many, repeats = setup.size((2 * 10**6, 2 * 10**7, 3), (2000, 2000, 1))
    ask, lines = ("-r", "precision>=0.9"), []
    with tempfile.TemporaryDirectory() as name:
        cert = Path(name) / "cert.json"
        for form in FORMS:
            suffix = "jsonl" if "JSON" in form else "csv"
            path, out = Path(name) / f"rows.{suffix}", Path(name) / f"out.{suffix}"
            write(path, rows, form)
            if not lines:
                read = best(launched, "-c", READ, path, repeats=repeats)
                copy = best(launched, "-c", COPY, path, out, repeats=repeats)
                lines.append(["DuckDB alone, clean CSV", duration(read), duration(copy)])
            certify = best(guardband, "certify", path, *ask, "-o", cert, repeats=repeats)
            apply = best(guardband, "apply", cert, path, "-o", out, repeats=repeats)
            pairs = (certify, read), (apply, copy)
            lines.append(
                [form, *(f"{duration(ours)} ({ours / base:.1f}×)" for ours, base in pairs)]
            )
        write(path := Path(name) / "many.csv", many, "clean CSV")
        long_time, peak, _ = guardband("certify", path, *ask)
        in_files = [json_files(Path(name) / f"in_{files}", files) for files in (1, 100)]
    yield paragraph(f"""
        Whole processes on {rows:,} rows of four columns, the best of {repeats} runs. DuckDB reads
        two columns, or copies the file.""")
    yield table(["File", "`certify`", "`apply`"], lines)

    imports = best(launched, "-c", "import numpy, scipy.special, duckdb", repeats=3 * repeats)
    start = best(guardband, "certify", EXAMPLE, *ask, repeats=3 * repeats)
    plans = [duration(best(guardband, "plan", *words, repeats=repeats)) for words in PLANS]
    labels, scores = binormal(setup.size(10**6, 10**4))
    groups = np.arange(len(labels)) // 200
    quieten()
    by_group = [
        duration(seconds(lambda r=require: gb.certify(labels, scores, r, groups=groups), repeats))
        for require in ("recall >= 0.8", "precision >= 0.6")
    ]
    yield table(
        ["Work", "Time"],
        [
            [f"`certify`, a CSV of {many:,} rows", f"{duration(long_time)}, in {megabytes(peak)}"],
            ["`certify`, 5,000 rows of JSON Lines in one file", in_files[0]],
            ["The same in 100 files", in_files[1]],
            [
                "`certify examples/tumours.csv`",
                f"{duration(start)}: {start / imports:.2f}× importing NumPy, SciPy and DuckDB",
            ],
            ["`plan`, the three examples in the docs", ", ".join(plans)],
            [
                f"{groups[-1] + 1:,} groups of 200 rows in Python: recall, precision",
                ", ".join(by_group),
            ],
        ],
    )
