"""Groups of each type, and the forms that the same three groups take in other sources."""

import uuid
from datetime import UTC, date, datetime
from decimal import Decimal

import numpy as np
import pyarrow as pa
from hypothesis import strategies as st

import guardband as gb

_WORDS = st.text(st.characters(categories=["L"]) | st.sampled_from("'\"\\$%{};-`"), min_size=1)
_WORDS = _WORDS.map("g{}".format)
_MOMENTS = st.datetimes(datetime(1990, 1, 1), datetime(2100, 1, 1))

# For each type: its values, and the ways in which one may be stored.
TYPES = {
    "whole": (st.integers(-999, 10**6), [int, float, str, lambda n: f"{n}.0", Decimal]),
    "fraction": (st.integers(1, 999).map(lambda n: n + 0.5), [float, str, np.float32]),
    "text": (_WORDS, [str, lambda text: f" {text}\t"]),
    "uuid": (st.uuids(), [str, lambda each: str(each).upper(), lambda each: each]),
    "date": (st.dates(date(1990, 1, 1), date(2100, 1, 1)), [lambda day: day, str]),
    "moment": (
        _MOMENTS.map(lambda t: t.replace(microsecond=t.microsecond // 500_000 * 500_000)),
        [lambda t: t, str, datetime.isoformat, lambda t: t.replace(tzinfo=UTC)],
    ),
    "boolean": (st.booleans(), [bool, int, float, str, lambda each: str(each).lower()]),
}


@st.composite
def cases(draw):
    """Two groups as they were certified; and as they are stored elsewhere, with a third one."""
    values, forms = TYPES[draw(st.sampled_from(list(TYPES)))]
    first, second = draw(st.lists(values, min_size=2, max_size=2, unique=True))
    certified, stored = draw(st.sampled_from(forms)), draw(st.sampled_from(forms))
    other = (
        None if isinstance(first, bool) else draw(values.filter(lambda v: v not in (first, second)))
    )
    return [certified(first), certified(second)], [
        None if each is None else stored(each) for each in (first, second, other)
    ]


def certificate(groups):
    """The first group's threshold lies between 0 and 1, and the second's between 2 and 3."""
    labels = np.tile([0, 1], 200)
    names = np.array([groups[0]] * 200 + [groups[1]] * 200, dtype=object)
    return gb.certify(labels, labels + np.repeat([0, 2], 200), "fpr <= 0.1", groups=names)


def table(stored):
    """Rows for each stored group and one with no score. `EXPECTED` has their decisions."""
    groups = [stored[0], stored[1], stored[1], stored[2], stored[0]]
    if isinstance(stored[0], uuid.UUID):
        groups = list(map(str, groups))
    return pa.table({"score": [1.5, 1.5, 3.0, 3.0, None], "g": groups})


EXPECTED = [True, False, True, None, None]
