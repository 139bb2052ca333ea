"""Cascades, routing by class, a cap on review, and choosing among models."""

import json
import sqlite3
from pathlib import Path

import duckdb
import numpy as np
import pandas as pd
import polars as pl
import pytest
from kinds import CLASSES, ROW, TIERS, made
from scipy.stats import binom
from support import real

import guardband as gb

RIGHT, SURE = TIERS
NAMES = ["small", "medium", "large"]


def tiers_file(name, right=RIGHT, sure=SURE):
    columns = {f"confidence_{n}": column for n, column in zip(NAMES, sure.T, strict=False)}
    columns |= {f"correct_{n}": column * 1 for n, column in zip(NAMES, right.T, strict=True)}
    pd.DataFrame(columns).to_csv(name, index=False)


def chosen(cli, *words):
    return json.loads(cli("certify", *words, "--task choose --json").stdout)["candidate"]


def test_two_tiers_stop_at_the_first_score_that_fails():
    right, sure = RIGHT[:, ::2], SURE[:, 0].round(2)
    cert, last = gb.certify_cascade(right, sure, "accuracy >= 0.85", costs=[1, 50]), None
    for score in np.unique(sure)[::-1]:
        errors = np.sum(~np.where(sure >= score, right[:, 0], right[:, 1]))
        if binom.cdf(errors, len(sure), 0.15) > 0.1:
            break
        last = score
    kept = sure >= last
    assert (cert.predict(sure) == 0).tolist() == kept.tolist()
    assert cert.estimates["answered by tier 0"] == kept.mean()
    assert cert.estimates["saving"] == pytest.approx(1 - (1 + 50 * (1 - kept.mean())) / 50)


def test_a_useless_tier_is_skipped_and_needs_no_confidence():
    right = RIGHT.copy()
    right[:, 1] = False
    cert = gb.certify_cascade(right, SURE, "accuracy >= 0.85", costs=[1, 30, 50])
    assert cert.thresholds[1] is None
    assert cert.predict([[1.0], [0.0]]).tolist() == [0, 2]


def test_a_row_needs_only_the_confidences_that_it_reached():
    cert = made("cascade")
    assert cert.predict([[1.0, None], [0.0, 1.0], [0.0, 0.0]]).tolist() == [0, 1, 2]
    assert cert.predict([1.0]) == 0
    with pytest.raises(gb.InputError, match="Run that tier"):
        cert.predict([[0.0]])


def test_agreement_with_a_last_tier_that_is_taken_as_the_truth():
    with pytest.raises(gb.InputError, match="agreement"):
        gb.certify_cascade(RIGHT[:, :2], SURE[:, :2], "accuracy >= 0.95")
    cert = gb.certify_cascade(RIGHT[:, 0], SURE[:, 0], "agreement >= 0.95")
    assert "agreement with the last tier is at least 95%" in repr(cert)
    assert not gb.Monitor(cert).update(RIGHT[:, 0], SURE[:, 0])


def test_costs_for_each_row_and_low_confidences():
    flat = gb.certify_cascade(RIGHT, SURE, "accuracy >= 0.85", costs=np.tile([1, 9, 50], (1000, 1)))
    assert flat.thresholds == made("cascade").thresholds
    two = RIGHT[:, ::2]
    high = gb.certify_cascade(two, SURE[:, 0], "accuracy >= 0.85")
    low = gb.certify_cascade(two, -SURE[:, 0], "accuracy >= 0.85", lower_is_positive=True)
    assert low.predict(-SURE[:, 0]).tolist() == high.predict(SURE[:, 0]).tolist()


def test_a_weak_last_tier_points_to_a_pilot():
    sure = np.linspace(0, 1, 2000)
    right = np.column_stack([sure > 0.5, sure < 0.8])
    assert "fwer='pilot'" in gb.certify_cascade(right, sure, "accuracy >= 0.85").reason
    assert gb.certify_cascade(right, sure, "accuracy >= 0.85", fwer="pilot").certified


