"""Matching a row's group to the groups in a certificate, for arrays, files and engines alike.

Every engine can turn a value into text and trim it, but each spells numbers and times differently.
So a name stands for a short list of spellings, and a row matches if its text is among them.
"""

import re
import unicodedata
from collections import Counter
from collections.abc import Sequence
from datetime import UTC, datetime
from decimal import Decimal
from itertools import product
from typing import Any

import numpy as np

from guardband._core.labels import plain

PADDING = " \t\r\n\u00a0\u3000"

_BOOLEAN_SPELLINGS = {"1": ("true", "True", "TRUE"), "0": ("false", "False", "FALSE", "-0", "-0.0")}
_NUMBER = re.compile(r"-?(0|[1-9]\d{0,30})(\.\d{1,30})?(e[+-]\d\d)?", re.ASCII)
_TIMESTAMP = re.compile(
    r"(\d{4}-\d\d-\d\d)(?:[ T](\d\d:\d\d(?::\d\d)?)(?:\.(\d{1,9}))?(Z|[+-]\d\d(?::\d\d)?)?)?",
    re.ASCII,
)
_UUID = re.compile(r"[0-9a-f]{8}(-[0-9a-f]{4}){3}-[0-9a-f]{12}", re.IGNORECASE)
_MAX_DECIMALS = 4


def text_of(value: Any) -> str:
    """Return a row's group as trimmed text. A time with a zone is converted to UTC."""
    if isinstance(value, datetime) and value.tzinfo is not None:
        value = value.astimezone(UTC).replace(tzinfo=None)
    return str(plain(value)).strip(PADDING)


def positions_by_text(names: Sequence[Any]) -> dict[str, int]:
    """Map each spelling of the names to the position of its name.

    A name's exact text always maps to that name. Any other spelling that two names share maps to
    neither.
    """
    spellings = [dict.fromkeys(_spellings(name)) for name in names]
    uses = Counter(text for texts in spellings for text in texts)
    positions = {text: i for i, texts in enumerate(spellings) for text in texts if uses[text] == 1}
    return positions | {text_of(name): index for index, name in enumerate(names)}


def _spellings(name: Any) -> list[str]:
    """Return the texts that an engine might print for a group's name."""
    text = text_of(name)
    if text.lower() in ("true", "false"):  # SQLite and MySQL store these as 1 and 0
        return _number_spellings("1" if text.lower() == "true" else "0", is_text=True)
    if _NUMBER.fullmatch(text):
        return _number_spellings(text, is_text=isinstance(name, str))
    if match := _TIMESTAMP.fullmatch(text):
        return _timestamp_spellings(*match.groups(""))
    if _UUID.fullmatch(text):
        return [text.lower(), text.upper()]
    return [unicodedata.normalize(form, text) for form in ("NFC", "NFD")]


def _number_spellings(text: str, *, is_text: bool) -> list[str]:
    """Return the texts that an engine might print for a number."""
    number = Decimal(text)
    if number == number.to_integral_value():
        whole = str(int(number))
        padded = [f"{whole}.{'0' * places}" for places in range(1, _MAX_DECIMALS + 1)]
        return [whole, *padded, *_BOOLEAN_SPELLINGS.get(whole, ()), *_exponent_spellings(number)]
    spellings = [format(number.normalize(), "f"), *_exponent_spellings(number)]
    if not is_text:  # as text, 1.10 may be another version than 1.1
        places = len(spellings[0].partition(".")[2])
        spellings += [spellings[0] + "0" * zeros for zeros in range(1, _MAX_DECIMALS - places + 1)]
    # A 32-bit float is printed short, or with all the digits that it has as a 64-bit one.
    single = np.float32(text) if 1e-30 < abs(number) < 1e30 else np.nan
    short, long = str(single), repr(float(single))
    if float(text) in (float(short), float(long)):
        spellings += [short, long]
    return spellings


def _exponent_spellings(number: Decimal) -> list[str]:
    """Return the ways in which engines print a large or small float in scientific notation."""
    if number == 0 or 1e-3 <= abs(number) < 1e7 or Decimal(repr(float(number))) != number:
        return []
    digits, _, power = format(number.normalize(), "e").partition("e")
    with_point = digits if "." in digits else f"{digits}.0"
    exponent = int(power)
    return [
        f"{digits}e{exponent:+03}",
        f"{digits}e{exponent}",
        f"{digits}e{exponent:+}",
        f"{with_point}e{exponent:+03}",
        f"{with_point}E{exponent}",
    ]


def _timestamp_spellings(date: str, time: str, fraction: str, zone: str) -> list[str]:
    """Return the texts that an engine might print for a date or a time.

    A date equals its midnight, and a time with no zone equals the same clock time in UTC.
    """
    try:
        moment = datetime.fromisoformat(f"{date} {time or '00:00'}{zone}")
        date, time = text_of(moment).split()
    except (ValueError, OverflowError):
        return []
    digits = fraction.rstrip("0")
    widths = [width for width in (len(digits), 3, 6, 9) if width >= len(digits)]
    fractions = ["." + digits.ljust(width, "0") if width else "" for width in widths]
    forms = [*product(" T", ("", "+00:00", "Z")), (" ", "+00")]
    spellings = [f"{date}{gap}{time}{part}{utc}" for (gap, utc), part in product(forms, fractions)]
    return [date, *spellings] if time == "00:00:00" and not digits else spellings
