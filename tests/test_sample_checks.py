"""An input that shows its sample is not plain gets no answer, from any task or command."""

import json
import re
from pathlib import Path

import duckdb
import numpy as np
import pandas as pd
import polars as pl
import pytest
import samples
from samples import HARMLESS, NOT_PLAIN, PRECISION, RECALL
from sklearn.ensemble import RandomForestClassifier
from sklearn.linear_model import LogisticRegression
from sklearn.model_selection import GridSearchCV, GroupKFold
from support import real

import guardband as gb
from guardband.sklearn import CertifiedThresholdClassifier

STOPS = ("dependent_rows", "unused_column", "biased_labels")


def rng():
    return np.random.default_rng(0)


def certified(cli, *words, status=0):
    return json.loads(cli("certify --json", *words, status=status).stdout)


@pytest.mark.parametrize("name", NOT_PLAIN)
def test_certify_stops(name, cli):
    draw, require, cause, *options = NOT_PLAIN[name]
    samples.write(draw(rng()))
    cert = certified(cli, "rows.csv -r", require, options, status=1)
    assert (cert["cause"], cert["threshold"], cert["estimates"]) == (cause, None, {})


@pytest.mark.parametrize("name", NOT_PLAIN)
def test_an_audit_gives_no_verdict(name, cli):
    draw, require, _, *options = NOT_PLAIN[name]
    samples.write(draw(rng()))
    assert not cli("audit rows.csv --threshold 1 -r", require, options, status=2).stdout


@pytest.mark.parametrize("name", HARMLESS)
def test_a_harmless_twin_passes_in_silence(name, cli):
    samples.write(HARMLESS[name](rng()))
    assert certified(cli, "rows.csv -o cert.json -r recall>=0.8")["warnings"] == []
    cli("audit rows.csv --threshold 0 -r recall>=0.8")
    cli("monitor cert.json rows.csv")


@pytest.mark.parametrize("engine", [pd.DataFrame, pl.DataFrame, pl.LazyFrame, "duckdb"])
def test_a_frame_is_checked_like_a_file(engine):
    table = samples.patients(rng())
    frame = duckdb.from_df(pd.DataFrame(table)) if engine == "duckdb" else engine(table)
    assert gb.certify("label", "score", RECALL, data=frame).cause == "dependent_rows"
    cert = gb.certify("label", "score", RECALL, data=frame, unused=["patient_id"])
    assert cert.certified
    assert cert.settings["unused:patient_id"]
    assert gb.certify("label", "score", "recall>=0.7", data=frame, units="patient_id", cap=10)


def test_arrays_show_copies_and_blank_labels():
    copies, queue = samples.bad_join(rng()), samples.blanked(rng(), samples.queue)
    assert gb.certify(copies["label"], copies["score"], RECALL).cause == "dependent_rows"
    with pytest.raises(gb.InputError, match="not independent"):
        gb.audit(copies["label"], copies["score"], 1.0)
    with pytest.raises(gb.InputError, match="not independent"):
        gb.Study(copies["score"], PRECISION, budget=300)
    cert = gb.certify(queue["label"], queue["score"], RECALL, sampled="50% of negatives")
    assert cert.cause == "biased_labels"


def test_the_advice_works_word_for_word(cli):
    samples.write(samples.patients(rng(), size=300))
    reason = certified(cli, "rows.csv -r recall>=0.8", status=1)["reason"]
    column, cap = re.search(r"name '(\w+)' with --unit.*at least (\d+)", reason).groups()
    assert certified(cli, f"rows.csv -r recall>=0.8 --unit {column} --cap {cap}")["certified"]
    cert = certified(cli, f"rows.csv -r recall>=0.8 --unused {column} -o cert.json")
    assert cert["settings"]["unused:patient_id"]
    cli("monitor cert.json rows.csv")  # the certificate remembers
    assert (
        "no column 'patient'"
        in cli("certify rows.csv -r", RECALL, "--unused patient", status=2).stderr
    )


def test_the_same_ids_in_five_files(cli):
    table = samples.patients(rng(), size=100, each=5)
    by_patient = np.argsort(table["patient_id"], kind="stable")
    for visit in range(5):
        samples.write(samples.take(table, by_patient[visit::5]), f"visit{visit}.csv")
    assert certified(cli, "visit*.csv -r", RECALL, status=1)["cause"] == "dependent_rows"


def test_ids_in_another_encoding_are_compared_without_being_read(cli):
    table = samples.patients(rng())
    table["patient_id"] = np.char.add("Müller ", table["patient_id"].astype(str))
    pd.DataFrame(table).to_csv("rows.csv", index=False, encoding="cp1252")
    assert certified(cli, "rows.csv -r", RECALL, status=1)["cause"] == "dependent_rows"


