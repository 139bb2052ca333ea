"""Abstention for regression: the mean error among the rows that are answered."""

import json

import duckdb
import numpy as np
import pandas as pd
import pytest

import guardband as gb

ASK = "error <= 30"


def predictions(seed, rows=3000):
    """Absolute errors, and a noisy guess at the spread of each."""
    rng = np.random.default_rng(seed)
    spread = np.exp(rng.normal(3.8, 0.7, rows))
    return np.abs(rng.normal(size=rows)) * spread, spread * np.exp(0.2 * rng.normal(size=rows))


ERRORS, SPREADS = predictions(0)
CERT = gb.certify_selective(ERRORS, SPREADS, ASK, cap=100, lower_is_positive=True)


def test_the_promise_is_about_the_answered_rows():
    answered = CERT.predict(SPREADS)
    assert CERT.estimates["error"] == pytest.approx(np.minimum(ERRORS, 100)[answered].mean())
    assert CERT.estimates["accepted"] == pytest.approx(answered.mean())
    assert CERT.counts["rows"] == 3000
    assert (
        "mean error among accepted answers, each counting for at most 100, is at most 30"
        in repr(CERT)
    )
    errors, spreads = predictions(1, 200_000)
    assert 27.5 < np.minimum(errors, 100)[spreads <= CERT.threshold].mean() < 30


def test_it_is_stored_and_runs_as_sql(tmp_path):
    CERT.save(tmp_path / "cert.json")
    assert gb.load(tmp_path / "cert.json") == CERT
    decided = duckdb.from_df(pd.DataFrame({"spread": SPREADS})).project(CERT.sql("spread"))
    assert [row for (row,) in decided.fetchall()] == CERT.predict(SPREADS).tolist()


def test_an_audit_and_a_monitor_see_errors_grow():
    errors, spreads = predictions(2)
    audit = gb.audit(errors, spreads, CERT)
    low, high = audit.intervals["error"]
    assert low < np.minimum(errors, 100)[CERT.predict(spreads)].mean() < high < low + 3
    assert gb.audit(1.3 * errors, spreads, CERT).verdict == "broken"
    monitor = gb.Monitor(CERT)
    assert (monitor.update(errors, spreads), monitor.update(1.5 * errors, spreads)) == (False, True)


def test_each_group_gets_a_threshold():
    site = np.arange(3000) % 2
    cert = gb.certify_selective(ERRORS * (1 + site), -SPREADS, ASK, cap=100, groups=site)
    assert cert.thresholds[1] > cert.thresholds[0]


def test_from_files(cli):
    for seed in (0, 2):
        errors, spreads = predictions(seed)
        table = {"id": range(3000), "miss": errors, "std": spreads}
        pd.DataFrame(table).to_csv(f"rows{seed}.csv", index=False)
    certify = "certify rows0.csv --task selective -r error<=30 --label miss --score std"
    assert "--cap" in cli(certify, status=2).stderr
    refused = json.loads(cli(certify, "--cap 100 --json", status=1).stdout)
    assert refused["cause"] == "reversed_scores"
    cli(certify, "--cap 100 --lower-is-positive -o cert.json --report report.html")
    assert gb.load("cert.json").threshold == CERT.threshold
    audit = json.loads(cli("audit cert.json rows2.csv --json", status=None).stdout)
    assert audit["estimates"] == pytest.approx(dict(gb.audit(errors, spreads, CERT).estimates))
    cli("monitor cert.json rows2.csv --id id")
    cli("apply cert.json rows2.csv -o decided.csv")
    assert (pd.read_csv("decided.csv").decision == CERT.predict(spreads)).all()


@pytest.mark.parametrize(
    ("errors", "options", "message"),
    [
        (-ERRORS, {"cap": 100}, "from 0 up"),
        (ERRORS > 30, {"cap": 100}, "leave the cap out"),
        (ERRORS, {"cap": 20}, "below 20"),
        (ERRORS, {"cap": 100, "sampled": "50%"}, "sampled has no use"),
        (np.where(ERRORS > 300, np.nan, ERRORS), {"cap": 100}, "nan"),
    ],
)
def test_what_is_refused(errors, options, message):
    with pytest.raises(gb.InputError, match=message):
        gb.certify_selective(errors, -SPREADS, ASK, **options)


def test_a_count_stands_for_its_rows():
    errors, sure = np.array([5.0, 20, 90]), np.array([3, 2, 1])
    counted = gb.certify_selective(errors, sure, ASK, cap=100, counts=[900] * 3)
    assert (counted.counts["rows"], counted.estimates["error"]) == (2700, pytest.approx(12.5))
