"""The small immutable records inside a certificate."""

from collections.abc import Iterable, Mapping, Sequence
from dataclasses import dataclass, field, replace
from typing import Any

import numpy as np

from guardband._core.frozen import Frozen
from guardband._core.types import Floats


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

    def negated(self) -> "Curve":
        """Return the same curve for scores of the opposite sign, with x still rising."""
        backward = self._take(range(len(self.x))[::-1])
        return replace(backward, x=tuple(0.0 - each for each in backward.x))

    def _take(self, positions: Sequence[int]) -> "Curve":
        def take(column: Sequence[Any]) -> tuple[Any, ...]:
            return tuple(column[index] for index in positions)

        series = (Series(s.alpha, *map(take, (s.values, s.risks, s.bounds))) for s in self.series)
        return Curve(take(self.x), take(self.certified), take(self.looks_fine), tuple(series))


@dataclass(frozen=True)
class Profile:
    """How many positives and negatives some thresholds flag, strictest first, and of how many.

    Under a design these are weights.
    """

    thresholds: tuple[float, ...]
    positives: tuple[float, ...]
    negatives: tuple[float, ...]
    totals: tuple[float, float]

    def __post_init__(self) -> None:
        if not len(self.thresholds) == len(self.positives) == len(self.negatives):
            raise ValueError("the columns of the profile differ in length")

    def cells(self) -> dict[float, tuple[float, float, float, float]]:
        """Return the tp, fp, fn and tn of each threshold."""
        positives, negatives = self.totals
        points = zip(self.thresholds, self.positives, self.negatives, strict=True)
        return {t: (tp, fp, max(positives - tp, 0), max(negatives - fp, 0)) for t, tp, fp in points}

    def negated(self) -> "Profile":
        """Return the same profile for scores of the opposite sign."""
        return replace(self, thresholds=tuple(0.0 - each for each in self.thresholds))


@dataclass(frozen=True)
class Spread:
    """One metric over the images: its percentiles, and the worst images by name."""

    metric: str
    quantiles: tuple[float, ...]
    worst: tuple[tuple[str, float], ...]

    def __post_init__(self) -> None:
        if len(self.quantiles) != 101:
            raise ValueError("the spread does not have every percentile")


@dataclass(frozen=True)
class Provenance:
    """The file behind a certificate: its columns by role, and the command that read it."""

    files: tuple[str, ...]
    columns: Mapping[str, tuple[str, ...]] = field(default_factory=dict)
    command: tuple[str, ...] = ()

    def __post_init__(self) -> None:
        object.__setattr__(self, "columns", Frozen(self.columns))


def stored(values: Floats | Iterable[float]) -> tuple[float | None, ...]:
    """Round values for a curve to what a plot can show, with None where undefined."""
    array = np.asarray(values, dtype=np.float64)
    rounded = np.where(np.abs(array) < 1e9, np.round(np.clip(array, -1e9, 1e9), 9), array)
    return tuple(None if value != value else value for value in rounded.tolist())
