"""Whether rounded, reported figures can come from any table."""

from dataclasses import dataclass
from decimal import Decimal, InvalidOperation
from fractions import Fraction
from itertools import islice

from guardband._core import validate
from guardband._core.errors import InputError
from guardband._core.metrics import CELLS, Ratio, lookup
from guardband.tables import _polytope
from guardband.tables._solve import Share
from guardband.tables._table import Table


@dataclass(frozen=True)
class Fit:
    """Whether any table fits, the integer tables found, and whether those are all of them."""

    __module__ = "guardband.tables"

    feasible: bool
    tables: tuple[Table, ...]
    complete: bool

    def __bool__(self) -> bool:
        return self.feasible


def check_reported(
    *, n: int | None = None, decimals: int | None = None, limit: int = 100, **metrics: Share
) -> Fit:
    """Find the tables whose metrics round to those reported.

    Each metric stands for all values that round to it, halves included, at the digits written or
    at ``decimals``. Pass text to keep trailing zeros: ``"0.80"`` says more than ``0.8``. A fraction
    such as ``"8/9"`` is exact. With ``n``, up to ``limit`` integer tables are listed.

    >>> check_reported(precision="0.80", recall="0.889", accuracy="0.85", n=100).tables
    (Table(tp=40, fp=10, fn=5, tn=45),)
    """
    if not metrics:
        raise InputError("Give at least one reported metric, such as precision='0.80'.")
    limit = validate.whole(limit, "limit", least=1, most=10**6)
    system: list[_polytope.Inequality] = []
    widths: dict[Ratio, Fraction] = {}
    for name, reported in metrics.items():
        ratio = lookup(name)
        value = validate.share(reported, name, closed=True)
        half = widths[ratio] = _half_unit(reported, decimals)
        system += [
            _polytope.at_least(ratio, max(value - half, Fraction(0))),
            _polytope.at_most(ratio, min(value + half, Fraction(1))),
            _polytope.defined(ratio),
        ]
    if n is None:
        fits = _polytope.feasible(system)
        return Fit(fits, (), not fits)
    rows = validate.whole(n, "n", least=1, most=10**8)
    order = _cell_order(min(widths, key=widths.__getitem__))
    found = list(islice(_polytope.integer_tables(system, rows, order), limit + 1))
    return Fit(bool(found), tuple(Table(*t) for t in sorted(found[:limit])), len(found) <= limit)


def _half_unit(reported: Share, decimals: int | None) -> Fraction:
    """Return half a unit in the last reported digit."""
    if decimals is not None:
        return Fraction(1, 2 * 10 ** validate.whole(decimals, "decimals", most=30))
    text = str(reported).strip()
    try:
        exponent = int(Decimal(text.removesuffix("%")).as_tuple().exponent)
    except InvalidOperation:
        return Fraction(0)
    return Fraction(10) ** (exponent - 2 * text.endswith("%")) / 2


def _cell_order(tightest: Ratio) -> list[int]:
    """Put first the two cells that settle the tightest metric, so that few branches are wasted."""
    used = tightest.hits | tightest.misses
    if len(used) == 2:
        first = used
    else:
        first = min(tightest.hits, tightest.misses, key=len) | (frozenset(CELLS) - used)
    return sorted(range(4), key=lambda index: CELLS[index] not in first)