@pytest.mark.parametrize(
    ("change", "message"),
    [
        ({"sure": SURE[:, :1]}, "sure has 1"),
        ({"costs": [1, 2]}, "costs"),
        ({"costs": [1, -2, 3]}, "costs"),
        ({"right": np.where(SURE[:, :1] > 0.5, RIGHT, np.nan)}, "no result"),
        ({"require": "accuracy <= 0.9"}, "accuracy >= "),
    ],
)
def test_bad_input(change, message):
    with pytest.raises(gb.InputError, match=message):
        gb.certify_cascade(**{"right": RIGHT, "sure": SURE, "require": "accuracy >= 0.85"} | change)


def test_the_tier_is_the_same_everywhere(cli):
    tiers_file("tiers.csv")
    cli("certify tiers.csv --task cascade -r accuracy>=0.85 --costs 1,9,50 -o cert.json")
    cert, names = gb.load("cert.json"), ["confidence_small", "confidence_medium"]
    assert "answered by tier small" in cert.estimates
    frame = pd.DataFrame([[1, None], [0, 1], [0, 0], [0, None]], columns=names, dtype=float)
    frame.to_csv("new.csv", index=False)
    frame.to_sql("t", database := sqlite3.connect(":memory:"))
    relation, polars = duckdb.from_df(frame), pl.from_pandas(frame)
    queried = database.execute(f"SELECT {cert.sql(names, dialect='sqlite')} FROM t")
    for found in (
        [row[0] for row in queried],
        [row[0] for row in relation.select(cert.expression(names, like=relation)).fetchall()],
        polars.select(cert.expression(names, like=polars)).to_series().to_list(),
        pl.from_pandas(cert.expression(names, like=frame)).to_list(),
        pl.read_csv(cli("apply cert.json new.csv").stdout.encode())[:, -1].to_list(),
    ):
        assert found == [0, 1, 2, 2]


def test_monitoring_a_cascade(cli):
    tiers_file("tiers.csv")
    cli("certify tiers.csv --task cascade -r accuracy>=0.85 -o cert.json")
    cli("monitor cert.json tiers.csv")
    tiers_file("worse.csv", RIGHT & (np.arange(1000) % 5 > 0)[:, None])
    cli("monitor cert.json worse.csv", status=1)


def test_a_class_with_no_rule_goes_to_a_person(cli):
    (labels, scores), cert = CLASSES, made("routing")
    answers, routed = scores.argmax(axis=1), cert.predict(scores)
    assert [each is None for each in cert.thresholds.values()] == [False, False, True]
    assert not cert.certified
    for own in (0, 1):
        assert routed[answers == own].tolist() == list(
            scores[answers == own, own] >= cert.thresholds[own]
        )
    assert not routed[answers == 2].any()
    pd.DataFrame(scores).add_prefix("score_").assign(label=labels).to_csv("rows.csv", index=False)
    cli("certify rows.csv --task selective -r precision>=0.9 -o cert.json", status=1)
    assert pl.read_csv(cli("apply cert.json rows.csv").stdout.encode())[:, -2].to_list() == list(
        routed
    )
    table = duckdb.from_df(pd.DataFrame({"score": scores.max(axis=1), "answer": answers}))
    assert [row[0] for row in table.select(cert.sql(group="answer")).fetchall()] == list(routed)
    assert not gb.Monitor(cert).update(labels, scores)
    assert gb.Monitor(cert).update(np.roll(labels, 1), scores)


def test_abstention_and_routing_by_group():
    groups = np.arange(1000) % 2
    cert = gb.certify_selective(*ROW, "accuracy >= 0.8", groups=groups)
    alone = gb.certify(*ROW, "precision >= 0.8", groups=groups)
    assert cert.thresholds == alone.thresholds
    routing = gb.certify_selective(*CLASSES, "precision >= 0.8", groups=groups)
    assert list(routing.thresholds)[:4] == ["0: 0", "0: 1", "0: 2", "1: 0"]
    assert routing.predict([[0.999, 0, 0], [0, 0, 1]], groups=[1, 0]).tolist() == [True, False]


