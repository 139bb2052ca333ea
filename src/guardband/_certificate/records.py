"""The small immutable records inside a certificate."""

from collections.abc import Iterable, Mapping
from dataclasses import dataclass, field
from typing import Any, NoReturn, TypeVar

import numpy as np

from guardband._base.types import Bools, Floats, Ints

K = TypeVar("K")
V = TypeVar("V")

CURVE_POINTS = 100


class Frozen(dict[K, V]):
    """A dict that cannot be changed."""

    def _refuse(self, *args: Any, **kwargs: Any) -> NoReturn:
        raise TypeError("A certificate cannot be changed.")

    __setitem__ = __delitem__ = __ior__ = clear = pop = popitem = setdefault = update = _refuse

    def __hash__(self) -> int:  # type: ignore[override]
        return hash(frozenset(self.items()))

    def __reduce__(self) -> tuple[Any, ...]:
        return Frozen, (dict(self),)


@dataclass(frozen=True)
class Series:
    """One requirement along the curve: its metric, the risk tested, and that risk's upper bound."""

    alpha: float
    values: tuple[float | None, ...]
    risks: tuple[float | None, ...]
    bounds: tuple[float | None, ...]


@dataclass(frozen=True)
class Curve:
    """Enough points to redraw the result. ``certified`` is None at a point that was not tested."""

    x: tuple[float, ...]
    certified: tuple[bool | None, ...]
    looks_fine: tuple[bool, ...]
    series: tuple[Series, ...]

    def __post_init__(self) -> None:
        columns = [c for s in self.series for c in (s.values, s.risks, s.bounds)]
        if any(len(c) != len(self.x) for c in (self.certified, self.looks_fine, *columns)):
            raise ValueError("the columns of the curve differ in length")


@dataclass(frozen=True)
class Source:
    """The file behind a certificate: its columns by role, and the command that read it."""

    files: tuple[str, ...]
    columns: Mapping[str, tuple[str, ...]] = field(default_factory=dict)
    command: tuple[str, ...] = ()

    def __post_init__(self) -> None:
        object.__setattr__(self, "columns", Frozen(self.columns))


def stored(values: Floats | Iterable[float]) -> tuple[float | None, ...]:
    """Values for a curve: rounded to what a plot can show, with None where undefined."""
    array = np.asarray(values, dtype=np.float64)
    rounded = np.where(np.abs(array) < 1e9, np.round(np.clip(array, -1e9, 1e9), 9), array)
    return tuple(None if value != value else value for value in rounded.tolist())


def thin(weights: Floats | Ints, points: int, *zones: Bools) -> Ints:
    """About ``points`` positions, evenly spread over rising weights, and the ends of the zones."""
    if len(weights) <= points:
        return np.arange(len(weights))
    chosen = [np.searchsorted(weights, np.linspace(weights[0], weights[-1], points))]
    for zone in zones:
        changes = np.flatnonzero(zone[1:] != zone[:-1])
        if len(changes) > points // 4:
            changes = changes[np.linspace(0, len(changes) - 1, points // 4 + 2).astype(int)]
        chosen += [changes, changes + 1]
    return np.unique(np.minimum(np.concatenate(chosen), len(weights) - 1))
