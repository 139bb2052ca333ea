"""Checks on single arguments."""

import math
import numbers
from collections.abc import Collection
from fractions import Fraction
from functools import lru_cache
from typing import Any

from guardband._core.errors import InputError, listing, show


def exact(value: Any, name: str) -> Fraction:
    """The number as it was written: 0.9 is nine tenths. Text may be '90%' or '2/3'."""
    text = str(value).strip()
    try:
        number = text.removesuffix("%").strip()
        # Fraction would expand an exponent of any size.
        if len(number.lower().partition("e")[2]) > 4:
            raise ValueError(text)
        result = Fraction(number) / (100 if text.endswith("%") else 1)
        float(result)
    except (ValueError, ZeroDivisionError, OverflowError):
        raise InputError(f"{name} must be a number such as 0.9, not {show(value)}.") from None
    return result


def share(value: Any, name: str, *, closed: bool = False) -> Fraction:
    """A number between 0 and 1, the ends included only if ``closed``."""
    number = exact(value, name)
    if 0 < float(number) < 1 or (closed and 0 <= number <= 1):
        return number
    span = "from 0 to 1" if closed else "above 0 and below 1"
    hint = f" For {float(number):g}%, write {float(number / 100):g}." if 1 < number < 100 else ""
    raise InputError(f"{name} must be {span}, not {show(value)}.{hint}")


def delta_of(confidence: Any) -> float:
    """δ = 1 − confidence, without the rounding error of that subtraction in doubles."""
    return float(1 - share(confidence, "confidence"))


@lru_cache(maxsize=64)
def confidence_of(delta: float) -> float:
    """The inverse of `delta_of`."""
    return float(1 - Fraction(str(delta)))


def positive(value: Any, name: str) -> float:
    """A finite number above 0."""
    if not isinstance(value, numbers.Real) or not 0 < float(value) < math.inf:
        raise InputError(f"{name} must be a finite number above 0, not {show(value)}.")
    return float(value)


def whole(value: Any, name: str, *, least: int = 0, most: int = 2**63 - 1) -> int:
    """An integer within limits."""
    if isinstance(value, bool) or not isinstance(value, numbers.Integral):
        raise InputError(f"{name} must be a whole number, not {show(value)}.")
    if not least <= int(value) <= most:
        limit = f"at least {least:,}" if int(value) < least else f"at most {most:,}"
        raise InputError(f"{name} must be {limit}, not {show(value)}.")
    return int(value)


def flag(value: Any, name: str) -> bool:
    """True or False. Text such as 'False' would be true, so it is refused."""
    if value not in (True, False):
        raise InputError(f"{name} must be True or False, not {show(value)}.")
    return bool(value)


def one_of(value: Any, name: str, choices: Collection[str]) -> str:
    """One of a few named choices."""
    if not isinstance(value, str) or value not in choices:
        raise InputError(f"{name} must be one of {listing(choices)}, not {show(value)}.")
    return value


def by_name(text: str, name: str) -> dict[str, str] | list[str]:
    """Text such as 'a=1,b=2' as a dict, or '1,2' as a list."""
    parts = [part.strip().rpartition("=") for part in text.split(",")]
    if not any(sign for _, sign, _ in parts):
        return [value for _, _, value in parts]
    if not all(sign for _, sign, _ in parts):
        raise InputError(f"In {name}, name every value or none, as in a=1,b=2: not {show(text)}.")
    return {key.strip(): value for key, _, value in parts}


def unused(reason: str, **options: object) -> None:
    """Refuse options that would otherwise be silently ignored."""
    for name, value in options.items():
        if value is not None:
            raise InputError(f"{name} has no use {reason}. Leave it out.")


def model_name(value: object, name: str = "model") -> str | None:
    """The optional name of the model, as recorded in a certificate."""
    if value is not None and not (isinstance(value, str) and len(value) <= 1000):
        raise InputError(f"{name} must be a name of up to 1,000 characters, not {show(value)}.")
    return value
