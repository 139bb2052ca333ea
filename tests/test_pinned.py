"""A threshold moves only on purpose. After such a change, run tests/pinned.py and read the diff."""

import json

import pinned
import pytest

CASES, EXPECTED = dict(pinned.cases()), json.loads(pinned.PATH.read_text())


@pytest.mark.parametrize("name", CASES)
def test_the_threshold_has_not_moved(name):
    assert pinned.result(CASES[name]()) == EXPECTED[name]
