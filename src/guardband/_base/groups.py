"""When a row's group is one that a certificate names. Arrays, files and engines all ask here.

Every engine can turn a value into text and trim it, but each spells numbers and times in its own
way. So a name stands for a short list of spellings, and a row matches if its text is among them.
"""

import re
from collections import Counter
from collections.abc import Sequence
from datetime import UTC, datetime
from decimal import Decimal
from itertools import product
from typing import Any

import numpy as np

from guardband._base.labels import plain

PADDING = " \t\r\n\u00a0\u3000"

_TRUTHS = {"1": ("true", "True", "TRUE"), "0": ("false", "False", "FALSE", "-0", "-0.0")}
_NUMBER = re.compile(r"-?(0|[1-9]\d{0,30})(\.\d{1,30})?(e[+-]\d\d)?", re.ASCII)
_MOMENT = re.compile(
    r"(\d{4}-\d\d-\d\d)(?:[ T](\d\d:\d\d(?::\d\d)?)(?:\.(\d{1,9}))?(Z|[+-]\d\d(?::\d\d)?)?)?",
    re.ASCII,
)
_UUID = re.compile(r"[0-9a-f]{8}(-[0-9a-f]{4}){3}-[0-9a-f]{12}", re.IGNORECASE)
_MOST_PLACES = 4


def text_of(value: Any) -> str:
    """A row's group as trimmed text. A time with a zone is read in UTC."""
    if isinstance(value, datetime) and value.tzinfo is not None:
        value = value.astimezone(UTC).replace(tzinfo=None)
    return str(plain(value)).strip(PADDING)


def positions_by_text(names: Sequence[Any]) -> dict[str, int]:
    """For each text that stands for one of the names, the position of that name.

    A name's own spelling is always its own. Any other that two names share stands for neither.
    """
    spelled = [dict.fromkeys(_spellings(name)) for name in names]
    claims = Counter(text for texts in spelled for text in texts)
    positions = {text: i for i, texts in enumerate(spelled) for text in texts if claims[text] == 1}
    return positions | {text_of(name): index for index, name in enumerate(names)}


def _spellings(name: Any) -> list[str]:
    text = text_of(name)
    if text.lower() in ("true", "false"):  # SQLite and MySQL store these as 1 and 0
        return _of_number("1" if text.lower() == "true" else "0", is_text=True)
    if _NUMBER.fullmatch(text):
        return _of_number(text, is_text=isinstance(name, str))
    if match := _MOMENT.fullmatch(text):
        return _of_moment(*match.groups(""))
    if _UUID.fullmatch(text):
        return [text.lower(), text.upper()]
    return [text]


def _of_number(text: str, *, is_text: bool) -> list[str]:
    number = Decimal(text)
    if number == number.to_integral_value():
        whole = str(int(number))
        padded = [f"{whole}.{'0' * places}" for places in range(1, _MOST_PLACES + 1)]
        return [whole, *padded, *_TRUTHS.get(whole, ()), *_with_exponent(number)]
    found = [format(number.normalize(), "f"), *_with_exponent(number)]
    if not is_text:  # as text, 1.10 may be another version than 1.1
        places = len(found[0].partition(".")[2])
        found += [found[0] + "0" * more for more in range(1, _MOST_PLACES - places + 1)]
    # A 32-bit float is printed short, or with all the digits that it has as a 64-bit one.
    single = np.float32(text) if 1e-30 < abs(number) < 1e30 else np.nan
    short, long = str(single), repr(float(single))
    if float(text) in (float(short), float(long)):
        found += [short, long]
    return found


def _with_exponent(number: Decimal) -> list[str]:
    """How engines print a float that is large or small."""
    if number == 0 or 1e-3 <= abs(number) < 1e7 or Decimal(repr(float(number))) != number:
        return []
    digits, _, power = format(number.normalize(), "e").partition("e")
    pointed = digits if "." in digits else f"{digits}.0"
    exponent = int(power)
    return [
        f"{digits}e{exponent:+03}",
        f"{digits}e{exponent}",
        f"{digits}e{exponent:+}",
        f"{pointed}e{exponent:+03}",
        f"{pointed}E{exponent}",
    ]


def _of_moment(date: str, time: str, fraction: str, zone: str) -> list[str]:
    """A date is its own midnight, and a time with no zone is the same reading in UTC."""
    try:
        moment = datetime.fromisoformat(f"{date} {time or '00:00'}{zone}")
        date, time = text_of(moment).split()
    except (ValueError, OverflowError):
        return []
    digits = fraction.rstrip("0")
    widths = [width for width in (len(digits), 3, 6, 9) if width >= len(digits)]
    fractions = ["." + digits.ljust(width, "0") if width else "" for width in widths]
    forms = [*product(" T", ("", "+00:00", "Z")), (" ", "+00")]
    found = [f"{date}{gap}{time}{part}{utc}" for (gap, utc), part in product(forms, fractions)]
    return [date, *found] if time == "00:00:00" and not digits else found
