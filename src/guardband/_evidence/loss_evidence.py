"""Evidence from a bounded loss for each row: sets of labels, masks, or the caller's own table."""

import math
from abc import ABC, abstractmethod
from collections.abc import Iterator, Sequence
from dataclasses import dataclass, replace
from functools import cached_property
from typing import Any, ClassVar

import numpy as np

from guardband._core.types import Array, Bools, Floats, Ints
from guardband._evidence.staircase import Staircase, StaircaseTest
from guardband._stats import bounds
from guardband._stats.seeding import generator


class RowLosses(ABC):
    """Independent rows or images, with a loss in [0, 1] for each goal and candidate.

    A goal is met when its mean loss is at most its α.
    """

    alphas: Sequence[float]
    fingerprint: str
    # Whether losses take a pass over all the data, which then serves many candidates at once.
    is_computed_in_passes: ClassVar[bool] = False

    @property
    @abstractmethod
    def rows(self) -> int: ...

    @abstractmethod
    def losses(self, candidates: Array) -> Iterator[list[Floats]]:
        """Yield each goal's losses, for each candidate in turn."""

    @abstractmethod
    def take(self, rows: Ints) -> "RowLosses":
        """Return these rows, in this order."""

    @abstractmethod
    def best(self, candidates: Array, allowed: Bools) -> int | None: ...

    @abstractmethod
    def suggested(self) -> Array: ...

    def usefulness(self, candidates: Array) -> Floats | None:
        return None

    def values_and_risks(self, candidates: Array) -> tuple[Floats, Floats]:
        """Return goals × candidates of the metric and of the mean loss; NaN where no row counts."""
        means = [list(map(mean_or_nan, losses)) for losses in self.losses(candidates)]
        risks = np.reshape(means, (len(candidates), len(self.alphas))).T
        return risks, risks

    def staircase(self, last_passing: StaircaseTest) -> tuple[Staircase, int] | None:
        """Test a monotone loss at every threshold. Return the steps and the last passing state.

        None means that the loss has no steps.
        """
        return None

    def as_pilot(self, rows: Ints) -> "RowLosses":
        """Return a few rows that will be measured at many candidates."""
        return self.take(rows)

    def random_order(self, seed: int) -> Ints:
        """Draw an order for WSR and for a pilot, seeded by all the data."""
        return generator(seed, self.fingerprint).permutation(self.rows)


@dataclass(frozen=True)
class LossEvidence:
    """The `Evidence` that row losses give under one bound."""

    data: RowLosses
    bound: bounds.Bound
    seed: int
    is_shuffled: bool = False

    @property
    def rows(self) -> int:
        return self.data.rows

    @cached_property
    def in_test_order(self) -> RowLosses:
        if self.bound.needs_shuffle and not self.is_shuffled:
            return self.data.take(self.data.random_order(self.seed))
        return self.data

    def p_values(self, candidates: Array, level: float) -> Iterator[float]:
        for losses in self.in_test_order.losses(candidates):
            goals = zip(losses, self.data.alphas, strict=True)
            yield max(self.bound.screened(loss, alpha, level) for loss, alpha in goals)

    def p_value(self, candidate: Any, level: float) -> float:
        (losses,) = self.in_test_order.losses(np.array([candidate]))
        goals = zip(losses, self.data.alphas, strict=True)
        return max(self.bound.p_value(loss, alpha, level) for loss, alpha in goals)

    def backstops(self, candidates: Array, level: float) -> Iterator[float]:
        for losses in self.data.losses(candidates):
            yield max(map(bounds.backstop, losses, self.data.alphas))

    def margins(self, candidates: Array) -> Floats:
        alphas = self.data.alphas
        return np.array([min(map(margin, each, alphas)) for each in self.data.losses(candidates)])

    def usefulness(self, candidates: Array) -> Floats | None:
        return self.data.usefulness(candidates)

    def best(self, candidates: Array, allowed: Bools) -> int | None:
        return self.data.best(candidates, allowed)

    def suggested(self) -> Array:
        return self.data.suggested()

    def split(self) -> tuple["LossEvidence", "LossEvidence"]:
        """Draw a pilot of a tenth of the rows: at least 30 or a quarter, and at most 2,000."""
        size = min(max(self.rows // 10, min(self.rows // 4, 30)), 2000)
        order = self.data.random_order(self.seed)
        pilot = self.data.as_pilot(order[:size])
        rest = self.data.take(order[size:])
        return replace(self, data=pilot), replace(self, data=rest, is_shuffled=True)


def mean_or_nan(losses: Floats) -> float:
    return float(losses.mean()) if len(losses) else math.nan


def margin(losses: Floats, alpha: float) -> float:
    """Estimate by how many standard errors the mean loss is below α. It serves only to rank."""
    n = len(losses)
    if n == 0:
        return -math.inf
    mean = float(losses.mean())
    squares = float(np.einsum("i,i", losses, losses))
    # The second term keeps a few lucky rows from looking certain.
    variance = max(squares / n - mean**2, 0) + 4 * alpha * (1 - alpha) / n
    return (alpha - mean) * math.sqrt(n / variance)
