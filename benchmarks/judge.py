"""Intervals from a judge and a few human labels, beside ppi-python and judgy where installed."""

import time
from importlib.util import find_spec
from typing import NamedTuple

import numpy as np
import pandas as pd

import guardband as gb
from benchmarks.common import duration, paragraph, table

TITLE = "A judge and a few labels"
FILES = (
    *("nq_answers", "xstest_refusal", "summeval_consistency", "frank_factuality"),
    "hanna_coherence",
)
UNLABELLED = 20_000


class Figures(NamedTuple):
    worth: float
    misses: str
    refusals: int
    seconds: float


def ours(human, judge, others):
    labels = np.append(human, np.full(len(others), np.nan))
    return gb.estimate(labels, judge=np.append(judge, others)).interval


def ppi(human, judge, others):
    from ppi_py import ppi_mean_ci

    return np.ravel(ppi_mean_ci(human, judge, others, alpha=0.1))


def judgy(human, judge, others):
    """It takes only verdicts, so a grade is cut where the share above is nearest the labels'."""
    from judgy import estimate_success_rate

    cut = min(np.unique(judge)[1:], key=lambda cut: abs((judge >= cut).mean() - human.mean()))
    verdicts = (human, judge >= cut, others >= cut)
    return estimate_success_rate(*(each.astype(int) for each in verdicts), 2000, 0.9)[1:]


def cases(setup):
    """Yield a name, the number of labels, and a population's human labels and judge's values."""
    for name in FILES if setup.data and (setup.data / "judge").is_dir() else ():
        rows = pd.read_csv(setup.data / "judge" / f"{name}.csv")
        yield name, 300, rows.human, rows.judge
        if name == "summeval_consistency":
            yield f"{name}, a useless judge", 300, rows.human, rows.judge2
            yield name, 100, rows.human, rows.judge
    passed = np.arange(1000) < 930
    yield "A rate of 0.93", 100, passed, passed ^ (np.arange(1000) % 10 == 0)


def measure(methods, labels, human, judge, draws):
    """Yield each method's worth in labels, its miss rates, its refusals and its CPU time."""
    rng, truth = np.random.default_rng(0), human.mean()
    ends, alone, spent = {name: [] for name in methods}, [], dict.fromkeys(methods, 0.0)
    for _ in range(draws):
        some, others = (rng.integers(len(human), size=size) for size in (labels, UNLABELLED))
        alone.append(np.ptp(gb.estimate(human[some]).interval))
        for name, method in methods.items():
            start = time.process_time()
            try:
                ends[name].append(method(human[some], judge[some], judge[others]))
            except ValueError:  # a refusal counts as the whole range
                ends[name].append((0, 1))
            spent[name] += time.process_time() - start
    for name in methods:
        low, high = np.array(ends[name]).T
        worth = (np.mean(alone) / np.mean(high - low)) ** 2
        misses = f"{(low > truth).mean():.1%}, {(high < truth).mean():.1%}"
        yield Figures(worth, misses, int((high - low == 1).sum()), spent[name] / draws)


def run(setup):
    peers = {"ppi-python": ("ppi_py", ppi), "judgy": ("judgy", judgy)}
    methods = {"guardband": ours} | {n: f for n, (module, f) in peers.items() if find_spec(module)}
    draws = setup.size(200, 3)
    found = {
        (name, labels): list(measure(methods, labels, *np.array(columns, dtype=float), draws))
        for name, labels, *columns in cases(setup)
    }
    yield paragraph(f"""
        Each case is drawn {draws} times, with {UNLABELLED:,} more rows that only the judge saw.
        Each figure is a *worth*: the labels that the humans' exact interval would need for the same
        mean width, as a multiple. In brackets is how often the interval lay too high, and too low;
        5% of each is allowed. A refusal counts as the interval from 0 to 1.""")
    lines = [[*case, *(f"{f.worth:.2f} ({f.misses})" for f in own)] for case, own in found.items()]
    by_method = list(zip(*found.values(), strict=True))
    if real := [found[name, 300] for name in FILES if (name, 300) in found]:
        means = np.mean([[each.worth for each in own] for own in real], axis=0)
        lines.append([f"Mean of the {len(real)} files", 300, *(f"{mean:.2f}" for mean in means)])
    lines.append(["Refusals in all", "", *(sum(f.refusals for f in own) for own in by_method)])
    times = (duration(np.mean([each.seconds for each in own])) for own in by_method)
    yield table(["Case", "Labels", *methods], [*lines, ["Mean CPU time", "", *times]])
