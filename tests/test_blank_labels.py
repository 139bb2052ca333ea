"""A word or a code for "no label" never counts as a negative, and a totals row is no row."""

import json
import shlex
from pathlib import Path

import duckdb
import numpy as np
import pandas as pd
import pytest
from support import binormal

import guardband as gb

LABELS, SCORES = binormal(1500)
ASK = "-r precision>=0.7 --json"
WORDS = np.where(LABELS, "fraud", "ok")
UNLABELLED = np.arange(1500) % 10 == 0


def save(labels, third, name="rows.csv"):
    column = np.where(UNLABELLED, third, labels.astype(int) if labels is LABELS else labels)
    frame = pd.DataFrame({"score": SCORES, "label": column})
    (frame.to_csv if name.endswith("csv") else frame.to_parquet)(name, index=False)
    return frame


def counts(cli, *arguments):
    found = json.loads(cli("certify", *arguments, ASK).stdout)["counts"]
    return found["rows"], found["positives"]


POSITIVES = int(LABELS[~UNLABELLED].sum())


@pytest.mark.parametrize("word", ["pending", "?", "??", "Not reviewed", "not_reviewed", "TBD"])
def test_a_word_for_no_label_is_a_blank(cli, word):
    save(WORDS, word)
    assert counts(cli, "rows.csv --positive fraud") == (1350, POSITIVES)
    assert counts(cli, "rows.csv --positive fraud --negative", [word]) == (1500, POSITIVES)


@pytest.mark.parametrize(
    ("labels", "third", "options"),
    [
        (LABELS, -1, ""),
        (LABELS, 99, ""),
        (LABELS, -1, "--positive 1"),
        (LABELS, 99, "--positive 1"),
        (LABELS, 2, "--positive 1"),
        (2 - LABELS, 9, "--positive 1"),
        (np.where(LABELS, "yes", "no"), "maybe so", "--positive yes"),
        (WORDS, "unknown", "--positive fraud"),
    ],
)
def test_a_third_value_is_asked_about_and_both_answers_work(cli, labels, third, options):
    save(labels, third)
    message = cli("certify rows.csv", options, ASK, status=2).stderr
    assert "line 2" in message
    as_blank, as_negative = (shlex.split(s.split(".")[0]) for s in message.split(" add ")[1:3])
    assert counts(cli, "rows.csv", options, as_blank) == (1350, POSITIVES)
    assert counts(cli, "rows.csv", options, as_negative) == (1500, POSITIVES)


def test_a_word_that_is_the_only_other_label_is_asked_about(cli):
    save(np.where(LABELS, "approved", "pending"), "pending")
    assert "--negative" in cli("certify rows.csv --positive approved", ASK, status=2).stderr


def test_a_large_parquet_file_is_read_alike(cli, monkeypatch):
    monkeypatch.setattr("guardband._io.counting.HELD_ROWS", 100)
    save(WORDS, "pending", "words.parquet")
    assert counts(cli, "words.parquet --positive fraud") == (1350, POSITIVES)
    save(LABELS, 99, "codes.parquet")
    assert "--missing 99" in cli("certify codes.parquet --positive 1", ASK, status=2).stderr
    assert counts(cli, "codes.parquet --positive 1 --negative 99") == (1500, POSITIVES)


@pytest.mark.parametrize(
    ("labels", "third", "positive"),
    [(LABELS, -1, 1), (LABELS, 99, 1), (LABELS, 99, None), (WORDS, "pending", "fraud")],
)
def test_python_asks_too(cli, labels, third, positive):
    frame = save(labels, third)
    for call in (
        lambda: gb.certify(frame.label, SCORES, "recall >= 0.9", pos_label=positive),
        lambda: gb.audit(frame.label, SCORES, 1.0, pos_label=positive),
        lambda: gb.certify(
            "label", "score", "recall >= 0.9", pos_label=positive, data=duckdb.from_df(frame)
        ),
    ):
        with pytest.raises(gb.InputError, match=f"{third}.*no label"):
            call()


@pytest.mark.parametrize(
    ("classes", "positive"),
    [(range(10), 1), (range(100), 7), ([-1], 1), (["ok", "refund"], "fraud"), (["-"], "+")],
)
def test_plain_classes_are_not_asked_about(classes, positive):
    labels = np.where(LABELS, positive, np.resize(list(classes), 1500))
    assert gb.certify(labels, SCORES, "recall >= 0.5", pos_label=positive).certified


@pytest.mark.parametrize(
    "totals",
    [f"Total,812.5,{LABELS.sum()}", f",,{LABELS.sum()}", "Average,0.7,0.31", ",Total:,17"],
)
@pytest.mark.parametrize("options", ["", "--positive 1"])
def test_a_totals_row_is_named(cli, totals, options):
    rows = pd.DataFrame({"id": range(1500), "score": SCORES, "label": LABELS * 1})
    Path("rows.csv").write_text(rows.to_csv(index=False) + totals + "\n")
    assert "line 1502, is a totals row" in cli("certify rows.csv", options, ASK, status=2).stderr


def test_fresh_labels_in_other_words_are_not_all_negatives(cli):
    gb.certify(WORDS, SCORES, "precision >= 0.7", pos_label="fraud").save("cert.json")
    save(LABELS, 0)
    assert "--positive" in cli("monitor cert.json rows.csv", status=2).stderr
    cli("monitor cert.json rows.csv --positive 1", status=0)