def test_sets_and_cascades_are_checked(cli):
    first, second = (samples.patients(rng(), shared=shared) for shared in (0.8, 0.7))
    ids = {"patient_id": first["patient_id"]}
    columns = {"label_a": first["label"], "label_b": second["label"]}
    samples.write(ids | columns | {"score_a": first["score"], "score_b": second["score"]})
    assert certified(cli, "rows.csv --task multilabel -r", RECALL, status=1)["cause"] in STOPS
    tiers = {"correct_small": first["label"], "correct_large": first["label"] | 1}
    samples.write(ids | tiers | {"confidence_small": first["score"]})
    assert certified(cli, "rows.csv --task cascade -r accuracy>=0.9", status=1)["cause"] in STOPS


def test_a_cascade_labelled_as_a_queue_stops(cli):
    table = samples.blanked(rng(), samples.queue)
    results = {"correct_small": table["label"], "correct_large": table["label"] * 0 + 1}
    samples.write(results | {"confidence_small": table["score"]})
    assert (
        "Certified" not in cli("certify rows.csv --task cascade -r accuracy>=0.9", status=1).stdout
    )


@pytest.mark.parametrize(
    "name", ["60 patients", "a bad join", "sample_weight", "a GROUP BY export"]
)
def test_a_monitor_counts_nothing(name, cli):
    plain = samples.plain(rng())
    draw, require, _ = NOT_PLAIN[name]
    gb.certify(plain["label"], plain["score"], require).save("cert.json")
    samples.write(draw(rng()))
    cli("monitor cert.json rows.csv --state watch.json", status=2)
    assert not Path("watch.json").exists()


def test_a_study_draws_nothing_from_a_pool_of_few_sources(cli):
    table = samples.patients(rng())
    samples.write({name: table[name] for name in ("score", "patient_id")}, "pool.csv")
    start = "sample pool.csv -r precision>=0.8 --budget 600 --state study.json"
    assert "--unit " in cli(start, status=2).stderr
    assert not list(Path().glob("study*.csv"))
    cli(start, "--unused patient_id")
    cli("sample --state study.json --finish", status=1)
    assert gb.load("study_certificate.json").settings["unused:patient_id"]


def test_a_count_stands_for_its_rows(cli):
    table = samples.grouped_by(rng())
    samples.write(table)
    labels, scores = (np.repeat(table[name], table["count"]) for name in ("label", "score"))
    expected = gb.certify(labels, scores, PRECISION)
    cert = certified(cli, "rows.csv --count count -o cert.json -r", PRECISION)
    assert (cert["threshold"], cert["counts"]["rows"]) == (expected.threshold, 20_000)
    assert (
        gb.certify(table["label"], table["score"], PRECISION, counts=table["count"]).table
        == expected.table
    )
    audit = json.loads(cli("audit rows.csv --threshold 1 --count count --json").stdout)
    assert audit["estimates"]["precision"] == pytest.approx(labels[scores >= 1].mean())
    flagged = int(np.sum(scores >= expected.threshold))
    assert f"{flagged:,} rows counted" in cli("monitor cert.json rows.csv --count count").stdout


def test_small_units_labelled_at_random(cli):
    table = samples.patients(rng(), size=400)
    table["label"] = np.where(np.random.default_rng(1).random(4000) < 0.2, table["label"], np.nan)
    samples.write(table)
    cert = certified(cli, "rows.csv --unit patient_id --cap 1 -r recall>=0.7", status=1)
    assert cert["cause"] == "biased_labels"


def test_an_audit_on_another_scale_gives_no_all_clear():
    first, fresh = (samples.plain(np.random.default_rng(seed)) for seed in (1, 2))
    cert = gb.certify(first["label"], 100 / (1 + np.exp(1 - first["score"])), "fpr <= 0.1")
    with pytest.warns(UserWarning, match="scale has changed"):
        audit = gb.audit(fresh["label"], 1 / (1 + np.exp(1 - fresh["score"])), cert)
    assert audit.verdict == "undecided"
    assert str(audit).startswith("Warning: The scale has changed")


@pytest.mark.filterwarnings("ignore::UserWarning")
def test_a_search_that_keeps_the_groups_to_itself():
    draw, customer = rng(), np.repeat(np.arange(150), 10)
    X = draw.normal(size=(150, 5))[customer] + 0.05 * draw.normal(size=(1500, 5))
    y = (draw.random(150) < 0.4)[customer]
    model = CertifiedThresholdClassifier(RandomForestClassifier(10, random_state=0), "ppv >= 0.8")
    search = GridSearchCV(model, {"holdout": [0.3]}, cv=GroupKFold(2), scoring=lambda *_: 0)
    cert = search.fit(X, y, groups=customer).best_estimator_.certificate_
    assert cert.cause == "dependent_rows"
    assert "10 near-copies" in cert.reason


