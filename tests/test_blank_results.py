"""A blank confidence goes on to the next tier, and a candidate's blank result is a failure."""

import json
import sqlite3

import numpy as np
import pandas as pd
import pytest

import guardband as gb

ACCURACY = "accuracy >= 0.88"


def timeouts(seed, rows=2000, hard_accuracy=0.4):
    """The small model has no confidence on the hard 12% of rows, where the large one is poor."""
    rng = np.random.default_rng(seed)
    is_hard, sure = rng.random(rows) < 0.12, rng.random(rows)
    chances = np.column_stack([0.7 + 0.3 * sure, np.where(is_hard, hard_accuracy, 0.94)])
    right = (rng.random((rows, 2)) < chances) * 1.0
    right[is_hard, 0] = sure[is_hard] = np.nan
    return right, sure


def save(name, right, sure):
    columns = {"confidence_small": sure, "correct_small": right[:, 0], "correct_large": right[:, 1]}
    pd.DataFrame(columns).to_csv(name, index=False)


@pytest.mark.parametrize("fwer", [None, "pilot"])
def test_rows_with_no_confidence_count_in_the_promise(fwer):
    right, sure = timeouts(999, 200_000, 0.3)
    false = 0
    for seed in range(40):
        cert = gb.certify_cascade(*timeouts(seed, 1000, 0.3), ACCURACY, fwer=fwer)
        false += cert.certified and right[np.arange(len(sure)), cert.predict(sure)].mean() < 0.88
    assert false <= 4


@pytest.mark.parametrize("sign", [1, -1])
def test_a_blank_confidence_goes_on_everywhere(cli, sign):
    right, sure = timeouts(0, hard_accuracy=0.8)
    save("tiers.csv", right, sign * sure)
    lower = "--lower-is-positive" * (sign < 0)
    cli("certify tiers.csv --task cascade -r accuracy>=0.88 -o cert.json", lower)
    cert = gb.load("cert.json")
    in_python = gb.certify_cascade(right, sign * sure, ACCURACY, lower_is_positive=sign < 0)
    assert (cert.thresholds, cert.counts["rows"]) == (in_python.thresholds, 2000)

    tiers = cert.predict(sign * sure)
    assert set(tiers[np.isnan(sure)]) == {cert.predict(np.nan)} == {1}
    cli("apply cert.json tiers.csv -o out.csv")
    assert pd.read_csv("out.csv")["tier"].tolist() == tiers.tolist()
    pd.read_csv("tiers.csv").to_sql("t", database := sqlite3.connect(":memory:"))
    query = f"SELECT {cert.sql('confidence_small', dialect='sqlite')} FROM t"
    assert [row[0] for row in database.execute(query)] == tiers.tolist()
    database.close()

    right, sure = timeouts(1, hard_accuracy=0)
    save("worse.csv", right, sign * sure)
    assert gb.audit(right, sign * sure, cert).verdict == "broken"
    assert gb.Monitor(cert).update(right, sign * sure)
    gb.Monitor(cert).update_scores(sign * sure)
    cli("audit cert.json worse.csv", status=1)
    cli("monitor cert.json worse.csv", status=1)


def test_a_tier_answers_every_row_that_has_a_confidence():
    sure = np.where(np.arange(2000) % 4, np.linspace(0, 1, 2000), np.nan)
    cert = gb.certify_cascade(np.ones((2000, 2)), sure, ACCURACY, fwer="pilot")
    assert cert.estimates["answered by tier 0"] == pytest.approx(0.75, abs=0.02)


def results(is_blank):
    rng = np.random.default_rng(0)
    large = rng.random(600) < np.where(np.arange(600) % 4, 0.99, 0.8)
    return pd.DataFrame({"small": np.where(is_blank, np.nan, 1), "large": large * 1})


HARD, AT_RANDOM = np.arange(600) % 4 == 0, np.random.default_rng(1).random(600) < 0.25
CHOOSE = "--task choose -r accuracy>=0.85 --costs small=1,large=9 --json"


@pytest.mark.parametrize("layout", ["wide", "long", "long without the blanks"])
def test_a_timeout_is_a_failure(cli, layout):
    table = results(HARD).rename_axis("question").reset_index()
    if layout != "wide":
        table = table.melt("question", var_name="model", value_name="correct")
    (table.dropna() if "without" in layout else table).to_csv("results.csv", index=False)
    assert json.loads(cli("certify results.csv", CHOOSE).stdout)["candidates"] == ["large"]
    refused = cli("certify results.csv --skip-missing", CHOOSE, status=1)
    assert json.loads(refused.stdout)["cause"] == "biased_labels"


def test_a_timeout_is_a_failure_in_python():
    losses = 1 - results(HARD)
    for table in (losses, losses.astype("Int64")):
        assert gb.certify_losses(table, 0.15, method="ltt").candidates == ("large",)
    assert gb.certify_losses(losses, 0.15, method="ltt", skip_missing=True).cause == "biased_labels"
    cert = gb.certify_losses(1 - results(AT_RANDOM), 0.15, method="ltt", skip_missing=True)
    assert cert.candidate == "small"


def test_a_monitor_counts_timeouts_as_the_certificate_did(cli):
    results(False).to_csv("whole.csv", index=False)
    results(AT_RANDOM).to_csv("blanks.csv", index=False)
    cli("certify whole.csv -o cert.json", CHOOSE)
    cli("monitor cert.json blanks.csv", status=1)
    assert gb.Monitor(gb.load("cert.json")).update_losses(1 - results(AT_RANDOM)["small"])
    cli("certify blanks.csv --skip-missing -o subset.json", CHOOSE)
    cli("monitor subset.json blanks.csv")
