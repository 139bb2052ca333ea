"""Choosing which rows to label, beside a random sample and BARGAIN."""

import tempfile
import time
import warnings
from pathlib import Path

import numpy as np
import pyarrow as pa
from pyarrow import parquet

import guardband as gb
from benchmarks import peer, populations
from benchmarks.common import duration, in_parallel, megabytes, paragraph, table
from benchmarks.scale import guardband

TITLE = "Choosing which rows to label"

BUDGET, CUTS = 500, (20, 100, 1000)
REAL = {"mammography": 0.7, "tacred": 0.8, "adult": 0.9, "compas": 0.6, "imdb": 0.95}
REAL["cifar10"] = 0.97
SYNTHETIC = {"rare": 0.8, "smooth": 0.9, "coarse": 0.7}


def measure(folder, name, target, size, pools, peer_pools):
    warnings.simplefilter("ignore")
    labels, scores = populations.load(folder, name)
    require = f"precision >= {target}"

    def outcome(threshold):
        """The recall kept, and whether the promise was broken."""
        flagged = scores >= (np.inf if threshold is None else threshold)
        return flagged[labels].mean(), flagged.any() and labels[flagged].mean() < target

    ours, random, theirs, used, rounds = [], [], [], [], []
    for index, (y, s) in enumerate(populations.draws(labels, scores, size, pools)):
        study, asked = gb.Study(s, require, budget=BUDGET, seed=0), 0
        while len(rows := study.ask()):
            study.tell(rows, y[rows])
            asked += 1
        ours.append(outcome(study.certificate().threshold))
        used.append(len(study.labels))
        rounds.append(asked)
        random.append(outcome(gb.certify(y[:BUDGET], s[:BUDGET], require).threshold)[0])
        if index < peer_pools:
            theirs.append([outcome(peer.bargain(y, s, target, BUDGET, m))[0] for m in CUTS])
    (kept, missed), by_cuts = np.mean(ours, axis=0), np.mean(theirs, axis=0)
    limit = outcome(gb.certify(labels, scores, require).naive_threshold)[0]
    return (
        kept,
        np.mean(random),
        by_cuts[0],
        by_cuts.max(),
        limit,
        missed,
        np.mean(used),
        max(rounds),
    )


def line(name, target, kept, random, default, best, limit, missed, used, rounds):
    others = [f"**{x:.3f}**" if x > kept else f"{x:.3f}" for x in (random, default, best)]
    return [name, target, f"{kept:.3f}", *others, f"{limit:.3f}", f"{missed:.1%}", f"{used:.0f}"]


def slowest_round(rows):
    labels, scores = populations.binormal(rows, 0.02, 3)
    start, times = time.perf_counter(), []
    study = gb.Study(scores, "precision >= 0.8", budget=BUDGET, seed=0)
    while len(asked := study.ask()):
        study.tell(asked, labels[asked])
        times.append(time.perf_counter() - start)
        start = time.perf_counter()
    return max(times)


def first_round_from_a_file(rows):
    with tempfile.TemporaryDirectory() as name:
        path, state = Path(name) / "pool.parquet", Path(name) / "study.json"
        with parquet.ParquetWriter(path, pa.schema({"score": pa.float64()})) as writer:
            for seed in range(10):
                writer.write(
                    pa.table({"score": populations.binormal(rows // 10, 0.02, 3, seed)[1]})
                )
        return guardband(
            "sample", path, "-r", "precision>=0.8", "--budget", BUDGET, "--state", state
        )


def run(setup):
    size, pools, peer_pools = setup.size((100_000, 100, 20), (5000, 1, 1))
    cases = REAL if setup.data else SYNTHETIC
    found = in_parallel(measure, [(setup.data, *c, size, pools, peer_pools) for c in cases.items()])
    yield paragraph(f"""
        Recall kept under a precision promise, with a budget of {BUDGET} labels from each of {pools}
        pools of {size:,} rows. No study took more than {max(each[-1] for each in found)} rounds.
        BARGAIN 0.1.3 ran on the first {peer_pools} pools. It promises precision on the pool alone,
        asks for labels ten at a time, and is scored by its cut in the ranking. Its *best* is the
        best `M` for the case in hindsight, of 20 (its default), 100 and 1,000. *Limit* is what
        unlimited labels keep. Bold marks a case that the study loses.""")
    lines = [line(*case, *each) for case, each in zip(cases.items(), found, strict=True)]
    header = ["Data", "Target", "Study", "Random sample", "BARGAIN default", "BARGAIN best"]
    yield table(
        [*header, "Limit", "Missed", "Labels used"],
        [*lines, line("Mean", "", *np.mean(found, axis=0))],
    )
    held, filed = setup.size((10**7, 10**8), (10**4, 10**4))
    taken, peak, _ = first_round_from_a_file(filed)
    yield paragraph(f"""
        On {held:,} synthetic scores in memory, the slowest round takes
        {duration(slowest_round(held))}. From a Parquet file of {filed:,} rows, `guardband sample`
        writes its first sheet in {duration(taken)} and {megabytes(peak)}.""")
