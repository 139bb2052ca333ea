"""What every section needs: its settings, worker processes, timing and Markdown."""

import textwrap
import time
import tracemalloc
import warnings
from concurrent.futures import ProcessPoolExecutor
from dataclasses import dataclass
from multiprocessing import get_context
from pathlib import Path


@dataclass(frozen=True)
class Setup:
    data: Path | None
    quick: bool

    def size(self, full, quick):
        return quick if self.quick else full


def quieten():
    """Among thousands of draws, some get a warning that they look reversed or useless."""
    warnings.filterwarnings("ignore", category=UserWarning)


def in_parallel(function, cases):
    with ProcessPoolExecutor(mp_context=get_context("spawn"), initializer=quieten) as pool:
        return list(pool.map(function, *zip(*cases, strict=True)))


def seconds(function, repeats=5):
    """The best of several runs."""
    times = []
    for _ in range(repeats):
        start = time.perf_counter()
        function()
        times.append(time.perf_counter() - start)
    return min(times)


def extra_bytes(function):
    """The most that Python and NumPy allocate during a call."""
    tracemalloc.start()
    try:
        function()
        return tracemalloc.get_traced_memory()[1]
    finally:
        tracemalloc.stop()


def duration(time):
    scale, unit = (1, "s") if time >= 1 else (1e3, "ms") if time >= 1e-3 else (1e6, "µs")
    return f"{time * scale:.3g} {unit}"


def megabytes(size):
    return f"{size / 1e6:,.0f} MB"


def paragraph(text):
    return textwrap.fill(" ".join(text.split()), 100, break_on_hyphens=False)


def table(header, rows):
    lines = [header, ["---"] * len(header), *rows]
    return "\n".join("| " + " | ".join(map(str, line)) + " |" for line in lines)