def test_a_cap_on_the_share_reviewed():
    sides = ["precision >= 0.9", "npv >= 0.97"]
    cert = gb.certify_triage(*ROW, [*sides, "reviewed <= 0.5"])
    assert "the share reviewed is at most 50%, with 90% confidence" in repr(cert)
    assert gb.Monitor(cert).update(np.arange(200) % 2, np.full(200, np.mean(cert.thresholds)))
    refused = gb.certify_triage(*ROW, [*sides, "reviewed <= 0.05"])
    assert (refused.cause, refused.thresholds) == ("conflict", (None, None))


def test_choosing_from_a_wide_or_a_long_table(cli):
    right = np.random.default_rng(0).random((600, 3)) < [0.7, 0.92, 0.97]
    wide = pd.DataFrame(right * 1, columns=NAMES).rename_axis("question").astype("Int64")
    wide.iloc[::3, 1] = None
    wide.to_csv("wide.csv")
    long = wide.reset_index().melt("question", var_name="model", value_name="correct")
    long.dropna().to_csv("long.csv", index=False)
    ask = "--task choose -r accuracy>=0.85 --costs large=50,small=1,medium=9 -o cert.json --json"
    ask += " --skip-missing"
    for name in ("wide.csv", "long.csv"):
        found = json.loads(cli("certify", name, ask).stdout)
        assert (found["candidate"], found["candidates"]) == ("medium", ["medium", "large"])
        assert found["counts"]["not_run"] == 200
        cli("monitor cert.json", name)
    pd.concat([long, long[:1]]).to_csv("twice.csv", index=False)
    assert "2 results for" in cli("certify twice.csv", ask, status=2).stderr


def test_choosing_by_a_bounded_loss(cli):
    losses = np.random.default_rng(0).random((300, 2)) * [4, 1]
    pd.DataFrame(losses, columns=["loss_short", "loss_long"]).to_csv("losses.csv", index=False)
    assert chosen(cli, "losses.csv -r loss<=1 --cap 4") == "long"


def test_the_real_files_run_as_they_are(cli):
    cascade, answers = (Path(real(f"llm/{name}.csv")) for name in ("cascade", "answers"))
    cli("certify", cascade, "--task cascade -r accuracy>=0.85 --costs 1,9,50")
    assert chosen(cli, answers, "-r accuracy>=0.8")


def test_a_tier_with_no_result_is_not_left_out(cli):
    rows = "0.9,1,1\n" * 200 + "0.1,0,\n" * 100
    Path("t.csv").write_text("small_confidence,small_correct,large_correct\n" + rows)
    assert "100 rows" in cli("certify t.csv --task cascade -r accuracy>=0.9", status=2).stderr


def test_columns_of_errors_are_not_read_backwards(cli):
    Path("e.csv").write_text("error_a,error_b\n" + "0,1\n" * 100)
    assert "--positive 0" in cli("certify e.csv --task choose -r error<=0.2", status=2).stderr
    assert chosen(cli, "e.csv -r error<=0.2 --positive 0") == "a"


def test_a_wide_table_that_repeats_its_questions(cli):
    Path("w.csv").write_text(
        "question,a,b\n" + "".join(f"q{i % 30},{i % 30 > 0:d},0\n" for i in range(600))
    )
    command = "certify w.csv --task choose -r accuracy>=0.8"
    assert "'question'" in cli(command, status=2).stderr
    right = np.random.default_rng(0).random(600) < 0.95
    Path("w.csv").write_text(
        "question,a\n" + "".join(f"q{i % 30},{right[i]:d}\n" for i in range(600))
    )
    assert "Warning" not in cli(command).output
    assert "20 rows share" in cli(command, "--key question", status=2).stderr


def test_a_side_that_fails_beside_a_cap_names_the_confidence_asked_for():
    sides = ["precision >= 0.999", "npv >= 0.9", "reviewed <= 0.5"]
    assert "To keep 90%" in gb.certify_triage([0, 1] * 100, [0, 1] * 100, sides).reason
