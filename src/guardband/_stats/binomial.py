"""The exact binomial test, and the sample sizes and error counts that pass it."""

import math
from collections.abc import Callable
from functools import lru_cache
from typing import Any

import numpy as np
import scipy  # loads scipy.special on first use

from guardband._core.types import Floats, Ints


def p_value(errors: Any, size: Any, alpha: Any) -> Floats:
    """Return P(Bin(size, α) ≤ errors), which is 1 for an empty sample."""
    correct = np.subtract(size, errors, dtype=np.float64)
    tail = scipy.special.betainc(np.maximum(correct, 1), np.add(errors, 1.0), 1 - alpha)
    return np.where(correct > 0, tail, 1.0)


def upper_bound(errors: Any, size: Any, delta: float) -> Floats:
    """Return the one-sided Clopper-Pearson upper bound."""
    correct = np.subtract(size, errors, dtype=np.float64)
    bound = scipy.special.betaincinv(np.add(errors, 1.0), np.maximum(correct, 1), 1 - delta)
    return np.where(correct > 0, bound, 1.0)


def first_true(holds: Callable[[int], bool], low: int, high: int) -> int:
    """Find by bisection the smallest integer in (low, high] at which a condition holds.

    The condition must hold at ``high``, and once it holds, at every larger integer.
    """
    while high - low > 1:
        middle = (low + high) // 2
        low, high = (low, middle) if holds(middle) else (middle, high)
    return high


@lru_cache(maxsize=1 << 16)
def passes(errors: int, size: int, alpha: float, level: float) -> bool:
    """Return whether `p_value` is at most the level, for one sample. This is much quicker."""
    if errors >= size:
        return level >= 1
    return bool(scipy.special.betainc(float(size - errors), errors + 1.0, 1 - alpha) <= level)


def leading_passes(errors: Ints, sizes: Ints, alpha: float, level: float) -> int:
    """Count the samples that pass, given that their p-values only rise along the list."""

    def fails(index: int) -> bool:
        return not passes(errors.item(index), sizes.item(index), alpha, level)

    return first_true(fails, -1, len(errors))


@lru_cache(maxsize=4096)
def rows_needed(errors: int, alpha: float, delta: float) -> int:
    """Return the smallest sample size that passes at level δ with this many errors."""
    # Chernoff's bound shows that this many are enough.
    enough = math.ceil((2 * errors + 8 * math.log(1 / delta)) / alpha) + 1
    return first_true(lambda size: passes(errors, size, alpha, delta), errors, enough)


@lru_cache(maxsize=4096)
def errors_allowed(size: int, alpha: float, delta: float) -> int:
    """Return the most errors with which a sample of this size passes at level δ, or −1."""
    return first_true(lambda errors: not passes(errors, size, alpha, delta), -1, size) - 1


@lru_cache(maxsize=256)
def errors_allowed_by_size(most: int, alpha: float, delta: float) -> Ints:
    """Return `errors_allowed` for each size from 1 to ``most``."""
    errors = range(errors_allowed(most, alpha, delta) + 1)
    needed = [rows_needed(count, alpha, delta) for count in errors]
    return np.searchsorted(needed, np.arange(1, most + 1), side="right") - 1


def margin(errors: Any, size: Any, alpha: float) -> Floats:
    """Return by how many null standard deviations the errors fall short of α·size.

    This serves only to rank candidates.
    """
    null_sd = np.sqrt(np.maximum(size, 1) * alpha * (1 - alpha))
    return np.asarray((alpha * size - errors - 0.5) / null_sd)
