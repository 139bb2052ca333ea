"""Passes over a frame too large to hold: count in bins, then split the bins still in question.

A bin is described by the least and greatest score in it, never by its key. So engines need not
agree on how a key rounds, and the final answer is the same in all of them.
"""

import math
from functools import partial, reduce
from typing import Any

import narwhals as nw
import numpy as np

from guardband._base.errors import InputError
from guardband._base.positions import runs
from guardband._base.types import Array, Bools
from guardband._data.bins import EXACT_BINS, Bins, Tally
from guardband._stats.seeding import digest

_BINS_A_PASS = 1 << 17
_ROWS_A_PASS = 1 << 19  # brought back score by score
_HEAVY = 1 << 14  # a bin with more rows is binned again instead
_RANGES_A_PASS = 24
_TINY = math.ulp(0.0)


def collect(frame: Any) -> Any:
    """Run a query, and return its result as an Arrow table of plain columns."""
    table = frame.collect(backend="pyarrow").to_native()
    for index, field in enumerate(table.schema):
        if hasattr(field.type, "index_type"):  # categorical
            table = table.set_column(index, field.name, table[index].cast(field.type.value_type))
    return table


def arrays(table: Any, *names: str) -> list[Array]:
    """Columns of a result: counts as integers, and scores as floats without negative zeros."""
    return [
        table[name].cast("int64").to_numpy()
        if name in ("rows", "positive")
        else table[name].to_numpy() + 0.0
        for name in names
    ]


def by_score(frame: Any, *keys: str) -> Any:
    return frame.group_by(*keys, "score").agg(nw.col("positive").sum(), rows=nw.len())


def binned_tally(frame: Any, low: float, high: float, rows: int) -> Tally:
    """The first bins of a large frame, exact if it has few distinct scores."""
    sample = collect(frame.select("score").head(4 * EXACT_BINS))["score"]
    if len(sample.unique()) <= EXACT_BINS:
        table = collect(by_score(frame).head(EXACT_BINS + 1))
        if len(table) <= EXACT_BINS:
            return Tally.exact(_checked(_single_scores(table), rows))
    bins = _checked(_in_bins(frame, _even_key(low, high, _BINS_A_PASS)), rows)
    return Tally(bins, partial(_split, frame), digest(*bins))


def _split(frame: Any, bins: Bins, wanted: Bools) -> Bins:
    """One more pass, over as many of the wanted bins as fit in it."""
    chosen = np.zeros_like(wanted)
    heavy = np.flatnonzero(wanted & (bins.sizes > _HEAVY))[:_RANGES_A_PASS]
    if len(heavy):
        chosen[heavy] = True
        ranges = [(float(bins.low[i]), float(bins.high[i])) for i in heavy]
    else:
        fitting = wanted & (np.cumsum(bins.sizes * wanted) <= max(_ROWS_A_PASS, _HEAVY))
        spans = runs(fitting)[: 4 * _RANGES_A_PASS]
        chosen[: spans[-1][1]] = fitting[: spans[-1][1]]
        ranges = [(float(bins.low[after - 1]), float(bins.high[first])) for first, after in spans]
    within = nw.any_horizontal(*(_between(*each) for each in ranges), ignore_nulls=False)
    part = frame.filter(within)
    found = _in_bins(part, _key(ranges)) if len(heavy) else _single_scores(collect(by_score(part)))
    if found.totals != bins.take(chosen).totals:
        raise _changed()
    return Bins.joined([bins.take(~chosen), found])


def _key(ranges: list[tuple[float, float]]) -> Any:
    """A bin number for each range, even in the logarithm where it spans many magnitudes."""
    pieces = []
    for low, high in ranges:
        pieces += [(low, -_TINY), (0.0, high)] if low < 0 <= high else [(low, high)]
    size = min(_BINS_A_PASS // len(pieces), 1 << 13)
    keys = []
    for low, high in pieces:
        near, far = sorted(max(abs(end), _TINY) for end in (low, high))
        if far > 1000 * near:
            magnitude = nw.col("score").abs().clip(lower_bound=_TINY).log()
            keys.append(_even_key(math.log(near), math.log(far), size, magnitude))
        else:
            keys.append(_even_key(low, high, size))

    def add(rest: Any, index: int) -> Any:
        return (
            nw.when(_between(*pieces[index])).then(keys[index] + 2 * size * index).otherwise(rest)
        )

    return reduce(add, range(1, len(pieces)), keys[0])


def _even_key(low: float, high: float, size: int, value: Any = None) -> Any:
    value = nw.col("score") if value is None else value
    if math.isinf(high - low):
        value, low, high = value * 0.5, low / 2, high / 2
    return ((value - low) / (high - low or 1.0) * size).floor()


def _between(low: float, high: float) -> Any:
    return (nw.col("score") >= low) & (nw.col("score") <= high)


def _in_bins(frame: Any, key: Any) -> Bins:
    score = nw.col("score")
    counted = frame.with_columns(key=key).group_by("key")
    totals = counted.agg(nw.col("positive").sum(), rows=nw.len(), low=score.min(), high=score.max())
    return _bins(*arrays(collect(totals), "high", "low", "positive", "rows"))


def _single_scores(table: Any) -> Bins:
    return _bins(*arrays(table, "score", "score", "positive", "rows"))


def _bins(high: Array, low: Array, positives: Array, rows: Array) -> Bins:
    """Sort, and merge whatever overlaps: 0.0 with −0.0, or keys that were not quite monotone."""
    if not len(high):
        raise _changed()
    bins = Bins.joined([Bins(high, low, positives, rows - positives)])
    starts = np.flatnonzero(np.append(True, bins.high[1:] < np.minimum.accumulate(bins.low)[:-1]))
    counts = (np.add.reduceat(column, starts) for column in (bins.positives, bins.negatives))
    return Bins(bins.high[starts], np.minimum.reduceat(bins.low, starts), *counts)


def _checked(bins: Bins, rows: int) -> Bins:
    if sum(bins.totals) != rows:
        raise _changed()
    return bins


def _changed() -> InputError:
    return InputError(
        "The data changed between two passes. Write a frame that samples, or that reads a live "
        "table, to files first."
    )
