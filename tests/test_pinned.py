"""A result moves only on purpose. After such a change, run its pinned*.py and read the diff."""

import json
import re

import pinned
import pinned_audits
import pinned_forecasts
import pinned_monitors
import pinned_routes
import pinned_studies
import pytest
from pins import differences

CASES, EXPECTED = dict(pinned.cases()), json.loads(pinned.PATH.read_text())
# Ends of intervals and of bands are roots, which are found only so closely.
ROOTS = 1e-7


def each(cases, path, slow=None):
    """Runs a test on every case with its recorded result. `slow` matches the heavy ones' names."""
    recorded = json.loads(path.read_text())
    parameters = []
    for name, call in cases:
        marks = [pytest.mark.slow] if slow and re.search(slow, name) else []
        parameters.append(pytest.param(call, recorded.get(name), id=name, marks=marks))
    return pytest.mark.parametrize(("call", "expected"), parameters)


@pytest.mark.parametrize("name", CASES)
def test_the_threshold_has_not_moved(name):
    assert pinned.result(CASES[name]()) == EXPECTED[name]


@each(
    pinned_routes.cases(),
    pinned.PATH,
    slow="millions|^choose: (wide|long|losses)( with errors| out|$)",
)
def test_the_certificate_has_not_moved(call, expected):
    assert not differences(pinned.full_result(call()), expected)


@pytest.mark.filterwarnings("ignore::UserWarning")
@each(pinned_studies.cases(), pinned_studies.PATH, slow="600 labels, 6 digits")
def test_the_study_has_not_moved(call, expected):
    assert not differences(call(), expected)


@each(pinned_forecasts.cases(), pinned_forecasts.PATH)
def test_the_forecast_has_not_moved(call, expected):
    assert not differences(call(), expected)


@each(
    pinned_audits.cases(), pinned_audits.PATH, slow="weighted|by weight|weights.*(groups|baseline)"
)
def test_the_audit_has_not_moved(call, expected):
    assert not differences(call(), expected, ROOTS)


@each(pinned_monitors.cases(), pinned_monitors.PATH)
def test_the_monitor_has_not_moved(call, expected):
    assert not differences(call(), expected, ROOTS)
