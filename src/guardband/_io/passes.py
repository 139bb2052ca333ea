"""Counting a frame too large for memory: count in bins, then split the bins that still matter.

A bin is described by the smallest and largest score in it, never by its key. So engines need not
agree on how a key rounds, and the final answer is the same in all of them.
"""

import math
from functools import partial, reduce
from typing import Any

import narwhals as nw
import numpy as np

from guardband._core.errors import InputError
from guardband._core.positions import runs
from guardband._core.types import Array, Bools
from guardband._evidence.bins import Bins
from guardband._evidence.tally import EXACT_BINS, Tally
from guardband._stats.seeding import digest

_BINS_PER_PASS = 1 << 17
_ROWS_PER_PASS = 1 << 19  # the most rows whose counts by score are fetched at once
_LARGE_BIN_ROWS = 1 << 14  # a bin with more rows is binned again instead
_RANGES_PER_PASS = 24
_SMALLEST_FLOAT = math.ulp(0.0)


def collect(frame: Any) -> Any:
    """Run a query, and return its result as an Arrow table of plain columns."""
    table = frame.collect(backend="pyarrow").to_native()
    for index, field in enumerate(table.schema):
        if hasattr(field.type, "index_type"):  # categorical
            table = table.set_column(index, field.name, table[index].cast(field.type.value_type))
    return table


def arrays(table: Any, *names: str) -> list[Array]:
    """Return columns of a result: counts as integers, scores as floats with no negative zero."""
    return [
        table[name].cast("int64").to_numpy()
        if name in ("rows", "positive")
        else table[name].to_numpy() + 0.0
        for name in names
    ]


def by_score(frame: Any, *keys: str) -> Any:
    """Build the query that counts the rows and the positives for each key and score."""
    return frame.group_by(*keys, "score").agg(nw.col("positive").sum(), rows=nw.len())


def binned_tally(frame: Any, low: float, high: float, rows: int) -> Tally:
    """Count a large frame in its first bins, or exactly if it has few distinct scores."""
    sample = collect(frame.select("score").head(4 * EXACT_BINS))["score"]
    if len(sample.unique()) <= EXACT_BINS:
        table = collect(by_score(frame).head(EXACT_BINS + 1))
        if len(table) <= EXACT_BINS:
            return Tally.exact(_check_row_count(_one_bin_per_score(table), rows))
    key = _equal_width_key(low, high, _BINS_PER_PASS)
    bins = _check_row_count(_count_in_bins(frame, key), rows)
    return Tally(bins, partial(_split_bins, frame), digest(*bins))


def _split_bins(frame: Any, bins: Bins, wanted: Bools) -> Bins:
    """Split as many of the wanted bins as fit in one more pass over the frame."""
    chosen = np.zeros_like(wanted)
    large = np.flatnonzero(wanted & (bins.sizes > _LARGE_BIN_ROWS))[:_RANGES_PER_PASS]
    if len(large):
        chosen[large] = True
        ranges = [(float(bins.low[i]), float(bins.high[i])) for i in large]
    else:
        fitting = wanted & (np.cumsum(bins.sizes * wanted) <= max(_ROWS_PER_PASS, _LARGE_BIN_ROWS))
        spans = runs(fitting)[: 4 * _RANGES_PER_PASS]
        chosen[: spans[-1][1]] = fitting[: spans[-1][1]]
        ranges = [(float(bins.low[after - 1]), float(bins.high[first])) for first, after in spans]
    within = nw.any_horizontal(*(_score_between(*ends) for ends in ranges), ignore_nulls=False)
    in_ranges = frame.filter(within)
    if len(large):
        finer = _count_in_bins(in_ranges, _bin_key(ranges))
    else:
        finer = _one_bin_per_score(collect(by_score(in_ranges)))
    if finer.totals != bins.take(chosen).totals:
        raise _data_changed_error()
    return Bins.joined([bins.take(~chosen), finer])


def _bin_key(ranges: list[tuple[float, float]]) -> Any:
    """Build the expression that numbers the bins within each range of scores.

    The bins have equal widths, on a logarithmic scale where a range spans many magnitudes.
    """
    pieces = []
    for low, high in ranges:
        pieces += [(low, -_SMALLEST_FLOAT), (0.0, high)] if low < 0 <= high else [(low, high)]
    size = min(_BINS_PER_PASS // len(pieces), 1 << 13)
    keys = []
    for low, high in pieces:
        near, far = sorted(max(abs(end), _SMALLEST_FLOAT) for end in (low, high))
        if far > 1000 * near:
            magnitude = nw.col("score").abs().clip(lower_bound=_SMALLEST_FLOAT).log()
            keys.append(_equal_width_key(math.log(near), math.log(far), size, magnitude))
        else:
            keys.append(_equal_width_key(low, high, size))

    def add_piece(rest: Any, index: int) -> Any:
        in_piece = _score_between(*pieces[index])
        return nw.when(in_piece).then(keys[index] + 2 * size * index).otherwise(rest)

    return reduce(add_piece, range(1, len(pieces)), keys[0])


def _equal_width_key(low: float, high: float, size: int, value: Any = None) -> Any:
    """Build the expression that numbers ``size`` equal bins from ``low`` to ``high``."""
    value = nw.col("score") if value is None else value
    if math.isinf(high - low):
        value, low, high = value * 0.5, low / 2, high / 2
    return ((value - low) / (high - low or 1.0) * size).floor()


def _score_between(low: float, high: float) -> Any:
    return (nw.col("score") >= low) & (nw.col("score") <= high)


def _count_in_bins(frame: Any, key: Any) -> Bins:
    score = nw.col("score")
    counted = frame.with_columns(key=key).group_by("key")
    totals = counted.agg(nw.col("positive").sum(), rows=nw.len(), low=score.min(), high=score.max())
    return _merge_overlapping(*arrays(collect(totals), "high", "low", "positive", "rows"))


def _one_bin_per_score(table: Any) -> Bins:
    return _merge_overlapping(*arrays(table, "score", "score", "positive", "rows"))


def _merge_overlapping(high: Array, low: Array, positives: Array, rows: Array) -> Bins:
    """Sort bins, and merge any that overlap: 0.0 with −0.0, or keys not quite monotone."""
    if not len(high):
        raise _data_changed_error()
    bins = Bins.joined([Bins(high, low, positives, rows - positives)])
    starts = np.flatnonzero(np.append(True, bins.high[1:] < np.minimum.accumulate(bins.low)[:-1]))
    counts = (np.add.reduceat(column, starts) for column in (bins.positives, bins.negatives))
    return Bins(bins.high[starts], np.minimum.reduceat(bins.low, starts), *counts)


def _check_row_count(bins: Bins, rows: int) -> Bins:
    if sum(bins.totals) != rows:
        raise _data_changed_error()
    return bins


def _data_changed_error() -> InputError:
    return InputError(
        "The data changed between two passes. Write a frame that samples, or that reads a live "
        "table, to files first."
    )
