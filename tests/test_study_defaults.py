"""A study under default settings: its seed, its labellers' words, and what it shows and says."""

import json
import secrets
from pathlib import Path

import numpy as np
import pandas as pd
import pytest
from support import binormal, tolerated

import guardband as gb

Y, S = binormal(3000, prevalence=0.2)
GO_ON = "sample --state s.json"


def start(cli, require="precision>=0.8", more="", scores=S):
    pd.DataFrame({"key": range(len(S)), "score": scores}).to_csv("pool.csv", index=False)
    return cli(f"sample pool.csv -r {require} --budget 600 --state s.json {more}")


def fill(change=lambda words: words, name="s_round1.csv"):
    sheet = pd.read_csv(name)
    words = np.where(Y[sheet.key], "fraud", "ok").tolist()
    sheet.assign(label=change(words)).to_csv(name, index=False)


@pytest.mark.filterwarnings("ignore::UserWarning")
@pytest.mark.slow
def test_one_score_in_a_file_sorted_by_label(monkeypatch):
    """With seed=0, every one of these studies gives a false certificate."""
    rng, failed = np.random.default_rng(0), 0
    monkeypatch.setattr(secrets, "randbits", lambda bits: int(rng.integers(2**bits)))
    asked = set()
    for _ in range(60):
        labels = np.sort(rng.random(1600) < 0.899)[::-1]
        study = gb.Study(np.ones(1600), "precision >= 0.9", budget=300)
        asked.add(tuple(study.ask()))
        failed += study.run(labels.__getitem__).certified
    assert len(asked) == 60
    assert failed / 60 <= tolerated(0.1, 60)


@pytest.mark.parametrize("seed", [None, 0, 7])
def test_the_seed_is_kept_and_reproduces_the_study(seed, tmp_path):
    study = gb.Study(S, "recall >= 0.8", budget=2000, seed=seed)
    study.save(tmp_path / "s.json")
    cert = study.run(Y.__getitem__)
    assert gb.Study.load(tmp_path / "s.json", S).run(Y.__getitem__) == cert
    assert eval(cert.call, {"guardband": gb, "y_score": S}).run(Y.__getitem__) == cert


def test_the_command_draws_a_seed_unless_one_is_given(cli):
    start(cli)
    sheets = []
    for name, seed in enumerate(["", "", "--seed 0", "--seed 0"]):
        cli(f"sample pool.csv -r precision>=0.8 --budget 600 --state {name}.json {seed}")
        sheets.append(Path(f"{name}_round1.csv").read_bytes())
    assert sheets[0] != sheets[1] != sheets[2] == sheets[3]
    Path("0.json").unlink()
    again = "sample pool.csv -r precision>=0.8 --budget 600 --state 0.json"
    assert "0_round1.csv" in cli(again, status=2).stderr


@pytest.mark.parametrize("word", ["fruad", "yes", "??", "1", "fine"])
def test_a_new_word_in_a_sheet_is_asked_about(cli, word):
    start(cli, "recall>=0.8", "--positive fraud --seed 0")
    fill(lambda words: [*words[:-1], word])
    error = cli(GO_ON, status=2).stderr
    assert repr(word) in error
    assert "--negative" in error
    pool = pd.read_csv("pool.csv", float_precision="round_trip")
    assert not gb.Study.load("s.json", pool.score).labels
    cli(GO_ON, "--negative ok --negative", [word])
    cli(GO_ON)


@pytest.mark.parametrize("word", ["fruad", "Frauds", "yes", "??"])
def test_a_doubtful_word_is_not_taken_for_the_negative_one(word):
    study = gb.Study(S, "precision >= 0.8", budget=600, pos_label="fraud", seed=0)
    rows = study.ask()
    with pytest.raises(gb.InputError, match="negative="):
        study.tell(rows[:2], ["fraud", word])
    study.tell(rows[:3], ["FRAUD", "not fraud", "?"])
    with pytest.raises(gb.InputError, match="'spam'"):
        study.tell(rows[3:4], ["spam"])
    study.tell(rows[3:4], ["spam"], negative=["spam"])
    assert list(study.labels.values()) == [True, False, None, False]


@pytest.mark.parametrize("kind", ["jsonl", "parquet"])
def test_a_nested_score_is_left_out_of_the_sheet(cli, kind):
    frame = pd.DataFrame({"out": [{"text": "hello", "model": {"p": s}} for s in S.round(4)]})
    frame.to_parquet("p.parquet")
    frame.to_json("p.jsonl", orient="records", lines=True)
    cli(f"sample p.{kind} --score out.model.p -r precision>=0.8 --budget 600 --state s.json")
    (shown,) = set(pd.read_csv("s_round1.csv").out)
    assert json.loads(shown) == {"text": "hello", "model": None}


def test_no_folder_is_named_in_the_state_or_the_certificate(cli, tmp_path, monkeypatch):
    for folder in ("private", "shared"):
        Path(folder).mkdir()
    pd.DataFrame({"key": range(len(S)), "score": S}).to_csv("private/pool.csv", index=False)
    state = tmp_path / "shared" / "s.json"
    options = "-r recall>=0.8 --budget 600 --seed 0 --positive fraud --state"
    cli("sample", tmp_path / "private" / "pool.csv", options, state)
    monkeypatch.chdir("shared")
    fill()
    cli("sample --state", state)
    for name in ("s.json", "s_certificate.json"):
        assert not any(word in Path(name).read_text() for word in ("private", tmp_path.name))
    Path("../private").rename("../moved")
    assert "before --state" in cli(GO_ON, status=2).stderr
    cli("sample ../moved/pool.csv --state s.json")
    cli(GO_ON)


def test_what_missing_labels_cost_is_said(cli):
    first = " ".join(start(cli, "recall>=0.9", "--positive fraud --seed 0").stdout.split())
    assert "only round" in first
    assert "plan" not in first
    fill(lambda words: ["?"] * 4 + [""] * 2 + words[6:])
    cli(GO_ON, "--finish")
    cert = gb.load("s_certificate.json")
    assert cert.counts["unlabelled"] == 6
    (note,) = cert.notes
    assert "4 rows marked ? and 2 rows left blank" in note
    assert f"not {cert.estimates['flagged']:.1%}" in note
    fill()
    cli(GO_ON, "--labels s_round1.csv")
    assert gb.load("s_certificate.json").threshold > cert.threshold


@pytest.mark.parametrize("sign", [1, -1])
def test_rows_with_no_score_count_as_never_flagged(cli, sign):
    scores = sign * np.where(np.arange(len(S)) % 6, S, np.nan)
    options = {"budget": 2000, "seed": 0, "lower_is_positive": sign < 0}
    assert not gb.Study(scores, "recall >= 0.9", **options).run(Y.__getitem__).certified
    for require in ("recall >= 0.7", "precision >= 0.8", "npv >= 0.9"):
        cert = gb.Study(scores, require, **options).run(Y.__getitem__)
        assert not cert.predict(np.nan)
    start(
        cli,
        "recall>=0.9",
        "--positive fraud --seed 0" + " --lower-is-positive" * (sign < 0),
        scores,
    )
    fill()
    cli(GO_ON, status=1)