@pytest.mark.parametrize("width", [1, 2, 20])
@pytest.mark.parametrize("kind", ["normal", "whole numbers", "categories"])
def test_independent_features_are_no_near_copies(kind, width):
    X = rng().normal(size=(1500, width))
    y = X[:, 0] > 0
    if kind == "whole numbers":
        X = np.floor(3 * X)
    elif kind == "categories":
        X = np.column_stack([X[:, 0], np.eye(40)[rng().integers(40, size=1500)]])
    model = CertifiedThresholdClassifier(LogisticRegression(), "precision >= 0.8").fit(X, y)
    assert model.certificate_.certified


@pytest.mark.slow
def test_no_real_file_is_stopped(cli):
    files = sorted(real("binary").glob("*.csv*"))
    assert files
    for path in files:
        for require in ("recall>=0.6", "precision>=0.6"):
            assert certified(cli, path, "-r", require, status=None)["cause"] not in STOPS, path


@pytest.mark.parametrize(
    ("name", "usual", "sample"),
    [
        *(
            (name, "patient_id", "60 patients")
            for name in ("userid", "USUBJID", "cust_no", "email")
        ),
        *(
            (name, "sample_weight", "sample_weight")
            for name in ("row_weight", "wgt", "sample_frac")
        ),
        *((name, "timestamp", "five incidents") for name in ("created", "dt", "logged_on")),
        *((name, "count", "a GROUP BY export") for name in ("txn_count", "size", "num_payments")),
    ],
)
def test_a_column_under_another_name(name, usual, sample, cli):
    draw, require, cause = NOT_PLAIN[sample]
    table = draw(rng())
    table[name] = table.pop(usual)
    samples.write(table)
    cert = certified(cli, "rows.csv -r", require, status=1)
    assert (cert["cause"], repr(name) in cert["reason"]) == (cause, True)


@pytest.mark.parametrize("source", ["file", "frame", "lazy frame"])
def test_a_large_sorted_sample_is_looked_at_all_over(source, cli):
    table = samples.plain(rng(), 320_000)
    frame = pl.DataFrame(table | {"sample_weight": np.where(table["label"], 1, 10)}).sort("label")
    if source == "file":
        frame.write_csv("rows.csv")
        cause = certified(cli, "rows.csv -r", PRECISION, status=1)["cause"]
    else:
        data = frame if source == "frame" else frame.lazy()
        cause = gb.certify("label", "score", PRECISION, data=data).cause
    assert cause == "unused_column"


@pytest.mark.parametrize("flag", ["--unit", "--weight"])
def test_rows_with_a_blank_unit_or_amount_are_not_dropped(flag, cli):
    table = samples.plain(rng())
    samples.write(table | {"extra": np.where(table["score"] > 1, np.arange(600), np.nan)})
    assert (
        "blank 'extra'"
        in cli("certify rows.csv --cap 5 -r", RECALL, flag, "extra", status=2).stderr
    )


def test_a_class_with_a_usual_name_for_a_label(cli):
    threat, target = samples.plain(rng()), samples.plain(np.random.default_rng(1))
    columns = {f"{role}_threat": values for role, values in threat.items()}
    samples.write(columns | {f"{role}_target": values for role, values in target.items()})
    cert = certified(cli, "rows.csv --task multilabel -r recall>=0.8")
    assert cert["source"]["columns"]["label"] == ["label_threat", "label_target"]


def test_a_cascade_is_checked_in_python_and_in_an_audit(cli):
    table = samples.blanked(rng(), samples.queue)
    right = np.column_stack([table["label"], table["label"] * 0 + 1])
    cert = gb.certify_cascade(right, table["score"], "accuracy >= 0.9", sampled="50%")
    assert cert.cause == "biased_labels"
    known = ~np.isnan(table["label"])
    gb.certify_cascade(right[known], table["score"][known], "accuracy >= 0.9").save("cert.json")
    samples.write(
        {"correct_a": right[:, 0], "correct_b": right[:, 1], "confidence": table["score"]}
    )
    assert "no random sample" in cli("audit cert.json rows.csv", status=2).stderr


def test_an_exploded_empty_list_is_not_dropped(cli):
    is_empty = np.where(np.arange(600) % 2, np.nan, 1)
    samples.write({"q": np.arange(600), "label": is_empty, "score": is_empty * rng().random(600)})
    command = "certify rows.csv --unit q -r hit_rate>=0.9"
    assert "negative label" in cli(command, status=2).stderr
    pd.read_csv("rows.csv").fillna({"label": 0}).to_csv("rows.csv", index=False)
    cli(command, status=1)
